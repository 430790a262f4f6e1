"""Accelerations, axial force, shear and bending along the rigid canister.

The loads at a section balance what acts on the part between it and the nose: the contacts' forces
and torques, and d'Alembert's forces of `mass_line`. Gravity cancels against its share of the
acceleration. Shear and bending are the resultants of both planes.

Vectors here have a component along the axis and two across it. A moment M is kept as M × axis, so
that a force at x adds x times itself.
"""

import math
from typing import Annotated, TypeAlias

from mbdcore.kernel.hints import inline
from mbdcore.kernel.jit import Floats, kernel, vector_kernel
from mbdcore.kernel.records import Array, Struct
from mbdcore.mechanics.canister.data import ALL_CONTACTS, NOSE, TAIL, Body, Canister, Contacts
from mbdcore.mechanics.canister.mass_line import (
    PADDED,
    SEGMENTS,
    STATIONS,
    MassLine,
    moments_to,
    spread_mass,
)
from mbdcore.mechanics.canister.target_data import CONTENTS_LABEL
from mbdcore.mechanics.contact.data import AXES, NORMAL, ROCKING, TANGENT, TWIST, Contact
from mbdcore.numerics.rotations import Matrix, times
from mbdcore.numerics.vectors import (
    ZERO,
    Vector,
    add,
    add_scaled,
    cross,
    dot,
    load,
    scale,
    store,
    sub,
)

ACCELERATION, AXIAL, SHEAR, BENDING = range(4)
_AT_END = 1e-6
"""In spacings of the stations. A force nearer to an end acts on it."""
_STEPS_PER_THRESHOLD = 32
_TURN = 1e-3
"""In rad. A force that turns less keeps its direction."""
_STEADY_LEAN = 0.1
"""Nearer to upright, the point of contact can run round the rim."""

Motion: TypeAlias = tuple[Vector, Vector, Vector]
"""The centre's acceleration, its growth along the axis, and the rotary moment per mass."""


class Envelope(Struct):
    """The squares of the largest loads. A station also stands for the forces' points near it."""

    squares: Annotated[Floats, (4, PADDED)]
    angular_acceleration: float
    at_forces: Annotated[Floats, 4]  # beside the points where forces act between the ends
    places: Annotated[Floats, 4]  # of those


class PointLoad(Struct):
    x: float
    force: Annotated[Floats, 3]
    moment: Annotated[Floats, 3]  # about the centre of gravity


class Loads(Struct):
    line: MassLine
    contents_length: float
    gains: Annotated[Floats, 5]  # bounds per unit force on each load, then angular acceleration
    lever: float  # the longest that a force can have
    held: Envelope
    evaluations: int
    threshold: float  # forces that sum to less cannot add to `held`
    last_force: Annotated[Floats, 3]  # of a lone contact, in the last step that was held
    points: Annotated[Array[PointLoad], ALL_CONTACTS + 1]  # scratch, from the nose to the tail


@kernel
def prepare_loads(canister: Canister, has_inertia: bool, loads: Loads) -> None:
    """`has_inertia` is whether the user gave the transverse inertia."""
    spread_mass(canister, has_inertia, loads.line)
    radius = max(canister.radius, canister.outlines[NOSE].radius, canister.outlines[TAIL].radius)
    nose, tail = -canister.ends[NOSE], canister.ends[TAIL]
    loads.contents_length = max(
        min(canister.contents.length, 2.0 * nose, 2.0 * tail), 1e-9 * canister.extent
    )
    loads.lever = lever = math.hypot(max(nose, tail), radius)
    tipping = lever / canister.inertia_transverse
    loads.gains[ACCELERATION] = 1.0 / canister.mass + lever * tipping
    loads.gains[AXIAL] = 1.0
    loads.gains[SHEAR] = 1.0 - moments_to(loads.line, 0.0)[1] * tipping
    loads.gains[BENDING] = 2.0 * lever
    loads.gains[-1] = tipping + radius / canister.inertia_axial


@kernel
def contact_wrench(contact: Contact, body: Body) -> tuple[Vector, Vector]:
    """Its force on the canister, and its torque about the centre of gravity."""
    inline()
    forces = contact.forces
    normal, first, second = (
        load(contact.directions[NORMAL]),
        load(contact.directions[TANGENT]),
        load(contact.directions[TANGENT + 1]),
    )
    force = add_scaled(scale(forces[NORMAL], normal), forces[TANGENT], first)
    force = add_scaled(force, forces[TANGENT + 1], second)
    torque = cross(sub(load(contact.point), load(body.position)), force)
    torque = add_scaled(torque, forces[TWIST] * contact.twist_radius, normal)
    torque = add_scaled(add_scaled(torque, forces[ROCKING], first), forces[ROCKING + 1], second)
    return force, torque


