"""The optimization loop: the learning rate schedule, updates and validations."""

from __future__ import annotations

import math
import time
from pathlib import Path

import numpy as np
import torch

from traitmap.errors import ConvergenceError
from traitmap.progress import track_progress
from traitmap.surrogates.constants import (
    DECAY_FRACTION,
    MIN_VALIDATION_INTERVAL,
    VALIDATION_COUNT,
    WARMUP_UPDATE_COUNT,
)
from traitmap.surrogates.encoding.vocabulary import Vocabulary
from traitmap.surrogates.metadata import TrainingConfig, Validation
from traitmap.surrogates.networks.base import Network
from traitmap.surrogates.serialization import export_weights, import_weights
from traitmap.surrogates.training.dataset import Dataset
from traitmap.surrogates.training.state import TrainingState

_UNTRAINED = Validation(update=0, seconds=0, cpu_seconds=0, log_loss=math.inf)


class Trainer:
    """One training run. Each update is seeded by its index, so a resumed run ends identically."""

    def __init__(
        self, config: TrainingConfig, vocabulary: Vocabulary, dataset: Dataset, device: torch.device
    ) -> None:
        self.config, self.dataset, self.device = config, dataset, device
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(config.seed)
            network = config.build_network(vocabulary).to(device)
        self.state = TrainingState(network, network.create_optimizers())

    def run(self, checkpoint_directory: Path | None) -> tuple[Network, list[Validation]]:
        """Train to the end, and return the network with its best weights and all validations."""
        state, update_count = self.state, self.config.updates
        checkpoint = checkpoint_directory and state.open_checkpoint(
            checkpoint_directory, self.config, self.dataset
        )
        resumed = state.validations[-1] if state.validations else _UNTRAINED
        start_time = time.monotonic() - resumed.seconds
        cpu_start_time = time.process_time() - resumed.cpu_seconds
        groups = [group for optimizer in state.optimizers for group in optimizer.param_groups]
        base_rates = [group["lr"] for group in groups]
        validation_interval = max(update_count // VALIDATION_COUNT, MIN_VALIDATION_INTERVAL)
        gpus = [self.device] if self.device.type == "cuda" else []
        with track_progress("Training", update_count) as advance, torch.random.fork_rng(gpus):
            advance(resumed.update)
            for update in range(resumed.update + 1, update_count + 1):
                for group, base_rate in zip(groups, base_rates, strict=True):
                    group["lr"] = base_rate * _compute_rate_factor(update, update_count)
                self._run_update(np.random.default_rng([self.config.seed, update]))
                if update == update_count or update % validation_interval == 0:
                    seconds = time.monotonic() - start_time
                    self._run_validation(update, seconds, time.process_time() - cpu_start_time)
                    if checkpoint:
                        state.save(checkpoint)
                advance()
        import_weights(state.network, state.best_weights)
        return state.network.cpu().eval(), state.validations

    def _run_update(self, rng: np.random.Generator) -> None:
        seed = int(rng.integers(2**63))
        torch.default_generator.manual_seed(seed)
        if self.device.type == "cuda":
            torch.cuda.default_generators[self.device.index].manual_seed(seed)
        network = self.state.network
        network.zero_grad()
        network.compute_loss(self.dataset.draw_batch(self.config, rng).to(self.device)).backward()
        for optimizer in self.state.optimizers:
            optimizer.step()

    @torch.no_grad()
    def _run_validation(self, update: int, seconds: float, cpu_seconds: float) -> None:
        state = self.state
        losses = [
            state.network.compute_validation_losses(batch.to(self.device))
            for _, _, batch in self.dataset.histories.iter_batches(self.dataset.validation_users)
        ]
        loss = torch.cat(losses).mean().item()
        if not math.isfinite(loss):
            raise ConvergenceError(f"Training diverged by update {update:,}. Try another seed.")
        if all(loss < validation.log_loss for validation in state.validations):
            state.best_weights = export_weights(state.network)
        state.validations.append(
            Validation(update=update, seconds=seconds, cpu_seconds=cpu_seconds, log_loss=loss)
        )


def _compute_rate_factor(update: int, update_count: int) -> float:
    """Return the learning rate's factor: linear warmup, a plateau at 1, then linear decay."""
    decay = (update_count + 1 - update) / (DECAY_FRACTION * update_count)
    return min(1, update / WARMUP_UPDATE_COUNT, decay)
