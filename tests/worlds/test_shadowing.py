import numpy as np
import pytest

import traitmap as tm


def build_world(name):
    transitions = [
        (
            "a",
            "try",
            [("b", f"confidence * (1 - {name})", -1), ("a", f"1 - confidence * (1 - {name})")],
        ),
        ("a", "stop", [("smoking", 1, 1)]),
        ("b", "try", [("quit", f"1 - {name}", 9), ("a", name)]),
        ("b", "stop", [("smoking", 1, 2)]),
    ]
    return tm.worlds.world_from_transitions(
        transitions, start="a", terminal=["quit", "smoking"], parameters={name: 0.1}
    )


@pytest.mark.parametrize("name", ["lapse", "perseveration", "learning_rate"])
def test_a_parameter_named_like_a_later_trait_keeps_its_meaning(name):
    def compute_results(name):
        world = build_world(name).set(rationality=1, **{name: 0.4})
        logs = [tm.simulate(world, people=3, agent=a, seed=0).log for a in ("naive", "q_learning")]
        rewards = tm.irl(world, logs[0]).to_dict()["rewards"]
        return (
            tm.solve(world).to_dict()["endings"],
            [log["action"].tolist() for log in logs],
            rewards,
        )

    assert compute_results(name) == compute_results("relapse")


@pytest.mark.parametrize("decision_point", ["episode", "step"])
def test_the_coach_reads_a_parameter_named_lapse_as_the_worlds(decision_point):
    def compute_scores(name):
        menu = [tm.coaching.Intervention(name="support", shifts=name, mean=-0.2, cost=0.01)]
        users = {"discount": np.linspace(0.3, 0.9, 8), name: np.linspace(0.5, 0.2, 8)}
        options = {"decision_point": decision_point, "population": tm.Population(users)}
        result = tm.coaching.compare_strategies(
            build_world(name), "quit", menu=menu, people=20, episodes=2, **options
        )
        return result.strategies["score"].to_dict(), result.effects["estimate"].to_dict()

    assert compute_scores("lapse") == compute_scores("relapse")
