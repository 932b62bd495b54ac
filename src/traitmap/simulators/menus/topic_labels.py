"""Training data for an assistant: steps in the two-level menu, labeled with the topic sought."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from traitmap.simulators.menus.foraging import ITEM_COUNT, draw_searcher
from traitmap.simulators.menus.step_table import STEP_COLUMNS
from traitmap.simulators.menus.two_level import Search
from traitmap.simulators.simulator import Simulator, Step, User


class TopicLabeledMenu(Simulator):
    """A state is a row of `Search.tabulate_steps`, and its action is the topic sought.

    An assistant acts only after a wrong sub-menu. So searches without one are redrawn, and the last
    row, which opens the right one, is omitted. Highlights are random, at a rate that varies
    between searches. They are independent of the topic, so the learned posterior holds under any
    assistant that reads only these rows.
    """

    name = "two-level-menu"
    assumptions = "The model predicts the topic sought, not the next action."
    actions = tuple(f"topic {topic + 1}" for topic in range(ITEM_COUNT))
    features = STEP_COLUMNS
    episodes = 1

    def draw_user(self, rng: np.random.Generator) -> User:
        return {"topic": float(rng.integers(1, ITEM_COUNT + 1))}

    def run_episode(self, user: User, rng: np.random.Generator) -> Iterable[Step]:
        highlight_rate, priorities = rng.random(), rng.random(ITEM_COUNT)

        def suggest_randomly(search: Search) -> int | None:
            # The fixed priorities repeat an ignored highlight, as assistants do.
            entry = int(np.argmax((priorities + rng.random(ITEM_COUNT) / 2) * ~search.opened))
            return entry if entry != search.gaze and rng.random() < highlight_rate else None

        while True:
            search = Search({**user, **draw_searcher(rng)}, rng).run(suggest_randomly)
            if search.opened.any():
                label = self.actions[int(user["topic"]) - 1]
                return ((row, label) for row in search.tabulate_steps()[:-1])
