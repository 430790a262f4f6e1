"""Dry friction and rigid stops while nothing else touches: an active set of locked joints.

These rows act on one freedom each, so the dynamics can hold them exactly and at no cost. A lock
bears an effort within the row's bounds. Steps end where it reaches a bound or a joint comes to
rest, and the set is then chosen again by principal pivoting.
"""

import math

from mbdcore.kernel.jit import kernel
from mbdcore.mechanics.contact.data import NORMAL, RIGID
from mbdcore.mechanics.multibody import model as k
from mbdcore.mechanics.multibody.data import Data
from mbdcore.mechanics.multibody.delassus import project
from mbdcore.mechanics.multibody.dynamics import (
    factor_inertia,
    forward_dynamics,
    refresh_speeds,
    solve,
)
from mbdcore.mechanics.multibody.elements.friction import starting_direction
from mbdcore.mechanics.multibody.kinematics import is_slow, speed_part
from mbdcore.mechanics.multibody.model import Model
from mbdcore.mechanics.multibody.partitioning import solve_reduced
from mbdcore.mechanics.multibody.reactions import carrier_moves, mounting_power
from mbdcore.mechanics.multibody.rnea import clear_wrenches, rnea_forward
from mbdcore.numerics.linear import fill
from mbdcore.numerics.vectors import load, norm

_ROUNDING_SPEED = 1e-14  # per second, in rad or sizes


@kernel
def release_locks(m: Model, d: Data) -> None:
    """Leave stops and dry friction to the contact driver, and update `d.rates` to go without."""
    for lock in d.locks:
        lock.locked, lock.direction = lock.driven, 0.0
    factor_inertia(m, d)
    forward_dynamics(m, d)


@kernel
def choose_locks(m: Model, d: Data) -> None:
    """Lock the joints at rest that can bear their loads. Updates `d.rates` and stops' forces."""
    _mark_stops(m, d)
    changed = d.has_drives and len(m.constraints) > 0 and _mark_led(m, d)
    for j in range(len(d.locks)):
        lock = d.locks[j]
        if lock.driven:
            continue
        acts = (lock.rubs or lock.on_lower or lock.on_upper) and not lock.led
        if acts and lock.at_rest and lock.direction != 0.0 and not (lock.sliding or lock.rubs):
            continue  # a loop holds it at its stop, so a lock would only be released again
        moves, locked = acts and not lock.at_rest, acts and lock.at_rest
        direction = math.copysign(1.0, speed_part(d, d.state)[j]) if moves else 0.0
        if lock.led:
            direction = starting_direction(m, j, speed_part(d, d.rates)[j]) * is_slow(m, d, j)
        changed |= locked != lock.locked or direction != lock.direction or moves != lock.sliding
        lock.locked, lock.direction, lock.sliding = locked, direction, moves
    for pivots_left in range(4 * len(d.locks) + 4, -1, -1):
        if changed:
            factor_inertia(m, d)
            forward_dynamics(m, d)
        changed = pivots_left > 0 and (_pivot(m, d) or _break_away(m, d))
        if not changed:
            break
    note_efforts(d)
    load_stops(m, d, 0.0)


@kernel
def note_efforts(d: Data) -> None:
    """At a state with no lock overloaded: keep the values from which an overload is located."""
    for j in range(len(d.locks)):
        d.locks[j].start_effort, d.locks[j].start_friction = d.lock_efforts[j], d.locks[j].friction


@kernel
def _mark_led(m: Model, d: Data) -> bool:
    """Find the joints whose locks would fight the drives through a loop. True if locks changed."""
    changed = factored = False
    for j in range(len(d.locks)):
        lock = d.locks[j]
        if lock.driven:
            continue
        would_lock = lock.on_lower or lock.on_upper or (lock.rubs and lock.at_rest)
        if would_lock and not factored:
            for other in d.locks:
                changed |= other.locked != other.driven
                other.locked = other.driven
            factor_inertia(m, d)
            factored = True
        led = would_lock and not _can_move(m, d, j)
        changed, lock.led = changed or led != lock.led, led
    return changed


