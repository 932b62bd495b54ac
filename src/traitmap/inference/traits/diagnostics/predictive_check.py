"""The verdict on a posterior predictive check.

A check fails if too many observed proportions lie outside their 90% ranges, as in a large world
that the model misses everywhere, or if one lies far outside, as in a world with few states.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import betainc, ndtri

from traitmap.inference.traits.constants import (
    INTERVAL_LEVEL,
    MIN_FAILING_OUTSIDE_PROPORTION,
    MIN_OUTLIER_ERROR,
    OUTLIER_SIGNIFICANCE,
    OUTSIDE_COUNT_SIGNIFICANCE,
    QUANTILES,
)


class PredictiveCheck(NamedTuple):
    """Whether a fit reproduces how often each option was chosen."""

    passed: bool
    outside_count: int
    share_count: int
    """The number of proportions checked. An option that had no alternative is not counted."""
    worst: str
    """The proportion with the largest standardized error, in words."""


def evaluate_predictive_check(check: pd.DataFrame) -> PredictiveCheck:
    """Return the verdict on `check`, a table like `Fit.check`."""
    rows = check[check.duplicated("context", keep=False)]
    if rows.empty:
        return PredictiveCheck(True, 0, 0, "")
    outside = ~rows["observed"].between(rows["low"], rows["high"])
    # The proportions of one context sum to 1, so one of them is no further evidence.
    degrees_of_freedom = len(rows) - rows["context"].nunique()
    failures = outside.mean() * degrees_of_freedom
    has_many_outside = outside.mean() > MIN_FAILING_OUTSIDE_PROPORTION and (
        betainc(failures, degrees_of_freedom - failures + 1, 1 - INTERVAL_LEVEL)
        < OUTSIDE_COUNT_SIGNIFICANCE
    )
    # One decision is added to the standard deviation, since rare options have long tails.
    deviation = np.hypot(
        (rows["high"] - rows["low"]) / (2 * ndtri(QUANTILES["high"])), 1 / rows["decisions"]
    )
    error = (rows["observed"] - rows["predicted"]).abs()
    z_scores = error / deviation
    critical_z = -ndtri(OUTLIER_SIGNIFICANCE / (2 * degrees_of_freedom))
    has_outlier = ((z_scores > critical_z) & (error > MIN_OUTLIER_ERROR)).any()
    worst = rows.iloc[z_scores.argmax()]
    return PredictiveCheck(
        passed=not (has_many_outside or has_outlier),
        outside_count=int(outside.sum()),
        share_count=len(rows),
        worst=f"{worst['option']!r} in {worst['context']!r}, observed {worst['observed']:.1%} "
        f"and predicted {worst['predicted']:.1%}",
    )
