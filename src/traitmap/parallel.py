"""Run a job's tasks on local cores or a Dask cluster, and resume it after an interruption."""

from __future__ import annotations

import operator
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, CancelledError
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any, TypeVar

import numpy as np

from traitmap.checkpoints import Checkpoint
from traitmap.checkpoints.sources import FileStamps, track_input_files
from traitmap.checkpoints.worker_code import CodeManifest, verify_cluster
from traitmap.errors import InputError, TraitmapError, import_optional
from traitmap.progress import track_progress
from traitmap.storage import FilePath

TaskResult = TypeVar("TaskResult")

MAX_WORKERS = 1024
# A new worker takes a second or two to import and to load its kernels.
_PARALLEL_THRESHOLD_SECONDS = 4.0
_CONNECT_TIMEOUT_SECONDS = 10
_WORKER_FAILURE_REMEDY = "Memory is the usual cause: run fewer workers on each machine."

Calls = Sequence[Callable[[], Any]]

# Set by `workers`. It runs a job's calls, and yields their results in any order.
_executor: ContextVar[Callable[[Calls], Iterator[Any]]] = ContextVar("executor")
_is_cluster_task = ContextVar("is_cluster_task", default=False)


@contextmanager
def workers(count: int | None = None, cluster: str | None = None) -> Iterator[None]:
    """Run the jobs of this block on `count` local processes, or on the Dask scheduler `cluster`.

    With neither, a job starts in this process, and moves to all cores if it is long.

    Args:
        count: The number of local processes. By default, a long job uses every core.
        cluster: The address of a Dask scheduler to run on instead.

    Yields:
        Nothing. The choice applies until the block ends.

    Raises:
        InputError: If both are given, `count` is out of range, or the scheduler is unreachable.
        TraitmapError: If a process of the cluster lacks traitmap, or has another version.
    """
    if count is not None and cluster is not None:
        raise InputError("Give a number of workers or a cluster, which has its own, but not both.")
    if count is not None and count not in range(1, MAX_WORKERS + 1):
        raise InputError(f"Cannot start {count} workers. Ask for 1 to {MAX_WORKERS:,}.")
    with ExitStack() as stack:
        if cluster is not None:
            client = stack.enter_context(_connect_to_scheduler(cluster))
            stack.callback(_executor.reset, _executor.set(partial(_run_on_cluster, client)))
        elif count is not None:
            stack.callback(
                _executor.reset, _executor.set(partial(_run_on_local_processes, int(count)))
            )
        yield


def get_thread_count() -> int:
    """Return the number of threads that compiled code may use here.

    Returns:
        1 in a task on a Dask worker, which runs one task per core. Otherwise `NUMBA_NUM_THREADS`:
        by default all cores, and in a local worker its proportion of them.
    """
    import numba

    return 1 if _is_cluster_task.get() else numba.config.NUMBA_NUM_THREADS


def run(
    function: Callable[..., TaskResult],
    tasks: Iterable[Any],
    *,
    label: str,
    seed: int | None = None,
    checkpoint: FilePath | None = None,
) -> list[TaskResult]:
    """Call `function` on each task, and list the results in the order of the tasks.

    Args:
        function: Called as `function(task)` or, with a seed, as `function(task, rng)`.
        tasks: Best sized to take between a hundredth of a second and a few seconds each.
        label: The progress bar's description.
        seed: Gives each task an independent random stream, whichever worker runs it.
        checkpoint: A directory that keeps the results until the job ends, so that the same job can
            resume. They must consist of scalars, strings, arrays, lists, tuples and dictionaries.

    Returns:
        The result of each task.

    Raises:
        InputError: `seed` is negative, or a later version of traitmap wrote the checkpoint.
        TraitmapError: The workers died, or have other source files than this process.
    """
    tasks = list(tasks)
    store = None if checkpoint is None else Checkpoint(checkpoint, function, tasks, seed)
    results = run_tasks(function, tasks, label=label, seed=seed, store=store)
    if store is not None:
        store.remove_entries()
    return results


