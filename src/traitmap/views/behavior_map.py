"""Draw a behavior map, and write its report."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.patches import Patch, PathPatch
from matplotlib.path import Path as PolygonPath

from traitmap.maps import BehaviorMap, Region
from traitmap.views.explorer import render_explorer
from traitmap.views.page import Page, Section, build_page, draw_result
from traitmap.views.palette import assign_name_colors
from traitmap.views.style import (
    GRAY,
    INK,
    create_figure,
    lighten_color,
    truncate_label,
)
from traitmap.views.world import build_world_section, draw_world_figure
from traitmap.worlds.behaviors import OTHER
from traitmap.worlds.formatting import format_path, format_percent, format_trait

_MAX_LEGEND_ENTRIES = 12
_MAX_PATHS = 6
_MIN_LABELED_AREA = 0.04


def assign_behavior_colors(*maps: BehaviorMap) -> dict[str, str]:
    """Return a color for each behavior in `maps`. A rule's color does not depend on the ranges."""
    definitions = [behavior_map.world.behaviors for behavior_map in maps]
    rule_names = [name for rules in definitions if not callable(rules) for name in rules]
    traced_names = [name for behavior_map in maps for name in behavior_map.behaviors]
    names = [name for name in [*rule_names, *traced_names] if name != OTHER]
    return assign_name_colors(names) | {OTHER: GRAY}


def draw_map(
    axes: Axes,
    behavior_map: BehaviorMap,
    *,
    colors: Mapping[str, str] | None = None,
    legend: bool = True,
    labels: bool = True,
) -> None:
    """Draw a map's regions.

    Args:
        axes: The Matplotlib axes to draw on.
        behavior_map: The map.
        colors: The color of each behavior. By default, those of the palette.
        legend: Whether to add a legend.
        labels: Whether to write the behaviors' names into the large regions.
    """
    colors = colors or assign_behavior_colors(behavior_map)
    x, y = behavior_map.x, behavior_map.y
    for region in behavior_map.regions:
        axes.add_artist(
            PathPatch(
                _build_region_path(region),
                fc=lighten_color(colors[region.behavior]),
                lw=0,
                zorder=0,
            )
        )
    if labels:
        label_regions(axes, behavior_map)
    boundaries = [curve.points for curve in behavior_map.boundaries]
    axes.add_collection(LineCollection(boundaries, colors=INK, linewidths=0.9, zorder=1))
    handles = [
        Patch(
            fc=lighten_color(colors[name]),
            ec=colors[name],
            label=f" {truncate_label(name)} ({format_percent(area)})",
        )
        for name, area in list(behavior_map.behaviors.items())[:_MAX_LEGEND_ENTRIES]
    ]
    if (undecided := behavior_map.undecided) is not None and undecided.any():
        ticks = np.linspace(0, 1, len(undecided))
        grid = x.denormalize(ticks), y.denormalize(ticks), undecided.astype(float)
        axes.contourf(*grid, levels=[0.5, 2], colors="none", hatches=["///"], zorder=0.5)
        handles.append(Patch(fc="white", ec=INK, hatch="///", label=" not decided by the data"))
    axes.set(xlim=x.bounds, ylim=y.bounds, xlabel=format_trait(x.name), ylabel=format_trait(y.name))
    axes.spines[:].set_visible(True)
    if legend:
        artist = axes.legend(
            handles=handles, loc="upper center", bbox_to_anchor=(0.5, -0.13), ncols=2
        )
        axes.add_artist(artist).set_clip_on(False)  # A later legend then does not replace it.


def label_regions(axes: Axes, behavior_map: BehaviorMap, **style: Any) -> None:
    """Write the behaviors' names into the large regions, with Matplotlib's text `style`."""
    for region in behavior_map.regions:
        if region.area > _MIN_LABELED_AREA:
            center_offset = 0.5 - behavior_map.x.normalize(region.point[0])
            align = "left" if center_offset > 0.4 else "right" if center_offset < -0.4 else "center"
            label = truncate_label(region.behavior)
            axes.text(*region.point, label, ha=align, va="center", clip_on=True, **style)


@draw_result.register
def _draw_map_figure(
    behavior_map: BehaviorMap,
    *,
    colors: Mapping[str, str] | None = None,
    legend: bool = True,
    labels: bool = True,
) -> Figure:
    figure = create_figure(5.2, 5.2)
    axes = figure.add_subplot(
        title=f"{truncate_label(behavior_map.world.name, 36)}: what users intend"
    )
    draw_map(axes, behavior_map, colors=colors, legend=legend, labels=labels)
    return figure


@build_page.register
def _build_map_page(behavior_map: BehaviorMap) -> Page:
    world, colors = behavior_map.world, assign_behavior_colors(behavior_map)
    paths = dict(list(behavior_map.paths.items())[:_MAX_PATHS])
    map_figure = draw_result(behavior_map)
    instructions = "Point at the map, or select it and use the arrow keys, to see that user's path."
    sections = [
        Section(
            "The map",
            [f"Each point is a user, and its color is what that user intends. {instructions}"],
            {"map": map_figure},
            widget=render_explorer(behavior_map, colors, map_figure, *draw_world_figure(world)),
        ),
        Section(
            "Behaviors",
            ["Each path is that of a typical user with the behavior, if every action succeeds."],
            {"paths": draw_world_figure(world, paths=paths, colors=colors)[0]},
            {"behaviors": _build_behavior_table(behavior_map)},
        ),
        Section(
            "Switches along the edges",
            [
                f"Their counts give the class, {behavior_map.map_class}, which holds only for "
                f"{behavior_map.x} and {behavior_map.y}."
            ],
            tables={"switches": _build_switch_table(behavior_map)},
            is_technical=True,
        ),
        build_world_section(world),
    ]
    return Page(f"Who does what in {world.name}", sections)


def _build_region_path(region: Region) -> PolygonPath:
    polygons = (PolygonPath([*points, points[0]], closed=True) for points in region.polygons)
    return PolygonPath.make_compound_path(*polygons)


def _build_behavior_table(behavior_map: BehaviorMap) -> pd.DataFrame:
    rows = [
        {
            "behavior": name,
            "share": area,
            "regions": sum(region.behavior == name for region in behavior_map.regions),
            "path": format_path(behavior_map.paths[name].states, 40),
            "actions": format_path(behavior_map.paths[name].actions, 40),
        }
        for name, area in behavior_map.behaviors.items()
    ]
    return pd.DataFrame(rows)


def _build_switch_table(behavior_map: BehaviorMap) -> pd.DataFrame:
    edges = zip(behavior_map.switches.items(), behavior_map.axes * 2, strict=True)
    rows = [(edge, axis.name, *switch) for (edge, switches), axis in edges for switch in switches]
    return pd.DataFrame(rows, columns=["edge", "along", "at", "below", "above"])
