"""The result of `Fit.predict_outcomes`."""

from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from traitmap.inference.traits.prediction.backtest import Backtest
from traitmap.results import Overview, Result, ResultWarning
from traitmap.worlds.formatting import build_glossary, format_largest

_MIN_PRINTED_PROBABILITY = 0.0005
_MAX_PRINTED_COLUMNS = 8


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class OutcomePrediction(Result):
    """People's traits, and what will follow their last logged action. Intervals hold 90%.

    Attributes:
        task: The title of the task.
        steps: The number of further decisions that `endings` cover, or None for all.
        traits: By person and trait: mean, sd, low, median and high.
        next_action: By person, each action's probability, given that there is a next decision.
            All are 0 for a planner whose episode is over.
        endings: By person, the probability of reaching each terminal state within `steps`.
        backtest: The comparison with what happened, if one was requested.
        notes: The excluded rows and the assumptions.
        excluded_rows: By reason, the number of the log's rows that were not used.
        encoding: The log's encoding, if it was not Unicode.
        warnings: Those of the fit, and of the prediction.
    """

    task: str
    steps: int | None
    traits: pd.DataFrame
    next_action: pd.DataFrame
    endings: pd.DataFrame
    backtest: Backtest | None
    notes: list[str]
    excluded_rows: dict[str, int] = field(default_factory=dict)
    encoding: str | None = None
    warnings: tuple[ResultWarning, ...] = ()

    @property
    def unfinished(self) -> pd.Series:
        """By person, the probability of reaching no terminal state within `steps`."""
        return (1 - self.endings.sum(axis=1)).clip(0).round(6)

    @property
    def is_active(self) -> pd.Series:
        """By person, whether they may make another decision."""
        return self.next_action.any(axis=1)

    @property
    def window(self) -> str:
        """The period that `endings` cover, in words."""
        if self.steps is None:
            return "by the end of the episode"
        return f"within {self.steps:,} more step{'s' * (self.steps != 1)}"

    def to_frame(self) -> pd.DataFrame:
        """Tabulate the predictions.

        Returns:
            One row per person: each ending's and next action's probability, and each trait's mean
            and interval.
        """
        parts = [self.endings.add_prefix("ending_"), self.unfinished.rename("unfinished")]
        parts.append(self.next_action.add_prefix("next_"))
        for trait, rows in self.traits.groupby("trait", sort=False):
            columns = [str(trait), f"{trait}_low", f"{trait}_high"]
            parts.append(
                pd.DataFrame(rows[["mean", "low", "high"]].to_numpy(), self.endings.index, columns)
            )
        return pd.concat(parts, axis=1)

    def _build_overview(self) -> Overview:
        endings = self.endings.join(self.unfinished.rename("no ending yet"))[self.is_active]
        answer = "Every episode in this log has ended, so there is nothing left to predict."
        if len(endings):
            answer = (
                f"Of the people still active ({len(endings):,}), expect "
                f"{format_largest(endings.mean().to_dict())} {self.window}. To see whom to "
                "contact first, sort the report's predictions.csv by an ending."
            )
        traits = self.traits.index.unique("trait")
        glossary = {name: text for name, text in build_glossary().items() if name in traits}
        return Overview(answer, glossary=glossary)

    def _format_summary(self) -> str:
        is_active, size = self.is_active, len(self.endings)
        lines = [f"{self.task}: predictions for {size:,} {'person' if size == 1 else 'people'}."]
        if not is_active.all():
            counts = self.endings[~is_active].sum().round().nlargest(_MAX_PRINTED_COLUMNS)
            parts = ", ".join(f"{name} {count:,.0f}" for name, count in counts.items() if count)
            ended = f"{(~is_active).sum():,}" + (f" ({parts})" if parts else "")
            lines.append(f"Already ended: {ended}. Still active: {is_active.sum():,}.")
        if is_active.any():
            endings = self.endings.join(self.unfinished.rename("no ending yet"))[is_active]
            lines.append(f"Expected {self.window}: {_format_means(endings)}.")
            lines.append(f"Next action: {_format_means(self.next_action[is_active])}.")
        means = self.traits["mean"].groupby("trait", sort=False)
        for trait, values in means:
            low, high = values.quantile([0.05, 0.95])
            lines.append(
                f"  {trait}: mean {values.mean():.3g}; 90% of estimates {low:.3g} to {high:.3g}"
            )
        return "\n".join([*lines, *self._format_backtest(), *self.notes])

    def _format_backtest(self) -> list[str]:
        if (backtest := self.backtest) is None:
            return []
        lines = [
            f"Backtest from the first {backtest.cutoff:,} steps of {backtest.person_count:,} "
            f"active people, {backtest.censored_count:,} of them censored. AUC is 0.5 for "
            "guessing, and 1 for a perfect ranking."
        ]
        for ending, row in backtest.scores[
            backtest.scores[["predicted", "observed"]].any(axis=1)
        ].iterrows():
            auc = "no AUC" if pd.isna(row["auc"]) else f"AUC {row['auc']:.3f}"
            lines.append(
                f"  {ending}: predicted {row['predicted']:.1%}, observed {row['observed']:.1%}; "
                f"{auc}; calibration error {row['calibration_error']:.1%}"
            )
        return lines

    def _build_dict(self) -> dict[str, Any]:
        names, statistics = list(self.traits.index.unique("trait")), list(self.traits)
        actions, endings = list(self.next_action), list(self.endings)
        estimates = self.traits.to_numpy().reshape(len(self.endings), len(names), len(statistics))
        columns = (estimates, self.next_action.to_numpy(), self.endings.to_numpy(), self.unfinished)
        people = {
            person: {
                "traits": {
                    name: dict(zip(statistics, row, strict=True))
                    for name, row in zip(names, traits, strict=True)
                },
                "next_action": dict(zip(actions, action, strict=True)) if any(action) else {},
                "endings": dict(zip(endings, ending, strict=True)),
                "unfinished": unfinished,
            }
            for person, traits, action, ending, unfinished in zip(
                self.endings.index, *(values.tolist() for values in columns), strict=True
            )
        }
        return {
            "people": people,
            "task": self.task,
            "steps": self.steps,
            "backtest": self.backtest and self.backtest.to_dict(),
            "notes": self.notes,
            "excluded_rows": self.excluded_rows,
            "encoding": self.encoding,
        }


def _format_means(probabilities: pd.DataFrame) -> str:
    means = probabilities.mean().nlargest(_MAX_PRINTED_COLUMNS)
    return ", ".join(
        f"{name} {x:.1%}" for name, x in means.items() if x >= _MIN_PRINTED_PROBABILITY
    )
