"""Figures and reports on comparisons, the atlas, sweeps and nudges."""

import math
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import PercentFormatter

from traitmap.maps import AtlasEntry, BehaviorMap, Equivalence, Nudge, Sweep, Uptake, as_map
from traitmap.maps.diagnostics.atomic_worlds import ATOMIC_WORLDS
from traitmap.maps.nudges.outcomes import format_real_rates
from traitmap.planning.forecasts.designs import format_value
from traitmap.views.behavior_map import assign_behavior_colors, draw_map
from traitmap.views.page import Page, Section, build_page, draw_result
from traitmap.views.style import (
    GRAY,
    INK,
    create_figure,
    get_palette_color,
    lighten_color,
    truncate_label,
)
from traitmap.worlds.formatting import format_trait

_MAX_COLUMNS = 6
_MAX_PANELS = 120
_PANEL_SIZE, _GUTTER, _TITLE_HEIGHT = 1.45, 0.15, 0.45  # In inches.
_HIGHLIGHT_COLOR = "#B3261E"


@draw_result.register
def _draw_equivalence(result: Equivalence) -> Figure:
    figure = create_figure(9, 5)
    for axes, behavior_map in zip(
        figure.subplots(1, 2), (result.first, result.second), strict=True
    ):
        _draw_titled_map(
            axes, behavior_map, colors=assign_behavior_colors(result.first, result.second)
        )
        x, y = behavior_map.x, behavior_map.y
        for edge, switches in behavior_map.switches.items():
            for value, *_ in switches:
                points = {"bottom": (value, y.low), "top": (value, y.high), "left": (x.low, value)}
                axes.plot(*points.get(edge, (x.high, value)), "o", color=INK, ms=5, clip_on=False)
    return figure


@build_page.register
def _build_equivalence_page(result: Equivalence) -> Page:
    text = ["Each dot is a switch on an edge. Their counts give the class."]
    section = Section("The two maps", text, {"maps": draw_result(result)})
    return Page(" and ".join(result.names), [section])


@draw_result.register
def _draw_atlas(entry: AtlasEntry) -> Figure:
    names = list(entry.parts or ATOMIC_WORLDS)
    figure = create_figure(3.8 * len(names) + 0.4, 4.6)
    for axes, name in zip(figure.subplots(1, len(names), squeeze=False)[0], names, strict=True):
        _draw_titled_map(axes, as_map(name))
    return figure


@build_page.register
def _build_atlas_page(entry: AtlasEntry) -> Page:
    text = [f"{name}: {ATOMIC_WORLDS[name].description}." for name in entry.parts or ATOMIC_WORLDS]
    section = Section("Atomic worlds", text, {"atomic_worlds": draw_result(entry)})
    return Page(f"The class {entry.map_class}", [section])


