"""The length of a rope over sheaves, and its gradient, which gives the loads of a unit tension.

A route is straight spans, each tangent to the circles at its ends, and the arcs between them. A
span may leave a circle's plane. The gradient then has the terms of the moving tangent points, by
the adjoint of the two conditions of tangency, so that the loads stay conservative.
"""

import math
from typing import Annotated

from mbdcore.kernel.jit import Floats, kernel
from mbdcore.kernel.records import Array, Struct
from mbdcore.mechanics.multibody.data import Data, Spatial
from mbdcore.mechanics.multibody.kinematics import direction_of, place_of
from mbdcore.mechanics.multibody.model import Model, Triple
from mbdcore.mechanics.multibody.spatial import accumulate, put
from mbdcore.numerics.vectors import (
    ZERO,
    Vector,
    add_scaled,
    cross,
    dot,
    load,
    norm,
    scale,
    store,
    sub,
)


class Sheave(Struct):
    """Also a drum, or an end, which has no radius. The rope runs right-handed about the axis."""

    link: int
    center: Triple
    axis: Triple
    radius: float
    anchor: Triple  # on a drum: the direction from which its wrap is counted
    drawn_wrap: float
    least_span: float  # of the rope that leaves it


class SheaveState(Struct):
    center: Triple
    axis: Triple
    arrival: Triple  # the direction from the centre to where the rope arrives
    wrap: float
    kept_wrap: float  # after the last step, which settles the number of turns
    is_blocked: bool  # the span that leaves it has run out
    gradient: Spatial  # of the length, by the turn of its link and the shift of its centre


class RouteModel(Model):
    sheaves: Array[Sheave]


class RouteData(Data):
    sheave_states: Annotated[Array[SheaveState], "sheaves"]
    span_ends: Annotated[Floats, "span_ends"]  # six for each sheave


@kernel
def measure_route(m: RouteModel, d: RouteData, first: int, end: int, drum_angle: float) -> float:
    """The length over `m.sheaves[first:end]`. Writes their states and `d.span_ends`.

    The wrap on a drum is counted from a place that does not turn with it, given its `drum_angle`.
    """
    for i in range(first, end):
        sheave, state, frame = m.sheaves[i], d.sheave_states[i], d.frames[m.sheaves[i].link]
        store(state.center, place_of(frame, sheave.center))
        put(state.gradient, ZERO, ZERO)
        if sheave.radius > 0.0:
            store(state.axis, direction_of(frame, sheave.axis))
            store(state.arrival, direction_of(frame, sheave.anchor))
    length = 0.0
    for i in range(first, end - 1):
        length += _measure_span(m, d, i, drum_angle if i == first else 0.0)
    return length


@kernel
def _tangent(state: SheaveState, radius: float, point: Vector, side: float) -> Vector:
    """The direction from the centre to where a rope arrives from a point (1) or leaves (-1)."""
    if radius == 0.0:
        return ZERO
    axis, line = load(state.axis), sub(point, load(state.center))
    line = add_scaled(line, -dot(line, axis), axis)
    squared = max(dot(line, line), radius * radius)
    across = side * math.sqrt(squared - radius * radius) / squared
    return add_scaled(scale(radius / squared, line), across, cross(axis, line))


@kernel
def _measure_span(m: RouteModel, d: RouteData, i: int, drum_angle: float) -> float:
    """The arc on the sheave i and the span that leaves it. Adds to the gradients at both ends."""
    near, far = d.sheave_states[i], d.sheave_states[i + 1]
    r1, r2 = m.sheaves[i].radius, m.sheaves[i + 1].radius
    start, end, e1, e2 = ZERO, load(far.center), ZERO, ZERO
    for _ in range(30):  # each tangent point in turn, which converges quadratically in a plane
        e1, before = _tangent(near, r1, end, -1.0), e2
        start = add_scaled(load(near.center), r1, e1)
        e2 = _tangent(far, r2, start, 1.0)
        end, change = add_scaled(load(far.center), r2, e2), sub(e2, before)
        if r1 == 0.0 or dot(change, change) < 1e-24:
            break
    store(far.arrival, e2)
    store(d.span_ends, start, 6 * i)
    store(d.span_ends, end, 6 * i + 3)
    line = sub(end, start)
    span, t1, t2 = norm(line), cross(load(near.axis), e1), cross(load(far.axis), e2)
    along1, along2 = dot(line, t1) if r1 > 0.0 else span, dot(line, t2) if r2 > 0.0 else span
    near.is_blocked = min(along1, along2) < m.sheaves[i].least_span
    force = scale(1.0 / span, line) if span > 0.0 else ZERO
    adjoint1 = adjoint2 = 0.0
    if r1 + r2 > 0.0 and not near.is_blocked:
        slip1, slip2 = r1 * (1.0 - along1 / span), r2 * (along2 / span - 1.0)
        g12, g21 = r2 * dot(t2, e1), -r1 * dot(t1, e2)
        determinant = along1 * along2 - g12 * g21
        adjoint1 = (along2 * slip1 - g21 * slip2) / determinant
        adjoint2 = (along1 * slip2 - g12 * slip1) / determinant
        force = add_scaled(add_scaled(force, -adjoint1, e1), -adjoint2, e2)
    torque = cross(e1, add_scaled(scale(-r1, force), -adjoint1, line))
    accumulate(near.gradient, torque, scale(-1.0, force))
    accumulate(far.gradient, cross(e2, add_scaled(scale(r2, force), -adjoint2, line)), force)
    if r1 > 0.0:
        wrap = math.atan2(-dot(load(near.arrival), t1), dot(load(near.arrival), e1)) + drum_angle
        near.wrap = wrap - math.tau * math.floor((wrap - near.kept_wrap) / math.tau + 0.5)
    return span + r1 * near.wrap
