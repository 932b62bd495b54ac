"""Read new people's log and covariates, and predict with a fitted model."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from traitmap.errors import InputError, format_unknown_name
from traitmap.inference.traits.constants import MAX_UNRESOLVED_PROPORTION
from traitmap.inference.traits.hierarchy.covariates import CovariateModel, PersonDesign
from traitmap.inference.traits.learning.prediction import predict_learners
from traitmap.inference.traits.population_model import PopulationModel
from traitmap.inference.traits.prediction.backtest import (
    observe_endings,
    score_backtest,
    truncate_log,
)
from traitmap.inference.traits.prediction.futures import list_terminal_states
from traitmap.inference.traits.prediction.planners import predict_planners
from traitmap.inference.traits.prediction.result import OutcomePrediction
from traitmap.logs import BehaviorLog, read_behavior_log, read_people_table
from traitmap.parameters import MAX_HORIZON, validate_count
from traitmap.results import Result, ResultWarning
from traitmap.tables import Source

_MAX_STANDARDIZED_VALUE = 6


def predict_people(
    model: PopulationModel,
    source: Source | Result,
    *,
    people_table: Source | None,
    steps: int | None,
    backtest: int | None,
    columns: Mapping[str, str] | None,
    seed: int,
    fitted_people: pd.Index,
    warnings: Sequence[ResultWarning],
) -> OutcomePrediction:
    """Implement `Fit.predict_outcomes`, for a `model` that has its worlds."""
    assert model.worlds is not None and model.agent is not None
    steps = None if steps is None else validate_count("steps", steps, 1, MAX_HORIZON)
    backtest = None if backtest is None else validate_count("backtest", backtest, 1, MAX_HORIZON)
    rng, coding = np.random.default_rng(validate_count("seed", seed, 0, 2**63)), model.covariates
    log = read_behavior_log(
        model.worlds,
        source,
        columns=model.columns if columns is None else columns,
        extra_columns=[coding.group_column] if coding.group_column else [],
        require_order=True,
        allow_hidden=model.agent.is_planner,
    )
    _validate_options(model, log)
    design, notes, design_warnings = _read_design(coding, log, people_table)
    people, observations = pd.Index(log.people, name="person"), None
    notes, exclusions = [*log.notes, *notes], log.serialize_exclusions()
    if backtest is not None:
        observations, log = observe_endings(log, backtest, steps), truncate_log(log, backtest)
        notes.append(
            f"Every prediction uses only the first {backtest:,} steps of the last episode."
        )
        if shared_count := people.isin(fitted_people).sum():
            notes.append(
                f"{shared_count:,} of these IDs are in the fit, which flatters the backtest."
            )
    if model.agent.is_planner:
        predictions = predict_planners(model, log, design, steps, rng)
    else:
        arguments = log, design, steps, list_terminal_states(log), rng
        predictions = predict_learners(model.hierarchy, model.draws, *arguments)
    warnings = [*warnings, *design_warnings]
    if (count := predictions.unresolved_count) > MAX_UNRESOLVED_PROPORTION * len(people):
        message = (
            f"The posteriors of {count:,} people rest on few points, so their intervals are rough. "
            "Their logs are long, or unlike those of the fit. Include them in a new fit."
        )
        warnings.append(ResultWarning("unresolved_posteriors", message, {"people": count}))
    index = pd.MultiIndex.from_product([people, model.hierarchy.traits], names=["person", "trait"])
    endings = pd.DataFrame(
        predictions.endings[:, :-1].clip(0, 1), people, list_terminal_states(log)
    )
    return OutcomePrediction(
        task=log.worlds[0].name,
        steps=steps,
        traits=pd.DataFrame({name: x.ravel() for name, x in predictions.estimates.items()}, index),
        next_action=pd.DataFrame(predictions.next_action, people, log.actions),
        endings=endings.round(6),
        backtest=score_backtest(endings, observations, backtest)
        if observations and backtest
        else None,
        notes=notes,
        warnings=tuple(warnings),
        **exclusions,
    )


def _validate_options(model: PopulationModel, log: BehaviorLog) -> None:
    """Raise InputError if the log sets an option that a saved world can no longer change."""
    for name, value in model.options.items():
        if name in log.table and name not in log.worlds[0].options:
            values = log.table.numbers(name)
            problem = (
                f"is not {value}, the value with which the fit's world was saved. Predict from a "
                "fit of a log with that value."
            )
            log.table.refuse(~np.isnan(values) & (values != value), name, problem)


def _read_design(
    coding: CovariateModel, log: BehaviorLog, people_table: Source | None
) -> tuple[PersonDesign, list[str], list[ResultWarning]]:
    """Return the design of the log's people, with notes and warnings on their covariates."""
    if people_table is not None and not coding.levels:
        notes = ["The fit has no covariates, so the table of people is not used."]
        return _read_design(coding, log, None)[0], notes, []
    names = [name for name in coding.levels if people_table is not None or name in log.table]
    table = read_people_table(people_table, names, log, levels=coding.levels)
    groups = log.read_groups(coding.group_column)
    for label in groups.categories.difference(list(coding.groups)):
        raise InputError(format_unknown_name("group", label, coding.groups))
    group = pd.Index(coding.groups).get_indexer(groups.categories)[groups.codes]
    design = coding.encode_people(table.covariates.reindex(columns=list(coding.levels)), group)
    warnings = []
    if absent := [name for name in coding.levels if name not in names]:
        message = (
            f"The log lacks the fit's covariates {', '.join(absent)}, so the predictions average "
            "over them. Give them in `people_table`."
        )
        warnings.append(ResultWarning("covariates_absent", message, {"covariates": absent}))
    counts = (abs(design.values) > _MAX_STANDARDIZED_VALUE).sum(axis=0)
    warnings += [
        ResultWarning(
            "covariate_out_of_range",
            f"{count:,} people's {column.label} is over {_MAX_STANDARDIZED_VALUE} standard "
            "deviations from the fitted mean, so their traits are extrapolated. Check its unit, "
            "and any code for missing values.",
            {"covariate": column.label, "people": int(count)},
        )
        for column, count in zip(coding.columns, counts, strict=True)
        if count
    ]
    return design, table.notes, warnings
