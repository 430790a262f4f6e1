"""The contact driver, which any system of bodies calls around its own motion.

A step is a half kick, a drift without contacts, and a half kick (Störmer-Verlet, of order 2). Each
kick solves for the impulses of all rows together, so friction sticks exactly. The system supplies
only geometry and dynamics:

    collide, impact_log.follow_impacts, step_size.step_limits
    kick (opening), commit_kick
    the system drifts, and measures each contact, with dents.find_gap or limiter.place_limiter
    limiter.press_limiter
    update_contacts; the system writes the rows, with wrench; constraints.prepare_rows
    kick (closing), commit_kick
    the system measures each approach; finish_step

For `status.steady_time`, steps of one size may follow each other with `follow_approaches` alone.
A kick changes only the rows and the velocity, so a system may reject a step before it commits.
"""

import math

from mbdcore.kernel.hints import inline, out_of_line
from mbdcore.kernel.jit import Floats, kernel
from mbdcore.mechanics.contact.collision import mark_island, resolve_impact
from mbdcore.mechanics.contact.constraints import (
    begin_impulses,
    impulse_work,
    push,
    row_speed,
    row_speeds,
    store_axial,
)
from mbdcore.mechanics.contact.coulomb import slides_on
from mbdcore.mechanics.contact.data import (
    AXES,
    COMPLIANT,
    DRY_FRICTION,
    NORMAL,
    RIGID,
    ROCKING,
    TANGENT,
    TOUCH,
    TWIST,
    Contact,
    Law,
    Problem,
    Row,
    Status,
)
from mbdcore.mechanics.contact.dents import keep_set
from mbdcore.mechanics.contact.gauss_seidel import solve_impulses
from mbdcore.mechanics.contact.geometry import FLAT, damping_spread
from mbdcore.mechanics.contact.impact_log import log_collision
from mbdcore.mechanics.contact.normal_force import (
    damping_coefficient,
    limiter_damping,
    spring_force,
)
from mbdcore.mechanics.contact.step_size import is_quiet, rigid_step, spring_rates
from mbdcore.numerics.linear import copy, inner
from mbdcore.numerics.vectors import ZERO, Vector, dot, load, norm, scale, store

_MOST_ROUNDS = 16
_TRIAL_KICK = 1e-4


@kernel
def update_contacts(problem: Problem) -> bool:
    """At a state that is kept: apply the laws, and give each closed contact a row, in order.

    False if there are more closed contacts than rows.
    """
    status = problem.status
    status.row_count = 0
    for i in range(len(problem.contacts) - problem.status.idle):
        contact = problem.contacts[i]
        is_apart = contact.kind != DRY_FRICTION and contact.gap > TOUCH * contact.extent
        if not contact.touching and (is_apart or not contact.exists):
            contact.slot = -1
            continue
        law, tolerance = problem.laws[contact.law], TOUCH * contact.extent
        if contact.kind == COMPLIANT:
            if not contact.crushes:
                _load_spring(law, contact)
        elif contact.kind == DRY_FRICTION:
            tolerance = math.inf
            if not contact.stuck:
                contact.permanent_set = contact.depth
            contact.gap = contact.permanent_set - contact.depth
        elif contact.forces[NORMAL] > 0.0:  # hysteresis, so that drift does not open it
            tolerance *= 50.0
        contact.touching, contact.slot = contact.exists and contact.gap <= tolerance, -1
        if not contact.touching:
            contact.reference_speed = contact.activity = 0.0
            for axis in range(AXES):
                contact.forces[axis] = 0.0
        elif status.row_count == len(problem.rows):
            return False
        else:
            contact.slot, status.row_count = status.row_count, status.row_count + 1
            _open_row(law, contact, i, problem.rows[contact.slot])
    return True


@kernel
def _load_spring(law: Law, contact: Contact) -> None:
    depth = contact.depth if contact.exists else 0.0
    force, permanent_set, yielding = spring_force(law, depth, contact.permanent_set)
    if law.unloading_stiffness > 0.0:
        contact.loss += 0.5 * (contact.elastic + force) * keep_set(contact, permanent_set)
    contact.elastic, contact.yielding = force, yielding
    contact.stored = force * (depth - permanent_set) / (law.exponent + 1.0) if force > 0.0 else 0.0
    contact.deepest = max(contact.deepest, depth)


