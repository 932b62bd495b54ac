"""New planners' posteriors, by importance sampling on points that they all share.

Each point has its own draw of the hyperparameters, which gives its shared parameters and each
person's prior density there. So the uncertainty of the fit is integrated out with the traits.
"""

from collections.abc import Iterator

import numpy as np
from scipy.special import ndtri

from traitmap.agents import Planner
from traitmap.agents.filtered_likelihood import FilteredTable
from traitmap.agents.likelihood import ChoiceTable, count_cells
from traitmap.inference.traits.estimate import PersonPredictions
from traitmap.inference.traits.hierarchy.covariates import PersonDesign
from traitmap.inference.traits.hierarchy.kernels import exponentiate_rows, vectorized_kernel
from traitmap.inference.traits.hierarchy.model import Hierarchy, transform_scores
from traitmap.inference.traits.hierarchy.person_posteriors import PosteriorSummarizer
from traitmap.inference.traits.hierarchy.quadrature import Normals, Quadrature, sample_mixture
from traitmap.inference.traits.hierarchy.sobol import sample_sobol
from traitmap.inference.traits.population_model import PopulationModel
from traitmap.inference.traits.prediction.futures import Futures, compute_futures
from traitmap.logs import BehaviorLog
from traitmap.progress import track_progress

_POINT_COUNT_RANGE = 1024, 8192
_MAX_ENTRIES, _MAX_OPERATIONS = 2.1e8, 2e7  # People, and the solver's work, times the point count.
_ENTRIES_PER_BATCH = 500_000
_MIN_EFFECTIVE_POINTS = 10


def predict_planners(
    model: PopulationModel,
    log: BehaviorLog,
    design: PersonDesign,
    steps: int | None,
    rng: np.random.Generator,
) -> PersonPredictions:
    """Return the posteriors of the people in `log`, and their futures within `steps`."""
    hierarchy, person_count = model.hierarchy, len(log.people)
    columns = log.list_condition_columns([*hierarchy.traits, *hierarchy.shared])
    assert isinstance(model.agent, Planner)
    encoded = model.agent.encode_log(log, columns)
    budget = min(
        _MAX_ENTRIES / person_count, _MAX_OPERATIONS / encoded.count_operations(log.worlds, 1)
    )
    point_count = 2 ** int(np.log2(np.clip(budget, *_POINT_COUNT_RANGE)))
    draws = np.resize(rng.permutation(model.draws), (point_count, model.draws.shape[1]))
    quadrature = _sample_points(hierarchy, draws, design, rng)
    points = transform_scores(hierarchy.traits, quadrature.scores) | transform_scores(
        hierarchy.shared, draws
    )
    table, futures = encoded.build_table(log.worlds, points), compute_futures(log, points, steps)
    counts = count_cells(
        log.person, encoded.layout.chosen_cell, (person_count, len(encoded.layout.choice_set))
    )

    summarizer, unresolved_count = PosteriorSummarizer(quadrature, hierarchy.traits), 0
    estimates: dict[str, np.ndarray] = {}
    expected = np.empty((person_count, futures.values.shape[1]))
    with track_progress("Predicting") as advance:
        for people, posteriors in _iterate_log_priors(hierarchy, draws, quadrature, design):
            posteriors += table.compute_log_likelihood({}, counts[people])
            exponentiate_rows(posteriors)
            posteriors /= posteriors.sum(axis=1, keepdims=True)
            for name, values in summarizer.compute_estimates(posteriors).items():
                if name not in estimates:
                    estimates[name] = np.empty((person_count, len(hierarchy.traits)))
                estimates[name][people] = values
            unresolved_count += int(
                (np.vecdot(posteriors, posteriors) > 1 / _MIN_EFFECTIVE_POINTS).sum()
            )
            expected[people] = _average_futures(futures, table, people, posteriors)
            advance()
    next_action, endings = np.hsplit(expected, [len(log.actions)])
    totals = next_action.sum(axis=1, keepdims=True)
    next_action = np.divide(next_action, totals, out=np.zeros_like(next_action), where=totals > 0)
    unfinished = 1 - endings.sum(axis=1, keepdims=True)
    return PersonPredictions(
        estimates, next_action, np.hstack([endings, unfinished]), unresolved_count
    )


