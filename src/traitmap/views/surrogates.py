"""Figures and reports on neural user models: their training, their scores, their predictions."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from scipy import stats

from traitmap.surrogates import AssistantComparison, Evaluation, Posterior, Prediction, Surrogate
from traitmap.surrogates.assistants.comparison import BAYES_FILTER, NEURAL, NO_ASSISTANT
from traitmap.surrogates.metrics import METRICS
from traitmap.surrogates.serialization import serialize_record
from traitmap.views.page import Page, Section, build_page, draw_result
from traitmap.views.style import GRAY, INK, create_figure, get_palette_color

_REFERENCE_STYLES = {"population": (GRAY, "-"), "lookup": (GRAY, "--"), "oracle": (INK, ":")}
_TITLES = {"true_action_probability": "Probability of the true action", "log_loss": "Log loss"}
_PANELS_PER_ROW = 4
_PROBABILITY_PREFIX = "chance of "  # Of the columns in the released next.csv and steps.csv.


@draw_result.register
def _draw_training(model: Surrogate) -> Figure:
    figure, validations = create_figure(), _tabulate_validations(model)
    axes = figure.add_subplot(xlabel="Updates", title="Log loss on validation users")
    axes.plot(validations["update"], validations["log_loss"])
    axes.plot(
        model.best_validation.update, model.best_validation.log_loss, "o", label="selected weights"
    )
    axes.legend()
    return figure


@build_page.register
def _build_training_page(model: Surrogate) -> Page:
    text = [
        "The model keeps the weights with the lowest loss. The table's seconds exclude the "
        "simulation."
    ]
    section = Section(
        "Training", text, {"training": draw_result(model)}, {"checks": _tabulate_validations(model)}
    )
    if (held_out := model.metadata.held_out) is None:
        return Page("A trained user model", [section])
    losses = {model.metadata.config.model: held_out.log_loss, **held_out.baselines}
    table = pd.Series(losses, name="held_out_log_loss").rename_axis("model").reset_index()
    text = ["Each choice is predicted from that person's earlier ones. Lower is better."]
    scores = Section("Held-out choices", text, tables={"held_out": table})
    return Page("A trained user model", [scores, section])


@draw_result.register
def _draw_savings(comparison: AssistantComparison) -> Figure:
    scores = comparison.scores.drop(NO_ASSISTANT)
    figure = create_figure(7, 0.8 + 0.36 * len(scores))
    axes = figure.add_subplot(xlabel="Time saved, in % of what full knowledge saves")
    colors = [get_palette_color(0) if n in (NEURAL, BAYES_FILTER) else GRAY for n in scores.index]
    savings, errors = 100 * scores["saving"], 200 * scores["saving_error"]
    axes.bar_label(
        axes.barh(scores.index, savings, xerr=errors, color=colors), fmt="%.0f", padding=3
    )
    axes.axvline(0, color=INK, linewidth=0.8)
    axes.use_sticky_edges = False
    axes.margins(x=0.1)
    axes.invert_yaxis()
    return figure


@build_page.register
def _build_savings_page(comparison: AssistantComparison) -> Page:
    text = [
        "An assistant highlights one entry of the main menu, which draws the user's gaze. The "
        "neural assistant and the Bayes filter infer the entry from gaze and topics. Two upper "
        "bounds read what no real assistant can: the labels that the user saw, and the target. "
        "Error bars span two standard errors."
    ]
    tables = {"assistants": comparison.scores.reset_index()}
    section = Section("Time saved", text, {"savings": draw_result(comparison)}, tables)
    return Page("Assistants in the two-level menu", [section])


@draw_result.register
def _draw_scores(evaluation: Evaluation, *, published: Mapping[int, float] | None = None) -> Figure:
    """`published` holds the true-action probabilities of the paper's ANP, by earlier episodes."""
    figure = create_figure(9, 4)
    panels = figure.subplots(1, len(_TITLES))
    for axes, (metric, title) in zip(panels, _TITLES.items(), strict=True):
        axes.set(title=title, xlabel="Earlier episodes")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        for index, (model, rows) in enumerate(evaluation.scores.groupby("model", observed=True)):
            color, line_style = _REFERENCE_STYLES.get(str(model), (get_palette_color(index), "-"))
            episodes, errors = rows.index.get_level_values(1), 2 * rows[f"{metric}_error"]
            axes.errorbar(
                episodes,
                rows[metric],
                errors,
                color=color,
                ls=line_style,
                marker=".",
                label=str(model),
            )
    handles = panels[0].get_legend_handles_labels()[0]
    if published:
        points = list(published), list(published.values())
        handles += panels[0].plot(*points, "x", color=INK, label="published ANP", zorder=3)
    figure.legend(handles=handles, loc="outside right center")
    return figure


