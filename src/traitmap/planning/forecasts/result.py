"""The result of `forecast_outcomes`, and its summary."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from traitmap.planning.forecasts.variants import INTERVAL_LEVEL, Difference, Quantity, Variant
from traitmap.planning.populations.table import TableReport
from traitmap.results import Overview, Result, ResultWarning
from traitmap.worlds.formatting import (
    build_glossary,
    disambiguate_name,
    format_largest,
    format_names,
    format_percent,
)

if TYPE_CHECKING:
    import pandas as pd

_MIN_VISIBLE_PROBABILITY = 5e-4
_MAX_DETAILED_DESIGNS = 8
_LISTED_STEP_COUNT = 4
_NORMAL_QUANTILE = 1.645  # Of `INTERVAL_LEVEL`.


@dataclass(frozen=True, eq=False, repr=False)
class Forecast(Result):
    """What will really happen to a population under each design.

    Attributes:
        variants: One forecast per design.
        differences: Each later design minus the first.
        user_count: The number of draws in the population.
        sample_count: The simulated people per design, or None if every design is exact.
        episode: Which of a learner's episodes was forecast, from 1.
        steps: The number of steps that the endings cover, or None for whole episodes.
        table_report: The unused rows and columns of the population's table.
        warnings: Those of the population, and any about episodes that do not end.
    """

    variants: list[Variant]
    differences: list[Difference]
    user_count: int
    sample_count: int | None
    episode: int
    steps: int | None
    table_report: TableReport
    warnings: tuple[ResultWarning, ...] = ()

    @property
    def main_ending(self) -> str | None:
        """The terminal state that differs most between designs, preferably one that all have."""
        names = list({name: 0 for variant in self.variants for name in variant.ending_estimates})
        endings = [variant.endings for variant in self.variants]
        names = [name for name in names if all(name in values for values in endings)] or names
        ranges = [np.ptp([values.get(name, 0) for values in endings]).round(9) for name in names]
        return names[np.argmax(ranges)] if names else None

    def to_frame(self) -> pd.DataFrame:
        """Tabulate the endings and the action counts.

        Returns:
            One row per design and quantity, with its estimate and its difference from the first
            design, and their intervals or standard errors where they have any.
        """
        import pandas as pd

        rows: dict[tuple[str, str, str], dict[str, Any]] = {}
        items: list[Variant | Difference] = [*self.variants, *self.differences]
        for item in items:
            prefix, column = (
                ("", "estimate") if isinstance(item, Variant) else ("difference_", "difference")
            )
            for kind, quantities in [
                ("ending", list_outcomes(item)),
                ("action_count", item.action_estimates),
            ]:
                for name, quantity in quantities.items():
                    row = rows.setdefault((item.name, kind, name), {})
                    row[column] = quantity.value
                    if quantity.standard_error is not None:
                        row[f"{prefix}standard_error"] = quantity.standard_error
                    limits = -np.inf if prefix else 0, 1 if kind == "ending" else np.inf
                    if (interval := quantity.compute_interval(*limits)) is not None:
                        row[f"{prefix}low"], row[f"{prefix}high"] = interval
        keys = pd.DataFrame(list(rows), columns=["design", "quantity", "name"])
        return keys.join(pd.DataFrame(list(rows.values())))

    def _build_overview(self) -> Overview:
        facts = [] if self.differences else [self._format_headline()]  # It has the intervals.
        glossary = build_glossary(self.variants[0].world)
        return Overview(self._format_answer(), [*facts, *self._format_facts()], glossary)

    def _find_extremes(self, ending: str) -> tuple[Variant, Variant] | None:
        """Return the designs with the most and the least of `ending`, unless they are equal."""
        high, *_, low = sorted(self.variants, key=lambda variant: -variant.endings.get(ending, 0))
        difference = high.endings.get(ending, 0) - low.endings.get(ending, 0)
        return (high, low) if difference >= _MIN_VISIBLE_PROBABILITY else None

    def _format_answer(self) -> str:
        period = "" if self.steps is None else f" within {self.steps:,} steps"
        ending = self.main_ending
        if not self.differences:
            outcomes = {name: x.value for name, x in list_outcomes(self.variants[0]).items()}
            answer = f"Users will really end{period} as {format_largest(outcomes)}."
            exits = -np.diff(self.variants[0].retention, prepend=1)
            exits = np.trim_zeros(exits.round(9), "b")[:-1]
            if exits.max(initial=0) >= _MIN_VISIBLE_PROBABILITY:
                answer += (
                    f" Early endings peak at step {exits.argmax() + 1:,} "
                    f"({format_percent(exits.max())} of users)."
                )
            return f"{answer} To see what a change would do, forecast it beside this design."
        if ending is None:
            return "This task has no ending, so compare the designs by their actions."
        if (extremes := self._find_extremes(ending)) is None:
            return f"The endings{period} are the same under every design, so choose by cost."
        high, low = (variant.ending_estimates.get(ending, Quantity(0.0)) for variant in extremes)
        most, least = (variant.name for variant in extremes)
        advice = f"To raise that proportion, choose {most}; to lower it, choose {least}."
        if not _is_sign_decided(high.subtract(low)):
            advice = "That difference is within the uncertainty, so do not choose on it yet."
        return (
            f'With {most}, {format_percent(high.value)} of users end as "{ending}"{period}, '
            f"against {format_percent(low.value)} with {least}. {advice}"
        )

    def _format_summary(self) -> str:
        return "\n".join([self._format_headline(), *self._format_facts()])

    def _format_facts(self) -> list[str]:
        assumptions = (line for v in self.variants for line in v.assumptions.splitlines())
        lines = [*self._format_variants(), self._format_method(), *self.table_report.format_lines()]
        return [*lines, *dict.fromkeys(assumptions)]

    def _format_variants(self) -> list[str]:
        lines = []
        differences = {difference.name: difference for difference in self.differences}
        for variant in self.variants:
            indent = "  " * bool(differences)
            if differences:
                lines.append(f"{variant.name}: {_format_endings(variant)}.")
            if (difference := differences.get(variant.name)) and (ending := self.main_ending):
                lines.append(indent + _format_difference(difference, ending))
            if len(self.variants) <= _MAX_DETAILED_DESIGNS:
                lines += [indent + line for line in _format_details(variant)]
        return lines

    def _format_headline(self) -> str:
        titles = format_names(list(dict.fromkeys(v.world.name for v in self.variants)))
        period = "" if self.steps is None else f" within {self.steps:,} steps"
        if not self.differences:
            return f"{titles}: real endings{period} are {_format_endings(self.variants[0])}."
        if (ending := self.main_ending) is None:
            return f"{titles}: there is no terminal state, so compare the designs' actions."
        if (extremes := self._find_extremes(ending)) is None:
            return f"{titles}: the endings{period} are the same under every design."
        most, least = (f"{v.name} ({v.endings.get(ending, 0):.1%})" for v in extremes)
        return (
            f"{titles}: the ending {ending}{period} is most probable with {most}, "
            f"and least with {least}."
        )

    def _format_method(self) -> str:
        users = f"{self.user_count:,} draws from the population"
        if self.user_count == 1:
            users = "one user; give a `population` to forecast many"
        text = f"Exact for {users}."
        if self.sample_count is not None:
            text = (
                f"Learners are sampled: episode {self.episode:,} of {self.sample_count:,} "
                "simulated people per design, with ± one standard error."
            )
        if any(variant.retention_estimate.deviations is not None for variant in self.variants):
            text += f" Ranges are {INTERVAL_LEVEL:.0%} intervals from the fit's uncertainty."
        return text

    def _build_dict(self) -> dict[str, Any]:
        return {
            "variants": [variant._build_dict() for variant in self.variants],
            "differences": [difference._build_dict() for difference in self.differences],
            "method": "exact" if self.sample_count is None else "sampled",
            "users": self.user_count,
            "samples": self.sample_count,
            "steps": self.steps,
            "interval_level": INTERVAL_LEVEL,
        } | self.table_report.to_dict()


def list_outcomes(item: Variant | Difference) -> Mapping[str, Quantity]:
    """Return the estimates of the terminal states and, unless it is negligible, of none."""
    if abs(item.unfinished) < _MIN_VISIBLE_PROBABILITY:
        return item.ending_estimates
    name = disambiguate_name("unfinished", item.ending_estimates)
    return {**item.ending_estimates, name: item.unfinished_estimate}


def _format_endings(variant: Variant) -> str:
    outcomes, parts = list_outcomes(variant), []
    for name in sorted(outcomes, key=lambda name: -outcomes[name].value):
        quantity, text = outcomes[name], f"{name} {outcomes[name].value:.1%}"
        if (interval := quantity.compute_interval(0, 1)) is not None:
            text += f" ({interval[0]:.1%} to {interval[1]:.1%})"
        elif quantity.standard_error is not None:
            text += f" ± {quantity.standard_error:.1%}"
        parts.append(text)
    return format_names(parts)


def _is_sign_decided(difference: Quantity) -> bool:
    if (interval := difference.compute_interval()) is not None:
        return not interval[0] < 0 < interval[1]
    return abs(difference.value) >= _NORMAL_QUANTILE * (difference.standard_error or 0)


def _format_difference(difference: Difference, ending: str) -> str:
    quantity = difference.ending_estimates.get(ending, Quantity(0.0))
    text = f"Against {difference.baseline}: {ending} {100 * quantity.value:+.1f} percentage points"
    if (interval := quantity.compute_interval()) is not None:
        text += f" ({100 * interval[0]:+.1f} to {100 * interval[1]:+.1f})"
        if not _is_sign_decided(quantity):
            text += "; the fit does not decide the sign"
    elif (error := quantity.standard_error) is not None:
        text += f" ± {100 * error:.1f}"
        if not _is_sign_decided(quantity):
            text += "; raise `samples` to decide the sign"
    return f"{text}."


def _format_details(variant: Variant) -> list[str]:
    counts = [f"{name} {count:,.2f}" for name, count in variant.action_counts.items()]
    lines = [f"Expected actions: {format_names(counts)}."]
    if len(active := np.flatnonzero(variant.retention >= _MIN_VISIBLE_PROBABILITY)):
        indices = np.linspace(0, active[-1], _LISTED_STEP_COUNT)[1:].round().astype(int)
        steepest = np.diff(variant.retention[: active[-1] + 1], prepend=1).argmin()
        indices = np.union1d(indices, steepest)
        parts = [f"{variant.retention[index]:.1%} after step {index + 1:,}" for index in indices]
        lines.append(f"Still active: {', '.join(parts)}.")
        means = [
            f"{name} {values[active[-1]]:.3g}"
            for name, values in variant.variable_means.items()
            if not (variant.variables[name].is_clock or np.isnan(values[active[-1]]))
        ]
        if means:
            lines.append(
                f"Among those active after step {active[-1] + 1:,}, the means are: "
                f"{format_names(means)}."
            )
    return lines
