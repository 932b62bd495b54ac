"""Recognize the layout of delay-discounting data from its header, and read it."""

from collections.abc import Mapping, Sequence

from traitmap.errors import InputError, format_unknown_name
from traitmap.logs.money import kirby
from traitmap.logs.money.indifference import IndifferenceLog, parse_indifference_table
from traitmap.logs.money.offers import MoneyLog, parse_offer_table
from traitmap.logs.people import PERSON_COLUMNS
from traitmap.tables import Source, Table, read_table

# The column names under which each role is found, unless `columns` gives one.
_DEFAULT_COLUMNS = {
    "person": ("subjID", "subj_id", *PERSON_COLUMNS, "subjectid", "id"),
    "amount_sooner": ("amount_sooner",),
    "amount_later": ("amount_later",),
    "delay_sooner": ("delay_sooner",),
    "delay_later": ("delay_later", "delay"),
    "chose_later": ("chose_later", "choice", "response"),
    "chose_sooner": ("chose_sooner",),
    "session": ("session",),
    "trial": ("trial",),
    "item": ("item", "question", "questionid", "question_id"),
    "indifference": ("indifference", "indifference_point", "indiff"),
}
_ANSWER_ROLES = {"chose_later", "chose_sooner"}


def read_money_log(
    source: Source,
    columns: Mapping[str, str],
    *,
    extra_columns: Sequence[str] = (),
    gains_only: bool = True,
) -> MoneyLog | IndifferenceLog:
    """Read the answers to a delay-discounting questionnaire.

    A row holds an offer and its answer, an item number of Kirby's 27-item questionnaire and its
    answer, a person's answers to all 27 items, or a delay and its indifference point.

    Args:
        source: A table, or a directory or glob with one file per person.
        columns: The column name of each role that does not have its default name.
        extra_columns: Further required columns.
        gains_only: Whether a loss is an error.

    Returns:
        The answers, sorted by person, then by session and trial if there is a column `trial`.

    Raises:
        InputError: If a column is missing, a cell is invalid, or a trial repeats.
    """
    if unknown_roles := [role for role in columns if role not in _DEFAULT_COLUMNS]:
        raise InputError(
            *(
                format_unknown_name("kind of column", role, _DEFAULT_COLUMNS)
                for role in unknown_roles
            )
        )
    optional = [name for names in _DEFAULT_COLUMNS.values() for name in names]
    required = [*columns.values(), *extra_columns]
    table = read_table(source, required, optional, file_column=columns.get("person", "person"))
    names = {
        role: name
        for role, spellings in _DEFAULT_COLUMNS.items()
        for name in reversed(spellings)
        if name in table and not (role in _ANSWER_ROLES and _ANSWER_ROLES & columns.keys())
    } | dict(columns)
    has_amounts = "amount_sooner" in names or "amount_later" in names
    if "indifference" in names and ("indifference" in columns or not _ANSWER_ROLES & names.keys()):
        _require_roles(table, names, ["person", "delay_later"], needs_answer=False)
        return parse_indifference_table(table, names)
    if not has_amounts and (item_columns := kirby.find_item_columns(table.columns)):
        _require_roles(table, names, ["person"], needs_answer=False)
        table = table.stack_columns(item_columns, "item", "answer")
        names |= {"item": "item", "chose_later": "answer"}
    elif has_amounts and "item" not in columns:
        names.pop("item", None)
    offer_roles = ["item"] if "item" in names else ["amount_sooner", "amount_later", "delay_later"]
    _require_roles(table, names, ["person", *offer_roles], needs_answer=True)
    return parse_offer_table(table, names, gains_only)


def _require_roles(
    table: Table, names: Mapping[str, str], roles: list[str], *, needs_answer: bool
) -> None:
    missing = [role for role in roles if role not in names]
    if needs_answer and len(_ANSWER_ROLES & names.keys()) != 1:
        missing.append("chose_later (or else chose_sooner)")
    if missing:
        raise InputError(
            f"{table.name}: say which column holds {', '.join(missing)}, as with "
            f'`columns={{"{missing[0].split()[0]}": NAME}}`. '
            f"Its columns are: {', '.join(table.columns)}."
        )
