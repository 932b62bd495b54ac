"""What a study would reveal: its standard errors, and the effect of changes to its design."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pandas as pd

from traitmap.errors import InputError
from traitmap.inference.rewards.constants import CONSTANT_TOLERANCE
from traitmap.inference.rewards.domain import Domain
from traitmap.inference.rewards.features import Features, build_features
from traitmap.inference.rewards.fisher_information import (
    compute_information,
    estimate_information_cost,
)
from traitmap.inference.rewards.identifiability.arithmetic import FloatArithmetic
from traitmap.inference.rewards.identifiability.exact_test import Verdict, iterate_remedies
from traitmap.inference.rewards.identifiability.null_space import compute_null_space
from traitmap.worlds.world import Floats

_RELATIVE_STEP = 1e-5  # Both rounding and truncation error stay below the rank tolerance.
_MAX_REMEDY_COST = 20_000_000
_MAX_REMEDY_UNKNOWNS = 1_600
_MIN_RELATIVE_EIGENVALUE = 1e-14  # A smaller one is rounding error.


def tabulate_remedies(
    domains: Sequence[Domain],
    features: Features,
    verdict: Verdict | None,
    horizon_bound: int | None,
) -> pd.DataFrame:
    """Return the verdict after each change to the study. Empty if `verdict` is strong, or large."""
    first = domains[0]
    cost = first.transitions.nnz * len(features) * (first.stage_count if first.biased else 1)
    feasible = cost <= _MAX_REMEDY_COST and len(features) <= _MAX_REMEDY_UNKNOWNS
    rows = []
    if feasible and verdict is not None and not verdict.strong:
        remedies = iterate_remedies(domains, features, horizon_bound)
        rows = [(change, after.nullity, after.strong) for change, after in remedies]
    return pd.DataFrame(rows, columns=["change", "nullity", "strong"])


def check_reward_parameters(domain: Domain) -> dict[str, bool]:
    """Return whether each parameter that only sets rewards is identifiable, near its value."""
    world, derivatives = domain.world, {}
    for name in world.parameters:
        value = domain.parameter_values[name]
        step = _RELATIVE_STEP * (abs(value) or 1)
        with suppress(InputError):  # The step may leave the valid range of a probability.
            low, high = (world.set(**{name: value + offset}) for offset in (-step, step))
            change = high.compute_expected_rewards() - low.compute_expected_rewards()
            if change.any() and (high.compute_probabilities() == low.compute_probabilities()).all():
                derivatives[name] = np.zeros((len(world.states), len(world.actions)))
                derivatives[name][world.state_indices, world.action_indices] = change
    if not derivatives:
        return {}
    features = build_features(world, derivatives).state_action_features
    basis = compute_null_space(domain, features, FloatArithmetic())
    is_identifiable = np.linalg.norm(basis, axis=1) < CONSTANT_TOLERANCE
    return dict(zip(derivatives, is_identifiable.tolist(), strict=True))


def compute_standard_errors(
    domains: Sequence[Domain], features: Features, verdict: Verdict, episodes: int, max_cost: float
) -> Floats | None:
    """Return the standard error along each visible direction, or None above `max_cost`."""
    if sum(estimate_information_cost(domain, len(features)) for domain in domains) > max_cost:
        return None
    information = np.zeros((len(features),) * 2)
    for domain in domains:
        policy, matrix = domain.solve_policy(), features.compute_state_action_features(domain.world)
        visits = episodes * domain.compute_occupancy(policy.probabilities)
        information += compute_information(policy, matrix * domain.rationality, visits)
    eigenvalues = np.linalg.eigvalsh(information)[verdict.basis.shape[1] :][::-1]
    resolved = eigenvalues > _MIN_RELATIVE_EIGENVALUE * eigenvalues.max(initial=0)
    return np.where(resolved, eigenvalues.clip(1e-300) ** -0.5, np.inf)
