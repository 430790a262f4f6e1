"""How the canister's mass lies along its axis.

Its mass, centre of gravity and inertias fix only three moments of the line density. Of all the
densities that have them, this is the most even one: that of maximum entropy, exp(a x + b x²), taken
as constant between stations. A solid cylinder's is uniform.
"""

import math
from typing import Annotated

from mbdcore.kernel.jit import Floats, kernel
from mbdcore.kernel.records import Struct
from mbdcore.mechanics.canister.data import NOSE, TAIL, Canister
from mbdcore.numerics.vectors import Vector

SEGMENTS = 24
STATIONS = SEGMENTS + 1
PADDED = STATIONS + STATIONS % 2
"""A loop over rows of an odd length is not given vector instructions."""


class MassLine(Struct):
    """x runs from the centre of gravity towards the tail."""

    x: Annotated[Floats, PADDED]
    density: Annotated[Floats, SEGMENTS]
    moments: Annotated[Floats, (3, PADDED)]  # of order 0, 1 and 2, from the nose to each station
    spacing: float


@kernel
def spread_mass(canister: Canister, has_inertia: bool, line: MassLine) -> None:
    """Fill `line`. What it leaves of the transverse inertia is the sections' rotary inertia."""
    nose, tail = canister.ends[NOSE], canister.ends[TAIL]
    length = tail - nose
    line.spacing = length / SEGMENTS
    for i in range(STATIONS):
        line.x[i] = nose + i * line.spacing
    # In lengths. The bounds are those of mass in the end segments, and in two neighbouring ones.
    width, first = 1.0 / SEGMENTS, nose / length + 0.5 / SEGMENTS
    most = -first * (first + 1.0 - width)
    wanted = (canister.inertia_transverse - 0.5 * canister.inertia_axial) / canister.mass
    wanted = wanted / length**2 - width**2 / 12.0
    # More inertia than any such body has is a way to stop it turning, and says nothing of its mass.
    is_free = wanted * length**2 > 0.25 * canister.radius**2 - nose * tail
    # Nor does the default, which with wide limiters would put it at the ends and lower the bending.
    is_free |= not has_inertia
    wanted = min(max(wanted, width**2), 0.98 * most)
    if most > 0.0:
        _fit_density(line.density[:], first, wanted, is_free or most < 2.0 * width**2)
    else:  # the centre of gravity is in an end segment
        for i in range(SEGMENTS):
            line.density[i] = 1.0 if i == (0 if first >= 0.0 else SEGMENTS - 1) else 0.0
    for i in range(SEGMENTS):
        line.density[i] *= canister.mass / line.spacing
        moments = _moments_in(line, i, line.x[i + 1])
        for order in range(3):
            line.moments[order, i + 1] = moments[order]


@kernel
def _fit_density(shares: Floats, first: float, variance: float, is_free: bool) -> None:
    """Shares of the mass at first + i / SEGMENTS, with mean 0 and, unless free, that variance.

    Newton's method on the convex dual problem, damped by its decrement.
    """
    a = b = 0.0
    for _ in range(200):
        top = -math.inf
        for i in range(SEGMENTS):
            x = first + i / SEGMENTS
            shares[i] = (a + b * x) * x
            top = max(top, shares[i])
        total = m1 = m2 = m3 = m4 = 0.0
        for i in range(SEGMENTS):
            shares[i] = math.exp(shares[i] - top)
            total += shares[i]
        for i in range(SEGMENTS):
            x = first + i / SEGMENTS
            shares[i] /= total
            part = shares[i] * x
            m1, m2, m3, m4 = m1 + part, m2 + part * x, m3 + part * x * x, m4 + part * x * x * x
        aa, ab, bb = m2 - m1 * m1, m3 - m1 * m2, m4 - m2 * m2
        miss, step_a, step_b = m2 - variance, m1 / aa, 0.0
        if not is_free:
            determinant = aa * bb - ab * ab
            step_a, step_b = (
                (bb * m1 - ab * miss) / determinant,
                (aa * miss - ab * m1) / determinant,
            )
        decrement = step_a * m1 + step_b * miss
        if not decrement > 1e-24:
            return
        damping = 1.0 / (1.0 + math.sqrt(decrement))
        a, b = a - damping * step_a, b - damping * step_b


@kernel
def _moments_in(line: MassLine, segment: int, x: float) -> Vector:
    start, moments = line.x[segment], line.moments
    mass = line.density[segment] * (x - start)
    return (
        moments[0, segment] + mass,
        moments[1, segment] + mass * 0.5 * (x + start),
        moments[2, segment] + mass * (x * x + x * start + start * start) / 3.0,
    )


@kernel
def moments_to(line: MassLine, x: float) -> Vector:
    """The mass between the nose and x, and its first and second moments."""
    return _moments_in(line, min(max(int((x - line.x[0]) / line.spacing), 0), SEGMENTS - 1), x)
