"""The contents, the bar, the yielding ground and the ledge: from parameters, and to outputs."""

import math

from mbd_canister.variables import CanisterDrop
from mbdcore.mechanics.canister.body import clearance
from mbdcore.mechanics.canister.contacts import contacts_in_use
from mbdcore.mechanics.canister.contents import contents_kinetic_energy, set_normal
from mbdcore.mechanics.canister.data import (
    ALL_CONTACTS,
    BAR_LAW,
    FIRST_BAR,
    FIRST_LEDGE,
    FIRST_WALL,
    FLOOR_LAW,
    FREEDOMS,
    GROUND_LAW,
    LEDGE_LAW,
    NOSE,
    OWN_FREEDOMS,
    TAIL,
    WALL_LAW,
    Body,
    Contacts,
)
from mbdcore.mechanics.canister.obstacles import fall_to_obstacle
from mbdcore.mechanics.canister.target_data import (
    BAR_LABEL,
    CONTENTS_LABEL,
    LEDGE_LABEL,
    MIDDLE,
    PARTS,
    Part,
)
from mbdcore.mechanics.contact.data import COMPLIANT, RIGID, Law
from mbdcore.mechanics.contact.normal_force import set_law, settling_speed
from mbdcore.model import kernel
from mbdcore.numerics.vectors import add, load, store

_BAR_ELASTIC_RANGE = 2e-4
"""Per diameter. It is small enough that the bar acts as rigid-plastic."""
_SHORTEST_BAR = 0.2
"""In m, as in the regulations, which ask for a longer one if that does more damage."""
_BAR_ROUNDING = 0.04
"""Per diameter: the 6 mm that the regulations allow on the edge of a bar of 15 cm."""
_FLOW_RESTITUTION = 0.3
"""Of the elastic range alone, so that a canister comes to rest on the bar or on a limiter."""


@kernel
def describe_targets(m: CanisterDrop) -> None:
    """Set up the laws and the contacts, after those of the ends."""
    canister, problem = m.drop.canister, m.drop.problems[0]
    targets = canister.targets
    targets.has_bar, targets.has_ledge = m.bar_diameter > 0.0, m.ledge_height > 0.0
    targets.ground_yields = m.ground_stiffness > 0.0
    canister.has_obstacles = targets.has_bar or targets.has_ledge
    canister.freedoms = FREEDOMS if m.contents_mass > 0.0 else OWN_FREEDOMS
    canister.is_bare = not (canister.has_obstacles or m.contents_mass > 0.0)
    used = ALL_CONTACTS if canister.has_obstacles else FIRST_BAR
    if canister.is_bare:
        used = contacts_in_use(canister)
    problem.status.idle = ALL_CONTACTS - used
    problem.status.idle_freedoms = FREEDOMS - canister.freedoms
    _describe_contents(m)
    _describe_parts(m)
    if targets.has_bar:
        _describe_bar(m)
    if targets.ground_yields:
        ground = problem.laws[GROUND_LAW]
        set_law(ground, m.ground_stiffness, 1.0, 0.0, 1.0, 0.0)
        if m.ground_yield_force > 0.0:
            _make_plastic(ground, m.ground_yield_force, m.ground_hardening)
    if targets.has_ledge:
        _describe_ledge(m)
    for i in range(FIRST_WALL, used):
        contact = problem.contacts[i]
        contact.kind, contact.extent = COMPLIANT, canister.extent
        if i < FIRST_BAR:
            contact.law = FLOOR_LAW if i < FIRST_WALL + 2 else WALL_LAW
            contact.label = CONTENTS_LABEL
        elif i < FIRST_LEDGE:
            contact.law, contact.label = BAR_LAW + i - FIRST_BAR, BAR_LABEL
        else:
            contact.law = LEDGE_LAW + i - FIRST_LEDGE
            contact.kind, contact.label = RIGID if canister.rigid else COMPLIANT, LEDGE_LABEL
        mass = m.contents_mass if i < FIRST_BAR else canister.total_mass
        contact.settling_speed = settling_speed(problem.laws[contact.law], mass, m.gravity)
        set_normal(contact, (0.0, 0.0, 1.0))


@kernel
def _make_plastic(law: Law, force: float, hardening: float) -> None:
    """Let a linear spring yield. The curve's last piece goes on for ever."""
    law.points, law.unloading_stiffness = 2, law.stiffness
    law.depths[0], law.forces[0] = force / law.stiffness, force
    law.depths[1], law.forces[1] = law.depths[0] + 1.0, force + hardening


