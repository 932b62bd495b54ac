"""The CPU time of every feature on one core, at its usual size and at ten times that.

    python benchmarks/everything.py [FEATURE ...]

Each feature gets a process of its own, which runs it three times: at the usual size including
start-up, again with the libraries loaded, and at ten times the size. A process that had to compile
a kernel is repeated. The inputs are the simulated files of `everything_inputs.py`.
"""

import compileall
import contextlib
import json
import os
import resource
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import traitmap as tm

SCRIPT = Path(__file__).resolve()
PEOPLE = "--population discount=0.4:0.99 --population confidence=0.4:0.99"
NOISY_PEOPLE = f"{PEOPLE} --set rationality=2"
ONE_CORE = {f"{name}_NUM_THREADS": "1" for name in ("NUMBA", "OMP", "OPENBLAS", "MKL")}
ONE_CORE["LOKY_MAX_CPU_COUNT"] = "1"


def redraw_studio(n):
    """Compute what the studio does after one move of a slider."""
    from traitmap.server.studio.scenario import parse_world
    from traitmap.server.studio.worker import run_operation

    parse_world.cache_clear()
    ranges = {"discount": (0.4, 0.99), "confidence": (0.4, 0.99)}
    query = {
        "design": {"text": Path(f"program{n}.toml").read_text()},
        "axes": [(name, *bounds) for name, bounds in ranges.items()],
        "people": {"ranges": ranges},
        "point": (0.9, 0.8),
    }
    for operation in ("describe", "map", "timeline", "forecast"):
        status, content = run_operation(operation, json.dumps(query), Path())
        assert status == 200, content


def serve_decisions(n):
    """Make the calls of the decision service, each with its commit, but without HTTP."""
    for path in Path().glob("served.db*"):
        path.unlink()
    with tm.coaching.load_deployment("deployment.toml", database="served.db") as coach:
        for person in range(100 * n):
            decision = coach.recommend(person, state="week=1,routine=0,mood=good")
            coach.record_outcome(decision.decision_id, action="practice")


# Each feature's size, and its command or a function of n. {n} stands for 1 or 10.
FEATURES = {
    "worlds": ("{n}0,000 weeks", "worlds program1.toml --set weeks={n}0000"),
    "studio": ("{n}0 weeks", redraw_studio),
    "solve": ("{n},000 states", "solve large{n}.csv"),
    "simulate": (
        "{n}0,000 people",
        f"simulate short.toml {PEOPLE} --people {{n}}0000 --log simulated.csv",
    ),
    "map": ("{n}00 states", "map course{n}.toml"),
    "map, with a report": ("{n}00 states", "map course{n}.toml --out report"),
    "map of a bias": (
        "horizon {n}0",
        "map short.toml --x present_bias=0.3:1 --y discount=0.8:1 --horizon {n}0",
    ),
    "map of an outcome": (
        "{n}0 weeks",
        "map program{n}.toml --outcome completed --set rationality=2",
    ),
    "map of a population": (
        "{n}0 weeks",
        f"map program{{n}}.toml {PEOPLE} --population effort=0.5:2",
    ),
    "compare": ("{n}00 states", "compare course{n}.toml chain"),
    "atlas": ("{n}00 states", "atlas course{n}.toml"),
    "sweep": ("{n}0 maps", "sweep short.toml --vary nausea=0.5:2 --maps {n}0"),
    "nudge": ("{n}00,000 users", "nudge short.toml --to completes --population people{n}.csv"),
    "forecast": ("{n}0 weeks", f"forecast program{{n}}.toml {NOISY_PEOPLE} --vary effort=1,2,3"),
    "forecast of learners": (
        "episode {n}0",
        "forecast bandit --agent q_learning --set rationality=5 --episode {n}0",
    ),
    "identify": ("{n}00 states", "identify course{n}.toml --horizon 40"),
    "design": ("{n} x 4 variants", "design short.toml --vary nausea={nauseas} --set rationality=1"),
    "import-events": ("{n},000 people", "import-events mapping{n}.toml --log imported.csv"),
    "fit": ("{n},000 people", "fit short.toml log{n}.csv"),
    "fit with a hidden variable": (
        "{n}00 people",
        "fit program1.toml hidden{n}.csv --people-table users{n}.csv --covariates age",
    ),
    "fit of learners": ("{n}0 people", "fit bandit choices{n}.csv --models q_learning"),
    "predict": ("{n},000 people", "predict fit.nc log{n}.csv"),
    "money": ("{n}00 people", "money money{n}.csv"),
    "irl": ("{n},000 people", "irl short.toml log{n}.csv"),
    "surrogate train": (
        "{n}0 updates",
        "surrogate train short.toml --users {n}00 --updates {n}0 --save model.safetensors",
    ),
    "surrogate evaluate": ("{n}00 users", "surrogate evaluate menu --users {n}00"),
    "surrogate predict": ("{n}00 users", "surrogate predict trained.safetensors few{n}.csv"),
    "surrogate assist": ("{n}0 searches", "surrogate assist --searches {n}0"),
    "coach": ("{n},000 people", "coach short.toml --to completes --people {n}000"),
    "coach at each step": (
        "{n}00 people",
        "coach program1.toml --to completed --decision-point step --people {n}00",
    ),
    "serve": ("{n}00 decisions", serve_decisions),
    "export-decisions": (
        "{n}00 decisions",
        "export-decisions deployment.toml --database decisions{n}.db --out export{n}",
    ),
    "trial": ("{n},000 people", "trial study{n}.toml"),
    "trial power": ("{n}0 visits", "trial power --effect 0.2 --visits {n}0"),
}


