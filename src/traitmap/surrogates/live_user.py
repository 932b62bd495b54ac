"""Online inference for one user."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from traitmap.errors import InputError
from traitmap.simulators import State
from traitmap.surrogates.constants import POSTERIOR_DRAW_COUNT
from traitmap.surrogates.encoding.batches import Batch
from traitmap.surrogates.encoding.vocabulary import Vocabulary
from traitmap.surrogates.networks.base import Network
from traitmap.surrogates.networks.transformer import CausalTransformer
from traitmap.surrogates.posterior import Posterior, draw_posterior


class LiveUser:
    """One user's history, with a model's predictions for it. `Surrogate.new_user` creates one."""

    def __init__(self, network: Network, vocabulary: Vocabulary) -> None:
        self._network, self._vocabulary = network, vocabulary
        self._history: list[tuple[np.ndarray, int, int]] = []  # State, action and step.
        self._cache = network.create_cache()
        self._step = 0
        self._outcome_codes = vocabulary.encode_outcomes({})
        self._cached_state: bytes | None = None

    def predict(self, state: State) -> dict[str, float]:
        """Predict the user's next action. The history does not change.

        Args:
            state: A single value, a sequence in feature order, or a mapping by feature.

        Returns:
            The probability of each action in `state`.

        Raises:
            InputError: `state` is terminal, or does not match the model's features.
        """
        encoded = self._vocabulary.encode_state(state, self._outcome_codes)
        self._vocabulary.validate_decision(encoded)
        if self._cache is None:
            batch = self._build_batch([*self._history, (encoded, 0, self._step)])
            with torch.no_grad():
                probabilities = self._predict_last_step(batch).exp().numpy()
        else:
            probabilities = self._cache.predict(encoded, self._step)
            self._cached_state = encoded.tobytes()
        probabilities = self._vocabulary.mask_unavailable(probabilities, encoded)
        return dict(zip(self._vocabulary.actions, probabilities.tolist(), strict=True))

    def observe(self, state: State, action: str, outcomes: Mapping[str, Any] | None = None) -> None:
        """Append one step to the history.

        Args:
            state: The state, as for `predict`.
            action: The name of the action that the user took in it.
            outcomes: What followed, by the model's lagged columns, such as {"reward": 1}. An
                omitted one counts as a blank cell of a log.

        Raises:
            InputError: `state` is invalid or terminal, `action` is not available in it, or
                an outcome is invalid.
        """
        encoded = self._vocabulary.encode_state(state, self._outcome_codes)
        action_index = self._vocabulary.encode_action(str(action))
        self._vocabulary.validate_decision(encoded, action_index)
        self._outcome_codes = self._vocabulary.encode_outcomes(outcomes or {})
        if self._cache is not None:
            if self._cached_state != encoded.tobytes():
                self._cache.predict(encoded, self._step)
            self._cache.record_action(action_index)
        self._history.append((encoded, action_index, self._step))
        self._step, self._cached_state = self._step + 1, None

    def new_episode(self) -> None:
        """Start an episode with the next step. The history is kept."""
        self._step, self._cached_state = 0, None

    def posterior(self, *, draws: int = POSTERIOR_DRAW_COUNT, seed: int = 0) -> Posterior:
        """Infer the simulator's parameters from the history.

        Args:
            draws: The number of posterior draws.
            seed: Seeds the draws.

        Returns:
            The joint posterior.

        Raises:
            InputError: The model infers no parameters, the history is empty, or `draws` or `seed`
                is out of range.
        """
        network = self._network
        if not isinstance(network, CausalTransformer) or network.parameter_head is None:
            raise InputError(
                "This model infers no parameters. Train the default model on a simulator whose "
                "users differ in a numeric parameter."
            )
        if not self._history:
            raise InputError("This user has no history yet. Observe at least one step first.")
        with torch.no_grad():
            embedding = network.embed_histories(self._build_batch(self._history))[0, -1]
        return draw_posterior(network.parameter_head, self._vocabulary, embedding, draws, seed)

    def gradient(self, state: State, action: str) -> dict[str, float]:
        """Differentiate an action's probability with respect to the present state.

        Args:
            state: The state, as for `predict`.
            action: The name of an action.

        Returns:
            The derivative by each numeric feature of `state`.

        Raises:
            InputError: `state` is invalid or terminal, or `action` is unknown.
        """
        encoded = self._vocabulary.encode_state(state, self._outcome_codes)
        action_index = self._vocabulary.encode_action(action)
        self._vocabulary.validate_decision(encoded)
        batch = self._build_batch([*self._history, (encoded, action_index, self._step)])
        batch.states.requires_grad_()
        logits = self._predict_last_step(batch)
        unavailable = torch.from_numpy(~self._vocabulary.get_action_mask(encoded))
        probability = logits.masked_fill(unavailable, -torch.inf).softmax(0)[action_index]
        derivatives = torch.autograd.grad(probability, batch.states)[0][0, -1].tolist()
        pairs = zip(self._vocabulary.features, derivatives, strict=True)
        return {feature.name: derivative for feature, derivative in pairs if not feature.labels}

    def _predict_last_step(self, batch: Batch) -> torch.Tensor:
        is_last = torch.arange(batch.mask.shape[1]) == batch.mask.shape[1] - 1
        return self._network.predict(batch, is_last[None])[0, -1]

    def _build_batch(self, history: list[tuple[np.ndarray, int, int]]) -> Batch:
        states, actions, steps = (
            torch.from_numpy(np.array([part])) for part in zip(*history, strict=True)
        )
        return Batch(
            states, actions, steps, torch.ones(actions.shape, dtype=torch.bool), torch.empty(1, 0)
        )
