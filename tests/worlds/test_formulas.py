import contextlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import traitmap as tm
from tests.worlds.helpers import FUZZ_SETTINGS
from traitmap.worlds import (
    world_from_transitions,
)
from traitmap.worlds.expressions import format_node
from traitmap.worlds.formulas import Formula, ScaledFormulas

_WORDS = (" if ", " else ", " and ", " not ", "<", "==", "%", "abs", "1e999")


@pytest.mark.parametrize(
    ("text", "value"),
    [("2 ** -1 + 3 * x", 6.5), ("min(x, 1, 3) / max(x, 4)", 0.25), ("log(exp(x))", 2), ("−x", -2)],
)
def test_arithmetic(text, value):
    assert Formula.from_text(text)({"x": 2.0}) == pytest.approx(value)


@pytest.mark.parametrize(
    "text",
    [
        "9**9**9",
        "(" * 3000 + "1" + ")" * 3000,
        "-" * 4000 + "1",
        "1+" * 9000 + "1",
        "x.real",
        "2^3",
    ],
    ids=lambda text: text[:8],
)
def test_invalid_or_oversized_expressions_are_rejected(text):
    with pytest.raises(tm.InputError):
        world_from_transitions([("a", "go", [("a", 1, text)])], start="a", parameters={"x": 1})


@FUZZ_SETTINGS
@given(st.lists(st.sampled_from([*"()+-*/,.e019x[]'\\ \0", "**", "min", "exp", *_WORDS])))
def test_any_text_is_a_formula_or_an_input_error(pieces):
    with contextlib.suppress(tm.InputError):
        formula = Formula.from_text("".join(pieces))
        scope = dict.fromkeys(formula.names, 0.5)
        assert np.ndim(formula(scope)) == 0
        np.testing.assert_equal(Formula.from_text(format_node(formula.tree))(scope), formula(scope))


def test_formulas_that_differ_only_in_constants_have_distinct_values():
    texts = [f"{k} - cost ** {k % 3}" for k in range(30)] + ["max(cost, 2, 1)", "-cost"]
    transitions = [("a", text, [("b", 1, text)]) for text in texts]
    world = tm.worlds.world_from_transitions(
        transitions, start="a", terminal=["b"], parameters={"cost": 0}
    )
    expected = [[k - c ** (k % 3) for k in range(30)] + [max(c, 2), -c] for c in (0.5, 3)]
    assert world.compute_rewards(cost=[0.5, 3]).tolist() == expected


def test_scaled_formulas_evaluate_to_scale_times_formula():
    values = ScaledFormulas(np.array([2.0, 3.0, 5.0]), np.array([2, 0, 2], np.int32))
    table = np.array([[1.0, 1.0], [7.0, 8.0], [0.1, 0.2]])
    expected = np.array([[0.2, 0.4], [3, 3], [0.5, 1]])
    np.testing.assert_allclose(values.evaluate_outcomes(table), expected)
    np.testing.assert_allclose(values.evaluate_outcomes(table[:, 1]), expected[:, 1])
    np.testing.assert_allclose(values.evaluate_pairs(table, [2, 0], [0, 1]), [0.5, 0.4])
    assert values.list_formula_indices().tolist() == [0, 2]
