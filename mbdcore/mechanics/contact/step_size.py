"""The longest step that the contacts allow. Steps end where a force has a corner or a jump."""

import math

from mbdcore.kernel.hints import inline, out_of_line
from mbdcore.kernel.jit import kernel
from mbdcore.mechanics.contact.block import block_of, symmetric_times
from mbdcore.mechanics.contact.data import (
    DRY_FRICTION,
    NORMAL,
    RIGID,
    TANGENT,
    TOUCH,
    Contact,
    Law,
    Problem,
    Row,
    Status,
)
from mbdcore.mechanics.contact.dents import dent_curvature
from mbdcore.mechanics.contact.geometry import (
    FLAT,
    rim_running_step,
    rim_time_to_close,
    rocking_step,
    time_to_close,
    time_to_lie_flat,
)
from mbdcore.mechanics.contact.normal_force import loading_force, tangent_stiffness
from mbdcore.mechanics.contact.slip_steps import time_to_slip_stop
from mbdcore.numerics.vectors import cross, dot, load, norm

HIGHEST_RATE = 5e6
"""In rad/s. Resting on a stiffer contact would take tens of millions of steps a second."""
_QUIET_PHASE, _RESTING_PHASE = 0.3, 0.9
_STEADY_PHASE = 0.17
"""While a vibration turns so far, what its steps need hardly changes."""
_AT_REST = 1e-4
"""Per the fastest approach so far. Such a vibration has 1e-8 of that impact's energy."""


@kernel
def step_limits(problem: Problem) -> tuple[float, float]:
    """The step that ends before the next touch, and the one that the closed contacts need.

    Notes the approach from which each contact starts the step, and sets `status.too_stiff`,
    `status.steady_time` and `status.spring_step`.
    """
    status = problem.status
    to_touch = for_kicks = status.steady_time = status.spring_step = math.inf
    status.too_stiff = -1
    for i in range(len(problem.contacts) - problem.status.idle):
        contact = problem.contacts[i]
        if not contact.exists or contact.kind == DRY_FRICTION:
            continue
        contact.last_approach = contact.approach
        if not contact.touching:
            to_touch = min(to_touch, _time_to_touch(contact))
        elif problem.rows[contact.slot].movable:
            contact.reference_speed = max(contact.reference_speed, contact.approach)
            contact.activity = max(contact.activity, contact.approach)
            status.top_speed = max(status.top_speed, contact.approach / contact.extent)
            for_kicks = min(for_kicks, _turning_step(status.phase, contact))
            if contact.kind == RIGID:
                for_kicks = min(for_kicks, _rigid_contact_step(status.phase, contact))
                status.steady_time = 0.0
                continue
            row = problem.rows[contact.slot]
            for_kicks = min(
                for_kicks, _spring_step(status, problem.laws[contact.law], contact, row)
            )
    return to_touch, for_kicks


@kernel
def _spring_step(status: Status, law: Law, contact: Contact, row: Row) -> float:
    inline()
    mobility = row.delassus[NORMAL, NORMAL]
    # With more contacts, or a whole footprint, only a bound is known of friction's effect.
    is_alone = status.row_count == 1 and not contact.crushes and contact.forces[NORMAL] > 0.0
    contact.stiffening = _stiffening(contact, row) if is_alone else 0.5 * min(law.friction, 1.0)
    rates = spring_rates(law, contact, mobility)
    if not max(rates[0], rates[1]) <= HIGHEST_RATE:
        status.too_stiff = row.contact
    h = _compliant_step(status, law, contact, mobility, rates)
    status.spring_step = min(status.spring_step, h)
    if not (contact.crushes or is_quiet(status, contact)):
        if is_alone and not row.sticks:
            h = _end_on(status, h, time_to_slip_stop(contact, row), 0.02)
        if law.damping > 0.0:  # the force falls at once when damping sets in
            h = _end_on(status, h, 0.9 * _time_to_peak(contact), 0.15)
        if contact.dent_count and not contact.yielding:  # the point then jumps to a new dent
            h = _end_on(status, h, 0.9 * _time_to_yield(law, contact), 0.15)
    # A step across the release adds a little energy, which undamped bounces would pile up.
    is_undamped = law.damping == 0.0 and law.viscosity == 0.0 and not contact.crushes
    if is_undamped and contact.approach < 0.0:
        to_open = (contact.gap - 2.0 * TOUCH * contact.extent) / contact.approach
        status.steady_time = min(status.steady_time, 0.5 * to_open)
        h = min(h, max(to_open, 0.01 * h))
    return h


