"""People who search eight sub-menus under a main menu, perhaps with an assistant's help.

Eight topics lie on a ring, and their relevance falls with the distance from the topic sought.
Each entry of the main menu holds two topics, and its label is their mean relevance. The target is
in one of the two entries with the topic sought. Users see labels, and assistants see topics.

In the main menu, users forage as they do among items. They weigh opening the entry under their
gaze against moving to a likelier one, or scanning unseen entries for one with a high label.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from traitmap.compiling import compile_kernel
from traitmap.errors import InputError
from traitmap.simulators.menus.foraging import (
    ABOVE_MENU,
    ABSENT,
    ACTIONS,
    HIGH,
    ITEM_COUNT,
    LENGTH,
    LOW,
    MEDIUM,
    QUIT,
    RELATED,
    RELEVANCE,
    TARGET,
    UNOBSERVED,
    UNRELATED,
    Layouts,
    Searcher,
    apply_luce_rule,
    build_layouts,
    build_relevance_levels,
    compute_fixation_cost,
    compute_fixation_time,
    compute_item_policy,
    draw_index,
    draw_searcher,
    fill_menu,
    fixate_item,
)
from traitmap.simulators.menus.step_table import NO_HIGHLIGHT, build_step_rows
from traitmap.simulators.simulator import Simulator, Step, User

MAIN_MENU = ITEM_COUNT  # The main menu's index, after the sub-menus.
MAX_ACTION_COUNT = 50
FIXATIONS_PER_SUBMENU = 3
_STATE_SIZE = 2 * ITEM_COUNT + 1
RELEVANCE_BY_OFFSET = np.array([HIGH, MEDIUM, MEDIUM, LOW, LOW, LOW, MEDIUM, MEDIUM])


def _compute_label_probabilities(first_levels: np.ndarray) -> np.ndarray:
    """Return each label's probability, for an entry with one of `first_levels` and any other."""
    means = np.add.outer(first_levels, RELEVANCE_BY_OFFSET).ravel() / 2
    labels = np.r_[np.floor(means), np.ceil(means)].astype(int)
    return np.bincount(labels, minlength=5) / labels.size


_P_LABEL_IF_TARGET = _compute_label_probabilities(RELEVANCE_BY_OFFSET[:1])
_P_LABEL = _compute_label_probabilities(RELEVANCE_BY_OFFSET)
_P_LABEL_IF_OTHER = (ITEM_COUNT * _P_LABEL - _P_LABEL_IF_TARGET) / (ITEM_COUNT - 1)

# How much each code raises the odds that an entry is the right one. Users trust a highlight, and
# return to low or opened entries only as a last resort.
_LIKELIHOOD_RATIOS = np.array(
    [1, 100, *(_P_LABEL_IF_TARGET[HIGH:LOW] / _P_LABEL_IF_OTHER[HIGH:LOW]), 0.001]
)

# How often a sub-menu holds the target while the paper's users learn.
_P_TARGET_PRESENT = 2 / 3 + 1 / 3 / ITEM_COUNT
_SUBMENU_LAYOUTS = {
    (label, code, item): (
        probability * labels[label] / ITEM_COUNT,
        build_relevance_levels(item, code, other_block),
    )
    for code, probability, labels in [
        (TARGET, _P_TARGET_PRESENT, _P_LABEL_IF_TARGET),
        (LOW, 1 - _P_TARGET_PRESENT, _P_LABEL_IF_OTHER),
    ]
    for label, other_block in [(HIGH, RELATED), (MEDIUM, UNRELATED)]
    for item in range(ITEM_COUNT)
}
_UNRELATED_LAYOUT = (
    (1 - _P_TARGET_PRESENT) * _P_LABEL_IF_OTHER[LOW],
    np.tile(ABSENT, (ITEM_COUNT, 1)),
)
SUBMENUS = build_layouts([*_SUBMENU_LAYOUTS.values(), _UNRELATED_LAYOUT], quit_penalty=110_000.0)


def compute_topic_levels(topics: np.ndarray) -> np.ndarray:
    """Return the relevance of `topics` for each topic that may be sought: (sought, entries, 2)."""
    return RELEVANCE_BY_OFFSET[(topics - np.arange(1, ITEM_COUNT + 1)[:, None, None]) % ITEM_COUNT]


