from .agent import Agent as Agent
from .agent import Rollouts as Rollouts
from .choice_rule import apply_lapse as apply_lapse
from .learning.learner import Learner as Learner
from .planner import Planner as Planner
from .registry import get_agent as get_agent
from .rollouts import roll_out as roll_out
from .trial_values import compute_trial_values as compute_trial_values
