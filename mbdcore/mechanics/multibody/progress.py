"""A run that cannot go on, or hardly does, and the element that is to blame."""

from mbdcore.kernel.jit import kernel
from mbdcore.mechanics.contact.data import COMPLIANT, NORMAL
from mbdcore.mechanics.contact.step_size import spring_rates
from mbdcore.mechanics.multibody.data import Data
from mbdcore.mechanics.multibody.dynamics import refresh, respond
from mbdcore.mechanics.multibody.model import OK, Model
from mbdcore.mechanics.multibody.tangent import stiffest_row, write_rows
from mbdcore.numerics.linear import copy

SHORTEST_STEP = 1e-13
WINDOW = 50_000
"""The progress is judged after so many steps."""
_LASTING_RATE = 2e5
"""In rad/s. A stiffer contact may be struck, but not rested on: it would sag by under an atom."""


@kernel
def judge_progress(m: Model, d: Data, duration: float, steps: int) -> int:
    """Fail if the mean step is tiny, or if this communication step would take over 1e7 of them.

    The limit is higher until 1e6 `steps` are taken, since a violent start may calm down.
    """
    mean = d.window_time / WINDOW
    d.window_steps, d.window_time = 0, 0.0
    rate, failure = _stiffest_contact(m, d)
    if rate > _LASTING_RATE and mean < min(1.5 / rate, 0.1 * duration):
        return failure
    too_short = mean < min(1e-7, 1e-3 * duration)
    return blame(m, d, mean) if too_short or duration > mean * max(1e7, 1e13 / steps) else OK


@kernel
def _stiffest_contact(m: Model, d: Data) -> tuple[float, int]:
    """The highest frequency of a closed contact, in rad/s, and its failure."""
    fastest, status = 0.0, OK
    for slot in range(d.contact.status.row_count if d.kicking else 0):
        row = d.contact.rows[slot]
        contact = d.contact.contacts[row.contact]
        if contact.kind == COMPLIANT and row.movable:
            rate = spring_rates(d.contact.laws[contact.law], contact, row.delassus[NORMAL, NORMAL])
            if rate[1] > fastest:
                fastest, status = rate[1], m.surfaces[contact.law].too_fast
    return fastest, status


@kernel
def blame(m: Model, d: Data, h: float) -> int:
    """The failure of the element that keeps the steps as short as h."""
    write_rows(m, d, True)
    decay, failure = 1.0 / SHORTEST_STEP, OK  # any faster, and a joint has no inertia to speak of
    for i in range(d.dampers.count):
        law, j = d.damper_laws[i], d.dampers.freedoms[i]
        if j >= 0 and law.damping * abs(law.mobility) > decay:
            decay, failure = law.damping * abs(law.mobility), m.freedoms[j].no_inertia
    if failure != OK:
        return failure
    (fastest, status), (rate, failure) = stiffest_row(d, False), _stiffest_contact(m, d)
    if rate * h > 1e-3 and (rate > fastest or d.structure.is_chosen):
        return failure
    return status if 1e-3 < fastest * h < 10.0 else d.least_accurate


@kernel
def blame_inertia(m: Model, d: Data, t: float, status: int) -> int:
    """If the failure is an inertia that vanishes, name the joint that moves most in that direction.

    The factoring finds it only at the innermost joint that takes any part.
    """
    copy(d.kept_state, d.state)
    refresh(m, d, t)
    for j in range(len(m.freedoms)):
        d.efforts[j] = m.freedoms[j].no_inertia == status
    respond(m, d, d.efforts, d.speed_jump)
    largest = 0.0
    for j in range(len(m.freedoms)):
        if abs(d.speed_jump[j]) > largest * m.freedoms[j].scale:
            largest, status = abs(d.speed_jump[j]) / m.freedoms[j].scale, m.freedoms[j].no_inertia
    return status
