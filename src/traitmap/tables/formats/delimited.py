"""Read CSV, TSV and other delimited text."""

import csv
import io
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from traitmap.errors import InputError
from traitmap.storage.decoding import detect_encoding
from traitmap.tables.cells import format_texts, is_missing
from traitmap.tables.columns import Column, Sheet
from traitmap.tables.formats.header import TOO_MANY_CELLS, ExpectedColumns, Header
from traitmap.tables.formats.quote_validation import find_unclosed_quote
from traitmap.tables.parsing.number_parsing import find_decimal_marks, is_number
from traitmap.tables.table_writer import unescape_formula

_SAMPLE_CHARACTER_COUNT = 100_000
_SAMPLE_ROW_COUNT = 1000
_CHUNK_CELL_COUNT = 2_000_000
_MIN_UNMERGED_TEXT_COUNT = 100_000
_FLOAT_MISSING_MARKERS = ["", "NA", "N/A", "n/a", "NaN", "nan", "None", "."]
# Before pandas 3.1, which deprecates this option, the default parser drops a float's last digits.
_PANDAS_VERSION = tuple(map(int, pd.__version__.split(".")[:2]))
_PRECISION_OPTION = {"float_precision": "round_trip"} if _PANDAS_VERSION < (3, 1) else {}
_UNCLOSED_QUOTE = 'has an unclosed quote ("), which absorbs later rows. Close or delete it.'


def read_delimited(path: Path, expected: ExpectedColumns) -> Sheet:
    """Read a text file with the separator under which a row has the expected columns."""
    encoding = detect_encoding(path.read_bytes(), str(path))
    try:
        with path.open(encoding=encoding) as file:
            head = file.read(_SAMPLE_CHARACTER_COUNT)
        rows = {separator: _split_rows(head, separator) for separator in ",;\t| "}
        headers = {separator: expected.find_header(rows[separator]) for separator in rows}
        if headers[" "].score[0] <= max(headers[other].score[0] for other in ",;\t|"):
            del headers[" "]  # Any title has more words than the header has columns.
        separator = max(headers, key=lambda separator: headers[separator].score)
        header = headers[separator]
        expected.validate_header(header)
        sample = rows[separator][header.row + 1 :]
        width = max([len(header.names) + 1, *map(len, sample)])
        parser = _Parser(path, encoding, separator, header, width)
        columns, row_count = parser.read_columns(
            sample if len(head) == _SAMPLE_CHARACTER_COUNT else []
        )
    except UnicodeError as error:
        raise InputError(f"{path} mixes text encodings. Save it as CSV UTF-8.") from error
    return Sheet(
        [*map(unescape_formula, header.names)],
        columns,
        range(header.row + 2, header.row + 2 + row_count),
        separator,
        None if encoding.startswith("utf") else encoding,
    )


def _split_rows(text: str, separator: str) -> list[list[str]]:
    rows = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    return list(islice(rows, _SAMPLE_ROW_COUNT))


