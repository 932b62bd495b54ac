import contextlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import traitmap as tm
from tests.worlds.helpers import FUZZ_SETTINGS
from traitmap.worlds import (
    write_starter,
)


def test_the_example_file_has_the_closed_form_values(ankle_file):
    plan = tm.solve(ankle_file, discount=0.9, confidence=1)
    assert plan.values.sel(state="jogging") == pytest.approx(19)
    assert plan.values.sel(state="recovered") == 0


@pytest.mark.parametrize("grid", [False, True])
def test_starter_files_map_and_are_never_overwritten(grid, tmp_path):
    path = write_starter(tmp_path / "mine", grid=grid)
    assert len(tm.behavior_map(path).behaviors) == 2
    with pytest.raises(tm.InputError, match="exists already"):
        write_starter(path)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_toml_as_windows_saves_it(ankle_file, tmp_path, encoding):
    text = ankle_file.read_text(encoding="utf-8").replace("injured", "blessé à la cheville")
    (tmp_path / "world.toml").write_text(text, encoding=encoding, newline="\r\n")
    assert tm.solve(tmp_path / "world.toml").path.states[0] == "blessé à la cheville"


@pytest.fixture(scope="module")
def starters(tmp_path_factory):
    directory = tmp_path_factory.mktemp("starters")
    return directory, [
        write_starter(directory / f"{grid}", grid=grid).read_text() for grid in (0, 1)
    ]


@FUZZ_SETTINGS
@given(st.randoms(use_true_random=False))
def test_a_damaged_file_solves_or_gives_an_input_error(starters, random):
    directory, texts = starters
    lines = [line for line in random.choice(texts).splitlines() if line[:1] not in ("", "#")]
    index = random.randrange(len(lines))
    values = [
        "[]",
        "{}",
        "nan",
        "-1",
        "1e999",
        '""',
        "true",
        '"0/0"',
        "[[1]]",
        "2020-01-01",
        "9" * 400,
    ]
    words = lines[index].split(" ")
    words[random.randrange(len(words))] = random.choice(values)
    lines[index] = random.choice(["", lines[random.randrange(len(lines))], *[" ".join(words)] * 3])
    (directory / "damaged.toml").write_text("\n".join(lines))
    with contextlib.suppress(tm.InputError):
        assert np.isfinite(tm.solve(directory / "damaged.toml").start_value)
