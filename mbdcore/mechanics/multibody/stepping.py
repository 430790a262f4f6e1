"""A mechanism over time. A step is a drift with error control, between any contact kicks."""

import math

from mbdcore.kernel.jit import kernel
from mbdcore.mechanics.contact import driver
from mbdcore.mechanics.contact.data import COMPLIANT, RIGID, TOUCH
from mbdcore.mechanics.contact.impact_log import follow_impacts
from mbdcore.mechanics.contact.step_size import step_limits
from mbdcore.mechanics.multibody import contacts, locking, structural
from mbdcore.mechanics.multibody.assembly import assemble
from mbdcore.mechanics.multibody.buckling import blame_buckling, check_buckling
from mbdcore.mechanics.multibody.collision_geometry import measure_accelerations, measure_contacts
from mbdcore.mechanics.multibody.creep import note_creep
from mbdcore.mechanics.multibody.data import Data
from mbdcore.mechanics.multibody.dynamics import refresh, refresh_speeds
from mbdcore.mechanics.multibody.elements.contact import average_forces
from mbdcore.mechanics.multibody.elements.registry import (
    place_elements,
    plan_elements,
    start_elements,
)
from mbdcore.mechanics.multibody.equilibrium import find_equilibrium
from mbdcore.mechanics.multibody.event_location import cut_at_event, time_of_event
from mbdcore.mechanics.multibody.imex import imex_method, imex_step, ledger_error
from mbdcore.mechanics.multibody.kinematics import speed_part
from mbdcore.mechanics.multibody.model import OK, STOP, WORLD, Model
from mbdcore.mechanics.multibody.outputs import hold_peaks, take_inputs
from mbdcore.mechanics.multibody.progress import (
    SHORTEST_STEP,
    WINDOW,
    blame,
    blame_inertia,
    judge_progress,
)
from mbdcore.mechanics.multibody.ripple import note_kick
from mbdcore.mechanics.multibody.rosenbrock import implicit_step, keep_trend
from mbdcore.mechanics.multibody.runge_kutta import error_norm, explicit_step
from mbdcore.mechanics.multibody.stiffness import (
    EXPLICIT,
    IMEX,
    ROSENBROCK,
    STRUCTURAL,
    choose_method,
)
from mbdcore.numerics.linear import copy
from mbdcore.numerics.step_control import even_step, next_step, steady_step, step_factor
from mbdcore.numerics.tableaux import KUTTA_38, KUTTA_38_DENSE, ROS34PW2

_EARLY = 0.01
"""An event within this share of a step shortens the next one."""


@kernel
def start(m: Model, d: Data) -> int:
    """Make the initial state in a `Data` of zeros, from the parameters and the inputs."""
    d.next_step = d.event_step = math.inf
    for axis in range(3):
        d.frames[WORLD].rotation[axis, axis] = 1.0
    status = start_elements(m, d)
    status = assemble(m, d) if status == OK else status
    status = place_elements(m, d) if status == OK else status
    status = refresh(m, d, 0.0) if status == OK else status
    if status == OK and m.settings.equilibrium:
        status = find_equilibrium(m, d)
        status = status if status == OK else blame_buckling(m, d, status)
    status = _start_contacts(m, d) if status == OK and len(m.geometries) else status
    status = hold_peaks(m, d) if status == OK else status
    status = check_buckling(m, d, 0.0, math.inf) if status == OK else status
    average_forces(d, 0.0)
    return status


@kernel
def _start_contacts(m: Model, d: Data) -> int:
    measure_contacts(m, d)
    d.has_only_stops = True
    for i in range(len(m.geometries)):
        contact = d.contact.contacts[i]
        d.has_only_stops &= m.geometries[i].kind >= STOP and contact.kind != COMPLIANT
        if contact.kind == RIGID and contact.exists and contact.gap < -50 * TOUCH * contact.extent:
            return m.surfaces[contact.law].starts_inside
    locking.mark_rest(m, d, False)
    status = contacts.find_contacts(m, d)
    status = contacts.choose_scheme(m, d) if status == OK else status
    if status == OK and d.kicking:
        contacts.find_resting_forces(m, d)
    elif status == OK:
        locking.choose_locks(m, d)
    return status


@kernel
def advance(m: Model, d: Data, duration: float, most_steps: int) -> int:
    """Take a communication step. If `most_steps` > 0 run out, `d.lag` is left for the next one."""
    d.duration = duration
    status = plan_elements(m, d)
    take_inputs(m, d)
    # A structure's loads take time to answer new inputs, so its next step will see their peaks.
    if status == OK and d.peaks_are_stale and not m.vibrates:
        status = hold_peaks(m, d)
    t, steps = -d.lag, 0
    while status == OK and t < duration and not 0 < most_steps <= steps:
        left, steps = duration - t, steps + 1
        status, longest = _prepare_contacts(m, d, t) if len(m.geometries) else (OK, math.inf)
        if status != OK:
            return status
        h = min(even_step(left, min(d.next_step, longest)), d.event_step)
        status, h = _try_step(m, d, t, h, choose_method(m, d, h, even_step(left, d.next_step)))
        if h > 0.0:
            t, d.window_time = duration if h == left else t + h, d.window_time + h
            status = _finish_step(m, d, t, h)
            status = check_buckling(m, d, t, h) if status == OK else status
        d.window_steps += 1
        if status == OK and d.window_steps == WINDOW:
            status = judge_progress(m, d, duration, steps)
    d.lag = duration - t
    average_forces(d, duration)
    return status


