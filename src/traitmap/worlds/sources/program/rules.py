"""Parse a file's variables and rules into syntax trees, and report every error in them."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from traitmap.errors import InputError, format_unknown_name
from traitmap.worlds.assembly import validate_setting_name
from traitmap.worlds.expressions import (
    Label,
    Node,
    evaluate_node,
    list_names,
    map_leaves,
    parse_expression,
)
from traitmap.worlds.formats.program import ProgramFile, RuleEntry, VariableEntry
from traitmap.worlds.formulas import EXPRESSION_TRAITS
from traitmap.worlds.sources.program.locations import KeyPath, Locations
from traitmap.worlds.variables import VariableSpec, resolve_labels, validate_names

MAX_MAGNITUDE = 1_000_000_000  # Of an option, or a bound of a variable.


@dataclass(frozen=True)
class RuleOutcome:
    """One outcome of a rule, including what `[each_step]` and the rule add to it."""

    location: str
    probability: Node
    true_probability: Node | None
    reward: Node
    updates: dict[str, Node]  # The new value of each variable that changes, after clipping.
    update_locations: dict[str, str]
    terminal: int | None  # The index of the terminal state in `to`.


@dataclass(frozen=True)
class TransitionRule:
    """One entry of `[[transitions]]`."""

    line: int
    action: str
    when: Node
    outcomes: list[RuleOutcome]


@dataclass(frozen=True)
class TerminalRule:
    """One entry of `[terminal]`. Its expressions read the variables after the update."""

    when: Node
    reward: Node


class Rules:
    """The content of a file, with its options replaced by their values."""

    def __init__(self, content: ProgramFile, options: Mapping[str, int], lines: Locations) -> None:
        """Parse `content`, or raise InputError with every error in it."""
        self._content, self._options, self._lines = content, options, lines
        self.specs: dict[str, VariableSpec] = {}
        self.start: list[int] = []
        self._validate_declarations()
        for name, variable in content.variables.items():
            with lines.collect_errors(("variables", name)):
                self._add_variable(name, variable)
        lines.raise_errors()

        step = content.each_step
        self._step_reward = self._parse_number(step.reward, ("each_step", "reward"))
        self._step_updates = self._parse_updates(step.update, ("each_step", "update"))
        self.terminals = {
            name: TerminalRule(
                self._parse_condition(entry.when, ("terminal", name, "when")),
                self._parse_number(entry.reward, ("terminal", name, "reward")),
            )
            for name, entry in content.terminal.items()
        }
        self.transitions = [self._parse_rule(*item) for item in enumerate(content.transitions)]
        lines.raise_errors()
        self.actions = tuple(dict.fromkeys(rule.action for rule in self.transitions))
        self.outcomes = [outcome for rule in self.transitions for outcome in rule.outcomes]

    def _validate_declarations(self) -> None:
        content = self._content
        kinds: dict[str, str] = {}
        tables: dict[str, Mapping[str, Any]] = {
            "variable": content.variables,
            "option": content.options,
            "parameter": content.parameters,
        }
        for kind, names in tables.items():
            for name in names:
                with self._lines.collect_errors((f"{kind}s", name)):
                    validate_setting_name(name, kind)
                    if kinds.setdefault(name, kind) != kind:
                        raise InputError(f"{name!r} is in [{kinds[name]}s] too. Rename one.")
        for name in content.terminal:
            with self._lines.collect_errors(("terminal", name)):
                if "=" in name:
                    raise InputError("The name of a terminal state cannot contain '='.")

    def _add_variable(self, name: str, entry: VariableEntry) -> None:
        if entry.values is not None:
            if entry.min is not None or entry.max is not None or entry.clip:
                raise InputError("A variable with values has no min, max or clip. Remove them.")
            for label, count in Counter(entry.values).items():
                if count > 1:
                    raise InputError(f"The value {label!r} is listed twice. Remove one.")
                if not label or label != " ".join(label.split()) or {",", "="} & set(label):
                    raise InputError(f"Rename {label!r}, without ',', '=' or extra spaces.")
            spec = VariableSpec(0, len(entry.values) - 1, tuple(entry.values))
            start = 0.0 if entry.start is None else spec.encode_cell(str(entry.start).strip("'"))
            if math.isnan(start):
                raise InputError(format_unknown_name("start value", entry.start, spec.labels))
        elif entry.min is None or entry.max is None:
            raise InputError('Give min and max, or values = ["name", ...].')
        else:
            spec = VariableSpec(self._evaluate_bound(entry.min), self._evaluate_bound(entry.max))
            start = spec.low if entry.start is None else self._evaluate_bound(entry.start)
            if spec.low > spec.high:
                raise InputError(f"min ({spec.low}) must not be above max ({spec.high}).")
            if not spec.low <= start <= spec.high:
                raise InputError(f"start must be from {spec.low} to {spec.high}, not {start}.")
        self.specs[name] = spec
        self.start.append(int(start))

    def _evaluate_bound(self, value: float | str) -> int:
        node = parse_expression(value) if isinstance(value, str) else float(value)
        validate_names(node, list(self._options), "option")
        with np.errstate(all="ignore"):
            result = evaluate_node(resolve_labels(self._substitute_options(node), {}), {})
        if not (abs(result) <= MAX_MAGNITUDE and result % 1 == 0):
            raise InputError(f"{value} must be an integer within the limit of {MAX_MAGNITUDE:,}.")
        return int(result)

    def _parse_rule(self, index: int, entry: RuleEntry) -> TransitionRule:
        path: KeyPath = ("transitions", index)
        label = f"rule {index + 1} ({entry.action})"
        when = self._parse_condition(entry.when, (*path, "when"), f"{label}, when")
        rule_reward = self._parse_number(entry.reward, (*path, "reward"), f"{label}, reward")
        outcomes = []
        for number, outcome in enumerate(entry.outcomes):
            entry_path = (*path, "outcomes", number)
            outcome_label = f"{label}, outcome {number + 1}"
            numbers = {
                key: self._parse_number(value, (*entry_path, key), f"{outcome_label}, {key}")
                for key in ("probability", "true_probability", "reward")
                if (value := getattr(outcome, key)) is not None
            }
            outcome_updates = self._parse_updates(
                outcome.update, (*entry_path, "update"), f"{outcome_label}, update"
            )
            updates, terminal = self._step_updates | outcome_updates, None
            with self._lines.collect_errors((*entry_path, "to"), f"{outcome_label}, to"):
                if outcome.to in self.terminals:
                    terminal = list(self.terminals).index(outcome.to)
                elif outcome.to is not None:
                    hint = format_unknown_name("terminal state", outcome.to, self.terminals)
                    raise InputError(f"{hint} Each is listed under [terminal].")
            location = f"line {self._lines.get_line(entry_path)}, {outcome_label}"
            update_locations = {
                name: f"line {self._lines.get_line((*entry_path, 'update', name))}, {outcome_label}"
                if name in outcome_updates
                else f"{self._lines.format_location(('each_step', 'update', name))}, with {label}"
                for name in updates
            }
            reward = ("+", ("+", self._step_reward, rule_reward), numbers["reward"])
            probabilities = numbers["probability"], numbers.get("true_probability")
            outcomes.append(
                RuleOutcome(location, *probabilities, reward, updates, update_locations, terminal)
            )
        return TransitionRule(self._lines.get_line(path), entry.action, when, outcomes)

    def _parse_updates(
        self, updates: Mapping[str, float | str], path: KeyPath, label: str = ""
    ) -> dict[str, Node]:
        nodes = {}
        for name, value in updates.items():
            with self._lines.collect_errors((*path, name), label and f"{label} of {name}"):
                if name not in self.specs:
                    raise InputError(format_unknown_name("variable", name, self.specs))
                spec = self.specs[name]
                # A value that is exactly a label needs no second pair of quotes.
                is_label = str(value) in spec.labels and value not in self.specs
                node = Label(str(value)) if is_label else self._parse_node(value, is_shared=True)
                node = resolve_labels(node, self.specs, spec.labels)
                if self._content.variables[name].clip:
                    node = ("min", ("max", node, float(spec.low)), float(spec.high))
                nodes[name] = node
        return nodes

    def _parse_condition(self, value: Any, path: KeyPath, label: str = "") -> Node:
        with self._lines.collect_errors(path, label):
            return resolve_labels(self._parse_node(value, is_shared=True), self.specs)
        return 0.0

    def _parse_number(self, value: float | str, path: KeyPath, label: str = "") -> Node:
        with self._lines.collect_errors(path, label):
            return resolve_labels(self._parse_node(value, is_shared=False), self.specs)
        return 0.0

    def _parse_node(self, value: float | str, *, is_shared: bool) -> Node:
        """Parse `value`. If it `is_shared` by all users, it may read no trait or parameter."""
        node = parse_expression(value) if isinstance(value, str) else float(value)
        user_names = [*EXPRESSION_TRAITS, *self._content.parameters]
        valid_names = [*self.specs, *self._options, *user_names]
        for name in sorted(list_names(node)):
            if is_shared and name in user_names:
                raise InputError(
                    f"when and update cannot depend on the trait or parameter {name}, since all "
                    "users share the same states. Use a variable, or an integer under [options]."
                )
            if name not in valid_names and any(name in x.labels for x in self.specs.values()):
                raise InputError(f"Put the value {name} in quotes: '{name}'.")
        validate_names(node, valid_names, "name")
        return self._substitute_options(node)

    def _substitute_options(self, node: Node) -> Node:
        options = self._options
        return map_leaves(node, lambda leaf: float(options[leaf]) if leaf in options else leaf)
