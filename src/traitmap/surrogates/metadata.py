"""What a model records beside its weights: its configuration, data and validation history."""

from __future__ import annotations

from typing import Any

from pydantic import BaseModel, Field

from traitmap.surrogates.encoding.vocabulary import Vocabulary
from traitmap.surrogates.networks.base import Network
from traitmap.surrogates.networks.registry import ARCHITECTURES


class TrainingConfig(BaseModel, frozen=True):
    """The hyperparameters of a run, named as in `train`. A size of None is the architecture's."""

    model: str
    width: int | None = Field(None, ge=16, le=1024, multiple_of=16)
    layers: int | None = Field(None, ge=1, le=24)
    window: int = Field(256, ge=1, le=4096)
    updates: int = Field(2000, ge=1)
    batch_size: int = Field(ge=1, le=4096)
    seed: int = Field(ge=0)

    def build_network(self, vocabulary: Vocabulary) -> Network:
        """Return an untrained network for `vocabulary`."""
        sizes = self.model_dump(include={"width", "layers"}, exclude_none=True)
        return ARCHITECTURES[self.model](vocabulary, self.window, **sizes)


class Validation(BaseModel, frozen=True):
    """The held-out log loss after `update` updates, and the training time until then."""

    update: int
    seconds: float
    cpu_seconds: float
    log_loss: float


class HeldOutScores(BaseModel, frozen=True):
    """The log loss on a log's held-out choices, with its standard error over people."""

    description: str
    log_loss: float
    standard_error: float | None
    baselines: dict[str, float]


class Metadata(BaseModel, frozen=True):
    """Everything that is stored beside the weights."""

    config: TrainingConfig
    vocabulary: Vocabulary
    simulator_name: str | None
    assumptions: str
    simulated_user_count: int
    logged_user_count: int
    exclusion_summary: str
    excluded_rows: dict[str, int] = {}
    encoding: str | None = None
    population_table: dict[str, Any] | None = None
    held_out: HeldOutScores | None = None
    device: str
    validations: list[Validation] = Field(min_length=1)