def _sample_points(
    hierarchy: Hierarchy, draws: np.ndarray, design: PersonDesign, rng: np.random.Generator
) -> Quadrature:
    """Return points from the priors of these people, with widened tails."""
    sample = design.select_people(rng.integers(len(design), size=len(draws)))
    noise = ndtri(sample_sobol(len(draws), len(hierarchy.traits), rng))
    scores = hierarchy.compute_scores(draws, sample, noise)
    covariances = np.multiply.outer([1, 3], np.atleast_2d(np.cov(scores.T)))
    mixture = Normals(np.tile(scores.mean(axis=0), (2, 1)), covariances)
    return sample_mixture(mixture, np.array([0.625, 0.375]), len(draws), rng)


def _iterate_log_priors(
    hierarchy: Hierarchy, draws: np.ndarray, quadrature: Quadrature, design: PersonDesign
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield batches of people, with the log prior weights of shape (people, points)."""
    batches, scores = (
        design.partition_people(1 + _ENTRIES_PER_BATCH // len(draws)),
        quadrature.scores,
    )
    if hierarchy.is_skewed:
        log_density = hierarchy.compute_skewed_log_density(draws, scores[..., None])[..., 0]
        by_group = (log_density + quadrature.log_volume).astype(np.float32)
        yield from ((people, by_group[design.group[people]]) for people in batches)
        return
    matrix, stratum = hierarchy.build_design_matrix(design).astype(np.float32), None
    for people in batches:
        if design.stratum[people[0]] != stratum:
            stratum = design.stratum[people[0]]
            covariances = hierarchy.compute_total_covariances(
                draws, design.missing_covariances[stratum]
            )
            whitening = np.linalg.inv(np.linalg.cholesky(2 * covariances))
            log_mass = (np.linalg.slogdet(whitening)[1] + quadrature.log_volume).astype(np.float32)
            # The whitened distance of each point from a person's mean is linear in their design.
            factors = (whitening @ hierarchy.get_locations(draws).mT).transpose(1, 2, 0)
            factors[:, 0] -= np.einsum("...st,...t->s...", whitening, scores)
            factors = factors.astype(np.float32, "C")
        distances = matrix[people] @ factors
        yield people, log_mass - np.square(distances, out=distances).sum(axis=0)


def _average_futures(
    futures: Futures, table: ChoiceTable, people: np.ndarray, posteriors: np.ndarray
) -> np.ndarray:
    """Return each person's posterior mean of `futures.values`, with a hidden state summed out."""
    positions = futures.find_positions(people, -1)
    total = _sum_weighted_values(posteriors, futures.values, positions)
    if (positions < 0).any():
        assert isinstance(table, FilteredTable)
        states, beliefs = table.compute_final_beliefs({}, people)
        for slot in range(states.shape[1]):
            hidden = np.where(positions < 0, futures.find_positions(people, states[:, slot]), -1)
            total += _sum_weighted_values(posteriors * beliefs[:, slot], futures.values, hidden)
    return total


@vectorized_kernel
def _sum_weighted_values(
    weights: np.ndarray, values: np.ndarray, positions: np.ndarray
) -> np.ndarray:
    """Return `values[positions[i]] @ weights[i]` for each i, or zeros where the position is -1."""
    sums = np.zeros((len(positions), values.shape[1]))
    for person in range(len(positions)):
        for column in range(values.shape[1] if positions[person] >= 0 else 0):
            row, weight, total = values[positions[person], column], weights[person], np.float32(0)
            for point in range(len(row)):
                total += row[point] * weight[point]
            sums[person, column] = total
    return sums
