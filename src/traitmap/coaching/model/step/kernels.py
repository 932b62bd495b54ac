"""The compiled loops over particles. `policies` and `transitions` are those of a `Program`."""

import numpy as np

from traitmap.coaching.constants import MIN_STEP_PROBABILITY, MIN_TRANSITION_PROBABILITY
from traitmap.coaching.simulation.responses import Float32s
from traitmap.compiling import compile_kernel
from traitmap.worlds.world import Floats, Indices

# The columns of a person's steps. NEXT_STATE is -1 if it is unknown.
STAGE, STATE_ACTION, INTERVENTION, REPETITION, NEXT_STATE = range(5)

_BLOCK_SIZE = 64
_NEGLIGIBLE_KNOT_WEIGHT = 1e-5
# Products start high and are clamped, so that they never become slow subnormal floats.
_MAX_PRODUCT, _MIN_PRODUCT = 1e30, 1e-30


@compile_kernel(fastmath=True)
def mix_policies(
    policies: Float32s, rows: Indices, knot_weights: Float32s, mixture: Float32s
) -> None:
    """Write to `mixture` one state-action's probability, averaged over the shift's multiple."""
    mixture[:] = 0
    for knot in range(len(rows)):
        weight, row = knot_weights[knot], policies[rows[knot]]
        if weight > _NEGLIGIBLE_KNOT_WEIGHT:
            for particle in range(len(mixture)):
                mixture[particle] += weight * row[particle]


@compile_kernel(fastmath=True)
def compute_factors(
    steps: Indices,
    knot_weights: Float32s,
    policies: Float32s,
    rows: Indices,
    transitions: Float32s,
    outcome_offsets: Indices,
    next_state: Indices,
) -> Floats:
    """Return the likelihood of the steps under each intervention, as (interventions, particles).

    Row 0 includes the likelihood of all transitions. `knot_weights` is (interventions,
    repetitions, knots).
    """
    particle_count = transitions.shape[1]
    factors, terms = np.ones((len(rows), particle_count)), np.empty(particle_count, np.float32)
    for step in steps:
        action, offer = step[STATE_ACTION], step[INTERVENTION]
        table, weights = policies[step[STAGE], action], knot_weights[offer, step[REPETITION]]
        mix_policies(table, rows[offer], weights, terms)
        for particle in range(particle_count):
            factors[offer, particle] *= terms[particle] + MIN_STEP_PROBABILITY
        if step[NEXT_STATE] >= 0:
            terms[:] = MIN_TRANSITION_PROBABILITY
            for outcome in range(outcome_offsets[action], outcome_offsets[action + 1]):
                if next_state[outcome] == step[NEXT_STATE]:
                    for particle in range(particle_count):
                        terms[particle] += transitions[outcome, particle]
            for particle in range(particle_count):
                factors[0, particle] *= terms[particle]
    return factors


@compile_kernel(fastmath=True)
def compute_effect_likelihood(
    steps: Indices,
    particles: Indices,
    weights: Float32s,
    policies: Float32s,
    rows: Indices,
    lower_knots: Indices,
    upper_weights: Float32s,
) -> Floats:
    """Return the relative likelihood of each hypothesis about one intervention.

    Args:
        steps: A person's steps under that intervention.
        particles: The particles to sum over.
        weights: Their posterior without `steps`, with a maximum of 1.
        policies: Those of the program.
        rows: The intervention's row of `policies` at each knot.
        lower_knots: The knot below each multiple, as (repetitions, hypotheses).
        upper_weights: The weight of the next knot, shaped likewise.
    """
    # The particles are gathered into blocks, which stay in the processor's cache.
    table = np.zeros((len(steps), len(rows), _BLOCK_SIZE), np.float32)
    initial, products = np.empty(_BLOCK_SIZE, np.float32), np.empty(_BLOCK_SIZE, np.float32)
    likelihood, total = np.zeros(lower_knots.shape[1]), np.float32(0)
    floor, min_product = np.float32(MIN_STEP_PROBABILITY), np.float32(_MIN_PRODUCT)
    for start in range(0, len(particles), _BLOCK_SIZE):
        block = particles[start : start + _BLOCK_SIZE]
        for lane in range(_BLOCK_SIZE):
            initial[lane] = weights[start + lane] * _MAX_PRODUCT if lane < len(block) else 0
        for index in range(len(steps)):
            for knot in range(len(rows)):
                source = policies[steps[index, STAGE], steps[index, STATE_ACTION], rows[knot]]
                for lane in range(len(block)):
                    table[index, knot, lane] = source[np.uint32(block[lane])] + floor
        for hypothesis in range(len(likelihood)):
            # Adjacent hypotheses differ in the wear-off, which a first delivery does not reveal.
            is_new = hypothesis == 0
            for index in range(len(steps)):
                repetition = steps[index, REPETITION]
                knots, fractions = lower_knots[repetition], upper_weights[repetition]
                is_new |= knots[hypothesis] != knots[hypothesis - 1]
                is_new |= fractions[hypothesis] != fractions[hypothesis - 1]
            if is_new:
                for lane in range(_BLOCK_SIZE):
                    products[lane] = initial[lane]
                for index in range(len(steps)):
                    repetition = steps[index, REPETITION]
                    lower = np.uint32(lower_knots[repetition, hypothesis])
                    weight, upper = upper_weights[repetition, hypothesis], np.uint32(lower + 1)
                    for lane in range(_BLOCK_SIZE):
                        low = table[index, lower, lane]
                        term = low + weight * (table[index, upper, lane] - low)
                        products[lane] = max(products[lane] * term, min_product)
                total = np.float32(0)
                for lane in range(_BLOCK_SIZE):
                    total += products[lane]
            likelihood[hypothesis] += total
    return likelihood


@compile_kernel(fastmath=True)
def forecast_offers(
    weights: Float32s,
    knot_weights: Float32s,
    state_actions: Indices,
    policies: Float32s,
    rows: Indices,
    transitions: Float32s,
    outcome_offsets: Indices,
    next_state: Indices,
    next_values: Float32s,
    next_gains: Float32s,
    unaided_values: Float32s,
) -> Floats:
    """Look ahead from each offer. `knot_weights` is (interventions, knots).

    Returns:
        Three rows, by intervention: the expected value of the best next offer, given this step's
        action and outcome; the later gains from the same intervention; and the probability of the
        target with no later intervention.
    """
    particle_count, offer_count = len(weights), len(rows)
    results = np.zeros((3, offer_count))
    mixture, joint = np.empty(particle_count, np.float32), np.empty(particle_count, np.float32)
    for offer in range(offer_count):
        for action in state_actions:
            mix_policies(policies[action], rows[offer], knot_weights[offer], mixture)
            for outcome in range(outcome_offsets[action], outcome_offsets[action + 1]):
                state, best = next_state[outcome], -_MAX_PRODUCT
                for particle in range(particle_count):
                    flow = mixture[particle] * transitions[outcome, particle]
                    joint[particle] = weights[particle] * flow
                for next_offer in range(offer_count):
                    best = max(best, _sum_products(joint, next_values[state, next_offer]))
                results[0, offer] += best
                results[1, offer] += _sum_products(joint, next_gains[state, offer])
                results[2, offer] += _sum_products(joint, unaided_values[state])
    return results


@compile_kernel(fastmath=True)
def _sum_products(first: Float32s, second: Float32s) -> float:
    total = np.float32(0)
    for index in range(len(first)):
        total += first[index] * second[index]
    return float(total)
