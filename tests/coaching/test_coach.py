import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import traitmap as tm
from traitmap.coaching import Intervention
from traitmap.coaching.constants import BEHAVIOR_LAPSE, EFFECT_MULTIPLES
from traitmap.worlds import Outcome, world_from_transitions

SAVED_PATH = Path(__file__).parent.parent / "saved" / "coach-v1.json"
BOOST = Intervention(name="boost", shifts="discount", mean=0.2, spread=0.05, cost=0.2)

# A user waits exactly if their discount is above 0.7.
WAITING_WORLD = world_from_transitions(
    [
        ("start", "grab", [Outcome("grabbed", 1, 0.7)]),
        ("start", "wait", [Outcome("later", 1, 0)]),
        ("later", "collect", [Outcome("waited", 1, "prize")]),
    ],
    start="start",
    terminal=["grabbed", "waited"],
    parameters={"prize": 1.0},
)


def create_coach(**options):
    defaults = {"population": {"discount": (0.4, 0.9)}, "menu": [BOOST], "explore": 0}
    return tm.Coach(WAITING_WORLD, "waited", **defaults | options)


def simulate_coaching(coach, people, episodes, effect=0.2, seed=0):
    rng = np.random.default_rng(seed)
    offers = []
    for person, discount in enumerate(rng.uniform(0.4, 0.9, people)):
        for _ in range(episodes):
            offers.append(coach.recommend(person))
            shift = rng.normal(effect, min(abs(effect) / 4, 0.05)) * (
                offers[-1].intervention == "boost"
            )
            coach.update(person, "waited" if discount + shift > 0.7 else "grabbed")
    return offers


def test_first_decision_follows_from_the_prior():
    offer = create_coach(episodes=1, rationality=np.inf).recommend("ada")
    assert (offer.intervention, offer.probability) == ("boost", 1)
    assert offer.unaided_chance == pytest.approx(0.4, abs=0.003)
    assert offer.chance == pytest.approx(0.75, abs=0.03)
    assert "40% unaided" in offer.reason and "costs 0.2" in offer.reason


def test_lookahead_values_information():
    coach = create_coach(episodes=10)
    offer = coach.recommend("ada")
    assert offer.intervention == "nothing" and "reveal" in offer.reason
    coach.update("ada", "grabbed")
    assert coach.recommend("ada").intervention == "boost"
    coach.recommend("bo")
    coach.update("bo", "waited")
    assert coach.recommend("bo").intervention == "nothing"


def test_the_posterior_matches_its_closed_form():
    coach = create_coach(episodes=10, rationality=np.inf)
    effects = coach._model.users.graph.compute_effect_probabilities()[1]
    for behavior in ("grabbed", "waited", "grabbed"):
        coach.recommend("ada")
        coach.update("ada", behavior)
    assert list(coach.decisions["intervention"]) == ["nothing", "boost", "boost"]
    posterior = coach.posterior("ada")
    discount = posterior.draws["discount"]
    deviations = 0.05 * abs(EFFECT_MULTIPLES[:, None]).clip(1e-9, 1)
    waits = stats.norm.sf(0.7, discount + 0.2 * EFFECT_MULTIPLES[:, None], deviations)
    waits, unaided = (
        (1 - BEHAVIOR_LAPSE) * x + BEHAVIOR_LAPSE / 3 for x in (waits, discount < 0.7)
    )
    expected = unaided * (effects @ (waits * (1 - BEHAVIOR_LAPSE / 3 - waits)))
    assert abs(posterior.weights - expected / expected.sum()).sum() < 0.05
    assert posterior.weights @ discount == pytest.approx(
        expected @ discount / expected.sum(), abs=1e-3
    )


@pytest.mark.parametrize("effect", [-0.2, 0, 0.1, 0.3])
def test_true_effects_are_learned_across_people(effect):
    coach = create_coach(explore=0.3)
    simulate_coaching(coach, 200, 4, effect)
    learned = coach.effects.loc["boost"]
    assert learned["estimate"] == pytest.approx(effect, abs=0.045)
    assert learned["high"] - learned["low"] < 0.15
    if effect <= 0:
        assert (coach.decisions.tail(200)["intervention"] == "boost").mean() < 0.25


