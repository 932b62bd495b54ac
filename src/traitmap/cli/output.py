"""The options that say where a command's result goes, and the code that puts it there."""

import sys
from collections.abc import Callable, Iterable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter
from cyclopts.validators import Number

import traitmap as tm
from traitmap.cli.translation import translate_message
from traitmap.results import Result, build_outline
from traitmap.storage import FIGURE_FORMATS, check_outputs, record_input, to_json

Json = Annotated[bool, Parameter(help="Print one JSON object instead of the summary.")]
# Whether the running command has --verbose, which `command.py` gives to every command.
is_verbose = ContextVar("is_verbose", default=False)


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Output:
    """Where a command's result goes."""

    json: Json = False
    out: Path | None = None
    """Write report.html, the figures and the tables to this directory."""
    force: bool = False
    """Also replace files that traitmap did not write, or that you edited."""
    seed: Annotated[int, Parameter(validator=Number(gte=0))] = 0
    """The seed of all randomness."""

    def check_files(self, names: Iterable[str], *inputs: object) -> None:
        """Record the command's `inputs`, and raise now if --out may not write `names`."""
        record_input(inputs)
        if self.out is not None:
            check_outputs(self.out, names, force=self.force)

    def emit_result(self, result: Result, *, also: Callable[[Path], object] | None = None) -> None:
        """Print a result. With --out, write its report, and the files that `also` puts there."""
        if self.out is not None:
            report_path = tm.views.write_folder(result, self.out, also=also, force=self.force)
        text = to_json(result.to_dict()) if self.json else translate_message(_format_text(result))
        print(text, flush=True)
        if self.out is not None:
            print(f"Wrote {report_path}", file=sys.stderr)


def _format_text(result: Result) -> str:
    if is_verbose.get():
        return result.summary()
    outline = build_outline(result)
    hint = "\nAdd --verbose for the technical detail." if outline.details.lines else ""
    return outline.format_short_text() + hint


def list_output_files(
    *, figures: Sequence[str] = (), tables: Sequence[str] = (), others: Sequence[str] = ()
) -> tuple[str, ...]:
    """Return the names that a command writes under --out, from the stems of its figures and tables.

    Names that depend on the result are left out. They are checked when they are written.
    """
    return (
        "report.html",
        "result.json",
        *(f"{stem}.{suffix}" for stem in figures for suffix in FIGURE_FORMATS),
        *(f"{stem}.csv" for stem in tables),
        *others,
    )
