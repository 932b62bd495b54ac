"""A worker process. Only killing a process can cancel a compiled kernel."""

import asyncio
import json
import os
import subprocess
import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path

_POLL_INTERVAL_SECONDS = 2
_CANCELED = 409, json.dumps({"detail": "Canceled.", "is_canceled": True}).encode()
_EXITED = 500, json.dumps({"detail": "The computation stopped. Try a smaller task."}).encode()


class WorkerProcess:
    """Runs the operations of `worker.py` one at a time, in the order of their arrival."""

    _process: subprocess.Popen[bytes]
    _has_answered: bool

    def __init__(self, upload_directory: Path) -> None:
        # -P keeps the working directory, which holds the user's files, off the import path.
        module = "traitmap.server.studio.worker"
        self._command = [sys.executable, "-P", "-m", module, os.fspath(upload_directory)]
        self._lock, self._cancel_count = asyncio.Lock(), 0

    async def __aenter__(self) -> None:
        self._start_process()

    async def __aexit__(self, *_: object) -> None:
        self._stop_process()

    async def run_operation(
        self, operation: str, query: str, is_abandoned: Callable[[], Awaitable[bool]]
    ) -> tuple[int, bytes]:
        """Return the HTTP status and the JSON. An abandoned request is dropped or killed."""
        cancel_count = self._cancel_count
        async with self._lock:
            if await is_abandoned() or cancel_count != self._cancel_count:
                return _CANCELED
            request = f"{operation} {query}\n".encode()
            exchange = asyncio.create_task(asyncio.to_thread(self._exchange_lines, request))
            while not (await asyncio.wait([exchange], timeout=_POLL_INTERVAL_SECONDS))[0]:
                # A process that is still importing would only have to start over.
                if self._has_answered and await is_abandoned():
                    self._process.kill()
                    self._process.wait()
            line, self._has_answered = exchange.result(), True
            is_canceled = cancel_count != self._cancel_count
            if is_canceled or self._process.poll() is not None or not line.endswith(b"\n"):
                self._stop_process()
                self._start_process()
                return _CANCELED if is_canceled else _EXITED
        status, _, body = line.partition(b" ")
        return int(status), body

    def cancel_operations(self) -> None:
        """End the running operation, and drop those that wait."""
        self._cancel_count += 1
        if self._lock.locked():
            self._process.kill()

    def _start_process(self) -> None:
        self._has_answered = False
        self._process = subprocess.Popen(
            self._command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True
        )

    def _stop_process(self) -> None:
        with suppress(OSError), self._process:  # The block closes the pipes and waits.
            self._process.kill()

    def _exchange_lines(self, request: bytes) -> bytes:
        stdin, stdout = self._process.stdin, self._process.stdout
        assert stdin and stdout
        with suppress(OSError, ValueError):  # The process was killed.
            stdin.write(request)
            stdin.flush()
            return stdout.readline()
        return b""
