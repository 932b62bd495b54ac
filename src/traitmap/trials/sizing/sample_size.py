"""The number of people that a planned trial needs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import betaincinv, expit, logit

from traitmap import parallel
from traitmap.errors import InputError, format_unknown_name
from traitmap.parameters import validate_count
from traitmap.results import ResultWarning
from traitmap.trials.analysis import evaluate_model
from traitmap.trials.arrays import Floats, Mask, add_intercept
from traitmap.trials.constants import INTERVAL_QUANTILE
from traitmap.trials.data.log_reader import read_log
from traitmap.trials.evaluation.held_out_gain import Interval, is_tailoring_significant
from traitmap.trials.regression import fit_logit
from traitmap.trials.simulation import NOISE_STANDARD_DEVIATION, simulate_trial
from traitmap.trials.sizing.design import (
    Design,
    Profile,
    format_profile,
    interpolate_profile,
    validate_probabilities,
)
from traitmap.trials.sizing.result import Power
from traitmap.trials.study import MAX_ACTION_COUNT, MAX_FEATURE_COUNT

_MIN_ENROLLMENT = 10
_MAX_SIMULATED_VISITS = 400_000
_PILOT_RUN_COUNT = 8
_BOOTSTRAP_COUNT = 200
_LOG_SIZE_SCALE = 5  # Scales the predictor, so that the logit's ridge penalty hardly binds.
_MIN_SLOPE = 0.1  # Power cannot fall with the sample size, whatever a resample suggests.
_POWER_TOLERANCE = 0.01

_Task = Callable[..., bool]  # Simulates and tests a trial, given its size and a generator.


@dataclass(frozen=True)
class PowerCurve:
    """A logistic regression of a trial's success on the logarithm of its size."""

    reference_size: float
    intercept: float
    slope: float

    @classmethod
    def fit(cls, sizes: Floats, is_significant: Mask, reference_size: float) -> "PowerCurve":
        design = add_intercept(_LOG_SIZE_SCALE * np.log(sizes / reference_size))
        coefficients = fit_logit(design, 1 * is_significant, np.ones((1, 2), bool))
        intercept, slope = coefficients[:, 1] - coefficients[:, 0]
        return cls(reference_size, intercept, _LOG_SIZE_SCALE * max(slope, _MIN_SLOPE))

    def predict_power(self, people: Any) -> Floats:
        return expit(self.intercept + self.slope * np.log(people / self.reference_size))

    def solve_size(self, target: float) -> float:
        size = self.reference_size * np.exp((logit(target) - self.intercept) / self.slope)
        return max(size, _MIN_ENROLLMENT)


