"""The recursive Newton-Euler algorithm: inverse dynamics in O(n).

See Featherstone, Rigid Body Dynamics Algorithms (2008), chapter 5. Outside loads are exerted
between its two passes.
"""

from mbdcore.kernel.hints import inline
from mbdcore.kernel.jit import Floats, kernel
from mbdcore.mechanics.multibody import model as k
from mbdcore.mechanics.multibody.data import Data
from mbdcore.mechanics.multibody.flexible.inertia import inertial_loads
from mbdcore.mechanics.multibody.flexible.sections import add_columns, add_modal_loads, modal_part
from mbdcore.mechanics.multibody.kinematics import add_motion, effort_of
from mbdcore.mechanics.multibody.model import Model
from mbdcore.mechanics.multibody.spatial import accumulate, put
from mbdcore.numerics import rotations as r
from mbdcore.numerics.linear import add_multiple, fill
from mbdcore.numerics.vectors import (
    ZERO,
    Vector,
    add,
    add_scaled,
    cross,
    load,
    scale,
    sub,
)


@kernel
def rnea_forward(m: Model, d: Data, accelerations: Floats, moving: bool) -> None:
    """Write `d.accelerations` for these of the joints, and in `d.wrenches` what each link needs.

    Unless `moving`, velocities, gravity and the carrier are left out, as they are for an impulse.
    """
    gravity = load(m.settings.gravity) if moving else ZERO
    put(d.accelerations[k.CARRIER], ZERO, ZERO)
    if moving:
        put(d.accelerations[k.CARRIER], load(d.rates, k.SPIN), load(d.rates, k.VELOCITY))
    modal = modal_part(m, accelerations)
    put(d.wrenches[k.WORLD], ZERO, ZERO)
    put(d.wrenches[k.CARRIER], ZERO, ZERO)
    angular = linear = ZERO
    for i in range(k.FIRST_LINK, len(m.links)):
        link, frame = m.links[i], d.frames[i]
        if not link.follows_parent:
            parent = d.accelerations[link.parent]
            angular, linear = load(parent.angular), load(parent.linear)
        if link.has_arm:
            linear = add(linear, cross(angular, load(frame.arm)))
        if link.kind != k.FIXED and accelerations[link.freedom] != 0.0:
            angular, linear = add_motion(link, frame, accelerations[link.freedom], angular, linear)
        if link.role != k.PLAIN:
            angular, linear = add_columns(d, m.sections[link.section], modal, angular, linear)
        if moving:
            angular = add(angular, load(frame.spin_bias))
            linear = add(linear, load(frame.velocity_bias))
        put(d.accelerations[i], angular, linear)
        torque = force = ZERO
        if link.role == k.BEAM:
            beam = m.sections[link.section].beam
            torque, force = inertial_loads(m, d, beam, modal, angular, sub(linear, gravity), moving)
        elif link.has_body:
            inertia, moment = r.load_symmetric(frame.inertia), load(frame.moment)
            felt = sub(linear, gravity)
            torque = add(r.times(inertia, angular), cross(moment, felt))
            force = add_scaled(cross(angular, moment), frame.mass, felt)
            if moving:
                spin = load(frame.spin)
                torque = add(torque, cross(spin, r.times(inertia, spin)))
                force = add(force, cross(spin, cross(spin, moment)))
        put(d.wrenches[i], torque, force)


@kernel
def rnea_backward(m: Model, d: Data, efforts: Floats) -> None:
    """Sum `d.wrenches` towards the carrier, and take what each joint needs from `efforts`."""
    for i in range(len(m.links) - 1, k.FIRST_LINK - 1, -1):
        link, frame = m.links[i], d.frames[i]
        torque, force = load(d.wrenches[i].angular), load(d.wrenches[i].linear)
        if link.kind != k.FIXED:
            efforts[link.freedom] -= effort_of(link, frame, torque, force)
        if link.role != k.PLAIN:
            add_modal_loads(d, m.sections[link.section], d.modal_loads, torque, force)
        if link.has_arm:
            torque = add(torque, cross(load(frame.arm), force))
        accumulate(d.wrenches[link.parent], torque, force)
    add_multiple(modal_part(m, efforts), -1.0, d.modal_loads)


@kernel
def clear_wrenches(d: Data) -> None:
    for wrench in d.wrenches:
        put(wrench, ZERO, ZERO)
    fill(d.modal_loads, 0.0)


@kernel
def exert(d: Data, link: int, at: Vector, force: Vector, torque: Vector) -> None:
    """Load a link from outside. That much is taken from `d.wrenches`."""
    inline()
    moment = add(torque, cross(sub(at, load(d.frames[link].origin)), force))
    accumulate(d.wrenches[link], scale(-1.0, moment), scale(-1.0, force))


@kernel
def exert_pair(d: Data, link: int, other: int, at: Vector, force: Vector, torque: Vector) -> None:
    exert(d, link, at, force, torque)
    exert(d, other, at, scale(-1.0, force), scale(-1.0, torque))
