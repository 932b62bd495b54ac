"""Summaries of the posteriors over effects and over a person's traits."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from traitmap.coaching import constants
from traitmap.coaching.menu import Menu
from traitmap.planning import Population
from traitmap.worlds.world import Floats


def summarize_effects(menu: Menu, posteriors: Iterable[Floats]) -> pd.DataFrame:
    """Return each intervention's given mean shift, its posterior mean and its interval."""
    multiples, rows = constants.EFFECT_MULTIPLES, {}
    half_width = (multiples[1] - multiples[0]) / 2
    bin_edges = np.append(multiples - half_width, multiples[-1] + half_width)
    for item, probabilities in zip(menu, posteriors, strict=True):
        if item.shifts:
            cumulative = np.append(0, probabilities.cumsum())
            interval = np.interp(constants.EFFECT_INTERVAL_QUANTILES, cumulative, bin_edges)
            low, high = np.sort(interval * item.mean)
            estimate = probabilities @ multiples * item.mean
            rows[item.name] = item.shifts, item.spread, item.mean, estimate, low, high
    columns = ["shifts", "spread", "given", "estimate", "low", "high"]
    return pd.DataFrame.from_dict(rows, "index", columns=columns).rename_axis("intervention")


def describe_traits(posterior: Population) -> dict[str, Any]:
    """Return the mean, standard deviation and 90% interval of each finite trait."""
    weights, levels, traits = posterior.weights, constants.EFFECT_INTERVAL_QUANTILES, {}
    for name, values in posterior.draws.items():
        if np.isfinite(values).all():
            mean = float(weights @ values)
            low, high = np.quantile(values, levels, weights=weights, method="inverted_cdf")
            deviation = float(np.sqrt(weights @ (values - mean) ** 2))
            traits[name] = {"mean": mean, "sd": deviation, "low": low, "high": high}
    return traits
