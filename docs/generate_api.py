"""Write docs/api.md from the public names' signatures and docstrings, without importing them.

Usage: python docs/generate_api.py
"""

import ast
import re
from collections.abc import Iterator
from pathlib import Path

import docstring_parser

from traitmap.cli.api_reference import find_definition, parse_module

OUTPUT_PATH = Path(__file__).with_name("api.md")
SOURCE_ROOT = Path(__file__).parents[1] / "src"
# A package with a stub is public. These modules have none, and export only the listed names.
OTHER_EXPORTS = {
    "traitmap.logs": ["read_behavior_log"],
    "traitmap.parallel": ["run", "workers"],
    "traitmap.results": ["Result"],
    "traitmap.tables": [
        "Table",
        "format_exclusions",
        "list_table_files",
        "read_table",
        "serialize_exclusions",
        "write_table",
    ],
    "traitmap.views": ["save_figure", "write_folder"],
}
HEADER = """# Python API

`python docs/generate_api.py` writes this page from the docstrings, so edit those and not the page.
[The reference](reference.md#python) has the conventions that all of these names share."""


def generate_page() -> str:
    """Return the page. A name that several modules export is described under the first."""
    exports = list_exports()
    links = ", ".join(f"[`{module}`](#{module.replace('.', '')})" for module in exports)
    blocks, public_names = [HEADER, f"Modules: {links}."], {}
    for module, names in exports.items():
        blocks.append(f"## {module}")
        for name in names:
            source_module, node = find_definition(module, name)
            if node is None:  # A submodule.
                continue
            blocks.append(f"### {name}")
            if node in public_names:
                blocks.append(f"The same as `{public_names[node]}`.")
                continue
            public_names[node] = f"{module}.{name}"
            if isinstance(node, ast.ClassDef):
                blocks += format_class(source_module, node)
            elif isinstance(node, ast.FunctionDef):
                blocks += [format_signature(name, node), *format_docstring(node)]
            else:
                blocks.append(f"A constant or type alias, defined in `{source_module}`.")
    return "\n\n".join(filter(None, blocks)) + "\n"


def list_exports() -> dict[str, list[str]]:
    """Return the public names by module, both in alphabetical order."""
    exports = dict(OTHER_EXPORTS)
    for stub in SOURCE_ROOT.rglob("__init__.pyi"):
        module = ".".join(stub.parent.relative_to(SOURCE_ROOT).parts)
        imports = [node for node in parse_module(module).body if isinstance(node, ast.ImportFrom)]
        exports[module] = [alias.name for node in imports for alias in node.names]
    return {module: sorted(exports[module], key=str.lower) for module in sorted(exports)}


def format_class(module: str, node: ast.ClassDef) -> list[str]:
    """Return the Markdown blocks of a class, its constructor, its properties and its methods."""
    members: dict[str, ast.FunctionDef] = {}
    for member in iterate_methods(module, node):
        members.setdefault(member.name, member)
    blocks = format_docstring(node)
    if (constructor := members.get("__init__")) and ast.get_docstring(constructor):
        blocks += [format_signature(node.name, constructor), *format_docstring(constructor)]
    elif constructor:
        blocks.insert(0, format_signature(node.name, constructor))
    properties, methods = [], []
    for name, member in members.items():
        if name.startswith("_") or not (docstring := ast.get_docstring(member)):
            continue
        if any("property" in ast.unparse(decorator) for decorator in member.decorator_list):
            properties.append(f"- `{name}`: {format_text(docstring)}")
        else:
            signature = format_signature(f"{node.name}.{name}", member)
            methods += [signature, *format_docstring(member)]
    return [*blocks, *(["Properties:", "\n".join(properties)] if properties else []), *methods]


def iterate_methods(module: str, node: ast.ClassDef) -> Iterator[ast.FunctionDef]:
    """Yield a class's methods, and then those of its bases in traitmap other than `Result`."""
    yield from (member for member in node.body if isinstance(member, ast.FunctionDef))
    for base in node.bases:
        name = ast.unparse(base).partition("[")[0]
        if name != "Result" and is_defined_in_traitmap(module, name):
            yield from iterate_methods(*find_definition(module, name))


def is_defined_in_traitmap(module: str, name: str) -> bool:
    """Return whether `module` defines the class `name`, or imports it from traitmap."""
    return any(
        (isinstance(node, ast.ClassDef) and node.name == name)
        or (
            isinstance(node, ast.ImportFrom)
            and str(node.module).startswith("traitmap")
            and any(alias.name == name for alias in node.names)
        )
        for node in parse_module(module).body
    )


def format_signature(name: str, node: ast.FunctionDef) -> str:
    """Return a function's signature in Markdown, without `self` and `cls`."""
    parameters = re.sub(r"^(self|cls)\b(, /)?(, )?", "", ast.unparse(node.args))
    has_result = node.returns is not None and node.name != "__init__"
    result = f" -> {ast.unparse(node.returns)}" if has_result else ""
    return f"**{name}**`({parameters}){result}`"


def format_docstring(node: ast.FunctionDef | ast.ClassDef) -> list[str]:
    """Return a docstring's description and the list of its sections' entries."""
    text = ast.get_docstring(node) or ""
    docstring = docstring_parser.parse(text, docstring_parser.DocstringStyle.GOOGLE)
    entries = [(f"`{entry.arg_name}`", entry.description) for entry in docstring.params]
    entries += [("Returns", entry.description) for entry in docstring.many_returns]
    entries += [(f"Raises `{entry.type_name}`", entry.description) for entry in docstring.raises]
    return [
        format_text(docstring.short_description or ""),
        docstring.long_description or "",
        "\n".join(f"- {label}: {format_text(value or '')}" for label, value in entries),
    ]


def format_text(text: str) -> str:
    """Return `text` on one line."""
    return " ".join(text.split())


if __name__ == "__main__":
    OUTPUT_PATH.write_text(generate_page(), encoding="utf-8")
