"""The impulses at a set of contacts over a short time, with Coulomb friction that truly sticks.

Each contact has four rows: normal (positive when separating), two tangents, and twist about the
normal times a friction radius. `jacobian` maps the system's velocity to those rows, and `response`
is the change in velocity for a unit impulse on a row, so any system of bodies can be served.
Contacts are solved in turn (Gauss-Seidel), each with its exact maximum-dissipation friction.
"""

import math

import numpy as np

from mbdcore.jit import Floats, Record, kernel
from mbdcore.mechanics.vectors import (
    ZERO,
    Vector,
    add_scaled,
    dot,
    load,
    norm,
    scale,
    solve,
    store,
    sub,
)
from mbdcore.records import record

CONTACT = record(
    # A rigid contact gets the least impulse that keeps its normal speed at or above `target`.
    # Any other gets max(0, preload - damping × normal speed).
    "friction target preload damping loss share",
    rigid=np.bool_,
    slides=np.bool_,  # its friction impulse is already applied and is not solved for
    bias=4,  # the rows' speeds when the system is at rest
    impulse=4,
    speed_before=4,
    mobility=(4, 4),  # of the rows with respect to each other; the friction block is [1:, 1:]
)
_PLAIN_SWEEPS, _MOST_SWEEPS = 12, 200


def contact_problem(contacts: int, freedoms: int) -> np.dtype[np.void]:
    return record(
        count="i8",
        active=("i8", contacts),
        contacts=(CONTACT, contacts),
        jacobian=(contacts, 4, freedoms),
        response=(contacts, 4, freedoms),
        saved_velocity=freedoms,
        saved_impulses=(contacts, 4),
    )


@kernel
def activate(problem: Record, index: int) -> None:
    """Take a contact into the problem, once its rows are written."""
    problem.active[problem.count] = index
    problem.count += 1
    contact, rows, responses = (
        problem.contacts[index],
        problem.jacobian[index],
        problem.response[index],
    )
    contact.mobility[0, 0] = _inner(rows[0], responses[0])
    if contact.friction > 0.0:
        for a in range(1, 4):
            for b in range(1, a + 1):
                contact.mobility[a, b] = contact.mobility[b, a] = _inner(rows[a], responses[b])
        # A row that nothing can move, such as twist at a point, must not make the block singular.
        floor = 1e-12 * (contact.mobility[0, 0] + contact.mobility[1, 1] + contact.mobility[2, 2])
        for a in range(1, 4):
            contact.mobility[a, a] += floor


@kernel
def _inner(a: Floats, b: Floats) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@kernel
def row_speed(problem: Record, index: int, row: int, velocity: Floats) -> float:
    return float(problem.contacts[index].bias[row] + _inner(problem.jacobian[index, row], velocity))


@kernel
def slip(problem: Record, index: int, velocity: Floats) -> Vector:
    return (
        row_speed(problem, index, 1, velocity),
        row_speed(problem, index, 2, velocity),
        row_speed(problem, index, 3, velocity),
    )


@kernel
def push(problem: Record, index: int, row: int, impulse: float, velocity: Floats) -> None:
    problem.contacts[index].impulse[row] += impulse
    for i in range(len(velocity)):
        velocity[i] += impulse * problem.response[index, row, i]


@kernel
def begin_impulses(problem: Record, velocity: Floats) -> None:
    """Clear the impulses, and note the speeds from which their work is counted."""
    for slot in range(problem.count):
        index = problem.active[slot]
        contact = problem.contacts[index]
        contact.slides = False
        contact.speed_before[0] = row_speed(problem, index, 0, velocity)
        rubbing = slip(problem, index, velocity) if contact.friction > 0.0 else ZERO
        store(contact.speed_before, rubbing, 1)
        for row in range(4):
            contact.impulse[row] = 0.0


@kernel
def solve_impulses(problem: Record, velocity: Floats) -> None:
    """Add to the impulses, and change the velocity with them, until every contact's law holds."""
    for sweep in range(_MOST_SWEEPS):
        change = size = 0.0
        coupled = problem.count > 1
        for slot in range(problem.count):
            index = problem.active[slot]
            contact = problem.contacts[index]
            normal = _normal_impulse(contact, row_speed(problem, index, 0, velocity))
            change += abs(normal - contact.impulse[0])
            if sweep >= _PLAIN_SWEEPS:  # strong friction can make the sweeps swing to and fro
                normal = 0.5 * (normal + contact.impulse[0])
            size += normal
            push(problem, index, 0, normal - contact.impulse[0], velocity)
            if contact.friction > 0.0 and not contact.slides:
                coupled |= contact.rigid or contact.damping > 0.0
                wanted = _friction_impulse(contact, slip(problem, index, velocity), normal)
                correction = sub(wanted, load(contact.impulse, 1))
                for row in range(3):
                    change += abs(correction[row])
                    push(problem, index, row + 1, correction[row], velocity)
        if change <= 1e-9 * size or not coupled:
            return


@kernel
def _normal_impulse(contact: Record, speed: float) -> float:
    mobility = contact.mobility[0, 0]
    unloaded = speed - mobility * contact.impulse[0]
    if contact.rigid:
        return max(float((contact.target - unloaded) / mobility), 0.0)
    damped = (contact.preload - contact.damping * unloaded) / (1.0 + contact.damping * mobility)
    return max(float(damped), 0.0)


@kernel
def _friction_impulse(contact: Record, speed: Vector, normal: float) -> Vector:
    """The impulse p within the friction limit that leaves the least energy of slip.

    Sticking solves W p = -u. Sliding solves (W + s I) p = -u for the s > 0 that puts p on the
    limit, by Newton's method on 1/|p|, which is concave and so converges from s = 0.
    """
    limit = contact.friction * normal
    if limit == 0.0:
        return ZERO
    w = contact.mobility
    w0, w1, w2 = load(w[1], 1), load(w[2], 1), load(w[3], 1)
    applied = load(contact.impulse, 1)
    wanted = sub((dot(w0, applied), dot(w1, applied), dot(w2, applied)), speed)
    shift = max(norm(wanted) / limit - (w0[0] + w1[1] + w2[2]), 0.0)
    impulse, length = ZERO, 0.0
    for _ in range(20):
        r0 = add_scaled(w0, shift, (1.0, 0.0, 0.0))
        r1 = add_scaled(w1, shift, (0.0, 1.0, 0.0))
        r2 = add_scaled(w2, shift, (0.0, 0.0, 1.0))
        impulse = solve(r0, r1, r2, wanted)
        length = norm(impulse)
        if length <= limit * (1.0 + 1e-10) or not math.isfinite(length):
            break
        shift += (length / limit - 1.0) * length * length / dot(impulse, solve(r0, r1, r2, impulse))
    if not math.isfinite(length):  # a limit so small that the determinant overflows
        return ZERO
    return scale(limit / length, impulse) if length > limit else impulse


@kernel
def impulse_work(problem: Record, index: int, velocity: Floats) -> tuple[float, float]:
    """A contact's mean normal speed since `begin_impulses`, and the work of its friction."""
    contact = problem.contacts[index]
    mean_speed = 0.5 * (contact.speed_before[0] + row_speed(problem, index, 0, velocity))
    if contact.friction == 0.0:
        return mean_speed, 0.0
    slips = add_scaled(load(contact.speed_before, 1), 1.0, slip(problem, index, velocity))
    return mean_speed, 0.5 * dot(load(contact.impulse, 1), slips)
