"""The checks of a request that both servers make before its handler runs."""

import asyncio
import hmac

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import Message, Receive

_BODY_TIMEOUT_SECONDS = 30


class RejectionError(Exception):
    """Its arguments are the status and the detail of the response."""


def create_error_response(status: int, detail: str) -> JSONResponse:
    """Return the response for an error, with the header that its status calls for."""
    headers = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}.get(status)
    return JSONResponse({"detail": detail.encode(errors="replace").decode()}, status, headers)


def has_bearer_token(headers: Headers, token: str) -> bool:
    """Return whether the Authorization header holds `token`, compared in constant time."""
    scheme, _, received = headers.get("authorization", "").partition(" ")
    is_valid = hmac.compare_digest(received.strip().encode("latin-1"), token.encode())
    return scheme.lower() == "bearer" and is_valid


async def buffer_body(headers: Headers, receive: Receive, max_bytes: int) -> Receive:
    """Read a JSON body, and return a `receive` that replays it.

    A body over `max_bytes` is rejected before the rest of it is read.
    """
    body, has_more = bytearray(), True
    declared_length = int(headers.get("content-length", 0))
    try:
        async with asyncio.timeout(_BODY_TIMEOUT_SECONDS):
            while has_more and max(declared_length, len(body)) <= max_bytes:
                message = await receive()
                if message["type"] == "http.disconnect":
                    raise RejectionError(400, "The connection closed before the body ended.")
                body += message.get("body", b"")
                has_more = message.get("more_body", False)
    except TimeoutError:
        raise RejectionError(408, f"The body took over {_BODY_TIMEOUT_SECONDS} s.") from None
    if max(declared_length, len(body)) > max_bytes:
        raise RejectionError(413, f"The body is over the limit of {max_bytes:,} bytes.")
    # A web page can send any other type without a CORS preflight.
    if body and not headers.get("content-type", "").lower().startswith("application/json"):
        raise RejectionError(415, "Send JSON, with the header Content-Type: application/json.")
    messages: list[Message] = [{"type": "http.request", "body": bytes(body)}]

    async def receive_message() -> Message:
        return messages.pop() if messages else await receive()

    return receive_message
