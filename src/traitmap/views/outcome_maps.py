"""The figures and reports of maps of outcomes and of populations."""

import numpy as np
import pandas as pd
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke
from matplotlib.ticker import PercentFormatter

from traitmap.maps import OutcomeMap, PopulationMap
from traitmap.views.behavior_map import assign_behavior_colors, draw_map, label_regions
from traitmap.views.page import Page, Section, build_page, draw_result
from traitmap.views.style import GRAY, INK, create_figure, lighten_color, truncate_label
from traitmap.worlds.formatting import format_trait

_MAX_BARS = 12
_MAX_POINTS = 500


@draw_result.register
def _draw_outcome_map(result: OutcomeMap) -> Figure:
    figure, (x, y) = create_figure(6.2, 5), result.map.axes
    axes = figure.add_subplot(title=truncate_label(result.world.name, 48))
    image = axes.imshow(
        result.probabilities,
        origin="lower",
        extent=(*x.bounds, *y.bounds),
        aspect="auto",
        interpolation="nearest",
        vmin=0,
        vmax=1,
    )
    label = f"real probability of {truncate_label(result.outcome)}"
    figure.colorbar(image, label=label, format=PercentFormatter(1))
    outline = [withStroke(linewidth=2.5, foreground=INK)]  # Legible on dark and on light cells.
    boundaries = [curve.points for curve in result.map.boundaries]
    axes.add_collection(LineCollection(boundaries, colors="white", lw=1.2, path_effects=outline))
    label_regions(axes, result.map, color="white", path_effects=outline)
    axes.set(xlim=x.bounds, ylim=y.bounds, xlabel=format_trait(x.name), ylabel=format_trait(y.name))
    return figure


@build_page.register
def _build_outcome_page(result: OutcomeMap) -> Page:
    sections = [_build_outcome_section(result), *build_page(result.map).sections]
    return Page(f"Who reaches {result.outcome} in {result.world.name}", sections)


@draw_result.register
def _draw_population_map(result: PopulationMap) -> Figure:
    figure, colors = create_figure(9.5, 5), assign_behavior_colors(result.map)
    panels = figure.subplot_mosaic([["map", "shares"], ["map", "influence"]], width_ratios=[3, 2])
    draw_map(panels["map"], result.map, legend=False)
    panels["map"].set_title("The map, with a sample of the users")
    users = result.population.sample(min(len(result.population), _MAX_POINTS)).draws
    if users.keys() >= set(result.suggested_axes):
        x, y = (users[name] for name in result.suggested_axes)
        panels["map"].scatter(x, y, s=4, c=INK, alpha=0.3, lw=0)
    charts = {
        "shares": (result.shares, "Intended behaviors"),
        "influence": (result.influence, "Influence on behavior"),
    }
    for key, (values, title) in charts.items():
        axes, names = panels[key], list(values)[:_MAX_BARS][::-1]
        fills = [lighten_color(colors.get(n, GRAY) if key == "shares" else GRAY) for n in names]
        bars = axes.barh(range(len(names)), [values[name] for name in names], color=fills)
        axes.bar_label(bars, fmt="{:.0%}", padding=3)
        axes.set_yticks(np.arange(len(names)), list(map(truncate_label, names)))
        axes.set(title=title, xlim=(0, 1.12))
        axes.xaxis.set_major_formatter(PercentFormatter(1))
    return figure


@build_page.register
def _build_population_page(result: PopulationMap) -> Page:
    rows = [
        (behavior, result.shares.get(behavior, 0), name, value, medians[name])
        for behavior, medians in result.medians_by_behavior.items()
        for name, value in result.influence_by_behavior[behavior].items()
    ]
    scores = [(*pair, score) for pair, score in result.axis_scores.items()]
    text = (
        "A trait's influence is the proportion of users whose behavior changes when they get its "
        "value from a random other user. The score of two axes is the proportion of users whose "
        "behavior their map shows, with all else at its median."
    )
    tables = {
        "influence": pd.DataFrame(
            rows, columns=["behavior", "share", "trait", "influence", "median"]
        ),
        "axes": pd.DataFrame(scores, columns=["x", "y", "score"]),
    }
    sections = [Section("The population", [text], {"population": draw_result(result)}, tables)]
    if result.outcome_map is not None:
        sections.append(_build_outcome_section(result.outcome_map))
    page = build_page(result.map)
    return Page(page.title, [*sections, *page.sections])


def _build_outcome_section(result: OutcomeMap) -> Section:
    text = (
        f"The color is each user's real probability of {result.outcome}, with noise and failures. "
        "The lines separate what users intend."
    )
    tables = {"outcome": result.to_frame()}
    return Section("The real outcome", [text], {"outcome": draw_result(result)}, tables)
