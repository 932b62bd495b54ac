"""Functions that build a world, and whose arguments become the world's options."""

import inspect
import math
from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from typing import Any

from traitmap.errors import InputError
from traitmap.parameters import validate_count
from traitmap.worlds.assembly import MAX_STATE_COUNT, validate_state_count
from traitmap.worlds.world import World

WorldBuilder = Callable[..., World]


def world_builder(**min_sizes: int) -> Callable[[WorldBuilder], WorldBuilder]:
    """Expose a function's arguments as options. Its name and docstring describe the world.

    Args:
        min_sizes: The minimum of each integer argument. The other arguments are booleans.

    Returns:
        The decorator.
    """

    def decorate_builder(build: WorldBuilder) -> WorldBuilder:
        defaults = {name: p.default for name, p in inspect.signature(build).parameters.items()}

        @wraps(build)
        def build_with_options(**arguments: Any) -> World:
            options = {
                name: validate_count(name, value, min_sizes[name], MAX_STATE_COUNT)
                if name in min_sizes
                else _validate_boolean(name, value)
                for name, value in (defaults | arguments).items()
            }
            validate_state_count(math.prod(options[name] for name in min_sizes))
            return replace(
                build(**options),
                name=build.__name__,
                description=inspect.getdoc(build) or "",
                options=options,
                rebuild=build_with_options,
            )

        return build_with_options

    return decorate_builder


def _validate_boolean(name: str, value: Any) -> bool:
    if value not in (True, False):
        raise InputError(f"{name} must be true or false, not {value!r}.")
    return bool(value)
