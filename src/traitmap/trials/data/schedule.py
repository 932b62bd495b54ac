"""Sort visits, and distinguish a skipped visit, dropout and the planned end."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from traitmap.errors import InputError
from traitmap.logs.ordering import rank_episodes, sort_rows
from traitmap.tables import read_table
from traitmap.trials.arrays import Floats, Integers, Mask
from traitmap.trials.data.visits import Visits

_DEFAULT_MAX_GAP = 1.5  # In typical intervals between visits.
_MIN_CALENDAR_DAY = 3650  # Since 1970. A smaller time in days is a duration.


@dataclass(frozen=True)
class Schedule:
    """The attended visits, sorted by person and time, and what followed each.

    Attributes:
        order: The visits' indices. The other arrays follow this order.
        step: The number of earlier visits in the episode, including skipped ones.
        has_next: Whether the next entry is the person's next planned visit.
        is_planned_end: Whether no further visit was due.
        is_dropout: Whether the person missed all further visits.
        note: The assumptions, for the summary.
    """

    order: Integers
    step: Integers
    has_next: Mask
    is_planned_end: Mask
    is_dropout: Mask
    note: str


def infer_schedule(visits: Visits, rows: NDArray[np.intp]) -> Schedule:
    """Sort the visits at `rows`, and infer what the study leaves unsaid about their plan.

    Raises:
        InputError: If there is no visit, a visit repeats, or the order of episodes is ambiguous.
    """
    study = visits.study
    order, is_last = _sort_visits(visits, rows)
    time = visits.time[order]
    interval = _compute_intervals(time, is_last)
    typical = _estimate_typical_interval(interval[~is_last], is_in_days=visits.is_in_days)
    max_gap = study.max_gap or _DEFAULT_MAX_GAP * typical
    unit = " days" if visits.is_in_days else ""
    note = f"Visits more than {max_gap:.3g}{unit} apart are not paired (max_gap)."
    common = time[:0] if study.max_gap or study.times else _find_common_times(time, is_last.sum())
    if ((common_intervals := np.diff(common)) > max_gap).any():
        # Weeks 0, 1, 3, 6 and 12 are a plan, while 1, 2, 4 and 5 lack a visit.
        if np.mean(common_intervals > _DEFAULT_MAX_GAP * common_intervals.min()) > 0.5:
            time, typical, max_gap = np.searchsorted(common, time).astype(float), 1.0, 1.0
            interval = _compute_intervals(time, is_last)
            note = f"The log's {len(common)} uneven times are taken to be the planned visits."
        else:
            note += " Nobody was seen in such a gap. If it was planned, raise max_gap."
    has_next = interval <= max_gap * (1 + 1e-9)
    increment = np.where(has_next | is_last, 1, np.maximum(2, np.rint(interval / typical)))
    elapsed = np.cumsum(increment) - increment
    step = elapsed - np.maximum.accumulate(np.where(np.roll(is_last, 1), elapsed, 0))
    planned_count = study.visits or (0 if study.episode else _find_common_length(step[is_last] + 1))
    # Someone whose next visit would fall after the log's end has not dropped out.
    is_finished = (step + 1 >= planned_count) | (time + typical / 2 > time.max())
    if not study.visits:
        inferred = f"{planned_count:,} visits seem to be planned"
        note += f" {inferred if planned_count else 'No end counts as dropout'}"
        note += " (set visits to say how many were)."
    step = np.minimum(step, 2**30).astype(np.int32)
    return Schedule(order, step, has_next, is_last & is_finished, is_last & ~is_finished, note)


def _sort_visits(visits: Visits, rows: NDArray[np.intp]) -> tuple[Integers, Mask]:
    """Return `rows` sorted by person, episode and time, and whether each ends its episode."""
    if not len(rows):
        raise InputError(f"{visits.table.name} has no visit with a person, a time and an action.")
    sequence = visits.person[rows].astype(np.int64)
    if visits.study.episode:
        ranks = _rank_episodes(visits, visits.study.episode, rows)
        sequence = pd.factorize(sequence * (int(ranks.max()) + 1) + ranks, sort=True)[0]
    order, sort_key = sort_rows(sequence, pd.factorize(visits.time[rows], sort=True)[0])
    if not np.diff(sort_key[order]).all():  # Only in the long layout, whose visits are its rows.
        remedy = "name an `episode` column if time restarts"
        visits.table.take(rows).refuse_repeats(sort_key, "person and time", remedy)
    return rows[order].astype(np.int32), np.diff(sequence[order], append=-1) != 0


def _rank_episodes(visits: Visits, column: str, rows: Integers) -> Integers:
    """Rank the episodes of `rows` chronologically, so that no history holds a later outcome."""
    labels = visits.read_labels(column)
    episode = visits.read_codes(column, labels)[rows]
    person, time = visits.person[rows], visits.time[rows]
    if visits.is_in_days and time.min() > _MIN_CALENDAR_DAY:
        first_time = pd.Series(time).groupby([person, episode]).transform("min")
        return np.unique(np.column_stack([first_time, episode]), axis=0, return_inverse=True)[1]
    ranks, is_named = np.zeros(len(rows), np.int64), episode >= 0
    if not is_named.any():
        return ranks
    frame = pd.DataFrame({"episode": pd.Categorical.from_codes(episode[is_named], labels)})
    step = np.unique(time[is_named], return_inverse=True)[1].astype(np.int32)
    try:
        table = read_table(frame, ["episode"])
        ranks[is_named] = 1 + rank_episodes(
            table, "episode", person[is_named], step, require_order=True
        )
    except InputError as error:
        raise InputError(
            f"{visits.table.name}: neither the names in {column!r} nor the order of the rows gives "
            "the order of the episodes. Number the episodes, or sort the rows by time."
        ) from error
    return ranks


def _compute_intervals(time: Floats, is_last: Mask) -> Floats:
    return np.where(is_last, np.nan, np.diff(time, append=0))


def _find_common_times(time: Floats, person_count: int) -> Floats:
    """Return the distinct times if each is common, as on one fixed schedule. Otherwise none."""
    times, counts = np.unique(time, return_counts=True)
    return times if _is_common(counts, person_count).all() else times[:0]


def _is_common(counts: Integers, person_count: int) -> Mask:
    return counts >= max(3, person_count / 20)


def _find_common_length(lengths: Integers) -> int:
    """Return the longest follow-up that is common, or 0."""
    values, counts = np.unique(lengths, return_counts=True)
    is_long = values >= np.quantile(lengths, 0.75, method="lower")
    return int(values[is_long & _is_common(counts, len(lengths))].max(initial=0))


def _estimate_typical_interval(intervals: Floats, *, is_in_days: bool) -> float:
    is_numbered = not is_in_days and bool((intervals == np.rint(intervals)).all())
    if not len(intervals) or (is_numbered and (intervals == 1).mean() >= 0.05):
        return 1.0
    return float(np.quantile(intervals, 0.5, method="lower"))
