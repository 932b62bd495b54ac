"""The sentences of a fit's summary and warnings."""

from collections.abc import Mapping, Sequence

import pandas as pd

from traitmap.inference.traits.constants import MIN_BASELINE_EXCESS
from traitmap.inference.traits.diagnostics.predictive_check import PredictiveCheck
from traitmap.logs.baselines import format_baselines, format_held_out_loss
from traitmap.results import ResultWarning
from traitmap.worlds.formatting import format_estimate, format_series, format_trait

_MIN_PRINTED_RATE = 0.005
_LEARNER_CLAUSES = {
    "confidence": "starts out expecting {:.0%} of attempts to succeed",
    "learning_rate": "learns {:.0%} of each surprise",
    "loss_learning_rate": "learns {:.0%} of a bad surprise",
    "model_weight": "relies {:.0%} on planning ahead",
}
# Saved fits hold their notes as text, so a technical note is recognized by its first words.
TECHNICAL_NOTE_PREFIXES = ("Method: ", "Predictions were scored ")

QUESTIONNAIRE_WARNING = ResultWarning(
    "traits_from_questionnaire",
    "The traits come from choices of money. One step of the world counts as one unit of their "
    "delays, and their noise is omitted.",
)


def list_fit_warnings(problems: Sequence[str], check: PredictiveCheck) -> list[ResultWarning]:
    """Return the warnings on convergence `problems` and on a failed predictive `check`."""
    warnings = [
        ResultWarning("not_converged", f"NOT CONVERGED. {problem} Fit fewer traits, or set some.")
        for problem in problems
    ]
    if not check.passed:
        message = (
            f"POOR FIT. The predictive check failed: {check.outside_count:,} of "
            f"{check.share_count:,} observed proportions lie outside their predicted 90% range "
            f"(worst: {check.worst}). The estimates and intervals are unreliable. Try other traits "
            "or models, and check the task's description."
        )
        warnings.append(ResultWarning("poor_fit", message, check._asdict()))
    return warnings


def list_baseline_warnings(models: pd.DataFrame, baselines: pd.DataFrame) -> list[ResultWarning]:
    """Return a warning if a baseline predicts the fitted choices clearly better than the model."""
    if baselines.empty:
        return []
    best, loss = baselines.nsmallest(1, "log_loss").to_dict("records")[0], models["log_loss"][0]
    if loss < best["log_loss"] + MIN_BASELINE_EXCESS:
        return []
    message = (
        f"The baseline '{best['baseline'].replace('_', ' ')}' predicts the choices better than the "
        f"model (log loss {best['log_loss']:.3f} against {loss:.3f}), so the model misses some of "
        "their structure. Try other traits or models, and check the task's description."
    )
    values = {"baseline": best["baseline"], "baseline_log_loss": best["log_loss"], "log_loss": loss}
    return [ResultWarning("worse_than_baseline", message, values)]


def list_identifiability_warnings(
    uninformed: Sequence[str], collinear_pairs: Sequence[tuple[str, str]]
) -> list[ResultWarning]:
    """Return the warnings on traits that the choices identify weakly, or only jointly."""
    return [
        ResultWarning(
            "uninformed_trait",
            f"The choices say little about how people differ in {trait}: most estimates of it are "
            "the population's.",
            {"trait": trait},
        )
        for trait in uninformed
    ] + [
        ResultWarning(
            "jointly_identified",
            f"{first} and {second} are identified only jointly: the choices reveal one combination "
            "of them, so their estimates, and that of the noise, depend on the prior. Measure one "
            "of them another way, or vary the task (see design).",
            {"traits": [first, second]},
        )
        for first, second in collinear_pairs
    ]


