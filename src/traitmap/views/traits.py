"""Figures and reports of fits and designs."""

import contextlib
from collections.abc import Sequence

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

from traitmap.agents.choice_rule import CHOICE_RULE_TRAITS
from traitmap.errors import InputError, TraitmapError, format_unknown_name
from traitmap.inference.traits.formatting import list_identifiability_warnings
from traitmap.inference.traits.result import Fit
from traitmap.inference.traits.study_design.result import Design, format_variant
from traitmap.views import outcome_predictions  # noqa: F401 - It registers the view of predictions.
from traitmap.views.page import Page, Section, build_page, draw_result
from traitmap.views.style import GRAY, INK, PALE, create_figure, get_palette_color

_MAX_DRAWN_PEOPLE = 500
_MAX_PEOPLE_WITH_INTERVALS = 60
_MAX_BARS = 15
_MARKERS = "os^Dv<>ph*XP"
_INTENDED_BEHAVIORS = (
    "The table of behaviors gives the probability of each person's intended behavior. It is not "
    "how often they carry it out: the summary predicts those rates."
)
_COEFFICIENTS = (
    "Each coefficient is the mean change in a trait per unit of a number, or from a category's "
    "reference level to another, with the other covariates held constant. It is an association, "
    "not a cause."
)
_STRATEGY_LABELS = {"adaptive": "adaptive", "fixed": "fixed schedule", "random": "random variants"}


@draw_result.register
def draw_people(fit: Fit, *, traits: Sequence[str] = ()) -> Figure:
    """Draw the people in the plane of two `traits`, on the world's map if it has one."""
    if unknown_names := [name for name in traits if name not in fit.traits]:
        raise InputError(format_unknown_name("trait", unknown_names[0], fit.traits))
    if len(pair := list(traits or fit.traits)[:2]) < 2:
        return _draw_intervals(fit, pair)
    figure = create_figure(7, 5)
    axes = figure.add_subplot()
    x, y = (_select_estimates(fit, trait) for trait in pair)
    _draw_plane(axes, fit, pair, points := np.column_stack([x["median"], y["median"]]))
    if len(x) <= _MAX_PEOPLE_WITH_INTERVALS:
        axes.hlines(y["median"], x["low"], x["high"], color=INK, alpha=0.2, linewidth=0.7)
        axes.vlines(x["median"], y["low"], y["high"], color=INK, alpha=0.2, linewidth=0.7)
    groups, dots = x.groupby("group").indices, []
    for index, rows in enumerate(groups.values()):
        size, color = (
            22 if len(x) <= _MAX_PEOPLE_WITH_INTERVALS else 8,
            "white" if index % 2 else INK,
        )
        dots.append(_draw_dots(axes, points[rows], size, color, _MARKERS[index]))
    if len(dots) > 1:
        figure.legend(dots, list(map(str, groups)), loc="outside lower center", ncols=4)
    axes.set_title(f"{fit.task}: each person's estimate")
    return figure


