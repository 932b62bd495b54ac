"""The report on a trial."""

from collections.abc import Iterator
from dataclasses import asdict, replace
from textwrap import fill
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from traitmap.errors import InputError, format_unknown_name
from traitmap.trials import Power, Trial
from traitmap.trials.constants import MAX_SAMPLE_SIZE
from traitmap.views import trial_effect_figures as effect_figures
from traitmap.views import trial_figures as figures
from traitmap.views.page import Page, Section, build_page, draw_result
from traitmap.views.style import GRAY, create_figure

_FIGURES = {
    "gain": effect_figures.draw_gain,
    "policy": figures.draw_policy,
    "effects": effect_figures.draw_effects,
    "relative_risks": effect_figures.draw_relative_risks,
    "moderation": effect_figures.draw_moderation,
    "model": figures.draw_model,
    "reward_errors": figures.draw_reward_errors,
    "next_states": figures.draw_next_states,
    "transitions": figures.draw_transitions,
    "occupancy": figures.draw_occupancy,
    "rewards": figures.draw_rewards,
}


@draw_result.register
def _draw_trial(trial: Trial, *, figure: str = "gain") -> Figure:
    if figure not in _FIGURES:
        raise InputError(format_unknown_name("figure", figure, _FIGURES))
    return _FIGURES[figure](trial)


@build_page.register
def _build_trial_page(trial: Trial) -> Page:
    policy = [_build_evidence_section(trial), _build_policy_section(trial)]
    effects = [*_build_effect_sections(trial)]
    findings = effects + policy if trial.leads_with_effects else policy + effects
    technical = [*_build_model_sections(trial), _build_rows_section(trial)]
    sections = [*findings, *(replace(section, is_technical=True) for section in technical)]
    return Page(trial.log.study.name, sections)


def _build_section(
    trial: Trial, title: str, text: list[str], *figure_names: str, **tables: Any
) -> Section:
    return Section(
        title,
        text,
        {name: _FIGURES[name](trial) for name in figure_names},
        {
            name: table.reset_index(drop=not any(table.index.names))
            for name, table in tables.items()
            if len(table)
        },
    )


def _build_evidence_section(trial: Trial) -> Section:
    gain = trial.gain
    followers = f"About {gain.followers:.0f}" if gain.followers >= 1 else "Hardly any"
    text = [
        f"Thresholds, the reward's center, features and policy were learned anew without the "
        f"people on whom they were scored ({gain.scheme}). The best single action was chosen in "
        "the same way. A model that grades its own policy is optimistic: its claim is shown for "
        "comparison, with its claim after the actions were shuffled so that none could work.",
        f"{followers} of {trial.log.people:,} people happened to get the policy's "
        "action at every decision. Only they could speak to its long-run value without a model.",
    ]
    if (trial.log.decisions.weight == 0).any():
        text.append(
            "Reported outcomes are weighted to stand in for missing ones. If those were instead "
            f"as bad or as good for the policy as the scale allows, the gain over random choice "
            f"would be {gain.bounds[0]:+.3f} or {gain.bounds[1]:+.3f}."
        )
    rows = {
        "random choice": asdict(gain.vs_random),
        "best single action": asdict(gain.vs_best_action),
    }
    table = pd.DataFrame(rows).T.rename_axis("gain over")
    return _build_section(trial, "Does the policy help?", text, "gain", gain=table)


def _build_policy_section(trial: Trial) -> Section:
    log, fitted = trial.log, trial.fitted
    p_values = trial.effects_differ_by_feature.p_values
    features = pd.DataFrame(
        {
            "threshold": fitted.thresholds,
            "selected": [name in trial.features for name in log.features],
            "proportion of resamples": trial.stability.selected.to_numpy(),
            "p that effects differ": [p_values[name] for name in log.features],
        },
        pd.Index(log.features, name="feature"),
    )
    score = "p" if trial.as_published else "log Bayes factor"
    for number, scores in enumerate(fitted.selection_scores, start=1):
        features[f"{score}, round {number}"] = [scores.get(index) for index in range(len(features))]
    text = [
        "The figure gives each action's probability of being best, and frames the recommended one.",
        "A feature is high at or above its threshold. A state's code has a bit for each selected "
        "feature, which is 1 if it is high. The p that effects differ comes from a score test of "
        "the feature by the action, corrected for the number of features.",
        "The G-algorithm's p is a score, not a test: it is small even for useless features."
        if trial.as_published
        else "A feature is selected only on evidence that it changes which action is best.",
    ]
    if not log.features:
        del text[1:]
    if log.optional_fields:
        text.append(
            "A missing answer sets its feature's bit to 0. Whether it is missing is a candidate of "
            "its own, named missing(feature)."
        )
    policy = trial.policy.to_frame()
    return _build_section(trial, "What to offer", text, "policy", policy=policy, features=features)


