"""The experiment of "Effect of Demonstrations with Temporal Biases on Learning Rewards using
Inverse Reinforcement Learning" (Zatezalo, Cavalcante Siebert and Caregnato Neto), in simulation.

Usage: python examples/papers/temporal_biases.py [SEEDS] [FIGURE] [--quick]

The poster gives neither its grid's rewards nor its formula for similarity, so its results cannot
be reproduced. This is its design on a new grid, with a bias-aware fit beside its MaxEnt.
The grid is an illustration; benchmarks/irl_random_worlds.py compares the methods on random worlds.
"""

import argparse

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import traitmap as tm
from traitmap.inference.rewards import trajectory_similarity

WORLD = tm.load_world("temptation_grid", rationality=5)
DEMONSTRATORS = {
    "unbiased": {},
    "short-sighted": {"discount": 0.7},
    "naive": {"impatience": 1, "agent": "naive"},
    "sophisticated": {"impatience": 1, "agent": "sophisticated"},
}
METHODS = {
    "maxent": {"method": "maxent"},
    # The bias-aware fit tunes its prior, so MaxEnt also gets one that suits these sparse rewards.
    "maxent, narrow prior": {"method": "maxent", "prior_scale": 0.3},
    "bias-aware": {"method": "bias-aware"},
}
EPISODE_COUNT, QUICK_EPISODE_COUNT = 200, 20


def run_study(name, seed, episode_count):
    """Yield each method's scores and rewards, from one simulated log."""
    demonstrator = WORLD.set(**DEMONSTRATORS[name])
    log = tm.simulate(demonstrator, people=1, episodes=episode_count, seed=seed).log
    for method, options in METHODS.items():
        fit = tm.irl(WORLD, log, rewards="arrival", seed=seed, **options)
        learner = fit.world.set(discount=1, present_bias=1, impatience=0)
        scores = {
            **fit.scores,
            "like_demonstrator": trajectory_similarity(learner, demonstrator),
            "like_unbiased": trajectory_similarity(learner, WORLD),
        }
        yield (name, method), scores, fit.estimate


def draw_rewards(rewards, path):
    """Draw the true reward beside each method's mean estimate, all on one scale."""
    truth = pd.Series(0.0, WORLD.states)
    truth[["goal", "treat"]] = WORLD.parameters["goal_reward"], WORLD.parameters["treat_reward"]
    figure = Figure(figsize=(10, 6.2), layout="constrained")
    names = rewards.index.unique("demonstrator")
    layout = [["true reward", *(f"{name}\n{method}" for name in names)] for method in METHODS]
    panels = figure.subplot_mosaic(layout)
    estimates = {f"{name}\n{method}": row for (name, method), row in rewards.iterrows()}
    for title, values in {"true reward": truth, **estimates}.items():
        axes, cells = panels[title], values[list(WORLD.states)].to_numpy().reshape(6, 6)
        image = axes.imshow(cells, cmap="RdBu", vmin=-truth.max(), vmax=truth.max())
        for state in ("goal", "treat"):
            row, column = WORLD.positions[WORLD.get_state_index(state)]
            color = "white" if values[state] > truth.max() / 2 else "black"
            axes.text(
                column, row, f"{values[state]:.1f}", ha="center", va="center", color=color, size=8
            )
        axes.text(*WORLD.positions[WORLD.start_state][::-1], "S", ha="center", va="center")
        axes.set(xticks=[], yticks=[])
        axes.set_title(title, size=10)
    figure.colorbar(image, ax=list(panels.values()), label="Reward on arrival", shrink=0.7)
    figure.savefig(path, dpi=100)


def main(names, seed_count, episode_count, path):
    for name in names:
        user = WORLD.set(**DEMONSTRATORS[name])
        goal = float(tm.solve(user, rationality=np.inf).endings.sel(ending="goal"))
        similarity = trajectory_similarity(user, user)
        print(f"{name}: without noise {goal:.0%} reach the goal; self-similarity {similarity:.2f}")
    runs = [
        run
        for name in names
        for seed in range(seed_count)
        for run in run_study(name, seed, episode_count)
    ]
    keys, scores, rewards = zip(*runs, strict=True)
    index = pd.MultiIndex.from_tuples(keys, names=["demonstrator", "method"])
    scores, rewards = (
        pd.DataFrame(list(rows), index).groupby(level=[0, 1], sort=False)
        for rows in (scores, rewards)
    )
    table = scores.mean().assign(regret_error=scores["regret"].sem())
    print(table.round(4).to_string())
    regret = table["regret"].unstack(sort=False).drop("unbiased", errors="ignore")
    for name, ratio in (regret.pop("bias-aware") / regret.min(axis=1)).items():
        print(f"{name}: bias-aware regret is {ratio:.2f} of the better MaxEnt's")
    draw_rewards(rewards.mean(), path)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seeds", nargs="?", type=int, default=12)
    parser.add_argument("figure", nargs="?", default="temporal_biases.png")
    parser.add_argument("--quick", action="store_true", help="fit one short log")
    arguments = parser.parse_args()
    if arguments.quick:
        main(["short-sighted"], 1, QUICK_EPISODE_COUNT, arguments.figure)
    else:
        main(list(DEMONSTRATORS), arguments.seeds, EPISODE_COUNT, arguments.figure)
