"""Bind a socket, and run an ASGI application on it until a signal arrives."""

import ipaddress
import signal
import socket
import threading
from typing import Any

from traitmap.errors import InputError, import_optional
from traitmap.parameters import validate_count

_SHUTDOWN_TIMEOUT_SECONDS = 35  # Longer than a request can wait for a database lock.


def is_loopback(host: str) -> bool:
    """Return whether `host` is localhost or a loopback address. No name is resolved."""
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def bind_socket(host: str, port: int) -> socket.socket:
    """Return a listening socket, or raise InputError. Port 0 selects a free port."""
    port = validate_count("port", port, 0, 65535)
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        raise InputError(
            f"Cannot listen on {host}, port {port}: {error.strerror}. Change `host` or `port`."
        ) from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Connections inherit it.
    return listener


def format_socket_url(listener: socket.socket) -> str:
    """Return the URL at which `listener` accepts requests."""
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def run_app(
    app: Any, listener: socket.socket, shutdown_timeout_seconds: int = _SHUTDOWN_TIMEOUT_SECONDS
) -> None:
    """Serve `app` until SIGINT or SIGTERM, answer the requests in progress, and return."""
    uvicorn = import_optional("uvicorn", "server")
    configuration = uvicorn.Config(
        app,
        log_config=None,
        access_log=False,  # Its lines hold addresses and paths, which identify people.
        server_header=False,
        proxy_headers=False,
        ws="none",
        timeout_graceful_shutdown=shutdown_timeout_seconds,
    )
    server = uvicorn.Server(configuration)
    # Uvicorn raises a signal again after shutting down. Under its handler, that does not kill.
    is_main_thread = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if is_main_thread else ()
    handlers = {number: signal.signal(number, server.handle_exit) for number in numbers}
    try:
        server.run([listener])
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
