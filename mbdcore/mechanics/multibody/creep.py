"""Takes back what a contact has slipped or sunk in a drift, so that it keeps its load.

The opening kick foresees a drift at constant accelerations. A spring of frequency ω bends that path
by ω² a h⁴ / 24, for the acceleration a that the contact prevents, and the same way in every step.
So the unforeseen distances are summed, and the next kicks aim to undo them. They are kept by
freedom, not by contact, so that redundant contacts get targets that agree.

A load that changes also moves a contact, by h² / 6 times the change in a, and back again. This sag
is left alone, also by the Baumgarte term: undone a little later, it would feed any vibration.
"""

from mbdcore.kernel.jit import kernel
from mbdcore.mechanics.contact.constraints import jacobian_times
from mbdcore.mechanics.contact.data import COMPLIANT, TOUCH
from mbdcore.mechanics.contact.driver import baumgarte_time
from mbdcore.mechanics.multibody.data import Data
from mbdcore.mechanics.multibody.kinematics import speed_part
from mbdcore.numerics.linear import copy, fill
from mbdcore.numerics.tableaux import KUTTA_38
from mbdcore.numerics.vectors import add_scaled, load, store

_FIRST, _SECOND, _THIRD = map(float, KUTTA_38.matrix[4, :4] @ KUTTA_38.matrix[:4, :3])
"""The weights of the stages' accelerations in a step's distance, per h²."""
_MOST_SAG, _SAG_TIME = 10.0 * TOUCH, 1.0
"""A contact may sag by so much of its extent. A sag that lasts is removed over this time."""


@kernel
def forget_creep(d: Data) -> None:
    fill(d.creep, 0.0)
    fill(d.sag, 0.0)
    d.creep_step = 0.0


@kernel
def _share(d: Data, h: float) -> float:
    """Of `d.creep`, that a step undoes. A short one takes no more force for it than a long one."""
    return 1.0 if h >= d.creep_step else (h / d.creep_step) ** 2


@kernel
def aim_against_creep(d: Data, h: float) -> None:
    """Add to the speeds at which the opening kick of a step of h aims."""
    problem, rate = d.contact, _share(d, h) / h
    copy(speed_part(d, d.rates), d.foreseen)
    for slot in range(problem.status.row_count):
        row = problem.rows[slot]
        contact = problem.contacts[row.contact]
        risen, slipped = jacobian_times(problem, slot, d.creep)
        if contact.kind != COMPLIANT:
            most = _MOST_SAG * contact.extent
            sag = min(max(jacobian_times(problem, slot, d.sag)[0], -most), most)
            row.target += sag / baumgarte_time(problem.status, contact, h) - rate * risen
        if row.friction > 0.0 and not row.slides:
            store(row.slip_target, add_scaled(load(row.slip_target), -rate, slipped))


@kernel
def note_creep(d: Data, h: float, is_explicit: bool) -> None:
    """After a drift that is kept. A structural one spreads the kick, and so does not creep."""
    share = _share(d, h)
    d.creep_step += share * (h - d.creep_step)
    first, second = speed_part(d, d.stages[0]), speed_part(d, d.stages[1])
    third, last = speed_part(d, d.stages[2]), speed_part(d, d.rates)
    before, after = speed_part(d, d.start_state), speed_part(d, d.state)
    for j in range(len(d.creep)):
        if is_explicit:
            mean = _FIRST * first[j] + _SECOND * second[j] + _THIRD * third[j]
            sag = h * h * (last[j] - d.foreseen[j]) / 6.0
            creep = h * h * (mean - 0.5 * d.foreseen[j]) - sag
        else:  # the last acceleration says little of a mode that the step does not resolve
            sag, creep = h * (after[j] - before[j] - h * d.foreseen[j]) / 3.0, 0.0
        d.sag[j] = (1.0 - min(h / _SAG_TIME, 1.0)) * d.sag[j] + sag
        d.creep[j] = (1.0 - share) * d.creep[j] + creep
