"""The networks that can be trained, by name."""

from collections.abc import Callable
from functools import partial

from traitmap.surrogates.networks.base import Network
from traitmap.surrogates.networks.baselines import PopulationAverage, StateTransformer
from traitmap.surrogates.networks.meta_learners import Maml, Reptile
from traitmap.surrogates.networks.neural_process import NeuralProcess
from traitmap.surrogates.networks.recurrent import RecurrentPolicy
from traitmap.surrogates.networks.topic_scorer import TopicScorer
from traitmap.surrogates.networks.transformer import CausalTransformer

ARCHITECTURES: dict[str, Callable[..., Network]] = {
    "default": CausalTransformer,
    "recurrent": RecurrentPolicy,
    "anp": partial(NeuralProcess, summary="attention", latent=True),
    "acnp": partial(NeuralProcess, summary="attention", latent=False),
    "np": partial(NeuralProcess, summary="pooling", latent=True),
    "cnp": partial(NeuralProcess, summary="pooling", latent=False),
    "population": PopulationAverage,
    "transformer": StateTransformer,
    "maml": Maml,
    "reptile": Reptile,
    "assistant": TopicScorer,
}
