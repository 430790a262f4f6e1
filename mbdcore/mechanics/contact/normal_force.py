"""The normal force of a compliant contact.

Loading follows `k δⁿ` or a piecewise-linear crush curve, and no force ever lies above that law.
Unloading follows the same curve, or a stiffer one that leaves a permanent set. Restitution is Hunt
and Crossley's damping, F = F_elastic (1 + α δ'), while the contact unloads and not while it loads.
"""

import math

from mbdcore.kernel.jit import Floats, kernel
from mbdcore.mechanics.contact.data import Contact, Law

LEAST_RESTITUTION = 0.01
_YIELDED = 0.9
"""A crush curve has yielded where its slope falls below this fraction of an earlier one."""
_STEEPER_UNLOADING = 20.0
_LIMITER_DAMPING_RATIO = 0.7


@kernel
def set_law(
    law: Law,
    stiffness: float,
    exponent: float,
    unloading_stiffness: float,
    restitution: float,
    friction: float,
) -> None:
    """Make `law` the power law `k δⁿ`. A rigid contact uses only its restitution and friction."""
    law.stiffness, law.exponent, law.unloading_stiffness = stiffness, exponent, unloading_stiffness
    law.restitution, law.damping = restitution, damping_for(max(restitution, LEAST_RESTITUTION))
    law.viscosity, law.friction, law.capacity, law.points = 0.0, friction, math.inf, 0


@kernel
def steepest_slope(depths: Floats, forces: Floats) -> float:
    """Of a crush curve from the origin: 0 if it has no points, and -1 if it is not a curve."""
    depth = force = steepest = 0.0
    for i in range(len(depths)):
        if (depths[i] > 0.0) != (forces[i] > 0.0) or 0.0 < depths[i] <= depth:
            return -1.0
        if depths[i] > 0.0:
            steepest = max(steepest, (forces[i] - force) / (depths[i] - depth))
            depth, force = depths[i], forces[i]
    return steepest


@kernel
def set_crush_curve(law: Law, depths: Floats, forces: Floats) -> None:
    """Replace the power law by a curve from the origin, if it has points of a depth above 0.

    Crush is plastic: without an unloading stiffness, it unloads along its steepest slope. A curve
    that never flattens shows no elastic part and would absorb little, so it unloads far steeper.
    """
    depth = force = steepest = 0.0
    flattens = False
    for i in range(len(depths)):
        if depths[i] > 0.0:
            slope = (forces[i] - force) / (depths[i] - depth)
            flattens |= slope < _YIELDED * steepest
            depth, force, steepest = depths[i], forces[i], max(steepest, slope)
            law.depths[law.points], law.forces[law.points] = depth, force
            law.points += 1
    if law.points:
        law.stiffness, law.exponent, law.capacity = steepest, 1.0, depth
        default = steepest if flattens else _STEEPER_UNLOADING * steepest
        law.unloading_stiffness = max(law.unloading_stiffness or default, steepest)


@kernel
def damping_for(restitution: float) -> float:
    """The product a = α v of damping and impact speed that gives the restitution e.

    Loading stores m v² / 2. Integrating m δ'' = -F(δ) (1 + α δ') over the unloading gives, for
    any F, -a e - ln(1 - a e) = a² / 2. That is solved by bisection.
    """
    if restitution >= 1.0:
        return 0.0
    low, high = 0.0, 1.0 / restitution
    for _ in range(60):
        a = 0.5 * (low + high)
        if a * restitution < 1.0 and -a * restitution - math.log1p(-a * restitution) < 0.5 * a * a:
            low = a
        else:
            high = a
    return low


@kernel
def _power(depth: float, exponent: float) -> float:
    if abs(exponent - 1.0) < 1e-300:  # LLVM turns a test with == into a call of `pow` in any case
        return depth
    return depth * math.sqrt(depth) if exponent == 1.5 else math.pow(depth, exponent)


@kernel
def loading_force(law: Law, depth: float) -> float:
    """The force on first loading to a depth of at least 0. A crush curve's last piece goes on."""
    if law.points == 0:
        return law.stiffness * _power(depth, law.exponent)
    start, force, i = 0.0, 0.0, 0
    while i < law.points - 1 and law.depths[i] < depth:
        start, force, i = law.depths[i], law.forces[i], i + 1
    slope = (law.forces[i] - force) / (law.depths[i] - start)
    return max(float(force + slope * (depth - start)), 0.0)


@kernel
def spring_force(law: Law, depth: float, permanent_set: float) -> tuple[float, float, bool]:
    """The force without damping, the permanent set after it, and whether it is on the loading law.

    This is return mapping: the force of the unloading spring is cut back to the loading law.
    """
    if depth <= permanent_set:
        return 0.0, permanent_set, permanent_set == 0.0
    loading = loading_force(law, depth)
    if law.unloading_stiffness == 0.0:
        return loading, 0.0, True
    trial = law.unloading_stiffness * _power(depth - permanent_set, law.exponent)
    if trial <= loading * (1.0 + 1e-12):
        return min(trial, loading), permanent_set, trial >= loading * (1.0 - 1e-8)
    return loading, depth - _power(loading / law.unloading_stiffness, 1.0 / law.exponent), True


@kernel
def damping_coefficient(law: Law, contact: Contact) -> float:
    """Force per speed. Scaled by the impact speed, it gives the same restitution at any speed."""
    speed = max(contact.reference_speed, contact.settling_speed)
    viscosity = law.viscosity if contact.elastic > 0.0 else 0.0
    return contact.elastic * law.damping / speed + viscosity


@kernel
def limiter_damping(contact: Contact, mobility: float) -> float:
    """Force per speed. Crushed material gives back little, so a limiter soon comes to rest."""
    return 2.0 * _LIMITER_DAMPING_RATIO * math.sqrt(contact.footprint.stiffness / mobility)


@kernel
def tangent_stiffness(stiffness: float, exponent: float, energy: float) -> float:
    """The slope of `k δⁿ` where it holds this energy."""
    if exponent == 1.0:
        return stiffness
    power = (exponent - 1.0) / (exponent + 1.0)
    return exponent * stiffness * math.pow((exponent + 1.0) * energy / stiffness, power)


@kernel
def settling_speed(law: Law, mass: float, gravity: float) -> float:
    """The speed that a body reaches as it sinks under its own weight. Slower is no impact."""
    sag = _power(mass * abs(gravity) / law.stiffness, 1.0 / law.exponent)
    return max(math.sqrt(abs(gravity) * sag), 1e-9)
