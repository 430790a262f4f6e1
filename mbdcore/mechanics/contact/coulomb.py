"""The impulses of one row, or of two, solved directly.

With W the block of the Delassus matrix for friction, and u the slip without it, the impulse of
maximum dissipation solves (W + s I) p = -u. The shift s is 0 if the row sticks, and otherwise puts
p on the friction limit. For a given s the normal's law is linear too, so s is the only unknown.
"""

import math
from typing import TypeAlias

from mbdcore.kernel.jit import Floats, kernel
from mbdcore.mechanics.contact.constraints import Axial, jacobian_times, load_axial, store_axial
from mbdcore.mechanics.contact.data import NORMAL, TANGENT, TWIST, Problem, Row
from mbdcore.numerics.vectors import ZERO, Vector, add, add_scaled, dot, load, norm, scale, sub

Symmetric: TypeAlias = tuple[Vector, Vector]
"""Of 3 × 3: the diagonal, and the entries 21, 31 and 32. As factors L D Lᵀ: D⁻¹, and those of L."""
Block: TypeAlias = tuple[float, Vector, Symmetric]
"""Of the Delassus matrix: the normal's mobility, its coupling to friction, and friction's W."""

_DEPENDENT = 1e-4
"""A normal that keeps less of its mobility while friction holds is not solved for with it."""
_PROXIMAL = 1e-7
"""Two rows may share a load in any way. A pull towards the guess keeps rounding from choosing."""


@kernel
def block_of(row: Row) -> Block:
    w = row.delassus
    diagonal = w[TANGENT, TANGENT], w[TANGENT + 1, TANGENT + 1], w[TWIST, TWIST]
    lower = w[TANGENT + 1, TANGENT], w[TWIST, TANGENT], w[TWIST, TANGENT + 1]
    return w[NORMAL, NORMAL], load(w[NORMAL], TANGENT), (diagonal, lower)


@kernel
def block_times(block: Block, impulses: Axial) -> Axial:
    """The speeds that a row's own impulses give it."""
    mobility, coupling, w = block
    normal, rubbing = impulses
    return mobility * normal + dot(coupling, rubbing), add_scaled(
        _times(w, rubbing), normal, coupling
    )


@kernel
def _times(w: Symmetric, p: Vector) -> Vector:
    d, lower = w
    return (
        d[0] * p[0] + lower[0] * p[1] + lower[1] * p[2],
        lower[0] * p[0] + d[1] * p[1] + lower[2] * p[2],
        lower[1] * p[0] + lower[2] * p[1] + d[2] * p[2],
    )


@kernel
def _trace(w: Symmetric) -> float:
    return w[0][0] + w[0][1] + w[0][2]


@kernel
def _factor(w: Symmetric, shift: float) -> Symmetric:
    d, lower = w
    first = 1.0 / (d[0] + shift)
    mixed = lower[2] - lower[0] * lower[1] * first
    second = 1.0 / (d[1] + shift - lower[0] * lower[0] * first)
    third = 1.0 / (d[2] + shift - lower[1] * lower[1] * first - mixed * mixed * second)
    return (first, second, third), (lower[0] * first, lower[1] * first, mixed * second)


@kernel
def _forward(factors: Symmetric, x: Vector) -> Vector:
    """L⁻¹ x"""
    lower = factors[1]
    second = x[1] - lower[0] * x[0]
    return x[0], second, x[2] - lower[1] * x[0] - lower[2] * second


@kernel
def _weighed(factors: Symmetric, y: Vector) -> Vector:
    """D⁻¹ y"""
    return factors[0][0] * y[0], factors[0][1] * y[1], factors[0][2] * y[2]


@kernel
def _backward(factors: Symmetric, y: Vector) -> Vector:
    """L⁻ᵀ D⁻¹ y"""
    lower, z = factors[1], _weighed(factors, y)
    second = z[1] - lower[2] * z[2]
    return z[0] - lower[1] * z[2] - lower[0] * second, second, z[2]


@kernel
def _within_bounds(row: Row, normal: float) -> float:
    return min(max(normal, row.lower), row.upper)


