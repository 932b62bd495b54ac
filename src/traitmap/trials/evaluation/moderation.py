"""The fitted effect along each moderator, with its pointwise 95% band."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from traitmap.trials.arrays import Floats
from traitmap.trials.constants import INTERVAL_QUANTILE
from traitmap.trials.data.trial_log import Log

_POINT_COUNT = 20
_COLUMNS = ["measure", "outcome", "action", "moderator", "value", "estimate", "low", "high"]


def compute_moderation(
    log: Log, effects: pd.DataFrame, relative_risks: pd.DataFrame
) -> pd.DataFrame:
    """Tabulate each moderated model along one moderator at a time, with the others at their means.

    The two tables are those of `effects.py`, with their covariances.
    """
    grids = [*_generate_grids(log)]
    term_count, curves = 1 + len(log.moderators), []
    for measure, table in {"relative risk": relative_risks, "difference": effects}.items():
        for (outcome, action), rows in table.groupby(["outcome", "action"], sort=False):
            terms = rows[1 : 1 + term_count]  # After the overall effect, before missing indicators.
            if not grids or terms.estimate.isna().any():
                continue
            is_ratio = table is relative_risks
            estimate = np.log(terms.estimate.to_numpy()) if is_ratio else terms.estimate.to_numpy()
            covariance = np.stack(terms.covariance.tolist())[:, :term_count]
            critical_value = stdtrit(terms.degrees_of_freedom.iloc[0], INTERVAL_QUANTILE)
            for name, values, design in grids:
                variance = ((design @ covariance) * design).sum(axis=1).clip(0)
                band = design @ estimate + np.outer([0, -1, 1], critical_value * np.sqrt(variance))
                columns = (
                    measure,
                    outcome,
                    action,
                    name,
                    values,
                    *(np.exp(band) if is_ratio else band),
                )
                curves.append(pd.DataFrame(dict(zip(_COLUMNS, columns, strict=True))))
    return pd.concat(curves, ignore_index=True) if curves else pd.DataFrame(columns=_COLUMNS)


def _generate_grids(log: Log) -> Iterator[tuple[str, Floats, Floats]]:
    """Yield each moderator's name, its values from the 1st to the 99th percentile, and a design."""
    observed = {name: values[~np.isnan(values)] for name, values in log.moderators.items()}
    if not all(map(len, observed.values())):
        return
    means = [1.0, *(values.mean() for values in observed.values())]
    for index, (name, values) in enumerate(observed.items(), start=1):
        is_binary = np.isin(values, (0, 1)).all()
        low, high = np.quantile(values, [0.01, 0.99])
        grid = np.arange(2.0) if is_binary else np.linspace(low, high, _POINT_COUNT)
        design = np.tile(means, (len(grid), 1))
        design[:, index] = grid
        yield name, grid, design
