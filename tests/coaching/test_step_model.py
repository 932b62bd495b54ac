from itertools import product

import numpy as np
import pytest
from scipy.special import expit

import traitmap as tm
from traitmap.coaching import Intervention, compare_strategies, constants
from traitmap.coaching.menu import load_menu
from traitmap.coaching.simulation.cohort import Cohort
from traitmap.coaching.simulation.program import Program, count_max_steps, find_target_state
from traitmap.worlds import Outcome, world_from_transitions

MENU = [
    Intervention(name="goal", shifts="discount", mean=0.2, cost=0.02),
    Intervention(name="pep", shifts="confidence", mean=0.2, cost=0.01),
    Intervention(name="easy", shifts="burden", mean=-1, cost=0.04),
]
BOOST = Intervention(name="boost", shifts="discount", mean=0.2, cost=0.05)
USERS = tm.Population.of(48, discount=(0.4, 0.99), confidence=(0.4, 0.99))
START = "week=1,habit=0,pain=1"


def build_world():
    """A user waits with probability expit(rationality * (discount - 0.7))."""
    transitions = [
        ("start", "grab", [Outcome("grabbed", 1, 0.7)]),
        ("start", "wait", [Outcome("later", 1, 0)]),
        ("later", "collect", [Outcome("waited", 1, 1)]),
    ]
    return world_from_transitions(transitions, start="start", terminal=["grabbed", "waited"])


def build_coach(world="exercise", to="completed", **options):
    defaults = {"menu": MENU, "population": USERS, "rationality": 2, "explore": 0}
    return tm.Coach(world, to, decision_point="step", **defaults | options)


def build_waiting_coach(**options):
    defaults = {"menu": [BOOST], "population": {"discount": (0.3, 0.7)}, "rationality": 20}
    return build_coach(build_world(), "waited", **defaults | options)


def run_waiting_users(coach, compute_shift, people, decisions, rationality=20):
    rng = np.random.default_rng(0)
    for person, discount in enumerate(rng.uniform(0.3, 0.7, people)):
        count = 0
        for _ in range(decisions):
            decision = coach.recommend(person, state="start")
            is_boosted = decision.intervention == "boost"
            shift, count = is_boosted * compute_shift(count), count + is_boosted
            waits = rng.random() < expit(rationality * (discount + shift - 0.7))
            coach.record_outcome(decision.decision_id, action="wait" if waits else "grab")


@pytest.mark.parametrize(
    "name, target, settings",
    [
        ("exercise", "completed", {}),
        ("exercise", "completed", {"impatience": 0.5, "ability": 0.6, "lapse": 0.1}),
        ("exercise", "completed", {"perseveration": -3, "lapse": 0.1}),
        ("chain", "4", {}),
        ("chain", "4", {"perseveration": 2, "horizon": 6}),
        ("chain", "4", {"horizon": 6}),
    ],
)
def test_the_unaided_forecast_matches_the_probability_of_the_ending(name, target, settings):
    world = tm.load_world(name, rationality=2, **settings)
    coach = build_coach(world, target, menu=[BOOST])
    expected = tm.solve(world, **USERS.draws).endings.sel(ending=target).mean()
    decision = coach.recommend("ada", state=world.states[world.start_state])
    assert 0.01 < expected < 0.99
    assert decision.unaided_chance == pytest.approx(float(expected), abs=1e-3)


def test_the_oracle_matches_an_enumeration_of_offer_policies():
    world = tm.load_world("exercise", weeks=2, rationality=1)
    menu, user = load_menu(MENU[:1], world), {"discount": 0.6, "confidence": 0.7}
    target = find_target_state(world, "completed")
    program = Program(Cohort(world, menu, tm.Population(user)), target, np.ones(1))
    shifted = [user, user | {"discount": 0.8}]
    policies = [np.exp(tm.planning.log_policy(world, **x)[0]) for x in shifted]
    transitions = world.build_transition_matrix(**user).toarray()

    def evaluate(offers, state):
        if world.terminal[state]:
            return float(state == target)
        return -menu[offers[state]].cost + sum(
            policies[offers[state]][action] * probability * evaluate(offers, successor)
            for action in np.flatnonzero(world.state_indices == state)
            for successor, probability in enumerate(transitions[action])
            if probability
        )

    candidates = product([0, 1], repeat=int((~world.terminal).sum()))
    expected = max(evaluate(offers, world.start_state) for offers in candidates)
    values = program.solve(program.rows[:, 0], program.costs).states
    assert values[0, world.start_state, 0] == pytest.approx(expected, abs=1e-5)
    assert count_max_steps(world) == 2