@kernel
def damping_onset_step(problem: Problem, h: float, least_force: float) -> float:
    """Shorten h to end where damping sets in under `least_force` or more.

    `step_limits` does so only to a share of each contact's own step, which may be longer than h.
    """
    out_of_line()
    shortest = h
    for slot in range(problem.status.row_count):
        contact = problem.contacts[problem.rows[slot].contact]
        is_damped = problem.laws[contact.law].damping > 0.0 and not contact.crushes
        if is_damped and contact.forces[NORMAL] > least_force:
            shortest = min(shortest, _end_on(problem.status, h, 0.9 * _time_to_peak(contact), 0.1))
    return shortest


@kernel
def _end_on(status: Status, h: float, time: float, least: float) -> float:
    """Shorten a step to end on an event, unless that comes within the `least` share of it."""
    if not time > least * h:
        return h
    status.steady_time = min(status.steady_time, 0.7 * time)
    return min(h, time)


@kernel
def _time_to_peak(contact: Contact) -> float:
    is_slowing = contact.approach > 0.0 > contact.seen_acceleration
    return -contact.approach / contact.seen_acceleration if is_slowing else math.inf


@kernel
def _time_to_yield(law: Law, contact: Contact) -> float:
    """Of a contact that is loaded again in its dent."""
    out_of_line()
    if not (contact.approach > 0.0 and contact.elastic > 0.0):
        return math.inf
    spare = loading_force(law, contact.depth) / contact.elastic - 1.0
    return -spare * contact.gap / (law.exponent * contact.approach)


@kernel
def _stiffening(contact: Contact, row: Row) -> float:
    """Friction that sticks holds the normal back. Friction that slides may do that, or drive it."""
    mobility, coupling, w = block_of(row)
    if row.sticks:  # at least by this much
        moved = max(dot(coupling, symmetric_times(w, coupling)), 1e-300)
        change = -(dot(coupling, coupling) ** 2) / moved
    else:
        change = dot(coupling, load(contact.forces, TANGENT)) / contact.forces[NORMAL]
    return min(max(change / mobility, -0.5), 0.5)


@kernel
def spring_rates(law: Law, contact: Contact, mobility: float) -> tuple[float, float]:
    """Bounds on the frequency, in rad/s, on the loading curve and on the unloading one."""
    coupled = mobility * (1.0 + contact.stiffening)
    if contact.crushes:
        f = contact.footprint
        coupled += f.gyration / contact.rocking_inertia
        rate = math.sqrt(max(f.stiffness, 1e-4 * f.full_stiffness) * coupled)
        return rate, rate
    speed = max(contact.reference_speed, contact.settling_speed)
    energy = contact.stored + 0.5 * speed**2 / mobility
    rate = math.sqrt(max(tangent_stiffness(law.stiffness, law.exponent, energy), 1e-300) * coupled)
    if law.unloading_stiffness == 0.0:
        return rate, rate
    energy = contact.stored + 0.5 * contact.approach**2 / mobility
    stiffness = tangent_stiffness(law.unloading_stiffness, law.exponent, energy)
    return rate, math.sqrt(max(stiffness, 1e-300) * coupled)


@kernel
def rigid_step(phase: float, extent: float, acceleration: float) -> float:
    """A small part of the time in which a body would fall by its own extent."""
    return 0.15 * phase * math.sqrt(extent / max(abs(acceleration), 1e-9))


@kernel
def _time_to_touch(contact: Contact) -> float:
    if contact.crushes:
        speed = (contact.gap + contact.footprint.travel) * contact.footprint.pace
        return time_to_close(contact.gap, speed, contact.acceleration_bound)
    spin, radius = load(contact.spin), contact.radius if contact.is_rim else 0.0
    bound = contact.acceleration_bound + dent_curvature(contact) * dot(spin, spin)
    return rim_time_to_close(
        contact.gap, contact.approach, bound, radius, contact.lean, contact.tipping
    )


