"""Offer the intervention that most raises the probability of the target ending, less costs.

A person is one of the particles θ, weighted by the likelihood of their choices and of those
choices' outcomes. An offer's value looks two decisions ahead with that uncertainty, which credits
it with what the next choice reveals; after that it uses the values of a coach that knows θ.

As in the episode model, a person's contribution is their log likelihood for each variable that all
people share: each intervention's effect with its wear-off rate, and the noise hypothesis.
"""

from bisect import bisect
from collections.abc import Mapping
from functools import lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from traitmap.coaching import constants
from traitmap.coaching.menu import Menu
from traitmap.coaching.model.covariates import CovariatePrior
from traitmap.coaching.model.noise import NOISE_KEY, build_clustered_noise_model, is_noise_known
from traitmap.coaching.model.selection import find_best, select_intervention
from traitmap.coaching.model.step import kernels
from traitmap.coaching.model.step.evidence import Evidence, StepEncoder
from traitmap.coaching.model.step.hypotheses import (
    LOWER_KNOTS,
    UPPER_WEIGHTS,
    compute_effect_posteriors,
)
from traitmap.coaching.model.summaries import describe_traits, summarize_effects
from traitmap.coaching.records import (
    STEP_KEY,
    Context,
    Decision,
    Features,
    Outcome,
    OutcomeReport,
    PersonRecord,
    Recommendation,
    Statistics,
)
from traitmap.coaching.simulation.cohort import Cohort
from traitmap.coaching.simulation.graph import ProgramGraph
from traitmap.coaching.simulation.program import OfferValues, Program, find_target_state
from traitmap.planning import Population
from traitmap.planning.propagation.chain import NO_ACTION
from traitmap.worlds import World
from traitmap.worlds.world import Floats, Indices

_KNOTS = constants.STEP_MULTIPLE_KNOTS
# Decisions are insensitive to the plan, and a coarse grid makes replanning rare.
_PLAN_MULTIPLES = (-1, 0, 0.5, 1, 2)
_PLAN_KNOTS = _KNOTS.searchsorted(_PLAN_MULTIPLES).tolist()
_PLAN_EDGES = [(low + high) / 2 for low, high in pairwise(_PLAN_MULTIPLES)]
_PLAN_CACHE_BYTES = 100_000_000
_MAX_CACHED_PLANS = 16
_NEGLIGIBLE_WEIGHT = 1e-5  # Relative to the largest. Such particles do not enter a message.
_MIN_WEIGHT = 1e-12  # Smaller weights would be slow subnormal floats in later products.


class _PosteriorFactors(NamedTuple):
    """A person's posterior over the particles."""

    weights: Floats  # Not normalized.
    factors: Floats  # The likelihood of the steps under each intervention.
    level_prior: Floats  # Over the noise levels, given the other people.


