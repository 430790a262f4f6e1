"""Raw addresses in jitted code: calling a C function, and reaching the memory that it uses."""

from typing import Any

import numba
from llvmlite import ir
from numba.extending import intrinsic


def _calling(result: Any) -> Any:
    def call(typing_context: Any, address: Any, arguments: Any) -> Any:
        """Integers and pointers travel alike, as 64 bits; reals travel as doubles."""

        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            passed = []
            for i, kind in enumerate(arguments):
                wanted = numba.float64 if isinstance(kind, numba.types.Float) else numba.int64
                passed.append(
                    context.cast(builder, builder.extract_value(values[1], i), kind, wanted)
                )
            prototype = ir.FunctionType(context.get_value_type(result), [v.type for v in passed])
            return builder.call(builder.inttoptr(values[0], prototype.as_pointer()), passed)

        return result(address, arguments), generate

    return intrinsic(call)


call = _calling(numba.int32)
"""`call(address, (arguments...))` for a function that returns a status."""
call_long = _calling(numba.int64)


def _pointer(typing_context: Any, address: Any, element: Any) -> Any:
    kind = numba.types.CPointer(element.dtype)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.inttoptr(values[0], context.get_value_type(kind))

    return kind(address, element), generate


pointer = intrinsic(_pointer)
"""`pointer(address, np.float32)`, to be indexed."""


def _reinterpret(typing_context: Any, value: Any, wanted: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.bitcast(values[0], context.get_value_type(wanted.dtype))

    return wanted.dtype(value, wanted), generate


reinterpret = intrinsic(_reinterpret)
"""`reinterpret(number, np.int64)`: the same bits as a type of the same size."""


def _field_address(typing_context: Any, record: Any, name: Any) -> Any:
    if not isinstance(name, numba.types.StringLiteral):
        return None

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        offset = ir.IntType(64)(record.offset(name.literal_value))
        return builder.add(builder.ptrtoint(values[0], ir.IntType(64)), offset)

    return numba.int64(record, name), generate


field_address = intrinsic(prefer_literal=True)(_field_address)


def _publish_writes(typing_context: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.fence("release")
        return context.get_dummy_value()

    return numba.types.none(), generate


publish_writes = intrinsic(_publish_writes)
"""Other threads see what was written before this no later than what is written after it."""
