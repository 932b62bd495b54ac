"""Find the reachable states by a compiled breadth-first search.

Conditions and updates become instructions (operation, three operand registers) for a small
interpreter, so one kernel serves every file. Instruction i writes register i. The first registers
hold the state's variables, and constants are stored in their registers beforehand.
"""

import math
from collections.abc import Mapping
from functools import reduce
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from traitmap.compiling import compile_kernel
from traitmap.errors import InputError
from traitmap.worlds.data import Floats, Indices
from traitmap.worlds.expressions import Node
from traitmap.worlds.sources.program.rules import RuleOutcome, Rules
from traitmap.worlds.sources.program.separation import separate_terms
from traitmap.worlds.variables import format_state_names

MAX_PROGRAM_STATES = 2_000_000
MAX_PROGRAM_OUTCOMES = 20_000_000
_MAX_OPERATIONS = 2_000_000_000

# The kernel's operation codes are the indices of these operators.
_OPERATORS = "+ - min max < <= > >= == != and or not if * / // % ** negate abs exp log".split()  # noqa: SIM905
_OK, _INVALID_UPDATE, _DUPLICATE_ACTION, _NO_ACTION, _STATE_LIMIT, _WORK_LIMIT = range(6)
# The columns of the table of rules, and of the table of their outcomes.
_ACTION, _CONDITION, _CODE_START, _BODY_START, _CODE_END, _OUTCOME_START, _OUTCOME_END = range(7)
_IS_POSSIBLE, _TERMINAL, _HAS_TO, _FIRST_VALUE = range(4)


class Pattern(NamedTuple):
    """The reachable states, in breadth-first order, with their state-actions and outcomes."""

    values: Indices  # As (states, variables).
    state_action_offsets: Indices
    rule_indices: Indices
    outcome_offsets: Indices
    next_state: Indices  # Terminal state t is -1 - t until `explore_states` returns.
    rule_outcomes: Indices  # The index of each outcome in `Rules.outcomes`.


def explore_states(rules: Rules) -> Pattern:
    """Return the pattern, or raise InputError for a limit or the first state where a rule fails."""
    code = _Code(rules)
    bounds = np.array([(spec.low, spec.high) for spec in rules.specs.values()], float)
    max_states = min(math.prod(int(high - low) + 1 for low, high in bounds), MAX_PROGRAM_STATES)
    max_outcomes = min(max_states * len(rules.outcomes), MAX_PROGRAM_OUTCOMES)
    # Memory pages that the search does not write are never committed.
    sizes = (max_states + 1, len(bounds)), max_states + 1, *[max_outcomes + 1] * 4
    buffers = Pattern(*(np.empty(size, np.int32) for size in sizes))
    buffers.values[0] = rules.start
    registers = np.array(code.registers)
    status, state, first, second = _search_states(
        np.array(code.instructions, np.uint32),
        registers,
        np.array(code.rule_rows, np.int32),
        np.array(code.outcome_rows, np.int32),
        bounds,
        np.zeros(2 ** (2 * max_states).bit_length(), np.int32),
        buffers,
    )
    if status != _OK:
        (name,) = format_state_names(rules.specs, buffers.values[state : state + 1])
        raise InputError(_format_failure(rules, code, registers, status, name, first, second))
    state_count, state_action_count, outcome_count = state, first, second
    next_state = buffers.next_state[:outcome_count]
    return Pattern(
        buffers.values[:state_count].copy(),
        np.pad(buffers.state_action_offsets[: state_count + 1], (0, len(rules.terminals)), "edge"),
        buffers.rule_indices[:state_action_count].copy(),
        buffers.outcome_offsets[: state_action_count + 1].copy(),
        np.where(next_state < 0, state_count - 1 - next_state, next_state),
        buffers.rule_outcomes[:outcome_count],
    )


