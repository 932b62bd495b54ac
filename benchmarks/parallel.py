"""Measure the speed-up on two workers, and what each task costs on top of its work.

Run on an idle machine: python benchmarks/parallel.py [--quick | --costs]. The Dask cluster is
started here, on loopback. Workers are timed after they have imported traitmap and its kernels.
"""

import logging
import os
import sys
import tempfile
import time
from contextlib import contextmanager

import numpy as np
from distributed import LocalCluster
from joblib import Parallel, delayed

import traitmap as tm
from traitmap import parallel

TASK_COUNT = 0 if "--costs" in sys.argv else 24 if "--quick" in sys.argv else 150
EMPTY_TASK_COUNT = 200 if "--quick" in sys.argv else 2000
LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
# As docs/scale.md advises.
MALLOC_SETTINGS = {"MALLOC_TRIM_THRESHOLD_": "268435456", "MALLOC_MMAP_THRESHOLD_": "33554432"}
# The solver would otherwise use both cores even with one worker.
os.environ["NUMBA_NUM_THREADS"] = "1"


def count_behaviors(users, rng):
    """One task of a study: draw users, and count their behaviors in the cliff world."""
    discount, confidence = rng.uniform(0.4, 0.99, (2, users))
    codes, names = tm.planning.classify("cliff", discount=discount, confidence=confidence)
    return dict(zip(names, np.bincount(codes, minlength=len(names)).tolist(), strict=True))


def time_study(tasks=TASK_COUNT):
    start_time = time.perf_counter()
    results = parallel.run(count_behaviors, [150_000] * tasks, label="Study", seed=0)
    return time.perf_counter() - start_time, results


def warm_worker(_):
    count_behaviors(100, np.random.default_rng(0))
    time.sleep(0.3)
    return os.getpid()


def time_warm_study():
    process_ids = set()
    while len(process_ids) < 2:
        process_ids.update(parallel.run(warm_worker, range(4), label="Warming"))
    return time_study()


def measure_milliseconds_per_task(job):
    """The processor time that this process, which hosts the scheduler too, spends on each task."""
    job(range(4))
    start_time = time.process_time()
    job(range(EMPTY_TASK_COUNT))
    return 1000 * (time.process_time() - start_time) / EMPTY_TASK_COUNT


def measure_overhead(**options):
    return measure_milliseconds_per_task(
        lambda tasks: parallel.run(abs, tasks, label="Empty", **options)
    )


@contextmanager
def start_dask_workers():
    options = {"n_workers": 2, "threads_per_worker": 1, "silence_logs": logging.CRITICAL}
    with (
        LocalCluster(**options, **LOOPBACK) as dask,
        parallel.workers(cluster=dask.scheduler_address),
    ):
        yield


def main():
    runs, costs = {}, {}
    with parallel.workers(1):
        time_study(1)
        serial_seconds, expected = time_study()
        costs["this process"] = measure_overhead()
    with parallel.workers(2), tempfile.TemporaryDirectory() as directory:
        runs["two local workers"] = time_warm_study()
        costs["local workers"] = measure_overhead()
        costs["local workers, with a checkpoint"] = measure_overhead(checkpoint=directory)
    costs["joblib alone"] = measure_milliseconds_per_task(
        lambda xs: Parallel(2)(map(delayed(abs), xs))
    )
    with start_dask_workers():
        runs["two Dask workers"] = time_warm_study()
        costs["Dask"] = measure_overhead()
    os.environ.update(MALLOC_SETTINGS)
    with start_dask_workers():
        runs["two Dask workers that keep their memory"] = time_warm_study()

    if TASK_COUNT:
        print(f"{TASK_COUNT} tasks of 150,000 users take {serial_seconds:.1f} s on one core.")
        for executor, (seconds, results) in runs.items():
            verdict = "identical" if results == expected else "DIFFERENT"
            speedup = serial_seconds / seconds
            print(f"  {executor}: {speedup:.2f}x, {verdict} results")
    print("The coordinator's cost per task, and the workers that it can feed with tasks of 1 s:")
    for executor, milliseconds in costs.items():
        print(f"  {executor}: {milliseconds:.3f} ms, {1000 / milliseconds:,.0f} workers")


if __name__ == "__main__":
    main()
