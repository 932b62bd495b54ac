"""A simulated study in the shape of the smoking poster's, to try the analysis on."""

import tomllib
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from traitmap.storage import FilePath, stage_outputs, write_bytes
from traitmap.tables import write_table
from traitmap.trials.simulation import simulate_trial

_STUDY_TOML = """\
name = "Smoking cessation (simulated)"
log = "visits.csv"
person = "person"
time = "visit"
visits = 5
action = "activity"
features = [
  "motivation", "busyness", "knowledge", "benefits", "harms", "wellbeing",
  "mindset", "patterns", "nicotine", "self_efficacy", "energy",
]
discount = 0.85

[outcomes.effort]
range = [0, 10]
reported = "next"

[outcomes.would_return]
range = [-5, 5]
reported = "next"
"""
_FEATURE_RANGES = {"busyness": (-5, 5), "energy": (0, 10)}


def simulate_smoking_study() -> tuple[dict[str, Any], pd.DataFrame]:
    """Return the study and its log. The best activity depends on self-efficacy and on energy."""
    study, rng = tomllib.loads(_STUDY_TOML), np.random.default_rng(1)
    simulated = simulate_trial(main_effect=0.05, interaction=0.1, dropout=0.07, seed=rng).log
    log = simulated[["person", "visit", "action"]].rename(columns={"action": "activity"})

    def discretize_values(values: pd.Series, low: int, high: int) -> pd.Series:
        return ((low + high) / 2 + (high - low) * values).round().clip(low, high).astype("Int64")

    for number, name in enumerate(study["features"], start=1):
        log[name] = discretize_values(
            simulated[f"x{number}"] / 5, *_FEATURE_RANGES.get(name, (-10, 10))
        )
    # As on the poster, the two outcomes hardly agree.
    disagreement = rng.normal(0, simulated.outcome.std(), len(log))
    log["effort"] = discretize_values(0.05 + 0.35 * (simulated.outcome + disagreement), 0, 10)
    log["would_return"] = discretize_values(0.1 + 0.35 * (simulated.outcome - disagreement), -5, 5)
    return study, log


def write_example(folder: FilePath, *, force: bool = False) -> Path:
    """Write the simulated study and its log, as a template for your own.

    Args:
        folder: The directory for `study.toml` and `visits.csv`.
        force: Whether to replace files that this function did not write, or that were edited.

    Returns:
        The study file's path.

    Raises:
        InputError: If such a file exists and `force` is false, or writing fails.
    """
    with stage_outputs(folder, producer="trial example", force=force) as staging:
        write_table(simulate_smoking_study()[1], staging / "visits.csv")
        write_bytes(staging / "study.toml", _STUDY_TOML.encode())
    return Path(folder, "study.toml")
