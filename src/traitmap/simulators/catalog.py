"""Find a simulator by its name."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from traitmap import worlds
from traitmap.errors import InputError, format_unknown_name
from traitmap.simulators.custom import ScriptSimulator
from traitmap.simulators.gridworld import Gridworld
from traitmap.simulators.menus.single_level import MenuSearch
from traitmap.simulators.menus.two_level import TwoLevelMenu
from traitmap.simulators.simulator import Simulator
from traitmap.storage import FilePath

BUILT_IN: dict[str, Callable[..., Simulator]] = {
    "gridworld": Gridworld,
    "gridworld-long": partial(Gridworld, variant="long"),
    "menu": MenuSearch,
    "two-level-menu": TwoLevelMenu,
}


def load_simulator(source: Simulator | worlds.World | FilePath, /, **settings: Any) -> Simulator:
    """Load a built-in simulator, a Python file that defines one, or the users of any world.

    Args:
        source: A simulator, the name of a built-in one, a .py file, or anything that `load_world`
            takes.
        settings: The options of a built-in simulator, or the arguments of `WorldUsers`.

    Returns:
        The simulator.

    Raises:
        InputError: `source` is unknown or invalid, or does not take one of `settings`.
    """
    name = "" if isinstance(source, Simulator | worlds.World) else str(source)
    if isinstance(source, Simulator) or name.endswith(".py"):
        if settings:
            raise InputError(f"Cannot set {', '.join(settings)}. Change the simulator's code.")
        return source if isinstance(source, Simulator) else ScriptSimulator(Path(name))
    if name in BUILT_IN:
        options = inspect.signature(BUILT_IN[name]).parameters
        if unknown_names := [setting for setting in settings if setting not in options]:
            raise InputError(
                *(format_unknown_name("option", setting, options) for setting in unknown_names)
            )
        return BUILT_IN[name](**settings)
    if name and not (Path(name).suffix or ":" in name or name in worlds.BUILT_IN):
        raise InputError(format_unknown_name("simulator", name, [*BUILT_IN, *worlds.BUILT_IN]))
    from traitmap.simulators.world_users import WorldUsers

    return WorldUsers(source, **settings)