@kernel
def _describe_contents(m: CanisterDrop) -> None:
    canister, laws = m.drop.canister, m.drop.problems[0].laws
    contents = canister.contents
    contents.mass, contents.stiffness = m.contents_mass, m.contents_stiffness
    canister.total_mass = m.mass + m.contents_mass
    contents.length = m.contents_length or longest_contents(m)
    contents.inertia = contents.mass * contents.length**2 / 12.0
    contents.axial_play = 0.5 * m.contents_gap
    contents.radial_play = 0.5 * radial_gap(m)
    restitution = m.restitution if m.contents_restitution < 0.0 else m.contents_restitution
    set_law(laws[FLOOR_LAW], contents.stiffness, 1.0, 0.0, restitution, m.contents_friction)
    set_law(laws[WALL_LAW], 0.5 * contents.stiffness, 1.0, 0.0, restitution, m.contents_friction)


@kernel
def radial_gap(m: CanisterDrop) -> float:
    return m.contents_gap if m.contents_radial_gap < 0.0 else m.contents_radial_gap


@kernel
def longest_contents(m: CanisterDrop) -> float:
    """Centred on the centre of gravity, but at least a tenth of the canister's length."""
    nose, tail = m.drop.canister.outlines[NOSE], m.drop.canister.outlines[TAIL]
    return max(2.0 * min(-nose.shoulder, tail.shoulder) - m.contents_gap, 0.1 * m.length)


@kernel
def _describe_parts(m: CanisterDrop) -> None:
    canister = m.drop.canister
    parts, outlines = canister.targets.parts, canister.outlines
    for first, exists in ((0, canister.targets.has_bar), (PARTS, canister.targets.has_ledge)):
        _shape(
            parts[first + MIDDLE], outlines[NOSE].shoulder, outlines[TAIL].shoulder, m.radius, 0.0
        )
        parts[first + MIDDLE].exists = exists
        for end in range(2):
            outline, tip = outlines[end], canister.ends[end]
            length = max(abs(outline.shoulder - tip), 2.0 * outline.rounding)
            inner = tip + (length if end == NOSE else -length)
            _shape(parts[first + end], tip, inner, outline.radius, outline.rounding)
            is_the_body = first == 0 and length == 0.0 and outline.radius <= m.radius
            parts[first + end].exists = exists and not is_the_body


@kernel
def _shape(part: Part, start: float, end: float, radius: float, rounding: float) -> None:
    """A cylinder between two stations on the axis, whose edges are rounded off."""
    part.centre, part.rounding = 0.5 * (start + end), rounding
    part.half_length, part.radius = max(0.5 * abs(end - start) - rounding, 0.0), radius - rounding


@kernel
def _describe_bar(m: CanisterDrop) -> None:
    targets = m.drop.canister.targets
    targets.bar_radius, targets.bar_length = 0.5 * m.bar_diameter, m.bar_length or _SHORTEST_BAR
    targets.bar_rounding = _BAR_ROUNDING * m.bar_diameter
    area = math.pi * targets.bar_radius**2
    targets.bar_force = area * m.bar_flow_stress
    for i in range(PARTS):
        law, force = m.drop.problems[0].laws[BAR_LAW + i], targets.bar_force
        if i != MIDDLE and m.drop.canister.limiters[i].stress > 0.0:
            force = min(force, area * m.drop.canister.limiters[i].stress)
        targets.part_forces[i] = force
        stiffness = force / (_BAR_ELASTIC_RANGE * m.bar_diameter)
        set_law(law, stiffness, 1.0, 0.0, _FLOW_RESTITUTION, m.friction_coefficient)
        _make_plastic(law, force, 0.0)


@kernel
def _describe_ledge(m: CanisterDrop) -> None:
    laws, friction = m.drop.problems[0].laws, m.friction_coefficient
    unloading = m.unloading_stiffness if m.unloading_stiffness >= m.contact_stiffness else 0.0
    stiffness, exponent = m.contact_stiffness, m.contact_exponent
    set_law(laws[LEDGE_LAW + MIDDLE], stiffness, exponent, unloading, m.restitution, friction)
    for end in range(2):
        limiter = m.drop.canister.limiters[end]
        laws[LEDGE_LAW + end] = laws[end]
        if limiter.stress > 0.0:
            face, law = math.pi * limiter.radius**2, laws[LEDGE_LAW + end]
            set_law(law, limiter.modulus * face, 1.0, 0.0, _FLOW_RESTITUTION, laws[end].friction)
            _make_plastic(law, limiter.stress * face, 0.0)


@kernel
def place_obstacles(m: CanisterDrop) -> bool:
    """Stand the bar and the ledge by the body, and raise it to suit. True if it touches them.

    `drop_height` is the fall of the point that strikes one of them. If the ground comes first, it
    is the height of the lowest point above their top.
    """
    canister, body = m.drop.canister, m.drop.bodies[0]
    targets, fall = canister.targets, math.tan(m.ground_slope)
    x, y = body.position[0] + m.bar_offset[0], body.position[1] + m.bar_offset[1]
    store(targets.bar_top, (x, y, targets.bar_length - fall * x))
    x = body.position[0] - m.ledge_overhang
    store(targets.edge, (x, body.position[1], m.ledge_height - fall * x))
    top = max(targets.bar_length if targets.has_bar else 0.0, m.ledge_height)
    height = body.position[2]
    body.position[2] += top + 2.0 * canister.extent * (1.0 + abs(fall))
    if targets.has_bar and m.bar_length == 0.0:
        extra = _missing_bar_length(m)
        targets.bar_length, top = targets.bar_length + extra, max(top, targets.bar_length + extra)
        targets.bar_top[2] += extra
        body.position[2] += extra
    to_obstacle = fall_to_obstacle(canister, body, 0, 2 * PARTS)
    to_ground = clearance(canister, body)
    touching = body.position[2] - to_obstacle
    if m.sling_stiffness > 0.0:
        body.position[2] = max(height, touching)
    else:
        body.position[2] = touching + m.drop_height if to_obstacle <= to_ground else height + top
    return bool(body.position[2] <= touching)


