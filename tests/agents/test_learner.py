import numpy as np
import pandas as pd
import pytest

import traitmap as tm
from tests.agents.learner_reference import iterate_decisions
from traitmap.agents import Learner, get_agent
from traitmap.logs import read_behavior_log
from traitmap.parameters import ParameterSpec
from traitmap.worlds import Outcome, world_from_transitions

RANGES = {"rationality": (1, 6), "lapse": (0, 0.3), "discount": (0.3, 0.7)}
RANGES |= dict.fromkeys(["perseveration", "kernel_weight", "initial_value"], (-1, 1))
CASES = [
    ("q_learning", "fork"),
    ("hybrid", "fork"),
    ("hybrid", "two_step"),
    ("confidence_learner", "fork"),
]


def load_world(name, agent):
    if name != "fork":
        return tm.load_world(name, agent=agent)
    transitions = [
        ("start", "left", [Outcome("fork", "confidence"), Outcome("done", "1 - confidence", 0.2)]),
        ("start", "right", [Outcome("done", 1, 0.3)]),
        ("fork", "safe", [Outcome("done", 1, 0.1)]),
        ("fork", "risky", [Outcome("won", "confidence", 2), Outcome("done", "1 - confidence", -1)]),
        ("fork", "back", [Outcome("start", 1, -0.1)]),
    ]
    world = world_from_transitions(transitions, start="start", terminal=["done", "won"], name=name)
    return world.set(agent=agent)


def sample_traits(agent, size):
    rng = np.random.default_rng(0)
    names = get_agent(agent).parameter_specs
    return {name: rng.uniform(*RANGES.get(name, (0.1, 0.9)), size) for name in names}


@pytest.mark.parametrize(("agent", "world_name"), CASES)
def test_probabilities_and_errors_match_plain_python(agent, world_name):
    world, points = load_world(world_name, agent), sample_traits(agent, 3)
    log = tm.simulate(world, people=2, episodes=14, rationality=0.5).log
    log["block"] = log["episode"] // 9
    decisions = read_behavior_log(world, log.sample(frac=1, random_state=0))
    log_likelihood = get_agent(agent).compute_log_likelihood(decisions, points)
    encoded = get_agent(agent).encode_log(decisions, [], [world])
    tolerance = 5e-3 if agent == "confidence_learner" else 2e-4
    for person, name in enumerate(decisions.people):
        records = encoded.record_decisions(np.array([person]), points, with_values=True)
        for draw in range(3):
            traits = {trait: values[draw] for trait, values in points.items()}
            expected = list(iterate_decisions(world, log[log["person"] == name], traits))
            probabilities = [p for _, policy, _ in expected for p in policy.values()]
            assert records.probabilities[:, draw] == pytest.approx(probabilities, abs=tolerance)
            assert records.errors[:, draw] == pytest.approx([x[2] for x in expected], abs=1e-4)
            total = sum(np.log(policy[row.action]) for row, policy, _ in expected)
            assert log_likelihood[person, draw] == pytest.approx(total, rel=tolerance)


@pytest.mark.parametrize(("agent", "world_name"), CASES)
def test_simulated_choices_are_calibrated_against_the_likelihood(agent, world_name):
    world, traits = load_world(world_name, agent), sample_traits(agent, 300)
    people = {"person": [f"{index:03}" for index in range(300)], **traits}
    log = tm.simulate(world, pd.DataFrame(people), episodes=40).log
    decisions = read_behavior_log(world, log)
    encoded = get_agent(agent).encode_log(decisions, [], [world])
    values = {name: x[:, None] for name, x in traits.items()}
    predicted = encoded.record_decisions(np.arange(300), values).probabilities[:, 0]
    rows = encoded.decisions
    sizes, observed = rows["stop"] - rows["start"], np.zeros(len(predicted))
    observed[sizes.cumsum() - sizes + rows["state_action"] - rows["start"]] = 1
    for cells in np.array_split(np.argsort(predicted), 8):
        standard_error = np.sqrt((predicted * (1 - predicted))[cells].sum())
        assert abs((observed - predicted)[cells].sum()) < 3.5 * standard_error


def test_draws_beyond_one_chunk_of_lanes_get_their_own_likelihood():
    world, points = load_world("two_step", "hybrid"), sample_traits("hybrid", 1100)
    decisions = read_behavior_log(world, tm.simulate(world, people=2, episodes=9, rationality=1))
    whole, last = (
        get_agent("hybrid").compute_log_likelihood(decisions, {n: x[k:] for n, x in points.items()})
        for k in (0, -3)
    )
    assert whole[:, -3:] == pytest.approx(last, rel=1e-5)


def test_a_noise_free_learner_shares_ties():
    log = tm.simulate("bandit", agent="q_learning", people=400, episodes=1).log
    assert 0.4 < (log["action"] == "arm_1").mean() < 0.6


def test_a_custom_learner_matches_the_built_in_one():
    def update_toward_reward(memory, decision, parameters, task):
        memory.error[:] = decision.reward - memory.values[decision.state_action]
        memory.values[decision.state_action] += parameters[0] * memory.error

    agent = Learner("myopic", update_toward_reward, [ParameterSpec("step_size", default=0.4)])
    custom, built_in = (load_world("fork", x).set(rationality=4) for x in (agent, "q_learning"))
    log = tm.simulate(custom, people=10, episodes=40).log
    built_in = built_in.set(discount=0, learning_rate=0.4)
    assert log.equals(tm.simulate(built_in, people=10, episodes=40).log)


def test_rewards_come_from_the_world_if_it_determines_them():
    world = tm.load_world("big_small", agent="q_learning", rationality=0.5)
    log = tm.simulate(world, people=2, episodes=10).log
    points = {"learning_rate": np.array([0.2, 0.7])}
    with_rewards, without = (
        get_agent("q_learning").compute_log_likelihood(read_behavior_log(world, table), points)
        for table in (log, log.drop(columns="reward"))
    )
    assert without == pytest.approx(with_rewards)


@pytest.mark.parametrize(
    ("agent", "world_name", "dropped", "message"),
    [
        ("q_learning", "two_step", ["reward", "next_state"], "column 'reward'"),
        ("q_learning", "fork", ["next_state"], "column 'next_state'"),
        ("confidence_learner", "fork", ["next_state"], "column 'next_state'"),
        ("confidence_learner", "two_step", [], "depends on confidence"),
    ],
)
def test_a_log_must_determine_what_is_learned(agent, world_name, dropped, message):
    world = load_world(world_name, "q_learning")
    log = tm.simulate(world, people=4, episodes=20, rationality=1).log.drop(columns=dropped)
    with pytest.raises(tm.InputError, match=message):
        get_agent(agent).compute_log_likelihood(read_behavior_log(world, log), {"discount": [0.5]})
