"""Fit discounting to a questionnaire of money now or later."""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import product

import numpy as np
import pandas as pd

from traitmap.agents.choice_rule import NOISE_TRAITS
from traitmap.agents.likelihood import CellLayout
from traitmap.errors import InputError, format_unknown_name
from traitmap.inference.traits.candidates import Study, TabulatedCandidate
from traitmap.inference.traits.constants import MONEY_RATE_SCALE, MONEY_RATIONALITY_MEDIANS
from traitmap.inference.traits.estimation import fit_candidates
from traitmap.inference.traits.hierarchy.choice_data import ChoiceData, build_choice_data
from traitmap.inference.traits.money.indifference import IndifferenceTable, encode_indifference_log
from traitmap.inference.traits.money.likelihood import (
    CHOICE_RULES,
    MoneyTable,
    encode_offers,
    label_delay_bands,
)
from traitmap.inference.traits.priors import parse_covariates, parse_ranges, validate_noise
from traitmap.inference.traits.result import Fit
from traitmap.logs import IndifferenceLog, MoneyLog, read_money_log
from traitmap.logs.hold_out import parse_hold_out
from traitmap.parameters import TRAITS, Prior, validate_scalar
from traitmap.storage import track_inputs
from traitmap.tables import Source

MONEY_MODELS = {
    "hyperboloid": ("impatience", "curvature"),
    "hyperbolic": ("impatience",),
    "exponential": ("discount_rate",),
    "present_biased": ("discount_rate", "present_bias"),
}
_MAX_TERM_COUNT = 2**24
# A large study starts with fewer points, and gets more only if its posteriors need them.
_MAX_SMALL_STUDY_PEOPLE, _LARGE_STUDY_POINT_COUNT = 512, 8192


@track_inputs
def fit_money(
    source: Source,
    *,
    columns: Mapping[str, str] | None = None,
    time_unit: str = "day",
    models: str | Sequence[str] = "hyperboloid",
    rules: str | Sequence[str] = "log_odds",
    group: str | None = None,
    people_table: Source | None = None,
    covariates: str | Sequence[str] = (),
    hold_out: int | str | None = None,
    seed: int = 0,
    **settings: float,
) -> Fit:
    """Estimate each person's discounting, rationality and lapse rate from a money questionnaire.

    Args:
        source: A table with one choice per row, by default in hBayesDM's layout; answers to Kirby's
            27 items; or indifference points. A directory or a glob gives one file per person.
        columns: The table's names for any of person, amount_sooner, amount_later, delay_sooner
            (0 if absent), delay_later, chose_later or chose_sooner, item, and indifference.
        time_unit: The unit of the delays. Impatience and the discount rate are per this unit.
        models: Any of hyperboloid, hyperbolic, exponential and present_biased. Every pair of a
            model and a rule is fitted, and the result describes the one that predicts best.
        rules: Any of the choice rules log_odds, ratio and difference.
        group: A column that assigns each person to a group. Group differences are estimated.
        people_table: A table with one row per person, which holds the `covariates`. Without it,
            they are columns of the questionnaire.
        covariates: Numbers or categories, one value per person, on which to regress the traits.
        hold_out: The choices to exclude from the fit and score afterward: 5 for every fifth of each
            person, last:0.2 for their last fifth, or people:0.2 for a fifth of the people.
        seed: The seed of all sampling.
        settings: Traits to set instead of fitting them, such as `lapse=0`.

    Returns:
        The fit of the model and rule with the best leave-one-out log loss.

    Raises:
        InputError: If a name or setting is invalid, or a cell of the table cannot be read.
    """
    models, rules = list(parse_ranges(models)), list(parse_ranges(rules))
    if not (models and rules):
        raise InputError("Name at least one model and one rule.")
    _validate_names("model", models, list(MONEY_MODELS))
    _validate_names("rule", rules, CHOICE_RULES)
    traits = [*(name for model in models for name in MONEY_MODELS[model]), *NOISE_TRAITS]
    _validate_names("trait", list(settings), traits)
    fixed = {name: validate_scalar(name, value) for name, value in settings.items()}
    validate_noise(fixed)
    covariates, hold_out_rule = parse_covariates(covariates, people_table), parse_hold_out(hold_out)
    log = read_money_log(
        source,
        columns or {},
        extra_columns=[*([group] if group else []), *(covariates if people_table is None else [])],
        gains_only=rules != ["difference"],
    )
    if isinstance(log, IndifferenceLog):
        log, layout, questions = encode_indifference_log(log)
    else:
        layout, questions = _build_layout(log), log.questions
    if time_unit.removesuffix("s") != "day" and "Kirby" in log.notes[0]:
        raise InputError(
            f"The delays of Kirby's items are in days, so `time_unit` cannot be {time_unit}."
        )
    study = Study.from_log(log, hold_out_rule, group, people_table, covariates, seed)
    data = build_choice_data(log, layout, study.design, study.hold_out)
    candidates = [
        _build_candidate(study, data, questions, model, rule, fixed, time_unit)
        for model, rule in product(models, rules)
    ]
    choice_sets = (
        pd.factorize(layout.categories["context"])[0][layout.category[layout.chosen_cell]],
        len(log.actions),
    )
    return fit_candidates("Money now or later", study, candidates, choice_sets, log.notes)


