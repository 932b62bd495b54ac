import numpy as np
import pandas as pd
import pytest

import traitmap as tm
from traitmap.coaching import DEFAULT_MENU, Intervention, compare_strategies
from traitmap.coaching.simulation.behaviors import classify_rollouts
from traitmap.coaching.simulation.cohort import Cohort
from traitmap.results import ResultWarning
from traitmap.solvers.solver import Solver

MENU = (
    "name,shifts,mean,spread,cost\n=1+1,burden,0.5,0.1,0.1\n<b>$5 or $10</b>,discount,0.3,0,0.2\n"
)

# A coach with few draws is built quickly.
SMALL_PRIOR = {"population": tm.Population.of(16, discount=(0.4, 0.99), confidence=(0.4, 0.99))}


@pytest.mark.parametrize(
    "world, to, people, minimum, limit",
    [("chain", "exercise", 500, 0.75, 0.769), ("wall", "around", 2000, 0.72, 0.735)],
)
def test_coach_approaches_the_bayes_optimal_limit(cli, world, to, people, minimum, limit):
    output = cli("coach", world, "--to", to, "--explore", 0, "--people", people, "--json")
    ratios = output["share_of_oracle_gain"]
    assert minimum <= ratios["coach"] <= limit + 0.015
    assert (ratios["oracle"], ratios["nothing"]) == (pytest.approx(1), 0)
    assert len(ratios) == 22
    fixed = max(ratio for name, ratio in ratios.items() if name.startswith("always"))
    assert 1 - ratios["coach"] <= (1 - fixed) / 2
    assert ratios["coach"] > ratios[output["best_rival"]] - 0.01
    assert ratios[output["best_rule"]] > fixed


def test_expected_scores_match_plain_simulation():
    options = {"people": 300, "episodes": 3, "effect_scale": 0.5, "explore": 0}
    result = compare_strategies("wall", "around", rationality=np.inf, **options)
    rng = np.random.default_rng(0)
    for item in DEFAULT_MENU:
        users = {name: values.to_numpy() for name, values in result.people.items()}
        shifts = 0.5 * rng.normal(item.mean, item.spread, (100, 300))
        users[item.shifts] = np.clip(users[item.shifts] + shifts, 0.01, 0.99)
        score = np.mean(tm.solve("wall", **users).behavior == "around") - item.cost
        assert result.strategies["score"][f"always {item.name}"] == pytest.approx(score, abs=0.007)
    realized = result.coach.decisions["score"].mean()
    assert result.strategies["score"]["coach"] == pytest.approx(realized, abs=0.03)


def test_the_seed_fixes_the_result():
    options = {"people": 30, "episodes": 3, "drift": 0.05, "menu": DEFAULT_MENU[2:4], **SMALL_PRIOR}
    first, repeated, other = (
        compare_strategies("chain", "exercise", seed=seed, **options).scores for seed in (1, 1, 2)
    )
    assert first.equals(repeated) and not first.equals(other)


def test_noisy_users_succeed_as_often_as_in_simulated_logs():
    user = {"discount": 0.7, "confidence": 0.7, "rationality": 2}
    options = {"people": 100, "episodes": 2, "menu": DEFAULT_MENU[2:3], **SMALL_PRIOR}
    result = compare_strategies("chain", "exercise", users=user, **options)
    finished = tm.simulate("chain", people=4000, episodes=1, **user).endings["4"]
    assert 0.1 < finished < 0.9
    assert result.strategies["success"]["nothing"] == pytest.approx(finished, abs=0.03)


@pytest.mark.parametrize("classifier", [None, lambda path: str(len(path.actions) % 3)])
def test_batch_classification_matches_single_paths(classifier):
    world = tm.load_world("wall", rationality=0.05)
    world = world.with_behaviors(classifier) if classifier else world
    cohort = Cohort(world, [], tm.Population.of(200, discount=(0.4, 0.99)))
    rollouts = cohort.simulate_episodes(cohort.parameter_values, np.random.default_rng(0), 2)
    codes, names = classify_rollouts(world, rollouts)
    episodes = np.split(rollouts.state_action, np.flatnonzero(rollouts.step == 0)[1:])
    assert [names[code] for code in codes] == [
        world.classify_path(world.build_path(e)) for e in episodes
    ]


def test_summary_reports_a_zero_oracle_gain():
    result = compare_strategies("chain", "exercise", people=100, effect_scale=0, **SMALL_PRIOR)
    assert np.isnan(result.share_of_oracle_gain["coach"])
    assert (result.coach.effects.query("given == 0.3")["high"] >= 0).all()
    assert "the oracle gains nothing" in result.summary()
    assert "no strategy beats offering nothing" in result.summary()
    assert tm.plot(result).axes[0].get_title("left") == "Gain over no intervention"


def test_custom_strategy_is_compared():
    rivals = {"constant": lambda offers, successes, rng: 3}
    options = {"people": 20, "rationality": np.inf, **SMALL_PRIOR}
    result = compare_strategies("chain", "exercise", rivals=rivals, **options)
    assert result.scores.loc["constant"].equals(result.scores.loc["always discount +0.3"])
    for invalid in ({"coach": rivals["constant"]}, {"negative": lambda *_: -1}):
        with pytest.raises(tm.InputError, match="rival"):
            compare_strategies("chain", "exercise", rivals=invalid, **options)


