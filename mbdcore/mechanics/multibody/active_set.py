"""A kick's impulses where many joints have rows, by Newton's method on an active set.

Light and heavy links in series make Gauss-Seidel creep. Here a sweep only chooses the axes that
are within their bounds, and those are solved for together, each time as far as the first bound.
"""

import math

from mbdcore.kernel.jit import Floats, kernel
from mbdcore.mechanics.contact import gauss_seidel
from mbdcore.mechanics.contact.constraints import apply_impulses, load_axial, push, row_speeds
from mbdcore.mechanics.contact.data import NORMAL, ROCKING, TANGENT, Row
from mbdcore.mechanics.multibody.data import Data
from mbdcore.mechanics.multibody.model import STOP, Model
from mbdcore.numerics.linear import factor_lu, fill, inner, solve_lu
from mbdcore.numerics.vectors import dot, load, norm, scale, sub

MANY_JOINT_ROWS = 8
MOST_AXES = 160
_MOST_ROUNDS, _MOST_BOUNDS = 12, 40
_REGULARIZATION = 1e-10
"""A compliance, per an axis's own mobility, that tames redundant axes."""
_PENALTY = 1e6
"""The stiffness, per a sliding row's mobility, that holds its impulse on the friction cone."""


@kernel
def has_many_rows(m: Model, d: Data) -> bool:
    count = 0
    for slot in range(d.contact.status.row_count if len(d.active_axes) else 0):
        count += m.geometries[d.contact.rows[slot].contact].kind >= STOP
    return count >= MANY_JOINT_ROWS


@kernel
def solve_many_rows(m: Model, d: Data, velocity: Floats) -> None:
    """As `gauss_seidel.solve_impulses`, to which it leaves what it cannot solve."""
    problem = d.contact
    for slot in range(problem.status.row_count):
        apply_impulses(problem, slot, load_axial(problem.rows[slot].impulse), velocity)
    for _ in range(_MOST_ROUNDS):
        for _ in range(_MOST_BOUNDS):
            if not _newton_step(m, d, velocity):
                break
        change, size = gauss_seidel.sweep(problem, velocity, False)
        if change <= gauss_seidel.TOLERANCE * size:
            return
    gauss_seidel.iterate(problem, velocity)


@kernel
def _newton_step(m: Model, d: Data, velocity: Floats) -> bool:
    """Correct the active axes' impulses. True if a bound has cut that short."""
    problem, changes, count = d.contact, d.active_changes, _choose_axes(d, velocity)
    if count < 0:
        return False
    _write_matrix(m, d, count)
    if factor_lu(d.active_matrix, count) >= 0:
        return False
    solve_lu(d.active_matrix, changes, count)
    for a in range(count):
        if not math.isfinite(changes[a]):
            return False
        problem.rows[d.active_axes[a, 0]].correction[d.active_axes[a, 1]] = changes[a]
    fraction = 1.0
    for slot in range(problem.status.row_count):
        fraction = min(fraction, gauss_seidel.room(problem.rows[slot]))
    for a in range(count):
        push(problem, d.active_axes[a, 0], d.active_axes[a, 1], fraction * changes[a], velocity)
    for slot in range(problem.status.row_count):
        row = problem.rows[slot]
        normal, near = row.impulse[NORMAL], 1e-12 * abs(fraction * row.correction[NORMAL])
        for bound in (row.lower, row.upper):
            if abs(normal - bound) <= near:
                row.impulse[NORMAL] = bound
    return 0.0 < fraction < 1.0


@kernel
def _choose_axes(d: Data, velocity: Floats) -> int:
    """List the active axes, and their residuals. Gives their count, or -1 if they are too many.

    A row's `weight` marks the friction that sticks, and its `direction` has the slip of one that
    slides, per impulse.
    """
    problem, count = d.contact, 0
    for slot in range(problem.status.row_count):
        row = problem.rows[slot]
        normal, rubbing = load_axial(row.impulse)
        is_free = min(normal - row.lower, row.upper - normal) > 1e-12 * abs(normal)
        rubs = row.friction * normal > 0.0 and not row.slides
        fill(row.correction[:], 0.0)
        row.weight[TANGENT] = rubs and norm(rubbing) < row.friction * normal * (1.0 - 1e-9)
        if not (is_free or rubs):
            continue
        if count + ROCKING > len(d.active_axes):
            return -1
        speed, slip = row_speeds(problem, slot, velocity)
        missing, shift = sub(load(row.slip_target), slip), 0.0
        if rubs and not row.weight[TANGENT]:
            shift = dot(missing, rubbing) / dot(rubbing, rubbing)
        row.direction[TANGENT] = max(shift, 0.0)
        missing = sub(missing, scale(shift, rubbing))
        for axis in range(ROCKING - 1, -1, -1):  # the normal last, which keeps the pivots positive
            if is_free if axis == NORMAL else rubs and row.used[axis]:
                d.active_axes[count, 0], d.active_axes[count, 1] = slot, axis
                d.active_changes[count] = missing[max(axis - TANGENT, 0)]
                if axis == NORMAL:
                    wanted = row.target + row.compliance * (row.preload - normal)
                    d.active_changes[count] = wanted - speed
                count += 1
    return count


@kernel
def _write_matrix(m: Model, d: Data, count: int) -> None:
    """The Delassus matrix of the active axes, with the slopes of their laws."""
    problem, axes = d.contact, d.active_axes
    for a in range(count):
        slot, axis, entries = axes[a, 0], axes[a, 1], d.active_matrix[a]
        row, jacobian = problem.rows[slot], problem.jacobian[slot, axis]
        g = m.geometries[row.contact]
        j = m.links[g.link].freedom
        for b in range(count):
            response = problem.response[axes[b, 0], axes[b, 1]]
            entries[b] = g.sign * response[j] if g.kind >= STOP else inner(jacobian, response)
        entries[a] += _REGULARIZATION * row.delassus[axis, axis]
        if axis == NORMAL:
            entries[a] += row.compliance
        elif not row.weight[TANGENT]:
            entries[a] += row.direction[TANGENT]
            for b in range(max(a - ROCKING, 0), min(a + ROCKING, count)):
                if axes[b, 0] == slot:
                    entries[b] += _penalty(row, axis, axes[b, 1])


@kernel
def _penalty(row: Row, axis: int, other: int) -> float:
    """The slope of the speed along an axis that keeps |friction| - μ normal as it is."""
    length = norm(load(row.impulse, TANGENT))
    slope = -row.friction if other == NORMAL else row.impulse[other] / length
    stiffness = _PENALTY * (row.delassus[NORMAL, NORMAL] + row.direction[TANGENT])
    return float(stiffness * slope * row.impulse[axis] / length)
