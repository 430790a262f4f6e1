"""Implicit-explicit steps, for joints whose own damping would make explicit ones tiny.

The methods are Kennedy and Carpenter's, in the semi-implicit form of Boscarino, Filbet and Russo
(2016). The joints' dampers D and the coordinates' rates see a stage's implicit speeds u + γ h q'',
and all else sees its explicit state. So a stage solves (A + γ h D) q'' = B - D u: forward dynamics
with an armature, in O(n) for a tree, with no Jacobian and no iteration.
"""

from mbdcore.kernel.jit import kernel
from mbdcore.mechanics.multibody.data import Data
from mbdcore.mechanics.multibody.dynamics import factor_inertia, respond
from mbdcore.mechanics.multibody.kinematics import position_rates, speed_part
from mbdcore.mechanics.multibody.locking import typical_energy
from mbdcore.mechanics.multibody.model import LOSS, OK, WORK, Model
from mbdcore.mechanics.multibody.partitioning import factor_reduced
from mbdcore.mechanics.multibody.runge_kutta import begin_step, combine_stages, error_norm, evaluate
from mbdcore.numerics.linear import add_multiple, copy, fill
from mbdcore.numerics.tableaux import ARK3, ARK4, Additive

_COARSE, _MANY_ROWS = 1e-3, 24
"""From this tolerance and so many stops and brakes on, events end most steps. The method with fewer
stages then needs no more of them."""
_CAUTION = 5.0
"""The embedded estimate can be this much below the error of a decay that the step spans."""
_HARMLESS = 0.1
"""An error below this share of the tolerance is not worth filtering."""
_MOST_PASSES = 8
LONGEST_DECAY = 1e-2
"""In seconds. No more decay is counted on, so slow joints are judged as undamped ones are."""


@kernel
def imex_method(m: Model) -> Additive:
    return ARK3 if m.settings.tolerance >= _COARSE and len(m.geometries) >= _MANY_ROWS else ARK4


@kernel
def imex_step(m: Model, d: Data, t: float, h: float) -> int:
    """Advance `d.state` and `d.rates` by h from the time t, and write `d.error`."""
    method = imex_method(m)
    stages = len(method.implicit)
    begin_step(d)
    copy(d.rates, d.stages[0])
    _set_armature(m, d, method.gamma * h)
    for stage in range(1, stages):
        copy(speed_part(d, d.start_state), d.stage_speeds)
        for i in range(stage):
            weight = h * method.implicit[stage, i]
            add_multiple(d.stage_speeds, weight, speed_part(d, d.stages[i]))
        combine_stages(d, method.matrix[stage, :stage], h)
        status = evaluate(m, d, t + method.nodes[stage] * h, False)
        if status != OK:
            fill(d.armature, 0.0)
            return status
        _take_implicit_speeds(m, d, method.gamma * h)
        copy(d.rates, d.stages[stage])
    for stage in range(stages):
        add_multiple(d.error, _CAUTION * h * method.error_weights[stage], d.stages[stage])
    if error_norm(m, d)[0] > _HARMLESS:
        _filter_error(m, d, h, min(d.duration - t - h, LONGEST_DECAY))
    fill(d.armature, 0.0)
    combine_stages(d, method.matrix[stages, :stages], h)
    return evaluate(m, d, t + h, True)


@kernel
def _set_armature(m: Model, d: Data, time: float) -> None:
    for j in range(len(d.armature)):
        d.armature[j] = 0.0 if d.locks[j].locked else time * m.damping[j]


@kernel
def _take_implicit_speeds(m: Model, d: Data, reach: float) -> None:
    """Let those speeds give the coordinates' rates, and the power of what acts in the joints."""
    speeds, accelerations = speed_part(d, d.state), speed_part(d, d.rates)
    power = loss = 0.0
    for j in range(len(speeds)):
        speed, lock = d.stage_speeds[j] + reach * accelerations[j], d.locks[j]
        if not lock.locked:
            change, friction = speed - speeds[j], lock.direction * lock.own_friction
            power += change * d.present_inputs[m.freedoms[j].effort]
            loss += change * (friction + m.damping[j] * (speed + speeds[j]))
            speeds[j] = speed
    d.rates[WORK] += power
    d.rates[LOSS] += loss
    position_rates(m, d)


@kernel
def _filter_error(m: Model, d: Data, h: float, left: float) -> None:
    """Keep of the speeds' errors what damping has not taken at the next communication point.

    Each pass is Shampine's filter, a backward Euler step, which takes less than the true decay.
    """
    passes = max(int(min(2.0 * left / h, _MOST_PASSES)), 1)
    _set_armature(m, d, max(0.5 * h, left / passes))
    if len(m.constraints):
        factor_reduced(m, d)
    factor_inertia(m, d)
    errors = speed_part(d, d.error)
    for _ in range(passes):
        for j in range(len(errors)):
            d.efforts[j] = d.armature[j] * errors[j]
        respond(m, d, d.efforts, d.speed_jump)
        add_multiple(errors, -1.0, d.speed_jump)
        if error_norm(m, d)[0] <= _HARMLESS:
            break


@kernel
def ledger_error(m: Model, d: Data) -> float:
    """The error of the work and the loss, which is 1 at the tolerance.

    A step may span a decay that hardly moves its joint, and would overrate its brief power.
    """
    size = typical_energy(m, d) + abs(d.state[WORK]) + abs(d.state[LOSS])
    return float(max(abs(d.error[WORK]), abs(d.error[LOSS])) / (size * m.settings.tolerance))
