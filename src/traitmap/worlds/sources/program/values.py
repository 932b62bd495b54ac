"""Compute the probabilities and rewards of all outcomes, with array operations for each rule."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from traitmap.errors import InputError
from traitmap.worlds.data import Floats
from traitmap.worlds.expressions import (
    Node,
    evaluate_node,
    format_node,
    list_names,
    map_leaves,
    truncate_text,
)
from traitmap.worlds.formulas import (
    ABILITY_FOR_CONFIDENCE,
    ONE,
    Formula,
    OutcomeValues,
    ScaledFormulas,
    sum_terms,
)
from traitmap.worlds.sources.program.exploration import Pattern
from traitmap.worlds.sources.program.rules import MAX_MAGNITUDE, RuleOutcome, Rules
from traitmap.worlds.sources.program.separation import Terms, separate_terms
from traitmap.worlds.variables import StateVariables, factorize_column

MAX_INSEPARABLE_FORMULAS = 20_000
_MAX_STORED_TERMS = 100_000_000  # Outcomes times terms, at 12 bytes each.
# A probability with at most this many distinct forms is one term, which solvers read fastest.
_MAX_PROBABILITY_FORMS = 256


class _Columns(dict[str, Floats]):
    """The variables of some rows of `values`, each gathered on first use."""

    def __init__(self, values: np.ndarray, rows: np.ndarray, names: tuple[str, ...]) -> None:
        self.values_table, self.rows, self.names = values, rows, names

    def __missing__(self, name: str) -> Floats:
        self[name] = self.values_table[:, self.names.index(name)][self.rows].astype(float)
        return self[name]


class _Sums:
    """Collects one sum of terms for each outcome."""

    def __init__(self, outcome_count: int) -> None:
        self.terms: list[ScaledFormulas] = []
        self._outcome_count = outcome_count

    def add_term(self, slot: int, outcomes: np.ndarray, scale: Any, formula: Any) -> None:
        """Add to the term `slot` of `outcomes`, which is empty or has the same `formula`."""
        while len(self.terms) <= slot:
            if (len(self.terms) + 1) * self._outcome_count > _MAX_STORED_TERMS:
                raise InputError(
                    f"The sums are over the limit of {_MAX_STORED_TERMS:,} terms in all outcomes. "
                    "Use fewer parameters in one reward, or fewer states."
                )
            self.terms.append(ScaledFormulas.from_constants(np.zeros(self._outcome_count)))
        term = self.terms[slot]
        term.scale[outcomes] += scale
        term.formula[outcomes] = formula

    def build_values(self) -> OutcomeValues:
        """Return the sums. A term with scale 0 gets formula 0, since its own may not be finite."""
        for scale, formula in self.terms:
            np.multiply(formula, scale != 0, out=formula)
        return sum_terms(
            self.terms or [ScaledFormulas.from_constants(np.zeros(self._outcome_count))]
        )


def compute_outcome_values(rules: Rules, pattern: Pattern) -> dict[str, Any]:
    """Return the fields of `World` that hold formulas, probabilities, rewards and variables."""
    builder = _ValueBuilder(rules, pattern)
    # NumPy sorts 16-bit integers by radix.
    dtype = np.uint16 if len(rules.outcomes) < 2**16 else np.int32
    order = np.argsort(pattern.rule_outcomes.astype(dtype), kind="stable")
    ends = np.cumsum(np.bincount(pattern.rule_outcomes, minlength=len(rules.outcomes)))
    for outcome, indices in zip(rules.outcomes, np.split(order, ends[:-1]), strict=True):
        try:
            with np.errstate(all="ignore"):
                if len(indices):
                    builder.add_outcomes(outcome, indices)
        except InputError as error:
            raise InputError(f"{outcome.location}: {error}") from None
    fields = {name: sums.build_values() for name, sums in builder.sums.items()}
    return {**fields, "formulas": tuple(builder.formulas), "variables": builder.variables}


class _ValueBuilder:
    """Evaluates each outcome of a rule in all the states where it occurs."""

    def __init__(self, rules: Rules, pattern: Pattern) -> None:
        self._rules, self._pattern, self._names = rules, pattern, tuple(rules.specs)
        state_count = len(pattern.values)
        outcome_counts = np.diff(pattern.outcome_offsets[pattern.state_action_offsets])
        self._sources = np.repeat(np.arange(len(outcome_counts), dtype=np.int32), outcome_counts)
        fields = ["probability", "reward"]
        fields += ["true_probability"] * any(o.true_probability is not None for o in rules.outcomes)
        self.sums = {field: _Sums(len(pattern.next_state)) for field in fields}
        self.formulas = [ONE]
        self._formula_indices: dict[Node, int] = {1.0: 0}
        self._inseparable_count = 0
        final_outcomes = np.flatnonzero(pattern.next_state >= state_count).astype(np.int32)
        self.variables = StateVariables(
            rules.specs,
            pattern.values,
            len(outcome_counts),
            final_outcomes,
            pattern.values[self._sources[final_outcomes]],
        )

    def add_outcomes(self, outcome: RuleOutcome, indices: np.ndarray) -> None:
        """Fill in the outcomes `indices`, which are all instances of `outcome`."""
        before = _Columns(self._pattern.values, self._sources[indices], self._names)
        self._add_probability("probability", outcome.probability, indices, before)
        if "true_probability" in self.sums:
            true_probability = outcome.true_probability
            if true_probability is None:
                true_probability = map_leaves(
                    outcome.probability, lambda leaf: ABILITY_FOR_CONFIDENCE.get(leaf, leaf)
                )
            self._add_probability("true_probability", true_probability, indices, before)
        slots: list[Any] = []
        self._add_terms(
            "reward", separate_terms(outcome.reward, self._names), indices, before, slots
        )

        terminals = self._pattern.next_state[indices] - len(self._pattern.values)
        indices, terminals = indices[terminals >= 0], terminals[terminals >= 0]
        before = _Columns(self._pattern.values, self._sources[indices], self._names)
        final_values = self.variables.final_values
        rows = np.searchsorted(self.variables.final_outcomes, indices.astype(np.int32))
        for name, update in outcome.updates.items():
            values = np.clip(evaluate_node(update, before), -2 * MAX_MAGNITUDE, 2 * MAX_MAGNITUDE)
            final_values[rows, self._names.index(name)] = values
        for index, terminal in enumerate(self._rules.terminals.values()):
            if (is_entered := terminals == index).any():
                after = _Columns(final_values, rows[is_entered], self._names)
                terms = separate_terms(terminal.reward, self._names)
                self._add_terms("reward", terms, indices[is_entered], after, slots.copy())

    def _add_probability(
        self, field: str, node: Node, indices: np.ndarray, scope: _Columns
    ) -> None:
        # A probability with a single term must have a scale that is not negative.
        terms = separate_terms(node, self._names)
        if len(terms) > 1 or np.any(evaluate_node(next(iter(terms.values())), scope) < 0):
            if len(_find_forms(node, scope)[1]) <= _MAX_PROBABILITY_FORMS:
                terms = {node: 1.0}
            else:
                self.sums[field].add_term(1, indices, 0.0, 0)
        self._add_terms(field, terms, indices, scope, [])

    def _add_terms(
        self, field: str, terms: Terms, indices: np.ndarray, scope: _Columns, slots: list[Any]
    ) -> None:
        """Add `terms`. `slots` lists the formulas that these outcomes have so far, and grows."""
        for formula, coefficient in terms.items():
            scale = evaluate_node(coefficient, scope)
            if not np.any(scale):
                continue
            if list_names(formula).isdisjoint(self._names):
                slots += [formula] * (formula not in slots)
                index = self._get_formula_index(formula)
                self.sums[field].add_term(slots.index(formula), indices, scale, index)
            else:
                slots.append(None)
                factors, formulas = self._specialize_formula(formula, scope)
                scale = np.where(scale == 0, 0, scale * factors)
                self.sums[field].add_term(len(slots) - 1, indices, scale, formulas)

    def _specialize_formula(self, node: Node, scope: _Columns) -> tuple[Floats, np.ndarray]:
        """Return a factor and a formula index for each state, with the variables' values in it."""
        parts, forms, form_indices = _find_forms(node, scope)
        previous_count = len(self.formulas)
        factors, formulas = np.ones(len(forms)), np.zeros(len(forms), np.int32)
        for index, form in enumerate(forms.tolist()):
            if max(len(forms), self._inseparable_count + len(self.formulas) - previous_count) > (
                MAX_INSEPARABLE_FORMULAS
            ):
                raise InputError(
                    f"{truncate_text(format_node(node))!r} needs a formula for each value of its "
                    f"variables, which is over the limit of {MAX_INSEPARABLE_FORMULAS:,}. Write it "
                    "as a sum of products, each of a part with variables and a part with traits "
                    "or parameters, or use coarser variables."
                )
            specialized = _substitute_parts(node, dict(zip(parts, form, strict=True)))
            if list_names(specialized):
                formulas[index] = self._get_formula_index(specialized)
            else:
                factors[index] = evaluate_node(specialized, {})
        self._inseparable_count += len(self.formulas) - previous_count
        return factors[form_indices], formulas[form_indices]

    def _get_formula_index(self, node: Node) -> int:
        if node not in self._formula_indices:
            self._formula_indices[node] = len(self.formulas)
            self.formulas.append(Formula.from_text(format_node(node)))
        return self._formula_indices[node]


