"""The result of `compare_strategies`."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from traitmap.coaching.coach import Coach, format_noise_lines
from traitmap.coaching.constants import (
    CLEAR_LEAD_STANDARD_ERRORS,
    MIN_ORACLE_GAIN,
    SMALL_ORACLE_GAIN,
)
from traitmap.coaching.evaluation.baselines import FIXED_PREFIX, POOLED_THOMPSON, RULE_PREFIX
from traitmap.planning import Population
from traitmap.results import Overview, Result, ResultWarning
from traitmap.worlds.formatting import build_glossary, format_series

_CHANGES = ("drift", "learning", "disengagement", "wear_off")
_ORACLE_DEFINITION = "an ideal coach that knows every user and every effect, as a yardstick"


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Result):
    """The scores of the coach, the baselines and an oracle on the same simulated users.

    Attributes:
        strategies: For each, its `share` of the oracle's gain over no intervention with its
            standard `error`, its mean `score`, rate of `success` and `cost`, and `lead_error`,
            the standard error of the difference between its score and the coach's.
        scores: The mean score, by strategy and episode.
        offers: The proportion of the coach's decisions, by episode or step and by intervention.
        retention: With decisions at each step, the proportion of users who are in no terminal state
            but the target, by strategy and number of steps. Otherwise None.
        people: The users' true traits, before any drift.
        coach: The coach, with its logs. Its further use changes no other attribute.
        effects: `coach.effects` at the end of the study.
        noise: `coach.noise` at the end of the study.
        effect_scale: The true shifts, as a multiple of those on the menu.
        drift: The standard deviation of the change in shifted traits, per decision.
        learning: The rise in confidence and ability, per decision.
        disengagement: The fall in discount, per decision.
        wear_off: The proportion of an effect that each delivery removes.
        batch_size: The number of users who got a decision before any of their outcomes was known.
        population: The population from which the users were drawn.
    """

    strategies: pd.DataFrame
    scores: pd.DataFrame
    offers: pd.DataFrame
    retention: pd.DataFrame | None
    people: pd.DataFrame
    coach: Coach
    effects: pd.DataFrame
    noise: pd.Series
    effect_scale: float
    drift: float
    learning: float
    disengagement: float
    wear_off: float
    batch_size: int
    population: Population

    @property
    def share_of_oracle_gain(self) -> dict[str, float]:
        """Each strategy's proportion of the oracle's gain. It is NaN if that gain is 0."""
        return self.strategies["share"].to_dict()

    @property
    def is_oracle_gain_small(self) -> bool:
        """Whether the oracle gains so little that proportions of its gain are mostly noise."""
        scores = self.strategies["score"]
        return bool(scores["oracle"] - scores["nothing"] < SMALL_ORACLE_GAIN)

    @property
    def best_rival(self) -> str:
        """The baseline with the highest score, among those that explore as the coach does."""
        excluded = ["coach", "oracle", *(["nothing"] if self.coach.explore else [])]
        return str(self.strategies["score"].drop(excluded).idxmax())

    @property
    def best_rule(self) -> str:
        """The best of the rules that wait for a failure, and then always offer one intervention."""
        scores = self.strategies["score"]
        return str(scores[scores.index.str.startswith(RULE_PREFIX)].idxmax())

    @property
    def warnings(self) -> tuple[ResultWarning, ...]:
        """The warnings of the coach's prior and of the true population."""
        return tuple(dict.fromkeys([*self.coach.prior.warnings, *self.population.warnings]))

    def _build_overview(self) -> Overview:
        success, best = self.strategies["success"], self.best_rival
        scores = self.strategies["score"]
        if max(scores["coach"], scores[best]) <= scores["nothing"] + MIN_ORACLE_GAIN:
            advice = "Net of costs, no strategy beats offering nothing, so change the menu first."
        elif self._compare_with_best_baseline() > 0:
            advice = (
                f'Net of costs, it beats the best simpler strategy, "{best}": try it in a pilot.'
            )
        else:
            advice = (
                f'Net of costs, the simpler strategy "{best}" does about as well or better: '
                "start there."
            )
        answer = (
            f'In this simulation, "{self.coach.to}" has a real rate of {success["coach"]:.0%} with '
            f"the coach, against {success['nothing']:.0%} without help. {advice}"
        )
        glossary = build_glossary(self.coach.world) | {"oracle": _ORACLE_DEFINITION}
        facts = [*self._format_findings(), *self._list_population_notes(), *self.coach.world.notes]
        return Overview(answer, facts, glossary)

    def _compare_with_best_baseline(self) -> int:
        """Return 1 if the coach clearly leads, -1 if it clearly trails, and otherwise 0."""
        table, best = self.strategies, self.best_rival
        lead = table["score"]["coach"] - table["score"][best]
        threshold = CLEAR_LEAD_STANDARD_ERRORS * table["lead_error"][best]
        return int(lead > threshold) - int(lead < -threshold)

    def _list_population_notes(self) -> list[str]:
        return list(dict.fromkeys([*self.coach.prior.notes, *self.population.notes]))

    def _format_summary(self) -> str:
        traits = {name: values.to_numpy() for name, values in self.people.items()}
        changes = "".join(
            f", {name.replace('_', '-')} is {value:g}"
            for name in _CHANGES
            if (value := getattr(self, name))
        )
        lines = [
            *self._format_findings(),
            f"True effects are {self.effect_scale:g} times the menu's{changes}. The coach and the "
            f"baselines make {self.coach.explore:.0%} of their decisions at random, and get "
            f"outcomes in batches of {min(self.batch_size, len(self.people)):,} users.",
            *self._list_population_notes(),
            *format_noise_lines(self.noise),
            self.coach.world.format_assumptions(**traits),
        ]
        return "\n".join(lines)

    def _format_findings(self) -> list[str]:
        coach, success, cost = self.coach, self.strategies["success"], self.strategies["cost"]
        if self.retention is None:
            duration = f"for {self.scores.shape[1]:,} episodes each"
            unaided = f"show it in {success['nothing']:.0%} of episodes"
        else:
            duration = "at each step"
            unaided = f"reach it with a probability of {success['nothing']:.0%}"
        return [
            f"{coach.world.name}: {len(self.people):,} simulated users, coached toward {coach.to} "
            f"{duration}.",
            f"They {unaided} unaided, "
            f"{success['coach']:.0%} with the coach (at a mean cost of {cost['coach']:.2f}) and "
            f"{success['oracle']:.0%} with an oracle that knows their traits "
            f"({cost['oracle']:.2f}).",
            *self._format_gain_lines(),
        ]

    def _format_gain_lines(self) -> list[str]:
        table, best = self.strategies, self.best_rival
        gains, number_format = table["share"], "z.1%"
        if self.is_oracle_gain_small:
            gains, number_format = table["score"] - table["score"]["nothing"], "+z.3f"
            oracle_gain = "nothing" if np.isnan(table["share"]["oracle"]) else "little"
            first_line = (
                f"Net of costs, the oracle gains {oracle_gain} ({gains['oracle']:+z.3f} in score). "
                f"The coach changes the score by {gains['coach']:+z.3f}."
            )
        else:
            first_line = (
                f"Net of costs, the coach gets {gains['coach']:z.1%} of the oracle's gain over no "
                f"intervention (standard error {table['error']['coach']:.1%})."
            )
        fixed = table["score"][table.index.str.startswith(FIXED_PREFIX)].idxmax()
        names = dict.fromkeys([best, self.best_rule, fixed, POOLED_THOMPSON])
        first, *others = (f'"{name}" ({gains[name]:{number_format}})' for name in names)
        lines = [first_line, f"The best baseline is {first}, ahead of {format_series(others)}."]
        if (lead_sign := self._compare_with_best_baseline()) < 0:
            lines.append(f'The coach does worse than "{best}" here.')
        elif lead_sign == 0:
            lines.append(f'The coach does not clearly beat "{best}" here.')
        return lines

    def _build_dict(self) -> dict[str, Any]:
        return {
            "world": self.coach.world.name,
            "to": self.coach.to,
            "decision_point": "episode" if self.retention is None else "step",
            "explore": self.coach.explore,
            **{name: getattr(self, name) for name in ("effect_scale", *_CHANGES, "batch_size")},
            "people": len(self.people),
            "episodes": self.scores.shape[1],
            "share_of_oracle_gain": self.share_of_oracle_gain,
            "best_rival": self.best_rival,
            "best_rule": self.best_rule,
            "strategies": self.strategies.to_dict("index"),
            "scores_by_episode": dict(zip(self.scores.index, self.scores.to_numpy(), strict=True)),
            "retention": None if self.retention is None else self.retention.T.to_dict("list"),
            "effects": self.effects.to_dict("index"),
            "noise": self.noise.reset_index().to_dict("records"),
            **self.population.table_report.to_dict(),
        }
