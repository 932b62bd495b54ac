"""Build a world from a Gymnasium environment that exposes its transition table."""

import inspect
import warnings
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, Unpack

import numpy as np

from traitmap.errors import InputError, import_optional
from traitmap.worlds.assembly import WorldDetails, append_notes
from traitmap.worlds.data import Outcome
from traitmap.worlds.sources.arrays import add_confidence
from traitmap.worlds.sources.environment_validation import TransitionTable, validate_environment
from traitmap.worlds.sources.transitions import world_from_transitions
from traitmap.worlds.world import World

# The arguments by which Gymnasium's own environments turn their slips off.
_SLIP_ARGUMENTS = ("is_slippery", "is_rainy")


def world_from_gymnasium(
    environment: Any,
    *,
    intended: Callable[[Any, Any], Any] | None = None,
    start: Any = None,
    **details: Unpack[WorldDetails],
) -> World:
    """Build a world from an environment or its id. Its probabilities hold until confidence is set.

    Args:
        environment: A Gymnasium environment with a table `P`, or its id.
        intended: Maps (state, action) to the intended next state. By default that is the next
            state in the environment's non-slippery variant, if it has one.
        start: A state, or probabilities by state. By default `initial_state_distrib`.
        details: `name`, `parameters`, `traits`, `horizon` and the rest of `WorldDetails`.

    Returns:
        The world.

    Raises:
        InputError: If the environment has no table `P`, or its `step` does not follow that table.
    """
    gymnasium = import_optional("gymnasium", "gym")
    if isinstance(environment, str):
        environment = _make_environment(gymnasium, environment)
    core = environment.unwrapped
    name = environment.spec.id if environment.spec else type(core).__name__
    table: TransitionTable | None = getattr(core, "P", None)
    if table is None:
        raise InputError(f"{name} exposes no transition table P, so it cannot be a world.")
    reset_states = None
    if start is None:
        if not hasattr(core, "initial_state_distrib"):
            raise InputError(f"{name} has no initial_state_distrib. Pass start=...")
        start = reset_states = {
            state: probability
            for state, probability in enumerate(core.initial_state_distrib)
            if probability
        }
    deterministic_table = None if intended else _build_deterministic_table(environment)

    entries = [entry for rows in table.values() for row in rows.values() for entry in row]
    nonterminal_states = {to for _, to, _, terminated in entries if not terminated}
    nonterminal_states.update(start if isinstance(start, Mapping) else [start])
    # A state can be terminal in some transitions only. Those need a separate terminal state.
    terminal_names = {
        to: f"{to} (ended)" if to in nonterminal_states else to
        for _, to, _, terminated in entries
        if terminated
    }
    states = list(dict.fromkeys([*table, *terminal_names.values()]))
    terminal = set(terminal_names.values())

    def list_outcomes(state: Any, action: Any) -> list[Outcome]:
        row = list(table[state][action])
        if intended is not None:
            target = intended(state, action)
            row.sort(key=lambda entry: entry[1] != target)
            if row[0][1] != target:
                raise InputError(
                    f"State {state}, action {action}: {target} is not among its outcomes."
                )
        elif deterministic_table is not None:  # A slip may reach the same state for another reward.
            deterministic_entry = deterministic_table[state][action][0]
            row.sort(
                key=lambda entry: (
                    entry[1] != deterministic_entry[1],
                    entry[2:] != deterministic_entry[2:],
                )
            )
        return [
            Outcome(terminal_names[to] if terminated else to, p, reward)
            for p, to, reward, terminated in row
        ]

    transitions = [
        (state, action, list_outcomes(state, action))
        for state in table
        if state not in terminal
        for action in table[state]
    ]
    details = {
        "name": name,
        "positions": _compute_positions(core, len(table), len(states)),
        **details,
    }
    world = world_from_transitions(
        transitions, start=start, terminal=terminal, states=states, **details
    )
    nonterminal = [state for state in table if state not in terminal]
    try:
        time_limit = validate_environment(environment, name, nonterminal, reset_states)
        world = replace(world, time_limit=time_limit)
    except NotImplementedError:
        note = f"The table P of {name} could not be checked against its step()."
        world = append_notes(world, [note])
    if intended is None and deterministic_table is None:
        return replace(world, intentions_known=len(world.next_state) == len(world.action_indices))
    return add_confidence(world)


def _make_environment(gymnasium: Any, name: str) -> Any:
    if ":" in name:  # Gymnasium would import the module named before the colon.
        raise InputError(f"{name!r} is no environment id. Pass the environment itself in Python.")
    try:
        with warnings.catch_warnings(action="ignore"):
            return gymnasium.make(name)
    except gymnasium.error.Error as error:
        raise InputError(f"Gymnasium cannot make {name!r}. {error}") from error


def _build_deterministic_table(environment: Any) -> TransitionTable | None:
    """Return the table of the environment without slips, or None if it has no such argument."""
    core = environment.unwrapped
    argument_names = inspect.signature(type(core)).parameters
    overrides: dict[str, Any] = {
        argument: False for argument in _SLIP_ARGUMENTS if argument in argument_names
    }
    if not overrides:
        return None
    if "desc" in argument_names:  # The map may have been drawn at random.
        overrides["desc"] = [b"".join(row).decode() for row in core.desc]
    arguments = environment.spec.kwargs if environment.spec else {}
    return type(core)(**{**arguments, **overrides}).P


def _compute_positions(core: Any, cell_count: int, state_count: int) -> np.ndarray | None:
    column_count = getattr(core, "ncol", None) or getattr(core, "shape", (None, None))[-1]
    if column_count is None:
        return None
    positions = np.full((state_count, 2), np.nan)
    positions[:cell_count] = np.column_stack(np.divmod(np.arange(cell_count), column_count))
    return positions
