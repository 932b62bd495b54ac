"""Programs with state variables, each from the file of its name. Their numbers are illustrative."""

from functools import partial
from importlib.resources import files
from typing import Any

from traitmap.worlds.built_in.builders import WorldBuilder
from traitmap.worlds.world import World


def _build_program(name: str, /, **options: Any) -> World:
    from traitmap.worlds.sources.program.building import build_program  # It loads Numba.

    text = (files(__name__) / f"{name}.toml").read_text("utf-8")
    return build_program(text, name, name, **options)


PROGRAMS: dict[str, WorldBuilder] = {
    name: partial(_build_program, name) for name in ("exercise", "medication", "smoking")
}
