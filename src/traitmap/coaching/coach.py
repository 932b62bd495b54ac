"""The coach that has a world, and so a model of the person."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from traitmap.coaching.base import BaseCoach, open_database
from traitmap.coaching.constants import PRIOR_DRAW_COUNT
from traitmap.coaching.decision_model import DecisionModel, warm_up_model
from traitmap.coaching.menu import MenuSource, load_menu
from traitmap.coaching.model.covariates import load_covariate_prior
from traitmap.coaching.model.episode import EpisodeModel
from traitmap.coaching.model.step import StepModel
from traitmap.coaching.records import OutcomeReport
from traitmap.coaching.restrictions import Budget, parse_budget
from traitmap.coaching.simulation.behaviors import validate_behavior
from traitmap.coaching.simulation.cohort import load_population
from traitmap.coaching.state import log_tables
from traitmap.coaching.state.coach_file import SavedCoach
from traitmap.coaching.state.configuration import (
    FORMAT_VERSION,
    Header,
    StoredPrior,
    WorldConfiguration,
    convert_to_json,
    encode_menu,
)
from traitmap.coaching.state.log_export import LogTables
from traitmap.coaching.state.world_signature import compute_world_signature
from traitmap.errors import InputError, format_unknown_name
from traitmap.parameters import validate_count, validate_scalar
from traitmap.planning import Population
from traitmap.results import WARNING_PREFIX
from traitmap.storage import FilePath, attach_inputs
from traitmap.worlds import World, load_world

MAX_EPISODES = 10_000
_DECISION_POINTS = ("episode", "step")


class Coach(BaseCoach):
    """Recommends interventions, and learns from what people then do. It is safe across threads.

    Args:
        world: A world, its name or its file.
        to: The target: a behavior or, for decisions at each step, a terminal state.
        decision_point: "episode" to decide before each episode, or "step" before each step.
        population: The prior. By default it is the one in `database`, or else discount and
            confidence are uniform from 0.4 to 0.99. Unless it, the world or `settings` gives
            `rationality`, the coach learns the noise. An infinite one declares people noise-free.
        menu: A list of `Intervention`s or a table of them. "nothing" is always included.
        episodes: The number of episodes for which a person is coached, if it is known.
        explore: The proportion of recommendations made at random, so that logs can be evaluated.
        budget: The most interventions per person, as in {"count": 3, "period": "7 days"}.
            The period is a sliding window of seconds, minutes, hours, days or weeks.
        database: The SQLAlchemy URL of a SQLite or PostgreSQL database, to which every call
            commits. Without it, the coach stays in memory.
        seed: Fixes the random recommendations. Each depends only on it, the person and the
            number of their earlier decisions.
        **settings: Traits, parameters and options that hold for everyone.

    Attributes:
        options: The index of each intervention in `menu`, by name.
        prior: The population, resampled to at most 1,024 draws, with its warnings and notes.

    Raises:
        InputError: If an argument is invalid, nobody in the population can show `to`, or
            `database` has decisions of another world, target, menu or prior.
        DatabaseError: If `database` cannot be opened.
    """

    def __init__(
        self,
        world: World | FilePath,
        to: str,
        *,
        decision_point: str = "episode",
        population: Any = None,
        menu: MenuSource = None,
        episodes: int | None = None,
        explore: float = 0.1,
        budget: Budget | Mapping[str, Any] | None = None,
        database: str | None = None,
        seed: int = 0,
        **settings: Any,
    ) -> None:
        if decision_point not in _DECISION_POINTS:
            raise InputError(
                format_unknown_name("`decision_point`", decision_point, _DECISION_POINTS)
            )
        self.world = load_world(world, **settings)
        self.settings, self.decision_point = settings, decision_point
        self.budget = parse_budget(budget)
        self.to = validate_behavior(self.world, to) if decision_point == "episode" else str(to)
        self.menu = load_menu(menu, self.world)
        if episodes is not None:
            episodes = validate_count("episodes", episodes, 1, MAX_EPISODES)
        self.episodes = episodes
        self.explore = validate_scalar("explore", explore)
        if not 0 <= self.explore <= 1:
            raise InputError(f"`explore` must be a proportion from 0 to 1, not {explore}.")
        self.seed = validate_count("seed", seed, 0, 2**63)
        store = None if database is None else open_database(database)
        prior = self._load_prior(population, store.read_header() if store else None)
        self.prior = prior.population
        model = self._build_model(prior)
        if store:
            warm_up_model(model, *self._create_sample_observation())
        super().__init__(model, self._build_header(model, prior), store)
        attach_inputs(self, world, population, menu)

    @property
    def noise(self) -> pd.Series:
        """The estimated proportion of people at each rationality. Empty if it was given."""
        with self._store.begin(read_only=True) as transaction:
            return self._model.estimate_noise(transaction.totals)

    @property
    def log(self) -> pd.DataFrame:
        """The steps that were reported, as a behavior log that `fit` reads."""
        return self._build_log_tables().steps

    @classmethod
    def load(cls, path: FilePath, world: World | FilePath, *, database: str | None = None) -> Coach:
        """Resume a saved coach.

        Args:
            path: A file that `save` wrote.
            world: The world that the coach was made for. Its display name may differ. Behaviors
                that a function names are compared on a sample of paths.
            database: Import the file into this empty database, and continue there. A database
                that has imported this file is only opened.

        Returns:
            A coach that continues as the saved one would have.

        Raises:
            InputError: If the file is damaged or of a later version, the world has changed, or
                `database` has other decisions.
        """
        saved = SavedCoach.from_file(path)
        if not isinstance(stored := saved.header.configuration, WorldConfiguration):
            raise InputError(f"{path} holds a coach without a world. Use FeatureCoach.load.")
        settings = stored.decode_settings()
        # A setting may be named like an argument of the constructor, so it is applied here.
        world = load_world(world, **settings)
        if differences := saved.header.list_world_differences(world):
            raise InputError(
                f"{path} was saved for {stored.world.get('name')}, and `world` differs from that "
                f"in its {', '.join(differences)}. Give the same world, or start a new coach."
            )
        coach = cls(
            world,
            stored.to,
            decision_point=stored.decision_point,
            population=saved.header.decode_prior(),
            menu=stored.decode_menu(),
            episodes=stored.episodes,
            explore=stored.explore,
            budget=stored.budget,
            seed=stored.seed,
        )
        configuration = coach._header.configuration.model_copy(update={"settings": stored.settings})
        coach.settings = settings
        coach._header = replace(coach._header, configuration=configuration)
        coach._restore_records(saved, database)
        return coach

    def __repr__(self) -> str:
        records, noise = self._list_records().values(), self.noise
        outcomes = [item.outcome for record in records for item in record.decisions if item.outcome]
        unexplained_count = sum(not outcome.is_explained for outcome in outcomes)
        omitted = {} if noise.empty else {"rationality": None}
        lines = [
            *(f"{WARNING_PREFIX}{warning.message}" for warning in self.prior.warnings),
            f"A coach toward {self.to} in {self.world.name}. People: {len(records):,}. "
            f"{self.decision_point.capitalize()}s: {len(outcomes):,}, of which "
            f"{unexplained_count:,} are impossible under its model.",
            *self.prior.notes,
            *format_noise_lines(noise),
            self.world.format_assumptions(**self.prior.draws, **omitted),
        ]
        return "\n".join(lines)

    def _load_prior(self, population: Any, stored_header: Header | None) -> StoredPrior:
        if isinstance(population, StoredPrior):
            return population
        if population is None and stored_header and (stored := stored_header.decode_prior()):
            return StoredPrior(
                stored.population.drop_parameters(self.settings), stored.covariate_prior
            )
        loaded = load_population(population, self.world, self.settings, PRIOR_DRAW_COUNT, seed=0)
        covariates = load_covariate_prior(population) if self.decision_point == "step" else None
        return StoredPrior(_thin_prior(loaded), covariates)

    def _build_model(self, prior: StoredPrior) -> DecisionModel:
        arguments = self.world, self.to, self.menu, self.prior
        if self.decision_point == "step":
            return StepModel(
                *arguments, exploration_rate=self.explore, covariate_prior=prior.covariate_prior
            )
        return EpisodeModel(*arguments, episode_count=self.episodes, exploration_rate=self.explore)

    def _create_sample_observation(self) -> tuple[str | None, OutcomeReport]:
        world, index = self.world, self.world.start_state
        if self.decision_point == "episode":
            return None, OutcomeReport(behavior=self.to)
        action = world.actions[world.action_indices[world.state_action_offsets[index]]]
        return world.states[index], OutcomeReport(action=action)

    def _build_header(self, model: DecisionModel, prior: StoredPrior) -> Header:
        content = {
            "decision_point": self.decision_point,
            "world": compute_world_signature(self.world, self.prior),
            "settings": self.settings,
            "to": self.to,
            "episodes": self.episodes,
            "explore": self.explore,
            "budget": self.budget,
            "seed": self.seed,
            "menu": encode_menu(self.menu),
            "draws": self.prior.draws,
            "weights": self.prior.weights,
            "covariate_prior": prior.covariate_prior,
            "signature": model.get_signature(),
        }
        configuration = WorldConfiguration(**convert_to_json(content))
        return Header(FORMAT_VERSION, configuration, tuple(self.prior.warnings))

    def _build_log_tables(self) -> LogTables:
        with self._store.begin(read_only=True) as transaction:
            records, effects = transaction.list_records(), self.effects
        if self.decision_point == "episode":
            return log_tables.build_episode_tables(records, self.menu, self.to, effects)
        return log_tables.build_step_tables(
            records, self.world, self.to, self.menu, self.prior, effects
        )


def format_noise_lines(noise: pd.Series) -> list[str]:
    """Return a line that describes `Coach.noise`, or no line if `rationality` was given."""
    if noise.empty:
        return []
    return [
        f"The coach estimates that {noise.iloc[0]:.0%} of people choose without noise. Among the "
        f"others, the most probable rationality is {noise.iloc[1:].idxmax():.3g}."
    ]


def _thin_prior(population: Population) -> Population:
    if len(population) <= PRIOR_DRAW_COUNT:
        return population
    sample = population.sample(PRIOR_DRAW_COUNT, seed=0, stratify=True)
    return Population(
        sample.draws,
        sample.weights,
        warnings=population.warnings,
        table_report=population.table_report,
    )