class StepModel:
    """A `DecisionModel` for the steps of a program.

    Args:
        world: The world.
        target: The name of the target terminal state.
        menu: The interventions.
        prior: The prior over a person's traits.
        exploration_rate: The probability of selecting uniformly among the allowed interventions.
        covariate_prior: The result of `load_covariate_prior` for the source of `prior`.

    Raises:
        InputError: If `target` is no terminal state, or the world is too large.
    """

    def __init__(
        self,
        world: World,
        target: str,
        menu: Menu,
        prior: Population,
        *,
        exploration_rate: float,
        covariate_prior: Mapping[str, Any] | None = None,
    ) -> None:
        self.action_names = tuple(item.name for item in menu)
        self._target, self._menu, self._prior, self._rate = target, menu, prior, exploration_rate
        self._offers, self._keys = np.arange(len(menu)), [str(index) for index in range(len(menu))]
        target_index = find_target_state(world, target)
        cluster_count = _count_clusters(world, menu, prior)
        self._noise, particles = build_clustered_noise_model(world, prior, cluster_count)
        program = self._program = Program(Cohort(world, menu, particles), target_index, _KNOTS)
        self._shifting_offers = set(np.flatnonzero(program.rows.any(axis=1)).tolist())
        self._encoder = StepEncoder(world, self.action_names, program)
        self._covariates = CovariatePrior(covariate_prior, prior)
        edges = program.world.outcome_offsets, program.world.next_state
        self._dynamics = program.rows, program.transitions, *edges
        self._unaided_values = program.solve([0], [0]).states
        plan_bytes = (2 * len(menu) + 1) * self._unaided_values.nbytes
        cache_size = min(max(_PLAN_CACHE_BYTES // plan_bytes, 2), _MAX_CACHED_PLANS)
        self._get_plan = lru_cache(cache_size)(self._compute_plan)

    def validate_context(
        self, state: str | None, features: Mapping[str, Any]
    ) -> tuple[str | None, Features]:
        """Return the canonical state and covariates, or raise InputError."""
        return self._encoder.validate_state(state), self._covariates.validate_covariates(features)

    def make_decision(
        self, context: Context, record: PersonRecord, totals: Statistics, draw: float
    ) -> Recommendation:
        """Decide on the person's next step."""
        program, state_name = self._program, str(context.state)
        evidence = self._encoder.encode_decisions(record.decisions, context)
        weights = self._compute_posterior_factors(evidence, record.contribution, totals).weights
        counts = evidence.repetitions
        effects = compute_effect_posteriors(self._keys, totals, {}, max(counts) + 1)
        means = effects.mean_multiples.tolist()
        step = self._encoder.count_steps(record.decisions, state_name)
        previous_action = evidence.actions_by_step.get(step - 1, NO_ACTION)
        node = program.graph.find_node(self._encoder.get_state_index(state_name), previous_action)
        stage = program.get_stage(step)
        # One plan serves all people. It assumes each effect's strength at its second delivery.
        plan = self._get_plan(tuple([_PLAN_KNOTS[bisect(_PLAN_EDGES, row[1])] for row in means]))
        next_stage = program.get_next_stage(stage)
        values, later_gains, forecasts = kernels.forecast_offers(
            np.maximum(weights / weights.sum(), _MIN_WEIGHT, dtype=np.float32),
            effects.knot_weights[self._offers, counts],
            np.arange(*program.world.state_action_offsets[node : node + 2]),
            program.policies[stage],
            *self._dynamics,
            plan.offers[next_stage],
            plan.gains[next_stage],
            self._unaided_values[next_stage],
        )
        # A delivery now weakens the later ones, and their gains fall in proportion.
        losses = [
            min(abs(row[count] - row[min(count + 1, len(row) - 1)]) / (abs(row[1]) or 1), 1)
            for row, count in zip(means, counts, strict=True)
        ]
        return select_intervention(
            self._menu,
            context.allowed,
            find_best(values - program.costs - later_gains * losses, context.allowed),
            exploration_rate=self._rate,
            draw=draw,
            target=self._target,
            forecasts=forecasts,
            details={STEP_KEY: step},
        )

    def build_outcome(
        self, decision: Decision, report: OutcomeReport, totals: Statistics
    ) -> Outcome:
        """Validate the action and the next state."""
        return self._encoder.build_outcome(str(decision.context.state), report)

    def compute_contribution(self, record: PersonRecord, totals: Statistics) -> Statistics:
        """Return the person's messages. One that their recent steps do not replace is kept."""
        evidence, sent = self._encoder.encode_decisions(record.decisions), record.contribution
        if not len(steps := evidence.steps):
            return sent
        weights, factors, levels = self._compute_posterior_factors(evidence, sent, totals)
        noise, messages, offers = self._noise, dict(sent), steps[:, kernels.INTERVENTION]
        for offer in self._shifting_offers.intersection(offers.tolist()):
            messages[str(offer)] = self._compute_effect_message(
                offer, steps[offers == offer], weights / factors[offer]
            )
        if noise.is_learned:
            likelihood = noise.sum_by_level(weights) / levels
            messages[NOISE_KEY] = np.log(noise.proportions @ (likelihood / likelihood.max()))
        return messages

    def compute_posterior(self, record: PersonRecord, totals: Statistics) -> Population:
        """Return the prior conditioned on the person's covariates and steps."""
        evidence = self._encoder.encode_decisions(record.decisions)
        _, factors, levels = self._compute_posterior_factors(evidence, record.contribution, totals)
        likelihood = levels @ factors.prod(axis=0)[self._noise.draw_particles]
        ratios = self._covariates.compute_ratios(evidence.covariates)
        with np.errstate(divide="ignore"):
            return self._prior.reweight(np.log(likelihood * (1 if ratios is None else ratios)))

    def describe_person(self, record: PersonRecord, totals: Statistics) -> dict[str, Any]:
        """Return the mean, standard deviation and 90% interval of each finite trait."""
        return describe_traits(self.compute_posterior(record, totals))

    def estimate_effects(self, totals: Statistics) -> pd.DataFrame:
        """Return each intervention's shift at its first delivery, and its mean wear-off rate."""
        multiples, rates = compute_effect_posteriors(self._keys, totals, {}, 0).sum_marginals()
        table, rates = summarize_effects(self._menu, multiples), rates @ constants.WEAR_OFF_RATES
        return table.assign(wear_off=pd.Series(rates, self.action_names).reindex(table.index))

    def estimate_noise(self, totals: Statistics) -> pd.Series:
        """Return the proportion of people by rationality, which is empty unless it is learned."""
        return self._noise.summarize_levels(totals)

    def get_signature(self) -> dict[str, Any]:
        """Return the grids of the messages."""
        return {
            "effect_grid": len(constants.EFFECT_MULTIPLES),
            "wear_off_rates": constants.WEAR_OFF_RATES.tolist(),
            "noise_model": len(self._noise.log_prior),
        }

    def _compute_posterior_factors(
        self, evidence: Evidence, sent: Statistics, totals: Statistics
    ) -> _PosteriorFactors:
        noise = self._noise
        effects = compute_effect_posteriors(self._keys, totals, sent, max(evidence.repetitions))
        factors = kernels.compute_factors(
            evidence.steps, effects.knot_weights, self._program.policies, *self._dynamics
        )
        levels = noise.estimate_levels(totals, sent)
        if (ratios := self._covariates.compute_ratios(evidence.covariates)) is None:
            weights = noise.compute_particle_prior(levels)
        else:
            clusters = np.bincount(noise.draw_particles[0], self._prior.weights * ratios)
            weights = np.outer(levels, clusters).ravel()
        return _PosteriorFactors(weights * factors.prod(axis=0), factors, levels)

    def _compute_effect_message(self, offer: int, steps: Indices, cavity: Floats) -> Floats:
        """Return the log likelihood of `steps` by hypothesis. `cavity` excludes their factor."""
        program, cavity = self._program, cavity / cavity.max()
        (particles,) = (cavity > _NEGLIGIBLE_WEIGHT).nonzero()
        tables = program.policies, program.rows[offer], LOWER_KNOTS, UPPER_WEIGHTS
        weights = cavity[particles].astype(np.float32)
        likelihood = kernels.compute_effect_likelihood(steps, particles, weights, *tables)
        return np.log(likelihood / likelihood.max())

    def _compute_plan(self, knots: tuple[int, ...]) -> OfferValues:
        program = self._program
        return program.solve(program.rows[range(len(knots)), knots], program.costs, with_gains=True)


def _count_clusters(world: World, menu: Menu, prior: Population) -> int:
    """Return the number of particles per noise level that keeps the policy table small."""
    pattern = ProgramGraph(world, menu, world.resolve_parameters(**prior.draws)).pattern
    cells = len(pattern.state_indices) * (world.horizon or 1) * len(menu) * len(_KNOTS)
    max_count = constants.MAX_STEP_PARTICLES
    if not is_noise_known(world, prior):
        cells *= len(constants.STEP_RELATIVE_RATIONALITIES) + 1
        max_count //= 2  # Two levels keep their weight once the noise is learned.
    return min(max(constants.STEP_TABLE_CELLS // cells, constants.MIN_STEP_PARTICLES), max_count)
