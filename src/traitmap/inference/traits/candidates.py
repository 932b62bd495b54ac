"""The people of a fit, and its candidate models: which agent, and what is fitted or known."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, cast

import numpy as np

from traitmap.agents import Agent, Learner, Planner, get_agent
from traitmap.agents.choice_rule import CHOICE_RULE_TRAITS, NOISE_TRAITS
from traitmap.agents.filtered_likelihood import FilteredLog
from traitmap.agents.likelihood import EncodedLog, TableFactory
from traitmap.inference.traits.constants import HYPERBOLIC_DISCOUNT, SHARED_RATIONALITY_SCALE
from traitmap.inference.traits.hierarchy.choice_data import ChoiceData, build_choice_data
from traitmap.inference.traits.hierarchy.covariates import (
    CovariateModel,
    PersonDesign,
    fit_covariate_model,
)
from traitmap.inference.traits.hierarchy.model import Hierarchy
from traitmap.inference.traits.priors import build_prior, scale_to_rewards
from traitmap.inference.traits.specifications import ModelSpecification
from traitmap.inference.traits.world_sets import WorldSet, get_first_world
from traitmap.logs import BehaviorLog, DecisionLog, read_people_table
from traitmap.logs.baselines import find_choice_sets
from traitmap.logs.hold_out import HoldOut, HoldOutRule, split_log
from traitmap.parameters import Prior, validate_count
from traitmap.tables import Source
from traitmap.worlds import World

_OPERATIONS_PER_TABLE = 2_000_000
_HYPERBOLIC_DEPTH = 100  # About how far a hyperbolic planner without a horizon looks ahead.


@dataclass(frozen=True, eq=False)
class Study:
    """A log with its hold-out and its people's covariates, which all candidates share."""

    log: DecisionLog
    hold_out: HoldOut
    covariates: CovariateModel
    design: PersonDesign
    notes: list[str]
    seed: int

    @classmethod
    def from_log(
        cls,
        log: DecisionLog,
        rule: HoldOutRule | None,
        group: str | None,
        people_table: Source | None,
        covariates: Sequence[str],
        seed: int,
    ) -> "Study":
        """Split `log` by `rule`, and read the people's `group` and `covariates`."""
        seed = validate_count("seed", seed, 0, 2**63)
        hold_out, table = (
            split_log(log, rule, seed),
            read_people_table(people_table, covariates, log),
        )
        model, design = fit_covariate_model(table.covariates, log.read_groups(group), group)
        notes = [*table.notes, *hold_out.notes]
        if hold_out.kind == "people":
            notes.append(
                "Each choice of a held-out person is predicted from their earlier ones. Their "
                "estimates are the population's."
            )
        return cls(log, hold_out, model, design, notes, seed)


@dataclass(frozen=True, eq=False, kw_only=True)
class Candidate:
    """One model to fit.

    Attributes:
        name: Its name in the comparison of models.
        traits: The priors of the parameters in which people differ.
        shared: The priors of the parameters with one unknown value.
        fixed: The values of the traits that are known.
        study: The decisions and the people.
        assumptions: The sentences on what is known.
        worlds: The task with the model's settings, or None for a questionnaire.
        world: The world in which behaviors are described, or None if the agent has none.
    """

    name: str
    traits: Mapping[str, Prior]
    shared: Mapping[str, Prior]
    fixed: Mapping[str, float]
    study: Study
    assumptions: str
    worlds: WorldSet | None = None
    world: World | None = None

    @property
    def design(self) -> PersonDesign:
        """The people's groups and covariates."""
        return self.study.design

    @property
    def hold_out(self) -> HoldOut:
        """The decisions that are scored but not fitted."""
        return self.study.hold_out

    @property
    def has_lapse_rate(self) -> bool:
        """Whether the name lapse is the lapse rate, and not a parameter of the world."""
        return self.worlds is None or "lapse" in get_first_world(self.worlds).trait_specs

    @cached_property
    def hierarchy(self) -> Hierarchy:
        """The model of how people differ."""
        sizes = len(self.study.covariates.groups), len(self.study.covariates.columns)
        is_tabulated, is_noise_free = (
            isinstance(self, TabulatedCandidate),
            self.fixed.get("rationality") == math.inf,
        )
        return Hierarchy(self.traits, self.shared, *sizes, is_tabulated, is_noise_free)


@dataclass(frozen=True, eq=False, kw_only=True)
class TabulatedCandidate(Candidate):
    """A model whose choice probabilities are tabulated at points that all people share.

    Attributes:
        data: The choices.
        build_table: Computes the choice probabilities at given points.
        build_choice_table: The same without the evidence of logged state variables, if
            `build_table` includes it.
        max_point_count: The budget of quadrature points.
        noise_free: The same model at infinite rationality, if the two are to be averaged.
    """

    data: ChoiceData
    build_table: TableFactory
    max_point_count: int
    build_choice_table: TableFactory | None = None
    noise_free: "TabulatedCandidate | None" = None


@dataclass(frozen=True, eq=False, kw_only=True)
class LearnerCandidate(Candidate):
    """A model whose likelihood is a scan of each person's decisions.

    Attributes:
        agent: The learner.
        log: The decisions.
        log_worlds: The log's worlds, with the model's settings.
        condition_columns: The log's columns that set or shift a parameter.
    """

    agent: Learner
    log: BehaviorLog
    log_worlds: Sequence[World]
    condition_columns: Sequence[str]


