"""Figures and reports on rewards: what can be identified, and what was inferred."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.colors import Normalize, SymLogNorm
from matplotlib.figure import Figure

import traitmap as tm
from traitmap.inference.rewards import Identifiability, RewardFit
from traitmap.inference.rewards.constants import MIN_VISITS
from traitmap.inference.rewards.features import format_label
from traitmap.parameters import get_default_ranges
from traitmap.views.page import Page, Section, build_page, draw_result
from traitmap.views.style import GRAY, PALE, create_figure, get_palette_color
from traitmap.worlds import World

_MAX_DOTS = 30
_MAX_PANELS = 4
_MAX_MARKED_STATES = 625
_MAX_LABELED_SIDE = 12
_MARK_BOX = {"boxstyle": "circle,pad=0.1", "facecolor": "white", "linewidth": 0}
_MAX_CHANGES_DRAWN = 2
_MAX_CHANGES_LISTED = 12
# State-actions times steps, beyond which a map of all reward draws would delay the report.
_MAX_MAP_COST = 20_000


@draw_result.register
def _draw_identifiability(result: Identifiability) -> Figure:
    if result.invisible_share is None:
        raise tm.InputError("There is no figure past the exact test's limit. Use fewer unknowns.")
    if result.strong and result.errors is not None:
        return _draw_error_spectrum(result)
    return _draw_values(result.world, result.invisible_share, "Invisible proportion", max_value=1)


@build_page.register
def _build_identifiability_page(result: Identifiability) -> Page:
    sections = []
    if result.invisible_share is not None and not result.strong:
        figure = _draw_values(
            result.world, result.invisible_share, "Invisible proportion", max_value=1
        )
        sections += [
            Section(
                "What behavior cannot reveal",
                ["How much of a change in one unknown alone is invisible: 0 is none, 1 is all."],
                {"invisible_share": figure},
            ),
            *_build_invisible_sections(result.world, result.invisible),
        ]
    if not result.remedies.empty:
        text = "Each row changes the study, and counts the invisible changes that remain."
        tables = {"remedies": result.remedies}
        sections.append(Section("What would reveal more", [text], tables=tables))
    if result.errors is not None:
        text = (
            "Visible is not the same as estimable. Each direction is a combination of rewards; "
            "those above the line are known less well than the noise in users' choices. Four "
            "times the episodes halve every error."
        )
        figures = {"errors": _draw_error_spectrum(result)}
        sections.append(Section("How well the rest can be estimated", [text], figures))
    graph = result.graph
    tests = {
        "strongly connected": graph.strongly_connected,
        "period": graph.period,
        "coverable": graph.coverable,
        "cover time": graph.cover_time,
        "horizon bound": graph.horizon_bound,
    }
    text = "The tests of Kim et al. They prove nothing unless the world is weakly identifiable."
    tables = {"graph": pd.DataFrame([tests])}
    sections.append(Section("The domain graph", [text], tables=tables, is_technical=True))
    return Page(f"What behavior reveals of the rewards in {result.world.name}", sections)


@draw_result.register
def _draw_fit(fit: RewardFit) -> Figure:
    errors = fit.rewards["standard_error"]
    return _draw_values(fit.source, fit.estimate, "Estimated reward", errors=errors)


@build_page.register
def _build_fit_page(fit: RewardFit) -> Page:
    text = (
        "A question mark or a dotted line marks a reward that this log does not determine. In the "
        "table, its error is infinite, and low and high bound a 90% interval. Where "
        "invisible_share is above 0, other values fit exactly as well, and the interval is of the "
        "visible part."
    )
    if len(fit.worlds) > 1:
        text += f" Grids and maps show {next(iter(fit.worlds))}; tables cover all worlds."
    tables = {"rewards": fit.rewards.reset_index()}
    sections = [Section("The rewards", [text], {"rewards": _draw_fit(fit)}, tables)]
    text = (
        f"A state with under {MIN_VISITS} visits says little about its reward. A terminal state's "
        "visits are the arrivals that the logged actions lead to on average."
    )
    figure = _draw_values(fit.source, fit.visits, "Visits", max_value=max(fit.visits.max(), 1))
    tables = {"visits": fit.visits.round(1).sort_values(kind="stable").reset_index()}
    sections.append(Section("Where the log goes", [text], {"visits": figure}, tables))
    if fit.baselines:
        loss = fit.log_loss if fit.held_out_log_loss is None else fit.held_out_log_loss
        subset = "fitted" if fit.held_out_log_loss is None else "held-out"
        text = f"The log loss on the {subset} choices, beside predictors that only count choices."
        losses = pd.Series({"these rewards": loss, **fit.baselines}, name="log_loss")
        tables = {"baselines": losses.rename_axis("predictor").reset_index()}
        title = "How well the rewards predict"
        sections.append(Section(title, [text], tables=tables, is_technical=True))
    sections += _build_map_sections(fit)
    if fit.models is not None:
        text = (
            "Each model was fitted together with the rewards. held_out is its log-likelihood per "
            "decision on episodes that it did not see, and behind is its total loss to the best."
        )
        tables = {"models": fit.models.dropna(axis=1, how="all")}
        sections.append(Section("Which bias explains the log", [text], tables=tables))
    sections += _build_invisible_sections(fit.source, fit.invisible)
    return Page(f"Rewards inferred in {fit.source.name}", sections)


def _build_map_sections(fit: RewardFit) -> list[Section]:
    world = fit.world
    if (
        not world.intentions_known
        or len(world.state_indices) * (world.horizon or 1) > _MAX_MAP_COST
    ):
        return []
    discount = world.traits["discount"]
    ranges = get_default_ranges()
    low, high = ranges["discount"]
    user_types = tm.behavior_map(
        world, discount=(min(low, discount), max(high, discount)), confidence=ranges["confidence"]
    )
    text = (
        f"The rewards were fitted at discount {discount:.3g}. The map is hatched where rewards "
        "that fit the log about as well give another behavior: those that differ by an invisible "
        "change, or in a reward that the log does not determine."
    )
    return [Section("Who would do what", [text], {"map": tm.plot(user_types)})]


def _build_invisible_sections(world: World, changes: pd.DataFrame | None) -> list[Section]:
    if changes is None or changes.empty:
        return []
    listed = changes.iloc[:, :_MAX_CHANGES_LISTED]
    text = (
        "Any multiple of one of these changes can be added to the rewards without affecting "
        f"behavior. The table has {listed.shape[1]:,} of {changes.shape[1]:,}."
    )
    figures = {
        name.replace(" ", "_"): _draw_values(world, changes[name], name.capitalize())
        for name in changes.columns[:_MAX_CHANGES_DRAWN]
    }
    table = listed[listed.any(axis=1)].reset_index()
    return [Section("Invisible changes", [text], figures, {"invisible": table}, is_technical=True)]


def _draw_error_spectrum(result: Identifiability) -> Figure:
    figure = create_figure(6, 3.2)
    axes, errors = figure.subplots(), np.asarray(result.errors)
    max_error = 1e4 * result.noise
    axes.plot(
        np.arange(len(errors)) + 1, errors.clip(max=max_error), ".", color=get_palette_color(0)
    )
    axes.axhline(result.noise, color=GRAY, linestyle="--", linewidth=1)
    axes.set(yscale="log", xlabel="Visible directions, from best to worst known")
    axes.set_ylabel("Standard error" + f", cut at {max_error:g}" * bool((errors > max_error).any()))
    axes.yaxis.set_major_formatter("{x:g}")
    axes.yaxis.set_minor_formatter("")
    axes.locator_params("x", integer=True)
    axes.set_title(f"Errors from {result.episodes:,} episodes")
    return figure


def _draw_values(
    world: World,
    values: pd.Series,
    title: str,
    *,
    errors: pd.Series | None = None,
    max_value: float | None = None,
) -> Figure:
    """Draw one value per unknown: on the world's grid if it has one, and otherwise as dots.

    With `max_value`, the values are magnitudes from 0. One with an infinite error is marked.
    """
    by_state = _unstack_actions(values)
    if world.positions is None or by_state.index.name != "state" or by_state.shape[1] > _MAX_PANELS:
        return _draw_dot_plot(values, title, errors)
    color_limit = max_value or abs(values).max() or 1
    colors: dict[str, Any] = {"cmap": "RdBu", "norm": Normalize(-color_limit, color_limit)}
    if max_value:
        # On a linear scale, a few visits could not be told from none.
        norm = Normalize(0, 1) if max_value == 1 else SymLogNorm(1, vmin=0, vmax=max_value)
        colors = {"cmap": "Purples", "norm": norm}
    rows: Any = np.array_split(by_state.columns, 2 if by_state.shape[1] == _MAX_PANELS else 1)
    height, width = np.nanmax(world.positions, axis=0) - np.nanmin(world.positions, axis=0) + 1
    aspect = np.clip(height * len(rows) / (width * len(rows[0])), 0.3, 1.2)
    figure = create_figure(6, 0.4 * len(rows) + 4.8 * aspect)
    panels = figure.subplot_mosaic(rows)
    for name, axes in panels.items():
        image = _draw_on_grid(axes, world, by_state[name], **colors)
        if errors is not None and len(world.states) <= _MAX_MARKED_STATES:
            is_undetermined = np.isinf(_unstack_actions(errors)[name].reindex(world.states))
            for row, column in world.positions[is_undetermined] - np.nanmin(
                world.positions, axis=0
            ):
                if np.isfinite(row):
                    axes.text(column, row, "?", ha="center", va="center", bbox=_MARK_BOX)
        if len(panels) == 1 and max(height, width) <= _MAX_LABELED_SIDE:
            _label_endings(axes, world)
        axes.set_title(name)
    figure.colorbar(image, ax=list(panels.values()), label=title, shrink=0.8, format="{x:g}")
    return figure


def _label_endings(axes: Any, world: World) -> None:
    """Name each terminal state at the bottom of its cell."""
    positions = np.asarray(world.positions) - np.nanmin(np.asarray(world.positions), axis=0)
    box = _MARK_BOX | {"boxstyle": "round,pad=0.15"}
    for state in np.flatnonzero(world.terminal & np.isfinite(positions[:, 0])):
        row, column = positions[state]
        axes.text(
            column, row + 0.32, world.states[state][:12], ha="center", va="center", size=8, bbox=box
        )


def _unstack_actions(values: pd.Series) -> pd.DataFrame:
    return values.unstack(sort=False) if values.index.nlevels == 2 else values.to_frame("")


def _draw_on_grid(axes: Any, world: World, values: pd.Series, **colors: Any) -> Any:
    """Color each state's cell by its value. A cell without one is gray."""
    positions = pd.DataFrame(world.positions, world.states, ["row", "column"]).assign(value=values)
    cells = positions.dropna(subset="row").groupby(["row", "column"])["value"].mean().unstack()
    axes.set(xticks=[], yticks=[], facecolor=GRAY)
    axes.spines[:].set(visible=True, color=PALE)
    return axes.imshow(cells, **colors)


def _draw_dot_plot(values: pd.Series, title: str, errors: pd.Series | None) -> Figure:
    indices = np.sort(np.argsort(-abs(values.to_numpy()), kind="stable")[:_MAX_DOTS])
    figure = create_figure(6, 1 + 0.22 * len(indices))
    axes, rows = figure.subplots(), np.arange(len(indices))
    axes.axvline(0, color=PALE)
    error_bars = None if errors is None else np.nan_to_num(errors.iloc[indices], posinf=0)
    for row in rows[np.isinf(errors.iloc[indices])] if errors is not None else ():
        axes.axhline(row, color=GRAY, linestyle=":", linewidth=1)
    axes.errorbar(values.iloc[indices], rows, xerr=error_bars, fmt="o", markersize=4, ecolor=GRAY)
    axes.set_yticks(rows, [format_label(label)[:40] for label in values.index[indices]])
    axes.set(
        ylim=(len(indices) - 0.5, -0.5), xlabel=title + " ± standard error" * (errors is not None)
    )
    if len(indices) < len(values):
        axes.set_title(f"The {len(indices)} largest of {len(values):,}")
    return figure
