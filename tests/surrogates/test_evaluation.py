import numpy as np
import pytest
import torch
from scipy import stats

import traitmap as tm
from traitmap.surrogates import evaluate, predict, train


def test_evaluation_agrees_with_the_exact_log_loss(coins, coin_model):
    evaluation = evaluate(coins, coin_model, users=1000)
    # Under Laplace's rule, k heads in n tosses have the probability 1 / ((n + 1) C(n, k)).
    exact = np.mean([-stats.binom.logpmf(k, 12, 0.5) for k in range(13)])
    exact = (np.log(13) + 12 * np.log(2) - exact) / 12
    actual = evaluation.overall.loc["default"]
    assert actual["log_loss"] == pytest.approx(exact, abs=3 * actual["log_loss_error"])
    by_user = evaluation.steps.query("model == 'default'").groupby("person")["log_loss"].mean()
    assert actual["log_loss_error"] == pytest.approx(by_user.sem())
    # Over all users, heads and tails are equally likely.
    assert evaluation.overall.loc["population", "log_loss"] == pytest.approx(np.log(2), abs=0.01)


def test_excluded_rows_of_a_population_are_counted(tmp_path, tiny_options):
    (path := tmp_path / "people.csv").write_text("person,discount\na,0.5\n,\nb,0.9\n")
    users = tm.simulators.WorldUsers("wall", path)
    model = train(users, **tiny_options)
    evaluation = evaluate(users, model, users=5)
    assert model.to_dict()["population_table"]["excluded_rows"] == {"blank": 1}
    assert evaluation.to_dict()["excluded_rows"] == {"blank": 1}
    assert all("1 blank" in result.summary() for result in (model, evaluation))


def test_printing_a_result_runs_no_solver_and_no_network(monkeypatch, tiny_options):
    model = train("wall", **tiny_options)
    prediction = predict(model, tm.simulate("wall", people=2).log)
    results = [model, evaluate("wall", model, users=5), prediction, *prediction.posteriors.values()]
    monkeypatch.setattr("traitmap.solvers.solver.Solver.solve", pytest.fail)
    monkeypatch.setattr(torch.nn.Module, "__call__", pytest.fail)
    for result in results:
        assert repr(result) == result.summary()
        assert result.to_dict()
