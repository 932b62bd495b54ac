"""`EventImport`: the log made from an export, and the account of every event."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from traitmap.results import Overview, Result, ResultWarning
from traitmap.storage import FilePath, stage_file
from traitmap.tables import format_exclusions, serialize_exclusions, write_table
from traitmap.worlds import World
from traitmap.worlds.formatting import format_names


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class EventImport(Result):
    """A behavior log that was made from events. `fit` takes it in place of a file.

    Attributes:
        world: The world of the decisions.
        log: A row per decision: person, episode, step, each state variable (missing where it is
            undetermined) and action.
        people: The number of people in `log`.
        censored: How many of them have no known ending when their log stops.
        silent_dropouts: How many of them were given the dropout action for their silence.
        people_without_decisions: The number of further people in the export.
        endings: The number of people in each terminal state.
        action_counts: The number of decisions by step (rows) and action (columns).
        event_types: The columns event_type, action (blank if it only shows activity) and events,
            for the rows that were used.
        variables: The columns variable, logged, derived and unknown, which count decisions.
        excluded_rows: The numbers of the export's unused rows, by reason.
        encoding: The export's text encoding, or None if it is Unicode.
        assumptions: A sentence on the periods, the dropout rule and the export's end.
        warnings: Values and actions that the world does not allow, and absent event types.
    """

    world: World
    log: pd.DataFrame
    people: int
    censored: int
    silent_dropouts: int
    people_without_decisions: int
    endings: dict[str, int]
    action_counts: pd.DataFrame
    event_types: pd.DataFrame
    variables: pd.DataFrame
    excluded_rows: dict[str, NDArray[np.intp]]
    encoding: str | None
    assumptions: str
    warnings: tuple[ResultWarning, ...] = ()

    @property
    def decisions(self) -> int:
        """The number of rows in `log`."""
        return len(self.log)

    def write_log(self, path: FilePath, *, force: bool = False) -> None:
        """Write the log as a table.

        Args:
            path: A .csv, .tsv or .parquet file.
            force: Whether to replace a file that is not an unmodified, recorded output.

        Raises:
            InputError: If `path` holds another file and `force` is false, or cannot be written.
        """
        with stage_file(path, producer="EventImport.write_log", force=force, result=self) as staged:
            write_table(self.log, staged)

    def _build_overview(self) -> Overview:
        action = "Check the warnings, and then fit" if self.warnings else "Next, fit"
        return Overview(
            f"The export holds {self.decisions:,} decisions of {self.people:,} people, of whom "
            f"{self.censored:,} have no known ending yet. {action} this log to learn their traits."
        )

    def _format_summary(self) -> str:
        actions = (f"{name} {count:,}" for name, count in self.action_counts.sum().items())
        endings = [f"{name} {count:,}" for name, count in self.endings.items() if count]
        if other_count := self.people - self.censored - sum(self.endings.values()):
            endings.append(f"ended otherwise {other_count:,}")
        lines = [
            f"{self.event_types['events'].sum():,} events became {self.decisions:,} decisions of "
            f"{self.people:,} people in {self.world.name}: {', '.join(actions)}.",
            f"People: {', '.join([*endings, f'censored {self.censored:,}'])} (their ending is not "
            "known yet).",
        ]
        if self.silent_dropouts:
            lines.append(f"Dropouts inferred from silence: {self.silent_dropouts:,}.")
        if self.people_without_decisions:
            lines.append(f"Further people, with no decision: {self.people_without_decisions:,}.")
        for name, *counts in self.variables.itertuples(index=False):
            sources = zip(("logged", "derived from the history", "unknown"), counts, strict=True)
            parts = [f"{source} in {count:,}" for source, count in sources if count]
            lines.append(f"{name}: {', '.join(parts)} decisions.")
        if others := self.event_types.query("action == ''")["event_type"].tolist():
            lines.append(f"Events that show activity, but no action: {format_names(others)}.")
        lines += format_exclusions(self.excluded_rows, self.encoding)
        return "\n".join([*lines, self.assumptions])

    def _build_dict(self) -> dict[str, Any]:
        return {
            "world": self.world.name,
            "people": self.people,
            "decisions": self.decisions,
            "censored": self.censored,
            "silent_dropouts": self.silent_dropouts,
            "people_without_decisions": self.people_without_decisions,
            "endings": self.endings,
            "action_counts": self.action_counts.sum().to_dict(),
            "used_rows": int(self.event_types["events"].sum()),
            **serialize_exclusions(self.excluded_rows, self.encoding),
            "event_types": self.event_types.to_dict("records"),
            "variables": self.variables.to_dict("records"),
            "assumptions": self.assumptions,
        }
