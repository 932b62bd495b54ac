"""Learn what to offer from a trial's log, and say whether it helps."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
