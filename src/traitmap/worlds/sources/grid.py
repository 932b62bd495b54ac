"""Build a world from a grid drawn in text."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Unpack, get_args

import numpy as np

from traitmap.errors import InputError, format_unknown_name
from traitmap.worlds.assembly import WorldDetails, validate_state_count
from traitmap.worlds.behaviors import Behaviors, parse_behaviors
from traitmap.worlds.data import Outcome
from traitmap.worlds.offsets import compute_offsets, concatenate_ranges
from traitmap.worlds.sources.transitions import world_from_transitions
from traitmap.worlds.world import World

Motion = Literal["stall", "scatter", "sideways"]
OffGrid = Literal["stay", "quit"]
Solid = Literal["stay", "rescale"]
Position = tuple[int, int]

DIRECTIONS = {"left": (0, -1), "right": (0, 1), "up": (-1, 0), "down": (1, 0)}
QUIT = "quit"
BLOCKED = "blocked"


@dataclass(frozen=True, kw_only=True)
class Cell:
    """What a symbol in a drawing stands for.

    Attributes:
        name: The name of the state. In rules, it stands for all cells with this name.
        reward: The reward for entering the cell, as a number or an expression.
        terminal: Whether the cell ends an episode.
        solid: Whether the cell cannot be entered.
        start: Whether episodes may start in the cell.
    """

    name: str | None = None
    reward: float | str = 0.0
    terminal: bool = False
    solid: bool = False
    start: bool = False


_DEFAULT_LEGEND = {".": Cell(), "#": Cell(solid=True), "S": Cell(start=True)}


def world_from_grid(
    drawing: str | Sequence[str],
    legend: Mapping[str, Cell] | None = None,
    *,
    motion: Motion = "stall",
    step_reward: float | str = 0.0,
    off_grid: OffGrid = "stay",
    solid: Solid = "stay",
    pay_slips: bool = True,
    **details: Unpack[WorldDetails],
) -> World:
    """Build a world in which users move left, right, up or down.

    Args:
        drawing: One symbol per cell. `.` is empty, `#` solid and `S` a start, unless redefined.
        legend: What the other symbols stand for.
        motion: What happens when a move fails, with probability 1 - confidence. `stall` stays put,
            `scatter` stays or goes any other way, and `sideways` goes to either side.
        step_reward: Paid for every move.
        off_grid: Whether aiming off the grid stays put or quits. A slip off it always stays put.
        solid: Whether a move into a solid cell stays put, or is ruled out and the rest rescaled.
        pay_slips: Whether a cell's reward is also paid to users who slip into it.
        details: `name`, `parameters`, `traits`, `horizon` and the rest of `WorldDetails`.

    Returns:
        The world.

    Raises:
        InputError: If the drawing, the legend or an option is invalid, or there is no start.
    """
    for option, value, valid in (
        ("motion", motion, Motion),
        ("off_grid", off_grid, OffGrid),
        ("solid", solid, Solid),
    ):
        if value not in get_args(valid):
            raise InputError(format_unknown_name(option, value, get_args(valid)))
    cells = _parse_drawing(drawing, {**_DEFAULT_LEGEND, **(legend or {})})
    names = _name_cells(cells)
    starts = [name for position, name in names.items() if cells[position].start]
    if not starts:
        raise InputError("The grid has no start. Mark one cell with S.")
    off_grid_states = [QUIT] * (off_grid == "quit") + [BLOCKED] * (solid == "rescale")
    states = [*names.values(), *off_grid_states]
    if len(set(states)) < len(states):
        raise InputError(
            f"A name in the legend is reserved. Avoid {QUIT}, {BLOCKED} and names such as r0c0."
        )
    details["behaviors"] = _expand_cell_names(details.get("behaviors"), cells, names)
    details["positions"] = [*names, *[(math.nan, math.nan)] * len(off_grid_states)]

    # Only one cell for each distinct neighborhood is built in Python. The others are copies.
    positions = np.array(list(names))
    templates = _find_templates(cells, positions)
    template_positions = list(map(tuple, positions[np.unique(templates[templates >= 0])].tolist()))
    template_names = {names[position] for position in template_positions}
    model = _MotionModel(cells, names, motion, step_reward, off_grid, solid, pay_slips)
    template_world = world_from_transitions(
        [
            (names[position], action, model.list_outcomes(position, direction))
            for position in template_positions
            for action, direction in DIRECTIONS.items()
        ],
        start=dict.fromkeys(starts, 1 / len(starts)),
        terminal=[name for name in states if name not in template_names],
        states=states,
        **details,
    )
    return _tile_templates(template_world, positions, templates)


def _name_cells(cells: dict[Position, Cell]) -> dict[Position, str]:
    """Name each cell that is not solid: by its legend if that is unique, or else by position."""
    counts = Counter(cell.name for cell in cells.values() if not cell.solid)
    return {
        position: cell.name if cell.name and counts[cell.name] == 1 else _format_position(position)
        for position, cell in cells.items()
        if not cell.solid
    }


def _expand_cell_names(
    behaviors: Any, cells: dict[Position, Cell], names: dict[Position, str]
) -> Behaviors:
    """Replace legend names, and the positions of named cells, by state names in all rules."""
    rules = parse_behaviors(behaviors)
    if callable(rules):
        return rules
    states: dict[str, list[str]] = defaultdict(list)
    for position, state in names.items():
        if legend_name := cells[position].name:
            states[legend_name].append(state)
            states[_format_position(position)] = [state]
    return {
        behavior: rule.expand_states(lambda name: states.get(name, [name]))
        for behavior, rule in rules.items()
    }


def _find_templates(cells: dict[Position, Cell], positions: np.ndarray) -> np.ndarray:
    """Return, for each state, the first one with the same neighborhood, or -1 if terminal."""
    kind_ids: dict[int, int] = {}
    cell_kinds = [kind_ids.setdefault(id(cell), len(kind_ids) + 1) for cell in cells.values()]
    padded = np.pad(np.reshape(cell_kinds, np.add(max(cells), 1)), 1)
    neighborhoods = [
        padded[tuple((positions + 1 + direction).T)] for direction in [(0, 0), *DIRECTIONS.values()]
    ]
    keys = np.ravel_multi_index(neighborhoods, [len(kind_ids) + 1] * len(neighborhoods))
    _, first_indices, inverse = np.unique(keys, return_index=True, return_inverse=True)
    terminal = [cell.terminal for cell in cells.values() if not cell.solid]
    return np.where(terminal, -1, first_indices[inverse])


def _tile_templates(template_world: World, positions: np.ndarray, templates: np.ndarray) -> World:
    """Give every state the state-actions of its template, translated to its position."""
    nonterminal = np.flatnonzero(templates >= 0)
    state_actions = concatenate_ranges(template_world.state_action_offsets, templates[nonterminal])
    outcomes = concatenate_ranges(template_world.outcome_offsets, state_actions)
    outcome_counts = np.diff(template_world.outcome_offsets)[state_actions]
    state_displacements = positions[nonterminal] - positions[templates[nonterminal]]
    displacements = state_displacements.repeat(len(DIRECTIONS), 0).repeat(outcome_counts, 0)
    states_by_position = np.zeros(positions.max(axis=0) + 1, np.int32)
    states_by_position[tuple(positions.T)] = np.arange(len(positions))
    next_state = template_world.next_state[outcomes]
    is_on_grid = next_state < len(positions)
    destinations = positions[next_state[is_on_grid]] + displacements[is_on_grid]
    next_state[is_on_grid] = states_by_position[tuple(destinations.T)]
    action_counts = np.bincount(nonterminal, minlength=len(template_world.states)) * len(DIRECTIONS)
    return replace(
        template_world,
        state_action_offsets=compute_offsets(action_counts),
        action_indices=template_world.action_indices[state_actions],
        outcome_offsets=compute_offsets(outcome_counts),
        next_state=next_state,
        probability=template_world.probability.take(outcomes),
        reward=template_world.reward.take(outcomes),
    )


@dataclass(frozen=True)
class _MotionModel:
    """Computes the outcomes of a move from the arguments of `world_from_grid`."""

    cells: dict[Position, Cell]
    names: dict[Position, str]
    motion: Motion
    step_reward: float | str
    off_grid: OffGrid
    solid: Solid
    pay_slips: bool

    def list_outcomes(self, source: Position, direction: Position) -> list[Outcome]:
        if self.off_grid == "quit" and _add_direction(source, direction) not in self.cells:
            return [Outcome(QUIT)]
        slips = self._list_slips(direction)
        target = self._find_destination(source, direction)
        slip_counts = Counter(
            position for slip in slips if (position := self._find_destination(source, slip))
        )
        allowed_count = slip_counts.total()
        if target is None:
            slip_outcomes = [
                self._build_outcome(source, position, count / allowed_count)
                for position, count in slip_counts.items()
            ]
            return [
                Outcome(BLOCKED, 0.0),
                *(slip_outcomes or [self._build_outcome(source, source)]),
            ]
        if set(slip_counts) <= {target}:
            return [self._build_outcome(source, target, intended=True)]
        normalizer = ""
        if allowed_count < len(slips):
            normalizer = f" / (confidence + {allowed_count / len(slips)} * (1 - confidence))"
        return [
            self._build_outcome(source, target, f"confidence{normalizer}", intended=True),
            *(
                self._build_outcome(
                    source, position, _format_slip_probability(count / len(slips)) + normalizer
                )
                for position, count in slip_counts.items()
            ),
        ]

    def _list_slips(self, direction: Position) -> list[Position]:
        if self.motion == "sideways":
            return [(direction[1], direction[0]), (-direction[1], -direction[0])]
        others = [other for other in DIRECTIONS.values() if other != direction]
        return [*others, (0, 0)] if self.motion == "scatter" else [(0, 0)]

    def _find_destination(self, source: Position, direction: Position) -> Position | None:
        """Return the position after a move, or None if a solid cell rules it out."""
        destination = _add_direction(source, direction)
        if destination in self.names:
            return destination
        return None if destination in self.cells and self.solid == "rescale" else source

    def _build_outcome(
        self,
        source: Position,
        destination: Position,
        probability: float | str = 1.0,
        *,
        intended: bool = False,
    ) -> Outcome:
        is_paid = destination != source and (intended or self.pay_slips)
        cell_reward = self.cells[destination].reward if is_paid else 0.0
        return Outcome(
            self.names[destination], probability, _add_expressions(self.step_reward, cell_reward)
        )


def _parse_drawing(
    drawing: str | Sequence[str], legend: Mapping[str, Cell]
) -> dict[Position, Cell]:
    lines = drawing.splitlines() if isinstance(drawing, str) else drawing
    rows = ["".join(line.split()) for line in lines if line.strip()]
    validate_state_count(sum(map(len, rows)))
    errors = [f"The legend's key {key!r} must be one symbol." for key in legend if len(key) != 1]
    for row_number, row in enumerate(rows, 1):
        if len(row) != len(rows[0]):
            errors.append(
                f"Grid row {row_number} has {len(row)} cells, but row 1 has {len(rows[0])}."
            )
        errors += [
            f"Grid row {row_number}, column {row.index(symbol) + 1}: "
            f"{symbol!r} is not in the legend."
            for symbol in dict.fromkeys(row)
            if symbol not in legend
        ]
    if errors:
        raise InputError(*errors)
    return {(r, c): legend[symbol] for r, row in enumerate(rows) for c, symbol in enumerate(row)}


def _format_slip_probability(probability: float) -> str:
    return "(1 - confidence)" if probability == 1 else f"{probability} * (1 - confidence)"


def _format_position(position: Position) -> str:
    return f"r{position[0]}c{position[1]}"


def _add_direction(position: Position, direction: Position) -> Position:
    return position[0] + direction[0], position[1] + direction[1]


def _add_expressions(left: float | str, right: float | str) -> float | str:
    return f"({left}) + ({right})" if left and right else left or right
