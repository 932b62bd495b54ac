"""Define a command on top of one API function, from which it takes its options and help.

A command is a module in a subpackage of `commands/`, named like the command, with one function:

    OUTPUT_FILES = list_output_files(figures=["power"], tables=["power"])

    @define_command("trials.power", "effect", "visits", Option("actions", NAMES))
    def run_command(*, output: Output, **options: Any) -> None:
        output.check_files(OUTPUT_FILES)
        output.emit_result(tm.trials.power(seed=output.seed, **options))

Each listed parameter of the API function becomes an option with that parameter's type, default and
description, and arrives in `options` if the user gave it. The function's other parameters are
positional arguments, further options, or the option groups of `options.py`. It needs a docstring
only for what differs from the API function's.

Every command's module is imported at start-up, so it must reach the library through `tm.`.
"""

import dataclasses
import inspect
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, get_args

from cyclopts import Parameter

from traitmap.cli.api_reference import ApiFunction, parse_descriptions
from traitmap.cli.output import is_verbose
from traitmap.cli.syntax import Syntax
from traitmap.cli.translation import translate_message, use_flags

# An option of any other type is passed as text, which the API function validates.
_SCALAR_TYPES = {"bool": bool, "int": int, "float": float, "FilePath": Path}
_VERBOSE_PARAMETER = inspect.Parameter(
    "verbose",
    inspect.Parameter.KEYWORD_ONLY,
    default=False,
    annotation=Annotated[bool, Parameter(help="Also print a result's technical detail.")],
)


@dataclass(frozen=True)
class Option:
    """A parameter of the API function that the command exposes.

    Attributes:
        name: The parameter's name in Python.
        syntax: How to write a list or a mapping. A scalar needs none.
        flag: The flag, if it is not the parameter's name.
    """

    name: str
    syntax: Syntax | None = None
    flag: str | None = None


@dataclass(frozen=True)
class Command:
    """A command's implementation, its API function, and the options that it forwards."""

    implementation: Callable[..., None]
    api: ApiFunction
    options: Sequence[Option]

    @property
    def summary(self) -> str:
        """The first sentence of the command's docstring, or else of the API function's."""
        docstring = self.implementation.__doc__ or self.api.docstring
        return re.split(r"(?<=\.)\s", docstring, maxsplit=1)[0]

    def build_function(self) -> Callable[..., None]:
        """Return the function that Cyclopts calls, with the command's complete signature."""
        signature = inspect.signature(self.implementation, eval_str=True)
        declared = [item for item in signature.parameters.values() if item.kind != item.VAR_KEYWORD]
        groups = [item for item in declared if _is_option_group(item)]
        group_defaults = {item.name: item.annotation() for item in groups}
        flags = _list_flags(declared) | {
            option.name: option.flag or _format_flag(option.name) for option in self.options
        }

        def call_implementation(*arguments: Any, verbose: bool = False, **keywords: Any) -> None:
            is_verbose.set(verbose)
            for option in self.options:
                if option.syntax and (option.name in keywords or self.api.is_required(option.name)):
                    texts = keywords.get(option.name, ())
                    keywords[option.name] = option.syntax.parse(texts, flags[option.name])
            with use_flags(flags):
                self.implementation(*arguments, **group_defaults | keywords)

        descriptions = self.api.descriptions | parse_descriptions(self.implementation.__doc__)
        with use_flags(flags):
            parameters = [
                *(_add_help(item, descriptions) for item in declared if item not in groups),
                *(self._build_parameter(item, flags, descriptions) for item in self.options),
                *(item.replace(default=group_defaults[item.name]) for item in groups),
                _VERBOSE_PARAMETER,
            ]
        call_implementation.__dict__["__signature__"] = inspect.Signature(parameters)
        call_implementation.__annotations__ = {item.name: item.annotation for item in parameters}
        return call_implementation

    def _build_parameter(
        self, option: Option, flags: dict[str, str], descriptions: dict[str, str]
    ) -> inspect.Parameter:
        description = translate_message(descriptions.get(option.name, ""))
        if option.syntax:
            value_type: Any = tuple[str, ...]
            description = f"{description} {option.syntax.usage}"
        else:
            members = set(self.api.get_annotation(option.name).split(" | ")) - {"None"}
            value_type = _SCALAR_TYPES.get(members.pop(), str) if len(members) == 1 else str
        # An omitted list or mapping is passed empty, so that the API's message says what it takes.
        is_required = self.api.is_required(option.name) and not option.syntax
        default = self.api.get_default(option.name)
        default_text = format_default(default)
        metadata = Parameter(
            name=flags[option.name],
            help=description,
            negative=f"--no-{flags[option.name][2:]}" if default is True else (),
            show_default=lambda _: default_text,
        )
        return inspect.Parameter(
            option.name,
            inspect.Parameter.KEYWORD_ONLY,
            default=inspect.Parameter.empty if is_required else None,
            annotation=Annotated[value_type if is_required else value_type | None, metadata],
        )


def define_command(api: str, *options: str | Option) -> Callable[[Callable[..., None]], Command]:
    """Make a function the command for `traitmap.<api>`, exposing the parameters in `options`."""
    exposed = [Option(option) if isinstance(option, str) else option for option in options]
    return lambda implementation: Command(implementation, ApiFunction(api), exposed)


def _is_option_group(parameter: inspect.Parameter) -> bool:
    return dataclasses.is_dataclass(parameter.annotation)


def _list_flags(parameters: Sequence[inspect.Parameter]) -> dict[str, str]:
    names = []
    for parameter in parameters:
        if _is_option_group(parameter):
            names += [field.name for field in dataclasses.fields(parameter.annotation)]
        elif parameter.kind == parameter.KEYWORD_ONLY:
            names.append(parameter.name)
    return {name: _format_flag(name) for name in names}


def _add_help(parameter: inspect.Parameter, descriptions: dict[str, str]) -> inspect.Parameter:
    """Add the parameter's description, unless its annotation has help already."""
    if any(getattr(metadata, "help", None) for metadata in get_args(parameter.annotation)):
        return parameter
    metadata = Parameter(help=translate_message(descriptions.get(parameter.name, "")))
    return parameter.replace(annotation=Annotated[parameter.annotation, metadata])


def _format_flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def format_default(default: object) -> Any:
    """Return a default as it is typed, or None if it is empty or off."""
    if isinstance(default, tuple):
        return ",".join(map(str, default)) or None
    return None if default is None or default is False else str(default) or None