@build_page.register
def _build_fit_page(fit: Fit) -> Page:
    people = {"people": draw_people(fit)}
    if len(fit.traits) > 1:
        people["intervals"] = _draw_intervals(fit, fit.traits)
    tables = {"estimates": fit.people.reset_index()}
    scores = {"models": fit.models, "baselines": fit.baseline_scores, "predictive_check": fit.check}
    if len(fit.person_losses.columns) > 1:
        tables["best_models"] = fit.person_losses.assign(best_model=fit.best_models).reset_index()
    if len(fit.trial_values):
        tables["trial_values"] = fit.trial_values.reset_index(allow_duplicates=True)
    effects = Section("What goes with the traits?")
    if len(fit.coefficients):
        figures = {"coefficients": draw_coefficients(fit)}
        effects = Section(
            effects.title, [_COEFFICIENTS], figures, {"coefficients": fit.coefficients}
        )
    if len(fit.behaviors.columns):
        tables["behaviors"] = fit.behaviors.round(4).reset_index(allow_duplicates=True)
    joint = {f"joint_{index + 1}": draw_joint(fit, pair) for index, pair in enumerate(fit.joint)}
    check, warnings = fit.predictive_check, list_identifiability_warnings(fit.uninformed, fit.joint)
    sections = [
        Section(
            "People",
            [
                "A dot is a person's posterior median, and a line their 90% interval. The "
                "map shows intended behaviors, without noise or failures, and the percentages "
                "under it are proportions of its area.",
            ],
            people,
        ),
        Section("What the choices do not reveal", [warning.message for warning in warnings], joint),
        Section(
            "The population",
            ["Each estimate is a posterior median, with its 90% interval."],
            tables={"population": fit.parameters},
            is_technical=True,
        ),
        effects,
        Section(
            "Does the model predict the choices?",
            [
                "Each choice is predicted from all the others. A lower log loss is better, and an "
                "excess of more than twice its error is a clear difference. The baselines only "
                "count what other choices were made in the same state.",
                f"The predictive check {'passed' if check.passed else 'failed'}: "
                f"{check.outside_count:,} of {check.share_count:,} observed proportions lie "
                "outside their predicted 90% range. A correct model leaves about a tenth outside.",
            ],
            {"predictive_check": _draw_check(fit.check)},
            {name: table for name, table in scores.items() if len(table)},
            is_technical=True,
        ),
        Section(
            "Could this study recover known traits?",
            ["Simulated people from the fitted population faced the same choices as these people."],
            {"recovery": _draw_recovery(fit)},
            is_technical=True,
        ),
        Section("Each person", [_INTENDED_BEHAVIORS] if "behaviors" in tables else [], {}, tables),
    ]
    return Page(f"Traits: {fit.task}", [s for s in sections if s.text or s.tables])


