"""The worlds of "Discovering User Types" (Ankile et al., 2023).

Two conventions reproduce the paper's maps: a reward is paid only for an intended arrival, never
for a slip, and a user can quit for a value of 0, in a grid by stepping off it.

Each public function has the name of its world, and its docstring is the world's description.
"""

from functools import partial
from typing import Any

from traitmap.worlds.behaviors import Rule
from traitmap.worlds.built_in.builders import world_builder
from traitmap.worlds.data import Outcome
from traitmap.worlds.sources.grid import QUIT, Cell, world_from_grid
from traitmap.worlds.sources.transitions import Transition, world_from_transitions
from traitmap.worlds.world import World

_build_grid = partial(world_from_grid, off_grid="quit", pay_slips=False)
_GOAL = Cell(name="goal", reward="goal_reward", terminal=True)
_QUIT_OUTCOMES = [Outcome(QUIT)]

_CAFE_DRAWING = """
    ####V###
    ####.###
    ###.....
    ###.###.
    ###.###.
    ##D.###.
    ###.###.
    ###.###.
    ###.....
    ###.##N#
    D...####
    ###.####
    ###S####
"""


@world_builder(height=2, width=2)
def big_small(height: int = 7, width: int = 7) -> World:
    """A small prize nearby, or a big one farther off."""
    return _build_grid(
        ["S" + "." * (width - 1), *["." * width] * (height - 2), "s" + "." * (width - 2) + "B"],
        {
            "s": Cell(name="small", reward="big_reward * small_fraction", terminal=True),
            "B": Cell(name="big", reward="big_reward", terminal=True),
        },
        parameters={"big_reward": 100, "small_fraction": 0.2},
        behaviors={"small": Rule(ends_in="small"), "big": Rule(ends_in="big")},
    )


@world_builder(height=2, width=3)
def wall(height: int = 2, width: int = 5) -> World:
    """A short, costly way through a wall, or a long, free way around it."""
    wall_row = "W" * (width - 2)
    return _build_grid(
        [f"S{wall_row}G", *[f".{wall_row}."] * (height - 2), "." * width],
        {"W": Cell(name="wall", reward="wall_reward"), "G": _GOAL},
        parameters={"goal_reward": 250, "wall_reward": -10},
        behaviors={
            "through": Rule(ends_in="goal", visits="wall"),
            "around": Rule(ends_in="goal"),
        },
    )


@world_builder(height=3, width=3)
def cliff(height: int = 5, width: int = 10) -> World:
    """A short, dangerous walk along a cliff, or a long, safe one."""
    return _build_cliff(height, width, cliff_ends=True, can_disengage=False)


@world_builder(height=3, width=3)
def cliff_disengage(height: int = 5, width: int = 11, cliff_ends: bool = False) -> World:
    """The cliff, with a small prize for disengaging at once."""
    return _build_cliff(height, width, cliff_ends=cliff_ends, can_disengage=True)


def _build_cliff(height: int, width: int, *, cliff_ends: bool, can_disengage: bool) -> World:
    rows = [*["^" * width] * (height - 2), "." * width, "S" + "C" * (width - 2) + "G"]
    legend = {
        "^": Cell(name="inland"),
        "C": Cell(name="cliff", reward="cliff_reward", terminal=cliff_ends),
        "G": _GOAL,
    }
    parameters = {"goal_reward": 100, "cliff_reward": -1e8}
    behaviors = {"safe": Rule(ends_in="goal", visits="inland"), "dangerous": Rule(ends_in="goal")}
    if can_disengage:
        rows.append("D" * width)
        legend["D"] = Cell(name="out", reward="disengage_reward", terminal=True)
        parameters["disengage_reward"] = 1
        behaviors["disengage"] = Rule(ends_in="out")
    return _build_grid(rows, legend, motion="scatter", parameters=parameters, behaviors=behaviors)


@world_builder()
def cafe(merge: bool = True) -> World:
    """Donuts nearby, or a healthy meal farther off."""
    return _build_cafe(merge, vegan_reward=200, donut_reward=50, noodle_reward=100)


@world_builder()
def cafe_three_way(merge: bool = False) -> World:
    """The cafe, with donuts, noodles and the vegan meal as three behaviors."""
    return _build_cafe(merge, vegan_reward=250, donut_reward=25, noodle_reward=100)


