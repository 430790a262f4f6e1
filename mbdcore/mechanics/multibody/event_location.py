"""Where a step passes an event: a joint comes to rest or to a rigid stop, or a lock lets go.

A step with dense output is cut back to its first event. Speeds and positions are cubics there, so
their roots take no dynamics. Any other step is taken again, with the length that a secant gives.

One impact can make dozens of damped joints halt and set off within microseconds. So a cut may pass
such events, as long as the impulse that each lock thereby misses is within its `_leeway`.
"""

import math

from mbdcore.kernel.jit import Floats, kernel
from mbdcore.mechanics.contact.data import RIGID, TOUCH
from mbdcore.mechanics.multibody import model as k
from mbdcore.mechanics.multibody.data import Data
from mbdcore.mechanics.multibody.imex import LONGEST_DECAY
from mbdcore.mechanics.multibody.kinematics import speed_part
from mbdcore.mechanics.multibody.locking import effort_bound, excess_effort, note_efforts
from mbdcore.mechanics.multibody.model import Model
from mbdcore.mechanics.multibody.runge_kutta import evaluate
from mbdcore.numerics.cubics import first_root
from mbdcore.numerics.linear import add_multiple, fill

_EVENT_TIME = 1e-9
"""By so much, a step may pass any event."""
_LEAST_CUT = 0.1
"""The least fraction to which a step is cut, where rounding puts its event at the very start."""
_MOST_ITERATIONS = 60


@kernel
def cut_at_event(m: Model, d: Data, t: float, h: float, dense: Floats) -> tuple[int, float]:
    """Take a step of h from t back to its first event. Gives a status, and the length left."""
    for power in range(len(dense)):
        fill(d.interpolant[power], 0.0)
        for stage in range(dense.shape[1]):
            add_multiple(d.interpolant[power], h * dense[power, stage], d.stages[stage])
    end, halting = _last_halt(m, d, t, h, _first_touch(m, d))
    if end < 1.0:
        _interpolate(d, end)
        if halting >= 0:
            speed_part(d, d.state)[halting] = 0.0
        status = evaluate(m, d, t + end * h, True)
        if status != k.OK:
            return status, h
    return _cut_at_overload(m, d, t, h, end)


@kernel
def _interpolate(d: Data, share: float) -> None:
    first, second, third = d.interpolant[0], d.interpolant[1], d.interpolant[2]
    for i in range(len(d.state)):
        d.state[i] = d.start_state[i] + share * (first[i] + share * (second[i] + share * third[i]))


@kernel
def _reaches(d: Data, i: int, level: float, sign: float, end: float) -> float:
    """The share of the step, up to `end`, at which sign × (state i - level) falls to zero."""
    terms = d.interpolant
    start = sign * (d.start_state[i] - level)
    return first_root(start, sign * terms[0, i], sign * terms[1, i], sign * terms[2, i], end)


@kernel
def _first_touch(m: Model, d: Data) -> float:
    end = 1.0
    for i in range(len(m.geometries)):
        g, contact = m.geometries[i], d.contact.contacts[i]
        if g.kind == k.STOP and contact.kind == RIGID and contact.exists and not contact.touching:
            end = _reaches(d, m.links[g.link].coordinate, g.limit, g.sign, end)
    return end


@kernel
def _leeway(m: Model, d: Data, j: int, t: float) -> tuple[float, float]:
    """The impulse that a lock may miss after its event at the time t, and for how long.

    An impulse P moves a joint with the damping c by P / c. A time T later, its speed is below
    P / (e c T), whatever its inertia. T is at least half the time to the communication point.
    """
    left = min(max(d.duration - t, 0.0), LONGEST_DECAY)
    impulse = m.settings.tolerance * m.freedoms[j].scale * m.damping[j] * left
    return impulse, min(0.5 * impulse / max(d.locks[j].friction, 1e-300), 0.5 * left)


@kernel
def _last_halt(m: Model, d: Data, t: float, h: float, end: float) -> tuple[float, int]:
    """The share at which halts end the step, and that joint's freedom; or `end` and -1."""
    latest, first_speed = end, len(d.state) - len(d.locks)
    fill(d.halts, 1.0)
    for i in range(k.FIRST_LINK, len(m.links)):
        j = m.links[i].freedom
        lock, speed = d.locks[j], first_speed + j
        if m.links[i].kind == k.FIXED or lock.direction == 0.0 or lock.led:
            continue
        if lock.direction * d.start_state[speed] <= k.REST_SPEED * m.freedoms[j].scale:
            continue
        share = _reaches(d, speed, 0.0, lock.direction, latest)
        if share == latest:
            continue
        d.halts[j] = share
        impulse, delay = _leeway(m, d, j, t + share * h)
        if impulse > 0.0 and not len(m.constraints):
            lock.overrun = impulse / d.articulated[i].inertia
            share = max(share, _overrun_until(m, d, i, min(share + delay / h, latest)))
        latest = share
    halting = -1
    for j in range(len(d.locks) if latest < end else 0):
        if d.halts[j] <= latest and (halting < 0 or d.halts[j] > d.halts[halting]):
            halting = j
    return (end if halting < 0 else d.halts[halting]), halting


