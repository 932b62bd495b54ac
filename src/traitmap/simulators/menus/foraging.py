"""The perception, belief and policy of a person who searches a menu of eight items.

Perception and timing follow Kangasrääsiö et al. (2019). The searcher holds the exact posterior b
over the target's position, and forages. A fixation on item i has the rate of return

    rate(i) = (b(i) + 0.93 / 2 * b(unobserved neighbors of i)) / (time + travel cost * distance),

where a peripheral observation counts half because selection takes a second fixation. Quitting has
the rate 1 / quit_penalty. An action's probability is proportional to rate ** rationality.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import betainc

from traitmap.compiling import compile_kernel
from traitmap.simulators.simulator import User

ITEM_COUNT = 8
QUIT = ABOVE_MENU = ITEM_COUNT  # The last action, and the initial gaze position.
ACTIONS = (*(f"item {item + 1}" for item in range(ITEM_COUNT)), "quit")

# A menu is an (items, 2) array of these codes.
RELEVANCE, LENGTH = 0, 1
UNOBSERVED, TARGET, HIGH, MEDIUM, LOW = range(5)
MATCHES, DIFFERS = 1, 2

FOVEAL_LENGTH_PROBABILITY = 0.95
PERIPHERAL_RELEVANCE_PROBABILITY = 0.93
PERIPHERAL_LENGTH_PROBABILITY = 0.89


def _discretize_beta(a: float, b: float) -> np.ndarray:
    """Return the probability of each relevance code, for a Beta(a, b) score cut into thirds."""
    return np.array([0, 0, *np.diff(betainc(a, b, np.linspace(0, 1, 4)))[::-1]])


RELATED = _discretize_beta(3.1625, 1.2766)
UNRELATED = _discretize_beta(5.3665, 18.8826)
ABSENT = _discretize_beta(2.1422, 13.4426)


class Layouts(NamedTuple):
    """The kinds of menu that a searcher expects. `target` is a position, or QUIT if absent."""

    prior: np.ndarray
    levels: np.ndarray  # (layouts, items, codes): the probability of each relevance.
    target: np.ndarray
    quit_penalty: float  # The cost of quitting wrongly, in milliseconds.


def build_layouts(
    weighted_levels: Sequence[tuple[float, np.ndarray]], *, quit_penalty: float
) -> Layouts:
    """Return the layouts of these (prior, levels) pairs."""
    prior, levels = map(np.array, zip(*weighted_levels, strict=True))
    is_target = levels[:, :, TARGET] == 1
    return Layouts(
        prior, levels, np.where(is_target.any(axis=1), is_target.argmax(axis=1), QUIT), quit_penalty
    )


def build_relevance_levels(item: int, code: int, other_block: np.ndarray) -> np.ndarray:
    """Return a layout in which `item` has the relevance `code`, among related items in its half."""
    in_block = np.arange(ITEM_COUNT) // 4 == item // 4
    levels = np.where(in_block[:, None], RELATED, other_block)
    levels[item] = np.eye(len(RELATED))[code]
    return levels


class Searcher(NamedTuple):
    """A menu user's parameters. Times are in seconds, and `travel_cost` is per item passed."""

    recall: float
    fixation: float
    selection_delay: float
    travel_cost: float
    rationality: float

    @classmethod
    def from_user(cls, user: User) -> "Searcher":
        return cls(*(float(user[name]) for name in cls._fields))


def draw_searcher(rng: np.random.Generator) -> dict[str, float]:
    """Draw from the paper's three priors, and two that stand for its users' learned policies."""
    return Searcher(
        recall=rng.beta(3.0, 1.35),
        fixation=_draw_truncated_normal(0.3, 0.1, 0.5, rng),
        selection_delay=_draw_truncated_normal(0.3, 0.3, 1.0, rng),
        travel_cost=np.exp(rng.uniform(np.log(0.005), np.log(0.3))),
        rationality=rng.uniform(3, 15),
    )._asdict()


def _draw_truncated_normal(
    mean: float, standard_deviation: float, maximum: float, rng: np.random.Generator
) -> float:
    while not 0 <= (value := rng.normal(mean, standard_deviation)) <= maximum:
        pass
    return value


@compile_kernel(nogil=True)
def draw_index(weights: np.ndarray, rng: np.random.Generator) -> int:
    remainder = rng.random() * weights.sum()
    for index, weight in enumerate(weights):
        remainder -= weight
        if remainder < 0:
            return index
    return int(weights.argmax())


