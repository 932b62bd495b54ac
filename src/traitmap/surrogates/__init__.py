"""Neural user models: train once on a simulator, then predict any user in under a millisecond."""

import lazy_loader

from traitmap.errors import import_optional

import_optional("torch", "neural")
import_optional("safetensors", "neural")

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
