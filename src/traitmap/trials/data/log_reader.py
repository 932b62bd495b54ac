"""Pair each action with the outcome and state that followed it, and classify every row."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from traitmap.errors import InputError
from traitmap.logs.exclusions import partition_rows
from traitmap.tables import Source, Table
from traitmap.trials.arrays import Floats, Integers, Mask, find_run_starts
from traitmap.trials.constants import HISTORY_PRIOR_COUNT, MIN_MISSING_COUNT, MIN_PERSON_COUNT
from traitmap.trials.data.actions import (
    find_action,
    find_allowed_actions,
    find_contrasts,
    find_control,
    index_action_sets,
    list_actions,
)
from traitmap.trials.data.features import (
    FeatureReader,
    build_missing_indicators,
    get_field_name,
    read_nonempty,
)
from traitmap.trials.data.layouts import read_visits
from traitmap.trials.data.outcomes import parse_outcome, resolve_outcomes
from traitmap.trials.data.propensities import (
    Assignment,
    read_logged_probabilities,
    resolve_propensities,
)
from traitmap.trials.data.schedule import Schedule, infer_schedule
from traitmap.trials.data.trial_log import Log
from traitmap.trials.data.visits import Visits
from traitmap.trials.data.weights import compute_weights
from traitmap.trials.decisions import Decisions
from traitmap.trials.reward import combine_outcomes
from traitmap.trials.study import MAX_FEATURE_COUNT, Study


def read_log(study: Study, source: Source | None = None) -> Log:
    """Read a trial's log as decisions.

    Args:
        study: The study that describes the log.
        source: A table to read instead of `study.log`.

    Returns:
        The decisions with their weights, and the status of every row.

    Raises:
        InputError: If the log is malformed, is too small, or contradicts its probability column.
    """
    source = study.log if source is None else source
    if source is None:
        raise InputError('The study names no log. Add one, as in log = "visits.csv".')
    # The source table is released here, before the weights' models allocate their arrays.
    log = _LogBuilder(read_visits(study, source)).build_log()
    propensity, assignment = resolve_propensities(log.decisions, study, log.actions, log.control)
    weight = compute_weights(log.decisions, study, propensity)
    decisions = replace(log.decisions, propensity=propensity, weight=weight)
    return replace(log, decisions=decisions, assignment=assignment)


@dataclass(frozen=True)
class _Randomizations:
    """The entries of a schedule at which an action was randomized, and their probabilities."""

    is_decision: Mask
    is_allowed: Mask
    propensity: Floats


class _LogBuilder:
    """Narrows a log's rows to visits, decisions and transitions, counting each exclusion."""

    def __init__(self, visits: Visits) -> None:
        self.visits, self.study = visits, visits.study
        self.actions = list_actions(visits)
        self.control = find_control(self.study, self.actions)
        self.action = visits.read_codes(self.study.action, self.actions)
        self.features = _expand_features(visits)
        self.reader = FeatureReader(visits, self.action)
        outcomes = self.study.outcomes
        self.reported = [
            read_nonempty(visits, name, partial(parse_outcome, outcome))
            for name, outcome in outcomes.items()
        ]
        self.needs_next_visit = any(
            outcome.reported == "next" for outcome in outcomes.values() if outcome.weight
        )
        self.is_available = np.ones(len(self.action), bool)
        if self.study.available:
            self.is_available = visits.read_field(self.study.available, Table.flags) == 1
        self.counts = {f"{kind} row": len(rows) for kind, rows in visits.table.left_out.items()}

    def build_log(self) -> Log:
        """Return the log, with unchecked propensities and unit weights."""
        visits, study, reader = self.visits, self.study, self.reader
        moderators, covariates = map(self._read_regressors, (study.moderators, study.covariates))
        allowed_flags = {
            find_action(name, self.actions, "allowed"): reader.read_values(flag, Table.flags) == 1
            for name, flag in study.allowed.items()
        }
        schedule = infer_schedule(visits, self._select_visits())
        randomized = self._select_randomizations(schedule, allowed_flags)
        is_decision = randomized.is_decision
        visit, dropped_out = schedule.order[is_decision], schedule.is_dropout[is_decision]
        next_visit = np.where(schedule.has_next, np.roll(schedule.order, -1), -1)[is_decision]
        outcomes = self._pair_outcomes(visit, next_visit)
        person, action = visits.person[visit], self.action[visit]
        study, range_notes = resolve_outcomes(study, outcomes)
        score = combine_outcomes(outcomes, study)
        status_counts = self._count_statuses(np.isnan(score), next_visit, dropped_out)
        _validate_sample_size(visits, person, score, status_counts)
        action_sets, action_set = index_action_sets(visits, randomized.is_allowed, action)
        history = _compute_history(person, score)
        # The features are by far the largest array, so they are kept only once the rest is done.
        feature_values, candidates, missing_counts = self._read_candidates(visit)
        decisions = Decisions(
            feature_values=feature_values,
            action_sets=action_sets,
            person=person,
            step=schedule.step[is_decision],
            visit=visit,
            next_visit=next_visit,
            action_set=action_set,
            action=action,
            score=score,
            dropped_out=dropped_out,
            history=history,
            propensity=randomized.propensity,
            weight=np.broadcast_to(1.0, len(visit)),
        )
        return Log(
            study=study,
            decisions=decisions,
            actions=self.actions,
            control=self.control,
            features=candidates,
            optional_fields=[
                field for field, count in missing_counts.items() if count >= MIN_MISSING_COUNT
            ],
            levels=visits.levels,
            outcomes=outcomes,
            moderators={name: values[visit] for name, values in moderators.items()},
            covariates={name: values[visit] for name, values in covariates.items()},
            contrasts=find_contrasts(study, self.actions, self.control),
            account=status_counts,
            notes=[schedule.note, *self._format_notes(missing_counts, action_sets), *range_notes],
            encoding=visits.table.encoding,
            assignment=Assignment("given", "The propensities were not checked."),
        )

    def _read_regressors(self, fields: list[str]) -> dict[str, Floats]:
        """Return the fields' values. A categorical field's first level is the reference."""
        return {
            name: self.reader.read_values(name)
            for field in fields
            for name in self.visits.expand_field(field, drop_first=True)
        }

    def _exclude_rows(self, reasons: dict[str, Mask]) -> Mask:
        """Count each row under its first reason, and return the mask of the remaining rows."""
        is_included, excluded = partition_rows(reasons)
        self.counts |= {reason: int(mask.sum()) for reason, mask in excluded.items()}
        return is_included

    def _select_visits(self) -> NDArray[np.intp]:
        """Return the visits that were attended and are valid."""
        visits, valid_column = self.visits, self.study.valid
        is_located = (visits.person >= 0) & ~np.isnan(visits.time)
        is_attended = (self.action >= 0) | ~np.isnan(self.reported).all(axis=0)
        is_answered = self.reader.find_answered_visits(self.features, is_attended & is_located)
        if visits.unit == "rows":
            is_attended |= ~self.is_available | is_answered
        reasons = {
            "baseline row": self.reader.find_baseline_only_rows(),
            "no person or time": ~is_located,
            "empty visit": ~is_attended,
        }
        if valid_column:
            reasons["not valid"] = visits.read_field(valid_column, Table.flags) != 1
        return np.flatnonzero(self._exclude_rows(reasons))

    def _select_randomizations(
        self, schedule: Schedule, allowed_flags: dict[int, Mask]
    ) -> _Randomizations:
        order, action = schedule.order, self.action
        is_decision = self._exclude_rows(
            {
                "planned end": schedule.is_planned_end & self.needs_next_visit,
                "unavailable": ~self.is_available[order],
                "no action": action[order] < 0,
            }
        )
        is_allowed = find_allowed_actions(
            self.visits, self.actions, action, order, is_decision, allowed_flags
        )
        rows = order[is_decision]
        propensity = read_logged_probabilities(self.visits, rows, action[rows] != self.control)
        if (propensity == 1).any():
            # An action that was certain says nothing about the alternatives that were allowed.
            has_alternative = is_allowed.sum(axis=0) > 1
            if self.study.treatment_probability is not None:
                has_alternative &= is_allowed[self.control]
            is_random = self._exclude_rows({"not randomized": (propensity == 1) & has_alternative})
            is_allowed, propensity = is_allowed[:, is_random], propensity[is_random]
            is_decision[is_decision] = is_random
        return _Randomizations(is_decision, is_allowed, propensity)

    def _pair_outcomes(self, visit: Integers, next_visit: Integers) -> Floats:
        """Return each decision's outcomes, from its own visit or the next."""
        return np.array(
            [
                values[visit]
                if outcome.reported == "same"
                else np.where(next_visit < 0, np.nan, values[next_visit])
                for values, outcome in zip(self.reported, self.study.outcomes.values(), strict=True)
            ]
        )

    def _count_statuses(
        self, lacks_score: Mask, next_visit: Integers, dropped_out: Mask
    ) -> dict[str, int]:
        """Classify the decisions, and return the nonzero count of every status."""
        is_transition = self._exclude_rows(
            {
                "dropout": lacks_score & dropped_out & self.needs_next_visit,
                "next visit skipped": lacks_score & (next_visit < 0) & self.needs_next_visit,
                "outcome missing": lacks_score,
                "outcome but no next state": next_visit < 0,
            }
        )
        counts = {"transition": int(is_transition.sum())} | self.counts
        return {status: count for status, count in counts.items() if count}

    def _read_candidates(self, visit: Integers) -> tuple[Floats, list[str], dict[str, int]]:
        """Return the candidates' values and names, and how many decisions lack each field."""
        features, row_type = self.features, (float, len(self.action))
        values = np.fromiter(map(self.reader.read_values, features), row_type, len(features))
        missing_counts, is_missing = {}, {}
        for feature, row in zip(features, values, strict=True):
            field, mask = get_field_name(feature, self.visits.levels), np.isnan(row)
            if count := int(mask[visit].sum()):
                missing_counts[field] = count
            if count >= MIN_MISSING_COUNT:
                is_missing[field] = mask
        if indicators := build_missing_indicators(is_missing, visit):
            values = np.vstack([values, *indicators.values()])
        return values, [*features, *indicators], missing_counts

    def _format_notes(self, missing_counts: dict[str, int], action_sets: Mask) -> list[str]:
        visits, notes = self.visits, self.visits.describe_people_table()
        if fields := self.reader.baseline_fields:
            notes.append(f"Baseline values apply to all visits: {', '.join(fields)}.")
        if missing_counts:
            counts = ", ".join(f"{field} ({count:,})" for field, count in missing_counts.items())
            notes.append(f"Decisions with a missing feature: {counts}.")
        if unused := [self.actions[index] for index in np.flatnonzero(~action_sets.any(axis=0))]:
            notes.append(f"Never given at a decision, and so excluded: {', '.join(unused)}.")
        if visits.unit == "visits":
            notes.append(f"The log's {len(visits.table):,} rows hold {len(self.action):,} visits.")
        return notes


