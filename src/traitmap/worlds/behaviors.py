"""Paths, and the rules that classify them into behaviors."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from traitmap.errors import InputError, format_unknown_name
from traitmap.worlds.expressions import Node, evaluate_node, list_names, parse_expression
from traitmap.worlds.variables import VariableSpec, resolve_labels, validate_names

OTHER = "other"

# The conditions of a rule. They are also the keys of stored files.
_STATE_CONDITIONS = ("ends_in", "visits", "avoids")
_NAME_CONDITIONS = (*_STATE_CONDITIONS, "takes", "first_action")
_CONDITIONS = (*_NAME_CONDITIONS, "when")

# Each variable's specification and its value at the end of a path.
LastValues = Mapping[str, tuple[VariableSpec, float]]


@dataclass(frozen=True)
class Path:
    """The states that a user intends to pass through, and the action at each but the last."""

    states: tuple[Any, ...]
    actions: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class Rule:
    """Conditions that a path must all meet. An empty condition always holds.

    Attributes:
        ends_in: The path's last state is one of these.
        visits: The path contains one of these states.
        avoids: The path contains none of these states.
        takes: The path contains one of these actions.
        first_action: The path's first action is one of these.
        when: An expression of `count(action)`, `steps` and the variables' last values is true.
    """

    ends_in: Collection[str] = ()
    visits: Collection[str] = ()
    avoids: Collection[str] = ()
    takes: Collection[str] = ()
    first_action: Collection[str] = ()
    when: str = ""

    def __post_init__(self) -> None:
        for condition in _NAME_CONDITIONS:
            value = getattr(self, condition)
            names = [value] if isinstance(value, str | int) else value
            object.__setattr__(self, condition, frozenset(map(str, names)))

    @property
    def when_names(self) -> frozenset[str]:
        """What `when` reads: "steps", variables, and names such as "count(walk)"."""
        return list_names(parse_expression(self.when or "1", allow_count=True))

    def matches_path(self, path: Path, last_values: LastValues | None = None) -> bool:
        """Test the rule.

        Args:
            path: The path to test.
            last_values: The variables at its end, which `when` may read.

        Returns:
            Whether it meets every condition.
        """
        requirements = (
            (self.ends_in, path.states[-1:]),
            (self.visits, path.states),
            (self.takes, path.actions),
            (self.first_action, path.actions[:1]),
        )
        is_met = all(_contains_any(names, actual) for names, actual in requirements if names)
        if not is_met or _contains_any(self.avoids, path.states):
            return False
        return not self.when or _evaluate_condition(self.when, path, last_values or {})

    def expand_states(self, expand: Callable[[str], Iterable[str]]) -> "Rule":
        """Replace the state names in the conditions.

        Args:
            expand: Maps one name to the names that replace it.

        Returns:
            The new rule.
        """
        conditions = dict(vars(self))
        for condition in _STATE_CONDITIONS:
            conditions[condition] = [new for old in conditions[condition] for new in expand(old)]
        return Rule(**conditions)

    def to_dict(self) -> dict[str, Any]:
        """Convert the rule as a world file lists it.

        Returns:
            The sorted names of each condition that is set, and the text of `when`.
        """
        conditions = {k: sorted(names) for k in _NAME_CONDITIONS if (names := getattr(self, k))}
        return {**conditions, "when": self.when} if self.when else conditions


# Rules by behavior name, tried in order; or any function from a path to a behavior name.
Behaviors = Mapping[str, Rule] | Callable[[Path], str]


def parse_behaviors(behaviors: Any) -> Behaviors:
    """Convert a user's description of behaviors.

    Args:
        behaviors: A function, None, or a `Rule` or a mapping of conditions for each name.

    Returns:
        The function, or the rules by name.

    Raises:
        InputError: If a condition is unknown.
    """
    if callable(behaviors):
        return behaviors
    rules = {}
    for name, rule in (behaviors or {}).items():
        if not isinstance(rule, Rule):
            for key in rule.keys() - _CONDITIONS:
                raise InputError(
                    f"Behavior {name!r}: {format_unknown_name('condition', key, _CONDITIONS)}"
                )
            rule = Rule(**rule)
        rules[str(name)] = rule
    return rules


def classify_path(path: Path, behaviors: Behaviors, last_values: LastValues | None = None) -> str:
    """Return the behavior of `path`. Without any rules, that is the name of its last state."""
    if callable(behaviors):
        return str(behaviors(path))
    if not behaviors:
        return str(path.states[-1])
    matches = (name for name, rule in behaviors.items() if rule.matches_path(path, last_values))
    return next(matches, OTHER)


def create_unsaved_behaviors(path: Path) -> str:
    """Raise InputError. A loaded world has this instead of the function that it was saved with."""
    raise InputError(
        "This world's behaviors were named by a Python function, which a file does not hold. "
        "Give it again with world.with_behaviors(function)."
    )


def find_rule_errors(
    behaviors: Behaviors,
    states: Collection[str],
    actions: Collection[str],
    variables: Mapping[str, VariableSpec],
) -> list[str]:
    """Return a message for each unknown name and each invalid `when` in `behaviors`."""
    errors = []
    for behavior, rule in ({} if callable(behaviors) else behaviors).items():
        for condition in _NAME_CONDITIONS:
            kind, valid = (
                ("state", states) if condition in _STATE_CONDITIONS else ("action", actions)
            )
            if names := getattr(rule, condition):
                errors += [
                    f"Behavior {behavior!r}, {condition}: {format_unknown_name(kind, name, valid)}"
                    for name in sorted(names.difference(valid))
                ]
        try:
            if rule.when:
                tree, names = _parse_condition(rule.when, tuple(variables.items()))
                counts = [f"count({action})" for action in actions]
                validate_names(tree, ["steps", *counts, *variables], "name")
                if "steps" in names and "steps" in variables:
                    raise InputError("steps is the path's length. Rename the variable steps.")
        except InputError as error:
            errors += [f"Behavior {behavior!r}, when: {message}" for message in error.args]
    return errors


@lru_cache(maxsize=256)
def _parse_condition(
    text: str, variables: tuple[tuple[str, VariableSpec], ...]
) -> tuple[Node, frozenset[str]]:
    tree = resolve_labels(parse_expression(text, allow_count=True), dict(variables))
    return tree, list_names(tree)


def _evaluate_condition(text: str, path: Path, last_values: LastValues) -> bool:
    tree, names = _parse_condition(text, tuple((n, spec) for n, (spec, _) in last_values.items()))
    scope = {name: float(value) for name, (_, value) in last_values.items()}
    scope["steps"] = float(len(path.actions))
    for name in names - scope.keys():
        scope[name] = float(path.actions.count(name.removeprefix("count(")[:-1]))
    with np.errstate(all="ignore"):
        return bool(evaluate_node(tree, scope))


def _contains_any(names: Collection[str], candidates: Iterable[str]) -> bool:
    return any(candidate in names for candidate in candidates)
