"""A fitted model of a population, independent of the people on whom it was fitted."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from pydantic import BaseModel, Field
from scipy.special import ndtri

from traitmap.agents import Agent, get_agent
from traitmap.errors import InputError
from traitmap.inference.traits.hierarchy.covariates import CovariateModel
from traitmap.inference.traits.hierarchy.model import Hierarchy, transform_scores
from traitmap.inference.traits.hierarchy.quadrature import Normals, compute_monomials
from traitmap.inference.traits.hierarchy.sobol import sample_sobol
from traitmap.inference.traits.world_sets import WorldSet, get_first_world
from traitmap.logs import BehaviorLog, read_behavior_log
from traitmap.parameters import Prior
from traitmap.planning import Population
from traitmap.storage import to_json
from traitmap.tables import Source

_SAMPLED_PERSON_COUNT = 2048
_SCORE_GRID = np.linspace(-8, 8, 1601)

Covariates = Mapping[str, float | str | None]


class _Schema(BaseModel):
    """The stored form of a model, without its worlds. None stands for an infinite number."""

    traits: dict[str, tuple[float, float, float | None, float | None]]
    """The median, scale, low and high of each `Prior`."""
    shared: dict[str, tuple[float, float, float | None, float | None]]
    allows_skew: bool
    group_column: str | None
    groups: list[str]
    levels: dict[str, list[str] | None]
    center: list[float]
    scale: list[float]
    is_indicator: list[bool]
    covariance: list[list[float]]
    sample_groups: list[int]
    sample_values: list[list[float]]
    columns: dict[str, str]
    options: dict[str, Any]
    draws: list[list[float | None]] = Field(min_length=1)


@dataclass(frozen=True, eq=False, kw_only=True)
class PopulationModel:
    """Everything that is needed to score a new person.

    Attributes:
        worlds: The task, with its agent and known parameters set. None for a questionnaire.
        hierarchy: The priors of the fitted parameters, and the layout of the hyperparameters.
        covariates: The coding and distribution of groups and covariates.
        draws: Equally weighted posterior draws of the hyperparameters.
        columns: The fitted log's column name for each role that had another name.
        options: The values of the worlds' options, which a saved world cannot change.
    """

    worlds: WorldSet | None
    hierarchy: Hierarchy
    covariates: CovariateModel
    draws: np.ndarray
    columns: Mapping[str, str] = field(default_factory=dict)
    options: Mapping[str, Any] = field(default_factory=dict)

    @property
    def agent(self) -> Agent | None:
        """The model of choice, or None without `worlds`."""
        return None if self.worlds is None else get_agent(get_first_world(self.worlds).agent)

    @property
    def covariate_names(self) -> list[str]:
        """The covariates on which the traits were regressed."""
        return list(self.covariates.levels)

    def sample_people(
        self,
        rng: np.random.Generator,
        group: str | None = None,
        covariates: Covariates | None = None,
    ) -> pd.DataFrame:
        """Draw new people, each from another draw of the hyperparameters.

        Args:
            rng: The source of randomness.
            group: Their group. By default, the groups have their observed proportions.
            covariates: Their covariates. Those that are absent vary as in the fitted people.

        Returns:
            One row per person, and one column per fitted parameter.

        Raises:
            InputError: If `group`, a covariate or a category is unknown.
        """
        uniform = sample_sobol(_SAMPLED_PERSON_COUNT, len(self.hierarchy.traits) + 1, rng)
        draws = np.resize(self.draws, (len(uniform), self.draws.shape[1]))
        return pd.DataFrame(self._transform_people(draws, uniform, group, covariates or {}))

    def sample_replicates(
        self, rng: np.random.Generator, replicate_count: int = 100, person_count: int = 128
    ) -> dict[str, np.ndarray]:
        """Draw whole populations, which differ only by the uncertainty of the fit.

        Args:
            rng: The source of randomness.
            replicate_count: The number of draws of the hyperparameters.
            person_count: The number of people in each, a power of two. They have the same
                quantiles in every replicate.

        Returns:
            By fitted parameter, an array of shape (replicates, people).
        """
        uniform = sample_sobol(person_count, len(self.hierarchy.traits) + 1, rng)
        draws = rng.permutation(self.draws)[np.arange(replicate_count) % len(self.draws)]
        people = draws.repeat(person_count, axis=0), np.tile(uniform, (replicate_count, 1))
        values = self._transform_people(*people, None, {})
        return {name: x.reshape(replicate_count, person_count) for name, x in values.items()}

    def build_prior(
        self, covariates: Covariates | None = None, *, group: str | None = None, seed: int = 0
    ) -> Population:
        """Return the prior of a new person.

        Args:
            covariates: Their covariates. Those that are absent or None are integrated out.
            group: Their group, if it is known.
            seed: The seed of the draws. With one seed, each draw varies smoothly with `covariates`.

        Returns:
            Equally weighted draws of the fitted parameters.

        Raises:
            InputError: If `group`, a covariate or a category is unknown.
        """
        return Population(self.sample_people(np.random.default_rng(seed), group, covariates))

    def compute_log_weights(
        self, points: Mapping[str, np.ndarray], covariates: Covariates
    ) -> np.ndarray:
        """Compute the weights that turn draws of the whole population into one person's prior.

        Args:
            points: Values of the traits, by name. Traits that are absent are integrated out.
            covariates: The person's covariates.

        Returns:
            log p(point | covariates) - log p(point), with both distributions taken as normal.

        Raises:
            InputError: If a covariate or a category is unknown.
        """
        priors = self.hierarchy.traits
        if not (axes := [axis for axis, name in enumerate(priors) if name in points]):
            return np.zeros(len(next(iter(points.values()))))
        scores = [
            np.interp(points[name], prior.transform_scores(_SCORE_GRID), _SCORE_GRID)
            for name, prior in priors.items()
            if name in points
        ]
        samples = np.array([self._sample_scores(covariates), self._marginal_scores])[..., axes]
        covariances = np.array([np.atleast_2d(np.cov(sample.T)) for sample in samples])
        normals = Normals(samples.mean(axis=1), covariances)
        given, marginal = normals.compute_log_density(compute_monomials(np.column_stack(scores)))
        return given - marginal

    def compute_posterior(
        self,
        log: Source,
        *,
        group: str | None = None,
        covariates: Covariates | None = None,
        seed: int = 0,
    ) -> Population:
        """Condition the population on one new person's log.

        Args:
            log: A behavior log of one person.
            group: Their group, if it is known.
            covariates: Their covariates, as far as they are known.
            seed: The seed of the draws.

        Returns:
            Weighted draws of the fitted parameters.

        Raises:
            InputError: If the model has no world, or `log` is invalid or has several people.
        """
        if self.worlds is None or self.agent is None:
            raise InputError("This model has no world in which to score a log.")
        decisions = read_behavior_log(self.worlds, log, require_order=not self.agent.is_planner)
        if self.agent.is_planner or len(decisions.people) > 1:
            prior = self.build_prior(covariates, group=group, seed=seed)
            return condition_population(prior, self.agent, decisions)
        from traitmap.inference.traits.learning.people import sample_new_people
        from traitmap.inference.traits.learning.prediction import build_likelihood

        # A learner's posterior is too narrow for draws from the prior.
        rng = np.random.default_rng(seed)
        design = self.covariates.sample_design(rng.random(1), group, covariates or {})
        likelihood = build_likelihood(self.hierarchy, decisions, design)
        scores = sample_new_people(likelihood, self.draws, rng).scores
        values = likelihood.compute_values(scores, self.draws)
        return Population({name: x.ravel().astype(float) for name, x in values.items()})

    def without_worlds(self) -> "PopulationModel":
        """Return the same distribution of traits, with `worlds` set to None.

        Returns:
            A copy of the model that holds no world.
        """
        return replace(self, worlds=None)

    def to_dict(self) -> dict[str, Any]:
        """Convert everything but `worlds` for JSON.

        Returns:
            The argument of `from_dict`.
        """
        hierarchy = self.hierarchy
        priors = {
            kind: {name: [p.median, p.scale, p.low, p.high] for name, p in priors.items()}
            for kind, priors in {"traits": hierarchy.traits, "shared": hierarchy.shared}.items()
        }
        content = {
            **vars(self),
            **vars(self.covariates),
            **priors,
            "allows_skew": hierarchy.allows_skew,
        }
        return _Schema.model_validate_json(
            to_json({key: content[key] for key in _Schema.model_fields})
        ).model_dump(mode="json")

    @classmethod
    def from_dict(
        cls, content: Mapping[str, Any], worlds: WorldSet | None = None
    ) -> "PopulationModel":
        """Restore a model.

        Args:
            content: The result of `to_dict`.
            worlds: The task.

        Returns:
            The model.

        Raises:
            ValueError: If `content` is malformed.
        """
        stored = _Schema.model_validate(content)
        traits, shared = (
            {
                name: Prior(
                    median, scale, -np.inf if low is None else low, np.inf if high is None else high
                )
                for name, (median, scale, low, high) in priors.items()
            }
            for priors in (stored.traits, stored.shared)
        )
        size = len(stored.center)
        hierarchy = Hierarchy(traits, shared, len(stored.groups), size, stored.allows_skew)
        covariates = CovariateModel(
            group_column=stored.group_column,
            groups=stored.groups,
            levels=stored.levels,
            center=np.array(stored.center),
            scale=np.array(stored.scale),
            is_indicator=np.array(stored.is_indicator, bool),
            covariance=np.reshape(stored.covariance, (size, size)),
            sample_groups=np.array(stored.sample_groups),
            sample_values=np.reshape(stored.sample_values, (len(stored.sample_groups), size)),
        )
        draws = np.nan_to_num(np.array(stored.draws, float), nan=np.inf, posinf=np.inf)
        return cls(
            worlds=worlds,
            hierarchy=hierarchy,
            covariates=covariates,
            draws=draws.reshape(len(draws), len(hierarchy.prior_moments[0])),
            columns=stored.columns,
            options=stored.options,
        )

    @cached_property
    def _marginal_scores(self) -> np.ndarray:
        return self._sample_scores({})

    def _sample_scores(self, covariates: Covariates) -> np.ndarray:
        """Return the scores of new people, who have the same quantiles whatever `covariates`."""
        rng = np.random.default_rng(0)
        uniform = sample_sobol(_SAMPLED_PERSON_COUNT, len(self.hierarchy.traits) + 1, rng)
        draws = np.resize(self.draws, (len(uniform), self.draws.shape[1]))
        design = self.covariates.sample_design(uniform[:, -1], None, covariates)
        return self.hierarchy.compute_scores(draws, design, ndtri(uniform[:, :-1]))

    def _transform_people(
        self, draws: np.ndarray, uniform: np.ndarray, group: str | None, covariates: Covariates
    ) -> dict[str, np.ndarray]:
        """Return the parameters of one person for each row of `draws` and `uniform`."""
        hierarchy, design = (
            self.hierarchy,
            self.covariates.sample_design(uniform[:, -1], group, covariates),
        )
        scores = hierarchy.compute_scores(draws, design, ndtri(uniform[:, :-1]))
        return transform_scores(hierarchy.traits, scores) | transform_scores(
            hierarchy.shared, draws
        )


def condition_population(prior: Population, agent: Agent, log: BehaviorLog) -> Population:
    """Return the posterior of the one person in `log`. Raise InputError if there are several."""
    if len(log.people) > 1:
        raise InputError(f"{log.table.name} holds {len(log.people):,} people. Give one.")
    return prior.reweight(agent.compute_log_likelihood(log, prior.draws)[0])
