"""Exact propagation against enumeration of every episode, and against closed forms."""

import numpy as np
import pytest

import traitmap as tm
from traitmap.errors import InputError
from traitmap.planning.endings import Starts, compute_ending_probabilities, propagate_to_endings


def build_random_world(seed):
    """A cyclic world in which the states offer different actions."""
    rng = np.random.default_rng(seed)
    names = ["a", "b", "c", "won", "lost"]

    def draw_outcomes():
        probabilities = "confidence", "1 - confidence"
        return [(str(rng.choice(names)), p, rng.normal()) for p in probabilities]

    transitions = [
        (state, str(action), draw_outcomes())
        for state in names[:3]
        for action in rng.permutation(["x", "y", "z"])[: rng.integers(2, 4)]
    ]
    transitions.append(("a", "gamble", [("won", 0.5, 1), ("lost", 0.5, -1)]))
    return tm.worlds.world_from_transitions(transitions, start="a", terminal=["won", "lost"])


def enumerate_endings(world, user, state, previous_action, step, step_count):
    plain_user = {name: x for name, x in user.items() if name not in ("lapse", "perseveration")}
    policy = np.exp(tm.planning.log_policy(world, **plain_user))
    outcome_probabilities = world.compute_true_probabilities(**plain_user)
    totals = np.zeros(len(world.states))

    def visit(state, previous_action, step, remaining_count, mass):
        if world.terminal[state] or remaining_count == 0 or step == world.horizon:
            totals[state] += mass
            return
        options = np.flatnonzero(world.state_indices == state)
        bonus = user.get("perseveration", 0) * (world.action_indices[options] == previous_action)
        weights = policy[min(step, len(policy) - 1), options] * np.exp(bonus)
        choices = (1 - user["lapse"]) * weights / weights.sum() + user["lapse"] / len(options)
        for option, choice in zip(options, choices, strict=True):
            for outcome in np.flatnonzero(world.outcome_state_actions == option):
                next_mass = mass * choice * outcome_probabilities[outcome]
                action = world.action_indices[option]
                visit(world.next_state[outcome], action, step + 1, remaining_count - 1, next_mass)

    visit(state, previous_action, step, step_count, 1.0)
    return [*totals[world.terminal], totals[~world.terminal].sum()]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "structure",
    [{}, {"agent": "committed"}, {"horizon": 4}, {"horizon": 5, "agent": "sophisticated"}],
)
def test_endings_from_any_point_match_enumeration(seed, structure):
    world, rng = build_random_world(seed).set(**structure), np.random.default_rng(seed)
    names = ["discount", "confidence", "ability", "lapse", "present_bias", "rationality"]
    users = {name: rng.uniform(0.1, 0.9, 3) for name in names}
    if "perseveration" in world.trait_specs:
        users["perseveration"] = rng.normal(0, 2, 3)
    starts = Starts(*(rng.integers(*bounds, 6) for bounds in [(0, 3), (0, 5), (-1, 4), (0, 3)]))
    actual = compute_ending_probabilities(world, world.resolve_parameters(**users), starts, steps=3)
    for row, (index, *point) in zip(actual, zip(*starts, strict=True), strict=True):
        user = {name: values[index] for name, values in users.items()}
        assert row == pytest.approx(enumerate_endings(world, user, *point, 3), abs=1e-11)

    values, user_indices = world.resolve_parameters(**users), np.arange(3)[:, None]
    points = starts.step, starts.state, starts.previous_action
    for steps in (None, 0, 2):
        backward = tm.planning.compute_continuations(world, values, *points, steps)
        all_starts = starts._replace(user=user_indices)
        forward = compute_ending_probabilities(world, values, all_starts, steps=steps)
        assert backward.endings.reshape(forward.shape) == pytest.approx(forward, abs=1e-9)
        assert np.allclose(backward.next_action.sum(axis=-1), ~world.terminal[starts.state])


def test_the_next_action_follows_the_policy_of_its_step():
    world = build_random_world(1).set(horizon=3, rationality=1, lapse=0.1)
    policy = np.exp(tm.planning.log_policy(world))[:, world.state_indices == 0]
    result = tm.planning.compute_continuations(world, world.resolve_parameters(), range(4), 0)
    actual = result.next_action[0][:, world.action_indices[world.state_indices == 0]]
    assert actual == pytest.approx(np.vstack([policy, 0 * policy[0]]))


def test_an_unbounded_episode_is_followed_to_its_end():
    outcomes = [("won", 1e-4), ("lost", 3e-4), ("loop", 1e-4), ("a", 1 - 5e-4)]
    transitions = [("a", "try", outcomes), ("loop", "try", [("loop", 1)])]
    world = tm.worlds.world_from_transitions(transitions, start="a", terminal=["won", "lost"])
    endings = tm.solve(world).endings.to_series().to_dict()
    assert endings == pytest.approx({"won": 0.2, "lost": 0.6, "never ends": 0.2})


def test_a_solved_policy_gives_the_same_endings():
    world = build_random_world(0)
    values = world.resolve_parameters(rationality=[0.5, 2])
    policy = np.exp(tm.planning.log_policy(world, **values))
    expected = compute_ending_probabilities(world, values, steps=5000)
    assert propagate_to_endings(world, values, policy) == pytest.approx(expected, abs=1e-10)


def test_an_index_out_of_range_is_rejected():
    world = build_random_world(0)
    with pytest.raises(InputError, match="state in `starts`"):
        compute_ending_probabilities(world, world.resolve_parameters(), Starts(0, 5))
