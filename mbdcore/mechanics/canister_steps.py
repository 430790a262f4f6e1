"""One internal step of the canister, and its size, on compliant or rigid ground.

A step is a half kick, a free drift and a half kick (Verlet). Each kick solves for the impulses of
all contacts together, so friction sticks exactly and damping is integrated by the trapezoidal
rule. Dissipation is the work of those impulses. Steps end on every first touch.
"""

import math

from mbdcore.jit import Record, kernel
from mbdcore.mechanics.canister import (
    RIM_POINTS,
    SLING,
    add_ground_contact,
    add_sling,
    centre_height,
    drift,
    drifted,
    mobility_bound,
    point_velocity,
    precession,
    rim_lever,
    sling_rate,
    turn_by,
)
from mbdcore.mechanics.contact_law import elastic_force, tangent_stiffness
from mbdcore.mechanics.contact_solver import solve_impulses
from mbdcore.mechanics.contacts import begin_impulses, impulse_work, push
from mbdcore.mechanics.cylinder import FLAT, face_contact, lean_of, time_to_close
from mbdcore.mechanics.vectors import (
    ZERO,
    add,
    add_scaled,
    cross,
    dot,
    load,
    norm,
    scale,
    store,
    sub,
)

TOUCH = 2e-7
"""On rigid ground, a point within this fraction of the body's size is in contact."""
_LONGEST_STEP = 0.1
_QUIET_PHASE = 0.3


@kernel
def find_contacts(canister: Record, body: Record) -> None:
    body.problem.count = 0
    lean, downhill = lean_of(load(body.axis), load(canister.ground[0]))
    body.lean = lean
    if canister.rigid and lean < TOUCH:  # rounding gives no direction; keep the last, in the face
        axis = load(body.axis)
        downhill = add_scaled(load(body.downhill), -dot(load(body.downhill), axis), axis)
        downhill = scale(1.0 / norm(downhill), downhill)
    store(body.downhill, downhill)
    for index in range(2):
        if canister.rigid:
            _find_rigid(canister, body, index)
        else:
            _find_compliant(canister, body, index)
    add_sling(canister, body)


@kernel
def _find_compliant(canister: Record, body: Record, index: int) -> None:
    end = body.ends[index]
    reach, offset, twist_radius = face_contact(body.lean, canister.radius)
    lever = add_scaled(scale(canister.ends[index], load(body.axis)), offset, load(body.downhill))
    store(end.point, add(load(body.position), lever))
    end.depth = reach - centre_height(canister, body, index)
    end.elastic, end.stored = elastic_force(canister.laws[index], end.memory, end.depth)
    end.gap = end.memory.permanent_set - end.depth
    if end.gap < 0.0:
        add_ground_contact(canister, body, RIM_POINTS * index, lever, twist_radius)


@kernel
def _find_rigid(canister: Record, body: Record, index: int) -> None:
    end, first = body.ends[index], RIM_POINTS * index
    store(end.point, add(load(body.position), rim_lever(canister, body, first)))
    end.gap = centre_height(canister, body, index) - canister.radius * body.lean
    if end.gap <= TOUCH * canister.size:
        for slot in range(first, first + (RIM_POINTS if body.lean < TOUCH else 1)):
            add_ground_contact(canister, body, slot, rim_lever(canister, body, slot), 0.0)


@kernel
def update_approach(canister: Record, body: Record, index: int) -> None:
    end = body.ends[index]
    lever = add_scaled(load(end.point), -1.0, load(body.position))
    end.approach = -dot(load(canister.ground[0]), point_velocity(body, lever))


@kernel
def take_step(canister: Record, body: Record, h: float) -> None:
    if canister.rigid:
        _aim_rigid_contacts(canister, body, h)
    _kick(canister, body, 0.5 * h, False)
    drift(canister, body, h)
    find_contacts(canister, body)
    _kick(canister, body, 0.5 * h, True)
    for index in range(2):
        end = body.ends[index]
        before = end.approach
        update_approach(canister, body, index)
        if not canister.rigid:
            _track_contact(canister, body, index, (end.approach - before) / h, h)


