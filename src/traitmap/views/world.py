"""Draw a world by its rules if it has variables, as a grid if it has positions, or as a graph."""

import math
import re
from collections.abc import Mapping
from itertools import islice

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure

from traitmap.views.graph import MAX_GRAPH_STATES, NodePositions, draw_graph
from traitmap.views.page import Page, Section, build_page, draw_result
from traitmap.views.programs import (
    draw_rules_figure,
    draw_state_plane,
    draw_timelines,
    list_rule_rows,
)
from traitmap.views.style import GRAY, PALE, create_figure, get_palette_color, truncate_label
from traitmap.worlds import Catalog, Outcome, Path, World
from traitmap.worlds.formatting import format_structure

_MAX_LABELLED_CELLS = 400
_MAX_GRID_CELLS = 4_000_000
_MAX_TABLE_OUTCOMES = 60_000
_REWARD_COLORMAP = LinearSegmentedColormap.from_list("rewards", ["#D9B99B", "#FFFFFF", "#A8CBC4"])


@draw_result.register
def _draw_world_result(
    world: World,
    *,
    paths: Mapping[str, Path] | None = None,
    colors: Mapping[str, str] | None = None,
) -> Figure:
    if world.program and not paths:
        return draw_rules_figure(world.program)
    return draw_world_figure(world, paths=paths, colors=colors)[0]


@build_page.register
def _build_world_page(world: World) -> Page:
    return Page(world.name, [build_world_section(world, draw_result(world))])


@draw_result.register
def _draw_catalog(catalog: Catalog) -> Figure:
    rows = math.ceil(len(catalog.worlds) / 2)
    figure = create_figure(12, 3.4 * rows)
    for index, world in enumerate(catalog.worlds, 1):
        axes = figure.add_subplot(rows, 2, index, title=world.name)
        draw_world(axes, world)
    return figure


@build_page.register
def _build_catalog_page(catalog: Catalog) -> Page:
    sections = [
        Section(
            world.name,
            [world.description, world.format_assumptions()],
            {world.name: draw_result(world)},
        )
        for world in catalog.worlds
    ]
    return Page("The built-in worlds", sections)


def draw_world_figure(
    world: World,
    *,
    paths: Mapping[str, Path] | None = None,
    colors: Mapping[str, str] | None = None,
) -> tuple[Figure, NodePositions]:
    """Return a new figure of `draw_world` and its positions, or of timelines, which have none."""
    if world.variables and paths:
        return draw_timelines(world, world.variables, paths, colors or _assign_colors(paths)), {}
    figure = create_figure(6.4, 4.4)
    return figure, draw_world(figure.add_subplot(), world, paths=paths, colors=colors)


def build_world_section(world: World, figure: Figure | None = None) -> Section:
    """Return the report section that describes `world` and lists its transitions."""
    state_action_count = int(np.searchsorted(world.outcome_offsets[:-1], _MAX_TABLE_OUTCOMES))
    rules = {"rules": list_rule_rows(world.program)} if world.program else {}
    rows = [
        (state, action, *outcome, rank == 0)
        for state, action, outcomes in islice(world.iterate_transitions(), state_action_count)
        for rank, outcome in enumerate(outcomes)
    ]
    columns = ["state", "action", "next_state", *Outcome._fields[1:], "intended"]
    table = pd.DataFrame(rows, columns=columns)
    if world.true_probability is None:
        del table["true_probability"]
    if not world.intentions_known:
        del table["intended"]
    if world.start[world.state_indices[:1]].sum() != 1:  # A table's default start is its first row.
        probabilities = dict(zip(world.states, world.start, strict=True))
        table["start"] = table["state"].map(probabilities).mask(table["state"].duplicated(), 0)
    is_complete = state_action_count == len(world.action_indices)
    return Section(
        "The world",
        [" ".join(format_structure(world)), world.description, *world.notes],
        {} if figure is None else {"world": figure},
        {**rules, "transitions" if is_complete else "first_transitions": table},
        is_technical=True,
    )