@pytest.mark.parametrize("perseveration", [0, -2])
def test_the_posterior_matches_bayes_rule_in_any_order_of_outcomes(perseveration):
    states = [START, "week=2,habit=1,pain=0", "week=3,habit=0,pain=0"]
    coach, actions = build_coach(perseveration=perseveration), ["exercise", "skip", "skip"]
    decisions = [coach.recommend("ada", state=state, allowed=[]) for state in states]
    for index in (2, 0, 1):
        coach.record_outcome(decisions[index].decision_id, action=actions[index])
    world, expected = coach.world, USERS.draws["confidence"] + constants.MIN_TRANSITION_PROBABILITY
    policy = np.exp(tm.planning.log_policy(world, **USERS.draws)[:, 0])
    for state, action, previous in zip(states, actions, [None, *actions], strict=False):
        is_available = world.state_indices == world.get_state_index(state)
        names = np.array(world.actions)[world.action_indices[is_available]]
        odds = policy[:, is_available] * np.exp(perseveration * (names == previous))
        probability = odds[:, names == action][:, 0] / odds.sum(axis=1)
        expected = expected * (probability + constants.MIN_STEP_PROBABILITY)
    np.testing.assert_allclose(coach.posterior("ada").weights, expected / expected.sum(), rtol=1e-3)


def test_the_effect_posterior_matches_a_closed_form():
    discounts = np.linspace(0.3, 0.6, 7)
    coach = build_waiting_coach(population={"discount": discounts}, rationality=5)
    multiples, rates = constants.EFFECT_MULTIPLES[:, None, None], constants.WEAR_OFF_RATES[:, None]
    likelihood = 1
    for count, action in enumerate(["wait", "wait", "grab"]):
        decision = coach.recommend("ada", state="start")
        assert decision.intervention == "boost"
        coach.record_outcome(decision.decision_id, action=action)
        shifted = np.clip(discounts + 0.2 * multiples * (1 - rates) ** count, 0.01, 0.99)
        probability = expit(5 * (shifted - 0.7))
        likelihood = likelihood * (probability if action == "wait" else 1 - probability)
    expected = likelihood.mean(axis=2).ravel()
    message = coach._list_records()["ada"].contribution["1"]
    np.testing.assert_allclose(np.exp(message), expected / expected.max(), atol=0.03)


@pytest.mark.parametrize("effect, wear_off", [(0.2, 0), (0.3, 0.32), (0, 0), (-0.15, 0)])
def test_effects_and_their_wear_off_are_learned(effect, wear_off):
    coach = build_waiting_coach(explore=0.6)
    run_waiting_users(coach, lambda count: effect * (1 - wear_off) ** count, 90, 6)
    row = coach.effects.loc["boost"]
    assert row["low"] - 0.02 < effect < row["high"] + 0.02
    assert effect <= 0 or row["wear_off"] == pytest.approx(wear_off, abs=0.1)
    probabilities = coach.recommend("new", state="start").probabilities
    assert (probabilities[1] > probabilities[0]) == (effect > 0)


def test_the_rationality_is_learned():
    options = {"population": {"discount": (0.3, 0.7)}, "menu": [BOOST], "explore": 0.5}
    coach = tm.Coach(build_world(), "waited", decision_point="step", **options)
    run_waiting_users(coach, lambda _: 0.2, 80, 5, rationality=8)
    assert 4 < coach.noise.idxmax() < 16


def test_an_undelivered_offer_teaches_nothing_about_its_effect():
    coach = build_waiting_coach()
    prior = coach.effects
    decision = coach.recommend("ada", state="start")
    coach.record_outcome(decision.decision_id, action="wait", delivered=False)
    assert decision.intervention == "boost" and coach.effects.equals(prior)
    assert coach.export_person("ada")["posterior"]["discount"]["mean"] > 0.6


def test_no_offer_is_made_where_it_cannot_matter():
    coach = build_waiting_coach()
    assert coach.recommend("ada", state="later").intervention == "nothing"


def test_steps_are_counted_within_a_horizon():
    coach = build_coach(tm.load_world("chain", horizon=3), "4", menu=[BOOST])
    state, steps = coach.world.states[coach.world.start_state], []
    for _ in range(4):
        decision = coach.recommend("ada", state=state)
        coach.record_outcome(decision.decision_id, action="exercise")
        steps.append(decision.details["step"])
    assert steps == [0, 1, 2, 0]


