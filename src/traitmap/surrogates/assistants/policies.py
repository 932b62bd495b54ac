"""Assistants that highlight an entry of the two-level menu."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np
import torch

from traitmap.errors import InputError
from traitmap.simulators.menus.foraging import ITEM_COUNT
from traitmap.simulators.menus.topic_filter import TopicFilter
from traitmap.simulators.menus.two_level import Assistant, Search, weigh_target_entries
from traitmap.storage import FilePath
from traitmap.surrogates.networks.topic_scorer import TopicScorer
from traitmap.surrogates.surrogate import SHIPPED_DIRECTORY, Surrogate

SHIPPED_ASSISTANT = SHIPPED_DIRECTORY / "assistants" / "two-level-menu.safetensors"
MIN_TARGET_PROBABILITY = 0.35  # Below this, the user's own choice is as good.
MIN_ADVANTAGE = 0.15  # Over the fixated entry: about a fixation's time, divided by a sub-menu's.


def create_filter_assistant() -> Assistant:
    """Create the reference assistant: a Bayes filter on gaze and topics.

    Returns:
        An assistant for `Search.run`.
    """
    return partial(suggest_likely_entry, TopicFilter())


def load_neural_assistant(model: Surrogate | FilePath | None = None) -> Assistant:
    """Create an assistant from a network that infers the topic sought.

    Args:
        model: The result of `train("two-level-menu", model="assistant")`, or its file. The default
            is the shipped one.

    Returns:
        An assistant for `Search.run`.

    Raises:
        InputError: `model` cannot be loaded, or has another architecture.
    """
    surrogate = Surrogate.load(SHIPPED_ASSISTANT if model is None else model)
    if not isinstance(surrogate.network, TopicScorer):
        raise InputError(
            f"This {surrogate.metadata.config.model} model predicts actions, and an assistant must "
            "infer the topic. Train one on two-level-menu with `model` set to assistant."
        )
    return partial(suggest_likely_entry, partial(infer_target_entry, surrogate.network))


def suggest_likely_entry(infer_entry: Callable[[Search], np.ndarray], search: Search) -> int | None:
    """Return the most probable entry, unless it is improbable or the fixated one is as good."""
    probabilities = infer_entry(search)
    entry = int(probabilities.argmax())
    threshold = max(MIN_TARGET_PROBABILITY, probabilities[search.gaze] + MIN_ADVANTAGE)
    return entry if probabilities[entry] >= threshold else None


@torch.inference_mode()
def infer_target_entry(network: TopicScorer, search: Search) -> np.ndarray:
    """Return the probability that each entry holds the target, according to `network`."""
    topics = network.score_topics(torch.from_numpy(search.tabulate_steps())[None])[0, -1].exp()
    weights = weigh_target_entries(search.topics, search.opened)
    return topics.numpy() @ (weights / weights.sum(axis=1, keepdims=True))


def suggest_randomly(search: Search) -> int:
    """Return an unopened entry. The draw does not advance the user's random generator."""
    rng = np.random.default_rng([len(search.steps), *search.topics.ravel()])
    return int(np.argmax(rng.random(ITEM_COUNT) * ~search.opened))


def suggest_by_overlap(search: Search) -> int:
    """Return the unopened entry that has the most topics in common with the opened ones."""
    overlap = np.isin(search.topics, search.topics[search.opened]).sum(axis=1)
    return int(np.argmax((1 + overlap) * ~search.opened))


def suggest_by_labels(search: Search) -> int:
    """Return the most probable entry given the user's labels, which no real assistant observes."""
    return int(search.compute_target_posterior().argmax())


def suggest_target(search: Search) -> int:
    """Return the entry that holds the target."""
    return search.target
