"""Time nudges, map summaries and the redrawing of the paper's figures.

    python benchmarks/decisions.py            # about a minute
    python benchmarks/decisions.py figures    # redraw the guide's images in docs/images

No other package computes nudges. The baseline is what a user of a solver would do: solve every
user again for each candidate effect, here with traitmap's own solver.
"""

import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

import traitmap as tm
from traitmap.planning import classify

ROOT = Path(__file__).parent.parent
ANKLE = ROOT / "examples" / "ankle-rehab.toml"
TARGETS = {"wall": "through", "cliff": "safe", "cafe": "healthy", ANKLE: "steady"}


def measure_cpu_time(function, repeats=5):
    """Return the minimum CPU time of several runs."""
    times = []
    for _ in range(repeats):
        started = time.process_time()
        function()
        times.append(time.process_time() - started)
    return min(times)


def time_world(world, to):
    behavior_map, user = tm.behavior_map(world), {"discount": 0.45, "confidence": 0.55}
    people = tm.Population.of(1_000_000, discount=(0.4, 0.99), confidence=(0.4, 0.99))
    tracing = measure_cpu_time(lambda: tm.behavior_map(world))
    # A copy, since a map caches its geometry and its diagnostics.
    printing = measure_cpu_time(lambda: replace(behavior_map).summary())
    one_user = measure_cpu_time(lambda: tm.nudge(behavior_map, to, **user).summary())
    options = {"population": people, "effect": 0.1, "spread": 0.05}
    million = measure_cpu_time(lambda: tm.nudge(behavior_map, to, **options).summary(), 2)
    solving = measure_cpu_time(lambda: classify(world, **people.draws), 1)
    print(behavior_map.world.name)
    print(f"  summary (the map takes {tracing * 1e3:.0f} ms): {printing * 1e3:.0f} ms")
    print(f"  one user, with all levers and real outcomes: {one_user * 1e3:.0f} ms")
    print(
        f"  a million users: {million:.2f} s for 401 effects on each axis; ",
        end="",
    )
    print(f"solving them for one effect takes {solving:.2f} s")


def print_closed_form_error():
    behavior_map, k, max_error = tm.behavior_map("big_small"), 0.2 ** (1 / 6), 0
    for discount, confidence in np.random.default_rng(0).uniform(0.4, [0.76, 0.99], (100, 2)):
        along = tm.nudge(behavior_map, "big", discount=discount, confidence=confidence).along
        exact = k / (confidence + k * (1 - confidence)) - discount
        max_error = max(max_error, abs(along["discount"].least - exact))
    print(f"Largest error of 100 nudges against the closed form: {max_error:.1e}")


def time_paper():
    with tempfile.TemporaryDirectory() as directory:
        started = time.perf_counter()
        script = ROOT / "examples" / "papers" / "user_types.py"
        subprocess.run([sys.executable, script, directory], check=True)
    print(f"Figures 1 to 4 and appendix B: {time.perf_counter() - started:.1f} s")


def draw_figures():
    people = {"discount": "beta(7, 3)", "confidence": "beta(5, 3)"}
    results = {
        "nudge-user": tm.nudge(ANKLE, "steady", discount=0.6, confidence=0.5),
        "nudge-population": tm.nudge(ANKLE, "steady", population=people, effect=0.1, spread=0.05),
        "sweep": tm.sweep(ANKLE, {"burden": (0.5, 3), "recovery": (8, 40)}),
    }
    for name, result in results.items():
        tm.plot(result, ROOT / "docs" / "images" / f"{name}.png")


if __name__ == "__main__":
    if sys.argv[1:] == ["figures"]:
        draw_figures()
    else:
        for target in TARGETS.items():
            time_world(*target)
        print_closed_form_error()
        time_paper()
