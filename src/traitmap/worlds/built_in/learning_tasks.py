"""The standard tasks of studies of learning. One trial is one episode."""

from typing import Any

from traitmap.worlds.behaviors import Rule
from traitmap.worlds.built_in.builders import world_builder
from traitmap.worlds.data import Outcome
from traitmap.worlds.sources.transitions import Transition, world_from_transitions
from traitmap.worlds.world import World

_REWARD_PROBABILITIES = {"best_probability": 0.7, "worst_probability": 0.3}
_TERMINAL_STATES = ("rewarded", "unrewarded")


@world_builder(arms=2)
def bandit(arms: int = 2) -> World:
    """One choice among arms that pay 1 or 0, with probabilities that fall from first to last."""
    names = [f"arm_{index + 1}" for index in range(arms)]
    transitions: list[Transition] = [
        ("start", name, _list_payoffs(index / (arms - 1))) for index, name in enumerate(names)
    ]
    return _build_task(transitions, names, parameters=_REWARD_PROBABILITIES, horizon=1)


@world_builder()
def two_step() -> World:
    """A choice that usually leads to one of two states, then a choice there that pays 1 or 0."""

    def list_routes(common: str, rare: str) -> list[Outcome]:
        return [Outcome(common, "common_probability"), Outcome(rare, "1 - common_probability")]

    transitions: list[Transition] = [
        ("start", "toward_a", list_routes("state_a", "state_b")),
        ("start", "toward_b", list_routes("state_b", "state_a")),
        ("state_a", "a_1", _list_payoffs(0)),
        ("state_a", "a_2", _list_payoffs(1)),
        ("state_b", "b_1", _list_payoffs(0.5)),
        ("state_b", "b_2", _list_payoffs(0.75)),
    ]
    parameters = {"common_probability": 0.7, **_REWARD_PROBABILITIES}
    return _build_task(transitions, ["toward_a", "toward_b"], parameters=parameters, horizon=2)


def _list_payoffs(rank: float) -> list[Outcome]:
    """Return the outcomes of an option whose `rank` runs from 0, the best, to 1, the worst."""
    probability = f"{1 - rank!r} * best_probability + {rank!r} * worst_probability"
    return [Outcome("rewarded", probability, 1), Outcome("unrewarded", f"1 - ({probability})")]


def _build_task(transitions: list[Transition], first_actions: list[str], **details: Any) -> World:
    behaviors = {action: Rule(first_action=(action,)) for action in first_actions}
    return world_from_transitions(
        transitions, start="start", terminal=_TERMINAL_STATES, behaviors=behaviors, **details
    )
