"""Linearly implicit steps, for dampers or smooth friction that would make explicit ones tiny.

The method is ROS34PW2 (Rang and Angermann, 2005), a W-method: it has order 3 with any matrix in
place of the Jacobian. Here that is -A⁻¹ Jᵀ D J on the speeds, for the rows J of the dampers D.
"""

from mbdcore.kernel.jit import kernel
from mbdcore.mechanics.multibody.data import Data
from mbdcore.mechanics.multibody.delassus import project
from mbdcore.mechanics.multibody.kinematics import speed_part
from mbdcore.mechanics.multibody.model import OK, Model
from mbdcore.mechanics.multibody.runge_kutta import begin_step, combine_stages, evaluate
from mbdcore.mechanics.multibody.tangent import write_rows
from mbdcore.numerics.linear import add_multiple, copy
from mbdcore.numerics.tableaux import ROS34PW2, ROS34PW2_COUPLINGS, ROS34PW2_GAMMA

_STAGES = len(ROS34PW2_COUPLINGS)


@kernel
def linearize(m: Model, d: Data, h: float) -> None:
    """Write the rows, responses and compliances of `d.dampers`, for a step of h."""
    write_rows(m, d, False)
    for i in range(d.dampers.count):
        d.dampers.compliance[i] = 1.0 / (ROS34PW2_GAMMA * h * d.damper_laws[i].damping)


@kernel
def implicit_step(m: Model, d: Data, t: float, h: float) -> int:
    """Advance `d.state` and `d.rates` by h from the time t, and write `d.error`."""
    begin_step(d)
    for stage in range(_STAGES):
        copy(d.rates, d.stages[stage])
        _couple(d, stage, 1.0)
        project(d.dampers, speed_part(d, d.stages[stage]))
        _couple(d, stage, -1.0)
        add_multiple(d.error, h * ROS34PW2.error_weights[stage], d.stages[stage])
        combine_stages(d, ROS34PW2.matrix[stage + 1, : stage + 1], h)
        status = evaluate(m, d, t + ROS34PW2.nodes[stage + 1] * h, stage + 1 == _STAGES)
        if status != OK:
            return status
    project(d.dampers, speed_part(d, d.error))  # Shampine's filter: stiff errors decay
    return OK


@kernel
def _couple(d: Data, stage: int, sign: float) -> None:
    """Add sign × Σ γᵢⱼ / γ (kⱼ - trend) to a stage's accelerations, less sign × trend.

    `d.trend` approximates the terms of the Jacobian that D leaves out: those of time and position.
    """
    rates, share = speed_part(d, d.stages[stage]), 1.0
    for earlier in range(stage):
        weight = ROS34PW2_COUPLINGS[stage, earlier] / ROS34PW2_GAMMA
        add_multiple(rates, sign * weight, speed_part(d, d.stages[earlier]))
        share += weight
    add_multiple(rates, -sign * share, d.trend)


@kernel
def keep_trend(d: Data, h: float) -> None:
    """After an implicit step that is kept, write its mean accelerations into `d.trend`."""
    after, before = speed_part(d, d.state), speed_part(d, d.start_state)
    for j in range(len(after)):
        d.trend[j] = (after[j] - before[j]) / h
