"""One internal step of the canister, and its size."""

import math

from mbdcore.kernel.hints import inline, out_of_line
from mbdcore.kernel.jit import Floats, kernel
from mbdcore.mechanics.canister.body import drift, mobility_bound, precession
from mbdcore.mechanics.canister.contacts import (
    anticipate_drift,
    end_totals,
    find_contacts,
    measure_motion,
)
from mbdcore.mechanics.canister.contents import hold_contents_peaks
from mbdcore.mechanics.canister.data import NOSE, SLING, TAIL, Body, Canister, Contacts
from mbdcore.mechanics.canister.ends import shoulder_of
from mbdcore.mechanics.canister.ground import hold_ground_share
from mbdcore.mechanics.canister.obstacles import (
    anticipate_ledge,
    hold_obstacle_peaks,
    obstacle_step,
)
from mbdcore.mechanics.canister.progress import STILL
from mbdcore.mechanics.contact.data import NORMAL, TWIST
from mbdcore.mechanics.contact.driver import collide, commit_kick, kick
from mbdcore.mechanics.contact.impact_log import follow_impacts
from mbdcore.mechanics.contact.sharing import share_friction
from mbdcore.mechanics.contact.slip_steps import slip_step
from mbdcore.mechanics.contact.step_size import damping_onset_step, step_limits
from mbdcore.numerics.vectors import ZERO, add_scaled, dot, load, norm

_LONGEST_STEP = 0.1
_MOST_REPEATS = 7
_HEAVY = 0.02
"""Per the peak force so far, or the weight. A lighter contact's friction hardly adds to a peak."""
_NEAR_PEAK = 0.3
"""Per the peak force so far. On springs alone, the loads do not peak under a smaller total."""


@kernel
def take_step(canister: Canister, body: Body, problem: Contacts, h: float) -> None:
    """Advance `body` and `problem` by h: a half kick, an exact drift and a half kick."""
    inline()
    if problem.status.row_count:
        if not problem.is_anticipated:
            problem.is_anticipated = True
            anticipate_drift(canister, body, problem, h)
            if canister.rigid and canister.targets.has_ledge:
                anticipate_ledge(canister, body, problem, h)
        _half_kick(canister, body, problem, 0.5 * h, False)
    drift(canister, body, h)
    find_contacts(canister, body, problem)
    if problem.status.row_count:
        _half_kick(canister, body, problem, 0.5 * h, True)
        if canister.plastic:
            share_friction(problem, problem.contacts[NOSE], problem.contacts[TAIL])
    hold_peaks(canister, body, problem)


@kernel
def _half_kick(canister: Canister, body: Body, problem: Contacts, dt: float, closing: bool) -> None:
    out_of_line()
    kick(problem, body.velocity[: canister.freedoms], dt, closing)
    commit_kick(problem, body.velocity[: canister.freedoms], dt)
    if problem.contacts[SLING].touching:
        row = problem.rows[problem.contacts[SLING].slot]
        body.carrier_work -= row.impulse[NORMAL] * row.bias[NORMAL]


@kernel
def hold_peaks(canister: Canister, body: Body, problem: Contacts) -> None:
    """Sum the contacts' forces into the body's, and keep the largest of each."""
    total, body.ground_force = ZERO, 0.0
    for slot in range(problem.status.row_count):
        contact = problem.contacts[problem.rows[slot].contact]
        for axis in range(TWIST):
            total = add_scaled(total, contact.forces[axis], load(contact.directions[axis]))
    for end in range(2):
        force = end_totals(problem, end)[0]
        body.ground_force += force
        body.ends[end].peak_force = max(body.ends[end].peak_force, force)
    if canister.has_obstacles:
        body.ground_force += hold_obstacle_peaks(body, problem)
    if canister.contents.mass > 0.0:
        hold_contents_peaks(canister, body, problem)
    if canister.targets.ground_yields:
        hold_ground_share(body.surroundings, problem)
    body.acceleration = norm(total) / canister.mass
    body.peak_force = max(body.peak_force, body.ground_force)
    body.peak_acceleration = max(body.peak_acceleration, body.acceleration)
    body.peak_sling_force = max(body.peak_sling_force, problem.contacts[SLING].forces[NORMAL])


@kernel
def plan_step(
    canister: Canister, body: Body, problem: Contacts, table: Floats, last_step: float
) -> float:
    """Deal with what has just touched, log it in `table`, and give the size of the next step.

    Planning costs a fifth of a step. So a size that has hardly changed is kept for some `repeats`.
    """
    for end in range(2):
        contact = problem.contacts[end]
        if canister.has_shoulders and not contact.touching:
            contact = problem.contacts[shoulder_of(end)]
        if contact.touching and not body.ends[end].has_touched:
            body.ends[end].has_touched = True
            body.ends[end].impact_speed = max(contact.approach, 0.0)
    if not (canister.rigid and canister.is_bare):
        follow_impacts(problem, body.time, body.acceleration, table)
    if canister.rigid and collide(problem, body.velocity[:], body.time, table):
        measure_motion(canister, body, problem)
    to_touch, for_kicks = step_limits(problem)
    if not canister.rigid:
        heavy = _HEAVY * max(body.peak_force, canister.total_mass * canister.gravity)
        is_on_springs = canister.is_bare and not canister.plastic
        if is_on_springs and body.ground_force < _NEAR_PEAK * body.peak_force:
            heavy = math.inf
        for_kicks = min(for_kicks, slip_step(problem, body.time, heavy))
        if canister.has_obstacles:
            for_kicks = damping_onset_step(problem, for_kicks, heavy)
    h, normal = min(to_touch, for_kicks, _LONGEST_STEP), load(canister.ground[0])
    if canister.has_obstacles:
        h = min(h, obstacle_step(canister, body, problem))
    elif problem.status.row_count and abs(h - last_step) < 0.01 * h and not body.attached:
        steady = min(problem.status.steady_time, 0.5 * to_touch)
        problem.repeats = int(min(max(steady / h - 1.0, 0.0), _MOST_REPEATS))
    if body.attached:
        rate = max(_sling_rate(canister, problem), norm(precession(canister, body)))
        return min(h, problem.status.phase / rate)
    rising = dot(normal, load(body.velocity))
    if problem.status.row_count == 0 and rising > STILL:  # a drop can end at the top of a rebound
        h = min(h, rising / max(canister.gravity * normal[2], 1e-30))
    return h


@kernel
def _sling_rate(canister: Canister, problem: Contacts) -> float:
    """The fastest rate, in rad/s, of the sling's stretching, swinging and damping."""
    force = float(problem.contacts[SLING].forces[NORMAL])
    mobility = mobility_bound(canister, canister.sling_offset)
    tilting = force * abs(canister.sling_offset) / canister.inertia_transverse
    swinging = force / canister.sling_length if canister.sling_length > 0.0 else 0.0
    squared = (canister.sling_stiffness + swinging) * mobility + tilting
    return max(math.sqrt(squared), 0.1 * canister.sling_damping * mobility)
