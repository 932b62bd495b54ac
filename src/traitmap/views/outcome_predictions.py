"""Figures and the report of a fit's predictions for new people."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from traitmap.inference.traits.prediction.backtest import Backtest
from traitmap.inference.traits.prediction.result import OutcomePrediction
from traitmap.views.page import Page, Section, build_page, draw_result
from traitmap.views.style import GRAY, create_figure, get_palette_color

_MAX_DRAWN_COLUMNS = 6


@draw_result.register
def draw_endings(prediction: OutcomePrediction) -> Figure:
    """Draw how the probability of each ending, or else of each next action, varies by person."""
    endings, is_active = prediction.endings, prediction.is_active
    table, title = endings, f"Endings {prediction.window}"
    if is_active.any():
        table = endings[is_active]
    if is_active.any() and not table.any(axis=None):
        table, title = prediction.next_action[is_active], "Next action"
    means = table.mean()
    figure = create_figure(7, 4)
    axes = figure.add_subplot()
    proportions = np.linspace(0, 1, 201)
    for index, name in enumerate(means[means > 0].nlargest(_MAX_DRAWN_COLUMNS).index):
        values = np.quantile(table[name], 1 - proportions, method="nearest")
        label = f"{name} (mean {means[name]:.0%})"
        axes.plot(proportions, values, color=get_palette_color(index), label=label)
    axes.set(xlabel="people, from the highest probability to the lowest", ylabel="probability")
    axes.set(xlim=(0, 1), ylim=(-0.02, 1.02), title=f"{title}: {len(table):,} people")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    figure.legend(
        handles=list(axes.lines),
        labels=[str(x.get_label()) for x in axes.lines],
        loc="outside lower center",
        ncols=3,
    )
    return figure


def draw_calibration(backtest: Backtest) -> Figure:
    """Draw the observed against the predicted probability of each ending."""
    figure = create_figure(5.5, 5)
    axes = figure.add_subplot()
    axes.axline((0, 0), slope=1, color=GRAY, linewidth=1, linestyle="--", zorder=0)
    scores, lines = backtest.scores.dropna().nlargest(_MAX_DRAWN_COLUMNS, "observed"), []
    for index, ending in enumerate(scores.index):
        rows = backtest.calibration[backtest.calibration["ending"] == ending]
        lines += axes.plot(
            rows["predicted"], rows["observed"], "o-", color=get_palette_color(index)
        )
    axes.set(xlabel="predicted probability", ylabel="observed proportion")
    axes.set_title(f"Predictions after {backtest.cutoff:,} steps, against what followed")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    labels = [f"{ending} (AUC {auc:.2f})" for ending, auc in scores["auc"].items()]
    figure.legend(lines, labels, loc="outside lower center", ncols=2)
    return figure


@build_page.register
def _build_prediction_page(prediction: OutcomePrediction) -> Page:
    sections = [
        Section(
            "What will happen?",
            ["Each probability averages over the person's posterior, and over the fit's."],
            {"endings": draw_endings(prediction)},
        )
    ]
    if (backtest := prediction.backtest) is not None:
        text = (
            "Each point is a set of people with similar predictions. A calibrated model's points "
            "lie near the diagonal. AUC is the probability that a person who reached an ending "
            "had a higher prediction of it than one who did not."
        )
        tables = {"backtest": backtest.scores.reset_index(), "calibration": backtest.calibration}
        figures = {"calibration": draw_calibration(backtest)}
        sections.append(Section("Were earlier predictions right?", [text], figures, tables))
    table = prediction.to_frame().round(6).reset_index(allow_duplicates=True)
    sections.append(Section("Each person", tables={"predictions": table}))
    return Page(f"Predictions: {prediction.task}", sections)
