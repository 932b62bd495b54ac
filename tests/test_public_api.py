"""Conventions that hold for every public name."""

import ast
import inspect
import re
import textwrap
from importlib import import_module
from pathlib import Path

import docstring_parser

import traitmap as tm
from traitmap.results import Result

SOURCE = Path(tm.__file__).parent
PACKAGES = [
    ".".join(stub.parent.relative_to(SOURCE.parent).parts)
    for stub in sorted(SOURCE.rglob("__init__.pyi"))
]


def list_exports():
    modules = [*map(import_module, PACKAGES), tm.tables, tm.views]
    exports = [getattr(module, name) for module in modules for name in module.__all__]
    return [*exports, tm.parallel.run, tm.parallel.workers]


def list_public_functions():
    classes = [base for item in list_exports() if inspect.isclass(item) for base in item.__mro__]
    members = [
        getattr(member, "__func__", member)
        for owner in classes
        for name, member in vars(owner).items()
        if not name.startswith("_")
    ]
    functions = {
        inspect.unwrap(item) for item in [*list_exports(), *members] if inspect.isfunction(item)
    }
    return [function for function in functions if function.__module__.startswith("traitmap.")]


def find_undocumented_parts(function):
    """Return the parameters and sections that the function's docstring lacks."""
    if (text := inspect.getdoc(function)) is None:
        return ["docstring"]
    docstring = docstring_parser.parse(text, docstring_parser.DocstringStyle.GOOGLE)
    documented = {entry.arg_name.lstrip("*") for entry in docstring.params}
    signature = inspect.signature(function)
    missing = [name for name in signature.parameters if name not in {"self", "cls", *documented}]
    if signature.return_annotation not in (None, "None") and not docstring.many_returns:
        missing.append("Returns")
    tree = ast.parse(textwrap.dedent(inspect.getsource(function)))
    if any(isinstance(node, ast.Raise) for node in ast.walk(tree)) and not docstring.raises:
        missing.append("Raises")
    return missing


def test_public_functions_document_parameters_return_value_and_exceptions():
    problems = [
        f"{function.__module__}.{function.__qualname__}: {', '.join(missing)}"
        for function in list_public_functions()
        if (missing := find_undocumented_parts(function))
    ]
    assert not problems, "\n".join(sorted(problems))


def test_no_result_bypasses_the_warnings():
    overrides = {
        f"{owner.__name__}.{method}"
        for owner in filter(inspect.isclass, list_exports())
        for method in ("summary", "to_dict")
        if issubclass(owner, Result) and getattr(owner, method) is not getattr(Result, method)
    }
    # A Posterior never warns, and its dictionary is keyed by the user's parameter names.
    assert overrides == {"Posterior.to_dict"}


def test_library_messages_name_no_command_line_flag():
    problems = []
    for path in sorted(set(SOURCE.rglob("*.py")) - set(SOURCE.glob("cli/**/*.py"))):
        nodes = list(ast.walk(ast.parse(path.read_bytes())))
        docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
        problems += [
            f"{path.relative_to(SOURCE)}:{node.lineno}"
            for node in nodes
            if isinstance(node, ast.Constant) and node not in docstrings
            if re.search(r"(^|\s)--[a-z]", str(node.value))
        ]
    assert not problems, "\n".join(problems)
