import numpy as np
import pandas as pd
import pytest
from scipy import stats

import traitmap as tm
from traitmap.inference.traits import PopulationModel
from traitmap.inference.traits.hierarchy.choice_data import Block
from traitmap.inference.traits.hierarchy.covariates import fit_covariate_model
from traitmap.inference.traits.hierarchy.model import Hierarchy
from traitmap.inference.traits.hierarchy.quadrature import create_quadrature
from traitmap.inference.traits.hierarchy.weights import ScaledBlock, build_weights
from traitmap.parameters import Prior


def test_effects_on_the_traits_own_scale_are_recovered(cohort, regressed):
    rows = regressed.coefficients.set_index("covariate")
    assert list(rows.index) == ["age", "plan=premium"] and rows["reference"].iloc[1] == "basic"
    errors = (rows["estimate"] - [-0.006, 0.1]).abs() / (rows["high"] - rows["low"])
    assert (errors < 0.75).all() and rows["high"]["age"] < 0 < rows["low"]["plan=premium"]
    estimates, truth = regressed.people.xs("discount", level="trait"), cohort.people["discount"]
    assert len(estimates) == len(truth) and regressed.converged
    assert 0.85 < truth.between(estimates["low"].values, estimates["high"].values).mean() < 0.96
    assert "plan=premium against basic" in regressed.summary()


def test_covariates_inform_the_prior_of_a_new_person(regressed):
    young, old, unknown = (
        regressed.model.build_prior({"age": age}).draws["discount"] for age in (35, 55, None)
    )
    assert young.mean() - old.mean() == pytest.approx(0.12, abs=0.04)
    assert unknown.std() > max(young.std(), old.std())
    weights = np.exp(regressed.model.compute_log_weights({"discount": unknown}, {"age": 55}))
    assert np.average(unknown, weights=weights) == pytest.approx(old.mean(), abs=0.01)
    for covariates in ({"height": 1}, {"plan": "gold"}, {"age": "old"}):
        with pytest.raises(tm.InputError):
            regressed.model.build_prior(covariates)


def test_the_model_survives_saving_and_json(regressed, tmp_path):
    regressed.save(tmp_path / "fit.nc")
    loaded = tm.Fit.load(tmp_path / "fit.nc")
    assert loaded.to_dict() == regressed.to_dict() and loaded.summary() == regressed.summary()
    expected = regressed.model.build_prior({"plan": "basic"}).draws["discount"]
    for model in (loaded.model, PopulationModel.from_dict(regressed.model.to_dict())):
        assert model.build_prior({"plan": "basic"}).draws["discount"] == pytest.approx(expected)


def test_missing_values_take_their_conditional_distribution():
    values = np.random.default_rng(0).multivariate_normal([5, 0], [[4, 1.6], [1.6, 1]], 4000)
    is_missing = values[:, 1] > 0.5
    table = pd.DataFrame({"a": np.where(is_missing, np.nan, values[:, 0]), "b": values[:, 1]})
    model, design = fit_covariate_model(table, pd.Categorical([""] * len(table)), None)
    imputed = design.values[is_missing, 0] * model.scale[0] + model.center[0]
    assert imputed == pytest.approx(5 + 1.6 * values[is_missing, 1], abs=0.15)
    variance = design.missing_covariances[design.stratum[is_missing], 0, 0] * model.scale[0] ** 2
    assert variance == pytest.approx(4 - 1.6**2, abs=0.15)


def test_each_persons_weights_and_gradients_match_the_normal_density():
    rng = np.random.default_rng(0)
    _, design = fit_covariate_model(
        pd.DataFrame({"a": [1.0, 2, 4]}), pd.Categorical([""] * 3), None
    )
    hierarchy, points = (
        Hierarchy(dict.fromkeys("xy", Prior(0)), {}, 1, 1),
        create_quadrature(2, rng),
    )
    draw = rng.normal(0, 0.3, len(hierarchy.prior_moments[0]))
    block, likelihoods = Block(np.arange(3), design, None), rng.random((3, len(points)), np.float32)

    def compute_log_marginals(draw):
        means = draw[:2] + design.values * draw[2:4]
        covariance = hierarchy.compute_covariances(draw[None])[0]
        densities = [
            stats.multivariate_normal(mean, covariance).pdf(points.scores) for mean in means
        ]
        return np.log(np.average(likelihoods, 1, densities * np.exp(points.log_volume)))

    weights = build_weights(hierarchy, points, draw[None])
    marginals = weights.compute_marginals(ScaledBlock(block, likelihoods, 0))
    assert np.log(marginals[:, 0]) == pytest.approx(compute_log_marginals(draw), abs=1e-4)
    steps = 1e-5 * np.eye(len(draw))
    slopes = [(compute_log_marginals(draw + h) - compute_log_marginals(draw)) / 1e-5 for h in steps]
    assert (
        pytest.approx(np.array(slopes), abs=1e-3)
        == weights.compute_gradients(ScaledBlock(block, likelihoods, 0))[1].T
    )


@pytest.mark.parametrize(
    ("covariates", "message"),
    [("", "Name the columns"), ("site", "same value"), ("note", "merge levels"), ("aeg", "aeg")],
)
def test_unusable_covariates_are_rejected(ankle, cohort, users, covariates, message):
    table = users.assign(site="a", note="note " + users["person"])
    with pytest.raises(tm.InputError, match=message):
        tm.fit(ankle, cohort, people_table=table, covariates=covariates)
