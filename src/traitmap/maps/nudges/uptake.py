"""The result of nudging a population: whom an intervention converts, and whom it harms."""

from dataclasses import dataclass
from typing import Any

from traitmap.maps.constants import MAX_SOLVED_USERS
from traitmap.maps.mapping import BehaviorMap
from traitmap.maps.nudges.outcomes import (
    ScenarioTable,
    format_ending_changes,
    format_endings,
    format_real_rates,
)
from traitmap.maps.nudges.response_curves import Impact, Response
from traitmap.maps.nudges.target import Target
from traitmap.planning import Population
from traitmap.results import Overview, Result, ResultWarning
from traitmap.worlds.formatting import build_glossary, format_percent, format_trait


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Uptake(Result):
    """What interventions do to a population. A shift stops at the end of its lever's range.

    Attributes:
        target: The behavior to reach, with the map and the levers.
        population: The users, with a value for every lever.
        share: The proportion who intend the behavior without a nudge.
        responses: The response to each lever.
        first: The lever with the largest gain: at the given effect if that helps, or else at its
            best. None if no lever helps.
        advised: The impact for which `first` was selected.
        endings: The true probability of each ending, `before` and `after` the advised effect.
        real_rates: The real rate of each behavior, likewise.
        is_subsampled: Whether some response comes from a sample of the population.
        preview: A few hundred equally weighted users, for figures.
        extended_map: The map, widened to the population if the responses were read from it.
    """

    target: Target
    population: Population
    share: float
    responses: dict[str, Response]
    first: str | None
    advised: Impact | None
    endings: ScenarioTable
    real_rates: ScenarioTable
    is_subsampled: bool
    preview: Population
    extended_map: BehaviorMap

    @property
    def warnings(self) -> tuple[ResultWarning, ...]:
        """Those of the fit that gave the population, and those of the map."""
        inherited = [
            ResultWarning(warning.code, f"From the fit: {warning.message}", warning.values)
            for warning in self.population.warnings
        ]
        return (*inherited, *self.target.map.warnings)

    def _build_overview(self) -> Overview:
        world, goal = self.target.map.world, self.target.behavior
        rates = {
            name: format_percent(values.get(goal, 0)) for name, values in self.real_rates.items()
        }
        answer = (
            f'Today "{goal}" is the intended behavior of {format_percent(self.share)} of users, '
            f"and the real behavior of {rates['before']}. "
        )
        if impact := self.advised:
            owner = "the task's" if self.first in world.parameters else "their"
            answer += (
                f"The best lever is {owner} {format_trait(str(self.first))}: "
                f"{'raising' if impact.effect > 0 else 'lowering'} it by {abs(impact.effect):.2g} "
                f"brings that to {format_percent(self.share + impact.gain)} intended and "
                f"{rates['after']} real. {format_ending_changes(self.endings)}"
            )
        else:
            answer += self.target.format_absence() or "No single lever raises the intended share."
        facts = [
            *self.population.notes,
            *self._format_responses(),
            *format_endings(self.endings),
            *world.notes,
        ]
        return Overview(answer, facts, build_glossary(world))

    def _format_responses(self) -> list[str]:
        return [
            "Each lever changes the intended behavior as follows.",
            *(_format_response(name, response) for name, response in self.responses.items()),
        ]

    def _format_summary(self) -> str:
        world, goal = self.target.map.world, self.target.behavior
        size = f"{len(self.population):,} draws"
        if self.is_subsampled:
            size += f", {MAX_SOLVED_USERS:,} solved"
        ranges = " and ".join(map(str, self.target.levers))
        lines = [
            f"{world.name}: {format_percent(self.share)} of the population ({size}) intends "
            f"{goal}; its predicted real rate is "
            f"{format_percent(self.real_rates['before'].get(goal, 0))}.",
            *self.population.notes,
            *self._format_responses(),
            f"Users may start anywhere, but a change stops at the ends of {ranges}.",
        ]
        if self.advised:
            lines.append(
                f"Try {self.first} first: an effect of {self.advised.effect:+.3g} brings the "
                f"intended proportion to {format_percent(self.share + self.advised.gain)}."
            )
            lines.append(format_real_rates(self.real_rates, goal))
        else:
            absence = self.target.format_absence()
            lines.append(absence or "No single lever raises the intended proportion.")
        lines += format_endings(self.endings)
        return "\n".join([*lines, world.format_assumptions(**self.population.draws)])

    def _build_dict(self) -> dict[str, Any]:
        return {
            "world": self.target.map.world.name,
            "to": self.target.behavior,
            "population": self.population._build_dict(),
            "share": self.share,
            "levers": {
                name: {
                    "spread": response.spread,
                    "given": response.given and response.given._asdict(),
                    "best": response.best._asdict(),
                }
                for name, response in self.responses.items()
            },
            "ranges": {lever.name: lever.bounds for lever in self.target.levers},
            "first": self.first,
            "cautions": [warning.message for warning in self.population.warnings],
            "advised": self.advised and self.advised._asdict(),
            "endings": self.endings,
            "real_rates": self.real_rates,
        } | self.population.table_report.to_dict()


def _format_response(name: str, response: Response) -> str:
    given, best = response.given, response.best
    parts = [f"An effect of {_format_impact(given)}."] if given else []
    parts.append(f"At best, {_format_impact(best)}." if best.effect else "No effect helps.")
    spread = f", with spread {response.spread:g}" if response.spread else ""
    return f"  {name}{spread}: {' '.join(parts)}"


def _format_impact(impact: Impact) -> str:
    converted, harmed = format_percent(impact.converted), format_percent(impact.harmed)
    return f"{impact.effect:+.3g} converts {converted} and harms {harmed}"