@kernel
def _open_row(law: Law, contact: Contact, index: int, row: Row) -> None:
    row.contact, row.friction = index, 0.0 if contact.kind == DRY_FRICTION else law.friction
    rubs = row.friction > 0.0
    rocks = contact.is_rim and contact.lean < FLAT and contact.elastic * law.damping > 0.0
    rocks |= contact.crushes and contact.elastic > 0.0 and not contact.yielding
    row.used[NORMAL], row.used[TWIST] = True, rubs and contact.twist_radius > 0.0
    for i in range(2):
        row.used[TANGENT + i], row.used[ROCKING + i] = rubs, rocks


@kernel
def wrench(contact: Contact, axis: int) -> tuple[Vector, Vector]:
    """The force at the contact's point, and the torque, of a unit impulse along an axis."""
    if axis < TWIST:
        return load(contact.directions[axis]), ZERO
    if axis == TWIST:
        return ZERO, scale(contact.twist_radius, load(contact.directions[NORMAL]))
    return ZERO, load(contact.directions[TANGENT + axis - ROCKING])


@kernel
def kick(problem: Problem, velocity: Floats, dt: float, closing: bool) -> None:
    """Apply the contacts' impulses over half a step, dt, to `velocity`."""
    aim_kick(problem, velocity, dt, closing)
    solve_impulses(problem, velocity)


@kernel
def aim_kick(problem: Problem, velocity: Floats, dt: float, closing: bool) -> None:
    """Set the rows' laws, guess their `impulse`, and apply the damping of rocking to `velocity`.

    The opening kick aims at the gaps and slips as the drift after it will leave them.
    """
    inline()
    count, ahead = problem.status.row_count, 0.0 if closing else dt
    begin_impulses(problem, velocity)
    rocks = 0
    for slot in range(count):
        row = problem.rows[slot]
        contact = problem.contacts[row.contact]
        row.target = -ahead * contact.gap_acceleration
        if not row.movable:
            guess = row.lower = row.upper = 0.0
        elif contact.kind == COMPLIANT:
            guess = _aim_spring(problem.laws[contact.law], contact, row, dt, closing)
        else:
            guess = _aim_rigid(problem.status, contact, row, dt, closing)
        row.impulse[NORMAL], rocks = guess, rocks | row.used[ROCKING]
        if row.friction > 0.0:
            store(row.impulse, _guess_friction(contact, row, dt, closing), TANGENT)
            # Friction must stop the slip at the middle of the drift, to be of second order.
            for i in range(0 if closing else 2):
                rate = dot(load(contact.directions[TANGENT + i]), load(contact.slip_rate))
                row.slip_target[i] = -dt * rate
            if contact.is_followed and not (closing or row.slides):
                _aim_at_first_slip(contact, row, dt)
    if rocks:
        _damp_rocking(problem, velocity, dt)


@kernel
def _damping(law: Law, contact: Contact, row: Row) -> float:
    if contact.crushes:
        return limiter_damping(contact, row.delassus[NORMAL, NORMAL])
    return damping_coefficient(law, contact)


@kernel
def _aim_spring(law: Law, contact: Contact, row: Row, dt: float, closing: bool) -> float:
    """Set a compliant row's law, and give a guess of its impulse.

    Damping is explicit in the first half and implicit in the second, which is the trapezoidal rule.
    Where that would ring, it is implicit in both.
    """
    damping = _damping(law, contact, row) * dt
    row.preload = contact.elastic * dt
    row.lower, row.upper = 0.0, math.inf if law.viscosity > 0.0 else row.preload
    guess = min(max(float(row.preload - damping * row.speed_before[NORMAL]), 0.0), row.upper)
    if damping > 0.0 and (closing or damping * row.delassus[NORMAL, NORMAL] > 0.25):
        row.compliance = 1.0 / damping
    else:
        row.lower = row.upper = guess
    return guess


@kernel
def _aim_rigid(status: Status, contact: Contact, row: Row, dt: float, closing: bool) -> float:
    """Set the law of a rigid contact or of dry friction, and give a guess of its impulse."""
    row.compliance, row.lower, row.upper = 0.0, 0.0, math.inf
    if contact.kind == DRY_FRICTION:
        row.lower, row.upper = -contact.limit * dt, contact.limit * dt
    elif closing and not contact.forces[NORMAL] > 0.0:  # `collide` handles a new touch
        row.upper = 0.0
    if not closing:
        row.target -= contact.gap / baumgarte_time(status, contact, 2.0 * dt)
    return min(max(float(contact.forces[NORMAL] * dt), row.lower), row.upper)


