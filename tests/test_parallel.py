import importlib
import os
import signal
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import traitmap as tm
from traitmap import parallel
from traitmap.checkpoints import remove_checkpoints, store

SAVED = Path(__file__).parent / "saved" / "checkpoint-v1.json"


def compute_job_key(*job):
    return store.Checkpoint("", *job).directory.name


def draw_uniforms(task, rng):
    return task, rng.random(3).tolist()


def get_process_id(task):
    return os.getpid()


def run_interruptible_task(scale, task, rng):
    with Path("calls").open("a") as calls:
        calls.write(f"{task}\n")
    if task == 6 and Path("stop").exists():
        raise KeyboardInterrupt
    return {"task": task, "draws": scale * rng.random(2)}


def interrupt_job(job):
    Path("stop").touch()
    with pytest.raises(KeyboardInterrupt):
        job()
    Path("stop").unlink()
    Path("calls").unlink()


def read_calls():
    return [int(line) for line in Path("calls").read_text().split()]


@pytest.fixture
def job(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run_job(scale=1.0, tasks=range(10), seed=1, checkpoint="checkpoints"):
        function = partial(run_interruptible_task, scale)
        return parallel.run(function, tasks, label="Test", seed=seed, checkpoint=checkpoint)

    return run_job


def test_one_seed_gives_one_result_on_any_number_of_workers():
    streams = np.random.SeedSequence(5).spawn(30)
    expected = [draw_uniforms(task, np.random.default_rng(streams[task])) for task in range(30)]
    for count in (None, 1, 2):
        with parallel.workers(count):
            assert parallel.run(draw_uniforms, range(30), label="Test", seed=5) == expected


def test_small_jobs_stay_in_this_process_unless_workers_are_asked_for():
    assert set(parallel.run(get_process_id, range(50), label="Test")) == {os.getpid()}
    with parallel.workers(2):
        assert os.getpid() not in parallel.run(get_process_id, range(4), label="Test")
        assert parallel.run(get_process_id, [], label="Test") == []


def test_long_jobs_move_to_worker_processes(monkeypatch):
    if pytest.importorskip("joblib").cpu_count() < 2:
        pytest.skip("Needs two cores.")
    monkeypatch.setattr(parallel, "_PARALLEL_THRESHOLD_SECONDS", 0)
    first, *others = parallel.run(get_process_id, range(6), label="Test")
    assert first == os.getpid() not in others


def test_a_job_within_a_task_stays_on_its_worker():
    def run_outer_task(task):
        return {os.getpid(), *parallel.run(lambda _: os.getpid(), range(3), label="Inner")}

    with parallel.workers(2):
        assert [len(ids) for ids in parallel.run(run_outer_task, range(3), label="Outer")] == [
            1,
            1,
            1,
        ]


def test_a_workers_exception_keeps_its_type():
    def raise_input_error(task):
        raise tm.InputError("Task is wrong.")

    with parallel.workers(2), pytest.raises(tm.InputError, match="Task is wrong"):
        parallel.run(raise_input_error, range(2), label="Test")


def test_a_dead_local_worker_is_explained():
    with parallel.workers(2), pytest.raises(tm.TraitmapError, match="fewer workers"):
        parallel.run(lambda task: os._exit(1), range(2), label="Test")


@pytest.mark.parametrize("options", [{"count": 0}, {"count": 1.5}, {"count": 2, "cluster": "x"}])
def test_invalid_worker_options_raise(options):
    with pytest.raises(tm.InputError, match="workers"), parallel.workers(**options):
        pass


def test_an_interrupted_job_resumes_where_it_stopped(job):
    interrupt_job(job)
    resumed = job()
    assert read_calls() == [6, 7, 8, 9]
    np.testing.assert_equal(resumed, job(checkpoint=None))
    assert not Path("checkpoints").exists()


@pytest.mark.parametrize("change", [{"scale": 2.0}, {"seed": 2}, {"tasks": range(11)}])
def test_another_job_neither_reads_nor_removes_the_checkpoint(job, change):
    interrupt_job(job)
    job(**change)
    assert read_calls()[:10] == list(range(10))
    assert len(list(Path("checkpoints").glob("*/*.json"))) == 6


def test_corrupt_results_are_recomputed(job):
    interrupt_job(job)
    (directory,) = Path("checkpoints").iterdir()
    (directory / "1.json").write_text('{"format": "traitmap chec')
    (directory / "3.json").write_text(SAVED.read_text().replace('"dict"', '"pickle"'))
    job()
    assert read_calls() == [1, 3, 6, 7, 8, 9]


def test_a_saved_checkpoint_opens(job):
    interrupt_job(job)
    (directory,) = Path("checkpoints").iterdir()
    (directory / "0.json").write_bytes(SAVED.read_bytes())
    np.testing.assert_equal(job()[0], {"task": 0, "draws": np.array([0.25, np.inf])})


def test_a_checkpoint_of_a_later_version_is_refused_and_kept(job):
    interrupt_job(job)
    (entry,) = Path("checkpoints").glob("*/0.json")
    entry.write_text(content := SAVED.read_text().replace('"version": 1', '"version": 2'))
    with pytest.raises(tm.InputError, match="Upgrade traitmap"):
        job()
    assert entry.read_text() == content


def test_removing_checkpoints_keeps_foreign_files(job):
    interrupt_job(job)
    (directory,) = Path("checkpoints").iterdir()
    foreign_files = {directory / "notes.json", Path("checkpoints/training-mine.safetensors")}
    for path in foreign_files:
        path.write_text("mine")
    job()
    interrupt_job(partial(job, seed=2))
    remove_checkpoints("checkpoints")
    assert {path for path in Path("checkpoints").rglob("*") if path.is_file()} == foreign_files


@pytest.mark.parametrize(("new_scale", "expected_calls"), [(None, [6, 7]), ("30", list(range(8)))])
def test_a_changed_input_file_restarts_the_job(job, new_scale, expected_calls):
    def scale_task(task, rng):
        run_interruptible_task(1, task, rng)
        return task * int(Path("scale.txt").read_text())

    run_job = partial(
        parallel.run, scale_task, range(8), label="Test", seed=0, checkpoint="checkpoints"
    )
    Path("scale.txt").write_text("2")
    interrupt_job(run_job)
    if new_scale:
        Path("scale.txt").write_text(new_scale)
    assert run_job() == [task * int(new_scale or 2) for task in range(8)]
    assert read_calls() == expected_calls
    assert not Path("checkpoints").exists()


def assert_workers_follow_edits(directory, monkeypatch):
    monkeypatch.syspath_prepend(directory)
    for scale in (2, 30):
        (directory / "edited.py").write_text(f"def scale_task(task): return {scale} * task")
        sys.modules.pop("edited", None)
        function = importlib.import_module("edited").scale_task
        assert parallel.run(function, range(8), label="Test") == list(range(0, 8 * scale, scale))
    del sys.modules["edited"]


def test_local_workers_run_the_edited_module(tmp_path, monkeypatch):
    with parallel.workers(3):  # A new worker count starts processes with the current sys.path.
        assert_workers_follow_edits(tmp_path, monkeypatch)


leaves = st.none() | st.booleans() | st.integers() | st.floats() | st.text()
leaves |= st.floats(width=32).map(np.float32) | st.lists(st.floats(), max_size=3).map(np.array)


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(
    st.recursive(
        leaves,
        lambda inner: st.lists(inner) | st.tuples(inner) | st.dictionaries(st.integers(), inner),
        max_leaves=8,
    )
)
def test_results_keep_their_types_and_digits(result):
    assert repr(store._decode_result(store._encode_result(result))) == repr(result)


def test_a_jobs_key_follows_its_content_and_not_its_caches():
    def compute_key(*, burden=-1, offset=0, cell="a", used=False):
        world = tm.load_world("chain", burden=burden)
        if used:
            world.compute_expected_rewards()
        table = pd.DataFrame({"kind": pd.Categorical([cell]), "size": [1.0]})
        return compute_job_key(lambda task: (world, task + offset), [table], 0)

    assert compute_key() == compute_key(used=True)
    assert (
        len({compute_key(), compute_key(burden=-2), compute_key(offset=1), compute_key(cell="b")})
        == 4
    )
    assert compute_job_key(lambda x: x + 1) != compute_job_key(lambda x: x + 2)


def test_a_jobs_key_is_the_same_in_another_process():
    code = (
        "from tests.test_parallel import *; print(compute_job_key(tm.load_world('wall')), end='')"
    )
    other = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert other.stdout == compute_job_key(tm.load_world("wall"))


@pytest.fixture
def cluster(tmp_path):
    """A real scheduler on loopback, and a function that starts a worker process for it."""
    distributed = pytest.importorskip("distributed")
    processes = []

    def start_worker():
        options = "--no-nanny --no-dashboard --nthreads 1 --host 127.0.0.1 --local-directory"
        command = [sys.executable, "-m", "distributed.cli.dask_worker", local.scheduler_address]
        processes.append(subprocess.Popen([*command, *options.split(), tmp_path]))
        local.wait_for_workers(sum(worker.poll() is None for worker in processes), timeout=120)
        return processes[-1]

    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_port": 0}
    options["scheduler_kwargs"] = {"allowed_failures": 1}
    with distributed.LocalCluster(n_workers=0, **options) as local:
        try:
            yield local, start_worker
        finally:
            for worker in processes:
                worker.kill()
                worker.wait()


def test_cluster_workers_keep_no_stale_module_or_checkpoint(cluster, tmp_path, monkeypatch):
    local, start_worker = cluster
    client_directory, worker_directory = tmp_path / "client", tmp_path / "worker"
    for directory in (client_directory, worker_directory):
        directory.mkdir()
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(map(str, [worker_directory, *sys.path])))
    monkeypatch.chdir(worker_directory)
    start_worker()
    monkeypatch.chdir(client_directory)
    with parallel.workers(cluster=local.scheduler_address):
        assert_workers_follow_edits(worker_directory, monkeypatch)
        assert parallel.run(lambda _: parallel.get_thread_count(), [0], label="Test") == [1]
        parallel.run(lambda task: task, range(3), label="Test", checkpoint="checkpoints")
        assert not (worker_directory / "checkpoints").exists()

        (client_directory / "edited.py").write_text("def scale_task(task): return -task")
        monkeypatch.syspath_prepend(client_directory)
        with pytest.raises(tm.TraitmapError, match="different version of the module 'edited'"):
            parallel.run(importlib.import_module("edited").scale_task, range(3), label="Test")
    del sys.modules["edited"]


