"""Regret, interval coverage and map hatching of `irl` on random worlds, from simulated logs.

    python benchmarks/irl_random_worlds.py [regret] [coverage] [hatching] [--first-seed N]

The reported worlds have the seeds from 1000. Develop with `--first-seed 0`, so that no default is
chosen on them. docs/measured/rewards.md describes the worlds and the scores.
"""

import argparse
import time
from itertools import pairwise

import numpy as np
import pandas as pd

import traitmap as tm
from traitmap.inference.rewards import metrics
from traitmap.inference.rewards.domain import Domain
from traitmap.planning import undecided
from traitmap.worlds import Cell, world_from_grid

EPISODE_COUNT = 200
COVERAGE_RATIONALITIES = (1, 3)
REGRET_RATIONALITIES = (1, 5)
METHODS = {
    "maxent": {"method": "maxent"},
    # The bias-aware fit tunes its prior, so MaxEnt also gets one that suits sparse rewards.
    "maxent_narrow": {"method": "maxent", "prior_scale": 0.3},
    "bias_aware": {"method": "bias-aware"},
}
# A state is relevant if the optimal policy visits it this often per episode.
MIN_RELEVANT_OCCUPANCY = 0.2
MIN_VISITS = 5
CLEARLY_WORSE_REGRET = 0.1
MIN_FREQUENT_COUNT = 20


def build_grid(rng):
    """Return a 6 x 6 grid with a goal, two treats, two hazards and three walls, and its rewards."""
    while True:
        cells = rng.permutation(list("SGABXY###".ljust(36, "."))).reshape(6, 6)
        start, goal = (np.argwhere(cells == symbol)[0] for symbol in "SG")
        if abs(start - goal).sum() >= 4:
            break
    rewards = {
        "goal": rng.uniform(6, 14),
        **{name: rng.uniform(1, 4) for name in ("treat_a", "treat_b")},
        **{name: -rng.uniform(1, 4) for name in ("hazard_x", "hazard_y")},
    }
    legend = {
        symbol: Cell(name=name, reward=reward, terminal=reward > 0)
        for symbol, (name, reward) in zip("GABXY", rewards.items(), strict=True)
    }
    world = world_from_grid(["".join(row) for row in cells], legend, motion="scatter")
    # A hazard is also paid for staying in it, so that the truth has the form `arrival`.
    arrival = pd.Series(rewards).reindex(world.states, fill_value=0.0)
    world = world.set(horizon=20, discount=1)
    return world.with_rewards(world.build_transition_matrix() @ arrival.to_numpy()), arrival


def build_sparse_world(rng, horizon):
    """Return 8 states with 3 actions, 2 outcomes each and heavy-tailed rewards, and the rewards."""
    transitions = np.zeros((8, 3, 8))
    for state, action in np.ndindex(8, 3):
        transitions[state, action, rng.choice(8, 2, replace=False)] = rng.dirichlet([1, 1])
    rewards = rng.standard_t(3, size=(8, 3))
    world = tm.world_from_arrays(transitions, rewards, start=np.eye(8)[0], terminal=[7])
    return world.set(horizon=horizon, discount=0.9), world.compute_expected_rewards()


def draw_bias(rng, index):
    """Return the traits of a short-sighted, hyperbolic or present-biased demonstrator."""
    agent = str(rng.choice(["naive", "sophisticated"]))
    return [
        {"discount": rng.uniform(0.6, 0.9)},
        {"impatience": rng.uniform(0.3, 1.5), "agent": agent},
        {"present_bias": rng.uniform(0.3, 0.7), "agent": agent},
    ][index % 3]


def simulate_log(world, seed, episode_count=EPISODE_COUNT):
    steps = {} if world.horizon else {"steps": 15}
    return tm.simulate(world, people=1, episodes=episode_count, seed=seed, **steps).log


