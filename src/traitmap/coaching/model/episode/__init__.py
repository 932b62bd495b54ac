"""The decision model that offers one intervention before each episode."""

from traitmap.coaching.model.episode.model import EpisodeModel as EpisodeModel
