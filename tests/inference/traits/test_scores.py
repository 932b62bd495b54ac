import numpy as np
import pandas as pd
import pytest

import traitmap as tm

KNOWN = {"rationality": 1, "lapse": 0, "perseveration": 0}


def test_a_held_out_person_is_scored_by_their_marginal_likelihood(ankle, study):
    fitted = tm.fit(ankle, study, hold_out="people:0.2", **KNOWN)
    held_out = fitted.behaviors.index.difference(fitted.person_losses.index)
    log = tm.logs.read_behavior_log(
        ankle.set(**KNOWN), study.log[study.log["person"].isin(held_out)]
    )
    likelihoods = np.exp(
        fitted.model.agent.compute_log_likelihood(log, fitted.model.build_prior().draws)
    )
    assert len(held_out) == 12 and fitted.decisions == len(study.log) - len(log)
    expected = -np.log(likelihoods.mean(axis=1)).sum() / len(log)
    assert fitted.models["held_out_log_loss"][0] == pytest.approx(expected, abs=0.004)


def test_the_last_choices_do_not_change_the_posterior(ankle, study):
    by_person = study.log.groupby("person", observed=True)
    is_fitted = by_person.cumcount() < 4 * by_person["step"].transform("size") // 5
    fits = [
        tm.fit(ankle, log, traits="discount", hold_out=hold_out, **KNOWN)
        for log, hold_out in [(study.log, "last:0.2"), (study.log[is_fitted], None)]
    ]
    pd.testing.assert_frame_equal(fits[0].people, fits[1].people, atol=1e-3)
    assert fits[0].to_dict()["baselines"] != fits[1].to_dict()["baselines"]


def test_a_model_that_ignores_habits_loses_to_a_baseline(ankle):
    study = tm.simulate(ankle, people=60, episodes=6, rationality=0.2, perseveration=3)
    fitted = tm.fit(ankle, study, traits="discount", **KNOWN)
    assert "worse_than_baseline" in [warning.code for warning in fitted.warnings]
