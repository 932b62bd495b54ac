"""The decision model that needs no world: Thompson sampling on features."""

from traitmap.coaching.model.features.model import FeatureModel as FeatureModel
