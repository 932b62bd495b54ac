"""Analyze a trial: fit a policy to its log, and gather the evidence for it."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from traitmap.errors import InputError
from traitmap.parameters import validate_count
from traitmap.results import ResultWarning
from traitmap.storage import FilePath, attach_inputs, track_inputs
from traitmap.tables import Source
from traitmap.trials.arrays import list_state_labels
from traitmap.trials.constants import MIN_PERSON_COUNT
from traitmap.trials.data.complete_cases import select_complete_cases
from traitmap.trials.data.log_reader import read_log
from traitmap.trials.data.trial_log import Log
from traitmap.trials.decisions import Decisions
from traitmap.trials.evaluation import diagnostics
from traitmap.trials.evaluation.dynamics import analyze_sensitivity, forecast_course
from traitmap.trials.evaluation.effects import (
    check_relative_risks,
    estimate_proximal_effects,
    estimate_relative_risks,
)
from traitmap.trials.evaluation.held_out_gain import (
    Gain,
    estimate_held_out_gain,
    is_tailoring_significant,
)
from traitmap.trials.evaluation.interaction_test import run_interaction_test
from traitmap.trials.evaluation.moderation import compute_moderation
from traitmap.trials.evaluation.stability import bootstrap_selection, estimate_permuted_gain
from traitmap.trials.learning.empirical_bayes import fit_empirical_bayes, refit_as_bayesian
from traitmap.trials.learning.model import FitMethod, FittedModel
from traitmap.trials.learning.published import fit_published
from traitmap.trials.policies.policy import Policy
from traitmap.trials.policies.recommendation import Option
from traitmap.trials.result import Trial
from traitmap.trials.smoking_example import simulate_smoking_study
from traitmap.trials.study import Study, load_study


def trial(
    study: FilePath | Study | Mapping[str, Any] = "smoking",
    log: Source | None = None,
    *,
    as_published: bool = False,
    seed: int = 0,
    **settings: Any,
) -> Trial:
    """Estimate a trial's effects, learn what to offer, and test that on held-out people.

    Args:
        study: A study file, a mapping with its keys, or "smoking" for the simulated example.
        log: A table to read instead of the one that the study names.
        as_published: Use the smoking poster's method, which overrates its own policy.
        seed: The seed of the folds and resamples.
        **settings: Values that replace the study's own, such as `horizon=4`.

    Returns:
        The actions' effects and relative risks, the policy and its held-out gain.

    Raises:
        InputError: If the study or the log is invalid, or the log contradicts its own column of
            probabilities.
    """
    seed = validate_count("seed", seed, 0, 2**63)
    full_log = _read_study_and_log(study, log, settings)
    result = _analyze_log(full_log, as_published, seed)
    for output in (result, result.policy):
        attach_inputs(output, full_log)
    return result


def fit_model(log: Log, *, as_published: bool = False) -> FittedModel:
    """Fit one model, with no resampling and no test of whether its policy helps.

    Args:
        log: A log from `read_log`.
        as_published: Use the smoking poster's method.

    Returns:
        The selected features, the tabular model and its action values.

    Raises:
        InputError: If the published method has too few people with complete transitions.
    """
    return _get_method(as_published)(_select_training_data(log, as_published), log.study)


def evaluate_model(
    log: Log, *, as_published: bool = False, seed: int = 0
) -> tuple[FittedModel, Gain]:
    """Return `fit_model`'s result and its held-out gain: all that a simulation study needs."""
    fitted = fit_model(log, as_published=as_published)
    return fitted, estimate_held_out_gain(log.decisions, log.study, _get_method(as_published), seed)


@track_inputs
def _read_study_and_log(
    study: FilePath | Study | Mapping[str, Any], log: Source | None, settings: Mapping[str, Any]
) -> Log:
    if isinstance(study, str) and study == "smoking":
        study, example_log = simulate_smoking_study()
        log = example_log if log is None else log
    return read_log(load_study(study, **settings), log)


