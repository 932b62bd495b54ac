"""The solver beside the best of QuantEcon, Storm and mdpsolver, on every shape of world.

    python benchmarks/solver.py [SHAPE ...] [--quick] [--seeds N] [--peers DIRECTORY] [--agents]

Each peer has an environment of its own, and one that is missing is skipped:

    for peer in quantecon stormpy mdpsolver; do
        python -m venv .peers/$peer && .peers/$peer/bin/pip install $peer numpy scipy
    done

All times are processor times on one thread. Ours are of `tm.solve(...).values`.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

for library in ("OMP", "OPENBLAS", "MKL", "NUMBA"):
    os.environ[f"{library}_NUM_THREADS"] = "1"

import numpy as np  # noqa: E402
from solver_shapes import SHAPES  # noqa: E402

import traitmap as tm  # noqa: E402

PEERS = ("quantecon", "stormpy", "mdpsolver")
DISCOUNT, DISCOUNTS, HORIZON = 0.95, np.linspace(0.8, 0.99, 256), 30
SLOW_CALL_SECONDS = 1
AGENT_BATCH = DISCOUNTS[::8]
AGENTS = {
    "greedy": {},
    "noisy": {"rationality": 3.0},
    "present bias": {"present_bias": 0.7},
    "horizon": {"horizon": HORIZON},
    "noisy, sophisticated, horizon": {
        "rationality": 3.0,
        "present_bias": 0.7,
        "agent": "sophisticated",
        "horizon": HORIZON,
    },
}
COLUMNS = {
    "single": "One user",
    "batch": "Batch, per user",
    "first": "Build and solve",
    "horizon": "Horizon",
}


def time_fastest(function, budget_seconds=0.1):
    """Return the least time of the calls that fit in the budget: at least two, unless slow."""
    times = []
    while sum(times) < budget_seconds or (len(times) < 2 and times[0] < SLOW_CALL_SECONDS):
        start_time = time.process_time()
        function()
        times.append(time.process_time() - start_time)
    return min(times)


def solve_values(world, **settings):
    return tm.solve(world, **settings).values


def prepare_builder(problem):
    transitions = problem.transitions
    if problem.is_dense:
        transitions = transitions.toarray().reshape(*problem.rewards.shape, -1)
    return partial(tm.world_from_arrays, transitions, problem.rewards, terminal=problem.terminal)


def measure_problem(problem, file):
    """Return our seconds by measurement, and write the problem to `file` for the peers."""
    print(f"traitmap: {file.stem}", file=sys.stderr)
    build_world = prepare_builder(problem)
    world, matrix = build_world(), problem.transitions
    solve_values(world, discount=DISCOUNTS[:2])  # Compiles the kernel for batches.
    values = solve_values(world, discount=DISCOUNT).to_numpy()
    backed_up = problem.rewards + DISCOUNT * (matrix @ values).reshape(problem.rewards.shape)
    np.testing.assert_allclose(backed_up.max(axis=1), values, atol=1e-12 * abs(values).max())
    arrays = {"data": matrix.data, "indices": matrix.indices, "indptr": matrix.indptr}
    settings = {"discount": DISCOUNT, "discounts": DISCOUNTS, "horizon": HORIZON}
    np.savez(
        file,
        rewards=problem.rewards,
        is_dense=problem.is_dense,
        values=values,
        **arrays,
        **settings,
    )
    solve_values(world.set(horizon=2))
    return {
        "single": time_fastest(partial(solve_values, world, discount=DISCOUNT)),
        "batch": time_fastest(partial(solve_values, world, discount=DISCOUNTS)) / len(DISCOUNTS),
        "first": time_fastest(lambda: solve_values(build_world(), discount=DISCOUNT)),
        "horizon": time_fastest(
            partial(solve_values, world.set(horizon=HORIZON), discount=DISCOUNT)
        ),
    }


def print_header(columns):
    print(f"\n| Shape | States | Seed | {' | '.join(columns)} |\n{'|---' * (len(columns) + 3)}|")


def print_row(key, cells):
    print(f"| {' | '.join([*key.split(', '), *cells])} |", flush=True)


def print_comparison(problems, peer_directory):
    with tempfile.TemporaryDirectory() as name:
        directory, peers = Path(name), {}
        ours = {
            key: measure_problem(problem, directory / f"{key}.npz") for key, problem in problems
        }
        for peer in PEERS:
            if (python := peer_directory / peer / "bin" / "python").exists():
                script = Path(__file__).with_name("solver_peers.py")
                subprocess.run([python, script, peer, directory], check=True)
                peers[peer] = json.loads((directory / f"{peer}.json").read_text())
    print(f"Peers: {', '.join(peers) or 'none'}. Cells: our time, and its speed-up over the best.")
    print_header(COLUMNS.values())
    for key, times in ours.items():
        cells = []
        for column in COLUMNS:
            cells.append(f"{times[column] * 1e3:.3g} ms")
            results = [(*x[key][column], peer) for peer, x in peers.items() if column in x[key]]
            if results:
                seconds, method, peer = min(results)
                cells[-1] += f", {seconds / times[column]:.1f}x ({peer} {method})"
        print_row(key, cells)


def print_agents(problems):
    print(f"Milliseconds for one user, and per user in a batch of {len(AGENT_BATCH)}.")
    print_header(AGENTS)
    for key, problem in problems:
        world, cells = prepare_builder(problem)(), []
        for settings in AGENTS.values():
            solve = partial(solve_values, world.set(**settings))
            solve(discount=DISCOUNT), solve(discount=DISCOUNTS[:2])  # Compiles the kernels.
            single = time_fastest(partial(solve, discount=DISCOUNT), 0.02)
            batch = time_fastest(partial(solve, discount=AGENT_BATCH), 0.02) / len(AGENT_BATCH)
            cells.append(f"{single * 1e3:.3g}, {batch * 1e3:.3g}")
        print_row(key, cells)


def iterate_problems(shapes, seed_count, is_quick):
    for shape in shapes:
        build, sizes = SHAPES[shape]
        for size in sizes[:1] if is_quick else sizes:
            for seed in range(1 if shape == "taxi" else seed_count):
                problem = build(size, np.random.default_rng(seed))
                yield f"{shape}, {len(problem.rewards)}, {seed}", problem


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("shapes", nargs="*", default=list(SHAPES), help=", ".join(SHAPES))
    parser.add_argument("--quick", action="store_true", help="one size of each shape")
    parser.add_argument("--seeds", type=int, help="seeds per size: 2, or 1 with --quick")
    parser.add_argument("--peers", type=Path, default=Path(__file__).parents[1] / ".peers")
    parser.add_argument("--agents", action="store_true", help="time other agents, without peers")
    options = parser.parse_args()
    problems = iterate_problems(options.shapes, options.seeds or 2 - options.quick, options.quick)
    if options.agents:
        print_agents(problems)
        return
    two_states = tm.world_from_arrays([[[0.5, 0.5]], [[0.5, 0.5]]], [[1], [0]])
    for name, world in {"two states": two_states, "chain": tm.load_world("chain")}.items():
        solve_values(world, discount=DISCOUNT)
        alone, with_values = (
            time_fastest(partial(function, world, discount=DISCOUNT)) * 1e6
            for function in (tm.solve, solve_values)
        )
        print(f"Fixed cost, {name}: {alone:.0f} us, and {with_values:.0f} us with the values.")
    print_comparison(problems, options.peers)


if __name__ == "__main__":
    main()