def test_logged_probabilities_match_selection_frequencies():
    options = {"population": {"discount": [0.5, 0.7, 0.99]}, "rationality": np.inf}
    coach = tm.Coach("wall", "around", explore=0.45, **options)
    offers = pd.DataFrame([coach.recommend(person) for person in range(3000)])
    table = offers.groupby("intervention")["probability"].agg(["size", "max", "min"])
    assert len(table) == 9 and table["max"].equals(table["min"])
    assert table["max"].sum() == pytest.approx(1)
    assert stats.chisquare(table["size"], 3000 * table["max"]).pvalue > 0.001
    assert tm.Coach("wall", "around", **options).recommend("ada").probability < 1


def test_recommendation_is_pending_until_update():
    coach = create_coach(explore=1)
    assert len({coach.recommend(7) for _ in range(20)} | {coach.recommend("7")}) == 1
    coach.update(7)
    assert coach.decisions["score"].isna().all()
    np.testing.assert_allclose(coach.posterior(7).weights, coach.prior.weights)
    with pytest.raises(tm.InputError, match="Call recommend"):
        coach.update(7, "waited")


def test_impossible_observations_keep_the_posterior_valid():
    coach, rng = tm.Coach("chain", "exercise", explore=0.8), np.random.default_rng(0)
    observations = [
        {"behavior": "exercise"},
        {"behavior": "disengage"},
        {"behavior": "other"},
        {"steps": [("moon", "fly")]},
        {"steps": [(0, "exercise"), (3, "exercise")]},
        {"steps": [(0, "exercise"), (1, "disengage"), (0, "quit"), (4, "quit")]},
    ]
    for index in rng.integers(len(observations), size=300):
        assert 0 <= coach.recommend("ada").chance <= 1
        coach.update("ada", **observations[index])
    assert coach.posterior("ada").weights.sum() == pytest.approx(1)
    assert np.isfinite(coach.effects["estimate"]).all()
    assert coach.log.empty and "Episodes: 300, of which" in repr(coach)


def test_change_in_a_person_is_detected():
    coach = create_coach()
    for behavior in ["waited"] * 100 + ["grabbed"] * 12:
        coach.recommend("ada")
        coach.update("ada", behavior)
    assert set(coach.decisions["intervention"][1:100]) == {"nothing"}
    assert "boost" in set(coach.decisions["intervention"][100:])


def test_a_misspelled_behavior_is_refused_and_changes_nothing():
    coach = create_coach()
    offer = coach.recommend("ada")
    with pytest.raises(tm.InputError, match="Did you mean 'waited'"):
        coach.update("ada", "wated")
    with pytest.raises(tm.InputError, match="pairs"):
        coach.update("ada", steps=["start", "wait"])
    assert coach.recommend("ada") is offer


@pytest.mark.parametrize("name, to", [("wall", "around"), ("cliff", "safe"), ("chain", "exercise")])
def test_steps_reveal_the_behavior_despite_unintended_outcomes(name, to):
    coach = tm.Coach(name, to)
    simulated = tm.simulate(name, coach.prior, people=150, episodes=1, seed=1)
    for person, rows in simulated.log.groupby("person"):
        coach.recommend(person)
        coach.update(person, steps=zip(rows["state"], rows["action"], strict=True))
    truth = tm.solve(name, **simulated.people.drop(columns="person")).behavior
    inferred = coach.decisions["behavior"].str.split(" or ")
    assert (
        np.mean([expected in names for expected, names in zip(truth, inferred, strict=True)]) > 0.98
    )
    assert len(coach.log) == len(simulated.log)


def test_truncated_episode_lists_its_possible_behaviors(ankle_file):
    coach = tm.Coach(ankle_file, "steady")
    coach.recommend("ada")
    coach.update("ada", steps=[("injured", "exercise")])
    (row,) = coach.decisions.itertuples()
    assert row.behavior == "overtrains or steady" and np.isnan(row.score)


