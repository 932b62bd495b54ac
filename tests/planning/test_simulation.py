import numpy as np
import pandas as pd
import pytest
from scipy import stats

import traitmap as tm
from traitmap.logs import read_behavior_log
from traitmap.planning import as_population, log_policy


def test_people_act_on_confidence_and_move_by_ability():
    log = tm.simulate("chain", confidence=0.9, ability=0.3, people=400).log
    assert set(log["action"]) == {"exercise"}
    assert (log["state"] != log["next_state"]).mean() == pytest.approx(0.3, abs=0.01)


def test_rewards_are_those_of_each_persons_outcomes():
    simulation = tm.simulate("chain", {"burden": (-1, 0)}, people=20)
    earned = simulation.log.groupby(["person", "episode"], observed=True)["reward"].sum().unstack()
    np.testing.assert_allclose(earned.T, [15 + 3 * simulation.people["burden"]] * 5)


def test_choices_and_endings_have_their_exact_probabilities(ankle_file):
    world = tm.load_world(ankle_file, rationality=0.4, horizon=4, present_bias=0.6, ability=0.6)
    simulation = tm.simulate(world, people=4000)
    first = simulation.log.query("step == 0")["action"]
    assert (first == "exercise").mean() == pytest.approx(np.exp(log_policy(world)[0, 0]), abs=0.01)
    np.testing.assert_allclose(
        list(simulation.endings.values()), tm.solve(world).endings, atol=0.01
    )


def test_each_person_acts_on_their_traits():
    simulation = tm.simulate("big_small", {"discount": (0.4, 0.99)}, people=60, episodes=1)
    last = simulation.log.groupby("person", observed=True)["next_state"].last()
    assert list(last) == list(
        tm.solve("big_small", discount=simulation.people["discount"]).behavior
    )


def test_a_seed_fixes_the_log_and_the_log_reads_back():
    one, same, other = (tm.simulate("cliff", rationality=1, seed=seed).log for seed in (1, 1, 2))
    assert one.equals(same) and not one.equals(other)
    assert len(read_behavior_log(tm.load_world("cliff"), one)) == len(one)


def test_endless_episodes_stop_after_the_given_steps():
    assert len(tm.simulate("riverswim", people=2, episodes=3, steps=7).log) == 42


def test_named_distributions_are_even_and_cut_to_what_a_trait_allows():
    population = tm.Population.of(
        discount="normal(0.9, 0.2)", confidence="beta(8, 2)", burden=(1, 3), prize=stats.expon()
    )
    cut = stats.truncnorm(-4.5, 0.5, 0.9, 0.2)
    means = [values.mean() for values in population.draws.values()]
    np.testing.assert_allclose(means, [cut.mean(), 0.8, 2, 1], atol=3e-3)
    assert abs(np.corrcoef(list(population.draws.values())) - np.eye(4)).max() < 0.02


def test_a_table_of_traits_with_weights(tmp_path):
    path = tmp_path / "people.csv"
    path.write_text("Person;Discount;weight\n007;0,5;1\n008;0,9;3\n")
    population = as_population(path)
    assert population.to_frame().equals(
        pd.DataFrame({"discount": [0.5, 0.9], "weight": [0.25, 0.75]})
    )
    assert population.sample(4000).draws["discount"].mean() == pytest.approx(0.8, abs=0.01)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"discount": "bta(1, 2)"}, "Did you mean 'beta'"),
        ({"discount": "normal(0.5, -1)"}, "no values"),
        ({"discount": (0.9, 0.4)}, "from low to high"),
        ({"discount": "wide"}, "write a range"),
        ({"discount": [0.5, 2]}, "from 0 to 1"),
        ({"discount": [0.5, 0.6], "confidence": [0.5]}, "one length"),
    ],
)
def test_bad_populations(given, message):
    with pytest.raises(tm.InputError, match=message):
        as_population(given)


def test_a_saved_fit_is_a_population_with_its_warnings(tmp_path):
    log = tm.simulate("wall", {"discount": (0.5, 0.95)}, people=30, rationality=1).log
    fit = tm.fit("wall", log, rationality=1, lapse=0)
    fit.save(tmp_path / "fit.nc")
    loaded = as_population(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(loaded.to_frame(), fit.population.to_frame())
    assert loaded.warnings == fit.population.warnings != ()
    assert loaded.warnings[-1].message in tm.nudge("wall", "around", population=loaded).summary()


def test_a_population_table_may_number_its_people_and_space_its_names(tmp_path):
    (file := tmp_path / "people.csv").write_text("ID,Wall Reward,Discount\n1,-30,0.5\n")
    draws = tm.planning.as_population(file).draws
    assert draws == {"wall_reward": [-30], "discount": [0.5]}


@pytest.mark.parametrize("rationality", [np.inf, 0.4])
def test_simulation_policy_and_endings_agree_on_lapses(ankle_file, rationality):
    world = tm.load_world(ankle_file, rationality=rationality, horizon=8, lapse=0.3)
    simulation = tm.simulate(world, people=4000)
    first_actions = simulation.log.query("step == 0")["action"]
    expected = 0.7 * np.exp(log_policy(world, lapse=0)[0, 0]) + 0.3 / 2
    assert np.exp(log_policy(world)[0, 0]) == pytest.approx(expected)
    assert (first_actions == "exercise").mean() == pytest.approx(expected, abs=0.01)
    endings = tm.solve(world).endings
    np.testing.assert_allclose(list(simulation.endings.values()), endings, atol=0.01)


@pytest.mark.parametrize(
    "settings", [{}, {"rationality": 0.3}, {"impatience": 0.4, "agent": "committed"}]
)
def test_endings_from_the_stored_policy_match_those_of_a_batch(settings):
    single, batch = (tm.solve("cliff", discount=d, ability=0.6, **settings) for d in (0.9, [0.9]))
    np.testing.assert_allclose(single.endings, batch.endings[0], atol=1e-12)
