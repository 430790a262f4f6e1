"""Moving values: from sources to inputs, and between the loop's slots and the FMUs."""

import math

import numpy as np

from mbdcore.cosim.backends.messages import WARNING
from mbdcore.cosim.loop import tables as t
from mbdcore.cosim.loop.tables import (
    BEFORE,
    KEY,
    NEXT,
    NOW,
    SAMPLE,
    SLOPE,
    VALUE,
    Engine,
    Link,
    Stepper,
    Transfer,
)
from mbdcore.kernel.calls import call, pointer, reinterpret
from mbdcore.kernel.hints import out_of_line
from mbdcore.kernel.jit import Floats, kernel, loop_kernel

# While steps vary, what a held signal misses does not cancel, and a position integrated from it
# drifts. So each step hands over this share of the missed integral (after Benedikt's NEPCE).
_REPAID = 0.25


@loop_kernel
def feed_step(e: Engine, component: Stepper) -> None:
    """Work out a component's inputs over its coming step."""
    for index in range(component.first_link, component.last_link):
        link = e.links[index]
        if link.timing == t.SERIES:
            first, last = _series_over(e, link, component)
        else:
            first, last = _predict(e, link, component)
            if link.repays:
                owed = _REPAID * link.debt / max(component.size, link.previous_size)
                first, last = first + owed, last + owed
        link.first_used, link.last_used = first, last
        slope = (last - first) / component.size if link.ramp else 0.0
        _apply(e, link, first, slope, component.size)


@loop_kernel
def feed_instant(e: Engine, component: Stepper, time: float, starting: bool) -> None:
    """Work out a component's inputs at one time, in initialisation or event mode."""
    for index in range(component.first_link, component.last_link):
        link = e.links[index]
        if link.timing == t.SERIES:
            value = series_value(e, link, time, not starting)
        else:
            value = e.outputs[NEXT if starting or link.timing == t.AHEAD else NOW, link.source]
        _apply(e, link, value, 0.0, 0.0)


@loop_kernel
def _predict(e: Engine, link: Link, target: Stepper) -> tuple[float, float]:
    """The source's value at both ends of the target's step, as far as it may be known."""
    source, clock = e.components[link.component], e.clock[0]
    now = e.outputs[NOW, link.source]
    in_step = source.start == target.start and source.end == target.end
    if link.timing == t.AHEAD:
        upcoming = e.outputs[NEXT, link.source]
        if in_step:
            return (now if link.ramp else upcoming), upcoming
        if not link.continuous:
            held = upcoming if source.end <= target.end + clock.slack else now
            return held, held
        slope = (upcoming - now) / source.size
        if source.end < target.end - clock.slack and not (link.ramp and clock.extrapolates):
            return upcoming, upcoming
        last = now + slope * (target.end - source.start)
        return (now + slope * (target.start - source.start) if link.ramp else last), last
    if link.timing == t.SAMPLED and source.start < target.start - clock.slack:
        fraction = (target.start - source.start) / source.size
        if source.end > target.start + clock.slack:  # the source is in the middle of a longer step
            now += fraction * (e.outputs[NEXT, link.source] - now)
    if not link.ramp or source.last_size == 0.0:
        return now, now
    # A step that was cut short tells too little of the slope to go far on.
    slope = (now - e.outputs[BEFORE, link.source]) / max(source.last_size, 0.25 * target.size)
    return now + slope * (target.start - source.start), now + slope * (target.end - source.start)


@loop_kernel
def _series_over(e: Engine, link: Link, target: Stepper) -> tuple[float, float]:
    """A series at both ends of a step. Unless it jumps, it starts where the last step ended."""
    slack, end = e.clock[0].slack, target.end
    i, first, times = max(link.cursor, 0), link.last_used, e.samples[KEY]
    if link.continues_at != target.start:
        first = series_value(e, link, target.start, False)
        if not link.ramp:
            return first, first
        i = max(link.cursor, 0)
    while i + 2 < link.last_sample and times[i + 1] <= end - slack:
        i += 1
    is_within = link.continuous and i + 2 < link.last_sample
    if is_within and times[i] < end - slack and times[i + 2] > end + slack:
        link.cursor, link.continues_at = i, end
        return first, _interpolated(e, i, end)
    link.continues_at = math.nan
    return first, series_value(e, link, end, True)


