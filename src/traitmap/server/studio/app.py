"""The studio's routes, and the guard in front of them."""

import hashlib
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.resources import files
from pathlib import Path
from typing import Any, Literal

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from traitmap.errors import InputError
from traitmap.server.guard import (
    RejectionError,
    buffer_body,
    create_error_response,
    has_bearer_token,
)
from traitmap.server.studio import documents, schemas
from traitmap.server.studio.processes import WorkerProcess
from traitmap.storage import write_bytes

_MAX_BODY_BYTES = 140_000_000  # A file of 100 MB in Base64.
_RESPONSE_HEADERS = [
    (
        b"content-security-policy",  # The editor injects its styles.
        b"default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; "
        b"base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    ),
    (b"x-content-type-options", b"nosniff"),
    (b"cache-control", b"no-store"),
]

Operation = Literal["examples", "describe", "map", "timeline", "forecast", "nudge", "report"]


def create_app(
    workspace: documents.Workspace, upload_directory: Path, token: str, port: int
) -> FastAPI:
    """Return the application for a loopback `port`. Requests to /api need the bearer `token`."""
    # With two processes, a slider's map never waits for a forecast.
    interactive, background = WorkerProcess(upload_directory), WorkerProcess(upload_directory)

    @asynccontextmanager
    async def run_workers(_: FastAPI) -> AsyncIterator[None]:
        async with interactive, background:
            yield

    app = FastAPI(openapi_url=None, redirect_slashes=False, lifespan=run_workers)

    @app.post("/api/compute/{operation}")
    async def compute_result(
        operation: Operation, query: schemas.Query, request: Request
    ) -> Response:
        is_interactive = query.is_draft or operation in ("examples", "describe", "timeline")
        worker = interactive if is_interactive else background
        status, body = await worker.run_operation(
            operation, query.model_dump_json(), request.is_disconnected
        )
        return Response(body, status, media_type="application/json")

    @app.post("/api/cancel")
    async def cancel_computations() -> None:
        for worker in (interactive, background):
            worker.cancel_operations()

    @app.post("/api/population")
    def store_population(upload: schemas.Upload) -> Any:
        name = re.sub(r"[^\w .-]|^\.|^$", "_", upload.name[-60:])  # Readers expand glob patterns.
        key = hashlib.sha256(name.encode() + upload.content).hexdigest()
        write_bytes(upload_directory / key / name, upload.content)
        return {"key": key, "name": upload.name}

    _add_document_routes(app, workspace)
    app.mount("/", StaticFiles(directory=Path(__file__).with_name("static"), html=True))
    app.add_middleware(_StudioGuard, token=token, port=port)
    for error_type in (InputError, RequestValidationError, documents.SaveConflictError):
        app.exception_handler(error_type)(_handle_error)
    return app


def _add_document_routes(app: FastAPI, workspace: documents.Workspace) -> None:
    @app.post("/api/workspace")
    def describe_workspace() -> Any:
        return workspace.describe() | {"files": workspace.list_files()}

    @app.post("/api/open")
    def open_document(body: schemas.OpenRequest) -> Any:
        return (workspace.open_file if body.kind == "file" else documents.open_example)(body.name)

    @app.post("/api/decode")
    def decode_document(upload: schemas.Upload) -> Any:
        return documents.decode_document(upload.name, upload.content)

    @app.post("/api/save")
    async def save_document(body: schemas.SaveRequest) -> Any:  # The event loop serializes saves.
        return workspace.save_file(body.name, body.text, body.revision)

    @app.get("/theme.css")
    def get_theme() -> Response:
        theme = files("traitmap") / "views" / "templates" / "theme.css"
        return Response(theme.read_bytes(), media_type="text/css")


async def _handle_error(_: Request, error: Exception) -> Response:
    if isinstance(error, documents.SaveConflictError):
        return JSONResponse({"detail": "The file on disk differs.", "revision": error.args[0]}, 409)
    if isinstance(error, RequestValidationError):
        error = InputError(*(f"{issue['loc'][-1]}: {issue['msg']}." for issue in error.errors()))
    return create_error_response(422, str(error))


class _StudioGuard:
    """Checks Host and Origin, and for /api the token and the body. Adds the security headers."""

    def __init__(self, app: ASGIApp, token: str, port: int) -> None:
        self._app, self._token = app, token
        self._hosts = {f"{name}:{port}".removesuffix(":80") for name in ("127.0.0.1", "localhost")}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)

        async def send_message(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_RESPONSE_HEADERS]
            await send(message)

        app, headers = self._app, Headers(scope=scope)
        try:
            if (host := headers.get("host")) not in self._hosts:
                raise RejectionError(403, "The Host header must be the studio's own address.")
            if headers.get("origin", f"http://{host}") != f"http://{host}":
                raise RejectionError(403, "The Origin header must be the studio's own address.")
            if scope["path"].startswith("/api/"):
                if not has_bearer_token(headers, self._token):
                    raise RejectionError(401, "Open the link that traitmap studio printed.")
                receive = await buffer_body(headers, receive, _MAX_BODY_BYTES)
        except RejectionError as rejection:
            app = create_error_response(*rejection.args)
        return await app(scope, receive, send_message)
