"""The wrench or impulse through each joint, from the links' Newton-Euler residuals.

Where constraints are redundant, the multipliers are the smallest that balance the motion, and each
component that a state of self-stress would change is marked as not unique.
"""

import math

from mbdcore.kernel.hints import inline
from mbdcore.kernel.jit import kernel
from mbdcore.kernel.records import Array
from mbdcore.mechanics.multibody.constraints import exert_constraints
from mbdcore.mechanics.multibody.data import Data, Spatial
from mbdcore.mechanics.multibody.kinematics import place_of
from mbdcore.mechanics.multibody.model import SPIN, VELOCITY, Joint, Model
from mbdcore.mechanics.multibody.rnea import clear_wrenches, rnea_backward
from mbdcore.mechanics.multibody.spatial import accumulate, put
from mbdcore.numerics.linear import add_multiple, copy, fill, inner
from mbdcore.numerics.vectors import ZERO, Vector, add, cross, dot, load, scale, sub


@kernel
def add_reactions(m: Model, d: Data, totals: Array[Spatial]) -> None:
    """Add each joint's reaction to `totals`. Uses up `d.wrenches` and `d.efforts`."""
    rnea_backward(m, d, d.efforts)
    _collect(m, d, totals)
    if len(m.constraints):
        fill(d.multipliers, 0.0)
        for i in range(d.found_rank):
            add_multiple(d.multipliers, -d.efforts[d.pivots[i]], d.tableau[i, len(m.freedoms) :])
        for i in range(_find_self_stresses(m, d)):
            stress = d.self_stresses[i]
            add_multiple(d.multipliers, -inner(stress, d.multipliers), stress)
        _transmit_multipliers(m, d)
        _collect(m, d, totals)


@kernel
def clear_reactions(totals: Array[Spatial]) -> None:
    for total in totals:
        put(total, ZERO, ZERO)


@kernel
def carrier_moves(d: Data) -> bool:
    velocity, spin = load(d.state, VELOCITY), load(d.state, SPIN)
    return dot(velocity, velocity) + dot(spin, spin) > 0.0


@kernel
def carrier_power(d: Data, wrench: Spatial) -> float:
    """Of a wrench at the carrier's origin. For an impulse, it is the work."""
    power = dot(load(wrench.linear), load(d.state, VELOCITY))
    return power + dot(load(wrench.angular), load(d.state, SPIN))


@kernel
def mounting_power(m: Model, d: Data) -> float:
    """What the carrier gives the mechanism, by `add_reactions` into `d.spare_reactions`."""
    clear_reactions(d.spare_reactions)
    add_reactions(m, d, d.spare_reactions)
    return -carrier_power(d, d.spare_reactions[len(m.joints) - 1])


@kernel
def mark_unique(m: Model, d: Data) -> None:
    """Write `d.force_is_unique` and `d.torque_is_unique`."""
    for j in range(len(m.joints)):
        for axis in range(3):
            d.force_is_unique[j, axis] = d.torque_is_unique[j, axis] = True
    for i in range(_find_self_stresses(m, d)):
        copy(d.self_stresses[i], d.multipliers)
        _transmit_multipliers(m, d)
        for j in range(len(m.joints)):
            torque, force = _wrench_through(d, m.joints[j])
            for axis in range(3):
                d.force_is_unique[j, axis] &= abs(force[axis]) * m.length < 1e-7
                d.torque_is_unique[j, axis] &= abs(torque[axis]) < 1e-7


@kernel
def _find_self_stresses(m: Model, d: Data) -> int:
    """Orthonormalise the multipliers that move nothing (Gram-Schmidt), and give their count."""
    for i in range(len(d.tableau) - d.found_rank):
        stress = d.self_stresses[i]
        copy(d.tableau[d.found_rank + i, len(m.freedoms) :], stress)
        for earlier in range(i):
            add_multiple(stress, -inner(d.self_stresses[earlier], stress), d.self_stresses[earlier])
        add_multiple(stress, 1.0 / math.sqrt(inner(stress, stress)) - 1.0, stress)
    return len(d.tableau) - d.found_rank


@kernel
def _transmit_multipliers(m: Model, d: Data) -> None:
    clear_wrenches(d)
    exert_constraints(m, d)
    rnea_backward(m, d, d.efforts)


@kernel
def _wrench_through(d: Data, joint: Joint) -> tuple[Vector, Vector]:
    inline()
    torque, force = load(d.wrenches[joint.link].angular), load(d.wrenches[joint.link].linear)
    if joint.point_link != joint.link:
        point = place_of(d.frames[joint.point_link], joint.point)
        torque = add(torque, cross(sub(load(d.frames[joint.link].origin), point), force))
    return scale(joint.sign, torque), scale(joint.sign, force)


@kernel
def _collect(m: Model, d: Data, totals: Array[Spatial]) -> None:
    for j in range(len(m.joints)):
        torque, force = _wrench_through(d, m.joints[j])
        accumulate(totals[j], torque, force)