@loop_kernel
def _interpolated(e: Engine, i: int, time: float) -> float:
    """At a time after the sample i, and up to the next."""
    times, value = e.samples[KEY], e.samples[SAMPLE, i]
    if time >= times[i + 1] - e.clock[0].slack:
        return float(e.samples[SAMPLE, i + 1])
    fraction = (time - times[i]) / (times[i + 1] - times[i])
    return float(value + fraction * (e.samples[SAMPLE, i + 1] - value))


@kernel
def series_value(e: Engine, link: Link, time: float, just_before: bool) -> float:
    """A series at a time, linear between samples if it is continuous. Moves the link's cursor."""
    out_of_line()
    times, slack = e.samples[KEY], e.clock[0].slack
    edge = time - slack if just_before else time + slack
    i = link.cursor
    while i > link.first_sample and times[i] > edge:
        i -= 1
    while i + 1 < link.last_sample and times[i + 1] <= edge:
        i += 1
    link.cursor = i
    value = e.samples[SAMPLE, i]
    if (
        not link.continuous
        or i + 1 == link.last_sample
        or times[i] > edge
        or time <= times[i] + slack
    ):
        return float(value)
    return _interpolated(e, i, time)


@loop_kernel
def _apply(e: Engine, link: Link, value: float, slope: float, size: float) -> None:
    if not link.plain:
        if link.injection:  # the tester fills the input's slots
            clock = e.clock[0]
            call(clock.tester, (clock.tester_tables, link.injection, value, slope, size))
            return
        earlier = e.inputs[VALUE, link.target] if link.adds else 0.0
        value = transform(link, value, earlier, e.samples)
        slope = link.gain * slope + (e.inputs[SLOPE, link.target] if link.adds else 0.0)
    e.inputs[VALUE, link.target] = value
    e.inputs[SLOPE, link.target] = slope


@kernel
def transform(link: Link, value: float, earlier: float, samples: Floats) -> float:
    """A slot through a link's mapping, gain and offset, and added to the `earlier` terms."""
    are_numbers = link.source_coding == t.NUMBER and link.target_coding == t.NUMBER
    if are_numbers and link.first_sample == link.last_sample:
        return link.gain * value + link.offset + earlier
    return _transform_coded(link, value, earlier, samples)


@kernel
def _transform_coded(link: Link, value: float, earlier: float, samples: Floats) -> float:
    out_of_line()
    number = _decode(value, link.source_coding)
    for i in range(link.first_sample, link.last_sample):
        if samples[KEY, i] == number:
            number = samples[SAMPLE, i]
            break
    number = link.gain * number + link.offset + _decode(earlier, link.target_coding)
    if link.target_coding == t.SIGNED_BITS:
        return float(reinterpret(np.int64(np.rint(number)), np.float64))
    if link.target_coding == t.UNSIGNED_BITS:
        return float(reinterpret(np.uint64(np.rint(number)), np.float64))
    return float(number)


@kernel
def _decode(value: float, coding: int) -> float:
    if coding == t.SIGNED_BITS:
        return float(reinterpret(value, np.int64))
    return float(reinterpret(value, np.uint64)) if coding == t.UNSIGNED_BITS else value


@loop_kernel
def succeeded(component: Stepper, status: int) -> bool:
    """Whether a call did. If not, its status is kept: it decides what may still be called."""
    if status <= WARNING:
        return True
    component.status = status
    return False


