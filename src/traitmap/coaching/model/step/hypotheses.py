"""The hypotheses about an intervention's effect, and how that wears off.

Under the hypothesis (h, w), the shift at a person's next delivery is h (1 - w)^n times the menu's,
where n is the number of their earlier deliveries of that intervention.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from traitmap.coaching import constants
from traitmap.coaching.model.effect_prior import compute_effect_priors, condition_effects
from traitmap.coaching.records import Statistics
from traitmap.coaching.simulation.responses import Float32s
from traitmap.compiling import compile_kernel
from traitmap.worlds.world import Floats, Indices

_KNOTS = constants.STEP_MULTIPLE_KNOTS
_SHAPE = len(constants.EFFECT_MULTIPLES), len(constants.WEAR_OFF_RATES)
_PRIORS = np.kron(compute_effect_priors(), constants.WEAR_OFF_PROBABILITIES)
_NO_EVIDENCE = np.zeros(_PRIORS.shape[1])
_NEGLIGIBLE_PROBABILITY = 1e-9

# The multiple of the shift, as (repetitions, hypotheses).
_MULTIPLES = (
    constants.EFFECT_MULTIPLES[:, None]
    * (1 - constants.WEAR_OFF_RATES) ** np.arange(constants.MAX_REPETITIONS + 1)[:, None, None]
).reshape(-1, _PRIORS.shape[1])
_POSITIONS = np.interp(_MULTIPLES, _KNOTS, np.arange(len(_KNOTS)))
# The knot below each multiple, and the weight of the next knot.
LOWER_KNOTS = np.minimum(_POSITIONS.astype(np.int32), len(_KNOTS) - 2)
UPPER_WEIGHTS = (_POSITIONS - LOWER_KNOTS).astype(np.float32)


class EffectPosteriors(NamedTuple):
    """What is known about the interventions, which are the first axis of each array.

    Attributes:
        probabilities: The probability of each hypothesis.
        knot_weights: The distribution of the multiple, by repetitions and knots.
        mean_multiples: The mean multiple, by repetitions.
    """

    probabilities: Floats
    knot_weights: Float32s
    mean_multiples: Floats

    def sum_marginals(self) -> tuple[Floats, Floats]:
        """Return the probabilities of the effect multiples, and of the wear-off rates."""
        joint = self.probabilities.reshape(-1, *_SHAPE)
        return joint.sum(axis=2), joint.sum(axis=1)


def compute_effect_posteriors(
    keys: Sequence[str], totals: Statistics, sent: Statistics, max_repetition: int
) -> EffectPosteriors:
    """Return the posteriors for `keys` given `totals`, less what one person has `sent`."""
    log_likelihoods = np.array([totals.get(key, _NO_EVIDENCE) for key in keys])
    for index, key in enumerate(keys):
        if key in sent:
            log_likelihoods[index] -= sent[key]
    tables = _MULTIPLES[: max_repetition + 1], LOWER_KNOTS, UPPER_WEIGHTS
    probabilities = condition_effects(log_likelihoods, _PRIORS)[0]
    return EffectPosteriors(
        probabilities, *_project_posteriors(probabilities, *tables, len(_KNOTS))
    )


@compile_kernel()
def _project_posteriors(
    probabilities: Floats,
    multiples: Floats,
    lower_knots: Indices,
    upper_weights: Float32s,
    knot_count: int,
) -> tuple[Float32s, Floats]:
    knot_weights = np.zeros((len(probabilities), len(multiples), knot_count), np.float32)
    means = np.zeros((len(probabilities), len(multiples)))
    for offer in range(len(probabilities)):
        row = probabilities[offer]
        for hypothesis in range(len(row)):
            if row[hypothesis] < _NEGLIGIBLE_PROBABILITY:
                continue
            for repetition in range(len(multiples)):
                knot = lower_knots[repetition, hypothesis]
                upper = row[hypothesis] * upper_weights[repetition, hypothesis]
                knot_weights[offer, repetition, knot] += row[hypothesis] - upper
                knot_weights[offer, repetition, knot + 1] += upper
                means[offer, repetition] += row[hypothesis] * multiples[repetition, hypothesis]
    return knot_weights, means
