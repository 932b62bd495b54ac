"""Worlds in which users with a temporal bias deviate from their plans.

Each sets a horizon and the bias of its source, so `agent` alone changes the behavior.
"""

from itertools import pairwise

from traitmap.worlds.behaviors import Rule
from traitmap.worlds.built_in.builders import world_builder
from traitmap.worlds.data import Outcome
from traitmap.worlds.sources.grid import Cell, world_from_grid
from traitmap.worlds.sources.transitions import Transition, world_from_transitions
from traitmap.worlds.world import World

_END = "end"

_TEMPTATION_DRAWING = """
    .....G
    ......
    ...T..
    ......
    ......
    S.....
"""


@world_builder()
def restaurant() -> World:
    """A short road to a vegetarian meal that passes a donut shop, or a long one that does not."""

    def list_road_transitions(*states: str) -> list[Transition]:
        return [(state, "walk", [Outcome(to, 1, "step_reward")]) for state, to in pairwise(states)]

    def list_meal_transitions(venue: str) -> list[Transition]:
        return [
            (venue, "eat", [Outcome(f"{venue}_after", 1, f"{venue}_taste")]),
            (f"{venue}_after", "digest", [Outcome(_END, 1, f"{venue}_health")]),
        ]

    # The utilities are those of Evans et al., "Modeling Agents with Probabilistic Programs".
    return world_from_transitions(
        [
            ("start", "short_road", [Outcome("short1", 1, "step_reward")]),
            ("start", "long_road", [Outcome("long1", 1, "step_reward")]),
            *list_road_transitions("short1", "outside_donut", "short3", "short4", "veg"),
            ("outside_donut", "enter", [Outcome("donut", 1, "step_reward")]),
            *list_road_transitions("long1", "long2", "long3", "long4", "long5", "veg"),
            *list_meal_transitions("donut"),
            *list_meal_transitions("veg"),
        ],
        start="start",
        terminal=[_END],
        parameters={
            "donut_taste": 10,
            "donut_health": -10,
            "veg_taste": -10,
            "veg_health": 20,
            "step_reward": -0.01,
        },
        traits={"discount": 1, "impatience": 1},
        horizon=9,
        behaviors={
            "donut": Rule(visits="donut"),
            "veg_long_road": Rule(visits="veg", takes="long_road"),
            "veg_short_road": Rule(visits="veg"),
        },
    )


@world_builder()
def procrastination() -> World:
    """Work that costs at once and pays a step later, a little less for each day of waiting."""
    days = 5
    transitions: list[Transition] = []
    for day in range(1, days + 1):
        payment = f"payoff - {day - 1} * late_cost"
        transitions += [
            (f"day{day}", "wait", [Outcome(f"day{day + 1}" if day < days else _END)]),
            (f"day{day}", "work", [Outcome(f"done{day}", 1, "-work_cost")]),
            (f"done{day}", "collect", [Outcome(_END, 1, payment)]),
        ]
    work_rules = {f"day_{day}": Rule(visits=f"done{day}") for day in range(1, days + 1)}
    return world_from_transitions(
        transitions,
        start="day1",
        terminal=[_END],
        parameters={"work_cost": 1, "payoff": 4.5, "late_cost": 0.1},
        traits={"discount": 1, "impatience": 2},
        horizon=days + 1,
        behaviors={**work_rules, "never": Rule()},
    )


@world_builder()
def cinema(one_ticket: bool = False) -> World:
    """Four ever better films, and a report that costs one of them, or else a ticket for one."""
    films = {1: 3, 2: 5, 3: 8, 4: 13}  # As in O'Donoghue and Rabin, "Doing It Now or Later".
    action, sign = ("watch", "") if one_ticket else ("write", "-")
    transitions: list[Transition] = []
    for week in films:
        if week + 1 in films:
            transitions.append((f"week{week}", "wait", [Outcome(f"week{week + 1}")]))
        transitions.append(
            (f"week{week}", action, [Outcome(f"done{week}", 1, f"{sign}film_{week}")])
        )
    return world_from_transitions(
        transitions,
        start="week1",
        terminal=[f"done{week}" for week in films],
        parameters={f"film_{week}": value for week, value in films.items()},
        traits={"discount": 1, "present_bias": 0.5},
        horizon=len(films),
        behaviors={f"week_{week}": Rule(ends_in=f"done{week}") for week in films},
    )


@world_builder()
def temptation_grid() -> World:
    """A slippery 6 x 6 grid, with a treat on the way to a goal in the far corner."""
    return world_from_grid(
        _TEMPTATION_DRAWING,
        {
            "T": Cell(name="treat", reward="treat_reward", terminal=True),
            "G": Cell(name="goal", reward="goal_reward", terminal=True),
        },
        motion="scatter",
        parameters={"goal_reward": 10, "treat_reward": 3},
        traits={"discount": 1},
        horizon=20,
        behaviors={"goal": Rule(ends_in="goal"), "treat": Rule(ends_in="treat")},
    )
