import numpy as np
import pandas as pd
import pytest

from traitmap.errors import InputError
from traitmap.tables import format_exclusions, read_table, serialize_exclusions

PEOPLE = "person,score\na,0.8\nb,0.85\nc,0.9\n"


@pytest.mark.parametrize(
    ("suffix", "expected"),
    [
        ("Mean,0.85\nSD,0.05\n", {"total": 2}),
        ("\nN,3\nM,0.85\nMin,0.8\nMax,0.9\n", {"blank": 1, "total": 4}),
        ("count,3\nmean,0.85\nstd,0.05\n25%,0.82\n", {"total": 4}),
        ("SD,0.05\n", {"total": 1}),
        ("Average (all),0.85\nStd. Dev.,0.05\nEND OF FILE,\n", {"total": 2, "footnote": 1}),
        ("*** End of report ***\n", {"footnote": 1}),
        ("(3 rows)\n", {"footnote": 1}),
    ],
)
def test_summary_rows_and_trailers_are_excluded(read_text, suffix, expected):
    table = read_text(PEOPLE + suffix, [])
    assert table.parse_ids("person")[1] == ["a", "b", "c"]
    assert serialize_exclusions(table.left_out) == {"excluded_rows": expected}


@pytest.mark.parametrize("suffix", ["Max,0.9\n", "SD,0.7\n", "Max,0.9\nMean,0.86\n"])
def test_a_name_that_resembles_a_statistic_is_a_person(read_text, suffix):
    assert len(read_text(PEOPLE + suffix, []).parse_ids("person")[1]) == 4


@pytest.mark.parametrize("state", ["end", "EOF", "mean", "max", "left the program for good"])
def test_a_terminal_state_in_the_last_row_is_data(read_text, state):
    assert len(read_text(f"state,action,to\nnew,go,{state}\n{state},,\n", ["state", "to"])) == 2


@pytest.mark.parametrize("row", ["p1,refused,unknown", "p1,forty,high", "pilot,None,None"])
def test_words_in_the_first_row_do_not_make_it_a_header(read_text, row):
    assert len(read_text(f"person,age,bmi\n{row}\np2,41,25\np3,52,27\n", ["person"])) == 3


@pytest.mark.parametrize("suffix", ["parquet", "frame"])
def test_typed_sources_keep_every_row(tmp_path, suffix):
    source = pd.DataFrame(
        {"person": ["Who?", "b", "Total"], "x": ["(kg)", "1", "1"], "path": [[1], [2, 3], []]}
    )
    if suffix == "parquet":
        source.to_parquet(tmp_path / "t.parquet")
        source = tmp_path / "t.parquet"
    table = read_table(source, ["person"])
    assert len(table) == 3
    assert not table.holds_numbers("path")
    with pytest.raises(InputError, match=r"row 3.*summary row"):
        table.parse_ids("person")


@pytest.mark.parametrize(
    "body",
    [
        'b,2,"sore\nc,3,ok\nd,4,said "fine\n',
        'b,2,"\nc,3,"\nd,4,ok\n',
        'b,2,"sore\nc,3,ok\n',
        'b,2,"sore\n' + "c,3,ok\n" * 30_000 + 'd,4,5"\n',
    ],
    ids=["stray pair", "ditto marks", "single", "long"],
)
def test_an_unclosed_quote_is_reported_with_its_row(read_text, body):
    with pytest.raises(InputError, match="row 3 has an unclosed quote"):
        read_text("person,score,note\na,1,ok\n" + body, ["person"])


def test_a_cell_may_have_line_breaks(read_text):
    table = read_text('person,score,note\na,1,"tired,\nsore, cold, ""ok""" \nb,2,\n', ["person"])
    assert list(table.text("note")) == ['tired,\nsore, cold, "ok"', ""]


@pytest.mark.parametrize(
    "ids",
    [
        ["aB3x", "Ab3X", "ab3x"],
        ["9007199254740992.0", "9007199254740993.0"],
        ["1", "01", "1.000", "1.1", "1.10", "None"],
    ],
)
def test_distinct_ids_stay_distinct(read_text, ids):
    codes, _ = read_text("person\n" + "\n".join(ids), ["person"]).parse_ids("person")
    assert sorted(codes) == list(range(len(ids)))


@pytest.mark.parametrize("kind", ["pandas", "polars", "parquet"])
def test_large_integers_are_exact_beside_a_null(tmp_path, kind):
    ids = [2**53, 2**53 + 1, None]
    source = pytest.importorskip("polars").DataFrame({"person": ids, "score": [1, 2, 3]})
    if kind == "pandas":
        source = pd.DataFrame({"person": pd.array(ids, "Int64"), "score": [1, 2, 3]})
    elif kind == "parquet":
        source.write_parquet(tmp_path / "t.parquet")
        source = tmp_path / "t.parquet"
    codes, labels = read_table(source, ["person"]).parse_ids("person", allow_missing=True)
    assert (list(codes), labels) == ([0, 1, -1], [str(2**53), str(2**53 + 1)])


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("NA", "marks a missing value"),
        ("", "names no person"),
        ("p01", "differs from 'P01'.*row 2.*only in case"),
        ("1.23457E+11", "rounded"),
    ],
)
def test_unreliable_ids_are_rejected(read_text, cell, message):
    with pytest.raises(InputError, match=f"row 3.*{message}"):
        read_text(f"person,score\nP01,1\n{cell},2\n", ["person"]).parse_ids("person")


def test_currencies_and_none_are_numeric(read_text):
    table = read_text("a;b;c\n$1;1,50 €;$1\n-$2.50;None;£1\n", ["a"])
    assert table.holds_numbers("a")
    assert table.holds_numbers("b")
    assert list(table.numbers("a")) == [1, -2.5]
    np.testing.assert_array_equal(table.numbers("b"), [1.5, np.nan])
    with pytest.raises(InputError, match=r"row 3.*another currency"):
        table.numbers("c")


@pytest.mark.parametrize("padding", range(3))
def test_utf8_is_decoded_at_any_offset(read_text, padding):
    text = "a\n" + "x\n" * 99_998 + "x" * padding + "é漢"
    table = read_text(text, ["a"])
    assert table.text("a")[-1].endswith("é漢")
    assert table.encoding is None


@pytest.mark.parametrize(
    ("encoding", "text"),
    [("cp1251", "ходьба в парке"), ("cp932", "公園で散歩をする"), ("gb18030", "在公园里散步休息")],
)
def test_a_code_page_is_decoded_and_named(read_text, encoding, text):
    table = read_text("action\n" + f"{text}\n" * 5, ["action"], encoding)
    assert table.text("action")[0] == text
    assert encoding in format_exclusions(table.left_out, table.encoding)[0]


def test_a_reader_adds_its_own_exclusions(read_text):
    table = read_text(PEOPLE + "Total,2.55\n", ["person"])
    table = table.exclude_rows(table.numbers("score") < 0.9, "below 0.9")
    assert list(table.rows) == [4]
    assert list(table.left_out["below 0.9"]) == [2, 3]
    assert format_exclusions(table.left_out) == ["Excluded 3 rows: 1 total, 2 below 0.9."]
    assert format_exclusions({"blank": 0}) == []


def test_an_ascii_file_has_no_code_page(read_text):
    text = "state,action,effort,comment\na,go,1,far\n,,,\nb,go,1,none such\nb,stop,2,near\n"
    assert read_text(text, ["state"]).encoding is None
