"""What behavior logs reveal: people's traits (`traits`) and their rewards (`rewards`)."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach(__name__, submodules=["rewards", "traits"])
