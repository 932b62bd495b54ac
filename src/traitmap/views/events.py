"""The figure and report of imported events."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from traitmap.logs.events.result import EventImport
from traitmap.views.page import Page, Section, build_page, draw_result
from traitmap.views.style import create_figure, truncate_label


@draw_result.register
def _draw_actions(result: EventImport) -> Figure:
    figure, counts = create_figure(7, 3.5), result.action_counts
    axes = figure.add_subplot(xlabel="period since the first event", ylabel="people")
    edges, bottom = np.arange(len(counts) + 1) + 0.5, np.zeros(len(counts))
    patches = []
    for column in counts.to_numpy().T:
        patches.append(axes.stairs(bottom + column, edges, baseline=bottom, fill=True))
        bottom = bottom + column
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(integer=True))
    axes.set_xlim(edges[0], edges[-1])
    figure.legend(patches, [*map(truncate_label, counts.columns)], loc="outside right upper")
    return figure


@build_page.register
def _build_import_page(result: EventImport) -> Page:
    sections = [
        Section(
            "Actions in each period",
            ["The total falls as episodes end, and as the export ends for people who joined late."],
            {"actions": draw_result(result)},
        ),
        Section(
            "Events",
            ["An event without an action still shows that the person had not dropped out."],
            tables={"event_types": result.event_types},
        ),
        Section(
            "State variables",
            ["The number of decisions in which each was logged, derived or unknown."],
            tables={"variables": result.variables},
            is_technical=True,
        ),
        Section("The log", tables={"log": result.log}, is_technical=True),
    ]
    return Page(f"Events imported into {result.world.name}", sections)
