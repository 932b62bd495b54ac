"""Speed and memory of `irl` and `identify`, in CPU seconds on one thread.

    python -m venv .peers/imitation
    .peers/imitation/bin/pip install torch==2.13.0 imitation
    python benchmarks/irl.py [--full] [--peer .peers/imitation/bin/python]

Both sides fit one reward per state to 200 simulated episodes, at discount 1. A fit is scored by the
log-likelihood per decision of those episodes and of 2,000 others. The peer gets the best of several
learning rates; without --full, the large grid reuses the small one's.
"""

import os

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

import argparse
import resource
import subprocess
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import traitmap as tm
from traitmap.logs import read_behavior_log
from traitmap.planning import log_policy
from traitmap.worlds import world_from_grid

RATES = [0.003, 0.01, 0.03, 0.1, 0.3]
CHECKPOINTS = [10, 20, 30, 50, 75, 100, 150, 200, 300, 500, 750, 1000]


def build_grid(size, horizon):
    """Each step in the far corner pays 1."""
    world = world_from_grid(["S" + "." * (size - 1), *["." * size] * (size - 1)], motion="scatter")
    world = world.with_rewards(world.state_indices == size * size - 1)
    return world.set(horizon=horizon, discount=1 if horizon else 0.95, rationality=1)


def time_fastest(function, repeats=1):
    """Return the result of `function`, and its minimum CPU time."""
    times = []
    for _ in range(repeats):
        started = time.process_time()
        result = function()
        times.append(time.process_time() - started)
    return result, min(times)


def run_peer(python, world, simulation, rates):
    """The peer's rewards and seconds at each learning rate and checkpoint."""
    states, log = len(world.states), simulation.log
    visited = [log["state"], log["next_state"][log["step"] == world.horizon - 1]]
    visits = pd.concat(visited).value_counts().reindex(world.states).to_numpy() / 200
    with tempfile.TemporaryDirectory() as directory:
        problem, answer = Path(directory, "problem.npz"), Path(directory, "answer.npz")
        np.savez(
            problem,
            transitions=world.build_transition_matrix().toarray().reshape(states, -1, states),
            start=world.start,
            horizon=world.horizon,
            visits=visits,
            rates=rates,
            checkpoints=CHECKPOINTS,
        )
        script = Path(__file__).with_name("irl_imitation.py")
        subprocess.run([python, script, problem, answer], check=True, capture_output=True)
        return dict(np.load(answer))


def compare_with_imitation(python, size, horizon, rates):
    """Print the comparison, and give the peer's best learning rate."""
    world = build_grid(size, horizon)
    training, held_out_simulation = (
        tm.simulate(world, people=1, episodes=n, seed=n) for n in (200, 2000)
    )
    logs = [
        read_behavior_log(world, simulation.log) for simulation in (training, held_out_simulation)
    ]

    def compute_scores(rewards):
        policy = log_policy(world.with_rewards(np.asarray(rewards)[world.state_indices]))
        return [policy[log.step, log.state_action].mean() for log in logs]

    run_fit = partial(tm.irl, world, training.log, rewards="state")
    fit, fit_seconds = time_fastest(partial(run_fit, diagnostics=False), 5)
    _, full_seconds = time_fastest(run_fit, 3)
    trained, held_out = compute_scores(fit.estimate)
    print(f"{size} x {size}, horizon {horizon}")
    print(f"  traitmap: {fit_seconds:.3f} s, or {full_seconds:.3f} s with diagnostics")
    print(f"    fit {trained:.5f}, held out {held_out:.5f}")
    if not Path(python).exists():
        print("  imitation is not installed: see this script's docstring")
        return rates[0]
    peer = run_peer(python, world, training, rates)
    runs = pd.DataFrame(
        [compute_scores(rewards) for rewards in peer["rewards"]],
        pd.MultiIndex.from_product([rates, CHECKPOINTS]),
        ["fit", "held_out"],
    ).assign(seconds=peer["seconds"])
    rate = runs["fit"].idxmax()[0]
    for label, at in ("its default length", (rate, 1000)), ("its best fit", runs["fit"].idxmax()):
        run = runs.loc[at]
        print(f"  imitation, {label} (rate {at[0]}, {at[1]} iterations): {run.seconds:.2f} s")
        print(
            f"    fit {run.fit:.5f}, held out {run.held_out:.5f}; {run.seconds / fit_seconds:.0f}x"
        )
    matched = runs["seconds"][runs["fit"] >= trained]
    outcome = f"after {matched.min() / fit_seconds:.0f}x the time" if len(matched) else "never"
    print(f"  imitation reaches traitmap's fit {outcome}")
    return rate


def benchmark_large_fit():
    world = build_grid(100, 200).set(start="r90c90")
    log = tm.simulate(world, people=1, episodes=200).log
    _, seconds = time_fastest(lambda: tm.irl(world, log).summary())
    peak_memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"10,000 states, 40,000 rewards, horizon 200: {seconds:.1f} s")
    print(f"  {peak_memory:.2f} GB at most in this whole process")


def benchmark_identifiability():
    tm.identify(build_grid(3, 5))
    for horizon in (20, 40, 80, None):
        world = build_grid(20, horizon)
        result, seconds = time_fastest(lambda world=world: tm.identify(world))
        _, diagnostic_seconds = time_fastest(lambda result=result: (result.remedies, result.errors))
        print(f"exact test, 400 states, horizon {horizon}: {seconds:.2f} s")
        print(
            f"  nullity {result.nullity}; {diagnostic_seconds:.2f} s more for remedies and errors"
        )
    world = build_grid(225, 1000)
    result, seconds = time_fastest(lambda: tm.identify(world))
    print(f"graph test, {len(world.next_state):,} transitions: {seconds:.2f} s")
    print(
        f"  period {result.period}, cover time {result.graph.cover_time}, verdict {result.strong}"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", default=".peers/imitation/bin/python")
    parser.add_argument("--full", action="store_true")
    arguments = parser.parse_args()
    best_rate = compare_with_imitation(arguments.peer, 6, 30, RATES)
    compare_with_imitation(arguments.peer, 20, 50, RATES if arguments.full else [best_rate])
    benchmark_large_fit()
    benchmark_identifiability()
