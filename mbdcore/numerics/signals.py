"""Inputs between communication points: ramps, and smooth paths through held samples."""

from typing import Annotated, NamedTuple

from mbdcore.kernel.jit import Floats, kernel
from mbdcore.kernel.records import Struct

_ROUNDING = 1e-15
"""A relative offset that is not worth closing."""


class Ramp(NamedTuple):
    value: float
    slope: float


@kernel
def at(ramp: Ramp, t: float) -> float:
    """A ramp's value at the time t after its start."""
    return ramp.value + ramp.slope * t


class SmoothPath(Struct):
    """A position that follows an input without jumps: a reference, plus an offset that dies out."""

    # At the end of the planned step
    position: float
    speed: float
    offset_speed: float
    # The last sample, and the mean rates and the times between the last ones, newest first
    sample: float
    rates: Annotated[Floats, 3]
    intervals: Annotated[Floats, 3]
    # Polynomials over the planned step, by rising power of the time
    reference: Annotated[Floats, 3]
    offset: Annotated[Floats, 4]


@kernel
def start_path(path: SmoothPath, position: float) -> None:
    """Put a path, which is all zeros, at rest at a position."""
    path.position = path.sample = position


@kernel
def minmod(a: float, b: float) -> float:
    return 0.0 if a * b <= 0.0 else (a if abs(a) < abs(b) else b)


@kernel
def closing_cubic(offset: float, speed: float, duration: float) -> tuple[float, float]:
    """The coefficients of t² and t³ with which an offset and its speed both end at zero."""
    pace = 1.0 / duration
    return -(3.0 * offset * pace + 2.0 * speed) * pace, (2.0 * offset * pace + speed) * pace * pace


@kernel
def plan_path(
    path: SmoothPath, given: Ramp, has_slope: bool, duration: float, settling_time: float
) -> None:
    """Plan the next step, which follows a given ramp or else extrapolates the held samples.

    The extrapolation is quadratic. It takes the smaller of two estimates of each derivative, so a
    lone jump causes no overshoot. What the last step missed is made up along a cubic, over the
    step or over `settling_time`, whichever is longer. All of `path` is updated.
    """
    rates, intervals = path.rates, path.intervals
    if intervals[0] == 0.0:
        intervals[0] = intervals[1] = intervals[2] = duration
    rates[2], rates[1], rates[0] = rates[1], rates[0], (given.value - path.sample) / intervals[0]
    speed, acceleration, offset_speed = given.slope, 0.0, path.offset_speed
    if not has_slope:
        acceleration = minmod(
            2.0 * (rates[0] - rates[1]) / (intervals[0] + intervals[1]),
            2.0 * (rates[1] - rates[2]) / (intervals[1] + intervals[2]),
        )
        speed = minmod(
            rates[0] + acceleration * 0.5 * intervals[0],
            rates[1] + acceleration * (intervals[0] + 0.5 * intervals[1]),
        )
        offset_speed = path.speed - speed
    intervals[2], intervals[1], intervals[0] = intervals[1], intervals[0], duration
    path.sample = given.value
    path.reference[0], path.reference[1], path.reference[2] = given.value, speed, 0.5 * acceleration

    offset, closing_time = path.position - given.value, max(duration, settling_time)
    if abs(offset) + abs(offset_speed) * closing_time <= _ROUNDING * abs(given.value):
        path.offset[0] = path.offset[1] = path.offset[2] = path.offset[3] = path.offset_speed = 0.0
        path.position = given.value + duration * (speed + duration * path.reference[2])
        path.speed = speed + acceleration * duration
        return
    path.offset[0], path.offset[1] = offset, offset_speed
    path.offset[2], path.offset[3] = closing_cubic(offset, offset_speed, closing_time)
    path.position, path.speed = path_at(path, duration)
    path.offset_speed = path.speed - speed - acceleration * duration


@kernel
def path_cubic(path: SmoothPath) -> tuple[float, float, float, float]:
    """The position over the planned step, by rising power of the time."""
    reference, offset = path.reference, path.offset
    return reference[0] + offset[0], reference[1] + offset[1], reference[2] + offset[2], offset[3]


@kernel
def path_at(path: SmoothPath, t: float) -> tuple[float, float]:
    """Position and speed at the time t within the planned step."""
    start, linear, quadratic, cubic = path_cubic(path)
    position = start + t * (linear + t * (quadratic + t * cubic))
    return position, linear + t * (2.0 * quadratic + 3.0 * t * cubic)