@kernel
def lies_between(problem: Contacts, loads: Loads) -> bool:
    """Whether a step's loads lie between those of earlier and later steps, and so are no peak.

    That is so amid repeated steps, while one force rises or falls steeply and keeps its direction
    and its point.
    """
    inline()
    if problem.status.row_count != 1:
        return False
    contact = problem.contacts[problem.rows[0].contact]
    force, last = load(contact.forces), load(loads.last_force)
    turn, along = cross(force, last), dot(force, last)
    is_steep = abs(contact.approach) > 0.5 * contact.activity
    is_steady = contact.lean > _STEADY_LEAN and not contact.dent_count
    if problem.repeats and is_steep and is_steady and dot(turn, turn) < (_TURN * along) ** 2:
        return True
    store(loads.last_force, force)
    return False


@kernel
def hold_loads(canister: Canister, body: Body, problem: Contacts, loads: Loads) -> None:
    """Add the present loads to `loads.held`, unless they are too small to change it."""
    spin = load(body.velocity, 3)
    total, torque = canister.mass * loads.lever * dot(spin, spin), 0.0
    for slot in range(problem.status.row_count):
        forces = problem.contacts[problem.rows[slot].contact].forces
        for axis in range(ROCKING):
            total += abs(forces[axis])
        for axis in range(ROCKING, AXES):
            torque += abs(forces[axis])
    if (total - loads.threshold) * loads.lever + torque <= 0.0:
        return
    add_loads(canister, body, problem, loads, loads.held)
    loads.evaluations += 1
    if loads.evaluations % _STEPS_PER_THRESHOLD == 0:
        loads.threshold = math.sqrt(loads.held.angular_acceleration) / loads.gains[-1]
        for kind in range(4):
            least = math.inf
            for i in range(STATIONS):
                least = min(least, loads.held.squares[kind, i])
            loads.threshold = min(loads.threshold, math.sqrt(least) / loads.gains[kind])


@kernel
def add_loads(
    canister: Canister, body: Body, problem: Contacts, loads: Loads, envelope: Envelope
) -> None:
    """Raise `envelope` to the present loads, walking from the nose past each force in turn."""
    axis, line = load(body.axis), loads.line
    frame = _frame(axis)
    total = total_torque = spread = spread_moment = ZERO
    count = 0
    for slot in range(problem.status.row_count):
        contact = problem.contacts[problem.rows[slot].contact]
        force, torque = contact_wrench(contact, body)
        force, torque = times(frame, force), times(frame, torque)
        total, total_torque = add(total, force), add(total_torque, torque)
        moment = 0.0, torque[2], -torque[1]
        if contact.label == CONTENTS_LABEL:
            spread, spread_moment = add(spread, force), add(spread_moment, moment)
        else:
            x = dot(sub(load(contact.point), load(body.position)), axis)
            count = _insert(loads, count, x, force, moment)
    if spread[0] != 0.0:  # along the axis, the contents push on the floor or the lid
        x = math.copysign(0.5 * loads.contents_length, spread[0])
        count = _insert(loads, count, x, (spread[0], 0.0, 0.0), ZERO)
    motion, turning = _motion(
        canister, line, total, total_torque, times(frame, load(body.velocity, 3))
    )
    envelope.angular_acceleration = max(envelope.angular_acceleration, turning)
    has_contents = spread[1] != 0.0 or spread[2] != 0.0 or dot(spread_moment, spread_moment) > 0.0

    force, moment, start = ZERO, ZERO, 0
    for j in range(count + 1):
        point, place = loads.points[min(j, ALL_CONTACTS)], float(STATIONS)
        if j < count:
            place = (point.x - line.x[0]) * (1.0 / line.spacing)
        is_inside = _AT_END < place < SEGMENTS - _AT_END
        end = int(place) + 1 if is_inside else STATIONS if place > 1.0 else 0
        if has_contents:
            for i in range(start, end):
                borne = _with_contents(loads, line.x[i], force, moment, spread, spread_moment)
                _hold_station(line, i, borne[0], borne[1], motion, envelope)
        else:
            for i in range(start, end):
                _hold_station(line, i, force, moment, motion, envelope)
        start = max(end, 0)  # an index that cannot be negative allows vector instructions
        for side in range(2 if j < count else 0):
            if side:
                force, moment = add(force, load(point.force)), add(moment, load(point.moment))
            if is_inside:
                borne = _with_contents(loads, point.x, force, moment, spread, spread_moment)
                squares = _section(point.x, moments_to(line, point.x), borne[0], borne[1], motion)
                _hold_point(envelope, int(place + 0.5), point.x, squares)


