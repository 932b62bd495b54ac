"""The worker's loop. It reads lines "OPERATION JSON" until EOF, and writes lines "STATUS JSON"."""

import os
import sys
import traceback
from pathlib import Path
from typing import Any

from traitmap.errors import TraitmapError
from traitmap.server.studio.operations import OPERATIONS
from traitmap.server.studio.scenario import Scenario
from traitmap.server.studio.schemas import Query
from traitmap.storage import to_json


def run_operation(operation: str, query: str, upload_directory: Path) -> tuple[int, Any]:
    """Return the HTTP status and the content of the response."""
    try:
        return 200, OPERATIONS[operation](
            Scenario(Query.model_validate_json(query), upload_directory)
        )
    except TraitmapError as error:
        return 422, {"detail": str(error)}
    except Exception:
        traceback.print_exc()
        return 500, {"detail": "An internal error occurred. The terminal has the details."}


def serve_requests(upload_directory: Path) -> None:
    """Answer each line of standard input."""
    with os.fdopen(os.dup(sys.stdout.fileno()), "wb") as responses:
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # A stray print would corrupt a response.
        for line in sys.stdin.buffer:
            operation, _, query = line.decode().partition(" ")
            status, content = run_operation(operation, query, upload_directory)
            responses.write(f"{status} {to_json(content)}\n".encode(errors="replace"))
            responses.flush()


if __name__ == "__main__":
    serve_requests(Path(sys.argv[1]))
