"""Coordinate partitioning (Wehage and Haug, 1982): q'' = G p'' + H and Gᵀ A G p'' = Gᵀ (B - A H).

Elimination with full pivoting finds the dependent coordinates, and passes over redundant rows.
They are solved for at every evaluation, so nothing drifts. Very near a singular position the rows
lose rank and no longer tell the branches apart; G and H are then kept from just before, and the
mechanism stays on the branch that it came by.
"""

import math

from mbdcore.kernel.jit import Floats, kernel
from mbdcore.mechanics.multibody import constraints as c
from mbdcore.mechanics.multibody.crba import write_joint_inertia
from mbdcore.mechanics.multibody.data import Data
from mbdcore.mechanics.multibody.delassus import project
from mbdcore.mechanics.multibody.kinematics import displace, forward_kinematics, speed_part
from mbdcore.mechanics.multibody.model import FIRST_COORDINATE, MIMIC, OK, Model
from mbdcore.mechanics.multibody.rnea import rnea_backward, rnea_forward
from mbdcore.numerics.linear import add_multiple, copy, factor_cholesky, fill, inner, solve_cholesky

_LEAST_PIVOT = 3e-5
_FEW = 3
"""Up to so many independent freedoms, one inverse dynamics for each costs less than A does."""
_KEPT_WITHIN = 0.05
"""How far the coordinates may move, in rad or sizes, before a lost rank is taken as lasting."""


@kernel
def close_loops(m: Model, d: Data, repartition: bool) -> int:
    """Correct the dependent part of `d.state`, update `d.frames`, find G and factor Gᵀ A G."""
    last = math.inf
    for iteration in range(10):
        residual = c.find_residuals(m, d, c.POSITIONS)
        if residual <= 2e-15 or 0.25 * last < residual < 1e-8:  # rounding allows no better
            break
        if iteration == 9 or not residual < 0.5:
            return m.constraints[c.worst_constraint(m, d)].lost
        eliminate(m, d, d.rank == 0 or iteration > 3)
        cancel_residuals(d, d.correction)
        displace(m, d, d.correction)
        forward_kinematics(m, d)
        last = residual
    eliminate(m, d, repartition)
    c.find_residuals(m, d, c.SPEEDS)
    cancel_residuals(d, d.correction)
    speeds, has_changed = speed_part(d, d.state), False
    for j in d.pivots[: d.found_rank]:
        speeds[j] += d.correction[j]
        has_changed |= not abs(d.correction[j]) <= 1e-15 * abs(speeds[j])
    if has_changed:
        forward_kinematics(m, d)
    if not _is_singular(m, d):
        _take_basis(d)
    _reduce_inertia(m, d)
    return factor_reduced(m, d)


@kernel
def eliminate(m: Model, d: Data, repartition: bool) -> None:
    """Gauss-Jordan on `d.tableau` = [C | I], which leaves [T C | T].

    Row i then gives the freedom `d.pivots[i]`, and the rows of T past the rank are the states of
    self-stress. Unless it may `repartition`, it keeps to the dependent freedoms of the last choice.
    """
    c.write_jacobian(m, d)
    reduce_rows(m, d, len(m.freedoms) if repartition else d.rank, len(m.freedoms))


@kernel
def reduce_rows(m: Model, d: Data, candidates: int, most_rank: int) -> None:
    """The elimination of `d.tableau` = [C | 0], with pivots among the first of `d.partition`."""
    rows, freedoms = d.tableau, len(m.freedoms)
    for i in range(len(rows)):
        rows[i, freedoms + i] = 1.0
    d.found_rank = 0
    for rank in range(min(len(rows), most_rank)):
        largest, row, column = _LEAST_PIVOT, -1, -1
        for i in range(rank, len(rows)):
            for j in d.partition[:candidates]:
                if abs(rows[i, j]) * m.freedoms[j].scale > largest:
                    largest, row, column = abs(rows[i, j]) * m.freedoms[j].scale, i, j
        if row < 0:
            return
        factor = 1.0 / rows[row, column]
        for j in range(rows.shape[1]):
            rows[row, j], rows[rank, j] = rows[rank, j], factor * rows[row, j]
        rows[rank, column] = 1.0
        for i in range(len(rows)):
            if i != rank and rows[i, column] != 0.0:
                add_multiple(rows[i], -rows[i, column], rows[rank])
        d.pivots[rank], d.found_rank = column, rank + 1


@kernel
def cancel_residuals(d: Data, change: Floats) -> None:
    """Write the change in the dependent freedoms that undoes `d.residuals`."""
    fill(change, 0.0)
    for i in range(d.found_rank):
        change[d.pivots[i]] = -inner(d.residuals, d.tableau[i, len(change) :])


@kernel
def _is_singular(m: Model, d: Data) -> bool:
    if d.found_rank >= d.rank:
        return False
    for i in range(FIRST_COORDINATE, len(d.state) - len(m.freedoms)):
        if abs(d.state[i] - d.regular_state[i]) > _KEPT_WITHIN * m.states[i].scale:
            return False
    return True


