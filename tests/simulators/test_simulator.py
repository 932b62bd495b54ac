import numpy as np
import pandas as pd
import pytest

import traitmap as tm
from traitmap.checkpoints import Checkpoint
from traitmap.simulators import FunctionSimulator, load_simulator, read_histories, sample
from traitmap.surrogates.reference_models import predict_by_oracle


def create_simulator(*steps, actions=("go", "stop"), **options):
    return FunctionSimulator(
        lambda rng: {"motivation": rng.random(), "name": "text"},
        lambda user, rng: steps,
        actions=actions,
        **options,
    )


@pytest.mark.parametrize(
    ("state", "options", "columns"),
    [
        ("home", {}, {"state": "home"}),
        (3, {}, {"state": 3}),
        ((1, "wet"), {"features": ["day", "sky"]}, {"day": 1, "sky": "wet"}),
        ({"day": 1, "sunny": True}, {}, {"day": 1, "sunny": 1}),
        (np.array([[1], [2]]), {}, {"state_0": 1, "state_1": 2}),
    ],
)
def test_states_of_every_form_become_columns(state, options, columns):
    histories = sample(create_simulator((state, "stop"), **options), 2, episodes=3)
    assert histories.states.to_dict("records") == [columns] * 6
    assert list(histories.log.action) == ["stop"] * 6
    assert list(histories.parameters) == ["motivation"]


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ([], "took no step"),
        (["go"], "Yield .state, action. pairs"),
        ([(1, "stpo")], "Did you mean 'stop'"),
        ([(np.nan, "go")], "finite value"),
        ([({"a": 1}, "go"), ({"b": 1}, "go")], "finite value"),
        ([({"a": 1}, "go"), (2, "go")], "same form"),
        ([((1, 2), "go"), (2, "go")], "same form"),
        ([({"step": 1}, "go")], "Rename the feature"),
        ([({"a": [1, 2]}, "go")], "number or a name"),
        ([(1, "go"), ("home", "go")], "both text and numbers"),
    ],
)
def test_invalid_steps_are_rejected(steps, message):
    with pytest.raises(tm.InputError, match=message):
        sample(create_simulator(*steps), 2)


def test_checkpointed_users_are_restored_exactly(tmp_path):
    steps = create_simulator(({"a/b": "=1+1", "c": 0.5}, "go"))
    first = sample(steps, 150, seed=1, store=Checkpoint(tmp_path))
    again = sample(create_simulator(), 150, seed=1, store=Checkpoint(tmp_path))
    pd.testing.assert_frame_equal(first.log, again.log)
    pd.testing.assert_frame_equal(first.parameters, again.parameters)
    assert first.parameters["motivation"].is_unique


def test_a_failing_script_is_reported_by_its_line(tmp_path):
    script = tmp_path / "mine.py"
    script.write_text("actions = 'ab'\ndef draw_user(rng):\n    return 1 / 0\nrun_episode = None")
    with pytest.raises(tm.InputError, match=r"mine\.py, line 3: ZeroDivisionError"):
        sample(load_simulator(script), 1)


@pytest.mark.parametrize(
    ("source", "settings", "message"),
    [
        ("gridwrld", {}, "Did you mean 'gridworld'"),
        ("menu", {"duration": True}, "Did you mean 'durations'"),
        ("menu", {"misspecified": "half"}, "from 0 to 1"),
        ("nowhere.py", {}, "no file"),
    ],
)
def test_invalid_names_and_settings_are_rejected(source, settings, message):
    with pytest.raises(tm.InputError, match=message):
        load_simulator(source, **settings)


def test_world_users_follow_their_policies(ankle_file):
    users = load_simulator(ankle_file)
    histories = sample(users, 20, episodes=2)
    for person, rows in histories.log.groupby("person"):
        traits = histories.parameters.loc[person].to_dict()
        policy = tm.solve(ankle_file, **traits).policy
        assert list(rows.action) == list(policy.sel(state=list(rows.state)).values)
        probabilities = users.oracle(traits, rows, np.random.default_rng(0))
        assert (probabilities[np.arange(len(rows)), rows.action.cat.codes] == 1).all()
    rng = np.random.default_rng(0)
    state, _ = next(iter(users.run_episode(users.draw_user(rng), rng)))
    assert state == users.world.states[users.world.start_state]


def test_a_log_is_sorted_and_its_excluded_rows_are_reported(tmp_path):
    (file := tmp_path / "log.csv").write_text(
        "person;episode;step;mood;sky;action;remarks\n"
        "b;1;2;0,5;wet;;\nb;1;1;1,5;dry;go;late\na;1;1;;dry;go;\na;1;2;2;wet;stop;\n"
    )
    histories = read_histories(file)
    assert histories.states.to_dict("list") == {"mood": [2, 1.5], "sky": ["wet", "dry"]}
    assert {reason: list(rows) for reason, rows in histories.left_out.items()} == {
        "without a state": [4],
        "without an action": [2],
    }
    assert list(read_histories(file, open_ended=True).log.action.isna()) == [False, False, True]


def test_the_oracle_of_world_users_includes_their_lapses(ankle_file):
    users = tm.simulators.WorldUsers(ankle_file, {"discount": (0.4, 0.99)}, lapse=0.3)
    histories = sample(users, 60)
    probabilities = predict_by_oracle(users, histories, seed=0)
    is_modal = probabilities.argmax(axis=1) == histories.log.action.cat.codes
    assert probabilities.sum(axis=1) == pytest.approx(1)
    assert is_modal.mean() < 0.95
    assert is_modal.mean() == pytest.approx(probabilities.max(axis=1).mean(), abs=0.03)


def test_only_planners_have_exchangeable_episodes(ankle_file):
    learners = tm.simulators.WorldUsers(
        ankle_file, {"learning_rate": (0.1, 0.9)}, agent="q_learning"
    )
    assert list(sample(learners, 3).parameters) == ["learning_rate"]
    assert not learners.has_exchangeable_episodes
    assert tm.simulators.WorldUsers(ankle_file).has_exchangeable_episodes
