"""The built-in agents, by name."""

from traitmap.agents.agent import Agent
from traitmap.agents.learning.built_in import LEARNERS
from traitmap.agents.planner import Planner
from traitmap.errors import InputError, format_unknown_name
from traitmap.parameters import PLANNER_KINDS, ParameterizedAgent

AGENTS: dict[str, Agent] = {
    agent.name: agent for agent in (*map(Planner, PLANNER_KINDS), *LEARNERS)
}


def get_agent(agent: str | ParameterizedAgent) -> Agent:
    """Look up an agent.

    Args:
        agent: Its name, such as `World.agent`, or the agent itself.

    Returns:
        The agent.

    Raises:
        InputError: If no agent has that name.
    """
    if isinstance(agent, Agent):
        return agent
    if not isinstance(agent, str) or agent not in AGENTS:
        raise InputError(format_unknown_name("agent", agent, AGENTS))
    return AGENTS[agent]
