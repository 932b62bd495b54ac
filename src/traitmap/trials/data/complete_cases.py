"""The published method's view of a log: only the visits that have every feature."""

from dataclasses import replace

import numpy as np

from traitmap.errors import InputError
from traitmap.trials.constants import MIN_PERSON_COUNT
from traitmap.trials.data.features import format_indicator_name
from traitmap.trials.data.trial_log import Log


def select_complete_cases(log: Log) -> Log:
    """Return `log` without missing indicators, and without the visits that lack a feature."""
    is_complete = np.isnan(log.decisions.feature_values).sum(axis=0) == 0
    if is_complete.all():
        return log
    indicators = set(map(format_indicator_name, log.optional_fields))
    features = [name for name in log.features if name not in indicators]
    decisions, is_kept = log.decisions, is_complete[log.decisions.visit]
    has_score = ~np.isnan(decisions.score)
    if len(np.unique(decisions.person[is_kept & has_score])) < MIN_PERSON_COUNT:
        raise InputError(
            f"The published method needs at least {MIN_PERSON_COUNT} people with every feature. "
            "Use the default method, which keeps decisions that lack a feature."
        )
    next_visit = np.where(is_complete[decisions.next_visit], decisions.next_visit, -1)
    values = decisions.feature_values[: len(features)]
    decisions = replace(decisions, feature_values=values, next_visit=next_visit).select_rows(
        is_kept
    )
    counts = log.account | {
        "transition": int(decisions.is_transition.sum()),
        "outcome but no next state": int((is_kept & has_score & (next_visit < 0)).sum()),
        "feature missing": int((~is_kept & has_score).sum()),
    }
    note = (
        f"As published, the policy and its gain exclude {(~is_kept).sum():,} decisions that lack a "
        "feature, and hold only for people who answer all. The effects use every decision."
    )
    return replace(
        log,
        decisions=decisions,
        features=features,
        optional_fields=[],
        outcomes=log.outcomes[:, is_kept],
        moderators={},
        covariates={},
        account={status: count for status, count in counts.items() if count},
        notes=[*log.notes, *([] if is_kept.all() else [note])],
    )
