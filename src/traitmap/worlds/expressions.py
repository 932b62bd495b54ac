"""Parse, format and interpret expressions. Their text is never executed.

A syntax tree is a constant (float), a name (str), a `Label`, or a tuple (operator, *operands).
A condition has the value 1 or 0, and any nonzero number counts as true.
"""

import ast
import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import reduce
from itertools import pairwise
from typing import Any

import numpy as np

from traitmap.errors import InputError, format_unknown_name

MAX_EXPRESSION_LENGTH = 5_000
MAX_EXPRESSION_DEPTH = 100


@dataclass(frozen=True)
class Label:
    """A quoted name, such as `'high'`."""

    text: str


Node = float | str | Label | tuple[Any, ...]


def _return_floats(predicate: np.ufunc) -> Callable[..., Any]:
    """Wrap `predicate`, since NumPy adds booleans with a logical or."""
    return lambda *operands: predicate(*operands) * 1.0


OPERATIONS: dict[str, Callable[..., Any]] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "//": np.floor_divide,
    "%": np.mod,
    "**": np.power,
    "<": _return_floats(np.less),
    "<=": _return_floats(np.less_equal),
    ">": _return_floats(np.greater),
    ">=": _return_floats(np.greater_equal),
    "==": _return_floats(np.equal),
    "!=": _return_floats(np.not_equal),
    "and": _return_floats(np.logical_and),
    "or": _return_floats(np.logical_or),
    "not": _return_floats(np.logical_not),
    "negate": np.negative,
    "if": np.where,  # The operands are the condition, the value if true, and the value if false.
    "min": np.minimum,
    "max": np.maximum,
    "exp": np.exp,
    "log": np.log,
    "abs": np.abs,
}
_VARIADIC_FUNCTIONS = ("min", "max")
_FUNCTIONS = (*_VARIADIC_FUNCTIONS, "exp", "log", "abs")
_OPERATORS: dict[type, str] = {
    ast.Add: "+",
    ast.Sub: "-",
    ast.Mult: "*",
    ast.Div: "/",
    ast.FloorDiv: "//",
    ast.Mod: "%",
    ast.Pow: "**",
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
    ast.Eq: "==",
    ast.NotEq: "!=",
    ast.And: "and",
    ast.Or: "or",
    ast.Not: "not",
    ast.USub: "negate",
}
_SYNTAX_HINT = (
    "Use numbers, names, + - * / // % **, brackets, min, max, exp, log, abs, "
    "== != < <= > >=, and, or, not, and A if CONDITION else B."
)
# Word processors and spreadsheets insert these characters.
_TYPOGRAPHY = str.maketrans({"−": "-", "–": "-", "‘": "'", "’": "'", "≤": "<=", "≥": ">="})


def normalize_text(text: str) -> str:
    """Return the expression `text` on one line, with ASCII operators."""
    return " ".join(text.translate(_TYPOGRAPHY).split())


def parse_expression(text: str, *, allow_count: bool = False) -> Node:
    """Return the syntax tree of `text`, or raise InputError if it is invalid or exceeds a limit.

    With `allow_count`, `count(action)` becomes the name "count(action)".
    """
    if len(text) > MAX_EXPRESSION_LENGTH:
        raise InputError(
            f"An expression is over the limit of {MAX_EXPRESSION_LENGTH:,} characters."
        )
    text = normalize_text(text)
    try:
        with warnings.catch_warnings(action="ignore"):
            return _convert_node(ast.parse(text, mode="eval").body, allow_count, 0)
    except InputError as error:
        raise InputError(f"{truncate_text(text)!r} is not arithmetic. {error}") from None
    except (SyntaxError, ValueError, OverflowError, RecursionError, MemoryError):
        raise InputError(f"{truncate_text(text)!r} is not arithmetic. {_SYNTAX_HINT}") from None


def evaluate_node(node: Node, scope: Mapping[Any, Any]) -> Any:
    """Evaluate `node` with broadcasting. `scope` gives the value of each leaf that is no float."""
    if isinstance(node, tuple):
        return OPERATIONS[node[0]](*[evaluate_node(operand, scope) for operand in node[1:]])
    return node if isinstance(node, float) else scope[node]


def iterate_leaves(node: Node) -> Iterator[Node]:
    """Yield the constants, names and labels of `node`, from left to right."""
    if isinstance(node, tuple):
        for operand in node[1:]:
            yield from iterate_leaves(operand)
    else:
        yield node


def list_names(node: Node) -> frozenset[str]:
    """Return the names that `node` reads."""
    return frozenset(leaf for leaf in iterate_leaves(node) if isinstance(leaf, str))


