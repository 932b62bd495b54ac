"""Identify a trial's actions and its control, and the actions that each decision allowed."""

import unicodedata

import numpy as np
import pandas as pd

from traitmap.errors import InputError, format_unknown_name
from traitmap.tables import normalize_name
from traitmap.trials.arrays import Integers, Mask, encode_bits
from traitmap.trials.data.visits import Visits
from traitmap.trials.study import MAX_ACTION_COUNT, Study

_DEFAULT_CONTROL_NAMES = ("none", "control", "nothing", "no", "placebo", "false", "0")


def list_actions(visits: Visits) -> list[str]:
    """Return the actions that the study declares, or else those in the log."""
    study = visits.study
    declared = study.actions or (
        list(study.propensity) if isinstance(study.propensity, dict) else []
    )
    actions = declared or visits.read_labels(study.action)
    if not 2 <= len(actions) <= MAX_ACTION_COUNT:
        raise InputError(
            f"A trial compares 2 to {MAX_ACTION_COUNT} actions, and {study.action!r} holds "
            f"{len(actions):,}. Check `action` in the study, and give a control a name, as none."
        )
    spellings: dict[str, str] = {}
    for action in [] if declared else actions:
        key = normalize_name(unicodedata.normalize("NFKC", action)).strip(".,;")
        if (similar := spellings.setdefault(key, action)) != action:
            raise InputError(
                f"{visits.table.name} has the actions {similar!r} and {action!r}. Spell them "
                "alike, or list both under `actions` in the study."
            )
    return actions


def find_control(study: Study, actions: list[str]) -> int:
    """Return the index of the study's control, of an action named like one, or else 0."""
    default = next((name for name in actions if name.lower() in _DEFAULT_CONTROL_NAMES), None)
    if study.treatment_probability is not None and not (study.control or default):
        raise InputError(
            "`treatment_probability` is the probability of any action but the control. Set "
            f"`control` in the study to one of: {', '.join(actions)}."
        )
    return find_action(study.control or default or actions[0], actions, "control")


def find_action(name: str, actions: list[str], key: str) -> int:
    """Return the index of an action that the study names under `key`."""
    normalized = [normalize_name(action) for action in actions]
    if normalize_name(name) not in normalized:
        raise InputError(f"In `{key}` of the study: {format_unknown_name('action', name, actions)}")
    return normalized.index(normalize_name(name))


def find_contrasts(
    study: Study, actions: list[str], control: int
) -> dict[str, tuple[list[int], list[int]]]:
    """Return the indices of each contrast's actions, and of those that they are compared with."""
    contrasts = {}
    for name, contrast in study.contrasts.items():
        treated, reference = (
            sorted({find_action(action, actions, f"contrasts.{name}") for action in group})
            for group in (contrast.actions, contrast.against or [actions[control]])
        )
        if normalize_name(name) in map(normalize_name, actions):
            raise InputError(f"The contrast {name!r} has the name of an action. Rename it.")
        if shared := set(treated) & set(reference):
            raise InputError(
                f"The contrast {name!r} has {actions[min(shared)]!r} on both sides. To compare two "
                'actions, write { actions = ["a"], against = ["b"] }. A list alone is compared '
                f"with the control, {actions[control]!r}."
            )
        contrasts[name] = treated, reference
    return contrasts


def find_allowed_actions(
    visits: Visits,
    actions: list[str],
    action: Integers,
    order: Integers,
    is_decision: Mask,
    allowed_flags: dict[int, Mask],
) -> Mask:
    """Apply the study's `allowed` and `once`.

    Args:
        visits: The log.
        actions: The action names.
        action: The action at each visit.
        order: The attended visits, sorted.
        is_decision: Which entries of `order` are decisions.
        allowed_flags: For each action that has a flag, its value at each visit.

    Returns:
        Whether the action was allowed, as (actions, decisions).

    Raises:
        InputError: If an action was given where it was not allowed.
    """
    rows = order[is_decision]
    is_allowed = np.ones((len(actions), len(rows)), bool)
    is_allowed[np.bincount(action[rows], minlength=len(actions)) == 0] = False
    for index, flags in allowed_flags.items():
        is_allowed[index] &= flags[rows]
    for name in visits.study.once:
        index = find_action(name, actions, "once")
        is_given = pd.Series(action[order] == index)
        earlier_count = is_given.groupby(visits.person[order]).cumsum() - is_given
        is_allowed[index] &= earlier_count.to_numpy()[is_decision] == 0
    if len(invalid := rows[~is_allowed[action[rows], np.arange(len(rows))]]):
        first = invalid.min()
        raise InputError(
            f"{visits.format_location(first)}: {actions[action[first]]!r} was given where it was "
            "not allowed. Correct the row, or `allowed` and `once` in the study."
        )
    return is_allowed


def index_action_sets(visits: Visits, is_allowed: Mask, action: Integers) -> tuple[Mask, Integers]:
    """Return the distinct sets of allowed actions, and each decision's index into them."""
    was_given = np.bincount(action, minlength=len(is_allowed)) > 0
    if was_given.sum() < 2:
        raise InputError(f"{visits.table.name}: only one action has decisions, so none compares.")
    action_set, patterns = pd.factorize(encode_bits(is_allowed & was_given[:, None]), sort=True)
    action_sets = (patterns[:, None] >> np.arange(len(is_allowed))[::-1]) & 1 == 1
    return action_sets, action_set.astype(np.int32)
