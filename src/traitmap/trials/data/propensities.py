"""The probability of each action given: read and checked against the log, or estimated."""

from dataclasses import dataclass, replace

import numpy as np

from traitmap.errors import InputError
from traitmap.trials.arrays import Floats, Integers, Mask, divide_or_default, sum_by_cell
from traitmap.trials.constants import (
    DESIGN_REJECTION_LEVEL,
    MIN_ESTIMATED_PROBABILITY,
    SIGNIFICANCE_LEVEL,
)
from traitmap.trials.data.calibration import (
    compute_calibration_p_value,
    compute_column_p_value,
    compute_design_p_value,
)
from traitmap.trials.data.visits import Visits
from traitmap.trials.data.weights import estimate_label_probabilities
from traitmap.trials.decisions import Decisions
from traitmap.trials.study import Study

_LUCE_ITERATION_COUNT = 200
# Positivity fails if the covariates leave under this proportion of the assignments uncertain.
_MIN_UNCERTAIN_PROPORTION = 0.03


@dataclass(frozen=True)
class Assignment:
    """The origin of the propensities. The attribute names are JSON keys.

    Attributes:
        source: "given", "estimated", or "corrected" if the log contradicts the given ones.
        note: An explanation for the summary.
        p_value: The p-value of the given propensities, if there are any.
    """

    source: str
    note: str
    p_value: float | None = None


def read_logged_probabilities(visits: Visits, rows: Integers, is_treated: Mask) -> Floats:
    """Return the probability of what happened at each of `rows`, or NaN if the study gives none.

    With `propensity`, that is the action. With `treatment_probability`, it is `is_treated`.
    """
    study, source = visits.study, visits.study.treatment_probability
    if isinstance(source, float):
        return np.where(is_treated, source, 1 - source)
    if source is not None:
        values = visits.read_field(source)[rows]
        values = np.where(is_treated, values, 1 - values)
        expected = "the probability of treatment: from 0 to 1, and possible for the row's action"
    elif isinstance(study.propensity, str):
        source = study.propensity
        values = visits.read_field(source)[rows]
        expected = (
            "the probability of the action given, above 0 and at most 1. For the probability of "
            "treatment, use the key `treatment_probability`"
        )
    else:
        return np.broadcast_to(np.nan, len(rows))
    if len(invalid := rows[~((values > 0) & (values <= 1))]):
        location = visits.format_location(invalid.min())
        raise InputError(f"{location}: {source!r} must hold {expected}.")
    if len(rows) and (values == 1).all():
        raise InputError(
            f"By {source!r}, every action was certain: nothing was randomized, so the log cannot "
            "say what another action would have done. Give each allowed action some probability."
        )
    return values


def resolve_propensities(
    decisions: Decisions, study: Study, actions: list[str], control: int
) -> tuple[Floats, Assignment]:
    """Return each decision's propensity, and how it was obtained.

    Raises:
        InputError: If the log contradicts its own column, or the features determine the action.
    """
    if study.treatment_probability is not None:
        return _check_treatment_probability(decisions, study, actions, control)
    if isinstance(study.propensity, str):
        return decisions.propensity, _check_column(decisions, study.propensity, control)
    if study.propensity:
        planned = np.array([study.propensity[action] for action in actions])
        return _check_planned_probabilities(decisions, planned, actions)
    propensity, basis = _estimate_propensities(decisions)
    note = (
        f"No propensities were given, so they are estimated from {basis}. That is valid only if "
        "nothing outside the log affected the assignment."
    )
    return propensity, Assignment("estimated", note)


def _check_planned_probabilities(
    decisions: Decisions, planned: Floats, actions: list[str]
) -> tuple[Floats, Assignment]:
    probabilities = _normalize_within_sets(planned, decisions.action_sets)
    p_value = compute_design_p_value(decisions, probabilities)
    if p_value >= DESIGN_REJECTION_LEVEL:
        assignment = Assignment("given", "The log agrees with the given propensities.", p_value)
        return probabilities[decisions.action_set, decisions.action], assignment
    observed = sum_by_cell(planned.shape, decisions.action) / len(decisions)
    set_counts = sum_by_cell(probabilities.shape[:1], decisions.action_set)
    expected = set_counts @ probabilities / len(decisions)
    worst = np.abs(observed - expected).argmax()
    propensity, basis = _estimate_propensities(decisions)
    standard_error = np.sqrt(expected[worst] * (1 - expected[worst]) / len(decisions))
    discrepancy = (
        f"{actions[worst]} was given in {observed[worst]:.1%} of decisions, against "
        f"{expected[worst]:.1%} planned"
        if abs(observed - expected)[worst] > 3 * standard_error
        else "the action depends on what was known of the person"
    )
    note = (
        f"The log contradicts the given propensities ({discrepancy}; "
        f"{_format_p_value(p_value)}), so they are estimated from {basis}."
    )
    return propensity, Assignment("corrected", note, p_value)


