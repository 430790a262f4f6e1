"""How two contacts of one rigid body on one plane share their friction.

While both stick, they can push against each other with any force that their friction allows. The
motion does not depend on it, so the solver leaves it to rounding. But it bends the body.
"""

import math

from mbdcore.kernel.hints import out_of_line
from mbdcore.kernel.jit import kernel
from mbdcore.mechanics.contact.data import NORMAL, TANGENT, TOUCH, Contact, Problem
from mbdcore.numerics.vectors import Vector, add, add_scaled, dot, load, scale, store, sub


@kernel
def share_friction(problem: Problem, first: Contact, second: Contact) -> None:
    """Share out the friction in `forces` by the contacts' grip, keeping its force and torque.

    The grip is the most that friction can give. This sharing has the least sum of squares per grip,
    and is the limit of regularised Coulomb friction. Both contacts have the same `directions`.
    """
    out_of_line()
    grip = problem.laws[first.law].friction * first.forces[NORMAL]
    other_grip = problem.laws[second.law].friction * second.forces[NORMAL]
    span = sub(load(second.point), load(first.point))
    is_level = abs(dot(span, load(first.directions[NORMAL]))) < TOUCH * first.extent
    if not (is_level and grip > 0.0 and other_grip > 0.0):
        return
    x = dot(span, load(first.directions[TANGENT]))
    y = dot(span, load(first.directions[TANGENT + 1]))
    own, other = load(first.forces, TANGENT), load(second.forces, TANGENT)
    total, part = add(own, other), other_grip / (grip + other_grip)
    # Each one's friction in a turn about the centre of grip, per grip. Twist is the third axis.
    arm = part * y, -part * x, first.twist_radius
    other_arm = (part - 1.0) * y, (1.0 - part) * x, second.twist_radius
    inertia = grip * dot(arm, arm) + other_grip * dot(other_arm, other_arm)
    turn = (dot(arm, own) + dot(other_arm, other)) / max(inertia, 1e-300)
    pull = total[0], total[1], 0.0
    change = sub(add_scaled(scale(1.0 - part, pull), turn * grip, arm), own)
    other_change = sub(add_scaled(scale(part, pull), turn * other_grip, other_arm), other)
    way = min(_within(own, change, grip), _within(other, other_change, other_grip))
    store(first.forces, add_scaled(own, way, change), TANGENT)
    store(second.forces, add_scaled(other, way, other_change), TANGENT)


@kernel
def _within(friction: Vector, change: Vector, grip: float) -> float:
    """How much of a change, up to all of it, keeps the friction within the grip."""
    end = add(friction, change)
    if dot(end, end) <= grip * grip * (1.0 + 1e-8):
        return 1.0
    square, along = dot(change, change), dot(friction, change)
    inside = max(grip * grip - dot(friction, friction), 0.0)
    return min((math.sqrt(along * along + square * inside) - along) / max(square, 1e-300), 1.0)
