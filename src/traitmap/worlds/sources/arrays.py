"""Build a world from dense or sparse arrays."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from traitmap.errors import InputError, format_unknown_name
from traitmap.worlds.assembly import (
    WorldDetails,
    append_notes,
    assemble_world,
    validate_state_count,
)
from traitmap.worlds.data import Floats
from traitmap.worlds.formulas import ONE, Formula, ScaledFormulas
from traitmap.worlds.offsets import compute_offsets
from traitmap.worlds.world import World

_AXIS_ORDER_HINT = (
    "If it is in pymdptoolbox's order, (actions, states, states), pass np.swapaxes({}, 0, 1)."
)
_NAME_TEMPLATE = "".join(f"#{suffix:02} " for suffix in range(100))


def world_from_arrays(
    transitions: Any,
    rewards: Any,
    *,
    start: Any = 0,
    terminal: Iterable[Any] = (),
    intended: ArrayLike | None = None,
    states: Sequence[Any] | None = None,
    actions: Sequence[Any] | None = None,
    **details: Unpack[WorldDetails],
) -> World:
    """Build a world from arrays. It keeps their probabilities unless `confidence` is set.

    Args:
        transitions: Probabilities as (states, actions, states), or as a matrix, dense or sparse,
            with the row `state * actions + action`. A row of zeros marks an unavailable action.
        rewards: As (states, actions), or in the shape of `transitions`.
        start: A state's index or name, a mapping from names to probabilities, or a distribution.
        terminal: The indices or names of the states that end an episode. Their rows are ignored.
        intended: The index of each action's intended next state, as (states, actions). Without
            it a stochastic world has values and a policy, but no behaviors.
        states: The states' names, by default their indices.
        actions: The actions' names, by default their indices.
        details: `name`, `parameters`, `traits`, `horizon` and the rest of `WorldDetails`.

    Returns:
        The world.

    Raises:
        InputError: If a shape, a name, a probability or a reward is invalid.
    """
    matrix = _convert_to_matrix(transitions, "transitions")
    state_count = matrix.shape[1]
    validate_state_count(state_count)
    shape = (state_count, matrix.shape[0] // state_count)
    state_names, action_names = (
        _validate_names(states, shape[0], "states"),
        _validate_names(actions, shape[1], "actions"),
    )

    is_terminal = np.zeros(state_count, bool)
    is_terminal[[_get_state_index(state, state_names) for state in terminal]] = True
    row_sizes, next_state, probabilities = _list_entries(matrix, is_terminal.repeat(shape[1]))
    rows = row_sizes.nonzero()[0]
    outcome_counts = row_sizes[rows]
    action_offsets = compute_offsets(row_sizes > 0)[:: shape[1]].copy()
    errors = [
        f"State {state_names[state]!r} has no action. Give it one, or list it as terminal."
        for state in ((action_offsets[1:] == action_offsets[:-1]) & ~is_terminal).nonzero()[0]
    ]
    if intended is not None:
        outcome_counts, next_state, probabilities = _sort_intended_first(
            outcome_counts, next_state, probabilities, _validate_intended(intended, shape, rows)
        )
    pattern = {
        "states": state_names,
        "actions": action_names,
        "state_action_offsets": action_offsets,
        "action_indices": (rows - rows // shape[1] * shape[1]).astype(np.int32),
        "outcome_offsets": compute_offsets(outcome_counts),
        "next_state": next_state.astype(np.int32, copy=False),
        "formulas": (ONE,),
        "probability": ScaledFormulas.from_constants(probabilities),
        "reward": ScaledFormulas.from_constants(
            _select_outcome_rewards(rewards, shape, rows, outcome_counts, next_state)
        ),
        "intentions_known": intended is not None or bool((outcome_counts == 1).all()),
    }
    if isinstance(start, int | np.integer):
        start = np.arange(state_count) == _get_state_index(start, state_names)
    world = assemble_world(pattern, start, errors, **details)
    if shape[0] == shape[1] > 1 and np.ndim(transitions) == 3:
        note = "transitions has equally many states and actions, and is read as (states, actions, "
        note += f"states). {_AXIS_ORDER_HINT.format('transitions')}"
        world = append_notes(world, [note])
    return world if intended is None else add_confidence(world)


def add_confidence(world: World) -> World:
    """Return `world` with `confidence`, once it is set, as each intended outcome's probability.

    The other outcomes keep their proportions, and deterministic actions stay deterministic.
    """
    intended_outcomes = world.outcome_offsets[:-1]
    slips = world.probability.terms[0].scale.copy()
    slips[intended_outcomes] = 0
    slip_totals = np.add.reduceat(slips, intended_outcomes)
    is_stochastic = slip_totals > 0
    if not is_stochastic.any():
        return world
    scale = slips / np.where(is_stochastic, slip_totals, 1)[world.outcome_state_actions]
    scale[intended_outcomes] = 1
    formula = np.where(is_stochastic[world.outcome_state_actions], 2, 0).astype(np.int32)
    formula[intended_outcomes[is_stochastic]] = 1
    return replace(
        world,
        formulas=(ONE, Formula.from_text("confidence"), Formula.from_text("1 - confidence")),
        probability=ScaledFormulas(scale, formula),
        default_probability=world.probability,
    )


def _convert_to_matrix(values: Any, name: str) -> Any:
    """Return `values` as a dense or CSR matrix with one row per state and action."""
    is_sequence = isinstance(values, list | tuple) or getattr(values, "dtype", None) == "O"
    if is_sequence and any(map(sparse.issparse, values)):
        raise InputError(
            f"{name} is a sequence of sparse matrices. If it has one per action, as in "
            f"pymdptoolbox, pass scipy.sparse.hstack({name}).reshape(-1, state_count)."
        )
    try:
        array: Any = values if sparse.issparse(values) else np.asarray(values, float)
    except (TypeError, ValueError):
        raise InputError(f"{name} must be one array of numbers, dense or sparse.") from None
    state_count = array.shape[-1] if array.ndim else 0
    is_valid_3d = array.ndim == 3 and array.shape[0] == state_count
    is_valid_2d = array.ndim == 2 and state_count and array.shape[0] % state_count == 0
    if not (is_valid_3d or is_valid_2d) or 0 in array.shape:
        is_action_major = array.ndim == 3 and array.shape[1] == state_count
        raise InputError(
            f"{name} has shape {array.shape}. Give (states, actions, states), or a matrix of shape "
            "(states * actions, states)." + f" {_AXIS_ORDER_HINT.format(name)}" * is_action_major
        )
    if not sparse.issparse(array):
        return array.reshape(-1, state_count)
    is_canonical = array.format == "csr" and array.dtype == float and array.has_canonical_format
    if is_canonical and array.data.all():
        return array
    matrix = sparse.csr_array(array.reshape(-1, state_count), dtype=float, copy=True)
    matrix.sum_duplicates()
    if not matrix.data.all():
        matrix.eliminate_zeros()
    return matrix


def _list_entries(matrix: Any, is_ignored: np.ndarray) -> tuple[np.ndarray, np.ndarray, Floats]:
    """Return each row's count of nonzero entries, and new arrays of their columns and values.

    The rows that `is_ignored` marks count as empty.
    """
    if sparse.issparse(matrix):
        sizes = matrix.indptr[1:] - matrix.indptr[:-1]
        columns, values = matrix.indices[: matrix.nnz], matrix.data[: matrix.nnz]
        if not sizes[is_ignored].any():
            return sizes, columns.astype(np.int32), values.copy()
        is_kept = (~is_ignored).repeat(sizes)
        return sizes * ~is_ignored, columns[is_kept], values[is_kept]
    columns = np.broadcast_to(np.arange(matrix.shape[1], dtype=np.int32), matrix.shape)
    is_kept = matrix != 0
    is_kept[is_ignored] = False
    if is_kept.all():
        return np.full(len(matrix), matrix.shape[1]), columns.flatten(), matrix.flatten()
    return np.count_nonzero(is_kept, axis=1), columns[is_kept], matrix[is_kept]


def _select_outcome_rewards(
    rewards: Any,
    shape: tuple[int, int],
    rows: np.ndarray,
    outcome_counts: np.ndarray,
    next_state: np.ndarray,
) -> Floats:
    pair_count = shape[0] * shape[1]
    if np.shape(rewards) in (shape, (pair_count,)):
        pair_rewards = rewards.toarray() if sparse.issparse(rewards) else np.asarray(rewards, float)
        return np.repeat(pair_rewards.ravel()[rows], outcome_counts)
    if np.shape(rewards) in ((*shape, shape[0]), (pair_count, shape[0])):
        matrix = _convert_to_matrix(rewards, "rewards")
        indices = np.repeat(rows, outcome_counts), next_state
        return np.asarray(matrix[indices]).ravel() if len(rows) else np.zeros(0)
    hints = {
        (shape[1], shape[0], shape[0]): f" {_AXIS_ORDER_HINT.format('rewards')}",
        shape[::-1]: " If it is (actions, states), transpose it.",
        shape[:1]: " If it has one reward per state, repeat it for each action.",
    }
    raise InputError(
        f"rewards has shape {np.shape(rewards)}. Give {shape}, or the shape of the transitions."
        + hints.get(np.shape(rewards), "")
    )


def _validate_intended(intended: ArrayLike, shape: tuple[int, int], rows: np.ndarray) -> np.ndarray:
    table = np.asarray(intended)
    if table.shape == shape and table.dtype.kind in "iu":
        intended_states = table.ravel()[rows]
        if ((intended_states >= 0) & (intended_states < shape[0])).all():
            return intended_states
    raise InputError(f"intended must hold states' indices, in the shape {shape}.")


def _sort_intended_first(
    outcome_counts: np.ndarray,
    next_state: np.ndarray,
    probabilities: Floats,
    intended_states: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, Floats]:
    """Put each intended outcome before the others, even if its probability is 0."""
    state_actions = np.repeat(np.arange(len(outcome_counts)), outcome_counts)
    is_intended = next_state == intended_states[state_actions]
    intended_probabilities = np.zeros(len(intended_states))
    intended_probabilities[state_actions[is_intended]] = probabilities[is_intended]
    state_actions = np.concatenate([np.arange(len(intended_states)), state_actions[~is_intended]])
    order = np.argsort(state_actions, kind="stable")
    next_state = np.concatenate([intended_states, next_state[~is_intended]])
    return (
        np.bincount(state_actions),
        next_state[order],
        np.concatenate([intended_probabilities, probabilities[~is_intended]])[order],
    )


def _validate_names(labels: Sequence[Any] | None, count: int, kind: str) -> tuple[str, ...]:
    if labels is None:
        return _list_index_names(count)
    names = tuple(map(str, labels))
    if len(set(names)) != count or len(names) != count:
        raise InputError(f"The arrays have {count} {kind}, so give {count} different names.")
    return names


def _list_index_names(count: int) -> tuple[str, ...]:
    """Return "0", "1", ... Splitting one string is faster than calling `str`."""
    blocks = (_NAME_TEMPLATE.replace("#", str(prefix)) for prefix in range(1, -(-count // 100)))
    return (*map(str, range(min(count, 100))), *"".join(blocks).split())[:count]


def _get_state_index(state: Any, names: tuple[str, ...]) -> int:
    if isinstance(state, bool | np.bool_):
        raise InputError("Give terminal states by index or name, not as a mask.")
    if isinstance(state, int | np.integer) and 0 <= state < len(names):
        return int(state)
    if str(state) not in names:
        raise InputError(format_unknown_name("state", state, names))
    return names.index(str(state))
