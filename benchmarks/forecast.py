"""Time forecasts, maps of programs, sweeps and nudges, in CPU time on one thread.

python benchmarks/forecast.py [--quick]   # about 10 s; --quick sweeps 10 maps
python benchmarks/forecast.py figures     # redraw the guide's images in docs/images
"""

import sys
from pathlib import Path

import numba
from decisions import measure_cpu_time
from everything_inputs import build_course_world

import traitmap as tm

ROOT = Path(__file__).parent.parent
PROGRAM = ROOT / "examples" / "exercise-program.toml"
PEOPLE = {"discount": (0.6, 0.99), "confidence": (0.5, 0.95), "ability": (0.5, 0.9)}


def print_timings(map_count):
    world, people = tm.load_world(PROGRAM), tm.Population.of(**PEOPLE)
    noisy, designs = world.set(rationality=2), {"burden": [2.5, 2, 1.5]}
    wall, course = tm.behavior_map("wall"), build_course_world(5, 3)
    calls = {
        "Forecast of 3 designs for 4,096 users": lambda: tm.forecast_outcomes(
            noisy, people, vary=designs
        ),
        "The same with perseveration and present bias": lambda: tm.forecast_outcomes(
            noisy, people, vary=designs, perseveration=1, present_bias=0.7, agent="sophisticated"
        ),
        "The same for 20,000 Q-learners": lambda: tm.forecast_outcomes(
            noisy, people, vary=designs, agent="q_learning"
        ),
        "Map of the program": lambda: tm.behavior_map(world),
        "Map of its outcome": lambda: tm.map_outcome(noisy, "completed"),
        "Map of a population of 4 traits": lambda: tm.map_population(
            world, PEOPLE | {"burden": (1, 4)}
        ),
        "Map of wall": lambda: tm.behavior_map("wall"),
        "Nudge of one user on that map": lambda: tm.nudge(
            wall, "through", discount=0.45, confidence=0.55
        ),
    }
    for label, call in calls.items():
        print(f"{label}: {1e3 * measure_cpu_time(lambda c=call: c().to_dict(), 3):.0f} ms")
    with tm.parallel.workers(1):
        vary = {"nausea": (0.5, 2)}
        seconds = measure_cpu_time(lambda: tm.sweep(course, vary, maps=map_count).to_dict(), 1)
    print(f"Sweep of {map_count} maps: {seconds:.2f} s")


def draw_figures():
    world, images = tm.load_world(PROGRAM, rationality=2), ROOT / "docs" / "images"
    tm.plot(tm.map_outcome(world, "completed"), images / "exercise-outcome.png")
    forecast = tm.forecast_outcomes(world, PEOPLE, vary={"burden": [2.5, 1.5]})
    tm.plot(forecast, images / "exercise-forecast.png")


if __name__ == "__main__":
    numba.config.NUMBA_NUM_THREADS = 1
    if sys.argv[1:] == ["figures"]:
        draw_figures()
    else:
        print_timings(10 if "--quick" in sys.argv else 100)
