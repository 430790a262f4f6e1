"""`tangent`'s matrices in O(n), for a tree with so many modes that dense rows would cost more.

The articulated-body factors are frozen twice: those of A, and those of B, which is A with the unit
rows' 1 / c on its diagonal. The few other rows G remain a Delassus matrix, G B⁻¹ Gᵀ + c.
"""

from mbdcore.kernel.jit import Floats, kernel
from mbdcore.mechanics.multibody.aba import factor_tree, solve_tree
from mbdcore.mechanics.multibody.data import Data, FrozenTree
from mbdcore.mechanics.multibody.model import Model
from mbdcore.mechanics.multibody.spatial import put
from mbdcore.numerics.linear import add_multiple, copy, factor_cholesky, fill, inner, solve_cholesky
from mbdcore.numerics.vectors import ZERO


@kernel
def is_frozen(d: Data) -> bool:
    return len(d.bare_tree.frames) > 0


@kernel
def factor_frozen(m: Model, d: Data) -> None:
    """At the present configuration, for the compliances c of `d.dampers`."""
    rows, structure, count = d.dampers, d.structure, 0
    _freeze(d, d.bare_tree)
    for i in range(rows.count):
        if rows.freedoms[i] >= 0:
            d.armature[rows.freedoms[i]] += 1.0 / rows.compliance[i]
        else:
            structure.dense_rows[count], count = i, count + 1
    factor_tree(m, d)
    _freeze(d, d.stiffened_tree)
    fill(d.armature, 0.0)
    factor_tree(m, d)
    structure.dense_count = count
    for g in range(count):
        row = structure.dense_rows[g]
        fill(structure.gain[g], 0.0)
        _add_response(m, d, d.stiffened_tree, rows.jacobian[row], structure.gain[g])
        for other in range(g + 1):
            rows.factor[g, other] = inner(rows.jacobian[row], structure.gain[other])
        rows.factor[g, g] += rows.compliance[row]
    factor_cholesky(rows.factor, count)


@kernel
def subtract_response(m: Model, d: Data, speeds: Floats) -> None:
    """speeds ← speeds - A⁻¹ Jᵀ μ, for the rows' multipliers μ."""
    rows = d.dampers
    fill(d.efforts, 0.0)
    for i in range(rows.count):
        if rows.freedoms[i] >= 0:
            d.efforts[rows.freedoms[i]] -= rows.multipliers[i]
        else:
            add_multiple(d.efforts, -rows.multipliers[i], rows.jacobian[i])
    fill(d.correction, 0.0)
    _add_response(m, d, d.bare_tree, d.efforts, d.correction)
    add_multiple(speeds, 1.0, d.correction)


@kernel
def subtract_gain(m: Model, d: Data, speeds: Floats) -> None:
    """speeds ← speeds - (A + Jᵀ c⁻¹ J)⁻¹ Jᵀ c⁻¹ μ. Uses up the rows' multipliers μ."""
    rows, structure, change = d.dampers, d.structure, d.correction
    fill(d.efforts, 0.0)
    for i in range(rows.count):
        if rows.freedoms[i] >= 0:
            d.efforts[rows.freedoms[i]] -= rows.multipliers[i] / rows.compliance[i]
    fill(change, 0.0)
    _add_response(m, d, d.stiffened_tree, d.efforts, change)
    for g in range(structure.dense_count):
        row = structure.dense_rows[g]
        rows.multipliers[g] = rows.multipliers[row] + inner(rows.jacobian[row], change)
    solve_cholesky(rows.factor, rows.multipliers, structure.dense_count)
    for g in range(structure.dense_count):
        add_multiple(change, -rows.multipliers[g], structure.gain[g])
    add_multiple(speeds, 1.0, change)


@kernel
def _freeze(d: Data, tree: FrozenTree) -> None:
    for i in range(len(d.frames)):
        tree.frames[i], tree.articulated[i] = d.frames[i], d.articulated[i]
    for i in range(len(d.columns)):
        tree.columns[i] = d.columns[i]
    for i in range(len(d.modes)):
        tree.modal_momenta[i] = d.modal_momenta[i]
        copy(d.modal_inertia[i], tree.modal_inertia[i])


@kernel
def _add_response(m: Model, d: Data, tree: FrozenTree, efforts: Floats, change: Floats) -> None:
    """`change` must be zero where a joint is locked."""
    for wrench in tree.wrenches:
        put(wrench, ZERO, ZERO)
    fill(tree.modal_loads, 0.0)
    solve_tree(m, tree, efforts, change, d.lock_impulses)  # type: ignore[arg-type]