@loop_kernel
def set_inputs(e: Engine, component: Stepper, with_slopes: bool) -> bool:
    """Hand the input slots to the FMU. False if a call fails."""
    for index in range(component.first_set, component.first_get):
        transfer = e.transfers[index]
        if transfer.storage == t.SLOPES:
            if not with_slopes:
                continue
            slopes = e.inputs.ctypes.data + 8 * (e.inputs.shape[1] + transfer.first)
            count = transfer.reference_count
            arguments = component.handle, transfer.references, count, transfer.buffer, slopes
            if not succeeded(component, call(transfer.function, arguments)):
                return False
            continue
        if transfer.storage != t.DIRECT:
            _narrow(transfer, e.inputs[VALUE])
        if not _access(component, transfer):
            return False
    return True


@loop_kernel
def get_outputs(e: Engine, component: Stepper, first: int, last: int, row: int) -> bool:
    """Fill a row of the output slots by a range of transfers. False if a call fails."""
    for index in range(first, last):
        transfer = e.transfers[index]
        if not _access(component, transfer):
            return False
        if transfer.storage != t.DIRECT:
            _widen(transfer, e.outputs[row])
    return True


@loop_kernel
def _access(component: Stepper, transfer: Transfer) -> bool:
    # FMI 2 has no last argument. C's calling conventions let a function ignore an extra one.
    arguments = (
        component.handle,
        transfer.references,
        transfer.reference_count,
        transfer.buffer,
        transfer.value_count,
    )
    return succeeded(component, call(transfer.function, arguments))


@kernel
def _narrow(transfer: Transfer, slots: Floats) -> None:
    """Integers are rounded, and held within the range of their type."""
    out_of_line()
    storage, address = transfer.storage, transfer.buffer
    for i in range(transfer.value_count):
        value = slots[transfer.first + i]
        whole = np.rint(value) if math.isfinite(value) else 0.0
        if storage == t.FLOAT32:
            pointer(address, np.float32)[i] = value
        elif storage == t.FLAG8:
            pointer(address, np.uint8)[i] = value != 0.0
        elif storage == t.FLAG32:
            pointer(address, np.int32)[i] = value != 0.0
        elif storage == t.INT8:
            pointer(address, np.int8)[i] = min(max(whole, -(2.0**7)), 2.0**7 - 1)
        elif storage == t.UINT8:
            pointer(address, np.uint8)[i] = min(max(whole, 0.0), 2.0**8 - 1)
        elif storage == t.INT16:
            pointer(address, np.int16)[i] = min(max(whole, -(2.0**15)), 2.0**15 - 1)
        elif storage == t.UINT16:
            pointer(address, np.uint16)[i] = min(max(whole, 0.0), 2.0**16 - 1)
        elif storage == t.INT32:
            pointer(address, np.int32)[i] = min(max(whole, -(2.0**31)), 2.0**31 - 1)
        elif storage == t.UINT32:
            pointer(address, np.uint32)[i] = min(max(whole, 0.0), 2.0**32 - 1)
        else:
            pointer(address, np.int64)[i] = whole


@kernel
def _widen(transfer: Transfer, slots: Floats) -> None:
    out_of_line()
    storage, address = transfer.storage, transfer.buffer
    for i in range(transfer.value_count):
        if storage == t.FLOAT32:
            value = np.float64(pointer(address, np.float32)[i])
        elif storage == t.FLAG8:
            value = np.float64(pointer(address, np.uint8)[i] != 0)
        elif storage == t.FLAG32:
            value = np.float64(pointer(address, np.int32)[i] != 0)
        elif storage == t.INT8:
            value = np.float64(pointer(address, np.int8)[i])
        elif storage == t.UINT8:
            value = np.float64(pointer(address, np.uint8)[i])
        elif storage == t.INT16:
            value = np.float64(pointer(address, np.int16)[i])
        elif storage == t.UINT16:
            value = np.float64(pointer(address, np.uint16)[i])
        elif storage == t.INT32:
            value = np.float64(pointer(address, np.int32)[i])
        elif storage == t.UINT32:
            value = np.float64(pointer(address, np.uint32)[i])
        else:
            value = np.float64(pointer(address, np.int64)[i])
        slots[transfer.first + i] = value
