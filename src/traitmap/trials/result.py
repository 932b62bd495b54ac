"""The result of a trial's analysis, and its summary."""

from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from traitmap.results import Overview, Result, ResultWarning
from traitmap.tables import format_exclusions, serialize_exclusions
from traitmap.trials.data.trial_log import Log
from traitmap.trials.evaluation import dynamics
from traitmap.trials.evaluation.effect_summary import (
    format_effects,
    format_interaction_test,
    format_main_effect,
    format_rates,
)
from traitmap.trials.evaluation.held_out_gain import Gain, Interval
from traitmap.trials.evaluation.interaction_test import InteractionTest
from traitmap.trials.evaluation.stability import Stability
from traitmap.trials.learning.model import FittedModel, build_world
from traitmap.trials.policies.policy import Policy, format_advice, format_policy
from traitmap.worlds import World

_GLOSSARY = {
    "tailoring": "offering different actions to different people",
    "reward": "the outcomes combined into one number from -1 to 1",
}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Trial(Result):
    """A trial's policy and the evidence for it.

    Attributes:
        log: The decisions that the policy was fitted to, and the status of every row.
        fitted: The fitted model.
        policy: The actions in each state, from best to worst.
        gain: The policy's gain on held-out people.
        claimed_gain: The gain over random choice according to the model that chose the policy.
        claimed_after_shuffling: Its mean once permuting the actions has removed every effect.
        effects: The proximal effect of each action and contrast, as a difference.
        relative_risks: The same as a ratio, for binary and count outcomes.
        moderation: Both along each moderator, with the other moderators at their means.
        effects_differ_by_feature: The test of whether those differences depend on a feature.
        stability: How often each feature is selected when people are resampled.
        agreement: Cohen's kappa and the rank correlation between the outcomes.
        leave_one_out: Scores of predicted rewards and next states, by score, predictor and state.
        memory: The reward's slopes on what the state omits, which are 0 if the state is Markov.
        by_action: Each action's count, raw outcome means and dropout rate.
        course: The model's forecast of the population over time.
        sensitivity: The policy under other reward weights, discounts and thresholds.
        as_published: Whether the published method was used.
        seed: The seed of the folds and resamples.
        warnings: Reasons to distrust the result.
    """

    log: Log
    fitted: FittedModel
    policy: Policy
    gain: Gain
    claimed_gain: float
    claimed_after_shuffling: float
    effects: pd.DataFrame
    relative_risks: pd.DataFrame
    moderation: pd.DataFrame
    effects_differ_by_feature: InteractionTest
    stability: Stability
    agreement: pd.DataFrame
    leave_one_out: pd.DataFrame
    memory: pd.DataFrame
    by_action: pd.DataFrame
    course: dynamics.Course
    sensitivity: dynamics.Sensitivity
    as_published: bool
    seed: int
    warnings: tuple[ResultWarning, ...] = ()

    @property
    def leads_with_effects(self) -> bool:
        """Whether the effects come first: the study is about them, or nothing is tailored."""
        study = self.log.study
        return bool(study.covariates or study.contrasts or not self.features)

    @property
    def transitions(self) -> int:
        """The number of decisions with an outcome and a next state."""
        return self.log.account.get("transition", 0)

    @property
    def features(self) -> list[str]:
        """The selected features, in the order of a state's bits."""
        return self.policy.features

    @property
    def tailoring_helps(self) -> bool:
        """Whether the policy beat the best single action at the next step, on held-out people."""
        return self.policy.tailoring_helps

    @property
    def values(self) -> dict[str, float]:
        """Each state's value by the model that chose the policy, which is optimistic."""
        return {state: options[0].value for state, options in self.policy.stages[0].items()}

    @cached_property
    def world(self) -> World:
        """The fitted model, starting where the trial's people started."""
        study = self.log.study
        starts = dynamics.estimate_start_distributions(
            self.log.decisions.sample_people(), study, self.fitted
        )
        return build_world(
            [self.fitted.model],
            study,
            name=study.name,
            states=dynamics.list_state_names(self.fitted),
            actions=self.log.actions,
            start=starts["everyone"],
        )

    def _build_overview(self) -> Overview:
        sentences = [format_advice(self.policy)]
        if self.leads_with_effects or not self.tailoring_helps:
            sentences.insert(0, format_main_effect(self.log, self.effects, self.relative_risks))
        findings = [line for lines in self._format_findings() for line in lines]
        details = _format_stability(self)
        if self.log.features and not (self.features or self.as_published):
            details += _format_evidence(self)  # The answer says that tailoring gains nothing.
        if not self.effects_differ_by_feature:
            details += format_interaction_test(self.effects_differ_by_feature)[1:]
        if not self.log.account.keys() & {"dropout", "next visit skipped"}:
            details += self.log.notes[:1]  # The schedule's assumptions then exclude no row.
        exclusions = format_exclusions(self.log.excluded_rows, self.log.encoding)
        facts = [line for line in (*findings, *exclusions, *self.log.notes) if line not in details]
        if self.log.assignment.source == "estimated":
            facts.append(self.log.assignment.note)
        return Overview(" ".join(filter(None, sentences)), facts, _GLOSSARY)

    def _format_summary(self) -> str:
        sections = [*self._format_findings(), _format_assumptions(self.log)]
        return "\n\n".join("\n".join(lines) for lines in sections if lines)

    def _format_findings(self) -> list[list[str]]:
        log = self.log
        size = f"{self.transitions:,} transitions"
        if self.leads_with_effects:
            size = f"{sum(log.used_rows.values()):,} decisions"
        title = (
            f"{log.study.name}: {log.people:,} people, {size}, "
            f"{len(log.actions)} actions{', analyzed as published' * self.as_published}."
        )
        effects = format_effects(log, self.effects, self.relative_risks)
        effects += format_rates(log, self.by_action)
        policy_sections = [
            _format_evidence(self),
            format_interaction_test(self.effects_differ_by_feature),
            [format_policy(self.policy), *_format_stability(self)],
        ]
        findings = (
            [effects, *policy_sections] if self.leads_with_effects else [*policy_sections, effects]
        )
        return [[title], *findings]

    def _build_dict(self) -> dict[str, Any]:
        log = self.log
        best = {state: options[0] for state, options in self.policy.stages[0].items()}
        content = {
            "name": log.study.name,
            "as_published": self.as_published,
            "people": log.people,
            "transitions": self.transitions,
            "features": self.features,
            "thresholds": dict(zip(self.features, self.policy.thresholds, strict=True)),
            "policy": {state: option.action for state, option in best.items()},
            "states": {state: self.policy.describe_state(state) for state in best},
            "values": self.values,
            "counts": {state: option.count for state, option in best.items()},
            "probability_best": {state: option.probability_best for state, option in best.items()},
            "gain": asdict(self.gain) | {"claimed_by_model": self.claimed_gain},
            "tailoring_helps": self.tailoring_helps,
            "control": log.actions[log.control],
            "effects": self.effects.to_dict("records"),
            "relative_risks": self.relative_risks.to_dict("records"),
            "effects_differ_by_feature": asdict(self.effects_differ_by_feature),
            "stability": self.stability.selected.to_dict(),
            "agreement": self.agreement.to_dict("records"),
            "propensities": asdict(log.assignment),
            "rows": log.account,
            **serialize_exclusions(log.excluded_rows, log.encoding),
        }
        if self.as_published:
            content["leave_one_out"] = self.leave_one_out.reset_index().to_dict("records")
        return content


