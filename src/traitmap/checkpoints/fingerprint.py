"""Hash a job: its data, its code, and the helpers and constants that the code refers to.

User code is followed through globals, closures, classes and imports. A library is represented by
the hash of its installation. Pickles cannot serve: they refer to functions by name, and vary with
caches and with the order of sets.
"""

import copyreg
import dataclasses
import dis
import hashlib
import inspect
import io
import secrets
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache, cached_property
from importlib.util import find_spec
from types import CodeType, FunctionType, MappingProxyType, ModuleType
from typing import Any

import numpy as np

from traitmap.checkpoints.sources import (
    hash_library,
    hash_source_file,
    is_library_module,
    is_library_path,
)

_SCALAR_TYPES = (type(None), bool, int, float, complex, str, bytes)
_STATELESS_TYPES = (io.TextIOWrapper, type(threading.Lock()), type(threading.RLock()))
_CACHE_WRAPPER_TYPE = type(cache(int))
_IMMUTABLE_TYPE_FLAG = 1 << 8


def compute_fingerprint(*values: Any) -> str:
    """Return a hexadecimal hash of `values` that is the same in every process.

    A value that cannot be inspected gives a random hash, so that no stale result matches it.
    """
    try:
        return _hash_value((hash_library("traitmap"), *values), {}).hex()
    except RecursionError:
        return secrets.token_hex(32)


def _hash_value(value: Any, memo: dict[int, tuple[Any, bytes]]) -> bytes:
    if type(value) in _SCALAR_TYPES:
        return hashlib.sha256(ascii(value).encode()).digest()
    if id(value) not in memo:
        # The memo's reference keeps the id from being reused.
        memo[id(value)] = value, f"cycle to {getattr(type(value), '__name__', '')}".encode()
        digests = [_hash_value(component, memo) for component in _list_components(value)]
        if type(value) in (set, frozenset):
            digests.sort()
        content = b"".join([type(value).__name__.encode(), *digests])
        memo[id(value)] = value, hashlib.sha256(content).digest()
    return memo[id(value)][1]


def _list_components(value: Any) -> Iterable[Any]:
    if type(value) in (list, tuple, set, frozenset):
        return value
    if type(value) in (dict, MappingProxyType):
        return list(value.items())
    if type(value) is np.ndarray or isinstance(value, np.generic):
        content = value.tolist() if value.dtype.hasobject else _hash_array(value)
        return str(value.dtype), value.shape, content
    if isinstance(value, CodeType):
        signature = value.co_argcount, value.co_kwonlyargcount, value.co_varnames
        return value.co_code, value.co_consts, value.co_names, value.co_exceptiontable, signature
    if isinstance(value, ModuleType):
        return _list_module_components(value)
    if isinstance(value, FunctionType):
        return _list_function_components(value)
    if isinstance(value, type):
        return _list_class_components(value)
    if isinstance(value, staticmethod | classmethod | _CACHE_WRAPPER_TYPE):
        return [value.__wrapped__]
    if isinstance(value, property):
        return value.fget, value.fset
    if isinstance(value, cached_property):
        return [value.func]
    if type(value).__module__.startswith("numba.") and hasattr(value, "__wrapped__"):
        return [value.__wrapped__]
    if isinstance(value, _STATELESS_TYPES):
        return [getattr(value, "name", None)]
    return _list_instance_components(value)


def _hash_array(array: np.ndarray | np.generic) -> bytes:
    return hashlib.sha256(array.tobytes()).digest()


def _list_module_components(module: ModuleType) -> Iterable[Any]:
    if is_library_module(module):
        return module.__name__, _hash_owning_library(module.__name__)
    path = vars(module).get("__file__")
    return module.__name__, path and hash_source_file(path), _omit_dunders(vars(module))


def _list_function_components(function: FunctionType) -> Iterable[Any]:
    closure = []
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # The cell is empty.
            closure.append(cell.cell_contents)
    code, namespace = function.__code__, function.__globals__
    components = [code, function.__defaults__, function.__kwdefaults__, closure]
    if is_library_path(code.co_filename):
        return [*components, _hash_owning_library(namespace.get("__name__", ""))]
    return [*components, vars(function), list(_find_references(code, namespace))]


def _find_references(code: CodeType, namespace: dict[str, Any]) -> Iterator[Any]:
    """Yield the globals that `code` or its nested code loads, and the modules that it imports."""
    instructions = [item for item in dis.get_instructions(code) if item.opname != "EXTENDED_ARG"]
    for index, instruction in enumerate(instructions):
        name = instruction.argval
        if instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
            if name in namespace:
                yield name, namespace[name]
            elif name in ("globals", "eval", "exec"):
                yield _omit_dunders(namespace)
        elif instruction.opname == "IMPORT_NAME":
            level, from_names = (item.argval for item in instructions[index - 2 : index])
            with suppress(ImportError, ValueError):  # The function itself reports or handles it.
                spec = None if level else find_spec(name.partition(".")[0])
                if spec and spec.origin and is_library_path(spec.origin):
                    yield name
                else:
                    yield __import__(name, namespace, None, from_names, level)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _find_references(constant, namespace)


def _list_class_components(cls: type) -> Iterable[Any]:
    module = sys.modules.get(cls.__module__)
    # A class from `exec` or `make_dataclass` names a library module that does not hold it.
    is_exported = getattr(module, cls.__qualname__.partition(".")[0], None) is not None
    if cls.__flags__ & _IMMUTABLE_TYPE_FLAG or (
        module and is_exported and is_library_module(module)
    ):
        return cls.__module__, cls.__qualname__, _hash_owning_library(cls.__module__)
    members = {
        name: member
        for name, member in vars(cls).items()
        if (not name.startswith("__") or callable(getattr(member, "__func__", member)))
        and name not in ("_abc_impl", "__hash__")
        and not inspect.ismemberdescriptor(member)
    }
    return cls.__qualname__, cls.__bases__, members


def _list_instance_components(value: Any) -> Iterable[Any]:
    cls = type(value)
    if dataclasses.is_dataclass(value):
        fields = {field.name: getattr(value, field.name, None) for field in dataclasses.fields(cls)}
        is_user_class = cls.__module__.startswith("traitmap.")  # Other attributes are caches.
        return (
            cls,
            fields,
            None if is_user_class else _omit_caches(cls, getattr(value, "__dict__", {})),
        )
    try:
        reducer = copyreg.dispatch_table.get(cls)
        reduction: Any = reducer(value) if reducer else value.__reduce_ex__(4)
    except Exception:  # Any exception may signal that an object cannot be pickled.
        return [secrets.token_bytes()]
    if isinstance(reduction, str):  # A singleton or a built-in function, pickled by name.
        return cls, getattr(value, "__module__", None), reduction
    return [
        list(item) if isinstance(item, Iterator) else _omit_caches(cls, item) for item in reduction
    ]


def _omit_caches(cls: type, state: Any) -> Any:
    if type(state) is not dict:
        return state
    return {
        name: value
        for name, value in state.items()
        if not isinstance(getattr(cls, str(name), None), cached_property)
    }


def _omit_dunders(namespace: dict[str, Any]) -> dict[str, Any]:
    return {name: namespace[name] for name in sorted(namespace) if not name.startswith("__")}


def _hash_owning_library(module_name: str) -> str:
    return hash_library(module_name.partition(".")[0])