@kernel
def baumgarte_time(status: Status, contact: Contact, h: float) -> float:
    """In which a rigid contact's gap is removed: long enough that a short step gives no jolt."""
    return max(h, 5.0 * rigid_step(status.phase, contact.extent, max(status.gravity, 1.0)))


@kernel
def _guess_friction(contact: Contact, row: Row, dt: float, closing: bool) -> Vector:
    """Steady sliding takes the first half explicitly, which makes the two halves second order."""
    inline()
    slip, normal = load(row.speed_before, TANGENT), row.impulse[NORMAL]
    row.slides = not closing and row.lower == row.upper and slides_on(row, normal)
    if row.slides:
        return scale(-row.friction * normal / norm(slip), slip)
    last = load(contact.forces, TANGENT)
    return scale(dt, (last[0], last[1], last[2] if row.used[TWIST] else 0.0))


@kernel
def _aim_at_first_slip(contact: Contact, row: Row, dt: float) -> None:
    """Short of a stop, friction opposes the slip as it was before the kick, for second order."""
    inline()
    slip, change = load(row.speed_before, TANGENT), scale(-dt, load(contact.kick_slowing))
    if dot(change, change) < 0.25 * dot(slip, slip):
        store(row.slip_target, change)


@kernel
def _damp_rocking(problem: Problem, velocity: Floats, dt: float) -> None:
    """This comes before friction. After it, it would leave a slip, and a much shorter step would
    stop that with a spike of force.
    """
    out_of_line()
    for slot in range(problem.status.row_count):
        if problem.rows[slot].used[ROCKING]:
            _damp_row(problem, slot, velocity, dt)
    for slot in range(problem.status.row_count):
        store_axial(problem.rows[slot].speed_before, row_speeds(problem, slot, velocity))


@kernel
def _damp_row(problem: Problem, slot: int, velocity: Floats, dt: float) -> None:
    row = problem.rows[slot]
    contact = problem.contacts[row.contact]
    spread, most = damping_spread(contact.lean, contact.radius), math.inf
    if contact.crushes:  # damping cannot move the pressure's centre out of the footprint
        spread = contact.footprint.spread
        most = 0.5 * math.sqrt(spread) * row.impulse[NORMAL]
    damping = _damping(problem.laws[contact.law], contact, row) * dt * spread
    for axis in range(ROCKING, AXES):
        rate = row_speed(problem, slot, axis, velocity)
        mobility = inner(
            problem.jacobian[slot, axis, : len(velocity)], problem.response[slot, axis]
        )
        impulse = min(max(-damping * rate / (1.0 + damping * mobility), -most), most)
        push(problem, slot, axis, impulse, velocity)
        row.rocking_loss -= impulse * (rate + 0.5 * impulse * mobility)


@kernel
def commit_kick(problem: Problem, velocity: Floats, dt: float) -> None:
    """Turn the last kick, which ended at `velocity`, into forces, impulses and losses."""
    _note_forces(problem, dt)
    for slot in range(problem.status.row_count):
        row = problem.rows[slot]
        contact, normal = problem.contacts[row.contact], row.impulse[NORMAL]
        mean_speed, friction_work = impulse_work(problem, slot, velocity)
        contact.impulse += normal
        if row.movable:
            inelastic_work = (normal - contact.elastic * dt) * mean_speed
            contact.loss += row.rocking_loss - inelastic_work - friction_work


@kernel
def _note_forces(problem: Problem, dt: float) -> None:
    rate = 1.0 / dt
    for slot in range(problem.status.row_count):
        row = problem.rows[slot]
        contact = problem.contacts[row.contact]
        for axis in range(AXES):
            contact.forces[axis] = rate * row.impulse[axis]
        if contact.kind == DRY_FRICTION:
            contact.stuck = not row.movable or abs(row.impulse[NORMAL]) < row.upper * (1.0 - 1e-9)


@kernel
def resting_forces(problem: Problem, velocity: Floats) -> None:
    """Set each contact's `forces` to those of a short kick, which is taken back.

    A rigid contact that still approaches is left to `collide`, and gets no force from that.
    """
    copy(velocity, problem.saved_velocity[:])
    for slot in range(problem.status.row_count):
        row = problem.rows[slot]
        contact = problem.contacts[row.contact]
        row.saved_bias = row.bias[NORMAL]
        if contact.kind == RIGID:
            row.bias[NORMAL] += max(-row_speed(problem, slot, NORMAL, velocity), 0.0)
    kick(problem, velocity, _TRIAL_KICK, False)
    _note_forces(problem, _TRIAL_KICK)
    for slot in range(problem.status.row_count):
        problem.rows[slot].bias[NORMAL] = problem.rows[slot].saved_bias
    copy(problem.saved_velocity[:], velocity)


