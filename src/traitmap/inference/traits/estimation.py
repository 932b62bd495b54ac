"""Fit candidate models, and assemble the `Fit` of the one that predicts best."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from traitmap.errors import InputError
from traitmap.inference.traits.candidates import (
    Candidate,
    LearnerCandidate,
    Study,
    TabulatedCandidate,
)
from traitmap.inference.traits.estimate import CandidateEstimate
from traitmap.inference.traits.grid_estimation import estimate_on_points, remove_choice_rule
from traitmap.inference.traits.hierarchy.model import transform_scores
from traitmap.inference.traits.hierarchy.statistics import (
    build_coefficient_table,
    build_parameter_table,
    compute_marginal_effects,
    compute_statistics,
)
from traitmap.inference.traits.population_model import PopulationModel
from traitmap.inference.traits.result import Fit
from traitmap.logs import BehaviorLog
from traitmap.logs.baselines import score_baselines
from traitmap.planning import Population, predict_behavior_rates
from traitmap.progress import track_progress

MAX_TRAITS, MAX_LEARNER_TRAITS = 6, 12
_MAX_SCORED_PEOPLE = 10_000


class _Fitted(NamedTuple):
    candidate: Candidate
    estimate: CandidateEstimate


def fit_candidates(
    task: str,
    study: Study,
    candidates: Sequence[Candidate],
    choice_sets: tuple[np.ndarray, np.ndarray | int],
    notes: Sequence[str],
    columns: Mapping[str, str] | None = None,
) -> Fit:
    """Fit every candidate, and describe the one with the lowest leave-one-out log loss.

    `choice_sets` holds each decision's state and action count, for the baselines.
    """
    for candidate in candidates:
        limit = MAX_TRAITS if isinstance(candidate, TabulatedCandidate) else MAX_LEARNER_TRAITS
        if not 1 <= len(candidate.traits) <= limit:
            raise InputError(f"Fit from 1 to {limit} traits, not {len(candidate.traits)}.")
    log, people = study.log, pd.Index(study.log.people, name="person")
    # To name each person's best model, a comparison scores everyone.
    spacing = -(-len(people) // _MAX_SCORED_PEOPLE) if len(candidates) == 1 else 1
    with track_progress("Fitting") as advance:
        ranking = [_fit_candidate(each, spacing, study.seed, advance) for each in candidates]
    ranking.sort(key=lambda fitted: fitted.estimate.losses["loss"].sum())
    (candidate, estimate), rng = ranking[0], np.random.default_rng(study.seed)
    model = PopulationModel(
        worlds=candidate.worlds,
        hierarchy=candidate.hierarchy,
        covariates=study.covariates,
        draws=estimate.draws,
        columns=dict(columns or {}),
        options=log.worlds[0].options if isinstance(log, BehaviorLog) else {},
    )
    notes = [candidate.assumptions, *notes, *study.notes]
    scored = (
        None if len(estimate.losses) == len(people) else people.get_indexer(estimate.losses.index)
    )
    if scored is not None:
        notes.append(f"Predictions were scored on {len(scored):,} of the people.")
    notes.append(f"Method: {estimate.method}.")
    members, world = model.sample_people(rng), candidate.world
    rates = (
        {} if world is None else predict_behavior_rates(world, Population(members), seed=study.seed)
    )
    posterior = model.hierarchy, model.covariates, model.draws
    behaviors = pd.DataFrame(index=people) if estimate.behaviors is None else estimate.behaviors
    gaps = (
        {"gap_count": log.gap_count, "unfinished_episode_count": log.unfinished_episode_count}
        if isinstance(log, BehaviorLog)
        else {}
    )
    return Fit(
        task=task,
        source="questionnaire" if candidate.worlds is None else "behavior_log",
        decisions=int((~study.hold_out.is_held_out).sum()),
        people=_build_people_table(study, ranking[0]),
        behaviors=behaviors.rename_axis("person"),
        parameters=build_parameter_table(*posterior),
        coefficients=build_coefficient_table(*posterior),
        members=members,
        fixed={name: value for name, value in candidate.fixed.items() if math.isfinite(value)},
        models=_compare_models(ranking),
        baseline_scores=score_baselines(log, *choice_sets, study.hold_out, scored),
        person_losses=_compare_models_by_person(ranking),
        check=estimate.check,
        recovery=estimate.simulate_recovery(rng),
        draw_arrays=_build_joint_draws(estimate, model, rng),
        joint=estimate.find_collinear_pairs(rng),
        problems=[
            f"In the {fitted.candidate.name} model, {problem}."
            for fitted in ranking
            for problem in fitted.estimate.problems
        ],
        notes=[note for note in notes if note],
        noise_free_probability=estimate.noise_free_probability,
        predicted_behavior_rates=rates,
        log_counts=gaps,
        trial_values=estimate.build_trial_values(),
        model=model,
        world=None if world is None else remove_choice_rule(world),
        **log.serialize_exclusions(),
    )


def _fit_candidate(
    candidate: Candidate, spacing: int, seed: int, advance: Callable[[], None]
) -> _Fitted:
    rng = np.random.default_rng(seed)
    if isinstance(candidate, LearnerCandidate):
        from traitmap.inference.traits.learning.estimation import estimate_learner

        return _Fitted(candidate, estimate_learner(candidate, rng, advance))
    assert isinstance(candidate, TabulatedCandidate)
    estimate = estimate_on_points(candidate, spacing, rng, advance)
    return _Fitted(estimate.replacement or candidate, estimate)


def _build_people_table(study: Study, fitted: _Fitted) -> pd.DataFrame:
    traits, groups = list(fitted.candidate.traits), np.array(study.covariates.groups, object)
    index = pd.MultiIndex.from_product([study.log.people, traits], names=["person", "trait"])
    table = pd.DataFrame({name: x.ravel() for name, x in fitted.estimate.estimates.items()}, index)
    if len(groups) > 1:
        table.insert(0, "group", np.repeat(groups[study.design.group], len(traits)))
    return table


def _compare_models(ranking: list[_Fitted]) -> pd.DataFrame:
    """Return each model's log loss per choice, and its excess over the first, paired by person."""
    rows = []
    for candidate, estimate in ranking:
        losses, totals = estimate.losses, estimate.losses.sum()
        excess = losses["loss"] - ranking[0].estimate.losses["loss"]
        row = {
            "model": candidate.name,
            "log_loss": totals["loss"] / totals["count"],
            "excess": excess.sum() / totals["count"],
            "excess_error": excess.std(ddof=0) * np.sqrt(len(excess)) / totals["count"],
        }
        if totals["held_out_count"]:
            row["held_out_log_loss"] = totals["held_out_loss"] / totals["held_out_count"]
        rows.append(row)
    return pd.DataFrame(rows)


def _compare_models_by_person(ranking: list[_Fitted]) -> pd.DataFrame:
    """Return `Fit.person_losses`."""
    losses = {
        candidate.name: estimate.losses["loss"] / estimate.losses["count"]
        for candidate, estimate in ranking
    }
    return pd.DataFrame(losses).dropna().rename_axis("person")


def _build_joint_draws(
    estimate: CandidateEstimate, model: PopulationModel, rng: np.random.Generator
) -> dict[str, np.ndarray]:
    """Return `Fit.draw_arrays`: joint draws of the people and their population."""
    draws, scores = estimate.thinned_draws, estimate.sample_scores(rng)
    variables = {
        name: values.astype(np.float32)
        for name, values in transform_scores(model.hierarchy.traits, scores).items()
    }
    posterior = model.hierarchy, model.covariates, draws
    statistics = {
        " ".join(filter(None, [key.trait, key.statistic.removeprefix("shared"), key.group])): values
        for key, values in compute_statistics(*posterior).items()
    } | {
        f"{trait} coefficient {column}": values
        for (trait, column), values in compute_marginal_effects(*posterior).items()
    }
    return variables | {name.replace("/", "|"): values for name, values in statistics.items()}
