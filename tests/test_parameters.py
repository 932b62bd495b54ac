import math

import numpy as np
import pytest
from scipy import special, stats

import traitmap as tm
from traitmap.parameters import TRAITS, Prior, get_default_ranges, get_parameter_spec

SCORES = np.linspace(-5, 5, 41)


@pytest.mark.parametrize("name", [name for name, spec in TRAITS.items() if spec.prior])
def test_a_prior_maps_scores_monotonically_to_valid_values(name):
    spec = TRAITS[name]
    assert (np.diff(spec.validate_array(spec.prior.transform_scores(SCORES))) > 0).all()
    assert spec.prior.transform_scores(0) == pytest.approx(spec.prior.median)


def test_priors_have_the_quantiles_of_their_distributions():
    levels = stats.norm.cdf(SCORES)
    uniform = TRAITS["discount"].with_prior_range((0.2, 0.6)).prior
    np.testing.assert_allclose(uniform.transform_scores(SCORES), 0.2 + 0.4 * levels)
    expected = stats.lognorm(1.2, scale=0.3).ppf(levels)
    np.testing.assert_allclose(Prior(0.3, 1.2, 0).transform_scores(SCORES), expected)


@pytest.mark.parametrize("bounds", [(0.5, 0.5), (0.6, 0.2), (0, 2), 0.5, (0, math.nan)])
def test_invalid_prior_ranges_are_rejected(bounds):
    with pytest.raises(tm.InputError, match="lapse"):
        TRAITS["lapse"].with_prior_range(bounds)


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("discount", 1.5, "from 0 to 1"),
        ("curvature", 0, "above 0"),
        ("impatience", -1, "at least 0"),
        ("burden", math.inf, "a finite number"),
        ("burden", [1, 2], "one number"),
    ],
)
def test_invalid_values_are_rejected_with_the_bounds(name, value, message):
    with pytest.raises(tm.InputError, match=f"{name} must be {message}"):
        get_parameter_spec(name).validate_scalar(value)


def test_a_shift_stops_at_a_bound_and_never_reverses():
    shifted = TRAITS["discount"].apply_shift([0.5, 0.95, 1, 1, 0], [0.1, 0.1, 0.1, -0.2, -0.1])
    np.testing.assert_allclose(shifted, [0.6, 0.99, 1, 0.8, 0])


def test_constrained_values_invert_the_transform():
    np.testing.assert_allclose(TRAITS["discount"].constrain_values(SCORES), special.expit(SCORES))
    np.testing.assert_allclose(np.log(TRAITS["impatience"].constrain_values(SCORES)), SCORES)


def test_default_ranges_omit_excluded_traits():
    assert get_default_ranges({"discount": 0.9}) == {"confidence": (0.4, 0.99)}
