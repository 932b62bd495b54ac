import pandas as pd
import pytest

import traitmap as tm
from traitmap.simulators import FunctionSimulator, sample
from traitmap.surrogates import evaluate, predict, train

ACTIONS = ["<b>x</b>", "$5 or $10"]
USERS = FunctionSimulator(
    lambda rng: {"<i>motivation</i>": rng.random(), "level": rng.integers(3)},
    lambda user, rng: [("=1+1", rng.choice(ACTIONS))] * 2,
    actions=ACTIONS,
    episodes=2,
)


@pytest.fixture(scope="module")
def model():
    return train(USERS, users=20, updates=10, width=16, layers=1)


def test_the_figures_show_the_result_values(model):
    losses = [validation.log_loss for validation in model.metadata.validations]
    assert list(tm.plot(model).axes[0].lines[0].get_ydata()) == losses
    evaluation = evaluate(USERS, model, users=10)
    plotted = tm.plot(evaluation, published={0: 0.8}).axes[1].lines[0].get_ydata()
    assert list(plotted) == list(evaluation.scores["log_loss"]["default"])


def test_reports_keep_names_as_text(model, tmp_path):
    log = sample(USERS, 2).log
    log.loc[7, "action"] = None
    prediction = predict(model, log)
    html = tm.views.write_folder(prediction, tmp_path).read_text()
    assert "&lt;b&gt;x" in html
    assert "<b>x" not in html
    assert len(pd.read_csv(tmp_path / "steps.csv")) == 8
    assert (
        "&lt;i&gt;motivation"
        in tm.report(prediction.posteriors["0"], tmp_path / "p.html").read_text()
    )