def _select_estimates(fit: Fit, trait: str) -> pd.DataFrame:
    """Return one trait's estimates, for as many people as a figure can show."""
    rows = pd.DataFrame(fit.people.xs(trait, level="trait"))
    rows = rows.iloc[:: -(-len(rows) // _MAX_DRAWN_PEOPLE)]
    return rows if "group" in rows else rows.assign(group="")


def _draw_dots(
    axes: Axes, points: np.ndarray, size: float, color: str, marker: str = "o"
) -> Artist:
    x, y = points.T
    return axes.scatter(x, y, size, color, marker=marker, edgecolor=INK, linewidth=0.5, zorder=5)


def _needs_log_scale(fit: Fit, trait: str) -> bool:
    """Return whether a trait spans orders of magnitude."""
    values = fit.members[trait]
    rates = ("impatience", "discount_rate", "curvature", "rationality")
    return trait in rates and values.quantile(0.95) > 8 * values.quantile(0.05)


def _label_axis(axes: Axes, fit: Fit, axis_name: str, trait: str, text: str | None = None) -> None:
    axes.set(**{f"{axis_name}label": trait if text is None else text})
    if _needs_log_scale(fit, trait):
        axes.set(**{f"{axis_name}scale": "log"})
        axis = axes.xaxis if axis_name == "x" else axes.yaxis
        axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        if fit.members[trait].max() < 500 * fit.members[trait].min():
            axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axis.set_minor_formatter(NullFormatter())


def _draw_plane(axes: Axes, fit: Fit, pair: Sequence[str], points: np.ndarray) -> None:
    """Label the axes, and draw the behavior map over a range that includes `points`."""
    from traitmap.maps import behavior_map
    from traitmap.views.behavior_map import draw_map

    unmapped = set() if fit.world is None else fit.world.trait_specs.keys() & CHOICE_RULE_TRAITS
    if fit.world is not None and unmapped.isdisjoint(pair):
        bounds = np.vstack([fit.members[list(pair)].quantile([0.01, 0.99]), points])
        ranges: dict = dict(
            zip(pair, zip(bounds.min(axis=0), bounds.max(axis=0), strict=True), strict=True)
        )
        others = fit.members.drop(columns=[*pair, *unmapped], errors="ignore").median()
        known = others.filter(
            [*fit.world.resolve_parameters(**dict.fromkeys(fit.world.parameters, 0))]
        )
        # A report on the people is useful even if their world cannot be mapped.
        with contextlib.suppress(TraitmapError):
            draw_map(axes, behavior_map(fit.world.set(**known.to_dict()), **ranges))
            return
    for axis_name, trait in zip("xy", pair, strict=True):
        _label_axis(axes, fit, axis_name, trait)


def _create_panels(count: int, height: float = 3.0) -> tuple[Figure, list[Axes]]:
    columns = min(count, 2)
    rows = -(-count // columns)
    figure = create_figure(7 if count > 1 else 5, height * rows)
    return figure, [figure.add_subplot(rows, columns, index + 1) for index in range(count)]


def _draw_intervals(fit: Fit, traits: Sequence[str]) -> Figure:
    figure, panels = _create_panels(len(traits))
    for axes, trait in zip(panels, traits, strict=True):
        rows = _select_estimates(fit, trait).sort_values(["group", "median"])
        for index, (group, positions) in enumerate(rows.groupby("group").indices.items()):
            group_rows = rows.iloc[positions]
            axes.vlines(
                positions,
                group_rows["low"],
                group_rows["high"],
                color=get_palette_color(index),
                alpha=0.35,
                linewidth=1,
            )
            axes.plot(
                positions,
                group_rows["median"],
                ".",
                color=get_palette_color(index),
                markersize=4,
                label=group,
            )
        axes.set(xlabel="people, in order", xticks=[])
        _label_axis(axes, fit, "y", trait)
    if "group" in fit.people:
        panels[0].legend(panels[0].lines, [str(line.get_label()) for line in panels[0].lines])
    return figure


def draw_coefficients(fit: Fit) -> Figure:
    """Draw each coefficient with its interval. Each has its own unit, and so its own axis."""
    rows = fit.coefficients.head(_MAX_BARS).to_dict("records")
    figure = create_figure(7, 0.5 + 0.6 * len(rows))
    for index, row in enumerate(rows):
        axes, limit = figure.add_subplot(len(rows), 1, index + 1), max(-row["low"], row["high"])
        color = GRAY if row["low"] <= 0 <= row["high"] else get_palette_color(0)
        axes.axvline(0, color=INK, linewidth=0.8)
        axes.plot([row["low"], row["high"]], [0, 0], color=color, linewidth=2)
        axes.plot(row["estimate"], 0, "o", color=color)
        axes.set_yticks([0], [f"{row['trait']}: {row['covariate']}"])
        axes.set_xlim(-1.1 * limit, 1.1 * limit)
        axes.xaxis.set_major_locator(MaxNLocator(5))
        axes.spines["left"].set_visible(False)
    figure.suptitle("Change in a trait per unit of a covariate, with its 90% interval", fontsize=11)
    return figure


def draw_joint(fit: Fit, pair: Sequence[str]) -> Figure:
    """Draw the two posteriors in which the traits of `pair` are most correlated."""
    figure = create_figure(7, 5)
    axes = figure.add_subplot()
    draws = fit.draws.sel(person=_select_estimates(fit, pair[0]).index, chain=0)
    correlation = abs(xr.corr(draws[pair[0]], draws[pair[1]], "draw")).to_series()
    chosen = correlation.nlargest(2).index
    samples = [
        draws[list(pair)].sel(person=person).to_dataarray().to_numpy().T for person in chosen
    ]
    _draw_plane(axes, fit, pair, np.vstack(samples))
    colors = INK, "white"
    dots = [
        _draw_dots(axes, sample, 9, color) for sample, color in zip(samples, colors, strict=False)
    ]
    figure.legend(
        dots, [f"person {person}" for person in chosen], loc="outside lower center", ncols=3
    )
    axes.set_title("Traits that suit a person's choices about equally well")
    return figure


def _draw_check(check: pd.DataFrame) -> Figure:
    figure = create_figure(5, 4.2)
    axes = figure.add_subplot()
    axes.axline((0, 0), slope=1, color=PALE, zorder=0)
    rows = check.nlargest(_MAX_DRAWN_PEOPLE, "decisions")
    axes.hlines(rows["observed"], rows["low"], rows["high"], color=GRAY, linewidth=1)
    inside = rows["observed"].between(rows["low"], rows["high"])
    axes.scatter(
        rows["predicted"],
        rows["observed"],
        14,
        np.where(inside, get_palette_color(0), get_palette_color(5)),
        zorder=3,
    )
    axes.set(xlabel="predicted proportion, with its 90% range", ylabel="observed proportion")
    axes.set_title("How often each option was chosen")
    return figure


def _draw_recovery(fit: Fit) -> Figure:
    figure, panels = _create_panels(len(fit.traits), 3.2)
    for axes, (trait, rows) in zip(panels, fit.recovery.groupby("trait", sort=False), strict=True):
        bounds = rows["true"].agg(["min", "max"])
        axes.plot(bounds, bounds, color=GRAY, linewidth=1)
        axes.vlines(rows["true"], rows["low"], rows["high"], color=get_palette_color(0), alpha=0.12)
        axes.plot(rows["true"], rows["median"], ".", color=get_palette_color(0), markersize=4)
        _label_axis(axes, fit, "x", str(trait), f"true {trait}")
        _label_axis(axes, fit, "y", str(trait), "estimate")
        covered = rows["true"].between(rows["low"], rows["high"]).mean()
        correlation = rows[["true", "median"]].corr("spearman").fillna(0).iloc[0, 1]
        axes.set_title(f"rank correlation {correlation:.2f}, {covered:.0%} covered", fontsize=10)
    return figure


@draw_result.register
def draw_errors(design: Design) -> Figure:
    """Draw each trait's error against the number of episodes."""
    figure, panels = _create_panels(len(design.precision), 3.2)
    for axes, (trait, target) in zip(panels, design.precision.items(), strict=True):
        for strategy, label in _STRATEGY_LABELS.items():
            if strategy == "fixed" or len(design.variants) > 1:
                axes.plot(design.errors.loc[strategy, trait], label=label)
        axes.axhline(target, color=GRAY, linestyle="--", linewidth=1, label="target")
        axes.set(xlabel="episodes per person", ylabel=f"typical error in {trait}", ylim=0)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    figure.legend(handles=list(panels[0].lines), loc="outside lower center", ncols=4)
    return figure


@build_page.register
def _build_design_page(design: Design) -> Page:
    labels = [format_variant(variant) for variant in design.variants[:_MAX_BARS]]
    figure = create_figure(7, 0.9 + 0.28 * len(labels))
    axes = figure.add_subplot()
    axes.barh(range(len(labels)), design.bits[:_MAX_BARS], tick_label=labels)
    axes.invert_yaxis()
    axes.set_xlabel("bits expected from one episode")
    schedule = pd.DataFrame(
        design.schedule, pd.RangeIndex(1, len(design.schedule) + 1, name="episode")
    )
    sections = [
        Section(
            "How many episodes?",
            ["The root mean square error of the estimates, in a study of simulated people."],
            {"errors": draw_errors(design)},
        ),
        Section(
            "Which variant reveals most?",
            (),
            {"variants": figure},
            {"variants": design.ranking},
            is_technical=True,
        ),
        Section(
            "A schedule for everyone",
            ["Each variant is the one that adds most to those before it."],
            tables={"schedule": schedule.reset_index(), "errors": design.errors.reset_index()},
        ),
    ]
    return Page(f"Design: {design.task}", sections)
