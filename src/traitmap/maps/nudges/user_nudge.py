"""The nudge of one user, and its transfer to an equivalent world."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from traitmap.errors import InputError
from traitmap.maps.equivalence import Equivalence
from traitmap.maps.mapping import BehaviorMap, MapSource, as_map
from traitmap.maps.nudges.outcomes import (
    ScenarioTable,
    format_ending_changes,
    format_endings,
    format_real_rates,
    predict_outcomes,
)
from traitmap.maps.nudges.target import Target, create_target
from traitmap.maps.nudges.user_search import Move, Reach, UserSearch
from traitmap.planning import Population
from traitmap.results import Overview, Result, ResultWarning
from traitmap.worlds import World
from traitmap.worlds.formatting import build_glossary, format_percent, format_trait


@dataclass(frozen=True, eq=False, repr=False)
class Nudge(Result):
    """The changes that lead one user to a behavior.

    Attributes:
        target: The behavior to reach, with the map and the levers.
        world: The world with this user's settings.
        behavior: What the user intends without a nudge.
        along: For each axis, the nearest interval of changes with the target behavior, or None.
        others: The same for the other levers. By default these are the world's parameters.
        cheapest: The cheapest change of both axes together, or of one other lever that has a cost.
        endings: The true probability of each ending, `before` and `after` the cheapest change.
        real_rates: The real rate of each behavior, likewise.
        origin: If the nudge was carried from another world, a sentence that says so.
    """

    target: Target
    world: World
    behavior: str
    along: dict[str, Reach | None]
    others: dict[str, Reach | None]
    cheapest: Move | None
    endings: ScenarioTable
    real_rates: ScenarioTable
    origin: str = ""

    @property
    def warnings(self) -> tuple[ResultWarning, ...]:
        """Those of the map."""
        return self.target.map.warnings

    @property
    def user(self) -> dict[str, float]:
        """The user's value on each axis."""
        return self.target.user

    def carry(self, world: MapSource, /, **settings: Any) -> Nudge:
        """Find the nudge that crosses the same boundaries in an equivalent world.

        Args:
            world: The other world, its name, its file or its map.
            settings: Its settings and its user. By default the user keeps these traits if they lie
                in the corresponding region, and is otherwise a typical user of that region.

        Returns:
            The nudge in the other world.

        Raises:
            InputError: If this nudge crosses no boundary, or the maps' regions do not correspond.
        """
        source_map, user, goal = self.target.map, self.user, self.target.behavior
        change = self.cheapest.change if self.cheapest else {}
        if not change or change.keys() - user.keys():
            raise InputError("This nudge crosses no boundary of its map, so none can be carried.")
        if not isinstance(world, BehaviorMap):
            world = as_map(world, **settings | {a.name: a.bounds for a in source_map.axes})
        other_map = as_map(world, **settings)
        end_point = {name: value + change.get(name, 0) for name, value in user.items()}
        regions = (
            self.target.find_region(user, self.behavior),
            self.target.find_region(end_point, goal),
        )
        counterparts = Equivalence(source_map, other_map).counterparts
        start, end = (None if index is None else counterparts.get(index) for index in regions)
        if start is None or end is None or start == end:
            raise InputError(
                f"The step from {self.behavior} to {goal} in {source_map.world.name}, class "
                f"{source_map.map_class}, has no counterpart in {other_map.world.name}, class "
                f"{other_map.map_class}. Use compare to see why, and nudge that world directly."
            )
        names = [axis.name for axis in other_map.axes]
        typical_user = dict(zip(names, other_map.regions[start].point, strict=True))
        for candidate in [user, typical_user] if names == list(user) else [typical_user]:
            unset = {name: value for name, value in candidate.items() if name not in settings}
            target = create_target(as_map(other_map, **unset), other_map.regions[end].behavior)
            search = UserSearch(target, end)
            if target.find_region(target.user, search.behavior) == start:
                break
        origin = (
            f"Carried from {source_map.world.name}, where it leads from {self.behavior} to {goal}."
        )
        return compute_nudge(search, origin)

    @property
    def _has_target_behavior(self) -> bool:
        return self.cheapest is not None and not self.cheapest.change

    def _build_overview(self) -> Overview:
        goal = self.target.behavior
        rates = {
            name: format_percent(values.get(goal, 0)) for name, values in self.real_rates.items()
        }
        answer = f'This user\'s intended behavior is "{self.behavior}", not "{goal}". '
        if self.cheapest is None:
            answer += self.target.format_absence() or "No change within the map's ranges helps."
        elif self._has_target_behavior:
            answer = (
                f'"{goal}" is this user\'s intended behavior already, and its real rate is '
                f"{rates['before']}. No nudge is needed."
            )
        else:
            changes = [
                f"{'raise' if shift > 0 else 'lower'} {format_trait(name)} by {abs(shift):.3g}"
                for name, shift in self.cheapest.change.items()
            ]
            answer += (
                f"The cheapest way to change that is to {' and '.join(changes)}. The real rate of "
                f'"{goal}" then goes from {rates["before"]} to {rates["after"]}. '
                + format_ending_changes(self.endings)
            )
        facts = [*self._format_options(), *format_endings(self.endings), *self.world.notes]
        return Overview(answer, facts, build_glossary(self.world))

    def _format_options(self) -> list[str]:
        target, goal, user = self.target, self.target.behavior, self.user
        traits = " and ".join(f"{name} {value:.4g}" for name, value in user.items())
        status = f"intends {self.behavior!r}, not {goal!r}"
        if self._has_target_behavior:
            status = f"already intends {goal!r}"
        lines = [f"{self.world.name}: a user with {traits} {status}.", self.origin]
        if not all(axis.low <= user[axis.name] <= axis.high for axis in target.map.axes):
            lines.append("This user lies outside the map's ranges.")
        reaches = self.along | self.others
        listed = self.along if self._has_target_behavior else reaches
        lines += [f"  {self._format_reach(name, reach)}" for name, reach in listed.items() if reach]
        if ineffective := [str(lever) for lever in target.levers if reaches[lever.name] is None]:
            lines.append(f"  No help alone: {', '.join(ineffective)}.")
        return lines

    def _format_summary(self) -> str:
        goal, lines = self.target.behavior, self._format_options()
        if self.cheapest is None:
            absence = self.target.format_absence()
            lines.append(absence or f"No change within the map's ranges leads to {goal}.")
        elif self.cheapest.change:
            change = " and ".join(f"{n} {shift:+.4g}" for n, shift in self.cheapest.change.items())
            lines.append(f"Cheapest: {change}, at a cost of {self.cheapest.cost:.4g}.")
        lines += [format_real_rates(self.real_rates, goal), *format_endings(self.endings)]
        return "\n".join([*filter(None, lines), self.world.format_assumptions()])

    def _format_reach(self, name: str, reach: Reach) -> str:
        if self._has_target_behavior:
            low, high = sorted([reach.back, reach.most])
            return f"It holds for changes of {name} from {low:+.4g} to {high:+.4g}."
        text = f"{'Raise' if reach.most > 0 else 'Lower'} {name} by at least {abs(reach.least):.4g}"
        if intermediate := reach.crosses[1:-1]:
            text += f", past {', '.join(intermediate)}"
        if reach.beyond:
            return f"{text}, and by at most {abs(reach.most):.4g}: more leads to {reach.beyond}."
        return f"{text}. It holds to the end of the range, {abs(reach.most):.4g} away."

    def _build_dict(self) -> dict[str, Any]:
        def encode_reaches(reaches: dict[str, Reach | None]) -> dict[str, Any]:
            return {name: r and {"least": r.least, "most": r.most} for name, r in reaches.items()}

        reaches = {name: reach for name, reach in (self.along | self.others).items() if reach}
        return {
            "world": self.world.name,
            "user": self.user,
            "behavior": self.behavior,
            "to": self.target.behavior,
            "reachable": self.cheapest is not None or bool(reaches),
            "along": encode_reaches(self.along),
            "others": encode_reaches(self.others),
            "ranges": {lever.name: lever.bounds for lever in self.target.levers},
            "crosses": {name: reach.crosses for name, reach in reaches.items()},
            "overshoots_to": {name: reach.beyond for name, reach in reaches.items()},
            "cheapest": self.cheapest and self.cheapest._asdict(),
            "endings": self.endings,
            "real_rates": self.real_rates,
        }


def compute_nudge(search: UserSearch, origin: str = "", seed: int = 0) -> Nudge:
    """Run every search, and predict the outcomes of the cheapest change with `seed`."""
    target = search.target
    reaches = search.find_reaches()
    along = {axis.name: reaches[axis.name] for axis in target.map.axes}
    others = {lever.name: reaches[lever.name] for lever in target.extra_levers}
    cheapest = search.find_cheapest_move(reaches)
    change = cheapest.change if cheapest else {}
    shifted = {name: target.get_initial_value(name) + shift for name, shift in change.items()}
    outcomes = predict_outcomes(search.world, Population({}), shifted, seed)
    return Nudge(target, search.world, search.behavior, along, others, cheapest, *outcomes, origin)
