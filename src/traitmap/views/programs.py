"""Draw a world with variables: its rules, the plane of its states, and paths as timelines."""

import tomllib
from collections.abc import Mapping
from textwrap import wrap
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from traitmap.views.graph import NodePositions
from traitmap.views.style import GRAY, INK, PALE, create_figure, get_palette_color, truncate_label
from traitmap.worlds import Path, World
from traitmap.worlds.data import Program
from traitmap.worlds.variables import StateVariables, VariableSpec, decode_values, factorize_column

_MAX_DRAWN_OUTCOMES = 30
_MAX_TIMELINE_VARIABLES = 6
_MAX_TICK_LABELS = 12
_MAX_PLANE_POINTS = 5_000
# The left edge and the width in characters of the rule diagram's columns.
_ACTION_COLUMN, _PROBABILITY_COLUMN, _EFFECT_COLUMN = (0.01, 30), (0.33, 36), (0.67, 40)
_LINE_HEIGHT = 0.17  # In inches.
_RULES_WIDTH = 9.0


def list_rule_rows(program: Program) -> pd.DataFrame:
    """Return one row of text for each outcome of each rule."""
    rows = [
        {
            "rule": number,
            "line": program.rule_lines[number - 1],
            "action": str(rule["action"]),
            "when": str(rule.get("when", "")),
            "action_reward": str(rule.get("reward", "")),
            "probability": str(outcome.get("probability", 1)),
            "true_probability": str(outcome.get("true_probability", "")),
            "update": _format_updates(outcome),
            "to": str(outcome.get("to", "")),
            "reward": str(outcome.get("reward", "")),
        }
        for number, rule in enumerate(tomllib.loads(program.text)["transitions"], 1)
        for outcome in rule["outcomes"]
    ]
    return pd.DataFrame(rows)


def draw_rules_figure(program: Program) -> Figure:
    """Draw each rule as an action with an arrow to each outcome. The intended one is solid."""
    figure = create_figure(_RULES_WIDTH)
    axes = figure.add_subplot(xlim=(0, 1))
    axes.set_axis_off()
    rows, content = list_rule_rows(program), tomllib.loads(program.text)

    def write_lines(column: tuple[float, int], top: float, *texts: str, **style: Any) -> float:
        """Write the nonempty `texts` downward from the line `top`, and return the next line."""
        for text in filter(None, texts):
            for line in wrap(truncate_label(text, 4 * column[1]), column[1]):
                axes.text(column[0], top, line, va="center", size=8.5, **style)
                top += 1
        return top

    headings = {"Action": _ACTION_COLUMN, "Probability": _PROBABILITY_COLUMN}
    for heading, column in (headings | {"Effect": _EFFECT_COLUMN}).items():
        write_lines(column, 0, heading, color=GRAY)
    top = 1.6
    for index, (_, outcomes) in enumerate(rows[:_MAX_DRAWN_OUTCOMES].groupby("rule")):
        rule, color, bottom = outcomes.iloc[0], get_palette_color(index), top
        for rank, outcome in enumerate(outcomes.to_dict("records")):
            arrow = {"arrowstyle": "-|>", "color": color, "ls": ":" if rank else "-"}
            ends = (_PROBABILITY_COLUMN[0] - 0.005, bottom), (_PROBABILITY_COLUMN[0] - 0.07, top)
            axes.annotate("", *ends, arrowprops=arrow)
            probabilities = (
                outcome["probability"],
                _add_prefix("true:", outcome["true_probability"]),
            )
            effects = [
                outcome["update"],
                _add_prefix("ends in", outcome["to"]),
                _add_prefix("reward", outcome["reward"]),
            ]
            bottom = 0.4 + max(
                write_lines(_PROBABILITY_COLUMN, bottom, *probabilities),
                write_lines(_EFFECT_COLUMN, bottom, *(effects if any(effects) else ["none"])),
            )
        details = _add_prefix("when", rule["when"]), _add_prefix("reward", rule["action_reward"])
        name_end = write_lines(_ACTION_COLUMN, top, rule["action"], weight="bold", color=color)
        bottom = max(bottom, write_lines(_ACTION_COLUMN, name_end, *details) + 0.4)
        axes.axhline(top - 0.9, color=PALE, lw=1)
        top = bottom + 0.5
    axes.axhline(top - 0.9, color=GRAY, lw=1)
    shared = {"every step": content.get("each_step", {}), **content.get("terminal", {})}
    for name, entry in list(shared.items())[:_MAX_DRAWN_OUTCOMES]:
        parts = [_add_prefix(key, entry.get(key, "")) for key in ("when", "reward")]
        text = "; ".join(filter(None, [_format_updates(entry), *parts]))
        is_terminal = name in content.get("terminal", {})
        if text or is_terminal:
            top = 0.3 + max(
                write_lines(_ACTION_COLUMN, top, "ends in " * is_terminal + name, weight="bold"),
                write_lines((_PROBABILITY_COLUMN[0], 80), top, text),
            )
    if len(rows) > _MAX_DRAWN_OUTCOMES:
        note = f"{len(rows) - _MAX_DRAWN_OUTCOMES} more outcomes are in the table of rules."
        top = write_lines((0.01, 80), top, note, color=GRAY)
    axes.set_ylim(top - 0.4, -0.7)
    figure.set_figheight(_LINE_HEIGHT * (top + 1))
    return figure


