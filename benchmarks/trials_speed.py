"""Time the trial analysis, from one fit of HeartSteps to ten million rows.

    python benchmarks/trials_speed.py [--full]

TRAITMAP_DATA names the directory with heartsteps/study.toml. The long log has a million rows,
or ten million with --full.
"""

import os
import subprocess
import sys
import tempfile
import time
import timeit
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import polars as pl

import traitmap as tm
from traitmap.trials.data.complete_cases import select_complete_cases

DATA = Path(os.environ.get("TRAITMAP_DATA", Path(__file__).parents[2] / "shared" / "data"))
LONG_STUDY = f"""
log = "log.csv"
time = "visit"
features = {[f"x{number}" for number in range(1, 12)]}
outcomes.outcome = {{ range = [-4, 4], reported = "next" }}
"""


def select_features_with_numpy(log):
    """The published method written directly: counts, value iteration and the t statistic."""
    rows = log.decisions.select_rows(log.decisions.is_transition)
    before, after = rows.feature_values[:, rows.visit], rows.feature_values[:, rows.next_visit]
    thresholds, deviation = before.mean(axis=1, keepdims=True), rows.score - rows.score.mean()
    reward = deviation / np.where(deviation <= 0, rows.score.mean(), 1 - rows.score.mean())
    before, after, chosen = before >= thresholds, after >= thresholds, []

    def score_features(features):
        powers, size = 2 ** np.arange(len(features))[::-1], 2 ** len(features)
        cell = powers @ before[features] * 3 + rows.action
        transition_counts = np.bincount(
            cell * size + powers @ after[features], minlength=3 * size**2
        )
        counts = transition_counts.reshape(-1, size).sum(axis=1, keepdims=True)
        probabilities = np.where(
            counts, transition_counts.reshape(-1, size) / counts.clip(1), 1 / size
        )
        values = rewards = np.bincount(cell, reward, 3 * size) / counts[:, 0].clip(1)
        while True:
            old, values = (
                values,
                rewards + 0.85 * probabilities @ values.reshape(size, 3).max(axis=1),
            )
            if np.abs(values - old).max() < 1e-9:
                differences = np.abs(np.diff(values.reshape(-1, 2, 3), axis=1))
                return differences.mean() / differences.std()

    for _ in range(3):
        others = [feature for feature in range(len(thresholds)) if feature not in chosen]
        chosen.append(max(others, key=lambda feature: score_features([*chosen, feature])))
    return chosen


def measure_milliseconds(function):
    return 1000 * np.median(timeit.repeat(function, number=1, repeat=30))


def measure_command(*arguments):
    """The seconds and gigabytes that `traitmap trial` takes in a fresh process."""
    program, started = Path(sys.executable).with_name("traitmap"), time.perf_counter()
    with subprocess.Popen([program, "trial", *arguments], stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    seconds, cpu_seconds = time.perf_counter() - started, usage.ru_utime + usage.ru_stime
    return f"{seconds:.1f} s ({cpu_seconds:.1f} s of CPU), {usage.ru_maxrss / 1e6:.2f} GB"


def write_long_study(directory, people):
    log = tm.trials.simulate_trial(people, main_effect=0.05, interaction=0.05, dropout=0.05).log
    pl.from_pandas(log).write_csv(directory / "log.csv", float_precision=3)
    (directory / "study.toml").write_text(LONG_STUDY)
    return len(log)


def main():
    tm.trial()  # Compiles the solver, if this is its first use.
    heartsteps = DATA / "heartsteps" / "study.toml"
    if heartsteps.exists():
        log = select_complete_cases(tm.trials.read_log(tm.trials.load_study(heartsteps)))
        assert (
            select_features_with_numpy(log) == tm.trials.fit_model(log, as_published=True).features
        )
        elapsed = measure_milliseconds(lambda: tm.trials.fit_model(log, as_published=True))
        peer = measure_milliseconds(lambda: select_features_with_numpy(log))
        print(f"One as-published fit: {elapsed:.1f} ms (plain NumPy {peer:.1f} ms)")
        print(f"Default analysis of HeartSteps: {measure_command(heartsteps)}")
    print(f"Default analysis of the smoking study: {measure_command()}")
    with tempfile.TemporaryDirectory() as directory:
        print(f"The same with its report and all figures: {measure_command('--out', directory)}")
        with ProcessPoolExecutor(1) as pool:  # Its memory would otherwise count as the command's.
            people = 2_280_000 if "--full" in sys.argv else 228_000
            rows = pool.submit(write_long_study, Path(directory), people).result()
        measured = measure_command(Path(directory, "study.toml"))
    print(f"{rows:,} rows from CSV: {measured}")


if __name__ == "__main__":
    main()