@kernel
def _take_basis(d: Data) -> None:
    order, d.rank = d.partition, d.found_rank
    for i in range(d.rank):
        for j in range(i, len(order)):
            if order[j] == d.pivots[i]:
                order[i], order[j] = order[j], order[i]
    for f in range(len(order) - d.rank):
        column, free = d.basis[f], order[d.rank + f]
        fill(column, 0.0)
        column[free] = 1.0
        for i in range(d.rank):
            column[d.pivots[i]] = -d.tableau[i, free]
    copy(d.state, d.regular_state)


@kernel
def _reduce_inertia(m: Model, d: Data) -> None:
    """Write `d.bare_inertia`. With few independent freedoms or with beams, A is not formed."""
    count = len(m.freedoms) - d.rank
    is_formed = count > _FEW and not len(m.modes)
    if is_formed:
        write_joint_inertia(m, d)
    for f in range(count):
        column = d.basis[f]
        fill(d.efforts, 0.0)
        if is_formed:
            for j in range(len(column)):
                if column[j] != 0.0:
                    add_multiple(d.efforts, column[j], d.joint_inertia[j])
        else:
            rnea_forward(m, d, column, False)
            rnea_backward(m, d, d.efforts)
            for j in range(len(column)):
                d.efforts[j] = -d.efforts[j]
        for j in range(len(d.locks) if d.has_drives else 0):
            d.efforts[j] += _drive_inertia(m, d, j) * column[j]
        _gather_efforts(d, d.efforts, d.bare_inertia[f, : f + 1])


@kernel
def _gather_efforts(d: Data, efforts: Floats, reduced: Floats) -> None:
    """Write the first rows of Gᵀ efforts. G is the identity on the independent freedoms."""
    for f in range(len(reduced)):
        reduced[f] = efforts[d.partition[d.rank + f]]
    for j in d.partition[: d.rank]:
        effort = efforts[j]
        for f in range(len(reduced) if effort != 0.0 else 0):
            reduced[f] += d.basis[f, j] * effort


@kernel
def factor_reduced(m: Model, d: Data) -> int:
    """Factor Gᵀ A G, with `d.armature` on the diagonal of A."""
    count, matrix = len(m.freedoms) - d.rank, d.reduced_inertia
    for f in range(count):
        copy(d.bare_inertia[f, : f + 1], matrix[f])
        matrix[f, f] += d.armature[d.partition[d.rank + f]]
        for j in d.partition[: d.rank]:
            share = d.armature[j] * d.basis[f, j]
            for g in range(f + 1 if share != 0.0 else 0):
                matrix[f, g] += share * d.basis[g, j]
    failed = factor_cholesky(matrix, count)
    return OK if failed < 0 else m.freedoms[d.partition[d.rank + failed]].no_inertia


@kernel
def _drive_inertia(m: Model, d: Data, j: int) -> float:
    """An inertia that lets a driven joint move no mass. `solve_locked` takes its effort out."""
    return 1e-7 * d.total_mass * (m.length / m.freedoms[j].scale) ** 2 if d.locks[j].driven else 0.0


@kernel
def find_particular(m: Model, d: Data) -> None:
    """Write H, `d.particular`: the accelerations when the independent ones are zero."""
    is_curved = False
    for constraint in m.constraints:
        is_curved |= constraint.kind != MIMIC
    if is_curved and d.found_rank == d.rank:
        fill(d.particular, 0.0)
        rnea_forward(m, d, d.particular, True)
        c.find_residuals(m, d, c.ACCELERATIONS)
        cancel_residuals(d, d.particular)


@kernel
def solve_reduced(d: Data, efforts: Floats, motion: Floats) -> None:
    """Add G (Gᵀ A G)⁻¹ Gᵀ efforts to `motion`; both are (freedoms,)."""
    count, free = len(motion) - d.rank, d.partition[d.rank :]
    _gather_efforts(d, efforts, d.independent[:count])
    solve_cholesky(d.reduced_inertia, d.independent, count)
    for f in range(count):
        motion[free[f]] += d.independent[f]
    for j in d.partition[: d.rank]:
        total = 0.0
        for f in range(count):
            total += d.independent[f] * d.basis[f, j]
        motion[j] += total


@kernel
def solve_locked(m: Model, d: Data, efforts: Floats, motion: Floats, lock_efforts: Floats) -> None:
    """As `solve_reduced`, with the `lock_efforts` that bring the locked joints' motion to zero."""
    for j in range(len(motion)):
        lock_efforts[j] = _drive_inertia(m, d, j) * motion[j]
    solve_reduced(d, efforts, motion)
    for _ in range(2):  # iterative refinement: the locks' compliance leaves a small motion
        project(d.lock_rows, motion)
        for i in range(d.lock_rows.count):
            lock_efforts[d.lock_rows.freedoms[i]] += d.lock_rows.multipliers[i]
