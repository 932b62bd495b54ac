import json
import os
import shutil
from pathlib import Path

import pytest

for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
    os.environ[variable] = "1"

ROOT = Path(__file__).parent.parent


@pytest.fixture(scope="session")
def shared_data():
    """The directory of third-party data sets, which traitmap does not distribute."""
    directory = Path(os.environ.get("TRAITMAP_DATA", ROOT.parent / "shared" / "data"))
    if not directory.is_dir():
        pytest.skip("Set TRAITMAP_DATA to the directory that holds the public data sets.")
    return directory


@pytest.fixture(scope="session")
def ankle_file():
    return ROOT / "examples" / "ankle-rehab.toml"


@pytest.fixture(scope="module")
def browser():
    """A Playwright browser. Without Chromium, the test is skipped locally and fails in CI."""
    from playwright.sync_api import sync_playwright

    executable = shutil.which("chromium") or shutil.which("chromium-browser")
    if executable is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not installed.")
    offline = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable, args=offline)


@pytest.fixture
def cli(capsys):
    """Run a command. Return its JSON with --json, its message if it fails, or else its text.

    The command gets --verbose, unless `verbose` is False.
    """
    from traitmap.cli.app import main

    def run_command(*arguments, status=0, verbose=True):
        capsys.readouterr()
        exit_status = main([str(argument) for argument in arguments] + ["--verbose"] * verbose)
        printed = capsys.readouterr()
        assert exit_status == status, printed.err
        if status:
            return printed.err
        return json.loads(printed.out) if "--json" in arguments else printed.out

    return run_command