def test_invalid_states_actions_and_targets_are_refused():
    coach = build_waiting_coach()
    for options, message in [
        ({}, "needs the person's `state`"),
        ({"state": "strat"}, "Did you mean 'start'"),
        ({"state": "waited"}, "terminal"),
        ({"state": "start", "features": {"age": 3}}, "no covariates"),
    ]:
        with pytest.raises(tm.InputError, match=message):
            coach.recommend("ada", **options)
    decision_id = coach.recommend("ada", state="start").decision_id
    with pytest.raises(tm.InputError, match="Did you mean 'wait'"):
        coach.record_outcome(decision_id, action="wiat")
    coach.record_outcome(decision_id, action="collect")
    assert "1 are impossible" in repr(coach)
    with pytest.raises(tm.InputError, match="terminal state"):
        build_coach(to="adheres")


def test_a_fit_with_covariates_is_the_prior(tmp_path):
    rng, world = np.random.default_rng(0), build_world().set(rationality=20)
    ages = rng.uniform(20, 70, 60)
    discounts = 0.25 + 0.01 * ages + rng.normal(0, 0.03, 60)
    log = tm.simulate(world, tm.Population({"discount": discounts}), people=60, episodes=12).log
    rates = log.query("state == 'start'").assign(waits=lambda x: x["action"] == "wait")
    people = rates.groupby("person")["waits"].mean().sort_values().index.to_frame()
    people["age"] = np.sort(ages)
    fit = tm.fit(world, log, traits=["discount"], people_table=people, covariates=["age"])
    fit.save(tmp_path / "fit.nc")
    build_waiting_coach(population=tmp_path / "fit.nc").save(tmp_path / "coach.json")
    coach = tm.Coach.load(tmp_path / "coach.json", build_world())
    young, old = (coach.recommend(age, state="start", features={"Age": age}) for age in (30, 68))
    assert (young.intervention, old.intervention) == ("boost", "nothing")
    expected = fit.model.build_prior({"age": 30}).draws["discount"].mean()
    assert coach.export_person(30)["posterior"]["discount"]["mean"] == pytest.approx(
        expected, abs=0.02
    )


@pytest.mark.parametrize("perseveration", [0, -2])
def test_scores_at_steps_match_exact_values_and_realized_endings(perseveration):
    options = {"menu": MENU, "population": USERS, "rationality": 2, "weeks": 6, "explore": 0}
    options["perseveration"] = perseveration
    result = compare_strategies(
        "exercise", "completed", decision_point="step", people=240, **options
    )
    table, world = result.strategies, result.coach.world
    unaided = tm.solve(world, **USERS.draws).endings.sel(ending="completed").mean()
    assert table["score"]["nothing"] == pytest.approx(float(unaided), abs=1e-4)
    np.testing.assert_allclose(table["success"], result.retention.iloc[:, -1], atol=0.09)
    shares = result.share_of_oracle_gain
    assert 1 > shares["coach"] > shares["always goal"]
    assert shares["state only"] >= shares["always goal"]
    # With perseveration, "state only" also knows the previous action, and ties with the coach.
    assert perseveration or shares["coach"] > shares["state only"]


def test_the_command_compares_at_steps(cli, tmp_path):
    options = ["--decision-point", "step", "--people", 20, "--set", "weeks=3", "--wear-off", 0.3]
    options += ["--users", "discount=0.5:0.7", "--set", "rationality=2", "--learning", 0.02]
    output = cli("coach", "exercise", "--to", "completed", *options, "--out", tmp_path)
    assert "at each step" in output and "wear-off is 0.3" in output and "discount 0.5" in output
    assert "wear_off" in (tmp_path / "effects.csv").read_text()


def test_a_step_number_includes_the_steps_without_a_decision():
    coach = build_coach(tm.load_world("exercise", horizon=12))
    states = ["week=3,habit=0,pain=1", {"pain": 1, "habit": 0, "week": 7}, START]
    steps = [coach.recommend("ada", state=state).details["step"] for state in states]
    assert steps == [2, 6, 0]


def test_a_forecast_and_a_score_follow_the_previous_action():
    user = {"discount": 0.8, "confidence": 0.7}
    coach = build_coach(population=user, perseveration=-4, weeks=4)
    log = tm.simulate(coach.world, user, people=1, episodes=20_000).log
    second_steps = log[log["step"] == 1].set_index("episode")
    endings = log.groupby("episode")["next_state"].last()
    first_actions = log[log["step"] == 0].set_index("episode")["action"]
    state, expected = "week=2,habit=0,pain=1", []
    for action in ("exercise", "skip"):
        coach.recommend(action, state=START, allowed=[])
        coach.update(action, action=action)
        outcomes = endings[first_actions == action] == "completed"
        expected.append(outcomes.mean())
        assert coach.recommend(action, state=state).unaided_chance == pytest.approx(
            outcomes[second_steps["state"] == state].mean(), abs=0.03
        )
    assert coach.decisions["score"].dropna().tolist() == pytest.approx(expected, abs=0.03)
