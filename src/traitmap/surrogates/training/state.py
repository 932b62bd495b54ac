"""The state of a training run, and its checkpoint.

A checkpoint's tensors have the keys `now/WEIGHT`, `best/WEIGHT` and `OPTIMIZER:PARAMETER/MOMENT`,
where OPTIMIZER and PARAMETER are indices. The order of a network's parameters is therefore fixed.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import joblib
import torch
from torch import Tensor

from traitmap.checkpoints import Checkpoint
from traitmap.surrogates import serialization
from traitmap.surrogates.metadata import TrainingConfig, Validation
from traitmap.surrogates.networks.base import Network
from traitmap.surrogates.training.dataset import Dataset

_ENTRY_NAME = "training"


@dataclass
class TrainingState:
    """Everything that updates and validations change. `best_weights` has the stored keys."""

    network: Network
    optimizers: list[torch.optim.Optimizer]
    validations: list[Validation] = field(default_factory=list)
    best_weights: dict[str, Tensor] = field(default_factory=dict)

    def open_checkpoint(
        self, directory: Path, config: TrainingConfig, dataset: Dataset
    ) -> Checkpoint:
        """Return the checkpoint of `config` and `dataset`, after restoring any state in it."""
        stored_config = serialization.serialize_record(config)
        checkpoint = Checkpoint(directory, stored_config, dataset)
        try:
            entry = checkpoint.load_entry(_ENTRY_NAME)
        except KeyError:
            if path := _find_version_1_file(directory, stored_config, dataset):
                tensors, header = serialization.load_tensors(
                    path, kind="training checkpoint", version=1
                )
                self._restore_state(tensors, header["checks"])
        else:
            tensors = {key: torch.from_numpy(array) for key, array in entry["tensors"].items()}
            self._restore_state(tensors, entry["checks"])
        return checkpoint

    def save(self, checkpoint: Checkpoint) -> None:
        """Replace the state in `checkpoint`."""
        groups = {"now": serialization.export_weights(self.network), "best": self.best_weights}
        for optimizer_index, optimizer in enumerate(self.optimizers):
            for parameter_index, moments in optimizer.state_dict()["state"].items():
                groups[f"{optimizer_index}:{parameter_index}"] = moments
        tensors = {
            f"{group}/{key}": tensor.numpy(force=True)
            for group, members in groups.items()
            for key, tensor in members.items()
        }
        validations = [serialization.serialize_record(record) for record in self.validations]
        checkpoint.save_entry(_ENTRY_NAME, {"tensors": tensors, "checks": validations})

    def _restore_state(self, tensors: dict[str, Tensor], validations: list[dict[str, Any]]) -> None:
        groups: dict[str, dict[str, Tensor]] = defaultdict(dict)
        for qualified_key, tensor in tensors.items():
            group, key = qualified_key.split("/")
            groups[group][key] = tensor
        serialization.import_weights(self.network, groups["now"])
        self.best_weights = groups["best"]
        self.validations = [serialization.parse_validation(record) for record in validations]
        for optimizer_index, optimizer in enumerate(self.optimizers):
            prefix = f"{optimizer_index}:"
            moments = {
                int(group.removeprefix(prefix)): members
                for group, members in groups.items()
                if group.startswith(prefix)
            }
            optimizer.load_state_dict(optimizer.state_dict() | {"state": moments})


def _find_version_1_file(
    directory: Path, stored_config: dict[str, Any], dataset: Dataset
) -> Path | None:
    """Return the file that version 1 named by a hash of the configuration and the data."""
    if not any(directory.glob("training-*.safetensors")):
        return None
    data = dataset.histories
    arrays = data.states, data.actions, data.steps, data.user_offsets, data.parameter_bins
    path = directory / f"training-{joblib.hash((stored_config, arrays))}.safetensors"
    return path if path.is_file() else None
