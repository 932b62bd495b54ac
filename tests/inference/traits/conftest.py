import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit

import traitmap as tm


@pytest.fixture(scope="session")
def trait_ranges():
    return {"discount": (0.4, 0.99), "confidence": (0.4, 0.99)}


@pytest.fixture(scope="session")
def ankle(ankle_file):
    return tm.load_world(ankle_file)


@pytest.fixture(scope="session")
def study(ankle, trait_ranges):
    return tm.simulate(ankle, trait_ranges, people=60, episodes=10, rationality=1, seed=1)


@pytest.fixture(scope="session")
def fitted(ankle, study):
    return tm.fit(ankle, study.log)


@pytest.fixture(scope="session")
def answers():
    """Simulated hyperbolic discounters in hBayesDM's layout, with each one's true impatience."""
    rng = np.random.default_rng(0)
    person = np.repeat(np.arange(30), 60)
    impatience = np.exp(rng.normal(-4, 1.2, 30))[person]
    delay = rng.choice([3.5, 14, 45, 120, 400], len(person))
    sooner = rng.integers(5, 96, len(person))
    waits = expit(2 * (logit(1 / (1 + impatience * delay)) - logit(sooner / 100)))
    return pd.DataFrame(
        {
            "subjID": person + 1,
            "delay_later": delay,
            "amount_later": 100,
            "delay_sooner": 0,
            "amount_sooner": sooner,
            "choice": (rng.random(len(person)) < waits).astype(int),
            "truth": impatience,
        }
    )


@pytest.fixture(scope="session")
def true_users():
    """Simulated people whose discount falls by 0.006 per year of age, and rises 0.1 with a plan."""
    rng, size = np.random.default_rng(0), 300
    age, is_premium = rng.uniform(25, 65, size), rng.random(size) < 0.4
    discount = 0.66 - 0.006 * (age - 45) + 0.1 * is_premium + rng.normal(0, 0.04, size)
    plan, person = np.where(is_premium, "premium", "basic"), [f"u{i:03}" for i in range(size)]
    return pd.DataFrame({"person": person, "age": age, "plan": plan, "discount": discount})


@pytest.fixture(scope="session")
def users(true_users):
    """Their covariates, with some missing, and without the last ten people."""
    table = true_users.drop(columns="discount")[:-10].copy()
    table.loc[::9, "age"], table.loc[::11, "plan"] = np.nan, None
    return table


@pytest.fixture(scope="session")
def cohort(ankle, true_users):
    people = true_users[["person", "discount"]]
    return tm.simulate(ankle, people, people=len(people), episodes=4, rationality=1)


@pytest.fixture(scope="session")
def regressed(ankle, cohort, users):
    settings = {"rationality": 1, "lapse": 0, "perseveration": 0}
    return tm.fit(
        ankle, cohort, traits="discount", people_table=users, covariates="age,plan", **settings
    )
