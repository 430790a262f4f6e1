"""Where the end of a cylinder meets a plane.

An end touches at the lowest point of its rim, which for a cylinder on its side is on the side line
too. Upright, that point would jump across the face. So within FLAT of upright it moves smoothly to
the centre, as if the face bulged by radius × FLAT / 2. The force still has an exact potential.
"""

import math

from mbdcore.jit import kernel
from mbdcore.mechanics.vectors import ZERO, Vector, add_scaled, dot, norm, scale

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
