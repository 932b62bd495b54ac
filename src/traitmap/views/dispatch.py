"""Find a result's view, and turn it into figures and files."""

from __future__ import annotations

import importlib
import inspect
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from traitmap.errors import InputError, format_unknown_name
from traitmap.results import Result, build_outline
from traitmap.storage import (
    FIGURE_FORMATS,
    FilePath,
    check_not_input,
    stage_outputs,
    to_json,
    write_bytes,
)
from traitmap.views.html import encode_page_svg, render_report
from traitmap.views.page import Page, build_page, draw_result
from traitmap.views.style import encode_figure, use_style

_SAVED_RESULT_SUFFIXES = (".nc", ".json", ".safetensors")
# A saved model outlives the report that it was written with.
_STALE_SUFFIXES = (".csv", *(f".{format}" for format in FIGURE_FORMATS))

# The view of each package's results. It is imported on first use.
_VIEWS = {
    "worlds": "world",
    "logs": "events",
    "planning.forecasts": "forecasts",
    "planning": "plan",
    "maps.outcomes": "outcome_maps",
    "maps": "decisions",  # It imports the view of a BehaviorMap too.
    "inference.rewards": "rewards",
    "inference.traits": "traits",
    "trials": "trials",
    "surrogates": "surrogates",
    "coaching": "coaching",
}


def plot(result: Result, path: FilePath | None = None, **options: Any) -> Figure:
    """Draw a result.

    Args:
        result: Any traitmap result.
        path: A .png, .svg or .pdf file to write. An existing file is replaced.
        options: Options of this result's figure.

    Returns:
        The Matplotlib figure.

    Raises:
        InputError: If an option is unknown, or `path` is not writable or is an input of `result`.
    """
    if path is not None:
        check_not_input(result, path)
    _import_view(result)
    _validate_figure_options(result, options)
    with use_style():
        figure = draw_result(result, **options)
    if path is not None:
        save_figure(figure, path)
    return figure


def save_figure(figure: Figure, path: FilePath) -> None:
    """Save a figure.

    Args:
        figure: A Matplotlib figure.
        path: A .png, .svg or .pdf file. An existing file is replaced.

    Raises:
        InputError: If `path` has another suffix, or is not writable.
    """
    format = Path(path).suffix.lstrip(".").lower()
    if format not in FIGURE_FORMATS:
        raise InputError(f"{path}: {format_unknown_name('figure format', format, FIGURE_FORMATS)}")
    write_bytes(path, encode_figure(figure, format))


def report(result: Result, path: FilePath) -> Path:
    """Write a result as one HTML page that needs no network.

    Args:
        result: Any traitmap result.
        path: The file to write. An existing file is replaced.

    Returns:
        The path.

    Raises:
        InputError: If `path` is not writable, or is an input of `result`.
    """
    check_not_input(result, path)
    # Loaders do not track their file, so that `save` can replace it.
    if Path(path).suffix.lower() in _SAVED_RESULT_SUFFIXES and Path(path).exists():
        raise InputError(f"{path} has the suffix of a saved result. End `path` with .html.")
    write_bytes(path, render_report(_build_page(result), build_outline(result)).encode())
    return Path(path)


def write_folder(
    result: Result,
    folder: FilePath,
    *,
    also: Callable[[Path], object] | None = None,
    force: bool = False,
) -> Path:
    """Write the report, its figures in every format, its tables and the result's JSON.

    All files are written, or none. Unmodified files of an earlier result of the same type are
    replaced or removed.

    Args:
        result: Any traitmap result.
        folder: The output directory.
        also: Writes more files into the staging directory that it is given.
        force: Also replace files that traitmap did not write, or that were modified since.

    Returns:
        The path of report.html.

    Raises:
        InputError: If a file cannot be written, is an input of `result`, or needs `force`.
    """
    from traitmap.tables import write_table

    page = _build_page(result)
    producer = f"{type(result).__name__} report"
    with stage_outputs(
        folder, producer=producer, force=force, result=result, stale_suffixes=_STALE_SUFFIXES
    ) as staging:
        for section in page.sections:
            for name, table in section.tables.items():
                write_table(table, staging / f"{name}.csv")
            for name, figure in section.figures.items():
                write_bytes(staging / f"{name}.svg", encode_page_svg(figure))
                for format in set(FIGURE_FORMATS) - {"svg"}:
                    save_figure(figure, staging / f"{name}.{format}")
        if also is not None:
            also(staging)
        write_bytes(staging / "result.json", to_json(result.to_dict(), indent=1).encode())
        write_bytes(staging / "report.html", render_report(page, build_outline(result)).encode())
    return Path(folder, "report.html")


def _validate_figure_options(result: Result, names: Iterable[str]) -> None:
    _, *valid_names = inspect.signature(draw_result.dispatch(type(result))).parameters
    kind = f"{type(result).__name__} figure option"
    problems = [
        format_unknown_name(kind, name, valid_names) for name in names if name not in valid_names
    ]
    if problems:
        raise InputError(*problems)


def _build_page(result: Result) -> Page:
    _import_view(result)
    with use_style():
        return build_page(result)


def _import_view(result: Result) -> None:
    module_name = type(result).__module__
    for package, view in _VIEWS.items():
        if module_name.startswith(f"traitmap.{package}"):
            importlib.import_module(f"traitmap.views.{view}")
            return
