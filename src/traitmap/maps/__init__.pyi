from .regions import Curve as Curve
from .regions import Region as Region
from .result import BehaviorMap as BehaviorMap
from .result import Switch as Switch
from .result import behavior_map as behavior_map
from .space import Axis as Axis
