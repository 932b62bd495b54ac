"""Scanned lines against dense sampling, on random worlds in which every path is a behavior."""

import numpy as np
import pytest

import traitmap as tm
from traitmap.maps.tracing.segments import trace_segments
from traitmap.solvers.solver import Solver
from traitmap.worlds import Cell, world_from_grid, world_from_transitions


def build_random_world(rng, depth=6, width=3):
    def draw_outcome(level, probability):
        target = "end" if level == depth - 1 else f"{level + 1},{rng.integers(width)}"
        return target, probability, rng.normal() * 2.0**level

    transitions = [
        (f"{level},{i}", action, [draw_outcome(level, p) for p in ("confidence", "1 - confidence")])
        for level in range(depth)
        for i in range(width)
        for action in "abc"
    ]
    world = world_from_transitions(transitions, start="0,0", terminal=["end"])
    return world.with_behaviors(lambda path: "".join(path.actions))


@pytest.mark.parametrize("seed", range(12))
def test_switches_are_exact_and_none_is_missed(seed):
    rng = np.random.default_rng(seed)
    world = build_random_world(rng).set(present_bias=rng.choice([1, 0.6]))
    low, high = ({n: rng.uniform(0.01, 0.99, 6) for n in ("discount", "confidence")} for _ in "lh")
    for line, segments in enumerate(trace_segments(world, low, high)):
        switches = segments.bounds[1:-1]
        positions = np.concatenate([rng.random(3000), switches - 2e-9, switches + 2e-9])
        users = {name: low[name][line] + (high[name] - low[name])[line] * positions for name in low}
        behavior_ids, names = tm.planning.classify(world, **users)
        traced = np.array(segments.behaviors)[switches.searchsorted(positions)]
        assert (traced == np.array(names)[behavior_ids]).all()


def test_a_smooth_switch_is_located_in_few_rounds(monkeypatch):
    calls, solve = [], Solver.solve
    monkeypatch.setattr(Solver, "solve", lambda *args: calls.append(args) or solve(*args))
    ends = ({"discount": np.array([value])} for value in (0.4, 0.99))
    (segments,) = trace_segments(tm.load_world("big_small"), *ends)
    assert len(segments.behaviors) == 2
    assert len(calls) <= 4  # Even subdivision takes 10.


def test_a_coarse_map_of_a_large_grid_is_exact_with_few_solves(monkeypatch):
    rows = ["S" + "." * 39, *["." * 40] * 38, "s" + "." * 38 + "B"]
    rewards = {"s": ("small", 0.2), "B": ("big", 100)}
    legend = {key: Cell(name=n, reward=r, terminal=True) for key, (n, r) in rewards.items()}
    world, sizes, solve = world_from_grid(rows, legend, motion="scatter"), [], Solver.solve

    def count_users(solver, values, *requested):
        sizes.append(values["discount"].size)
        return solve(solver, values, *requested)

    monkeypatch.setattr(Solver, "solve", count_users)
    behavior_map = tm.behavior_map(world, resolution=4)
    assert len(sizes) <= 12
    assert sum(sizes) <= 200
    for edge, confidence in (("bottom", 0.4), ("top", 0.99)):
        (switch,) = behavior_map.switches[edge]
        discount = switch.at + np.array([-1e-9, 1e-9])
        plans = tm.solve(world, discount=discount, confidence=confidence)
        assert plans.behavior.tolist() == ["small", "big"]
    x, y = np.random.default_rng(0).uniform(0.4, 0.99, (2, 100))
    assert (behavior_map.label(x, y) == tm.solve(world, discount=x, confidence=y).behavior).all()


@pytest.mark.parametrize("resolution", [4, 8])
def test_a_coarse_map_finds_a_thin_band_on_its_edge(resolution):
    behavior_map = tm.behavior_map("wall", wall_reward=-20.08043, resolution=resolution)
    switches = [switch.at for switch in behavior_map.switches["bottom"]]
    assert switches == pytest.approx([0.8678907, 0.8681936], abs=1e-7)