def weigh_target_entries(topics: np.ndarray, opened: np.ndarray) -> np.ndarray:
    """Return the joint weight of each (topic sought, entry of the target), given `opened`."""
    match_counts = (compute_topic_levels(topics) == HIGH).sum(axis=2)
    return match_counts * np.where(opened, _LIKELIHOOD_RATIOS[LOW], 1)


class _SearchState(NamedTuple):
    """A search in progress. The first three are indexed by menu, with the main menu last."""

    menus: np.ndarray
    observed: np.ndarray
    gaze: np.ndarray
    topics: np.ndarray
    length_codes: np.ndarray  # How an assistant sees lengths: two codes may be swapped.


class Search:
    """One user's search of one two-level menu.

    Args:
        user: What `TwoLevelMenu.draw_user` returned.
        rng: Draws the menu and the user's actions.

    Attributes:
        steps: The (state, action) pairs so far, as an assistant sees them.
        topics: The two topics of each entry, numbered from 1.
        opened: Whether each entry has been opened and left.
        highlights: Each highlighted entry, by the index of the step that followed it.
        seconds: The time spent so far.
        found: Whether the user has selected the target.
        target: The entry that holds the target, for assistants with full knowledge.
    """

    def __init__(self, user: User, rng: np.random.Generator) -> None:
        topics = rng.permuted(np.tile(np.arange(1, ITEM_COUNT + 1), (2, 1)), axis=1).T.copy()
        levels = RELEVANCE_BY_OFFSET[(topics - int(user["topic"])) % ITEM_COUNT]
        labels = (levels.sum(axis=1) + rng.integers(2, size=ITEM_COUNT)) // 2
        self.target = int(np.nonzero(levels == HIGH)[0][rng.integers(2)])
        menus = np.ones((ITEM_COUNT + 1, ITEM_COUNT, 2), np.int64)
        menus[MAIN_MENU, :, RELEVANCE] = labels
        codes = np.where(np.arange(ITEM_COUNT) == self.target, TARGET, LOW)
        items = rng.integers(ITEM_COUNT, size=ITEM_COUNT)
        keys = zip(labels.tolist(), codes.tolist(), items.tolist(), strict=True)
        submenu_levels = [_SUBMENU_LAYOUTS.get(key, _UNRELATED_LAYOUT)[1] for key in keys]
        _fill_submenus(menus, np.array(submenu_levels), rng)
        length_codes = np.array([[0, 1, 2], [0, 2, 1]][rng.integers(2)])
        gaze = np.full(ITEM_COUNT + 1, ABOVE_MENU)
        self._state = _SearchState(menus, np.zeros_like(menus), gaze, topics, length_codes)
        self._user, self._rng, self._menu_index = Searcher.from_user(user), rng, MAIN_MENU
        self._labels = labels
        self.steps: list[Step] = []
        self.topics, self.opened = topics, np.zeros(ITEM_COUNT, bool)
        self.highlights: dict[int, int] = {}
        self.seconds, self.found = 0.0, False

    @property
    def gaze(self) -> int:
        """The entry of the main menu that the user fixated last, or 8 before the first."""
        return int(self._state.gaze[MAIN_MENU])

    def tabulate_steps(self) -> np.ndarray:
        """Tabulate the steps so far, without the labels, the target or the user's parameters.

        Returns:
            One row of integers for each step in the main menu, as `StepTable` describes.
        """
        states = np.array([state for state, _ in self.steps], np.float32).reshape(-1, _STATE_SIZE)
        moves = np.array([ACTIONS.index(action) for _, action in self.steps], np.int64)
        highlights = [self.highlights.get(step, NO_HIGHLIGHT) for step in range(len(moves))]
        return build_step_rows(states, moves, np.array(highlights, np.int64), self.topics.ravel())

    def get_full_state(self) -> np.ndarray:
        """Describe the whole main menu.

        Returns:
            The state that the user would have after observing every entry.
        """
        return np.append(self.topics, self._state.gaze[MAIN_MENU]).astype(np.float32)

    def run(self, assistant: Assistant | None = None) -> Search:
        """Search to the end.

        Args:
            assistant: Called with this search before each action in the main menu, once the user
                has left a sub-menu. It returns an entry from 0 to 7 to highlight, or None.

        Returns:
            This search.

        Raises:
            InputError: `assistant` returned something else.
        """
        while not self.found and len(self.steps) < MAX_ACTION_COUNT:
            is_assisted = (
                assistant is not None and self._menu_index == MAIN_MENU and self.opened.any()
            )
            if assistant and is_assisted and (entry := assistant(self)) is not None:
                self._highlight_entry(entry)
            max_action_count = 1 if is_assisted else MAX_ACTION_COUNT - len(self.steps)
            states, actions, self._menu_index, elapsed_ms, self.found = _advance_search(
                self._user, SUBMENUS, self._state, self._menu_index, max_action_count, self._rng
            )
            self.steps += zip(states, [ACTIONS[action] for action in actions], strict=True)
            self.seconds += elapsed_ms / 1000
            if actions[-1] == QUIT:
                self.opened[self._state.gaze[MAIN_MENU]] = True
        return self

    def compute_target_posterior(self) -> np.ndarray:
        """Infer the target's entry exactly from the labels that the user observed.

        Actions depend on the topic only through these labels, so no assistant can know more.

        Returns:
            The probability that each entry holds the target.
        """
        levels = compute_topic_levels(self.topics)
        likelihoods = (1 - abs(levels.mean(axis=2) - self._labels)).clip(min=0)
        observed = self._state.observed[MAIN_MENU, :, RELEVANCE] != UNOBSERVED
        weights = likelihoods[:, observed].prod(axis=1) @ weigh_target_entries(
            self.topics, self.opened
        )
        return weights / weights.sum()

    def _highlight_entry(self, entry: int) -> None:
        """Draw the gaze to an entry, which then looks one level more relevant."""
        if entry not in range(ITEM_COUNT):
            raise InputError(f"An assistant suggested {entry!r}. Name an entry from 0 to 7.")
        menus, observed, gaze, *_ = self._state
        menus[MAIN_MENU, entry, RELEVANCE] = max(TARGET, menus[MAIN_MENU, entry, RELEVANCE] - 1)
        fixate_item(menus[MAIN_MENU], observed[MAIN_MENU], int(entry), 0.0, self._rng)
        self.seconds += compute_fixation_time(self._user, gaze[MAIN_MENU], int(entry)) / 1000
        gaze[MAIN_MENU] = self.highlights[len(self.steps)] = int(entry)


