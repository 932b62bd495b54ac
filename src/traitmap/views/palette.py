"""The colors of figures and of the studio. It imports no plotting library."""

import re
from collections.abc import Iterable

# Okabe and Ito's color-blind-safe palette, extended with Paul Tol's muted colors.
COLORS = (
    *("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#F0E442"),
    *("#332288", "#999933", "#882255", "#44AA99", "#DDCC77"),
)
_DROPOUT_INDEX = 1  # Orange.
# "Quit" is absent, since it is the goal of a program to stop smoking.
_DROPOUT_PATTERN = re.compile(
    "drop|stop|leave|still|disengag|postpon|g[ai]ves?.?up|abandon|churn|withdr|relaps|uninstall",
    re.IGNORECASE,
)


def suggests_dropout(name: str) -> bool:
    """Return whether `name` reads as dropping out. It selects only colors and initial choices."""
    return bool(_DROPOUT_PATTERN.search(name))


def assign_name_colors(names: Iterable[str]) -> dict[str, str]:
    """Return the palette's colors in order, except that the first name of a dropout is orange."""
    names = list(dict.fromkeys(names))
    colors = [COLORS[index % len(COLORS)] for index in range(max(len(names), 2))]
    index = next((i for i, name in enumerate(names) if suggests_dropout(name)), _DROPOUT_INDEX)
    colors[index], colors[_DROPOUT_INDEX] = colors[_DROPOUT_INDEX], colors[index]
    return dict(zip(names, colors, strict=False))
