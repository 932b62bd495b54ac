import numpy as np
import pandas as pd
import pytest

from traitmap.errors import InputError
from traitmap.tables import read_table

rdata = pytest.importorskip("rdata")

FRAME = pd.DataFrame(
    {
        "person": pd.array(["José", "Ann"], "string[python]"),
        "arm": pd.Categorical(["b", "a"], pd.Index(["a", "b"], object)),
    }
).assign(steps=pd.array([3, None], "Int32"))


def write_changed(path, change, **options):
    objects = rdata.conversion.convert_python_to_r_data(FRAME, file_type="rds", **options)
    change(*objects.object.value)
    rdata.unparser.unparse_file(path, objects, file_type="rds")
    return path


def test_the_frame_with_the_expected_columns_is_read(tmp_path):
    rdata.write_rds(tmp_path / "a.rds", FRAME)
    rdata.write_rda(tmp_path / "a.RData", {"other": FRAME[["arm"]], "log": FRAME, "n": 2})
    for name in ("a.rds", "a.RData"):
        table = read_table(tmp_path / name, ["person"])
        assert (table.text("person").tolist(), table.text("arm").tolist()) == (
            ["José", "Ann"],
            ["b", "a"],
        )
        np.testing.assert_equal(table.numbers("steps"), [3, np.nan])
    with pytest.raises(InputError, match="several data frames"):
        read_table(tmp_path / "a.RData", ["arm"])


@pytest.mark.parametrize("encoding", ["latin-1", "utf-8"])
def test_text_without_an_encoding_mark(tmp_path, encoding):
    def remove_mark(person, *_):
        person.value[0].info.gp, person.value[0].value = 0, "José".encode(encoding)

    table = read_table(write_changed(tmp_path / "a.rds", remove_mark, format_version=2), ["person"])
    assert table.text("person")[0] == "José"
    assert table.encoding == (None if encoding == "utf-8" else encoding)


@pytest.mark.parametrize(
    ("r_class", "value", "days", "text"),
    [
        ("Date", 3, 3, "1970-01-04"),
        ("Date", 2932896, 2932896, "9999-12-31"),
        ("POSIXct", 3, 3 / 86400, "1970-01-01"),
    ],
)
def test_dates_and_times(tmp_path, r_class, value, days, text):
    def set_class(_, __, steps):
        steps.value[0] = value
        attributes = rdata.conversion.ConverterFromPythonToR().convert_to_r_attributes
        steps.attributes = attributes({"class": r_class})
        steps.info.attributes = steps.info.object = True

    table = read_table(write_changed(tmp_path / "a.rds", set_class), ["steps"])
    assert table.text("steps")[0].startswith(text)
    np.testing.assert_allclose(table.times("steps"), [days, np.nan])


def test_a_file_without_a_frame_is_rejected(tmp_path):
    rdata.write_rds(tmp_path / "a.rds", np.arange(3.0))
    with pytest.raises(InputError, match="no data frame"):
        read_table(tmp_path / "a.rds", [])
    (tmp_path / "b.rds").write_text("person,arm\n")
    with pytest.raises(InputError, match=r"not a readable \.rds file"):
        read_table(tmp_path / "b.rds", [])
