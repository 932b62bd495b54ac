import threading

import numba
import numpy as np
import pytest
from quantecon.markov import DiscreteDP

import traitmap as tm
from tests.solvers.dense_reference import random_world, run_dense_policy_iteration
from traitmap.solvers import elimination
from traitmap.worlds import Cell, world_from_grid, world_from_transitions


def build_corridor(length, goal_reward=1.0, step=0.0):
    """Stop, or walk to a prize. Its value is k^(length - 1) times that of the last step."""
    transitions = []
    for state in range(length):
        walk = [(state + 1, "confidence", goal_reward if state + 1 == length else step)]
        transitions += [
            (state, "stop", [("stopped",)]),
            (state, "walk", [*walk, (state, "1 - confidence")]),
        ]
    return world_from_transitions(transitions, start=0, terminal=[length, "stopped"])


def build_open_grid(side, **options):
    rows = ["S" + "." * (side - 1), *["." * side] * (side - 2), "." * (side - 1) + "G"]
    return world_from_grid(rows, {"G": Cell(name="goal", reward=1, terminal=True)}, **options)


@pytest.mark.parametrize("seed", range(12))
def test_values_match_dense_policy_iteration(seed):
    world = random_world(seed, endings=seed % 3)
    discounts = [0, 0.3, 0.9, 0.99, 0.9999, *np.random.default_rng(seed).uniform(size=6)]
    confidences = [0.5, 0, 1, *np.random.default_rng(seed + 99).uniform(size=8)]
    values = tm.solve(world, discount=discounts, confidence=confidences).values
    for actual, *user in zip(values, discounts, confidences, strict=True):
        np.testing.assert_allclose(
            actual, run_dense_policy_iteration(world, *user), rtol=1e-9, atol=1e-11
        )


def test_values_and_policy_match_quantecon():
    rng = np.random.default_rng(0)
    transitions, rewards = rng.dirichlet(np.full(30, 0.2), (30, 4)), rng.normal(size=(30, 4))
    expected = DiscreteDP(rewards, transitions, 0.95).solve(method="policy_iteration")
    plan = tm.solve(tm.world_from_arrays(transitions, rewards), discount=0.95)
    np.testing.assert_allclose(plan.values, expected.v, rtol=1e-10)
    assert plan.policy.to_numpy().astype(int).tolist() == expected.sigma.tolist()


@pytest.mark.parametrize("rationality", [np.inf, 2.0])
@pytest.mark.parametrize("endings", [0, 3])
def test_sweeps_agree_with_elimination(monkeypatch, endings, rationality):
    users = {"discount": [0, 0.5, 0.9, 0.99, 0.9999], "rationality": rationality}
    exact = tm.solve(random_world(1, 60, endings=endings), **users)
    monkeypatch.setattr(elimination.EquationSelector, "_plan_elimination", lambda *_: None)
    swept = tm.solve(random_world(1, 60, endings=endings), **users)
    np.testing.assert_allclose(swept.values, exact.values, rtol=1e-9, atol=1e-12)
    assert (swept.choices == exact.choices).all()


def test_no_convergence_is_an_error(monkeypatch):
    monkeypatch.setattr(elimination.EquationSelector, "_plan_elimination", lambda *_: None)
    monkeypatch.setattr(elimination, "_INITIAL_MAX_ITERATIONS", 1)
    monkeypatch.setattr(elimination, "_FALLBACK_MAX_ITERATIONS", 1)
    with pytest.raises(tm.ConvergenceError, match=r"discount of 0\.999"):
        tm.solve(random_world(0, endings=0), discount=0.999)


def test_a_large_world_without_endings_at_a_high_discount():
    world = world_from_grid(
        ["S" + "." * 39, *["." * 40] * 38, "." * 39 + "G"], {"G": Cell(reward=1)}, motion="scatter"
    )
    plan = tm.solve(world, discount=0.9999, confidence=0.3)
    values = plan.values.to_numpy()
    action_values = world.compute_expected_rewards(confidence=0.3)
    action_values += 0.9999 * world.build_transition_matrix(confidence=0.3) @ values
    np.testing.assert_allclose(action_values.reshape(-1, 4).max(axis=1), values, rtol=1e-12)


@pytest.mark.parametrize("length", [60, 190, 1500])
def test_tiny_values_keep_their_precision(length):
    discount, confidence = (0.4, 0.4) if length < 1000 else (0.9, 0.5)
    k = discount * confidence / (1 - discount + discount * confidence)
    plan = tm.solve(build_corridor(length), discount=discount, confidence=confidence)
    assert plan.start_value == pytest.approx(k**length / discount, rel=1e-10, abs=0)
    assert plan.start_value < 1e-40
    assert plan.behavior == str(length)