def format_parameters(
    parameters: pd.DataFrame, collinear_pairs: Sequence[tuple[str, str]]
) -> list[str]:
    """Return one line for each parameter and group of `Fit.parameters`."""
    estimates: dict[str, list[str]] = {}
    for row in parameters.to_dict("records"):
        if row["statistic"] not in ("mean", "correlation"):
            label = f"{row['trait']} ({row['group']})" if row["group"] else row["trait"]
            if any(row["trait"] in pair for pair in collinear_pairs):
                label += ", not identified alone"
            suffix = "" if row["informed"] else " (mostly the prior)"
            value = format_estimate(row["estimate"], row["low"], row["high"])
            estimate = f"{row['statistic']} {value}{suffix}"
            estimates.setdefault(label, []).append(estimate)
    return [f"  {label}: {', '.join(parts)}" for label, parts in estimates.items()]


def get_typical_traits(parameters: pd.DataFrame, members: pd.DataFrame) -> dict[str, float]:
    """Return the population's median of each trait in `members`."""
    rows = parameters[(parameters["statistic"] == "median") & (parameters["group"] == "")]
    medians = members.median().to_dict() | dict(zip(rows["trait"], rows["estimate"], strict=True))
    return {str(name): medians[name] for name in members}


def format_typical_person(medians: Mapping[str, float], is_learner: bool) -> str:
    """Return a sentence on the `medians`. For a learner, it describes only the main traits."""
    described = {name: text for name, text in _LEARNER_CLAUSES.items() if name in medians}
    if "loss_learning_rate" in described and "learning_rate" in described:
        described["learning_rate"] = "learns {:.0%} of a good surprise"
    if is_learner and described:
        clauses = [text.format(medians[name]) for name, text in described.items()]
        return f"A typical person here {format_series(clauses)}."
    parts = [f"{format_trait(name)} {value:.3g}" for name, value in medians.items()]
    return f"A typical person here has {format_series(parts)}."


def format_coefficients(coefficients: pd.DataFrame) -> list[str]:
    """Return a heading, and one line for each row of `Fit.coefficients`."""
    lines = [
        f"  {row['trait']}, {row['covariate']}"
        + (f" against {row['reference']}" if row["reference"] else "")
        + f": {format_estimate(row['estimate'], row['low'], row['high'], '+')}"
        + (" (sign uncertain)" if row["low"] <= 0 <= row["high"] else "")
        for row in coefficients.to_dict("records")
    ]
    heading = "Mean change in a trait per unit of a covariate, with the others held constant:"
    return [heading, *lines] if lines else []


def format_behaviors(intended: Mapping[str, float], real: Mapping[str, float]) -> list[str]:
    """Return the lines on the proportion of each `intended` behavior and its `real` rate."""
    if not intended:
        return []
    rows = [(intended.get(name, 0), real.get(name, 0), name) for name in {**intended, **real}]
    parts = [
        f"{name} {proportion:.0%}" + (f" (real {rate:.0%})" if real else "")
        for proportion, rate, name in sorted(rows, reverse=True)
        if max(proportion, rate) >= _MIN_PRINTED_RATE
    ]
    lines = [f"Intended behaviors, without noise or failures: {', '.join(parts)}."]
    if real:
        lines.append("Real rates are predicted per episode, with the fitted noise and failures.")
    return lines


def format_noise(noise_free_probability: float | None) -> list[str]:
    """Return the line on the noise-free model, if it has any posterior probability."""
    if not noise_free_probability:
        return []
    if noise_free_probability == 1:
        return ["The evidence favors a model without noise, so rationality is not fitted."]
    return [
        "The log does not rule noise in or out: the probability of none is "
        f"{noise_free_probability:.0%}, and the estimates average over both cases."
    ]


def format_models(
    models: pd.DataFrame, baselines: pd.DataFrame, best_models: pd.Series
) -> list[str]:
    """Return a heading, and one line for each model and each baseline."""
    lines = ["Log loss per choice, each predicted from the others (lower is better):"]
    counts = best_models.value_counts()
    for rank, row in enumerate(models.to_dict("records")):
        line = f"  {row['model']}: {row['log_loss']:.4f}"
        if rank:
            line += f" ({row['excess']:.4f} ± {row['excess_error']:.4f} worse)"
        line += format_held_out_loss(row)
        if len(models) > 1 and len(best_models):
            line += f"; best for {counts.get(row['model'], 0):,} of {len(best_models):,} people"
        lines.append(line)
    return lines + format_baselines(baselines)
