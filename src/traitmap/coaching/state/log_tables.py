"""Build the tables that `trial` and `fit` read from a coach's records.

For `trial`, an undelivered offer stays in its randomized group (intention to treat), since
delivery is not randomized. For `fit`, it has no shift.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from traitmap.coaching.menu import Menu
from traitmap.coaching.records import STEP_KEY, Decision, PersonRecord
from traitmap.coaching.state.log_export import DECISIONS_FILE, LogTables, format_time
from traitmap.coaching.state.step_scores import score_steps
from traitmap.planning import Population
from traitmap.worlds import World

if TYPE_CHECKING:
    from traitmap.trials.study import Study

Records = Mapping[str, PersonRecord]
Entries = Sequence[tuple[str, Decision]]  # Decisions with their person's ID.

_MAX_ACTION_OUTCOMES = 8
_SHARED_COLUMNS = {
    *("person", "decision", "intervention", "probability", "available", "restriction"),
    *("delivered", "decision_id", "decision_time"),
}
# The keys of a deployed study that also hold for its log.
_INHERITED_STUDY_KEYS = {"name", "reward", "discount", "horizon", "max_features", "min_count"}
_STEP_COLUMNS = ["person", "episode", "intervention", "probability", "step", "state", "action"]


def build_episode_tables(
    records: Records, menu: Menu, target: str, effects: pd.DataFrame
) -> LogTables:
    """Return one decision per episode. Its score is NaN where `target` is undecided."""
    # Without a request ID, the latest offer is not final: it repeats until its episode ends.
    entries = [
        (person_id, decision)
        for person_id, decision in _list_entries(records)
        if decision.outcome
        or decision.request_id
        or decision is not records[person_id].decisions[-1]
    ]
    costs, rows, steps = {item.name: item.cost for item in menu}, [], []
    for person_id, decision in entries:
        offer, outcome = decision.recommendation, decision.outcome
        is_success = outcome.shows_behavior(target) if outcome else None
        cost = costs[offer.intervention] * decision.is_delivered
        score = math.nan if is_success is None else is_success - cost
        rows.append(
            (offer.unaided_chance, " or ".join(outcome.behaviors if outcome else ()), score)
        )
        name = offer.intervention if decision.is_delivered else menu[0].name
        steps += [
            (person_id, decision.index, name, offer.probability, index, *step)
            for index, step in enumerate(outcome.steps if outcome else ())
        ]
    values = pd.DataFrame(rows, columns=["unaided_chance", "behavior", "score"])
    table, study = _join_decisions(entries, list(costs), "episode", values, _describe_score(menu))
    return LogTables(table, study, _add_shifts(pd.DataFrame(steps, columns=_STEP_COLUMNS), effects))


def build_step_tables(
    records: Records,
    world: World,
    target: str,
    menu: Menu,
    prior: Population,
    effects: pd.DataFrame,
) -> LogTables:
    """Return one decision per step. Its outcomes are a score and an indicator of each action."""
    entries = _list_entries(records)
    decisions = [decision for _, decision in entries]
    actions = [x.outcome.steps[0][1] if x.outcome and x.outcome.steps else None for x in decisions]
    values = pd.DataFrame(
        {
            "unaided_chance": [item.recommendation.unaided_chance for item in decisions],
            "state": [item.context.state for item in decisions],
            "action": actions,
            "score": score_steps(decisions, world, target, menu, prior),
        }
    )
    study = _describe_score(menu)
    common_actions = Counter(filter(None, actions)).most_common(_MAX_ACTION_OUTCOMES)
    for name, _ in common_actions if len(common_actions) > 1 else ():
        values[f"chose_{name}"] = [math.nan if x is None else float(x == name) for x in actions]
        study["outcomes"][f"chose_{name}"] = {"range": [0, 1], "reported": "same", "weight": 0}
    covariates = pd.DataFrame([item.context.features for item in decisions])
    values = values.join(covariates.add_prefix("covariate_"))
    table, study = _join_decisions(entries, [x.name for x in menu], "decision", values, study)
    return LogTables(table, study, _build_step_log(records, menu, effects))


def build_feature_tables(
    records: Records, study: Study, action_names: Sequence[str], features: Sequence[str]
) -> LogTables:
    """Return one row per decision, with its features and, on the same row, its outcomes."""
    entries = [(key, _restrict_to_possible(item)) for key, item in _list_entries(records)]
    given = pd.DataFrame([item.context.features for _, item in entries])
    values, columns = pd.DataFrame(index=given.index), {}
    for field in dict.fromkeys(_get_field(name) for name in features):
        if field in given:
            columns[field] = f"feature_{field}" if field in _SHARED_COLUMNS else field
            values[columns[field]] = given[field]

    def list_exported(names: Sequence[str]) -> list[str]:
        pairs = ((_get_field(name), name) for name in names)
        return [name.replace(field, columns[field], 1) for field, name in pairs if field in columns]

    reports = [item.outcome.report.outcomes if item.outcome else {} for _, item in entries]
    outcomes = {}
    for name, spec in study.outcomes.items():
        column = f"next_{name}" if name in values or name in _SHARED_COLUMNS else name
        values[column] = [report.get(name, math.nan) for report in reports]
        outcomes[column] = spec.model_dump(mode="json") | {"reported": "same"}
    keys = study.model_dump(include=_INHERITED_STUDY_KEYS, exclude_defaults=True) | {
        "features": list_exported(study.features),
        "moderators": list_exported(study.moderators),
        "outcomes": outcomes,
    }
    return LogTables(*_join_decisions(entries, action_names, "decision", values, keys))


def _get_field(feature: str) -> str:
    """Return the field of a feature, such as place for place=home."""
    return feature.partition("=")[0].strip()


def _restrict_to_possible(decision: Decision) -> Decision:
    """Return `decision` with the restrictions that its study added to those of the request."""
    allowed = tuple(i for i, value in enumerate(decision.recommendation.probabilities) if value)
    return replace(decision, context=replace(decision.context, allowed=allowed))


def _describe_score(menu: Menu) -> dict[str, Any]:
    """Return the study keys of a log whose reward is a probability less a cost."""
    score = {"range": [0.0 - max(float(item.cost) for item in menu), 1], "reported": "same"}
    return {"features": ["unaided_chance"], "outcomes": {"score": score}}


def _build_step_log(records: Records, menu: Menu, effects: pd.DataFrame) -> pd.DataFrame:
    """Return the behavior log of decisions at steps, with shifts that wear off as learned."""
    rows, strengths, wear_off = [], [], effects["wear_off"].to_dict()
    for person_id, record in records.items():
        episode, last_step, deliveries = 0, -1, Counter[str]()
        for decision in record.decisions:
            offer = decision.recommendation
            name = offer.intervention if decision.is_delivered else menu[0].name
            for state, action in decision.outcome.steps if decision.outcome else ():
                step = int(offer.details[STEP_KEY])
                episode, last_step = episode + (step <= last_step), step
                rows.append((person_id, episode, name, offer.probability, step, state, action))
                strengths.append((1 - wear_off.get(name, 0)) ** deliveries[name])
            deliveries[name] += 1
    # `fit` solves the world for each distinct shift, so the strengths are rounded.
    return _add_shifts(pd.DataFrame(rows, columns=_STEP_COLUMNS), effects, np.round(strengths, 1))


def _list_entries(records: Records) -> Entries:
    return [(key, decision) for key, record in records.items() for decision in record.decisions]


def _add_shifts(log: pd.DataFrame, effects: pd.DataFrame, strengths: Any = 1.0) -> pd.DataFrame:
    """Add the mean and the standard deviation of each row's shift, as learned in `effects`."""
    for name, group in effects.groupby("shifts", sort=False):
        for suffix, column in [("shift", "estimate"), ("shift_spread", "spread")]:
            values = group[column].reindex(log["intervention"], fill_value=0.0).to_numpy()
            log[f"{name}_{suffix}"] = (values * strengths).round(9)
    return log