def generate_log_odds_contrasts(fit, world):
    """Yield the gradient of the first step's log odds between two frequently chosen actions."""
    features = fit.features.compute_state_action_features(world)
    *_, (_, scores) = Domain(world).solve_policy().iterate_scores(features)
    frequent = np.flatnonzero(fit.rewards["observations"] >= MIN_FREQUENT_COUNT)
    for first, second in pairwise(frequent):
        state = world.state_indices[first]
        if state == world.state_indices[second] and (world.horizon is None or world.start[state]):
            yield np.asarray(scores[first] - scores[second])


def score_intervals(fit, truth, rng, contrast_count=20):
    """Return a row for each reward's visible part, and for identifiable contrasts."""
    null_space = np.linalg.qr(fit.invisible.to_numpy())[0]
    projection = np.eye(len(null_space)) - null_space @ null_space.T
    errors, table = projection @ (fit.estimate.to_numpy() - truth), fit.rewards
    rows = [
        ("reward", error, standard_error)
        for error, standard_error in zip(errors, table["standard_error"], strict=True)
        if not np.isnan(standard_error)
    ]
    pairs = [rng.choice(len(truth), 2, replace=False) for _ in range(contrast_count)]
    contrasts = [("difference", projection[first] - projection[second]) for first, second in pairs]
    if fit.features.kind == "state-action":
        contrasts += [("frequent", x) for x in generate_log_odds_contrasts(fit, fit.source)]
    else:
        frequent = projection[table["observations"] >= MIN_FREQUENT_COUNT]
        contrasts += [("frequent", x) for x in np.diff(frequent, axis=0)]
    for name, contrast in contrasts:
        if abs(contrast).max() > 1e-6:
            result = fit.estimate_contrast(pd.Series(contrast.round(12), table.index))
            rows.append((name, result["estimate"] - contrast @ truth, result["standard_error"]))
    frame = pd.DataFrame(rows, columns=["contrast", "error", "standard_error"])
    return frame.assign(
        covered=frame["error"].abs() <= 1.645 * frame["standard_error"],
        finite=np.isfinite(frame["standard_error"]),
    )


def print_coverage(frames):
    table, keys = pd.concat(frames), ["worlds", "rationality", "contrast"]
    finite = table[table["finite"]].groupby(keys)
    summary = table.groupby(keys)[["covered", "finite"]].mean()
    summary["covered_if_finite"] = finite["covered"].mean()
    summary["median_standard_error"] = finite["standard_error"].median()
    summary["median_absolute_error"] = finite["error"].agg(lambda errors: errors.abs().median())
    print(summary.round(3).to_string())


def measure_coverage(seeds):
    frames = []
    for seed in seeds:
        rng = np.random.default_rng(seed)
        grid, arrival = build_grid(rng)
        cases = {
            "grid": (grid.set(discount=rng.uniform(0.7, 1)), arrival, "arrival"),
            "sparse, horizon 10": (*build_sparse_world(rng, 10), "state-action"),
            "sparse, no horizon": (*build_sparse_world(rng, None), "state-action"),
        }
        for name, (world, truth, form) in cases.items():
            for rationality in COVERAGE_RATIONALITIES:
                user = world.set(rationality=rationality)
                fit = tm.irl(user, simulate_log(user, seed), rewards=form)
                values = truth[fit.estimate.index].to_numpy() if form == "arrival" else truth
                scores = score_intervals(fit, values, rng)
                frames.append(scores.assign(worlds=name, rationality=rationality))
    print_coverage(frames)


