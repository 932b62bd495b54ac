"""Warnings lead every output of a result."""

import ast
import json
from dataclasses import dataclass
from pathlib import Path

import pytest
import xarray as xr

import traitmap as tm
from traitmap import storage
from traitmap.cli.output import Output
from traitmap.cli.translation import use_flags
from traitmap.results import Overview, Result, ResultWarning
from traitmap.worlds.formatting import format_estimate, format_percent

WARNING = ResultWarning("not_converged", "R-hat is <1.3>. Raise `draws`.", {"r_hat": 1.3})


@dataclass(frozen=True, repr=False)
class Estimate(Result):
    warnings: tuple[ResultWarning, ...] = ()

    def _format_summary(self):
        return "The mean is 2."

    def _build_dict(self):
        return {"mean": 2}


class AnsweredEstimate(Estimate):
    def _build_overview(self):
        glossary = {"mean": "the <average>", "draws": "samples", "median": "unused"}
        return Overview("Choose <b>.", ["The mean is 2."], glossary)

    def _format_summary(self):
        return "The mean is 2.\nThere were <9> draws."


def test_every_type_of_result_builds_an_overview():
    # The source is parsed, since importing every result would load PyTorch.
    texts = (path.read_text("utf-8") for path in Path(tm.__file__).parent.rglob("*.py"))
    method_names = {
        node.name: [getattr(member, "name", None) for member in node.body]
        for text in texts
        if "Result)" in text
        for node in ast.parse(text).body
        if isinstance(node, ast.ClassDef) and "Result" in map(ast.unparse, node.bases)
    }
    assert {"World", "Fit", "Trial", "Surrogate"} <= method_names.keys()
    assert [
        name for name, methods in method_names.items() if "_build_overview" not in methods
    ] == []


def test_a_result_without_warnings_has_an_empty_list():
    assert repr(Estimate()) == "The mean is 2."
    assert Estimate().to_dict() == {"warnings": [], "mean": 2}


def test_warnings_lead_the_summary_the_json_and_the_report(tmp_path, capsys):
    with use_flags({"draws": "--draws"}):
        Output(out=tmp_path).emit_result(Estimate((WARNING,)))
    assert capsys.readouterr().out == "Warning: R-hat is <1.3>. Raise --draws.\nThe mean is 2.\n"
    expected = {"code": "not_converged", "message": WARNING.message, "values": {"r_hat": 1.3}}
    content = json.loads((tmp_path / "result.json").read_text())
    assert list(content.items()) == [("warnings", [expected]), ("mean", 2)]
    page = (tmp_path / "report.html").read_text()
    assert page.index('warning">Warning: R-hat is &lt;1.3&gt;') < page.index("The mean is 2.")


@pytest.mark.parametrize("warnings", [(), (WARNING,)])
def test_saved_files_keep_warnings(tmp_path, warnings):
    stamp = {"kind": "estimate", "version": 1}
    storage.save_json({}, tmp_path / "a.json", **stamp, warnings=warnings)
    storage.save_tree(xr.DataTree(), tmp_path / "a.nc", **stamp, warnings=warnings)
    assert storage.read_warnings(storage.load_json(tmp_path / "a.json", **stamp)) == warnings
    assert storage.read_warnings(storage.load_tree(tmp_path / "a.nc", **stamp).attrs) == warnings


def test_plot_rejects_an_unknown_option():
    with pytest.raises(tm.InputError, match="figure option 'colour'"):
        tm.plot(tm.load_world("chain"), colour="red")


def test_the_summary_has_the_answer_first_and_defines_terms_at_their_first_use():
    assert AnsweredEstimate((WARNING,)).summary().splitlines() == [
        f"Warning: {WARNING.message}",
        "Choose <b>.",
        "The mean is 2.",
        "There were <9> draws.",
        "  (mean: the <average>)",
        "  (draws: samples)",
    ]


def test_html_is_ordered_and_escaped_and_collapses_the_details(tmp_path):
    result = AnsweredEstimate((WARNING,))
    expected = ["&lt;1.3&gt;", "Choose &lt;b&gt;.", "the &lt;average&gt;", "<details", "&lt;9&gt;"]
    for html in (result._repr_html_(), tm.report(result, tmp_path / "report.html").read_text()):
        indices = [html.index(text) for text in expected]
        assert indices == sorted(indices)


@pytest.mark.parametrize(
    ("proportion", "expected"),
    [
        (9e-11, "0.0%"),
        (-1e-17, "0.0%"),
        (2e-5, "under 0.1%"),
        (0.99999, "over 99.9%"),
        (1, "100.0%"),
    ],
)
def test_percentages_have_no_exponent(proportion, expected):
    assert format_percent(proportion) == expected


def test_an_estimate_has_the_precision_of_its_interval():
    assert format_estimate(7.25e-4, 7.56e-6, 7.65e-3) == "0.00072 [0.00001, 0.00765]"
    assert format_estimate(1234.5, 1100.2, 1400.9, "+") == "+1234 [+1100, +1401]"
