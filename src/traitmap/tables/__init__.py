"""Read a table as users save it, and write one that spreadsheets open safely."""

from traitmap.tables.cells import is_missing, normalize_label, normalize_name
from traitmap.tables.exclusions import format_exclusions, serialize_exclusions
from traitmap.tables.formats.file_sets import list_table_files
from traitmap.tables.parsing.number_parsing import parse_number
from traitmap.tables.table import Table
from traitmap.tables.table_reader import Source, read_table
from traitmap.tables.table_writer import write_table

__all__ = [
    "Source",
    "Table",
    "format_exclusions",
    "is_missing",
    "list_table_files",
    "normalize_label",
    "normalize_name",
    "parse_number",
    "read_table",
    "serialize_exclusions",
    "write_table",
]
