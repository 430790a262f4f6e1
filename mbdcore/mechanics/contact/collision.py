"""Rigid impact: the jump in velocity when contacts collide, with restitution and friction.

The normal impulse is the independent variable (Darboux and Keller), so slip may stop or turn
during the impact. Restitution is Stronge's: each contact returns e² of its work of compression. An
impact therefore never gains energy, as it can with Newton's ratio of speeds. Contacts that collide
together share the impulse as they would in a perfectly plastic impact.
"""

import math

from mbdcore.kernel.jit import Floats, kernel
from mbdcore.mechanics.contact.constraints import begin_impulses, impulse_work, row_speed
from mbdcore.mechanics.contact.data import NORMAL, RIGID, ROCKING, Problem
from mbdcore.mechanics.contact.gauss_seidel import solve_impulses
from mbdcore.numerics.linear import copy, inner

_INCREMENTS = 128
_MOST_INCREMENTS = 40 * _INCREMENTS


@kernel
def mark_island(problem: Problem, first: int) -> None:
    """Mark as colliding the rigid rows that an impulse on the row `first` can reach.

    Finite forces take no part in an impact.
    """
    rows, count, grown = problem.rows, problem.status.row_count, True
    for slot in range(count):
        rows[slot].colliding = slot == first
    while grown:
        grown = False
        for slot in range(count):
            is_rigid = rows[slot].movable and problem.contacts[rows[slot].contact].kind == RIGID
            for other in range(count if is_rigid else 0):
                joins = rows[other].colliding and not rows[slot].colliding
                if joins and _are_coupled(problem, slot, other):
                    rows[slot].colliding = grown = True


@kernel
def _are_coupled(problem: Problem, slot: int, other: int) -> bool:
    for a in range(ROCKING):
        for b in range(ROCKING if problem.rows[slot].used[a] else 0):
            is_used = problem.rows[other].used[b]
            if is_used and inner(problem.jacobian[slot, a], problem.response[other, b]) != 0.0:
                return True
    return False


@kernel
def resolve_impact(problem: Problem, velocity: Floats) -> None:
    """Collide the rows that are marked, changing `velocity`.

    On return each row has its whole impulse in `impact_impulse`, and the energy that it absorbed
    in `impact_loss`.
    """
    increments = 1  # without friction an impact is linear, so one is exact
    for slot in range(problem.status.row_count):
        if problem.rows[slot].colliding and problem.rows[slot].friction > 0.0:
            increments = _INCREMENTS
    increment = _share_compression(problem, velocity) / increments
    speed = first_speed = _shared_speed(problem, velocity)
    absorbed, amount = 0.0, increment
    for _ in range(_MOST_INCREMENTS):
        if speed >= 1e-13 * first_speed:
            break
        after = _try_increment(problem, velocity, amount)
        if after > -1e-13 * first_speed:
            copy(problem.saved_velocity[:], velocity)
            amount *= speed / (speed - after)
            continue
        absorbed += _keep_increment(problem, velocity)
        speed, amount = after, increment

    # Bounding by all that was absorbed rules out a gain even from the increments' own error.
    compression, owed = _share_expansion(problem)
    owed, speed, amount = min(owed, absorbed), _shared_speed(problem, velocity), increment
    for _ in range(_MOST_INCREMENTS):
        if owed <= 1e-13 * abs(compression):
            break
        after = _try_increment(problem, velocity, amount)
        returned = 0.5 * amount * (speed + after)
        if returned > owed + 1e-14 * compression:
            copy(problem.saved_velocity[:], velocity)
            growth = (after - speed) / amount
            amount = 2.0 * owed / (speed + math.sqrt(max(speed * speed + 2.0 * growth * owed, 0.0)))
            continue
        absorbed += _keep_increment(problem, velocity)
        speed, amount, owed = after, increment, min(owed - returned, absorbed)


@kernel
def _share_compression(problem: Problem, velocity: Floats) -> float:
    """Set each row's share of the normal impulse, and give the size of a plastic impact."""
    rows, count = problem.rows, problem.status.row_count
    copy(velocity, problem.saved_velocity[:])
    for slot in range(count):
        row = rows[slot]
        row.target = row.compliance = row.lower = row.compression_work = row.impact_loss = 0.0
        row.upper = math.inf if row.colliding else 0.0
        for axis in range(ROCKING):
            row.impact_impulse[axis] = 0.0
    begin_impulses(problem, velocity)
    solve_impulses(problem, velocity)
    copy(problem.saved_velocity[:], velocity)
    approach = 0.0
    for slot in range(count):
        rows[slot].share = rows[slot].impulse[NORMAL]
        approach -= rows[slot].share * rows[slot].speed_before[NORMAL]
    if not 0.0 < approach < math.inf:  # friction has jammed the solver; share by speed instead
        for slot in range(count):
            speed = max(-rows[slot].speed_before[NORMAL], 0.0) if rows[slot].colliding else 0.0
            rows[slot].share = speed / rows[slot].delassus[NORMAL, NORMAL]
    return _normalize_shares(problem)


@kernel
def _share_expansion(problem: Problem) -> tuple[float, float]:
    """Weigh each share by its restitution. Gives the work of compression, and the part owed."""
    compression = owed = 0.0
    for slot in range(problem.status.row_count):
        row = problem.rows[slot]
        restitution = problem.laws[problem.contacts[row.contact].law].restitution
        row.share *= restitution
        compression += row.compression_work
        owed += restitution * restitution * row.compression_work
    _normalize_shares(problem)
    return compression, owed


@kernel
def _normalize_shares(problem: Problem) -> float:
    total = 0.0
    for slot in range(problem.status.row_count):
        total += problem.rows[slot].share
    for slot in range(problem.status.row_count if total > 0.0 else 0):
        problem.rows[slot].share /= total
    return total


@kernel
def _shared_speed(problem: Problem, velocity: Floats) -> float:
    speed = 0.0
    for slot in range(problem.status.row_count):
        speed += problem.rows[slot].share * row_speed(problem, slot, NORMAL, velocity)
    return speed


@kernel
def _try_increment(problem: Problem, velocity: Floats, amount: float) -> float:
    copy(velocity, problem.saved_velocity[:])
    for slot in range(problem.status.row_count):
        row = problem.rows[slot]
        row.lower = row.upper = amount * row.share
    begin_impulses(problem, velocity)
    solve_impulses(problem, velocity)
    return _shared_speed(problem, velocity)


@kernel
def _keep_increment(problem: Problem, velocity: Floats) -> float:
    """Count an increment in, and give the energy that it took out of the motion."""
    absorbed = 0.0
    for slot in range(problem.status.row_count):
        row = problem.rows[slot]
        mean_speed, friction_work = impulse_work(problem, slot, velocity)
        normal_work = row.impulse[NORMAL] * mean_speed
        row.compression_work -= normal_work
        row.impact_loss -= normal_work + friction_work
        absorbed -= normal_work + friction_work
        for axis in range(ROCKING):
            row.impact_impulse[axis] += row.impulse[axis]
    return absorbed
