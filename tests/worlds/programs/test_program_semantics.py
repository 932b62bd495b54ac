import json
import math
import random
from pathlib import Path

import numpy as np
import pytest
import tomli_w

import traitmap as tm
from traitmap.worlds import world_from_toml

ROOT = Path(__file__).parents[3]
EXAMPLE = ROOT / "examples" / "exercise-program.toml"
REFERENCE = json.loads((ROOT / "tests" / "reference" / "programs.json").read_text())
SETTINGS = {"confidence": 0.7, "ability": 0.4, "a": 1.3, "b": -0.6}


@pytest.mark.parametrize("source", [EXAMPLE, "exercise"], ids=["file", "built_in"])
def test_the_reference_cases_match(source):
    world = tm.load_world(source)
    assert np.count_nonzero(~world.terminal) == REFERENCE["nonterminal_state_count"]
    for case in REFERENCE["cases"]:
        plan = tm.solve(world, **case["settings"])
        assert plan.start_value == pytest.approx(case["start_value"], abs=1e-9)
        assert plan.behavior == case["behavior"]
        for ending, probability in case["endings"].items():
            assert plan.endings.sel(ending=ending) == pytest.approx(probability, abs=1e-9)


def generate_expression(rng, names, depth=3):
    if depth == 0 or rng.random() < 0.15:
        return rng.choice([*names, *names, "1", "2", "3"])
    templates = [
        *("({} + {})", "({} - {})", "({} * {})", "(-{})", "min({}, {})", "max({}, {}, {})"),
        *("abs({})", "({} if {} > {} else {})", "({} // (1 + abs({})))", "({} % 3)"),
        *("({} <= x < {})", "(({} == {}) + (not {}))", "({} != 0 and {} >= 1 or mood == 'low')"),
        *("({} ** 2)", *["({} / (1 + abs({})))", "exp(min({}, 1))"] * ("a" in names)),
    ]
    operands = [generate_expression(rng, names, depth - 1) for _ in range(4)]
    return rng.choice(templates).format(*operands)


def generate_program(rng):
    def generate_shared():
        return generate_expression(rng, ["x", "y", "size"], 2)

    def generate_reward():
        return generate_expression(rng, ["x", "y", "a", "b"])

    def generate_outcomes():
        believed = f"confidence * (1 + abs({generate_shared()}) % 3) / 3"
        true = rng.choice([None, "0.5 * ability + 0.1 * confidence * (x > 0)"])
        outcomes = []
        for template in ("{}", "1 - ({})"):
            mood = rng.choice(["mood", "'high'", f"'low' if {generate_shared()} else mood"])
            update = {rng.choice("xy"): generate_shared(), "mood": mood}
            outcome = {"probability": template.format(believed), "reward": generate_reward()}
            outcome |= {"true_probability": template.format(true)} if true else {}
            outcomes.append(outcome | {"update": update} | rng.choice([{}, {}, {}, {"to": "lost"}]))
        return outcomes

    condition = generate_shared()
    conditions = [("go", condition), ("go", f"not {condition}"), ("try", generate_shared())]
    return {
        "options": {"size": 3},
        "parameters": {"a": 1, "b": 1},
        "variables": {
            "x": {"min": -2, "max": "size", "start": 0, "clip": True},
            "y": {"min": 0, "max": 4, "clip": True},
            "mood": {"values": ["high", "low"], "start": "low"},
        },
        "each_step": {"update": {"y": "y + 1"}, "reward": generate_reward()},
        "terminal": {
            "won": {"when": "x == size", "reward": generate_reward()},
            "lost": {"when": "y > 3", "reward": generate_reward()},
        },
        "transitions": [
            {"action": a, "when": w, "reward": generate_reward(), "outcomes": generate_outcomes()}
            for a, w in conditions
        ],
    }


