"""Run the shell commands of docs/service.md as written, on a free port."""

import json
import os
import re
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import traitmap as tm
from tests.server.processes import find_free_port
from tests.test_docs import BLOCK, ROOT


def test_the_guide_leads_from_a_deployment_file_to_a_report(tmp_path):
    commands = []
    for _, flags, code in BLOCK.findall((ROOT / "docs" / "service.md").read_text("utf-8")):
        if title := re.search(r'title="(.+)"', flags):
            (tmp_path / title[1]).write_text(code, "utf-8")
        elif "service" in flags:
            commands.append(code.replace("8000", "$PORT"))
    search_path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    variables = {"PATH": search_path, "PORT": str(find_free_port()), "no_proxy": "127.0.0.1"}
    with subprocess.Popen(
        ["bash", "-euc", "\n".join(commands)],
        cwd=tmp_path,
        env=os.environ | variables,
        start_new_session=True,
    ) as shell:
        try:
            assert shell.wait(600) == 0, (tmp_path / "service.log").read_text()[-2000:]
        finally:
            with suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)
    assert (tmp_path / "results" / "report.html").is_file()
    effects = json.loads((tmp_path / "results" / "result.json").read_text())["effects"]
    overall = [x for x in effects if x["outcome"] == "chose_exercise" and x["term"] == "overall"]
    assert len(overall) == 2 and all(effect["low"] > 0 for effect in overall)
    fit = tm.fit("exercise", tmp_path / "export" / "log.csv", traits=["discount"], rationality=2)
    assert len(fit.people) == 121
