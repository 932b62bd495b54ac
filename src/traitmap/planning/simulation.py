"""Simulated behavior logs: the decisions of a world's agent, for each person of a population."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from traitmap.agents import Rollouts
from traitmap.agents import roll_out as roll_out
from traitmap.agents.rollouts import MAX_PILOT_EPISODES, MAX_ROWS, validate_row_count
from traitmap.parameters import validate_count
from traitmap.planning.populations.loading import as_population
from traitmap.planning.populations.population import Population
from traitmap.planning.populations.table import TableReport, create_person_ids
from traitmap.results import Overview, Result, ResultWarning
from traitmap.storage import FilePath, stage_file, track_inputs
from traitmap.worlds import World, load_world
from traitmap.worlds.formatting import (
    build_glossary,
    disambiguate_name,
    format_largest,
    format_percentages,
)
from traitmap.worlds.variables import decode_values
from traitmap.worlds.world import ParameterValues, substitute_ability

if TYPE_CHECKING:
    import pandas as pd

_DEFAULT_PERSON_COUNT = 100
# A variable with one of these names gets no column, since readers of logs would misread it.
_LOG_COLUMNS = ("person", "episode", "step", "state", "action", "next_state", "reward", "block")


@track_inputs
def simulate(
    world: World | FilePath,
    population: Any = None,
    *,
    people: int | None = None,
    episodes: int = 5,
    steps: int = 100,
    seed: int = 0,
    **settings: Any,
) -> Simulation:
    """Simulate the people of a table, or people drawn from a population.

    Args:
        world: A world, its name or its file.
        population: Distributions, a table of people, or a fit. By default, all people are alike.
        people: The person count. By default, each row of an unweighted table once, or else 100.
        episodes: The episode count per person.
        steps: The maximum decision count per episode, if the world has no horizon.
        seed: The seed of all randomness.
        settings: What holds for everyone: the `agent`, traits such as `lapse`, and parameters.

    Returns:
        The log and the people's true traits. A table's people keep their IDs; the second copy of
        `P17`, if that person is drawn twice, is `P17 (2)`.

    Raises:
        InputError: If an argument is invalid, or the log would exceed 200 million rows.
    """
    import pandas as pd

    rng = np.random.default_rng(seed)
    world = load_world(world)
    source = Population({}) if population is None else as_population(population, world)
    source = source.drop_parameters(settings)
    world = source.apply_agent(world).set(**settings)
    is_roster = source.person_ids is not None and np.ptp(source.weights) == 0
    if people is None:
        people = len(source) if is_roster else _DEFAULT_PERSON_COUNT
    people = validate_count("people", people, 1, MAX_ROWS)
    pilot_users = world.resolve_parameters(**source.sample(MAX_PILOT_EPISODES).draws)
    validate_row_count(world, pilot_users, people, episodes, steps)
    keeps_rows = is_roster and people == len(source)
    indices = np.arange(people) if keeps_rows else source.sample_indices(people, rng)
    selected = source.select_draws(indices)
    users = selected.broadcast_settings(world)
    rollouts = roll_out(world, rng, episodes=episodes, steps=steps, **users)
    person_ids = _assign_person_ids(source, indices)
    return Simulation(
        world,
        _build_log(world, users, rollouts, person_ids),
        pd.DataFrame({"person": person_ids, **selected.draws}),
        source.table_report,
        source.warnings,
    )


def _build_log(
    world: World, users: ParameterValues, rollouts: Rollouts, person_ids: list[str]
) -> pd.DataFrame:
    import pandas as pd

    decode = pd.Categorical.from_codes
    columns = {
        "person": decode(rollouts.person, person_ids),
        "episode": rollouts.episode,
        "step": rollouts.step,
        "state": decode(rollouts.state, world.states),
        "action": decode(world.action_indices[rollouts.state_action], world.actions),
        "next_state": decode(rollouts.next_state, world.states),
    }
    if "reward" not in world.parameters:  # `fit` would read the column as that parameter.
        table = world.evaluate_formulas(substitute_ability(world.resolve_parameters(**users)))
        columns["reward"] = world.reward.evaluate_pairs(table, rollouts.outcome, rollouts.person)
    if (variables := world.variables) is not None:  # Their values before the decision.
        for index, (name, spec) in enumerate(variables.specs.items()):
            values = variables.values[rollouts.state, index]
            if name in _LOG_COLUMNS:
                continue
            if spec.labels:
                columns[name] = decode(np.maximum(values, -1), spec.labels)
            else:
                columns[name] = values if variables.is_complete else decode_values(values)
    return pd.DataFrame(columns)


def _assign_person_ids(population: Population, indices: np.ndarray) -> list[str]:
    """Return a unique ID for each sampled draw, which is the table's ID on its first use."""
    if population.person_ids is None:
        return create_person_ids(len(indices))
    originals, use_counts, ids = set(population.person_ids), Counter[str](), []
    for index in indices.tolist():
        original = population.person_ids[index]
        use_counts[original] += 1
        count = use_counts[original]
        ids.append(
            original if count == 1 else disambiguate_name(f"{original} ({count})", originals)
        )
    return ids


