"""Check the trial analysis on simulated trials of the smoking poster's size, with known truth.

    python benchmarks/trials_truth.py [--full]

An interval covers if it holds the true gain of the policy that was learned from the whole log.
Regret is the loss at the next step against an oracle that knows every effect, in outcome units.
"""

import sys
from functools import partial

import numpy as np
import pandas as pd

import traitmap as tm
from traitmap.trials.analysis import evaluate_model
from traitmap.trials.evaluation.held_out_gain import is_tailoring_significant

MAIN, BOTH = {"main_effect": 0.05}, {"main_effect": 0.05, "interaction": 0.05}
SCENARIOS = {
    "no effect": {},
    "main effects": MAIN,
    "interactions": BOTH,
    "main effects, dropout": MAIN | {"dropout": 0.15},
    "interactions, dropout": BOTH | {"dropout": 0.15},
}
TEST_FEATURES = np.random.default_rng(0).normal(size=(10_000, 11))
OUTCOME_PER_REWARD = 4


def compute_true_value(fitted, expected):
    state = np.zeros(len(TEST_FEATURES), int)
    for feature in fitted.features:
        state = 2 * state + (TEST_FEATURES[:, feature] >= fitted.thresholds[feature])
    actions = fitted.ranking[0, :, 0]
    return expected[np.arange(len(state)), actions[state]].mean()


def evaluate_simulated_trial(design, _, rng):
    simulated = tm.trials.simulate_trial(**design, seed=rng)
    log = tm.trials.read_log(simulated.study, simulated.log)
    fitted, gain = evaluate_model(log)
    published = tm.trials.fit_model(log, as_published=True)
    expected = simulated.expected_outcomes(TEST_FEATURES)
    value, oracle = compute_true_value(fitted, expected), expected.max(axis=1).mean()
    single = expected[:, fitted.main_effects.argmax()].mean()

    def contains_value(interval, true_gain):
        return interval.low - 1e-9 <= true_gain / OUTCOME_PER_REWARD <= interval.high + 1e-9

    return {
        "tailoring helps": is_tailoring_significant(fitted, gain),
        "covers vs random": contains_value(gain.vs_random, value - expected.mean()),
        "covers vs best": contains_value(gain.vs_best_action, value - single),
        "regret": oracle - value,
        "published": oracle - compute_true_value(published, expected),
    }


def main():
    runs, rows = 400 if "--full" in sys.argv else 60, {}
    for seed, (name, design) in enumerate(SCENARIOS.items()):
        records = tm.parallel.run(
            partial(evaluate_simulated_trial, design), range(runs), label=name, seed=seed
        )
        rows[name] = pd.DataFrame(records).mean()
    table = pd.DataFrame(rows).T
    table["ratio"] = table.regret / table.published.where(table.published > 0)
    print(f"{runs} simulated trials each\n{table.round(3).to_string()}\n")
    false_positive_rate = table["tailoring helps"].filter(regex="^(?!interactions)").max()
    print(f"tailoring_helps without interaction: at worst {false_positive_rate:.1%}")
    covered, error = table.filter(like="covers").stack(), np.sqrt(0.95 * 0.05 / runs)
    print(
        f"Coverage: {covered.mean():.1%} overall and at worst "
        f"{covered.min():.1%} (standard error {error:.1%})"
    )
    for name in ("main effects", "interactions"):
        print(f"Regret over the published method's, {name}: {table.ratio[name]:.2f}")


if __name__ == "__main__":
    main()