def power(
    *,
    effect: Profile | None = None,
    relative_risk: Profile | None = None,
    base_rate: Profile | None = None,
    interaction: float | None = None,
    visits: int = 5,
    reported: str = "next",
    actions: int = 2,
    probabilities: Sequence[float] | None = None,
    availability: Profile = 1.0,
    features: int = 11,
    dropout: float = 0.0,
    target: float = 0.8,
    runs: int = 80,
    check_runs: int = 0,
    seed: int = 0,
) -> Power:
    """Say how many people a planned trial needs.

    `effect`, `relative_risk`, `base_rate` and `availability` may change over time. Give their
    values at equal intervals from the first decision to the last, and they are interpolated.

    Args:
        effect: To detect this proximal effect of one action against the control, in standard
            deviations of the outcome. The answer is a formula, for a two-sided test at 5%.
        relative_risk: To detect this ratio of a binary outcome's probabilities instead.
        base_rate: The probability of that outcome under the control.
        interaction: To show that tailoring helps, if each of two features changes an action's
            effect by this much, in standard deviations. The answer comes from simulated trials.
        visits: The number of visits planned for each person.
        reported: "next" if an outcome is reported at the following visit, so that the last visit
            has no decision, or "same".
        actions: The number of actions, including the control.
        probabilities: Each action's probability, the control's first, in place of `actions`. The
            answer is for the least likely of the others.
        availability: The probability that a person can be randomized at a visit.
        features: The number of candidate features.
        dropout: The probability of not returning after a visit.
        target: The target power.
        runs: The number of trials to simulate for an interaction.
        check_runs: The number of trials of the recommended size to simulate, to check its power.
        seed: The seed of the simulations.

    Returns:
        The number of people to enroll, and the power curve.

    Raises:
        InputError: If not exactly one of `effect`, `relative_risk` and `interaction` is given, a
            value is out of range, or the trial would be too large to simulate.
    """
    if sum(value is not None for value in (effect, relative_risk, interaction)) != 1:
        raise InputError(
            "Give either `effect`, `relative_risk` or `interaction`, as in `effect=0.2`."
        )
    if (relative_risk is None) != (base_rate is None):
        raise InputError("Give `relative_risk` and `base_rate` together, as in `base_rate=0.1`.")
    if not (0 <= dropout <= 0.9 and 0.1 <= target <= 0.99):
        raise InputError("Give `dropout` from 0 to 0.9, and `target` from 0.1 to 0.99.")
    if reported not in ("next", "same"):
        raise InputError(format_unknown_name("value of `reported`", reported, ["next", "same"]))
    delay = int(reported == "next")
    visits = validate_count("visits", visits, 1 + delay, 10_000)
    check_runs = validate_count("check_runs", check_runs, 0, 100_000)
    assignment = validate_probabilities(
        probabilities, validate_count("actions", actions, 2, MAX_ACTION_COUNT)
    )
    retention: Floats = np.power(1.0 - dropout, np.arange(delay, visits))
    available = interpolate_profile("availability", availability, (0.01, 1), len(retention))
    assumptions: dict[str, Any] = {
        "visits": visits,
        "actions": len(assignment),
        "dropout": dropout,
        "availability": np.asarray(availability, float).squeeze().tolist(),
        "probabilities": assignment.tolist(),
        "reported": reported,
    }
    if interaction is None:
        means = _build_means(effect, relative_risk, base_rate, len(retention))
        arms = np.array([assignment[0], assignment[1:].min()])
        design = Design(means, base_rate is not None, arms, available, retention)
        if base_rate is not None:
            assumptions["base_rate"] = np.asarray(base_rate, float).squeeze().tolist()
        profile: Any = relative_risk if effect is None else effect
        result = _plan_effect(design, profile, assumptions, target)
        task: _Task = design.simulate_test
    else:
        if not 1e-3 <= abs(interaction) <= 10 or not delay or np.ptp(available) > 0:
            raise InputError(
                "Give `interaction` from 0.001 to 10, with a constant `availability` and with "
                "`reported` left at next."
            )
        assumptions["features"] = validate_count("features", features, 2, MAX_FEATURE_COUNT)
        runs = validate_count("runs", runs, 20, 100_000)
        arguments = {name: value for name, value in assumptions.items() if name != "reported"}
        arguments["probabilities"] = None if probabilities is None else assignment
        arguments["availability"] = available[0]
        arguments["interaction"] = abs(interaction) * NOISE_STANDARD_DEVIATION
        task = partial(_simulate_tailoring_test, arguments)
        # What one person adds to the precision of one action's mean, in units of `interaction`.
        information = interaction**2 * float(available @ retention) / len(assignment)
        sizes = np.geomspace(*_bracket_size(task, 2 / information, target, visits, seed), runs)
        result = _plan_tailoring(task, sizes.round(), interaction, assumptions, target, seed)
    return _check_power(result, task, check_runs, seed) if check_runs else result


def _build_means(
    effect: Any, relative_risk: Any, base_rate: Profile | None, decision_count: int
) -> Floats:
    """Return the mean outcome of the control and of the action at each decision."""
    if base_rate is None:
        return np.outer([0, 1], interpolate_profile("effect", effect, (-10, 10), decision_count))
    control = interpolate_profile("base_rate", base_rate, (1e-4, 0.9999), decision_count)
    treated = control * interpolate_profile(
        "relative_risk", relative_risk, (0.01, 100), decision_count
    )
    if treated.max() >= 1:
        raise InputError(
            f"`base_rate` times `relative_risk` is a probability, and reaches {treated.max():.3g}. "
            "Lower one of them."
        )
    return np.array([control, treated])


