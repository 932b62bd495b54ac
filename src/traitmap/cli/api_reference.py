"""Read a public function's signature and docstring from its source.

Importing the function would load NumPy, pandas and Numba, which takes seconds; help must not.
"""

import ast
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import docstring_parser

_SOURCE_ROOT = Path(__file__).parents[2]


@dataclass(frozen=True)
class ApiFunction:
    """A function or method, by its dotted name below `traitmap`, such as "trials.power"."""

    name: str

    @property
    def docstring(self) -> str:
        """The function's docstring."""
        return ast.get_docstring(self._definition[1]) or ""

    @cached_property
    def descriptions(self) -> dict[str, str]:
        """The docstring's description of each parameter."""
        return parse_descriptions(self.docstring)

    def get_annotation(self, parameter: str) -> str:
        """Return the source text of a parameter's type."""
        return ast.unparse(self._parameters[parameter][0])

    def is_required(self, parameter: str) -> bool:
        """Return whether a parameter has no default."""
        return self._parameters[parameter][1] is None

    def get_default(self, parameter: str) -> Any:
        """Return a parameter's default, which is a literal or a constant that holds one."""
        default = self._parameters[parameter][1]
        if isinstance(default, ast.Name):
            default = find_definition(self._definition[0], default.id)[1].value
        return None if default is None else ast.literal_eval(default)

    @cached_property
    def _definition(self) -> tuple[str, Any]:
        module, node = "traitmap", None
        for name in self.name.split("."):
            if node is None:
                module, node = find_definition(module, name)
            else:
                node = next(member for member in node.body if getattr(member, "name", "") == name)
        return module, node

    @cached_property
    def _parameters(self) -> dict[str, tuple[Any, Any]]:
        """The annotation and the default of each parameter, as syntax trees."""
        arguments = self._definition[1].args
        positional = [*arguments.posonlyargs, *arguments.args]
        padding = [None] * (len(positional) - len(arguments.defaults))
        defaults = [*padding, *arguments.defaults, *arguments.kw_defaults]
        pairs = zip([*positional, *arguments.kwonlyargs], defaults, strict=True)
        return {argument.arg: (argument.annotation, default) for argument, default in pairs}


def parse_descriptions(docstring: str | None) -> dict[str, str]:
    """Return the Args section of a Google-style docstring, by parameter name."""
    parsed = docstring_parser.parse(docstring or "", docstring_parser.DocstringStyle.GOOGLE)
    return {entry.arg_name: " ".join((entry.description or "").split()) for entry in parsed.params}


def find_definition(module: str, name: str) -> tuple[str, Any]:
    """Follow imports to the module and statement that define `name`. A submodule has none."""
    for node in parse_module(module).body:
        match node:
            case (
                ast.FunctionDef(name=defined)
                | ast.ClassDef(name=defined)
                | ast.Assign(targets=[ast.Name(id=defined)])
                | ast.AnnAssign(target=ast.Name(id=defined))
            ) if defined == name:
                return module, node
            case ast.ImportFrom(module=str(source), names=aliases, level=level):
                for alias in aliases:
                    if (alias.asname or alias.name) == name:
                        # Only a package's stub has relative imports.
                        source = f"{module}.{source}" if level else source
                        return find_definition(source, alias.name)
    if _find_source(f"{module}.{name}"):
        return f"{module}.{name}", None
    raise LookupError(f"{module} does not define {name}.")


def _find_source(module: str) -> Any:
    path = _SOURCE_ROOT.joinpath(*module.split("."))
    candidates = (path / "__init__.pyi", path / "__init__.py", path.with_suffix(".py"))
    return next(filter(Path.is_file, candidates), None)


@cache
def parse_module(module: str) -> ast.Module:
    """Return the syntax tree of `module`, or of its stub if it has one."""
    return ast.parse(_find_source(module).read_bytes())
