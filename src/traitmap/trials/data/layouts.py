"""The layouts of a log: long (a row per visit), wide (a row per person), or a row per question."""

import re
from functools import partial

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from traitmap.errors import InputError
from traitmap.logs.people import collapse_by_key
from traitmap.tables import Source, Table, normalize_name, read_table
from traitmap.trials.arrays import Mask
from traitmap.trials.data.time_parsing import parse_visit_times
from traitmap.trials.data.visits import FieldSource, Visits, get_delimited_item
from traitmap.trials.study import Study

_VISIT_NUMBER = r"(?:t|v|w|s|time|visit|wave|session|week|day)?_?(\d+)"


def read_visits(study: Study, source: Source) -> Visits:
    """Read a log, and any table of people, in the layout that `study` implies."""
    required = [name for name in (study.person, study.time, study.question, study.answer) if name]
    optional = [study.action, *study.features, *study.outcomes, *study.covariates]
    table = read_table(source, required, optional, file_column=study.person)
    people_table = read_table(study.people, [study.person], optional) if study.people else None
    layout = _QuestionLayout if study.question else _LongLayout if study.time else _WideLayout
    return layout(table, study, people_table)


class _LongLayout(Visits):
    def __init__(self, table: Table, study: Study, people_table: Table | None) -> None:
        super().__init__(table, study, people_table)
        column = str(study.time)
        if study.times:
            codes = table.codes(column, study.times)[0]
            self.time = np.where(codes < 0, np.nan, codes)
        else:
            self.time, self.is_in_days = parse_visit_times(table, column)

    def _find_log_sources(self, name: str) -> list[FieldSource]:
        return [FieldSource(self.table, name)] if name in self.table else []


class _QuestionLayout(_LongLayout):
    unit = "visits"

    def __init__(self, table: Table, study: Study, people_table: Table | None) -> None:
        super().__init__(table, study, people_table)
        time_codes, distinct_times = pd.factorize(self.time, use_na_sentinel=False)
        keys = self.person.astype(np.int64) * len(distinct_times) + time_codes
        _, self.first_row, self.row_visit = np.unique(keys, return_index=True, return_inverse=True)
        self.is_timed = (self.person >= 0) & ~np.isnan(self.time)
        self.is_untimed = (self.person >= 0) & ~self.is_timed
        self.person, self.time = self.person[self.first_row], self.time[self.first_row]
        self.row_question, self.questions = table.codes(str(study.question))

    def _list_fields(self) -> list[str]:
        return [*self.questions, *super()._list_fields()]

    def _find_log_sources(self, name: str) -> list[FieldSource]:
        matches = [
            index
            for index, question in enumerate(self.questions)
            if normalize_name(question) == normalize_name(name)
        ]
        if matches:
            rows = self._select_rows(np.isin(self.row_question, matches))
            answers = self.table.take(rows)
            answers.refuse_repeats(self.row_visit[rows], "person, time and question")
            return [FieldSource(answers, str(self.study.answer), self.row_visit[rows])]
        if name not in self.table:
            return []
        codes = self.table.codes(name)[0]
        rows = self._select_rows(codes >= 0)
        table, visits = self.table.take(rows), self.row_visit[rows]
        conflicts = collapse_by_key(codes[rows].astype(float), visits, len(self.person))[1]
        table.refuse(
            conflicts, name, "differs from another row of the same visit. Make them agree."
        )
        return [FieldSource(table, name, visits)]

    def _select_rows(self, has_field: Mask) -> NDArray[np.intp]:
        """Return a field's timed rows. A field that never has a time is a baseline field."""
        is_included = self.is_timed if self.is_timed[has_field].any() else self.is_untimed
        return np.flatnonzero(has_field & is_included)


class _WideLayout(Visits):
    """Visits are numbered columns (`energy_1`, `t2_energy`), or joined by `|` in one cell."""

    unit = "visits"

    def __init__(self, table: Table, study: Study, people_table: Table | None) -> None:
        super().__init__(table, study, people_table)
        fields = [study.action, *study.outcomes, *study.features]
        columns = [self._find_visit_columns(re.split(r"[=\[]", name)[0].strip()) for name in fields]
        is_single_visit = study.action in table and len(self.people) == (self.person >= 0).sum()
        if not (columns[0] or is_single_visit):
            raise InputError(
                f"{table.name} has no numbered columns such as {study.action}_1. If it has a row "
                'for each visit, name the column that orders them, as in time = "visit".'
            )
        table.refuse_repeats(self.person, "person")
        self.times = sorted({time for by_time in columns for time in by_time}) or [1]
        self.first_row = np.repeat(np.arange(len(table)), len(self.times))
        self.person = self.person[self.first_row]
        self.time = np.tile(np.array(self.times, float), len(table))

    def _find_log_sources(self, name: str) -> list[FieldSource]:
        sources = [
            FieldSource(table, column, slice(self.times.index(time), None, len(self.times)))
            for time, (table, column) in self._find_visit_columns(name).items()
            if time in self.times
        ]
        if not sources and name in self.table:
            return [FieldSource(self.table, name, rows=self.first_row)]
        return sources

    def _find_visit_columns(self, name: str) -> dict[int, tuple[Table, str]]:
        """Return the table and column that hold a field at each time."""
        table, stem = self.table, normalize_name(name)
        if self.study.times:
            return {
                index: (table, column)
                for index, time in enumerate(map(normalize_name, self.study.times))
                for column in (f"{stem}_{time}", f"{time}_{stem}")
                if column in table
            }
        if name in table:
            item_count = 1 + max(text.count("|") for text in set(table.text(name)))
            return {
                index + 1: (table.map_column(name, partial(get_delimited_item, "|", index)), name)
                for index in range(item_count if item_count > 1 else 0)
            }
        # In `belief1_2` the visit is 2, and `belief12` is not a visit of `belief1`.
        separator, stem = "[_.-]" if name[-1:].isdigit() else "[_.-]?", re.escape(stem)
        pattern = re.compile(f"{stem}{separator}{_VISIT_NUMBER}|{_VISIT_NUMBER}[_.-]{stem}")
        return {
            int(match[1] or match[2]): (table, column)
            for column in table.columns
            if (match := pattern.fullmatch(normalize_name(column)))
        }
