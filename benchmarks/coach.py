"""Measure the coach against baselines, with users who violate its model, and for speed.

Run: python benchmarks/coach.py [SECTION ...] [--quick] [--figure docs/images/coach.png].
All users are simulated.
"""

import argparse
import time
from pathlib import Path

import numpy as np

import traitmap as tm
from traitmap.coaching import Intervention, compare_strategies
from traitmap.parameters import get_default_ranges

ANKLE_PATH = Path(__file__).parent.parent / "examples" / "ankle-rehab.toml"
RANGES = get_default_ranges()
TARGETS = {"chain": "exercise", "wall": "around"}
EXERCISE_MENU = [
    Intervention(name="picture the goal", shifts="discount", mean=0.2, cost=0.02),
    Intervention(name="pep talk", shifts="confidence", mean=0.2, cost=0.01),
    Intervention(name="shorter workout", shifts="burden", mean=-1, cost=0.04),
]
STEP_OPTIONS = {"decision_point": "step", "menu": EXERCISE_MENU}
STEP_USERS = RANGES | {"rationality": 2}
MISSPECIFICATIONS = {
    "drifting": {"drift": 0.05},
    "learning": {"learning": 0.03},
    "disengaging": {"disengagement": 0.03, "wear_off": 0.3},
    "zero effects": {"effect_scale": 0},
    "reversed effects": {"effect_scale": -1},
}


def print_comparison(title, world, to, **options):
    """Print the coach and the best baselines, as proportions of the oracle's gain if it has one."""
    result = compare_strategies(world, to, seed=1, **options)
    table = result.strategies
    gains, scores = table["share"], table["score"]
    if gains.isna().all():
        title, gains = f"{title}, as gain in score", scores - scores["nothing"]
    fixed = scores[scores.index.str.startswith("always")].idxmax()
    names = dict.fromkeys(["coach", result.best_rival, result.best_rule, fixed, "pooled thompson"])
    lead = scores["coach"] - scores[result.best_rival]
    print(
        f"{title}: {', '.join(f'{name} {gains[name]:.3f}' for name in names)}; standard error "
        f"{table['error']['coach']:.3f}; lead in score {lead:+.4f} "
        f"± {table['lead_error'][result.best_rival]:.4f}",
        flush=True,
    )


def measure_episode_gains(people):
    options = {"people": people, "explore": 0}
    for world, to in [*TARGETS.items(), (ANKLE_PATH, "steady")]:
        print_comparison(Path(world).stem, world, to, **options)
    for batch_size in (50, people):
        title = f"wall, rationality 3 and not told, batches of {batch_size}"
        users = RANGES | {"rationality": 3}
        print_comparison(title, "wall", "around", users=users, batch_size=batch_size, **options)


def measure_step_gains(people):
    options = STEP_OPTIONS | {"people": people, "explore": 0}
    print_comparison("exercise, told", "exercise", "completed", rationality=2, **options)
    print_comparison("exercise, not told", "exercise", "completed", users=STEP_USERS, **options)


def measure_episode_robustness(people):
    noisy = {"noisy": {"users": RANGES | {"rationality": 3}}}
    for title, options in (noisy | MISSPECIFICATIONS).items():
        for world, to in TARGETS.items():
            print_comparison(f"{world}, {title}", world, to, people=people // 2, **options)


def measure_step_robustness(people):
    noisy = {"noisy": {"users": RANGES | {"rationality": 0.7}}}
    for title, changes in (noisy | MISSPECIFICATIONS).items():
        options = STEP_OPTIONS | {"users": STEP_USERS, "people": people // 4} | changes
        print_comparison(f"exercise, {title}", "exercise", "completed", **options)


def time_episodes(people):
    coach, env = tm.Coach("wall", "around"), tm.coaching.CoachingEnv("wall", "around", episodes=10)
    for person in range(people):
        env.reset(seed=person)
        for _ in range(env.episodes):
            started = time.thread_time()
            offer = coach.recommend(person)
            decision_time = time.thread_time() - started
            behavior = env.step(coach.options[offer.intervention])[-1]["behavior"]
            started = time.thread_time()
            coach.update(person, behavior)
            yield decision_time + time.thread_time() - started


def time_steps(people):
    coach = tm.Coach("exercise", "completed", **STEP_OPTIONS)
    log = tm.simulate("exercise", tm.Population.of(people, **STEP_USERS), episodes=1).log
    for person, state, action in log[["person", "state", "action"]].to_numpy():
        started = time.thread_time()
        coach.record_outcome(coach.recommend(person, state=state).decision_id, action=action)
        yield time.thread_time() - started


def time_features(people, action_count, feature_count):
    rng, names = np.random.default_rng(0), [f"x{index}" for index in range(feature_count)]
    outcomes = {"effort": {"range": [0, 1], "reported": "same"}}
    actions = ["none", *(f"a{index}" for index in range(1, action_count))]
    coach = tm.coaching.FeatureCoach({"actions": actions, "features": names, "outcomes": outcomes})
    for person in np.arange(people).repeat(10):
        features = dict(zip(names, rng.normal(size=feature_count).tolist(), strict=True))
        started = time.thread_time()
        decision = coach.recommend(person, features=features)
        coach.record_outcome(decision.decision_id, outcomes={"effort": rng.random()})
        yield time.thread_time() - started


def measure_speed(people):
    """Print the CPU time of a decision with its outcome, early and late in a deployment."""
    timers = {
        "episodes in wall": time_episodes(people // 10),
        "steps in exercise": time_steps(people // 5),
        "2 actions, 4 features": time_features(people // 10, 2, 4),
        "14 actions, 3 features": time_features(people // 10, 14, 3),
        "14 actions, 11 features": time_features(people // 20, 14, 11),
    }
    for title, timer in timers.items():
        times = 1000 * np.fromiter(timer, float)
        first, last = (np.median(part) for part in np.array_split(times, 4)[::3])
        print(
            f"{title}: median {first:.2f} ms in the first quarter, {last:.2f} ms in the last; "
            f"99th percentile {np.percentile(times, 99):.2f} ms",
            flush=True,
        )
    for world, to, options in [("wall", "around", {}), ("exercise", "completed", STEP_OPTIONS)]:
        started = time.process_time()
        tm.Coach(world, to, **options)
        print(f"Building in {world}: {time.process_time() - started:.2f} s")


SECTIONS = {
    "episodes": measure_episode_gains,
    "steps": measure_step_gains,
    "episode-robustness": measure_episode_robustness,
    "step-robustness": measure_step_robustness,
    "speed": measure_speed,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"Any of: {', '.join(SECTIONS)}.")
    parser.add_argument("--quick", action="store_true", help="Use 400 users, not 2,000.")
    parser.add_argument("--figure", help="Save the comparison in wall here, and stop.")
    arguments = parser.parse_args()
    if arguments.figure:
        tm.plot(compare_strategies("wall", "around"), arguments.figure)
        return
    for name in arguments.sections or SECTIONS:
        SECTIONS[name](400 if arguments.quick else 2000)


if __name__ == "__main__":
    main()
