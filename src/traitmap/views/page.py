"""The two generic functions that a view implements for a result, and the page structure."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import singledispatch
from typing import TYPE_CHECKING, Any

from traitmap.errors import InputError
from traitmap.results import Result

if TYPE_CHECKING:
    import pandas as pd
    from markupsafe import Markup
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Section:
    """One part of a report. Figures and tables are keyed by the stem of their file's name."""

    title: str
    text: Sequence[str] = ()
    figures: Mapping[str, Figure] = field(default_factory=dict)
    tables: Mapping[str, pd.DataFrame] = field(default_factory=dict)
    widget: Markup | None = None  # Interactive HTML, which the page shows instead of the figures.
    is_technical: bool = False  # Whether the report collapses it.


@dataclass(frozen=True)
class Page:
    """A report: the result's answer, the first section that has a figure, and then the others."""

    title: str
    sections: Sequence[Section]


@singledispatch
def draw_result(result: object, **options: Any) -> Figure:
    """Draw a result's main figure. An implementation lists its options as keyword parameters."""
    remedy = "Print it instead." if isinstance(result, Result) else "Give a traitmap result."
    raise InputError(f"There is no figure of a {type(result).__name__}. {remedy}")


@singledispatch
def build_page(result: object) -> Page:
    """Build the sections of a result's report."""
    raise InputError(f"There is no report on a {type(result).__name__}. Give a traitmap result.")


@build_page.register
def _build_text_page(result: Result) -> Page:
    """A result without a view has its text alone, under the words of its class's name."""
    return Page(re.sub(r"(?<=.)(?=[A-Z])", " ", type(result).__name__).capitalize(), [])
