"""The page's computations. Each calls the public API, and returns the data to draw."""

import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import traitmap as tm
from traitmap.errors import InputError
from traitmap.server.studio.description import describe_design
from traitmap.server.studio.scenario import Scenario

_DRAFT_RESOLUTION = 5
_MAX_TIMELINE_STEPS = 200
_MAX_LABELED_CHANGES = 3
_NUDGED_TRAITS = ("discount", "confidence")


def list_examples(_: Scenario) -> list[dict[str, Any]]:
    """Return the built-in worlds."""
    return [
        {"name": name, "description": world.description, "is_program": world.program is not None}
        for name, world in zip(tm.worlds.BUILT_IN, tm.worlds.list_worlds().worlds, strict=True)
    ]


def describe_map(scenario: Scenario) -> dict[str, Any]:
    """Return the regions, an ending's probabilities if one is chosen, and the pinned boundaries."""
    result = _compute_map(scenario, scenario.world, scenario.query.outcome)
    behavior_map = getattr(result, "map", result)
    pinned_boundaries = None
    if scenario.pinned_world is not None and not scenario.query.is_draft:
        with suppress(InputError):  # The pinned design may lack an axis.
            pinned_map = _compute_map(scenario, scenario.pinned_world, None)
            pinned_boundaries = [curve.points for curve in pinned_map.boundaries]
    return {
        "axes": behavior_map.axes,
        "regions": [
            {"behavior": r.behavior, "area": r.area, "point": r.point, "polygons": r.polygons}
            for r in behavior_map.regions
        ],
        "boundaries": [curve.points for curve in behavior_map.boundaries],
        "pinned_boundaries": pinned_boundaries,
        "outcome": scenario.query.outcome,
        "probabilities": getattr(result, "probabilities", None),
        "warnings": [] if scenario.query.is_draft else list(map(str, result.warnings)),
    }


def describe_timelines(scenario: Scenario) -> dict[str, Any]:
    """Return the intended path and the real endings of the user at a point, under each design."""
    user = dict(zip(scenario.axes, scenario.query.point, strict=True))

    def describe_plan(world: tm.World) -> dict[str, Any]:
        plan = tm.solve(scenario.select_typical_user(world), **user)
        path = plan.path
        states = path.states[:-1][:_MAX_TIMELINE_STEPS]
        indices = [world.get_state_index(state) for state in states]
        variables = world.variables
        return {
            "behavior": plan.behavior,
            "actions": path.actions[:_MAX_TIMELINE_STEPS],
            "step_count": len(path.actions),
            "states": states,
            "ending": path.states[-1] if path.states[-1] in world.terminal_states else None,
            "variables": {
                name: [spec.format_value(x) for x in variables.get_column(name)[indices]]
                for name, spec in world.variable_specs.items()
                if variables is not None
            },
            "endings": plan.endings.to_series().to_dict(),
        }

    pinned = None
    with suppress(InputError):  # The pinned design may lack an axis.
        pinned = scenario.pinned_world and describe_plan(scenario.pinned_world)
    return {"user": user, "current": describe_plan(scenario.world), "pinned": pinned}


def describe_forecast(scenario: Scenario) -> dict[str, Any]:
    """Return the forecast's JSON, without the distributions of states and variables."""
    content = _compute_forecast(scenario).to_dict()
    for variant in content["variants"]:
        del variant["occupancy"], variant["variable_distributions"]
    return content


def describe_nudge(scenario: Scenario) -> dict[str, Any]:
    """Return the JSON of the population's nudge."""
    return _compute_nudge(scenario).to_dict()


def render_report(scenario: Scenario) -> dict[str, str]:
    """Return the HTML of a report."""
    result = {
        "forecast": lambda: _compute_forecast(scenario),
        "map": lambda: _compute_map(scenario, scenario.world, scenario.query.outcome),
        "nudge": lambda: _compute_nudge(scenario),
    }[scenario.query.report]()
    with tempfile.TemporaryDirectory(dir=scenario.upload_directory) as directory:
        return {"html": tm.report(result, Path(directory, "report.html")).read_text("utf-8")}


def _compute_map(scenario: Scenario, world: tm.World, outcome: str | None) -> Any:
    settings = scenario.axes | {
        "resolution": _DRAFT_RESOLUTION if scenario.query.is_draft else None
    }
    behavior_map = tm.maps.as_map(scenario.select_typical_user(world), **settings)
    return behavior_map if outcome is None else tm.map_outcome(behavior_map, outcome)


def _compute_forecast(scenario: Scenario) -> Any:
    if scenario.pinned_world is None:
        return tm.forecast_outcomes(scenario.world, scenario.population)
    designs = _label_designs(scenario.pinned_world, scenario.world)
    return tm.forecast_outcomes(designs, scenario.population)


def _label_designs(pinned: tm.World, current: tm.World) -> dict[str, tm.World]:
    """Label both designs by the values in which they differ, for a reader of the report."""
    before, after = ({**world.options, **world.parameters} for world in (pinned, current))
    changed_names = [name for name in after if before.get(name) != after[name]]
    if before.keys() != after.keys() or not 0 < len(changed_names) <= _MAX_LABELED_CHANGES:
        return {"the pinned design": pinned, "the current design": current}
    labels = [", ".join(f"{n}={values[n]:g}" for n in changed_names) for values in (before, after)]
    return {f"{labels[0]} (pinned)": pinned, f"{labels[1]} (current)": current}


def _compute_nudge(scenario: Scenario) -> Any:
    return tm.nudge(
        scenario.world,
        scenario.query.target,
        population=scenario.population,
        effect=dict.fromkeys(_NUDGED_TRAITS, scenario.query.effect),
        levers={name: x for name, x in scenario.axes.items() if name not in _NUDGED_TRAITS},
    )


OPERATIONS: dict[str, Callable[[Scenario], Any]] = {
    "examples": list_examples,
    "describe": describe_design,
    "map": describe_map,
    "timeline": describe_timelines,
    "forecast": describe_forecast,
    "nudge": describe_nudge,
    "report": render_report,
}
