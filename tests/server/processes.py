"""Start a service or a throwaway PostgreSQL cluster on loopback. The benchmark uses these too."""

import http.client
import json
import multiprocessing
import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import closing, contextmanager
from pathlib import Path

# Forking from one preloaded process saves seconds of imports at each start.
CONTEXT = multiprocessing.get_context("forkserver")
CONTEXT.set_forkserver_preload(
    ["traitmap.cli.app", "traitmap.coaching.deployment", "traitmap.server.decisions.app", "uvicorn"]
)
TIMEOUT_SECONDS = 120


def wait_until(get_value):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not (value := get_value()):
        assert time.monotonic() < deadline, f"No value after {TIMEOUT_SECONDS} s."
        time.sleep(0.02)
    return value


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def run_command(arguments, log_path, token):
    from traitmap.cli.app import main

    os.dup2(os.open(log_path, os.O_WRONLY), sys.stderr.fileno())
    os.environ.pop("TRAITMAP_TOKEN", None)
    os.environ.update({"TRAITMAP_TOKEN": token} if token else {})
    sys.exit(main(arguments))


class Service:
    """A `traitmap serve` process on a free port."""

    def __init__(self, deployment, database, token=None):
        self.token, self.port = token, None
        self.log_path = Path(deployment).with_name(f"{secrets.token_hex(4)}.log")
        self.log_path.touch()
        arguments = ["serve", str(deployment), "--database", database, "--port", "0"]
        self.process = CONTEXT.Process(target=run_command, args=(arguments, self.log_path, token))
        self.process.start()

    def wait_until_started(self):
        wait_until(lambda: "\n" in self.log_path.read_text() or not self.process.is_alive())
        assert '"started"' in self.log_path.read_text(), self.log_path.read_text()
        self.port = int(self.read_log()[0]["url"].rpartition(":")[2])
        return self

    def read_log(self):
        return [json.loads(line) for line in self.log_path.read_text().splitlines()]

    def send_request(self, method, path, body=None, headers=None):
        """Return the status and the parsed JSON. A dictionary as `body` is sent as JSON."""
        defaults = {"Content-Type": "application/json"}
        defaults |= {"Authorization": f"Bearer {self.token}"} if self.token else {}
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, TIMEOUT_SECONDS)) as client:
            content = json.dumps(body) if isinstance(body, dict) else body
            client.request(method, path, content, defaults | (headers or {}))
            response = client.getresponse()
            return response.status, json.loads(response.read())

    def kill(self):
        self.process.kill()
        self.process.join()


def find_postgres_directory():
    """Return the directory of PostgreSQL's server programs, or None."""
    candidates = [shutil.which("initdb"), *sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))]
    return next((Path(path).resolve().parent for path in candidates if path), None)


class PostgresCluster:
    """A cluster in a temporary directory, with a random password."""

    def __init__(self, directory):
        self._directory, self._port, password = directory, find_free_port(), secrets.token_hex(8)
        self.url = f"postgresql://traitmap:{password}@127.0.0.1:{self._port}"
        (directory / "password").write_text(password)
        self._user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root.
        for path in [directory, directory / "password"] if self._user else []:
            shutil.chown(path, self._user)
        options = "--username=traitmap", "--pwfile=password", "--auth=password", "--encoding=UTF8"
        self._run_program("initdb", *options, "--no-locale", "--no-sync")

    def start(self):
        options = f"-p {self._port} -c listen_addresses=127.0.0.1 -c unix_socket_directories=''"
        self._run_program("pg_ctl", "start", "--log=server.log", f"--options={options}")

    def stop(self):
        self._run_program("pg_ctl", "stop", "--mode=immediate")

    def create_database(self):
        import psycopg

        name = f"test_{secrets.token_hex(4)}"
        with psycopg.connect(f"{self.url}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"{self.url}/{name}"

    def _run_program(self, name, *arguments):
        command = [find_postgres_directory() / name, "--pgdata=data", *arguments]
        result = subprocess.run(
            command, cwd=self._directory, user=self._user, capture_output=True, text=True
        )
        assert result.returncode == 0, result.stdout + result.stderr


@contextmanager
def run_postgres():
    with tempfile.TemporaryDirectory() as directory:
        cluster = PostgresCluster(Path(directory))
        cluster.start()
        try:
            yield cluster
        finally:
            cluster.stop()
