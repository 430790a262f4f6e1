"""One communication step for a program that drives the run, with the values that it has set."""

import math

from mbdcore.cosim.loop import tables as t
from mbdcore.cosim.loop.exchange import succeeded
from mbdcore.cosim.loop.stepping import run
from mbdcore.kernel.calls import call, field_address
from mbdcore.kernel.jit import loop_kernel
from mbdcore.kernel.records import Array, Struct

NOT_TAKEN = -1
_MOST_STEPS = 64


class Request(Struct):
    limit: float
    end: float  # of the step, once it is taken
    review: int  # from so many steps on, Python has work to do
    set_count: int
    drops_rows: int


class Set(Struct):
    value: float
    function: int
    reference: int
    component: int


@loop_kernel
def drive(e: t.Engine, request: Request, sets: Array[Set]) -> int:
    """Set reals and run to the next communication point, unless that is at or past the limit.

    PAUSED says that nothing is left for Python to do.
    """
    clock = e.clock[0]
    grid = clock.base
    count = math.floor((clock.time * grid.denominator - grid.origin) / grid.stride + 1e-6) + 1
    end = (grid.origin + count * grid.stride) / grid.denominator
    if end >= request.limit - 2.0 * clock.slack or clock.halt:
        return NOT_TAKEN
    request.end = clock.pause = end
    for index in range(request.set_count):
        given = sets[index]
        component = e.components[given.component]
        clock.calling, clock.failed_component = component.number, given.component
        reference, value = field_address(given, "reference"), field_address(given, "value")
        if not succeeded(
            component, call(given.function, (component.handle, reference, 1, value, 1))
        ):
            return t.CALL_FAILED
    status = run(e, _MOST_STEPS)
    if request.drops_rows:
        clock.rows_read = clock.rows_written
    return t.GOING if status == t.PAUSED and clock.steps >= request.review else status
