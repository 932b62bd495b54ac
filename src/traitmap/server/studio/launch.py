"""Start the studio."""

import secrets
import socket
import tempfile
import threading
import webbrowser
from pathlib import Path

from traitmap.errors import InputError, import_optional
from traitmap.server.runner import bind_socket, format_socket_url, run_app
from traitmap.storage import FilePath

_HOST = "127.0.0.1"
_DEFAULT_PORT = 8765  # A browser keeps drafts by port, so a constant one finds them again.


def run_studio(
    world: FilePath | None = None, *, port: int | None = None, open_browser: bool = True
) -> None:
    """Design a task in the browser, see who drops out, and compare designs.

    The page is served to this computer only, until Ctrl+C. It needs the server extra.

    Args:
        world: A built-in world or a file to open. By default, the exercise program.
        port: The port. By default 8765, or a free one if that is in use. 0 selects a free one.
        open_browser: Whether to open the printed link in the default browser.

    Raises:
        InputError: If the server extra is missing, `world` is unreadable, or `port` is in use.
    """
    for module in ("fastapi", "uvicorn", "tomlkit"):
        import_optional(module, "server")
    from traitmap.server.studio.app import create_app
    from traitmap.server.studio.documents import Workspace

    workspace, token = Workspace(world), secrets.token_urlsafe(24)
    with (
        _bind_loopback(port) as listener,
        tempfile.TemporaryDirectory(prefix="traitmap-studio-") as upload_directory,
    ):
        app = create_app(workspace, Path(upload_directory), token, listener.getsockname()[1])
        url = f"{format_socket_url(listener)}/#token={token}"
        print(f"The studio is at {url}", flush=True)
        print(f"It saves files in {workspace.directory}. Press Ctrl+C to stop it.", flush=True)
        if open_browser:  # Some browsers block until they exit.
            threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()
        run_app(app, listener, shutdown_timeout_seconds=1)


def _bind_loopback(port: int | None) -> socket.socket:
    if port is not None:
        return bind_socket(_HOST, port)
    try:
        return bind_socket(_HOST, _DEFAULT_PORT)
    except InputError:
        return bind_socket(_HOST, 0)