@kernel
def _least_shift(w: Symmetric, wanted: Vector, limit: float) -> float:
    """A bound from below, which is exact for slip along a principal axis."""
    square, moved = dot(wanted, wanted), dot(wanted, _times(w, wanted))
    if limit > 0.0 and square * square * square > (limit * moved) ** 2:
        return max(math.sqrt(square) / limit - moved / square, 0.0)
    return 0.0


@kernel
def solve_row(row: Row, block: Block, speeds: Axial, is_relaxed: bool) -> tuple[Axial, bool]:
    """The impulses that meet a row's laws, from its speeds without them; and whether they do.

    `row.impulse` is the guess. If the normal depends on the axes of friction, it takes only a step
    of Gauss-Seidel from there, and half of one if it `is_relaxed`.
    """
    mobility, coupling, w = block
    mobility += row.compliance
    goal = row.target + row.compliance * row.preload - speeds[0]
    stepped, rubbing = row.lower, load(row.impulse, TANGENT)
    is_fixed, is_exact = row.lower == row.upper, True
    if not is_fixed:
        stepped = _within_bounds(row, (goal - dot(coupling, rubbing)) / mobility)
        if is_relaxed:
            stepped, is_fixed, is_exact = 0.5 * (stepped + row.impulse[NORMAL]), True, False
    if row.friction == 0.0 or row.slides:
        return (stepped, rubbing), is_exact
    # Strong friction can keep a contact wedged that would open without it.
    opens = stepped == 0.0 if is_fixed else goal <= 0.0
    if opens and (is_fixed or row.impulse[NORMAL] == 0.0):
        return (0.0, ZERO), is_exact
    wanted, normal = sub(load(row.slip_target), speeds[1]), stepped
    shift, low, high = 0.0, -1.0, math.inf
    if not opens:
        shift = _least_shift(w, add_scaled(wanted, -normal, coupling), row.friction * normal)
    for _ in range(40):
        factors = _factor(w, shift)
        free, coupled = _forward(factors, wanted), _forward(factors, coupling)
        weighed, give = _weighed(factors, coupled), 0.0
        if not is_fixed:
            left = mobility - dot(coupled, weighed)
            if left > _DEPENDENT * row.delassus[NORMAL, NORMAL]:
                normal, give = (goal - dot(weighed, free)) / left, 1.0 / left
                if normal > row.upper:
                    normal, give = row.upper, 0.0
            else:
                normal, opens, is_fixed, is_exact = stepped, stepped == 0.0, True, False
                low, high = -1.0, math.inf
        rubbing = _backward(factors, add_scaled(free, -normal, coupled))
        square, limit = dot(rubbing, rubbing), row.friction * normal
        excess, slack = square - limit * abs(limit), 2e-10 * limit * limit
        if excess <= slack and (shift == 0.0 or excess >= -slack):
            return (normal, rubbing), is_exact
        if opens:
            return (0.0, ZERO), is_exact
        # Newton's method on limit / |p|, which is linear in s for slip in a plane.
        back = _forward(factors, rubbing)
        lever = dot(weighed, back)
        shrinking = dot(back, _weighed(factors, back)) + lever * lever * give
        slope = row.friction * lever * give * square + limit * shrinking
        change = (math.sqrt(square) - limit) * square / slope
        if abs(change) <= 1e-15 * _trace(w):
            break
        low, high = (shift, high) if excess > 0.0 else (low, shift)
        shift = max(shift + change, 0.0)
        if not low < shift < high:
            shift = max(0.5 * (low + high), 0.0) if high < math.inf else 2.0 * low + _trace(w)
    normal = max(normal, 0.0)
    length, limit = norm(rubbing), row.friction * normal
    if not math.isfinite(length):
        return (stepped, ZERO), False
    return (normal, scale(limit / length, rubbing) if length > limit else rubbing), is_exact


@kernel
def slides_on(row: Row, normal: float) -> bool:
    """Whether it slips far too fast for this normal impulse and its friction to stop or turn it."""
    slip = load(row.speed_before, TANGENT)
    reach = 8.0 * _trace(block_of(row)[2]) * (row.friction + 1.0) * normal
    return dot(slip, slip) > reach * reach


@kernel
def _grip(row: Row) -> float:
    return row.friction * max(float(row.impulse[NORMAL]), row.lower)


