"""Quasi-random draws from independent distributions of traits and parameters."""

import re
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from traitmap.errors import InputError, format_unknown_name
from traitmap.parameters import get_parameter_spec, validate_array
from traitmap.worlds.world import Floats

# Each builds a frozen distribution from `scipy.stats` and its two arguments.
_DISTRIBUTIONS: dict[str, Callable[[Any, float, float], Any]] = {
    "uniform": lambda stats, low, high: stats.uniform(low, high - low),
    "normal": lambda stats, mean, sd: stats.norm(mean, sd),
    "beta": lambda stats, a, b: stats.beta(a, b),
    "lognormal": lambda stats, median, log_sd: stats.lognorm(log_sd, scale=median),
}


def sample_distributions(
    distributions: Mapping[str, Any], size: int, rng: np.random.Generator
) -> dict[str, Floats]:
    """Return `size` low-discrepancy draws of each distribution that `Population.of` accepts."""
    points = _generate_lattice(size, len(distributions), rng)
    return {
        name: _compute_quantiles(name, distribution, levels)
        for (name, distribution), levels in zip(distributions.items(), points, strict=True)
    }


def _generate_lattice(size: int, dimension_count: int, rng: np.random.Generator) -> Floats:
    """Return a randomly shifted Kronecker lattice in the unit cube, as (dimensions, size).

    `scipy.stats.qmc` would add the import of `scipy.stats` to every command with a population.
    """
    ratio = 2.0
    for _ in range(60):  # Converges to the generalized golden ratio.
        ratio = (1 + ratio) ** (1 / max(dimension_count, 2))
    indices = np.arange(size)
    generators = ratio ** np.arange(1, dimension_count)[:, None]
    other_axes = indices / generators + rng.random((dimension_count, 1))[1:]
    points = np.vstack([(indices + rng.random()) / size, other_axes % 1])
    return points[:dimension_count, rng.permutation(size)]


def _compute_quantiles(name: str, distribution: Any, levels: Floats) -> Floats:
    if isinstance(distribution, str):
        distribution = _parse_distribution(name, distribution)
    if hasattr(distribution, "ppf"):
        spec = get_parameter_spec(name)
        with np.errstate(all="ignore"):
            low, high = distribution.cdf((spec.low, spec.high))
        if not low < high:
            raise InputError(f"The distribution of {name} has no values that {name} can take.")
        return distribution.ppf(low + (high - low) * levels).clip(spec.low, spec.high)
    bounds = validate_array(name, distribution).ravel()
    if len(bounds) not in (1, 2) or bounds[0] > bounds[-1]:
        raise InputError(
            f"{name} needs a range from low to high, or a distribution: not {distribution}."
        )
    if len(bounds) == 1:
        return np.full(len(levels), bounds[0])
    return bounds[0] + np.ptp(bounds) * levels


def _parse_distribution(name: str, text: str) -> Any:
    """Parse `low:high` into a list, or `family(a, b)` into a frozen distribution."""
    call = re.fullmatch(r"\s*(\w+)\s*\((.*),(.*)\)\s*", text)
    try:
        arguments = [float(part) for part in (call.groups()[1:] if call else text.split(":"))]
    except ValueError:
        raise InputError(
            f"{name}={text}: write a range such as 0.4:0.99, or a distribution such as beta(8, 2)."
        ) from None
    if call is None:
        return arguments
    if call[1].lower() not in _DISTRIBUTIONS:
        raise InputError(
            f"{name}={text}: {format_unknown_name('distribution', call[1], _DISTRIBUTIONS)}"
        )
    from scipy import stats

    return _DISTRIBUTIONS[call[1].lower()](stats, *arguments)
