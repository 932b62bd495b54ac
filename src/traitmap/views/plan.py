"""Figures and reports of plans, populations and simulated logs."""

from collections.abc import Mapping
from itertools import islice

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from traitmap.planning import Plan, Population, Simulation
from traitmap.views.page import Page, Section, build_page, draw_result
from traitmap.views.style import create_figure, truncate_label
from traitmap.views.world import build_world_section, draw_world_figure

_MAX_BARS = 15
_MAX_PATHS = 6


@draw_result.register
def _draw_plan(plan: Plan, *, colors: Mapping[str, str] | None = None) -> Figure:
    paths = {}
    if plan.world.intentions_known:
        paths = dict(zip(np.ravel(plan.behavior), np.ravel(plan.path), strict=True))
    paths = dict(islice(paths.items(), _MAX_PATHS))
    return draw_world_figure(plan.world, paths=paths, colors=colors)[0]


@build_page.register
def _build_plan_page(plan: Plan) -> Page:
    content = plan.to_dict()
    sections = [Section("The intended path", figures={"path": draw_result(plan)})]
    if plan.shape:
        columns = {name: values for name, values in plan.parameter_values.items() if values.ndim}
        columns |= {name: content[name] for name in ("behavior", "start_value")}
        users = {name: np.broadcast_to(x, plan.shape).ravel() for name, x in columns.items()}
        sections.append(Section("The users", tables={"users": pd.DataFrame(users)}))
    else:
        states = pd.DataFrame({"value": content["values"], "action": content["policy"]})
        sections += [
            Section(
                "How episodes really end",
                ["The path is an intention. These probabilities include noise and failures."],
                {"endings": _draw_bars(content["endings"], "probability")},
            ),
            Section(
                "Values and actions at the first step",
                tables={"policy": states.reset_index(names="state")},
                is_technical=True,
            ),
        ]
    return Page(f"A plan for {plan.world.name}", [*sections, build_world_section(plan.world)])


@draw_result.register
def _draw_population(population: Population) -> Figure:
    panel_count = len(population.draws)
    figure = create_figure(3.2 * max(panel_count, 1), 2.8)
    for index, (name, values) in enumerate(population.draws.items(), 1):
        axes = figure.add_subplot(1, panel_count, index, xlabel=name, ylabel="proportion")
        is_finite = np.isfinite(values)
        axes.hist(values[is_finite], bins=25, weights=population.weights[is_finite])
    return figure


@build_page.register
def _build_population_page(population: Population) -> Page:
    figures, tables = {"population": draw_result(population)}, {"draws": population.to_frame()}
    return Page("A population", [Section("Traits", figures=figures, tables=tables)])


@draw_result.register
def _draw_simulation(simulation: Simulation) -> Figure:
    return _draw_bars(simulation.endings, "proportion of episodes")


@build_page.register
def _build_simulation_page(simulation: Simulation) -> Page:
    traits = simulation.people.drop(columns="person")
    figures = {"population": draw_result(Population(traits))} if len(traits.columns) else {}
    sections = [
        Section("How episodes ended", figures={"endings": draw_result(simulation)}),
        Section("The people's true traits", figures=figures, tables={"people": simulation.people}),
        Section("The log", tables={"log": simulation.log}, is_technical=True),
    ]
    return Page(f"A simulated log of {simulation.world.name}", sections)


def _draw_bars(proportions: Mapping[str, float], label: str) -> Figure:
    names = sorted(proportions, key=proportions.__getitem__)[-_MAX_BARS:]
    figure = create_figure(6, 1 + 0.3 * len(names))
    axes = figure.add_subplot(xlabel=label, xlim=(0, 1))
    widths, labels = [proportions[name] for name in names], list(map(truncate_label, names))
    axes.bar_label(axes.barh(range(len(names)), widths, tick_label=labels), fmt="{:.1%}", padding=3)
    return figure
