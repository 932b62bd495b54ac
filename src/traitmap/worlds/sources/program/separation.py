"""Write an expression as a sum of terms: a coefficient of the state times a formula of the user.

    -burden * (1 - 0.3 * habit) + pain   =   (1 - 0.3 * habit) x (-burden)  +  pain x 1

A part such as `confidence ** habit` is *inseparable*: its formula keeps the variables in it.
"""

from collections.abc import Collection

from traitmap.worlds.expressions import Node, list_names

Terms = dict[Node, Node]  # The coefficient of each formula.

_MAX_PRODUCT_TERMS = 16  # A product with more terms counts as inseparable.
_MAX_EXPANDED_POWER = 4


def separate_terms(node: Node, variables: Collection[str]) -> Terms:
    """Return the terms of `node`, whose coefficients read only `variables`."""
    names = list_names(node)
    if names.issubset(variables):
        return {1.0: node}
    if names.isdisjoint(variables) or not isinstance(node, tuple):
        return {node: 1.0}
    operator, *operands = node
    parts = [separate_terms(operand, variables) for operand in operands]
    terms: Terms | None = None
    if operator == "+":
        terms = add_terms(*parts)
    elif operator == "-":
        terms = add_terms(parts[0], _negate_terms(parts[1]))
    elif operator == "negate":
        terms = _negate_terms(parts[0])
    elif operator == "*":
        terms = _multiply_terms(parts[0], parts[1])
    elif operator == "/" and len(parts[1]) == 1:
        terms = _multiply_terms(parts[0], parts[1], "/")
    elif operator == "**" and operands[1] in range(2, _MAX_EXPANDED_POWER + 1):
        terms = _raise_terms(parts[0], operands[1])
    elif operator == "if" and list(parts[0]) == [1.0]:
        terms = {
            formula: ("if", operands[0], parts[1].get(formula, 0.0), parts[2].get(formula, 0.0))
            for formula in parts[1] | parts[2]
        }
    return terms or {node: 1.0}


def add_terms(*addends: Terms) -> Terms:
    """Return the sum of `addends`, with one term for each formula."""
    total: Terms = {}
    for terms in addends:
        for formula, value in terms.items():
            total[formula] = ("+", total[formula], value) if formula in total else value
    return total


def _negate_terms(terms: Terms) -> Terms:
    return {formula: ("negate", coefficient) for formula, coefficient in terms.items()}


def _multiply_terms(left: Terms, right: Terms, operator: str = "*") -> Terms | None:
    if len(left) * len(right) > _MAX_PRODUCT_TERMS:
        return None

    def combine_factors(first: Node, second: Node) -> Node:
        if second == 1:
            return first
        return second if first == 1 and operator == "*" else (operator, first, second)

    products = (
        {combine_factors(left_formula, right_formula): combine_factors(left_value, right_value)}
        for left_formula, left_value in left.items()
        for right_formula, right_value in right.items()
    )
    return add_terms(*products)


def _raise_terms(base: Terms, exponent: float) -> Terms | None:
    if len(base) == 1:
        return {("**", formula, exponent): ("**", x, exponent) for formula, x in base.items()}
    power: Terms | None = base
    for _ in range(int(exponent) - 1):
        power = power and _multiply_terms(power, base)
    return power
