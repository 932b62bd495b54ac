"""The result of a fit."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from traitmap.agents.choice_rule import CHOICE_RULE_TRAITS
from traitmap.errors import InputError, format_unknown_name
from traitmap.inference.traits import formatting
from traitmap.inference.traits.constants import MIN_INFORMED_PROPORTION
from traitmap.inference.traits.diagnostics.predictive_check import (
    PredictiveCheck,
    evaluate_predictive_check,
)
from traitmap.inference.traits.hierarchy.statistics import COEFFICIENT_COLUMNS
from traitmap.inference.traits.population_model import PopulationModel
from traitmap.inference.traits.world_sets import get_first_world
from traitmap.logs.baselines import get_baseline_losses
from traitmap.planning import Population
from traitmap.results import Overview, Result, ResultWarning
from traitmap.storage import FilePath, check_not_input, track_inputs
from traitmap.tables import Source
from traitmap.worlds import World
from traitmap.worlds.formatting import build_glossary

if TYPE_CHECKING:  # xarray takes 0.6 s to load, and a summary does not need it.
    import xarray as xr

    from traitmap.inference.traits.prediction.result import OutcomePrediction

FitSource = Literal["behavior_log", "questionnaire"]
_UNRELIABLE_FIT_CODES = ("not_converged", "poor_fit", "worse_than_baseline")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Fit(Result):
    """Each person's traits, and their population. Intervals hold 90%.

    Attributes:
        task: The title of the task.
        source: Whether a "behavior_log" or a "questionnaire" was fitted.
        decisions: The number of fitted decisions.
        people: By person and trait: mean, sd, low, median, high, and whether the person's own
            choices `informed` the estimate.
        behaviors: By person, the probability of each intended behavior, if the agent has any.
        parameters: The shared parameters, each trait's distribution by group, and the differences
            between groups.
        members: Draws of new people from the population.
        fixed: The traits that were set, by the user or by the model.
        models: Each model's leave-one-out log loss per choice. The fit describes the first.
        check: The observed and predicted proportion of decisions in which each option was chosen.
        recovery: True and estimated traits of people simulated from the fit.
        draw_arrays: The variables of `draws`, each of shape (draws,) or (draws, people).
        joint: The pairs of traits that the choices identify only in combination.
        problems: Why the computation has not converged, if it has not.
        notes: The assumptions, the excluded rows and the method.
        noise_free_probability: The posterior probability of infinite rationality, or None if
            rationality was set or listed.
        predicted_behavior_rates: By behavior, the proportion of real episodes, with the fitted
            noise and with failures.
        excluded_rows: By reason, the number of the table's rows that were not fitted.
        encoding: The file's encoding, if it was not Unicode.
        coefficients: By trait and covariate, the mean change in the trait per unit of a number,
            or from a category's `reference` level to the named one.
        baseline_scores: The log losses of predictors that only count choices, laid out as `models`.
        person_losses: By person and model, the leave-one-out log loss per choice.
        log_counts: The log's `gap_count` and `unfinished_episode_count`.
        trial_values: For a learner, each decision's action values and prediction error, as
            posterior means in the layout of `agents.compute_trial_values`. It is not saved.
        model: The model from which `members` and `parameters` are derived. A fit that was saved
            in version 1 has none.
        world: The noise-free world on whose map the people are drawn. It is not saved.
    """

    task: str
    source: FitSource
    decisions: int
    people: pd.DataFrame
    behaviors: pd.DataFrame
    parameters: pd.DataFrame
    members: pd.DataFrame
    fixed: dict[str, float]
    models: pd.DataFrame
    check: pd.DataFrame
    recovery: pd.DataFrame
    draw_arrays: dict[str, np.ndarray]
    joint: list[tuple[str, str]]
    problems: list[str]
    notes: list[str]
    noise_free_probability: float | None = None
    predicted_behavior_rates: dict[str, float] = field(default_factory=dict)
    excluded_rows: dict[str, int] = field(default_factory=dict)
    encoding: str | None = None
    coefficients: pd.DataFrame = field(
        default_factory=lambda: pd.DataFrame(columns=COEFFICIENT_COLUMNS)
    )
    baseline_scores: pd.DataFrame = field(default_factory=pd.DataFrame)
    person_losses: pd.DataFrame = field(default_factory=pd.DataFrame)
    log_counts: dict[str, int] = field(default_factory=dict)
    trial_values: pd.DataFrame = field(default_factory=pd.DataFrame)
    model: PopulationModel | None = None
    world: World | None = None

    @property
    def traits(self) -> list[str]:
        """The parameters that were fitted for each person."""
        return list(self.people.index.unique("trait"))

    @property
    def converged(self) -> bool:
        """Whether there are no `problems`."""
        return not self.problems

    @property
    def baselines(self) -> dict[str, float]:
        """Each baseline's log loss: on the held-out choices if any, else leave-one-out."""
        return get_baseline_losses(self.baseline_scores)

    @property
    def best_models(self) -> pd.Series:
        """By person, the model that best predicts their fitted choices."""
        return (
            pd.Series(dtype=str) if self.person_losses.empty else self.person_losses.idxmin(axis=1)
        )

    @property
    def predictive_check(self) -> PredictiveCheck:
        """The verdict on `check`: `passed`, `outside_count`, `share_count` and `worst`."""
        return evaluate_predictive_check(self.check)

    @property
    def uninformed(self) -> list[str]:
        """The traits in which the choices hardly tell people apart."""
        informed = self.people["informed"].groupby("trait", sort=False).mean()
        return list(informed.index[informed < MIN_INFORMED_PROPORTION])

    @property
    def warnings(self) -> tuple[ResultWarning, ...]:
        """Non-convergence, poor predictions, and poorly identified traits."""
        return (
            *formatting.list_fit_warnings(self.problems, self.predictive_check),
            *formatting.list_baseline_warnings(self.models, self.baseline_scores),
            *formatting.list_identifiability_warnings(self.uninformed, self.joint),
        )

    @cached_property
    def draws(self) -> xr.Dataset:
        """Joint draws from the posterior, laid out as ArviZ expects."""
        import xarray as xr

        variables = {
            name: (("chain", "draw", "person")[: values.ndim + 1], values[None])
            for name, values in self.draw_arrays.items()
        }
        draw_count, people = len(self.draw_arrays[self.traits[0]]), self.behaviors.index
        coordinates = {"chain": [0], "draw": range(draw_count), "person": people.to_numpy(object)}
        return xr.Dataset(variables, coordinates)

    @cached_property
    def population(self) -> Population:
        """New people like these, for `nudge`, `design`, `simulate` and the coach."""
        rng = np.random.default_rng(0)
        return self._build_population(
            self.members, self.model and self.model.sample_replicates(rng)
        )

    def posterior(self, person: str) -> Population:
        """Return one person's posterior.

        Args:
            person: Their ID in the log.

        Returns:
            Equally weighted draws of their traits, with the fit's warnings.

        Raises:
            InputError: If the ID is unknown.
        """
        if str(person) not in self.draws.indexes["person"]:
            raise InputError(format_unknown_name("person", person, self.draws.indexes["person"]))
        draws = self.draws.sel(person=str(person), chain=0, drop=True)
        return self._build_population(draws[list(self.members)].to_dataframe())

    @track_inputs
    def predict_outcomes(
        self,
        log: Source | Result,
        *,
        people_table: Source | None = None,
        steps: int | None = None,
        backtest: int | None = None,
        columns: Mapping[str, str] | None = None,
        seed: int = 0,
    ) -> OutcomePrediction:
        """Predict people's traits, next action and endings, after their last logged action.

        Args:
            log: A behavior log of any people in the fit's world. If it lacks the outcome of a
                person's last action, the predictions sum over the possible ones.
            people_table: A table with one row per person, which holds the fit's covariates.
                Without it, they are columns of the log. Missing values are integrated out.
            steps: Count only the endings within this many further decisions. By default, the rest
                of the episode.
            backtest: Predict from only this many steps of each person's last episode, and report
                calibration and AUC against the rest of it.
            columns: The log's own column names, by role. By default, those of the fitted log.
            seed: The seed of all sampling.

        Returns:
            The predictions. They do not change the fitted population.

        Raises:
            InputError: If the fit has no world, or an argument or the log is invalid.
        """
        if self.source == "questionnaire":
            raise InputError("A fit of a questionnaire has no world, so it cannot predict a log.")
        if self.model is None:
            raise InputError(
                "This fit cannot predict: it was saved in an earlier format (version 1), which "
                "holds neither the world nor the model of the population. Run the fit again."
            )
        if self.model.worlds is None:
            raise InputError(
                "This fit cannot predict: a file cannot hold its agent object. Predict from the "
                "fit before saving it."
            )
        from traitmap.inference.traits.prediction.predicting import predict_people

        return predict_people(
            self.model,
            log,
            people_table=people_table,
            steps=steps,
            backtest=backtest,
            columns=columns,
            seed=seed,
            fitted_people=self.behaviors.index,
            warnings=self.warnings,
        )

    def to_datatree(self) -> xr.DataTree:
        """Convert the draws for ArviZ.

        Returns:
            A tree with the group `posterior`.
        """
        import xarray as xr

        return xr.DataTree.from_dict({"posterior": self.draws})

    def save(self, path: FilePath) -> None:
        """Store the fit as netCDF, which ArviZ can also open.

        Args:
            path: The file to write.

        Raises:
            InputError: If `path` is an input of the fit, or cannot be written.
        """
        from traitmap.inference.traits.serialization import write_fit

        check_not_input(self, path)
        write_fit(path, vars(self), self.to_datatree(), self.population, self.warnings)

    @classmethod
    def load(cls, path: FilePath) -> Fit:
        """Read a fit that `save` stored.

        Args:
            path: The file.

        Returns:
            The fit, without `world`.

        Raises:
            InputError: If the file is not a fit, is damaged, or has a later version.
        """
        from traitmap.inference.traits.serialization import read_fit

        return cls(**read_fit(path))

    def _build_overview(self) -> Overview:
        worlds = None if self.model is None else self.model.worlds  # Unlike `world`, it is saved.
        agent = None if self.model is None else self.model.agent
        is_learner = len(self.trial_values) > 0 if agent is None else not agent.is_planner
        identified = [name for name in self.traits if all(name not in pair for pair in self.joint)]
        sentences = ["These choices do not tell the traits apart."]
        if identified:
            medians = formatting.get_typical_traits(self.parameters, self.members[identified])
            sentences = [formatting.format_typical_person(medians, is_learner)]
        if len(intended := self.behaviors.mean()):
            name = str(intended.idxmax())
            rate = self.predicted_behavior_rates.get(name)
            sentences.append(
                f'The most common intention is "{name}" ({intended[name]:.0%} of people'
                + (")." if rate is None else f"; its real rate is {rate:.0%}).")
            )
        if any(warning.code in _UNRELIABLE_FIT_CODES for warning in self.warnings):
            sentences.append("Do not rely on these estimates until the warnings are resolved.")
        elif is_learner:
            sentences.append("Next, compare people's estimates, or predict their next choices.")
        else:
            sentences.append("Next, use this fit as the population of a forecast or a nudge.")
        lines = self._format_summary().splitlines()
        facts = [line for line in lines if not line.startswith(formatting.TECHNICAL_NOTE_PREFIXES)]
        glossary = build_glossary(None if worlds is None else get_first_world(worlds))
        return Overview(" ".join(sentences), facts, glossary)

    def _format_summary(self) -> str:
        size, model = len(self.behaviors), self.models["model"][0]
        people = "1 person" if size == 1 else f"{size:,} people"
        decisions = f"{self.decisions:,} decision{'s' * (self.decisions != 1)}"
        intended = self.behaviors.mean().to_dict()
        lines = [
            f"{self.task}: {people}, {decisions}, {model} model. Brackets hold 90% intervals.",
            *formatting.format_parameters(self.parameters, self.joint),
            *formatting.format_coefficients(self.coefficients),
            *formatting.format_behaviors(intended, self.predicted_behavior_rates),
            *formatting.format_noise(self.noise_free_probability),
            *formatting.format_models(self.models, self.baseline_scores, self.best_models),
        ]
        return "\n".join([*lines, *self.notes])

    def _build_dict(self) -> dict[str, Any]:
        people: dict[str, dict[str, Any]] = {person: {} for person in self.behaviors.index}
        rows = zip(self.people.index, self.people.to_dict("records"), strict=True)
        for (person, trait), row in rows:
            people[person][trait] = row
        return {
            "people": people,
            "behaviors": self.behaviors.to_dict("index") if len(self.behaviors.columns) else {},
            "population": self.parameters.to_dict("records"),
            "models": self.models.to_dict("records"),
            "baselines": self.baselines,
            "best_models": self.best_models.to_dict(),
            "coefficients": self.coefficients.to_dict("records"),
            "uninformed": self.uninformed,
            "converged": self.converged,
            "predictive_check": self.predictive_check._asdict(),
            "intended_behavior_shares": self.behaviors.mean().to_dict(),
            "task": self.task,
            "decisions": self.decisions,
            "fixed": self.fixed,
            "joint": self.joint,
            "problems": self.problems,
            "notes": self.notes,
            "noise_free_probability": self.noise_free_probability,
            "predicted_behavior_rates": self.predicted_behavior_rates,
            "excluded_rows": self.excluded_rows,
            "encoding": self.encoding,
            **self.log_counts,
        }

    def _build_population(self, draws: Any, replicates: Any = None) -> Population:
        is_questionnaire = self.source == "questionnaire"
        worlds = None if self.model is None else self.model.worlds

        def convert_traits(values: Any) -> dict[str, np.ndarray]:
            traits = {name: np.asarray(x, float) for name, x in values.items()}
            shape = next(iter(traits.values())).shape
            traits |= {name: np.full(shape, x, float) for name, x in self.fixed.items()}
            if not is_questionnaire:
                return traits
            if "discount_rate" in traits:
                traits["discount"] = np.exp(-traits.pop("discount_rate"))
            # Noise in choices of money does not transfer to a world's rewards.
            return {name: x for name, x in traits.items() if name not in CHOICE_RULE_TRAITS}

        return Population(
            convert_traits(draws),
            warnings=(*self.warnings, *[formatting.QUESTIONNAIRE_WARNING] * is_questionnaire),
            replicates=replicates and convert_traits(replicates),
            agent=None if worlds is None else get_first_world(worlds).agent,
        )
