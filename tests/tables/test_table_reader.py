import numpy as np
import pandas as pd
import pytest

from traitmap.errors import InputError
from traitmap.tables import read_table, write_table

COLUMNS = ["person", "next_state", "score"]
CLEAN = "person,next_state,score\n007,café,1234.5\n7,none,0.25\n8,NA,\n"


def assert_clean(table):
    assert list(table.text("person")) == ["007", "7", "8"]
    assert list(table.text("next_state")) == ["café", "none", "NA"]
    np.testing.assert_array_equal(table.numbers("score"), [1234.5, 0.25, np.nan])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace(",", ";").replace(".", ",").replace("1234", "1.234"),
        CLEAN.replace("1234.5", '"1,234.5"').replace("NA,", "NA,n/a"),
        CLEAN.replace("person,next_state", "PERSON,Next State"),
        "sep=,\nMy study; wave 1, final\n\n" + CLEAN + ",,\n  \nTotal,,1234.75\nSource: us\n",
        "```csv\n" + CLEAN + "```\n",
        CLEAN.replace("score\n", "score\n,,(points)\n"),
        CLEAN.replace("score\n", "score\n,,-\n"),
        CLEAN.replace("score\n", 'score\nWho?,Where?,How?\n"{""ImportId"":""a""}",b,c\n'),
        CLEAN.replace("\n8", "\nperson,next_state,score\n8"),
    ],
)
def test_dialect_and_encoding_do_not_change_the_result(read_text, text, encoding):
    assert_clean(read_text(text, encoding=encoding))


@pytest.mark.parametrize("kind", ["pandas", "polars", "xlsx", "parquet", "sav", "dta"])
def test_other_sources(kind, tmp_path):
    columns = {
        "person": ["007", "7", "8"],
        "next_state": ["café", "none", "NA"],
        "score": [1234.5, 0.25, None],
    }
    frame, source = pd.DataFrame(columns), tmp_path / f"log.{kind}"
    if kind == "pandas":
        source = frame.set_index("person")
    elif kind == "polars":
        source = pytest.importorskip("polars").DataFrame(columns)
    elif kind == "xlsx":
        with pd.ExcelWriter(source) as book:
            pd.DataFrame({"notes": ["hello"]}).to_excel(book, sheet_name="About")
            frame.to_excel(book, sheet_name="Data", startrow=2, startcol=1, index=False)
    elif kind == "parquet":
        write_table(frame, source)
    else:
        getattr(pytest.importorskip("pyreadstat"), f"write_{kind}")(frame, str(source))
    assert_clean(read_table(source, COLUMNS))


def test_labeled_values_are_both_names_and_numbers(tmp_path):
    path = tmp_path / "log.sav"
    labels = {"action": {0: "none", 1: "walk"}}
    frame = pd.DataFrame({"action": [1.0, 0.0, 2.0]})
    pytest.importorskip("pyreadstat").write_sav(frame, str(path), variable_value_labels=labels)
    table = read_table(path, ["action"])
    assert list(table.text("action")) == ["walk", "none", "2"]
    assert list(table.numbers("action")) == [1, 0, 2]


def test_every_row_is_accounted_for(read_text):
    table = read_text("Title\n\n" + CLEAN.replace("\n7", "\n\n7") + "Total,,3\n")
    assert list(table.rows) == [4, 6, 7]
    assert {kind: list(rows) for kind, rows in table.left_out.items()} == {
        "blank": [5],
        "total": [8],
    }
    assert table.format_location(1).endswith("log.csv, row 6")


def test_a_world_keeps_expressions_and_reserved_looking_names(read_text):
    text = "state;action;to;p\nNA;None;total;1 - confidence\nNA;go;none;0,125\ntotal;;;\n"
    table = read_text(text, ["state", "action", "to", "p"])
    assert list(table.text("state")) == ["NA", "NA", "total"]
    assert table.numbers_or_text("p") == ["1 - confidence", 0.125, ""]
    assert list(table.codes("state", ["total", "NA"])[0]) == [1, 1, 0]


def test_codes_ignore_case_and_row_order(read_text):
    cells = ["p10", "P2", "p2", "p2", "n/a", "None", "12.0", "12", "012"]
    for order in (cells, cells[::-1]):
        codes, labels = read_text("id\n" + "\n".join(order), ["id"]).codes("id")
        assert labels == ["12", "012", "None", "p2", "p10"]
        assert dict(zip(order, codes, strict=True)) == dict(
            zip(cells, [4, 3, 3, 3, -1, 2, 0, 0, 1], strict=True)
        )


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("a,b\n1.234,1", 1.234),
        ("a;b\n1,234;1", 1.234),
        ("a;b\n1.234;0,5", 1234),
        ("a;b\n1.234;0.5", 1.234),
        ('a,b\n"1,234",0.5', 1234),
        ("a;b\n1\u00a0234,5;1", 1234.5),
        ("a,b\n\u22122e-1,1", -0.2),
        ("a,b\n80%,1", 0.8),
        ("a,b\nTRUE,1", 1),
    ],
)
def test_numbers(read_text, text, value):
    assert read_text(text, ["a"]).numbers("a")[0] == value


