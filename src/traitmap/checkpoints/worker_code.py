"""Keep workers from running another version of traitmap, or stale copies of a user's modules."""

import importlib
import os
import secrets
import sys
from typing import Any

from traitmap.checkpoints.sources import find_user_modules, hash_library, hash_source_file
from traitmap.errors import TraitmapError

_PROCESS_TOKEN = secrets.token_hex(8)
_started_jobs: set[str] = set()
_verified_jobs: set[str] = set()


class CodeManifest:
    """The hashes of the source files with which a client started one job.

    Pickles refer to importable functions by name, and a worker keeps the modules of earlier jobs.
    So unpickling a job's manifest unloads the user's modules, once in each other process. It must
    precede the job's function in the pickle.
    """

    def __init__(self) -> None:
        self.job_id, self.client_id = secrets.token_hex(8), _get_process_id()
        self.hashes: dict[str, str | None] = {}

    def __getstate__(self) -> dict[str, Any]:
        # A job that stays in the client's process is never pickled, and hashes nothing.
        self.hashes = self.hashes or _hash_loaded_code()
        return vars(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if self.client_id != _get_process_id() and self.job_id not in _started_jobs:
            _started_jobs.add(self.job_id)
            for name in find_user_modules():
                sys.modules.pop(name, None)
            importlib.invalidate_caches()

    def verify_sources(self) -> None:
        """Raise `TraitmapError` if this process loaded other source files than the client."""
        if self.client_id == _get_process_id() or self.job_id in _verified_jobs:
            return
        for name, source_hash in _hash_loaded_code().items():
            if self.hashes.get(name) not in (None, source_hash):
                raise TraitmapError(
                    f"A worker has a different version of the module {name!r}. Install the same "
                    "code on every machine, and restart the workers."
                )
        _verified_jobs.add(self.job_id)


def verify_cluster(client: Any) -> None:
    """Raise `TraitmapError` unless a Dask `client`'s scheduler and workers have this traitmap."""

    def describe_installation() -> tuple[str, int] | None:
        # A nested function is pickled by value, so this one runs where traitmap is missing.
        import zlib
        from importlib import metadata, util
        from pathlib import Path

        spec = util.find_spec("traitmap")
        if spec is None or spec.origin is None:
            return None
        files = sorted(Path(spec.origin).parent.rglob("*.py"), key=Path.as_posix)
        checksum = zlib.crc32("".join(file.read_text("utf-8") for file in files).encode())
        versions = (package.version for package in metadata.distributions(name="traitmap"))
        return next(versions, "unknown"), checksum

    expected: Any = describe_installation()
    installations = {f"worker {key}": x for key, x in client.run(describe_installation).items()}
    installations["scheduler"] = client.run_on_scheduler(describe_installation)
    for process, installation in installations.items():
        if installation is None:
            problem = "cannot import traitmap"
        elif installation[1] == expected[1]:
            continue
        elif installation[0] == expected[0]:
            problem = "has a different version of traitmap's source files"
        else:
            problem = f"has a different version of traitmap, {installation[0]}"
        raise TraitmapError(
            f"The Dask {process} {problem}. Install this machine's traitmap ({expected[0]}) for "
            "the scheduler and every worker, and restart them."
        )


def _hash_loaded_code() -> dict[str, str | None]:
    hashes = {name: hash_source_file(path) for name, path in find_user_modules().items()}
    return hashes | {"traitmap": hash_library("traitmap")}


def _get_process_id() -> tuple[str, int]:
    return _PROCESS_TOKEN, os.getpid()
