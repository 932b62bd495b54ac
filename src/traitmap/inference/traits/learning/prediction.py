"""New learners' posteriors, and their futures from the end of their logs."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from traitmap.agents import Learner, get_agent
from traitmap.agents.dynamics import Dynamics, build_dynamics
from traitmap.agents.learning.rule import allocate_memory, run_kernel
from traitmap.agents.learning.simulator import Continuation, continue_histories, create_actor
from traitmap.inference.traits.estimate import PersonPredictions
from traitmap.inference.traits.hierarchy.covariates import PersonDesign
from traitmap.inference.traits.hierarchy.model import Hierarchy
from traitmap.inference.traits.learning.likelihood import ScoreLikelihood
from traitmap.inference.traits.learning.people import (
    sample_new_people,
    select_draw_count,
    summarize_scores,
)
from traitmap.logs import BehaviorLog
from traitmap.parameters import MAX_HORIZON
from traitmap.worlds import World

_ROLLOUTS_PER_CALL = 500_000
_MAX_ROLLOUTS_PER_PERSON = 8192
_DEFAULT_STEP_LIMIT = 1000  # Without a horizon, an episode that lasts longer counts as unfinished.


def build_likelihood(
    hierarchy: Hierarchy, log: BehaviorLog, design: PersonDesign
) -> ScoreLikelihood:
    """Return the likelihood of `log`, whose worlds hold the learner and its known traits."""
    learner = get_agent(log.worlds[0].agent)
    assert isinstance(learner, Learner)
    columns = log.list_condition_columns([*hierarchy.traits, *hierarchy.shared])
    return ScoreLikelihood(learner.encode_log(log, columns, log.worlds), hierarchy, design)


def predict_learners(
    hierarchy: Hierarchy,
    draws: np.ndarray,
    log: BehaviorLog,
    design: PersonDesign,
    steps: int | None,
    terminal_states: Sequence[str],
    rng: np.random.Generator,
) -> PersonPredictions:
    """Condition on each person's log, and simulate at most `steps` further decisions.

    The endings are `terminal_states`, then none of them. After an episode's end, the next action is
    the first of a new episode.
    """
    likelihood, person_count = build_likelihood(hierarchy, log, design), len(log.people)
    draws = draws[np.resize(rng.permutation(len(draws)), select_draw_count(person_count))]
    scores, is_unresolved = sample_new_people(likelihood, draws, rng)
    rollouts = min(_ROLLOUTS_PER_CALL // person_count, _MAX_ROLLOUTS_PER_PERSON)
    rollout_count, encoded = max(rollouts // len(draws), 1), likelihood.log
    next_action = np.zeros((person_count, len(log.actions)))
    endings = np.zeros((person_count, len(terminal_states) + 1))
    has_decision = np.diff(log.person_offsets) > 0
    last_world = np.where(has_decision, log.world_index[log.person_offsets[1:] - 1], -1)
    first_states = np.cumsum([0, *(len(world.states) for world in log.worlds)])
    for batch in likelihood.split_people(likelihood.people, len(draws)):
        for index in np.unique(last_world[batch][has_decision[batch]]):
            world, people = log.worlds[index], batch[last_world[batch] == index]
            values = likelihood.compute_values(scores[people], draws)
            plan = Continuation(
                _build_user_dynamics(world, values, (len(people), len(draws))),
                first_state=int(first_states[index]),
                horizon=world.horizon or 100 * MAX_HORIZON,
                step_limit=world.horizon or _DEFAULT_STEP_LIMIT if steps is None else steps,
                rollout_count=rollout_count,
                next_action=next_action[people],
                endings=endings[people],
                action=pd.Index(log.actions).get_indexer(world.actions)[world.action_indices],
                ending=pd.Index(terminal_states).get_indexer(world.states),
            )
            arguments = encoded.build_arguments(people, values, encoded.person_offsets[1:])
            memory = allocate_memory(encoded.learner.table_count, encoded.task, 1)
            actor = create_actor(memory, len(encoded.learner.parameter_specs), encoded.task)
            lanes = np.empty((len(actor.parameters), len(arguments[1].error)), np.float32)
            scratch = lanes, actor.last_choices.copy()
            run_kernel(
                continue_histories, encoded.learner.rule, *arguments, actor, plan, *scratch, rng
            )
            next_action[people], endings[people] = plan.next_action, plan.endings
    estimates, total = summarize_scores(likelihood, draws, scores), rollout_count * len(draws)
    del estimates["informed"]
    return PersonPredictions(estimates, next_action / total, endings / total, is_unresolved.sum())


def _build_user_dynamics(
    world: World, values: dict[str, np.ndarray], shape: tuple[int, int]
) -> Dynamics:
    """Return the dynamics for each person and draw, or for all if no fitted trait enters them."""
    names = values.keys() & {*world.used_names, "confidence"}
    users = {name: np.broadcast_to(values[name], shape).ravel() for name in names}
    return build_dynamics(world, world.resolve_parameters(**users))
