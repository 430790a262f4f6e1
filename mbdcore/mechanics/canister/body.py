"""The dynamics of a rigid body of revolution, without its contacts."""

import math

from mbdcore.kernel.hints import inline, out_of_line
from mbdcore.kernel.jit import kernel
from mbdcore.mechanics.canister.data import CONTENTS_ANGULAR, CONTENTS_LINEAR, Body, Canister
from mbdcore.mechanics.contact.geometry import face_contact, lean_of
from mbdcore.numerics.vectors import (
    Vector,
    add,
    add_scaled,
    cross,
    dot,
    load,
    norm,
    rotated,
    scale,
    store,
    sub,
)


@kernel
def angular_momentum(canister: Canister, body: Body) -> Vector:
    """About the centre of gravity."""
    axis, spin = load(body.axis), load(body.velocity, 3)
    axial = dot(spin, axis) * (canister.inertia_axial - canister.inertia_transverse)
    return add_scaled(scale(canister.inertia_transverse, spin), axial, axis)


@kernel
def kinetic_energy(canister: Canister, body: Body) -> float:
    """Of translation and rotation."""
    linear = load(body.velocity)
    rotation = dot(load(body.velocity, 3), angular_momentum(canister, body))
    return 0.5 * (canister.mass * dot(linear, linear) + rotation)


@kernel
def precession(canister: Canister, body: Body) -> Vector:
    """The angular velocity at which the axis turns when no torque acts."""
    return add_scaled(load(body.velocity, 3), -own_spin(canister, body), load(body.axis))


@kernel
def own_spin(canister: Canister, body: Body) -> float:
    """How fast it turns about its axis, on top of the precession."""
    share = 1.0 - canister.inertia_axial / canister.inertia_transverse
    return share * dot(load(body.velocity, 3), load(body.axis))


@kernel
def drifted(canister: Canister, body: Body, h: float) -> tuple[Vector, Vector]:
    """The axis and angular velocity after h without torque: a cone about the angular momentum."""
    inline()
    axis, turning = load(body.axis), precession(canister, body)
    moved = rotated(axis, scale(h, turning))
    moved = scale(1.5 - 0.5 * dot(moved, moved), moved)
    return moved, add_scaled(turning, own_spin(canister, body), moved)


@kernel
def drift(canister: Canister, body: Body, h: float) -> None:
    """Move the body and the hook for h under gravity alone, exactly."""
    axis, angular_velocity = drifted(canister, body, h)
    if canister.plastic:
        turning = precession(canister, body)
        radial = rotated(load(body.radial), scale(h, turning))
        radial = rotated(radial, scale(h * own_spin(canister, body), axis))
        radial = add_scaled(radial, -dot(radial, axis), axis)
        store(body.radial, scale(1.0 / norm(radial), radial))
    if canister.contents.mass > 0.0:
        _drift_contents(canister, body, h)
    store(body.axis, axis)
    store(body.velocity, angular_velocity, 3)
    store(body.position, add_scaled(load(body.position), h, load(body.velocity)))
    body.position[2] -= 0.5 * canister.gravity * h * h
    body.velocity[2] -= canister.gravity * h
    store(body.hook, add_scaled(load(body.hook), h, load(body.hook_velocity)))
    body.roll += h * dot(angular_velocity, axis)
    body.time += h


@kernel
def _drift_contents(canister: Canister, body: Body, h: float) -> None:
    out_of_line()
    state = body.surroundings
    velocity, spin = load(body.velocity, CONTENTS_LINEAR), load(body.velocity, CONTENTS_ANGULAR)
    axis = rotated(load(state.contents_axis), scale(h, spin))
    store(state.contents_axis, scale(1.5 - 0.5 * dot(axis, axis), axis))
    store(state.contents_position, add_scaled(load(state.contents_position), h, velocity))
    state.contents_position[2] -= 0.5 * canister.gravity * h * h
    body.velocity[CONTENTS_LINEAR + 2] -= canister.gravity * h


@kernel
def point_on_axis(body: Body, offset: float) -> Vector:
    """The point that lies this far from the centre of gravity, towards the tail."""
    return add_scaled(load(body.position), offset, load(body.axis))


@kernel
def point_velocity(body: Body, lever: Vector) -> Vector:
    """Of the body's point at this lever from the centre of gravity."""
    return add(load(body.velocity), cross(load(body.velocity, 3), lever))


@kernel
def turn_by(canister: Canister, body: Body, angular_impulse: Vector) -> Vector:
    """The change in angular velocity that an angular impulse gives."""
    axis, across = load(body.axis), 1.0 / canister.inertia_transverse
    axial = dot(angular_impulse, axis) * (1.0 / canister.inertia_axial - across)
    return add_scaled(scale(across, angular_impulse), axial, axis)


@kernel
def mobility_bound(canister: Canister, lever: float) -> float:
    """The most that a point at this lever can accelerate per unit force through the axis."""
    return 1.0 / canister.mass + lever * lever / canister.inertia_transverse


@kernel
def clearance(canister: Canister, body: Body) -> float:
    """The height of the undamaged shape's lowest point above the ground, measured vertically."""
    normal = load(canister.ground[0])
    lean, _ = lean_of(load(body.axis), normal)
    lowest = math.inf
    for end in range(2):
        outline = canister.outlines[end]
        flat = outline.radius - outline.rounding
        is_exact = canister.rigid or outline.neck_radius > 0.0
        reach = outline.rounding + (flat * lean if is_exact else face_contact(lean, flat)[0])
        lowest = min(lowest, dot(normal, point_on_axis(body, outline.centre)) - reach)
        if outline.neck_radius > 0.0:
            neck = dot(normal, point_on_axis(body, outline.shoulder))
            lowest = min(lowest, neck - outline.neck_radius * lean)
    return lowest / normal[2]


@kernel
def hangs_still(canister: Canister, body: Body, angular_acceleration: float) -> bool:
    """It is in balance on its sling, and no part of it moves against the hook by 1 mm/s."""
    if not body.attached:
        return False
    speed = norm(sub(load(body.velocity), load(body.hook_velocity)))
    speed += canister.extent * norm(load(body.velocity, 3))
    unbalance = abs(body.acceleration - canister.gravity) + canister.extent * angular_acceleration
    return speed < 1e-3 and unbalance <= 1e-3 * canister.gravity
