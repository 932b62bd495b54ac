"""Time and memory of `traitmap fit` on a large simulated study, from the file to the summary.

Usage: python benchmarks/fit_scale.py
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

WORLD = Path(__file__).parent.parent / "examples" / "ankle-rehab.toml"
DECISIONS = 50


def write_log(people, path):
    import traitmap as tm

    population = {"discount": (0.4, 0.99), "confidence": (0.4, 0.99)}
    study = tm.simulate(WORLD, population, people=people, episodes=DECISIONS, rationality=1)
    log = study.log.groupby("person").head(DECISIONS)
    log.drop(columns="next_state").to_csv(path, index=False)


def measure_fit(path):
    """Return elapsed seconds, CPU seconds, and peak gigabytes."""
    command = [Path(sys.executable).with_name("traitmap"), "fit", WORLD, path]
    started = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return time.perf_counter() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1e6


def main():
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "log.csv")
        for people in (100, 25_000, 50_000, 100_000):
            # A child's peak memory starts from its parent's, so the parent stays small.
            subprocess.run([sys.executable, __file__, str(people), path], check=True)
            elapsed, cpu_seconds, memory = measure_fit(path)
            print(
                f"{people:7,} people, {people * DECISIONS:9,} rows: {elapsed:5.1f} s "
                f"({cpu_seconds:.1f} s of CPU time), {memory:.2f} GB"
            )


if __name__ == "__main__":
    write_log(int(sys.argv[1]), sys.argv[2]) if sys.argv[1:] else main()
