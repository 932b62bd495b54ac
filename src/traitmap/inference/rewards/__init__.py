"""What people want, from what they do: whether a reward can be identified, and its estimate."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
