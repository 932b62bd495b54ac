"""Numba primitives with which one kernel serves one user, or a SIMD block of users.

A value holds one float for each *lane*. The arrays select the width when a kernel is compiled:
`load` returns a plain float from an array of shape (rows,), and a SIMD vector from a C-ordered one
of shape (rows, LANE_COUNT). Arithmetic is elementwise, and a scalar is broadcast to every lane.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

LANE_COUNT = 8

Lanes = Any  # In annotations: one float or boolean per lane.


class _Vector(types.Type):
    def __init__(self, element: str) -> None:
        super().__init__(name=f"lanes of {element}")


_FLOAT_LANES, _BOOL_LANES = _Vector("float"), _Vector("bool")
_DOUBLES = ir.VectorType(ir.DoubleType(), LANE_COUNT)
_BITS = ir.VectorType(ir.IntType(1), LANE_COUNT)
_LANE_INDEX = ir.IntType(32)


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: _Vector) -> None:
        super().__init__(manager, numba_type, _DOUBLES if numba_type == _FLOAT_LANES else _BITS)


class _Call:
    """The operands of a primitive's call, for the function that emits its LLVM instructions."""

    def __init__(self, context: Any, builder: Any, signature: Any, values: Any) -> None:
        self.context, self.builder, self.values = context, builder, values
        self.types, self.result_type = signature.args, signature.return_type

    def convert_operand(self, position: int, target_type: Any = None) -> Any:
        """Return an operand as `target_type`, by default the type of the result."""
        value, source_type = self.values[position], self.types[position]
        target_type = target_type or self.result_type
        if isinstance(source_type, _Vector):
            return value
        if not isinstance(target_type, _Vector):
            return self.context.cast(self.builder, value, source_type, target_type)
        number = self.convert_operand(position, types.float64)
        first = self.builder.insert_element(_DOUBLES(ir.Undefined), number, _LANE_INDEX(0))
        zeros = ir.VectorType(_LANE_INDEX, LANE_COUNT)(None)
        return self.builder.shuffle_vector(first, first, zeros)

    def compute_row_pointer(self) -> Any:
        """Return the address in the array of operand 0 of the row in operand 1."""
        model = self.context.data_model_manager[self.types[0]]
        data = model.get(self.builder, self.values[0], "data")
        if self.types[0].ndim == 2:
            data = self.builder.bitcast(data, _DOUBLES.as_pointer())
        return self.builder.gep(data, [self.convert_operand(1, types.intp)])

    def compute_lane_pointer(self) -> Any:
        """Return the address in that row of the lane in operand 2."""
        row = self.builder.bitcast(self.compute_row_pointer(), ir.DoubleType().as_pointer())
        return self.builder.gep(row, [self.convert_operand(2, types.intp)])


def _define_primitive(infer_type: Callable[..., Any]) -> Callable[[Callable[..., Any]], Any]:
    """Turn a function that emits LLVM instructions into one that kernels can call."""

    def define(emit: Callable[..., Any]) -> Any:
        type_callable(emit)(lambda context: infer_type)
        parameters = [types.Any] * infer_type.__code__.co_argcount
        lower_builtin(emit, *parameters)(lambda *arguments: emit(_Call(*arguments)))
        return emit

    return define


def _infer_float_type(*operands: Any) -> Any:
    is_vector = any(isinstance(x, _Vector) or getattr(x, "ndim", 0) == 2 for x in operands)
    return _FLOAT_LANES if is_vector else types.float64


def _infer_row_type(array: Any) -> Any:
    return _FLOAT_LANES if array.ndim == 2 else array.dtype