@kernel
def _missing_bar_length(m: CanisterDrop) -> float:
    """What the bar needs to meet the body, or else an end, with the ground still well clear."""
    canister, body = m.drop.canister, m.drop.bodies[0]
    fall = fall_to_obstacle(canister, body, MIDDLE, PARTS)
    fall = fall if fall < math.inf else fall_to_obstacle(canister, body, 0, MIDDLE)
    return max(fall - clearance(canister, body) + _SHORTEST_BAR, 0.0) if fall < math.inf else 0.0


@kernel
def show_targets(m: CanisterDrop, body: Body, problem: Contacts) -> None:
    """Write the outputs, and add to the ledger."""
    canister, state = m.drop.canister, body.surroundings
    for i in range(FIRST_WALL, ALL_CONTACTS - problem.status.idle):
        m.stored_energy += problem.contacts[i].stored
        m.dissipated_energy += problem.contacts[i].loss
    if m.contents_mass > 0.0:
        m.kinetic_energy += contents_kinetic_energy(canister, body)
        m.potential_energy += m.contents_mass * m.gravity * state.contents_position[2]
        store(m.contents_position, load(state.contents_position))
        store(m.contents_axis, load(state.contents_axis))
    if canister.targets.has_bar:
        m.bar_crush = m.bar_penetration = m.bar_energy = 0.0
        store(m.bar_top, load(canister.targets.bar_top))
        for i in range(PARTS):
            contact = problem.contacts[FIRST_BAR + i]
            m.bar_energy += contact.loss
            if canister.targets.part_forces[i] < canister.targets.bar_force:
                m.bar_penetration = max(m.bar_penetration, state.bar_penetrations[i])
            elif contact.permanent_set > m.bar_crush:
                m.bar_crush = contact.permanent_set
                store(m.bar_top, add(load(canister.targets.bar_top), load(state.bar_shifts[i])))
    if canister.targets.has_ledge:
        store(m.ledge_edge, load(canister.targets.edge))
    if canister.has_obstacles:
        m.nose_limiter_energy += _into_limiter(m, problem, NOSE)
        m.tail_limiter_energy += _into_limiter(m, problem, TAIL)
    if canister.targets.ground_yields:
        nose, tail = state.craters[NOSE], state.craters[TAIL]
        m.stored_energy += nose.stored + tail.stored
        m.ground_energy = nose.stored + tail.stored + nose.loss + tail.loss
        m.ground_energy_share = state.ground_share


@kernel
def _into_limiter(m: CanisterDrop, problem: Contacts, end: int) -> float:
    """The energy that an end's limiter has lost against the bar and the ledge."""
    if not problem.contacts[end].crushes:
        return 0.0
    targets = m.drop.canister.targets
    is_pierced = targets.part_forces[end] < targets.bar_force
    on_bar = problem.contacts[FIRST_BAR + end].loss if is_pierced else 0.0
    return on_bar + problem.contacts[FIRST_LEDGE + end].loss


@kernel
def hold_target_peaks(m: CanisterDrop, body: Body) -> None:
    state, contacts = body.surroundings, m.drop.problems[m.drop.shown_problem].contacts
    nose, tail = contacts[FIRST_LEDGE + NOSE], contacts[FIRST_LEDGE + TAIL]
    m.nose_peak_crush = max(m.nose_peak_crush, nose.deepest)
    m.tail_peak_crush = max(m.tail_peak_crush, tail.deepest)
    m.nose_limiter_strain = max(m.nose_limiter_strain, nose.footprint.peak_strain)
    m.tail_limiter_strain = max(m.tail_limiter_strain, tail.footprint.peak_strain)
    m.contents_peak_force = max(m.contents_peak_force, state.contents_peak_force)
    m.contents_peak_acceleration = max(
        m.contents_peak_acceleration, state.contents_peak_acceleration
    )
    m.bar_peak_force = max(m.bar_peak_force, state.bar_peak_force)
    m.ledge_peak_force = max(m.ledge_peak_force, state.ledge_peak_force)
    deepest = max(state.craters[NOSE].deepest, state.craters[TAIL].deepest)
    m.ground_peak_depth = max(m.ground_peak_depth, deepest)