def _check_column(decisions: Decisions, column: str, control: int) -> Assignment:
    """Validate a column of propensities.

    A contradicted column is an error. It cannot be rescaled or replaced by an estimate, because it
    may be the only record of what the assignment depended on.
    """
    is_treated, p_value = decisions.action != control, compute_column_p_value(decisions)
    treatment_p_value = compute_calibration_p_value(decisions, is_treated, decisions.propensity)
    fits_treatment = treatment_p_value >= DESIGN_REJECTION_LEVEL
    alternative = f'write treatment_probability = "{column}" in place of `propensity`'
    if p_value < DESIGN_REJECTION_LEVEL:
        remedy = (
            f"The column fits the probability of treatment: {alternative}."
            if fits_treatment
            else f"If it is the probability of treatment, {alternative}. Otherwise correct it, or "
            "say under `allowed` and `available` where an action could not be given. Without "
            "`propensity`, probabilities are estimated from the features."
        )
        raise InputError(
            f"The log contradicts {column!r} as the probability of the action given "
            f"({_format_p_value(p_value)}). {remedy}"
        )
    note = "The log agrees with its column of propensities."
    if fits_treatment and (decisions.propensity[~is_treated] != 0.5).any():
        note += f" It also fits the probability of treatment. If it holds that, {alternative}."
    return Assignment("given", note, p_value)


def _check_treatment_probability(
    decisions: Decisions, study: Study, actions: list[str], control: int
) -> tuple[Floats, Assignment]:
    """Validate the probability of treatment, and divide it among the treatments."""
    source, is_treated = study.treatment_probability, decisions.action != control
    treatment_sets = decisions.action_sets & (np.arange(len(actions)) != control)
    allows_both = decisions.action_sets[:, control] & treatment_sets.any(axis=1)
    is_randomized = allows_both[decisions.action_set]
    if not is_randomized.any():
        raise InputError(
            f"`treatment_probability` needs decisions that allowed the control "
            f"{actions[control]!r} and a treatment, and the log has none. Check `control`."
        )
    propensity = np.where(is_randomized, decisions.propensity, 1.0)
    probability = np.where(is_treated, propensity, 1 - propensity)[is_randomized]
    p_value = compute_calibration_p_value(
        decisions.select_rows(is_randomized), is_treated[is_randomized], probability
    )
    if p_value < DESIGN_REJECTION_LEVEL:
        problem = (
            f"The log contradicts {source!r} as the probability of an action other than "
            f"{actions[control]!r} ({_format_p_value(p_value)}; "
            f"{is_treated[is_randomized].mean():.1%} were treated, against "
            f"{probability.mean():.1%} expected)"
        )
        if isinstance(source, str):
            raise InputError(
                f"{problem}. If it is the probability of the action given, write propensity = "
                f'"{source}" instead. Otherwise correct it, or check `control` and `available`.'
            )
        propensity, basis = _estimate_propensities(decisions)
        note = f"{problem}, so the propensities are estimated from {basis}."
        return propensity, Assignment("corrected", note, p_value)
    note = f"The log agrees with the probability of an action other than {actions[control]}."
    if treatment_sets.sum(axis=1).max() > 1:
        treated = replace(decisions.select_rows(is_treated), action_sets=treatment_sets)
        conditional, basis = _estimate_propensities(treated)
        propensity[is_treated] *= conditional
        note += f" The choice among those actions is estimated from {basis}."
    return propensity, Assignment("given", note, p_value)


def _estimate_propensities(decisions: Decisions) -> tuple[Floats, str]:
    """Return the estimates and their basis: frequencies, or a logit if the features matter."""
    action_sets = decisions.action_sets
    counts = sum_by_cell((decisions.action_count,), decisions.action)
    set_counts = sum_by_cell(action_sets.shape[:1], decisions.action_set)
    weights = counts
    for _ in range(_LUCE_ITERATION_COUNT):  # Hunter's (2004) iteration for the Luce model.
        expected = set_counts @ _normalize_within_sets(weights, action_sets)
        weights = weights * divide_or_default(counts, expected)
    probabilities = _normalize_within_sets(weights, action_sets)
    marginal = probabilities[decisions.action_set, decisions.action]
    if compute_design_p_value(decisions, probabilities) >= SIGNIFICANCE_LEVEL:
        return marginal, "the actions' frequencies"
    conditional = estimate_label_probabilities(
        decisions, lambda block: block.action, action_sets & (counts > 0)
    )
    if (conditional < 0.5).sum() < _MIN_UNCERTAIN_PROPORTION * (marginal <= 0.5).sum():
        raise InputError(
            "The features all but determine the action, so the log cannot say what another action "
            "would have done. Use a log in which actions were randomized."
        )
    propensity = np.maximum(conditional, MIN_ESTIMATED_PROBABILITY * marginal)
    return propensity, "the features, which predict the action"


def _normalize_within_sets(weights: Floats, action_sets: Mask) -> Floats:
    allowed_weights = weights * action_sets
    return divide_or_default(allowed_weights, allowed_weights.sum(axis=1, keepdims=True))


def _format_p_value(p_value: float) -> str:
    return f"p = {max(p_value, 1e-99):.1g}"
