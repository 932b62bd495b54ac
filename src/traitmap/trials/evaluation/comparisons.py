"""The weighted decisions that compare two groups of actions on one outcome.

A comparison holds the decisions that allowed an action of each group and gave one of them. Its
weights remove the assignment's dependence on the history. A group of several actions stands for
a fixed mixture of them, in proportion to how often the trial gave each.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from traitmap.trials.arrays import Floats, Integers, Mask, find_run_starts, sum_by_cell
from traitmap.trials.constants import DEFAULT_NUMERATOR_PROBABILITY, MIN_ROWS_PER_COVARIATE
from traitmap.trials.data.trial_log import Log
from traitmap.trials.data.weights import compute_response_weights
from traitmap.trials.decisions import Decisions
from traitmap.trials.regression import CovariateRegression


@dataclass(frozen=True, eq=False)
class Comparison:
    """The decisions of one comparison.

    Attributes:
        rows: Their indices among the log's decisions.
        person: Each decision's person, sorted.
        is_treated: Whether the action belongs to the first group.
        outcome: The outcome, in its own units.
        weight: The inverse probability of the group and of the outcome being reported.
        numerator_probability: The constant probability of treatment that stabilizes `weight`.
    """

    rows: Integers
    person: Integers
    is_treated: Mask
    outcome: Floats
    weight: Floats
    numerator_probability: float

    @property
    def stabilized_weight(self) -> Floats:
        """The weights under which treatment has the constant `numerator_probability`."""
        probability = self.numerator_probability
        return self.weight * np.where(self.is_treated, probability, 1 - probability)

    def count_people(self, is_included: Mask | bool = True) -> int:
        """Return the number of people with an included decision, in the arm that has fewer."""
        arms = is_included & self.is_treated, is_included & ~self.is_treated
        return min(len(find_run_starts(self.person[arm])) for arm in arms)

    def build_design(self, basis: Floats, controls: Floats) -> Floats:
        """Return `basis` times the centered treatment, then `basis` and `controls`."""
        centered = basis * (self.is_treated - self.numerator_probability)[:, None]
        return np.column_stack([centered, basis, controls])


def generate_comparisons(log: Log, outcome: Floats) -> Iterator[tuple[dict, Comparison]]:
    """Yield the labels and the decisions of each action against the control, then each contrast."""
    decisions, weights = log.decisions, compute_outcome_weights(log, outcome)
    probabilities, is_constant = _compute_action_probabilities(decisions)
    groups = {
        name: ([action], [log.control])
        for action, name in enumerate(log.actions)
        if action != log.control
    }
    for name, (treated, reference) in (groups | log.contrasts).items():
        # As (2, actions): each action's probability in its own group's row, and 0 in the other.
        mixtures = np.zeros((2, len(log.actions)))
        mixtures[0, reference] = probabilities[reference]
        mixtures[1, treated] = probabilities[treated]
        totals = decisions.action_sets @ mixtures.T
        is_compared = (mixtures.sum(axis=0) > 0)[decisions.action] & (weights > 0)
        rows = np.flatnonzero(is_compared & (totals.min(axis=1) > 0)[decisions.action_set])
        action = decisions.action[rows]
        is_treated = (mixtures[1] > 0)[action]
        proportion = probabilities[action] / totals[decisions.action_set[rows], 1 * is_treated]
        numerator = DEFAULT_NUMERATOR_PROBABILITY
        if is_constant and len(rows):
            numerator = mixtures[1].sum() / mixtures.sum()
        against = " or ".join(log.actions[index] for index in reference)
        yield (
            {"action": name, "against": against, "decisions": len(rows)},
            Comparison(
                rows=rows,
                person=decisions.person[rows],
                is_treated=is_treated,
                outcome=outcome[rows],
                weight=weights[rows] * proportion,
                numerator_probability=log.study.numerator_probability or numerator,
            ),
        )


def compute_outcome_weights(log: Log, outcome: Floats) -> Floats:
    """Return weights specific to `outcome`, so that another's missing values exclude nothing."""
    decisions = log.decisions
    if log.study.dropout_reward is None and (np.isnan(outcome) == (decisions.weight == 0)).all():
        return decisions.weight
    return compute_response_weights(replace(decisions, score=outcome)) / decisions.propensity


def predict_outcome(log: Log, outcome: Floats) -> Floats:
    """Return the outcome as the features and earlier outcomes predict it, or 0 in a small log."""
    rows = log.decisions.sample_rows()
    rows = rows[~np.isnan(outcome[rows])]
    if len(rows) < MIN_ROWS_PER_COVARIATE * (2 * len(log.features) + 1):
        return np.zeros(len(outcome))
    sample = log.decisions.select_rows(rows)
    regression = CovariateRegression.fit(sample, outcome[rows], sample.compute_thresholds())
    return regression.predict(log.decisions)


def _compute_action_probabilities(decisions: Decisions) -> tuple[Floats, bool]:
    """Return each action's propensity and True if all are constant, or else the frequencies."""
    probabilities = np.zeros(decisions.action_count)
    probabilities[decisions.action] = decisions.propensity
    if np.abs(probabilities[decisions.action] - decisions.propensity).max() < 1e-9:
        return probabilities, True
    return sum_by_cell(probabilities.shape, decisions.action) / len(decisions), False