@kernel
def excess_effort(m: Model, d: Data, j: int) -> float:
    """By how much a lock's effort is past its bound, beyond any rounding."""
    lock, effort = d.locks[j], d.lock_efforts[j]
    if lock.driven or not lock.locked or (lock.on_lower if effort > 0.0 else lock.on_upper):
        return 0.0
    return float(abs(effort) - effort_bound(m, d, j, lock.friction))


@kernel
def effort_bound(m: Model, d: Data, j: int, friction: float) -> float:
    """What a lock with this friction can bear, with room for rounding."""
    return friction * (1.0 + 1e-10) + 1e-12 * typical_energy(m, d) / m.freedoms[j].scale


@kernel
def typical_energy(m: Model, d: Data) -> float:
    """The mechanism's weight times its size."""
    return d.total_mass * max(norm(load(m.settings.gravity)), 1.0) * m.length


@kernel
def _pivot(m: Model, d: Data) -> bool:
    """Lock a released joint that would move the wrong way, or release the most overloaded one."""
    worst, chosen = 0.0, -1
    for j in range(len(d.locks)):
        lock = d.locks[j]
        if lock.at_rest and lock.direction * speed_part(d, d.rates)[j] < 0.0 and _can_move(m, d, j):
            lock.locked, lock.direction, lock.sliding = True, 0.0, False
            return True
        if excess_effort(m, d, j) * m.freedoms[j].scale > worst:
            worst, chosen = excess_effort(m, d, j) * m.freedoms[j].scale, j
    if chosen >= 0:
        d.locks[chosen].locked = False
        d.locks[chosen].direction = -math.copysign(1.0, d.lock_efforts[chosen])
    return chosen >= 0


@kernel
def _break_away(m: Model, d: Data) -> bool:
    """Friction falls to Coulomb's level only in joints that move against the breakaway level.

    True if that changes a force.
    """
    changed = False
    for j in range(len(d.locks)):
        lock = d.locks[j]
        if lock.direction != 0.0 and not lock.sliding and _can_move(m, d, j):
            lock.sliding = True
            changed |= lock.breaks_away or d.has_lossy_gears
    return changed


@kernel
def _can_move(m: Model, d: Data, j: int) -> bool:
    """False for a released joint that the locks of others hold through a loop."""
    if not len(m.constraints):
        return True
    fill(d.efforts, 0.0)
    fill(d.speed_jump, 0.0)
    d.efforts[j] = 1.0
    solve_reduced(d, d.efforts, d.speed_jump)
    mobility = d.speed_jump[j]
    project(d.lock_rows, d.speed_jump)
    return bool(d.speed_jump[j] > 1e-7 * mobility)


@kernel
def load_stops(m: Model, d: Data, duration: float) -> None:
    """Give the stops what friction leaves of the locks' efforts, and add up their impulses."""
    for i in range(len(m.geometries)):
        geometry, contact = m.geometries[i], d.contact.contacts[i]
        if geometry.kind == k.STOP and contact.touching:
            j = m.links[geometry.link].freedom
            force = geometry.sign * d.lock_efforts[j] - d.locks[j].friction
            force = max(force, 0.0) if d.locks[j].locked else 0.0
            contact.impulse += 0.5 * duration * (contact.forces[NORMAL] + force)
            contact.forces[NORMAL] = force


@kernel
def _mark_stops(m: Model, d: Data) -> None:
    """Note in `d.locks` which rigid stops are closed."""
    for lock in d.locks:
        lock.on_lower = lock.on_upper = False
    for i in range(len(m.geometries)):
        geometry, contact = m.geometries[i], d.contact.contacts[i]
        if geometry.kind == k.STOP and contact.kind == RIGID and contact.touching:
            lock = d.locks[m.links[geometry.link].freedom]
            lock.on_lower |= geometry.sign > 0.0
            lock.on_upper |= geometry.sign < 0.0
            lock.stop = geometry.limit