@kernel
def finish_step(problem: Problem, h: float) -> None:
    """At h after `step_limits`, with the approaches measured: update each contact's `activity`."""
    for i in range(len(problem.contacts) - problem.status.idle):
        contact = problem.contacts[i]
        if not contact.exists:
            continue
        contact.seen_acceleration = (contact.approach - contact.last_approach) / h
        if contact.touching and contact.kind != COMPLIANT:  # a kick has stopped it
            contact.seen_acceleration = 0.0
        elif contact.touching:  # hold the amplitude's peak over a few oscillations
            mobility = problem.rows[contact.slot].delassus[NORMAL, NORMAL]
            rate = spring_rates(problem.laws[contact.law], contact, mobility)[0]
            mean = 0.5 * (contact.approach + contact.last_approach)
            now = math.sqrt(mean**2 + (contact.seen_acceleration / rate) ** 2)
            is_brief = contact.crushes or is_quiet(problem.status, contact)
            fading = (0.2 if is_brief else 0.02) * rate * h  # a limiter hardly rings
            contact.activity = max(now, contact.activity * (1.0 - min(fading, 0.5)))


@kernel
def follow_approaches(problem: Problem) -> None:
    """After a step that keeps the last plan, in place of `finish_step` and `step_limits`."""
    for slot in range(problem.status.row_count):
        contact = problem.contacts[problem.rows[slot].contact]
        contact.approach = -problem.rows[slot].speed_after[NORMAL]
        contact.reference_speed = max(contact.reference_speed, contact.approach)


@kernel
def collide(problem: Problem, velocity: Floats, time: float, table: Floats) -> bool:
    """Resolve and log the impacts of the rigid contacts, and tell whether there were any.

    Changes `velocity`, and leaves the impulses in `collision` of each contact that has a row.
    """
    count, collided = problem.status.row_count, False
    for slot in range(count):
        problem.rows[slot].rounds = 0
        for axis in range(AXES):
            problem.contacts[problem.rows[slot].contact].collision[axis] = 0.0
    fastest = _fastest_collision(problem, velocity)
    while fastest >= 0:
        mark_island(problem, fastest)
        resolve_impact(problem, velocity)
        log_collision(problem, time, table)
        collided = True
        for slot in range(count):
            row = problem.rows[slot]
            contact = problem.contacts[row.contact]
            row.rounds += row.colliding
            contact.impulse += row.impact_impulse[NORMAL]
            contact.loss += row.impact_loss
            for axis in range(ROCKING):
                contact.collision[axis] += row.impact_impulse[axis]
        fastest = _fastest_collision(problem, velocity)
    return collided


@kernel
def _fastest_collision(problem: Problem, velocity: Floats) -> int:
    """The slot of the fastest rigid contact, or -1 if all are slow enough for a kick to absorb."""
    fastest, found = 0.0, -1
    for slot in range(problem.status.row_count):
        row = problem.rows[slot]
        contact = problem.contacts[row.contact]
        if contact.kind == RIGID and row.movable:
            contact.approach = -row_speed(problem, slot, NORMAL, velocity)
            # A bounce that stays within the tolerance is no impact, so bouncing has an end.
            slowest = math.sqrt(8.0 * abs(contact.gap_acceleration) * TOUCH * contact.extent)
            is_impact = contact.approach > max(slowest, 1e-5 * contact.extent)
            if is_impact and contact.approach > fastest and row.rounds < _MOST_ROUNDS:
                fastest, found = contact.approach, slot
    return found


@kernel
def has_sunk(problem: Problem) -> bool:
    """Whether a drift has carried an open contact past its first touch."""
    for i in range(len(problem.contacts) - problem.status.idle):
        contact = problem.contacts[i]
        deepest = TOUCH * contact.extent * (1.0 if contact.kind == RIGID else 10.0)
        is_open = contact.exists and contact.rim_point == 0 and not contact.touching
        if is_open and contact.kind != DRY_FRICTION and contact.gap < -deepest:
            return True
    return False


@kernel
def used_up(problem: Problem) -> int:
    """A contact that has been crushed past the end of its curve or to its lock-up, or -1."""
    for slot in range(problem.status.row_count):
        contact = problem.contacts[problem.rows[slot].contact]
        if contact.deepest > problem.laws[contact.law].capacity or contact.footprint.is_used_up:
            return problem.rows[slot].contact
    return -1