def _expand_features(visits: Visits) -> list[str]:
    features = [name for feature in visits.study.features for name in visits.expand_field(feature)]
    if len(features) > MAX_FEATURE_COUNT:
        raise InputError(
            f"The study has {len(features)} features, counting each name in a column as one. "
            f"List at most {MAX_FEATURE_COUNT}."
        )
    return features


def _compute_history(person: Integers, score: Floats) -> Floats:
    """Return the shrunken mean of each person's earlier centered scores."""
    is_observed = ~np.isnan(score)
    first = np.maximum.accumulate(np.where(np.diff(person, prepend=-1), np.arange(len(person)), 0))

    def sum_earlier(values: Floats) -> Floats:
        sums = np.cumsum(values) - values
        return sums - sums[first]

    centered = np.nan_to_num(score - score[is_observed].mean())
    return sum_earlier(centered) / (sum_earlier(1.0 * is_observed) + HISTORY_PRIOR_COUNT)


def _validate_sample_size(
    visits: Visits, person: Integers, score: Floats, status_counts: dict[str, int]
) -> None:
    is_observed = ~np.isnan(score)
    if (person_count := len(find_run_starts(person[is_observed]))) < MIN_PERSON_COUNT:
        counts = ", ".join(f"{status}: {count:,}" for status, count in status_counts.items())
        raise InputError(
            f"{visits.table.name} has too few people with outcomes: {person_count}, where testing "
            f"on held-out people needs {MIN_PERSON_COUNT} ({counts}). If it should have more, "
            "check `person`, `time`, `max_gap` and `reported` in the study."
        )
    if np.ptp(score[is_observed]) == 0:
        raise InputError(
            f"{visits.table.name}: the outcome never varies, so no action can be judged."
        )
