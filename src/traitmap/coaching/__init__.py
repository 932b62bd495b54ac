"""A coach that personalizes from the first episode, its simulated comparison, and environments.

`Coach` joins a decision model (`model`) to a state store (`state`). The two exchange only the
types in `records`.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
