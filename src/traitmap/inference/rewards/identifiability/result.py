"""The result of `identify`, and its text and JSON."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from traitmap.inference.rewards.constants import DEFAULT_EPISODES
from traitmap.inference.rewards.domain import Domain
from traitmap.inference.rewards.features import Features, format_label
from traitmap.inference.rewards.fisher_information import MAX_INFORMATION_COST
from traitmap.inference.rewards.identifiability.domain_graph import DomainGraph
from traitmap.inference.rewards.identifiability.exact_test import Verdict
from traitmap.inference.rewards.identifiability.null_space import MAX_EXACT_TEST_ENTRIES
from traitmap.inference.rewards.identifiability.study_design import (
    compute_standard_errors,
    tabulate_remedies,
)
from traitmap.results import Overview, Result, ResultWarning
from traitmap.worlds import World
from traitmap.worlds.formatting import build_glossary, format_names
from traitmap.worlds.world import Floats

# Unless `episodes` is given, standard errors that would take over a few seconds are omitted.
_DEFAULT_MAX_COST = 1e11
_WEAK_VERDICT_LINES = {
    True: "Weakly identifiable: an invisible change moves all returns from one start alike.",
    False: "Not weakly identifiable: random transitions hide changes that favor some trajectories.",
    None: "With a bias, this holds near the world's own rewards, and there is no weak verdict.",
}


class Diagnostics(NamedTuple):
    """The slow parts of `Identifiability`, computed by `identify` on request."""

    remedies: pd.DataFrame
    errors: Floats | None
    parameters: dict[str, bool]
    """Whether each of the world's reward parameters would be identifiable as the only unknowns."""