@kernel
def _overrun_until(m: Model, d: Data, index: int, end: float) -> float:
    """A link's joint may just turn round, unless its breakaway or a closed stop could hold it."""
    link = m.links[index]
    lock, speed = d.locks[link.freedom], len(d.state) - len(d.locks) + link.freedom
    is_on_stop = lock.on_lower or lock.on_upper
    if lock.breaks_away or is_on_stop:
        end = _reaches(d, speed, -lock.direction * lock.overrun, lock.direction, end)
    if is_on_stop:
        level = lock.stop - lock.direction * 0.1 * TOUCH * m.freedoms[link.freedom].scale
        is_clear = lock.direction * (d.start_state[link.coordinate] - level) > 0.0
        end = _reaches(d, link.coordinate, level, lock.direction, end) if is_clear else 0.0
    return end


@kernel
def _cut_at_overload(m: Model, d: Data, t: float, h: float, end: float) -> tuple[int, float]:
    """The Illinois method, on the lock that seems to be the first."""
    low, high, status, repeats = 0.0, end, k.OK, 0
    j, delay = _first_overload(m, d, t, end * h)
    first, side, overload, aim = j, 0.0, 0.0, 0.0
    for _ in range(_MOST_ITERATIONS):
        if status != k.OK or delay == math.inf or (j < 0 and end == high):
            break
        if j >= 0:
            high, repeats = end, min(repeats, 0) - 1
            first, side, aim = j, math.copysign(1.0, d.lock_efforts[j]), 0.5 * delay / h
            overload = excess_effort(m, d, j)
        else:
            low, repeats = end, max(repeats, 0) + 1
            note_efforts(d)
        # An end of the bracket that stays counts less each time, so that both ends close in.
        share = _secant(m, d, first, side, overload)
        weight = share * 2.0 ** (repeats - 1 if repeats > 0 else repeats + 1)
        share = weight / (weight + 1.0 - share)
        end = min(low + share * (high - low) + aim, high)
        _interpolate(d, end)
        status = evaluate(m, d, t + end * h, True)
        j, delay = _first_overload(m, d, t + low * h, (end - low) * h)
    return status, end * h


@kernel
def _first_overload(m: Model, d: Data, t: float, span: float) -> tuple[int, float]:
    """A `span` after `note_efforts` at t: the overloaded lock that is due first, or -1.

    Also gives the delay with which it may let go. That is infinite if none is overdue.
    """
    found, due, first_delay = -1, math.inf, 0.0
    for j in range(len(d.locks)):
        overload = excess_effort(m, d, j)
        if overload > 0.0:
            time = span * _secant(m, d, j, math.copysign(1.0, d.lock_efforts[j]), overload)
            impulse, delay = _leeway(m, d, j, t + time)
            delay = max(min(delay, math.sqrt(impulse * (span - time) / overload)), _EVENT_TIME)
            if time + delay < due:
                found, due, first_delay = j, time + delay, delay
    return found, math.inf if found >= 0 and due >= span else first_delay


@kernel
def _secant(m: Model, d: Data, j: int, side: float, overload: float) -> float:
    """The share of the time from `note_efforts` to an overload, at which the bound is reached."""
    lock = d.locks[j]
    margin = max(effort_bound(m, d, j, lock.start_friction) - side * lock.start_effort, 0.0)
    return margin / (margin + overload)


@kernel
def time_of_event(m: Model, d: Data, h: float, is_cut: bool) -> float:
    """Where the last step should have ended, by the secant rule; infinite if it passed no event.

    All that is left after `cut_at_event` is a joint that has set off and is back already.
    """
    first = 1.0
    for j in range(len(d.locks)):
        lock, slack = d.locks[j], k.REST_SPEED * m.freedoms[j].scale
        before = lock.direction * speed_part(d, d.start_state)[j]
        after = lock.direction * speed_part(d, d.state)[j]
        overload = 0.0 if is_cut else excess_effort(m, d, j)
        if overload > 0.0:
            share = _secant(m, d, j, math.copysign(1.0, d.lock_efforts[j]), overload)
            first = min(first, max(share, _LEAST_CUT))
        elif after < -slack and not lock.led and lock.overrun == 0.0:
            first = min(first, before / (before - after) if before > slack else _LEAST_CUT)
    return first * h + 0.5 * _EVENT_TIME if (1.0 - first) * h > _EVENT_TIME else math.inf
