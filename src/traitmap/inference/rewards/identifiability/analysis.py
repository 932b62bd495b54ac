"""The entry point of the identifiability tests."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from traitmap.inference.rewards.domain import Domain, validate_same_state_actions
from traitmap.inference.rewards.features import RewardForm, build_features
from traitmap.inference.rewards.identifiability.domain_graph import analyze_domain_graph
from traitmap.inference.rewards.identifiability.exact_test import run_exact_test
from traitmap.inference.rewards.identifiability.null_space import is_exact_test_feasible
from traitmap.inference.rewards.identifiability.result import Diagnostics, Identifiability
from traitmap.inference.rewards.identifiability.study_design import check_reward_parameters
from traitmap.parameters import validate_count
from traitmap.storage import FilePath, track_inputs
from traitmap.worlds import World, load_world


@track_inputs
def identify(
    world: World | FilePath,
    /,
    *,
    rewards: RewardForm = "state-action",
    experts: Sequence[World | FilePath | Mapping[str, Any]] = (),
    episodes: int | None = None,
    diagnostics: bool = False,
    **settings: Any,
) -> Identifiability:
    """Find which changes of reward behavior could never show.

    Args:
        world: A world, the name of a built-in one, or a world file.
        rewards: What is unknown: state-action, state, arrival, or a table of features. In Python,
            also a mapping from each feature's name to its array.
        experts: Further users with the same rewards. Each is a world, a world's name (to which
            `settings` apply), or the settings in which that user differs.
        episodes: The number of episodes per user that the standard errors are for (200 if unset).
        diagnostics: Whether the summary and the JSON include the remedies and standard errors,
            which take far longer than the verdict. Giving `episodes` includes them too.
        settings: Traits, parameters, `agent` and `horizon`, which counts decisions.

    Returns:
        The weak and strong verdicts, the invisible changes, and the graph tests.

    Raises:
        InputError: If a setting or feature is invalid, or the experts' states or actions differ.
    """
    worlds = [first := load_world(world, **settings)]
    for expert in experts:
        if isinstance(expert, Mapping):
            worlds.append(first.set(**expert))
        else:
            worlds.append(expert if isinstance(expert, World) else load_world(expert, **settings))
        validate_same_state_actions(first, worlds[-1])
    if episodes is not None:
        episodes = validate_count("episodes", episodes, 1, 10**12)
    domains = [Domain(world) for world in worlds]
    features = build_features(first, rewards)
    feasible = all(is_exact_test_feasible(domain, len(features)) for domain in domains)
    verdict = run_exact_test(domains, features) if feasible else None
    result = Identifiability(features, analyze_domain_graph(domains[0]), episodes, domains, verdict)
    if diagnostics or episodes is not None:
        parameters = check_reward_parameters(domains[0]) if verdict and not experts else {}
        result = replace(
            result, _diagnostics=Diagnostics(result.remedies, result.errors, parameters)
        )
    return result
