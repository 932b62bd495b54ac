from .coach import Coach as Coach
from .evaluation.comparison import Comparison as Comparison
from .evaluation.environments import CoachingEnv as CoachingEnv
from .evaluation.environments import WorldEnv as WorldEnv
from .evaluation.study import compare_strategies as compare_strategies
from .menu import DEFAULT_MENU as DEFAULT_MENU
from .menu import Intervention as Intervention
from .records import Recommendation as Recommendation
