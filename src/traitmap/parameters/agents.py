"""What a world needs to know of an agent: its name and its parameters."""

from collections.abc import Mapping
from typing import Any, Protocol, runtime_checkable

from traitmap.errors import InputError, format_unknown_name
from traitmap.parameters.learners import (
    CONFIDENCE_LEARNER_SPECS,
    HYBRID_SPECS,
    LEARNER_CHOICE_TRAITS,
    Q_LEARNING_SPECS,
)
from traitmap.parameters.specs import ParameterSpec
from traitmap.parameters.traits import TRAITS

PLANNER_KINDS = ("naive", "sophisticated", "committed")

# The built-in agents by name, with the parameters of each learner's rule.
AGENT_TRAITS: dict[str, dict[str, ParameterSpec]] = {
    **{kind: {} for kind in PLANNER_KINDS},
    "q_learning": {spec.name: spec for spec in Q_LEARNING_SPECS},
    "hybrid": {spec.name: spec for spec in HYBRID_SPECS},
    "confidence_learner": {spec.name: spec for spec in CONFIDENCE_LEARNER_SPECS},
}


@runtime_checkable
class ParameterizedAgent(Protocol):
    """An agent object, which `World.agent` may hold instead of a built-in agent's name."""

    @property
    def name(self) -> str:
        """The agent's name in summaries."""

    @property
    def parameter_specs(self) -> Mapping[str, ParameterSpec]:
        """The specification of each of the agent's parameters, by name."""


def validate_agent(agent: Any) -> Any:
    """Return `agent`, or raise InputError unless it is a built-in name or an agent object."""
    if isinstance(agent, str) and agent in AGENT_TRAITS:
        return str(agent)
    if isinstance(agent, ParameterizedAgent):
        return agent
    raise InputError(format_unknown_name("agent", agent, AGENT_TRAITS))


def get_trait_specs(agent: str | ParameterizedAgent) -> dict[str, ParameterSpec]:
    """Return `TRAITS` together with the parameters of `agent`, which take precedence."""
    return {**TRAITS, **(AGENT_TRAITS[agent] if isinstance(agent, str) else agent.parameter_specs)}


def list_agent_traits(agent: str | ParameterizedAgent) -> list[str]:
    """Return the names of the traits that the choices of `agent` depend on."""
    if not isinstance(agent, str):
        return list(agent.parameter_specs)
    if agent in PLANNER_KINDS:
        return [name for name in TRAITS if name != "ability"]
    return [*AGENT_TRAITS[agent], *LEARNER_CHOICE_TRAITS]
