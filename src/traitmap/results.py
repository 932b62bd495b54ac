"""The base class of results, their structured warnings, and the order of their text.

Every output of a result starts with its warnings, and every text continues with the answer.
`build_outline` fixes that order for the terminal, notebooks and reports.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from html import escape
from itertools import groupby
from typing import Any

WARNING_PREFIX = "Warning: "
# No text color is set, so that the display suits light and dark notebook themes.
_WARNING_STYLE = "padding: .4em .8em; border-left: 4px solid #e69f00; background: #e69f0022"
_ANSWER_STYLE = "margin: .5em 0; padding: .4em .8em; border-left: 4px solid #0072b2"


@dataclass(frozen=True)
class ResultWarning:
    """A reason to distrust or qualify a result.

    Attributes:
        code: A stable snake_case identifier of the condition, such as "not_converged".
        message: The condition and its remedy, in complete sentences.
        values: The JSON-compatible names and quantities that `message` reports.
    """

    code: str
    message: str
    values: Mapping[str, Any] = field(default_factory=dict, hash=False)

    def __str__(self) -> str:
        return self.message

    def to_dict(self) -> dict[str, Any]:
        """Convert the warning for JSON.

        Returns:
            A dictionary with the keys code, message and values.
        """
        return {"code": self.code, "message": self.message, "values": dict(self.values)}


@dataclass(frozen=True)
class Overview:
    """What a reader who is not a specialist needs from a result.

    Attributes:
        answer: What was found and what to do, in two or three plain sentences.
        facts: The lines that the short form keeps, or None for the whole of `_format_summary`.
        glossary: Definitions by term. Each is shown after the first text that uses its term.
    """

    answer: str = ""
    facts: Sequence[str] | None = None
    glossary: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class TextBlock:
    """Lines of plain text, and the definitions of the terms that first appear in them."""

    lines: Sequence[str]
    definitions: Mapping[str, str]

    def format_lines(self) -> list[str]:
        """Return the lines, followed by one for each definition."""
        return [*self.lines, *(f"  ({term}: {text})" for term, text in self.definitions.items())]

    def format_html(self) -> str:
        """Return escaped HTML. Lines with aligned columns stay preformatted."""
        parts = []
        for is_aligned, lines in groupby(self.lines, lambda line: "  " in line.strip()):
            if is_aligned:
                parts.append("<pre>" + escape("\n".join(lines)) + "</pre>")
                continue
            for line in lines:
                indent = len(line) - len(line.lstrip(" "))
                style = f' style="margin-left: {0.6 * indent:g}em"' if indent else ""
                parts.append(f"<div{style}>{escape(line.strip())}</div>")
        parts += [
            f'<div class="note"><dfn>{escape(term)}</dfn>: {escape(text)}</div>'
            for term, text in self.definitions.items()
        ]
        return "\n".join(parts)


@dataclass(frozen=True)
class Outline:
    """A result's text in reading order. `details` has the lines that `facts` lacks."""

    warnings: Sequence[str]
    answer: TextBlock
    facts: TextBlock
    details: TextBlock

    def format_short_text(self) -> str:
        """Return everything except the details."""
        return "\n".join([*self.warnings, *self.answer.format_lines(), *self.facts.format_lines()])


class Result:
    """Computed data that can be printed and converted to JSON without further computation.

    A subclass implements `_build_overview`, `_format_summary` and `_build_dict`. If it can warn,
    it overrides `warnings`, with a property or with a dataclass field whose default is `()`.
    """

    @property
    def warnings(self) -> tuple[ResultWarning, ...]:
        """The reasons to distrust or qualify this result, most serious first."""
        return ()

    def summary(self) -> str:
        """Describe the result completely, as the command line prints it with --verbose.

        Returns:
            One line for each warning, the answer, and then all findings and their assumptions.
        """
        overview = replace(self._build_overview(), facts=None)
        return build_outline(self, overview).format_short_text()

    def to_dict(self) -> dict[str, Any]:
        """Convert the result to the content of the command line's JSON.

        Returns:
            The list `warnings`, followed by the keys of this type of result.
        """
        return {"warnings": [warning.to_dict() for warning in self.warnings], **self._build_dict()}

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        """Return the notebook display, in which the details are collapsed."""
        outline = build_outline(self)
        parts = [
            f'<p style="{_WARNING_STYLE}">{escape(warning)}</p>' for warning in outline.warnings
        ]
        parts += [
            f'<div style="{_ANSWER_STYLE}">{outline.answer.format_html()}</div>',
            outline.facts.format_html(),
        ]
        if outline.details.lines:
            summary = '<summary style="display: list-item">Technical detail</summary>'
            parts.append(f"<details>{summary}{outline.details.format_html()}</details>")
        # The classes stop MathJax from typesetting the text between two dollar signs.
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'

    def _build_overview(self) -> Overview:
        """Return the answer and the content of the short form."""
        return Overview()

    def _format_summary(self) -> str:
        """Return all findings and their assumptions, without the warnings and the answer."""
        raise NotImplementedError

    def _build_dict(self) -> dict[str, Any]:
        """Return the JSON content without the warnings."""
        raise NotImplementedError


def build_outline(result: Result, overview: Overview | None = None) -> Outline:
    """Arrange the text of `result` according to `overview`, by default the result's own."""
    overview = overview or result._build_overview()
    unused_definitions = dict(overview.glossary)

    def build_block(lines: Sequence[str]) -> TextBlock:
        words = dict.fromkeys(re.findall(r"\w+", " ".join(lines)))
        terms = [word for word in words if word in unused_definitions]
        return TextBlock(lines, {term: unused_definitions.pop(term) for term in terms})

    answer, summary = overview.answer.splitlines(), result._format_summary().splitlines()
    facts = summary
    if overview.facts is not None:
        facts = [line for text in overview.facts for line in text.splitlines()]
    short_form_lines = {*answer, *facts}
    return Outline(
        [f"{WARNING_PREFIX}{warning.message}" for warning in result.warnings],
        build_block(answer),
        build_block([line for line in facts if line not in answer]),
        build_block([line for line in summary if line not in short_form_lines]),
    )
