"""The `traitmap` program: discover its commands, run one, and report errors."""

import atexit
import gc
import io
import os
import pkgutil
import sys
from collections.abc import Iterator, Sequence
from importlib import import_module
from importlib.metadata import version
from types import ModuleType

from cyclopts import App, CycloptsError, Group, Parameter

from traitmap.cli import commands
from traitmap.cli.command import format_default
from traitmap.errors import InputError, TraitmapError
from traitmap.storage import collect_inputs

_COLLECTION_THRESHOLD = 100_000  # Allocations between collections. Python's default is 700.
_DESCRIPTION = (
    "Predict who will stay with a program, who will drop out, and what would change that.\n\n"
    "To begin in a browser, run: traitmap studio"
)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status: 2 for invalid input, 1 for any other failure."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # The console may not encode a user's names.
        sys.stdout.reconfigure(errors="backslashreplace")
    if arguments is None:  # The process is ours, and not that of a caller in Python.
        arguments = sys.argv[1:]
        # Collections over the imported libraries' objects would cost about a quarter of a start-up.
        gc.set_threshold(_COLLECTION_THRESHOLD)
        atexit.register(gc.freeze)
    selected_name = next((text for text in arguments if not text.startswith("-")), None)
    try:
        with collect_inputs():
            build_app(selected_name)(arguments, exit_on_error=False)
    except CycloptsError:
        return 2
    except TraitmapError as error:
        print(f"Error: {error}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except MemoryError:
        print("Error: Out of memory. Ask for fewer states, people or steps.", file=sys.stderr)
        return 1
    except BrokenPipeError:  # The reader, such as `head`, has closed the pipe.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return 0


def build_app(selected_name: str | None) -> App:
    """Build the parser. Only the command `selected_name` gets its options, for a quick start."""
    app = App(
        name="traitmap",
        help=_DESCRIPTION,
        help_format="plaintext",  # Loading a Markdown parser would delay the help.
        version=lambda: version("traitmap"),
        default_parameter=Parameter(negative=(), show_default=format_default),
        result_action="return_value",
    )
    for group_name in commands.GROUPS:
        package = import_module(f"{commands.__name__}.{group_name}")
        group = Group.create_ordered(str(package.__doc__))
        for name, module in _import_commands(package):
            subcommand = App(name=name, help=_get_summary(module), group=group)
            app.command(subcommand)
            if name == selected_name:
                _register_functions(subcommand, module)
    return app


def _import_commands(package: ModuleType) -> Iterator[tuple[str, ModuleType]]:
    for found in pkgutil.iter_modules(getattr(package, "__path__", [])):
        yield found.name.replace("_", "-"), import_module(f"{package.__name__}.{found.name}")


def _get_summary(module: ModuleType) -> str | None:
    return module.run_command.summary if hasattr(module, "run_command") else module.__doc__


def _register_functions(app: App, module: ModuleType) -> None:
    if hasattr(module, "run_command"):
        app.default(module.run_command.build_function())
    for name, submodule in _import_commands(module):
        app.command(subcommand := App(name=name, help=_get_summary(submodule)))
        _register_functions(subcommand, submodule)