@dataclass(frozen=True, eq=False, repr=False)
class Identifiability(Result):
    """The result of `identify`. Past the exact test's limit, all but `graph` is None.

    `remedies` and `errors` cost far more than the verdict. The summary and the JSON have them only
    if `identify` computed them; otherwise reading either attribute computes it.
    """

    features: Features
    graph: DomainGraph
    """The graph tests, for the first user's world."""
    _episodes: int | None
    _domains: Sequence[Domain]
    _verdict: Verdict | None
    _diagnostics: Diagnostics | None = None

    @property
    def world(self) -> World:
        """The first user's world."""
        return self._domains[0].world

    @property
    def weak(self) -> bool | None:
        """Whether every invisible change preserves the differences between returns."""
        return self._verdict.weak if self._verdict else None

    @property
    def strong(self) -> bool | None:
        """Whether nothing beyond a constant is invisible."""
        return self._verdict.strong if self._verdict else None

    @property
    def nullity(self) -> int | None:
        """The number of independent invisible changes, an invisible constant included."""
        return self._verdict.nullity if self._verdict else None

    @property
    def period(self) -> int | None:
        """The domain graph's period, if it is strongly connected."""
        return self.graph.period

    @property
    def episodes(self) -> int:
        """How many episodes of each user `errors` are for."""
        return self._episodes or DEFAULT_EPISODES

    @property
    def noise(self) -> float:
        """The size of the noise in the first user's choices, in units of reward."""
        return 1 / self._domains[0].rationality

    @cached_property
    def invisible(self) -> pd.DataFrame | None:
        """The invisible changes, one in each column."""
        return self.features.tabulate_basis(self._verdict.basis) if self._verdict else None

    @cached_property
    def invisible_share(self) -> pd.Series | None:
        """The squared projection of each unknown onto the invisible changes, from 0 to 1."""
        if self._verdict is None:
            return None
        proportions = (self._verdict.basis**2).sum(axis=1).round(12)
        return pd.Series(proportions, self.features.labels, name="invisible_share")

    @cached_property
    def remedies(self) -> pd.DataFrame:
        """Changes to the study, each with what would stay invisible. Empty if strong or large."""
        if self._diagnostics:
            return self._diagnostics.remedies
        return tabulate_remedies(
            self._domains, self.features, self._verdict, self.graph.horizon_bound
        )

    @cached_property
    def errors(self) -> Floats | None:
        """The standard error along each visible direction, if users act on the world's rewards."""
        if self._verdict is None:
            return None
        if self._diagnostics:
            return self._diagnostics.errors
        max_cost = MAX_INFORMATION_COST if self._episodes else _DEFAULT_MAX_COST
        return compute_standard_errors(
            self._domains, self.features, self._verdict, self.episodes, max_cost
        )

    @property
    def warnings(self) -> tuple[ResultWarning, ...]:
        """Why the verdict is missing or borderline."""
        if self._verdict is None:
            message = (
                f"No verdict: this is past the exact test's limit of {MAX_EXACT_TEST_ENTRIES:,} "
                "state-action pairs times unknowns, or fewer for a biased user. Use state rewards "
                "or features."
            )
            return (ResultWarning("no_verdict", message, {"limit": MAX_EXACT_TEST_ENTRIES}),)
        rounding = self._verdict.rounding
        if rounding is None or rounding.is_well_separated:
            return ()
        message = (
            f"The verdict is borderline: an effect of {rounding.smallest_kept:.0e} "
            f"counts as visible, and one of {rounding.largest_dropped:.0e} as invisible."
        )
        return (ResultWarning("borderline_verdict", message, asdict(rounding)),)

    def _format_summary(self) -> str:
        others = [
            f"User {number}, in {domain.world.name}. {_format_assumptions(domain)}"
            for number, domain in enumerate(self._domains[1:], 2)
        ]
        return "\n".join(
            [
                f"{self.world.name}: {self.features.format_description()}.",
                *self.features.format_table_report(),
                *self._format_verdict(),
                self._format_graph(),
                "This concerns rewards, not traits: discount and probabilities are taken as known.",
                _format_assumptions(self._domains[0]),
                *others,
            ]
        )

    def _build_overview(self) -> Overview:
        glossary = build_glossary(self.world)
        if self._verdict is None:
            return Overview(glossary=glossary)
        if self.strong:
            answer = "With enough data, choices in this task reveal the rewards"
            answer += ", apart from a constant added to all of them." if self.nullity else "."
        else:
            answer = (
                "However many choices are logged, they cannot fully reveal "
                f"{self.features.format_description()}: {self.nullity:,} could take any value, "
                "with the others adjusted so that people act the same."
            )
        remedies = self._format_remedies() if self._diagnostics else []
        answer = " ".join([answer, *self._format_parameters()])
        if self.strong and self._diagnostics:
            remedies += self._format_errors()
        facts = [*remedies, *self.features.format_table_report(), *self.world.notes]
        return Overview(answer, facts, glossary)

    def _build_dict(self) -> dict[str, Any]:
        rounding = self._verdict.rounding if self._verdict else None
        return {
            "weak": self.weak,
            "strong": self.strong,
            "nullity": self.nullity,
            "unknowns": len(self.features),
            **asdict(self.graph),
            "horizon_bound": self.graph.horizon_bound,
            "local": any(domain.biased for domain in self._domains),
            "singular_values": rounding and asdict(rounding),
            "remedies": self.remedies.to_dict("records") if self._diagnostics else None,
            "parameters": self._diagnostics.parameters if self._diagnostics else None,
            "episodes": self.episodes,
            "errors": self.errors if self._diagnostics else None,
            "excluded_rows": {},
            **self.features.table_report,
        }

    def _format_verdict(self) -> list[str]:
        if self._verdict is None:
            return []
        weak, strong, nullity, _, below_precision_count, redundant_count, _ = self._verdict
        subject = f"{nullity:,} independent changes are" if nullity != 1 else "one change is"
        if strong:
            subject = "only a constant is" if nullity else "no change is"
        lines = [f"{'Strongly' if strong else 'Not strongly'} identifiable: {subject} invisible."]
        lines.append(_WEAK_VERDICT_LINES[weak])
        if below_precision_count:
            lines.append(
                f"Too small for any study, listed as invisible: {below_precision_count:,}."
            )
        if redundant_count:
            lines.append(
                f"Redundant unknowns, which change no expected reward: {redundant_count:,}."
            )
        proportions = self.invisible_share
        if proportions is not None and len(fully_invisible := proportions.index[proportions == 1]):
            lines.append(
                f"Wholly invisible: {format_names(list(map(format_label, fully_invisible)), 4)}."
            )
        if self._diagnostics is None:
            return [*lines, "For remedies and standard errors, pass `diagnostics=True`."]
        return lines + self._format_remedies() + self._format_errors()

    def _format_parameters(self) -> list[str]:
        parameters = self._diagnostics.parameters if self._diagnostics else {}
        if not parameters or (self.strong and all(parameters.values())):
            return []
        hidden = [name for name, is_identifiable in parameters.items() if not is_identifiable]
        verdict = f"cannot reveal {format_names(hidden)}" if hidden else "can reveal them"
        return [
            f"If only the world's own parameters ({format_names(list(parameters))}) are unknown, "
            f"and the noise in choices is known, choices {verdict}. To plan a study of parameters, "
            "use design."
        ]

    def _format_remedies(self) -> list[str]:
        remedies = self.remedies
        if remedies.empty:
            return []
        if remedies["strong"].any():
            sufficient = "; or ".join(remedies["change"][remedies["strong"]])
            return [f"It would be strong with: {sufficient}."]
        if remedies["nullity"].min() == self.nullity:
            return ["To reveal more, use features or a second world."]
        best = remedies.loc[remedies["nullity"].idxmin()]
        return [f"With {best['change']}, invisible changes would be down to {best['nullity']:,}."]

    def _format_errors(self) -> list[str]:
        if self.errors is None:
            remedy = "Use fewer features" if self._episodes else "Give `episodes`"
            return [f"Standard errors would take long at this size. {remedy} to get them."]
        noise = self.noise
        return [
            f"From {self.episodes:,} episodes at the world's own rewards, "
            f"{np.count_nonzero(self.errors > noise):,} of the {len(self.errors):,} visible "
            f"directions would have a standard error above {noise:.3g}, the size of the noise."
        ]

    def _format_graph(self) -> str:
        graph = self.graph
        shape = f"has period {graph.period}" if graph.period else "is not strongly connected"
        if graph.cover_time is None:
            return f"The domain graph {shape}, and is {'' if graph.coverable else 'not '}coverable."
        line = (
            f"The domain graph {shape}. One first action leads to every state-action pair in "
            f"{graph.cover_time:,} steps{'' if graph.cover_time_exact else ' or fewer'}"
        )
        if self.weak is False or self.strong:
            return f"{line}."
        return f"{line}, so from a horizon of {graph.horizon_bound:,} weak implies strong."


def _format_assumptions(domain: Domain) -> str:
    return domain.world.format_assumptions(rationality=domain.rationality)
