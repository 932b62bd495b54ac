import json
import os
import random
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from traitmap import storage
from traitmap.errors import InputError
from traitmap.storage.manifest import MANIFEST_NAME, compute_sha256


def write_outputs(directory, files, producer="first", **options):
    options = {"producer": producer, "stale_suffixes": [".csv"], **options}
    with storage.stage_outputs(directory, **options) as staging:
        for name, text in files.items():
            (staging / name).write_text(text)


def read_files(directory, *, include_manifest=False):
    files = {path.name: path.read_text() for path in directory.iterdir()}
    if not include_manifest:
        files.pop(MANIFEST_NAME, None)
    return files


def test_rerun_removes_only_its_own_unmodified_stale_tables(tmp_path):
    (tmp_path / "user.csv").write_text("user")
    write_outputs(tmp_path, {"other.csv": "other"}, producer="second")
    write_outputs(tmp_path, dict.fromkeys(["a.csv", "stale.csv", "edited.csv", "model.nc"], "1"))
    (tmp_path / "edited.csv").write_text("edited")
    write_outputs(tmp_path, {"a.csv": "2"}, force=True)
    expected = {"user.csv": "user", "other.csv": "other", "edited.csv": "edited", "model.nc": "1"}
    assert read_files(tmp_path) == expected | {"a.csv": "2"}


@pytest.mark.parametrize(("name", "reason"), [("a.csv", "modified"), ("b.csv", "not recorded")])
def test_user_content_is_replaced_only_with_force(tmp_path, name, reason):
    write_outputs(tmp_path, {"a.csv": "1"})
    (tmp_path / name).write_text("x")
    expected = read_files(tmp_path, include_manifest=True)
    files = {"a.csv": "2", "b.csv": "2"}
    with pytest.raises(InputError, match=f"{name} .{reason}.*force=True"):
        write_outputs(tmp_path, files)
    assert read_files(tmp_path, include_manifest=True) == expected
    write_outputs(tmp_path, files, force=True)
    assert read_files(tmp_path) == files


def test_exclusive_files_are_replaced_only_by_their_producer(tmp_path):
    write_outputs(tmp_path, {"log.csv": "1"}, exclusive=True)
    with pytest.raises(InputError, match="written by first"):
        write_outputs(tmp_path, {"log.csv": "2"}, producer="second")
    write_outputs(tmp_path, {"log.csv": "3"}, exclusive=True)
    assert read_files(tmp_path) == {"log.csv": "3"}


def test_inputs_are_never_replaced_or_removed(tmp_path):
    class Loaded:
        pass

    @storage.track_inputs
    def load_result(source):
        return Loaded()

    write_outputs(output := tmp_path / "out", {"log.csv": "1"})
    (tmp_path / "link.csv").symlink_to(output / "log.csv")
    result = load_result({"derived": load_result(tmp_path / "link.csv")})
    with pytest.raises(InputError, match="is an input"):
        write_outputs(output, {"log.csv": "2"}, force=True, result=result)
    write_outputs(output, {"a.csv": "2"}, result=result)
    assert read_files(output) == {"log.csv": "1", "a.csv": "2"}
    write_outputs(output, {"log.csv": "3"}, result=Loaded())
    assert read_files(output) == {"log.csv": "3"}


def test_symlink_in_the_output_directory_is_not_followed(tmp_path):
    write_outputs(output := tmp_path / "out", {"a.csv": "1"})
    (output / "a.csv").rename(target := tmp_path / "moved.csv")
    (output / "a.csv").symlink_to(target)
    with pytest.raises(InputError, match="symbolic link"):
        write_outputs(output, {"a.csv": "2"})
    write_outputs(output, {"a.csv": "2"}, force=True)
    assert (target.read_text(), read_files(output)) == ("1", {"a.csv": "2"})


def test_single_file_follows_its_symlink_and_keeps_its_permissions(tmp_path):
    (target := tmp_path / "target.csv").touch(0o600)
    (link := tmp_path / "link.csv").symlink_to(target)
    for text in "12":
        with storage.stage_file(link, producer="first") as staged:
            staged.write_text(text)
    assert (target.read_text(), target.stat().st_mode & 0o777) == ("2", 0o600)
    assert link.is_symlink()


def test_manifest_entries_outside_the_directory_are_ignored(tmp_path):
    (outside := tmp_path / "outside.csv").write_text("user")
    write_outputs(output := tmp_path / "out", {"a.csv": "1"})
    manifest = json.loads((output / MANIFEST_NAME).read_text())
    entry = manifest["files"]["a.csv"] | {"sha256": compute_sha256(outside)}
    manifest["files"] |= {"../outside.csv": entry, str(outside): entry}
    (output / MANIFEST_NAME).write_text(json.dumps(manifest))
    write_outputs(output, {"a.csv": "2"})
    assert (outside.read_text(), read_files(output)) == ("user", {"a.csv": "2"})


