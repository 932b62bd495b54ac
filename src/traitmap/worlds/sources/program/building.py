"""Build a world from the text of a file with state variables."""

import re
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from traitmap.errors import InputError
from traitmap.parameters import validate_agent, validate_count, validate_horizon
from traitmap.storage import parse_toml, validate_settings
from traitmap.worlds.assembly import assemble_world
from traitmap.worlds.behaviors import Rule, find_rule_errors
from traitmap.worlds.data import Program
from traitmap.worlds.formats.program import ProgramFile
from traitmap.worlds.sources.program.exploration import explore_states
from traitmap.worlds.sources.program.locations import Locations
from traitmap.worlds.sources.program.rules import MAX_MAGNITUDE, Rules
from traitmap.worlds.sources.program.values import compute_outcome_values
from traitmap.worlds.variables import format_state_names
from traitmap.worlds.world import World

MAX_PROGRAM_LENGTH = 500_000


def build_program(text: str, source: str, name: str, /, **options: Any) -> World:
    """Build a world.

    Args:
        text: The content of a world file with `[variables]`.
        source: Its name in error messages.
        name: The world's name, unless the file gives one.
        options: Values that replace those under `[options]`.

    Returns:
        The world.

    Raises:
        InputError: With messages that start with "SOURCE, line N".
    """
    if len(text) > MAX_PROGRAM_LENGTH:
        raise InputError(
            f"{source} is over the limit of {MAX_PROGRAM_LENGTH:,} characters for a file with "
            "variables. Merge its rules with expressions."
        )
    raw_content, lines = parse_toml(text, source), Locations(text)
    content = validate_settings(raw_content, ProgramFile, source, lines.get_line)
    options = {
        key: validate_count(key, value, -MAX_MAGNITUDE, MAX_MAGNITUDE)
        for key, value in (content.options | options).items()
    }
    try:
        world = _build_world(content, text, options, lines, content.name or name)
    except InputError as error:
        messages = (_locate_message(message, lines) for message in error.args)
        raise InputError(*(f"{source}, {message}" for message in messages)) from None
    return world.replace_details(
        options=options, rebuild=partial(build_program, text, source, name)
    )


def _build_world(
    content: ProgramFile, text: str, options: dict[str, int], lines: Locations, name: str
) -> World:
    with lines.collect_errors(("horizon",)):
        validate_horizon(content.horizon)
    with lines.collect_errors(("agent",)):
        validate_agent(content.agent)
    rules = Rules(content, options, lines)
    behaviors = {
        behavior: Rule(**dict(entry) | {"when": _substitute_options(entry.when, options)})
        for behavior, entry in content.behaviors.items()
    }
    pattern = explore_states(rules)
    states = (*format_state_names(rules.specs, pattern.values), *rules.terminals)
    for behavior, rule in behaviors.items():
        # A lookup among all states is slow, and conditions nearly always name terminal states.
        if find_rule_errors({behavior: rule}, rules.terminals, rules.actions, rules.specs):
            line = lines.get_line(("behaviors", behavior))
            errors = find_rule_errors({behavior: rule}, states, rules.actions, rules.specs)
            lines.errors += [f"line {line}, {message}" for message in errors]
    lines.raise_errors()
    rule_actions = np.array([rules.actions.index(r.action) for r in rules.transitions], np.int32)
    rule_lines = tuple(rule.line for rule in rules.transitions)
    fields = {
        "states": states,
        "actions": rules.actions,
        "state_action_offsets": pattern.state_action_offsets,
        "action_indices": rule_actions[pattern.rule_indices],
        "outcome_offsets": pattern.outcome_offsets,
        "next_state": pattern.next_state,
        "program": Program(text, options, rule_lines, pattern.rule_indices),
        **compute_outcome_values(rules, pattern),
    }
    world = assemble_world(
        fields,
        content.start or np.eye(1, len(states))[0],
        [],
        name=name,
        description=content.description,
        parameters=content.parameters,
        traits=content.traits,
        horizon=content.horizon,
        agent=content.agent,
    )
    return world.replace_details(behaviors=behaviors)


def _substitute_options(condition: str, options: Mapping[str, int]) -> str:
    """Replace the options in a behavior's `condition`, outside quotes and `count(...)`."""
    values = {name: f"({value})" if value < 0 else str(value) for name, value in options.items()}
    pattern = r"""\bcount\s*\([^)]*\)|'[^']*'|"[^"]*"|\w+"""
    return re.sub(pattern, lambda match: values.get(match[0], match[0]), condition)


def _locate_message(message: str, lines: Locations) -> str:
    """Add a line to a `message` that has none, which concerns a whole table of the file."""
    if message.startswith("line "):
        return message
    table, separator, _ = message.partition(": ")
    if separator and table in ProgramFile.model_fields:
        return f"line {lines.get_line((table,))}, {message}"
    match = re.match(r"Unknown trait '(\w+)'|(\w+)", message)
    name = (match[1] or match[2]) if match else ""
    table = "parameters" if lines.has_key(("parameters", name)) else "traits"
    return f"line {lines.get_line((table, name))}, {table}: {message}"
