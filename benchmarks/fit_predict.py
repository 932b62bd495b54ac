"""CPU time of `Fit.predict_outcomes` on simulated people, from the saved fit and the log's file.

Usage: python benchmarks/fit_predict.py [--quick]
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

import traitmap as tm

SETTINGS = {"rationality": 2, "perseveration": 0.5, "lapse": 0.01}


def simulate_users(person_count, seed):
    """Return a table of people with their covariates and true traits, and their log."""
    rng = np.random.default_rng(seed)
    age, is_premium = rng.normal(45, 12, person_count), rng.random(person_count) < 0.4
    users = pd.DataFrame(
        {
            "person": [f"s{seed}-{index:06}" for index in range(person_count)],
            "discount": expit(rng.normal(1 + 0.03 * (age - 45) + 0.6 * is_premium, 0.6)),
            "confidence": expit(rng.normal(1, 0.5, person_count)),
        }
    )
    study = tm.simulate("exercise", users, people=person_count, episodes=1, seed=seed, **SETTINGS)
    age[rng.random(person_count) < 0.05] = np.nan
    return users.assign(age=age, plan=np.where(is_premium, "premium", "basic")), study.log


def main(person_count):
    users, log = simulate_users(500, seed=0)
    with tempfile.TemporaryDirectory() as directory:
        paths = [Path(directory, name) for name in ("fit.nc", "log.csv", "users.csv")]
        tm.fit("exercise", log, people_table=users, covariates="age,plan").save(paths[0])
        tm.Fit.load(paths[0]).predict_outcomes(log[:50])  # Loads the compiled kernels.
        users, log = simulate_users(person_count, seed=1)
        weeks = np.random.default_rng(0).integers(1, 12, person_count)[
            pd.factorize(log["person"])[0]
        ]
        log[log["step"] < weeks].to_csv(paths[1], index=False)
        users.to_csv(paths[2], index=False)
        started = time.process_time()
        prediction = tm.Fit.load(paths[0]).predict_outcomes(
            paths[1], people_table=paths[2], steps=4
        )
        print(f"{person_count:,} people: {time.process_time() - started:.1f} CPU s")
        started = time.process_time()
        tm.storage.to_json(prediction.to_dict())
        print(f"Their JSON: {time.process_time() - started:.1f} CPU s more")
        fit = tm.Fit.load(paths[0])
    print("Coverage:", measure_coverage(prediction, users))
    # Those people share one population, so they test the fit's uncertainty about it only once.
    study = tm.simulate("exercise", fit.population, people=4096, episodes=1, seed=2)
    coverage = measure_coverage(fit.predict_outcomes(study), study.people)
    print("Coverage for people from the fit's posterior, without covariates:", coverage)


def measure_coverage(prediction, people):
    truth = people[["discount", "confidence"]].stack().to_numpy()
    covered = (prediction.traits["low"] <= truth) & (truth <= prediction.traits["high"])
    return covered.groupby("trait").mean().round(3).to_dict()


if __name__ == "__main__":
    main(5000 if "--quick" in sys.argv else 100_000)