@pytest.mark.parametrize("files", ["", "[]}", '{"a.csv": 1}}', '{"a.csv": {}}}', "[" * 5000])
def test_damaged_manifest_permits_no_replacement(tmp_path, files):
    write_outputs(tmp_path, {"a.csv": "1"})
    header = '{"format": "traitmap output manifest", "version": 1, "files": '
    (tmp_path / MANIFEST_NAME).write_text(header + files)
    with pytest.raises(InputError, match="not recorded"):
        write_outputs(tmp_path, {"a.csv": "2"})
    write_outputs(tmp_path, {"a.csv": "2"}, force=True)
    write_outputs(tmp_path, {"a.csv": "3"})
    assert read_files(tmp_path) == {"a.csv": "3"}


def test_later_manifest_version_is_refused(tmp_path):
    storage.save_json({}, tmp_path / MANIFEST_NAME, kind="output manifest", version=2)
    with pytest.raises(InputError, match="Upgrade"):
        write_outputs(tmp_path, {"a.csv": "1"})


def test_version_1_manifest_is_read(tmp_path):
    (tmp_path / "a.csv").write_text("1")
    sample = Path(__file__).parents[1] / "saved" / "output-manifest-v1.json"
    (tmp_path / MANIFEST_NAME).write_bytes(sample.read_bytes())
    write_outputs(tmp_path, {"b.csv": "2"})
    assert read_files(tmp_path) == {"b.csv": "2"}


@pytest.mark.parametrize("failing_index", range(7))
@pytest.mark.parametrize("is_interrupt", [False, True])
def test_failure_at_any_rename_restores_the_directory(
    tmp_path, monkeypatch, failing_index, is_interrupt
):
    write_outputs(tmp_path, {"a.csv": "1", "stale.csv": "1"})
    expected = read_files(tmp_path, include_manifest=True)
    replace, indices = os.replace, iter(range(100))

    def replace_or_fail(source, target):
        if next(indices) != failing_index:
            return replace(source, target)
        if is_interrupt:  # A signal arrives after the system call has completed.
            replace(source, target)
            raise KeyboardInterrupt
        raise PermissionError(13, "Access is denied")

    monkeypatch.setattr(os, "replace", replace_or_fail)
    with pytest.raises(KeyboardInterrupt if is_interrupt else InputError):
        write_outputs(tmp_path, {"a.csv": "2", "new.csv": "2"})
    assert read_files(tmp_path, include_manifest=True) == expected


def test_failed_rollback_keeps_the_backup_and_names_it(tmp_path, monkeypatch):
    write_outputs(tmp_path, {"a.csv": "1"})
    replace = os.replace

    def replace_or_fail(source, target):
        if Path(target) == tmp_path / "a.csv":
            raise PermissionError(13, "Access is denied")
        replace(source, target)

    monkeypatch.setattr(os, "replace", replace_or_fail)
    with pytest.raises(InputError, match=r"a\.csv could not be restored.*traitmap-backup"):
        write_outputs(tmp_path, {"a.csv": "2"})
    assert [path.read_text() for path in tmp_path.glob(".traitmap-backup-*/a.csv")] == ["1"]


def test_concurrent_writers_leave_one_consistent_result(tmp_path):
    def write_result(index):
        write_outputs(tmp_path, dict.fromkeys(["a.csv", "b.csv", f"{index}.csv"], str(index)))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write_result, range(16)))
    files = read_files(tmp_path)
    index = files["a.csv"]
    assert files == dict.fromkeys(["a.csv", "b.csv", f"{index}.csv"], index)


def test_random_writes_never_lose_user_content(tmp_path):
    rng, names = random.Random(0), [f"{index}.csv" for index in range(6)]
    user_files = {}
    for step in range(150):
        selected = dict.fromkeys(rng.sample(names, 2), str(step))
        if rng.random() < 0.2:
            user_files = {rng.choice(names): f"user {step}"}
            for path in tmp_path.glob("*.csv"):
                if path.read_text().startswith("user"):
                    path.unlink()
            for name, text in user_files.items():
                (tmp_path / name).write_text(text)
        elif selected.keys() & user_files.keys():
            with pytest.raises(InputError):
                write_outputs(tmp_path, selected, rng.choice("ab"))
        else:
            write_outputs(tmp_path, selected, rng.choice("ab"))
            assert selected.items() <= read_files(tmp_path).items()
        assert user_files.items() <= read_files(tmp_path).items()


@pytest.mark.skipif(sys.platform != "linux", reason="Other systems require Unicode file names.")
def test_a_file_name_with_undecodable_bytes_is_recorded(tmp_path):
    name = os.fsdecode(b"caf\xe9.csv")
    for content in ("1", "2"):
        write_outputs(tmp_path, {name: content})
    assert (tmp_path / name).read_text() == "2"