def _plan_effect(
    design: Design, profile: Profile, assumptions: dict[str, Any], target: float
) -> Power:
    """Return the smallest size whose power, by the formula, reaches `target`."""
    if abs(design.overall_effect) < 0.999e-3:
        raise InputError(
            "The effect averages to nothing over the trial, so no size can show it. Give an "
            "`effect` at least 0.001 from 0, or a `relative_risk` as far from 1."
        )
    people = _MIN_ENROLLMENT
    while design.compute_power(people) < target:
        people += max(1, people // 1000)
    template = "a relative risk of {}" if design.is_binary else "an effect of {} sd"
    question = f"{template.format(format_profile(profile))} against the control"
    if np.size(profile) > 1:
        overall = np.exp(design.overall_effect) if design.is_binary else design.overall_effect
        question += f" ({overall:.3g} overall)"
    curve = _tabulate_power(design.compute_power, people)
    return Power(people, people, people, target, question, assumptions, curve)


def _plan_tailoring(
    task: _Task,
    sizes: Floats,
    interaction: float,
    assumptions: dict[str, Any],
    target: float,
    seed: int,
) -> Power:
    """Simulate one trial of each size, and return the size at which they reach `target`."""
    is_significant = np.array(parallel.run(task, sizes, label="Simulating trials", seed=seed))
    fitted, people, low, high = estimate_size(sizes, is_significant, target, seed)
    question = f"that tailoring helps, given interactions of {interaction:g} sd"
    curve = _tabulate_power(fitted.predict_power, people)
    warnings = _check_range(people, sizes)
    return Power(people, low, high, target, question, assumptions, curve, warnings=warnings)


def _check_power(result: Power, task: _Task, run_count: int, seed: int) -> Power:
    """Add the power of fresh simulated trials, and a warning if it clearly misses the target."""
    if result.people * result.design["visits"] > _MAX_SIMULATED_VISITS:
        raise InputError(
            f"The answer, {result.people:,} people, is more than can be simulated. "
            "Omit `check_runs`."
        )
    sizes = [result.people] * run_count
    count = sum(parallel.run(task, sizes, label="Checking the power", seed=seed + 1))
    # Jeffreys's interval for a proportion.
    quantiles = [1 - INTERVAL_QUANTILE, INTERVAL_QUANTILE]
    low, high = betaincinv(count + 0.5, run_count - count + 0.5, quantiles).tolist()
    estimate, warnings = count / run_count, result.warnings
    if high < result.target - _POWER_TOLERANCE:
        message = (
            f"Simulated trials of {result.people:,} people had only {estimate:.0%} power. Raise "
            "`target` until the simulated power is enough."
        )
        warnings += (ResultWarning("power_below_target", message, {"simulated_power": estimate}),)
    simulated = Interval(estimate, min(low, estimate), max(high, estimate))
    return replace(result, simulated_power=simulated, warnings=warnings)


def estimate_size(
    sizes: Floats, is_significant: Mask, target: float, seed: int
) -> tuple[PowerCurve, int, int, int]:
    """Estimate the size at which simulated trials reach the `target` power.

    Returns:
        The fitted curve, the size at which it reaches `target`, and the ends of a 90% bootstrap
        interval, which is widened if necessary to contain that size.
    """
    curve = PowerCurve.fit(sizes, is_significant, sizes.mean())
    resamples = np.random.default_rng(seed).integers(
        len(sizes), size=(_BOOTSTRAP_COUNT, len(sizes))
    )
    resampled_sizes = [
        PowerCurve.fit(sizes[rows], is_significant[rows], sizes.mean()).solve_size(target)
        for rows in resamples
    ]
    people = int(np.ceil(curve.solve_size(target)))
    low, high = map(int, np.ceil(np.quantile(resampled_sizes, [0.05, 0.95])))
    return curve, people, min(low, people), max(high, people)


def _tabulate_power(compute_power: Callable[[Any], Floats], people: int) -> pd.Series:
    sizes = np.unique(np.geomspace(max(people / 4, 5), 3 * people, 25).round().astype(int))
    return pd.Series(compute_power(sizes), pd.Index(sizes, name="people"), name="power")


def _simulate_tailoring_test(
    design: dict[str, Any], people: float, rng: np.random.Generator
) -> bool:
    """Return `tailoring_helps` of one simulated trial."""
    simulated = simulate_trial(int(people), **design, seed=rng)
    try:
        return is_tailoring_significant(*evaluate_model(read_log(simulated.study, simulated.log)))
    except InputError:  # Too few people stayed to be analyzed.
        return False


def _bracket_size(
    task: _Task, people: float, target: float, visits: int, seed: int
) -> tuple[float, float]:
    """Double the size until pilot trials reach `target`, and return the range to simulate."""
    people = max(people, 3 * _MIN_ENROLLMENT)
    while people * visits <= _MAX_SIMULATED_VISITS:
        pilots = parallel.run(task, [people] * _PILOT_RUN_COUNT, label="Pilot trials", seed=seed)
        if np.mean(pilots) >= target:
            return people / 3, people * 1.5
        people *= 2
    raise InputError(
        f"This design needs over {_MAX_SIMULATED_VISITS // visits:,} people, which is more than "
        "can be simulated. Plan for fewer actions or a larger interaction."
    )


def _check_range(people: int, sizes: Floats) -> tuple[ResultWarning, ...]:
    smallest, largest = int(sizes.min()), int(sizes.max())
    if smallest <= people <= largest:
        return ()
    message = (
        f"The estimate of {people:,} people is extrapolated from simulated trials of "
        f"{smallest:,} to {largest:,}. Raise `runs`, or compare with another `seed`."
    )
    values = {"people": people, "smallest": smallest, "largest": largest}
    return (ResultWarning("extrapolated_sample_size", message, values),)
