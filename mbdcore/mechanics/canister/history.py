"""The state and the forces at each internal step of each impact.

Contacts whose impacts overlap in time share one impact. Its first row is the state just before it.
Vectors are in the world's axes, and accelerations exclude gravity.
"""

from mbdcore.kernel.hints import out_of_line
from mbdcore.kernel.jit import Floats, kernel
from mbdcore.kernel.records import Struct
from mbdcore.mechanics.canister.body import angular_momentum, turn_by
from mbdcore.mechanics.canister.data import (
    CONTENTS_ANGULAR,
    CONTENTS_LINEAR,
    NOSE,
    SLING,
    TAIL,
    Body,
    Canister,
    Contacts,
)
from mbdcore.mechanics.canister.loads import contact_wrench
from mbdcore.mechanics.contact.data import NORMAL
from mbdcore.numerics.vectors import ZERO, Vector, add, add_scaled, cross, load, scale, store, sub

IMPACT, TIME, IMPACT_TIME, NOSE_CRUSH, TAIL_CRUSH = range(5)
(
    POSITION,
    AXIS,
    VELOCITY,
    ANGULAR_VELOCITY,
    ACCELERATION,
    ANGULAR_ACCELERATION,
    NOSE_ACCELERATION,
    TAIL_ACCELERATION,
    CONTENTS_POSITION,
    CONTENTS_AXIS,
    CONTENTS_VELOCITY,
    CONTENTS_ANGULAR_VELOCITY,
    FIRST_SOURCE,
) = range(5, 44, 3)
SOURCES = ("nose", "tail", "contents", "bar", "ledge", "sling")
"""Of forces, in the order of the impact log's labels."""
FORCE, POINT, TORQUE, SOURCE_COLUMNS = range(0, 12, 3)
_SOURCE_COUNT = len(SOURCES)
COLUMNS = FIRST_SOURCE + _SOURCE_COUNT * SOURCE_COLUMNS
ROWS = 45_000
"""Enough for the allocator to map them afresh, so that a history that is off costs nothing."""


class History(Struct):
    is_on: bool
    is_open: bool  # an impact is going on
    is_cut: bool
    count: int  # of the rows in use
    impact: int
    began: float
    logged: int  # impacts in the impact log


@kernel
def stage_row(
    canister: Canister, body: Body, problem: Contacts, history: History, rows: Floats
) -> None:
    """Write the present into the first free row, before a collision can change it."""
    out_of_line()
    if history.count == len(rows):
        return
    row, state = rows[history.count], body.surroundings
    row[TIME] = body.time
    row[NOSE_CRUSH], row[TAIL_CRUSH] = (
        problem.contacts[NOSE].deepest,
        problem.contacts[TAIL].deepest,
    )
    store(row, load(body.position), POSITION)
    store(row, load(body.axis), AXIS)
    store(row, load(body.velocity), VELOCITY)
    store(row, load(body.velocity, 3), ANGULAR_VELOCITY)
    store(row, load(state.contents_position), CONTENTS_POSITION)
    store(row, load(state.contents_axis), CONTENTS_AXIS)
    store(row, load(body.velocity, CONTENTS_LINEAR), CONTENTS_VELOCITY)
    store(row, load(body.velocity, CONTENTS_ANGULAR), CONTENTS_ANGULAR_VELOCITY)
    total = total_torque = ZERO
    for source in range(_SOURCE_COUNT):
        force = torque = moment = ZERO
        weight, first = 0.0, FIRST_SOURCE + source * SOURCE_COLUMNS
        for slot in range(problem.status.row_count):
            index = problem.rows[slot].contact
            contact = problem.contacts[index]
            if source == (_SOURCE_COUNT - 1 if index == SLING else contact.label - 1):
                wrench = contact_wrench(contact, body)
                force, torque = add(force, wrench[0]), add(torque, wrench[1])
                moment = add_scaled(moment, contact.forces[NORMAL], load(contact.point))
                weight += contact.forces[NORMAL]
        point = scale(1.0 / weight, moment) if weight > 0.0 else load(body.position)
        store(row, force, first + FORCE)
        store(row, point if weight > 0.0 else ZERO, first + POINT)
        store(row, sub(torque, cross(sub(point, load(body.position)), force)), first + TORQUE)
        total, total_torque = add(total, force), add(total_torque, torque)
    centre = scale(1.0 / canister.mass, total)
    rate, swing = _turning_rates(canister, body, total_torque)
    store(row, centre, ACCELERATION)
    store(row, rate, ANGULAR_ACCELERATION)
    store(row, add_scaled(centre, canister.ends[NOSE], swing), NOSE_ACCELERATION)
    store(row, add_scaled(centre, canister.ends[TAIL], swing), TAIL_ACCELERATION)


@kernel
def _turning_rates(canister: Canister, body: Body, torque: Vector) -> tuple[Vector, Vector]:
    """The angular acceleration, and the second derivative of the axis, in the world's axes."""
    axis, spin = load(body.axis), load(body.velocity, 3)
    rate = turn_by(canister, body, sub(torque, cross(spin, angular_momentum(canister, body))))
    return rate, add(cross(rate, axis), cross(spin, cross(spin, axis)))


@kernel
def keep_row(problem: Contacts, history: History, rows: Floats) -> None:
    """Keep the staged row if it belongs to an impact, once the impact log is up to date."""
    was_open, is_new = history.is_open, problem.status.impact_count > history.logged
    history.is_open, history.logged = False, problem.status.impact_count
    for i in range(len(problem.contacts) - problem.status.idle):
        history.is_open |= problem.contacts[i].in_impact
    if not (was_open or history.is_open or is_new):
        return
    if history.count == len(rows):
        history.is_cut = True
        return
    row = rows[history.count]
    if not was_open:
        history.impact, history.began = history.impact + 1, row[TIME]
    elif row[TIME] == rows[history.count - 1, TIME]:  # planned twice
        return
    row[IMPACT], row[IMPACT_TIME] = history.impact, row[TIME] - history.began
    history.count += 1