@kernel
def settle_joints(m: Model, d: Data, t: float) -> bool:
    """Choose the locks, and stop what arrives too slowly for an impact. True if speeds changed."""
    choose_locks(m, d)
    rounds = 0
    while rounds <= len(d.locks) and _arrest(m, d):
        rounds += 1
    if rounds:
        refresh_speeds(m, d, t)
        mark_rest(m, d, False)
        choose_locks(m, d)
    return rounds > 0


@kernel
def settle_overruns(m: Model, d: Data, t: float) -> bool:
    """After `mark_rest`: arrest or turn the joints that a step has carried past their halts.

    True if speeds changed.
    """
    found = False
    for j in range(len(d.locks)):
        lock = d.locks[j]
        if lock.overrun > 0.0 and lock.at_rest and not is_slow(m, d, j):
            lock.at_rest = abs(speed_part(d, d.state)[j]) <= lock.overrun
            found |= lock.at_rest
    for lock in d.locks:
        if found and lock.overrun > 0.0 and lock.at_rest:
            lock.locked, lock.direction, lock.sliding = True, 0.0, False
        lock.overrun = 0.0
    if found:
        _arrest(m, d)
        refresh_speeds(m, d, t)
        mark_rest(m, d, False)
    return found


@kernel
def _arrest(m: Model, d: Data) -> bool:
    """A plastic impulse on the locked joints and on those that run into stops, if any moves."""
    speeds, moves = speed_part(d, d.state), False
    for j in range(len(d.locks)):
        lock = d.locks[j]
        if abs(speeds[j]) > _ROUNDING_SPEED * m.freedoms[j].scale and not lock.led:
            if lock.on_lower if speeds[j] < 0.0 else lock.on_upper:
                lock.locked, lock.direction = True, 0.0
            moves |= lock.locked
        d.speed_jump[j] = speeds[j]
    if not moves:
        return False
    factor_inertia(m, d)
    clear_wrenches(d)
    fill(d.efforts, 0.0)
    for j in range(len(d.locks)):
        speeds[j] *= not d.locks[j].driven
    solve(m, d, speeds, d.lock_impulses)
    for j in range(len(d.locks)):
        if d.locks[j].driven:
            speeds[j] += d.speed_jump[j]
            d.state[k.WORK] += d.lock_impulses[j] * speeds[j]
        elif d.locks[j].locked:
            d.state[k.LOSS] -= 0.5 * d.lock_impulses[j] * d.speed_jump[j]
        d.speed_jump[j] = speeds[j] - d.speed_jump[j]
    if carrier_moves(d):
        rnea_forward(m, d, d.speed_jump, False)
        for j in range(len(d.locks)):
            d.efforts[j] = d.lock_impulses[j] if d.locks[j].locked else 0.0
        d.state[k.WORK] += mounting_power(m, d)
    for i in range(len(m.geometries)):
        geometry, j = m.geometries[i], m.links[m.geometries[i].link].freedom
        if geometry.kind == k.STOP and d.contact.contacts[i].touching and d.locks[j].locked:
            d.contact.contacts[i].impulse += max(geometry.sign * d.lock_impulses[j], 0.0)
    return True


@kernel
def mark_rest(m: Model, d: Data, after_step: bool) -> None:
    """A joint is at rest if it is locked or very slow, or if its speed has just changed sign."""
    for j in range(len(d.locks)):
        lock = d.locks[j]
        lock.at_rest = lock.locked or is_slow(m, d, j)
        if after_step and lock.direction * speed_part(d, d.state)[j] < 0.0:
            lock.at_rest |= lock.direction * speed_part(d, d.start_state)[j] >= 0.0