@build_page.register
def _build_scores_page(evaluation: Evaluation) -> Page:
    text = [
        "Bars span two standard errors over users. Choose models by log loss, where lower is "
        "better: overconfidence raises the probability of the true action."
    ]
    by_episode = {"scores": _tabulate_scores(evaluation.scores)}
    sections = [
        Section("Scores", text, {"scores": draw_result(evaluation)}),
        Section("Over all episodes", tables={"overall": _tabulate_scores(evaluation.overall)}),
        Section("By earlier episodes", tables=by_episode),
    ]
    if evaluation.idle_action:
        tables = {"active_scores": _tabulate_scores(evaluation.active_scores)}
        sections.append(Section(f"Without the action {evaluation.idle_action}", tables=tables))
    return Page(f"User models on {evaluation.simulator}", sections)


@draw_result.register
def _draw_calibration(prediction: Prediction) -> Figure:
    figure, probabilities = create_figure(4.5, 4.2), prediction.chances
    axes = figure.add_subplot(title="Calibration", xlim=(0, 1), ylim=(0, 1))
    axes.set(xlabel="Predicted probability of an action", ylabel="Observed frequency")
    logged = prediction.steps["action"].dropna().astype(str)
    predicted = probabilities.loc[logged.index].to_numpy().ravel()
    is_taken = (logged.to_numpy()[:, None] == probabilities.columns.to_numpy()).ravel()
    deciles = (
        pd.DataFrame({"predicted": predicted, "observed": is_taken})
        .groupby((10 * predicted).round())
        .agg(
            predicted=("predicted", "mean"),
            observed=("observed", "mean"),
            size=("observed", "size"),
        )
    )
    taken_counts = deciles["observed"] * deciles["size"]
    jeffreys = stats.beta(taken_counts + 0.5, deciles["size"] - taken_counts + 0.5)
    axes.plot([0, 1], [0, 1], ":", color=GRAY)
    axes.vlines(deciles["predicted"], *jeffreys.interval(0.9), color=GRAY)
    axes.plot(deciles["predicted"], deciles["observed"], "o-", clip_on=False)
    return figure


@build_page.register
def _build_prediction_page(prediction: Prediction) -> Page:
    sections = []
    if not prediction.next.empty:
        next_probabilities = prediction.next.add_prefix(_PROBABILITY_PREFIX).reset_index(
            names="person"
        )
        sections.append(Section("What people do next", tables={"next": next_probabilities}))
    if estimates := [
        {"person": person, "parameter": name, **estimate}
        for person, posterior in prediction.posteriors.items()
        for name, estimate in posterior.to_dict().items()
    ]:
        text = ["Means and 90% intervals, with the simulator's population as the prior."]
        sections.append(Section("Parameters", text, tables={"people": pd.DataFrame(estimates)}))
    text = [
        "Each row is predicted from that person's earlier rows. The diagonal is exact calibration. "
        "Bars are 90% intervals, which are wide in a short log."
    ]
    steps = prediction.steps.join(prediction.chances.add_prefix(_PROBABILITY_PREFIX))
    sections.append(
        Section("Steps", text, {"calibration": draw_result(prediction)}, {"steps": steps})
    )
    return Page("Predictions of a user model", sections)


@draw_result.register
def _draw_posterior(posterior: Posterior) -> Figure:
    count = posterior.draws.shape[1]
    rows, columns = -(-count // _PANELS_PER_ROW), min(count, _PANELS_PER_ROW)
    figure = create_figure(2.4 * columns, 2 * rows)
    for index, (name, values) in enumerate(posterior.draws.items(), start=1):
        _draw_histogram(figure.add_subplot(rows, columns, index, title=name, yticks=[]), values)
    return figure


@build_page.register
def _build_posterior_page(posterior: Posterior) -> Page:
    section = Section(
        "Parameters", (), {"posterior": draw_result(posterior)}, {"draws": posterior.draws}
    )
    return Page("One user's parameters", [section])


def _draw_histogram(axes: Axes, values: pd.Series) -> None:
    axes.spines["left"].set_visible(False)
    if (values % 1 == 0).all() and np.ptp(values) < 50:
        axes.hist(values, np.arange(values.min() - 0.5, values.max() + 1).tolist(), rwidth=0.8)
        axes.set_xlim(values.min() - 0.9, values.max() + 0.9)
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
    else:
        axes.hist(values, 12)


def _tabulate_scores(scores: pd.DataFrame) -> pd.DataFrame:
    """Return `scores` with the log loss first, and each error beside its metric."""
    columns = [name for metric in reversed(METRICS) for name in (metric, f"{metric}_error")]
    return scores[columns].reset_index()


def _tabulate_validations(model: Surrogate) -> pd.DataFrame:
    return pd.DataFrame(serialize_record(validation) for validation in model.metadata.validations)
