"""The metrics of predicted action probabilities, per step and aggregated."""

import numpy as np
import pandas as pd

METRICS = ("true_action_probability", "top1", "log_loss")
GLOSSARY = {"log loss": "how surprised a model is by the real choices. Lower is better."}
_SMOOTHING_WEIGHTS = np.geomspace(1e-6, 1, 100)


def compute_step_metrics(
    probabilities: np.ndarray, actions: np.ndarray, *, smooth: bool = False
) -> dict[str, np.ndarray]:
    """Return each of `METRICS` per step. Tied top actions split the top-1 credit.

    With `smooth`, the log loss is that of the best mixture with the uniform distribution.
    """
    likelihoods = probabilities[np.arange(len(actions)), actions].astype(float)
    maxima = probabilities.max(axis=1)
    top1 = (likelihoods == maxima) / (probabilities == maxima[:, None]).sum(axis=1)
    positive = likelihoods.clip(min=np.finfo(np.float32).tiny)
    if smooth:
        uniform = 1 / probabilities.shape[1]
        mixtures = (likelihoods + weight * (uniform - likelihoods) for weight in _SMOOTHING_WEIGHTS)
        positive = max(mixtures, key=lambda mixture: np.log(mixture).sum())
    return dict(zip(METRICS, (likelihoods, top1, -np.log(positive)), strict=True))


def aggregate_metrics(steps: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    """Return the means over steps in each group of `by`, with standard errors clustered by user."""
    by_user = steps.groupby([*by, "person"], observed=True)[list(METRICS)]
    sums, counts = by_user.sum(), by_user.count()
    totals = counts.groupby(by, observed=True).transform("sum")
    means = sums.groupby(by, observed=True).transform("sum") / totals
    influence = ((sums - counts * means) / totals).groupby(by, observed=True)
    errors = (influence.var() * influence.count()) ** 0.5
    return means.groupby(by, observed=True).first().join(errors.add_suffix("_error"))
