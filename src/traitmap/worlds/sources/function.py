"""Build a world from a Python function, by finding the states that can be reached."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any, Unpack

from traitmap.errors import InputError
from traitmap.worlds.assembly import WorldDetails, validate_state_count
from traitmap.worlds.behaviors import Path
from traitmap.worlds.data import Outcome
from traitmap.worlds.sources.misspellings import find_misspelled_terminals
from traitmap.worlds.sources.transitions import Transition, parse_outcome, world_from_transitions
from traitmap.worlds.world import World


def world_from_function(
    actions: Callable[[Any], Mapping[Any, Sequence[Any]] | None],
    *,
    start: Hashable | Mapping[Any, float],
    **details: Unpack[WorldDetails],
) -> World:
    """Build a world from a function that gives a state's actions and their outcomes.

    Args:
        actions: Maps a state to a dict of its available actions, each with a list of
            (to, probability, reward), the intended outcome first. For a terminal state it
            returns an empty dict, or None unless its name resembles another's. A state is any
            hashable value, and is named by `str`.
        start: A state, or a mapping from states to probabilities.
        details: `name`, `parameters`, `traits`, `horizon` and the rest of `WorldDetails`.
            `behaviors` and `positions` may be functions, which receive the states themselves.

    Returns:
        The world of the states that are reachable from `start`.

    Raises:
        InputError: If an outcome is invalid, two states have one name, or there are too many.
    """
    states = list(start) if isinstance(start, Mapping) else [start]
    names = {state: str(state) for state in states}
    terminal: list[Any] = []
    implicit_terminals: list[str] = []

    def iterate_transitions() -> Iterator[Transition]:
        for state in states:
            available_actions = actions(state)
            if not available_actions:
                terminal.append(state)
                if available_actions is None and isinstance(state, str):
                    implicit_terminals.append(state)
                continue
            for action, outcomes in available_actions.items():
                named_outcomes = [visit_outcome(state, action, item) for item in outcomes]
                yield names[state], action, named_outcomes
        if len(set(names.values())) < len(names):
            raise InputError("Two different states have the same text. Give each a distinct str().")

    def visit_outcome(state: Any, action: Any, outcome: Any) -> Outcome:
        try:
            to, probability, reward, true_probability = parse_outcome(outcome)
            is_new = to not in names
        except TypeError:
            raise InputError(
                f"State {state!r}, action {action!r}: {outcome!r} is no outcome. Give a list of "
                "(to, probability, reward), where `to` is hashable."
            ) from None
        if is_new:
            names[to] = str(to)
            states.append(to)
            validate_state_count(len(states))
        return Outcome(names[to], probability, reward, true_probability)

    transitions = list(iterate_transitions())
    if implicit_terminals:
        _validate_terminal_names(transitions, implicit_terminals)
    if callable(classify_path := details.get("behaviors")):
        states_by_name = {name: state for state, name in names.items()}
        details["behaviors"] = lambda path: classify_path(
            Path(tuple(states_by_name[name] for name in path.states), path.actions)
        )
    if callable(get_position := details.get("positions")):
        details["positions"] = [get_position(state) for state in states]
    return world_from_transitions(
        transitions, start=start, terminal=terminal, states=states, **details
    )


def _validate_terminal_names(transitions: list[Transition], terminals: list[str]) -> None:
    """Raise if the function returned None for a name only because it is misspelled."""
    sources = dict.fromkeys((state for state, _, _ in transitions), ())
    # Every state was reached from the start, so none is an orphan.
    for name, expected in find_misspelled_terminals(sources, terminals, sources).items():
        raise InputError(
            f"actions({name!r}) returned None. Did you mean {expected!r}? "
            f"If {name!r} is terminal, return {{}} for it."
        )
