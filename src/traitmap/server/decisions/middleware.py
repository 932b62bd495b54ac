"""The checks that precede a request's handler, and the log line that follows it."""

import logging
import time
import traceback
from functools import lru_cache
from pathlib import Path

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from traitmap.server.decisions.logs import log_event
from traitmap.server.guard import (
    RejectionError,
    buffer_body,
    create_error_response,
    has_bearer_token,
)
from traitmap.server.runner import is_loopback

MAX_BODY_BYTES = 65_536
_PUBLIC_PATHS = ("/healthz", "/openapi.json")


class RequestGuard:
    """Checks the token or else the host, limits the body, and logs each request.

    Args:
        app: The application.
        token: The bearer token. Without one, the Host header must be a loopback host, so that a
            web page cannot reach the service through DNS rebinding.
    """

    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self._app, self._token = app, token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        start_time, status = time.perf_counter(), 0

        async def send_message(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            headers = Headers(scope=scope)
            if scope["path"] not in _PUBLIC_PATHS:
                self._check_access(headers)
            await self._app(
                scope, await buffer_body(headers, receive, MAX_BODY_BYTES), send_message
            )
        except RejectionError as rejection:
            await create_error_response(*rejection.args)(scope, receive, send_message)
        except Exception as error:
            # The exception's message is omitted, since it can quote a request.
            frames = traceback.extract_tb(error.__traceback__)
            stack = [f"{Path(frame.filename).name}:{frame.lineno}" for frame in frames]
            log_event("error", logging.ERROR, type=type(error).__name__, stack=stack)
            if not status:
                response = create_error_response(500, "Internal error. See the service's log.")
                await response(scope, receive, send_message)
        route = getattr(scope.get("route"), "path_format", None)  # The template holds no ID.
        duration_ms = round(1000 * (time.perf_counter() - start_time), 2)
        log_event(
            "request", method=scope["method"], route=route, status=status, duration_ms=duration_ms
        )
        return None

    def _check_access(self, headers: Headers) -> None:
        if self._token:
            if not has_bearer_token(headers, self._token):
                raise RejectionError(401, "Send the header Authorization: Bearer TOKEN.")
            return
        if not _is_loopback_header(headers.get("host", "")):
            raise RejectionError(403, "Without TRAITMAP_TOKEN, the Host must be a loopback host.")


@lru_cache(maxsize=8)
def _is_loopback_header(host: str) -> bool:
    return is_loopback(host[1:].partition("]")[0] if "[" in host else host.partition(":")[0])
