"""Pass a named tuple of arrays between kernels by reference.

Numba passes a tuple by value, as one argument for each field of each array. With hundreds of them
in every function, compilation takes twice as long.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    infer_getattr,
    lower_builtin,
    lower_getattr_generic,
    models,
    register_model,
    type_callable,
)


class _Reference(types.Type):
    def __init__(self, target: Any) -> None:
        self.target = target
        super().__init__(name=f"reference to {target.instance_class.__name__}")

    @property
    def key(self) -> Any:
        return self.target

    @property
    def mangling_args(self) -> tuple[str, tuple[Any, ...]]:
        return "reference", (self.target,)


@register_model(_Reference)
class _ReferenceModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: _Reference) -> None:
        pointer = manager.lookup(numba_type.target).get_value_type().as_pointer()
        super().__init__(manager, numba_type, pointer)


def create_reference(record: Any) -> Any:
    """In a kernel, return a reference to the named tuple `record`, valid until it returns."""
    return record


type_callable(create_reference)(lambda context: lambda record: _Reference(record))


@lower_builtin(create_reference, types.BaseNamedTuple)
def _lower_reference(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    pointer = cgutils.alloca_once_value(builder, values[0])
    # Empty assembly hides the pointer's origin, so that no invariant load can precede the store.
    function_type = ir.FunctionType(pointer.type, [pointer.type])
    return builder.asm(function_type, "", "=r,0,~{memory}", [pointer], side_effect=True)


@infer_getattr
class _FieldTemplate(AttributeTemplate):
    key = _Reference

    def generic_resolve(self, reference: _Reference, name: str) -> Any:
        target = reference.target
        return target[target.fields.index(name)] if name in target.fields else None


@lower_getattr_generic(_Reference)
def _lower_field(context: Any, builder: Any, reference: _Reference, pointer: Any, name: str) -> Any:
    value = builder.load(
        cgutils.gep_inbounds(builder, pointer, 0, reference.target.fields.index(name))
    )
    value.set_metadata("invariant.load", builder.module.add_metadata([]))
    return value
