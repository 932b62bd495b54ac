from datetime import time, timedelta
from zipfile import ZipFile

import openpyxl
import pytest

from traitmap.errors import InputError
from traitmap.tables import read_table


def create_workbook(*rows):
    workbook = openpyxl.Workbook()
    for row in rows:
        workbook.active.append(row)
    return workbook


@pytest.fixture
def read_workbook(tmp_path):
    def read_workbook(workbook, required=("person",), xml_edit=(b"", b"")):
        workbook.save(tmp_path / "draft.xlsx")
        with (
            ZipFile(tmp_path / "draft.xlsx") as draft,
            ZipFile(tmp_path / "log.xlsx", "w") as final,
        ):
            for name in draft.namelist():
                final.writestr(
                    name, draft.read(name).replace(b"<v />", b"<v></v>").replace(*xml_edit)
                )
        return read_table(tmp_path / "log.xlsx", required, ["score"])

    return read_workbook


@pytest.mark.parametrize("method", ["numbers", "numbers_or_text", "text", "codes", "parse_ids"])
@pytest.mark.parametrize(("cell", "cause"), [("#REF!", "spreadsheet error"), ("=5*2", "formula")])
def test_errors_and_uncached_formulas_are_rejected(read_workbook, cell, cause, method):
    table = read_workbook(create_workbook(["person", "score"], ["a", 1], ["b", cell]))
    assert list(table.text("person")) == ["a", "b"]
    with pytest.raises(InputError, match=f"row 3, column 'score'.*{cause}"):
        getattr(table, method)("score")


def test_a_cached_value_is_read_but_a_placeholder_zero_is_not(read_workbook):
    workbook = create_workbook(["person", "score"], ["a", "=5*2"])
    assert read_workbook(workbook, xml_edit=(b"<v></v>", b"<v>10</v>")).numbers("score") == [10]
    with pytest.raises(InputError, match="no stored value"):
        read_workbook(workbook, xml_edit=(b"<v></v>", b"<v>0</v>")).numbers("score")


def test_a_failed_lookup_is_not_an_expression(read_workbook):
    table = read_workbook(create_workbook(["person", "score"], ["a", 1], ["b", "#N/A"]))
    with pytest.raises(InputError, match=r"row 3.*#N/A"):
        table.numbers_or_text("score")


def test_merged_cells_fill_their_rows(read_workbook):
    workbook = create_workbook(
        ["Title"], ["person", "Results"], [None, "score", "note"], ["a", 1], [None, 2], ["b", 3]
    )
    workbook.active.append(["Source: our own study"])
    for cell_range in ("A1:C1", "A2:A3", "B2:C2", "A4:A5", "A7:C7"):
        workbook.active.merge_cells(cell_range)
    table = read_workbook(workbook)
    assert list(table.text("person")) == ["a", "a", "b"]
    assert list(table.numbers("score")) == [1, 2, 3]


@pytest.mark.parametrize("required", [["person"], []])
def test_a_hidden_sheet_does_not_compete(read_workbook, required):
    workbook = create_workbook(["person", "score"], ["old", 1])
    workbook.copy_worksheet(workbook.active)["A2"] = "new"
    with pytest.raises(InputError, match="all have the expected columns"):
        read_workbook(workbook, required)
    workbook.active.sheet_state = "hidden"
    workbook.active = 1
    assert list(read_workbook(workbook, required).text("person")) == ["new"]


def test_text_follows_the_decimal_comma_but_stored_numbers_do_not(read_workbook):
    table = read_workbook(
        create_workbook(["person", "score", "a", "b"], [1, "0,5", "1.200", 1.234])
    )
    assert (table.numbers("a"), table.numbers("b")) == ([1200], [1.234])


def test_times_and_durations_are_in_days(read_workbook):
    workbook = create_workbook(["person", "t"], ["a", time(6)], ["a", timedelta(hours=36)])
    assert list(read_workbook(workbook).times("t")) == [0.25, 1.5]


def test_an_id_beyond_excels_precision_is_rejected(read_workbook):
    with pytest.raises(InputError, match=r"row 2.*rounded"):
        read_workbook(create_workbook(["person"], [1.23456789012345e17])).parse_ids("person")


def test_ods_merges_and_errors(tmp_path):
    def create_cell(text, attributes=""):
        return (
            f'<table:table-cell office:value-type="string" {attributes}>'
            f"<text:p>{text}</text:p></table:table-cell>"
        )

    rows = [
        create_cell("person") + create_cell("score"),
        create_cell("a", 'table:number-rows-spanned="2"') + create_cell("1"),
        "<table:covered-table-cell/>"
        + create_cell("Err:502", 'office:string-value="" calcext:value-type="error"'),
    ]
    namespaces = " ".join(f'xmlns:{n}="urn:{n}"' for n in ("office", "table", "text", "calcext"))
    body = "".join(f"<table:table-row>{row}</table:table-row>" for row in rows)
    with ZipFile(tmp_path / "log.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f'<office:document-content {namespaces}><table:table table:name="Log">{body}'
            "</table:table></office:document-content>",
        )
    table = read_table(tmp_path / "log.ods", ["person"])
    assert list(table.text("person")) == ["a", "a"]
    with pytest.raises(InputError, match=r"row 3.*spreadsheet error"):
        table.numbers_or_text("score")