def substitute_size(text, n):
    nauseas = ",".join(str(0.2 + 2.8 * index / (4 * n - 1)) for index in range(4 * n))
    return text.replace("{n}", str(n)).replace("{nauseas}", nauseas)


def run_feature(name, n):
    task = FEATURES[name][1]
    if callable(task):
        task(n)
        return
    from traitmap.cli.app import main

    sys.argv[1:] = shlex.split(substitute_size(task, n))
    with contextlib.redirect_stdout(None):
        if main():
            raise SystemExit(f"{name} failed at size {n}.")


def list_compiled_kernels():
    return {(path, path.stat().st_mtime) for path in Path(tm.__file__).parent.rglob("*.nbc")}


def print_measurement(name):
    """Print the three CPU times and the peak memory, or nothing if a kernel was compiled."""
    kernels, seconds = list_compiled_kernels(), []
    for n in (1, 1, 10):
        start_time = time.process_time() if seconds else 0
        run_feature(name, n)
        seconds.append(time.process_time() - start_time)
        if list_compiled_kernels() != kernels:
            return
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(*(f"{value:.2f}" for value in seconds), f"{megabytes:.0f}")


def run_script(*arguments, directory):
    command, environment = [sys.executable, *arguments], os.environ | ONE_CORE
    process = subprocess.run(
        command, cwd=directory, env=environment, capture_output=True, text=True, check=True
    )
    return process.stdout.split()


def measure_feature(name, directory):
    try:
        while not (cells := run_script(SCRIPT, "--measure", name, directory=directory)):
            pass
    except subprocess.CalledProcessError as error:
        print(error, error.stderr, file=sys.stderr)
        return ["failed", "", "", ""]
    return cells


def print_table(names):
    compileall.compile_dir(Path(tm.__file__).parent, quiet=1)  # As an installer does.
    with tempfile.TemporaryDirectory() as directory:
        run_script(SCRIPT.with_name("everything_inputs.py"), directory=directory)
        print("| Feature | Usual size | With start-up, s | Without, s | At 10x, s | MB at 10x |")
        print("|---" * 6 + "|")
        for name in names:
            size = substitute_size(FEATURES[name][0], 1)
            print("|", " | ".join([name, size, *measure_feature(name, directory)]), "|", flush=True)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--measure"]:
        print_measurement(sys.argv[2])
    else:
        print_table(sys.argv[1:] or FEATURES)
