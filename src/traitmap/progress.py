"""Progress bars for long work, on standard error or in a notebook's cell."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import partial
from html import escape

_DISPLAY_DELAY_SECONDS = 1.0
_NOTEBOOK_UPDATE_SECONDS = 0.2
_is_tracking = ContextVar("is_tracking", default=False)


@contextmanager
def track_progress(label: str, total: float | None = None) -> Iterator[Callable[..., None]]:
    """Yield `advance_progress(steps=1)`. The outermost block shows a bar after one second."""
    if _is_tracking.get():
        yield lambda steps=1: None
        return
    start_time, completed = time.monotonic(), 0.0
    update_bar: Callable[..., None] | None = None

    def advance_progress(steps: float = 1) -> None:
        nonlocal completed, update_bar
        completed += steps
        if update_bar is None and time.monotonic() - start_time > _DISPLAY_DELAY_SECONDS:
            update_bar = _open_bar(stack, label, total)
        if update_bar is not None:
            update_bar(completed=completed)

    with ExitStack() as stack:
        stack.callback(_is_tracking.reset, _is_tracking.set(True))
        yield advance_progress


def show_notice(text: str) -> None:
    """Explain a delay in one line. Like a bar, it appears only on a terminal or in a notebook."""
    from rich.console import Console

    console = Console(stderr=True)
    if console.is_jupyter:
        console.print(text, markup=False)
    elif console.is_terminal:
        print(text, file=sys.stderr)  # An open bar redirects this stream to the line above it.


def _open_bar(stack: ExitStack, label: str, total: float | None) -> Callable[..., None]:
    from rich.console import Console
    from rich.markup import escape as escape_markup
    from rich.progress import Progress

    console = Console(stderr=True)
    if console.is_jupyter:
        return _open_notebook_bar(stack, label, total)
    if not console.is_terminal:  # In Rich 13, even a disabled bar writes an empty line.
        return lambda completed: None
    bar = Progress(console=console, transient=True, redirect_stdout=False)
    stack.enter_context(bar)
    return partial(bar.update, bar.add_task(escape_markup(label), total=total))


def _open_notebook_bar(stack: ExitStack, label: str, total: float | None) -> Callable[..., None]:
    """Show an HTML progress element, because Rich's notebook bar requires ipywidgets."""
    from IPython.display import HTML, display

    handle = display(HTML(""), display_id=True)
    stack.callback(handle.update, HTML(""))
    next_update_time = 0.0

    def update_bar(completed: float) -> None:
        nonlocal next_update_time
        if (now := time.monotonic()) >= next_update_time:
            next_update_time = now + _NOTEBOOK_UPDATE_SECONDS
            attributes = f' value="{completed}" max="{total}"' if total else ""
            handle.update(HTML(f"<label>{escape(label)} <progress{attributes}></progress></label>"))

    return update_bar