def draw_state_plane(axes: Axes, world: World, variables: StateVariables) -> NodePositions:
    """Draw the reachable values of the two variables with the most values."""
    columns = [factorize_column(column) for column in variables.values.T]
    indices = sorted(range(len(columns)), key=lambda index: -len(columns[index][0]))[:2]
    points = np.zeros((len(variables.values), 2))
    points[:, : len(indices)] = variables.values[:, indices]
    distinct = np.unique(points.view(complex))
    distinct = distinct[:: 1 + len(distinct) // _MAX_PLANE_POINTS]
    axes.scatter(distinct.real, distinct.imag, s=min(30, 3_000 / len(distinct)), color=GRAY, lw=0)
    axes.set_yticks([])
    for axis, index in zip((axes.xaxis, axes.yaxis), indices, strict=False):
        _label_axis(axis, variables.names[index], variables.specs[variables.names[index]])
    return dict(zip(world.states, zip(*points.T.tolist(), strict=True), strict=False))


def draw_timelines(
    world: World, variables: StateVariables, paths: Mapping[str, Path], colors: Mapping[str, str]
) -> Figure:
    """Draw each path's actions, and below them each variable, against the step."""
    values = {name: _list_path_values(world, variables, path) for name, path in paths.items()}
    # A variable that only counts the steps would repeat the horizontal axis.
    indices = [
        index
        for index in range(len(variables.names))
        if not all((np.diff(rows[:, index]) == 1).all() for rows in values.values())
        or max(map(len, values.values())) <= 2
    ][:_MAX_TIMELINE_VARIABLES]
    heights = [min(0.5 + 0.35 * len(world.actions), 4), *[1.1] * len(indices)]
    figure = create_figure(7, 1 + sum(heights))
    panels = figure.subplots(len(heights), sharex=True, height_ratios=heights, squeeze=False)[:, 0]
    for rank, (name, path) in enumerate(paths.items()):
        offset = 0.5 * (rank + 0.5) / len(paths) - 0.25  # It separates paths that coincide.
        style: dict[str, Any] = {"color": colors[name], "ms": min(5, 200 / len(path.states))}
        steps = np.arange(1, len(path.states) + 1)
        actions = np.array([world.actions.index(action) for action in path.actions]) + offset
        label = f" {truncate_label(name)}"
        if world.terminal[world.get_state_index(path.states[-1])]:
            label += f" (ends in {truncate_label(path.states[-1], 16)})"
        panels[0].plot(steps[:-1], actions, marker="s", lw=0.8, label=label, **style)
        for axes, index in zip(panels[1:], indices, strict=True):
            axes.plot(steps, values[name][:, index] + 0.4 * offset, marker="o", lw=1.5, **style)
    _label_axis(panels[0].yaxis, "action", VariableSpec(0, len(world.actions) - 1, world.actions))
    panels[0].set_ylim(len(world.actions) - 0.5, -0.5)
    for axes, index in zip(panels[1:], indices, strict=True):
        _label_axis(axes.yaxis, variables.names[index], variables.specs[variables.names[index]])
    for axes in panels:
        axes.grid(axis="y", color=PALE)
    _label_axis(panels[-1].xaxis, "step (variables are shown before it)", VariableSpec(0, 0))
    figure.align_ylabels()
    figure.legend(loc="outside lower center", ncols=min(len(paths), 2), labelcolor=INK)
    return figure


def _list_path_values(world: World, variables: StateVariables, path: Path) -> np.ndarray:
    """Return the variables before each step and after the last, as (states, variables)."""
    before = variables.values[[world.get_state_index(state) for state in path.states[:-1]]]
    after = [value for _, value in world.get_last_values(path).values()]
    return np.vstack([decode_values(before), after])


def _label_axis(axis: Any, name: str, spec: VariableSpec) -> None:
    axis.set_label_text(truncate_label(name, 40))
    axis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))
    if spec.labels:
        ticks = range(0, len(spec.labels), 1 + len(spec.labels) // _MAX_TICK_LABELS)
        axis.set_ticks(ticks, [truncate_label(spec.labels[tick], 16) for tick in ticks])


def _format_updates(entry: Mapping[str, Any]) -> str:
    return ", ".join(f"{name} ← {value}" for name, value in entry.get("update", {}).items())


def _add_prefix(prefix: str, value: Any) -> str:
    return "" if value == "" else f"{prefix} {value}"
