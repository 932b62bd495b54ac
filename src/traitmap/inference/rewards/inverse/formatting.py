"""The sentences of a `RewardFit`'s summary and warnings."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from traitmap.inference.rewards.constants import EPISODES_PER_START, MIN_VISITS
from traitmap.inference.rewards.features import format_label
from traitmap.inference.rewards.inverse.scoring import RewardScores
from traitmap.inference.rewards.inverse.visitation import Visitation
from traitmap.inference.traits.constants import MIN_BASELINE_EXCESS
from traitmap.results import ResultWarning
from traitmap.worlds.formatting import format_names

METHODS = {
    "causal": "maximum causal entropy",
    "bias-aware": "a bias-aware fit",
    "maxent": "maximum entropy over paths",
}
GLOSSARY = {"STARC": "how differently two rewards rank all the ways of acting"}

_MAX_REWARDS_NAMED = 3
_MAX_NAMES = 5


def list_visitation_warnings(visitation: Visitation, world_count: int) -> list[ResultWarning]:
    """Return the warnings on the states that the log hardly reaches, and on rare rewards."""
    warnings, (visits, states, starts, rewards) = [], visitation
    if states:
        message = (
            f"The log hardly reaches {len(states):,} of the {len(visits):,} states (under "
            f"{MIN_VISITS} visits each), so it says little about the rewards in "
            f"{_join_names(states)}."
        )
        if starts:
            names = [start.state + f" in {start.world}" * (world_count > 1) for start in starts]
            count = sum(len(start.reaches) for start in starts)
            subject = "those rewards" if count == len(states) else f"{count:,} of them"
            message += (
                f" To reveal {subject}, start "
                f"{EPISODES_PER_START} more episodes in {'each of ' * (len(starts) > 1)}"
                f"{_join_names(names)}."
            )
        values: dict[str, Any] = {"states": states, "start_states": [x._asdict() for x in starts]}
        warnings.append(ResultWarning("rare_states", message, values))
    if names := list(map(format_label, rewards)):
        message = (
            f"Observed under {MIN_VISITS} times: {_join_names(names)}. The log can show that these "
            "are avoided, but not by how much. More episodes, or noisier users, would."
        )
        warnings.append(ResultWarning("rare_rewards", message, {"rewards": names}))
    return warnings


def list_baseline_warnings(baselines: Mapping[str, float], log_loss: float) -> list[ResultWarning]:
    """Return a warning if one of `baselines` is clearly below the model's `log_loss`."""
    best = min(baselines, key=baselines.__getitem__, default="")
    if not best or log_loss < baselines[best] + MIN_BASELINE_EXCESS:
        return []
    message = (
        f"The baseline '{best.replace('_', ' ')}' predicts the choices better than these rewards "
        f"(log loss {baselines[best]:.3f} against {log_loss:.3f}). Try another form of reward or "
        "other traits, or model people's differences and habits with fit."
    )
    values = {"baseline": best, "baseline_log_loss": baselines[best], "log_loss": log_loss}
    return [ResultWarning("worse_than_baseline", message, values)]


def format_answer(rewards: pd.DataFrame, weights: np.ndarray, nullity: int | None) -> str:
    """Return plain sentences on the clearest of `rewards`, and on how many remain unknown."""
    ordered = rewards.iloc[np.argsort(-abs(weights), kind="stable")]
    is_clear = (ordered["low"] > 0) | (ordered["high"] < 0)
    if nullity is None:
        is_clear = ordered["observations"] >= MIN_VISITS
    sentences = []
    for verb, sign in ("seek", 1), ("avoid", -1):
        selected = ordered[is_clear & (sign * ordered["estimate"] > 0)].head(_MAX_REWARDS_NAMED)
        names = [f"{format_label(label)} ({x:.3g})" for label, x in selected["estimate"].items()]
        if names:
            sentences.append(f"People act as if they {verb} {'; '.join(names)}.")
    sentences = sentences or ["No single reward is clearly above or below zero."]
    if names := list(map(format_label, ordered.index[np.isinf(ordered["standard_error"])])):
        sentences.append(
            f"The log does not determine {len(names):,} of the {len(rewards):,} rewards, whatever "
            f"their estimates: {_join_names(names)}."
        )
    if nullity:
        sentences.append("Other rewards would explain the same choices equally well.")
    return " ".join(sentences)


