import pytest

import traitmap as tm
from traitmap.trials.evaluation import stability


@pytest.fixture(autouse=True, scope="module")
def reduce_bootstrap_count():
    """Every call of `tm.trial` bootstraps its feature selection, which would dominate the run."""
    with pytest.MonkeyPatch.context() as patch, tm.parallel.workers(1):
        patch.setattr(stability, "MAX_BOOTSTRAP_COUNT", 5)
        yield
