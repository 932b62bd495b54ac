"""Run the quick setting of every script that reproduces a paper."""

import runpy
import sys
from pathlib import Path

import pytest

SCRIPTS = sorted((Path(__file__).parent.parent / "examples" / "papers").glob("[!_]*.py"))


@pytest.mark.filterwarnings("ignore:Cyclopts application invoked without tokens")
@pytest.mark.parametrize("script", SCRIPTS, ids=lambda script: script.name)
def test_quick_setting_runs(script, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", [str(script), "--quick"])
    try:
        runpy.run_path(str(script), run_name="__main__")
    except SystemExit as exit_request:
        assert not exit_request.code
    assert capsys.readouterr().out or any(tmp_path.iterdir())
