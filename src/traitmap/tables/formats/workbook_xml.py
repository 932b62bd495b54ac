"""Read from a workbook's XML what calamine omits: uncached formulas, and ODS merges and errors."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import TypeAlias
from xml.etree import ElementTree
from zipfile import ZipFile, is_zipfile

from traitmap.tables.cells import UNCACHED_FORMULA, is_spreadsheet_error

Coordinates: TypeAlias = tuple[int, int]
CellRange: TypeAlias = tuple[Coordinates, Coordinates]

_FORMULA_TAG = re.compile(rb"<(?:\w+:)?f[ >/]")


def read_annotations(path: Path, sheet_name: str) -> tuple[dict[Coordinates, str], list[CellRange]]:
    """Return a sheet's error texts by zero-based row and column, and its ODS merged ranges."""
    if not is_zipfile(path):
        return {}, []
    with ZipFile(path) as archive:
        if "xl/workbook.xml" in archive.namelist():
            return dict.fromkeys(_find_uncached_formulas(archive, sheet_name), UNCACHED_FORMULA), []
        if "content.xml" in archive.namelist():
            return _read_ods_annotations(archive, sheet_name)
    return {}, []


def _get_local_name(name: str) -> str:
    return name.rpartition("}")[2]


def _get_attributes(element: ElementTree.Element) -> dict[str, str]:
    return {_get_local_name(name): value for name, value in element.attrib.items()}


def _find_uncached_formulas(archive: ZipFile, sheet_name: str) -> Iterator[Coordinates]:
    workbook = ElementTree.fromstring(archive.read("xl/workbook.xml"))
    sheets = [_get_attributes(sheet) for sheet in workbook.iterfind("{*}sheets/{*}sheet")]
    relation_id = next(sheet["id"] for sheet in sheets if sheet["name"] == sheet_name)
    relations = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    target = next(item.attrib["Target"] for item in relations if item.get("Id") == relation_id)
    content = archive.read(target[1:] if target.startswith("/") else f"xl/{target}")
    if not _FORMULA_TAG.search(content):
        return
    # XlsxWriter stores 0 for every formula, and requests a recalculation on opening.
    is_stale = any(
        settings.get("fullCalcOnLoad") in ("1", "true")
        for settings in workbook.iterfind("{*}calcPr")
    )
    row_index = -1
    for row in ElementTree.fromstring(content).iterfind("{*}sheetData/{*}row"):
        row_index = int(row.get("r", row_index + 2)) - 1
        column_index = -1
        for cell in row:
            column_index = _parse_column_index(cell.get("r")) if cell.get("r") else column_index + 1
            if cell.find("{*}f") is not None:
                value = cell.findtext("{*}v")
                is_text = cell.get("t") == "inlineStr" or (cell.get("t") == "str" and value == "")
                if (not value and not is_text) or (is_stale and value == "0"):
                    yield row_index, column_index


def _parse_column_index(reference: str | None) -> int:
    letters = str(reference).rstrip("0123456789")
    return sum(26**power * (ord(letter) - 64) for power, letter in enumerate(letters[::-1])) - 1


def _read_ods_annotations(
    archive: ZipFile, sheet_name: str
) -> tuple[dict[Coordinates, str], list[CellRange]]:
    tables = ElementTree.fromstring(archive.read("content.xml")).iterfind(".//{*}table")
    table = next(table for table in tables if _get_attributes(table).get("name") == sheet_name)
    errors, merged_ranges = {}, []
    row_index = 0
    for row in table.iterfind(".//{*}table-row"):
        column_index = 0
        for cell in row:
            attributes = _get_attributes(cell)
            start = row_index, column_index
            text = cell.findtext("{*}p")
            types = [v for name, v in cell.attrib.items() if name.endswith("}value-type")]
            if "error" in types:
                errors[start] = text if text and is_spreadsheet_error(text) else "#VALUE!"
            elif "formula" in attributes and text is None and not types:
                errors[start] = UNCACHED_FORMULA
            height = int(attributes.get("number-rows-spanned", 1))
            width = int(attributes.get("number-columns-spanned", 1))
            if height * width > 1:
                merged_ranges.append((start, (row_index + height - 1, column_index + width - 1)))
            column_index += int(attributes.get("number-columns-repeated", 1))
        row_index += int(_get_attributes(row).get("number-rows-repeated", 1))
    return errors, merged_ranges
