"""Where a step passes an event: a joint comes to rest or to a rigid stop, or a lock lets go.

A step with dense output is cut back to its first event. Speeds and positions are cubics there, so
their roots take no dynamics. Any other step is taken again, with the length that a secant gives.
"""

import math

from mbdcore.kernel.jit import Floats, kernel
from mbdcore.mechanics.contact.data import RIGID
from mbdcore.mechanics.multibody import model as k
from mbdcore.mechanics.multibody.data import Data
from mbdcore.mechanics.multibody.kinematics import speed_part
from mbdcore.mechanics.multibody.locking import effort_bound, excess_effort, note_efforts
from mbdcore.mechanics.multibody.model import Model
from mbdcore.mechanics.multibody.runge_kutta import evaluate
from mbdcore.numerics.cubics import first_root
from mbdcore.numerics.linear import add_multiple, fill

_EVENT_TIME = 1e-9
"""By how much a step may pass an event."""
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
    end, halting = _first_halt(m, d, _first_touch(m, d))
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
def _first_halt(m: Model, d: Data, end: float) -> tuple[float, int]:
    """Of the joints that were moving: the share, and the freedom or -1 if none is before `end`."""
    halting, first_speed = -1, len(d.state) - len(d.locks)
    for j in range(len(d.locks)):
        lock, slack = d.locks[j], k.REST_SPEED * m.freedoms[j].scale
        if lock.direction * d.start_state[first_speed + j] > slack and not lock.led:
            share = _reaches(d, first_speed + j, 0.0, lock.direction, end)
            if share < end:
                end, halting = share, j
    return end, halting


@kernel
def _cut_at_overload(m: Model, d: Data, t: float, h: float, end: float) -> tuple[int, float]:
    """The Illinois method, on the lock that seems to be the first."""
    j, share = _first_overload(m, d)
    low, high, status, repeats = 0.0, end, k.OK, 0
    first, side, overload = j, 0.0, 0.0
    for _ in range(_MOST_ITERATIONS):
        if status != k.OK or (j < 0 and end == high):
            break
        if j >= 0:
            high, repeats = end, min(repeats, 0) - 1
            if (1.0 - share) * (high - low) * h <= _EVENT_TIME:
                break
            first, side = j, math.copysign(1.0, d.lock_efforts[j])
            overload = excess_effort(m, d, j)
        else:
            low, repeats = end, max(repeats, 0) + 1
            note_efforts(d)
        # An end of the bracket that stays counts less each time, so that both ends close in.
        share = _secant(m, d, first, side, overload)
        weight = share * 2.0 ** (repeats - 1 if repeats > 0 else repeats + 1)
        share = weight / (weight + 1.0 - share)
        end = min(low + share * (high - low) + 0.5 * _EVENT_TIME / h, high)
        _interpolate(d, end)
        status = evaluate(m, d, t + end * h, True)
        j, share = _first_overload(m, d)
    return status, end * h


@kernel
def _first_overload(m: Model, d: Data) -> tuple[int, float]:
    """The lock that seems to have passed its bound first, or -1, and its `_secant`."""
    found, first = -1, 1.0
    for j in range(len(d.locks)):
        overload = excess_effort(m, d, j)
        if overload > 0.0:
            share = _secant(m, d, j, math.copysign(1.0, d.lock_efforts[j]), overload)
            if share <= first:
                found, first = j, share
    return found, first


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
    first = 1.0 if is_cut else max(_first_overload(m, d)[1], _LEAST_CUT)
    for j in range(len(d.locks)):
        lock, slack = d.locks[j], k.REST_SPEED * m.freedoms[j].scale
        before = lock.direction * speed_part(d, d.start_state)[j]
        after = lock.direction * speed_part(d, d.state)[j]
        if after < -slack and not lock.led:
            first = min(first, before / (before - after) if before > slack else _LEAST_CUT)
    return first * h + 0.5 * _EVENT_TIME if (1.0 - first) * h > _EVENT_TIME else math.inf
