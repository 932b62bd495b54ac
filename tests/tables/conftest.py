import pytest

from traitmap.tables import read_table


@pytest.fixture
def read_text(tmp_path):
    def read_text(text, required=("person", "next_state", "score"), encoding="utf-8"):
        path = tmp_path / "log.csv"
        path.write_bytes(text.encode(encoding))
        return read_table(path, required)

    return read_text
