"""`canister_drop`: its rules, and the kernels between its variables and the mechanics."""

from types import SimpleNamespace

import numpy as np

from mbd_canister.ends import END_RULES, broken_rule, ends_overlap, unloading_has_two_units
from mbd_canister.history import HISTORY_COLUMNS, publish_history
from mbd_canister.loads import publish_loads
from mbd_canister.report import views
from mbd_canister.start import describe_canister, describe_contacts, place_body
from mbd_canister.target_variables import AS_THE_CASK
from mbd_canister.targets import describe_targets, hold_target_peaks, radial_gap, show_targets
from mbd_canister.variables import CanisterDrop
from mbdcore.mechanics.canister import motion
from mbdcore.mechanics.canister.body import clearance, hangs_still, kinetic_energy
from mbdcore.mechanics.canister.contacts import contacts_in_use, total_impulse
from mbdcore.mechanics.canister.data import (
    FIRST_BAR,
    FIRST_LEDGE,
    FIRST_WALL,
    LEDGE_LAW,
    NOSE,
    SLING,
    TAIL,
)
from mbdcore.mechanics.canister.loads import hold_loads, prepare_loads
from mbdcore.mechanics.canister.motion import advance, refresh, release, show
from mbdcore.mechanics.contact import impact_log
from mbdcore.mechanics.contact.data import NORMAL
from mbdcore.mechanics.contact.driver import used_up
from mbdcore.mechanics.contact.normal_force import LEAST_RESTITUTION
from mbdcore.model import (
    OK,
    ContinuousForm,
    Experiment,
    Local,
    Model,
    Prepared,
    Structural,
    Terminal,
    fields_of,
    kernel,
)
from mbdcore.numerics.vectors import load, scale, store