def test_a_value_too_small_for_a_float_still_decides_the_path():
    assert tm.solve(build_corridor(700), discount=0.4, confidence=0.4).behavior == "700"


@pytest.mark.parametrize("side", [6, 40])
def test_tied_paths_take_the_first_action(side):
    discounts = np.linspace(0.4, 0.999, 17)
    plan = tm.solve(build_open_grid(side), discount=discounts, confidence=0.7)
    assert {path.actions for path in plan.path} == {
        ("right",) * (side - 1) + ("down",) * (side - 1)
    }


@pytest.mark.parametrize("scale", [1e-200, 1e-9, 3.0, 1e12, 1e200])
def test_scaling_all_rewards_changes_no_policy(scale):
    users = dict(
        zip(("discount", "confidence"), np.random.default_rng(0).random((2, 50)), strict=True)
    )
    plain = tm.solve("cliff", **users)
    scaled = tm.solve("cliff", goal_reward=100 * scale, cliff_reward=-1e8 * scale, **users)
    assert (scaled.choices == plain.choices).all()
    np.testing.assert_allclose(scaled.start_value, plain.start_value * scale, rtol=1e-11)


@pytest.mark.parametrize("scale", [1, 3, 7, 1e-7, 1e9])
def test_rewards_that_cancel_tie_with_nothing(scale):
    steps = [("a", "go", [("b", 1, 0.1 * scale)]), ("b", "go", [("c", 1, 0.2 * scale)])]
    steps += [("c", "go", [("end", 1, -0.3 * scale)])]
    options = [("start", "go", [("a",)]), ("start", "stop", [("end",)])]
    for order in (options, options[::-1]):
        world = world_from_transitions([*order, *steps], start="start", terminal=["end"], horizon=4)
        assert tm.solve(world, discount=1).path.actions[0] == order[0][1]


def test_all_negative_rewards():
    world = build_corridor(5, goal_reward=-1, step=-1)
    assert tm.solve(world).behavior == "stopped"
    cost = world_from_transitions([("a", "stay", [("a", 1, -2)])], start="a")
    assert tm.solve(cost, discount=0.9999).start_value == pytest.approx(-2e4, rel=1e-11)


def test_a_world_of_only_terminal_states():
    plan = tm.solve(world_from_transitions([], start="end", terminal=["end", "other"]))
    assert (plan.start_value, plan.behavior, plan.path.states) == (0, "end", ("end",))
    assert plan.endings.sel(ending="end") == 1


def test_unreachable_states_and_names_change_nothing():
    world = random_world(3)
    renamed = [
        (f"x{state}", action, [(f"x{to}", *rest) for to, *rest in outcomes])
        for state, action, outcomes in world.iterate_transitions()
    ]
    renamed.sort(key=lambda transition: transition[0], reverse=True)
    unreachable = [("far", "loop", [("far", 1, 1e9)])]
    other = world_from_transitions([*unreachable, *renamed], start="x0", terminal=["x12", "x13"])
    plan, renamed_plan = tm.solve(world), tm.solve(other)
    assert renamed_plan.start_value == pytest.approx(plan.start_value, rel=1e-12)
    assert renamed_plan.path.actions == plan.path.actions


def test_arrays_broadcast_and_each_user_is_solved_as_if_alone():
    discount, burden = np.linspace(0.3, 0.99, 7)[:, None], np.linspace(-4, 0, 9)
    plan = tm.solve("chain", discount=discount, burden=burden)
    assert plan.values.shape == (7, 9, 7)
    for index in np.ndindex(plan.shape):
        single = tm.solve("chain", discount=discount[index[0], 0], burden=burden[index[1]])
        assert single.start_value == pytest.approx(plan.start_value[index], rel=1e-12)
        assert (single.behavior, single.path) == (plan.behavior[index], plan.path[index])


def test_no_users():
    plan = tm.solve("wall", discount=[])
    assert plan.start_value.shape == plan.behavior.shape == (0,)


def test_threads_change_nothing(monkeypatch):
    users = {"discount": np.random.default_rng(0).uniform(0.4, 0.99, 20_000)}
    plans = []
    for threads in (1, 3):
        monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", threads)
        plans.append(tm.solve("cliff", **users))
    assert (plans[0].choices == plans[1].choices).all()
    assert (plans[0].path == plans[1].path).all()
    np.testing.assert_allclose(plans[0].values, plans[1].values, rtol=1e-12)


