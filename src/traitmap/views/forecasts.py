"""The figures and the report of a forecast."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from traitmap.planning import Forecast
from traitmap.planning.forecasts.result import list_outcomes
from traitmap.planning.forecasts.variants import Quantity, Variant
from traitmap.views.page import Page, Section, build_page, draw_result
from traitmap.views.style import (
    INK,
    PALE,
    create_figure,
    get_palette_color,
    lighten_color,
    truncate_label,
)

_MAX_DESIGNS = 12
_MAX_PANELS = 6
_MAX_SERIES = 10
_MAX_TABLE_ROWS = 1_000_000
_MIN_VISIBLE_PROBABILITY = 1e-3


@draw_result.register
def _draw_forecast(forecast: Forecast) -> Figure:
    variants = forecast.variants[:_MAX_DESIGNS]
    figure = create_figure(9.5, 3.6 + 0.15 * len(variants))
    left, right = figure.subplots(1, 2)
    estimates: Sequence[tuple[str, Quantity | None]]
    if forecast.differences and (ending := forecast.main_ending):
        estimates = [(v.name, v.ending_estimates.get(ending)) for v in variants]
        left.set_title(f"Probability of {truncate_label(ending)}")
    else:
        estimates = list(list_outcomes(variants[0]).items())[:_MAX_SERIES]
        left.set_title("Probability of each ending")
    for index, (_, quantity) in enumerate(estimates):
        value = label_position = quantity.value if quantity else 0.0
        color = get_palette_color(index if forecast.differences else 0)
        left.barh(index, value, height=0.6, color=lighten_color(color), edgecolor=color)
        if quantity and (interval := quantity.compute_interval(0, 1)) is not None:
            left.plot(interval, [index, index], color=INK)
            label_position = max(value, interval[1])
        left.text(label_position + 0.015, index, f"{value:.1%}", va="center")
    left.set_yticks(range(len(estimates)), [truncate_label(name, 30) for name, _ in estimates])
    left.set(xlim=(0, 1.14), ylim=(len(estimates) - 0.4, -0.6))
    left.xaxis.set_major_formatter(PercentFormatter(1))
    _draw_retention(right, variants)
    return figure


@build_page.register
def _build_forecast_page(forecast: Forecast) -> Page:
    variants = forecast.variants
    note = f" The figures show the first designs of {len(variants)}." * (
        len(variants) > _MAX_PANELS
    )
    sections = [
        Section(
            "Endings and retention",
            [f"These are real outcomes, with noise and failures, and not intentions.{note}"],
            {"forecast": draw_result(forecast)},
            {"outcomes": forecast.to_frame()},
        ),
        Section(
            "Who is where at each step",
            ["A user is active until they reach a terminal state."],
            {"progress": _draw_progress(variants[:_MAX_PANELS])},
            {"steps": pd.concat(map(_build_step_table, variants), ignore_index=True)},
        ),
    ]
    plotted = (n for v in variants for n in v.variable_means if not v.variables[n].is_clock)
    if names := list(dict.fromkeys(plotted)):
        text = "Each mean is over the users who are still active, so dropout changes it too."
        figure = _draw_variables(variants[:_MAX_DESIGNS], names[:_MAX_PANELS])
        sections.append(Section("Variables", [text], {"variables": figure}))
    tables, row_count = {}, 0
    for variant in variants:
        if variant.has_occupancy and row_count <= _MAX_TABLE_ROWS:
            tables[variant.name] = variant.occupancy
            row_count += len(tables[variant.name])
    if len(tables) == len(variants) and row_count <= _MAX_TABLE_ROWS:
        table = pd.concat(tables, names=["design"]).reset_index(level=0).reset_index(drop=True)
        sections.append(Section("Every state", tables={"occupancy": table}, is_technical=True))
    return Page(f"A forecast for {variants[0].world.name}", sections)


def _draw_retention(axes: Axes, variants: Sequence[Variant]) -> None:
    for index, variant in enumerate(variants):
        step_count, color = _count_visible_steps(variant), get_palette_color(index)
        steps = np.arange(step_count + 1)
        initial = variant.world.start @ ~variant.world.terminal
        axes.plot(steps, [initial, *variant.retention[:step_count]], color=color)
        if (bounds := variant.retention_estimate.compute_interval(0, 1)) is not None:
            bounds = np.vstack([[initial, initial], bounds[:step_count]])
            axes.fill_between(steps, *bounds.T, color=color, alpha=0.2, lw=0)
    axes.set(title="Still active", xlabel="step", ylim=(0, 1.02))
    _format_step_axes(axes)


def _draw_progress(variants: Sequence[Variant]) -> Figure:
    totals: dict[str, float] = {}
    for variant in variants:
        totals |= {name: totals.get(name, 0) + value for name, value in variant.endings.items()}
    largest = sorted(totals, key=lambda name: -totals[name])[:_MAX_SERIES]
    names = [name for name in totals if name in largest]
    figure, panels = _create_panels(len(variants))
    for axes, variant in zip(panels, variants, strict=True):
        step_count = min(_count_visible_steps(variant) + 1, len(variant.retention))
        zeros = np.zeros(len(variant.retention))
        series = [variant.retention, *(variant.endings_by_step.get(name, zeros) for name in names)]
        colors: list[Any] = [
            PALE,
            *(lighten_color(get_palette_color(i + 2)) for i in range(len(names))),
        ]
        heights = np.array(series)[:, [*range(step_count), step_count - 1]]
        edges = np.arange(step_count + 1) + 0.5
        handles = axes.stackplot(edges, heights, colors=colors, step="post")
        axes.set(title=truncate_label(variant.name, 36), xlabel="after step", ylim=(0, 1))
        _format_step_axes(axes)
    labels = [f" {truncate_label(name)}" for name in ["active", *names]]
    figure.legend(handles, labels, loc="outside lower center", ncols=4)
    return figure


def _draw_variables(variants: Sequence[Variant], names: Sequence[str]) -> Figure:
    figure, panels = _create_panels(len(names))
    for axes, name in zip(panels, names, strict=True):
        handles = []
        for index, variant in enumerate(variants):
            means = variant.variables[name].means if name in variant.variables else None
            values: Any = [] if means is None else means[: _count_visible_steps(variant) + 1]
            handles += axes.plot(values, color=get_palette_color(index))
        axes.set(title=f"Mean {truncate_label(name)}", xlabel="step")
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    if len(variants) > 1:
        labels = [f" {truncate_label(variant.name, 36)}" for variant in variants]
        figure.legend(handles, labels, loc="outside lower center", ncols=3)
    return figure


def _build_step_table(variant: Variant) -> pd.DataFrame:
    steps = np.arange(len(variant.retention)) + 1
    columns = {"design": variant.name, "step": steps, "retention": variant.retention}
    if (bounds := variant.retention_estimate.compute_interval(0, 1)) is not None:
        columns |= {"retention_low": bounds[:, 0], "retention_high": bounds[:, 1]}
    columns |= {f"ended in {name}": values for name, values in variant.endings_by_step.items()}
    columns |= {f"mean {name}": values for name, values in variant.variable_means.items()}
    return pd.DataFrame(columns)


def _count_visible_steps(variant: Variant) -> int:
    return max(int((variant.retention >= _MIN_VISIBLE_PROBABILITY).sum()), 1)


def _create_panels(count: int) -> tuple[Figure, list[Axes]]:
    column_count, row_count = min(count, 3), -(-count // 3)
    figure = create_figure(max(3.2 * column_count, 5), 2.6 * row_count + 0.6)
    return figure, [figure.add_subplot(row_count, column_count, i + 1) for i in range(count)]


def _format_step_axes(axes: Axes) -> None:
    axes.margins(x=0)
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
