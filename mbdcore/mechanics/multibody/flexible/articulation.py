"""Beams in the articulated-body algorithm, after Jain and Rodriguez (1992).

A beam's articulated inertia has a block D for its modes, and their momenta U beside the frame's
6 × 6 block. The sections add to both, and the beam's own link then eliminates the modes by L Δ Lᵀ.
"""

from mbdcore.kernel.jit import Floats, kernel
from mbdcore.mechanics.multibody.data import Articulated, Data, Frame
from mbdcore.mechanics.multibody.flexible.sections import (
    add_columns,
    add_modal_loads,
    modal_part,
    power,
)
from mbdcore.mechanics.multibody.model import OK, Model, Section
from mbdcore.mechanics.multibody.spatial import put
from mbdcore.numerics import rotations as r
from mbdcore.numerics.vectors import Vector, add, add_scaled, cross, dot, load, scale


@kernel
def begin_modes(m: Model, d: Data) -> None:
    """Set each D, in `d.modal_inertia`, and U, in `d.modal_momenta`, to the beam's own."""
    armature = modal_part(m, d.armature)
    for beam in m.beams:
        modes, mass, bent = d.modes[beam.first :], d.frames[beam.link].mass, 2 * beam.bending
        for i in range(beam.count):
            row, mode = d.modal_inertia[beam.first + i], modes[i]
            mean, rise = mass * mode.mean, mass * mode.rise
            for j in range(i + 1):  # the stretching modes' own block is diagonal
                row[j] = mean * modes[j].mean + rise * modes[j].rise if j < bent else 0.0
            row[i] += mode.mass + armature[beam.first + i]
            put(
                d.modal_momenta[beam.first + i],
                load(mode.momentum.angular),
                load(mode.momentum.linear),
            )


@kernel
def attach_inertia(d: Data, section: Section, body: Articulated, frame: Frame) -> None:
    """Add the inertia that a section's link passes on, in `body`, to its beam's D and U."""
    turning, shifting = r.load_symmetric(body.turning), r.load_symmetric(body.shifting)
    coupling, arm = r.load_matrix(body.coupling), load(frame.arm)
    if r.trace(turning) == 0.0 and r.trace(shifting) == 0.0:
        return
    columns = d.columns[section.first_column :]
    for i in range(section.count):
        angular, linear = load(columns[i].angular), load(columns[i].linear)
        torque = add(r.times(turning, angular), r.times(coupling, linear))
        force = add(r.times(r.transposed(coupling), angular), r.times(shifting, linear))
        row, momentum = d.modal_inertia[section.first + i], d.modal_momenta[section.first + i]
        for j in range(i + 1):
            row[j] += power(columns[j], torque, force)
        torque = add(load(momentum.angular), add(torque, cross(arm, force)))
        put(momentum, torque, add(load(momentum.linear), force))


@kernel
def _tilt_inertia(d: Data, section: Section, body: Articulated, count: int) -> None:
    """In a telescope, the modes also turn the beam's own frame, about the rear pad."""
    turning, coupling = r.load_symmetric(body.turning), r.transposed(r.load_matrix(body.coupling))
    columns, momenta = d.columns[section.first_column :], d.modal_momenta[section.first :]
    for i in range(section.count):
        angular, own = load(columns[i].angular), load(momenta[i].angular)
        force = add(load(momenta[i].linear), r.times(coupling, angular))
        put(momenta[i], add(own, r.times(turning, angular)), force)
        row = d.modal_inertia[section.first + i]
        for j in range(i + 1):
            row[j] += dot(angular, load(momenta[j].angular)) + dot(own, load(columns[j].angular))
    for i in range(section.count, count):  # stretch and twist tilt nothing
        row, own = d.modal_inertia[section.first + i], load(momenta[i].angular)
        for j in range(section.count):
            row[j] += dot(own, load(columns[j].angular))


@kernel
def _substitute(rows: Floats, row: Floats, size: int) -> None:
    """row ← L⁻¹ row, two entries at a time, since the loops are short."""
    for j in range(size % 2, size, 2):
        first, second, upper, lower = row[j], row[j + 1], rows[j], rows[j + 1]
        for k in range(j):
            first, second = first - row[k] * upper[k], second - row[k] * lower[k]
        row[j], row[j + 1] = first, second - first * lower[j]


@kernel
def eliminate_modes(m: Model, d: Data, section: Section, body: Articulated) -> int:
    """Leave L and 1 / Δ in place of D, L⁻¹ U in place of U, and in `body` what is passed on."""
    beam = m.beams[section.beam]
    _tilt_inertia(d, section, body, beam.count if section.count else 0)
    rows, momenta = d.modal_inertia[beam.first :], d.modal_momenta[beam.first :]
    turning, shifting = r.load_symmetric(body.turning), r.load_symmetric(body.shifting)
    coupling = r.load_matrix(body.coupling)
    for i in range(beam.count):
        row, torque, force = rows[i], load(momenta[i].angular), load(momenta[i].linear)
        _substitute(rows, row, i)  # first L Δ
        pivot = row[i]
        for j in range(i):
            share = row[j] * rows[j, j]
            pivot, row[j] = pivot - share * row[j], share
            torque = add_scaled(torque, -share, load(momenta[j].angular))
            force = add_scaled(force, -share, load(momenta[j].linear))
        if not pivot > 0.0:
            return m.freedoms[len(m.freedoms) - len(m.modes) + beam.first].no_inertia
        row[i] = 1.0 / pivot
        put(momenta[i], torque, force)
        turning = r.plus_outer(turning, scale(-row[i], torque), torque)
        coupling = r.plus_outer(coupling, scale(-row[i], torque), force)
        shifting = r.plus_outer(shifting, scale(-row[i], force), force)
    r.store_symmetric(body.turning, turning)
    r.store_matrix(body.coupling, coupling)
    r.store_symmetric(body.shifting, shifting)
    return OK


@kernel
def release_modes(
    m: Model, d: Data, section: Section, efforts: Floats, torque: Vector, force: Vector
) -> tuple[Vector, Vector]:
    """The wrench that a beam's link needs once its modes yield, under their `efforts`, (modes,).

    `d.modal_loads` gets L⁻¹ times what is left to accelerate them.
    """
    add_modal_loads(d, section, d.modal_loads, torque, force)
    beam = m.beams[section.beam]
    rows, spare = d.modal_inertia[beam.first :], d.modal_loads[beam.first :]
    for i in range(beam.count):
        spare[i] = efforts[beam.first + i] - spare[i]
    _substitute(rows, spare, beam.count)
    for i in range(beam.count):
        momentum, amount = d.modal_momenta[beam.first + i], spare[i] * rows[i, i]
        torque = add_scaled(torque, amount, load(momentum.angular))
        force = add_scaled(force, amount, load(momentum.linear))
    return torque, force


@kernel
def accelerate_modes(
    m: Model, d: Data, section: Section, motion: Floats, angular: Vector, linear: Vector
) -> tuple[Vector, Vector]:
    """The acceleration of a beam's link, from its parent's.

    Its modes' accelerations are left in `d.modal_loads`, and added to `motion`, (modes,).
    """
    beam = m.beams[section.beam]
    rows, own = d.modal_inertia[beam.first :], d.modal_loads[beam.first :]
    for i in range(beam.count):
        own[i] = (own[i] - power(d.modal_momenta[beam.first + i], angular, linear)) * rows[i, i]
    for i in range(beam.count - 1, -1, -1):
        row, amount = rows[i], own[i]
        motion[beam.first + i] += amount
        for j in range(i):
            own[j] -= amount * row[j]
    return add_columns(d, section, d.modal_loads, angular, linear)