def _join_decisions(
    entries: Entries,
    action_names: Sequence[str],
    time_column: str,
    values: pd.DataFrame,
    study: dict[str, Any],
) -> tuple[pd.DataFrame, dict[str, Any]]:
    """Return the columns and study keys that all models share, joined to `values` and `study`.

    Columns for restrictions, delivery and IDs appear only in a log that uses them.
    """
    decisions = [decision for _, decision in entries]
    allowed = [decision.context.allowed for decision in decisions]
    leading: dict[str, list[Any]] = {
        "person": [person_id for person_id, _ in entries],
        time_column: [item.index for item in decisions],
        "intervention": [item.recommendation.intervention for item in decisions],
        "probability": [item.recommendation.probability for item in decisions],
    }
    study = {
        "name": "Coaching",
        "log": DECISIONS_FILE,
        "time": time_column,
        "action": "intervention",
        "propensity": "probability",
        "control": action_names[0],
    } | study
    trailing: dict[str, list[Any]] = {}
    if (0,) in allowed:
        trailing["available"] = [int(indices != (0,)) for indices in allowed]
        trailing["restriction"] = [item.context.restriction for item in decisions]
        study["available"] = "available"
    offered_names = set(leading["intervention"])
    for index, name in enumerate(action_names):
        if any(index not in indices and indices != (0,) for indices in allowed):
            trailing[f"allowed_{name}"] = [int(index in indices) for indices in allowed]
            if name in offered_names:
                study.setdefault("allowed", {})[name] = f"allowed_{name}"
    if not all(item.is_delivered for item in decisions):
        trailing["delivered"] = [int(item.is_delivered) for item in decisions]
    if any(item.request_id for item in decisions):
        trailing["decision_id"] = [item.decision_id for item in decisions]
        trailing["decision_time"] = [format_time(item.context.time) for item in decisions]
    return pd.concat([pd.DataFrame(leading), values, pd.DataFrame(trailing)], axis=1), study
