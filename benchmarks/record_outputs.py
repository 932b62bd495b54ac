"""Record every command's JSON on fixed seeds, or compare it with an earlier record.

    python benchmarks/record_outputs.py record DIRECTORY [CASE_PREFIX ...]
    python benchmarks/record_outputs.py compare DIRECTORY [CASE_PREFIX ...]

Record before a refactoring and compare after it. The simulated inputs are stored in DIRECTORY with
the outputs, so both runs read the same files even if the simulator's random draws change.
"""

import contextlib
import io
import json
import math
import os
import shlex
import shutil
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd

import traitmap as tm
from traitmap.cli.app import main as run_cli

ROOT = Path(__file__).resolve().parent.parent
POPULATION = "--population discount=0.4:0.99 --population confidence=0.4:0.99"
CASES = {
    "worlds-list": "worlds",
    "worlds-file": "worlds ankle.toml",
    "worlds-saved": "worlds saved/world-v1.nc",
    "solve": "solve ankle.toml --set discount=0.6 --set ability=0.5",
    "solve-noisy": "solve wall --set rationality=0.5 --horizon 12",
    "solve-biased": "solve restaurant --agent sophisticated",
    "solve-gymnasium": "solve gymnasium:FrozenLake-v1",
    "simulate": f"simulate ankle.toml {POPULATION} --set rationality=2 --people 50",
    "simulate-fit": "simulate ankle.toml --population saved/fit-v1.nc --people 20",
    "map": "map ankle.toml",
    "map-biased": "map ankle.toml --x present_bias=0.3:1 --y discount=0.8:1 --horizon 20",
    "map-saved": "map saved/map-v1.nc",
    "compare": "compare wall cafe_three_way",
    "atlas": "atlas cafe",
    "sweep": "sweep ankle.toml --vary burden=0.5:3 --maps 12",
    "nudge-user": "nudge ankle.toml --to steady --set discount=0.6 --set confidence=0.5",
    "nudge-population": f"nudge ankle.toml --to steady --effect 0.1 --spread 0.05 {POPULATION}",
    "identify": "identify wall",
    "identify-expert": "identify wall --expert discount=0.5",
    "irl": "irl wall wall.csv --set rationality=0.1",
    "design": "design ankle.toml --set rationality=1 --vary burden=1,2 --episodes 6",
    "fit": "fit ankle.toml ankle.csv --hold-out 5",
    "fit-models": "fit ankle.toml ankle.csv --traits discount --models exponential,present_biased",
    "money": "money money.csv --models hyperbolic",
    "surrogate-evaluate": "surrogate evaluate menu --users 20",
    "surrogate-train": "surrogate train ankle.toml --users 50 --updates 5 --save new.safetensors",
    "surrogate-predict": "surrogate predict model.safetensors ankle.csv",
    "trial": "trial",
    "trial-power": "trial power --effect 0.2 --actions 3 --visits 10",
    "coach": "coach chain --to exercise --people 60 --explore 0.3",
}


def write_inputs():
    shutil.copy(ROOT / "examples/ankle-rehab.toml", "ankle.toml")
    shutil.copytree(ROOT / "tests/saved", "saved")
    ranges = {"discount": (0.4, 0.99), "confidence": (0.4, 0.99)}
    for path, simulation in {
        "ankle.csv": tm.simulate("ankle.toml", ranges, people=40, rationality=1),
        "wall.csv": tm.simulate("wall", rationality=0.1),
    }.items():
        simulation.log.to_csv(path, index=False)
    tm.surrogates.train("ankle.toml", users=50, updates=5).save("model.safetensors")
    rng, person = np.random.default_rng(0), np.repeat(np.arange(20), 30)
    delay, sooner = rng.choice([3, 14, 45, 120, 400], 600), rng.integers(5, 80, 600)
    later_value = 80 / (1 + rng.lognormal(-4, 1.2, 20)[person] * delay)
    chose_later = later_value - sooner > rng.logistic(0, 6, 600)
    columns = {"subjID": person, "delay_later": delay, "amount_later": 80, "delay_sooner": 0}
    columns |= {"amount_sooner": sooner, "choice": chose_later.astype(int)}
    pd.DataFrame(columns).to_csv("money.csv", index=False)


def capture_json(command):
    with contextlib.redirect_stdout(io.StringIO()) as output:
        exit_status = run_cli([*shlex.split(command), "--json"])
    return json.loads(output.getvalue()) if exit_status == 0 else {"exit_status": exit_status}


def find_differences(expected, actual, path=""):
    """Yield one line for each value that differs. Numbers must agree to six digits."""
    if isinstance(expected, dict) and isinstance(actual, dict):
        for key in expected | actual:
            pair = (side.get(key, "<absent>") for side in (expected, actual))
            yield from find_differences(*pair, f"{path}.{key}")
    elif isinstance(expected, list) and isinstance(actual, list) and len(expected) == len(actual):
        for index, pair in enumerate(zip(expected, actual, strict=True)):
            yield from find_differences(*pair, f"{path}[{index}]")
    elif expected != actual:
        are_numbers = all(isinstance(value, int | float) for value in (expected, actual))
        if not (are_numbers and math.isclose(expected, actual, rel_tol=1e-6, abs_tol=1e-12)):
            yield f"{path}: {expected!r:.110} -> {actual!r:.110}"


def main(mode, directory, *prefixes):
    Path(directory).mkdir(parents=True, exist_ok=True)
    os.chdir(directory)
    if not Path("money.csv").exists():
        write_inputs()
    for name, command in CASES.items():
        if prefixes and not name.startswith(prefixes):
            continue
        start_time = time.process_time()
        actual, record = capture_json(command), Path(f"{name}.json")
        label = f"{name} ({time.process_time() - start_time:.2f} CPU s)"
        if mode == "record":
            record.write_text(json.dumps(actual, indent=1))
            print(f"{label}: recorded {len(actual)} keys")
        else:
            differences = list(find_differences(json.loads(record.read_text()), actual))
            print(f"{label}: {len(differences)} differences", *differences[:12], sep="\n    ")


if __name__ == "__main__":
    main(*sys.argv[1:])