Assistant = Callable[[Search], int | None]


class TwoLevelMenu(Simulator):
    """Menu searchers with a `topic` that they seek, as an assistant sees them.

    A state holds eight pairs, then the gaze. In the main menu a pair is an entry's two topics; in
    a sub-menu it is an item's topic and length. Zero means that the user has not seen it.

    Args:
        assisted: The proportion of episodes with random suggestions, which teach a model that a
            highlight moves the gaze.

    Raises:
        InputError: `assisted` is not between 0 and 1.
    """

    actions = ACTIONS
    features = (
        *(f"{half}_{item + 1}" for item in range(ITEM_COUNT) for half in ("first", "second")),
        "gaze",
    )
    episodes = 1
    first_scored_step = 1

    def __init__(self, *, assisted: float = 0.5) -> None:
        if isinstance(assisted, str) or not 0 <= assisted <= 1:
            raise InputError(f"assisted is {assisted}. Give a proportion from 0 to 1.")
        self.assisted = assisted
        self.name = "two-level-menu" + f"-assisted-{assisted:g}" * (assisted != 0.5)

    def draw_user(self, rng: np.random.Generator) -> User:
        return {"topic": float(rng.integers(1, ITEM_COUNT + 1)), **draw_searcher(rng)}

    def run_episode(self, user: User, rng: np.random.Generator) -> Iterable[Step]:
        def suggest_randomly(search: Search) -> int:
            return int(np.argmax(rng.random(ITEM_COUNT) * ~search.opened))

        return (
            Search(user, rng).run(suggest_randomly if rng.random() < self.assisted else None).steps
        )


@compile_kernel(nogil=True)
def _fill_submenus(menus: np.ndarray, levels: np.ndarray, rng: np.random.Generator) -> None:
    for entry in range(ITEM_COUNT):
        fill_menu(menus[entry], levels[entry], rng)


