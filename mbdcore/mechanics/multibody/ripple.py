"""The saw-tooth that the contacts' kicks add to the speeds, and that dampers must not feel.

Two kicks stand for a steady force. Between them the speeds differ from those under that force, by
the opening kick at first and by its opposite at the end. A damper that resisted this ripple would
make a contact that sticks creep, at its decay rate times the free acceleration times h² / 12.
"""

from mbdcore.kernel.hints import inline, out_of_line
from mbdcore.kernel.jit import kernel
from mbdcore.mechanics.multibody.data import Data
from mbdcore.mechanics.multibody.kinematics import add_motion, speed_part
from mbdcore.mechanics.multibody.model import FIRST_LINK, FIXED, Model
from mbdcore.numerics.linear import add_multiple, copy
from mbdcore.numerics.vectors import ZERO, Vector, add, cross, load, sub


@kernel
def note_kick(d: Data) -> None:
    """Write into `d.speed_jump` what the opening kick has added to `d.kept_state`."""
    copy(speed_part(d, d.state), d.speed_jump)
    add_multiple(d.speed_jump, -1.0, speed_part(d, d.kept_state))


@kernel
def steady_speed(d: Data, j: int) -> float:
    """A freedom's speed without the ripple."""
    inline()
    speed = float(speed_part(d, d.state)[j])
    return speed if d.ripple == 0.0 else float(speed - d.ripple * d.speed_jump[j])


@kernel
def ripple_at(m: Model, d: Data, index: int, point: Vector) -> tuple[Vector, Vector]:
    """The ripple in a link's spin, and in its velocity at a point. Only for `d.ripple` ≠ 0."""
    out_of_line()
    spin = velocity = ZERO
    while index >= FIRST_LINK:
        link, frame = m.links[index], d.frames[index]
        if link.kind != FIXED:
            amount = d.ripple * d.speed_jump[link.freedom]
            turning, velocity = add_motion(link, frame, amount, ZERO, velocity)
            velocity = add(velocity, cross(turning, sub(point, load(frame.origin))))
            spin = add(spin, turning)
        index = link.parent
    return spin, velocity
