"""Forward dynamics A q'' = B, for a tree or with constraints, and without the contacts."""

from mbdcore.kernel.jit import Floats, kernel
from mbdcore.mechanics.multibody import model as k
from mbdcore.mechanics.multibody.aba import factor_tree, solve_tree
from mbdcore.mechanics.multibody.data import Data
from mbdcore.mechanics.multibody.delassus import append_row, factor_delassus
from mbdcore.mechanics.multibody.elements.carrier import accelerate_carrier
from mbdcore.mechanics.multibody.elements.registry import apply_elements, react_elements
from mbdcore.mechanics.multibody.kinematics import (
    forward_kinematics,
    position_rates,
    prescribed,
    speed_part,
)
from mbdcore.mechanics.multibody.model import Model
from mbdcore.mechanics.multibody.partitioning import (
    close_loops,
    find_particular,
    solve_locked,
    solve_reduced,
)
from mbdcore.mechanics.multibody.reactions import carrier_moves, carrier_power, mounting_power
from mbdcore.mechanics.multibody.rnea import clear_wrenches, rnea_backward, rnea_forward
from mbdcore.numerics.linear import copy, fill


@kernel
def sample_inputs(d: Data, t: float) -> None:
    """Write `d.present_inputs` for the time t into the communication step."""
    for i in range(len(d.inputs)):
        d.present_inputs[i] = d.inputs[i] + max(t, 0.0) * d.inputs_slope[i]


@kernel
def update_configuration(m: Model, d: Data, repartition: bool) -> int:
    """Work out all that depends on `d.state` alone: the frames, and the factors of the inertia."""
    forward_kinematics(m, d)
    status = close_loops(m, d, repartition) if len(m.constraints) else k.OK
    return factor_inertia(m, d) if status == k.OK else status


@kernel
def factor_inertia(m: Model, d: Data) -> int:
    """Bring the factors up to date with `d.locks`."""
    if not len(m.constraints):
        return factor_tree(m, d)
    rows, rows.count = d.lock_rows, 0
    for j in range(len(m.freedoms)):
        if d.locks[j].locked:
            response = rows.response[rows.count]
            fill(response, 0.0)
            solve_reduced(d, append_row(rows, j), response)
            # Regularisation, so that redundant locks, as on two geared wheels, share their load.
            usual = (m.freedoms[j].scale / m.length) ** 2 / d.total_mass
            rows.compliance[rows.count - 1] = 1e-10 * response[j] + 1e-14 * usual
    factor_delassus(rows)
    return k.OK


@kernel
def apply_loads(m: Model, d: Data) -> None:
    """Write `d.efforts` and the rates of the elements' states, and exert loads on the links."""
    fill(d.efforts, 0.0)
    d.rates[k.WORK] = d.rates[k.LOSS] = 0.0
    apply_elements(m, d)


@kernel
def forward_dynamics(m: Model, d: Data) -> None:
    """Write `d.rates` and `d.lock_efforts`, for the updated configuration and present inputs."""
    accelerate_carrier(m, d)
    position_rates(m, d)
    if len(m.constraints):
        find_particular(m, d)
    rnea_forward(m, d, d.particular, True)
    apply_loads(m, d)
    copy(d.particular, speed_part(d, d.rates))
    accelerations, driven = speed_part(d, d.rates), len(d.locks) if d.has_drives else 0
    for j in range(driven):  # a lock ends at zero, so count from what is prescribed
        accelerations[j] -= prescribed(d, j)
    solve(m, d, accelerations, d.lock_efforts)
    for j in range(driven):
        accelerations[j] += prescribed(d, j)
    react_elements(m, d)
    d.rates[k.WORK] += drive_power(d, d.lock_efforts)
    if carrier_moves(d):
        power = _carrier_input(m, d)
        d.rates[k.WORK] += power


@kernel
def drive_power(d: Data, lock_efforts: Floats) -> float:
    """Of the driven joints. For impulses, it is their work."""
    power = 0.0
    for j in range(len(d.locks) if d.has_drives else 0):
        power += lock_efforts[j] * speed_part(d, d.state)[j] if d.locks[j].driven else 0.0
    return power


@kernel
def _carrier_input(m: Model, d: Data) -> float:
    """The `mounting_power`. For a tree, `solve_tree` has left its wrench in `d.wrenches`."""
    if not len(m.constraints):
        return carrier_power(d, d.wrenches[k.CARRIER])
    inverse_dynamics(m, d, speed_part(d, d.rates))
    return mounting_power(m, d)


@kernel
def inverse_dynamics(m: Model, d: Data, accelerations: Floats) -> None:
    """After `forward_dynamics`: write `d.wrenches` and `d.efforts` for `add_reactions`."""
    rnea_forward(m, d, accelerations, True)
    power, loss = d.rates[k.WORK], d.rates[k.LOSS]  # with what only the dynamics can tell
    apply_loads(m, d)
    d.rates[k.WORK], d.rates[k.LOSS] = power, loss
    for j in range(len(m.freedoms) if len(m.constraints) else 0):
        d.efforts[j] += d.lock_efforts[j] + d.locks[j].mesh_effort


@kernel
def refresh(m: Model, d: Data, t: float) -> int:
    """Bring the configuration and `d.rates` up to date, after a jump at the time t."""
    d.peaks_are_stale = True
    status = update_configuration(m, d, True)
    sample_inputs(d, t)
    forward_dynamics(m, d)
    return status


@kernel
def refresh_speeds(m: Model, d: Data, t: float) -> int:
    """As `refresh`, where only the speeds have jumped, so that a tree keeps its factors."""
    if len(m.constraints):
        return refresh(m, d, t)
    d.peaks_are_stale = True
    forward_kinematics(m, d)
    sample_inputs(d, t)
    forward_dynamics(m, d)
    return k.OK


@kernel
def respond(m: Model, d: Data, impulses: Floats, change: Floats) -> None:
    """Write A⁻¹ impulses: the `change` in the speeds, within the constraints and locks."""
    clear_wrenches(d)
    copy(impulses, d.efforts)
    fill(change, 0.0)
    solve(m, d, change, d.lock_impulses)


@kernel
def solve(m: Model, d: Data, motion: Floats, lock_efforts: Floats) -> None:
    """As `solve_tree`, for any mechanism. Uses up `d.efforts` and `d.wrenches`."""
    if not len(m.constraints):
        solve_tree(m, d, d.efforts, motion, lock_efforts)
        return
    rnea_backward(m, d, d.efforts)
    solve_locked(m, d, d.efforts, motion, lock_efforts)