@compile_kernel(nogil=True)
def _advance_search(
    user: Searcher,
    submenus: Layouts,
    search_state: _SearchState,
    menu_index: int,
    max_action_count: int,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray, int, float, bool]:
    """Return the states, the actions, the final menu's index, the milliseconds, and success."""
    states, actions = (
        np.zeros((max_action_count, _STATE_SIZE), np.float32),
        np.zeros(max_action_count, np.int64),
    )
    delay, elapsed_ms, found = np.floor(1000 * user.selection_delay), 0.0, False
    for step in range(max_action_count):
        _write_observation(search_state, menu_index, states[step])
        menu, observed, gaze = (
            search_state.menus[menu_index],
            search_state.observed[menu_index],
            search_state.gaze[menu_index],
        )
        if menu_index == MAIN_MENU:
            # A contiguous copy has the signature of the Bayes filter's calls.
            policy = compute_entry_policy(user, observed[:, RELEVANCE].copy(), gaze)
        else:
            policy = compute_item_policy(user, submenus, observed, gaze, 0.0)
        action = actions[step] = draw_index(policy, rng)
        if action == QUIT:
            search_state.menus[MAIN_MENU, menu_index, RELEVANCE] = search_state.observed[
                MAIN_MENU, menu_index, RELEVANCE
            ] = LOW
            menu_index, elapsed_ms = MAIN_MENU, elapsed_ms + delay
            break
        if menu_index == MAIN_MENU and action == gaze:
            menu_index, elapsed_ms = action, elapsed_ms + delay
            continue
        fixate_item(
            menu,
            observed,
            action,
            user.recall * (menu_index != MAIN_MENU and gaze == ABOVE_MENU),
            rng,
        )
        search_state.gaze[menu_index] = action
        found = menu_index != MAIN_MENU and menu[action, RELEVANCE] == TARGET
        elapsed_ms += compute_fixation_time(user, gaze, action) + delay * found
        if found:
            break
    return states[: step + 1], actions[: step + 1], menu_index, elapsed_ms, found


@compile_kernel(nogil=True)
def compute_entry_policy(user: Searcher, labels: np.ndarray, gaze: int) -> np.ndarray:
    """Return the probability of choosing each entry, given the observed `labels`."""
    visit_cost = 2000 * user.selection_delay + FIXATIONS_PER_SUBMENU * compute_fixation_time(
        user, gaze, gaze % ITEM_COUNT
    )
    current_odds = 0.0 if gaze == ABOVE_MENU else _LIKELIHOOD_RATIOS[labels[gaze]]
    rate = np.zeros(ITEM_COUNT)
    for entry in range(ITEM_COUNT):
        move_cost = compute_fixation_cost(user, gaze, entry)
        if entry == gaze:
            rate[entry] = current_odds / visit_cost
            continue
        if _LIKELIHOOD_RATIOS[labels[entry]] > current_odds:
            rate[entry] = _LIKELIHOOD_RATIOS[labels[entry]] / (move_cost + visit_cost)
        unobserved_count = (labels[max(entry - 1, 0) : entry + 2] == UNOBSERVED).sum()
        scan_rate = (
            unobserved_count
            * _P_LABEL_IF_TARGET[HIGH]
            / (move_cost + unobserved_count * _P_LABEL[HIGH] * visit_cost)
        )
        rate[entry] = max(rate[entry], scan_rate)
    return apply_luce_rule(rate, user.rationality)


@compile_kernel(nogil=True)
def _write_observation(search_state: _SearchState, menu_index: int, state: np.ndarray) -> None:
    for item in range(ITEM_COUNT):
        visible = search_state.observed[menu_index, item, RELEVANCE] != UNOBSERVED
        if menu_index == MAIN_MENU:
            state[2 * item] = visible * search_state.topics[item, 0]
            state[2 * item + 1] = visible * search_state.topics[item, 1]
        else:
            state[2 * item] = visible * search_state.topics[menu_index, item // 4]
            state[2 * item + 1] = search_state.length_codes[
                search_state.observed[menu_index, item, LENGTH]
            ]
    state[-1] = search_state.gaze[menu_index]
