"""The error after the tasks that `design` selects, and after random ones.

Usage: python benchmarks/fit_design.py

New simulated people perform the tasks that `next_task` selects, or random ones, and `fit`
estimates their traits from the logs. So nothing here rests on the design's own simulation.
"""

import time
from pathlib import Path

import numpy as np
import pandas as pd

import traitmap as tm

ANKLE = Path(__file__).parent.parent / "examples" / "ankle-rehab.toml"
RANGES = {"discount": (0.4, 0.99), "confidence": (0.4, 0.99)}
STUDIES = [
    (ANKLE, {"burden": [0.25, 0.5, 1, 2, 4], "recovery": [5, 10, 20, 40, 80]}, 1),
    ("chain", {"goal_reward": [2, 5, 15, 40, 100], "burden": [-0.25, -1, -4]}, 3),
]
PEOPLE, EPISODES = 100, 6


def simulate_logs(world, people, episodes, select_task, rng):
    """Return a log in which `select_task` selects each task from the person's log so far."""
    logs = []
    for name, traits in people.iterrows():
        log = None
        for episode in range(episodes):
            task, seed = select_task(log), int(rng.integers(2**31))
            episode_log = tm.simulate(world, people=1, episodes=1, seed=seed, **traits, **task).log
            log = pd.concat([log, episode_log.assign(person=name, episode=episode, **task)])
        logs.append(log)
    return pd.concat(logs)


def measure_error(world, log, people, episodes):
    fit = tm.fit(world, log[log["episode"] < episodes], traits=RANGES, lapse=0)
    residuals = fit.people["mean"].unstack().rename(index=int) - people
    return np.sqrt((residuals**2).mean(axis=None))


def compare_strategies(source, vary, rationality):
    world, rng = tm.load_world(source, rationality=rationality), np.random.default_rng(1)
    started = time.process_time()
    plan = tm.design(world, vary=vary, traits=RANGES)
    print(f"{world.name}, {len(plan.variants)} variants ({time.process_time() - started:.1f} s)")
    people = pd.DataFrame(tm.Population.of(PEOPLE, seed=1, **RANGES).draws)
    adaptive = simulate_logs(world, people, EPISODES, plan.next_task, rng)
    random = simulate_logs(world, people, 3 * EPISODES, lambda log: rng.choice(plan.variants), rng)
    error = measure_error(world, adaptive, people, EPISODES)
    print(f"  error after {EPISODES} chosen tasks: {error:.4f}")
    for episodes in (EPISODES, 2 * EPISODES, 3 * EPISODES):
        error = measure_error(world, random, people, episodes)
        print(f"  error after {episodes} random tasks: {error:.4f}")
    errors = np.sqrt((plan.errors**2).mean(axis=1))
    is_sufficient = errors["random"] <= errors["adaptive", EPISODES]
    needed = is_sufficient.idxmax() if is_sufficient.any() else f"over {is_sufficient.index[-1]}"
    print(f"  in the design's simulation, {needed} random tasks match {EPISODES} chosen ones")


if __name__ == "__main__":
    for study in STUDIES:
        compare_strategies(*study)
