"""Formulas of traits and parameters, and the values of outcomes in terms of them."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from traitmap.worlds.expressions import (
    Node,
    evaluate_node,
    list_names,
    map_leaves,
    normalize_text,
    parse_expression,
)
from traitmap.worlds.variables import resolve_labels

# The traits that an expression may read. A world's own parameter shadows any other trait.
EXPRESSION_TRAITS = (
    "discount",
    "confidence",
    "present_bias",
    "impatience",
    "curvature",
    "rationality",
    "ability",
)

# By default, a true probability is the believed one with these names replaced.
ABILITY_FOR_CONFIDENCE = {"confidence": "ability"}

Expression = float | str  # A constant, or the text of a formula.


@dataclass(frozen=True)
class Formula:
    """A parsed expression, such as `1 - 0.8 * confidence`."""

    text: str
    names: frozenset[str] = field(compare=False)
    tree: Node = field(compare=False, repr=False)

    @classmethod
    def from_text(cls, text: str) -> "Formula":
        """Parse `text`, or raise InputError if it is not arithmetic or exceeds a limit."""
        tree = resolve_labels(parse_expression(text), {})
        return cls(normalize_text(text), list_names(tree), tree)

    def __call__(self, parameter_values: Mapping[str, Any]) -> Any:
        """Evaluate the formula, with broadcasting. Overflow gives inf, and 0/0 gives NaN."""
        with np.errstate(all="ignore"):
            return evaluate_node(self.tree, parameter_values)


class FormulaEvaluator:
    """Evaluates many formulas. Those that differ only in their constants take one pass."""

    def __init__(self, formulas: Sequence[Formula]) -> None:
        constants_by_template: dict[Node, dict[int, list[float]]] = {}
        for row, formula in enumerate(formulas):
            template, constants = _extract_constants(formula.tree)
            constants_by_template.setdefault(template, {})[row] = constants
        self._formula_count = len(formulas)
        self._singles: list[tuple[int, Node]] = []
        self._groups = []
        for template, by_row in constants_by_template.items():
            if len(by_row) == 1:
                self._singles += [(row, formulas[row].tree) for row in by_row]
            else:
                rows, columns = np.array(list(by_row)), np.array(list(by_row.values())).T
                self._groups.append((template, rows, columns))

    def __call__(self, parameter_values: Mapping[str, Any], shape: tuple[int, ...]) -> np.ndarray:
        """Return the values as (formulas, *shape), to which `parameter_values` must broadcast."""
        if self._singles == [(0, 1.0)] and not self._groups:
            return np.ones((1, *shape))
        table = np.empty((self._formula_count, *shape))
        with np.errstate(all="ignore"):
            for row, tree in self._singles:
                table[row] = evaluate_node(tree, parameter_values)
            for template, rows, columns in self._groups:
                constants = dict(enumerate(columns[(..., *[None] * len(shape))]))
                table[rows] = evaluate_node(template, {**parameter_values, **constants})
        return table


class ScaledFormulas(NamedTuple):
    """One value for each outcome: `scale` times the world's formula with the index `formula`.

    The fields are for code that builds, stores or compiles a world. Other code uses the methods,
    whose `table` is the result of `World.evaluate_formulas`, or one column of it.
    """

    scale: NDArray[np.float64]
    formula: NDArray[np.int32]

    @classmethod
    def from_constants(cls, values: ArrayLike) -> "ScaledFormulas":
        """Return the constant `values`, as multiples of formula 0, which is always `ONE`."""
        scale = np.ascontiguousarray(values, dtype=float)
        return cls(scale, np.zeros(len(scale), np.int32))

    @property
    def terms(self) -> tuple["ScaledFormulas", ...]:
        """The terms whose sum is each outcome's value, as in `FormulaSums`."""
        return (self,)

    def stack_terms(self) -> tuple[NDArray[np.float64], NDArray[np.int32]]:
        """Return the scales and the formula indices, each as (outcomes, terms)."""
        return self.scale.reshape(-1, 1), self.formula.reshape(-1, 1)

    def take(self, outcomes: np.ndarray | slice) -> "ScaledFormulas":
        """Return the values of `outcomes`, an index array, a mask or a slice."""
        return ScaledFormulas(self.scale[outcomes], self.formula[outcomes])

    def evaluate_outcomes(self, table: np.ndarray) -> NDArray[np.float64]:
        """Return the values as (outcomes, users), or as (outcomes,) for one column of `table`."""
        return (table.T[..., self.formula] * self.scale).T

    def evaluate_pairs(
        self, table: np.ndarray, outcomes: np.ndarray, users: np.ndarray
    ) -> NDArray[np.float64]:
        """Return the value of `outcomes[i]` for the user in column `users[i]`, for each i."""
        return self.scale[outcomes] * table[self.formula[outcomes], users]

    def list_formula_indices(self) -> NDArray[np.intp]:
        """Return the sorted indices of the formulas that any outcome uses."""
        return np.flatnonzero(np.bincount(self.formula))

    def find_dependents(self, formula_mask: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """Return, for each outcome, whether it uses a formula that is true in `formula_mask`."""
        return formula_mask[self.formula]

    def format_outcome(self, outcome: int, formulas: Sequence[Formula]) -> Expression:
        """Return the value of one outcome as a constant, or as text in terms of `formulas`."""
        scale, formula = float(self.scale[outcome]), self.formula[outcome]
        if formula == 0:
            return scale
        text = formulas[formula].text
        return text if scale == 1 else f"{scale!r} * ({text})"


@dataclass(frozen=True, eq=False)
class FormulaSums:
    """One value for each outcome: the sum of several `ScaledFormulas`, whose methods it shares.

    An outcome with fewer terms has the scale 0 and the formula 0 in the remaining ones.
    """

    terms: tuple[ScaledFormulas, ...]

    def stack_terms(self) -> tuple[NDArray[np.float64], NDArray[np.int32]]:
        """Return the scales and the formula indices, each as (outcomes, terms)."""
        scales, formulas = zip(*self.terms, strict=True)
        return np.column_stack(scales), np.column_stack(formulas)

    def take(self, outcomes: np.ndarray | slice) -> "FormulaSums":
        """Return the values of `outcomes`, an index array, a mask or a slice."""
        return FormulaSums(tuple(term.take(outcomes) for term in self.terms))

    def evaluate_outcomes(self, table: np.ndarray) -> NDArray[np.float64]:
        """Return the values as (outcomes, users), or as (outcomes,) for one column of `table`."""
        return reduce(np.add, (term.evaluate_outcomes(table) for term in self.terms))

    def evaluate_pairs(
        self, table: np.ndarray, outcomes: np.ndarray, users: np.ndarray
    ) -> NDArray[np.float64]:
        """Return the value of `outcomes[i]` for the user in column `users[i]`, for each i."""
        return reduce(np.add, (term.evaluate_pairs(table, outcomes, users) for term in self.terms))

    def list_formula_indices(self) -> NDArray[np.intp]:
        """Return the sorted indices of the formulas that any outcome uses."""
        return reduce(np.union1d, (term.list_formula_indices() for term in self.terms))

    def find_dependents(self, formula_mask: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """Return, for each outcome, whether it uses a formula that is true in `formula_mask`."""
        return reduce(np.logical_or, (term.find_dependents(formula_mask) for term in self.terms))

    def format_outcome(self, outcome: int, formulas: Sequence[Formula]) -> Expression:
        """Return the value of one outcome as a constant, or as text in terms of `formulas`."""
        parts = [t.format_outcome(outcome, formulas) for t in self.terms if t.scale[outcome]]
        if len(parts) <= 1:
            return parts[0] if parts else 0.0
        return " + ".join(f"({part})" for part in parts)


OutcomeValues = ScaledFormulas | FormulaSums


def sum_terms(terms: Sequence[ScaledFormulas]) -> OutcomeValues:
    """Return the sum of one or more `terms`."""
    return terms[0] if len(terms) == 1 else FormulaSums(tuple(terms))


def renumber_formulas(values: OutcomeValues, new_indices: np.ndarray) -> OutcomeValues:
    """Return `values` with each formula index i replaced by `new_indices[i]`."""
    indices = new_indices.astype(np.int32)
    return sum_terms([ScaledFormulas(scale, indices[formula]) for scale, formula in values.terms])


def import_formulas(
    values: OutcomeValues,
    formulas: Sequence[Formula],
    new_names: Mapping[str, str],
    indices: dict[Formula, int],
) -> OutcomeValues:
    """Convert `values` from `formulas` to those in `indices`, which gains any that it lacks.

    Each key of `new_names` in a formula is replaced by its value.
    """
    new_indices = np.zeros(len(formulas), np.int32)
    for index in values.list_formula_indices():
        text = re.sub(r"\w+", lambda word: new_names.get(word[0], word[0]), formulas[index].text)
        new_indices[index] = indices.setdefault(Formula.from_text(text), len(indices))
    return renumber_formulas(values, new_indices)


def _extract_constants(tree: Node) -> tuple[Node, list[float]]:
    """Return `tree` with each constant replaced by its index in the returned list."""
    constants: list[float] = []

    def replace_constant(leaf: Node) -> Node | int:
        if not isinstance(leaf, float):
            return leaf
        constants.append(leaf)
        return len(constants) - 1

    # An index equals the float of the same value, but no float remains in the template.
    return map_leaves(tree, replace_constant), constants


ONE = Formula.from_text("1")
