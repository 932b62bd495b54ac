"""Experiment 1 of Hämäläinen et al. (2023): accuracy against the number of earlier episodes.

The default trains three small models, and --quick only checks that the script runs. --full trains
seven on the paper's 10,000 users, in about eight minutes on one core; --effort multiplies their
updates. --meta adds MAML and Reptile, which take 32 gradient steps for each prediction, and so
hours without a GPU.
"""

from functools import partial
from pathlib import Path

import cyclopts

import traitmap as tm

PUBLISHED_ANP = {0: 0.82, 1: 0.86, 2: 0.89, 5: 0.91, 9: 0.94}  # Read from the paper's Figure 1.

# Each model's update count and batch size.
QUICK_BUDGETS = {"default": (10, 8), "anp": (5, 2)}
DEFAULT_BUDGETS = {"default": (100, 32), "anp": (300, 4), "population": (300, 4)}
FULL_BUDGETS = {
    "default": (250, 32),
    "anp": (4000, 4),
    "acnp": (750, 4),
    "np": (750, 4),
    "cnp": (750, 4),
    "transformer": (250, 4),
    "population": (1250, 4),
}
META_BUDGETS = {"reptile": (1000, 4), "maml": (2000, 4)}


def train_model(user_count, effort, checkpoint_directory, task):
    model, (updates, batch_size) = task
    budget = {"users": user_count, "updates": round(effort * updates), "batch_size": batch_size}
    return tm.surrogates.train("gridworld", model=model, checkpoint=checkpoint_directory, **budget)


def main(
    *,
    quick: bool = False,
    full: bool = False,
    meta: bool = False,
    effort: float = 1,
    out: Path = Path("figures/gridworld"),
):
    """Train the models, and score them on new users beside the shipped one."""
    if quick:
        budgets, user_count, test_user_count = QUICK_BUDGETS, 20, 4
    elif full:
        budgets, user_count, test_user_count = FULL_BUDGETS, 10_000, 1000
    else:
        budgets, user_count, test_user_count = DEFAULT_BUDGETS, 500, 100
    budgets = budgets | (META_BUDGETS if meta else {})
    job = partial(train_model, user_count, effort, out / "checkpoints")
    trained = tm.parallel.run(job, budgets.items(), label="Training")
    models = {"shipped": "gridworld", **dict(zip(budgets, trained, strict=True))}
    evaluation = tm.surrogates.evaluate(
        "gridworld", models, users=test_user_count, earlier=list(PUBLISHED_ANP), oracle=True
    )
    print(*trained, evaluation, f"Published ANP: {PUBLISHED_ANP}", sep="\n\n")
    for name, model in zip(budgets, trained, strict=True):
        best = model.best_validation
        print(f"{name}: log loss {best.log_loss:.3f} in {best.cpu_seconds:.0f} CPU s")
    tm.views.write_folder(evaluation, out)
    tm.plot(evaluation, out / "user-models-gridworld.png", published=PUBLISHED_ANP)


if __name__ == "__main__":
    cyclopts.run(main)