def interpret_program(program):
    """Return the outcomes of each reachable (state, action), by Python's own evaluation."""

    def evaluate_text(text, state):
        return eval(text, {"exp": math.exp, "size": 3, **SETTINGS, **state})

    def format_state(state):
        return ",".join(f"{name}={value}" for name, value in state.items())

    queue, outcomes = [{"x": 0, "y": 0, "mood": "low"}], {}
    for state in queue:
        for rule in (r for r in program["transitions"] if evaluate_text(r["when"], state)):
            rows = outcomes[format_state(state), rule["action"]] = []
            for outcome in rule["outcomes"]:
                updates = program["each_step"]["update"] | outcome["update"]
                after = state | {name: evaluate_text(x, state) for name, x in updates.items()}
                after |= {"x": int(np.clip(after["x"], -2, 3)), "y": int(np.clip(after["y"], 0, 4))}
                terminals = program["terminal"]
                entered = (n for n, t in terminals.items() if evaluate_text(t["when"], after))
                ending = outcome.get("to") or next(entered, None)
                parts = program["each_step"], rule, outcome
                reward = sum(evaluate_text(part["reward"], state) for part in parts)
                if ending:
                    reward += evaluate_text(terminals[ending]["reward"], after)
                elif after not in queue:
                    queue.append(after)
                default = outcome["probability"].replace("confidence", "ability")
                texts = outcome["probability"], outcome.get("true_probability", default)
                probabilities = [evaluate_text(text, state) for text in texts]
                rows.append((ending or format_state(after), *probabilities, reward))
    return outcomes


@pytest.mark.parametrize("max_forms", [0, 256], ids=["sums", "single_terms"])
@pytest.mark.parametrize("seed", range(12))
def test_random_programs_match_an_interpreter(seed, max_forms, monkeypatch):
    monkeypatch.setattr("traitmap.worlds.sources.program.values._MAX_PROBABILITY_FORMS", max_forms)
    program = generate_program(random.Random(seed))
    world, expected = world_from_toml(tomli_w.dumps(program)), interpret_program(program)
    keys = [(state, action) for state, action, _ in world.iterate_transitions()]
    assert sorted(keys) == sorted(expected)
    next_states, *columns = zip(*(row for key in keys for row in expected[key]), strict=True)
    assert [world.states[state] for state in world.next_state] == list(next_states)
    methods = world.compute_probabilities, world.compute_true_probabilities, world.compute_rewards
    for compute, column in zip(methods, columns, strict=True):
        np.testing.assert_allclose(compute(**SETTINGS), column, rtol=1e-9, atol=1e-9)
    listed = tm.worlds.world_from_transitions(
        [(*key, [(to, p, reward) for to, p, _, reward in expected[key]]) for key in keys],
        start=world.states[0],
        terminal=world.terminal_states,
    )
    for settings in ({}, {"rationality": 1.0}, {"horizon": 4, "present_bias": 0.6}):
        actual = tm.solve(world, **SETTINGS, **settings).values
        np.testing.assert_allclose(
            actual, tm.solve(listed, **settings).values.sel(state=actual.state), atol=1e-6
        )


COUNTER = """
options = { size = 1000 }
parameters = { cost = 1 }
variables = { x = { min = 0, max = "size" } }
terminal = { done = { when = "x == size" } }
[[transitions]]
action = "go"
reward = "%s"
outcomes = [
  { probability = "confidence * (1 - x / size)", update = { x = "x + 1" } },
  { probability = "1 - confidence * (1 - x / size)" },
]
"""


def test_formulas_do_not_multiply_with_the_states():
    world = world_from_toml(COUNTER % "(x - cost) ** 2 / size + log(x + 1) * discount")
    assert len(world.set(size=50_000).formulas) == len(world.formulas) < 10


def test_a_sum_that_is_negative_for_one_user_is_rejected():
    world = world_from_toml(COUNTER.replace("confidence", "cost") % "1")
    with pytest.raises(tm.InputError, match=r"line 6, rule 1 \(go\), in state x=0: .* negative"):
        world.compute_probabilities(cost=[0.5, 1.01, 0.2])


def test_inseparable_expressions_work_up_to_a_limit():
    world = world_from_toml(COUNTER % "cost ** x")
    np.testing.assert_allclose(world.compute_expected_rewards(cost=0.99), 0.99 ** np.arange(1000))
    with pytest.raises(tm.InputError, match=r"line 10, .*'cost \*\* x'.* limit of 20,000"):
        world.set(size=30_000)


def test_a_branch_that_is_not_taken_may_be_undefined():
    world = world_from_toml(COUNTER % "log(cost * x) + cost / x if x > 0 else 0").set(size=3)
    np.testing.assert_allclose(world.compute_expected_rewards(), [0, 1, math.log(2) + 0.5])


