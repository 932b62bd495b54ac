"""How often do the 90% intervals of `fit` hold the truth, in simulated ankle-rehab studies?

Usage: python benchmarks/fit_coverage.py [--full]

The populations are not drawn from the model's prior, and only one of them has the shape that the
model assumes. The error is the standard error across studies.
"""

import sys
from pathlib import Path

import numpy as np
from scipy.special import expit

import traitmap as tm

WORLD = Path(__file__).parent.parent / "examples" / "ankle-rehab.toml"
TRAITS = ["discount", "confidence"]
POPULATIONS = {
    "logit-normal": lambda rng, n: expit(rng.normal([[1.2], [0.7]], [[0.8], [0.7]], (2, n))),
    "uniform": lambda rng, n: rng.uniform(0.4, 0.99, (2, n)),
    "beta": lambda rng, n: rng.beta([[8], [5]], [[2], [3]], (2, n)),
}
# People, episodes of about three decisions each, and the number of studies.
SIZES = [(40, 2, 24), (40, 10, 12), (400, 17, 3)]


def measure_coverage(shape, people, episodes, seed):
    truth = dict(zip(TRAITS, POPULATIONS[shape](np.random.default_rng(seed), people), strict=True))
    study = tm.simulate(WORLD, truth, people=people, episodes=episodes, rationality=1, seed=seed)
    fit = tm.fit(WORLD, study.log, traits=TRAITS, seed=seed)
    true_values = study.people.set_index("person")[TRAITS].stack().to_numpy()
    is_covered = (fit.people["low"] <= true_values) & (true_values <= fit.people["high"])
    return *is_covered.groupby("trait", sort=False).mean(), fit.decisions / people, fit.converged


def main(repeats):
    for people, episodes, studies in SIZES:
        for shape in POPULATIONS:
            rows = np.array(
                [measure_coverage(shape, people, episodes, s) for s in range(studies * repeats)]
            )
            discount, confidence, decisions, converged = rows.mean(axis=0)
            error = rows[:, :2].std(axis=0, ddof=1).mean() / np.sqrt(len(rows))
            print(
                f"{people:4} people, {decisions:3.0f} decisions each, {shape:12}: discount "
                f"{discount:.1%}, confidence {confidence:.1%} (± {error:.1%}); "
                f"{converged:.0%} of {len(rows)} studies converged"
            )


if __name__ == "__main__":
    main(5 if "--full" in sys.argv else 1)