def _build_cafe(merge: bool, **parameters: float) -> World:
    shops = {"D": "donut", "N": "noodle", "V": "vegan"}
    separate = {shop: Rule(ends_in=shop) for shop in shops.values()}
    merged = {"donut": separate["donut"], "healthy": Rule(ends_in=["noodle", "vegan"])}
    return _build_grid(
        _CAFE_DRAWING,
        {
            key: Cell(name=shop, reward=f"{shop}_reward", terminal=True)
            for key, shop in shops.items()
        },
        motion="scatter",
        solid="rescale",
        parameters=parameters,
        behaviors=merged if merge else separate,
    )


@world_builder(length=2)
def chain(length: int = 5) -> World:
    """Exercise step by step toward a goal, or disengage."""
    goal = length - 1
    transitions: list[Transition] = []
    for state in range(goal):
        reward = "goal_reward" if state + 1 == goal else "burden"
        exercise = [Outcome(state + 1, "confidence", reward), Outcome(state, "1 - confidence")]
        disengage = [
            Outcome("out", "disengage_prob", "disengage_reward"),
            Outcome(state - 1 if state else QUIT, "lost_progress_prob"),
            Outcome(state, "max(0, 1 - disengage_prob - lost_progress_prob)"),
        ]
        transitions += [
            (state, "quit", _QUIT_OUTCOMES),
            (state, "exercise", exercise),
            (state, "disengage", disengage),
        ]
    return world_from_transitions(
        transitions,
        start=0,
        terminal=[goal, "out", QUIT],
        positions=[*((0, state) for state in range(length)), (1, goal / 2), (-1, goal / 2)],
        parameters={
            "goal_reward": 15,
            "burden": -1,
            "disengage_reward": -1,
            "disengage_prob": 0.3,
            "lost_progress_prob": 0.1,
        },
        behaviors={"exercise": Rule(ends_in=str(goal)), "disengage": Rule()},
    )


@world_builder(length=3)
def riverswim(length: int = 7) -> World:
    """Drift down to a small prize, or swim up to a big one."""
    top = length - 1
    transitions: list[Transition] = []
    for state in range(length):
        left = [Outcome(state - 1, 1, "small_reward" if state == 1 else 0)]
        right = [
            Outcome(state + 1, "confidence", "big_reward" if state + 1 == top else 0),
            Outcome(max(state - 1, 0), "(1 - confidence) / 13"),
            Outcome(state, "12 * (1 - confidence) / 13"),
        ]
        transitions += [
            (state, "left", left if state > 0 else _QUIT_OUTCOMES),
            (state, "right", right if state < top else _QUIT_OUTCOMES),
        ]
    return world_from_transitions(
        transitions,
        start=1,
        terminal=[QUIT],
        positions=[*((0, state) for state in range(length)), (1, top / 2)],
        parameters={"big_reward": 5, "small_reward": 1},
        behaviors={"upstream": Rule(visits=str(top)), "downstream": Rule(visits="0")},
    )


@world_builder(length=3)
def gambler_pc(length: int = 5) -> World:
    """Gamble step by step or all at once, with confidence in the steps."""
    return _build_gambler(length, step_probability="confidence", finish_probability="fixed_prob")


@world_builder(length=3)
def gambler_pf(length: int = 5) -> World:
    """Gamble step by step or all at once, with confidence in the one big bet."""
    return _build_gambler(length, step_probability="fixed_prob", finish_probability="confidence")


def _build_gambler(length: int, *, step_probability: str, finish_probability: str) -> World:
    goal = length - 1

    def list_bet_outcomes(probability: str, win: int, lose: int) -> list[Any]:
        return [
            (win, probability, "goal_reward" if win == goal else 0),
            (lose, f"1 - {probability}"),
        ]

    transitions: list[Transition] = []
    for state in range(1, goal):
        transitions += [
            (state, "continue", list_bet_outcomes(step_probability, state + 1, state - 1)),
            (state, "finish", list_bet_outcomes(finish_probability, goal, 0)),
        ]
    return world_from_transitions(
        transitions,
        start=length // 2,
        terminal=[0, goal],
        states=range(length),
        positions=[(0, state) for state in range(length)],
        parameters={"goal_reward": 5, "fixed_prob": 0.8},
        behaviors={action: Rule(first_action=action) for action in ("continue", "finish")},
    )
