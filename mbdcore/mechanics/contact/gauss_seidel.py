"""The impulses of a set of rows, with Coulomb friction that truly sticks.

One row, and most pairs, are solved directly. Otherwise the rows are solved in turn, each exactly
(block Gauss-Seidel). That soon shows which rows are within their bounds and which stick, but creeps
towards the values where several share a load. So every few sweeps, conjugate gradients solve for
those together.
"""

import math

from mbdcore.kernel.hints import out_of_line
from mbdcore.kernel.jit import Floats, kernel
from mbdcore.mechanics.contact.block import block_of, block_times
from mbdcore.mechanics.contact.constraints import (
    apply_impulses,
    load_axial,
    push,
    row_speeds,
    store_axial,
)
from mbdcore.mechanics.contact.coulomb import solve_row
from mbdcore.mechanics.contact.data import NORMAL, ROCKING, TANGENT, Problem, Row
from mbdcore.mechanics.contact.pair import solve_pair
from mbdcore.numerics.linear import add_multiple, fill, inner
from mbdcore.numerics.vectors import dot, load, norm, sub

TOLERANCE = 1e-9
_PLAIN_SWEEPS, _MOST_SWEEPS = 12, 100


@kernel
def solve_impulses(problem: Problem, velocity: Floats) -> None:
    """After `begin_impulses`: find the impulses that meet every row's law, and apply them.

    The rows' `impulse` may hold a guess, which is not yet applied to `velocity`.
    """
    count, is_solved = problem.status.row_count, False
    if count == 1:
        row = problem.rows[0]
        impulses, is_solved = solve_row(row, block_of(row), load_axial(row.speed_before), False)
        store_axial(row.impulse, impulses)
    elif count == 2:
        is_solved = solve_pair(problem, velocity)
    for slot in range(count):
        apply_impulses(problem, slot, load_axial(problem.rows[slot].impulse), velocity)
    if not is_solved:
        iterate(problem, velocity)


@kernel
def iterate(problem: Problem, velocity: Floats) -> None:
    """Improve the impulses, which are applied to `velocity`, until they meet the laws."""
    out_of_line()
    count, last_change = problem.status.row_count, math.inf
    for turn in range(_MOST_SWEEPS):
        # Strong friction can make the sweeps swing to and fro, so the late ones are relaxed.
        change, size = sweep(problem, velocity, turn >= _PLAIN_SWEEPS)
        # Redundant rows can hand a little impulse to and fro for ever, which moves nothing.
        stalled = (
            turn > _PLAIN_SWEEPS
            and change <= 1e-3 * size
            and abs(change - last_change) <= 1e-3 * change
        )
        if change <= TOLERANCE * size or stalled:
            return
        creeps, last_change = change > 0.1 * last_change, change
        if turn % 3 == 2 and creeps and count > 1 and turn < _MOST_SWEEPS // 2:
            _solve_together(problem, velocity)


@kernel
def sweep(problem: Problem, velocity: Floats, is_relaxed: bool) -> tuple[float, float]:
    """Solve each row once. Gives the sums of the changes, and of the normal impulses."""
    change = size = 0.0
    for slot in range(problem.status.row_count):
        row = problem.rows[slot]
        block, before = block_of(row), load_axial(row.impulse)
        now, own = row_speeds(problem, slot, velocity), block_times(block, before)
        speeds = now[0] - own[0], sub(now[1], own[1])
        after = solve_row(row, block, speeds, is_relaxed)[0]
        normal, rubbing = after[0] - before[0], sub(after[1], before[1])
        moved = abs(normal) + abs(rubbing[0]) + abs(rubbing[1]) + abs(rubbing[2])
        change, size = change + moved, size + abs(after[0])
        if moved != 0.0:
            store_axial(row.impulse, after)
            apply_impulses(problem, slot, (normal, rubbing), velocity)
    return change, size


