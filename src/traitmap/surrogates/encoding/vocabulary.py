"""Encode a simulator's states, actions and parameters as a network's inputs and targets."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from pydantic import BaseModel, Field

from traitmap.errors import InputError, format_unknown_name
from traitmap.logs.feature_columns import BLANK_LABEL, LAG_PREFIX, find_availability_columns
from traitmap.logs.feature_log import build_action_masks
from traitmap.simulators import Histories
from traitmap.surrogates.constants import POSTERIOR_BIN_COUNT

MAX_LABEL_COUNT = 4096
MAX_KNOT_COUNT = 16
_QUANTILES_PER_BIN = 8
_MAX_KNOT_SAMPLE_SIZE = 200_000


class Feature(BaseModel, frozen=True):
    """One entry of a state: categorical with `labels`, or numeric with quantiles as `knots`."""

    name: str
    labels: list[str] = []
    knots: list[float] = []

    @classmethod
    def from_column(cls, column: pd.Series) -> Feature:
        name = str(column.name)
        if pd.api.types.is_numeric_dtype(column):
            sample = np.random.default_rng(0).choice(
                column, min(len(column), _MAX_KNOT_SAMPLE_SIZE), replace=False
            )
            return cls(
                name=name,
                knots=sorted(set(_compute_quantiles(sample, MAX_KNOT_COUNT, MAX_KNOT_COUNT))),
            )
        labels = list(column.astype("category").cat.categories)
        if len(labels) > MAX_LABEL_COUNT:
            raise InputError(
                f"The feature {name!r} has {len(labels):,} different names, over the limit of "
                f"{MAX_LABEL_COUNT:,}. Describe states by several features, or by numbers."
            )
        return cls(name=name, labels=labels)

    @cached_property
    def _codes(self) -> dict[str, int]:
        return {label: code for code, label in enumerate(self.labels)}

    def encode_value(self, value: Any) -> float:
        if self.labels:
            if str(value) not in self._codes:
                raise InputError(format_unknown_name(self.name, value, self.labels))
            return self._codes[str(value)]
        try:
            if math.isfinite(value):
                return value
        except TypeError:
            pass
        raise InputError(f"{self.name} is {value!r}. Give a finite number.")

    def encode_column(self, column: pd.Series) -> np.ndarray:
        if self.labels:
            return _encode_names(column, self.labels, self.name)
        if not pd.api.types.is_numeric_dtype(column):
            raise InputError(f"{self.name} holds text, and the model expects numbers.")
        return column.to_numpy(np.float32)


class Parameter(BaseModel, frozen=True):
    """A simulator's parameter. A posterior is a distribution over bins of `prior_quantiles`."""

    name: str
    prior_quantiles: list[float] = Field(min_length=1)

    @classmethod
    def from_column(cls, column: pd.Series) -> Parameter:
        values = _compute_quantiles(
            column.dropna().to_numpy(),
            POSTERIOR_BIN_COUNT * _QUANTILES_PER_BIN,
            POSTERIOR_BIN_COUNT,
        )
        return cls(name=str(column.name), prior_quantiles=values)

    @cached_property
    def bin_edges(self) -> np.ndarray:
        """The lowest value of each bin."""
        return np.unique(
            self.prior_quantiles[:: math.ceil(len(self.prior_quantiles) / POSTERIOR_BIN_COUNT)]
        )

    def find_bins(self, values: np.ndarray) -> np.ndarray:
        """Return the bin of each value, or -1 where it is unknown."""
        return np.where(
            np.isnan(values), -1, np.searchsorted(self.bin_edges[1:], values, side="right")
        )

    def draw_values(self, bins: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return a draw from the prior within each of `bins`."""
        offsets = np.append(
            np.searchsorted(self.prior_quantiles, self.bin_edges), len(self.prior_quantiles)
        )
        return np.array(self.prior_quantiles)[rng.integers(offsets[bins], offsets[bins + 1])]


class Vocabulary(BaseModel, frozen=True):
    """The actions, state features and parameters of a model."""

    actions: list[str] = Field(min_length=1)
    features: list[Feature] = Field(min_length=1)
    step: Feature
    parameters: list[Parameter]
    # The actions of each state whose actions are known. A terminal state has none.
    available_actions: dict[str, list[str]] = {}
    # Whether `available_actions` are those that a log's people took. New data may contradict it.
    is_availability_inferred: bool = False
    # Columns known only after the action, whose previous values are features.
    lagged_columns: list[str] = []

    @classmethod
    def from_histories(
        cls, histories: Histories, available_actions: Mapping[str, Sequence[str]] | None = None
    ) -> Vocabulary:
        """Return the vocabulary of training data. Constant parameters are omitted."""
        log, is_varying = histories.log, histories.parameters.nunique() > 1
        return cls(
            actions=list(log["action"].astype("category").cat.categories),
            features=[Feature.from_column(column) for _, column in histories.states.items()],
            step=Feature.from_column(log["step"]),
            parameters=[
                Parameter.from_column(histories.parameters[name])
                for name in is_varying.index[is_varying]
            ],
            available_actions={
                state: list(names) for state, names in (available_actions or {}).items()
            },
            lagged_columns=histories.source.lagged_columns if histories.source else [],
        )

    @cached_property
    def feature_names(self) -> list[str]:
        return [feature.name for feature in self.features]

    @cached_property
    def lagged_features(self) -> list[str]:
        return [LAG_PREFIX + column for column in self.lagged_columns]

    @cached_property
    def _availability_indices(self) -> Mapping[int, int]:
        indices = find_availability_columns(self.feature_names, self.actions)
        return {action: i for action, i in indices.items() if not self.features[i].labels}

    @property
    def declared_actions(self) -> dict[str, list[str]]:
        """The part of `available_actions` that new data must obey."""
        return {
            state: names
            for state, names in self.available_actions.items()
            if not (names and self.is_availability_inferred)
        }

    @property
    def labels(self) -> dict[str, list[str]]:
        """The labels of each feature. A numeric feature has none."""
        return {feature.name: feature.labels for feature in self.features}

    def get_action_mask(self, states: np.ndarray) -> np.ndarray:
        """Return whether each action is available in one encoded state, or in each of several."""
        mask = np.ones((*states.shape[:-1], len(self.actions)), bool)
        if self.available_actions:
            mask &= self._action_masks[states[..., self.feature_names.index("state")].astype(int)]
        for action, index in self._availability_indices.items():
            mask[..., action] = states[..., index] != 0
        return mask

    def mask_unavailable(self, probabilities: np.ndarray, states: np.ndarray) -> np.ndarray:
        """Return `probabilities` conditional on the actions available in the encoded `states`."""
        if not (self.available_actions or self._availability_indices):
            return probabilities
        mask = self.get_action_mask(states)
        if not mask.any(axis=-1).all():
            raise InputError(
                "These users act in a state that is terminal in the model, or that has no "
                "available action. Correct the state, or retrain the model on them."
            )
        masked = probabilities.clip(min=np.finfo(np.float32).tiny) * mask
        return masked / masked.sum(axis=-1, keepdims=True)

    def validate_decision(self, state: np.ndarray, action_index: int | None = None) -> None:
        """Raise `InputError` if the encoded `state` is terminal, or lacks the given action."""
        if not self.available_actions:
            return
        name = self.labels["state"][int(state[self.feature_names.index("state")])]
        available = self.declared_actions.get(name, self.actions)
        if not available:
            raise InputError(
                f"The state {name!r} is terminal, so no action follows. Call new_episode() and "
                "give the next episode's first state."
            )
        if action_index is not None and self.actions[action_index] not in available:
            raise InputError(
                f"The action {self.actions[action_index]!r} is not available in {name!r}. "
                f"Choose from: {', '.join(available)}."
            )

    @cached_property
    def _action_masks(self) -> np.ndarray:
        return build_action_masks(self.labels["state"], self.actions, self.available_actions)

    def encode_action(self, action: str) -> int:
        if action not in self.actions:
            raise InputError(format_unknown_name("action", action, self.actions))
        return self.actions.index(action)

    def encode_actions(self, actions: pd.Series) -> np.ndarray:
        return _encode_names(actions, self.actions, "action")

    def encode_outcomes(self, outcomes: Mapping[str, Any]) -> list[float]:
        """Encode the values of `lagged_columns`. An omitted one is blank."""
        if unknown := [name for name in outcomes if name not in self.lagged_columns]:
            raise InputError(format_unknown_name("outcome", unknown[0], self.lagged_columns))
        features = self.features[len(self.features) - len(self.lagged_columns) :]
        return [
            feature.encode_value(outcomes.get(column, BLANK_LABEL if feature.labels else 0))
            for column, feature in zip(self.lagged_columns, features, strict=True)
        ]

    def encode_state(self, state: Any, outcome_codes: Sequence[float] = ()) -> np.ndarray:
        """Encode one state: a single value, a sequence, or a mapping by feature.

        `outcome_codes` come from `encode_outcomes`, and supply the lagged features.
        """
        features = self.features[: len(self.features) - len(outcome_codes)]
        names = self.feature_names[: len(features)]
        if isinstance(state, Mapping | pd.Series):
            _validate_feature_names(names, list(state.keys()))
            state = [state[name] for name in names]
        elif not isinstance(state, list | tuple):
            state = np.ravel(state).tolist()
        if len(state) != len(features):
            raise InputError(
                f"This state has {len(state)} entries, and the model expects {len(features)}: "
                f"{', '.join(names) or 'give {}'}."
            )
        codes = [feature.encode_value(v) for feature, v in zip(features, state, strict=True)]
        return np.array([*codes, *outcome_codes], np.float32)

    def encode_states(self, states: pd.DataFrame) -> np.ndarray:
        _validate_feature_names(self.feature_names, list(states.columns))
        columns = [feature.encode_column(states[feature.name]) for feature in self.features]
        return np.stack(columns, axis=1, dtype=np.float32)


def _validate_feature_names(required: Sequence[str], provided: Sequence[Any]) -> None:
    if missing := [name for name in required if name not in provided]:
        raise InputError(
            f"The model needs {', '.join(missing)} in each state, and was given "
            f"{', '.join(map(str, provided))}. Use a model trained on these states."
        )


def _compute_quantiles(sample: np.ndarray, count: int, max_distinct_count: int) -> list[float]:
    """Return the distinct values up to `max_distinct_count`, or else `count` quantiles."""
    sample = sample.astype(float)
    if len(distinct := np.unique(sample)) <= max_distinct_count:
        return distinct.tolist()
    return np.quantile(sample, (np.arange(count) + 0.5) / count, method="inverted_cdf").tolist()


def _encode_names(column: pd.Series, names: list[str], kind: str) -> np.ndarray:
    """Return the index in `names` of each value, or -1 for a missing value."""
    categorical = column.astype("category").cat.remove_unused_categories().cat
    indices = pd.Index(names).get_indexer(categorical.categories)
    if (indices < 0).any():
        raise InputError(format_unknown_name(kind, categorical.categories[indices.argmin()], names))
    return np.append(indices, -1).astype(np.int32)[categorical.codes]
