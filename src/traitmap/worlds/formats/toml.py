"""World files in TOML. The fields of the models below are the keys of the format."""

import tomllib
from typing import Any

import numpy as np
from pydantic import Field

from traitmap.errors import InputError
from traitmap.storage import FilePath, write_bytes
from traitmap.worlds.data import Program, WorldData
from traitmap.worlds.formats.schema import VERSION, CommonKeys, ExpressionValue, Names, Schema
from traitmap.worlds.formatting import format_description


class _Outcome(Schema):
    to: str
    probability: ExpressionValue = 1.0
    reward: ExpressionValue = 0.0
    true_probability: ExpressionValue | None = None


class _Transition(Schema):
    state: str
    action: str
    outcomes: list[_Outcome]


class _Cell(Schema):
    name: str | None = None
    reward: ExpressionValue = 0.0
    terminal: bool = False
    solid: bool = False
    start: bool = False


class _Grid(Schema):
    drawing: str
    legend: dict[str, _Cell] = Field({})
    motion: str = "stall"
    step_reward: ExpressionValue = 0.0
    off_grid: str = "stay"
    solid: str = "stay"
    pay_slips: bool = True


class WorldFile(CommonKeys):
    """The content of a world file without `[variables]`."""

    terminal: Names | None = None
    transitions: list[_Transition] | None = None
    grid: _Grid | None = None
    table: str | None = None
    positions: dict[str, tuple[float, float]] = Field({})


def write_toml(world: WorldData, path: FilePath) -> None:
    """Write the rules or transitions of `world`, or raise InputError if that loses data."""
    import tomli_w

    if not isinstance(world.agent, str):
        raise InputError(f"A file cannot hold the agent object {world.agent_name!r}.")
    has_extra_arrays = world.reward_draws is not None or world.default_probability is not None
    has_extra_arrays |= world.variables is not None and world.program is None
    is_incomplete = np.isnan(list(world.parameters.values())).any() or not world.intentions_known
    if callable(world.behaviors) or has_extra_arrays or is_incomplete:
        raise InputError(f"A TOML file cannot hold all of {world.name}. Save it as a .nc file.")
    content = {
        "version": VERSION,
        "name": world.name,
        "description": format_description(world),
        "horizon": world.horizon,
        "agent": world.agent,
        "start": {world.states[s]: float(world.start[s]) for s in np.flatnonzero(world.start)},
        "parameters": dict(world.parameters),
        "traits": dict(world.traits),
        "behaviors": {name: rule.to_dict() for name, rule in world.behaviors.items()},
    }
    content |= _list_rules(world, world.program) if world.program else _list_transitions(world)
    write_bytes(path, tomli_w.dumps({k: v for k, v in content.items() if v}).encode())


def _list_rules(world: WorldData, program: Program) -> dict[str, Any]:
    source = tomllib.loads(program.text)
    keys = ["variables", "each_step", "terminal", "transitions"]
    if world.options:  # The behaviors are then those of the source, which may read options.
        keys.append("behaviors")
    content = {"options": dict(program.options), **{key: source.get(key) for key in keys}}
    return content | {"start": None} if world.start[0] == 1 else content


def _list_transitions(world: WorldData) -> dict[str, Any]:
    positions = [] if world.positions is None else world.positions.tolist()
    return {
        "terminal": world.terminal_states,
        "transitions": [
            {
                "state": state,
                "action": action,
                "outcomes": [
                    {key: value for key, value in outcome._asdict().items() if value is not None}
                    for outcome in outcomes
                ],
            }
            for state, action, outcomes in world.iterate_transitions()
        ],
        "positions": {
            state: position
            for state, position in zip(world.states, positions, strict=False)
            if not np.isnan(position[0])
        },
    }
