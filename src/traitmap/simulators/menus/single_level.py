"""People who search for one item in a drop-down menu."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from traitmap.compiling import compile_kernel
from traitmap.errors import InputError
from traitmap.simulators.menus.foraging import (
    ABOVE_MENU,
    ABSENT,
    ACTIONS,
    ITEM_COUNT,
    QUIT,
    TARGET,
    UNRELATED,
    Layouts,
    Searcher,
    build_layouts,
    build_relevance_levels,
    compute_fixation_time,
    compute_item_policy,
    draw_index,
    draw_searcher,
    fill_menu,
    fixate_item,
)
from traitmap.simulators.simulator import Simulator, Step, User

MAX_ACTION_COUNT = 20
MISSPECIFIED_LAPSE = 0.4
GAZE_INDEX = 2 * ITEM_COUNT  # In a state, the gaze follows two entries per item.

MENUS = build_layouts(
    [
        *(
            (0.9 / ITEM_COUNT, build_relevance_levels(item, TARGET, UNRELATED))
            for item in range(ITEM_COUNT)
        ),
        (0.1, np.tile(ABSENT, (ITEM_COUNT, 1))),
    ],
    quit_penalty=20_000.0,
)


class MenuSearch(Simulator):
    """Searchers who meet a new menu in every episode, one time in ten without their target.

    A state holds each item's relevance (0 unseen, 1 target, 2 high, 3 medium, 4 low) and length
    (0 unseen, 1 matches, 2 differs), then the gaze (0 to 7, or 8 above the menu).

    Args:
        durations: Add the seconds that the previous action took to each state.
        misspecified: The proportion of users who replace 40% of their actions by random ones.

    Raises:
        InputError: `misspecified` is not between 0 and 1.
    """

    actions = ACTIONS
    first_scored_step = 1

    def __init__(self, *, durations: bool = False, misspecified: float = 0.0) -> None:
        if isinstance(misspecified, str) or not 0 <= misspecified <= 1:
            raise InputError(f"misspecified is {misspecified}. Give a proportion from 0 to 1.")
        self.misspecified, durations = misspecified, bool(durations)
        self.name = (
            "menu" + "-timed" * durations + f"-misspecified-{misspecified:g}" * (misspecified > 0)
        )
        item_features = [
            f"{kind}_{item + 1}" for item in range(ITEM_COUNT) for kind in ("relevance", "length")
        ]
        self.features = [*item_features, "gaze", *["duration"] * durations]

    def draw_user(self, rng: np.random.Generator) -> User:
        user = draw_searcher(rng)
        if self.misspecified:
            user["noise"] = MISSPECIFIED_LAPSE * (rng.random() < self.misspecified)
        return user

    def run_episode(self, user: User, rng: np.random.Generator) -> Iterable[Step]:
        lapse = float(user.get("noise", 0))
        states, actions = _run_search(Searcher.from_user(user), MENUS, lapse, rng)
        return zip(states[:, : len(self.features)], [ACTIONS[a] for a in actions], strict=True)

    def oracle(self, user: User, episode: pd.DataFrame, rng: np.random.Generator) -> np.ndarray:
        searcher, lapse = Searcher.from_user(user), float(user.get("noise", 0))
        return np.array(
            [
                compute_item_policy(
                    searcher, MENUS, row[:GAZE_INDEX].reshape(ITEM_COUNT, 2), row[GAZE_INDEX], lapse
                )
                for row in np.ascontiguousarray(episode[self.features], dtype=np.int64)
            ]
        )


@compile_kernel(nogil=True)
def _run_search(
    user: Searcher, menus: Layouts, lapse: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    layout = draw_index(menus.prior, rng)
    menu, observed = np.zeros((ITEM_COUNT, 2), np.int64), np.zeros((ITEM_COUNT, 2), np.int64)
    fill_menu(menu, menus.levels[layout], rng)
    states = np.zeros((MAX_ACTION_COUNT, GAZE_INDEX + 2), np.float32)
    actions = np.zeros(MAX_ACTION_COUNT, np.int64)
    gaze, elapsed_ms = np.int64(ABOVE_MENU), 0.0
    for step in range(MAX_ACTION_COUNT):
        for entry, code in enumerate(observed.ravel()):
            states[step, entry] = code
        states[step, GAZE_INDEX], states[step, GAZE_INDEX + 1] = gaze, elapsed_ms / 1000
        action = actions[step] = draw_index(
            compute_item_policy(user, menus, observed, gaze, lapse), rng
        )
        if action == QUIT or action == menus.target[layout]:
            break
        fixate_item(menu, observed, action, user.recall * (step == 0), rng)
        gaze, elapsed_ms = action, compute_fixation_time(user, gaze, action)
    return states[: step + 1], actions[: step + 1]
