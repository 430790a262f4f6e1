"""From the parameters to the canister's constants and its initial state."""

import math

from mbd_canister.ends import describe_outline, fit_limiters, set_end_laws, solid_inertias
from mbd_canister.targets import place_obstacles
from mbd_canister.variables import CanisterDrop
from mbdcore.mechanics.canister.body import clearance
from mbdcore.mechanics.canister.contacts import find_contacts, measure_motion
from mbdcore.mechanics.canister.contents import place_contents
from mbdcore.mechanics.canister.data import (
    CONTACTS,
    EXTRA_POINTS,
    FIRST_BAR,
    FIRST_EXTRA,
    FIRST_WALL,
    NOSE,
    SLING,
    TAIL,
    Body,
    Canister,
    Contacts,
)
from mbdcore.mechanics.canister.ends import place_end, shoulder_of
from mbdcore.mechanics.canister.ground import static_force
from mbdcore.mechanics.canister.motion import refresh
from mbdcore.mechanics.canister.progress import begin_fall
from mbdcore.mechanics.canister.statics import settle
from mbdcore.mechanics.canister.steps import hold_peaks
from mbdcore.mechanics.contact.constraints import row_speeds, store_axial
from mbdcore.mechanics.contact.data import COMPLIANT, NORMAL, RIGID
from mbdcore.mechanics.contact.normal_force import (
    set_law,
    settling_speed,
)
from mbdcore.model import kernel
from mbdcore.numerics.rotations import load_matrix, store_matrix
from mbdcore.numerics.vectors import add, add_scaled, cross, dot, load, scale, store


@kernel
def describe_canister(m: CanisterDrop) -> None:
    """Fill in the body's constants."""
    canister = m.drop.canister
    canister.mass, canister.radius, canister.gravity = m.mass, m.radius, m.gravity
    canister.ends[NOSE] = -0.5 * m.length - m.cg_offset
    canister.ends[TAIL] = 0.5 * m.length - m.cg_offset
    describe_outline(m)
    solid_axial, solid_transverse = solid_inertias(canister, m.length)
    canister.inertia_transverse = m.inertia_transverse or solid_transverse
    # The floor keeps the spin of a rod without radius from amplifying rounding errors.
    axial = m.inertia_axial or solid_axial
    canister.inertia_axial = max(axial, 1e-8 * canister.inertia_transverse)
    canister.rigid = m.rigid_contact
    canister.sling_length, canister.sling_stiffness = m.sling_length, m.sling_stiffness
    canister.sling_damping, canister.sling_offset = m.sling_damping, m.sling_offset
    sine, cosine = math.sin(m.ground_slope), math.cos(m.ground_slope)
    store(canister.ground[0], (sine, 0.0, cosine))
    store(canister.ground[1], (cosine, 0.0, -sine))
    store(canister.ground[2], (0.0, 1.0, 0.0))


@kernel
def describe_contacts(m: CanisterDrop) -> None:
    """Set up the laws and the contacts of both ends and the sling."""
    canister, problem = m.drop.canister, m.drop.problems[0]
    problem.status.phase, problem.status.gravity = m.step_phase, m.gravity
    nose, tail, sling = problem.laws[NOSE], problem.laws[TAIL], problem.laws[SLING]
    set_end_laws(m)
    set_law(sling, m.sling_stiffness, 1.0, 0.0, 1.0, 0.0)
    sling.viscosity = m.sling_damping
    slowest = min(settling_speed(nose, m.mass, m.gravity), settling_speed(tail, m.mass, m.gravity))
    for i in range(CONTACTS):
        contact = problem.contacts[i]
        contact.kind, contact.law = COMPLIANT, i
        contact.extent, contact.settling_speed = canister.extent, slowest
        if i >= FIRST_EXTRA:
            contact.law, extra = divmod(i - FIRST_EXTRA, EXTRA_POINTS)
            contact.rim_point = extra + 1
        if i != SLING:
            contact.kind, contact.label = RIGID if m.rigid_contact else COMPLIANT, contact.law + 1
            outline = canister.outlines[contact.law]
            contact.is_rim, contact.rounding = True, outline.rounding
            contact.radius = outline.radius - outline.rounding
            contact.rocking_inertia = canister.inertia_transverse
            store_matrix(contact.directions, load_matrix(canister.ground))
    fit_limiters(m)


