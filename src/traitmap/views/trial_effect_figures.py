"""A trial's estimates with their intervals: gains, effects and relative risks."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from traitmap.errors import InputError
from traitmap.trials import Trial
from traitmap.trials.evaluation.effects import OVERALL_TERM
from traitmap.views.style import GRAY, create_figure, get_palette_color

_RATIO_TICKS = (0.01, 0.05, 0.1, 0.2, 0.3, 0.5, 0.7, 0.8, 1, 1.2, 1.5, 2, 3, 4, 5, 7, 10, 20, 100)
_MAX_CURVES = 4
_MAX_PANEL_ROWS = 4


def draw_gain(trial: Trial) -> Figure:
    figure = create_figure(7, 2.6)
    axes = figure.subplots()
    held_out = pd.DataFrame(
        [trial.gain.vs_random, trial.gain.vs_best_action],
        ["held out, over random choice", "held out, over the best single action"],
    )
    _draw_forest_plot(axes, held_out)
    axes.plot([trial.claimed_gain, trial.claimed_after_shuffling], [2, 3], "D", color=GRAY)
    labels = [
        *held_out.index,
        "the model's claim over random choice",
        "its claim with actions shuffled",
    ]
    axes.set(yticks=range(4), yticklabels=labels, ylim=(3.5, -0.5))
    axes.set_xlabel("gain in the next step's reward, with 95% interval")
    return figure


def draw_effects(trial: Trial) -> Figure:
    return _draw_effect_panels(trial, trial.effects, is_ratio=False)


def draw_relative_risks(trial: Trial) -> Figure:
    if trial.relative_risks.empty:
        raise InputError("This trial has no relative risks: no outcome is binary or a count.")
    return _draw_effect_panels(trial, trial.relative_risks, is_ratio=True)


def draw_moderation(trial: Trial) -> Figure:
    curves = trial.moderation
    if curves.empty:
        raise InputError("This trial has no moderated effects. List `moderators` in the study.")
    # The contrasts, and then the clearest actions.
    overall = trial.effects[trial.effects.term == OVERALL_TERM].sort_values("p_value")
    actions = list(dict.fromkeys([*trial.log.contrasts, *overall.action]))[:_MAX_CURVES]
    rows = list(curves.groupby(["outcome", "measure"], sort=False))[:_MAX_PANEL_ROWS]
    moderators = curves.moderator.unique()[:_MAX_CURVES]
    figure = create_figure(2.5 + 3.2 * len(moderators), 0.6 + 2.4 * len(rows))
    panels = figure.subplots(len(rows), len(moderators), sharex="col", sharey="row", squeeze=False)
    handles = {}
    for row_axes, ((outcome, measure), row) in zip(panels, rows, strict=True):
        row_axes[0].set_ylabel(f"{outcome}: {measure}")
        for axes, moderator in zip(row_axes, moderators, strict=True):
            axes.axhline(float(measure != "difference"), color=GRAY, linewidth=0.8)
            for index, action in enumerate(actions):
                curve = row[(row.moderator == moderator) & (row.action == action)]
                color, x = get_palette_color(index), curve["value"]
                if len(curve) == 2:
                    x = x + 0.05 * (index - (len(actions) - 1) / 2)
                    axes.vlines(x, curve.low, curve.high, color=color)
                    axes.set(xticks=[0, 1], xlim=(-0.4, 1.4))
                else:
                    axes.fill_between(x, curve.low, curve.high, color=color, alpha=0.12, lw=0)
                (handles[action],) = axes.plot(
                    x, curve.estimate, "o" if len(curve) == 2 else "-", color=color
                )
    for axes, moderator in zip(panels[-1], moderators, strict=True):
        axes.set_xlabel(moderator)
    figure.legend(
        handles.values(),
        handles.keys(),
        loc="outside upper center",
        ncols=2 * len(moderators),
        title="action",
    )
    return figure


def _draw_effect_panels(trial: Trial, table: pd.DataFrame, *, is_ratio: bool) -> Figure:
    """Draw the overall effects, with a panel for each outcome."""
    control = trial.log.actions[trial.log.control]
    overall = table[table.term == OVERALL_TERM]
    overall = overall.set_index(
        overall.action.where(
            overall.against == control, overall.action + " against " + overall.against
        )
    )
    outcomes = overall.outcome.unique()
    figure = create_figure(3 + 3 * len(outcomes), 1.3 + 0.3 * len(overall) / len(outcomes))
    panels = figure.subplots(1, len(outcomes), sharey=True, squeeze=False)[0]
    panels[0].set_ylabel("action")
    for axes, outcome in zip(panels, outcomes, strict=True):
        _draw_forest_plot(axes, overall[overall.outcome == outcome], null_value=1.0 * is_ratio)
        measure = "relative risk" if is_ratio else "effect"
        axes.set(title=outcome, xlabel=f"{measure} against action {control}, with 95% interval")
        if is_ratio:
            low, high = np.clip(axes.dataLim.intervalx, 0.01, 100)
            axes.set(xscale="log", xlim=(min(low, 1) / 1.1, max(high, 1) * 1.1))
            values = _RATIO_TICKS[:: 1 if high / low < 10 else 2]
            ticks = [tick for tick in values if min(low, 1) / 1.1 <= tick <= max(high, 1) * 1.1]
            axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
            axes.xaxis.set_minor_locator(NullLocator())
    return figure


def _draw_forest_plot(axes: Axes, intervals: pd.DataFrame, null_value: float = 0.0) -> None:
    rows = np.arange(len(intervals))
    axes.axvline(null_value, color=GRAY, linewidth=0.8)
    axes.locator_params("x", nbins=5)
    axes.hlines(rows, intervals.low, intervals.high, color=get_palette_color(0))
    axes.plot(intervals.estimate, rows, "o", color=get_palette_color(0))
    axes.set(yticks=rows, yticklabels=intervals.index, ylim=(len(rows) - 0.5, -0.5))