class _Code:
    """The instructions of all rules. Equal subexpressions of one rule are computed once."""

    def __init__(self, rules: Rules) -> None:
        self._rules = rules
        self._variables = {name: index for index, name in enumerate(rules.specs)}
        self.instructions = [(0, 0, 0, 0)] * len(rules.specs)
        self.rule_rows: list[tuple[int, ...]] = []
        self.outcome_rows: list[tuple[int, ...]] = []
        # Constant k has the operand -1 - k until all instructions are known.
        self._constants: dict[float, int] = {}
        self._computed: dict[tuple[int, ...], int] = {}
        for rule in rules.transitions:
            self._computed.clear()
            start, first_outcome = len(self.instructions), len(self.outcome_rows)
            condition = self._emit_node(rule.when, self._variables)
            body_start = len(self.instructions)
            for rank, outcome in enumerate(rule.outcomes):
                self._emit_outcome(outcome, is_intended=rank == 0)
            ranges = start, body_start, len(self.instructions), first_outcome
            action = rules.actions.index(rule.action)
            self.rule_rows.append((action, condition, *ranges, len(self.outcome_rows)))
        count = len(self.instructions)
        self.registers = [0.0] * count + list(self._constants)
        for rows in (self.instructions, self.rule_rows, self.outcome_rows):
            rows[:] = [tuple(x if x >= 0 else count - 1 - x for x in row) for row in rows]  # type: ignore[misc]

    def _emit_outcome(self, outcome: RuleOutcome, *, is_intended: bool) -> None:
        before = self._variables
        after = before | {name: self._emit_node(x, before) for name, x in outcome.updates.items()}
        terminal = self._emit_node(
            -1.0 if outcome.terminal is None else float(outcome.terminal), {}
        )
        if outcome.terminal is None:
            for index, rule in reversed(list(enumerate(self._rules.terminals.values()))):
                if rule.when != 0:
                    operands = self._emit_node(rule.when, after), self._emit_node(float(index), {})
                    terminal = self._emit_instruction("if", *operands, terminal)
        condition = 1.0 if is_intended else _build_possibility_condition(outcome, self._rules)
        is_possible, has_to = self._emit_node(condition, before), outcome.terminal is not None
        self.outcome_rows.append((is_possible, terminal, int(has_to), *after.values()))

    def _emit_node(self, node: Node, variables: Mapping[str, int]) -> int:
        if isinstance(node, tuple):
            operands = [self._emit_node(operand, variables) for operand in node[1:]]
            return self._emit_instruction(node[0], *operands)
        if isinstance(node, float):
            return self._constants.setdefault(node, -1 - len(self._constants))
        return variables[str(node)]

    def _emit_instruction(self, operator: str, first: int, second: int = 0, third: int = 0) -> int:
        instruction = (_OPERATORS.index(operator), first, second, third)
        if instruction not in self._computed:
            self._computed[instruction] = len(self.instructions)
            self.instructions.append(instruction)
        return self._computed[instruction]


def _build_possibility_condition(outcome: RuleOutcome, rules: Rules) -> Node:
    """Return a condition that is false where the outcome has probability 0 for every user."""
    probabilities = [p for p in (outcome.probability, outcome.true_probability) if p is not None]
    coefficients = [c for p in probabilities for c in separate_terms(p, rules.specs).values()]
    if any(isinstance(coefficient, float) and coefficient for coefficient in coefficients):
        return 1.0
    return reduce(lambda left, right: ("or", left, right), coefficients)


def _format_failure(
    rules: Rules, code: _Code, registers: Floats, status: int, state: str, first: int, second: int
) -> str:
    if status == _INVALID_UPDATE:
        name, spec = list(rules.specs.items())[second]
        value = registers[code.outcome_rows[first][_FIRST_VALUE + second]]
        if spec.labels:
            problem = f"gets a value that is not one of {', '.join(spec.labels)}. Add it to values"
        elif not value.is_integer():
            problem = f"becomes {value:g}, which is no integer. Divide with // instead"
        else:
            problem = (
                f"becomes {value:.12g}, outside its range of {spec.low} to {spec.high}. "
                "Widen the range, add clip = true to the variable, or restrict the rule with when"
            )
        location = rules.outcomes[first].update_locations[name]
        return f"{location}, in state {state}: {name} {problem}."
    if status == _DUPLICATE_ACTION:
        rule, earlier = rules.transitions[first], rules.transitions[second]
        return (
            f"line {rule.line}, rule {first + 1} ({rule.action}), in state {state}: rule "
            f"{second + 1} on line {earlier.line} holds too, so there are two rules for one "
            "action. Make their when conditions exclusive."
        )
    if status == _NO_ACTION:
        origin = (
            f"{rules.outcomes[first].location}: this outcome leads to"
            if first >= 0
            else f"line {rules.transitions[0].line}, transitions: the start is"
        )
        return (
            f"{origin} the state {state}, which has no action. Widen the when of a rule, or add "
            "a when under [terminal]."
        )
    limit = (
        f"{MAX_PROGRAM_STATES:,} reachable states or {MAX_PROGRAM_OUTCOMES:,} outcomes"
        if status == _STATE_LIMIT
        else f"{_MAX_OPERATIONS:,} operations in its conditions and updates"
    )
    return f"variables: The world is over the limit of {limit}. Use fewer or coarser variables."


