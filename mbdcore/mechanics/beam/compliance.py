"""The reduced beam's compliance in a step: its stages' deflections at the slider per force there.

    S[k, j] = Σᵢ gᵢ(uₖ) R[k, j, i] gᵢ(uⱼ) + δₖⱼ r(uₖ)

u is the slider's place in its element, g a mode's cubic there and R its response. While the step
size and the element stay the same, S is a polynomial in the places, with no sum over the modes.
"""

from mbdcore.kernel.hints import out_of_line
from mbdcore.kernel.jit import Floats, vector_kernel
from mbdcore.mechanics.beam.oscillators import weigh
from mbdcore.mechanics.beam.projection import (
    RESIDUAL_DEGREE,
    Scratch,
    State,
    cubic_value,
    left_out,
    polynomial,
)
from mbdcore.numerics.vectors import ZERO, Vector

Matrix = tuple[Vector, Vector, Vector]
Inverse = tuple[Matrix, float]
"""The adjugate, and the reciprocal of the determinant."""

_WORTH_EXPANDING = 20
"""After so many like steps, the sums have cost as much more as it takes to find the polynomials."""
_PAIRS = (0, 1), (0, 2), (1, 2)


@vector_kernel
def inverse_compliance(state: State, scratch: Scratch, places: Vector) -> Inverse:
    """Needs the stages' `constraint`."""
    state.like_steps += 1
    if state.like_steps < _WORTH_EXPANDING:
        return _inverse(_summed(state, scratch, places))
    if state.like_steps == _WORTH_EXPANDING:
        _expand(state)
    return _inverse(_evaluated(state, scratch, places))


@vector_kernel
def reactions_to(inverse: Inverse, misses: Vector) -> Vector:
    """The stage forces that take back these deflections at the slider."""
    (first, second, third), factor = inverse
    return (
        -factor * weigh(first, misses),
        -factor * weigh(second, misses),
        -factor * weigh(third, misses),
    )


@vector_kernel
def _inverse(matrix: Matrix) -> Inverse:
    (a, b, c), (d, e, f), (g, h, i) = matrix
    first = e * i - f * h, c * h - b * i, b * f - c * e
    second = f * g - d * i, a * i - c * g, c * d - a * f
    third = d * h - e * g, b * g - a * h, a * e - b * d
    return (first, second, third), 1.0 / weigh(first, (a, d, g))


@vector_kernel
def _summed(state: State, scratch: Scratch, places: Vector) -> Matrix:
    out_of_line()
    rows, sums = scratch.constraint, (ZERO, ZERO, ZERO)
    for i in range(len(state.bending.position)):
        g = rows[0, i], rows[1, i], rows[2, i]
        sums = _add_mode(sums, state.bending.response, i, g, g)
    (a, b, c), (d, e, f), (third, h, last) = sums
    return (
        (a + left_out(state, 0, places[0]), b, c),
        (d, e + left_out(state, 1, places[1]), f),
        (third, h, last + left_out(state, 2, places[2])),
    )


@vector_kernel
def _add_mode(sums: Matrix, response: Floats, i: int, left: Vector, right: Vector) -> Matrix:
    return (
        _add_row(sums[0], response[0], i, left[0], right),
        _add_row(sums[1], response[1], i, left[1], right),
        _add_row(sums[2], response[2], i, left[2], right),
    )


@vector_kernel
def _add_row(sums: Vector, response: Floats, i: int, left: float, right: Vector) -> Vector:
    return (
        sums[0] + left * right[0] * response[0, i],
        sums[1] + left * right[1] * response[1, i],
        sums[2] + left * right[2] * response[2, i],
    )


@vector_kernel
def _expand(state: State) -> None:
    out_of_line()
    cubics = state.shape_cubics
    for k in range(3):
        for power in range(RESIDUAL_DEGREE + 1):
            state.own_compliance[k, power] = state.residual_powers[k, power]
    for powers in range(16):
        a, b, sums = powers // 4, powers % 4, (ZERO, ZERO, ZERO)
        for i in range(len(state.bending.position)):
            left = cubics[0, a, i], cubics[1, a, i], cubics[2, a, i]
            right = cubics[0, b, i], cubics[1, b, i], cubics[2, b, i]
            sums = _add_mode(sums, state.bending.response, i, left, right)
        for k in range(3):
            state.own_compliance[k, a + b] += sums[k][k]
        for pair, (k, j) in enumerate(_PAIRS):
            state.cross_compliance[pair, a, b, 0] = sums[k][j]
            state.cross_compliance[pair, b, a, 1] = sums[j][k]


@vector_kernel
def _evaluated(state: State, scratch: Scratch, places: Vector) -> Matrix:
    own, cross, (u0, u1, u2) = state.own_compliance, scratch.cross_compliance, places
    _evaluate_pair(state.cross_compliance[0], u0, u1, cross[0])
    _evaluate_pair(state.cross_compliance[1], u0, u2, cross[1])
    _evaluate_pair(state.cross_compliance[2], u1, u2, cross[2])
    return (
        (polynomial(own[0], u0), cross[0, 0], cross[1, 0]),
        (cross[0, 1], polynomial(own[1], u1), cross[2, 0]),
        (cross[1, 1], cross[2, 1], polynomial(own[2], u2)),
    )


@vector_kernel
def _evaluate_pair(powers: Floats, u: float, v: float, values: Floats) -> None:
    """S[k, j] and S[j, k] have the same arguments, so they take one vector instruction."""
    values[0], values[1] = _bicubic(powers, 0, u, v), _bicubic(powers, 1, u, v)


@vector_kernel
def _bicubic(powers: Floats, side: int, u: float, v: float) -> float:
    value = cubic_value(powers[3], side, v)
    for a in range(2, -1, -1):
        value = value * u + cubic_value(powers[a], side, v)
    return value
