import numpy as np
import pytest

from traitmap.errors import InputError
from traitmap.tables import read_table


def write_files(directory, contents):
    for name, text in contents.items():
        (directory / name).parent.mkdir(exist_ok=True)
        (directory / name).write_text(text)


def read_people(source):
    return read_table(source, ["person", "score"], file_column="person")


@pytest.mark.parametrize("pattern", ["", "*.csv"])
def test_one_file_per_person(tmp_path, pattern):
    write_files(
        tmp_path,
        {
            "007.csv": "day,score\n1,0.5\n2,1\nTotal,1.5\n",
            "p2.csv": "Title\nScore;Day;Mood\n2,5;1;oops\n",
            "p3.csv": "person,score\nP17,4\n",
            "p4.csv": "day,score\n",
            "README.txt": "Notes",
            "._p2.csv": "\0",
        },
    )
    table = read_people(tmp_path / pattern)
    assert list(table.text("person")) == ["007", "007", "p2", "P17"]
    assert list(table.numbers("score")) == [0.5, 1, 2.5, 4]
    np.testing.assert_array_equal(table.numbers("day"), [1, 2, 1, np.nan])
    assert list(table.left_out["total"]) == [4]
    with pytest.raises(InputError, match=r"p2\.csv, row 3, column 'mood'"):
        table.take(np.array([1, 2])).numbers("mood")
    with pytest.raises(InputError, match=r"p2\.csv, row 3 repeats the day of .*007\.csv, row 2"):
        table.refuse_repeats(table.codes("day")[0], "day")


def test_one_directory_per_person(tmp_path):
    write_files(tmp_path, {"a/log.csv": "score\n1\n", "b/log.csv": "score\n2\n"})
    assert list(read_people(tmp_path / "*/log.csv").text("person")) == ["a", "b"]


def test_brackets_in_a_file_name_are_no_pattern(tmp_path):
    write_files(tmp_path, {"log[1].csv": "person,score\na,1\n"})
    assert len(read_people(tmp_path / "log[1].csv")) == 1


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ({}, "matches no table"),
        ({"a.csv": "score\n1\n", "ages.csv": "age\n1\n"}, r"ages\.csv: Unknown column 'score'"),
        ({"a.csv": "score\n1\n", "a.tsv": "score\n1\n"}, "copies of one table"),
    ],
)
def test_an_invalid_directory_is_rejected(tmp_path, contents, message):
    write_files(tmp_path, contents)
    with pytest.raises(InputError, match=message):
        read_people(tmp_path)
