from .identifiability.analysis import identify as identify
from .identifiability.domain_graph import DomainGraph as DomainGraph
from .identifiability.result import Identifiability as Identifiability
from .inverse.fitting import irl as irl
from .inverse.result import RewardFit as RewardFit
from .metrics import regret as regret
from .metrics import starc as starc
from .metrics import trajectory_similarity as trajectory_similarity
