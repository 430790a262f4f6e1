"""Where the end of a cylinder meets a plane.

An end touches at the lowest point of its rim, which for a cylinder on its side is on the side line
too. Upright, that point would jump across the face. So within FLAT of upright it moves smoothly to
the centre, as if the face bulged by radius × FLAT / 2. The force still has an exact potential.
A rounded edge is a smaller rim with a ball swept round it, so it reaches lower by that radius.
"""

import math

from mbdcore.kernel.hints import inline
from mbdcore.kernel.jit import kernel
from mbdcore.mechanics.contact.data import RIGID, TOUCH, Contact
from mbdcore.numerics.vectors import (
    ZERO,
    Vector,
    add,
    add_scaled,
    cross,
    dot,
    load,
    norm,
    scale,
    store,
)

RIM_POINTS = 4
"""Contacts of each end. A compliant end uses the first; a rigid one stands on all four."""
FLAT = 1e-4
"""The sine of the lean from upright below which a face counts as lying flat."""


@kernel
def lean_of(axis: Vector, normal: Vector) -> tuple[float, Vector]:
    """The sine of the lean from upright, and the unit vector from the axis to the lowest rim."""
    downhill = add_scaled(scale(-1.0, normal), dot(normal, axis), axis)
    lean = norm(downhill)
    return lean, (scale(1.0 / lean, downhill) if lean > 0.0 else ZERO)


@kernel
def face_contact(lean: float, radius: float) -> tuple[float, float, float]:
    """How far a face reaches below its centre, its contact's distance from the axis, and the
    radius at which friction resists twisting (two thirds of the face's when flat, as for a disc).
    """
    if lean >= FLAT:
        return radius * lean, radius, 0.0
    part = lean / FLAT
    reach = 0.5 * radius * FLAT * (1.0 + part * part)
    return reach, radius * part, 2.0 / 3.0 * radius * math.sqrt(1.0 - part * part)


@kernel
def time_to_close(gap: float, approach: float, acceleration: float) -> float:
    """The soonest that a gap can close, at this speed and with at most this acceleration."""
    root = math.sqrt(approach * approach + 2.0 * acceleration * gap)
    if approach > 0.0:
        return 2.0 * gap / (approach + root)
    return (root - approach) / acceleration if acceleration > 0.0 else math.inf


@kernel
def rim_time_to_close(
    gap: float, approach: float, acceleration: float, radius: float, lean: float, tipping: float
) -> float:
    """Either bound on the rim's reach holds: its curvature, or its largest speed."""
    curving = radius * tipping * tipping / max(lean, 1e-30)
    return max(
        time_to_close(gap, approach, acceleration + curving),
        time_to_close(gap, approach + 2.0 * radius * tipping, acceleration),
    )


@kernel
def rim_running_step(phase: float, lean: float, tipping: float, rigid: bool) -> float:
    """Near upright, the lowest point runs round the rim far faster than the body turns."""
    return 2.0 * phase * max(lean, 10.0 * TOUCH if rigid else FLAT) / max(tipping, 1e-30)


@kernel
def time_to_lie_flat(lean: float, righting: float, acceleration: float) -> float:
    """Steps end on upright, where the rest of a rigid face lands."""
    return time_to_close(lean, righting, acceleration) if lean >= TOUCH else math.inf


@kernel
def rocking_step(phase: float, force: float, radius: float, lean: float, inertia: float) -> float:
    """For the oscillation of a compliant face about upright."""
    squared_rate = force * radius / (max(lean, FLAT) * inertia)
    return min(3.0 * phase, 0.4) / max(math.sqrt(squared_rate), 1e-30)


@kernel
def damping_spread(lean: float, radius: float) -> float:
    """A flat face has its damping spread over a disc, so it also resists rocking: by this × it."""
    return 0.25 * radius**2 * (1.0 - (lean / FLAT) ** 2)


@kernel
def downhill_in_face(last: Vector, axis: Vector) -> Vector:
    """For a rigid face that lies flat, where rounding gives no direction."""
    kept = add_scaled(last, -dot(last, axis), axis)
    return scale(1.0 / norm(kept), kept)


@kernel
def rim_direction(point: int, axis: Vector, downhill: Vector) -> Vector:
    """To one of four points around a rim: the lowest, the highest, and the two between."""
    return scale(-1.0 if point % 2 else 1.0, cross(axis, downhill) if point >= 2 else downhill)


@kernel
def place_rim(contact: Contact, centre: Vector, axis: Vector, normal: Vector, level: float) -> None:
    """Measure a rim against the plane `normal · x = level`. `centre` is that of any rounding.

    Sets the contact's `exists`, `depth`, `point`, `lean`, `twist_radius`, `downhill` and, from its
    `spin`, `tipping`.
    """
    inline()
    lean, downhill = lean_of(axis, normal)
    stands = contact.kind == RIGID and lean < TOUCH
    reach, offset = contact.radius * lean, contact.radius
    if stands:
        downhill = downhill_in_face(load(contact.downhill), axis)
    elif contact.kind != RIGID:
        reach, offset, contact.twist_radius = face_contact(lean, contact.radius)
    lever = scale(offset, rim_direction(contact.rim_point, axis, downhill))
    contact.exists = stands or contact.rim_point == 0
    contact.depth = (-dot(normal, lever) if stands else reach) + level - dot(normal, centre)
    contact.depth += contact.rounding
    contact.lean, contact.tipping = lean, norm(cross(load(contact.spin), axis))
    store(contact.downhill, downhill)
    store(contact.point, add_scaled(add(centre, lever), -contact.rounding, normal))
