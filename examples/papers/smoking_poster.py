"""The smoking-cessation poster's analysis and six figures, beside the default analysis.

    python examples/papers/smoking_poster.py [DIRECTORY] [--quick]

The poster's own logs are not available to us, so this uses a simulated study of the same shape.
"""

import argparse
from pathlib import Path

import traitmap as tm

FIGURES = ("model", "reward_errors", "next_states", "transitions", "occupancy", "rewards")

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("output_directory", nargs="?", type=Path, default=Path("smoking-poster"))
parser.add_argument("--quick", action="store_true", help="select one of two candidate features")
arguments = parser.parse_args()
settings = {"features": ["self_efficacy", "energy"], "max_features": 1} if arguments.quick else {}

published = tm.trial("smoking", as_published=True, **settings)
print(published, published.agreement, published.sensitivity.policies, sep="\n\n")
for number, name in enumerate(FIGURES, start=1):
    tm.plot(published, arguments.output_directory / f"figure-{number}.png", figure=name)

print("\nThe same log, by the default method:", tm.trial("smoking", **settings), sep="\n\n")

# The published method on a trial in which no action has any effect.
null_trial = tm.trials.simulate_trial(features=2 if arguments.quick else 11)
overrated = tm.trial(
    null_trial.study,
    null_trial.log.assign(outcome=null_trial.log.outcome.clip(-1, 1)),
    as_published=True,
    outcomes={"outcome": {"range": (-1, 1), "reported": "next"}},
    max_features=settings.get("max_features", 3),
)
tm.plot(overrated, arguments.output_directory / "trial-useless.png")
