"""Draw the figures of docs/fit.md, docs/design.md and docs/predict.md, from simulated people.

Usage: python benchmarks/fit_figures.py
"""

from pathlib import Path

import traitmap as tm
from traitmap.views import save_figure
from traitmap.views.outcome_predictions import draw_calibration
from traitmap.views.style import use_style
from traitmap.views.traits import draw_coefficients, draw_joint

ROOT = Path(__file__).parent.parent
ANKLE, IMAGES = ROOT / "examples" / "ankle-rehab.toml", ROOT / "docs" / "images"
PEOPLE = {"discount": (0.4, 0.99), "confidence": (0.4, 0.99)}

study = tm.simulate(ANKLE, PEOPLE, people=60, episodes=10, rationality=1)
tm.plot(tm.fit(ANKLE, study), IMAGES / "fit-people.png")

study = tm.simulate("wall", PEOPLE, people=50, episodes=20, rationality=0.3)
with use_style():
    save_figure(draw_joint(tm.fit("wall", study), list(PEOPLE)), IMAGES / "fit-joint.png")

vary = {"burden": [0.25, 1, 4], "recovery": [5, 20, 80]}
plan = tm.design(ANKLE, vary=vary, precision=0.07, episodes=20, rationality=1)
tm.plot(plan, IMAGES / "design-errors.png")

export = ROOT / "examples" / "app-export"
imported, users = tm.import_events(export / "mapping.toml"), export / "users.csv"
fit = tm.fit(imported.world, imported, people_table=users, covariates="age,plan")
with use_style():
    save_figure(draw_coefficients(fit), IMAGES / "fit-coefficients.png")
prediction = fit.predict_outcomes(imported, people_table=users, steps=4, backtest=3)
with use_style():
    save_figure(draw_calibration(prediction.backtest), IMAGES / "predict-calibration.png")
