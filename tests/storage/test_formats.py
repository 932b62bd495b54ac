import json

import numpy as np
import pytest

import traitmap as tm
from traitmap import storage


@pytest.mark.parametrize(
    ("error", "raised"),
    [(KeyboardInterrupt(), KeyboardInterrupt), (OSError(28, "No space left"), tm.InputError)],
)
def test_a_failed_write_leaves_the_earlier_file_and_nothing_else(tmp_path, error, raised):
    storage.write_bytes(tmp_path / "result", b"earlier")
    with pytest.raises(raised), storage.replace_atomically(tmp_path / "result") as temporary_path:
        temporary_path.write_bytes(b"half")
        raise error
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"earlier"]


def test_files_of_another_kind_or_a_later_version_are_refused(tmp_path):
    storage.save_json({"a": 1}, tmp_path / "file", kind="thing", version=2)
    assert storage.load_json(tmp_path / "file", kind="thing", version=3)["a"] == 1
    with pytest.raises(tm.InputError, match="Upgrade"):
        storage.load_json(tmp_path / "file", kind="thing", version=1)
    with pytest.raises(tm.InputError, match="not a saved other"):
        storage.load_json(tmp_path / "file", kind="other", version=2)
    with pytest.raises(tm.InputError, match="netCDF"):
        tm.BehaviorMap.load(tmp_path / "file")


def test_every_public_name_exists():
    for package in (tm, tm.worlds, tm.planning, tm.maps):
        assert all(getattr(package, name) is not None for name in package.__all__)


def test_a_write_follows_a_link_and_keeps_a_private_file_private(tmp_path):
    (file := tmp_path / ("f" * 250)).touch(0o600)
    (link := tmp_path / "link").symlink_to(file)
    storage.write_bytes(link, b"new")
    assert (file.read_bytes(), file.stat().st_mode & 0o777) == (b"new", 0o600)
    with storage.replace_atomically(file) as temporary_path:
        temporary_path.write_bytes(b"newer")
        assert temporary_path.stat().st_mode & 0o777 == 0o600


def test_a_changed_byte_anywhere_in_a_saved_file_is_noticed(tmp_path):
    tm.load_world("chain").save(file := tmp_path / "world.nc")
    content = file.read_bytes()
    for offset in range(0, len(content) - 30, 97):
        file.write_bytes(content[:offset] + bytes([content[offset] ^ 4]) + content[offset + 1 :])
        with pytest.raises(tm.InputError, match="damaged"):
            tm.load_world(file)


@pytest.mark.parametrize("part", ["next_state", "start", "reward_formula"])
def test_a_saved_world_that_lacks_a_part_is_called_damaged(tmp_path, part):
    tm.load_world("chain").save(file := tmp_path / "world.nc")
    tree = storage.load_tree(file, kind="world", version=2)
    del tree[part]
    storage.save_tree(tree, file, kind="world", version=2)
    with pytest.raises(tm.InputError, match=r"world\.nc is damaged"):
        tm.load_world(file)


def test_json_is_strict_and_accepts_numpy_values():
    content = {1: np.array([0.1, np.nan]), "é": (np.float32("inf"), -np.inf, np.int8(3), np.True_)}
    text = storage.to_json(content)
    assert text.isascii()
    assert json.loads(text) == {"1": [0.1, None], "é": [None, None, 3, True]}
