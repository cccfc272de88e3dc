"""SIMD integer vectors as values in kernels. LLVM maps them to the registers that the CPU has.

A tuple of zeros specifies a vector's length and element type. Array indices count whole vectors.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, overload, register_model


class Vector(types.Type):  # type: ignore[misc]
    """The numba type of a vector of `count` integers of type `dtype`."""

    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"Vector({dtype}, {count})")


def _get_llvm_type(vector: Vector, bits: int = 0) -> Any:
    return ir.VectorType(ir.IntType(bits or vector.dtype.bitwidth), vector.count)


register_model(Vector)(
    lambda manager, kind: models.PrimitiveModel(manager, kind, _get_llvm_type(kind))
)


def _get_vector_pointer(
    context: Any, builder: Any, signature: Any, arguments: Any, llvm_type: Any
) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.gep(builder.bitcast(array.data, llvm_type.as_pointer()), [arguments[1]])


def _load_vector(typing_context: Any, array: Any, index: Any, like: Any) -> Any:
    """Return the vector at `index` of the contiguous `array`, with the type of `like`."""
    vector_type = Vector(like.dtype, like.count)

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(
            _get_vector_pointer(
                context, builder, signature, arguments, _get_llvm_type(vector_type)
            ),
            align=1,
        )

    return (
        (vector_type(array, types.intp, like), generate_code) if array.dtype == like.dtype else None
    )


def _store_vector(typing_context: Any, array: Any, index: Any, vector: Any) -> Any:
    """Write `vector` at `index` of the contiguous `array`, truncated to its element type."""
    llvm_type = _get_llvm_type(vector, array.dtype.bitwidth)

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        value = builder.trunc(arguments[2], llvm_type)
        builder.store(
            value, _get_vector_pointer(context, builder, signature, arguments, llvm_type), align=1
        )

    return types.void(array, types.intp, vector), generate_code


def _define_lanewise(emit_instruction: Callable[[Any, Any, Any], Any]) -> Any:
    """Return a binary intrinsic on vectors. An integer right operand is broadcast to all lanes."""

    def define_intrinsic(typing_context: Any, left: Any, right: Any) -> Any:
        def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            other, index = arguments[1], ir.IntType(32)
            if not isinstance(right, Vector):
                number = context.cast(builder, other, right, left.dtype)
                first = builder.insert_element(_get_llvm_type(left)(None), number, index(0))
                other = builder.shuffle_vector(first, first, ir.VectorType(index, left.count)(None))
            return emit_instruction(builder, arguments[0], other)

        return left(left, right), generate_code

    return intrinsic(define_intrinsic)


def _register_operator(symbol: Any, instruction: str) -> None:
    operation = _define_lanewise(lambda builder, a, b: getattr(builder, instruction)(a, b))
    overload(symbol)(lambda a, b: (lambda a, b: operation(a, b)) if isinstance(a, Vector) else None)


load_vector, store_vector = intrinsic(_load_vector), intrinsic(_store_vector)
select_max = _define_lanewise(
    lambda builder, a, b: builder.select(builder.icmp_signed(">", a, b), a, b)
)
_register_operator(operator.add, "add")
_register_operator(operator.sub, "sub")
_register_operator(operator.mul, "mul")
_register_operator(operator.and_, "and_")
_register_operator(operator.or_, "or_")
_register_operator(operator.lshift, "shl")