canister_drop = Model(
    "canister_drop",
    """A rigid cylinder with six degrees of freedom that hangs from a sling, falls and lands.

    The nose is the end that starts lower, and z is up. Each end gives the force k δ^n, or follows
    a plastic crush curve, where δ is its deepest penetration: an end drop sees k, a side drop 2k.
    An impact limiter pushes with its stress times its footprint instead, and keeps its crush.
    Restitution is Hunt and Crossley's damping in unloading only, so no force lies above that law.
    Friction is Coulomb's and sticks exactly. With rigid_contact, each collision is an impulse with
    Stronge's energetic restitution. Without a sling the canister falls from the start time; with
    one it starts hanging below the hook. The output finished tells when the drop is over.

    Internal steps follow the contact's own frequency and end on each touch, and peaks are held
    from them. The body is rigid, so stress waves are not modelled. The default contact stiffness
    is a placeholder: the peak force goes with its square root, and it is the user's to supply.
    """,
    Experiment(stop=3.0, step=1e-3, until="finished"),
    impact_rows=Structural(32, "How many impacts the impacts table holds", minimum=1, maximum=2000),
    **fields_of(CanisterDrop),
    **HISTORY_COLUMNS,
    hook=Terminal(
        "The hook that carries the sling",
        {"position": "hook_position", "velocity": "hook_velocity"},
        outflows={"force": "sling_force"},
        needs="sling_stiffness",
    ),
)
canister_drop.report(views)
failure = canister_drop.failure
CG_OUTSIDE = failure("cg_offset ({cg_offset} m) must lie within half the length ({length} m).")
PLASTIC_AND_DAMPED = failure(
    "unloading_stiffness and restitution ({restitution}) both set the rebound of both ends. Keep "
    "restitution at 1, or unloading_stiffness at 0, and that of the nose or the tail too."
)
UNLOADING_HAS_TWO_UNITS = failure(
    "unloading_stiffness cannot serve both a crush curve or limiter, in N/m, and the other end's "
    "contact_exponent ({contact_exponent}). Use nose_ and tail_unloading_stiffness."
)
RESTITUTION_TOO_LOW = failure(
    f"restitution ({{restitution}}) must be at least {LEAST_RESTITUTION} on compliant ground. For "
    "no rebound, use unloading_stiffness or rigid_contact."
)
BROKEN_END_RULES = tuple(failure(rule) for rule in END_RULES)
ENDS_OVERLAP = failure(
    "The limiters and roundings of the two ends take {limit} m, but length, which includes them, "
    "is only {length} m."
)
NOSE_LOCKED_UP, TAIL_LOCKED_UP = (
    failure(
        f"The {end}'s impact limiter is used up: a crush of {{limit}} m reached "
        f"{end}_limiter_lockup ({{{end}_limiter_lockup}}) of its thickness in that direction. Make "
        "it larger or stronger."
    )
    for end in ("nose", "tail")
)
NOSE_USED_UP, TAIL_USED_UP = (
    failure(
        f"The {end}'s impact limiter is used up: the crush passed the end of {end}_crush_depth "
        "({limit} m). Extend the curve or make it stronger."
    )
    for end in ("nose", "tail")
)
SANK = failure(
    "The canister sank into the ground by its whole size: contact_stiffness ({contact_stiffness}) "
    "is far too low for a mass of {mass} kg."
)
GROUND_TOO_STIFF, SLING_TOO_STIFF = (
    failure(
        f"A stiffness of {{limit}} ({names}) on a mass of {{mass}} kg would need absurdly many "
        f"steps. Check its unit, and lower it{remedy}."
    )
    for names, remedy in (
        (
            "contact_stiffness, unloading_stiffness or an impact limiter",
            " or use rigid_contact",
        ),
        ("sling_stiffness", ""),
    )
)
FALLS = failure(
    "The canister has no static balance: it has no sling, and is {drop_height} m above the ground. "
    "Set sling_stiffness, or drop_height = 0, or equilibrium = false for the canister."
)
ROLLS = failure(
    "The canister has no static balance: it touches the ground, and would roll or slide down its "
    "slope. Raise the hook, or change heading, ground_slope or friction_coefficient."
)
ENDLESS = failure(
    "The canister would need absurdly many internal steps for a communication step of {limit} s. "
    "Check that step, step_phase, the stiffnesses, sling_damping and the initial velocities."
)
CONTENTS_DO_NOT_FIT = failure(
    "The contents do not fit: contents_length ({contents_length} m) and contents_gap "
    "({contents_gap} m) together must be less than length ({length} m)."
)
BAD_RADIAL_GAP = failure(
    "The contents' radial gap ({limit} m) must lie between 0 and the canister's diameter. It is "
    "contents_radial_gap or, if that is -1, contents_gap."
)
BAD_CONTENTS_RESTITUTION = failure(
    f"contents_restitution ({{contents_restitution}}) must be at least {LEAST_RESTITUTION}, or -1 "
    "to follow restitution."
)
CONTENTS_TOO_SOFT = failure(
    "contents_stiffness ({contents_stiffness} N/m) is far too low: contents of {contents_mass} kg "
    "would pass through the canister's wall. Check its unit."
)
CONTENTS_TOO_STIFF = failure(
    "contents_stiffness ({contents_stiffness} N/m) on a contents_mass of {contents_mass} kg would "
    "need absurdly many steps. Check their units."
)
BAR_TOO_WEAK = failure(
    "The bar flows at {limit} N, less than the canister's weight. Check the units of "
    "bar_flow_stress ({bar_flow_stress} Pa) and bar_diameter ({bar_diameter} m)."
)
BAR_TOO_STRONG = failure(
    "A bar_flow_stress of {bar_flow_stress} Pa on a mass of {mass} kg would need absurdly many "
    "steps. Check its unit, and that of bar_diameter ({bar_diameter} m)."
)
BAR_TOO_WIDE = failure(
    "bar_diameter ({bar_diameter} m) is more than the canister's whole size. Check its unit."
)
GROUND_INCOMPLETE = failure(
    "ground_yield_force ({ground_yield_force} N) needs a ground_stiffness, and ground_hardening "
    "({ground_hardening} N/m) needs a ground_yield_force and must be below ground_stiffness "
    "({ground_stiffness} N/m)."
)
RIGID_ON_SOFT_GROUND = failure(
    "rigid_contact has no force that could press into the ground, so ground_stiffness "
    "({ground_stiffness} N/m) must stay at 0."
)
GROUND_TOO_SOFT = failure(
    "The canister sank into the ground by its whole size: ground_stiffness ({ground_stiffness} "
    "N/m) or ground_yield_force ({ground_yield_force} N) is far too low for a mass of {mass} kg."
)
LEDGE_NEEDS_HEIGHT = failure(
    "ledge_overhang ({ledge_overhang} m) is set, but there is no ledge. Set ledge_height too."
)
PERCHED = failure(
    "No static balance was found: equilibrium needs the canister clear of the bar and the ledge, "
    "and not rolling down a slope. Raise the hook, or set equilibrium = false for the canister."
)


@canister_drop.prepare
def prepare(structure: SimpleNamespace) -> Prepared:
    description = (
        "A row per impact, in SI: time, what struck (1 nose, 2 tail, 3 contents, 4 bar, 5 ledge), "
        "x, y, z, speed, impulse, duration, peak force, peak acceleration, energy absorbed"
    )
    rows = np.zeros((structure.impact_rows, impact_log.COLUMNS))
    form = ContinuousForm(obstacle="its rigid impacts are impulses, which have no rates")
    return Prepared({"impacts": Local(rows, "", description)}, continuous=form)