@draw_result.register
def _draw_sweep(result: Sweep) -> Figure:
    """Draw small multiples at fixed positions: a layout engine is slower than tracing them."""
    stride = math.ceil(sum(map(len, result.maps.values())) / _MAX_PANELS)
    panels_by_name = {name: list(maps.items())[::stride] for name, maps in result.maps.items()}
    columns = min(max(map(len, panels_by_name.values())), _MAX_COLUMNS)
    rows = [
        (n, p[i : i + columns])
        for n, p in panels_by_name.items()
        for i in range(0, len(p), columns)
    ]
    width = max(columns * (_PANEL_SIZE + _GUTTER) + _GUTTER, 6)
    height = len(rows) * (_PANEL_SIZE + _TITLE_HEIGHT) + 1.15
    figure, base = create_figure(width, height), result.base
    figure.set_layout_engine("none")
    maps = [behavior_map for _, panels in rows for _, behavior_map in panels]
    colors = assign_behavior_colors(base, *maps)
    for row, (name, panels) in enumerate(rows, 1):
        for column, (value, behavior_map) in enumerate(panels):
            left, bottom = (
                _GUTTER + column * (_PANEL_SIZE + _GUTTER),
                height - 0.6 - row * (_PANEL_SIZE + _TITLE_HEIGHT),
            )
            axes = figure.add_axes(
                (left / width, bottom / height, _PANEL_SIZE / width, _PANEL_SIZE / height)
            )
            draw_map(axes, behavior_map, colors=colors, legend=False, labels=False)
            axes.set(xticks=[], yticks=[], xlabel="", ylabel="")
            color = INK if behavior_map.map_class == base.map_class else _HIGHLIGHT_COLOR
            setting = f"{truncate_label(name, 18)} {truncate_label(format_value(value, 6), 10)}"
            title = f"{setting}\n{behavior_map.map_class}"
            axes.set_title(title, y=1, pad=3, size=8, color=color)
    heading = f"{truncate_label(base.world.name, 36)}: class {base.map_class}; other classes in red"
    figure.text(_GUTTER / width, 1 - 0.3 / height, heading, size=11)
    figure.text(
        _GUTTER / width, 1 - 0.52 / height, f"Horizontal: {base.x}. Vertical: {base.y}.", size=9
    )
    names = list(dict.fromkeys(name for behavior_map in maps for name in behavior_map.behaviors))[
        :8
    ]
    handles = [
        Patch(fc=lighten_color(colors[name]), ec=colors[name], label=f" {truncate_label(name)}")
        for name in names
    ]
    figure.legend(handles=handles, loc="lower left", ncols=4, fontsize=9)
    return figure


@build_page.register
def _build_sweep_page(result: Sweep) -> Page:
    sections = [
        Section(
            "The maps",
            ["One setting varies at a time."],
            {"sweep": draw_result(result)},
            {"maps": result.to_frame()},
        )
    ]
    if result.changes:
        table = pd.DataFrame(result.changes).astype({"below": str, "above": str})
        text = ["The class changes between each low and high value."]
        sections.append(
            Section("Where the class changes", text, tables={"changes": table}, is_technical=True)
        )
    return Page(f"How robust the map of {result.base.world.name} is", sections)


@draw_result.register
def _draw_nudge(result: Nudge) -> Figure:
    figure = create_figure(5.6, 5.9)
    axes = figure.add_subplot(
        title=f"From {truncate_label(result.behavior)} to {truncate_label(result.target.behavior)}"
    )
    draw_map(axes, result.target.map, labels=False)
    user = np.array(list(result.user.values()))
    for direction, reach in zip(np.eye(2), result.along.values(), strict=True):
        if reach is not None:
            near, far = user + reach.least * direction, user + reach.most * direction
            axes.plot(*np.transpose([user, near]), ":", color=INK, lw=1.2)
            axes.plot(*np.transpose([near, far]), color="white", lw=5, solid_capstyle="butt")
            axes.plot(*np.transpose([near, far]), color=INK, lw=2, solid_capstyle="butt")
    if result.cheapest and result.cheapest.change.keys() & result.user.keys():
        _draw_arrow(axes, user, [result.cheapest.change.get(name, 0) for name in result.user])
    axes.plot(*user, "o", color=INK, mec="white", ms=9, zorder=5, clip_on=False)
    _extend_limits(axes, user[None])
    return figure


@build_page.register
def _build_nudge_page(result: Nudge) -> Page:
    rows = [
        (
            name,
            result.target.get_initial_value(name),
            *(reach[:2] if reach else (None, None)),
            reach and reach.beyond,
        )
        for name, reach in (result.along | result.others).items()
    ]
    table = pd.DataFrame(rows, columns=["lever", "value", "least", "most", "overshoots to"])
    text = [
        "The dot is the user. Each solid bar holds the changes of one axis that land on the target "
        "behavior, and the arrow is the cheapest change."
    ]
    section = Section("The nudge", text, {"nudge": draw_result(result)}, {"levers": table})
    return _build_intervention_page(result, section)


