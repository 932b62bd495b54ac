"""Measure the error rates of the trial's tests, and check `power`, on simulated trials.

Run: python benchmarks/trials_inference.py [PART ...] [--runs N] [--quick]

The parts are null, null-dropout, interaction, interaction-dropout, coverage and power.
"""

import argparse
from functools import partial

import numpy as np
import pandas as pd

import traitmap as tm
from traitmap.trials.evaluation.effects import estimate_relative_risks
from traitmap.trials.evaluation.interaction_test import run_interaction_test

INTERACTION_SCENARIOS = {
    "null": {},
    "null-dropout": {"dropout": 0.15},
    "interaction": {"interaction": 0.05},
    "interaction-dropout": {"interaction": 0.05, "dropout": 0.15},
}
PROPENSITY = {"none": 0.4, "standard": 0.3, "new": 0.3}
RELATIVE_RISK = 3.0
STUDY = {
    "time": "day",
    "propensity": PROPENSITY,
    "covariates": ["age", "day"],
    "moderators": ["day"],
    "contrasts": {"any": ["standard", "new"]},
    "outcomes": {"opened": {"reported": "same"}},
}
DAILY = {"visits": 30, "reported": "same"}
POWER_DESIGNS = [
    {"effect": 0.1, "probabilities": [0.8, 0.2], "availability": 0.7},
    {"effect": [0, 0.3, 0.1], "availability": [0.9, 0.5], "dropout": 0.03},
    {"relative_risk": 1.3, "base_rate": 0.1, "probabilities": [0.4, 0.3, 0.3]},
    {"relative_risk": [2, 1.1], "base_rate": [0.2, 0.05], "availability": 0.6},
    {"relative_risk": 0.7, "base_rate": 0.3, "probabilities": [0.7, 0.3], "dropout": 0.05},
    {"relative_risk": 3, "base_rate": 0.02},
]


def measure_interaction_test(name, run_count):
    rng, rejections = np.random.default_rng([1, list(INTERACTION_SCENARIOS).index(name)]), []
    for _ in range(run_count):
        truth = INTERACTION_SCENARIOS[name]
        simulated = tm.trials.simulate_trial(main_effect=0.05, **truth, seed=rng)
        log = tm.trials.read_log(simulated.study, simulated.log)
        rejections.append(bool(run_interaction_test(log)))
    print(f"effects_differ_by_feature, {name}: {np.mean(rejections):.1%}", flush=True)


def simulate_messages(people, rng):
    """Return 30 days in which any message triples a rate that fades and differs by person."""
    person, day = np.divmod(np.arange(30 * people), 30)
    age, frailty = rng.uniform(20, 60, people)[person], rng.uniform(0.1, 1, people)[person]
    action = rng.choice(list(PROPENSITY), len(day), p=list(PROPENSITY.values()))
    rate = frailty * age / 60 * (0.05 + 0.25 * np.exp(-day / 5))
    opened = rng.random(len(day)) < rate * np.where(action == "none", 1, RELATIVE_RISK)
    columns = {"person": person, "day": day, "age": age, "action": action, "opened": opened}
    return pd.DataFrame(columns)


def measure_coverage(run_count):
    study, rng = tm.trials.load_study(STUDY), np.random.default_rng(2)
    for people in (25, 100):
        logs = (tm.trials.read_log(study, simulate_messages(people, rng)) for _ in range(run_count))
        table = pd.concat(map(estimate_relative_risks, logs))
        truth = np.where(table.term == "per unit of day", 1, RELATIVE_RISK)
        is_covered = (table.low < truth) & (truth < table.high)
        coverage = is_covered.groupby(table.term).mean().round(3).to_dict()
        print(f"Coverage of relative risks, {people} people: {coverage}", flush=True)


def measure_power(run_count):
    for design in POWER_DESIGNS:
        result = tm.trials.power(**design, **DAILY, check_runs=run_count)
        print(
            f"{design}: {result.people} people, {result.simulated_power.estimate:.1%}", flush=True
        )


def main():
    parts = {name: partial(measure_interaction_test, name) for name in INTERACTION_SCENARIOS}
    parts |= {"coverage": measure_coverage, "power": measure_power}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--runs", type=int, default=400)
    parser.add_argument("--quick", action="store_const", const=10, dest="runs")
    arguments = parser.parse_args()
    with tm.parallel.workers(1):
        for name in arguments.parts:
            parts[name](arguments.runs)


if __name__ == "__main__":
    main()
