"""The weak and strong verdicts for users who share a reward, and study changes that alter them."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from traitmap.inference.rewards.constants import CONSTANT_TOLERANCE
from traitmap.inference.rewards.domain import Domain
from traitmap.inference.rewards.features import Features, build_features
from traitmap.inference.rewards.identifiability.arithmetic import (
    Arithmetic,
    FloatArithmetic,
    ModularArithmetic,
    NotRationalError,
)
from traitmap.inference.rewards.identifiability.null_space import compute_null_space
from traitmap.parameters import MAX_HORIZON
from traitmap.worlds.world import Floats


class Verdict(NamedTuple):
    """The test's result. `basis` spans the invisible, below-precision and redundant changes."""

    weak: bool | None
    strong: bool
    nullity: int
    basis: Floats
    below_precision_count: int
    """Changes that are visible, but whose effect is lost in floating point."""
    redundant_count: int
    """Changes of the weights that change no reward."""
    rounding: FloatArithmetic | None
    """The singular values on either side of the threshold, unless the count is free of rounding."""


def run_exact_test(domains: Sequence[Domain], features: Features) -> Verdict:
    """Return the verdict. A change is invisible only if it is so in all of `domains`."""
    feature_matrices = [features.compute_state_action_features(domain.world) for domain in domains]
    float_arithmetic = FloatArithmetic()
    basis, weak = _compute_shared_null_space(domains, feature_matrices, float_arithmetic)
    changes, dimension, redundant_count = (
        np.vstack([matrix @ basis for matrix in feature_matrices]),
        basis.shape[1],
        0,
    )
    if features.kind != "state-action":
        redundant_basis = float_arithmetic.compute_null_space(changes)
        redundant_count = dimension if redundant_basis is None else redundant_basis.shape[1]

    def is_strong() -> bool:
        if dimension - redundant_count != 1:
            return dimension == redundant_count
        nearest = (
            changes @ np.linalg.lstsq(changes, np.ones(len(changes)), rcond=CONSTANT_TOLERANCE)[0]
        )
        return bool(abs(nearest - 1).max() < CONSTANT_TOLERANCE)

    exact = False
    supports_modular = all(domain.world.horizon and not domain.biased for domain in domains)
    if supports_modular and not (is_strong() and float_arithmetic.is_well_separated):
        with suppress(NotRationalError):
            solutions, weak = _compute_shared_null_space(
                domains, feature_matrices, ModularArithmetic()
            )
            dimension, exact = solutions.shape[1], True
    below_precision_count = max(basis.shape[1] - dimension, 0)
    return Verdict(
        weak,
        is_strong(),
        dimension - redundant_count,
        basis,
        below_precision_count,
        redundant_count,
        None if exact else float_arithmetic,
    )


def _compute_shared_null_space(
    domains: Sequence[Domain], feature_matrices: Sequence[sparse.csr_array], arithmetic: Arithmetic
) -> tuple[NDArray, bool | None]:
    """Return the common null space, and whether it preserves all differences between returns."""
    basis = compute_null_space(domains[0], feature_matrices[0], arithmetic)
    for domain, matrix in zip(domains[1:], feature_matrices[1:], strict=True):
        basis = compute_null_space(domain, matrix, arithmetic, basis)
    if any(domain.biased for domain in domains):
        return basis, None
    if not basis.size:
        return basis, True
    # If a random element preserves the differences, almost surely the whole space does.
    mixture = np.random.default_rng(0).integers(1, 2**24, (basis.shape[1], 1))
    probe = arithmetic.normalize_basis(arithmetic.reduce(basis @ mixture))
    return basis, all(
        compute_null_space(domain, matrix, arithmetic, probe, per_outcome=True).size
        for domain, matrix in zip(domains, feature_matrices, strict=True)
    )


def iterate_remedies(
    domains: Sequence[Domain], features: Features, horizon_bound: int | None
) -> Iterator[tuple[str, Verdict]]:
    """Yield the description of each candidate change to the study, and the verdict after it."""
    first = domains[0].world
    horizon = 2 * first.horizon if first.horizon else min(2 * len(first.states), 100)
    if horizon_bound and horizon_bound > (first.horizon or 0):
        horizon = horizon_bound
    horizon = min(horizon, MAX_HORIZON)
    uniform_start = ~first.terminal / np.count_nonzero(~first.terminal)
    longer = [Domain(domain.world.set(horizon=horizon)) for domain in domains]
    yield f"a horizon of {horizon}", run_exact_test(longer, features)
    uniform_start_domains = [
        Domain(replace(domain.world, start=uniform_start)) for domain in domains
    ]
    yield "episodes that start in every state", run_exact_test(uniform_start_domains, features)
    discount = domains[0].discount / 2 or 0.5
    second = Domain(first.set(discount=discount))
    yield f"a further user with discount {discount:g}", run_exact_test([*domains, second], features)
    if features.kind == "state-action":
        yield (
            "rewards that depend on the state alone",
            run_exact_test(domains, build_features(first, "state")),
        )
