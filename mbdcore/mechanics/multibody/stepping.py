"""Time integration: Kutta's 3/8 rule of order 4 with error control, between contact kicks.

The rates at a step's end serve as a fifth stage, which gives an estimate of order 3 (Hairer,
Nørsett and Wanner). Unlike the classical rule's, it also sees a kink in the middle of a step.
"""

import math

import numpy as np

from mbdcore.directory import view
from mbdcore.jit import Floats, Record, kernel
from mbdcore.mechanics.linear import copy
from mbdcore.mechanics.multibody import contact_pace as pace
from mbdcore.mechanics.multibody import records as k
from mbdcore.mechanics.multibody.dynamics import place, state_rates
from mbdcore.mechanics.multibody.kicks import collide, count_kick, damp_rocking, kick
from mbdcore.mechanics.multibody.kinematics import speeds_of
from mbdcore.mechanics.multibody.sites import find_contacts, measure_sites

_NODES = np.array([0, 1 / 3, 2 / 3, 1, 1])
_STAGES = np.array(
    [[0, 0, 0, 0], [1 / 3, 0, 0, 0], [-1 / 3, 1, 0, 0], [1, -1, 1, 0], [1 / 8, 3 / 8, 3 / 8, 1 / 8]]
)
_ERROR_WEIGHTS = np.array([1 / 24, -1 / 8, 1 / 8, 1 / 8, -1 / 6])
_BEFORE_KICK, _START = 5, 6
STAGE_ROWS = 7
_SHORTEST_STEP = 1e-13


@kernel
def advance(m: Record, duration: float, most_steps: int) -> int:
    """When `most_steps` run out, the mechanism falls behind by `run.lag`, and catches up later."""
    run, stages = view(m.run)[0], view(m.stages)
    t, steps = -run.lag, 0
    state_rates(m, 0.0, stages[0])
    while t < duration and not 0 < most_steps <= steps:
        steps += 1
        longest = run.next_step
        if len(view(m.sites)):
            status = _prepare_contacts(m, t)
            if status != k.OK:
                return status
            longest = min(longest, pace.contact_step(m))
        parts = math.ceil(min((duration - t) / longest, 1e15) * (1.0 - 1e-12))
        h = (duration - t) / max(parts, 1)
        status, kept = _try_step(m, t, h)
        if status != k.OK:
            return status
        if kept:
            t = duration if parts <= 1 else t + h
    run.lag = duration - t
    return k.OK


@kernel
def _speed_part(m: Record, vector: Floats) -> Floats:
    return vector[len(vector) - len(view(m.efforts)) :]


@kernel
def _refresh(m: Record, t: float) -> int:
    """After the speeds have jumped."""
    status = place(m, True)
    measure_sites(m)
    state_rates(m, max(t, 0.0), view(m.stages)[0])
    return status


@kernel
def _prepare_contacts(m: Record, t: float) -> int:
    status, accelerations = k.OK, _speed_part(m, view(m.stages)[0])
    pace.note_accelerations(m, accelerations)
    if collide(m):
        status = _refresh(m, t)
        pace.note_accelerations(m, accelerations)
    pace.remember_approaches(m)
    return status


@kernel
def start_contacts(m: Record) -> int:
    """The forces at the start: those of a short kick, which is then taken back."""
    measure_sites(m)
    status, saved, dt = find_contacts(m), view(m.stages)[_BEFORE_KICK], 1e-4
    if status != k.OK or view(m.tally)[0].count == 0:
        return status
    state_rates(m, 0.0, view(m.stages)[0])
    pace.note_accelerations(m, _speed_part(m, view(m.stages)[0]))
    copy(view(m.state), saved)
    if not collide(m):
        kick(m, dt, False)
        count_kick(m, dt, speeds_of(m))
    copy(saved, view(m.state))
    view(m.run)[0].contact_loss = 0.0
    for result in view(m.surface_results):
        result.peak_force, result.impulse = result.force, 0.0
    for row in view(m.reactions):
        for column in range(k.REACTION_COLUMNS):
            row[column] = 0.0
    return k.OK


@kernel
def _try_step(m: Record, t: float, h: float) -> tuple[int, bool]:
    """A status, and whether the step is kept. Either way the first stage is ready for the next."""
    run, state, stages = view(m.run)[0], view(m.state), view(m.stages)
    kicks = view(m.tally)[0].count > 0
    copy(state, stages[_BEFORE_KICK])
    if kicks:
        kick(m, 0.5 * h, False)
        _refresh(m, t)
    status, error = _drift(m, t, h)
    measure_sites(m)
    factor = 0.9 / math.sqrt(math.sqrt(max(error, 1e-3)))
    if not error <= 1.0 or pace.has_sunk(m):
        run.next_step = h * (min(factor, 0.5) if factor > 0.1 else 0.1)
        if run.next_step < _SHORTEST_STEP:
            return (status if status != k.OK else k.NO_STEP), False
        copy(stages[_BEFORE_KICK], state)
        return _refresh(m, t), False
    run.next_step = h * factor if factor < 5.0 else max(h * factor, run.next_step)
    copy(stages[4], stages[0])
    if kicks:
        count_kick(m, 0.5 * h, _speed_part(m, stages[_START]))
    return (_close_step(m, t + h, h) if len(view(m.sites)) else k.OK), True


@kernel
def _drift(m: Record, t: float, h: float) -> tuple[int, float]:
    """Gives the error, which is 1 at the tolerance, and infinite if a stage has failed."""
    state, stages, scales = view(m.state), view(m.stages), view(m.state_scales)
    start = stages[_START]
    copy(state, start)
    for stage in range(1, 5):
        for i in range(len(state)):
            rate = 0.0
            for earlier in range(stage):
                rate += _STAGES[stage, earlier] * stages[earlier, i]
            state[i] = start[i] + h * rate
        status = place(m, stage == 4)
        if status != k.OK:
            return status, math.inf
        state_rates(m, max(t + _NODES[stage] * h, 0.0), stages[stage])
    error = total = 0.0
    first_speed = len(state) - len(view(m.efforts))
    for i in range(len(state)):
        size = scales[i] + (abs(state[i]) if i >= first_speed else 0.0)
        miss = 0.0
        for stage in range(5):
            miss += _ERROR_WEIGHTS[stage] * stages[stage, i]
        error, total = max(error, abs(miss) / size), total + miss
    error *= h / view(m.settings)[0].tolerance
    return k.OK, error if math.isfinite(total) else math.inf


@kernel
def _close_step(m: Record, t: float, h: float) -> int:
    status = find_contacts(m)
    if status != k.OK:
        return status
    if view(m.tally)[0].count:
        kick(m, 0.5 * h, True)
    count_kick(m, 0.5 * h, speeds_of(m))
    if view(m.tally)[0].count:
        damp_rocking(m, h)
        status = _refresh(m, t)
    pace.track_sites(m, h)
    return status