@dataclass(frozen=True)
class _Parser:
    """A file and its dialect. `width` includes spare columns, which detect overlong rows."""

    path: Path
    encoding: str
    separator: str
    header: Header
    width: int

    def read_columns(self, sample: list[list[str]]) -> tuple[list[Column], int]:
        """Parse measurements directly to floats: as text, millions would exhaust the memory."""
        marks: dict[int, set[str]] = {}
        for index, cells in enumerate(zip_longest(*sample[2:-1], fillvalue="")):
            distinct = {cell for cell in cells if not is_missing(cell)}
            if len(distinct) > len(cells) / 10 and all(map(is_number, distinct)):
                marks[index] = find_decimal_marks(distinct)
        mark = "," if {","} in marks.values() else "."
        float_indices = [index for index in marks if marks[index] == {mark}]
        try:
            return self._parse_body(float_indices, mark)
        except InputError:
            raise
        except ValueError:  # A cell is no plain number. As text, it can be reported.
            return self._parse_body()

    def _load_text(self, index: int) -> pd.Series:
        return self._parse_body()[0][index].load_cells()

    def _validate_quotes(self) -> None:
        with self.path.open(encoding=self.encoding) as file:
            row_number = find_unclosed_quote(file, self.separator, len(self.header.names))
        if row_number is not None:
            raise InputError(f"{self.path}, row {row_number} {_UNCLOSED_QUOTE}")

    def _parse_body(
        self, float_indices: Sequence[int] = (), decimal: str = "."
    ) -> tuple[list[Column], int]:
        indices, row_count = range(self.width), 0
        # A buffer grows in place, whereas concatenating chunks would hold every number twice.
        parts: list[Any] = [bytearray() if index in float_indices else [] for index in indices]
        with self.path.open(encoding=self.encoding) as file:
            rows = csv.reader(file, delimiter=self.separator, skipinitialspace=True)
            try:
                next(islice(rows, self.header.row, None))
                for chunk in pd.read_csv(
                    file,
                    sep=self.separator,
                    header=None,
                    names=indices,
                    index_col=False,
                    dtype={index: float if index in float_indices else object for index in indices},
                    keep_default_na=False,
                    na_values=dict.fromkeys(float_indices, _FLOAT_MISSING_MARKERS),
                    skip_blank_lines=False,
                    skipinitialspace=True,
                    chunksize=max(1, _CHUNK_CELL_COUNT // self.width),
                    decimal=decimal,
                    **_PRECISION_OPTION,
                ):
                    row_count += len(chunk)
                    for index in indices:
                        cells = chunk[index].to_numpy()
                        is_float = index in float_indices
                        parts[index] += cells.tobytes() if is_float else [_encode_chunk(cells)]
            except (pd.errors.ParserError, csv.Error) as error:
                self._validate_quotes()
                raise InputError(self._describe_error(str(error))) from error
        chunks = (c for i in indices if i not in float_indices for c in parts[i])
        if any("\n" in "".join(texts) for texts in [self.header.names, *(t for _, t in chunks)]):
            self._validate_quotes()
        columns = [
            Column(partial(self._load_text, index), np.frombuffer(parts.pop(0)))
            if index in float_indices
            else _concatenate_chunks(parts.pop(0))
            for index in indices
        ]
        return columns, row_count

    def _describe_error(self, message: str) -> str:
        if match := re.search(r"fields in line (\d+)", message):
            return f"{self.path}, row {int(match[1]) + self.header.row + 1} {TOO_MANY_CELLS}"
        if match := re.search(r"inside string starting at row (\d+)", message):
            return f"{self.path}, row {int(match[1]) + self.header.row + 2} {_UNCLOSED_QUOTE}"
        return f"{self.path} cannot be read as a table ({message.strip()}). Export it again."


def _encode_chunk(cells: NDArray) -> tuple[NDArray, NDArray]:
    sample = cells[: 20 * _SAMPLE_ROW_COUNT]
    if len(cells) > _MIN_UNMERGED_TEXT_COUNT and len(set(sample)) > 0.995 * len(sample):
        is_present = ~pd.isna(cells)  # Timestamps, which hashing would hardly merge.
        codes, texts = np.where(is_present, is_present.cumsum() - 1, -1), cells[is_present]
    else:
        codes, texts = pd.factorize(cells)
    return codes.astype(np.min_scalar_type(-len(texts) - 1)), texts


def _concatenate_chunks(chunks: list[tuple[NDArray, NDArray]]) -> Column:
    """Return one column from separately encoded chunks."""
    offsets = np.cumsum([0, *(len(texts) for _, texts in chunks)], dtype=np.int32)
    shifted = zip(offsets, chunks, strict=False)
    codes = np.concatenate([np.where(c < 0, -1, c + offset) for offset, (c, _) in shifted])
    texts = np.array(
        [*chain.from_iterable(_format_chunk(texts) for _, texts in chunks), ""], object
    )
    # Hashing a column of timestamps again would take long and merge almost nothing.
    if len(texts) < max(_MIN_UNMERGED_TEXT_COUNT, 0.9 * len(codes)):
        merged, distinct = pd.factorize(texts[:-1])
        lookup = np.append(merged, -1).astype(np.min_scalar_type(-len(distinct) - 1))
        codes, texts = lookup[codes], np.append(distinct, "")
    return Column.from_codes(codes, texts)


def _format_chunk(cells: NDArray) -> list[str]:
    texts = cells.tolist()
    return format_texts([*map(unescape_formula, texts)] if "'" in "".join(texts) else texts)
