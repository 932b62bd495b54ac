"""The probability of each answer to a question about money now or later.

With D the discount weight, a and A the sooner and the later amount, W = D(later) / D(sooner) and
b the rationality, the log odds of waiting are

    log_odds      b (logit W - logit(a / A))
    ratio         b (log W - log(a / A))
    difference    b (A D(later) - a D(sooner))

before lapses. Every rule is a sum of two products, each of a *factor* of the amounts and a *term*
that depends only on the delays and the traits.
"""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy import float32
from scipy import sparse
from scipy.special import logit

from traitmap.agents.likelihood import ChoiceTable, Points, SharedValues
from traitmap.inference.traits.hierarchy.kernels import approximate_exp, vectorized_kernel
from traitmap.inference.traits.hierarchy.sparse_kernels import multiply_sparse
from traitmap.solvers.discounting import discount_weight

CHOICE_RULES = ("log_odds", "ratio", "difference")

_LINKS: dict[str, Callable[[np.ndarray], np.ndarray]] = {"log_odds": logit, "ratio": np.log}
_MIN_POSITIVE = 1e-300
_MAX_DELAY_BANDS = 6
_MIN_ANSWERS_PER_CELL, _MAX_TABLE_ENTRIES, _TILE_SIZE = 4, 2**25, 128


class Offers(NamedTuple):
    """The questions, for one rule. Question q has the cells 2q (sooner) and 2q + 1 (later).

    Attributes:
        rule: One of `CHOICE_RULES`.
        delay_pairs: The distinct pairs of a sooner and a later delay.
        delay_index: Each cell's row in `delay_pairs`.
        factors: Shape (cells, 2), for the log odds against that cell.
    """

    rule: str
    delay_pairs: np.ndarray
    delay_index: np.ndarray
    factors: np.ndarray


def encode_offers(questions: pd.DataFrame, rule: str) -> Offers:
    """Return the offers of `MoneyLog.questions` under `rule`."""
    delays = questions[["delay_sooner", "delay_later"]].to_numpy()
    delay_pairs, delay_index = np.unique(delays, axis=0, return_inverse=True)
    sooner, later = questions[["amount_sooner", "amount_later"]].to_numpy().T
    if rule == "difference":
        factors = np.column_stack([later, -sooner])
    else:
        # In a catch question, which offers more money sooner, no discount weight favors waiting.
        ratio = (sooner / later).clip(_MIN_POSITIVE, 1 if rule == "log_odds" else None)
        factors = np.column_stack([np.ones(len(ratio)), -_LINKS[rule](ratio).clip(-50, 50)])
    cell_factors = np.stack([factors, -factors], axis=1).reshape(-1, 2)
    return Offers(rule, delay_pairs, np.repeat(delay_index, 2), cell_factors.astype(float32))


def label_delay_bands(delays: pd.Series) -> tuple[np.ndarray, list[str]]:
    """Return the band of each of `delays` in a predictive check, and the bands' names."""
    band = np.ceil(delays.rank(method="dense") * _MAX_DELAY_BANDS / delays.nunique())
    spans = [sorted({min(members), max(members)}) for _, members in delays.groupby(band)]
    names = [f"delay {' to '.join(f'{x:g}' for x in span)}" for span in spans]
    return pd.factorize(band, sort=True)[0], names


