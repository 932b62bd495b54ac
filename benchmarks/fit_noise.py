"""Measure the coverage of `fit`'s 90% intervals when the noise level is not given.

Usage: python benchmarks/fit_noise.py [STUDY_COUNT]

Each simulated design is run with noisy and with noise-free people, under default settings.
"""

import math
import sys
from pathlib import Path

import numpy as np

import traitmap as tm

ANKLE_REHAB = Path(__file__).parent.parent / "examples" / "ankle-rehab.toml"
ONE_CHOICE = Path(__file__).with_name("fit_noise_world.csv")
TWO_TRAITS = {"discount": (0.4, 0.99), "confidence": (0.4, 0.99)}
# The world, the population, the counts of people and episodes, and the finite rationality.
DESIGNS = {
    "one choice": (ONE_CHOICE, {"discount": (0.6, 0.8)}, 300, 1, 0.5),
    "ankle-rehab": (ANKLE_REHAB, TWO_TRAITS, 60, 1, 3),
    "big_small": ("big_small", TWO_TRAITS, 40, 2, 3),
    "wall": ("wall", TWO_TRAITS, 40, 2, 3),
    "FrozenLake": ("gymnasium:FrozenLake-v1", TWO_TRAITS, 60, 5, 100),
}


def measure_coverage(world, population, person_count, episode_count, rationality, seed):
    """Return the probability of no noise, convergence, the check's verdict and each coverage."""
    sizes = {"people": person_count, "episodes": episode_count, "steps": 25}
    study = tm.simulate(world, population, rationality=rationality, seed=seed, **sizes)
    fit = tm.fit(world, study.log, traits=list(population), seed=seed)
    truth = study.people.set_index("person")[list(population)].stack().to_numpy()
    covered = (fit.people["low"] <= truth) & (truth <= fit.people["high"])
    coverage = covered.groupby("trait", sort=False).mean()
    return fit.noise_free_probability, fit.converged, fit.predictive_check.passed, *coverage


def main(study_count):
    for name, (*design, finite_rationality) in DESIGNS.items():
        for rationality in (finite_rationality, math.inf):
            rows = [measure_coverage(*design, rationality, seed) for seed in range(study_count)]
            probability, converged, passed, *coverage = np.mean(rows, axis=0)
            print(
                f"{name:12} rationality {rationality:3}: coverage "
                f"{', '.join(f'{value:.1%}' for value in coverage)}; P(no noise) "
                f"{probability:.2f}; converged {converged:.0%}; check passed {passed:.0%}",
                flush=True,
            )


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 5)
