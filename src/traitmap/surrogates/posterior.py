"""The posterior over one user's simulator parameters."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from traitmap.errors import InputError
from traitmap.planning import Population
from traitmap.results import Overview, Result
from traitmap.surrogates.constants import INTERVAL_QUANTILES
from traitmap.surrogates.encoding.vocabulary import Vocabulary
from traitmap.surrogates.networks.parameter_head import ParameterHead


@dataclass(frozen=True, eq=False, repr=False)
class Posterior(Result):
    """Equally weighted joint draws of one user's parameters, with the simulator as the prior."""

    draws: pd.DataFrame

    @property
    def population(self) -> Population:
        """The draws as a population, which maps, nudges and the coach take."""
        return Population(self.draws)

    def to_dict(self) -> dict[str, Any]:
        """Summarize the draws.

        Returns:
            The `mean`, and the `low` and `high` end of the 90% interval, by parameter. Every key
            is a parameter's name, so the key `warnings` of other results is absent.
        """
        values = self.draws.to_numpy()
        lows, highs = np.quantile(
            values, INTERVAL_QUANTILES, axis=0, method="inverted_cdf"
        ).tolist()
        return {
            name: {"mean": mean, "low": low, "high": high}
            for name, mean, low, high in zip(
                self.draws, values.mean(axis=0).tolist(), lows, highs, strict=True
            )
        }

    def _build_overview(self) -> Overview:
        return Overview(
            "These are the user's likely parameters, if the simulator describes them. More "
            "observed steps usually narrow the intervals."
        )

    def _format_summary(self) -> str:
        return "\n".join(format_estimates(self))


def format_estimates(posterior: Posterior) -> list[str]:
    """Return one line for each parameter, with its mean and interval."""
    return [
        "{}: {mean:.3g} (90% interval {low:.3g} to {high:.3g})".format(name, **estimate)
        for name, estimate in posterior.to_dict().items()
    ]


@torch.no_grad()
def draw_posterior(
    head: ParameterHead, vocabulary: Vocabulary, embedding: Tensor, count: int, seed: int
) -> Posterior:
    """Return `count` draws of the parameters, given the `embedding` of one history."""
    if count < 1 or seed < 0:
        raise InputError(f"draws is {count} and seed is {seed}. Give draws >= 1 and seed >= 0.")
    rng = np.random.default_rng(seed)
    pairs = zip(vocabulary.parameters, head.draw_bins(embedding, count, rng).T, strict=True)
    return Posterior(pd.DataFrame({p.name: p.draw_values(bins, rng) for p, bins in pairs}))
