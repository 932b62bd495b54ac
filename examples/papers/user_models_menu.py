"""Experiment 2 of Hämäläinen et al. (2023): menu search, also with a misspecified simulator.

Our searchers are foragers and the paper's are Q-learners, so the two sets of scores describe
different populations. Models learn from the paper's 1,000 users. --full takes about two
minutes on one core; --effort multiplies the updates, and --meta adds MAML and Reptile. --quick only
checks that the script runs.
"""

from functools import partial
from pathlib import Path

import cyclopts

import traitmap as tm

EARLIER_EPISODE_COUNTS = [0, 1, 2, 5, 9]
PUBLISHED_ANP = [0.937, 0.953, 0.954, 0.955, 0.955]
PADDED_STEPS = 4

# Each table row's model, its updates of 8 users, and the proportion of misspecified users.
QUICK_TASKS = {"default": ("default", 10, 0), "anp, 100%": ("anp", 5, 1)}
DEFAULT_TASKS = {
    "default": ("default", 200, 0),
    "anp": ("anp", 200, 0),
    "anp, 100%": ("anp", 200, 1),
}
FULL_TASKS = {
    **{model: (model, 400, 0) for model in ("default", "anp", "acnp", "np", "cnp", "population")},
    "transformer": ("transformer", 200, 0),
    **{f"anp, {proportion:.0%}": ("anp", 400, proportion) for proportion in (0.25, 0.5, 0.75, 1)},
}
META_TASKS = {"reptile": ("reptile", 500, 0), "maml": ("maml", 1000, 0)}


def train_model(user_count, effort, task):
    model, updates, proportion = task
    budget = {"users": user_count, "updates": round(effort * updates), "batch_size": 8}
    return tm.surrogates.train(
        tm.simulators.MenuSearch(misspecified=proportion), model=model, **budget
    )


def compute_padded_scores(evaluation):
    """Return the paper's score: steps 1 to 4 of each episode, with padding counted as correct."""
    steps = evaluation.steps[evaluation.steps["step"] <= PADDED_STEPS]
    errors = 1 - steps.set_index(["model", "earlier_episodes"])["true_action_probability"]
    totals = errors.groupby(level=[0, 1], observed=True).sum().unstack()
    return 1 - totals / (PADDED_STEPS * evaluation.users)


def main(
    *,
    quick: bool = False,
    full: bool = False,
    meta: bool = False,
    effort: float = 1,
    out: Path = Path("figures/menu"),
):
    """Train the models, and score them on new users who make no random moves."""
    if quick:
        tasks, user_count, test_user_count = QUICK_TASKS, 40, 20
    elif full:
        tasks, user_count, test_user_count = FULL_TASKS, 1000, 1000
    else:
        tasks, user_count, test_user_count = DEFAULT_TASKS, 1000, 200
    tasks = tasks | (META_TASKS if meta else {})
    trained = tm.parallel.run(
        partial(train_model, user_count, effort), tasks.values(), label="Training"
    )
    models = {"shipped": "menu", **dict(zip(tasks, trained, strict=True))}
    evaluation = tm.surrogates.evaluate(
        "menu", models, users=test_user_count, earlier=EARLIER_EPISODE_COUNTS, oracle=True
    )
    print(*trained, evaluation, "With padding counted, as in the paper:", sep="\n\n")
    print(compute_padded_scores(evaluation).round(3).to_string())
    print(f"Published ANP, on other users: {PUBLISHED_ANP}")
    tm.views.write_folder(evaluation, out)
    tm.plot(evaluation, out / "user-models-menu.png")


if __name__ == "__main__":
    cyclopts.run(main)
