"""A trial's figures: the policy, and the smoking poster's six."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import FancyArrowPatch, Rectangle

from traitmap.trials import Trial
from traitmap.trials.evaluation.diagnostics import ALL_STATES
from traitmap.views.style import GRAY, INK, PALE, create_figure, get_palette_color

POLICY_COLORS = {"optimal": get_palette_color(0), "average": GRAY, "worst": get_palette_color(5)}
_MIN_DRAWN_PROBABILITY = 0.2
_MAX_SPELLED_FEATURES = 2  # With more, the states' descriptions do not fit under an axis.
_ARROW_STYLES = {
    1: ("to a higher value", get_palette_color(0)),
    0: ("same value", INK),
    -1: ("to a lower value", get_palette_color(5)),
}


def draw_policy(trial: Trial) -> Figure:
    stage, actions = trial.policy.first_stage, trial.log.actions
    probabilities = (
        pd.DataFrame(
            {
                state: {option.action: option.probability_best for option in options}
                for state, options in stage.items()
            }
        )
        .loc[actions]
        .T
    )
    labels = [trial.policy.describe_state(state) for state in stage]
    width = 1.6 + 0.08 * max(map(len, labels)) + 0.5 * max(len(actions), 4)
    is_rotated = max(map(len, actions)) * len(actions) > 5 * max(len(actions), 6)
    figure = create_figure(width, 1.3 + 0.6 * is_rotated + 0.35 * len(stage))
    axes = figure.subplots()
    axes.imshow(probabilities, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    for (row, column), probability in np.ndenumerate(probabilities.to_numpy()):
        if probability >= 0.05:
            text_color = "white" if probability > 0.55 else INK
            axes.text(
                column,
                row,
                ">99%" if probability > 0.99 else f"{probability:.0%}",
                ha="center",
                va="center",
                color=text_color,
                size=9,
            )
    for row, (best, *_) in enumerate(stage.values()):
        corner = (actions.index(best.action) - 0.5, row - 0.5)
        axes.add_patch(
            Rectangle(corner, 1, 1, fill=False, color=get_palette_color(1), lw=2, clip_on=False)
        )
    axes.set_yticks(range(len(stage)), labels)
    axes.set_xticks(
        range(len(actions)),
        actions,
        rotation=40 * is_rotated,
        ha="right" if is_rotated else "center",
    )
    axes.set(title="Probability of being best", xlabel="action")
    return figure


def draw_model(trial: Trial) -> Figure:
    figure = create_figure(7, 2.4)
    axes = figure.subplots()
    study = trial.log.study
    box = {"boxstyle": "round,pad=1", "facecolor": PALE, "edgecolor": "none"}
    for x, name in ((0.08, "Coach\n(the policy)"), (0.92, "Person")):
        axes.text(x, 0.5, name, ha="center", va="center", bbox=box, weight="bold")
    arrows = [
        (0.8, f"action: one of {len(trial.log.actions)}", "->"),
        (0.5, f"reward: {', '.join(study.outcomes)} (discount {study.discount:g})", "<-"),
        (0.2, f"next state: {', '.join(trial.features) or 'no feature was selected'}", "<-"),
    ]
    for y, label, style in arrows:
        axes.annotate(
            "",
            (0.82, y),
            (0.2, y),
            arrowprops={"arrowstyle": style, "color": get_palette_color(0), "lw": 1.5},
        )
        axes.text(0.51, y + 0.04, label, ha="center", size=9)
    axes.set_axis_off()
    return figure


def draw_reward_errors(trial: Trial) -> Figure:
    figure = create_figure(7, 5)
    error_axes, reward_axes = figure.subplots(2, sharex=True, height_ratios=(3, 2))
    _draw_scores_by_state(
        error_axes, trial, "absolute error", ["action", "state", "state and action"]
    )
    _draw_scores_by_state(reward_axes, trial, "reward", ["observed"])
    error_axes.set(ylabel="mean absolute error", xlabel="")
    reward_axes.axhline(
        trial.leave_one_out["mean"]["reward", "observed", ALL_STATES], color=GRAY, linestyle=":"
    )
    reward_axes.set_ylabel("mean reward")
    figure.legend(
        *error_axes.get_legend_handles_labels(),
        loc="outside upper center",
        ncols=3,
        title="Reward predicted from",
    )
    return figure


def draw_next_states(trial: Trial) -> Figure:
    figure = create_figure(7, 3.6)
    axes = figure.subplots()
    _draw_scores_by_state(axes, trial, "probability", ["uniform", "stay", "model"])
    axes.set(ylabel="probability of the observed next state", ylim=(0, None))
    figure.legend(loc="outside upper center", ncols=3, title="Next state predicted by")
    return figure


def draw_transitions(trial: Trial) -> Figure:
    matrix, values = trial.course.transition_matrix, trial.fitted.action_values[0]
    values = values[np.arange(len(matrix)), trial.fitted.ranking[0, :, 0]].round(9)
    figure = create_figure(6.5, 6.5)
    axes = figure.subplots()
    positions = 1j * np.exp(-2j * np.pi * np.arange(len(matrix)) / len(matrix))
    points, radius = np.column_stack([positions.real, positions.imag]), min(24, 300 / len(matrix))
    axes.scatter(positions.real, positions.imag, s=(2 * radius) ** 2, color=PALE, zorder=2)
    for (x, y), name, value in zip(points, matrix.index, values, strict=True):
        axes.text(x, y, f"{name}\n{value:.2f}", ha="center", va="center", size=min(9, radius / 1.8))
    for source, target in np.argwhere(matrix.to_numpy() >= _MIN_DRAWN_PROBABILITY):
        probability = matrix.iloc[source, target]
        endpoints, curvature, shrink = positions[[source, target]], 0.15, radius
        label = endpoints.mean() - 1j * np.diff(endpoints)[0] * curvature / 2
        if source == target:
            endpoints, curvature, shrink = 1.13 * endpoints * np.exp([-0.08j, 0.08j]), 1.6, 0
            label = 1.39 * positions[source]
        axes.add_patch(
            FancyArrowPatch(
                *((end.real, end.imag) for end in endpoints),
                connectionstyle=f"arc3,rad={curvature}",
                arrowstyle="-|>",
                mutation_scale=13,
                shrinkA=shrink,
                shrinkB=shrink,
                color=_ARROW_STYLES[np.sign(values[target] - values[source])][1],
                linewidth=4 * probability,
            )
        )
        background = {"facecolor": "white", "edgecolor": "none", "pad": 0.5}
        axes.text(
            label.real,
            label.imag,
            f"{probability:.0%}",
            ha="center",
            va="center",
            size=8,
            bbox=background,
        )
    handles = [Line2D([], [], color=color, label=name) for name, color in _ARROW_STYLES.values()]
    figure.legend(handles=handles, loc="outside lower center", ncols=3)
    title = f"State values, and the policy's transitions of at least {_MIN_DRAWN_PROBABILITY:.0%}"
    if trial.features:
        title += f"\nDigits: {', '.join(trial.features)} (0 is low, 1 is high)"
    axes.set(xlim=(-1.5, 1.5), ylim=(-1.5, 1.5), aspect="equal", title=title)
    axes.set_axis_off()
    return figure


def draw_occupancy(trial: Trial) -> Figure:
    percentages = 100 * trial.course.occupancy
    figure = create_figure(6 + 1.2 * len(trial.features), max(3.8, 0.25 * len(percentages.columns)))
    axes = figure.subplots()
    axes.stackplot(
        percentages.index,
        percentages.T,
        labels=_describe_states(trial, percentages.columns),
        edgecolor="white",
        linewidth=0.5,
    )
    axes.set(xlabel="steps under the policy, from a uniform start", ylabel="% of people")
    axes.margins(0)
    axes.locator_params("x", integer=True)
    figure.legend(
        loc="outside right upper",
        title="state",
        reverse=True,
    )
    return figure


def draw_rewards(trial: Trial) -> Figure:
    figure = create_figure(7, 3.8)
    axes = figure.subplots()
    for name, color in POLICY_COLORS.items():
        for people, style in {"everyone": ".-", "lowest quarter": "--"}.items():
            axes.plot(
                trial.course.rewards[name, people], style, color=color, label=f"{name}, {people}"
            )
    axes.set(xlabel="step", ylabel="mean reward, by the model")
    axes.locator_params("x", integer=True)
    figure.legend(loc="outside upper center", ncols=3)
    return figure


def _describe_states(trial: Trial, names: pd.Index) -> list[str]:
    """Put the policy's states into words, and keep other names, such as "dropped out"."""
    policy = trial.policy
    return [policy.describe_state(name) if name in policy.stages[0] else name for name in names]


def _draw_scores_by_state(axes: Axes, trial: Trial, score: str, predictors: list[str]) -> None:
    for index, predictor in enumerate(predictors):
        scores = trial.leave_one_out.loc[score, predictor]
        x = np.arange(len(scores)) + 0.2 * (index - (len(predictors) - 1) / 2)
        color = get_palette_color(index) if len(predictors) > 1 else INK
        axes.errorbar(
            x,
            scores["mean"],
            scores.high - scores["mean"],
            fmt="o",
            ms=4,
            color=color,
            label=predictor,
        )
    if len(trial.features) > _MAX_SPELLED_FEATURES:
        axes.set_xticks(range(len(scores)), scores.index, rotation=90 * (len(scores) > 12))
        axes.set_xlabel(f"start state: {', '.join(trial.features)} (0 is low, 1 is high)")
    else:
        labels = [name.replace(", ", "\n") for name in _describe_states(trial, scores.index)]
        axes.set_xticks(range(len(scores)), labels, size=9)
        axes.set_xlabel("start state")
