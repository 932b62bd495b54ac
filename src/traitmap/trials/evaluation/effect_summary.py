"""The summary's lines on relative risks, on differences and on the interaction test."""

from collections.abc import Callable
from typing import Any

import pandas as pd

from traitmap.trials.constants import SIGNIFICANCE_LEVEL
from traitmap.trials.data.trial_log import Log
from traitmap.trials.evaluation.effects import INTERCEPT_TERM, KEY_COLUMNS, OVERALL_TERM
from traitmap.trials.evaluation.held_out_gain import Interval
from traitmap.trials.evaluation.interaction_test import InteractionTest
from traitmap.trials.policies.descriptions import format_action
from traitmap.trials.regression import adjust_p_values

_MAX_PRINTED_EFFECTS = 4


def format_main_effect(log: Log, effects: pd.DataFrame, relative_risks: pd.DataFrame) -> str:
    """Return a sentence on the first outcome: its first contrast, or else its clearest action."""
    name, outcome = next(iter(log.study.outcomes.items()))
    for table in (relative_risks, effects):
        rows = table[(table.outcome == name) & (table.term == OVERALL_TERM)].dropna(
            subset="estimate"
        )
        if len(rows):
            break
    else:
        return ""
    if len(contrasts := rows[rows.action.isin(list(log.contrasts))]):
        rows = contrasts[:1]
    row = rows.sort_values("p_value").iloc[0]
    if table is relative_risks:
        unit = "as likely" if outcome.type == "binary" else "as high"
        size = f"{row.estimate:.3g} times {unit} as"
    else:
        size = f"{abs(row.estimate):.3g} {'higher' if row.estimate > 0 else 'lower'} than"
    is_significant = row.p_value * len(rows) < SIGNIFICANCE_LEVEL
    caveat = "" if is_significant else ", which could be chance"
    sign = "" if table is relative_risks else "+"
    return (
        f"After {format_action(row.action)}, {name} was {size} after {format_action(row.against)} "
        f"(95% interval {row.low:{sign}.3g} to {row.high:{sign}.3g}){caveat}."
    )


def format_effects(log: Log, effects: pd.DataFrame, relative_risks: pd.DataFrame) -> list[str]:
    """Return the ratios and then the differences, each with its moderated terms."""
    control, outcomes = log.actions[log.control], log.study.outcomes

    def format_ratio(row: Any) -> str:
        unit = "as likely" if outcomes[row.outcome].type == "binary" else "as many"
        suffix = (
            f" times {unit}" if row.term in (OVERALL_TERM, INTERCEPT_TERM) else " times that ratio"
        )
        return Interval(row.estimate, row.low, row.high).format_values(sign="", unit=suffix)

    def format_difference(row: Any) -> str:
        return str(Interval(row.estimate, row.low, row.high))

    ratio_title = f"Relative risks against action {control}, with 95% intervals"
    difference_title = f"Proximal effects against action {control}, in the outcome's units"
    lines = [
        *_format_table(log, relative_risks, ratio_title, format_ratio),
        *_format_table(log, effects, difference_title, format_difference),
        *_format_scale_note(effects, relative_risks),
    ]
    if lines and log.study.covariates:
        lines.append(f"Adjusted for {', '.join(log.study.covariates)}.")
    return lines


def format_rates(log: Log, by_action: pd.DataFrame) -> list[str]:
    """Return each binary outcome's raw rates, if there are few enough to print."""
    names = [name for name, outcome in log.study.outcomes.items() if outcome.type == "binary"]
    if len(names) * (len(log.actions) - 1) > _MAX_PRINTED_EFFECTS:
        return []
    lines = []
    for name in names:
        rates = by_action[f"mean {name}"].dropna().items()
        text = ", ".join(f"{rate:.1%} after {action}" for action, rate in rates)
        lines.append(f"Unadjusted rates of {name}: {text}.")
    return lines


def format_interaction_test(test: InteractionTest) -> list[str]:
    """Return the test's verdict, and how its question differs from that of `tailoring_helps`."""
    if test.p_value is None:
        return []
    evidence = _format_p_value(test.p_value)
    if (count := len(test.p_values)) > 1:
        evidence += f", corrected over {count} features"
    verdict = (
        f"The actions' effects differ by {' and by '.join(test.features)}"
        if test
        else "This log does not show that the actions' effects differ by any feature"
    )
    return [
        f"{verdict} ({evidence}).",
        "That is a different question from whether tailoring helps: effects can differ while one "
        "action stays best for everyone, or by too little to learn a better policy from this log.",
    ]


def _format_table(
    log: Log, table: pd.DataFrame, title: str, format_estimate: Callable[[Any], str]
) -> list[str]:
    """Return all of the study's contrasts, and then the clearest single actions."""
    table = table.dropna(subset="estimate")
    overall = table[table.term == OVERALL_TERM]
    is_contrast = overall.action.isin(list(log.contrasts))
    actions = overall[~is_contrast]
    if (count := len(actions)) > _MAX_PRINTED_EFFECTS:
        significant_count = (adjust_p_values(actions.p_value.to_numpy()) < SIGNIFICANCE_LEVEL).sum()
        title += f" (the clearest of {count}; {significant_count} significant after correction)"
        actions = actions.sort_values("p_value").head(_MAX_PRINTED_EFFECTS)
    lines = []
    for row in [*overall[is_contrast].itertuples(), *actions.itertuples()]:
        against = f" (against {row.against})" * (row.against != log.actions[log.control])
        terms = table[(table.outcome == row.outcome) & (table.action == row.action)]
        for term in terms.itertuples():
            label = (
                f"{row.action}{against} on {row.outcome}"
                if term.term == OVERALL_TERM
                else f"  {term.term}"
            )
            lines.append(f"  {label}: {format_estimate(term)}, {_format_p_value(term.p_value)}")
    return [f"{title}:", *lines] if lines else []


def _format_scale_note(effects: pd.DataFrame, relative_risks: pd.DataFrame) -> list[str]:
    """Name the moderated terms that are significant for the difference and not for the ratio."""
    if relative_risks.empty:
        return []
    both = effects.merge(relative_risks, on=KEY_COLUMNS, suffixes=("", "_of_ratio"))
    differs = (both.p_value < SIGNIFICANCE_LEVEL) & (both.p_value_of_ratio >= SIGNIFICANCE_LEVEL)
    terms = both.term[differs & ~both.term.isin([OVERALL_TERM, INTERCEPT_TERM])].unique()
    if not len(terms):
        return []
    return [
        f"A difference changes {' and '.join(terms)}, while its ratio is not shown to. A constant "
        "ratio gives a smaller difference wherever the outcome is rarer."
    ]


def _format_p_value(p_value: Any) -> str:
    return "p < 0.001" if p_value < 0.001 else f"p = {p_value:.3f}"