@draw_result.register
def _draw_uptake(result: Uptake) -> Figure:
    figure, target = create_figure(9.5, max(5.4, 1.9 * len(result.responses))), result.target
    left, right = figure.subfigures(1, 2, squeeze=False, width_ratios=[1.15, 1])[0]
    axes = left.add_subplot(title=f"Leading a population to {truncate_label(target.behavior)}")
    draw_map(axes, result.extended_map, legend=False)
    users = np.column_stack([result.preview.draws[axis.name] for axis in target.map.axes])
    axes.scatter(*users.T, s=5, color=INK, alpha=0.45, linewidths=0)
    _extend_limits(axes, users)
    shift = [
        result.advised.effect * (a.name == result.first) for a in target.map.axes if result.advised
    ]
    if any(shift):
        start = np.median(users, axis=0)
        _draw_arrow(
            axes,
            start,
            (start + shift).clip(*np.transpose([a.bounds for a in target.map.axes])) - start,
        )
    panels = right.subplots(len(result.responses), sharey=True)
    for axes, (name, (_, given, best, curve)) in zip(panels, result.responses.items(), strict=True):
        axes.plot(curve.effect, curve.converted, color=get_palette_color(2), label="converted")
        axes.plot(curve.effect, curve.harmed, color=get_palette_color(5), label="harmed")
        axes.axvline(best.effect, color=INK, lw=1, label="best")
        if given:
            axes.axvline(given.effect, color=GRAY, lw=1, ls="--", label="given")
        axes.set(xlabel=f"mean change of {truncate_label(format_trait(name))}")
        axes.locator_params(nbins=5)
        axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    panels[0].legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=4, fontsize=8, handlelength=1.2)
    return figure


@build_page.register
def _build_uptake_page(result: Uptake) -> Page:
    rows = [
        (name, kind, impact.effect, spread, impact.converted, impact.harmed)
        for name, (spread, given, best, _) in result.responses.items()
        for kind, impact in (("given", given), ("best", best))
        if impact
    ]
    table = pd.DataFrame(rows, columns=["lever", "effect", "mean", "spread", "converted", "harmed"])
    text = [
        "The dots are draws from the population, and the arrow is the advised effect on its median "
        "user. The curves give the proportions of all users who gain and who lose the intended "
        "behavior."
    ]
    section = Section("The population", text, {"nudge": draw_result(result)}, {"levers": table})
    return _build_intervention_page(result, section)


def _build_intervention_page(result: Nudge | Uptake, main_section: Section) -> Page:
    endings = Section(
        "What really happens",
        [
            "A behavior is an intention. "
            + format_real_rates(result.real_rates, result.target.behavior),
            "The table gives the probability of each ending, at unchanged ability.",
        ],
        tables={"endings": pd.DataFrame(result.endings).rename_axis("ending").reset_index()},
    )
    return Page(
        f"Toward {result.target.behavior} in {result.target.map.world.name}",
        [main_section, endings],
    )


def _draw_titled_map(axes: Axes, behavior_map: BehaviorMap, **options: Any) -> None:
    draw_map(axes, behavior_map, **options)
    axes.set_title(f"{truncate_label(behavior_map.world.name)}: class {behavior_map.map_class}")


def _extend_limits(axes: Axes, users: np.ndarray) -> None:
    """Widen the axes' limits to include `users`, who may lie outside the map."""
    x, y = np.vstack([users, np.transpose([axes.get_xlim(), axes.get_ylim()])]).T
    axes.set(xlim=(x.min(), x.max()), ylim=(y.min(), y.max()))


def _draw_arrow(axes: Axes, start: np.ndarray, change: Any) -> None:
    style = {"arrowstyle": "-|>", "color": _HIGHLIGHT_COLOR, "lw": 2, "shrinkA": 0, "shrinkB": 0}
    axes.annotate(
        "", start + change, tuple(start), arrowprops=style, annotation_clip=False, zorder=4
    )
