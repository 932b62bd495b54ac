"""Time the construction of a world with variables against Storm, on the same model in PRISM.

Each construction runs in a process of its own, on one thread, and starts from the text. Both sides
first build a small model, so imports and cached compilation are not timed. To install Storm:

    python -m venv .peers/stormpy && .peers/stormpy/bin/pip install stormpy
    python benchmarks/programs.py [--quick] [--storm .peers/stormpy/bin/python]
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

EXAMPLE = Path(__file__).parent.parent / "examples" / "exercise-program.toml"
# (weeks, maximum habit, maximum pain)
SIZES = {
    "example": (12, 3, 2),
    "medium": (100, 30, 30),
    "large": (460, 70, 70),
    "deep": (84_000, 3, 2),
}

PRISM = """mdp
const double confidence = 0.8; const double flare = 0.2; const double worsen = 0.25;
formula active = ending = 0 & week < {weeks};
formula last = ending = 0 & week = {weeks};
formula more_habit = min(habit + 1, {habit}); formula less_habit = max(habit - 1, 0);
formula more_pain = min(pain + 1, {pain}); formula less_pain = max(pain - 1, 0);
module program
  week : [1..{weeks}] init 1; habit : [0..{habit}] init 0; pain : [0..{pain}] init 1;
  ending : [0..2] init 0;
  [exercise] active -> confidence : (week'=week+1) & (habit'=more_habit) & (pain'=less_pain)
    + (1-confidence)*(1-flare) : (week'=week+1)
    + (1-confidence)*flare : (week'=week+1) & (habit'=0) & (pain'=more_pain);
  [skip] active -> 1-worsen : (week'=week+1) & (habit'=less_habit)
    + worsen : (week'=week+1) & (habit'=less_habit) & (pain'=more_pain);
  [exercise] last -> (ending'=1) & (week'=1) & (habit'=0) & (pain'=0);
  [skip] last -> (ending'=1) & (week'=1) & (habit'=0) & (pain'=0);
  [quit] ending = 0 & week > 1 -> (ending'=2) & (week'=1) & (habit'=0) & (pain'=0);
  [end] ending > 0 -> true;
endmodule
rewards
  [exercise] true : 0.5*habit - 0.5*pain - 2.5*(1 - 0.3*habit)*(1 + 0.3*pain);
  [exercise] last : 10*(confidence*more_habit + (1-confidence)*(1-flare)*habit)/3;
  [skip] true : 0.5*habit - 0.5*pain;
  [skip] last : 10*less_habit/3;
  [quit] true : 0.5*habit - 0.5*pain - 0.5 - 0.5*pain*min(2, {weeks} - week);
endrewards
"""


def build_with_traitmap(weeks, habit, pain):
    """Return a function that gives the state count and the sum of all expected rewards."""
    import traitmap as tm

    text = (
        EXAMPLE.read_text().replace("max = 3", f"max = {habit}").replace("max = 2", f"max = {pain}")
    )
    text = text.replace("max = 13", f"max = {weeks + 1}").replace("week > 12", f"week > {weeks}")
    world = tm.worlds.world_from_toml(text.replace("12 - week", f"{weeks} - week"))
    return lambda: (len(world.states), world.compute_expected_rewards().sum())


def build_with_storm(weeks, habit, pain):
    import stormpy

    with tempfile.NamedTemporaryFile("w", suffix=".prism") as file:
        file.write(PRISM.format(weeks=weeks, habit=habit, pain=pain))
        file.flush()
        model = stormpy.build_model(stormpy.parse_prism_program(file.name))
    return lambda: (model.nr_states, sum(model.reward_models[""].state_action_rewards))


def measure_construction(tool, size):
    build = {"traitmap": build_with_traitmap, "storm": build_with_storm}[tool]
    build(4, 2, 2)
    start = time.process_time()
    describe_model = build(*SIZES[size])
    seconds = time.process_time() - start
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(json.dumps([seconds, megabytes, *describe_model()]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="omit the largest models")
    parser.add_argument("--storm", default=".peers/stormpy/bin/python")
    parser.add_argument("--measure", nargs=2, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.measure:
        measure_construction(*arguments.measure)
        return
    print("| Model | States | traitmap | Storm | Speed ratio |\n|---|---|---|---|---|")
    for size in list(SIZES)[: 2 if arguments.quick else None]:
        ours, storm = (
            json.loads(subprocess.check_output([python, __file__, "--measure", tool, size]))
            for tool, python in [("traitmap", sys.executable), ("storm", arguments.storm)]
        )
        if ours[2] != storm[2] or abs(ours[3] / storm[3] - 1) > 1e-9:
            raise SystemExit(f"The models differ in (states, rewards): {ours[2:]}, {storm[2:]}.")
        cells = [f"{seconds:.3g} s, {megabytes:.0f} MB" for seconds, megabytes, *_ in (ours, storm)]
        print(f"| {size} | {ours[2]:,} | {' | '.join(cells)} | {storm[0] / ours[0]:.2g}x |")


if __name__ == "__main__":
    main()
