"""Measure the coverage of `trial`'s 95% intervals on the adaptive logs of a `FeatureCoach`.

Run: python benchmarks/coach_coverage.py [--runs N] [--quick]. All people are simulated. They have
person-level baselines and effects, a baseline that is not linear, and outcomes that go missing.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

import traitmap as tm
from traitmap.trials.evaluation.effects import estimate_proximal_effects

PEOPLE, DECISIONS = 40, 10
# The main effect of a prompt, and its slope in stress, whose mean is 0. The noise has sd 1.
SCENARIOS = {"no effect": (0.0, 0.0), "moderated effect": (0.5, 0.5)}
STUDY = {
    "actions": ["none", "prompt"],
    "features": ["stress"],
    "moderators": ["stress"],
    "outcomes": {"mood": {"range": [-12, 12], "reported": "same"}},
}


def run_deployment(effect, slope, seed):
    """Return the coach, and the proportion of the best policy's gain over chance that it got."""
    rng, coach = np.random.default_rng(seed), tm.coaching.FeatureCoach(STUDY, seed=seed)
    baselines, personal_effects = rng.normal(size=(2, PEOPLE)) * [[0.7], [0.6 * effect]]
    gain = best_gain = 0.0
    for person in np.tile(np.arange(PEOPLE), DECISIONS):
        stress, noise = rng.normal(size=2)
        decision = coach.recommend(person, features={"stress": stress})
        true_effect = effect + slope * stress + personal_effects[person]
        gain += (decision.probabilities[1] - 0.5) * true_effect
        best_gain += abs(true_effect) / 2
        mood = baselines[person] + abs(stress) + noise
        mood += true_effect * (decision.intervention == "prompt")
        if rng.random() < 0.9:
            coach.record_outcome(decision.decision_id, outcomes={"mood": mood})
    return coach, gain / best_gain if best_gain else np.nan


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=400)
    parser.add_argument("--quick", action="store_const", const=10, dest="runs")
    run_count = parser.parse_args().runs
    for title, (effect, slope) in SCENARIOS.items():
        truth = {"overall": effect, "per unit of stress": slope}
        is_covered, gains = [], []
        for seed in range(run_count):
            coach, gain = run_deployment(effect, slope, seed)
            with tempfile.TemporaryDirectory() as directory:
                coach.write_logs(directory)
                log = tm.trials.read_log(tm.trials.load_study(Path(directory, "study.toml")))
            # This is the table `Trial.effects`, without the rest of the analysis.
            table = estimate_proximal_effects(log).set_index("term")
            is_covered.append([table["low"][k] <= x <= table["high"][k] for k, x in truth.items()])
            gains.append(gain)
        coverage = dict(zip(truth, np.mean(is_covered, axis=0).round(3).tolist(), strict=True))
        print(
            f"{title}, {run_count} runs: coverage {coverage}; gain {np.mean(gains):.2f}", flush=True
        )


if __name__ == "__main__":
    main()
