"""A fit with covariates as the prior: a person's covariates reweight the coach's draws."""

from __future__ import annotations

import json
from collections.abc import Mapping
from functools import lru_cache
from numbers import Real
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np

import traitmap as tm
from traitmap.coaching.records import Features
from traitmap.errors import InputError, format_unknown_name
from traitmap.planning import Population
from traitmap.tables import is_missing, normalize_name
from traitmap.worlds.world import Floats

if TYPE_CHECKING:
    from traitmap.inference.traits.population_model import PopulationModel

_WEIGHT_CACHE_SIZE = 4096


def load_covariate_prior(source: Any) -> dict[str, Any] | None:
    """Return the model of a fit or a fit's file as JSON, or None unless it has covariates."""
    if isinstance(source, str | PathLike) and str(source).lower().endswith(".nc"):
        source = tm.Fit.load(source)
    model = getattr(source, "model", None)
    if model is None or not getattr(model, "covariate_names", None):
        return None
    return json.loads(tm.storage.to_json(model.without_worlds().to_dict()))


class CovariatePrior:
    """Weights the draws of `prior` by p(draw | covariates) / p(draw).

    Args:
        content: The result of `load_covariate_prior`.
        prior: Draws from the same fit.
    """

    def __init__(self, content: Mapping[str, Any] | None, prior: Population) -> None:
        self._prior, self._model = prior, None if content is None else _decode_model(content)
        self._names = {normalize_name(x): x for x in getattr(self._model, "covariate_names", ())}
        self._get_ratios = lru_cache(_WEIGHT_CACHE_SIZE)(self._compute_ratios)

    def validate_covariates(self, values: Mapping[str, Any]) -> Features:
        """Return the covariates that have a value, by their names in the fit."""
        if values and not self._names:
            raise InputError(
                "This coach has no covariates, so it takes no `features`. Omit them, or give a fit "
                "with covariates as `population`."
            )
        covariates: Features = {}
        for key, value in values.items():
            if (name := self._names.get(normalize_name(str(key)))) is None:
                raise InputError(format_unknown_name("covariate", key, self._names.values()))
            if value is None or is_missing(str(value)):
                continue
            if not isinstance(value, str | Real | np.bool_):
                raise InputError(f"The covariate {name} must be a number or text, not {value!r}.")
            covariates[name] = value if isinstance(value, str) else float(value)
        self.compute_ratios(covariates)
        return covariates

    def compute_ratios(self, covariates: Features) -> Floats | None:
        """Return each draw's ratio, with a prior mean of 1, or None if there are no covariates."""
        return self._get_ratios(tuple(sorted(covariates.items()))) if covariates else None

    def _compute_ratios(self, covariates: tuple[tuple[str, float | str], ...]) -> Floats:
        assert self._model is not None
        log_ratios = self._model.compute_log_weights(self._prior.draws, dict(covariates))
        ratios = np.exp(log_ratios - log_ratios.max())
        return ratios / (ratios @ self._prior.weights)


def _decode_model(content: Mapping[str, Any]) -> PopulationModel:
    # Imported here, since the inference package would slow down the start of every coach.
    from traitmap.inference.traits.population_model import PopulationModel

    return PopulationModel.from_dict(content)