@kernel
def _solve_together(problem: Problem, velocity: Floats) -> None:
    """Meet the laws of the free and the sticking axes, as far as they stay within their bounds."""
    first = measure = _choose_axes(problem, velocity)
    for _ in range(len(velocity) + 2):
        if not measure > 1e-26 * first:
            break
        measure = _conjugate_gradient(problem, measure)
    fraction = 1.0 if math.isfinite(measure) else 0.0
    for slot in range(problem.status.row_count):
        fraction = min(fraction, room(problem.rows[slot]))
    for slot in range(problem.status.row_count if fraction > 0.0 else 0):
        for axis in range(ROCKING):
            if problem.rows[slot].weight[axis] > 0.0:
                push(problem, slot, axis, fraction * problem.rows[slot].correction[axis], velocity)


@kernel
def _compliance(row: Row, axis: int) -> float:
    """The speed that an axis gives way by, per impulse. A trace of it tames redundant axes."""
    return max(row.compliance if axis == NORMAL else 0.0, float(1e-12 * row.delassus[axis, axis]))


@kernel
def _choose_axes(problem: Problem, velocity: Floats) -> float:
    """Start conjugate gradients, and give the weighted square of the residual."""
    measure = 0.0
    for slot in range(problem.status.row_count):
        row = problem.rows[slot]
        normal = row.impulse[NORMAL]
        grip = row.friction * normal * (1.0 - 1e-9)
        sticks = not row.slides and norm(load(row.impulse, TANGENT)) < grip
        # Rounding can move an impulse slightly off its bound.
        is_free = min(normal - row.lower, row.upper - normal) > 1e-12 * abs(normal)
        speed, slip = row_speeds(problem, slot, velocity)
        wanted = row.target + row.compliance * (row.preload - normal)
        store_axial(row.residual, (wanted - speed, sub(load(row.slip_target), slip)))
        for axis in range(ROCKING):
            row.weight[axis] = row.correction[axis] = 0.0
            if is_free if axis == NORMAL else sticks and row.used[axis]:
                row.weight[axis] = 1.0 / (row.delassus[axis, axis] + _compliance(row, axis))
            row.direction[axis] = row.weight[axis] * row.residual[axis]
            measure += row.direction[axis] * row.residual[axis]
    return measure


@kernel
def _conjugate_gradient(problem: Problem, measure: float) -> float:
    count, change, curvature = problem.status.row_count, problem.trial_velocity[:], 0.0
    fill(change, 0.0)
    for slot in range(count):
        for axis in range(ROCKING):
            share = problem.rows[slot].direction[axis]
            if share != 0.0:
                add_multiple(change, share, problem.response[slot, axis])
    for slot in range(count):
        for axis in range(ROCKING):
            curvature += problem.rows[slot].direction[axis] * _speed_change(problem, slot, axis)
    length, next_measure = measure / curvature, 0.0
    for slot in range(count):
        row = problem.rows[slot]
        for axis in range(ROCKING):
            row.residual[axis] -= length * _speed_change(problem, slot, axis)
            row.correction[axis] += length * row.direction[axis]
            next_measure += row.weight[axis] * row.residual[axis] ** 2
    for slot in range(count):
        row = problem.rows[slot]
        for axis in range(ROCKING):
            kept = next_measure / measure * row.direction[axis]
            row.direction[axis] = row.weight[axis] * row.residual[axis] + kept
    return next_measure


@kernel
def _speed_change(problem: Problem, slot: int, axis: int) -> float:
    row = problem.rows[slot]
    if row.weight[axis] == 0.0:
        return 0.0
    moved = inner(problem.jacobian[slot, axis], problem.trial_velocity[:])
    return float(moved + _compliance(row, axis) * row.direction[axis])


@kernel
def room(row: Row) -> float:
    """The multiple of its correction that takes a row to a bound, or to its friction limit."""
    normal, change, most = float(row.impulse[NORMAL]), float(row.correction[NORMAL]), math.inf
    if change != 0.0:
        most = ((row.upper if change > 0.0 else row.lower) - normal) / change
    if row.weight[TANGENT] > 0.0:
        p, d, square = load(row.impulse, TANGENT), load(row.correction, TANGENT), row.friction**2
        a, b = dot(d, d) - square * change * change, dot(p, d) - square * normal * change
        inside = square * normal * normal - dot(p, p)
        root = b + math.sqrt(max(b * b + a * inside, 0.0))
        if root > 0.0:
            most = min(most, inside / root)
    return most
