"""How a person chooses: planners and learners, their choice rule, likelihoods and rollouts."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