def _validate_names(kind: str, names: Sequence[str], valid: Sequence[str]) -> None:
    if unknown_names := [name for name in names if name not in valid]:
        raise InputError(*(format_unknown_name(kind, name, valid) for name in unknown_names))


def _build_layout(log: MoneyLog) -> CellLayout:
    """Make each question a choice set. Categories are bands of the delay and the amounts' ratio."""
    questions, (band, spans) = log.questions, label_delay_bands(log.questions["delay_later"])
    fifth = (5 * questions["amount_sooner"] / questions["amount_later"]).fillna(0).clip(0, 4) // 1
    groups = questions.groupby([band, fifth])
    contexts = [
        f"{spans[b]}, {f / 5:.0%} to {(f + 1) / 5:.0%} sooner" for b, f in groups.size().index
    ]
    categories = pd.MultiIndex.from_product([contexts, log.actions], names=["context", "option"])
    question, action = np.divmod(np.arange(2 * len(questions)), 2)
    return CellLayout(
        chosen_cell=2 * log.question + log.action,
        choice_set=question,
        category=2 * groups.ngroup().to_numpy()[question] + action,
        categories=categories.to_frame(index=False),
    )


def _build_candidate(
    study: Study,
    data: ChoiceData,
    questions: pd.DataFrame,
    model: str,
    rule: str,
    settings: Mapping[str, float],
    time_unit: str,
) -> TabulatedCandidate:
    # The priors are scaled to the questions, so the time unit and the currency have no effect.
    delays = questions["delay_later"][questions["delay_later"] > 0]
    rate_prior = Prior(float(np.exp(-np.log(delays).mean())), MONEY_RATE_SCALE, 0.0)
    amount_unit = questions["amount_later"].abs().mean() if rule == "difference" else 1
    priors = {name: spec.prior for name, spec in TRAITS.items() if spec.prior} | {
        "impatience": rate_prior,
        "discount_rate": rate_prior,
        "rationality": Prior(MONEY_RATIONALITY_MEDIANS[rule] / amount_unit, 1.0, 0.0),
    }
    names = (*MONEY_MODELS[model], *NOISE_TRAITS)
    fixed = {name: value for name, value in settings.items() if name in names}
    assumptions = [f"delays in {time_unit.removesuffix('s')}s", f"the {rule} rule of choice"]
    assumptions += [f"{name} {value:g}" for name, value in fixed.items()]
    offers = encode_offers(questions, rule)
    table_class = IndifferenceTable if isinstance(study.log, IndifferenceLog) else MoneyTable
    point_count = _MAX_TERM_COUNT // len(offers.delay_pairs)
    if len(data.people) > _MAX_SMALL_STUDY_PEOPLE:
        point_count = min(point_count, _LARGE_STUDY_POINT_COUNT)
    return TabulatedCandidate(
        name=f"{model} ({rule})",
        traits={name: priors[name] for name in names if name not in fixed},
        shared={},
        fixed={"discount": 1.0, **fixed},
        study=study,
        data=data,
        build_table=partial(table_class, offers, fixed),
        assumptions=f"Assumed: {', '.join(assumptions)}.",
        max_point_count=point_count,
    )