def _find_forms(node: Node, scope: _Columns) -> tuple[list[Node], Floats, np.ndarray]:
    """Return the state parts of `node`, their distinct values, and each row's index in those."""
    parts = list(dict.fromkeys(_list_state_parts(node, scope.names)))
    names = sorted(list_names(node).intersection(scope.names))
    # The parts are evaluated once for each distinct combination of their variables.
    combinations = _number_combinations(
        [scope[name].astype(np.int64) for name in names], len(scope.rows)
    )
    rows = np.empty(combinations.max() + 1, np.intp)
    rows[combinations] = np.arange(len(combinations))
    examples = {name: scope[name][rows] for name in names}
    table = np.array([evaluate_node(part, examples) for part in parts]).reshape(-1, len(rows))
    form_indices = _number_combinations(
        [np.unique(column, return_inverse=True)[1] for column in table], len(rows)
    )
    forms = np.empty((form_indices.max() + 1, len(parts)))
    forms[form_indices] = table.T
    return parts, forms, form_indices[combinations]


def _number_combinations(columns: list[np.ndarray], row_count: int) -> np.ndarray:
    """Return the index of each row of integer `columns` among the distinct rows."""
    indices = np.zeros(row_count, np.intp)
    for column in columns:
        distinct, codes = factorize_column(column)
        indices = factorize_column(indices * len(distinct) + codes)[1]
    return indices


def _list_state_parts(node: Node, variables: tuple[str, ...]) -> list[Node]:
    """Return the largest subexpressions of `node` that read variables and nothing else."""
    names = list_names(node)
    if names.isdisjoint(variables):
        return []
    if names.issubset(variables) or not isinstance(node, tuple):
        return [node]
    return [part for operand in node[1:] for part in _list_state_parts(operand, variables)]


def _substitute_parts(node: Node, values: Mapping[Node, float]) -> Node:
    """Replace subexpressions by `values`, and drop the branches that are then never taken."""
    if node in values or not isinstance(node, tuple):
        return values.get(node, node)
    operands = [_substitute_parts(operand, values) for operand in node[1:]]
    if node[0] == "if" and isinstance(operands[0], float):
        return operands[1] if operands[0] else operands[2]
    return (node[0], *operands)
