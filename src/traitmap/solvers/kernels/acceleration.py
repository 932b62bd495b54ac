"""Anderson acceleration of a fixed-point iteration x → g(x), here a few Gauss-Seidel sweeps.

The changes of the residual f = g(x) - x between recent steps are kept orthogonal. Each step removes
their projection from f, and the same combination of the changes of g from g(x). Residuals are
relative to each state's magnitude, so that tiny values count as much as large ones.
"""

from traitmap.solvers.kernels.arithmetic import UNDERFLOW, add_scaled_rows, compute_dot_product
from traitmap.solvers.kernels.arrays import INVERSE_NORM, MEMORY_DEPTH, Workspace
from traitmap.solvers.kernels.compilation import compile_subroutine
from traitmap.solvers.kernels.lanes import absolute, load, store, where

# Blocks of `Workspace.history`, each with a row per state. The last two have `MEMORY_DEPTH` slots.
_WEIGHT, _INPUT, _OUTPUT, _RESIDUAL, _RESIDUAL_CHANGE = range(5)
_OUTPUT_CHANGE = _RESIDUAL_CHANGE + MEMORY_DEPTH
HISTORY_BLOCK_COUNT = _OUTPUT_CHANGE + MEMORY_DEPTH

_MAX_RESIDUAL = 1e6  # A state whose value grows from 0 is ignored, since its square overflows.
_MIN_INDEPENDENT_NORM = 1e-8  # Squared, and relative to the norm before orthogonalization.


@compile_subroutine
def accelerate_values(workspace: Workspace, first: int, stop: int, step: int) -> None:
    """Correct the values of the states `first` to `stop`, to which g was applied `step` times."""
    values, history, size = workspace.value, workspace.history, stop - first
    new_slot = step % MEMORY_DEPTH
    change, output_change = (_RESIDUAL_CHANGE + new_slot) * size, (_OUTPUT_CHANGE + new_slot) * size
    for index in range(size):
        value = load(values, first + index)
        if step == 0:
            magnitude = load(workspace.magnitude, first + index) + absolute(value)
            store(history, _WEIGHT * size + index, 1.0 / (magnitude + UNDERFLOW))
        residual = value - load(history, _INPUT * size + index)
        residual *= load(history, _WEIGHT * size + index)
        residual = where(absolute(residual) < _MAX_RESIDUAL, residual, 0.0)
        store(history, change + index, residual - load(history, _RESIDUAL * size + index))
        store(history, output_change + index, value - load(history, _OUTPUT * size + index))
        store(history, _RESIDUAL * size + index, residual)
        store(history, _OUTPUT * size + index, value)

    slot_count = min(step - 1, MEMORY_DEPTH)
    if slot_count > 0:
        original_norm = compute_dot_product(history, change, history, change, size)
        for age in range(1, slot_count):
            slot = (step - age) % MEMORY_DEPTH
            other = (_RESIDUAL_CHANGE + slot) * size
            factor = compute_dot_product(history, change, history, other, size)
            factor *= 0.0 - load(workspace.scalars, INVERSE_NORM + slot)
            add_scaled_rows(history, change, factor, history, other, size)
            other = (_OUTPUT_CHANGE + slot) * size
            add_scaled_rows(history, output_change, factor, history, other, size)
        norm = compute_dot_product(history, change, history, change, size)
        is_independent = norm > _MIN_INDEPENDENT_NORM * original_norm + UNDERFLOW
        store(workspace.scalars, INVERSE_NORM + new_slot, where(is_independent, 1.0 / norm, 0.0))
    for age in range(slot_count):
        slot = (step - age) % MEMORY_DEPTH
        other = (_RESIDUAL_CHANGE + slot) * size
        factor = compute_dot_product(history, _RESIDUAL * size, history, other, size)
        factor *= 0.0 - load(workspace.scalars, INVERSE_NORM + slot)
        add_scaled_rows(values, first, factor, history, (_OUTPUT_CHANGE + slot) * size, size)
    for index in range(size):
        store(history, _INPUT * size + index, load(values, first + index))
