"""The stored formats: a model's safetensors file, and the state in a training checkpoint.

The tables map attribute names to stored keys. Their values belong to released formats and never
change. An attribute that is missing from its table raises `KeyError`.
"""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch
from pydantic import BaseModel
from torch import Tensor

from traitmap.errors import InputError
from traitmap.results import ResultWarning
from traitmap.storage import (
    FilePath,
    check_format_stamp,
    create_format_stamp,
    read_warnings,
    write_bytes,
)
from traitmap.surrogates.metadata import Metadata, TrainingConfig, Validation
from traitmap.surrogates.networks.base import Network

_KIND, _VERSION = "surrogate", 2
_HEADER_KEY = "traitmap"

# Each attribute's stored key, paired with another table if the attribute holds records.
_KeyTable = Mapping[str, "str | tuple[str, _KeyTable]"]

_CONFIG_KEYS: _KeyTable = {
    "model": "model",
    "width": "width",
    "layers": "layers",
    "window": "window",
    "updates": "updates",
    "batch_size": "batch_size",
    "seed": "seed",
}
_VALIDATION_KEYS: _KeyTable = {
    "update": "update",
    "seconds": "seconds",
    "cpu_seconds": "cpu_seconds",
    "log_loss": "log_loss",
}
_FEATURE_KEYS: _KeyTable = {"name": "name", "labels": "labels", "knots": "knots"}
_VOCABULARY_KEYS: _KeyTable = {
    "actions": "actions",
    "features": ("features", _FEATURE_KEYS),
    "step": ("step", _FEATURE_KEYS),
    "parameters": ("parameters", {"name": "name", "prior_quantiles": "values"}),
    "available_actions": "available_actions",  # Since version 2.
    "is_availability_inferred": "is_availability_inferred",  # Since version 2.
    "lagged_columns": "lagged_columns",  # Since version 2.
}
_HELD_OUT_KEYS: _KeyTable = {
    "description": "description",
    "log_loss": "log_loss",
    "standard_error": "standard_error",
    "baselines": "baselines",
}
_METADATA_KEYS: _KeyTable = {
    "config": ("recipe", _CONFIG_KEYS),
    "vocabulary": ("vocabulary", _VOCABULARY_KEYS),
    "simulator_name": "simulator",
    "assumptions": "assumptions",
    "simulated_user_count": "simulated_users",
    "logged_user_count": "logged_people",
    "exclusion_summary": "left_out",
    "excluded_rows": "excluded_rows",  # Since version 2.
    "encoding": "encoding",  # Since version 2.
    "population_table": "population_table",  # Since version 2.
    "held_out": ("held_out", _HELD_OUT_KEYS),  # Since version 2.
    "device": "device",
    "validations": ("checks", _VALIDATION_KEYS),
}
_KEY_TABLES: dict[type[BaseModel], _KeyTable] = {
    Metadata: _METADATA_KEYS,
    TrainingConfig: _CONFIG_KEYS,
    Validation: _VALIDATION_KEYS,
}

# Indices into module lists, and the names of a GRU's tensors, are stored unchanged.
_VERBATIM_KEY = re.compile(r"\d+|(weight|bias)_[ih]h_l\d+")
# The other components of a tensor's dotted name.
_TENSOR_KEYS = {
    "weight": "weight",
    "bias": "bias",
    # Transformers and baselines.
    "embedding": "embed",
    "blocks": "blocks",
    "qkv_projection": "project",
    "output_projection": "mix",
    "up_projection": "widen",
    "down_projection": "narrow",
    "feed_forward": "refine",
    "policy_head": "policy",
    # The recurrent model and the assistant.
    "action_embeddings": "action_embeddings",
    "recurrence": "recurrence",
    "entry_encoder": "entry_encoder",
    # The parameter posterior.
    "history_projection": "believe",
    "parameter_head": "posterior",
    "bin_embeddings": "given",
    "query_embeddings": "asked",
    "hidden_layer": "hidden",
    # Neural processes.
    "deterministic_path": "summary",
    "latent_path": "latent",
    "pair_encoder": "encode",
    "readout": "read",
    "key_encoder": "key",
    "value_encoder": "value",
    "query_projection": "skip",
    "layer_norms": "norms",
    "decoder": "decoder",
    "latent_noise": "noise",
}


