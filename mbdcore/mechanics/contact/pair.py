"""The impulses of two rows, solved directly while one of them sticks."""

from mbdcore.kernel.hints import inline, out_of_line
from mbdcore.kernel.jit import Floats, kernel
from mbdcore.mechanics.contact.block import (
    Symmetric,
    backward,
    block_of,
    divided,
    factorize,
    forward,
    trace_of,
)
from mbdcore.mechanics.contact.constraints import Axial, jacobian_times, load_axial, store_axial
from mbdcore.mechanics.contact.coulomb import DEPENDENT, slides_on, solve_row, within_bounds
from mbdcore.mechanics.contact.data import NORMAL, TANGENT, TWIST, Problem, Row
from mbdcore.numerics.vectors import ZERO, Vector, add, add_scaled, dot, load, norm, sub

_PROXIMAL = 1e-7
"""Two rows may share a load in any way. A pull towards the guess keeps rounding from choosing."""


@kernel
def _spare_grip(row: Row) -> float:
    normal = max(float(row.impulse[NORMAL]), row.lower)
    return row.friction * normal - norm(load(row.impulse, TANGENT))


@kernel
def solve_pair(problem: Problem, velocity: Floats) -> bool:
    """Set the impulses of two rows from their `speed_before`, if one of them goes on sticking."""
    if not (problem.rows[0].sticks or problem.rows[1].sticks):
        return False
    slot = 0 if _spare_grip(problem.rows[0]) >= _spare_grip(problem.rows[1]) else 1
    return _eliminate(problem, slot, velocity) or _eliminate(problem, 1 - slot, velocity)


@kernel
def _eliminate(problem: Problem, slot: int, velocity: Floats) -> bool:
    """A row that sticks is linear. That leaves the other, whose block is the Schur complement."""
    out_of_line()
    first, second = problem.rows[slot], problem.rows[1 - slot]
    normal = max(float(first.impulse[NORMAL]), first.lower)
    if first.friction * normal == 0.0 or slides_on(first, normal):
        return False
    mobility, coupling, w = block_of(first)
    factors = factorize(w, 0.0)
    coupled = forward(factors, coupling)
    free = forward(factors, sub(load(first.slip_target), load(first.speed_before, TANGENT)))
    weighed = divided(factors, coupled)
    left = mobility + first.compliance - dot(coupled, weighed)
    if not left > DEPENDENT * mobility:
        return False
    goal = first.target + first.compliance * first.preload - first.speed_before[NORMAL]
    goal -= dot(weighed, free)

    # What each axis of the second row does to the first: to its slip, and then to its normal.
    en, yn = _column(problem, slot, NORMAL, velocity, factors, weighed)
    e0, y0 = _column(problem, slot, TANGENT, velocity, factors, weighed)
    e1, y1 = _column(problem, slot, TANGENT + 1, velocity, factors, weighed)
    e2, y2 = _column(problem, slot, TWIST, velocity, factors, weighed)
    zn, z0 = divided(factors, yn), divided(factors, y0)
    z1, z2 = divided(factors, y1), divided(factors, y2)
    mobility, coupling, w = block_of(second)
    e, pull = (e0, e1, e2), _PROXIMAL * trace_of(w)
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
        if not block[0] + second.compliance > DEPENDENT * second.delassus[NORMAL, NORMAL]:
            return False
        speeds = speed + normal * en, add_scaled(slip, normal, e)
        (other, p), is_exact = solve_row(second, block, speeds, False)
        if not is_exact:
            return False
        wanted, assumed = (goal - en * other - dot(e, p)) / left, normal
        normal = within_bounds(first, wanted)
        if normal == (wanted if is_free else assumed):
            rest = add_scaled(add_scaled(free, -normal, coupled), -other, yn)
            rest = add_scaled(add_scaled(add_scaled(rest, -p[0], y0), -p[1], y1), -p[2], y2)
            rubbing = backward(factors, rest)
            if not dot(rubbing, rubbing) <= (first.friction * normal) ** 2:
                return False
            first.sticks = True
            store_axial(first.impulse, (normal, rubbing))
            store_axial(second.impulse, (other, p))
            return True
        is_free = normal == wanted
    return False


@kernel
def _column(
    problem: Problem, slot: int, axis: int, velocity: Floats, factors: Symmetric, weighed: Vector
) -> Axial:
    inline()
    if not problem.rows[1 - slot].used[axis]:
        return 0.0, ZERO
    normal, slip = jacobian_times(problem, slot, problem.response[1 - slot, axis, : len(velocity)])
    slip = forward(factors, slip)
    return normal - dot(weighed, slip), slip