@compile_kernel(nogil=True)
def fill_menu(menu: np.ndarray, levels: np.ndarray, rng: np.random.Generator) -> None:
    """Draw the items of one layout."""
    # Without a target, no item matches the target length with probability 1/4.
    can_match = levels[:, TARGET].sum() > 0 or rng.random() < 3 / 4
    for item in range(ITEM_COUNT):
        menu[item, RELEVANCE] = draw_index(levels[item], rng)
        matches = menu[item, RELEVANCE] == TARGET or (can_match and rng.random() < 1 / 3)
        menu[item, LENGTH] = MATCHES if matches else DIFFERS


@compile_kernel(nogil=True)
def compute_target_belief(layouts: Layouts, observed: np.ndarray) -> np.ndarray:
    """Return the posterior probability that each item is the target and, last, that none is."""
    belief = np.zeros(ITEM_COUNT + 1)
    for layout, target in enumerate(layouts.target):
        relevance_likelihood, length_likelihood, no_match = 1.0, 1.0, 1.0
        for item in range(ITEM_COUNT):
            if observed[item, RELEVANCE] != UNOBSERVED:
                relevance_likelihood *= layouts.levels[layout, item, observed[item, RELEVANCE]]
            match = 1.0 if item == target else 1 / 3
            if observed[item, LENGTH] == MATCHES:
                length_likelihood, no_match = length_likelihood * match, 0.0
            elif observed[item, LENGTH] == DIFFERS:
                length_likelihood *= 1 - match
        if target == QUIT:
            length_likelihood = 3 / 4 * length_likelihood + no_match / 4
        belief[target] += layouts.prior[layout] * relevance_likelihood * length_likelihood
    return belief / belief.sum()


@compile_kernel(nogil=True)
def compute_item_policy(
    user: Searcher, layouts: Layouts, observed: np.ndarray, gaze: int, lapse: float
) -> np.ndarray:
    """Return each action's probability. With probability `lapse` the action is uniform instead."""
    belief = compute_target_belief(layouts, observed)
    # If the first fixation recalls the whole menu, peripheral observations add nothing.
    peripheral_weight = (
        PERIPHERAL_RELEVANCE_PROBABILITY / 2 * (1 - user.recall if gaze == ABOVE_MENU else 1.0)
    )
    rate = np.full(ITEM_COUNT + 1, 1 / layouts.quit_penalty)
    for item in range(ITEM_COUNT):
        gain = belief[item]
        for neighbor in (item - 1, item + 1):
            if 0 <= neighbor < ITEM_COUNT and observed[neighbor, RELEVANCE] == UNOBSERVED:
                gain += peripheral_weight * belief[neighbor]
        rate[item] = gain / compute_fixation_cost(user, gaze, item)
    return (1 - lapse) * apply_luce_rule(rate, user.rationality) + lapse / len(rate)


@compile_kernel(nogil=True)
def apply_luce_rule(rate: np.ndarray, rationality: float) -> np.ndarray:
    weights = (rate / rate.max()) ** rationality
    return weights / weights.sum()


@compile_kernel(nogil=True)
def compute_fixation_time(user: Searcher, gaze: int, item: int) -> float:
    """Return the milliseconds of a saccade and a fixation. Items lie 0.75 degrees apart."""
    return np.floor(37 + 2.7 * 0.75 * _compute_distance(gaze, item)) + np.floor(
        1000 * user.fixation
    )


@compile_kernel(nogil=True)
def compute_fixation_cost(user: Searcher, gaze: int, item: int) -> float:
    return compute_fixation_time(user, gaze, item) + 1000 * user.travel_cost * _compute_distance(
        gaze, item
    )


@compile_kernel(nogil=True)
def _compute_distance(gaze: int, item: int) -> int:
    return abs(item - (-1 if gaze == ABOVE_MENU else gaze))


@compile_kernel(nogil=True)
def fixate_item(
    menu: np.ndarray, observed: np.ndarray, item: int, recall: float, rng: np.random.Generator
) -> None:
    """Add to `observed` what a fixation reveals: with probability `recall`, everything."""
    recalled = rng.random() < recall
    for other in range(ITEM_COUNT):
        is_adjacent = abs(other - item) == 1
        if (
            recalled
            or other == item
            or (is_adjacent and rng.random() < PERIPHERAL_RELEVANCE_PROBABILITY)
        ):
            observed[other, RELEVANCE] = menu[other, RELEVANCE]
        length_probability = (
            FOVEAL_LENGTH_PROBABILITY
            if other == item
            else PERIPHERAL_LENGTH_PROBABILITY * is_adjacent
        )
        if recalled or rng.random() < length_probability:
            observed[other, LENGTH] = menu[other, LENGTH]
