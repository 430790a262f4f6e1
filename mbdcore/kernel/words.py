"""A record seen as plain numbers, for kernels that know its fields only by their offsets."""

from collections.abc import Callable
from typing import Any

import numba
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array

from mbdcore.kernel.jit import Floats


def _words(typing_context: Any, record: Any) -> Any:
    array_type = numba.float64[::1]

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        count, size = (context.get_constant(numba.intp, n) for n in (record.size // 8, 8))
        data = builder.bitcast(values[0], context.get_data_type(numba.float64).as_pointer())
        array = context.make_array(array_type)(context, builder)
        populate_array(array, data, [count], [size], size, meminfo=None)
        return array._getvalue()

    return array_type(record), generate


words: Callable[[object], Floats] = intrinsic(_words)
"""`words(m)` in a kernel: the record's memory as doubles. A field is at its offset over 8.

It is for real fields only: compiled code takes it that a double never overlaps an integer.
"""
