"""Compare assistants on the same simulated users and menus."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from traitmap import parallel
from traitmap.errors import InputError
from traitmap.results import Overview, Result
from traitmap.simulators.menus.two_level import Assistant, Search, TwoLevelMenu
from traitmap.storage import FilePath, track_inputs
from traitmap.surrogates.assistants import policies
from traitmap.surrogates.constants import ASSISTANT_STREAM
from traitmap.surrogates.surrogate import Surrogate

MAX_SEARCH_COUNT = 1_000_000
NO_ASSISTANT, FULL_KNOWLEDGE = "none", "full knowledge"
NEURAL, BAYES_FILTER = "neural", "Bayes filter"
_SEARCHES_PER_TASK = 100


@dataclass(frozen=True, eq=False, repr=False)
class AssistantComparison(Result):
    """The time that each assistant saved in the two-level menu.

    Attributes:
        searches: One row for each `assistant` and `search`, with its `seconds`, whether the target
            was `found`, and the number of `highlights`.
    """

    searches: pd.DataFrame

    @cached_property
    def scores(self) -> pd.DataFrame:
        """Means by assistant, and its `saving` relative to full knowledge with `saving_error`."""
        by_assistant = self.searches.groupby("assistant", sort=False)
        seconds = self.searches.pivot(index="search", columns="assistant", values="seconds")
        saved = seconds.rsub(seconds[NO_ASSISTANT], axis=0)
        max_saved = saved[FULL_KNOWLEDGE]
        saving = saved.mean() / max_saved.mean()
        # The delta method's standard error for a ratio of paired means.
        error = (saved - np.outer(max_saved, saving)).sem() / abs(max_saved.mean())
        means = by_assistant[["seconds", "found", "highlights"]].mean()
        return means.assign(saving=saving, saving_error=error)

    def _build_overview(self) -> Overview:
        saving, seconds = self.scores["saving"], self.scores["seconds"]
        return Overview(
            f"Full knowledge of the target shortens a search from {seconds[NO_ASSISTANT]:.2f} s to "
            f"{seconds[FULL_KNOWLEDGE]:.2f} s. The neural assistant saves {saving[NEURAL]:.0%} of "
            f"that time, and the Bayes filter {saving[BAYES_FILTER]:.0%}.",
            glossary={"Bayes filter": "the reference assistant, which knows how users behave."},
        )

    def _format_summary(self) -> str:
        scores = self.scores
        table = scores[["seconds", "highlights"]].assign(
            found=scores["found"].map("{:.2%}".format),
            saving=[f"{s:.0%} ± {100 * e:.0f}" for s, e in scores.iloc[:, -2:].to_numpy()],
        )
        return "\n".join(
            [
                table.rename_axis(index=None).to_string(float_format="{:.2f}".format),
                "",
                f"Each assistant had the same {self.searches['search'].nunique():,} simulated "
                "users and menus, and helped only after a first wrong sub-menu.",
                "A negative saving is a loss, and ± is one standard error. Failed searches count "
                "with their whole time.",
            ]
        )

    def _build_dict(self) -> dict[str, Any]:
        return {
            "searches": self.searches["search"].nunique(),
            "assistants": self.scores.to_dict("index"),
        }


@track_inputs
def compare_assistants(
    model: Surrogate | FilePath | None = None,
    *,
    others: Mapping[str, Assistant] | None = None,
    searches: int = 1000,
    seed: int = 0,
) -> AssistantComparison:
    """Measure the time that assistants save users of the two-level menu.

    The neural assistant and the Bayes filter observe gaze and topics alone. Random and rule-based
    highlights are controls. The user's labels and full knowledge give upper bounds.

    Args:
        model: A trained assistant model, or its file. The default is the shipped one.
        others: Further assistants by name, as `Search.run` takes them.
        searches: The number of simulated users, each of whom searches one menu.
        seed: Seeds the users and the menus. No seed repeats a user of `train`.

    Returns:
        The time of each search under each assistant, with their aggregates.

    Raises:
        InputError: `model` is no assistant model, a name in `others` is taken, or `searches` or
            `seed` is out of range.
    """
    if not 10 <= searches <= MAX_SEARCH_COUNT or seed < 0:
        raise InputError(
            f"`searches` is {searches:,} and `seed` is {seed}. Give 10 to {MAX_SEARCH_COUNT:,} "
            "searches, and a seed of 0 or more."
        )
    assistants: dict[str, Assistant | None] = {
        NO_ASSISTANT: None,
        "random": policies.suggest_randomly,
        "rule-based": policies.suggest_by_overlap,
        NEURAL: policies.load_neural_assistant(model),
        BAYES_FILTER: policies.create_filter_assistant(),
        "user's labels": policies.suggest_by_labels,
        FULL_KNOWLEDGE: policies.suggest_target,
    }
    if taken := assistants.keys() & (others or {}).keys():
        raise InputError(f"The name {taken.pop()!r} in `others` is taken. Choose another.")
    tasks = [
        range(searches)[start : start + _SEARCHES_PER_TASK]
        for start in range(0, searches, _SEARCHES_PER_TASK)
    ]
    run_task = partial(run_searches, {**assistants, **(others or {})}, seed)
    parts = parallel.run(run_task, tasks, label="Searching")
    return AssistantComparison(pd.concat(parts, ignore_index=True))


def run_searches(
    assistants: Mapping[str, Assistant | None], seed: int, search_ids: range
) -> pd.DataFrame:
    """Return the rows of `AssistantComparison.searches` for `search_ids`."""
    menu, rows = TwoLevelMenu(), []
    for search_id in search_ids:
        for name, assistant in assistants.items():
            rng = np.random.default_rng([search_id, seed, ASSISTANT_STREAM])
            search = Search(menu.draw_user(rng), rng).run(assistant)
            rows.append((name, search_id, search.seconds, search.found, len(search.highlights)))
    return pd.DataFrame(rows, columns=["assistant", "search", "seconds", "found", "highlights"])
