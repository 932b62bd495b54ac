import numpy as np
import pytest

import traitmap as tm
from traitmap.agents.likelihood import count_cells
from traitmap.agents.planner import Planner
from traitmap.logs import read_behavior_log
from traitmap.solvers.solver import Solver

WORLD = tm.load_world("exercise").set(weeks=5)
POINTS = {"discount": np.linspace(0.4, 0.95, 70), "confidence": np.linspace(0.9, 0.3, 70)}
SHARED = {"lapse": 0.1, "perseveration": 0.7}


def enumerate_paths(world, rows, point):
    """Return the joint probability of `rows`, by last state, from every path of states."""
    values = {name: x[point] for name, x in POINTS.items()}
    solution = Solver(world, steps=None).solve(world.resolve_parameters(**values), "log_policy")
    policy, truth = np.exp(solution.log_policy[0, 0]), world.compute_true_probabilities(**values)
    paths, previous = [(world.start_state, 1.0)], None
    for row in rows.itertuples():
        extended, by_state = [], np.zeros(len(world.states))
        for state, weight in paths:
            if world.terminal[state] or row.pain not in ("", world.states[state][-1]):
                continue
            pairs = np.arange(*world.state_action_offsets[state : state + 2])
            names = np.array(world.actions)[world.action_indices[pairs]]
            odds = policy[pairs] * np.exp(SHARED["perseveration"] * (names == previous))
            choice = (1 - SHARED["lapse"]) * odds / odds.sum() + SHARED["lapse"] / len(pairs)
            weight *= choice[names == row.action].sum()
            by_state[state] += weight
            pair = pairs[names == row.action][0]
            for outcome in range(*world.outcome_offsets[pair : pair + 2]):
                extended.append((world.next_state[outcome], weight * truth[outcome]))
        paths, previous = extended, row.action
    return by_state


@pytest.mark.parametrize("settings", [{}, {"ability": 0.5}])
def test_the_filter_equals_a_sum_over_all_paths(settings):
    world = WORLD.set(rationality=1.5, **settings)
    frame = tm.simulate(world, people=12, episodes=1, discount=0.8, confidence=0.6).log
    is_logged = np.random.default_rng(0).random(len(frame)) < 0.4
    pain = frame["state"].astype(str).str[-1].where(is_logged, "")
    frame = frame[["person", "episode", "step", "action"]].assign(pain=pain)
    log = read_behavior_log(world, frame, allow_hidden=True)
    encoded = Planner("naive").encode_log(log, [])
    table, layout = encoded.build_table([world], POINTS), encoded.layout
    counts = count_cells(log.person, layout.chosen_cell, (12, len(layout.choice_set)))
    log_likelihood = table.compute_log_likelihood(SHARED, counts)
    states, beliefs = table.compute_final_beliefs(SHARED, np.arange(12))
    for person in range(12):
        rows = frame.iloc[log.row_index[log.person == person]]
        for point in (0, 69):
            joint = enumerate_paths(world, rows, point)
            assert log_likelihood[person, point] == pytest.approx(np.log(joint.sum()), abs=1e-4)
            expected = np.where(states[person] < 0, 0, joint[states[person]] / joint.sum())
            np.testing.assert_allclose(beliefs[person, :, point], expected, atol=1e-5)
    cells = np.arange(len(layout.choice_set))[::-1]
    probabilities = table.compute_probabilities(
        SHARED, cells, np.arange(70)[:, None], layout.choice_set[cells] % 70
    )
    totals = np.bincount(layout.choice_set[cells], probabilities[:, 0])
    np.testing.assert_allclose(totals, 1, atol=1e-5)
    chosen = table.compute_probabilities(
        SHARED, layout.chosen_cell, np.zeros((1, 1), int), 0 * log.person
    )
    expected = np.bincount(log.person, np.log(chosen[:, 0]))
    np.testing.assert_allclose(table.score_choices(SHARED, counts)[:, 0], expected, atol=1e-4)
