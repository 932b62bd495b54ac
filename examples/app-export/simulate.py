"""Write a simulated export of an exercise app: events.csv and users.csv.

    python examples/app-export/simulate.py [--people 300] [--out DIRECTORY]

People join over 16 weeks, and the export ends after 20. Each week that they stay, they answer a
check-in with their pain, and may work out. Nothing marks a dropout, and habit is never logged.
The log odds of a person's discount rise by 0.03 for each year of age, and by 0.6 with the premium
plan. One age in twenty is missing.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

import traitmap as tm

DIRECTORY = Path(__file__).parent
LAUNCH = pd.Timestamp("2026-01-05")
RATIONALITY = 2


def simulate_export(person_count, seed=0):
    """Return the events, the users, and the true log from which the events were made."""
    rng = np.random.default_rng(seed)
    ids = [f"u{number}" for number in range(1, person_count + 1)]
    age, is_premium = rng.integers(20, 70, person_count), rng.random(person_count) < 0.4
    log_odds = rng.normal(0.03 * (age - 45) + 0.6 * is_premium + 2.3, 0.5)
    confidence = expit(rng.normal(1.4, 0.5, person_count))
    traits = pd.DataFrame({"person": ids, "discount": expit(log_odds), "confidence": confidence})
    world = DIRECTORY.parent / "exercise-program.toml"
    log = tm.simulate(world, traits, episodes=1, rationality=RATIONALITY, seed=seed).log
    weeks = log[log["action"] != "quit"]
    state = weeks["state"].astype(str)
    joined = pd.Series(rng.uniform(0, 16 * 7, person_count), ids)
    day = joined[weeks["person"].astype(str)].to_numpy() + 7 * weeks["step"].to_numpy()
    is_first, exercises = (
        (weeks["step"] == 0).to_numpy(),
        (weeks["action"] == "exercise").to_numpy(),
    )
    check_ins = {
        "day": day + ~is_first * rng.uniform(0.01, 0.5, len(day)),
        "event_type": "check_in",
        "properties": '{"pain": ' + state.str.extract(r"pain=(\d)")[0] + "}",
    }
    workouts = {
        "day": day + rng.uniform(0.5, 6.9, len(day)),
        "event_type": "workout_completed",
        "properties": [f'{{"minutes": {minutes}}}' for minutes in rng.integers(15, 60, len(day))],
    }
    check_ins, workouts = (weeks[["person"]].assign(**kind) for kind in (check_ins, workouts))
    events = pd.concat([check_ins, workouts[exercises]]).query("day < 20 * 7").sort_values("day")
    times = LAUNCH + pd.to_timedelta(events.pop("day"), unit="D")
    events.insert(1, "timestamp", np.char.add(times.to_numpy().astype("M8[s]").astype(str), "Z"))
    users = pd.DataFrame(
        {
            "user_id": ids,
            "age": pd.Series(age, dtype="Int64").mask(rng.random(person_count) < 0.05),
            "plan": np.where(is_premium, "premium", "free"),
        }
    )
    return events.rename(columns={"person": "user_id"}).reset_index(drop=True), users, log


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--people", type=int, default=300)
    parser.add_argument("--out", type=Path, default=DIRECTORY)
    arguments = parser.parse_args()
    events, users, _ = simulate_export(arguments.people)
    arguments.out.mkdir(parents=True, exist_ok=True)
    events.to_csv(arguments.out / "events.csv", index=False)
    users.to_csv(arguments.out / "users.csv", index=False)