class MoneyTable(ChoiceTable):
    """The terms at each point, from which probabilities are computed on demand."""

    def __init__(self, offers: Offers, fixed: Mapping[str, float], points: Points) -> None:
        given: dict[str, np.ndarray | float] = {**fixed, **points}
        values = dict(zip(given, np.broadcast_arrays(*given.values()), strict=True))
        rationality, lapse = values.pop("rationality"), values.pop("lapse").astype(float32)
        values["discount"] = np.exp(-values.pop("discount_rate", np.zeros(1)))
        terms = np.ones((len(offers.delay_pairs), 2, len(lapse)), float32)
        for pair, delays in zip(terms, offers.delay_pairs, strict=True):
            with np.errstate(over="ignore"):
                sooner, later = discount_weight(delays[:, None], **values).clip(_MIN_POSITIVE)
            if offers.rule == "difference":
                pair[:] = later, sooner
            else:
                pair[0] = _LINKS[offers.rule]((later / sooner).clip(_MIN_POSITIVE, 1 - 1e-15))
        terms *= rationality.clip(max=1e12)
        self._arrays = offers.delay_index, offers.factors, terms, lapse

    def compute_probabilities(
        self, shared: SharedValues, cells: np.ndarray, points: np.ndarray, rows: np.ndarray
    ) -> np.ndarray:
        indices = (
            cells.astype(np.intp),
            np.ascontiguousarray(points, np.int32),
            rows.astype(np.intp),
        )
        return _compute_probabilities(*indices, *self._arrays)

    def compute_log_likelihood(self, shared: SharedValues, counts: sparse.csr_array) -> np.ndarray:
        # A table costs several direct evaluations per cell, so it pays if questions are repeated.
        cell_count, point_count = counts.shape[1], len(self._arrays[-1])
        if (
            counts.nnz > _MIN_ANSWERS_PER_CELL * cell_count
            and cell_count * point_count < _MAX_TABLE_ENTRIES
        ):
            sums = multiply_sparse(counts, self._log_table)
            return sums if sums.shape[1] == point_count else sums[:, :point_count].copy()
        cells = np.repeat(counts.indices, counts.data.astype(int)).astype(np.intp)
        stops = counts.sum(axis=1).astype(np.intp).cumsum()
        mantissas, exponents = _multiply_probabilities(stops, cells, *self._arrays)
        return np.log(mantissas) + np.multiply(exponents, np.log(2), dtype=float32)

    @cached_property
    def _log_table(self) -> np.ndarray:
        """Shape (tiles, cells, `_TILE_SIZE`), so that one tile of points stays in the CPU cache."""
        cells, point_count = np.arange(len(self._arrays[0])), len(self._arrays[-1])
        points = np.arange(point_count + -point_count % _TILE_SIZE).clip(max=point_count - 1)
        table = np.empty((len(points) // _TILE_SIZE, len(cells), _TILE_SIZE), float32)
        for tile, indices in zip(table, points.reshape(-1, 1, _TILE_SIZE), strict=True):
            np.log(self.compute_probabilities({}, cells, indices, 0 * cells), out=tile)
        return table


@vectorized_kernel
def _apply_choice_rule(log_odds_against: float32, lapse: float32) -> float32:
    """`agents.choice_rule` for two actions, in single precision so that its callers vectorize."""
    odds = approximate_exp(min(max(log_odds_against, float32(-40)), float32(40)))
    return lapse / float32(2) + (float32(1) - lapse) / (float32(1) + odds)


@vectorized_kernel
def _compute_probabilities(
    cells: np.ndarray,
    points: np.ndarray,
    rows: np.ndarray,
    delay_index: np.ndarray,
    factors: np.ndarray,
    terms: np.ndarray,
    lapse: np.ndarray,
) -> np.ndarray:
    size = points.shape[1]
    probabilities, gathered = np.empty((len(cells), size), float32), np.empty((3, size), float32)
    for index, cell in enumerate(cells):
        row, delay = rows[index], delay_index[cell]
        # A person's cells are sorted by delay, so most of them reuse the gathered terms.
        if index == 0 or row != rows[index - 1] or delay != delay_index[cells[index - 1]]:
            for column in range(size):
                point = np.uint32(points[row, column])
                gathered[0, column] = terms[delay, 0, point]
                gathered[1, column] = terms[delay, 1, point]
                gathered[2, column] = lapse[point]
        first, second = factors[cell, 0], factors[cell, 1]
        for column in range(size):
            log_odds = first * gathered[0, column] + second * gathered[1, column]
            probabilities[index, column] = _apply_choice_rule(log_odds, gathered[2, column])
    return probabilities


@vectorized_kernel
def _multiply_probabilities(
    stops: np.ndarray,
    cells: np.ndarray,
    delay_index: np.ndarray,
    factors: np.ndarray,
    terms: np.ndarray,
    lapse: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return each person's likelihood as m 2^e, which needs no logarithm and cannot underflow."""
    mantissas = np.ones((len(stops), len(lapse)), float32)
    exponents = np.zeros((len(stops), len(lapse)), np.int32)
    for person, stop in enumerate(stops):
        mantissa, exponent = mantissas[person], exponents[person]
        # Two choices per pass fill the CPU pipeline. An unpaired choice is multiplied by 1.
        for index in range(stops[person - 1] if person else 0, stop, 2):
            first_cell, second_cell = cells[index], cells[min(index + 1, stop - 1)]
            is_paired = index + 1 < stop
            (a, b), (c, d) = factors[first_cell], factors[second_cell]
            x, y = terms[delay_index[first_cell]], terms[delay_index[second_cell]]
            for point in range(len(lapse)):
                first = _apply_choice_rule(a * x[0, point] + b * x[1, point], lapse[point])
                second = _apply_choice_rule(c * y[0, point] + d * y[1, point], lapse[point])
                probability = first * (second if is_paired else float32(1))
                bits = float32(mantissa[point] * probability).view(np.int32)
                exponent[point] += (bits >> 23) - 127
                mantissa[point] = np.int32(bits & 0x7FFFFF | 0x3F800000).view(float32)
    return mantissas, exponents