def measure_hatching(seeds):
    """Compare the maps of the true and the fitted rewards, for short-sighted demonstrators."""
    rows = []
    for seed in seeds:
        rng = np.random.default_rng(seed)
        grid, discount = build_grid(rng)[0], rng.uniform(0.5, 0.9)
        traits = {"discount": np.linspace(0.4, 0.99, 12)[:, None], "confidence": [0.6, 0.8, 0.95]}
        for rationality in COVERAGE_RATIONALITIES:
            user = grid.set(discount=discount, rationality=rationality)
            fit = tm.irl(user, simulate_log(user, seed), rewards="arrival")
            worlds = [world.set(rationality=np.inf) for world in (user, fit.world)]
            is_wrong = np.not_equal(*(tm.solve(world, **traits).behavior for world in worlds))
            is_hatched = undecided(worlds[1], **traits)
            cells = {"wrong": is_wrong.ravel(), "hatched": is_hatched.ravel()}
            rows.append(pd.DataFrame(cells).assign(goal_reached=fit.visits["goal"] >= MIN_VISITS))
    for is_reached, cells in pd.concat(rows).groupby("goal_reached"):
        print(
            f"Goal {'' if is_reached else 'not '}reached, {len(cells) // is_wrong.size} logs: "
            f"{cells['hatched'].mean():.1%} hatched, {cells['wrong'].mean():.1%} wrong, "
            f"{(cells['wrong'] & ~cells['hatched']).mean():.1%} wrong and not hatched"
        )


def measure_regret(seeds):
    rows, frames = [], []
    for seed in seeds:
        rng = np.random.default_rng(seed)
        grid, arrival = build_grid(rng)
        bias = draw_bias(rng, seed)
        is_relevant = metrics.compute_greedy_occupancy(grid, grid)[0] >= MIN_RELEVANT_OCCUPANCY
        for rationality in REGRET_RATIONALITIES:
            world = grid.set(rationality=rationality)
            log = simulate_log(world.set(**bias), seed)
            fits = {
                name: tm.irl(world, log, rewards="arrival", **options)
                for name, options in METHODS.items()
            }
            fit = fits["bias_aware"]
            is_visited = bool((fit.visits[is_relevant] >= MIN_VISITS).all())
            regrets = {name: result.scores["regret"] for name, result in fits.items()}
            rows.append({"seed": seed, "visited": is_visited, **regrets})
            biases = f"{next(iter(bias))} fitted as {[*fit.traits.index]}"
            print(rows[-1] | {"rationality": rationality, "bias": biases}, flush=True)
            scores = score_intervals(fit, arrival[fit.estimate.index].to_numpy(), rng)
            frames.append(scores.assign(worlds="grid, fitted bias", rationality=rationality))
    for is_visited, runs in pd.DataFrame(rows).groupby("visited"):
        print(f"Relevant states {'' if is_visited else 'not '}visited: {len(runs)} logs")
        print(runs[list(METHODS)].agg(["mean", "median"]).round(4).to_string())
        for name in ("maxent", "maxent_narrow"):
            excess = runs["bias_aware"] - runs[name]
            by_world = excess.groupby(runs["seed"])
            error = np.linalg.norm(by_world.sum() - by_world.size() * excess.mean()) / len(runs)
            print(
                f"  bias-aware against {name}: ratio of means "
                f"{runs['bias_aware'].mean() / runs[name].mean():.2f}, difference "
                f"{excess.mean():.4f} ± {error:.4f}; at most half in "
                f"{(runs['bias_aware'] <= runs[name] / 2).sum()}, worse by {CLEARLY_WORSE_REGRET} "
                f"in {(excess > CLEARLY_WORSE_REGRET).sum()}, better by as much in "
                f"{(excess < -CLEARLY_WORSE_REGRET).sum()}"
            )
    print_coverage(frames)


if __name__ == "__main__":
    measures = {
        "coverage": measure_coverage,
        "hatching": measure_hatching,
        "regret": measure_regret,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(measures))
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--worlds", type=int, default=30)
    parser.add_argument("--quick", action="store_true", help="use one world")
    arguments = parser.parse_args()
    world_count = 1 if arguments.quick else arguments.worlds
    for part in arguments.parts:
        started = time.process_time()
        measures[part](range(arguments.first_seed, arguments.first_seed + world_count))
        print(f"{part}: {time.process_time() - started:.0f} CPU seconds")
