"""The coach that has no world, and learns a policy on features."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from traitmap.coaching.base import BaseCoach, open_database
from traitmap.coaching.decision_model import warm_up_model
from traitmap.coaching.model.features import FeatureModel
from traitmap.coaching.records import OutcomeReport
from traitmap.coaching.restrictions import Budget, parse_budget
from traitmap.coaching.state.coach_file import SavedCoach
from traitmap.coaching.state.configuration import (
    FORMAT_KIND,
    FORMAT_VERSION,
    FeatureConfiguration,
    Header,
    convert_to_json,
)
from traitmap.coaching.state.log_export import LogTables
from traitmap.coaching.state.log_tables import build_feature_tables
from traitmap.errors import InputError
from traitmap.parameters import validate_count
from traitmap.storage import FilePath, attach_inputs, translate_damage_errors


class FeatureCoach(BaseCoach):
    """Selects actions from a person's features by Thompson sampling. It is safe across threads.

    Args:
        study: A study, its file or its mapping. The coach reads its `actions`, `features`,
            `outcomes`, `control`, `moderators`, `allowed`, `once` and `discount`. The reward is the
            outcomes' weighted mean, scaled from -1 to 1.
        policy: A trial's policy, or its file. The coach starts from it, and can unlearn it.
        min_probability: The minimum probability of an allowed action. By default it is 0.2 divided
            by the number of actions.
        prompt_cost: The cost in reward of any action but the control. It is multiplied by 1 plus
            the recent prompts, a count in which a prompt's weight falls by 30% per decision.
        budget: The most prompts per person, as in {"count": 3, "period": "7 days"}.
        database: The SQLAlchemy URL of a SQLite or PostgreSQL database, to which every call
            commits. Without it, the coach stays in memory.
        seed: The seed of the random selection.

    Raises:
        InputError: If an argument is invalid, or `database` belongs to another coach.
        DatabaseError: If `database` cannot be opened.
    """

    _model: FeatureModel

    def __init__(
        self,
        study: Any,
        *,
        policy: Any = None,
        min_probability: float | None = None,
        prompt_cost: float = 0.0,
        budget: Budget | Mapping[str, Any] | None = None,
        database: str | None = None,
        seed: int = 0,
    ) -> None:
        model = study
        if not isinstance(model, FeatureModel):
            model = FeatureModel.from_study(study, policy, min_probability, prompt_cost)
        self.study, self.budget = model.study, parse_budget(budget)
        self.seed = validate_count("seed", seed, 0, 2**63)
        configuration = FeatureConfiguration(
            decision_point="features",
            model=convert_to_json(model.to_dict()),
            signature=convert_to_json(model.get_signature()),
            budget=self.budget,
            seed=self.seed,
        )
        store = None if database is None else open_database(database)
        if store:
            outcomes = {name: spec.bounds[0] for name, spec in self.study.outcomes.items()}
            warm_up_model(model, None, OutcomeReport(outcomes=outcomes))
        super().__init__(model, Header(FORMAT_VERSION, configuration), store)
        attach_inputs(self, study, policy)

    @classmethod
    def load(cls, path: FilePath, *, database: str | None = None) -> FeatureCoach:
        """Resume a saved coach.

        Args:
            path: A file that `save` wrote.
            database: Import the file into this empty database, and continue there.

        Returns:
            A coach that continues as the saved one would have.

        Raises:
            InputError: If the file is damaged or of a later version, or `database` has other
                decisions.
        """
        saved = SavedCoach.from_file(path)
        if not isinstance(stored := saved.header.configuration, FeatureConfiguration):
            raise InputError(f"{path} holds a coach with a world. Use Coach.load.")
        with translate_damage_errors(path, FORMAT_KIND):
            model = FeatureModel.from_dict(stored.model)
        coach = cls(model, budget=stored.budget, seed=stored.seed)
        coach._restore_records(saved, database)
        return coach

    def __repr__(self) -> str:
        records = self._list_records().values()
        return (
            f"A coach on the features of {self.study.name}, with the actions "
            f"{', '.join(self.options)}. People: {len(records):,}. "
            f"Decisions: {sum(len(record.decisions) for record in records):,}."
        )

    def _build_log_tables(self) -> LogTables:
        model = self._model
        return build_feature_tables(
            self._list_records(), self.study, model.action_names, model.features
        )