def _format_evidence(trial: Trial) -> list[str]:
    gain = trial.gain
    if not (trial.log.features or trial.as_published):
        return [
            "The study lists no features, so tailoring was not tested.",
            f"For held-out people, the policy changes the next step's reward (from -1 to 1) by "
            f"{gain.vs_random} over random choice.",
        ]
    if trial.tailoring_helps:
        verdict = "Tailoring helps: the policy beats giving everyone the best single action."
    elif gain.vs_random.low > 0:
        verdict = "The policy beats random choice, but this log does not show that tailoring helps."
    else:
        verdict = (
            "This log does not show that tailoring helps, or that the policy beats random choice."
        )
    is_untailored = gain.vs_best_action == Interval(0, 0, 0)
    vs_best_action = "none, as the policy was that action" if is_untailored else gain.vs_best_action
    lines = [
        verdict,
        "Gain in reward (from -1 to 1) for held-out people, with 95% intervals:",
        f"  over random choice           {gain.vs_random}",
        f"  over the best single action  {vs_best_action}",
        "Both concern the next step only: effects that fade sooner or build up later are not seen.",
    ]
    if not trial.tailoring_helps and gain.vs_best_action.high >= 0:
        lines.append(
            "Nor does the log show that tailoring is useless. A larger trial may find a gain."
        )
    if trial.as_published:
        lines.append(
            f"The model itself claims {trial.claimed_gain:+.3f} over random choice, and "
            f"{trial.claimed_after_shuffling:+.3f} with the actions shuffled."
        )
    return lines


def _format_stability(trial: Trial) -> list[str]:
    if not (trial.log.features and trial.log.study.max_features):
        return []
    stability = trial.stability
    frequencies = ", ".join(f"{name} {stability.selected[name]:.0%}" for name in trial.features)
    selection = f"these same features ({frequencies})" if frequencies else "no feature either"
    return [
        f"Of {stability.resamples} resamples of people, {stability.same_features:.0%} select "
        f"{selection}."
    ]


def _format_assumptions(log: Log) -> list[str]:
    study = log.study
    used = ", ".join(f"{status} ({count:,})" for status, count in log.used_rows.items())
    lines = [f"Rows used: {used}.", *format_exclusions(log.excluded_rows, log.encoding), *log.notes]
    if log.assignment.source != "corrected":  # That note is printed as a warning.
        lines.append(log.assignment.note)
    horizon = f"a horizon of {study.horizon}" if study.horizon else "no horizon"
    assumptions = f"Assumed: discount {study.discount:g}, {horizon}, a {study.reward} reward"
    if study.dropout_reward is not None:
        assumptions += f", {study.dropout_reward:g} for each step after dropout"
    if (log.decisions.weight == 0).any():
        assumptions += ", and that the log explains which outcomes are missing"
    return [*lines, f"{assumptions}."]
