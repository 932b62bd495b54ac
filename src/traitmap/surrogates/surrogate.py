"""A trained user model."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from textwrap import shorten
from typing import Any

import numpy as np

from traitmap.errors import InputError
from traitmap.results import Overview, Result, ResultWarning
from traitmap.storage import FilePath, check_not_input
from traitmap.surrogates.constants import OVERFIT_UPDATE_FRACTION, UNCONVERGED_LOSS_RATIO
from traitmap.surrogates.encoding.vocabulary import Vocabulary
from traitmap.surrogates.live_user import LiveUser
from traitmap.surrogates.metadata import Metadata, Validation
from traitmap.surrogates.metrics import GLOSSARY
from traitmap.surrogates.networks.base import Network
from traitmap.surrogates.networks.meta_learners import MetaLearner
from traitmap.surrogates.serialization import load_model, save_model, serialize_record

SHIPPED_DIRECTORY = Path(__file__).parent / "trained"
_UNCONVERGED_CODE, _BASELINE_CODE = "training_not_converged", "worse_than_baseline"


@dataclass(frozen=True, eq=False, repr=False)
class Surrogate(Result):
    """A network that predicts any user's next action from their history.

    Attributes:
        network: The PyTorch module.
        metadata: Its configuration, vocabulary, data sources and validation history.
        simulator_warnings: The warnings of the population that it was trained on.
    """

    network: Network
    metadata: Metadata
    simulator_warnings: tuple[ResultWarning, ...] = ()

    @property
    def vocabulary(self) -> Vocabulary:
        """The model's actions, state features and parameters."""
        return self.metadata.vocabulary

    @property
    def best_validation(self) -> Validation:
        """The validation with the lowest log loss, whose weights the network has."""
        return min(self.metadata.validations, key=lambda validation: validation.log_loss)

    @property
    def still_learning(self) -> bool:
        """Whether the second half of training lowered the held-out log loss by 2% or more."""
        validations, best = self.metadata.validations, self.best_validation
        first_half = validations[: max(1, len(validations) // 2)]
        threshold = UNCONVERGED_LOSS_RATIO * min(validation.log_loss for validation in first_half)
        return best == validations[-1] and best.log_loss <= threshold

    @property
    def warnings(self) -> tuple[ResultWarning, ...]:
        """Whether a baseline predicts better or training ended early, and `simulator_warnings`."""
        warnings, held_out = [], self.metadata.held_out
        if held_out and held_out.log_loss > (loss := min(held_out.baselines.values())):
            message = (
                f"A baseline that only counts choices predicts better than this model: its log "
                f"loss is {loss:.4f}, against {held_out.log_loss:.4f}. The log may be too small."
            )
            values = {"log_loss": held_out.log_loss, "baseline_log_loss": loss}
            warnings.append(ResultWarning(_BASELINE_CODE, message, values))
        if self.still_learning:
            message = "The loss was still falling: more updates should lower it."
            values = {"updates": self.metadata.config.updates}
            warnings.append(ResultWarning(_UNCONVERGED_CODE, message, values))
        return (*warnings, *self.simulator_warnings)

    def new_user(self) -> LiveUser:
        """Start online inference for one user.

        Returns:
            A user with an empty history.
        """
        return LiveUser(self.network, self.vocabulary)

    def _build_overview(self) -> Overview:
        if held_out := self.metadata.held_out:
            loss, baseline = held_out.log_loss, min(held_out.baselines.values())
        else:
            loss, baseline = self.best_validation.log_loss, np.log(len(self.vocabulary.actions))
        method = "counting choices" if held_out else "guessing"
        answer = (
            f"On data that it was not trained on, the model predicts "
            f"{'better' if loss < baseline else 'no better'} than {method}: its log loss is "
            f"{loss:.3f}, against {baseline:.3f}."
        )
        if isinstance(self.network, MetaLearner) and not held_out:
            answer += (
                " It was fine-tuned only once, on half of each history, so an evaluation will "
                "probably find a lower loss."
            )
        return Overview(answer, glossary=GLOSSARY)

    def _format_summary(self) -> str:
        metadata, config, best = self.metadata, self.metadata.config, self.best_validation
        user_counts = {
            f"simulated users of {metadata.simulator_name}": metadata.simulated_user_count,
            "logged people": metadata.logged_user_count,
        }
        sources = " and ".join(f"{count:,} {name}" for name, count in user_counts.items() if count)
        weight_count = sum(weight.numel() for weight in self.network.parameters())
        uniform_loss = np.log(len(self.vocabulary.actions))
        lines = [
            f"The {config.model} model, with {weight_count:,} weights, trained on {sources}.",
            f"Its features: {shorten(', '.join(self.vocabulary.feature_names), 80)}",
            f"Training took {config.updates:,} updates of {config.batch_size} users, in "
            f"{metadata.validations[-1].seconds:,.0f} s on {metadata.device}.",
        ]
        if held_out := metadata.held_out:
            error = f" ± {held_out.standard_error:.4f}" if held_out.standard_error else ""
            lines += [
                held_out.description,
                f"Its log loss on those is {held_out.log_loss:.4f}{error}, where lower is better.",
                *(
                    f"  baseline, {name.replace('_', ' ')}: {loss:.4f}"
                    for name, loss in held_out.baselines.items()
                ),
            ]
        else:
            lines.append(
                f"Its log loss on held-out {'people' if metadata.logged_user_count else 'users'} "
                f"is {best.log_loss:.3f} per step, where uniform guessing gives {uniform_loss:.3f}."
            )
        if best.update < OVERFIT_UPDATE_FRACTION * config.updates:
            lines.append(
                f"The weights are those of update {best.update:,}. Later ones did no better, so "
                "more users would help more than more updates."
            )
        return "\n".join(filter(None, [*lines, metadata.assumptions, metadata.exclusion_summary]))

    def _build_dict(self) -> dict[str, Any]:
        content = serialize_record(self.metadata)
        del content["vocabulary"], content["held_out"]
        if held_out := self.metadata.held_out:
            scores = {"held_out_log_loss": held_out.log_loss}
            content |= scores | {
                "held_out_log_loss_error": held_out.standard_error,
                "models": [{"model": self.metadata.config.model, **scores}],  # As `fit` has them.
                "baselines": held_out.baselines,
            }
        return content | {
            "log_loss": self.best_validation.log_loss,
            "still_learning": self.still_learning,
            "actions": self.vocabulary.actions,
            "features": self.vocabulary.feature_names,
            "lagged_columns": self.vocabulary.lagged_columns,
            "parameters": [parameter.name for parameter in self.vocabulary.parameters],
        }

    def save(self, path: FilePath) -> None:
        """Write the weights as safetensors, with the metadata in the file's header.

        Args:
            path: The file to write. An existing file is replaced.

        Raises:
            InputError: `path` is not writable, or is an input of the training.
        """
        check_not_input(self, path)
        save_model(self.network, self.metadata, self.warnings, path)

    @classmethod
    def load(cls, source: Surrogate | FilePath) -> Surrogate:
        """Open a saved or shipped model.

        Args:
            source: A model, its file, a directory with model.safetensors, or the name of a
                built-in simulator.

        Returns:
            The model.

        Raises:
            InputError: There is no such model, or its file is damaged or of a later version.
        """
        if isinstance(source, Surrogate):
            return source
        path, shipped = Path(source), list_shipped_models()
        path = path / "model.safetensors" if path.is_dir() else path
        path = path if path.is_file() else shipped.get(str(source), path)
        if not path.is_file():
            raise InputError(
                f"There is no model {str(source)!r}. Give the file of a trained model, or one "
                f"of: {', '.join(shipped)}."
            )
        network, metadata, stored = load_model(path)
        # `warnings` derives these from the metadata.
        simulator_warnings = (
            w for w in stored if w.code not in (_UNCONVERGED_CODE, _BASELINE_CODE)
        )
        return cls(network, metadata, tuple(simulator_warnings))


def list_shipped_models() -> dict[str, Path]:
    """Return the files of the models that come with traitmap, by their simulator's name."""
    return {path.stem: path for path in sorted(SHIPPED_DIRECTORY.glob("*.safetensors"))}
