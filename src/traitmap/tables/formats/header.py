"""Find a table's header by the columns that are expected in it."""

from collections.abc import Sequence
from dataclasses import dataclass

from traitmap.errors import InputError, format_unknown_name
from traitmap.tables.cells import format_cell, normalize_name

MAX_HEADER_ROW = 100
TOO_MANY_CELLS = (
    "has more cells than the header. Put quotes around text or numbers that contain the separator."
)


class MissingColumnsError(InputError):
    """A header that lacks required columns. `columns` holds the names that it has."""

    columns: Sequence[str] = ()


@dataclass(frozen=True)
class Header:
    """A candidate header row. Its `score` counts the expected names, then the nonblank cells."""

    row: int
    names: list[str]
    missing: list[str]
    score: tuple[int, int]


@dataclass(frozen=True)
class ExpectedColumns:
    """The columns that a reader looks for, and the table's name in messages."""

    table_name: str
    required: Sequence[str]
    optional: Sequence[str]

    def find_header(self, rows: Sequence[Sequence[object]]) -> Header:
        """Return the first row with the most expected names or, without any, the most cells."""
        expected = {normalize_name(name) for name in (*self.required, *self.optional)}
        best = Header(0, [], list(self.required), (0, 0))
        for row, cells in enumerate(rows[:MAX_HEADER_ROW]):
            names = [format_cell(cell) for cell in cells]
            present = {normalize_name(name) for name in names}
            score = (len(expected & present), sum(map(bool, names)))
            if score[0] > best.score[0] or (best.score[0] == 0 and score > best.score):
                missing = [name for name in self.required if normalize_name(name) not in present]
                best = Header(row, names, missing, score)
        return best

    def validate_header(self, header: Header) -> None:
        names = [name for name in header.names if name]
        if not names:
            raise InputError(f"{self.table_name} is empty. Save or export it again.")
        if header.missing:
            error = MissingColumnsError(
                *(
                    f"{self.table_name}: {format_unknown_name('column', name, names)} "
                    f"Name a column {name!r}, or add one."
                    for name in header.missing
                )
            )
            error.columns = names
            raise error