def serialize_record(record: BaseModel) -> dict[str, Any]:
    """Return a `Metadata`, `TrainingConfig` or `Validation` under its stored keys."""
    return _to_stored_keys(record.model_dump(), _KEY_TABLES[type(record)])


def parse_validation(content: Mapping[str, Any]) -> Validation:
    """Return the validation that `serialize_record` gave as `content`."""
    return Validation.model_validate(_from_stored_keys(content, _VALIDATION_KEYS))


def export_weights(network: Network) -> dict[str, Tensor]:
    """Return a copy of the tensors of `network` under their stored keys."""
    return {_get_tensor_key(name): tensor.clone() for name, tensor in network.state_dict().items()}


def import_weights(network: Network, weights: Mapping[str, Tensor]) -> None:
    """Load what `export_weights` gave. A mismatch raises `KeyError` or `RuntimeError`."""
    names = {_get_tensor_key(name): name for name in network.state_dict()}
    network.load_state_dict({names[key]: tensor for key, tensor in weights.items()})


def save_model(
    network: Network, metadata: Metadata, warnings: tuple[ResultWarning, ...], path: FilePath
) -> None:
    """Write the weights as safetensors, with `metadata` and `warnings` as JSON in the header."""
    header = json.dumps(create_format_stamp(_KIND, _VERSION, warnings) | serialize_record(metadata))
    content = safetensors.torch.save(export_weights(network), metadata={_HEADER_KEY: header})
    write_bytes(path, content)


def load_model(path: Path) -> tuple[Network, Metadata, tuple[ResultWarning, ...]]:
    """Read what `save_model` wrote, in any version so far, or raise `InputError`."""
    weights, header = load_tensors(path, kind=_KIND, version=_VERSION)
    try:
        metadata = Metadata.model_validate(_from_stored_keys(header, _METADATA_KEYS))
        with torch.random.fork_rng(devices=[]):
            network = metadata.config.build_network(metadata.vocabulary)
        import_weights(network, weights)
    except (ValueError, KeyError, RuntimeError) as error:
        raise InputError(f"{path} is damaged: its metadata does not match its weights.") from error
    return network.eval(), metadata, read_warnings(header)


def load_tensors(
    path: Path, *, kind: str, version: int
) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """Return the tensors and the header of a file of this `kind`, up to `version`."""
    try:
        with safetensors.safe_open(path, "pt") as file:
            header = dict(json.loads((file.metadata() or {}).get(_HEADER_KEY, "{}")))
            check_format_stamp(header, path, kind, version)
            return {key: file.get_tensor(key).clone() for key in file.keys()}, header  # noqa: SIM118
    except (safetensors.SafetensorError, OSError, json.JSONDecodeError, TypeError) as error:
        raise InputError(f"{path} is not a saved {kind}: {error}.") from error


def _get_tensor_key(name: str) -> str:
    parts = name.split(".")
    return ".".join(part if _VERBATIM_KEY.fullmatch(part) else _TENSOR_KEYS[part] for part in parts)


def _split_entry(entry: str | tuple[str, _KeyTable]) -> tuple[str, _KeyTable | None]:
    return (entry, None) if isinstance(entry, str) else entry


def _to_stored_keys(value: Any, table: _KeyTable | None) -> Any:
    if table is None or value is None:
        return value
    if isinstance(value, list):
        return [_to_stored_keys(item, table) for item in value]
    entries = {name: _split_entry(table[name]) for name in value}
    return {key: _to_stored_keys(value[name], nested) for name, (key, nested) in entries.items()}


def _from_stored_keys(value: Any, table: _KeyTable | None) -> Any:
    if table is None or not isinstance(value, list | Mapping):
        return value  # Pydantic rejects a scalar where a record belongs.
    if isinstance(value, list):
        return [_from_stored_keys(item, table) for item in value]
    entries = {name: _split_entry(entry) for name, entry in table.items()}
    return {
        name: _from_stored_keys(value[key], nested)
        for name, (key, nested) in entries.items()
        if key in value
    }