@kernel
def _prepare_contacts(m: Model, d: Data, t: float) -> tuple[int, float]:
    """Resolve impacts and choose the locks. Gives a status, and the longest step to follow."""
    if locking.settle_overruns(m, d, t):
        measure_contacts(m, d)
    status = contacts.choose_scheme(m, d)
    status = contacts.resolve_impacts(m, d, t) if status == OK else status
    if status != OK:
        return status, 0.0
    if not d.kicking and locking.settle_joints(m, d, t):
        measure_contacts(m, d)
    if d.has_only_stops and d.has_dense_output:  # the step finds them itself
        return OK, math.inf
    has_surfaces = False
    for contact in d.contact.contacts:
        has_surfaces |= bool(contact.exists)
    if not has_surfaces:  # there are only brakes, or the stops of driven joints
        return OK, math.inf
    measure_accelerations(m, d)
    follow_impacts(d.contact, d.time + t, 0.0, d.impacts)
    to_touch, for_kicks = step_limits(d.contact)
    if d.kicking and d.contact.status.too_stiff >= 0:
        status = m.surfaces[d.contact.contacts[d.contact.status.too_stiff].law].too_fast
    return status, min(to_touch, for_kicks) if d.kicking else to_touch


@kernel
def _drift(m: Model, d: Data, t: float, h: float, method: int) -> tuple[int, float, int]:
    """Gives a status, the error per tolerance, and its order. Sets `d.least_accurate`."""
    if method == STRUCTURAL:
        status, order = structural.structural_step(m, d, t, h), structural.ERROR_ORDER
        error, worst = structural.structural_error(m, d, h) if status == OK else (math.inf, status)
    else:
        if d.kicking:
            note_kick(d)
            d.ripple = 1.0
            refresh_speeds(m, d, t)
        if method == EXPLICIT:
            status, order = explicit_step(m, d, t, h), KUTTA_38.error_order
        elif method == IMEX:
            status, order = imex_step(m, d, t, h), imex_method(m).error_order
        else:
            status, order = implicit_step(m, d, t, h), ROS34PW2.error_order
        d.ripple = 0.0
        error, index = error_norm(m, d)
        if method == IMEX:
            error = max(error, ledger_error(m, d))
        worst = m.states[index].too_fast
    d.least_accurate = worst
    return status, error if status == OK else math.inf, order


@kernel
def _try_step(m: Model, d: Data, t: float, h: float, method: int) -> tuple[int, float]:
    """The opening kick and the drift. Gives a status, and the time that is kept of h, if any."""
    copy(d.state, d.kept_state)
    if d.kicking:
        contacts.kick(m, d, 0.5 * h, False)
    status, error, order = _drift(m, d, t, h, method)
    kept, d.event_step = h, math.inf
    d.has_dense_output = method <= IMEX and len(m.geometries) > 0 and not d.kicking
    if d.has_dense_output and error <= 1.0:
        dense = imex_method(m).dense if method == IMEX else KUTTA_38_DENSE
        status, kept = cut_at_event(m, d, t, h, dense)
        error = error if status == OK else math.inf
    measure_contacts(m, d)
    if not error <= 1.0 or driver.has_sunk(d.contact):
        d.next_step = h * min(step_factor(error, order), 0.5)
        if method == STRUCTURAL:
            structural.reject_structural(d, error)
        if d.next_step < SHORTEST_STEP:
            return (blame(m, d, h) if status == OK else blame_inertia(m, d, t, status)), 0.0
    else:
        if len(m.geometries):
            d.event_step = time_of_event(m, d, kept, bool(d.has_dense_output))
        if d.event_step == math.inf:
            if method == STRUCTURAL:
                structural.keep_structural(m, d, h, error)
            elif d.kicking:  # kicks whose spacing follows a vibration would pump it up
                proposed = next_step(h, d.next_step, error, order)
                d.next_step = steady_step(d.steady, h, d.next_step, proposed)
            else:
                d.next_step = next_step(h, d.next_step, error, order)
            # An interpolant skips fast decays, and may show the same false event again and again.
            if kept < _EARLY * h:
                d.next_step = min(d.next_step, 0.25 * h)
            if method == ROSENBROCK:
                keep_trend(d, h)
            if d.kicking:
                note_creep(d, h, method == EXPLICIT)
            return OK, kept
    copy(d.kept_state, d.state)
    status = refresh(m, d, t)
    measure_contacts(m, d)
    return status, 0.0


@kernel
def _finish_step(m: Model, d: Data, t: float, h: float) -> int:
    """The closing kick, and the records of a step that ends at the time t."""
    if not len(m.geometries):
        return hold_peaks(m, d)
    if d.kicking:
        driver.commit_kick(d.contact, speed_part(d, d.start_state), 0.5 * h)
        status = contacts.find_contacts(m, d)
        if status != OK:
            return status
        contacts.kick(m, d, 0.5 * h, True)
        driver.commit_kick(d.contact, speed_part(d, d.state), 0.5 * h)
        contacts.note_sticking(m, d)
        status = refresh_speeds(m, d, t)
        measure_contacts(m, d)
        driver.finish_step(d.contact, h)
    else:
        locking.load_stops(m, d, h)
        locking.mark_rest(m, d, True)
        if not (d.has_only_stops and d.has_dense_output):
            driver.finish_step(d.contact, h)
        status = contacts.find_contacts(m, d)
    return hold_peaks(m, d) if status == OK else status
