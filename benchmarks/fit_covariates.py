"""Coverage of the 90% intervals of coefficients, in simulated ankle-rehab studies.

Usage: python benchmarks/fit_covariates.py [STUDY_COUNT]

The log odds of discount are linear in the covariates, which is not the model's link. Age and
score are correlated, score has no effect, and a tenth of the ages are missing.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

import traitmap as tm

WORLD = Path(__file__).parent.parent / "examples" / "ankle-rehab.toml"
PERSON_COUNT, AGE_SLOPE, PLAN_EFFECT = 150, -0.04, 0.5
KNOWN = {"rationality": 1, "lapse": 0, "perseveration": 0}


def sample_users(size, rng):
    """Return the covariates, and the log odds of discount."""
    age, is_premium = rng.normal(45, 12, size), rng.random(size) < 0.4
    users = {"age": age, "premium": is_premium * 1, "score": rng.normal((age - 45) / 4, 4)}
    log_odds = rng.normal(0.8 + AGE_SLOPE * (age - 45) + PLAN_EFFECT * is_premium, 0.5)
    return pd.DataFrame(users), log_odds


def compute_true_effects():
    users, log_odds = sample_users(1_000_000, np.random.default_rng(0))
    basic = log_odds - PLAN_EFFECT * users["premium"]
    slope = AGE_SLOPE * np.mean(expit(log_odds) * expit(-log_odds))
    return np.array([slope, np.mean(expit(basic + PLAN_EFFECT) - expit(basic)), 0])


def fit_study(seed):
    """Return the coefficients of one simulated study."""
    rng = np.random.default_rng(seed)
    users, log_odds = sample_users(PERSON_COUNT, rng)
    users["person"] = [f"u{index:04}" for index in users.index]
    people = pd.DataFrame({"person": users["person"], "discount": expit(log_odds)})
    study = tm.simulate(WORLD, people, people=PERSON_COUNT, episodes=2, seed=seed, **KNOWN)
    table = users.assign(age=users["age"].mask(rng.random(PERSON_COUNT) < 0.1))
    options = {"people_table": table, "covariates": "age,premium,score", "seed": seed}
    return tm.fit(WORLD, study, traits="discount", **options, **KNOWN).coefficients


def main(study_count):
    truth, tables = compute_true_effects(), [fit_study(seed) for seed in range(study_count)]
    covered = np.array([(x["low"] <= truth) & (truth <= x["high"]) for x in tables])
    means = np.mean([x["estimate"] for x in tables], axis=0)
    for name, true, mean, rate in zip(
        tables[0]["covariate"], truth, means, covered.mean(0), strict=True
    ):
        print(f"{name:8} true {true:+.4f}, mean estimate {mean:+.4f}, coverage {rate:.1%}")
    print(f"All: {covered.mean():.1%} of {covered.size} intervals")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 100)
