"""Convert a feature log to `Histories`."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from traitmap.logs import FeatureLog, read_feature_log
from traitmap.simulators.histories import Histories
from traitmap.tables import Source


def read_histories(source: Source, **options: Any) -> Histories:
    """Read the columns person, episode, step and action, and one column for each feature.

    Args:
        source: A table, or a directory or glob with one file per person.
        options: Those of `traitmap.logs.read_feature_log`, such as `features` and `lagged`.

    Returns:
        The steps in time order, with the numbers of the excluded rows by reason.

    Raises:
        InputError: A column is missing, a cell is invalid, or the order of episodes is ambiguous.
    """
    return convert_feature_log(read_feature_log(source, **options))


def convert_feature_log(log: FeatureLog) -> Histories:
    """Return the decisions of `log` in the same order. People without one are omitted."""
    present, person = np.unique(log.person, return_inverse=True)
    timeline = {"person": person.astype(np.int32), "episode": log.episode, "step": log.step}
    action = pd.Categorical.from_codes(log.action, pd.Index(log.actions, dtype=str))
    return Histories(
        log=pd.DataFrame(timeline).join(log.features).assign(action=action),
        parameters=pd.DataFrame(index=pd.Index(log.people)[present]),
        left_out=log.excluded_rows,
        encoding=log.table.encoding,
        source=log,
    )
