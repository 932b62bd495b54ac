"""Encode a column's distinct texts as labels or as IDs."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from traitmap.tables.cells import format_cell, is_missing, normalize_label, normalize_name
from traitmap.tables.columns import CellError
from traitmap.tables.parsing.non_data_rows import SUMMARY_LABEL

UNKNOWN_LABEL = -2

_DIGITS = re.compile(r"(\d+)", re.ASCII)
_PLAIN_INTEGER = re.compile(r"(0|[1-9]\d{0,17})?", re.ASCII)
_SCIENTIFIC = re.compile(r"-?\d(?:[.,]\d+)?[eE]\+\d+", re.ASCII)


def encode_labels(
    codes: NDArray[np.integer], texts: NDArray[np.object_], *, ignore_case: bool
) -> tuple[NDArray[np.int32], list[str]]:
    """Return each text's index into the labels (-1 if missing), and the labels in natural order.

    `texts[codes]` are the cells. A label takes its most frequent spelling.
    """
    if _are_plain_integers(texts):
        numbers = np.array([int(text or -1) for text in texts])
        _, first, lookup = np.unique(numbers, return_index=True, return_inverse=True)
        return lookup.astype(np.int32) - 1, texts[first[1:]].tolist()
    spellings = [normalize_label(text) for text in texts]
    keys = ["" if is_missing(text) else _get_sort_key(text, ignore_case) for text in spellings]
    key_indices, distinct_keys = pd.factorize(np.array(keys, dtype=object))
    order = sorted(range(len(distinct_keys)), key=distinct_keys.__getitem__)
    lookup = np.argsort(order).astype(np.int32)[key_indices] - 1  # The blank sorts first.
    labels = [""] * len(distinct_keys)
    counts = np.bincount(codes[codes >= 0], minlength=len(texts))
    for index in np.argsort(counts, kind="stable").tolist():
        labels[lookup[index]] = spellings[index]
    return lookup, labels[:-1]


def match_labels(texts: NDArray[np.object_], known: Sequence[str]) -> NDArray[np.int32]:
    """Return each text's index into `known`: -1 if it is missing, else `UNKNOWN_LABEL`."""
    exact = {name: index for index, name in enumerate(known)}
    normalized: dict[str, int] = {}
    for index, name in enumerate(known):
        key = normalize_name(format_cell(name))
        normalized[key] = UNKNOWN_LABEL if key in normalized else index
    lookup = np.empty(len(texts), np.int32)
    for index, text in enumerate(texts):
        default = -1 if is_missing(text) else UNKNOWN_LABEL
        lookup[index] = exact.get(
            text, normalized.get(normalize_name(normalize_label(text)), default)
        )
    return lookup


def validate_ids(texts: NDArray[np.object_]) -> None:
    """Raise a `CellError` for a text that may not identify one person."""
    if _are_plain_integers(texts):
        return
    for index, text in enumerate(texts):
        if text[-1:].isdigit() and "+" not in text:  # The usual ID passes every check.
            continue
        if text in ("NA", "na", "NaN", "nan"):
            problem = "marks a missing value, so it cannot be an ID. Rename or fill in this ID."
        elif SUMMARY_LABEL.fullmatch(text):
            problem = "labels a summary row. Delete the row, or rename this ID."
        elif _SCIENTIFIC.fullmatch(text) and normalize_label(text) == text:
            problem = "is an ID that was rounded as a number. Export the IDs as text."
        else:
            continue
        raise CellError([index], problem)


def find_case_typo(texts: NDArray[np.object_]) -> tuple[int, int] | None:
    """Return the indices of two IDs like P01 and p01, unless IDs are random mixed-case tokens."""
    if len(set(map(str.lower, texts))) == len(set(texts)):
        return None
    first_indices: dict[str, int] = {}
    collision = None
    for index, text in enumerate(texts):
        if not text.isdigit() and not is_missing(text):
            first = first_indices.setdefault(text.lower(), index)
            if collision is None and texts[first] != text:
                collision = first, index
    if collision is None:
        return None
    # A person who types an ID varies between these forms only.
    irregular_count = sum(
        text not in (text.lower(), text.upper(), text.capitalize())
        and (text != text.title() or text.isalnum())
        for text in texts
    )
    return None if 4 * irregular_count > len(first_indices) else collision


def _are_plain_integers(texts: NDArray[np.object_]) -> bool:
    """A fast path: a log may number millions of people."""
    return all(map(_PLAIN_INTEGER.fullmatch, texts))


def _get_sort_key(text: str, ignore_case: bool) -> str:
    """Return a key that sorts p2 before p10, and distinguishes 007 from 7."""
    if text.isdigit():
        return f"{text:0>20}\1{len(text)}"
    normalized = " ".join(text.casefold().split())
    parts = _DIGITS.split(normalized)
    for index in range(1, len(parts), 2):
        parts[index] = parts[index].zfill(20)
    padded = "".join(parts)
    return f"{padded}\1{normalized if ignore_case else text}"
