"""The model of users: it turns observations into evidence, and records into posteriors."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import islice

import numpy as np

from traitmap.coaching import constants
from traitmap.coaching.menu import Menu
from traitmap.coaching.model.episode.factor_graph import FactorGraph, Observations
from traitmap.coaching.model.episode.step_classifier import StepClassifier
from traitmap.coaching.model.episode.step_likelihood import StepLikelihood
from traitmap.coaching.model.names import NameResolver
from traitmap.coaching.model.noise import build_noise_model
from traitmap.coaching.records import Outcome, OutcomeReport, PersonRecord, Statistics
from traitmap.coaching.simulation.behaviors import validate_behavior
from traitmap.coaching.simulation.cohort import Cohort
from traitmap.coaching.simulation.responses import Float32s, ResponseTable, tabulate_responses
from traitmap.errors import InputError
from traitmap.planning import Population, update_weights
from traitmap.worlds import World
from traitmap.worlds.world import Floats

_CATEGORY_CACHE_SIZE = 1024

Episode = tuple[int, Outcome]  # The index of the intervention that was received, and the outcome.


class UserModel:
    """The response of users to interventions, and what all people together reveal about it.

    It neither keeps nor changes a `PersonRecord`. Its only mutable state, the shared posterior in
    `graph`, is set from the totals of the records' contributions.

    Args:
        world: The world.
        target: The target behavior.
        menu: The interventions.
        prior: The prior over a person's traits.

    Raises:
        InputError: If no draw of `prior` shows `target` under any intervention.
    """

    def __init__(self, world: World, target: str, menu: Menu, prior: Population) -> None:
        self.world, self.target, self.menu, self.prior = world, target, menu, prior
        self.intervention_indices = {item.name: index for index, item in enumerate(menu)}
        # A loaded coach must rebuild the same tables, so they do not depend on the coach's seed.
        rng, multiples = np.random.default_rng(0), constants.EFFECT_MULTIPLES
        cohort = Cohort(world, menu, prior)
        tables = [tabulate_responses(cohort, multiples, rng)]
        if target not in cohort.behaviors:
            raise InputError(
                f"Nobody in this population shows {target!r} under any intervention. They show: "
                f"{', '.join(cohort.behaviors)}. Widen `population` or `menu`."
            )
        self.noise = build_noise_model(world, prior)
        self._step_likelihood: StepLikelihood | None = None
        if self.noise.noisy_users is not None:
            noisy_cohort = Cohort(world, menu, self.noise.noisy_users)
            noisy_cohort.behaviors = cohort.behaviors  # Both cohorts use the same codes.
            grid_size = constants.NOISY_SHIFT_GRID_SIZE
            tables.append(tabulate_responses(noisy_cohort, multiples, rng, grid_size))
            self._step_likelihood = StepLikelihood(noisy_cohort, tables[-1])
        self._categories, probabilities = _categorize_behaviors(tables, cohort.behaviors, target)
        self._get_categories = lru_cache(_CATEGORY_CACHE_SIZE)(self._list_categories)
        self.graph = FactorGraph(probabilities, self.noise)
        planners = None
        if not cohort.is_noisy:
            offers = rng.integers(len(menu), size=cohort.size)
            planners = cohort.apply_interventions(offers, rng.normal(size=cohort.size))
        self._names = NameResolver(world)
        self._step_classifier = StepClassifier(world, planners, cohort.behaviors)

    def build_outcome(self, report: OutcomeReport) -> Outcome:
        """Return the record of an observation, or raise InputError if `behavior` is unknown."""
        behavior, steps = report.behavior, tuple(map(self._names.normalize_step, report.steps))
        behaviors: tuple[str, ...] = ()
        is_feasible, is_truncated = True, False
        if steps:
            evidence = self._step_classifier.classify_steps(steps)
            behaviors, is_feasible = evidence.possible, evidence.is_feasible
            if behavior is None:
                is_truncated = len(behaviors) > 1 and self.target in behaviors
                if evidence.planned and self._are_people_noise_free():
                    behaviors = evidence.planned
                    is_truncated = is_truncated and not evidence.may_have_ended
        if behavior is not None:
            behaviors = (validate_behavior(self.world, behavior),)
        is_explained = is_feasible and all(name in self._categories for name in behaviors)
        return Outcome(report, behaviors, steps if is_feasible else (), is_explained, is_truncated)

    def compute_messages(self, record: PersonRecord) -> Statistics:
        """Return a person's messages. One that their recent episodes do not replace is kept."""
        observations = self._group_observations(self._list_recent_episodes(record))
        return record.contribution | self.graph.compute_messages(observations, record.contribution)

    def compute_particle_weights(self, record: PersonRecord) -> Floats:
        """Return a person's posterior over the particles of `noise`.

        Behaviors determine the weight of each noise level. Within a noisy level, an episode's
        steps replace its behavior as the evidence.
        """
        episodes = self._list_recent_episodes(record)
        observations = self._group_observations(episodes)
        weights = self.graph.compute_person_weights(observations, record.contribution)
        noisy, likelihood = slice(len(self.prior), None), self._step_likelihood
        if not (
            likelihood
            and any(outcome.steps for _, outcome in episodes)
            and weights[noisy].sum() > constants.NOISE_DECISION_THRESHOLD
            and likelihood.is_available
        ):
            return weights
        observations = self._group_observations(item for item in episodes if not item[1].steps)
        base_weights = self.graph.compute_person_weights(observations, record.contribution)[noisy]
        effect_indices, log_likelihood = self.graph.find_effect_modes(), np.zeros(len(base_weights))
        for index, outcome in episodes:
            if steps := outcome.steps:
                log_likelihood += likelihood.compute_log_likelihood(
                    index, effect_indices[index], steps
                )
        level_weights = self.noise.sum_by_level(weights)[1:, None]
        shape = len(level_weights), -1
        base_weights = base_weights.reshape(shape) + 1e-300  # No level may be impossible.
        within_level = update_weights(base_weights, log_likelihood.reshape(shape))
        weights[noisy] = (level_weights * within_level).ravel()
        return weights

    def compute_person_posterior(self, record: PersonRecord) -> Population:
        """Return the prior conditioned on a person's episodes, with the noise summed out."""
        weights = self.compute_particle_weights(record)
        return self.prior.reweight(self.noise.compute_draw_log_likelihood(weights))

    def _are_people_noise_free(self) -> bool:
        probability = self.graph.compute_level_probabilities({})[0]
        return probability > constants.NOISE_DECISION_THRESHOLD

    def _list_recent_episodes(self, record: PersonRecord) -> list[Episode]:
        """Return the last episodes with an outcome. An undelivered offer counts as none."""
        indices = self.intervention_indices
        episodes = (
            (indices[item.recommendation.intervention] if item.is_delivered else 0, item.outcome)
            for item in reversed(record.decisions)
            if item.outcome
        )
        return list(islice(episodes, constants.EPISODE_WINDOW))[::-1]

    def _group_observations(self, episodes: Iterable[Episode]) -> dict[int, Observations]:
        """Return the behavior categories of `episodes` by intervention, sorted for caching."""
        groups = defaultdict(list)
        for index, outcome in episodes:
            if categories := self._get_categories(outcome.behaviors):
                groups[index].append(categories)
        return {index: tuple(sorted(group)) for index, group in groups.items()}

    def _list_categories(self, behaviors: tuple[str, ...]) -> tuple[int, ...]:
        categories = self._categories
        return tuple(sorted({categories[name] for name in behaviors if name in categories}))


def _categorize_behaviors(
    tables: Sequence[ResponseTable], behaviors: Sequence[str], target: str
) -> tuple[dict[str, int], Float32s]:
    """Return each behavior's category, and the probabilities that `FactorGraph` takes.

    The target behavior is category 0, and the last category pools the rare behaviors.
    """
    ranked = (code for table in tables for code in table.rank_behaviors())
    codes = list(dict.fromkeys([behaviors.index(target), *ranked]))
    probabilities = [
        np.concatenate([table.compute_probabilities(code) for table in tables], axis=-1)
        for code in codes[: constants.MAX_BEHAVIOR_CATEGORIES]
    ]
    categories = {behaviors[code]: min(rank, len(probabilities)) for rank, code in enumerate(codes)}
    probabilities.append(np.maximum(1 - sum(probabilities), 0))
    return categories, np.stack(probabilities, axis=1)
