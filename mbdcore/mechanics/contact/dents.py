"""Permanent set that stays on the body, where it was made.

A dent of depth p, made in the direction d₀, shortens the body's reach in a direction d by
p (1 - (1 - d·d₀) / width), and the deepest dent counts. That is the support function of a rounded
hollow, so the contact point moves along its gradient and the force keeps an exact potential.
A contact without directions, such as a stop, has one set.
"""

import math

from mbdcore.kernel.hints import out_of_line
from mbdcore.kernel.jit import kernel
from mbdcore.mechanics.contact.data import DENTS, Contact, Dent, Law
from mbdcore.numerics.rotations import load_matrix, times, transposed
from mbdcore.numerics.vectors import ZERO, Vector, add, add_scaled, dot, load, scale, store, sub

_NARROWEST = 1e-3
_FOLLOWS = 0.02
"""A growing dent follows the contact over this part of its width. Then a new one starts."""


@kernel
def find_gap(law: Law, contact: Contact) -> None:
    """Set the gap from the depth and the dents, and move the newly measured point into its dent."""
    if law.unloading_stiffness > 0.0:
        outward, shift = _outward(contact), ZERO
        contact.permanent_set, contact.dent = _deepest_dent(contact, outward, -1)
        if contact.dent >= 0:
            dent = contact.dents[contact.dent]
            aside = add_scaled(load(dent.direction), -dot(load(dent.direction), outward), outward)
            shift = times(load_matrix(contact.orientation), scale(-dent.depth / dent.width, aside))
        store(contact.dent_shift, shift)
        store(contact.point, add(load(contact.point), shift))
    contact.gap = contact.permanent_set - contact.depth


@kernel
def deepen(contact: Contact, depth: float) -> None:
    """Give the body a dent of this depth, centred where it is now pressed."""
    outward, index = _outward(contact), contact.dent
    if index < 0 or (
        _apart(outward, load(contact.dents[index].first_direction))
        > _FOLLOWS * contact.dents[index].width
    ):
        index = _new_dent(contact)
        store(contact.dents[index].first_direction, outward)
    dent = contact.dents[index]
    dent.depth, dent.width = depth, _width(contact, depth)
    store(dent.direction, outward)
    store(contact.point, sub(load(contact.point), load(contact.dent_shift)))
    store(contact.dent_shift, ZERO)
    contact.dent, contact.permanent_set, contact.gap = index, depth, depth - contact.depth


@kernel
def keep_set(contact: Contact, permanent_set: float) -> float:
    """Take on the set that the law gives after a step, and tell how far the material has flowed.

    Turning in a dent changes the set too, but the kicks have done that work, by the trapezoidal
    rule. Where the material flows, the gradient is zero.
    """
    out_of_line()
    outward, flow = _outward(contact), 0.0
    if permanent_set > contact.permanent_set:
        turned = dot(load(contact.last_gradient), sub(outward, load(contact.last_direction)))
        before = contact.last_set + 0.5 * turned if contact.elastic > 0.0 else contact.permanent_set
        flow = permanent_set - before
        deepen(contact, permanent_set)
    shift = times(transposed(load_matrix(contact.orientation)), load(contact.dent_shift))
    contact.last_set = permanent_set
    store(contact.last_direction, outward)
    store(contact.last_gradient, scale(-1.0, shift))
    return flow


@kernel
def dent_curvature(contact: Contact) -> float:
    """How far the contact point moves, per angle that the body turns in its present dent."""
    if contact.permanent_set == 0.0 or contact.dent_count == 0:
        return 0.0
    return contact.dents[contact.dent].depth / contact.dents[contact.dent].width


@kernel
def _outward(contact: Contact) -> Vector:
    normal = load(contact.directions[0])
    return scale(-1.0, times(transposed(load_matrix(contact.orientation)), normal))


@kernel
def _apart(a: Vector, b: Vector) -> float:
    """1 - cos of the angle between unit vectors, without cancellation."""
    return 0.5 * dot(sub(a, b), sub(a, b))


@kernel
def _set_of(dent: Dent, outward: Vector) -> float:
    return dent.depth * (1.0 - _apart(outward, load(dent.direction)) / dent.width)


@kernel
def _deepest_dent(contact: Contact, outward: Vector, without: int) -> tuple[float, int]:
    deepest, index = 0.0, -1
    for i in range(contact.dent_count):
        depth = _set_of(contact.dents[i], outward)
        if depth > deepest and i != without:
            deepest, index = depth, i
    return deepest, index


@kernel
def _new_dent(contact: Contact) -> int:
    """A free place or, if there is none, that of the dent which adds least to the others."""
    if contact.dent_count < DENTS:
        contact.dent_count += 1
        return contact.dent_count - 1
    least, index = math.inf, 0
    for i in range(DENTS):
        dent = contact.dents[i]
        own = dent.depth - _deepest_dent(contact, load(dent.direction), i)[0]
        if own < least:
            least, index = own, i
    return index


@kernel
def _width(contact: Contact, depth: float) -> float:
    """A dent ends where the plane that made it leaves the body.

    On a sphere or a cylinder's side that is at the chord. A tilted rim's dent spares the side,
    unless it cuts more than a radius along it, and the face, unless it cuts past the centre.
    A rounded edge's is no wider than a sphere's.
    """
    lean = min(contact.lean, 1.0) if contact.is_rim else 1.0
    radius = max(contact.radius + contact.rounding, 1e-30)
    upright, relative = math.sqrt(1.0 - lean * lean), depth / radius
    to_side = 1.0 - lean + max(relative - upright, 0.0)
    to_face = 1.0 - upright * min(max(2.0 - relative / max(lean, 1e-30), 0.0), 1.0)
    on_rounding = depth / contact.rounding if contact.rounding > depth else math.inf
    return max(min(to_side, to_face, on_rounding), _NARROWEST)
