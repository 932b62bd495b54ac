"""Every method, at both lane widths, against brute force on random worlds of every structure."""

import itertools
from fractions import Fraction

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.csgraph import connected_components

import traitmap as tm
from tests.solvers.dense_reference import by_definition, random_world
from traitmap.solvers import elimination, workspace
from traitmap.solvers.layout import get_layout
from traitmap.solvers.solver import Solver
from traitmap.worlds import Cell, world_from_grid

STRUCTURES = ["acyclic", "self_loops", "components", "mixing", "leaking", "dense"]


def draw_arrays(structure, rng, state_count=40, action_count=4):
    """Return (transitions, rewards). The last state is terminal."""
    outcome_count = state_count if structure == "dense" else 6
    transitions = np.zeros((state_count + 1, action_count, state_count + 1))
    for state, action in np.ndindex(state_count, action_count):
        low = {"acyclic": state + 1, "self_loops": state, "components": state // 7 * 7}
        high = state_count + (structure != "mixing")
        successors = rng.integers(low.get(structure, 0), high, outcome_count)
        np.add.at(transitions[state, action], successors, rng.dirichlet(np.ones(outcome_count)))
    return transitions, rng.normal(rng.choice([-2, 0, 2]), size=(state_count + 1, action_count))


def build_world(transitions, rewards, **details):
    return tm.world_from_arrays(transitions, rewards, terminal=[len(rewards) - 1], **details)


def iterate_values(transitions, rewards, discount, rationality=np.inf, steps=None):
    """Plain value iteration. Return the values and the action values."""
    values = np.zeros(len(rewards))
    for _ in range(steps or 2 + int(-40 / np.log(max(discount, 1e-3)))):
        action_values = rewards + discount * transitions @ values
        values = action_values.max(axis=1)
        if rationality < np.inf:
            weights = np.exp(rationality * (action_values - values[:, None]))
            values += np.log(weights.mean(axis=1)) / rationality
        values[-1] = 0
    return values, action_values[:-1]


@pytest.fixture(params=["sweeps", "elimination"])
def method(request, monkeypatch):
    def iterate_methods(selector, *_):
        is_direct = request.param == "elimination"
        return [selector._full_elimination if is_direct else selector.gauss_seidel]

    monkeypatch.setattr(elimination.EquationSelector, "iterate_methods", iterate_methods)


def solve_at_both_widths(world, name, **users):
    """Yield (user index, plan attribute), from a batch and then from each user alone."""
    yield from enumerate(np.asarray(getattr(tm.solve(world, **users), name)))
    for index, user in enumerate(zip(*users.values(), strict=True)):
        plan = tm.solve(world, **dict(zip(users, user, strict=True)))
        yield index, np.asarray(getattr(plan, name))


@pytest.mark.parametrize("horizon", [None, 25])
@pytest.mark.parametrize("structure", STRUCTURES)
def test_values_and_policies_match_value_iteration(structure, horizon, method):
    rng = np.random.default_rng([STRUCTURES.index(structure), horizon or 0])
    arrays = draw_arrays(structure, rng)
    world = build_world(*arrays, horizon=horizon)
    # Greedy blocks, which eliminate actions, precede and follow a block with noisy users.
    discount = np.array([0, 0.97, *rng.uniform(0.1, 0.95, 25)])
    rationality = np.where(np.arange(27) // 4 == 4, rng.lognormal(0, 2, 27), np.inf)
    users = {"discount": discount, "rationality": rationality}
    expected = [
        iterate_values(*arrays, *user, horizon) for user in zip(*users.values(), strict=True)
    ]
    for user, values in solve_at_both_widths(world, "values", **users):
        np.testing.assert_allclose(values, expected[user][0], rtol=1e-10, atol=1e-11)
    for user, choices in solve_at_both_widths(world, "choices", **users):
        assert (choices[0, :-1] % 4 == expected[user][1].argmax(axis=1)).all()
    for user, action_values in solve_at_both_widths(world, "action_values", **users):
        np.testing.assert_allclose(action_values, expected[user][1].ravel(), rtol=1e-10, atol=1e-11)


@pytest.mark.parametrize("structure", STRUCTURES)
def test_states_with_values_of_1e_minus_40_keep_their_precision(structure, method):
    """Rewards fall by 1e-40 from the first copy of a world to the second, which it can reach."""
    rng = np.random.default_rng(STRUCTURES.index(structure))
    small, rewards = draw_arrays(structure, rng)
    count = len(rewards) - 1
    transitions = np.zeros((2 * count + 1, 4, 2 * count + 1))
    transitions[count:, :, count:] = small
    transitions[:count, :, :count], transitions[:count, :, count] = (
        small[:-1, :, :-1],
        small[:-1, :, -1],
    )
    world = build_world(transitions, np.vstack([rewards[:-1], 1e-40 * rewards]))
    discounts = [0.3, 0.9]
    for user, values in solve_at_both_widths(world, "values", discount=discounts):
        expected, _ = iterate_values(small, rewards, discounts[user])
        np.testing.assert_allclose(values[count:] * 1e40, expected, rtol=1e-10, atol=1e-11)


@pytest.mark.parametrize("rationality", [np.inf, 0.5])
def test_values_of_1e_minus_40_within_one_component(rationality, method):
    """A ring with one reward: each step that must be taken to reach it costs a factor of 0.2."""
    ring = [(state, "go", [((state + 1) % 60, 1, float(state == 59))]) for state in range(60)]
    world = tm.worlds.world_from_transitions(ring, start=0).set(rationality=rationality)
    for _, values in solve_at_both_widths(world, "values", discount=[0.2, 0.2]):
        np.testing.assert_allclose(values, 0.2 ** np.arange(59, -1, -1), rtol=1e-11)


@pytest.mark.parametrize("horizon", [None, 12])
@pytest.mark.parametrize("structure", STRUCTURES)
def test_ties_go_to_the_first_action(structure, horizon, method):
    """Each state has a twin, and action a + 2 is action a with other twins as its successors."""
    rng = np.random.default_rng(STRUCTURES.index(structure))
    base, rewards = draw_arrays(structure, rng, 20, 2)
    twins = np.append(np.tile(np.arange(20), 2), 20)
    transitions = np.tile(base[twins][:, :, twins], (1, 2, 1))
    split = rng.uniform(size=(41, 4, 20))
    transitions[:, :, :40] *= np.concatenate([split, 1 - split], axis=2)
    world = build_world(transitions, np.tile(rewards[twins], 2), horizon=horizon)
    discounts = rng.uniform(0.3, 0.97, 10)
    for user, choices in solve_at_both_widths(world, "choices", discount=discounts):
        _, expected = iterate_values(base, rewards, discounts[user], steps=horizon)
        assert (choices[0, :-1] % 4 == expected.argmax(axis=1)[twins[:-1]]).all()


@pytest.mark.parametrize("seed", range(8))
def test_values_match_the_best_of_all_policies_in_exact_arithmetic(seed):
    rng = np.random.default_rng(seed)
    successors, rewards = rng.integers(0, 6, (5, 2)), rng.integers(-3, 4, (5, 2))
    rows = [(s, a, [(successors[s, a], 1, rewards[s, a])]) for s, a in np.ndindex(5, 2)]
    world = tm.worlds.world_from_transitions(rows, start=0, terminal=[5])

    def evaluate_policy(policy, discount):
        state, total, weight, visits = 0, Fraction(0), Fraction(1), {}
        while state != 5 and state not in visits:
            visits[state] = total, weight
            total += weight * int(rewards[state, policy[state]])
            state, weight = successors[state, policy[state]], weight * discount
        if state == 5:
            return total
        entry_total, entry_weight = visits[state]
        return entry_total + (total - entry_total) / (1 - weight / entry_weight)

    discounts = [0.5, 0.9, 1 - 2**-20]
    for user, value in solve_at_both_widths(world, "start_value", discount=discounts):
        policies = itertools.product(range(2), repeat=5)
        expected = max(evaluate_policy(policy, Fraction(discounts[user])) for policy in policies)
        assert value == pytest.approx(float(expected), rel=1e-9, abs=1e-9)


@pytest.mark.parametrize("rationality", [np.inf, 1.5])
@pytest.mark.parametrize("impatience", [0, 0.7])
@pytest.mark.parametrize("agent", ["naive", "sophisticated", "committed"])
def test_biased_agents_in_acyclic_worlds_match_their_definition(agent, impatience, rationality):
    world = random_world(5, 14, forward_only=True, agent=agent)
    traits = {"present_bias": 0.6, "impatience": impatience, "rationality": rationality}
    act = by_definition(world, agent, 15, **traits)
    expected = [0 if world.terminal[s] else act(0, s)[1] for s in range(len(world.states))]
    for _, values in solve_at_both_widths(world.set(**traits), "values", discount=[0.9, 0.9]):
        np.testing.assert_allclose(values, expected, rtol=1e-10, atol=1e-12)


@pytest.mark.parametrize("structure", ["mixing", "dense"])
def test_eliminating_actions_changes_nothing_for_users_with_other_rewards(structure):
    rng = np.random.default_rng(0)
    transitions, rewards = draw_arrays(structure, rng)
    rows = [
        (
            s,
            a,
            [
                (t, p, f"{rewards[s, a]} + {a} * bonus")
                for t, p in enumerate(transitions[s, a])
                if p
            ],
        )
        for s, a in np.ndindex(40, 4)
    ]
    world = tm.worlds.world_from_transitions(rows, start=0, terminal=[40], parameters={"bonus": 0})
    order = [world.get_state_index(state) for state in range(41)]
    bonuses = np.repeat(rng.normal(size=4) * [1, 100, 0.1, 1], 8)
    plan = tm.solve(world, bonus=bonuses, present_bias=0.5)
    for values, bonus in zip(plan.values.to_numpy()[::8], bonuses[::8], strict=True):
        shifted = rewards + bonus * np.arange(4)
        later, _ = iterate_values(transitions, shifted, 0.9)
        expected = (shifted + 0.45 * transitions @ later).max(axis=1)
        np.testing.assert_allclose(values[order][:-1], expected[:-1], rtol=1e-10, atol=1e-11)


@pytest.mark.parametrize("seed", range(10))
def test_segments_are_the_strongly_connected_components_in_topological_order(seed):
    rng = np.random.default_rng(seed)
    successors = np.clip(np.arange(60)[:, None] + rng.integers(-3, 7, (60, 2)), 0, 60)
    transitions = np.zeros((61, 2, 61))
    transitions[np.arange(60)[:, None], np.arange(2), successors] = 1
    graph = get_layout(build_world(transitions, np.ones((61, 2)))).graph
    _, component = connected_components(transitions.sum(axis=1), connection="strong")
    index = graph.state_index
    segment = np.searchsorted(graph.segment_offsets, index[:60], "right") - 1
    is_cyclic = np.bincount(component)[component[:60]] > 1
    assert (graph.segment_is_cyclic[segment] == is_cyclic).all()
    assert len({*zip(segment[is_cyclic], component[:60][is_cyclic], strict=True)}) == len(
        set(segment[is_cyclic])
    )
    for state, action in np.ndindex(60, 2):
        successor = successors[state, action]
        if successor < 60 and component[successor] != component[state]:
            assert index[successor] < index[state]


@pytest.mark.parametrize("structure", STRUCTURES)
def test_one_users_result_does_not_depend_on_earlier_calls(structure):
    world = build_world(*draw_arrays(structure, np.random.default_rng(0)))
    first = tm.solve(world, discount=0.95).values
    tm.solve(world, discount=0.3, rationality=1)
    tm.solve(world, discount=0.5)
    assert tm.solve(world, discount=0.95).values.identical(first)


@pytest.mark.parametrize("seed", range(4))
def test_over_relaxed_sweeps_converge_on_a_long_irreversible_chain(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    successors = np.arange(200)[:, None, None] + rng.integers(-2, 3 + seed, (200, 2, 4))
    transitions = np.zeros((201, 2, 201))
    indices = *np.indices((200, 2, 4))[:2], successors % 200
    np.add.at(transitions, indices, rng.dirichlet(np.ones(4), (200, 2)))
    rewards = -0.01 * rng.random((201, 2))
    rewards[0] = 1
    world = build_world(transitions, rewards)
    sweeps = get_layout(world).equations.gauss_seidel
    assert sweeps.is_relaxed
    monkeypatch.setattr(elimination.EquationSelector, "iterate_methods", lambda *_: [sweeps])
    expected = [iterate_values(transitions, rewards, discount)[0] for discount in (0.6, 0.97)]
    for user, values in solve_at_both_widths(world, "values", discount=[0.6, 0.97]):
        np.testing.assert_allclose(values, expected[user], rtol=1e-10, atol=1e-12)


def test_a_batch_that_is_too_large_for_eight_lanes_uses_one(monkeypatch):
    world = random_world(0, horizon=200)
    users = world.resolve_parameters(discount=[0.5, 0.7, 0.9])
    expected = Solver(world).solve(users, "values").values
    monkeypatch.setattr(workspace, "MAX_WORKSPACE_BYTES", 60_000)
    np.testing.assert_allclose(Solver(world).solve(users, "values").values, expected, rtol=1e-12)


def test_values_are_an_ordinary_data_array():
    plan = tm.solve("chain", discount=[0.5, 0.9])
    plan.values.state.attrs["edited"] = True
    values = tm.solve(plan.world, discount=[0.5, 0.9]).values
    expected = type(values)(values.data, {"state": list(plan.world.states)}, ("user", "state"))
    assert values.identical(expected)
    assert values.state.dtype == expected.state.dtype
    assert values.to_pandas().columns.tolist() == list(plan.world.states)


@pytest.mark.parametrize("rationality", [np.inf, 2.0])
@pytest.mark.parametrize("structure", ["acyclic", "self_loops", "components", "leaking"])
def test_every_stage_is_correct_after_states_become_stationary(structure, rationality):
    """At these discounts, even cyclic states stop changing long before the first stage."""
    arrays = draw_arrays(structure, np.random.default_rng(1))
    world = build_world(*arrays, horizon=45).set(rationality=rationality)
    discounts = [0.1, 0.2]
    expected = [
        np.array([iterate_values(*arrays, d, rationality, steps)[1] for steps in range(45, 0, -1)])
        for d in discounts
    ]
    for user, choices in solve_at_both_widths(world, "choices", discount=discounts):
        assert (choices[:, :-1] % 4 == expected[user].argmax(axis=2)).all()
    solution = Solver(world).solve(world.resolve_parameters(discount=discounts), "action_values")
    np.testing.assert_allclose(solution.action_values, np.reshape(expected, (2, 45, -1)), 1e-10)


@pytest.mark.parametrize("agent", ["naive", "sophisticated", "committed"])
def test_biased_agents_with_a_horizon_beyond_the_longest_episode(agent):
    world = random_world(5, 8, forward_only=True, agent=agent, horizon=20)
    traits = {"present_bias": 0.6, "impatience": 0.7}
    act = by_definition(world, agent, 20, **traits)
    expected = [0 if world.terminal[s] else act(0, s)[1] for s in range(len(world.states))]
    for _, values in solve_at_both_widths(world.set(**traits), "values", discount=[0.9, 0.9]):
        np.testing.assert_allclose(values, expected, rtol=1e-10, atol=1e-12)


@pytest.mark.parametrize("terminal", [[], [0], [39], [7, 39]])
def test_full_transition_arrays_are_solved_and_not_shared_with_the_caller(terminal, method):
    rng = np.random.default_rng(0)
    transitions, rewards = rng.dirichlet(np.ones(40), (40, 3)), rng.normal(size=(40, 3))
    world = tm.world_from_arrays(transitions, rewards, terminal=terminal, start=1)
    assert not np.shares_memory(world.probability.scale, transitions)
    transitions[terminal], rewards[terminal] = 0, 0
    for user, values in solve_at_both_widths(world, "values", discount=[0.5, 0.9]):
        backed_up = (rewards + [0.5, 0.9][user] * transitions @ values).max(axis=1)
        np.testing.assert_allclose(values, backed_up, rtol=1e-10, atol=1e-11)


@pytest.mark.parametrize("structure", ["components", "leaking"])
def test_nearly_equal_users_start_from_the_previous_values(structure, method):
    arrays = draw_arrays(structure, np.random.default_rng(2))
    discounts = 0.9 + 1e-6 * np.arange(24)
    values = tm.solve(build_world(*arrays), discount=discounts).values
    expected = [iterate_values(*arrays, discount)[0] for discount in discounts]
    np.testing.assert_allclose(values, expected, rtol=1e-10, atol=1e-11)


@pytest.mark.parametrize("convert", [sparse.csr_array, sparse.csr_matrix, sparse.coo_array])
def test_sparse_arrays_give_the_same_values_and_are_copied(convert):
    transitions, rewards = draw_arrays("leaking", np.random.default_rng(3))
    matrix = convert(transitions.reshape(-1, 41))
    outcome_rewards = convert((rewards[..., None] * (transitions > 0)).reshape(-1, 41))
    world = tm.world_from_arrays(matrix, outcome_rewards, terminal=[40])
    matrix.data[:] = outcome_rewards.data[:] = 0
    expected, _ = iterate_values(transitions, rewards, 0.9)
    np.testing.assert_allclose(tm.solve(world, discount=0.9).values, expected, rtol=1e-10)


@pytest.mark.parametrize("step_reward", [0, -1])
@pytest.mark.parametrize("rationality", [np.inf, 2.0])
def test_large_grids_satisfy_the_bellman_equation_in_every_state(step_reward, rationality):
    """Sweeps skip chunks here, and the users of a block share some rows but not others."""
    rows = ["S" + "." * 39, *["." * 40] * 38, "s" + "." * 38 + "B"]
    prizes = {"s": 1e-3, "B": 100}
    legend = {key: Cell(name=key, reward=x, terminal=True) for key, x in prizes.items()}
    world = world_from_grid(rows, legend, motion="scatter", step_reward=step_reward)
    world = world.set(rationality=rationality)
    discount = np.repeat([0.3, 0.9, 0.9 + 1e-8, 0.98], 4)
    confidence = np.tile([0.45, 0.5, 0.95, 0.99], 4)
    offsets = world.state_action_offsets[:-1][~world.terminal]
    users = {"discount": discount, "confidence": confidence}
    for user, values in solve_at_both_widths(world, "values", **users):
        transitions = world.build_transition_matrix(confidence=confidence[user])
        rewards = world.compute_expected_rewards(confidence=confidence[user])
        action_values = rewards + discount[user] * (transitions @ values)
        expected = np.maximum.reduceat(action_values, offsets)
        if rationality < np.inf:
            advantages = action_values.reshape(-1, 4) - expected[:, None]
            expected += np.log1p(np.expm1(rationality * advantages).mean(axis=1)) / rationality
        tolerance = 1e-11 if step_reward else 0
        np.testing.assert_allclose(values[~world.terminal], expected, rtol=1e-12, atol=tolerance)


@pytest.mark.parametrize("action_count", [2, 3, 700])
def test_the_soft_maximum_is_accurate_at_every_rationality(action_count):
    """The kernels have their own expm1 and log1p, whose arguments cover their domains here."""
    rewards = np.append(0, -np.random.default_rng(0).uniform(0.5, 1, action_count - 1))
    transitions = np.zeros((2, action_count, 2))
    transitions[0, :, 1] = 1
    world = build_world(transitions, np.tile(rewards, (2, 1)))
    rationality = np.geomspace(1e-12, 200, 120)
    expected = np.log1p(np.expm1(rationality[:, None] * rewards).mean(axis=1)) / rationality
    for user, value in solve_at_both_widths(world, "start_value", rationality=rationality):
        # The mean weight can be as small as 1 / action_count, which magnifies its rounding.
        assert value == pytest.approx(expected[user], rel=2e-15 * action_count, abs=0)


def test_values_survive_the_underflow_of_a_long_paths_weight(method):
    """On a ring of 200 states at a discount of 0.01, the weights reach 1e-400."""
    ring = [(state, "go", [((state + 1) % 200, 1, float(state == 199))]) for state in range(200)]
    world = tm.worlds.world_from_transitions(ring, start=0)
    for _, values in solve_at_both_widths(world, "values", discount=[0.01, 0.01]):
        np.testing.assert_allclose(values[60:], 0.01 ** np.arange(139, -1, -1), rtol=1e-11)
    plan = tm.solve("big_small", discount=1e-78, confidence=np.linspace(0, 1, 50))
    assert np.isfinite(plan.values).all()


@pytest.mark.parametrize("structure", ["clusters", "periodic", "ring"])
@pytest.mark.parametrize("seed", range(3))
def test_accelerated_sweeps_converge_where_the_chain_mixes_slowly(structure, seed, monkeypatch):
    """Plain sweeps would need about 30,000 passes, far more than one method is given."""
    rng = np.random.default_rng(seed)
    state, shape = np.arange(100)[:, None, None], (100, 3, 4)
    if structure == "clusters":
        successors = state // 20 * 20 + rng.integers(20, size=shape)
        successors[..., 0] = rng.integers(100, size=shape[:2])
    elif structure == "periodic":
        successors = (state // 20 + 1) * 20 + rng.integers(20, size=shape)
    else:
        successors = state + rng.integers(-1, 8, shape)
    transitions = np.zeros((101, 3, 101))
    np.add.at(transitions, (*np.indices(shape)[:2], successors % 100), [0.001, 0.333, 0.333, 0.333])
    rewards = np.append(rng.normal(size=(100, 3)), np.zeros((1, 3)), axis=0)
    world = build_world(transitions, rewards)
    sweeps = get_layout(world).equations.gauss_seidel
    monkeypatch.setattr(elimination.EquationSelector, "iterate_methods", lambda *_: [sweeps])
    discounts = [0.999, 0.9991]
    for user, values in solve_at_both_widths(world, "values", discount=discounts):
        policy = (rewards + discounts[user] * transitions @ values).argmax(axis=1)
        rows = np.arange(101), policy
        expected = np.linalg.solve(np.eye(101) - discounts[user] * transitions[rows], rewards[rows])
        np.testing.assert_allclose(values, expected, rtol=1e-10)
