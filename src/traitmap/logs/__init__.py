"""`DecisionLog`, and its readers for behavior logs, feature logs and money choices."""

from traitmap.logs.behavior.log import LOG_COLUMNS, BehaviorLog
from traitmap.logs.behavior.reader import read_behavior_log
from traitmap.logs.decision_log import DecisionLog
from traitmap.logs.feature_log import FeatureLog, read_feature_log
from traitmap.logs.money.indifference import IndifferenceLog
from traitmap.logs.money.offers import MoneyLog
from traitmap.logs.money.reader import read_money_log
from traitmap.logs.people_table import PeopleTable, read_people_table

__all__ = [
    "LOG_COLUMNS",
    "BehaviorLog",
    "DecisionLog",
    "FeatureLog",
    "IndifferenceLog",
    "MoneyLog",
    "PeopleTable",
    "read_behavior_log",
    "read_feature_log",
    "read_money_log",
    "read_people_table",
]
