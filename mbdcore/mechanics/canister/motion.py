"""The canister from one communication point to the next."""

from mbdcore.kernel.jit import Floats, kernel
from mbdcore.mechanics.canister.body import drift
from mbdcore.mechanics.canister.contacts import contacts_in_use, find_sling, measure_motion
from mbdcore.mechanics.canister.data import (
    FIRST_WALL,
    FREEDOMS,
    SLING,
    Body,
    Canister,
    Contacts,
    Drop,
)
from mbdcore.mechanics.canister.history import History, keep_row, stage_row
from mbdcore.mechanics.canister.loads import Loads, hold_loads, lies_between
from mbdcore.mechanics.canister.progress import begin_fall, update_progress
from mbdcore.mechanics.canister.rest import stay, watch_rest
from mbdcore.mechanics.canister.steps import plan_step, take_step
from mbdcore.mechanics.contact.constraints import row_speeds
from mbdcore.mechanics.contact.data import AXES, NORMAL
from mbdcore.mechanics.contact.driver import finish_step, follow_approaches, used_up
from mbdcore.mechanics.contact.impact_log import follow_impacts
from mbdcore.numerics.step_budget import MOST_DEBT, repaid

DONE, CAPPED, USED_UP, SANK, TOO_STIFF, ENDLESS = range(6)
"""How `advance` ends."""


@kernel
def refresh(canister: Canister, body: Body, problem: Contacts) -> None:
    """Bring the sling up to date after the hook was placed, or has let go."""
    sling = problem.contacts[SLING]
    stored = sling.stored
    find_sling(canister, body, problem)
    if body.attached:
        body.carrier_work += sling.stored - stored
    else:  # the energy in a released sling counts as dissipated
        sling.loss += stored
    if sling.touching:
        sling.approach = -row_speeds(problem, sling.slot, body.velocity[: canister.freedoms])[0]
        sling.forces[NORMAL] = max(sling.elastic + canister.sling_damping * sling.approach, 0.0)


@kernel
def release(drop: Drop) -> None:
    """Let go of the sling, for good."""
    drop.bodies[0].attached = False
    begin_fall(drop.bodies[0], drop.problems[0], drop.progress)


@kernel
def advance(
    drop: Drop,
    h: float,
    most_steps: int,
    table: Floats,
    loads: Loads,
    history: History,
    rows: Floats,
) -> int:
    """Move on to the communication point after h, logging impacts in `table` and `rows`.

    On the sling, steps end on that point, where the hook's motion may change. A free body keeps to
    its own steps, and a copy of it takes the last part, so its motion does not depend on h.

    Longer steps would make a contact unstable. So when `most_steps` (if not 0) run out, the body
    falls behind by `drop.lag`, and catches up later.
    """
    canister, body, problem = drop.canister, drop.bodies[0], drop.problems[0]
    drop.lag += h
    if body.attached or drop.next_step == 0.0:
        _plan(drop, table, history, rows)
    drop.step_debt = repaid(drop.step_debt, h)
    steps, outcome = 0, _failure(drop)
    while outcome == DONE and (drop.lag > 0.0 if body.attached else drop.next_step <= drop.lag):
        if drop.rest.is_reached:
            break
        if steps == most_steps > 0:
            outcome = CAPPED
            break
        step = drop.next_step
        if body.attached and not 2.0 * step <= drop.lag:  # avoid a tiny last step
            step = 0.5 * drop.lag if step < drop.lag else drop.lag
        take_step(canister, body, problem, step)
        if not lies_between(problem, loads):
            hold_loads(canister, body, problem, loads)
        drop.lag, drop.step_debt, steps = drop.lag - step, drop.step_debt + 1.0, steps + 1
        drop.since_plan += step
        if problem.repeats:
            _repeat(drop, table, history, rows)
            continue
        measure_motion(canister, body, problem)
        finish_step(problem, drop.since_plan)
        drop.since_plan = 0.0
        if drop.lag > 0.0 or not body.attached:
            _plan(drop, table, history, rows)
        update_progress(canister, body, problem, drop.progress)
        watch_rest(canister, body, problem, drop.rest)
        outcome = _failure(drop)
    if drop.rest.is_reached:
        stay(body, problem, drop.lag)
        drop.lag = 0.0
        update_progress(canister, body, problem, drop.progress)
    _preview(drop, drop.lag if outcome == DONE else 0.0)
    if drop.shown_problem:
        hold_loads(canister, drop.bodies[1], drop.problems[1], loads)
    if body.attached:
        drop.next_step = 0.0
    return outcome


@kernel
def _plan(drop: Drop, table: Floats, history: History, rows: Floats) -> None:
    canister, body, problem = drop.canister, drop.bodies[0], drop.problems[0]
    if history.is_on:
        stage_row(canister, body, problem, history, rows)
    drop.next_step = plan_step(canister, body, problem, table, drop.next_step)
    if history.is_on:
        keep_row(problem, history, rows)


@kernel
def _repeat(drop: Drop, table: Floats, history: History, rows: Floats) -> None:
    """Keep the plan for one more step."""
    body, problem = drop.bodies[0], drop.problems[0]
    problem.repeats -= 1
    follow_approaches(problem)
    follow_impacts(problem, body.time, body.acceleration, table)
    if history.is_on:
        stage_row(drop.canister, body, problem, history, rows)
        keep_row(problem, history, rows)


@kernel
def _failure(drop: Drop) -> int:
    problem = drop.problems[0]
    if used_up(problem) >= 0:
        return USED_UP
    for end in range(2):
        crater = drop.bodies[0].surroundings.craters[end]
        if not problem.contacts[end].depth + crater.depth <= drop.canister.extent:
            return SANK
    if problem.status.too_stiff >= 0:
        return TOO_STIFF
    return ENDLESS if drop.step_debt > MOST_DEBT else DONE


@kernel
def show(drop: Drop) -> None:
    """Bring `bodies[1]` to the communication point, where `advance` has not had to."""
    if not drop.shown_problem:
        drop.bodies[1] = drop.bodies[0]
        if drop.flight > 0.0:
            drift(drop.canister, drop.bodies[1], drop.flight)


@kernel
def _preview(drop: Drop, ahead: float) -> None:
    """In contact, work out the state this far ahead of the integrated one."""
    drop.shown_problem, drop.flight = 0, 0.0
    if drop.problems[0].status.row_count == 0:
        drop.flight = ahead
    elif ahead > 1e-5 * drop.next_step:  # a tinier step would turn rounding into forces
        drop.bodies[1] = drop.bodies[0]
        _copy_contacts(drop.canister, drop.problems[0], drop.problems[1])
        take_step(drop.canister, drop.bodies[1], drop.problems[1], ahead)
        drop.shown_problem = 1


@kernel
def _copy_contacts(canister: Canister, source: Contacts, target: Contacts) -> None:
    """Copy what a step can change."""
    target.status, target.is_preview = source.status, True
    target.repeats, target.is_anticipated = source.repeats, source.is_anticipated
    for i in range(contacts_in_use(canister)):
        target.contacts[i] = source.contacts[i]
    for i in range(FIRST_WALL, len(source.contacts) - source.status.idle):
        target.contacts[i] = source.contacts[i]
    for slot in range(source.status.row_count):
        target.rows[slot] = source.rows[slot]
        for axis in range(AXES):
            for i in range(FREEDOMS if source.rows[slot].used[axis] else 0):
                target.jacobian[slot, axis, i] = source.jacobian[slot, axis, i]
                target.response[slot, axis, i] = source.response[slot, axis, i]
