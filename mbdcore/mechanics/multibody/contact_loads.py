"""The contact driver's forces and impulses, as loads on the links or as the joints' efforts."""

from mbdcore.kernel.jit import Floats, kernel
from mbdcore.mechanics.contact import driver
from mbdcore.mechanics.contact.data import AXES, NORMAL
from mbdcore.mechanics.multibody import model as k
from mbdcore.mechanics.multibody.data import Data
from mbdcore.mechanics.multibody.model import Model
from mbdcore.mechanics.multibody.rnea import exert_pair
from mbdcore.numerics.linear import add_multiple, fill
from mbdcore.numerics.vectors import ZERO, add_scaled, load

FORCES, KICK, IMPACT = range(3)
"""What is taken of the rows: their present forces, or the impulses of the last kick or impact."""


@kernel
def _amounts(d: Data, slot: int, source: int) -> Floats:
    row = d.contact.rows[slot]
    if source == KICK:
        return row.impulse[:]
    contact = d.contact.contacts[row.contact]
    return contact.forces[:] if source == FORCES else contact.collision[:]


@kernel
def row_efforts(d: Data, source: int, efforts: Floats) -> None:
    """Write Jᵀ λ, summed over the rows, into `efforts`, (freedoms,)."""
    fill(efforts, 0.0)
    for slot in range(d.contact.status.row_count):
        amounts = _amounts(d, slot, source)
        for axis in range(AXES):
            if d.contact.rows[slot].used[axis]:
                add_multiple(efforts, amounts[axis], d.contact.jacobian[slot, axis])


@kernel
def exert_rows(m: Model, d: Data, source: int) -> None:
    """Exert all the rows, and the drives' share of them, for `add_reactions`."""
    for slot in range(d.contact.status.row_count):
        exert_contact(m, d, d.contact.rows[slot].contact, _amounts(d, slot, source))
    if d.has_drives:
        add_multiple(d.efforts, 1.0, d.lock_impulses)


@kernel
def exert_contact(m: Model, d: Data, index: int, amounts: Floats) -> None:
    """Exert a contact's forces or impulses, (AXES,), on its links or add them to `d.efforts`."""
    g, contact = m.geometries[index], d.contact.contacts[index]
    if g.kind >= k.STOP:
        d.efforts[m.links[g.link].freedom] += g.sign * amounts[NORMAL]
        return
    force = torque = ZERO
    for axis in range(AXES):
        if amounts[axis] != 0.0:
            along, about = driver.wrench(contact, axis)
            force = add_scaled(force, amounts[axis], along)
            torque = add_scaled(torque, amounts[axis], about)
    exert_pair(d, g.link, g.other, load(contact.point), force, torque)