def test_outcomes_that_no_user_can_have_lead_nowhere():
    text = COUNTER.replace('"1 - confidence * (1 - x / size)"', '"flag", update = { x = "x - 1" }')
    text = text.replace("confidence * (1 - x / size)", "1 - flag") % "1"
    world = world_from_toml(text.replace("flag", "confidence * (x > 0)")).set(size=3)
    assert np.diff(world.outcome_offsets).tolist() == [1, 2, 2]


def test_huge_ranges_cost_nothing_if_few_states_are_reachable():
    variables = {f"v{index}": {"min": 0, "max": 10**9} for index in range(8)}
    update = {name: f"{name} + 1000" for name in variables}
    program = {
        "variables": variables,
        "terminal": {"done": {"when": "v7 > 4000"}},
        "transitions": [{"action": "go", "outcomes": [{"update": update}]}],
    }
    assert len(world_from_toml(tomli_w.dumps(program)).states) == 6


def test_behaviors_read_counts_steps_and_the_values_after_the_last_update():
    rules = {
        "full": {"when": "week == 13 and habit == 3 and steps == 12 and count('skip') == 0"},
        "early": {"when": "week == 3 and count(quit) == 1", "takes": "skip"},
    }
    world = tm.load_world("exercise").with_behaviors(rules)
    plan = tm.solve(world, discount=[0.95, 0.75, 0.5], confidence=[0.9, 0.7, 0.8])
    assert plan.behavior.tolist() == ["full", "early", "other"]


def test_states_are_found_by_their_variables():
    world = tm.load_world("smoking")
    index = world.states.index("week=2,smoking=moderate,successes=1")
    assert world.get_state_index("successes=1, smoking=Moderate,week=2.0") == index
    assert world.get_state_index({"week": 2, "smoking": "moderate", "successes": 1}) == index
    columns = {"week": ["2", 1, None, 1], "smoking": ["moderate", "light", "heavy", "HEAVY "]}
    indices = world.variables.find_states(columns | {"successes": [1, 0, 0, 0]})
    assert indices.tolist() == [index, -1, -1, 0]
    assert world.variables.get_column("smoking")[[index, -1]] == pytest.approx(
        [1, np.nan], nan_ok=True
    )


@pytest.mark.parametrize("suffix", ["toml", "nc"])
def test_a_saved_program_keeps_its_variables_rules_and_settings(tmp_path, suffix):
    start = "week=2,smoking=moderate,successes=1"
    world = tm.load_world("smoking", weeks=6, effort=0.3, ability=0.4, start=start)
    world.save(tmp_path / f"world.{suffix}")
    loaded = tm.load_world(tmp_path / f"world.{suffix}")
    for weeks in (6, 3):
        assert tm.solve(loaded, weeks=weeks).to_dict() == tm.solve(world, weeks=weeks).to_dict()
    assert loaded.to_dict() == world.to_dict()


@pytest.mark.parametrize("suffix", ["toml", "nc"])
def test_the_stored_samples_of_version_2_open(suffix):
    world = tm.load_world(ROOT / "tests" / "saved" / f"world-v2.{suffix}")
    assert world.states[0] == "week=1,smoking=heavy,successes=0"
    assert world.compute_probabilities()[1:3] == pytest.approx([0.8, 0.2])
    assert world.compute_true_probabilities()[1:3] == pytest.approx([0.4, 0.6])
    assert world.compute_rewards()[:5] == pytest.approx([0, -1, -1, 12, -10])
    assert world.set(weeks=1).states[1:] == ("smoke_free", "still_smoking")


def test_simulated_outcomes_follow_the_true_probabilities():
    settings = {"weeks": 3, "discount": 0.95, "confidence": 0.9, "ability": 0.5}
    world = tm.load_world("smoking", **settings)
    expected = float(tm.solve(world).endings.sel(ending="smoke_free"))
    actual = tm.simulate(world, people=1, episodes=20_000, seed=0).endings["smoke_free"]
    assert actual == pytest.approx(expected, abs=0.015)


@pytest.mark.parametrize("name", ["exercise", "medication", "smoking", "starter"])
def test_each_program_has_three_behaviors_on_its_default_map(name, tmp_path):
    source = tm.worlds.write_starter(tmp_path / "w", program=True) if name == "starter" else name
    axis = np.linspace(0.4, 0.99, 12)
    behaviors = set(tm.solve(source, discount=axis[:, None], confidence=axis).behavior.ravel())
    assert len(behaviors - {"other"}) == len(behaviors) >= 3