def test_a_cluster_without_this_traitmap_is_an_error(cluster, tmp_path):
    local, start_worker = cluster
    start_worker()
    with local.get_client() as client:
        client.run(exec, "import sys; sys.modules['traitmap'] = None")
        with pytest.raises(tm.TraitmapError, match=r"worker tcp:.* cannot import traitmap"):
            parallel.workers(cluster=local.scheduler_address).__enter__()
        (tmp_path / "traitmap").mkdir()
        (tmp_path / "traitmap" / "__init__.py").touch()
        code = f"import sys; del sys.modules['traitmap']; sys.path.insert(0, {str(tmp_path)!r})"
        client.run(exec, code)
        with pytest.raises(tm.TraitmapError, match="different version of traitmap"):
            parallel.workers(cluster=local.scheduler_address).__enter__()


def test_a_cluster_loses_nothing_when_a_worker_is_killed(cluster, tmp_path):
    local, start_worker = cluster
    address = local.scheduler_address
    killed_worker, surviving_worker = start_worker(), start_worker()
    killed_pid = killed_worker.pid

    def run_task(task, rng):
        time.sleep(0.02)
        if os.getpid() == killed_pid:
            (tmp_path / f"started-{task[0]}").touch()
            if len(list(tmp_path.glob("started-*"))) == 4:
                os.kill(killed_pid, signal.SIGKILL)
        return task[1].sum() + rng.random()

    tasks = [(index, np.full(5000, index)) for index in range(60)]
    with parallel.workers(cluster=address):
        results = parallel.run(run_task, tasks, label="Test", seed=3)
    assert (killed_worker.wait(timeout=10), surviving_worker.poll()) == (-signal.SIGKILL, None)
    assert results == parallel.run(run_task, tasks, label="Test", seed=3)

    with parallel.workers(cluster=address), pytest.raises(ZeroDivisionError):
        parallel.run(lambda task: 1 / task, range(3), label="Test")

    start_worker()
    with parallel.workers(cluster=address), pytest.raises(tm.TraitmapError, match="killed several"):
        parallel.run(lambda task: os._exit(1), range(1), label="Test")