def _build_effect_sections(trial: Trial) -> Iterator[Section]:
    study = trial.log.study
    adjustment = f" It adjusts for {', '.join(study.covariates)}." * bool(study.covariates)
    errors = (
        "Errors are clustered by person, with a small-sample correction. The 95% intervals are "
        "not adjusted for their number."
    )
    if len(trial.relative_risks):
        text = [
            "A relative risk is the outcome's probability, or its mean count, after an action "
            "divided by that after the one that it is compared with. 1 means no effect.",
            f"The method is the estimator of the marginal excursion effect (EMEE).{adjustment} "
            f"{errors}",
        ]
        if study.moderators:
            text.append("Each unit of a moderator multiplies the relative risk by its term.")
        yield _build_section(
            trial, "Relative risks", text, "relative_risks", relative_risks=trial.relative_risks
        )
    text = [
        "Each effect is a difference in the outcome's units, by weighted and centered least "
        f"squares.{adjustment} {errors} The last table's means are unadjusted."
    ]
    if len(trial.agreement):
        text.append("Kappa and the rank correlation say how far the reward's outcomes agree.")
    tables = {"effects": trial.effects, "agreement": trial.agreement, "actions": trial.by_action}
    yield _build_section(trial, "What each action does", text, "effects", **tables)
    if len(trial.moderation):
        text = [
            "Each moderator is varied with the others at their means. The model is linear in the "
            "difference, and in the logarithm of the relative risk. Bands are 95% intervals at "
            "each value. The figure has room for four actions, moderators and rows."
        ]
        yield _build_section(trial, "How the effects change", text, "moderation")


def _build_model_sections(trial: Trial) -> Iterator[Section]:
    course, variants = trial.course, trial.sensitivity
    if trial.features and trial.transitions > 1:
        text = [
            "Each person's transitions are predicted from everyone else's raw means, with the "
            "features fixed. The state helps to choose only if state and action together beat "
            "the state alone. The probability of the observed state rewards overconfidence; the "
            "Brier score, in which lower is better, does not.",
            "The model takes the state to be all that matters. The last table tests that.",
        ]
        scores = trial.leave_one_out.reset_index().sort_values(
            "state", ascending=False, kind="stable"
        )
        figure_names = ["reward_errors", "next_states"]
        yield _build_section(
            trial,
            "How well states predict",
            text,
            *figure_names,
            scores=scores,
            memory=trial.memory,
        )
    if len(course.transition_matrix) > 1:
        text = [
            "These figures come from the model that chose the policy. They extrapolate from single "
            "steps, and they are no evidence that the policy works."
        ]
        figure_names = ["model", "transitions", "occupancy", "rewards"]
        yield _build_section(
            trial, "What the model expects", text, *figure_names, moves=course.transition_matrix
        )
    final_values = {
        name: {
            f"{policy} reward": variant.rewards[policy, "everyone"].iloc[-1]
            for policy in figures.POLICY_COLORS
        }
        | {
            f"proportion in {state}": proportion
            for state, proportion in variant.occupancy.iloc[-1].items()
            if trial.features
        }
        for name, variant in variants.courses.items()
    }
    text = [
        "The policy under other choices, with the features fixed. Actions often change on "
        "near-ties, so read the value lost by keeping this policy. The second table gives the "
        f"population at step {len(course.rewards)}."
    ]
    last = pd.DataFrame(final_values).T.rename_axis("variant")
    yield _build_section(
        trial, "Sensitivity", text, variants=variants.policies, variant_courses=last
    )


def _build_rows_section(trial: Trial) -> Section:
    log = trial.log
    text = [
        "Each row counts once, under the first reason that applies. A transition pairs a decision "
        "with the same person's next visit.",
        *log.notes,
    ]
    if len(log.decisions) > MAX_SAMPLE_SIZE:
        text.append(
            "The policy, its gain and the effects use the whole log. The other analyses use a "
            f"random sample of people with about {MAX_SAMPLE_SIZE:,} decisions."
        )
    rows = pd.Series(log.account, name="rows").rename_axis("status").to_frame()
    return _build_section(trial, "Every row of the log", text, rows=rows)


@draw_result.register
def _draw_power(power: Power) -> Figure:
    figure = create_figure(6, 3.5)
    axes = figure.subplots()
    axes.plot(power.curve)
    axes.axhline(power.target, color=GRAY, linestyle=":")
    axes.errorbar(
        power.people,
        power.target,
        xerr=[[power.people - power.low], [power.high - power.people]],
        fmt="o",
    )
    axes.set(
        xlabel="people enrolled",
        ylabel="power",
        ylim=(0, 1),
        title=fill(f"Power to show {power.question}", 60),
    )
    if simulated := power.simulated_power:
        errors = [[simulated.estimate - simulated.low], [simulated.high - simulated.estimate]]
        axes.errorbar(
            power.people,
            simulated.estimate,
            errors,
            fmt="s",
            ms=4,
            label="simulated, with 95% interval",
        )
        axes.legend(loc="lower right")
    return figure


@build_page.register
def _build_power_page(power: Power) -> Page:
    section = Section(
        "Power", (), {"power": draw_result(power)}, {"power": power.curve.reset_index()}
    )
    return Page("How many people the trial needs", [section])