@canister_drop.check
def check(m: CanisterDrop) -> int:
    status = _check_contents(m) or _check_targets(m)
    if status != OK:
        return status
    if abs(m.cg_offset) > 0.5 * m.length:
        return CG_OUTSIDE
    unloading = m.unloading_stiffness or min(m.nose_unloading_stiffness, m.tail_unloading_stiffness)
    if unloading > 0.0 and m.restitution < 1.0:
        return PLASTIC_AND_DAMPED
    if unloading_has_two_units(m) and not m.rigid_contact:
        return UNLOADING_HAS_TWO_UNITS
    rule = broken_rule(m)
    if rule >= 0:
        return BROKEN_END_RULES[rule]
    if ends_overlap(m):
        return ENDS_OVERLAP
    if m.rigid_contact:
        return OK
    return RESTITUTION_TOO_LOW if m.restitution < LEAST_RESTITUTION else OK


@kernel
def _check_contents(m: CanisterDrop) -> int:
    if m.contents_mass == 0.0:
        return OK
    if m.contents_length + m.contents_gap > m.length:
        return CONTENTS_DO_NOT_FIT
    m.limit = m.contents_radial_gap if m.contents_radial_gap != AS_THE_CASK else radial_gap(m)
    if m.limit < 0.0 or m.limit > 2.0 * m.radius:
        return BAD_RADIAL_GAP
    if m.contents_restitution != AS_THE_CASK and m.contents_restitution < LEAST_RESTITUTION:
        return BAD_CONTENTS_RESTITUTION
    squared_speed = m.initial_speed**2 + 2.0 * m.gravity * max(m.drop_height, m.length)
    is_held = m.contents_mass * squared_speed < m.contents_stiffness * m.length**2
    return OK if is_held else CONTENTS_TOO_SOFT


@kernel
def _check_targets(m: CanisterDrop) -> int:
    if m.bar_diameter > 0.0:
        m.limit = 0.25 * np.pi * m.bar_diameter**2 * m.bar_flow_stress
        if m.bar_diameter > max(m.length, 2.0 * m.radius):
            return BAR_TOO_WIDE
        if m.limit < (m.mass + m.contents_mass) * m.gravity:
            return BAR_TOO_WEAK
    if m.ground_yield_force > 0.0 and m.ground_hardening >= m.ground_stiffness:
        return GROUND_INCOMPLETE
    if m.ground_hardening > 0.0 and m.ground_yield_force == 0.0:
        return GROUND_INCOMPLETE
    if m.ground_stiffness > 0.0 and m.rigid_contact:
        return RIGID_ON_SOFT_GROUND
    return LEDGE_NEEDS_HEIGHT if m.ledge_overhang != 0.0 and m.ledge_height == 0.0 else OK


@canister_drop.initialize
def initialize(m: CanisterDrop) -> int:
    if m.equilibrium and m.sling_stiffness == 0.0 and m.drop_height > 0.0:
        return FALLS
    describe_canister(m)
    describe_contacts(m)
    describe_targets(m)
    if not place_body(m):
        return PERCHED if m.drop.canister.has_obstacles else ROLLS
    m.drop.problems[1] = m.drop.problems[0]
    m.contact_force = m.drop.bodies[0].ground_force
    prepare_loads(m.drop.canister, m.inertia_transverse > 0.0, m.loads)
    hold_loads(m.drop.canister, m.drop.bodies[0], m.drop.problems[0], m.loads)
    _hold_peaks(m)
    return OK


@canister_drop.step
def step(m: CanisterDrop, h: float) -> int:
    drop, body = m.drop, m.drop.bodies[0]
    if body.attached:
        for i in range(3):
            has_slope = m.hook_position_has_slope[i]
            body.hook_velocity[i] = m.hook_position_slope[i] if has_slope else m.hook_velocity[i]
            body.hook[i] = m.hook_position[i] - drop.lag * body.hook_velocity[i]
        if m.release:
            release(drop)
        refresh(drop.canister, body, drop.problems[0])
    m.history.is_on = m.history_row > 0
    outcome = advance(drop, h, m.step_cap, m.impacts[:, :], m.loads, m.history, m.rows[:, :])
    m.capped_steps += outcome == motion.CAPPED
    # A sample would miss an impact that is shorter than the step. The mean keeps its impulse.
    shown = drop.problems[drop.shown_problem]
    impulse = total_impulse(drop.canister, shown)
    m.contact_force, m.impulse = max(impulse - m.impulse, 0.0) / h, impulse
    _hold_peaks(m)
    return OK if outcome in (motion.DONE, motion.CAPPED) else _failure(m, outcome, h)


