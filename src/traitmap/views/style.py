"""The Matplotlib style and palette of all figures."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from typing import Any

import matplotlib as mpl
from cycler import cycler
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure

from traitmap.views.palette import COLORS

INK = "#1F2933"
GRAY = "#7B8794"
PALE = "#E4E7EB"

_STYLE: Any = {
    "axes.edgecolor": GRAY,
    "axes.labelcolor": INK,
    "axes.prop_cycle": cycler(color=COLORS),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 11,
    "font.size": 10,
    "image.cmap": "cividis",
    "legend.frameon": False,
    "savefig.dpi": 150,
    "svg.fonttype": "none",
    "svg.hashsalt": "traitmap",
    "text.color": INK,
    "text.parse_math": False,  # A name such as "$5 or $10" is text, not a formula.
    "axes.formatter.use_mathtext": False,
    "xtick.color": GRAY,
    "xtick.labelcolor": INK,
    "ytick.color": GRAY,
    "ytick.labelcolor": INK,
}


@contextmanager
def use_style() -> Iterator[None]:
    """Apply traitmap's style within the block, and restore the user's rcParams afterward."""
    with mpl.rc_context(_STYLE), warnings.catch_warnings():
        # Pages keep text as text, so a browser supplies the scripts that Matplotlib's font lacks.
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        yield


class _NotebookFigure(Figure):
    """A figure that shows itself in a notebook without pyplot."""

    def _repr_png_(self) -> bytes:
        return encode_figure(self, "png")


def create_figure(width: float = 6.0, height: float = 4.0) -> Figure:
    """Return an empty figure, sized in inches."""
    return _NotebookFigure(figsize=(width, height), layout="constrained")


def get_palette_color(index: int) -> str:
    """Return the color of the series at `index`."""
    return COLORS[index % len(COLORS)]


def lighten_color(color: str) -> tuple[float, ...]:
    """Return a tint of `color` on which dark text and markers are legible."""
    return tuple(0.45 + 0.55 * channel for channel in to_rgb(color))


def truncate_label(name: str, max_length: int = 24) -> str:
    """Return a user's label with at most `max_length` printable characters."""
    name = "".join(c if c.isprintable() else " " for c in name)  # SVG allows no control codes.
    return name if len(name) <= max_length else f"{name[: max_length - 1]}…"


def encode_figure(figure: Figure, format: str) -> bytes:
    """Return the content of a figure's file in `format`."""
    buffer = BytesIO()
    with use_style():
        figure.savefig(buffer, format=format)
    return buffer.getvalue()
