"""Select features by the evidence that they change the best action.

A feature that shifts every action's reward equally is of no use to a policy. It is useful if its
slope differs between actions, or if it predicts the reward and actions affect it differently.
"""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd
from scipy import sparse

from traitmap.trials.arrays import (
    Floats,
    Integers,
    Mask,
    divide_or_default,
    encode_bits,
    sum_by_cell,
)
from traitmap.trials.constants import ADDITIONAL_FEATURE_THRESHOLD
from traitmap.trials.learning.shrinkage import compute_log_bayes_factor

_BITS_PER_KEY = 31  # Leaves room for a group index in an int64.
_MAX_BLOCK_ELEMENTS = 10**7


@dataclass(frozen=True, eq=False)
class GroupedResiduals:
    """Sufficient statistics of the decisions that share every bit and the action.

    Attributes:
        bits: As (features, groups).
        action: Each group's action.
        action_count: The number of actions.
        sums: Each group's sums of w, w² and w·residual, for the weights w.
    """

    bits: Mask
    action: Integers
    action_count: int
    sums: tuple[Floats, ...]

    @classmethod
    def from_decisions(
        cls, bits: Mask, action: Integers, action_count: int, weight: Floats, residual: Floats
    ) -> "GroupedResiduals":
        group = action.astype(np.int64)
        for first in range(0, max(1, len(bits)), _BITS_PER_KEY):
            block = bits[first : first + _BITS_PER_KEY]
            group, keys = pd.factorize(group << len(block) | encode_bits(block))
        representative = np.empty(len(keys), np.intp)
        representative[group] = np.arange(len(group))
        terms = weight, weight**2, weight * residual
        sums = tuple(sum_by_cell(keys.shape, group, weights=term) for term in terms)
        return cls(bits[:, representative], action[representative], action_count, sums)

    def compute_cell_means(self, features: list[int]) -> tuple[Floats, Floats]:
        """Return the mean residual and the effective sample size, by state and action."""
        shape, state = (2 ** len(features), self.action_count), encode_bits(self.bits[features])
        weight, squared_weight, residual = (
            sum_by_cell(shape, state, self.action, weights=term) for term in self.sums
        )
        return divide_or_default(residual, weight), divide_or_default(weight**2, squared_weight)

    def compute_evidence(self, selected: list[int], terms: Floats, variance: float) -> Floats:
        """Return the log Bayes factor that each ±1 term's slope differs by action within states."""
        state_count = 2 ** len(selected)
        cell = encode_bits(self.bits[selected]) * self.action_count + self.action
        membership = sparse.csc_array(
            (np.ones(len(cell)), cell, np.arange(len(cell) + 1)),
            (state_count * self.action_count, len(cell)),
        )
        weight, squared_weight, residual = ((membership @ sums)[:, None] for sums in self.sums)
        term_weight, term_squared_weight, term_residual = (
            membership @ (sums[:, None] * terms.T) for sums in self.sums
        )
        # With z = term - its mean in the cell, and term² = 1, these are sums of w z e, w z², w² z².
        mean = divide_or_default(term_weight, weight)
        cell_sums = [
            term_residual - mean * residual,
            weight * (1 - mean**2),
            squared_weight * (1 + mean**2) - 2 * mean * term_squared_weight,
        ]
        score, information, score_variance = (
            sums.reshape(state_count, self.action_count, -1).sum(axis=0).T for sums in cell_sums
        )
        information = np.where(information > 1e-9 * weight.sum(), information, 0)
        return compute_log_bayes_factor(
            divide_or_default(score, information),
            divide_or_default(information**2, score_variance * variance),
        )


def select_features(
    groups: GroupedResiduals, variance: float, delayed_evidence: Floats, max_count: int
) -> tuple[list[int], list[dict[int, float]]]:
    """Add the feature with the most evidence for as long as that outweighs its prior odds.

    Args:
        groups: The residuals.
        variance: The variance of a residual.
        delayed_evidence: Each feature's log Bayes factor for a delayed effect through it.
        max_count: The maximum number of features.

    Returns:
        The selected features, and each round's log Bayes factors.
    """
    signs = np.where(groups.bits, 1.0, -1.0)
    selected: list[int] = []
    rounds = []
    while len(selected) < min(max_count, len(signs)):
        candidates = [feature for feature in range(len(signs)) if feature not in selected]
        evidence = groups.compute_evidence(selected, signs[candidates], variance)
        evidence = np.maximum(evidence, delayed_evidence[candidates])
        rounds.append(dict(zip(candidates, evidence.tolist(), strict=True)))
        threshold = ADDITIONAL_FEATURE_THRESHOLD if selected else compute_threshold(len(signs))
        if evidence.max() > threshold:
            selected.append(candidates[evidence.argmax()])
            continue
        pairs = [(first, second) for second in candidates for first in selected]
        if len(selected) + 2 <= max_count:
            pairs += combinations(candidates, 2)
        if not (pair := _find_interacting_pair(groups, selected, pairs, signs, variance)):
            break
        selected += [feature for feature in pair if feature not in selected]
    return selected, rounds


def compute_threshold(candidate_count: int) -> float:
    """Return the log Bayes factor that one candidate must reach, if few of them are useful."""
    return float(np.log(max(3, candidate_count / 2)))


def _find_interacting_pair(
    groups: GroupedResiduals,
    selected: list[int],
    pairs: list[tuple[int, int]],
    signs: Floats,
    variance: float,
) -> tuple[int, int] | None:
    """Return the pair of features whose product changes the best action, if there is one."""
    if not pairs:
        return None
    block_count = min(len(pairs), 1 + len(pairs) * signs.shape[1] // _MAX_BLOCK_ELEMENTS)
    evidence = np.concatenate(
        [
            groups.compute_evidence(selected, signs[block[:, 0]] * signs[block[:, 1]], variance)
            for block in np.array_split(np.array(pairs), block_count)
        ]
    )
    return pairs[evidence.argmax()] if evidence.max() > compute_threshold(10 * len(pairs)) else None
