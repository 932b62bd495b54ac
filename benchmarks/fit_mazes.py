"""Time, held-out log loss and coverage of `fit` on simulated people in several mazes.

Usage: python benchmarks/fit_mazes.py [--quick]

Discount and rationality differ between people, and perseveration and lapse are shared.
"""

import sys
import time

import numpy as np
import pandas as pd
from scipy.special import expit

import traitmap as tm
from traitmap.worlds import Cell, world_from_grid

SHARED = {"perseveration": 1.0, "lapse": 0.03}


def build_maze(size, rng):
    """Return a grid with random walls, in which the goal is reachable along the edges."""
    cells = np.where(rng.random((size, size)) < 0.25, "#", ".")
    cells[0], cells[:, -1] = ".", "."
    cells[0, 0], cells[-1, -1] = "S", "G"
    legend = {"G": Cell(reward=10, terminal=True)}
    return world_from_grid(["".join(row) for row in cells], legend, step_reward=-1).set(
        confidence=1
    )


def simulate_study(maze_count, size=11, person_count=161, seed=0):
    rng = np.random.default_rng(seed)
    mazes = {f"maze{index}": build_maze(size, rng) for index in range(maze_count)}
    people = pd.DataFrame(
        {
            "discount": expit(rng.normal(3, 0.8, person_count)),
            "rationality": rng.lognormal(0.7, 0.5, person_count),
        }
    )
    sizes = {"people": person_count, "episodes": 1, "steps": 60}
    logs = [
        tm.simulate(maze, people, seed=index, **sizes, **SHARED).log.assign(
            world=name, episode=index
        )
        for index, (name, maze) in enumerate(mazes.items())
    ]
    return mazes, people, pd.concat(logs)


def main(maze_count):
    mazes, people, log = simulate_study(maze_count)
    started = time.process_time()
    fit = tm.fit(mazes, log, traits=list(people), hold_out=5)
    print(fit, f"{time.process_time() - started:.1f} CPU s for {len(log):,} decisions", sep="\n")
    truth = people.stack().to_numpy()
    covered = (fit.people["low"] <= truth) & (truth <= fit.people["high"])
    print("Coverage:", covered.groupby("trait").mean().round(3).to_dict())


if __name__ == "__main__":
    main(2 if "--quick" in sys.argv else 10)
