"""Uncoupled modes of unit mass, p'' + c p' + k p = f, under the Radau IIA method.

The kernels that take a mode's index are meant for the body of a loop over the modes. In all of them
d holds the three stages' displacements from the step's start. Each operation in them is paid for
every mode and step, so whatever depends only on the step size is in `set_step`'s tables.

Forces and speeds over a step are series of the orthonormal Legendre polynomials, so that the
integral of a product is a dot product. A ramp has two terms: its mean and its tilt.
"""

import math
from typing import Annotated, NamedTuple

from mbdcore.kernel.hints import out_of_line
from mbdcore.kernel.jit import Floats, kernel, vector_kernel
from mbdcore.kernel.sized import Sized
from mbdcore.numerics import radau
from mbdcore.numerics.linear import diagonalize
from mbdcore.numerics.vectors import Vector, load

_END_TILT = math.sqrt(3.0)
"""What a unit tilt adds at the step's end."""
_STAGE_TILTS = _END_TILT * (2.0 * radau.NODES - 1.0)


class Oscillators(Sized):
    position: Annotated[Floats, "modes"]
    speed: Annotated[Floats, "modes"]
    stiffness: Annotated[Floats, "modes"]
    damping: Annotated[Floats, "modes"]
    # The stage displacements at the present step size
    response: Annotated[Floats, (3, 3, "modes")]
    """Per stage force."""
    per_speed: Annotated[Floats, (3, "modes")]
    per_mean: Annotated[Floats, (3, "modes")]
    per_tilt: Annotated[Floats, (3, "modes")]
    rule: Annotated[Floats, 10]
    """A `Rule`. As constants, its weights would be put together anew for every mode."""


class Rule(NamedTuple):
    """The weights of d in the speed series' last two terms, and in the speed at the step's end."""

    tilt: Vector
    bend: Vector
    end_speed: Vector
    rate: float
    """1 / h"""


@kernel
def add_point_mass(
    stiffness: Floats, shape: Floats, mass: float, matrix: Floats, vectors: Floats
) -> None:
    """Diagonalise modes again with the mass I + `mass` t tᵀ, where t is their `shape` at a point.

    `stiffness` (n,) is replaced, and the columns of `vectors` (n, n) become the new modes in terms
    of the old. `matrix` (n, n) is scratch space.
    """
    count, size = len(stiffness), 0.0
    for i in range(count):
        size += shape[i] * shape[i]
    shrink = (1.0 - 1.0 / math.sqrt(1.0 + mass * size)) / size
    for i in range(count):  # the inverse square root of the mass
        for j in range(count):
            vectors[i, j] = (1.0 if i == j else 0.0) - shrink * shape[i] * shape[j]
    for i in range(count):
        for j in range(i + 1):
            total = 0.0
            for k in range(count):
                total += vectors[k, i] * stiffness[k] * vectors[k, j]
            matrix[i, j] = matrix[j, i] = total
    diagonalize(matrix, vectors)
    for i in range(count):
        stiffness[i] = max(matrix[i, i], 0.0)


@vector_kernel
def set_step(modes: Oscillators, h: float) -> None:
    """Fill the tables for steps of h."""
    out_of_line()
    for k in range(3):
        modes.rule[k], modes.rule[3 + k] = radau.SPEED_SERIES[1, k], radau.SPEED_SERIES[2, k]
        modes.rule[6 + k] = radau.SPEED_FROM_DISPLACEMENT[2, k] * (1.0 / h)
    modes.rule[9] = 1.0 / h
    real_root, complex_root = h * radau.REAL_ROOT, h * radau.COMPLEX_ROOT
    for i in range(len(modes.position)):
        damping, stiffness = modes.damping[i], modes.stiffness[i]
        real = real_root**2 / (1.0 + real_root * (damping + real_root * stiffness))
        divisor = 1.0 + complex_root * (damping + complex_root * stiffness)
        paired = complex_root * complex_root * divisor.conjugate()
        paired *= 1.0 / (divisor.real**2 + divisor.imag**2)
        for k in range(3):
            steady = ramp = 0.0
            for j in range(3):
                response = (radau.COMPLEX_RIGHT[k] * radau.COMPLEX_LEFT[j] * paired).real
                response += radau.REAL_RIGHT[k] * radau.REAL_LEFT[j] * real
                modes.response[k, j, i] = response
                steady, ramp = steady + response, ramp + response * radau.NODES[j]
            modes.per_speed[k, i] = h * (radau.NODES[k] - stiffness * ramp) - damping * steady
            modes.per_mean[k, i] = steady
            modes.per_tilt[k, i] = _END_TILT * (2.0 * ramp - steady)


@vector_kernel
def ramp_terms(first: float, last: float) -> tuple[float, float]:
    """The mean and the tilt of a ramp, from its values at the first and last stage."""
    tilt = (last - first) * float(1.0 / (_STAGE_TILTS[2] - _STAGE_TILTS[0]))
    return last - _END_TILT * tilt, tilt


@vector_kernel
def ramp_end(mean: float, tilt: float) -> float:
    return mean + _END_TILT * tilt


@vector_kernel
def displacements(modes: Oscillators, i: int, mean: float, tilt: float) -> Vector:
    """The d of a mode under a ramp of force."""
    v, net = modes.speed[i], mean - modes.stiffness[i] * modes.position[i]
    a, b, c = modes.per_speed, modes.per_tilt, modes.per_mean
    return (
        a[0, i] * v + b[0, i] * tilt + c[0, i] * net,
        a[1, i] * v + b[1, i] * tilt + c[1, i] * net,
        a[2, i] * v + b[2, i] * tilt + c[2, i] * net,
    )


@vector_kernel
def add_response(modes: Oscillators, i: int, d: Vector, force: Vector) -> Vector:
    """The d with these stage forces as well."""
    r, (f0, f1, f2) = modes.response, force
    return (
        d[0] + r[0, 0, i] * f0 + r[0, 1, i] * f1 + r[0, 2, i] * f2,
        d[1] + r[1, 0, i] * f0 + r[1, 1, i] * f1 + r[1, 2, i] * f2,
        d[2] + r[2, 0, i] * f0 + r[2, 1, i] * f1 + r[2, 2, i] * f2,
    )


@vector_kernel
def weigh(weights: Vector, d: Vector) -> float:
    """A weighted sum over the stages. Unlike `vectors.dot`, it may be fused and reordered."""
    return weights[0] * d[0] + weights[1] * d[1] + weights[2] * d[2]


@kernel
def rule_of(modes: Oscillators) -> Rule:
    return Rule(load(modes.rule, 0), load(modes.rule, 3), load(modes.rule, 6), modes.rule[9])


@vector_kernel
def speed_series(rule: Rule, d: Vector) -> Vector:
    """The speed over the step, times h."""
    return d[2], weigh(rule.tilt, d), weigh(rule.bend, d)


@vector_kernel
def start_speed(rule: Rule, series: Vector, end_speed: float) -> float:
    """By the series, which misses the mode's own by the method's error."""
    return end_speed - series[1] * (2.0 * _END_TILT * rule.rate)


@vector_kernel
def damped_energy(strain: float, kinetic: float) -> float:
    """What the method itself takes from modes in a step.

    `strain` is the sum of their stiffness times the square of the series' last term, and `kinetic`
    that of the squares by which the series misses their speeds at the start.
    """
    return 0.1 * strain + 0.5 * kinetic
