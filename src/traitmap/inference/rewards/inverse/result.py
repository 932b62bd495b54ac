"""The result of `irl`, and its text and JSON."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from traitmap.errors import InputError, format_unknown_name
from traitmap.inference.rewards.constants import (
    CONSTANT_TOLERANCE,
    DETERMINISTIC_LOG_LIKELIHOOD,
    INTERVAL_QUANTILE,
)
from traitmap.inference.rewards.features import Features
from traitmap.inference.rewards.inverse import formatting
from traitmap.inference.rewards.inverse.likelihood import constrain_traits
from traitmap.inference.rewards.inverse.scoring import RewardScores
from traitmap.inference.rewards.inverse.uncertainty import RewardUncertainty
from traitmap.inference.rewards.inverse.visitation import Visitation
from traitmap.logs.baselines import format_baselines, format_held_out_loss, get_baseline_losses
from traitmap.parameters import validate_array
from traitmap.results import Overview, Result, ResultWarning
from traitmap.storage import FilePath, check_not_input
from traitmap.tables import serialize_exclusions
from traitmap.worlds.formatting import build_glossary, format_names
from traitmap.worlds.world import Floats, World

_INTERVAL_Z_SCORE = ndtri(INTERVAL_QUANTILE)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class RewardFit(Result):
    """The result of `irl`."""

    source: World
    """The first world as it was given, with its own rewards."""
    method: str
    features: Features
    worlds: dict[str, World]
    """Each world with the estimated rewards, the traits they assume, and reward draws."""
    episodes: float
    decisions: float
    prior_scale: float
    """The scale of the prior on the rewards, as given or as selected."""
    log_likelihood: float
    """Per decision. MaxEnt's is of each action together with its outcome."""
    log_loss: float
    """The mean negative log probability of the fitted actions."""
    held_out_log_loss: float | None
    """The same for the held-out actions, if there are any."""
    left_out: dict[str, np.ndarray]
    encoding: str | None
    notes: list[str]
    """Summary lines on how the log was read."""
    unused_columns: list[str]
    """The log's columns that set or shift a trait or parameter, which this fit cannot follow."""
    models: pd.DataFrame | None
    """For a bias-aware fit, each model of discounting with its held-out log-likelihood."""
    _weights: Floats  # In units of noise.
    _unit: Floats | float  # The factor from `_weights` to the user's units.
    _unconstrained_traits: dict[str, float]
    _observations: Floats
    _uncertainty: RewardUncertainty | None  # None without diagnostics, or past their limits.
    _visitation: Visitation
    _baselines: pd.DataFrame
    _world_scores: dict[str, RewardScores]

    @cached_property
    def estimate(self) -> pd.Series:
        """Each unknown reward, or each feature's weight."""
        return pd.Series(self._weights * self._unit, self.features.labels, name="estimate")

    @cached_property
    def rewards(self) -> pd.DataFrame:
        """Each estimate, with the standard error and 90% interval of its visible part.

        The error is infinite where this log does not determine the reward.
        """
        errors = proportions = np.full(len(self.features), np.nan)
        if uncertainty := self._uncertainty:
            proportions = (uncertainty.null_space**2).sum(axis=1).round(12)
            errors = np.where(proportions == 1, np.nan, uncertainty.errors * self._unit)
        return self.estimate.to_frame().assign(
            standard_error=errors,
            invisible_share=proportions,
            low=self.estimate - _INTERVAL_Z_SCORE * errors,
            high=self.estimate + _INTERVAL_Z_SCORE * errors,
            observations=self._observations,
        )

    def estimate_contrast(self, coefficients: Mapping[Hashable, float] | pd.Series) -> pd.Series:
        """Estimate a weighted sum of the rewards, such as the difference between two.

        Args:
            coefficients: The coefficient of each label of `estimate`. An omitted one is 0.

        Returns:
            The `estimate`, its `standard_error`, and the 90% interval from `low` to `high`. The
            error is infinite if an invisible change alters the sum, or the log does not determine
            it. It is NaN if the fit has no standard errors.

        Raises:
            InputError: If a label is unknown, or a coefficient is not a finite number.
        """
        labels, given = list(self.features.labels), dict(coefficients)
        for label in given.keys() - set(labels):
            raise InputError(format_unknown_name("reward", str(label), list(map(str, labels))))
        values = validate_array("Each coefficient", [given.get(label, 0) for label in labels])
        contrast, error = values * self._unit, np.nan
        if uncertainty := self._uncertainty:
            invisible_norm = np.linalg.norm(contrast @ uncertainty.null_space)
            is_visible = invisible_norm <= CONSTANT_TOLERANCE * np.linalg.norm(contrast)
            error = uncertainty.compute_errors(contrast[None])[0] if is_visible else np.inf
        estimate = contrast @ self._weights
        low, high = estimate + np.array([-1, 1]) * _INTERVAL_Z_SCORE * error
        return pd.Series({"estimate": estimate, "standard_error": error, "low": low, "high": high})

    @property
    def visits(self) -> pd.Series:
        """The fitted decisions in each state, or the expected arrivals in a terminal state."""
        return self._visitation.visits

    @property
    def baselines(self) -> dict[str, float]:
        """Each baseline's log loss: on the held-out choices if any, else leave-one-out."""
        return get_baseline_losses(self._baselines)

    @cached_property
    def traits(self) -> pd.DataFrame:
        """Each fitted trait, with the bounds of its 90% interval."""
        names, center = list(self._unconstrained_traits), [*self._unconstrained_traits.values()]
        errors = self._uncertainty.trait_errors if self._uncertainty else np.nan
        ends = [
            [*constrain_traits(names, np.add(center, z_score * errors)).values()]
            for z_score in (-_INTERVAL_Z_SCORE, _INTERVAL_Z_SCORE)
        ]
        low, high = np.sort(ends, axis=0)
        columns = {
            "estimate": [self.world.traits[name] for name in names],
            "low": low,
            "high": high,
        }
        return pd.DataFrame(columns, pd.Index(names, name="trait"))

    @cached_property
    def invisible(self) -> pd.DataFrame | None:
        """The changes that no log made at these traits could show, one in each column."""
        uncertainty = self._uncertainty
        return self.features.tabulate_basis(uncertainty.null_space) if uncertainty else None

    @property
    def world(self) -> World:
        """The first of `worlds`."""
        return next(iter(self.worlds.values()))

    @property
    def scores(self) -> dict[str, float]:
        """The mean distance from the given worlds' own rewards, if they have any."""
        rows = [(score.starc, score.returns.regret) for score in self._world_scores.values()]
        if not rows:
            return {}
        return dict(zip(("starc", "regret"), np.mean(rows, axis=0).tolist(), strict=True))

    @property
    def warnings(self) -> tuple[ResultWarning, ...]:
        """The reasons to distrust the estimates or their errors."""
        warnings = formatting.list_visitation_warnings(self._visitation, len(self.worlds))
        log_loss = self.log_loss if self.held_out_log_loss is None else self.held_out_log_loss
        warnings += formatting.list_baseline_warnings(self.baselines, log_loss)
        if self.log_likelihood > DETERMINISTIC_LOG_LIKELIHOOD:
            message = (
                "The actions hardly vary, so they show which are better but not by how much. Do "
                "not rely on the sizes of these rewards, or on a fitted bias."
            )
            values: dict[str, Any] = {"log_likelihood": self.log_likelihood}
            warnings.append(ResultWarning("nearly_deterministic", message, values))
        if self.unused_columns:
            message = (
                f"Not used: the log's columns {', '.join(self.unused_columns)}. All rows are taken "
                "to share their traits and rewards. If they do not, fit each condition separately."
            )
            values = {"columns": self.unused_columns}
            warnings.append(ResultWarning("unused_columns", message, values))
        if self.models is not None and (failures := int((~self.models["converged"]).sum())):
            message = "Some candidate models did not converge, so their scores are uncertain."
            warnings.append(ResultWarning("candidates_not_converged", message, {"count": failures}))
        if self._uncertainty is None:
            message = (
                "The fit is past the limit for standard errors, or `diagnostics` is off, so its "
                "map cannot mark what the data leave open. With fewer features, it can."
            )
            values = {"unknowns": len(self.features)}
            warnings.append(ResultWarning("no_standard_errors", message, values))
        return tuple(warnings)

    def save(self, path: FilePath, world: str | None = None) -> None:
        """Write a fitted world as a .nc file, which every command accepts as a world.

        Args:
            path: The file to write.
            world: A key of `worlds`. By default, the first.

        Raises:
            InputError: If `world` is unknown, or `path` is an input file or cannot be written.
        """
        if world is not None and world not in self.worlds:
            raise InputError(format_unknown_name("world", world, self.worlds))
        check_not_input(self, path)
        (self.world if world is None else self.worlds[world]).save(path)

    def _format_summary(self) -> str:
        world, names = self.world, list(self.worlds)
        title = self.source.name if len(names) == 1 else format_names(names)
        lines = [
            f"{title}: {self.features.format_description()}, by {formatting.METHODS[self.method]}.",
            *formatting.format_rewards(self.rewards, self._weights, self._nullity),
            f"From {self.decisions:,.0f} decisions in {self.episodes:,.0f} episodes. "
            f"Log-likelihood per decision: {self.log_likelihood:.4f}.",
            *self._format_facts(),
            world.format_assumptions(),
        ]
        return "\n".join(lines)

    def _build_overview(self) -> Overview:
        world = self.world
        answer = formatting.format_answer(self.rewards, self._weights, self._nullity)
        glossary = build_glossary(world) | formatting.GLOSSARY
        return Overview(answer, [*self._format_facts(), *world.notes], glossary)

    def _format_facts(self) -> list[str]:
        held_out = format_held_out_loss({"held_out_log_loss": self.held_out_log_loss})
        return [
            *formatting.format_bias(self.models, self.traits, self.world.agent_name),
            f"Log loss of the choices (lower is better): {self.log_loss:.4f}{held_out}",
            *format_baselines(self._baselines),
            *formatting.format_scores(self.scores, self._world_scores, self.visits),
            *self.notes,
            *self.features.format_table_report(),
        ]

    def _build_dict(self) -> dict[str, Any]:
        world = self.world
        return {
            "method": self.method,
            "decisions": self.decisions,
            "episodes": self.episodes,
            "prior_scale": self.prior_scale,
            "log_likelihood": self.log_likelihood,
            "log_loss": self.log_loss,
            "held_out_log_loss": self.held_out_log_loss,
            "baselines": self.baselines,
            "worlds": list(self.worlds),
            "rewards": self.rewards.reset_index().to_dict("records"),
            "nullity": self._nullity,
            "visits": self.visits.to_dict(),
            "traits": self.traits.to_dict("index"),
            "fitted_at": {**world.traits, "agent": world.agent, "horizon": world.horizon},
            "models": None if self.models is None else self.models.to_dict("records"),
            "left_out": {reason: len(rows) for reason, rows in self.left_out.items()},
            **serialize_exclusions(self.left_out, self.encoding),
            "feature_table": dict(self.features.table_report) or None,
            "notes": self.notes,
            "unused_columns": self.unused_columns,
            **self.scores,
            "returns": {name: x.returns._asdict() for name, x in self._world_scores.items()},
        }

    @property
    def _nullity(self) -> int | None:
        return self._uncertainty.null_space.shape[1] if self._uncertainty else None