@kernel
def _failure(m: CanisterDrop, outcome: int, h: float) -> int:
    problem = m.drop.problems[0]
    if outcome == motion.USED_UP:
        contact = problem.contacts[used_up(problem)]
        end = contact.law - LEDGE_LAW if contact.law >= LEDGE_LAW else contact.law
        if problem.contacts[end].crushes:
            m.limit = contact.deepest
            return NOSE_LOCKED_UP if end == NOSE else TAIL_LOCKED_UP
        m.limit = problem.laws[end].capacity
        return NOSE_USED_UP if end == NOSE else TAIL_USED_UP
    if outcome == motion.TOO_STIFF:
        law = problem.laws[problem.contacts[problem.status.too_stiff].law]
        footprint = problem.contacts[problem.status.too_stiff].footprint
        m.limit = footprint.full_stiffness or max(law.stiffness, law.unloading_stiffness)
        if FIRST_WALL <= problem.status.too_stiff < FIRST_LEDGE:
            return CONTENTS_TOO_STIFF if problem.status.too_stiff < FIRST_BAR else BAR_TOO_STRONG
        return SLING_TOO_STIFF if problem.status.too_stiff == SLING else GROUND_TOO_STIFF
    m.limit = h
    if outcome == motion.SANK and m.ground_peak_depth > 0.5 * m.drop.canister.extent:
        return GROUND_TOO_SOFT
    return SANK if outcome == motion.SANK else ENDLESS


@kernel
def _hold_peaks(m: CanisterDrop) -> None:
    """The state at a communication point can lie above the integrated ones on either side."""
    shown = m.drop.shown_problem
    body, contacts = m.drop.bodies[shown], m.drop.problems[shown].contacts
    m.peak_force = max(m.peak_force, body.peak_force)
    m.peak_acceleration = max(m.peak_acceleration, body.peak_acceleration)
    m.peak_sling_force = max(m.peak_sling_force, body.peak_sling_force)
    m.nose_peak_force = max(m.nose_peak_force, body.ends[NOSE].peak_force)
    m.tail_peak_force = max(m.tail_peak_force, body.ends[TAIL].peak_force)
    m.nose_peak_crush = max(m.nose_peak_crush, contacts[NOSE].deepest)
    m.tail_peak_crush = max(m.tail_peak_crush, contacts[TAIL].deepest)
    m.nose_limiter_strain = max(m.nose_limiter_strain, contacts[NOSE].footprint.peak_strain)
    m.tail_limiter_strain = max(m.tail_limiter_strain, contacts[TAIL].footprint.peak_strain)
    if not m.drop.canister.is_bare or m.ground_stiffness > 0.0:
        hold_target_peaks(m, body)


@canister_drop.outputs
def outputs(m: CanisterDrop) -> int:
    show(m.drop)
    canister, body, problem = (
        m.drop.canister,
        m.drop.bodies[1],
        m.drop.problems[m.drop.shown_problem],
    )
    publish_loads(m)
    publish_history(m)
    m.at_rest = hangs_still(canister, body, m.angular_acceleration)
    m.nose_impact_speed = body.ends[NOSE].impact_speed
    m.tail_impact_speed = body.ends[TAIL].impact_speed
    m.impact_count, m.finished = problem.status.impact_count, m.drop.progress.finished
    m.nose_limiter_energy = problem.contacts[NOSE].footprint.absorbed
    m.tail_limiter_energy = problem.contacts[TAIL].footprint.absorbed
    sling = problem.contacts[SLING]
    m.attached, m.roll_angle = body.attached, body.roll
    store(m.sling_force, scale(0.0 - sling.forces[NORMAL], load(sling.directions[NORMAL])))
    store(m.position, load(body.position))
    store(m.velocity, load(body.velocity))
    store(m.axis, load(body.axis))
    store(m.angular_velocity, load(body.velocity, 3))
    m.clearance = clearance(canister, body)
    m.kinetic_energy = kinetic_energy(canister, body)
    m.potential_energy = m.mass * m.gravity * body.position[2]
    m.stored_energy, m.dissipated_energy, m.carrier_work = 0.0, 0.0, body.carrier_work
    for i in range(contacts_in_use(canister)):
        m.stored_energy += problem.contacts[i].stored
        m.dissipated_energy += problem.contacts[i].loss
    show_targets(m, body, problem)
    return OK
