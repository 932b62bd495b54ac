import numpy as np
import pandas as pd
import pytest
from scipy.special import logsumexp, ndtr, ndtri

import traitmap as tm
from traitmap.agents import get_agent, roll_out
from traitmap.agents.conditions import Condition
from traitmap.agents.planner_likelihood import ChoiceSets, PlannerTable
from traitmap.logs import read_behavior_log


def build_table(world, columns, cells, points):
    sizes = np.unique_counts(world.state_indices[cells]).counts
    choice_sets = ChoiceSets(sizes.cumsum() - sizes, sizes, 0 * sizes - 1, np.nan * sizes)
    return PlannerTable([world], [Condition(0, columns, 0 * cells, cells)], choice_sets, points)


@pytest.mark.parametrize("name", ["wall", "big_small", "chain"])
def test_interpolated_policies_are_proper_and_close(name):
    world, rng = tm.load_world(name), np.random.default_rng(0)
    traits = {"discount": ndtr(rng.normal(0, 2, 200)) * 0.9999, "confidence": rng.random(200)}
    cells = np.arange(len(world.state_indices))
    table = build_table(world, {}, cells, traits)
    for rationality in (0.07, 0.73, 9.0):
        probability = table.compute_probabilities(
            {"rationality": rationality}, cells, np.arange(200)[None], 0 * cells
        )
        exact = np.exp(tm.planning.log_policy(world, rationality=rationality, **traits)[:, 0].T)
        assert pd.DataFrame(probability).groupby(
            world.state_indices
        ).sum().to_numpy() == pytest.approx(1, abs=1e-5)
        assert np.quantile(np.abs(probability - exact), 0.99) < 0.005


def test_a_shift_adds_clips_and_is_averaged_over_its_spread(ankle_file):
    ankle = tm.load_world(ankle_file, rationality=0.5)
    cells, points = np.arange(6), {"discount": np.array([0.5, 0.95])}
    columns = {"discount_shift": 0.2, "burden_shift": 1.0, "burden_shift_spread": 0.3}
    table = build_table(ankle, columns, cells, points)
    burden = 2 + 0.3 * ndtri((np.arange(500) + 0.5) / 500)[:, None]
    policies = tm.planning.log_policy(ankle, discount=[0.7, 0.99], burden=burden, rationality=0.5)
    expected = np.exp(logsumexp(policies[:, :, 0], axis=0, b=1 / 500)).T
    assert table.compute_probabilities({}, cells, np.array([[0, 1]]), 0 * cells) == pytest.approx(
        expected, abs=1e-3
    )


def test_rollouts_and_the_likelihood_apply_the_same_lapse(ankle_file):
    world = tm.load_world(ankle_file, rationality=2, lapse=0.3)
    start, stop = world.state_action_offsets[world.start_state :][:2]
    policy = np.exp(tm.planning.log_policy(world.set(lapse=0))[0, start:stop])
    expected = 0.7 * policy + 0.3 / (stop - start)
    rollouts = roll_out(world, np.random.default_rng(0), episodes=20_000, steps=1)
    assert np.bincount(rollouts.state_action - start) / 20_000 == pytest.approx(expected, abs=0.01)

    actions = [world.actions[index] for index in world.action_indices[start:stop]]
    rows = {"person": range(len(actions)), "episode": 0, "step": 0, "action": actions}
    log = read_behavior_log(world, pd.DataFrame(rows).assign(state=world.states[world.start_state]))
    points = {"discount": world.resolve_parameters()["discount"][None]}
    log_likelihood = get_agent("naive").compute_log_likelihood(log, points)
    assert np.exp(log_likelihood[:, 0]) == pytest.approx(expected, rel=1e-4)


def iterate_persevering_policies(world, log, perseveration, lapse):
    """Yield each row's action probabilities, the chosen index, and the previous action's index."""
    policy = np.exp(tm.planning.log_policy(world)[0])
    previous = None
    for row in log.itertuples():
        cells = np.flatnonzero(world.state_indices == world.get_state_index(row.state))
        actions = np.array(world.actions)[world.action_indices[cells]]
        follows = previous and previous[1:4] == (row.person, row.episode, row.step - 1)
        repeats = actions == (previous.action if follows else "")
        odds = policy[cells] * np.exp(perseveration * repeats)
        yield (1 - lapse) * odds / odds.sum() + lapse / len(cells), actions == row.action, repeats
        previous = row


@pytest.mark.parametrize("source", ["points", "column"])
def test_perseveration_applies_to_the_previous_step_of_an_episode(source):
    world = tm.load_world("wall", rationality=0.2)
    log = tm.simulate(world, people=1, episodes=8, steps=12).log
    log = log[log["step"] != 3]  # Step 4 then has no previous action.
    rows = iterate_persevering_policies(world, log, perseveration=1.3, lapse=0.1)
    expected = sum(np.log(policy[chosen].sum()) for policy, chosen, _ in rows)
    points = {"lapse": np.array([0.1])}
    if source == "points":
        points["perseveration"] = np.array([1.3])
    else:
        log = log.assign(perseveration=1.3)
    actual = get_agent("naive").compute_log_likelihood(read_behavior_log(world, log), points)
    assert actual[0, 0] == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("perseveration", [-1.5, 2])
def test_simulated_repetitions_follow_the_choice_rule(perseveration):
    world, noise = tm.load_world("wall", rationality=0.2), {"perseveration": perseveration}
    log = tm.simulate(world, people=1, episodes=300, steps=12, lapse=0.2, **noise).log
    rows = iterate_persevering_policies(world, log, lapse=0.2, **noise)
    expected, observed = np.array([(p[same].sum(), c[same].sum()) for p, c, same in rows]).T
    assert abs((observed - expected).sum()) < 3 * np.sqrt(expected @ (1 - expected))
