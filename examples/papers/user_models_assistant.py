"""Experiment 3 of Hämäläinen et al. (2023): an assistant that highlights entries of a menu.

This adds the paper's method, which predicts the next action, to the assistants of `traitmap
surrogate assist`. The default uses the shipped models, and --quick only checks that the script
runs. --full also trains an ANP on the paper's 1,000 users.
"""

from functools import partial
from pathlib import Path

import cyclopts
import numpy as np

import traitmap as tm


def suggest_by_next_action(model, search):
    """The paper's method: the entry that the user would pick if they could see them all."""
    user = model.new_user()
    for state, action in search.steps:
        user.observe(state, action)
    *probabilities, _quit = user.predict(search.get_full_state()).values()
    return int(np.argmax(probabilities * ~search.opened))


def main(*, quick: bool = False, full: bool = False, out: Path = Path("figures/assistant")):
    """Let each assistant help the same users, and compare their search times."""
    models = {"next action, shipped model": tm.surrogates.Surrogate.load("two-level-menu")}
    if full:
        budget = {"users": 1000, "updates": 400, "batch_size": 8}
        models["next action, ANP"] = tm.surrogates.train("two-level-menu", model="anp", **budget)
    comparison = tm.surrogates.compare_assistants(
        others={name: partial(suggest_by_next_action, model) for name, model in models.items()},
        searches=20 if quick else 10_000 if full else 250,
    )
    print(comparison)
    print("Published, on other users: none 4.774 s, ANP 2.590 s, full knowledge 2.577 s.")
    tm.plot(comparison, out / "user-models-assistant.png")


if __name__ == "__main__":
    cyclopts.run(main)