@kernel
def solve_pair(problem: Problem, velocity: Floats) -> bool:
    """Set the impulses of two rows from their `speed_before`, if the one with more grip sticks.

    That one is then linear. Eliminating it leaves one row, whose block is the Schur complement.
    """
    slot = 0 if _grip(problem.rows[0]) >= _grip(problem.rows[1]) else 1
    first, second = problem.rows[slot], problem.rows[1 - slot]
    normal = max(float(first.impulse[NORMAL]), first.lower)
    if _grip(first) == 0.0 or slides_on(first, normal):
        return False
    mobility, coupling, w = block_of(first)
    factors = _factor(w, 0.0)
    coupled = _forward(factors, coupling)
    free = _forward(factors, sub(load(first.slip_target), load(first.speed_before, TANGENT)))
    weighed = _weighed(factors, coupled)
    left = mobility + first.compliance - dot(coupled, weighed)
    if not left > _DEPENDENT * mobility:
        return False
    goal = first.target + first.compliance * first.preload - first.speed_before[NORMAL]
    goal -= dot(weighed, free)

    # What each axis of the second row does to the first: to its slip, and then to its normal.
    en, yn = _column(problem, slot, NORMAL, velocity, factors, weighed)
    e0, y0 = _column(problem, slot, TANGENT, velocity, factors, weighed)
    e1, y1 = _column(problem, slot, TANGENT + 1, velocity, factors, weighed)
    e2, y2 = _column(problem, slot, TWIST, velocity, factors, weighed)
    zn, z0 = _weighed(factors, yn), _weighed(factors, y0)
    z1, z2 = _weighed(factors, y1), _weighed(factors, y2)
    mobility, coupling, w = block_of(second)
    e, pull = (e0, e1, e2), _PROXIMAL * _trace(w)
    mobility -= dot(yn, zn)
    coupling = sub(coupling, (dot(yn, z0), dot(yn, z1), dot(yn, z2)))
    diagonal = sub(w[0], (dot(y0, z0) - pull, dot(y1, z1) - pull, dot(y2, z2) - pull))
    lower = sub(w[1], (dot(y1, z0), dot(y2, z0), dot(y2, z1)))
    speed, slip = load_axial(second.speed_before)
    speed += dot(zn, free)
    slip = add(slip, (dot(z0, free), dot(z1, free), dot(z2, free)))
    slip = add_scaled(slip, -pull, load(second.impulse, TANGENT))

    is_free = first.lower < normal < first.upper
    for _ in range(3):  # until the first normal is as free or as bound as was assumed
        give = 1.0 / left if is_free else 0.0
        normal = give * goal if is_free else normal
        w = (
            add_scaled(diagonal, -give, (e0 * e0, e1 * e1, e2 * e2)),
            add_scaled(lower, -give, (e1 * e0, e2 * e0, e2 * e1)),
        )
        block = mobility - give * en * en, add_scaled(coupling, -give * en, e), w
        if not block[0] + second.compliance > _DEPENDENT * second.delassus[NORMAL, NORMAL]:
            return False
        speeds = speed + normal * en, add_scaled(slip, normal, e)
        (other, p), is_exact = solve_row(second, block, speeds, False)
        if not is_exact:
            return False
        wanted, assumed = (goal - en * other - dot(e, p)) / left, normal
        normal = _within_bounds(first, wanted)
        if normal == (wanted if is_free else assumed):
            rest = add_scaled(add_scaled(free, -normal, coupled), -other, yn)
            rest = add_scaled(add_scaled(add_scaled(rest, -p[0], y0), -p[1], y1), -p[2], y2)
            rubbing = _backward(factors, rest)
            if not dot(rubbing, rubbing) <= (first.friction * normal) ** 2:
                return False
            store_axial(first.impulse, (normal, rubbing))
            store_axial(second.impulse, (other, p))
            return True
        is_free = normal == wanted
    return False


@kernel
def _column(
    problem: Problem, slot: int, axis: int, velocity: Floats, factors: Symmetric, weighed: Vector
) -> Axial:
    if not problem.rows[1 - slot].used[axis]:
        return 0.0, ZERO
    normal, slip = jacobian_times(problem, slot, problem.response[1 - slot, axis, : len(velocity)])
    slip = _forward(factors, slip)
    return normal - dot(weighed, slip), slip