@kernel
def _turning_step(phase: float, contact: Contact) -> float:
    turning = contact.turning
    if contact.dent_count:  # dents turn with the body, also about its axis
        turning = max(turning, norm(load(contact.spin)))
    h = 0.25 * phase / max(turning, 1e-30)
    if contact.is_rim:
        h = min(h, rim_running_step(phase, contact.lean, contact.tipping, contact.kind == RIGID))
    return h


@kernel
def _rigid_contact_step(phase: float, contact: Contact) -> float:
    acceleration = max(abs(contact.gap_acceleration), norm(load(contact.slip_rate)))
    h = rigid_step(phase, contact.extent, acceleration)
    if contact.is_rim:
        turn = cross(load(contact.spin), load(contact.downhill))
        righting = dot(load(contact.directions[NORMAL]), turn)
        bound = contact.acceleration_bound / max(contact.radius, 1e-3 * contact.extent)
        h = min(h, time_to_lie_flat(contact.lean, righting, bound))
    return h


@kernel
def _phase_for(status: Status, top_speed: float, activity: float, longest: float) -> float:
    """The error of a bounce goes with its energy, so faint ones can take longer steps."""
    faintness = max(top_speed / max(activity, 1e-30), 1.0)
    return min(status.phase * math.sqrt(faintness), max(longest, status.phase))


@kernel
def is_quiet(status: Status, contact: Contact) -> bool:
    """Its vibration is so faint that no more than the least resolution is asked of the steps."""
    top_speed = status.top_speed * contact.extent
    return contact.activity * _QUIET_PHASE**2 < top_speed * status.phase**2


@kernel
def _compliant_step(
    status: Status, law: Law, contact: Contact, mobility: float, rates: tuple[float, float]
) -> float:
    top_speed = max(status.top_speed * contact.extent, contact.settling_speed)
    rests = law.damping > 0.0 and not contact.crushes and contact.activity < _AT_REST * top_speed
    # Then only stability counts, and the contacts together can vibrate faster than each alone.
    longest = _RESTING_PHASE * math.sqrt(2.0 / max(status.row_count, 2)) if rests else 0.0
    phase = _phase_for(status, top_speed, contact.activity, max(longest, _QUIET_PHASE))
    # While it yields, a contact needs the short steps of its unloading only near the reversal.
    force, to_reversal = contact.forces[NORMAL], 0.0
    if contact.yielding:
        deceleration = contact.acceleration_bound + 2.0 * force * mobility
        to_reversal = max(contact.approach, 0.0) / max(deceleration, 1e-30)
    h = min(phase / rates[0], to_reversal + phase / rates[1])
    steady = _STEADY_PHASE / max(rates[0], rates[1])
    if contact.yielding and law.unloading_stiffness > 0.0:
        steady = min(_STEADY_PHASE / rates[0], 0.5 * to_reversal)
    status.steady_time = 0.0 if contact.crushes else min(status.steady_time, steady)
    if contact.crushes:  # its footprint may grow, at most to the whole face
        f = contact.footprint
        # The far side of its face may be about to slap down.
        slap = max(contact.activity, 2.0 * contact.turning * (contact.radius + contact.rounding))
        face_phase = _phase_for(status, top_speed, slap, _QUIET_PHASE)
        if contact.activity + norm(load(contact.spin)) * contact.extent < _AT_REST * top_speed:
            phase = face_phase = _RESTING_PHASE  # it is well damped, so only stability counts
        acceleration = max(abs(contact.seen_acceleration), abs(contact.gap_acceleration))
        growth = time_to_close(f.travel, f.travel * f.pace, acceleration)
        growth = max(growth, face_phase / math.sqrt(f.full_stiffness * mobility))
        h = min(growth, min(to_reversal * rates[0] + phase, max(phase, 0.5)) / rates[0])
    if contact.is_rim:
        radius = contact.radius + dent_curvature(contact) * max(contact.lean, FLAT)
        h = min(h, rocking_step(phase, force, radius, contact.lean, contact.rocking_inertia))
    return h
