import numpy as np
import pytest
import torch

import traitmap as tm
from traitmap.simulators import Search, TwoLevelMenu
from traitmap.simulators.menus.step_table import StepTable
from traitmap.simulators.menus.topic_filter import TopicFilter
from traitmap.surrogates import Surrogate, compare_assistants, train
from traitmap.surrogates.assistants import policies


def run_search(seed, assistant):
    rng = np.random.default_rng(seed)
    return Search(TwoLevelMenu().draw_user(rng), rng).run(assistant)


@pytest.fixture(scope="module", params=["filter", "neural"])
def infer_entry(request):
    if request.param == "filter":
        return TopicFilter()
    return policies.load_neural_assistant().args[0]


def test_the_step_table_replays_the_search():
    for seed in range(30):
        search = run_search(seed, policies.suggest_randomly)
        steps = StepTable.from_array(search.tabulate_steps())
        assert steps.gaze[-1] == steps.move[-1] == search.target
        assert (steps.opened[-1] == search.opened).all()
        step_counts = 1 + steps.submenu_step_count
        assert step_counts.sum() == len(search.steps)
        gazes = dict(zip(step_counts.cumsum() - step_counts, steps.gaze, strict=True))
        assert search.highlights.items() <= gazes.items()


def test_the_posterior_is_calibrated_and_informative(infer_entry):
    records = []

    def record_posterior(search):
        if not search.opened[search.gaze]:
            return None
        records.append((infer_entry(search), search.target, (~search.opened).sum()))
        return policies.suggest_randomly(search) if len(records) % 2 else None

    for seed in range(400):
        run_search(seed, record_posterior)
    posteriors, targets, unopened_counts = map(np.array, zip(*records, strict=True))
    is_correct = posteriors.argmax(axis=1) == targets
    assert is_correct.mean() == pytest.approx(posteriors.max(axis=1).mean(), abs=0.06)
    assert is_correct.mean() > (1 / unopened_counts).mean() + 0.1


def test_assistants_read_no_hidden_attribute(infer_entry):
    search = run_search(3, policies.suggest_randomly)
    expected = infer_entry(search)
    search = run_search(3, policies.suggest_randomly)
    search.target = search._labels = search._user = search._state = None
    assert infer_entry(search) == pytest.approx(expected)


def test_the_network_is_causal_and_equivariant_to_rotating_the_topics():
    network = Surrogate.load(policies.SHIPPED_ASSISTANT).network
    rows = torch.from_numpy(run_search(3, None).tabulate_steps())[None]
    expected = network.score_topics(rows).detach()
    assert torch.allclose(network.score_topics(rows[:, :2]), expected[:, :2], atol=1e-4)
    rows[..., -16:] = rows[..., -16:] % 8 + 1
    assert torch.allclose(network.score_topics(rows), expected.roll(1, dims=-1), atol=1e-4)


def test_the_command_compares_a_trained_assistant(cli, tmp_path, tiny_options):
    train("two-level-menu", model="assistant", **tiny_options).save(path := tmp_path / "model")
    result = cli(
        "surrogate",
        "assist",
        "--model",
        path,
        "--searches",
        40,
        "--out",
        tmp_path / "out",
        "--json",
    )
    savings = {name: scores["saving"] for name, scores in result["assistants"].items()}
    assert savings["random"] < savings["none"] == 0 < savings["user's labels"] < 1
    assert "Bayes filter" in (tmp_path / "out" / "report.html").read_text()


def test_invalid_assistants_are_rejected():
    with pytest.raises(tm.InputError, match="must infer the topic"):
        compare_assistants("two-level-menu")
    with pytest.raises(tm.InputError, match="is taken"):
        compare_assistants(others={"none": policies.suggest_target})
    with pytest.raises(tm.InputError, match="two-level-menu alone"):
        train("menu", model="assistant")