@dataclass(frozen=True, eq=False, repr=False)
class Simulation(Result):
    """A simulated behavior log, and the true traits of the people in it.

    Attributes:
        world: The world, with the settings that all people share.
        log: One row per decision, with a column for each state variable.
        people: One row per person.
        table_report: The unused rows and columns of the population's table.
        warnings: Those of the population.
    """

    world: World
    log: pd.DataFrame
    people: pd.DataFrame
    table_report: TableReport = field(default_factory=TableReport)
    warnings: tuple[ResultWarning, ...] = ()

    @property
    def endings(self) -> dict[str, float]:
        """The proportion of episodes that ended in each terminal state, or in none."""
        states, is_terminal = self.world.states, self.world.terminal
        is_last = np.append(self.log["step"].to_numpy()[1:] == 0, True)[: len(self.log)]
        last_states = self.log["next_state"].cat.codes.to_numpy()[is_last]
        proportions = np.bincount(last_states, minlength=len(states)) / max(len(last_states), 1)
        endings = {states[index]: proportions[index] for index in np.flatnonzero(is_terminal)}
        return endings | {disambiguate_name("unfinished", endings): proportions[~is_terminal].sum()}

    def write_log(self, path: FilePath, *, force: bool = False) -> None:
        """Write the log as a table.

        Args:
            path: A .csv, .tsv or .parquet file.
            force: Whether to replace a file that is not an unmodified, recorded output.

        Raises:
            InputError: If `path` holds another file and `force` is false, or cannot be written.
        """
        from traitmap.tables import write_table

        with stage_file(path, producer="Simulation.write_log", force=force, result=self) as staged:
            write_table(self.log, staged)

    def _build_overview(self) -> Overview:
        answer = (
            f"The simulated episodes ended as {format_largest(self.endings)}. Fit this log to see "
            "whether a real study of its size would recover people's traits."
        )
        return Overview(answer, glossary=build_glossary(self.world))

    def _format_summary(self) -> str:
        counts = self._build_dict()
        traits = {name: self.people[name].to_numpy() for name in self.people.columns[1:]}
        lines = [
            f"{self.world.name}: a simulated log of {counts['people']:,} people, "
            f"{counts['episodes']:,} episodes and {counts['decisions']:,} decisions.",
            *self.table_report.format_lines(),
            f"Endings: {format_percentages(counts['endings'])}.",
        ]
        return "\n".join([*lines, self.world.format_assumptions(**traits)])

    def _build_dict(self) -> dict[str, Any]:
        return {
            "world": self.world.name,
            "people": len(self.people),
            "episodes": int((self.log["step"] == 0).sum()),
            "decisions": len(self.log),
            "endings": self.endings,
        } | self.table_report.to_dict()