def run_tasks(
    function: Callable[..., TaskResult],
    tasks: Sequence[Any],
    *,
    label: str,
    seed: int | None = None,
    store: Checkpoint | None = None,
) -> list[TaskResult]:
    """Like `run`, with a `store` that the caller keys and removes. Workers never access it."""
    if seed is not None and seed < 0:
        raise InputError(f"`seed` is {seed}. Give a non-negative integer.")
    results = {} if store is None else store.load_results(len(tasks))
    manifest = CodeManifest()
    calls = [
        partial(_run_task, manifest, function, task, index, seed, store is not None)
        for index, task in enumerate(tasks)
        if index not in results
    ]
    with track_progress(label, len(tasks)) as advance:
        advance(len(results))
        for index, result, input_files in _executor.get(_run_adaptively)(calls):
            if store is not None:
                store.save_result(index, result, input_files)
            results[index] = result
            advance()
    return [results[index] for index in range(len(tasks))]


def _run_task(
    manifest: CodeManifest,
    function: Callable[..., Any],
    task: Any,
    index: int,
    seed: int | None,
    tracks_files: bool,
) -> tuple[int, Any, FileStamps]:
    manifest.verify_sources()
    arguments = [task]
    if seed is not None:
        arguments.append(np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(index,))))
    with workers(1):  # A job within a task stays on that task's core.
        if not tracks_files:
            return index, function(*arguments), {}
        with track_input_files() as input_files:
            return index, function(*arguments), input_files


def _run_adaptively(calls: Calls) -> Iterator[Any]:
    """Run in this process until the estimated remaining time justifies starting workers."""
    start_time = time.monotonic()
    for completed_count, call in enumerate(calls, start=1):
        yield call()
        elapsed_seconds = time.monotonic() - start_time
        remaining_seconds = (
            elapsed_seconds / max(completed_count - 1, 1) * (len(calls) - completed_count - 1)
        )
        # The first task may have compiled kernels, so its time counts only if it is very long.
        is_estimate_reliable = elapsed_seconds > _PARALLEL_THRESHOLD_SECONDS * (
            2 if completed_count == 1 else 0.05
        )
        if completed_count == 1:
            start_time = time.monotonic()
        if is_estimate_reliable and remaining_seconds > _PARALLEL_THRESHOLD_SECONDS:
            yield from _run_on_local_processes(-1, calls[completed_count:])
            return


def _run_on_local_processes(count: int, calls: Calls) -> Iterator[Any]:
    if count == 1:
        yield from map(operator.call, calls)
        return
    from joblib import Parallel, delayed

    pool = Parallel(count, return_as="generator_unordered", max_nbytes=None)
    try:
        yield from pool(delayed(call)() for call in calls)
    except BrokenExecutor as error:
        raise TraitmapError(f"A worker process died. {_WORKER_FAILURE_REMEDY}") from error


def _call_on_one_thread(call: Callable[[], Any]) -> Any:
    token = _is_cluster_task.set(True)
    try:
        return call()
    finally:
        _is_cluster_task.reset(token)


def _run_on_cluster(client: Any, calls: Calls) -> Iterator[Any]:
    # joblib's Dask backend would wait forever for a task that the scheduler has given up on.
    from distributed import KilledWorker, as_completed

    # Nothing else holds the futures, so the cluster frees each result once it has arrived.
    completed = as_completed(
        client.map(_call_on_one_thread, calls, pure=False), loop=client.loop, with_results=True
    )
    try:
        for _, result in completed:
            if isinstance(result, CancelledError):
                raise result
            yield result
    except KilledWorker as error:
        raise TraitmapError(f"One task killed several workers. {_WORKER_FAILURE_REMEDY}") from error
    except ImportError:
        verify_cluster(client)  # A worker may have joined since the last check.
        raise
    except CancelledError as error:
        raise TraitmapError("The Dask scheduler stopped. Restart it and run again.") from error
    finally:
        completed.clear()


@contextmanager
def _connect_to_scheduler(address: str) -> Iterator[Any]:
    distributed = import_optional("distributed", "cluster")
    try:
        client = distributed.Client(address, timeout=_CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {address}. Give the address that 'dask scheduler' "
            "prints, such as tcp://127.0.0.1:8786."
        ) from error
    with client:
        verify_cluster(client)
        if not client.nthreads():
            print(f"Waiting for a worker. Start one with: dask worker {address}", file=sys.stderr)
        yield client
