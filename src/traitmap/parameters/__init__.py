"""Specifications of traits and parameters, and the validation of settings."""

from traitmap.parameters.agents import (
    AGENT_TRAITS,
    PLANNER_KINDS,
    ParameterizedAgent,
    get_trait_specs,
    list_agent_traits,
    validate_agent,
)
from traitmap.parameters.counts import MAX_HORIZON, validate_count, validate_horizon
from traitmap.parameters.learners import LEARNER_CHOICE_TRAITS
from traitmap.parameters.specs import ParameterSpec, Prior, Range
from traitmap.parameters.traits import (
    TRAITS,
    get_default_ranges,
    get_parameter_spec,
    validate_array,
    validate_scalar,
)

__all__ = [
    "AGENT_TRAITS",
    "LEARNER_CHOICE_TRAITS",
    "MAX_HORIZON",
    "PLANNER_KINDS",
    "TRAITS",
    "ParameterSpec",
    "ParameterizedAgent",
    "Prior",
    "Range",
    "get_default_ranges",
    "get_parameter_spec",
    "get_trait_specs",
    "list_agent_traits",
    "validate_agent",
    "validate_array",
    "validate_count",
    "validate_horizon",
    "validate_scalar",
]
