"""Biased agents against independently computed policies and the classic tellings."""

import numpy as np
import pytest

import traitmap as tm
from tests.inference.rewards.cases import REFERENCE, from_arrays
from traitmap.planning import log_policy

AGENTS = ["naive", "sophisticated", "committed"]
NOISY = REFERENCE["noisy_agents"]


@pytest.mark.parametrize("case", NOISY["cases"], ids=lambda c: f"{c['agent']}-{c['discount']}")
def test_noisy_policies(case):
    weights = case["discount"]
    actual = log_policy(
        from_arrays(NOISY["P"], NOISY["r"], horizon=NOISY["H"], agent=case["agent"]),
        rationality=NOISY["alpha"],
        discount=weights.get("delta", 1),
        present_bias=weights.get("beta", 1),
        impatience=weights.get("k", 0),
    )
    assert np.exp(actual).ravel() == pytest.approx(np.ravel(case["policy"]), abs=1e-12)


@pytest.mark.parametrize("agent", [*AGENTS, "time_consistent"])
@pytest.mark.parametrize("case", REFERENCE["cinema"], ids=lambda case: case["name"])
def test_cinema(case, agent):
    user = {"agent": agent} if agent in AGENTS else {"present_bias": 1}
    plan = tm.solve("cinema", one_ticket=case["name"] == "immediate_rewards", **user)
    assert plan.behavior == f"week_{case['week_done'][agent]}"


@pytest.mark.parametrize(
    ("agent", "behavior"),
    [
        ("naive", "donut"),
        ("sophisticated", "veg_long_road"),
        ("committed", "veg_short_road"),
        ("undiscounted", "veg_short_road"),
    ],
)
def test_restaurant(agent, behavior):
    plan = tm.solve("restaurant", **({"agent": agent} if agent in AGENTS else {"impatience": 0}))
    assert list(plan.path.states) == list(dict.fromkeys(REFERENCE["restaurant"]["routes"][agent]))
    assert plan.behavior == behavior


@pytest.mark.parametrize("agent", AGENTS)
def test_procrastination_in_one_batch(agent):
    cases = REFERENCE["procrastination"]["day_of_work_from_0_null_is_never"]
    plan = tm.solve("procrastination", agent=agent, impatience=[case["k"] for case in cases])
    days = [case[agent] for case in cases]
    assert list(plan.behavior) == ["never" if day is None else f"day_{day + 1}" for day in days]