@kernel
def _aim_rigid_contacts(canister: Record, body: Record, h: float) -> None:
    """Ask for the mid-step speed that leaves each touching point on the ground at the end."""
    normal, axis = load(canister.ground[0]), load(body.axis)
    moved, _ = drifted(canister, body, h)
    moved_lean, _ = lean_of(moved, normal)
    # A gap within the tolerance closes gently, so that a short step gives no kick.
    closing_rate = min(1.0 / h, 0.2 / _rigid_step(canister))
    problem = body.problem
    for slot in range(problem.count):
        index = problem.active[slot]
        if index == SLING:
            continue
        lever = rim_lever(canister, body, index)
        curving = 0.0
        if body.lean >= TOUCH:
            rise = canister.ends[index // RIM_POINTS] * (dot(normal, moved) - dot(normal, axis))
            rise -= canister.radius * (moved_lean - body.lean)
            curving = rise / h - dot(normal, cross(load(body.velocity, 3), lever))
        gap = dot(normal, add(load(body.position), lever))
        problem.contacts[index].target = -gap * closing_rate - curving


@kernel
def _kick(canister: Record, body: Record, dt: float, closing: bool) -> None:
    problem, velocity = body.problem, body.velocity[:]
    begin_impulses(problem, velocity)
    velocity[2] -= canister.gravity * dt
    for slot in range(problem.count):
        _set_up_contact(canister, body, problem.active[slot], dt, closing)
    if problem.count:
        _anticipate_rolling(canister, body, 0.0 if closing else dt)
        solve_impulses(problem, velocity)
        _anticipate_rolling(canister, body, 0.0)
    _count_impulses(canister, body, dt, closing)
    if body.lean < FLAT and not canister.rigid:
        _damp_rocking(canister, body, dt)


@kernel
def _anticipate_rolling(canister: Record, body: Record, dt: float) -> None:
    """Make friction stop the slip as it will be after a drift of dt, at the middle of the step.

    A rolling rim's contact moves on during the drift. Stopping the present slip instead would
    leave an error of first order.
    """
    problem, axis, spin = body.problem, load(body.axis), load(body.velocity, 3)
    ahead = dt > 0.0 and canister.friction > 0.0 and body.lean >= TOUCH
    moved_axis, moved_spin, moved_rim = axis, spin, ZERO
    if ahead:
        moved_axis, moved_spin = drifted(canister, body, dt)
        lean, downhill = lean_of(moved_axis, load(canister.ground[0]))
        offset = canister.radius if canister.rigid else face_contact(lean, canister.radius)[1]
        moved_rim = scale(offset, downhill)
    for slot in range(problem.count):
        index, change = problem.active[slot], ZERO
        if ahead and index != SLING:
            end = index // RIM_POINTS
            lever = sub(load(body.ends[end].point), load(body.position))
            moved_lever = add_scaled(moved_rim, canister.ends[end], moved_axis)
            change = sub(cross(moved_spin, moved_lever), cross(spin, lever))
        for row in range(1, 3):
            problem.contacts[index].bias[row] = dot(load(canister.ground[row]), change)


@kernel
def _spring_and_damper(canister: Record, body: Record, index: int) -> tuple[float, float]:
    if index == SLING:
        return body.sling_elastic, canister.sling_damping
    end, law = body.ends[index // RIM_POINTS], canister.laws[index // RIM_POINTS]
    # Scaled by the impact speed, the damping gives the same restitution at any speed.
    speed = max(end.memory.reference_speed, end.approach, canister.settling_speed)
    return end.elastic, end.elastic * law.damping / speed


@kernel
def _set_up_contact(canister: Record, body: Record, index: int, dt: float, closing: bool) -> None:
    problem, velocity = body.problem, body.velocity[:]
    contact = problem.contacts[index]
    contact.rigid = canister.rigid and index != SLING
    contact.preload = contact.damping = 0.0
    normal = body.forces[index, 0] * dt
    if contact.rigid:
        if closing:  # only what was held in the first half is held now; an arrival is an impact
            contact.target, contact.rigid = 0.0, normal > 0.0
    else:
        elastic, damping = _spring_and_damper(canister, body, index)
        normal = max(elastic - damping * contact.speed_before[0], 0.0) * dt
        contact.preload, contact.damping = (
            (elastic * dt, damping * dt) if closing else (normal, 0.0)
        )
    push(problem, index, 0, normal, velocity)
    if contact.friction == 0.0:
        return
    # Steady sliding takes the first half explicitly, which makes the two halves second order.
    slip, limit = load(contact.speed_before, 1), contact.friction * normal
    mobility = contact.mobility[1, 1] + contact.mobility[2, 2] + contact.mobility[3, 3]
    contact.slides = not (closing or canister.rigid) and norm(slip) > 8.0 * mobility * (
        limit + normal
    )
    guess = scale(dt, load(body.forces[index], 1))
    if contact.slides:
        guess = scale(-limit / norm(slip), slip)
    for row in range(3):
        push(problem, index, row + 1, guess[row], velocity)


@kernel
def _count_impulses(canister: Record, body: Record, dt: float, closing: bool) -> None:
    """Turn the impulses into forces, peaks and entries of the energy ledger."""
    problem, total = body.problem, ZERO
    for index in range(SLING + 1):
        body.forces[index, 0] = 0.0
    body.ends[0].force = body.ends[1].force = body.sling_force = 0.0
    for slot in range(problem.count):
        index = problem.active[slot]
        contact = problem.contacts[index]
        for row in range(4):
            body.forces[index, row] = contact.impulse[row] / dt
        for row in range(3 if contact.friction > 0.0 else 1):
            total = add_scaled(total, body.forces[index, row], load(problem.jacobian[index, row]))
        mean_speed, friction_work = impulse_work(problem, index, body.velocity[:])
        if index == SLING:
            body.sling_force = body.forces[index, 0]
            body.sling_loss -= (contact.impulse[0] - body.sling_elastic * dt) * mean_speed
            body.carrier_work -= contact.impulse[0] * contact.bias[0]
        else:
            end = body.ends[index // RIM_POINTS]
            end.force += body.forces[index, 0]
            end.impulse += contact.impulse[0]
            end.loss -= (contact.impulse[0] - end.elastic * dt) * mean_speed + friction_work
    if closing:
        body.contact_force = body.ends[0].force + body.ends[1].force
        body.acceleration = norm(total) / canister.mass
        body.peak_force = max(body.peak_force, body.contact_force)
        body.peak_acceleration = max(body.peak_acceleration, body.acceleration)
        body.peak_sling_force = max(body.peak_sling_force, body.sling_force)
        for index in range(2):
            body.ends[index].peak_force = max(body.ends[index].peak_force, body.ends[index].force)


@kernel
def _damp_rocking(canister: Record, body: Record, dt: float) -> None:
    """A flat face has its damping spread over a disc, so it also resists rocking."""
    axis, spin = load(body.axis), load(body.velocity, 3)
    rocking = add_scaled(spin, -dot(spin, axis), axis)
    spread = 0.25 * canister.radius**2 * (1.0 - (body.lean / FLAT) ** 2)
    for index in range(2):
        if body.ends[index].force > 0.0:
            damping = _spring_and_damper(canister, body, RIM_POINTS * index)[1] * spread * dt
            share = damping / (1.0 + damping / canister.inertia_transverse)
            change = turn_by(canister, body, scale(-share, rocking))
            store(body.velocity, add(spin, change), 3)
            body.ends[index].loss += share * dot(rocking, add_scaled(rocking, 0.5, change))
            return


@kernel
def _track_contact(
    canister: Record, body: Record, index: int, deceleration: float, h: float
) -> None:
    """Follow how lively a contact is, as a speed, holding the peak over a few oscillations."""
    end = body.ends[index]
    if end.touching:
        rate = contact_rate(canister, body, index, False)
        now = math.sqrt(end.approach**2 + (deceleration / rate) ** 2)
        end.activity = max(now, end.activity * (1.0 - min(0.02 * rate * h, 0.5)))


@kernel
def contact_rate(canister: Record, body: Record, index: int, unloading: bool) -> float:
    """A bound on the frequency, in rad/s, of an end on its loading or unloading curve."""
    end, law = body.ends[index], canister.laws[index]
    speed = max(end.memory.reference_speed, end.approach, canister.settling_speed)
    stiffness = law.unloading_stiffness if unloading else law.stiffness
    energy = end.stored + (0.0 if unloading else 0.5 * canister.mass * speed * speed)
    if unloading:
        energy += 0.5 * canister.mass * end.approach**2
    mobility = mobility_bound(canister, canister.ends[index], canister.radius)
    tangent = max(tangent_stiffness(stiffness, law.exponent, energy), 1e-300)
    return math.sqrt(tangent * mobility * (1.0 + 0.5 * law.damping))


@kernel
def note_touches(canister: Record, body: Record) -> None:
    """Mark the compliant ends that have just arrived, or have left."""
    for index in range(2):
        end = body.ends[index]
        arrived = end.gap < 0.0
        if not arrived and end.approach > 0.0 and end.gap < 1e-3 * end.approach:
            fine_step = canister.phase / contact_rate(canister, body, index, False)
            arrived = end.gap <= 1e-3 * fine_step * end.approach
        if arrived:
            end.memory.reference_speed = max(end.memory.reference_speed, end.approach)
            end.activity = max(end.activity, end.approach)
            note_arrival(body, index)
        else:
            end.memory.reference_speed = end.activity = 0.0
        end.touching = arrived


@kernel
def note_arrival(body: Record, index: int) -> None:
    end = body.ends[index]
    body.top_speed = max(body.top_speed, end.approach)
    if not end.has_touched:
        end.has_touched, end.impact_speed = True, max(end.approach, 0.0)


@kernel
def _rigid_step(canister: Record) -> float:
    return (
        0.15 * float(canister.phase) * math.sqrt(canister.size / max(abs(canister.gravity), 1e-9))
    )


@kernel
def step_size(canister: Record, body: Record) -> float:
    turning = norm(precession(canister, body))
    tipping = norm(cross(load(body.velocity, 3), load(body.axis)))
    pushing = body.ends[0].force + body.ends[1].force + body.sling_force
    h = min(_LONGEST_STEP, canister.phase / max(sling_rate(canister, body), 1e-30))
    if body.attached:
        h = min(h, canister.phase / max(turning, 1e-30))
    for index in range(2):
        end = body.ends[index]
        arm = abs(canister.ends[index]) + canister.radius
        # Forces can grow during the step, hence the factor 2.
        acceleration = abs(canister.gravity) + turning * tipping * arm
        acceleration += (
            2.0 * pushing * (1.0 + canister.friction) * mobility_bound(canister, arm, 0.0)
        )
        if not end.touching:
            h = min(h, _time_to_touch(canister, body, index, acceleration, tipping))
            continue
        h = min(h, 0.25 * canister.phase / max(turning, 1e-30))
        # Near upright, the lowest point runs round the rim far faster than the body turns.
        least_lean = 10.0 * TOUCH if canister.rigid else FLAT
        h = min(h, 2.0 * canister.phase * max(body.lean, least_lean) / max(tipping, 1e-30))
        if canister.rigid:
            h = min(h, _rigid_step(canister), _time_to_lie_flat(canister, body, acceleration / arm))
        else:
            h = min(h, _compliant_step(canister, body, index, acceleration))
    return float(h)


@kernel
def _time_to_lie_flat(canister: Record, body: Record, acceleration: float) -> float:
    """Steps end on upright, where the rest of a rigid face lands."""
    normal = load(canister.ground[0])
    righting = dot(normal, cross(load(body.velocity, 3), load(body.downhill)))
    return time_to_close(body.lean, righting, acceleration) if body.lean >= TOUCH else math.inf


@kernel
def _time_to_touch(
    canister: Record, body: Record, index: int, acceleration: float, tipping: float
) -> float:
    end, radius = body.ends[index], canister.radius
    # Either bound on the rim's reach holds: its curvature, or its largest speed.
    curving = radius * tipping * tipping / max(body.lean, 1e-30)
    gap = max(end.gap, 0.0)
    safe = max(
        time_to_close(gap, end.approach, acceleration + curving),
        time_to_close(gap, end.approach + 2.0 * radius * tipping, acceleration),
    )
    if canister.rigid:
        return safe
    fine = canister.phase / contact_rate(canister, body, index, False)
    if canister.laws[index].unloading_stiffness > 0.0:
        fine = canister.phase / contact_rate(canister, body, index, True)
    return max(safe, min(fine, gap / end.approach) if end.approach > 0.0 else fine)


@kernel
def _compliant_step(canister: Record, body: Record, index: int, acceleration: float) -> float:
    end, law = body.ends[index], canister.laws[index]
    # The error of a bounce goes with its energy, so faint ones can take longer steps.
    faintness = max(body.top_speed, canister.settling_speed) / max(end.activity, 1e-30)
    phase = min(canister.phase * math.sqrt(max(faintness, 1.0)), max(_QUIET_PHASE, canister.phase))
    h = phase / contact_rate(canister, body, index, False)
    if law.unloading_stiffness > 0.0:
        yielding = end.depth >= end.memory.deepest
        to_reversal = max(end.approach, 0.0) / max(acceleration, 1e-30) if yielding else 0.0
        h = min(h, to_reversal + phase / contact_rate(canister, body, index, True))
    rocking = end.force * canister.radius / (max(body.lean, FLAT) * canister.inertia_transverse)
    return float(min(h, min(3.0 * phase, 0.4) / max(math.sqrt(rocking), 1e-30)))