@dataclass(frozen=True, eq=False, kw_only=True)
class CandidateBuilder:
    """Builds the candidates for one log, which it encodes once for each planner.

    Attributes:
        log: The decisions.
        study: The same log, with its hold-out and covariates.
        worlds: The task as it was given.
        reference_world: The world in which behaviors and assumptions are described.
        condition_columns: The log's columns that set or shift a parameter.
    """

    log: BehaviorLog
    study: Study
    worlds: WorldSet
    reference_world: World
    condition_columns: Sequence[str]
    _encodings: dict[Agent, tuple[EncodedLog, ChoiceData]] = field(default_factory=dict)

    @cached_property
    def identifies_perseveration(self) -> bool:
        """Whether the previous action varies within a state. If not, a habit mimics any trait."""
        state, action_count = find_choice_sets(self.log)
        previous = self.log.previous_action
        by_state = np.zeros(state.max() + 1, previous.dtype)
        by_state[state] = previous
        return bool(((by_state[state] != previous) & (action_count > 1)).any())

    def build_candidate(self, specification: ModelSpecification) -> Candidate:
        """Return the model of `specification`, with the unspecified nuisance traits shared."""
        settings, traits = specification.settings, specification.traits
        world, *variants = (w.set(**settings) for w in (self.reference_world, *self.log.worlds))
        agent = get_agent(world.agent)
        if "ability" in world.traits:  # It may come from a column of the log.
            variants = [variant.set(ability=world.traits["ability"]) for variant in variants]
        known = {*traits, *specification.shared, *world.traits, *self.condition_columns}
        implicit = [name for name in self._list_default_shared(agent, world) if name not in known]
        shared = {**specification.shared, **dict.fromkeys(implicit)}
        fitted, ranges = [*traits, *shared], {**traits, **shared}
        is_hyperbolic = "impatience" in fitted or world.traits.get("impatience")
        needs_discount = is_hyperbolic and world.horizon is None
        owners = {name: w for w in (*variants, world) for name in w.parameters}
        is_filtered = self.log.candidates is not None
        priors = {
            name: build_prior(owners.get(name, world), name, ranges[name], is_filtered)
            for name in fitted
        }
        if needs_discount and ranges.get("discount", ()) is None:
            priors["discount"] = replace(priors["discount"], high=HYPERBOLIC_DISCOUNT)
        if shared.get("rationality", ()) is None:
            priors["rationality"] = replace(priors["rationality"], scale=SHARED_RATIONALITY_SCALE)
        if isinstance(agent, Learner) and agent.learns_from_rewards:
            priors = scale_to_rewards(priors, ranges, self.log.reward)
        common: dict[str, Any] = {
            "name": specification.name,
            "traits": {name: priors[name] for name in traits},
            "shared": {name: priors[name] for name in shared},
            "fixed": {name: x for name, x in world.traits.items() if name not in fitted},
            "study": self.study,
            "assumptions": world.format_assumptions(
                **dict.fromkeys([*fitted, *self.condition_columns])
            ),
            "worlds": world
            if isinstance(self.worlds, World)
            else {name: w.set(**settings) for name, w in self.worlds.items()},
        }
        if isinstance(agent, Learner):
            conditions = self.condition_columns
            return LearnerCandidate(
                **common,
                agent=agent,
                log=self.log,
                log_worlds=variants,
                condition_columns=conditions,
            )
        assert isinstance(agent, Planner)
        has_perseveration = "perseveration" in {*fitted, *self.condition_columns}
        encoded, data = self._encode_log(
            agent, has_perseveration or bool(world.traits.get("perseveration"))
        )
        operations = encoded.count_operations(variants, _HYPERBOLIC_DEPTH if needs_discount else 1)
        min_point_count = min(100 * 5 ** (len(traits) - 1), 4096)
        noise_free = None
        if "rationality" in implicit:
            limit = specification._replace(settings=settings | {"rationality": math.inf})
            noise_free = cast(TabulatedCandidate, self.build_candidate(limit))
        return TabulatedCandidate(
            **common,
            world=world if world.intentions_known else None,
            data=data,
            build_table=partial(encoded.build_table, variants),
            build_choice_table=partial(
                replace(encoded, scores_variables=False).build_table, variants
            )
            if isinstance(encoded, FilteredLog)
            else None,
            max_point_count=max(_OPERATIONS_PER_TABLE // operations, min_point_count),
            noise_free=noise_free,
        )

    def _list_default_shared(self, agent: Agent, world: World) -> list[str]:
        """Return the traits that are shared unless they are specified."""
        names: tuple[str, ...] = CHOICE_RULE_TRAITS
        if agent.is_planner and not self.identifies_perseveration:
            names = NOISE_TRAITS
        shared = [
            name for name in names if name in world.trait_specs.keys() & agent.parameter_specs
        ]
        # The filter needs the true probabilities. Unless they have a parameter of their own,
        # outcomes would count as evidence of confidence, which is a belief.
        needs_ability = self.log.candidates is not None and "confidence" in world.used_names
        return shared + ["ability"] * needs_ability

    def _encode_log(
        self, agent: Planner, with_perseveration: bool
    ) -> tuple[EncodedLog, ChoiceData]:
        if agent not in self._encodings:
            encoded = agent.encode_log(self.log, self.condition_columns, with_perseveration)
            data = build_choice_data(
                self.log, encoded.layout, self.study.design, self.study.hold_out
            )
            self._encodings[agent] = encoded, data
        return self._encodings[agent]
