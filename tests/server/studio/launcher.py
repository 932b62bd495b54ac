"""Start `traitmap studio` on a free loopback port. The benchmark uses this too."""

import subprocess
import sys
from contextlib import contextmanager
from types import SimpleNamespace


@contextmanager
def start_studio(directory, *arguments, port=0):
    """Yield the studio's link, origin and token. Afterward, it must stop cleanly."""
    code = "import sys; from traitmap.cli.app import main; sys.exit(main())"
    command = [sys.executable, "-c", code, "studio", *arguments]
    command += ["--port", str(port), "--no-browser"]
    with subprocess.Popen(command, cwd=directory, stdout=subprocess.PIPE, text=True) as process:
        try:
            link = process.stdout.readline().split()[-1]
            origin, token = link.split("/#token=")
            yield SimpleNamespace(link=link, origin=origin, token=token, directory=directory)
        finally:
            process.terminate()
    assert process.returncode == 0
