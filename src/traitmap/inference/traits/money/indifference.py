"""The probability of an indifference point, under the same rules as a choice.

A person waits if the sooner amount is below their indifference point, so the probability of
waiting is that point's survival function. A point is observed as one of `BIN_COUNT` intervals of
the later amount. The outer ones are open, so a point of 0 or of the whole amount is censored.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import expit

from traitmap.agents.choice_rule import apply_lapse
from traitmap.agents.likelihood import MIN_LOG_PROBABILITY, CellLayout, Points, SharedValues
from traitmap.inference.traits.money.likelihood import MoneyTable, Offers, label_delay_bands
from traitmap.logs import IndifferenceLog

BIN_COUNT = 41  # Odd, so that the common answer of one half lies inside a bin.
# The bins are narrower near 0 and 1, where the log odds of a proportion change faster.
_EDGES = (1 - np.cos(np.linspace(0, np.pi, BIN_COUNT + 1))) / 2
_CHECKED_RANGES = [f"{20 * index}% to {20 * index + 20}%" for index in range(5)]
_ENTRIES_PER_BATCH = 2_000_000


def encode_indifference_log(
    log: IndifferenceLog,
) -> tuple[IndifferenceLog, CellLayout, pd.DataFrame]:
    """Return the log with bins as actions, its cells, and the offer at each cell's lower edge."""
    bins = _EDGES[1:-1].searchsorted(log.indifference / log.amount_later)
    offers = pd.DataFrame({"delay_later": log.delay, "amount_later": log.amount_later})
    by_question = offers.groupby(list(offers))
    questions = by_question.size().index.to_frame(index=False)
    band, contexts = label_delay_bands(questions["delay_later"])
    question, cell_bin = np.divmod(np.arange(BIN_COUNT * len(questions)), BIN_COUNT)
    fifth = (5 * (_EDGES[1:] + _EDGES[:-1]) / 2).astype(int)
    categories = pd.MultiIndex.from_product(
        [contexts, _CHECKED_RANGES], names=["context", "option"]
    )
    layout = CellLayout(
        chosen_cell=BIN_COUNT * by_question.ngroup().to_numpy() + bins,
        choice_set=question,
        category=5 * band[question] + fifth[cell_bin],
        categories=categories.to_frame(index=False),
    )
    edges = questions.iloc[question].assign(delay_sooner=0.0)
    edges["amount_sooner"] = _EDGES[cell_bin] * edges["amount_later"]
    return replace(log, actions=list(map(str, range(BIN_COUNT))), action=bins), layout, edges


class IndifferenceTable(MoneyTable):
    """The probability of each bin. Question q of the offers is the lower edge of cell q."""

    def __init__(self, offers: Offers, fixed: Mapping[str, float], points: Points) -> None:
        super().__init__(offers, fixed, points)
        self._point_count = len(self._arrays[-1])

    def compute_probabilities(
        self, shared: SharedValues, cells: np.ndarray, points: np.ndarray, rows: np.ndarray
    ) -> np.ndarray:
        delay_index, factors, terms, lapse = self._arrays
        point_indices = points[rows]
        first, second = (terms[delay_index[2 * cells, None], k, point_indices] for k in (0, 1))
        lower, upper = (
            factors[2 * edges, :1] * first + factors[2 * edges, 1:] * second
            for edges in (cells, np.minimum(cells + 1, len(factors) // 2 - 1))
        )
        lower[cells % BIN_COUNT == 0], upper[(cells + 1) % BIN_COUNT == 0] = np.inf, -np.inf
        # This is expit(lower) - expit(upper), without its cancellation in the tails.
        policy = expit(lower) * expit(-upper) * -np.expm1(np.minimum(upper - lower, 0))
        return apply_lapse(
            policy.clip(np.exp(np.float32(MIN_LOG_PROBABILITY))),
            lapse[point_indices],
            1 / BIN_COUNT,
        )

    def compute_log_likelihood(self, shared: SharedValues, counts: sparse.csr_array) -> np.ndarray:
        cells, points = np.unique(counts.indices), np.arange(self._point_count)[None]
        total = np.zeros((counts.shape[0], self._point_count), np.float32)
        for batch in np.array_split(
            cells, 1 + len(cells) * self._point_count // _ENTRIES_PER_BATCH
        ):
            total += counts[:, batch] @ np.log(
                self.compute_probabilities(shared, batch, points, 0 * batch)
            )
        return total
