"""Explicit steps by Kutta's 3/8 rule of order 4, and what all the integrators share."""

import math

from mbdcore.kernel.jit import Floats, kernel
from mbdcore.mechanics.multibody.data import Data
from mbdcore.mechanics.multibody.dynamics import (
    forward_dynamics,
    sample_inputs,
    update_configuration,
)
from mbdcore.mechanics.multibody.model import OK, Model
from mbdcore.numerics.linear import add_multiple, copy, fill
from mbdcore.numerics.tableaux import KUTTA_38

_STAGES = len(KUTTA_38.nodes) - 1


@kernel
def explicit_step(m: Model, d: Data, t: float, h: float) -> int:
    """Advance `d.state` and `d.rates` by h from the time t, and write `d.error`."""
    begin_step(d)
    for stage in range(1, _STAGES + 1):
        copy(d.rates, d.stages[stage - 1])
        add_multiple(d.error, h * KUTTA_38.error_weights[stage - 1], d.rates)
        combine_stages(d, KUTTA_38.matrix[stage, :stage], h)
        if d.kicking:
            d.ripple = 1.0 - 2.0 * KUTTA_38.nodes[stage]
        status = evaluate(m, d, t + KUTTA_38.nodes[stage] * h, stage == _STAGES)
        if status != OK:
            return status
    copy(d.rates, d.stages[_STAGES])
    add_multiple(d.error, h * KUTTA_38.error_weights[-1], d.rates)
    return OK


@kernel
def begin_step(d: Data) -> None:
    copy(d.state, d.start_state)
    fill(d.error, 0.0)


@kernel
def combine_stages(d: Data, weights: Floats, h: float) -> None:
    """Move `d.state` from the step's start along the weighted `d.stages`."""
    fill(d.state, 0.0)
    for stage in range(len(weights)):
        add_multiple(d.state, weights[stage], d.stages[stage])
    for i in range(len(d.state)):
        d.state[i] = d.start_state[i] + h * d.state[i]


@kernel
def evaluate(m: Model, d: Data, t: float, is_end: bool) -> int:
    """Find the rates of `d.state` at the time t, which may be the end of a step."""
    status = update_configuration(m, d, is_end)
    if status == OK:
        sample_inputs(d, t)
        forward_dynamics(m, d)
    return status


@kernel
def error_norm(m: Model, d: Data) -> tuple[float, int]:
    """The largest of `d.error`, which is 1 at the tolerance, and its index in the state."""
    worst, index, first_speed = 0.0, len(d.state) - 1, len(d.state) - len(m.freedoms)
    for i in range(len(d.state)):
        size = m.states[i].scale + (abs(d.state[i]) if i >= first_speed else 0.0)
        if not math.isfinite(d.error[i]):
            worst, index = math.inf, i
        elif abs(d.error[i]) / size > worst:
            worst, index = abs(d.error[i]) / size, i
    return worst / m.settings.tolerance, index
