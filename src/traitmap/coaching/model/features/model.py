"""Thompson sampling on features, pooled across people, with exact and bounded probabilities.

The probability that each allowed action is best is computed, not sampled, and is mixed with a
uniform distribution. The action is then drawn from those probabilities, so the log is exact.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from functools import cache
from itertools import accumulate
from math import isnan
from operator import itemgetter
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from traitmap.coaching import constants
from traitmap.coaching.model.features.inputs import (
    FeatureParser,
    compute_reward_terms,
    order_actions,
    validate_outcomes,
)
from traitmap.coaching.model.features.regression import MixedRegression
from traitmap.coaching.model.features.trial_prior import (
    TrialPrior,
    list_policy_actions,
    list_policy_features,
)
from traitmap.coaching.records import (
    Context,
    Decision,
    Features,
    Outcome,
    OutcomeReport,
    PersonRecord,
    Recommendation,
    Statistics,
)
from traitmap.errors import InputError
from traitmap.parameters import validate_scalar
from traitmap.trials.data.actions import find_action
from traitmap.trials.policies.policy import Policy, load_policy
from traitmap.trials.study import Study, load_study
from traitmap.worlds.world import Floats

DOSE = "recent_prompts"

_QUADRATURE_POINT_COUNT = 512
_DOSE_WINDOW = 40  # An earlier prompt has a negligible weight.


class FeatureModel:
    """A `DecisionModel` without a world. Create one with `from_study` or `from_dict`.

    Attributes:
        study: The study, whose outcomes define the reward.
        features: The numeric features and indicators that predict the reward.
        moderators: Those that may change an action's effect.
        min_probability: The least probability of an allowed action.
        prompt_cost: A prompt's cost in reward, which is multiplied by 1 plus the dose.
    """

    def __init__(
        self,
        study: Study,
        *,
        actions: Sequence[str],
        features: Sequence[str],
        moderators: Sequence[str],
        levels: Mapping[str, Sequence[str]],
        trial: TrialPrior | None,
        min_probability: float | None,
        prompt_cost: float,
    ) -> None:
        self.study, self._levels, self._trial = study, levels, trial
        self.features, self.moderators = list(features), list(moderators)
        self.action_names, self._has_control = order_actions(study, actions)
        self.min_probability = _validate_min_probability(min_probability, len(actions))
        self.prompt_cost = validate_scalar("prompt_cost", prompt_cost)
        if not 0 <= self.prompt_cost <= 2 or (self.prompt_cost and not self._has_control):
            raise InputError(
                f"`prompt_cost` is {self.prompt_cost:g}. It must be from 0 to 2, and above 0 it "
                "needs a `control` in the study: the action that sends no prompt."
            )
        names = list(self.action_names)
        self._indices = {name: index for index, name in enumerate(names)}
        self._flags = {find_action(x, names, "allowed"): flag for x, flag in study.allowed.items()}
        self._once = {find_action(name, names, "once") for name in study.once}
        self._parser = FeatureParser(features, list(self._flags.values()), levels)
        self._input_keys = [*(f"input {name}" for name in features), DOSE]
        self._input_keys += [f"trial effect of {name}" for name in names[1:]]
        self._get_inputs = itemgetter(*self._input_keys)
        self._reward_terms = compute_reward_terms(study)
        self._regression = MixedRegression(
            len(features) + 1,
            [*map(self.features.index, moderators), len(features)],
            np.array(trial.counts if trial else [0] * len(names), float),
        )
        if self._regression.size > constants.MAX_COEFFICIENTS:
            raise InputError(
                f"{len(names)} actions and {len(moderators)} moderators need "
                f"{self._regression.size:,} coefficients, over the limit of "
                f"{constants.MAX_COEFFICIENTS}. List fewer `moderators` in the study."
            )

    @classmethod
    def from_study(
        cls,
        study: Any,
        policy: Any = None,
        min_probability: float | None = None,
        prompt_cost: float = 0.0,
    ) -> FeatureModel:
        """Create a study's model. `policy` is a `Policy`, its `Trial`, its file, or None."""
        study, policy = load_study(study), getattr(policy, "policy", policy)
        if policy is not None and not isinstance(policy, Policy):
            policy = load_policy(policy)
        planned = list(study.propensity) if isinstance(study.propensity, dict) else []
        actions = study.actions or planned or (list_policy_actions(policy) if policy else [])
        levels, trial = policy.levels if policy else {}, None

        def expand_levels(names: Sequence[str]) -> list[str]:
            expanded = ([f"{name}={x}" for x in levels.get(name, ())] or [name] for name in names)
            return list(dict.fromkeys(feature for group in expanded for feature in group))

        features, moderators = expand_levels(study.features), expand_levels(study.moderators)
        if policy:
            trial = TrialPrior.from_policy(policy, order_actions(study, actions)[0])
            features += list_policy_features(policy)
            moderators += [name for name, _ in trial.bits]
        features = list(dict.fromkeys([*features, *moderators]))
        return cls(
            study,
            actions=actions,
            features=features,
            moderators=list(dict.fromkeys(moderators)) or features,
            levels=levels,
            trial=trial,
            min_probability=min_probability,
            prompt_cost=prompt_cost,
        )

    @classmethod
    def from_dict(cls, content: Mapping[str, Any]) -> FeatureModel:
        """Restore the result of `to_dict`."""
        trial = content["trial"] and TrialPrior(**content["trial"])
        return cls(**{**content, "study": load_study(content["study"]), "trial": trial})

    def to_dict(self) -> dict[str, Any]:
        """Return the model's arguments as JSON, without the paths of the study's tables."""
        study = self.study.model_dump(mode="json", exclude={"log", "people"}, exclude_defaults=True)
        return {
            "study": study,
            "actions": list(self.action_names),
            "features": self.features,
            "moderators": self.moderators,
            "levels": {name: list(labels) for name, labels in self._levels.items()},
            "trial": self._trial and asdict(self._trial),
            "min_probability": self.min_probability,
            "prompt_cost": self.prompt_cost,
        }

    def validate_context(
        self, state: str | None, features: Mapping[str, Any]
    ) -> tuple[str | None, Features]:
        """Return the features that have a value, or raise InputError."""
        if state is not None:
            raise InputError("This coach has no world, so it takes no `state`. Give `features`.")
        return None, self._parser.validate_fields(features)

    def make_decision(
        self, context: Context, record: PersonRecord, totals: Statistics, draw: float
    ) -> Recommendation:
        """Draw an action. The study's `allowed` and `once` restrict `context.allowed` further."""
        regression, names = self._regression, self.action_names
        inputs = self._build_inputs(context.features, record, totals)
        allowed = self._restrict_actions(context, record)
        mean, covariance = regression.predict_effects(inputs, self._collect_data(record), totals)
        cost = self._compute_prompt_cost(inputs[len(self.features)], totals)
        best = compute_best_probabilities(mean - cost, covariance, allowed)
        floor = self.min_probability
        bounded = [floor + (1 - floor * len(best)) * x for x in best] if len(best) > 1 else [1.0]
        probabilities = dict.fromkeys(range(len(names)), 0.0)
        probabilities.update(zip(allowed, bounded, strict=True))
        position = min(bisect_right(list(accumulate(bounded)), draw), len(allowed) - 1)
        selected = allowed[position]
        reason = (
            f"This was drawn with a probability of {probabilities[selected]:.0%}, since its "
            f"probability of being best for this person is {best[position]:.0%}."
        )
        if selected:
            reason += f" Its expected effect on the reward is {mean[selected - 1]:+z.2g}"
            reason += f", at a cost of {cost:.2g}." if cost else "."
        return Recommendation(
            intervention=names[selected],
            reason=reason if len(allowed) > 1 else "No other action is allowed.",
            probability=probabilities[selected],
            probabilities=tuple(probabilities.values()),
            details=dict(zip(self._input_keys, inputs, strict=True)),
        )

    def build_outcome(
        self, decision: Decision, report: OutcomeReport, totals: Statistics
    ) -> Outcome:
        """Validate the outcomes."""
        if report != OutcomeReport(outcomes=report.outcomes, delivered=report.delivered):
            raise InputError(
                f"This coach has no world, so it takes only `outcomes`: "
                f"{', '.join(self.study.outcomes)}."
            )
        validate_outcomes(self.study, report.outcomes)
        return Outcome(report)

    def compute_contribution(self, record: PersonRecord, totals: Statistics) -> Statistics:
        """Return the person's sufficient statistics."""
        return self._regression.compute_contribution(self._collect_data(record), totals)

    def compute_posterior(self, record: PersonRecord, totals: Statistics) -> pd.DataFrame:
        """Return each action's effect on the person's reward, at their latest features."""
        inputs, data = self._build_inputs({}, record, totals), self._collect_data(record)
        return self._summarize_effects(*self._regression.predict_effects(inputs, data, totals))

    def describe_person(self, record: PersonRecord, totals: Statistics) -> dict[str, Any]:
        """Return `compute_posterior` by action."""
        table = self.compute_posterior(record, totals).rename(columns={"estimate": "mean"})
        return {str(name): row for name, row in table.to_dict("index").items()}

    def estimate_effects(self, totals: Statistics) -> pd.DataFrame:
        """Return each action's effect on the reward at the mean features, and its slopes."""
        regression = self._regression
        posterior = regression.compute_posterior(totals)
        inputs = posterior.input_means if totals else self._build_inputs({}, PersonRecord(), {})
        table = self._summarize_effects(*regression.predict_effects(inputs, None, totals))
        names = [f"per unit of {name}" for name in (*self.moderators, DOSE)]
        table[names] = regression.get_slopes(posterior)[1]
        return table

    def estimate_noise(self, totals: Statistics) -> pd.Series:
        """Return an empty series, since this model has no rationality."""
        return pd.Series(dtype=float, name="proportion")

    def get_signature(self) -> dict[str, Any]:
        """Return what defines the statistics' columns and the reward."""
        outcomes = self.study.outcomes.items()
        return {
            "actions": list(self.action_names),
            "features": self.features,
            "moderators": self.moderators,
            "outcomes": {name: [*x.bounds, x.weight, x.better] for name, x in outcomes},
            "trial_effects": self._trial and [dict(stage) for stage in self._trial.effects],
        }

    def _build_inputs(
        self, fields: Features, record: PersonRecord, totals: Statistics
    ) -> list[float]:
        """Return the inputs. An absent feature has the person's last value, or else the mean."""
        decisions, values = record.decisions, self._parser.encode_fields(fields)
        if any(map(isnan, values)):
            earlier = {k: x for item in decisions for k, x in item.context.features.items()}
            values = self._parser.encode_fields(earlier | fields)
        effects: Sequence[float] = [0.0] * (len(self.action_names) - 1)
        if self._trial:
            named = dict(zip(self.features, values, strict=True))
            effects = self._trial.get_effects(named, len(decisions))
        means = self._regression.compute_posterior(totals).input_means
        dose = 0.0
        for item in decisions[-_DOSE_WINDOW:] if self._has_control else ():
            is_prompt = item.is_delivered and self._indices[item.recommendation.intervention] > 0
            dose = constants.DOSE_DECAY * dose + is_prompt
        return [*(means[i] if isnan(x) else x for i, x in enumerate(values)), dose, *effects]

    def _restrict_actions(self, context: Context, record: PersonRecord) -> list[int]:
        excluded = {x for x, flag in self._flags.items() if context.features.get(flag) != 1}
        if self._once:
            given = (item.recommendation for item in record.decisions if item.is_delivered)
            excluded |= self._once.intersection(self._indices[x.intervention] for x in given)
        return [index for index in context.allowed if index not in excluded]

    def _compute_prompt_cost(self, dose: float, totals: Statistics) -> float:
        """Return the given cost, plus the discounted loss of later rewards to a higher dose."""
        slope = self._regression.get_slopes(self._regression.compute_posterior(totals))[0]
        discount = self.study.discount
        later_loss = max(-slope, 0) * discount / (1 - discount * constants.DOSE_DECAY)
        return float(self.prompt_cost * (1 + dose) + later_loss) if self._has_control else 0.0

    def _collect_data(self, record: PersonRecord) -> Floats:
        """Return the regression's row of each decision that was delivered and has a reward."""
        (intercept, slopes), rows = self._reward_terms, []
        for item in record.decisions:
            report, offer = item.outcome and item.outcome.report, item.recommendation
            if report and report.delivered and report.outcomes.keys() >= slopes.keys():
                centered = [-probability for probability in offer.probabilities]
                centered[self._indices[offer.intervention]] += 1
                reward = intercept + sum(x * report.outcomes[name] for name, x in slopes.items())
                rows.append((*self._get_inputs(offer.details), *centered[1:], reward))
        return np.array(rows, float).reshape(-1, len(self._input_keys) + len(self.action_names))

    def _summarize_effects(self, mean: Floats, covariance: Floats) -> pd.DataFrame:
        deviation = np.sqrt(covariance.diagonal())
        low, high = (mean + ndtri(q) * deviation for q in constants.EFFECT_INTERVAL_QUANTILES)
        columns = {"estimate": mean, "sd": deviation, "low": low, "high": high}
        return pd.DataFrame(columns, pd.Index(self.action_names[1:], name="intervention"))


