"""Describe a world's text for the page: its errors by line, or else its sliders."""

import hashlib
import re
import tomllib
from typing import Any

import tomlkit

import traitmap as tm
from traitmap.errors import InputError
from traitmap.server.studio.scenario import Scenario, parse_world
from traitmap.server.studio.schemas import Design
from traitmap.server.studio.trait_sliders import describe_trait_sliders
from traitmap.storage import parse_toml
from traitmap.views.palette import suggests_dropout

_SLIDER_TABLES = ("parameters", "options")


def describe_design(scenario: Scenario) -> dict[str, Any]:
    """Write the sliders' values into the text, keeping its comments, and describe the result."""
    design = scenario.query.design
    text = design.text
    try:
        if design.values:
            text = _write_values(design)
        world = parse_world(text, design.name)
    except InputError as error:
        errors = [_locate_error(str(message), text, design.name) for message in error.args]
        return {"text": text, "errors": errors}
    rules = {k: v for k, v in tomllib.loads(text).items() if k not in _SLIDER_TABLES}
    document = tomlkit.parse(text)
    values = {"options": world.options, "parameters": world.parameters}
    behaviors = [] if callable(world.behaviors) else list(world.behaviors)
    return {
        "text": text,
        "errors": [],
        "name": world.name,
        "description": world.description,
        "actions": world.actions,
        "endings": world.terminal_states,
        "behaviors": behaviors,
        "dropout_names": list(filter(suggests_dropout, [*behaviors, *world.terminal_states])),
        "rules_digest": hashlib.sha256(repr(rules).encode()).hexdigest(),
        "parameters": [
            {
                "name": name,
                "value": value,
                "is_option": key == "options",
                "explanation": _get_comment(document.get(key), name),
            }
            for key in _SLIDER_TABLES
            for name, value in values[key].items()
        ],
        **_describe_people(scenario, world),
    }


def _write_values(design: Design) -> str:
    parse_toml(design.text, design.name)  # It raises InputError for invalid syntax.
    document = tomlkit.parse(design.text)
    for key in _SLIDER_TABLES:
        if isinstance(table := document.get(key), dict):
            for name in design.values.keys() & table.keys():
                value = design.values[name]
                table[name] = int(value) if value.is_integer() else value
    return document.as_string()


def _describe_people(scenario: Scenario, world: tm.World) -> dict[str, Any]:
    upload = None
    try:
        if (population := scenario.upload) is not None:
            world = population.apply_agent(world)
            world.resolve_parameters(**population.draws)  # It rejects an unknown column.
            upload = population.to_dict() | {
                "notes": population.notes,
                "points": scenario.preview.draws,
            }
    except InputError as error:
        upload = {"error": str(error)}
    return {"traits": describe_trait_sliders(world), "upload": upload}


def _get_comment(table: Any, name: str) -> str:
    trivia = getattr((table or {}).get(name), "trivia", None)
    return trivia.comment.lstrip("# ") if trivia else ""


def _locate_error(message: str, text: str, name: str) -> dict[str, Any]:
    """Return the message's own line, or else the first line with the first name that it quotes."""
    message = re.sub(rf"^{re.escape(name)}[,:] ", "", message)
    line = None
    if match := re.search(r"^line (\d+)[,:] |\(at line (\d+),", message):
        line = int(match[1] or match[2])
        message = message[match.end() :] if match[1] else message
    elif "(at end of document)" in message:
        line = text.count("\n") + 1
    elif quoted := re.search(r"'([^']+)'", message):
        usage = re.search(rf"^[^#\n]*?(?<!\w){re.escape(quoted[1])}(?!\w)", text, re.MULTILINE)
        line = text.count("\n", 0, usage.start()) + 1 if usage else None
    return {"line": line, "message": message}
