"""The steps that sliding friction needs.

Friction jumps where a slip stops, so a load often peaks just before or just after. Out of a plane,
the slip also swings round ever faster as it ends, and friction with it.
"""

import math

from mbdcore.kernel.hints import inline, out_of_line
from mbdcore.kernel.jit import kernel
from mbdcore.mechanics.contact.block import block_of, block_times, trace_of
from mbdcore.mechanics.contact.constraints import load_axial
from mbdcore.mechanics.contact.data import NORMAL, TANGENT, Contact, Problem, Row, Status
from mbdcore.numerics.vectors import cross, dot, load, norm, scale, store, sub

_CROSSING = 0.05
"""The step across a stop, per the one that the springs need."""
_TURN = 2.0
"""How far a slip may turn in a step, per the phase."""
_STRAIGHT = 2e-3
"""In rad, per the logarithm of its speed. A slip that turns less keeps its direction."""
_SLOWEST = 2e-5
"""Per the fastest approach so far. A swing has no end, so no slower slip is looked for."""


@kernel
def time_to_slip_stop(contact: Contact, row: Row) -> float:
    """Of a lone contact. Friction may reverse there, and a step across would be of first order."""
    slip = load(row.speed_after, TANGENT)
    slowing = -dot(slip, block_times(block_of(row), load_axial(contact.forces))[1])
    return _sooner(contact, dot(slip, slip) / slowing) if slowing > 0.0 else math.inf


@kernel
def slip_step(problem: Problem, time: float, least_force: float) -> float:
    """After `step_limits`: the step that finds the peaks of friction, under `least_force` or more.

    Steps close in on a stop, and a short one crosses it.
    """
    inline()
    h = math.inf
    for slot in range(problem.status.row_count):
        row = problem.rows[slot]
        contact = problem.contacts[row.contact]
        contact.is_followed = contact.forces[NORMAL] > least_force and _slides(row)
        if contact.is_followed:
            h = min(h, _sliding_step(problem, slot, time))
        elif contact.forces[NORMAL] <= least_force < math.inf and contact.approach > 0.0:
            h = min(h, _landing_step(problem, slot, least_force))
        store(contact.last_slip, load(row.speed_after, TANGENT))
        contact.slip_time = time
    return h


@kernel
def _landing_step(problem: Problem, slot: int, least_force: float) -> float:
    """A spring that has only just closed can stop a slow slip within its first step."""
    out_of_line()
    status, row = problem.status, problem.rows[slot]
    contact, (mobility, _, w) = problem.contacts[row.contact], block_of(row)
    speed = norm(load(row.speed_after, TANGENT))
    if contact.crushes or not (row.friction > 0.0 and speed > _slowest(status, contact)):
        return math.inf
    rate = status.phase / status.spring_step  # about the spring's frequency, or a faster one's
    growth = rate * rate * contact.approach / mobility
    to_stop = math.sqrt(2.0 * speed / (row.friction * trace_of(w) * growth))
    return 0.5 * to_stop if growth * to_stop > least_force else math.inf


@kernel
def _slowest(status: Status, contact: Contact) -> float:
    inline()
    return _SLOWEST * status.top_speed * contact.extent


@kernel
def _slides(row: Row) -> bool:
    """Its friction was at the limit in the last kick, with more slip than the solver's noise."""
    inline()
    slip, rubbing = load(row.speed_after, TANGENT), load(row.impulse, TANGENT)
    grip = float(row.friction * row.impulse[NORMAL])
    noise = float(1e-6 * row.delassus[NORMAL, NORMAL] * row.impulse[NORMAL])
    return dot(slip, slip) > noise * noise and dot(rubbing, rubbing) > 0.999 * grip * grip


@kernel
def _sliding_step(problem: Problem, slot: int, time: float) -> float:
    out_of_line()
    status, row = problem.status, problem.rows[slot]
    contact = problem.contacts[row.contact]
    slowing, turning = _slip_rates(contact, row, time)
    to_stop = _sooner(contact, 1.0 / slowing) if slowing > 0.0 else math.inf
    to_turn = _TURN * status.phase / max(turning, 1e-300)
    status.steady_time = min(status.steady_time, 0.5 * to_stop, to_turn)
    speed = norm(load(row.speed_after, TANGENT))
    is_plastic = problem.laws[contact.law].unloading_stiffness > 0.0
    if is_plastic and speed < 0.1 * row.delassus[NORMAL, NORMAL] * row.impulse[NORMAL]:
        status.steady_time = 0.0  # such a creep turns back where one end's crush passes the other's
    crossing = _CROSSING * status.spring_step
    if _grows(contact):  # meanwhile the force grows by at most a hundredth
        crossing = min(crossing, max(-0.01 * contact.gap / contact.approach, 0.01 * crossing))
    slowest = _slowest(status, contact) / speed
    if slowest < 1.0 and turning > _STRAIGHT * abs(slowing):
        return max(min(to_turn, min(1.0 - 0.8 * slowest, 0.8) * to_stop), 0.01 * crossing)
    # A stop in a step's first half leaves the forces of its closing kick unmixed.
    return 0.8 * to_stop if to_stop > 0.4 * crossing else crossing


@kernel
def _slip_rates(contact: Contact, row: Row, time: float) -> tuple[float, float]:
    """How fast the slip slows, per its speed, and how fast it turns. Sets `kick_slowing`.

    The last kick has the newest forces of all rows. But it leaves out the drift, which may undo it,
    so the change since the last plan sets the bounds.
    """
    inline()
    slip = load(row.speed_after, TANGENT)
    per_time = contact.forces[NORMAL] / row.impulse[NORMAL]
    kicked = scale(per_time, sub(load(row.speed_before, TANGENT), slip))
    store(contact.kick_slowing, kicked)
    seen = scale(1.0 / max(time - contact.slip_time, 1e-100), sub(load(contact.last_slip), slip))
    slowing = max(min(dot(slip, kicked), 2.0 * dot(slip, seen)), dot(slip, seen))
    turning = min(norm(cross(slip, kicked)), 2.0 * norm(cross(slip, seen)))
    return slowing / dot(slip, slip), turning / dot(slip, slip)


@kernel
def _grows(contact: Contact) -> bool:
    inline()
    return not contact.crushes and contact.approach > 0.0 > contact.gap


@kernel
def _sooner(contact: Contact, time: float) -> float:
    """When friction that grows with its spring has done what it would take `time` for as it is."""
    inline()
    if not _grows(contact):
        return time
    return 2.0 * time / (1.0 + math.sqrt(1.0 - 2.0 * time * contact.approach / contact.gap))