def compute_best_probabilities(
    mean: Floats, covariance: Floats, allowed: Sequence[int]
) -> list[float]:
    """Return the probability that each of `allowed` is best.

    Action 0, which is always allowed, has the value 0. The others' values are normal with this
    `mean` and `covariance`. Two actions have a closed form; more use quasi-Monte Carlo points.
    """
    others = [index - 1 for index in allowed[1:]]
    if len(others) < 2:
        probabilities = [float(ndtr(mean[i] / covariance[i, i] ** 0.5)) for i in others]
        return [1.0 - sum(probabilities), *probabilities]
    if len(others) < len(mean):
        mean, covariance = mean[others], covariance[np.ix_(others, others)]
    values = np.zeros((len(allowed), _QUADRATURE_POINT_COUNT))
    values[1:] = mean[:, None] + np.linalg.cholesky(covariance) @ _get_normal_points(len(others))
    counts = np.bincount(values.argmax(axis=0), minlength=len(allowed))
    return (counts / _QUADRATURE_POINT_COUNT).tolist()


@cache
def _get_normal_points(dimension: int) -> Floats:
    from scipy.stats import qmc  # It takes a second to import, and two actions do not need it.

    points = qmc.Sobol(dimension, scramble=False).random(_QUADRATURE_POINT_COUNT)
    return ndtri(points.T + 0.5 / _QUADRATURE_POINT_COUNT)


def _validate_min_probability(value: float | None, action_count: int) -> float:
    if value is None:
        return constants.DEFAULT_UNIFORM_PROBABILITY / action_count
    if not 0 < (value := validate_scalar("min_probability", value)) <= 1 / action_count:
        raise InputError(
            f"With {action_count} actions, `min_probability` must be above 0 and at most "
            f"{1 / action_count:.3g}, not {value:g}."
        )
    return value
