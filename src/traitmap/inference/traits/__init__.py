"""Each person's traits from their own choices, and the tasks that reveal them best."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
