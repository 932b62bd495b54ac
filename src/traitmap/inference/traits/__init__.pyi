from .designs import Design as Design
from .designs import design as design
from .money import MONEY_MODELS as MONEY_MODELS
from .money import fit_money as fit_money
from .offers import CHOICE_RULES as CHOICE_RULES
from .planners import MODELS as MODELS
from .planners import fit as fit
from .result import Fit as Fit
