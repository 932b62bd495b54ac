"""Simulated trials whose truth is known."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from traitmap.trials.arrays import Floats
from traitmap.trials.study import Outcome, Study

NOISE_STANDARD_DEVIATION = 0.45
_PERSON_STANDARD_DEVIATION = 0.2
_AUTOCORRELATION = 0.7
_PROGNOSTIC_EFFECT = 0.1
_OUTCOME_BOUND = 4.0


@dataclass(frozen=True, eq=False)
class SimulatedTrial:
    """A study, its log and the truth behind it, in the outcome's units."""

    study: Study
    log: pd.DataFrame
    main_effects: Floats
    interactions: Floats
    """By feature and action: what a value above 0 adds to the outcome, and one below takes away."""

    def expected_outcomes(self, features: Floats) -> Floats:
        """Compute the true effect of each action.

        Args:
            features: Feature values, as (people, features).

        Returns:
            The expected outcome as (people, actions), without the terms common to all actions.
        """
        return self.main_effects + np.sign(features) @ self.interactions


def simulate_trial(
    people: int = 542,
    *,
    visits: int = 5,
    features: int = 11,
    actions: int = 14,
    main_effect: float = 0.0,
    interaction: float = 0.0,
    dropout: float = 0.0,
    probabilities: Sequence[float] | None = None,
    availability: float = 1.0,
    seed: int | np.random.Generator = 0,
) -> SimulatedTrial:
    """Simulate a trial whose outcome is reported at the next visit.

    The features are standard normal with autocorrelation 0.7. The first two shift every action by
    ±0.1, and the last two each add ±w(action). Noise has sd 0.45, of which 0.2 is between people.

    Args:
        people: The number of people.
        visits: The number of visits planned for each.
        features: The number of features.
        actions: The number of actions.
        main_effect: The standard deviation of the actions' effects.
        interaction: The standard deviation of w.
        dropout: The typical probability of not returning after a visit. It depends on the
            action, on the first feature and on the last outcome.
        probabilities: Each action's probability. They are equal by default.
        availability: The probability of being randomized at a visit. Otherwise the action is 1.
        seed: A seed or a generator.

    Returns:
        The study, its log, and the true effects.
    """
    rng = np.random.default_rng(seed)
    effects = rng.normal(0, main_effect, actions)
    interactions = np.zeros((features, actions))
    interactions[-2:] = rng.normal(0, interaction, interactions[-2:].shape)
    dropout_log_odds = rng.normal(0, 0.5, actions)
    person_effects = rng.normal(0, _PERSON_STANDARD_DEVIATION, people)
    values, outcome = rng.normal(size=(people, features)), np.full(people, np.nan)
    names = [f"x{number}" for number in range(1, features + 1)]
    is_enrolled, frames = np.ones(people, bool), []
    for visit in range(1, visits + 1):
        action, signs = rng.choice(actions, people, p=probabilities), np.sign(values)
        is_available = rng.random(people) < availability if availability < 1 else True
        action *= is_available
        columns = {"person": np.arange(1, people + 1), "visit": visit, "action": action + 1}
        columns |= {"outcome": outcome, **dict(zip(names, values.T, strict=True))}
        if availability < 1:
            columns["available"] = 1 * is_available
        frames.append(pd.DataFrame(columns)[is_enrolled])
        odds = dropout * np.exp(dropout_log_odds[action] - signs[:, 0] / 2 - np.nan_to_num(outcome))
        is_enrolled &= rng.random(people) >= odds / (odds + 1 - dropout)
        outcome = effects[action] + (signs * interactions.T[action]).sum(axis=1) + person_effects
        outcome += _PROGNOSTIC_EFFECT * signs[:, :2].sum(axis=1)
        outcome += rng.normal(
            0, np.sqrt(NOISE_STANDARD_DEVIATION**2 - _PERSON_STANDARD_DEVIATION**2), people
        )
        outcome = outcome.clip(-_OUTCOME_BOUND, _OUTCOME_BOUND)
        values = _AUTOCORRELATION * values + rng.normal(
            0, np.sqrt(1 - _AUTOCORRELATION**2), values.shape
        )
    planned = np.full(actions, 1 / actions) if probabilities is None else probabilities
    study = Study(
        name="Simulated trial",
        time="visit",
        visits=visits,
        features=names,
        outcomes={"outcome": Outcome(range=(-_OUTCOME_BOUND, _OUTCOME_BOUND), reported="next")},
        available="available" if availability < 1 else None,
        propensity={str(index + 1): float(value) for index, value in enumerate(planned)},
        reward="linear",
    )
    log = pd.concat(frames).sort_values(["person", "visit"], ignore_index=True)
    return SimulatedTrial(study, log, effects, interactions)
