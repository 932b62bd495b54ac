from .evaluation import Evaluation as Evaluation
from .evaluation import evaluate as evaluate
from .live_user import LiveUser as LiveUser
from .posterior import Posterior as Posterior
from .prediction import Prediction as Prediction
from .prediction import predict as predict
from .surrogate import Surrogate as Surrogate
from .training.pipeline import train as train
