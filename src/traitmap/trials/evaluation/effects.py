"""Tables of proximal effects: by outcome, comparison and term.

A missing moderator is set to 0, and its missing indicator is a further moderator. A missing
covariate is handled likewise, as a control variable.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from traitmap.results import ResultWarning
from traitmap.trials.arrays import Floats, Integers, Mask, standardize_columns
from traitmap.trials.constants import MIN_PERSON_COUNT
from traitmap.trials.data.features import build_missing_indicators, get_field_name
from traitmap.trials.data.trial_log import Log
from traitmap.trials.evaluation.comparisons import (
    Comparison,
    generate_comparisons,
    predict_outcome,
)
from traitmap.trials.evaluation.estimators import fit_difference, fit_ratio

OVERALL_TERM = "overall"
INTERCEPT_TERM = "with moderators at 0"
KEY_COLUMNS = ["outcome", "action", "term"]
_VALUE_COLUMNS = ["estimate", "low", "high", "p_value"]
_ERROR_COLUMNS = ["standard_error", "degrees_of_freedom", "covariance"]
_COLUMNS = [*KEY_COLUMNS, *_VALUE_COLUMNS, "decisions", "against", *_ERROR_COLUMNS]

Estimator = Callable[[Comparison, Floats, Floats], list[dict]]


def estimate_proximal_effects(log: Log) -> pd.DataFrame:
    """Return the differences in each outcome's units, with 95% intervals.

    Unless the study specifies covariates, the control variable is the predicted outcome, and the
    default numerator probability is the observed proportion of treated decisions.
    """
    study, records = log.study, []
    for name, outcome in zip(study.outcomes, log.outcomes, strict=True):
        predicted = None if study.covariates else predict_outcome(log, outcome)
        for labels, comparison in generate_comparisons(log, outcome):
            if not (study.covariates or study.numerator_probability) and len(comparison.rows):
                proportion = comparison.is_treated.mean()
                comparison = replace(comparison, numerator_probability=proportion)
            terms = _estimate_terms(log, comparison, fit_difference, predicted)
            records += [{"outcome": name} | labels | term for term in terms]
    return pd.DataFrame(records, columns=_COLUMNS)


def estimate_relative_risks(log: Log) -> pd.DataFrame:
    """Return the ratios of each binary or count outcome's mean, with 95% intervals."""
    records = [
        {"outcome": name} | labels | term
        for (name, spec), outcome in zip(log.study.outcomes.items(), log.outcomes, strict=True)
        if spec.type != "continuous"
        for labels, comparison in generate_comparisons(log, outcome)
        for term in _estimate_terms(log, comparison, fit_ratio)
    ]
    table = pd.DataFrame(records, columns=_COLUMNS)
    return table.rename(columns={"standard_error": "log_standard_error"})


def check_relative_risks(
    relative_risks: pd.DataFrame, effects: pd.DataFrame
) -> list[ResultWarning]:
    """Warn of the comparisons that have an estimate of the difference, and none of the ratio."""
    missing = relative_risks[relative_risks.estimate.isna()]
    missing = missing[KEY_COLUMNS].merge(effects.dropna(subset="estimate"), on=KEY_COLUMNS)
    if missing.empty:
        return []
    first, count = missing.iloc[0], len(missing)
    message = (
        f"The relative risk of {first.action} on {first.outcome} ({first.term}) has no finite "
        f"estimate{f', nor have {count - 1} other terms' * (count > 1)}: an arm has too few "
        "events, overall or at some value of a moderator. Read the difference instead, or pool "
        "actions under `contrasts` in the study."
    )
    values = {"terms": missing[KEY_COLUMNS].to_dict("records")}
    return [ResultWarning("relative_risk_not_estimable", message, values)]


def _estimate_terms(
    log: Log, comparison: Comparison, estimator: Estimator, predicted: Floats | None = None
) -> Iterator[dict]:
    """Yield the overall effect, then the terms of one model with all moderators."""
    rows = comparison.rows
    intercept, controls = np.ones(len(rows)), _build_controls(log, rows, predicted)
    overall = estimator(comparison, intercept[:, None], controls)[0]
    yield {"term": OVERALL_TERM} | overall
    if not log.moderators:
        return
    slopes = {
        f"per unit of {name}": np.nan_to_num(values[rows])
        for name, values in log.moderators.items()
    }
    indicators = {
        f"if {name}": mask for name, mask in _find_missing(log, log.moderators, rows).items()
    }
    terms = {INTERCEPT_TERM: intercept, **slopes, **indicators}
    estimates = estimator(comparison, np.column_stack([*terms.values()]), controls)
    for term, estimate in zip(terms, estimates, strict=True):
        is_sparse = (
            term in indicators and comparison.count_people(indicators[term]) < MIN_PERSON_COUNT
        )
        yield {"term": term} | ({} if is_sparse else estimate)


def _build_controls(log: Log, rows: Integers, predicted: Floats | None) -> Floats:
    """Return `predicted`, or else the standardized covariates and their missing indicators."""
    if predicted is not None:
        return predicted[rows, None]
    if not (log.covariates and len(rows)):
        return np.empty((len(rows), 0))
    columns = [np.nan_to_num(values[rows]) for values in log.covariates.values()]
    indicators = _find_missing(log, log.covariates, rows).values()
    return standardize_columns(np.column_stack([*columns, *indicators]))


def _find_missing(log: Log, columns: Mapping[str, Floats], rows: Integers) -> dict[str, Mask]:
    """Return the missing indicators of `columns` at `rows`."""
    is_missing = {
        get_field_name(name, log.levels): np.isnan(values)
        for name, values in columns.items()
        if np.isnan(values[rows]).any()
    }
    return {name: mask[rows] for name, mask in build_missing_indicators(is_missing, rows).items()}