def format_bias(models: pd.DataFrame | None, traits: pd.DataFrame, agent: str) -> list[str]:
    """Return the lines on the model that a bias-aware fit selected."""
    if models is None:
        return []
    estimates = [
        f"{name} {row.estimate:.3g} (90% interval {row.low:.3g} to {row.high:.3g})"
        for name, row in traits.iterrows()
    ]
    if not estimates:
        return ["No fitted bias or discount predicts held-out episodes clearly better."]
    kind = f", a {agent} agent" if set(traits.index) != {"discount"} else ""
    lines = [f"Best on held-out episodes: {', '.join(estimates)}{kind}."]
    if len(alternatives := models[models["plausible"] & ~models["chosen"]]):
        agents = alternatives["agent"].map(" ({})".format, "ignore").fillna("")
        lines.append(f"Not told apart from it: {'; '.join(alternatives['fitted'] + agents)}.")
    return lines


def format_rewards(rewards: pd.DataFrame, weights: np.ndarray, nullity: int | None) -> list[str]:
    """Return the lines on the largest determined `weights`, and on invisible changes."""
    ordered = rewards.iloc[np.argsort(-abs(weights), kind="stable")]
    is_undetermined = np.isinf(ordered["standard_error"])
    largest = [
        f"{format_label(label)} {row.estimate:.3g}"
        + (f" ± {row.standard_error:.3g}" if np.isfinite(row.standard_error) else "")
        for label, row in ordered[~is_undetermined].head(_MAX_REWARDS_NAMED).iterrows()
    ]
    lines = [f"Largest: {'; '.join(largest)}."] if largest else []
    if nullity:
        lines.append(
            f"Invisible directions of reward: {nullity:,}. The estimate is one of many that fit "
            "alike at these traits, and errors (±) are of its visible part."
        )
    elif (
        nullity == 0 and not is_undetermined.any() and (rewards["observations"] >= MIN_VISITS).all()
    ):
        lines.append("No change of reward is invisible.")
    return lines


def format_scores(
    means: Mapping[str, float], scores: Mapping[str, RewardScores], visits: pd.Series
) -> list[str]:
    """Return the lines on the `means` of `scores`, and explain the largest regret."""
    if not scores:
        return []
    name = max(scores, key=lambda name: scores[name].returns.regret)
    _, returns, ending_probability, state = scores[name]
    is_single, scale = len(scores) == 1, max(map(abs, returns))
    achieved, best, worst = (f"{x if abs(x) > 1e-3 * scale else 0:.3g}" for x in returns)
    subject = "the world's own rewards" if is_single else "the worlds' own rewards, on average"
    lines = [
        f"Against {subject}: STARC distance {means['starc']:.3f}, regret {means['regret']:.3f} "
        "(0 is best, 1 worst).",
        f"Regret is what acting on the estimate loses: {'' if is_single else f'in {name}, '}a "
        f"planner without noise or bias would earn {achieved} of those rewards, where "
        f"the best policy earns {best} and the worst {worst}.",
    ]
    if state is not None and ending_probability is not None:
        route = "mostly ends in" if ending_probability > 0.5 else "spends the most steps in"
        if ending_probability <= 0.5:
            route = f"reaches an ending in {ending_probability:.0%} of episodes, and {route}"
        lines.append(
            f"That planner {route} {state} (visits in the log: {visits[state]:,.0f}). It exploits "
            "any error in the estimate, so either the log leaves the rewards open, or these people "
            "pursue other rewards than the world's."
        )
    return lines


def _join_names(names: list[str]) -> str:
    """Join `names`, in quotes if one contains a comma, as a state with variables does."""
    has_comma = any("," in name for name in names)
    return format_names([repr(name) for name in names] if has_comma else names, _MAX_NAMES)