def map_leaves(node: Node, function: Callable[[Any], Any]) -> Any:
    """Return `node` with each leaf replaced by `function(leaf)`, from left to right."""
    if isinstance(node, tuple):
        return (node[0], *[map_leaves(operand, function) for operand in node[1:]])
    return function(node)


def format_node(node: Node, *, is_operand: bool = False) -> str:
    """Return text that parses to the value of `node`, in brackets if an operand needs them."""
    if isinstance(node, float):
        text = repr(node).removesuffix(".0").replace("inf", "1e999").replace("nan", "(0 / 0)")
        return f"({text})" if is_operand and text.startswith("-") else text
    if not isinstance(node, tuple):
        return node if isinstance(node, str) else repr(node.text)
    operator, *operands = node
    if operator in _FUNCTIONS:
        return f"{operator}({', '.join(map(format_node, operands))})"
    templates = {"if": "{1} if {0} else {2}", "not": "not {0}", "negate": "-{0}"}
    texts = [format_node(operand, is_operand=True) for operand in operands]
    text = templates.get(operator, f"{{0}} {operator} {{1}}").format(*texts)
    return f"({text})" if is_operand else text


def truncate_text(text: str) -> str:
    """Return `text`, shortened for an error message."""
    return text if len(text) <= 60 else text[:57] + "..."


def _convert_node(node: ast.expr, allow_count: bool, depth: int) -> Node:
    """Convert Python's syntax tree."""
    if depth > MAX_EXPRESSION_DEPTH:
        raise InputError(f"It nests deeper than the limit of {MAX_EXPRESSION_DEPTH} operations.")

    def convert_children(*children: ast.expr) -> list[Node]:
        return [_convert_node(child, allow_count, depth + 1) for child in children]

    match node:
        case ast.Constant(value=int() | float() as value) if not isinstance(value, bool):
            return float(value)
        case ast.Constant(value=str() as text):
            return Label(text)
        case ast.Name(id=name):
            return name
        case ast.Tuple():
            raise InputError("Write decimals with a point, and no thousands separator.")
        case ast.BinOp(op=ast.BitXor()):
            raise InputError("Write a power as **, not ^.")
        case ast.BinOp(op=operator) if type(operator) in _OPERATORS:
            return (_OPERATORS[type(operator)], *convert_children(node.left, node.right))
        case ast.UnaryOp(op=ast.UAdd()):
            return convert_children(node.operand)[0]
        case ast.UnaryOp(op=operator) if type(operator) in _OPERATORS:
            return (_OPERATORS[type(operator)], *convert_children(node.operand))
        case ast.BoolOp(op=operator):
            return _join_operands(_OPERATORS[type(operator)], convert_children(*node.values))
        case ast.Compare(ops=operators) if all(type(op) in _OPERATORS for op in operators):
            inner_nodes = (inner for child in node.comparators[:-1] for inner in ast.walk(child))
            if any(isinstance(inner, ast.Compare) and len(inner.ops) > 1 for inner in inner_nodes):
                # A middle operand is copied, so nested chains would grow the tree exponentially.
                raise InputError("Join these comparisons with and.")
            pairs = zip(
                operators, pairwise(convert_children(node.left, *node.comparators)), strict=True
            )
            return _join_operands("and", [(_OPERATORS[type(op)], *pair) for op, pair in pairs])
        case ast.IfExp():
            return ("if", *convert_children(node.test, node.body, node.orelse))
        case ast.Call(
            func=ast.Name(id="count"),
            args=[ast.Name(id=action) | ast.Constant(value=str() as action)],
            keywords=[],
        ) if allow_count:
            return f"count({action})"
        case ast.Call(func=ast.Name(id=name), args=arguments, keywords=[]):
            _validate_call(name, len(arguments))
            operands = convert_children(*arguments)
            return _join_operands(name, operands) if len(operands) > 1 else (name, *operands)
    raise InputError(_SYNTAX_HINT)


def _join_operands(operator: str, operands: list[Any]) -> Any:
    """Apply an associative binary `operator` to `operands`, as a tree of logarithmic depth."""
    if len(operands) <= 2:
        return reduce(lambda left, right: (operator, left, right), operands)
    halves = operands[: len(operands) // 2], operands[len(operands) // 2 :]
    return (operator, *(_join_operands(operator, half) for half in halves))


def _validate_call(name: str, argument_count: int) -> None:
    if name not in _FUNCTIONS:
        raise InputError(format_unknown_name("function", name, _FUNCTIONS))
    is_unary = name not in _VARIADIC_FUNCTIONS
    if argument_count == 0 or is_unary != (argument_count == 1):
        raise InputError(f"{name} takes {'one argument' if is_unary else 'two or more arguments'}.")