@kernel
def _frame(axis: Vector) -> Matrix:
    """The axis and any two across it. Duff's formula for those needs no root."""
    x, y, z = axis
    sign = math.copysign(1.0, z)
    a = -1.0 / (sign + z)
    return (
        axis,
        (1.0 + sign * x * x * a, sign * x * y * a, -sign * x),
        (x * y * a, sign + y * y * a, -y),
    )


@kernel
def _motion(
    canister: Canister, line: MassLine, force: Vector, torque: Vector, spin: Vector
) -> tuple[Motion, float]:
    """By Euler's equations; and the square of the angular acceleration."""
    per_mass, per_inertia = 1.0 / canister.mass, 1.0 / canister.inertia_transverse
    moment, whirl = (0.0, torque[2], -torque[1]), (0.0, spin[0] * spin[1], spin[0] * spin[2])
    across = scale(per_inertia, add_scaled(moment, canister.inertia_axial, whirl))
    swing = -spin[1] * spin[1] - spin[2] * spin[2], across[1], across[2]
    rate = torque[0] / canister.inertia_axial, across[1] - whirl[1], across[2] - whirl[2]
    rotary = scale(per_mass, add_scaled(moment, -line.moments[2, SEGMENTS], swing))
    return (scale(per_mass, force), swing, rotary), dot(rate, rate)


@kernel
def _insert(loads: Loads, count: int, x: float, force: Vector, moment: Vector) -> int:
    inline()
    index = count
    while index > 0 and loads.points[index - 1].x > x:
        loads.points[index] = loads.points[index - 1]
        index -= 1
    point = loads.points[index]
    point.x = x
    store(point.force, force)
    store(point.moment, moment)
    return count + 1


@kernel
def _with_contents(
    loads: Loads, x: float, force: Vector, moment: Vector, total: Vector, total_moment: Vector
) -> tuple[Vector, Vector]:
    """Add the part before x of a linear load across the axis that has these totals."""
    length, across = loads.contents_length, (0.0, total[1], total[2])
    u = min(max(x / length, -0.5), 0.5)
    first, second = 0.5 * u * u - 0.125, 4.0 * u * u * u + 0.5
    force = add_scaled(add_scaled(force, u + 0.5, across), 12.0 * first / length, total_moment)
    return force, add_scaled(add_scaled(moment, first * length, across), second, total_moment)


@vector_kernel
def _section(
    x: float, mass: Vector, force: Vector, moment: Vector, motion: Motion
) -> tuple[float, float, float, float]:
    """The squared loads at x, from the mass's moments and the outside loads before it."""
    inline()
    c, s, rotary = motion
    axial = force[0] - mass[0] * c[0] - mass[1] * s[0]
    shear_y = force[1] - mass[0] * c[1] - mass[1] * s[1]
    shear_z = force[2] - mass[0] * c[2] - mass[1] * s[2]
    bending_y = moment[1] - mass[1] * c[1] - mass[2] * s[1] - mass[0] * rotary[1] - x * shear_y
    bending_z = moment[2] - mass[1] * c[2] - mass[2] * s[2] - mass[0] * rotary[2] - x * shear_z
    return (
        dot(c, c) + x * (2.0 * dot(c, s) + x * dot(s, s)),
        axial * axial,
        shear_y * shear_y + shear_z * shear_z,
        bending_y * bending_y + bending_z * bending_z,
    )


@kernel
def _hold_station(
    line: MassLine, i: int, force: Vector, moment: Vector, motion: Motion, envelope: Envelope
) -> None:
    inline()
    mass = line.moments[0, i], line.moments[1, i], line.moments[2, i]
    acceleration, axial, shear, bending = _section(line.x[i], mass, force, moment, motion)
    held = envelope.squares
    held[ACCELERATION, i] = max(held[ACCELERATION, i], acceleration)
    held[AXIAL, i] = max(held[AXIAL, i], axial)
    held[SHEAR, i] = max(held[SHEAR, i], shear)
    held[BENDING, i] = max(held[BENDING, i], bending)


@kernel
def _hold_point(
    envelope: Envelope, station: int, x: float, squares: tuple[float, float, float, float]
) -> None:
    for kind in range(AXIAL, 4):
        envelope.squares[kind, station] = max(envelope.squares[kind, station], squares[kind])
        if squares[kind] > envelope.at_forces[kind]:
            envelope.at_forces[kind], envelope.places[kind] = squares[kind], x


@kernel
def largest(line: MassLine, envelope: Envelope, kind: int) -> tuple[float, float]:
    """The largest load of a kind, and its distance from the nose."""
    square, x = envelope.at_forces[kind], envelope.places[kind]
    for i in range(STATIONS):
        if envelope.squares[kind, i] > square:
            square, x = envelope.squares[kind, i], line.x[i]
    return math.sqrt(square), x - line.x[0] if square > 0.0 else 0.0
