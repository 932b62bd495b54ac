"""Figures and the report of a comparison of coaching strategies."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from traitmap.coaching import Comparison
from traitmap.coaching.coach import format_noise_lines
from traitmap.views.page import Page, Section, build_page, draw_result
from traitmap.views.style import GRAY, INK, PALE, create_figure, get_palette_color

_WEAR_OFF_NOTE = " The wear-off is the proportion of an effect that each delivery removes."


@draw_result.register
def draw_comparison(result: Comparison) -> Figure:
    """Draw each strategy's proportion of the oracle's gain, and the best ones' scores."""
    figure = create_figure(9, max(3.6, 0.9 + 0.2 * len(result.strategies)))
    bar_axes, line_axes = figure.subplots(1, 2)
    colors = {"oracle": INK, "coach": get_palette_color(0), result.best_rival: get_palette_color(1)}
    _draw_gains(bar_axes, result, colors)
    lines = result.scores if result.retention is None else result.retention
    for name, color in ({"nothing": GRAY} | colors).items():
        marker = "o" if lines.shape[1] <= 20 else ""
        line_axes.plot(lines.loc[name], color=color, marker=marker, markersize=4, label=name)
    if result.retention is None:
        line_axes.set(title=f"Score: 1 for {result.coach.to}, less the cost", xlabel="episode")
    else:
        line_axes.set(title=f"Users under way or {result.coach.to}", xlabel="steps taken")
        line_axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    line_axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    figure.legend(loc="outside lower right", ncols=4)
    figure.suptitle(f"Simulated users in {result.coach.world.name}", x=0.01, ha="left")
    return figure


@build_page.register
def build_comparison_page(result: Comparison) -> Page:
    """Return the report: the comparison, the coach's offers, and its estimates."""
    ranking = result.strategies.sort_values("score", ascending=False, kind="stable")
    wear_off_note = _WEAR_OFF_NOTE if "wear_off" in result.effects else ""
    sections = [
        Section(
            "The coach and the baselines",
            [
                "All strategies get the same simulated users. The oracle knows each user's traits "
                "and the true effects. A share of 0 is no better than no intervention. "
                "The baselines explore as often as the coach. Thompson sampling has no model of "
                "users: it learns from one user's results or, pooled, from everyone's. A rule "
                "waits for a user's first failure, and then always offers one intervention."
            ],
            {"comparison": draw_comparison(result)},
            {"strategies": ranking.round(4).reset_index()},
        ),
        Section(
            "What the coach offered",
            ["The proportion of users who got each intervention."],
            {"offers": _draw_offers(result.offers)},
        ),
        Section(
            "What the coach learned",
            [
                "Each mean shift as given and as learned across users, with a 90% interval. An "
                "intervention that was never offered keeps its prior." + wear_off_note,
                *format_noise_lines(result.noise),
            ],
            tables={"effects": result.effects.reset_index()},
        ),
    ]
    return Page(f"Coaching toward {result.coach.to} in {result.coach.world.name}", sections)


def _draw_gains(axes: Axes, result: Comparison, colors: dict[str, str]) -> None:
    table = result.strategies.sort_values("score")
    has_oracle_gain = not result.is_oracle_gain_small
    values = table["share"] if has_oracle_gain else table["score"] - table["score"]["nothing"]
    positions = np.arange(len(table))
    container = axes.barh(positions, values, color=[colors.get(name, PALE) for name in table.index])
    axes.bar_label(
        container, fmt="{:z.0%}" if has_oracle_gain else "{:z.3f}", padding=3, fontsize=8
    )
    axes.axvline(0, color=GRAY, linewidth=0.8)
    axes.set_yticks(positions, table.index)
    axes.margins(x=0.2, y=0.02)
    axes.set_title(
        "Proportion of the oracle's gain" if has_oracle_gain else "Gain over no intervention"
    )
    if has_oracle_gain:
        axes.xaxis.set_major_formatter(PercentFormatter(1))


def _draw_offers(offers: pd.DataFrame) -> Figure:
    figure = create_figure(7, 3.2)
    axes, bottom = figure.subplots(), np.zeros(len(offers))
    edges = np.arange(len(offers) + 1) + 0.5
    for index, name in enumerate(offers):
        if offers[name].any():
            color = get_palette_color(index - 1) if index else PALE
            top = bottom + offers[name].to_numpy()
            axes.stairs(top, edges, baseline=bottom, fill=True, color=color, label=name)
            bottom = top
    axes.set(xlabel=offers.index.name, xlim=edges[[0, -1]], ylim=(0, 1))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    figure.legend(loc="outside right upper", reverse=True)
    return figure