@compile_kernel(nogil=True, error_model="numpy")
def _run_instructions(code: NDArray[np.uint32], registers: Floats, start: int, end: int) -> None:
    for index in range(np.uint64(start), np.uint64(end)):
        operation, a, b = code[index, 0], registers[code[index, 1]], registers[code[index, 2]]
        # ruff: disable[E701]
        # fmt: off
        if operation == 0: result = a + b
        elif operation == 1: result = a - b
        elif operation == 2: result = np.minimum(a, b)
        elif operation == 3: result = np.maximum(a, b)
        elif operation == 4: result = 1.0 * (a < b)
        elif operation == 5: result = 1.0 * (a <= b)
        elif operation == 6: result = 1.0 * (a > b)
        elif operation == 7: result = 1.0 * (a >= b)
        elif operation == 8: result = 1.0 * (a == b)
        elif operation == 9: result = 1.0 * (a != b)
        elif operation == 10: result = 1.0 * ((a != 0) & (b != 0))
        elif operation == 11: result = 1.0 * ((a != 0) | (b != 0))
        elif operation == 12: result = 1.0 * (a == 0)
        elif operation == 13: result = b if a != 0 else registers[code[index, 3]]
        elif operation == 14: result = a * b
        elif operation == 15: result = a / b
        elif operation == 16: result = np.floor_divide(a, b)
        elif operation == 17: result = np.mod(a, b)
        elif operation == 18: result = np.power(a, b)
        elif operation == 19: result = -a
        elif operation == 20: result = abs(a)
        elif operation == 21: result = np.exp(a)
        else: result = np.log(a)
        # fmt: on
        # ruff: enable[E701]
        registers[index] = result


@compile_kernel(nogil=True, inline="always")
def _insert_state(values: Indices, candidate: int, hash_table: Indices) -> int:
    """Return the first state that equals row `candidate`. The table holds state indices plus 1."""
    key, mask = np.uint64(0), np.uint64(len(hash_table) - 1)
    for variable in range(values.shape[1]):
        key = (key + np.uint64(values[candidate, variable])) * np.uint64(0x9E3779B97F4A7C15)
        key ^= key >> np.uint64(32)
    slot = key & mask
    while hash_table[slot]:
        state, is_equal = hash_table[slot] - 1, True
        for variable in range(values.shape[1]):
            is_equal &= values[state, variable] == values[candidate, variable]
        if is_equal:
            return state
        slot = (slot + np.uint64(1)) & mask
    hash_table[slot] = candidate + 1
    return candidate


@compile_kernel(nogil=True)
def _search_states(
    code: NDArray[np.uint32],
    registers: Floats,
    rules: Indices,
    outcomes: Indices,
    bounds: Floats,
    hash_table: Indices,
    pattern: Pattern,
) -> tuple[int, int, int, int]:
    """Fill `pattern`. Return a status with the counts, or with the failing state and details."""
    values, state_action_offsets, rule_indices, outcome_offsets, next_state, rule_outcomes = pattern
    state, state_count, state_action_count, outcome_count, operation_count = 0, 1, 0, 0, 0
    _insert_state(values, 0, hash_table)
    state_action_offsets[0] = outcome_offsets[0] = 0
    while state < state_count:
        for variable in range(len(bounds)):
            registers[variable] = values[state, variable]
        for rule in range(len(rules)):
            _run_instructions(code, registers, rules[rule, _CODE_START], rules[rule, _BODY_START])
            operation_count += 2 + rules[rule, _BODY_START] - rules[rule, _CODE_START]
            if registers[rules[rule, _CONDITION]] == 0:
                continue
            for earlier in range(state_action_offsets[state], state_action_count):
                if rules[rule_indices[earlier], _ACTION] == rules[rule, _ACTION]:
                    return _DUPLICATE_ACTION, state, rule, int(rule_indices[earlier])
            _run_instructions(code, registers, rules[rule, _BODY_START], rules[rule, _CODE_END])
            operation_count += rules[rule, _CODE_END] - rules[rule, _BODY_START]
            for outcome in range(rules[rule, _OUTCOME_START], rules[rule, _OUTCOME_END]):
                if registers[outcomes[outcome, _IS_POSSIBLE]] == 0:
                    continue
                for variable in range(len(bounds)):
                    value = registers[outcomes[outcome, _FIRST_VALUE + variable]]
                    is_in_range = bounds[variable, 0] <= value <= bounds[variable, 1]
                    if value != np.floor(value) or not (is_in_range or outcomes[outcome, _HAS_TO]):
                        return _INVALID_UPDATE, state, outcome, variable
                    values[state_count, variable] = value
                target = -1 - int(registers[outcomes[outcome, _TERMINAL]])
                if target == 0:
                    target = _insert_state(values, state_count, hash_table)
                    state_count += target == state_count
                next_state[outcome_count], rule_outcomes[outcome_count] = target, outcome
                outcome_count += 1
                if state_count == len(values) or outcome_count == len(next_state):
                    return _STATE_LIMIT, state, 0, 0
            rule_indices[state_action_count] = rule
            state_action_count += 1
            outcome_offsets[state_action_count] = outcome_count
        if state_action_count == state_action_offsets[state]:
            for index in range(outcome_count):
                if next_state[index] == state:
                    return _NO_ACTION, state, int(rule_outcomes[index]), 0
            return _NO_ACTION, state, -1, 0
        if operation_count > _MAX_OPERATIONS:
            return _WORK_LIMIT, state, 0, 0
        state += 1
        state_action_offsets[state] = state_action_count
    return _OK, state_count, state_action_count, outcome_count