def test_several_starts_are_averaged():
    transitions = [("a", "go", [("end", 1, 4)]), ("b", "go", [("end", 1, 8)])]
    world = world_from_transitions(transitions, start={"a": 0.25, "b": 0.75}, terminal=["end"])
    assert tm.solve(world).start_value == 7
    assert tm.solve(world).path.states == ("b", "end")
    assert tm.solve(world, start="a").start_value == 4


def test_true_endings_follow_ability():
    plan = tm.solve("gambler_pc", fixed_prob=0, ability=[0.5, 0.25])
    assert list(plan.behavior) == ["continue"] * 2
    # The gambler's ruin: from the middle of five states, the odds are (p / q)².
    np.testing.assert_allclose(plan.endings.sel(ending="4"), [0.5, 0.1])


def test_endings_of_slow_and_nonterminating_walks():
    slow = tm.solve(build_corridor(3), ability=1e-5).endings
    assert slow.sel(ending="3") == pytest.approx(1)
    assert tm.solve("riverswim").endings.sel(ending="never ends") == pytest.approx(1)
    timed = tm.solve(build_corridor(1), ability=0.5, horizon=3).endings
    assert timed.sel(ending="out of time") == pytest.approx(0.125)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"discount": 1}, "needs a horizon"),
        ({"discount": [0.5, np.nan]}, "discount must be from 0 to 1"),
        ({"discont": 0.5}, "Did you mean 'discount'"),
        ({"discount": [0.5, 0.6], "confidence": [0.1, 0.2, 0.3]}, "do not broadcast"),
        ({"horizon": 10**9}, "horizon must be"),
        ({"goal_reward": 1e308, "wall_reward": 1e308}, "too large"),
    ],
)
def test_invalid_settings_raise(settings, message):
    with pytest.raises(tm.InputError, match=message):
        tm.solve("wall", **settings)


def test_a_zero_reward_cycle_ties_with_quitting_in_a_large_world():
    idle = [("home", "idle", [("a",)]), ("home", "quit", [("out",)])]
    idle += [("a", "idle", [("b",)]), ("b", "idle", [("a",)])]
    costly_cycle = [(state, "toil", [((state + 1) % 1500, 1, -1)]) for state in range(1500)]
    world = world_from_transitions(idle + costly_cycle, start="home", terminal=["out"])
    plan = tm.solve(world, discount=[0.1, 0.3, 0.5])
    assert set(plan.behavior) == {"a"}
    assert not plan.values.sel(state="a").any()


@pytest.mark.parametrize(("length", "probability"), [(8, 1), (60, 0.25**4)])
def test_endings_sum_to_one_when_absorption_is_very_rare(length, probability):
    """The gambler's ruin, from four steps up. Nobody comes back from the top of a long ladder."""
    up, down = "confidence", "1 - confidence"
    ladder = [(s, "climb", [(min(s + 1, length), up), (s - 1, down)]) for s in range(1, length + 1)]
    endings = tm.solve(world_from_transitions(ladder, start=4, terminal=[0])).endings
    assert endings.to_numpy() == pytest.approx([probability, 1 - probability], abs=1e-8)


def test_a_terminal_state_may_be_named_out_of_time():
    tries = [("a", "try", [("out of time", 0.25), ("a", 0.75)])]
    world = world_from_transitions(tries, start="a", terminal=["out of time"], horizon=1)
    assert tm.solve(world).to_dict()["endings"] == {"out of time": 0.25, "(out of time)": 0.75}


def test_an_interrupted_solve_leaves_no_kernel_running(monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    before = set(threading.enumerate())
    monkeypatch.setattr("concurrent.futures.Future.result", interrupt)
    with pytest.raises(KeyboardInterrupt):  # Uninterrupted, this takes many minutes.
        tm.solve(build_corridor(300), impatience=1, horizon=10_000)
    for thread in set(threading.enumerate()) - before:
        thread.join(60)
        assert not thread.is_alive()


def test_sweeps_converge_on_a_random_graph_at_a_discount_close_to_one(monkeypatch):
    monkeypatch.setattr(
        elimination.EquationSelector, "iterate_methods", lambda self, *_: [self.gauss_seidel]
    )
    world = random_world(0, 1200, endings=0)
    values = tm.solve(world, discount=0.999999).values.to_numpy()
    assert values == pytest.approx(run_dense_policy_iteration(world, 0.999999, 0.8), rel=1e-8)
