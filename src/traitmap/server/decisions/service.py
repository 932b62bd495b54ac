"""Run a deployment as an HTTP service."""

import gc
import os

from traitmap.coaching.deployment import load_deployment
from traitmap.errors import InputError, import_optional
from traitmap.server.decisions.logs import log_event, log_to_stderr
from traitmap.server.runner import bind_socket, format_socket_url, is_loopback, run_app
from traitmap.storage import FilePath

TOKEN_VARIABLE = "TRAITMAP_TOKEN"


def serve(
    deployment: FilePath, *, database: str | None = None, host: str = "127.0.0.1", port: int = 8000
) -> None:
    """Serve a coach's decisions over HTTP, and keep them in a database.

    If TRAITMAP_TOKEN is set, requests to /v1 need it as a bearer token. SIGINT or SIGTERM stops
    the service once the requests in progress are answered.

    Args:
        deployment: A TOML file with the coach's arguments.
        database: A SQLite or PostgreSQL URL. By default it is TRAITMAP_DATABASE, the file's
            database key, or a SQLite file named like the deployment file, beside it.
        host: The address to listen on. Any but a loopback address needs TRAITMAP_TOKEN.
        port: The port. 0 selects a free one, which the first log line gives.

    Raises:
        InputError: If the deployment is invalid or does not match the database, or the address
            is in use or needs a token.
        DatabaseError: If the database cannot be opened.
    """
    import_optional("fastapi", "server")
    from traitmap.server.decisions.app import create_app

    token = _read_token(host)
    with load_deployment(deployment, database=database) as coach, log_to_stderr():
        app = create_app(coach, token=token)
        gc.freeze()  # A full collection of the imported modules would stall requests.
        with bind_socket(host, port) as listener:
            url = format_socket_url(listener)
            log_event("started", url=url, database=coach.database, requires_token=bool(token))
            run_app(app, listener)
        log_event("stopped")


def _read_token(host: str) -> str | None:
    if (token := os.environ.get(TOKEN_VARIABLE)) is None:
        if is_loopback(host):
            return None
        raise InputError(
            f"`host` is {host!r}, which other machines may reach. Set {TOKEN_VARIABLE} to a secret "
            "that clients send as a bearer token, or listen on 127.0.0.1."
        )
    if not token.strip():
        raise InputError(f"{TOKEN_VARIABLE} is empty. Set it to a secret, or unset it.")
    return token.strip()