@kernel
def place_body(m: CanisterDrop) -> bool:
    """Put the body in the air, on its sling or on the ground. False if it finds no balance."""
    canister, body, problem = m.drop.canister, m.drop.bodies[0], m.drop.problems[0]
    normal, downhill, across = load_matrix(canister.ground)
    forward = add_scaled(scale(math.cos(m.heading), downhill), math.sin(m.heading), across)
    lean = max(0.5 * math.pi - m.tilt, 0.0)  # exactly zero for an end drop, unlike cos(pi/2)
    axis = add_scaled(scale(math.sin(m.tilt) if lean else 1.0, normal), -math.sin(lean), forward)
    axis = scale(-1.0, axis) if m.tail_first else axis
    store(body.axis, axis)
    store(body.radial, cross(normal, forward))
    for end in range(2):
        store(problem.contacts[end].downhill, scale(-1.0, forward))
    velocity = add(load(m.initial_velocity), (0.0, 0.0, -m.initial_speed))
    body.time = m.time
    if m.sling_stiffness > 0.0:
        drop = m.sling_length + canister.total_mass * m.gravity / m.sling_stiffness - m.sling_slack
        lug = add(load(m.hook_position), (0.0, 0.0, -drop))
        store(body.position, add_scaled(lug, -m.sling_offset, axis))
        store(body.hook, load(m.hook_position))
        store(body.hook_velocity, load(m.hook_velocity))
        body.attached = not m.release
        body.position[2] -= min(clearance(canister, body), 0.0)  # if the hook is too low to lift it
    else:
        body.position[2] = m.drop_height - clearance(canister, body)
    is_flat = (m.tilt == 0.0 or lean == 0.0) and not m.rigid_contact
    is_balanced = not m.equilibrium or settle(canister, body, problem)
    body.position[2] += m.sling_slack if m.equilibrium and m.sling_stiffness > 0.0 else 0.0
    is_perched = canister.has_obstacles and place_obstacles(m)
    is_balanced &= not (m.equilibrium and is_perched)
    is_down = clearance(canister, body) < 1e-12
    is_borne = m.sling_stiffness > 0.0 and m.sling_slack == 0.0 and not m.release
    is_borne |= (is_down or is_perched) and dot(velocity, normal) == 0.0
    if m.sling_stiffness > 0.0 and not (is_down or is_perched):
        velocity = add(velocity, load(m.hook_velocity))
    if is_flat and is_down and not m.equilibrium and dot(velocity, normal) == 0.0:
        _set_down(canister, body, problem)  # it was not dropped
    elif not m.equilibrium:
        for end in range(2):  # a limiter's facets must not start in the ground
            if problem.contacts[end].crushes:
                place_end(canister, body, problem, end, 0.0)
                body.position[2] += max(problem.contacts[end].footprint.reach, 0.0) / normal[2]
    store(body.velocity, velocity)
    store(body.velocity, load(m.initial_angular_velocity), 3)
    if m.contents_mass > 0.0:
        seated = is_borne or m.contents_seated
        place_contents(canister, body, (0.0, 0.0, -1.0) if seated else scale(-1.0, normal), seated)
    find_contacts(canister, body, problem)
    refresh(canister, body, problem)
    for end in range(2):
        for i in (end, shoulder_of(end)):
            problem.contacts[i].forces[NORMAL] = problem.contacts[i].elastic
    for i in range(FIRST_WALL, FIRST_BAR):
        problem.contacts[i].forces[NORMAL] = problem.contacts[i].elastic
    for slot in range(problem.status.row_count):  # the first plan has no kick to go by
        speeds = row_speeds(problem, slot, body.velocity[: canister.freedoms])
        store_axial(problem.rows[slot].speed_after, speeds)
    hold_peaks(canister, body, problem)
    measure_motion(canister, body, problem)
    m.drop.progress.last_news = m.time
    begin_fall(body, problem, m.drop.progress)
    return is_balanced


@kernel
def _set_down(canister: Canister, body: Body, problem: Contacts) -> None:
    """Lower the body until the ground bears its weight."""
    normal, start = load(canister.ground[0]), load(body.position)
    low, high = -0.01 * canister.extent, canister.extent
    for _ in range(80):
        depth, force = 0.5 * (low + high), 0.0
        store(body.position, add_scaled(start, -depth, normal))
        for i in range(CONTACTS):
            if i != SLING and problem.contacts[i].rim_point == 0:
                force += static_force(canister, body, problem, i)
        is_borne = force > canister.total_mass * canister.gravity * normal[2]
        low, high = (low, depth) if is_borne else (depth, high)
    store(body.position, add_scaled(start, -low, normal))