def test_shift_is_clipped_to_valid_probabilities():
    menu = [Intervention(name="trap", shifts="disengage_prob", mean=0.5, spread=0.2)]
    menu.append(Intervention(name="ease", shifts="burden", mean=1.5, cost=0.1))
    offer = tm.Coach("chain", "exercise", menu=menu, episodes=1, explore=0).recommend("ada")
    assert offer.intervention == "ease" and offer.chance > 0.9


@pytest.mark.parametrize("settings", [{}, {"rationality": np.inf}])
def test_loaded_coach_continues_identically(tmp_path, settings):
    coach = create_coach(explore=0.3, seed=4, prize=1.1, **settings)
    simulate_coaching(coach, 20, 3)
    coach.recommend("<b>x</b>")
    coach.save(tmp_path / "coach.json")
    loaded = tm.Coach.load(tmp_path / "coach.json", WAITING_WORLD)
    assert loaded.recommend("<b>x</b>") == coach.recommend("<b>x</b>")
    for instance in (coach, loaded):
        simulate_coaching(instance, 25, 2, seed=1)
    pd.testing.assert_frame_equal(loaded.decisions, coach.decisions)
    pd.testing.assert_frame_equal(loaded.effects, coach.effects)


def test_load_rejects_a_damaged_file_or_another_world(tmp_path):
    coach = tm.Coach.load(SAVED_PATH, "chain")
    assert list(coach.decisions["behavior"]) == ["disengage", "exercise"]
    assert len(coach.log) == 1 and coach.recommend("ada").intervention == "boost"
    for world in (tm.load_world("chain", horizon=9), tm.load_world("chain", burden=-2)):
        with pytest.raises(tm.InputError, match="same world"):
            tm.Coach.load(SAVED_PATH, world)
    state = json.loads(SAVED_PATH.read_text())
    corruptions = [{"version": 3}, {"people": 3}, {"menu": state["menu"][:1]}, {"weights": [1]}]
    for corruption in [*corruptions, {"explore": 7}, {"settings": {"bogus": 1}}]:
        (tmp_path / "bad.json").write_text(json.dumps(state | corruption))
        with pytest.raises(tm.InputError):
            tm.Coach.load(tmp_path / "bad.json", "chain")


@pytest.mark.parametrize(
    "options, message",
    [
        ({"explore": 1.5}, "0 to 1"),
        ({"episodes": 0}, "episodes"),
        ({"prize": 0.5}, "Nobody"),
        ({"population": {"discont": (0.1, 0.9)}}, "Did you mean 'discount'"),
        ({"agent": "q_learning"}, "Use a planner"),
        ({"menu": []}, "List 1 to 50"),
        ({"menu": [BOOST, BOOST]}, "is taken"),
        ({"menu": [Intervention(name="a", shifts="priz", mean=1)]}, "Did you mean 'prize'"),
        ({"menu": [Intervention(name="a", mean=1)]}, "shifts nothing"),
        ({"menu": [Intervention(name="a", shifts="discount", mean=10)]}, "-1 to 1"),
        ({"menu": [Intervention(name="a", shifts="prize", spread=-1)]}, "negative"),
        ({"menu": [Intervention(name="a", shifts="prize", mean=np.nan)]}, "must be numbers"),
    ],
)
def test_invalid_arguments_raise(options, message):
    with pytest.raises(tm.InputError, match=message):
        create_coach(**options)


@pytest.mark.parametrize(
    "world, to, step, expected",
    [
        ("chain", "exercise", (0.0, "Exercise"), ["0", "exercise"]),
        (
            "exercise",
            "adheres",
            ({"pain": 1, "week": 1, "habit": 0}, "skip"),
            ["week=1,habit=0,pain=1", "skip"],
        ),
    ],
    ids=["number", "variables"],
)
def test_steps_may_have_another_spelling(world, to, step, expected):
    coach = tm.Coach(world, to, population={"discount": [0.5, 0.99]}, menu=[BOOST])
    coach.recommend("ada")
    coach.update("ada", steps=[step])
    assert coach.log[["state", "action"]].to_numpy().tolist() == [expected]
