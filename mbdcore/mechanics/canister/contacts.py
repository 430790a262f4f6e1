"""The canister's side of the contact driver: where its ends and sling are, and their rows.

A taut sling is one more compliant contact: a spring and damper that act one way only.
"""

from mbdcore.kernel.hints import inline
from mbdcore.kernel.jit import kernel
from mbdcore.mechanics.canister.body import (
    drifted,
    mobility_bound,
    own_spin,
    point_on_axis,
    point_velocity,
    precession,
    turn_by,
)
from mbdcore.mechanics.canister.contents import (
    find_walls,
    measure_walls,
    wall_forces,
    write_contents_row,
)
from mbdcore.mechanics.canister.data import (
    CONTACTS,
    EXTRA_POINTS,
    FIRST_BAR,
    FIRST_EXTRA,
    FIRST_LEDGE,
    NOSE,
    SLING,
    Body,
    Canister,
    Contacts,
)
from mbdcore.mechanics.canister.ends import place_end, press_end, shoulder_of
from mbdcore.mechanics.canister.ground import sink
from mbdcore.mechanics.canister.obstacles import (
    bar_sets,
    find_obstacles,
    measure_obstacles,
    obstacle_totals,
    shift_bar,
)
from mbdcore.mechanics.contact.constraints import prepare_rows
from mbdcore.mechanics.contact.data import (
    AXES,
    NORMAL,
    RIGID,
    ROCKING,
    TANGENT,
    TOUCH,
    TWIST,
    Contact,
)
from mbdcore.mechanics.contact.driver import update_contacts, wrench
from mbdcore.mechanics.contact.geometry import face_contact, lean_of
from mbdcore.mechanics.contact.limiter import measure_pace
from mbdcore.numerics.vectors import (
    Vector,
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


@kernel
def contacts_in_use(canister: Canister) -> int:
    """Only a rigid end stands on the extra rim points, and a shoulder takes the place of one."""
    return CONTACTS if canister.rigid or canister.has_shoulders else FIRST_EXTRA


@kernel
def end_totals(problem: Contacts, end: int) -> tuple[float, float]:
    """An end's normal force, and its impulse so far."""
    force, impulse = problem.contacts[end].forces[NORMAL], problem.contacts[end].impulse
    first = shoulder_of(end)
    extra = EXTRA_POINTS if problem.contacts[end].kind == RIGID else problem.contacts[end].crushes
    for i in range(first, first + extra):
        force += problem.contacts[i].forces[NORMAL]
        impulse += problem.contacts[i].impulse
    return float(force), impulse


@kernel
def total_impulse(canister: Canister, problem: Contacts) -> float:
    """The normal impulse of the ground, the bar and the ledge so far."""
    impulse = end_totals(problem, 0)[1] + end_totals(problem, 1)[1]
    if canister.has_obstacles:
        impulse += obstacle_totals(problem, FIRST_BAR)[1] + obstacle_totals(problem, FIRST_LEDGE)[1]
    return impulse


@kernel
def find_contacts(canister: Canister, body: Body, problem: Contacts) -> None:
    """Measure the contacts at the body's position, and write the rows of those that are closed."""
    for i in range(contacts_in_use(canister)):
        if i == SLING:
            continue
        contact = problem.contacts[i]
        if i >= FIRST_EXTRA:
            store(contact.downhill, load(problem.contacts[contact.law].downhill))
        if (contact.rim_point and not canister.rigid) or (problem.repeats and not contact.touching):
            continue
        place_end(canister, body, problem, i, 0.0)
        if canister.targets.ground_yields:
            sink(canister, body, problem, i)
        press_end(canister, problem, i)
    if canister.contents.mass > 0.0:
        find_walls(canister, body, problem)
    if canister.has_obstacles:
        find_obstacles(canister, body, problem)
    sets_before = bar_sets(problem)
    find_sling(canister, body, problem)
    if canister.targets.has_bar:
        shift_bar(canister, body, problem, sets_before)


@kernel
def find_sling(canister: Canister, body: Body, problem: Contacts) -> None:
    """The part of `find_contacts` that is needed when only the hook has moved."""
    _place_sling(canister, body, problem.contacts[SLING])
    update_contacts(problem)
    for slot in range(problem.status.row_count):
        _write_row(canister, body, problem, slot)
        if canister.contents.mass > 0.0:
            write_contents_row(canister, body, problem, slot)
    prepare_rows(problem)


@kernel
def _place_sling(canister: Canister, body: Body, sling: Contact) -> None:
    sling.exists = False
    if body.attached:
        lug = point_on_axis(body, canister.sling_offset)
        line = sub(load(body.hook), lug)
        length = norm(line)
        sling.depth = length - canister.sling_length
        sling.exists, sling.gap = sling.depth > 0.0, -sling.depth
        if sling.exists:
            store(sling.point, lug)
            store(sling.directions[NORMAL], scale(1.0 / length, line))


@kernel
def _write_row(canister: Canister, body: Body, problem: Contacts, slot: int) -> None:
    inline()
    row = problem.rows[slot]
    contact = problem.contacts[row.contact]
    lever = sub(load(contact.point), load(body.position))
    _write_axis(canister, body, problem, slot, NORMAL, lever)
    if row.used[TANGENT]:
        _write_axis(canister, body, problem, slot, TANGENT, lever)
        _write_axis(canister, body, problem, slot, TANGENT + 1, lever)
    for axis in range(TWIST, AXES if row.used[TWIST] or row.used[ROCKING] else TWIST):
        if row.used[axis]:
            _write_axis(canister, body, problem, slot, axis, lever)
    is_sling = row.contact == SLING
    normal, hook_velocity = load(contact.directions[NORMAL]), load(body.hook_velocity)
    row.bias[NORMAL] = -dot(normal, hook_velocity) if is_sling else 0.0


@kernel
def _write_axis(
    canister: Canister, body: Body, problem: Contacts, slot: int, axis: int, lever: Vector
) -> None:
    inline()
    force, torque = wrench(problem.contacts[problem.rows[slot].contact], axis)
    torque = cross(lever, force) if axis < TWIST else torque
    turn = turn_by(canister, body, torque)
    store(problem.jacobian[slot, axis], force)
    store(problem.jacobian[slot, axis], torque, 3)
    store(problem.response[slot, axis], scale(1.0 / canister.mass, force))
    store(problem.response[slot, axis], turn, 3)


@kernel
def measure_motion(canister: Canister, body: Body, problem: Contacts) -> None:
    """Tell each contact how it moves at the body's present velocity, and how it can accelerate."""
    spin, turning = load(body.velocity, 3), norm(precession(canister, body))
    tipping = norm(cross(spin, load(body.axis)))
    problem.is_anticipated = False
    pushing = body.ground_force + problem.contacts[SLING].forces[NORMAL]
    if canister.contents.mass > 0.0:
        pushing += wall_forces(problem)
        measure_walls(canister, body, problem, pushing)
    if canister.has_obstacles:
        measure_obstacles(canister, body, problem, pushing)
    for i in range(contacts_in_use(canister)):
        contact = problem.contacts[i]
        if not contact.exists:
            continue
        normal = load(contact.directions[NORMAL])
        velocity = point_velocity(body, sub(load(contact.point), load(body.position)))
        contact.gap_acceleration = -canister.gravity * normal[2]
        if i == SLING:
            contact.approach = dot(normal, sub(load(body.hook_velocity), velocity))
            continue
        contact.approach, contact.turning, contact.tipping = (
            -dot(normal, velocity),
            turning,
            tipping,
        )
        store(contact.spin, spin)
        store(contact.slip_rate, (0.0, 0.0, -canister.gravity))
        arm = abs(canister.ends[contact.law]) + max(
            canister.radius, contact.radius + contact.rounding
        )
        # Forces can grow during the step, hence the factor 2.
        pushed = 2.0 * pushing * (1.0 + canister.friction) * mobility_bound(canister, arm)
        contact.acceleration_bound = canister.gravity + turning * tipping * arm + pushed
        if contact.crushes:  # its vertices also turn with the spin about the axis
            contact.acceleration_bound += dot(spin, spin) * canister.limiters[i].radius
            measure_pace(canister.limiters[i], contact, problem.status.phase)


@kernel
def anticipate_drift(canister: Canister, body: Body, problem: Contacts, h: float) -> None:
    """Add to the rims' accelerations what the body's turning does in a drift of h.

    A rim's lowest point moves round it meanwhile. Near upright it does so too fast for a series,
    so the accelerations are differences over the drift.
    """
    lean = problem.contacts[NOSE].lean
    if lean < TOUCH:
        return
    normal, axis, spin = load(canister.ground[0]), load(body.axis), load(body.velocity, 3)
    moved = scale(0.5 * h, cross(spin, axis))
    middle_axis, middle_spin = add(axis, moved), add_scaled(spin, own_spin(canister, body), moved)
    middle_lean, downhill = lean_of(middle_axis, normal)
    for end in range(2):
        contact, centre = problem.contacts[end], canister.outlines[end].centre
        if not contact.touching or contact.crushes:
            continue
        offset = contact.radius if canister.rigid else face_contact(middle_lean, contact.radius)[1]
        lever = sub(sub(load(contact.point), load(contact.dent_shift)), load(body.position))
        middle_lever = add_scaled(scale(offset, downhill), centre, middle_axis)
        middle_lever = add_scaled(middle_lever, -contact.rounding, normal)
        change = sub(cross(middle_spin, middle_lever), cross(spin, lever))
        store(contact.slip_rate, add_scaled(load(contact.slip_rate), 2.0 / h, change))
        if canister.rigid:
            last_axis, _ = drifted(canister, body, h)
            rise = centre * (dot(normal, last_axis) - dot(normal, axis))
            rise -= contact.radius * (lean_of(last_axis, normal)[0] - lean)
            contact.gap_acceleration += 2.0 / h * (rise / h - dot(normal, cross(spin, lever)))
        else:  # heavy damping aims at the middle of the drift, as friction does
            contact.gap_acceleration += 2.0 / h * dot(normal, change)
