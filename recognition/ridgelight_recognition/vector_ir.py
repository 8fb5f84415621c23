"""Intrinsics in LLVM's portable vector IR, for inner loops that Numba does not vectorize."""

import inspect
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

INDEX = ir.IntType(64)


def define_intrinsic(generate_code: Callable[..., None]) -> Any:
    """Return the intrinsic whose code ``generate_code(builder, *arguments)`` emits.

    An array arrives as a pointer to its contiguous data, and an integer as an `INDEX`. Pass offsets
    instead of slices, whose reference counting would cost as much as the arithmetic.
    """

    def lower_call(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values = (
            context.make_array(kind)(context, builder, value).data
            if isinstance(kind, types.Array)
            else value
            for kind, value in zip(signature.args, arguments, strict=True)
        )
        generate_code(builder, *values)
        return context.get_dummy_value()

    def resolve_types(_context: Any, *kinds: Any) -> Any:
        kinds = tuple(types.int64 if isinstance(kind, types.Integer) else kind for kind in kinds)
        return types.void(*kinds), lower_call

    resolve_types.__signature__ = inspect.signature(generate_code)  # type: ignore[attr-defined]
    return intrinsic(resolve_types)


def load_vector(builder: Any, array: Any, offset: Any, size: int) -> Any:
    """Return ``array[offset : offset + size]``."""
    vector_type = ir.VectorType(array.type.pointee, size)
    pointer = builder.bitcast(builder.gep(array, [offset]), vector_type.as_pointer())
    return builder.load(pointer, align=1)


def store_vector(builder: Any, array: Any, offset: Any, vector: Any) -> None:
    """Write `vector` to `array` at `offset`."""
    pointer = builder.bitcast(builder.gep(array, [offset]), vector.type.as_pointer())
    builder.store(vector, pointer, align=1)


def shuffle_vector(builder: Any, vector: Any, indices: list[int]) -> Any:
    """Return the elements of `vector` at `indices`, and 0 for an index outside it."""
    size = vector.type.count
    mask = [index if 0 <= index < size else size for index in indices]
    return builder.shuffle_vector(
        vector, vector.type(None), ir.VectorType(ir.IntType(32), len(mask))(mask)
    )


def broadcast_scalar(builder: Any, value: Any, size: int) -> Any:
    """Return a vector of `size` copies of `value`."""
    vector = builder.insert_element(ir.VectorType(value.type, size)(None), value, INDEX(0))
    return shuffle_vector(builder, vector, [0] * size)


def multiply_add(builder: Any, vector: Any, factor: Any, addend: Any) -> Any:
    """Return ``vector * factor + addend`` for a scalar `factor`, fused if the processor can."""
    factors = broadcast_scalar(builder, factor, vector.type.count)
    product = builder.fmul(vector, factors, flags=["contract"])
    return builder.fadd(product, addend, flags=["contract"])