def draw_world(
    axes: Axes,
    world: World,
    *,
    paths: Mapping[str, Path] | None = None,
    colors: Mapping[str, str] | None = None,
) -> NodePositions:
    """Draw a world, with paths through it.

    Args:
        axes: The axes to draw on.
        world: The world.
        paths: The paths to draw, by name. A world with variables omits them here.
        colors: The color of each path, by default from the palette.

    Returns:
        The position of each drawn state, in data coordinates.
    """
    if world.variables and world.variables.is_complete:
        return draw_state_plane(axes, world, world.variables)
    paths = paths or {}
    colors = colors or _assign_colors(paths)
    axes.set_axis_off()
    node_positions = (_draw_grid if _is_grid(world) else draw_graph)(axes, world, paths, colors)
    for name in paths:
        axes.plot([], [], color=colors[name], linewidth=2.5, label=f" {truncate_label(name)}")
    if paths:
        axes.legend(loc="upper center", bbox_to_anchor=(0.5, 0), ncols=min(len(paths), 4))
    return node_positions


def _assign_colors(paths: Mapping[str, Path]) -> dict[str, str]:
    return {name: get_palette_color(index) for index, name in enumerate(paths)}


def _is_grid(world: World) -> bool:
    """Return whether the states occupy distinct cells, and a graph would not be clearer."""
    if world.positions is None or np.isnan(world.positions).all():
        return False
    known = world.positions[~np.isnan(world.positions).any(axis=1)]
    is_small = np.prod(np.ptp(known, axis=0) + 1) <= _MAX_GRID_CELLS
    has_distinct_cells = (
        is_small and (known % 1 == 0).all() and len(np.unique(known, axis=0)) == len(known)
    )
    displacements = (
        world.positions[world.next_state]
        - world.positions[world.state_indices[world.outcome_state_actions]]
    )
    return bool(
        has_distinct_cells
        and (len(world.states) > MAX_GRAPH_STATES or not (abs(displacements) > 1).any())
    )


def _draw_grid(
    axes: Axes, world: World, paths: Mapping[str, Path], colors: Mapping[str, str]
) -> NodePositions:
    positions = np.asarray(world.positions)
    visible_states = np.flatnonzero(~np.isnan(positions).any(axis=1))
    rows, columns = (
        (positions[visible_states] - positions[visible_states].min(axis=0)).astype(int).T
    )
    rewards = _compute_arrival_rewards(world)[visible_states]
    image = np.full((rows.max() + 1, columns.max() + 1), np.nan)
    image[rows, columns] = np.sign(rewards)
    axes.imshow(
        image,
        cmap=_REWARD_COLORMAP.with_extremes(bad=GRAY),
        vmin=-1,
        vmax=1,
        interpolation="nearest",
    )
    node_positions = {
        world.states[s]: (c, r) for s, r, c in zip(visible_states, rows, columns, strict=True)
    }
    if image.size <= _MAX_LABELLED_CELLS:
        height, width = image.shape
        axes.hlines(np.arange(height + 1) - 0.5, -0.5, width - 0.5, PALE, lw=1, clip_on=False)
        axes.vlines(np.arange(width + 1) - 0.5, -0.5, height - 0.5, PALE, lw=1, clip_on=False)
        size = min(9, 85 / width, 64 / height)
        for state, reward in zip(visible_states, rewards, strict=True):
            name = world.states[state]
            lines = [] if re.fullmatch(r"r\d+c\d+", name) else [truncate_label(name, 9)]
            lines += ["start"] * bool(world.start[state]) + ["end"] * bool(world.terminal[state])
            lines += [f"{reward:+.3g}"] * bool(reward)
            x, y = node_positions[name]
            axes.text(x, y, "\n".join(lines), ha="center", va="center", size=size, zorder=4)
    for index, (name, path) in enumerate(paths.items()):
        offset = 0.5 * (index + 0.5) / len(paths) - 0.25 if len(paths) > 1 else 0.25
        points = np.array(
            [node_positions[s] for s in path.states if s in node_positions], float
        ).reshape(-1, 2)
        xs, ys = (points + 1.6 * offset).T
        axes.plot(xs, ys, color=colors[name], lw=2.5, marker="o", markevery=[-1][: len(xs)])
    return node_positions


def _compute_arrival_rewards(world: World) -> np.ndarray:
    """Return the reward for an intended arrival in each state, or 0 where it is the median."""
    unset = {name: 0 for name, value in world.parameters.items() if math.isnan(value)}
    table = world.evaluate_formulas(world.resolve_parameters(**unset), check=False)
    intended = world.outcome_offsets[:-1]
    arrivals = intended[world.next_state[intended] != world.state_indices]
    values = np.nan_to_num(world.reward.take(arrivals).evaluate_outcomes(table[:, 0]))
    rewards = np.zeros(len(world.states))
    if len(values):
        rewards[world.next_state[arrivals]] = np.where(values == np.median(values), 0, values)
    return rewards
