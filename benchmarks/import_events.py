"""Measure the CPU time and peak memory of `traitmap import-events` on a simulated export.

    python benchmarks/import_events.py [--quick] [--keep DIRECTORY]

The export has ten million events (half a million with --quick) of one person per fifty events.
Timestamps have milliseconds, so nearly all are distinct, and so is the JSON of each workout.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

EXAMPLES = Path(__file__).resolve().parent.parent / "examples"


def write_export(path, event_count):
    rng = np.random.default_rng(0)
    person_count = event_count // 50
    person = rng.integers(person_count, size=event_count)
    joined, duration = rng.uniform(0, 180, person_count), rng.uniform(7, 90, person_count)
    day = joined[person] + duration[person] * rng.random(event_count)
    kind = rng.choice(3, event_count, p=[0.7, 0.1, 0.2])
    events = pl.DataFrame({"person": person, "day": day, "kind": kind}).sort("day").with_row_index()
    kind = pl.col("kind")
    events.select(
        user_id=pl.format("user-{}", "person"),
        timestamp=((pl.col("day") + 20_454) * 86_400_000).cast(pl.Int64).cast(pl.Datetime("ms")),
        event_type=kind.replace_strict({0: "app_open", 1: "check_in", 2: "workout_completed"}),
        properties=pl.when(kind == 2)
        .then(pl.lit('{"workout": ') + pl.col("index").cast(pl.String) + pl.lit("}"))
        .otherwise(kind.replace_strict({0: '{"screen": "home"}', 1: '{"pain": 1}'}, default="")),
    ).write_csv(path, datetime_format="%Y-%m-%dT%H:%M:%S%.3fZ")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--keep", type=Path, help="Keep the export here, and reuse it.")
    arguments = parser.parse_args()
    event_count = 500_000 if arguments.quick else 10_000_000
    with tempfile.TemporaryDirectory() as temporary:
        events = (arguments.keep or Path(temporary)) / f"events-{event_count}.csv"
        if not events.exists():
            write_export(events, event_count)
        command = [
            sys.executable,
            "-c",
            "from traitmap.cli.app import main; main()",
            "import-events",
        ]
        command += [EXAMPLES / "app-export" / "mapping.toml", "--events", events, "--json"]
        start = time.perf_counter()
        output = subprocess.check_output([*command, "--log", Path(temporary) / "log.csv"])
        elapsed, usage = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
    result = json.loads(output)
    print(
        f"{event_count:,} events, {result['people']:,} people, {result['decisions']:,} decisions: "
        f"{usage.ru_utime + usage.ru_stime:.1f} s of CPU, {elapsed:.1f} s elapsed, "
        f"{usage.ru_maxrss / 2**20:.2f} GiB"
    )


if __name__ == "__main__":
    main()