def _analyze_log(full_log: Log, as_published: bool, seed: int) -> Trial:
    log = select_complete_cases(full_log) if as_published else full_log
    fitted, gain = evaluate_model(log, as_published=as_published, seed=seed)
    method, sample = _get_method(as_published), log.sample_people()
    warnings = (*log.warnings, *_check_gain(gain))
    effects, relative_risks = estimate_proximal_effects(full_log), estimate_relative_risks(full_log)
    return Trial(
        log=log,
        fitted=fitted,
        policy=_build_policy(log, fitted, gain, warnings, seed),
        gain=gain,
        claimed_gain=float(fitted.predict_gains(_select_training_data(log, as_published)).mean()),
        claimed_after_shuffling=estimate_permuted_gain(sample, method, seed),
        effects=effects.drop(columns="covariance"),
        relative_risks=relative_risks.drop(columns="covariance"),
        moderation=compute_moderation(full_log, effects, relative_risks),
        effects_differ_by_feature=run_interaction_test(full_log.sample_people()),
        stability=bootstrap_selection(sample, fitted, method, seed),
        agreement=diagnostics.compute_outcome_agreement(sample),
        leave_one_out=diagnostics.score_leave_one_out(sample, fitted),
        memory=diagnostics.check_markov_property(sample, fitted),
        by_action=diagnostics.summarize_actions(log),
        course=forecast_course(sample.decisions, log.study, fitted),
        sensitivity=analyze_sensitivity(sample, fitted, method),
        as_published=as_published,
        seed=seed,
        warnings=(*warnings, *check_relative_risks(relative_risks, effects)),
    )


def _get_method(as_published: bool) -> FitMethod:
    return fit_published if as_published else fit_empirical_bayes


def _select_training_data(log: Log, as_published: bool) -> Decisions:
    if not as_published:
        return log.decisions
    decisions = select_complete_cases(log).decisions
    transitions = decisions.select_rows(decisions.is_transition)
    if transitions.person_count < MIN_PERSON_COUNT:
        raise InputError(
            f"The published method needs consecutive visits of at least {MIN_PERSON_COUNT} people. "
            "Use the default method, which does not."
        )
    return transitions


def _check_gain(gain: Gain) -> list[ResultWarning]:
    if not gain.vs_best_action.high < 0:
        return []
    message = (
        "At the next step the policy does worse than the best single action. Only the model says "
        "that this pays off later. To plan for the next step alone, analyze the trial with a "
        "horizon of 1."
    )
    values = {"gain": gain.vs_best_action.estimate}
    return [ResultWarning("worse_than_single_action", message, values)]


def _build_policy(
    log: Log, fitted: FittedModel, gain: Gain, warnings: tuple[ResultWarning, ...], seed: int
) -> Policy:
    study, posterior = log.study, refit_as_bayesian(fitted, log.decisions, log.study)
    probabilities = posterior.estimate_probability_best(study, np.random.default_rng(seed)).tolist()
    counts, values = fitted.model.counts.astype(int).tolist(), fitted.action_values.tolist()
    stages = [
        {
            label: [
                Option(
                    log.actions[action],
                    counts[state][action],
                    probabilities[stage][state][action],
                    values[stage][state][action],
                )
                for action in ranking[state]
            ]
            for state, label in enumerate(list_state_labels(len(fitted.features)))
        }
        for stage, ranking in enumerate(fitted.ranking.tolist())
    ]
    return Policy(
        name=study.name,
        features=[log.features[index] for index in fitted.features],
        thresholds=fitted.thresholds[fitted.features].tolist(),
        stages=stages,
        levels=log.levels,
        allowed=study.allowed,
        once=study.once,
        tailoring_helps=is_tailoring_significant(fitted, gain),
        optional_fields=log.optional_fields,
        binary_features=[
            log.features[index]
            for index in fitted.features
            if np.isin(np.nan_to_num(log.decisions.feature_values[index]), (0, 1)).all()
        ],
        candidates=log.features,
        excluded_rows=log.excluded_rows,
        warnings=warnings,
    )
