"""Read features and moderators: carry baseline values forward, and encode missing values.

A missing value never excludes a decision. Whether a value is missing is known before the action,
so its indicator is a valid covariate of a randomized decision (White and Thompson, 2005).
"""

from collections.abc import Mapping

import numpy as np

from traitmap.errors import InputError
from traitmap.logs.people import collapse_by_key
from traitmap.tables import Table
from traitmap.trials.arrays import Floats, Integers, Mask
from traitmap.trials.data.visits import ColumnParser, Visits

# A field is a baseline field if at least this proportion of its values is on baseline rows.
_MIN_BASELINE_PROPORTION = 0.95
# A feature that this proportion of visits has is evidence of whether another visit took place.
_MIN_ROUTINE_PROPORTION = 0.9


class FeatureReader:
    """Reads fields that are known before the action.

    A baseline row is a person's first visit, or a row with neither a time nor an action, as in
    REDCap's exports. A field that is recorded only there applies to all of the person's visits.

    Attributes:
        baseline_fields: The fields whose baseline values were copied to later visits.
    """

    def __init__(self, visits: Visits, action: Integers) -> None:
        self.visits, self.has_action = visits, action >= 0
        self.baseline_fields: list[str] = []
        first_time = np.full(len(visits.people) + 1, np.nan)
        if not visits.study.episode:
            np.fmin.at(first_time, visits.person, visits.time)
        self.is_untimed = np.isnan(visits.time) & ~self.has_action & (visits.person >= 0)
        self.is_first = (visits.time == first_time[visits.person]) & (visits.person >= 0)
        self.is_baseline = self.is_untimed | self.is_first
        self.is_source = np.zeros_like(self.is_baseline)

    def read_values(self, name: str, parse: ColumnParser = Table.numbers) -> Floats:
        """Return the field's value at each visit, or NaN."""
        values, person = read_nonempty(self.visits, name, parse), self.visits.person
        present = ~np.isnan(values)
        rows = np.flatnonzero(present & self.is_baseline)
        if len(rows) < _MIN_BASELINE_PROPORTION * present.sum():
            return values
        # The extra last entry stays NaN, for the visits of person -1.
        key_count = len(self.visits.people) + 1
        baseline, conflicts = collapse_by_key(values[rows], person[rows], key_count)
        if conflicts.any():
            raise InputError(
                f"{self.visits.format_location(rows[conflicts][0])}: {name!r} differs from another "
                "baseline row of the same person. Make them agree, or give each row its time."
            )
        filled = np.where(present, values, baseline[person])
        field = get_field_name(name, self.visits.levels)
        if (~np.isnan(filled) > present).any() and field not in self.baseline_fields:
            self.baseline_fields.append(field)
            self.is_source[rows] = True
        return filled

    def find_baseline_only_rows(self) -> Mask:
        """Return the rows that supplied baseline values and are not visits of the trial."""
        baseline_only = self.is_untimed & self.is_untimed[self.is_source].any()
        first_sources = self.is_source & self.is_first
        if first_sources.any() and not self.has_action[first_sources].any():
            baseline_only |= self.is_first & ~self.has_action
        return baseline_only

    def find_answered_visits(self, features: list[str], attended: Mask) -> Mask:
        """Return the rows with a value of some feature, and of each that `attended` rows have."""
        has_any, has_routine = np.zeros_like(attended), np.ones_like(attended)
        for name in features:
            present = ~np.isnan(self.read_values(name))
            has_any |= present
            if present[attended].sum() >= _MIN_ROUTINE_PROPORTION * attended.sum():
                has_routine &= present
        return has_any & has_routine


def read_nonempty(visits: Visits, name: str, parse: ColumnParser = Table.numbers) -> Floats:
    """Return a field's value at each visit, and raise `InputError` if it has none."""
    values = visits.read_field(name, parse)
    if np.isnan(values).all():
        raise InputError(f"{visits.table.name}: {name!r} has no values. Remove it from the study.")
    return values


def get_field_name(feature: str, levels: Mapping[str, list[str]]) -> str:
    """Return `place` for the feature `place=home`, and any other feature's name."""
    field = feature.partition("=")[0].strip()
    return field if field in levels else feature


def format_indicator_name(field: str) -> str:
    """Return the name of the feature that is 1 where `field` is missing."""
    return f"missing({field})"


def build_missing_indicators(
    is_missing: Mapping[str, Mask], decision_rows: Integers
) -> dict[str, Mask]:
    """Return one named indicator for each distinct pattern of missing values at the decisions."""
    patterns: dict[bytes, str] = {}
    for field, mask in is_missing.items():
        patterns.setdefault(np.packbits(mask[decision_rows]).tobytes(), field)
    return {format_indicator_name(field): is_missing[field] for field in patterns.values()}
