"""The result of a design."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from traitmap.agents import get_agent
from traitmap.inference.traits.study_design.simulation import (
    STRATEGIES,
    ChannelBasis,
    StudySimulator,
)
from traitmap.inference.traits.study_design.tasks import add_minimum_lapse
from traitmap.inference.traits.world_sets import WorldSet, get_first_world
from traitmap.logs import read_behavior_log
from traitmap.results import Overview, Result, ResultWarning
from traitmap.tables import Source
from traitmap.worlds.formatting import build_glossary, format_series, format_trait

NOISE_FREE_WARNING_CODE = "noise_not_specified"
_MAX_PRINTED_VARIANTS = 5
_STRATEGY_DESCRIPTIONS = {
    "adaptive": "each task chosen from the person's choices so far",
    "fixed": "one schedule for everyone",
    "random": "random variants",
}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Design(Result):
    """How much each variant of a task reveals, and how many episodes a study needs.

    Attributes:
        task: The title of the task.
        variants: The settings of each variant, the most informative first.
        bits: The mutual information between one episode of each variant and the traits.
        decisions: The mean length of an episode of each variant.
        precision: The target root mean square error of each trait.
        errors: By strategy and episode count, the root mean square error of each trait.
        schedule: The variant of each episode, if everyone is to get the same.
        first_task: The best variant for a person without a log.
        assumed: The assumptions and notes.
        warnings: Those of the population, and that on an unspecified rationality.
    """

    task: str
    variants: list[dict[str, Any]]
    bits: np.ndarray
    decisions: np.ndarray
    precision: dict[str, float]
    errors: pd.DataFrame
    schedule: list[dict[str, Any]]
    first_task: dict[str, Any]
    assumed: str
    warnings: tuple[ResultWarning, ...] = ()
    _worlds: WorldSet
    _simulator: StudySimulator
    _channels: ChannelBasis

    @property
    def ranking(self) -> pd.DataFrame:
        """The variants as a table."""
        return pd.DataFrame(self.variants).assign(bits=self.bits, decisions=self.decisions)

    @property
    def episodes_needed(self) -> dict[str, int | None]:
        """By strategy, the episode count that reaches `precision`, or None if none does."""
        reached = (self.errors <= pd.Series(self.precision)).all(axis=1)
        return {s: int(reached[s].idxmax()) if reached[s].any() else None for s in STRATEGIES}

    def next_task(self, log: Source | None = None) -> dict[str, Any]:
        """Select the variant that is expected to reduce one person's squared error most.

        Args:
            log: Their log so far, with a column for each varied setting except `start`.

        Returns:
            The settings of the variant.

        Raises:
            InputError: If `log` is invalid, lacks such a column, or has several people.
        """
        if log is None:
            return dict(self.first_task)
        from traitmap.inference.traits.population_model import condition_population

        varied = [name for name in self.variants[0] if name not in ("start", "world")]
        decisions = read_behavior_log(self._worlds, log, extra_columns=varied)
        world, prior = get_first_world(self._worlds), self._simulator.population
        prior = prior.replace_draws(add_minimum_lapse(world, prior.draws))
        posterior = condition_population(prior, get_agent(world.agent), decisions)
        return dict(self.variants[self._simulator.select_task(self._channels, posterior.weights)])

    def _build_overview(self) -> Overview:
        has_variants = len(self.variants) > 1
        traits = format_series([format_trait(name) for name in self.precision])
        count = self.episodes_needed["fixed"]
        if count is None:
            errors = _format_errors(self.errors.loc["fixed"].iloc[-1].to_dict())
            answer = (
                f"Measuring {traits} takes over {len(self.schedule)} episodes per person, which "
                f"leave an error of {errors}. Raise `episodes` to find how many."
            )
        else:
            episodes = f"{count} episode{'s' * (count != 1)}"
            answer = f"To measure {traits}, plan {episodes} per person."
            if any(warning.code == NOISE_FREE_WARNING_CODE for warning in self.warnings):
                answer = f"Measuring {traits} takes {episodes} even in people without noise."
        adaptive_count = self.episodes_needed["adaptive"]
        if has_variants and adaptive_count and (count is None or adaptive_count < count):
            answer += f" Choosing each task from the person's choices needs only {adaptive_count}."
        if has_variants:
            answer += f" The best variant to start with is {format_variant(self.first_task)}."
        elif count is None:
            answer += " Or vary the task, or accept a larger error."
        glossary = build_glossary(get_first_world(self._worlds))
        return Overview(answer, self._format_requirements(), glossary)

    def _format_summary(self) -> str:
        lines = [f"{self.task}: what one episode reveals of {' and '.join(self.precision)}."]
        for variant, bits in zip(self.variants[:_MAX_PRINTED_VARIANTS], self.bits, strict=False):
            lines.append(f"  {bits:.2f} bits: {format_variant(variant)}")
        if (omitted_count := len(self.variants) - _MAX_PRINTED_VARIANTS) > 0:
            lines.append(f"  ... and {omitted_count} more, down to {self.bits[-1]:.2f} bits")
        return "\n".join([*lines, *self._format_requirements()])

    def _format_requirements(self) -> list[str]:
        lines = [f"Episodes per person for a typical error of {_format_errors(self.precision)}:"]
        has_variants = len(self.variants) > 1
        descriptions = _STRATEGY_DESCRIPTIONS if has_variants else {"fixed": "repeating the task"}
        for strategy, description in descriptions.items():
            needed: object = self.episodes_needed[strategy]
            if needed is None:
                final_errors = _format_errors(self.errors.loc[strategy].iloc[-1].to_dict())
                needed = f"more than {len(self.schedule)}, which leave {final_errors}"
            lines.append(f"  {description}: {needed}")
        if has_variants:
            variant_name = format_variant(self.first_task)
            lines.append(f"Next task, which should cut the error most: {variant_name}.")
        return [*lines, self.assumed]

    def _build_dict(self) -> dict[str, Any]:
        rows = zip(self.variants, self.bits, self.decisions, strict=True)
        return {
            "variants": [{"settings": v, "bits": b, "decisions": d} for v, b, d in rows],
            "next_task": self.first_task,
            "precision": self.precision,
            "episodes_needed": self.episodes_needed,
            "schedule": self.schedule,
            "errors": {s: self.errors.loc[s].to_dict("list") for s in STRATEGIES},
            "assumed": self.assumed,
        }


def format_variant(variant: Mapping[str, Any]) -> str:
    """Return the settings of `variant` in words."""
    parts = (f"{n} {x:g}" if isinstance(x, float) else f"{n} {x}" for n, x in variant.items())
    return ", ".join(parts) or "the task as it is"


def _format_errors(errors: Mapping[Any, float]) -> str:
    return " and ".join(f"{error:.2g} in {trait}" for trait, error in errors.items())
