"""Find the line of each key in a TOML text, which `tomllib` does not report."""

import re
import tomllib
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from traitmap.errors import InputError

KeyPath = tuple[str | int, ...]

_TOKEN = re.compile(
    r'''"""(?:[^\\]|\\[\s\S])*?"{3,5}|"(?:[^"\\]|\\.)*"'''
    r"""|'''[\s\S]*?'{3,5}|'[^']*'|#.*|[\[\]{}=,.\n]|[^\s\[\]{}=,.#]+"""
)


class Locations:
    """The lines of the keys and array elements of a valid TOML text, and the errors found in it."""

    def __init__(self, text: str) -> None:
        self.errors: list[str] = []
        self._lines: dict[KeyPath, int] = {(): 1}
        self._tokens = _iterate_tokens(text)
        table: KeyPath = ()
        array_lengths: Counter[KeyPath] = Counter()
        for token, line in self._tokens:
            if token == "[":
                table = self._read_header(array_lengths, line)
            elif token != "\n":
                self._read_pair(table, token, line)

    def has_key(self, path: KeyPath) -> bool:
        """Return whether the text has `path`."""
        return path in self._lines

    def get_line(self, path: KeyPath) -> int:
        """Return the line of the longest prefix of `path` that the text has."""
        return self._lines[path] if path in self._lines else self.get_line(path[:-1])

    def format_location(self, path: KeyPath) -> str:
        """Return text such as "line 3, variables.week"."""
        return f"line {self.get_line(path)}, {'.'.join(map(str, path))}"

    @contextmanager
    def collect_errors(self, path: KeyPath, label: str = "") -> Iterator[None]:
        """Add each InputError of the block to `errors`, after the line of `path` and `label`."""
        try:
            yield
        except InputError as error:
            prefix = f"line {self.get_line(path)}, {label}" if label else self.format_location(path)
            self.errors += [f"{prefix}: {message}" for message in error.args]

    def raise_errors(self) -> None:
        """Raise InputError if there are `errors`."""
        if self.errors:
            raise InputError(*dict.fromkeys(self.errors))

    def _read_header(self, array_lengths: Counter[KeyPath], line: int) -> KeyPath:
        token = next(self._tokens)[0]
        is_array = token == "["
        *parents, last = self._read_key(next(self._tokens)[0] if is_array else token)
        path: KeyPath = ()
        for key in parents:
            path += (key,)
            path += (array_lengths[path] - 1,) * (path in array_lengths)
        path += (last,)
        if is_array:
            next(self._tokens)
            array_lengths[path] += 1
            path += (array_lengths[path] - 1,)
        self._record_line(path, line)
        return path

    def _read_key(self, token: str) -> list[str]:
        """Read a dotted key that starts with `token`, and the "=" or "]" after it."""
        key = tomllib.loads(f"key = {token}")["key"] if token[0] in "\"'" else token
        is_dotted = next(self._tokens)[0] == "."
        return [key, *self._read_key(next(self._tokens)[0])] if is_dotted else [key]

    def _read_pair(self, table: KeyPath, token: str, line: int) -> str:
        path = (*table, *self._read_key(token))
        self._record_line(path, line)
        return self._read_value(path, next(self._tokens)[0])

    def _read_value(self, path: KeyPath, token: str) -> str:
        """Read the value that starts with `token`, and return the delimiter that follows it."""
        if token in ("[", "{"):
            is_array, index = token == "[", 0
            while token not in ("]", "}"):
                token, line = next(self._tokens)
                if token in ("\n", ",", "]", "}"):
                    continue
                if is_array:
                    self._record_line((*path, index), line)
                    token, index = self._read_value((*path, index), token), index + 1
                else:
                    token = self._read_pair(path, token, line)
            return next(self._tokens)[0]
        while token not in ("\n", ",", "]", "}"):
            token = next(self._tokens)[0]
        return token

    def _record_line(self, path: KeyPath, line: int) -> None:
        for length in range(1, len(path) + 1):
            self._lines.setdefault(path[:length], line)


def _iterate_tokens(text: str) -> Iterator[tuple[str, int]]:
    line = 1
    for token in _TOKEN.findall(text + "\n"):
        if token[0] != "#":
            yield token, line
        line += token.count("\n")
