"""Estimate a model whose choice probabilities are tabulated at points that all people share."""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np
import pandas as pd

from traitmap.agents.choice_rule import CHOICE_RULE_TRAITS
from traitmap.agents.likelihood import Points
from traitmap.inference.traits.candidates import TabulatedCandidate
from traitmap.inference.traits.constants import MAX_UNRESOLVED_PROPORTION
from traitmap.inference.traits.diagnostics.identifiability import find_collinear_pairs
from traitmap.inference.traits.diagnostics.predictions import (
    PredictionAccumulator,
    build_check_table,
)
from traitmap.inference.traits.diagnostics.recovery import simulate_recovery
from traitmap.inference.traits.estimate import CandidateEstimate
from traitmap.inference.traits.hierarchy.noise_models import (
    compute_noise_free_probability,
    is_noise_free_plausible,
    mix_noise_models,
)
from traitmap.inference.traits.hierarchy.person_posteriors import (
    PosteriorSummarizer,
    find_informed,
    iterate_components,
)
from traitmap.inference.traits.hierarchy.posterior import HyperPosterior, infer_hyperparameters
from traitmap.planning import classify
from traitmap.worlds import World

_ENTRIES_PER_BATCH = 2**23


def _infer_population(
    candidate: TabulatedCandidate, rng: np.random.Generator, advance: Callable[[], None]
) -> tuple[TabulatedCandidate, HyperPosterior, float | None]:
    """Return the model to describe, its posterior, and the probability of no noise."""
    arguments = candidate.build_table, candidate.max_point_count, rng, advance
    posterior = infer_hyperparameters(candidate.data, candidate.hierarchy, *arguments)
    if candidate.noise_free is None:
        return candidate, posterior, None
    if not is_noise_free_plausible(posterior, candidate.has_lapse_rate):
        return candidate, posterior, 0.0
    _, noise_free, _ = _infer_population(candidate.noise_free, rng, advance)
    probability = compute_noise_free_probability(posterior, noise_free)
    if probability == 1:
        return candidate.noise_free, noise_free, probability
    if probability > 0:
        posterior = mix_noise_models(posterior, noise_free, probability, *arguments)
    return candidate, posterior, probability


def estimate_on_points(
    candidate: TabulatedCandidate,
    spacing: int,
    rng: np.random.Generator,
    advance: Callable[[], None],
) -> CandidateEstimate:
    """Infer the population, then the people in batches. One person in `spacing` is scored."""
    candidate, posterior, noise_free_probability = _infer_population(candidate, rng, advance)
    data, likelihood, draws = candidate.data, posterior.likelihood, posterior.thinned_draws
    person_count, point_count = len(data.people), len(likelihood.quadrature)
    summarizer = PosteriorSummarizer(likelihood.quadrature, candidate.traits)
    point_behaviors = pd.DataFrame(index=range(point_count), dtype=np.float32)
    if candidate.world is not None:
        shared = likelihood.hierarchy.get_shared_values(posterior.mode.center)
        classify_points = partial(_classify_points, candidate.world, shared)
        point_behaviors = summarizer.compute_behavior_proportions(classify_points, rng)

    order = np.argsort(np.arange(person_count) % spacing, kind="stable")
    scored, unscored = np.split(order, [-(-person_count // spacing)])
    stride = _ENTRIES_PER_BATCH // point_count
    batches = [
        (people[start : start + stride], people is scored)
        for people in (scored, unscored)
        for start in range(0, len(people), stride)
    ]
    behaviors = np.empty((person_count, point_behaviors.shape[1]))
    sampled_points = np.empty((person_count, len(draws)), np.int32)
    estimates, accumulators, unresolved_count = [], [], 0
    for people, is_scored in batches:
        batch = likelihood.with_data(data.select_people(people)) if len(batches) > 1 else likelihood
        if is_scored:
            accumulators.append(PredictionAccumulator(batch, len(draws)))
        mass = np.zeros((len(people), point_count), np.float32)
        points = np.empty((len(people), len(draws)), np.int32)
        for component in iterate_components(batch, draws, rng):
            mass += component.mass
            points[:, component.draw_indices] = component.sampled_points
            if is_scored:
                accumulators[-1].add_component(component, rng)
            advance()
        sampled_points[people] = points
        estimates.append(
            summarizer.compute_estimates(mass) | {"informed": find_informed(batch, draws, mass)}
        )
        behaviors[people] = mass @ point_behaviors.to_numpy(np.float32)
        unresolved_count += likelihood.quadrature.count_unresolved(mass)

    inverse = np.argsort(order)
    moments = np.sum([accumulator.category_moments for accumulator in accumulators], axis=0)
    problems, mode = [posterior.problem] if posterior.problem else [], posterior.mode.center
    if unresolved_count > MAX_UNRESOLVED_PROPORTION * person_count:
        problems.append(
            f"{unresolved_count:,} people's posteriors are narrower than the points can resolve"
        )
    return CandidateEstimate(
        draws=posterior.draws,
        thinned_draws=draws,
        sample_scores=partial(likelihood.quadrature.jitter_scores, sampled_points.T),
        estimates={
            key: np.concatenate([batch[key] for batch in estimates])[inverse]
            for key in estimates[0]
        },
        losses=pd.concat(accumulator.compute_losses() for accumulator in accumulators),
        check=build_check_table(data.select_people(scored), moments, rng),
        simulate_recovery=partial(
            simulate_recovery, likelihood, candidate.build_table, candidate.build_choice_table, mode
        ),
        problems=problems,
        method=f"{point_count:,} points, and {posterior.method} for the population",
        behaviors=pd.DataFrame(behaviors.clip(0, 1), data.people, point_behaviors.columns),
        find_collinear_pairs=partial(
            find_collinear_pairs, likelihood, mode, candidate.has_lapse_rate
        ),
        noise_free_probability=noise_free_probability,
        replacement=candidate,
    )


def remove_choice_rule(world: World) -> World:
    """Return `world` without noise or perseveration, so that people act as they intend."""
    names = [name for name in CHOICE_RULE_TRAITS if name in world.trait_specs]
    return world.set(**{name: world.trait_specs[name].default for name in names})


def _classify_points(world: World, shared: Mapping[str, float], points: Points) -> np.ndarray:
    """Return the intended behavior at each point."""
    removed = world.trait_specs.keys() & CHOICE_RULE_TRAITS
    values = {name: x for name, x in {**points, **shared}.items() if name not in removed}
    codes, names = classify(remove_choice_rule(world), **values)
    return np.broadcast_to(np.array(names)[codes], len(next(iter(points.values()))))