@_define_primitive(
    lambda array, row: _infer_row_type(array) if array.dtype == types.float64 else types.intp
)
def load(call: _Call) -> Lanes:
    """`load(array, row)`, without a check for a negative `row`. An integer is widened."""
    value = call.builder.load(call.compute_row_pointer(), align=call.types[0].dtype.bitwidth // 8)
    return call.context.cast(call.builder, value, _infer_row_type(call.types[0]), call.result_type)


@_define_primitive(lambda array, row, value: types.none)
def store(call: _Call) -> Any:
    """`store(array, row, value)`."""
    value = call.convert_operand(2, _infer_row_type(call.types[0]))
    call.builder.store(value, call.compute_row_pointer(), align=call.types[0].dtype.bitwidth // 8)
    return call.context.get_dummy_value()


@_define_primitive(lambda array, row, lane: types.float64)
def load_lane(call: _Call) -> Any:
    """`load_lane(array, row, lane)`."""
    return call.builder.load(call.compute_lane_pointer())


@_define_primitive(lambda array, row, lane, value: types.none)
def store_lane(call: _Call) -> Any:
    """`store_lane(array, row, lane, value)`."""
    call.builder.store(call.convert_operand(3, types.float64), call.compute_lane_pointer())
    return call.context.get_dummy_value()


@_define_primitive(lambda array: types.intp)
def count_lanes(call: _Call) -> Any:
    """`count_lanes(array)`."""
    return call.context.get_constant(types.intp, LANE_COUNT if call.types[0].ndim == 2 else 1)


@_define_primitive(lambda lanes: types.float64)
def get_first_lane(call: _Call) -> Any:
    """`get_first_lane(lanes)`."""
    (value,) = call.values
    is_vector = call.types[0] == _FLOAT_LANES
    return call.builder.extract_element(value, _LANE_INDEX(0)) if is_vector else value


@_define_primitive(lambda scalar, template: _infer_float_type(template))
def splat(call: _Call) -> Lanes:
    """`splat(scalar, template)`: `scalar` in every lane of the value or array `template`."""
    return call.convert_operand(0)


@_define_primitive(lambda condition, left, right: _infer_float_type(condition, left, right))
def where(call: _Call) -> Lanes:
    """`where(condition, if_true, if_false)`."""
    return call.builder.select(call.values[0], call.convert_operand(1), call.convert_operand(2))


@_define_primitive(lambda left, right: _infer_float_type(left, right))
def maximum(call: _Call) -> Lanes:
    """`maximum(left, right)`."""
    left, right = call.convert_operand(0), call.convert_operand(1)
    return call.builder.select(call.builder.fcmp_ordered(">", left, right), left, right)


@_define_primitive(lambda condition: types.boolean)
def any_lane(call: _Call) -> Any:
    """`any_lane(condition)`: whether `condition` holds in any lane."""
    bits = ir.IntType(LANE_COUNT if call.types[0] == _BOOL_LANES else 1)
    return call.builder.icmp_unsigned("!=", call.builder.bitcast(call.values[0], bits), bits(0))


@_define_primitive(lambda lanes: lanes)
def absolute(call: _Call) -> Lanes:
    """`absolute(lanes)`."""
    (value,) = call.values
    name = f"llvm.fabs.v{LANE_COUNT}f64" if value.type == _DOUBLES else "llvm.fabs.f64"
    signature = ir.FunctionType(value.type, [value.type])
    function = cgutils.get_or_insert_function(call.builder.module, signature, name)
    return call.builder.call(function, [value])


def _shift_bits(call: _Call, shift: Callable[..., Any], mask: int) -> Any:
    builder, (value,) = call.builder, call.values
    integers = ir.IntType(64)
    if value.type == _DOUBLES:
        integers = ir.VectorType(integers, LANE_COUNT)
    shifted = shift(builder.bitcast(value, integers), integers(52))
    return builder.bitcast(builder.or_(shifted, integers(mask)), value.type)


@_define_primitive(lambda lanes: lanes)
def shift_into_exponent(call: _Call) -> Lanes:
    """Return the float whose exponent field holds the low bits of the operand's mantissa."""
    return _shift_bits(call, call.builder.shl, 0)


@_define_primitive(lambda lanes: lanes)
def shift_out_of_exponent(call: _Call) -> Lanes:
    """Return 2^52 plus the exponent field of the positive operand."""
    return _shift_bits(call, call.builder.lshr, (1023 + 52) << 52)


def _define_operator(operation: Any, result: Any, emit: Callable[..., Any]) -> None:
    @type_callable(operation)
    def infer_type(context: Any) -> Any:
        return lambda left, right: result if _FLOAT_LANES in (left, right) else None

    @lower_builtin(operation, _Vector, _Vector)
    @lower_builtin(operation, _Vector, types.Number)
    @lower_builtin(operation, types.Number, _Vector)
    def lower(*arguments: Any) -> Any:
        call = _Call(*arguments)
        return emit(call.builder, *(call.convert_operand(i, _FLOAT_LANES) for i in range(2)))


def _emit_arithmetic(instruction: str) -> Callable[..., Any]:
    return lambda builder, *operands: getattr(builder, instruction)(*operands, flags=["contract"])


def _emit_comparison(symbol: str) -> Callable[..., Any]:
    return lambda builder, *operands: builder.fcmp_ordered(symbol, *operands)


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define_operator(getattr(operator, _name), _FLOAT_LANES, _emit_arithmetic(_instruction))
    _define_operator(getattr(operator, f"i{_name}"), _FLOAT_LANES, _emit_arithmetic(_instruction))
for _name, _symbol in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "=="}.items():
    _define_operator(getattr(operator, _name), _BOOL_LANES, _emit_comparison(_symbol))
