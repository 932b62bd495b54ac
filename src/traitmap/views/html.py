"""Render a page as one HTML file, with its figures inside it."""

import base64
from dataclasses import replace
from functools import cache
from typing import Any
from weakref import WeakKeyDictionary

import jinja2
import pandas as pd
from markupsafe import Markup
from matplotlib.figure import Figure

from traitmap.results import Outline, TextBlock
from traitmap.views.page import Page
from traitmap.views.style import encode_figure

MAX_TABLE_ROWS = 200
_MIN_CELL_MAGNITUDE = 1e-6  # The CSV files keep every digit.

_svg_by_figure: WeakKeyDictionary[Figure, bytes] = WeakKeyDictionary()


def render_report(page: Page, outline: Outline) -> str:
    """Return the HTML of a report: the warnings, the answer, the main figure, and the rest."""
    # The main figure precedes the facts and uses their terms, so their definitions move up.
    definitions = {**outline.answer.definitions, **outline.facts.definitions}
    outline = replace(
        outline,
        answer=TextBlock(outline.answer.lines, definitions),
        facts=TextBlock(outline.facts.lines, {}),
    )
    main_section = next((item for item in page.sections if item.figures or item.widget), None)
    other_sections = [item for item in page.sections if item is not main_section]
    return render_template(
        "report.html",
        title=page.title,
        outline=outline,
        main_section=main_section,
        sections=[item for item in other_sections if not item.is_technical],
        technical_sections=[item for item in other_sections if item.is_technical],
        max_rows=MAX_TABLE_ROWS,
    )


def render_template(template: str, **values: Any) -> Markup:
    """Fill a template, escaping every value."""
    return Markup(_create_environment().get_template(template).render(**values))


@cache
def _create_environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("traitmap.views"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters.update(image=_encode_data_url, cell=_format_cell)
    return environment


def encode_page_svg(figure: Figure) -> bytes:
    """Return the SVG of a page's figure. It is drawn once, which also fixes its layout."""
    if figure not in _svg_by_figure:
        _svg_by_figure[figure] = encode_figure(figure, "svg")
        figure.set_layout_engine("none")
    return _svg_by_figure[figure]


def _encode_data_url(figure: Figure) -> str:
    return "data:image/svg+xml;base64," + base64.b64encode(encode_page_svg(figure)).decode()


def _format_cell(value: Any) -> str:
    if pd.isna(value) is True:
        return ""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        if abs(value) < _MIN_CELL_MAGNITUDE:
            return "0" if value == 0 else "≈ 0"
        if abs(value) < 1e-3:
            return f"{value:.6f}".rstrip("0")
        return f"{value:,.0f}" if 1e3 <= abs(value) < 1e12 else f"{value:.4g}"
    return str(value)
