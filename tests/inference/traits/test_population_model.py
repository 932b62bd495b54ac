import dataclasses

import numpy as np
import pytest

import traitmap as tm
from traitmap.solvers.solver import Solver


def test_a_log_scored_by_the_model_matches_that_persons_estimates(study, fitted):
    for person in ("p03", "p07"):
        posterior = fitted.model.compute_posterior(study.log[study.log["person"] == person])
        means = [posterior.weights @ posterior.draws[trait] for trait in fitted.traits]
        assert means == pytest.approx(fitted.people.loc[person, "mean"].to_numpy(), abs=0.03)
    with pytest.raises(tm.InputError, match="Give one"):
        fitted.model.compute_posterior(study.log)
    with pytest.raises(tm.InputError, match="Unknown group"):
        fitted.model.sample_people(np.random.default_rng(0), "control")


def test_a_fitted_lapse_rate_is_simulated(ankle, tmp_path):
    def compute_action_rates(log):
        return log["action"][log["step"] == 0].value_counts(normalize=True, sort=False).to_numpy()

    study = tm.simulate(ankle, {"discount": (0.9, 0.99)}, people=150, lapse=0.4)
    fitted = tm.fit(ankle, study, traits="discount", rationality=np.inf)
    assert fitted.population.draws["lapse"].mean() == pytest.approx(0.4, abs=0.05)
    fitted.save(tmp_path / "fit.nc")
    replicate = tm.simulate(ankle, tmp_path / "fit.nc", people=1000).log
    assert compute_action_rates(replicate) == pytest.approx(
        compute_action_rates(study.log), abs=0.05
    )


def test_the_title_of_a_fit_does_not_change_its_population(fitted, tmp_path):
    dataclasses.replace(fitted, task="Money now or later").save(tmp_path / "fit.nc")
    assert set(tm.Fit.load(tmp_path / "fit.nc").population.draws) == set(fitted.population.draws)


def test_printing_and_saving_results_never_solves(ankle, fitted, monkeypatch, tmp_path):
    design = tm.design(ankle, vary={"burden": [1, 2]}, population=fitted, episodes=1)
    monkeypatch.setattr(Solver, "solve", lambda *_: pytest.fail("A result called the solver."))
    for result in (fitted, design):
        assert ankle.name in repr(result) and "warnings" in result.to_dict()
    fitted.save(tmp_path / "fit.nc")