def test_the_command_reads_a_menu_and_writes_a_report(cli, tmp_path):
    (tmp_path / "menu.csv").write_text(MENU)
    options = ["--menu", tmp_path / "menu.csv", "--people", 40, "--set", "confidence=0.6"]
    output = cli("coach", "chain", "--to", "exercise", *options, "--out", tmp_path / "out")
    assert "40 simulated users" in output and "confidence 0.6," in output
    assert "10% of their decisions" in output
    assert "always =1+1" in (tmp_path / "out" / "strategies.csv").read_text()
    assert "<b>$5" not in (tmp_path / "out" / "report.html").read_text()
    assert len(pd.read_csv(tmp_path / "out" / "decisions.csv")) == 200
    assert {"burden_shift", "discount_shift"} < set(pd.read_csv(tmp_path / "out" / "log.csv"))


def test_command_reports_invalid_arguments(cli, tmp_path):
    assert "Did you mean 'exercise'" in cli("coach", "chain", "--to", "exercize", status=2)
    assert "people" in cli("coach", "chain", "--to", "exercise", "--people", 10**9, status=2)
    (tmp_path / "menu.csv").write_text(MENU.replace("0.3,0,", ",0,"))
    options = ["--to", "exercise", "--menu", tmp_path / "menu.csv"]
    assert "row 3, column 'mean'" in cli("coach", "chain", *options, status=2)


def test_logs_round_trip_through_fit_and_trial(tmp_path):
    """A coach's logs go to `fit` and to `trial`, and the fit is the prior of the next coach."""
    menu = [Intervention(name="boost", shifts="discount", mean=0.3, spread=0.02, cost=0.2)]
    options = {"menu": menu, "confidence": 0.8}
    users = {"discount": (0.2, 0.7)}
    study = compare_strategies(
        "chain", "exercise", population=users, people=200, episodes=6, explore=0.5, **options
    )
    study.coach.write_logs(tmp_path)

    fit = tm.fit("chain", tmp_path / "log.csv", traits=["discount"], confidence=0.8)
    fitted = pd.Series({name: x["discount"]["mean"] for name, x in fit.to_dict()["people"].items()})
    errors = fitted - study.people["discount"]
    assert abs(errors.mean()) < 0.04 and fitted.corr(study.people["discount"]) > 0.8

    trial = tm.trial(tmp_path / "study.toml").to_dict()
    assert trial["features"] == ["unaided_chance"]
    assert trial["gain"]["vs_random"]["low"] > 0

    decision = tm.Coach("chain", "exercise", population=fit, **options).recommend("new")
    unaided = study.strategies["success"]["nothing"]
    assert decision.unaided_chance == pytest.approx(unaided, abs=0.08)


def test_formatting_and_saving_never_solve(monkeypatch, tmp_path):
    world = tm.load_world("chain").with_behaviors(lambda path: path.actions[0])
    result = compare_strategies(world, "exercise", people=10, episodes=2, rationality=np.inf)
    monkeypatch.setattr(Solver, "solve", lambda *_: pytest.fail("The solver was called."))
    assert "10 simulated users" in repr(result) and result.to_dict()["people"] == 10
    assert "Episodes: 20" in repr(result.coach)
    result.coach.save(tmp_path / "coach.json")


def test_population_warnings_appear_in_every_output(tmp_path):
    warning = ResultWarning("not_converged", "The fit has not converged.", {"r_hat": 1.3})
    draws = {"discount": np.linspace(0.3, 0.9, 2000)}  # More than the prior keeps.
    population = tm.Population(draws, warnings=[warning])
    result = compare_strategies(
        "chain", "exercise", population=population, people=10, episodes=1, rationality=np.inf
    )
    result.coach.save(tmp_path / "coach.json")
    loaded = tm.Coach.load(tmp_path / "coach.json", "chain")
    assert result.to_dict()["warnings"] == [warning.to_dict()]
    assert loaded.posterior("p01").warnings == (warning,)
    for text in (result.summary(), repr(loaded)):
        assert text.startswith(f"Warning: {warning.message}")


def test_population_table_notes_appear_in_summaries(tmp_path):
    path = tmp_path / "people.csv"
    path.write_text("discount,city\n0.3,Oslo\n0.9,Lima\n")
    result = compare_strategies("chain", "exercise", population=path, people=4, episodes=1)
    assert result.summary().count("city") == repr(result.coach).count("city") == 1
    path.write_text("discount,Burden\n0.3,high\n0.9,low\n")
    with pytest.raises(tm.InputError, match=r"(?i)burden"):
        tm.Coach("chain", "exercise", population=path)


@pytest.mark.parametrize(
    "changes",
    [
        {"users": {"discount": (0.4, 0.99), "confidence": (0.4, 0.99), "rationality": 3}},
        {"drift": 0.05},
        {"learning": 0.03},
        {"disengagement": 0.03, "wear_off": 0.3},
        {"effect_scale": 0},
        {"effect_scale": -1},
    ],
)
def test_the_coach_is_not_clearly_below_the_best_rule(changes):
    noise = {} if "users" in changes else {"rationality": np.inf}
    options = {"people": 120, "episodes": 4, "batch_size": 10, "menu": DEFAULT_MENU[2:4]}
    result = compare_strategies("chain", "exercise", **options, **changes, **noise)
    rule = result.strategies.loc[result.best_rule]
    assert result.strategies["score"]["coach"] > rule["score"] - 3 * rule["lead_error"]


def test_baselines_explore_and_effects_wear_off():
    options = {"people": 200, "menu": DEFAULT_MENU[2:3], "rationality": np.inf, "explore": 0.4}
    result = compare_strategies("chain", "exercise", wear_off=1, **options)
    costs, scores = result.strategies["cost"], result.scores
    assert costs["nothing"] == 0 and costs["nothing, exploring"] == pytest.approx(0.04, abs=0.01)
    gains = scores.loc["always discount +0.3"] - scores.loc["nothing"]
    assert gains[1] > 0 and gains[5] == pytest.approx(-0.16, abs=0.02)