@pytest.mark.parametrize(
    "dates",
    [
        ("2024-01-31", "2024-02-01T12:00"),
        ("31/01/2024", "01/02/2024 12:00"),
        ("1/31/2024", "2/1/2024 12:00 PM"),
        ("31.01.2024", "01.02.2024 12:00"),
        ("31 Jan 2024", "2024-02-01T13:00+01:00"),
    ],
)
def test_dates(read_text, dates):
    assert list(read_text("day\n" + "\n".join(dates), ["day"]).times("day")) == [19753, 19754.5]


@pytest.mark.parametrize(
    ("text", "method", "message"),
    [
        ("a,b\n1,1\nabout 3,1", "numbers", "row 3, column 'a': 'about 3' is not a number"),
        ("a,b\nx,p1\n1,p2\n2,p3", "numbers", "row 2.*'x' is not a number"),
        ("a,b\ninf,1", "numbers", "row 2.*not a number"),
        ('a,b\n"1,234",1', "numbers", "row 2.*may mean 1.234 or 1234"),
        ("a;b\n1.234;1", "numbers", "may mean"),
        ("a,b\n2,1", "flags", "not a flag"),
        ("a,b\n01/02/2024,1", "times", "day or the month"),
        ("a,b\n2024-01-01,1\nMay,1", "times", "row 3.*not a date"),
        ("a,b\n1,2\n0,5,2", "text", "row 3 has more cells"),
        ("a,b\n1,2,,4\n0,5", "text", "row 2 has more cells"),
        ("Title\na,b\n1,2\n0,5,2,5", "text", "row 4 has more cells"),
        ('a,b\n"1,2\n3,4', "text", "unclosed quote"),
        ("a,a\n1,2", "text", "2 columns named"),
        ("aa,b\n1,2", "text", "aa"),
        ("a,b\n", "text", "no rows"),
        ("", "text", "empty"),
    ],
)
def test_invalid_input_is_reported_with_its_cause(read_text, text, method, message):
    with pytest.raises(InputError, match=message):
        getattr(read_text(text, ["a"]), method)("a")


def test_an_unknown_name_is_reported_with_its_row(read_text):
    with pytest.raises(InputError, match=r"row 3.*wlak.*walk"):
        read_text("action\nWalk\nwlak", ["action"]).codes("action", ["walk", "rest"])


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet", "sav", "dta"])
def test_missing_and_damaged_files(tmp_path, suffix):
    path = tmp_path / f"log.{suffix}"
    with pytest.raises(InputError, match="log"):
        read_table(path, ["a"])
    path.write_bytes(bytes(range(256)))
    with pytest.raises(InputError, match="log"):
        read_table(path, ["a"])


@pytest.mark.parametrize("size", [10, 6000])
def test_write_and_read_round_trip(tmp_path, size):
    rng = np.random.default_rng(0)
    texts = ["=1+1", "-burden", "'=x", "@a", "-3", "007", 'a,"b"\nc', "Zoë", "'tis", "NA"]
    frame = pd.DataFrame({"=name": np.resize(texts, size), "x": rng.normal(size=size)})
    write_table(frame, tmp_path / "out.csv")
    assert "\n'=1+1," in (tmp_path / "out.csv").read_text("utf-8")
    table = read_table(tmp_path / "out.csv", ["x"])
    assert list(table.text("=name")) == list(frame["=name"])
    np.testing.assert_array_equal(table.numbers("x"), frame["x"])


def test_a_long_file_is_read_like_a_short_one(read_text):
    body = "id;x\n" + "".join(f"{i}.10;{i},25\n" for i in range(9000))
    table = read_text(body + "é;n/a\n", ["id", "x"])
    assert list(table.text("id")[-2:]) == ["8999.10", "é"]
    assert table.text("x")[1] == "1,25"
    np.testing.assert_array_equal(table.numbers("x")[:-1], np.arange(9000) + 0.25)
    with pytest.raises(InputError, match="row 9002"):
        read_text(body + "1;oops\n", ["id", "x"]).numbers("x")


@pytest.mark.xfail(strict=True, reason="chardet takes one cp1252 letter among digits for cp1251")
def test_a_single_accent_in_a_numeric_file_is_decoded(read_text):
    body = "id;x\n" + "".join(f"{i}.10;{i},25\n" for i in range(9000))
    assert read_text(body + "é;n/a\n", ["id", "x"], "cp1252").text("id")[-1] == "é"
