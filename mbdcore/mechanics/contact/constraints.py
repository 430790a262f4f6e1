"""The rows of a contact problem: their speeds, impulses and work."""

from typing import TypeAlias

from mbdcore.kernel.hints import inline, out_of_line
from mbdcore.kernel.jit import Floats, kernel
from mbdcore.mechanics.contact.data import AXES, NORMAL, ROCKING, TANGENT, TWIST, Problem
from mbdcore.numerics.linear import add_multiple, inner
from mbdcore.numerics.vectors import ZERO, Vector, add, add_scaled, dot, load, store

Axial: TypeAlias = tuple[float, Vector]
"""A row's speeds or impulses: along the normal, and along the three axes of friction."""

_ONE_BODY = 6
"""So few freedoms cost less written out than a loop of unknown length does."""


@kernel
def load_axial(array: Floats) -> Axial:
    return array[NORMAL], load(array, TANGENT)


@kernel
def store_axial(array: Floats, value: Axial) -> None:
    array[NORMAL] = value[0]
    store(array, value[1], TANGENT)


@kernel
def prepare_rows(problem: Problem) -> None:
    """Work out the diagonal blocks of the Delassus matrix, once the system has written the rows."""
    inline()
    freedoms = len(problem.saved_velocity) - problem.status.idle_freedoms
    for slot in range(problem.status.row_count):
        row = problem.rows[slot]
        w = row.delassus
        for axis in range(ROCKING):
            column = 0.0, ZERO
            if row.used[axis]:
                column = jacobian_times(problem, slot, problem.response[slot, axis, :freedoms])
            else:
                row.bias[axis] = 0.0
            store_axial(w[axis], column)
        row.movable = w[NORMAL, NORMAL] > problem.status.least_mobility
        if not row.movable:
            w[NORMAL, NORMAL] = 1.0
        # An axis that nothing can move, such as twist at a point, must not make the block singular.
        floor = 1e-12 * (w[NORMAL, NORMAL] + w[TANGENT, TANGENT] + w[TANGENT + 1, TANGENT + 1])
        for axis in range(TANGENT, ROCKING):
            w[axis, axis] += floor


@kernel
def _dot_body(a: Floats, b: Floats) -> float:
    """Summing the even and the odd terms apart lets it use vector instructions."""
    inline()
    even, odd = a[0] * b[0] + a[2] * b[2] + a[4] * b[4], a[1] * b[1] + a[3] * b[3] + a[5] * b[5]
    return float(even + odd)


@kernel
def jacobian_times(problem: Problem, slot: int, velocity: Floats) -> Axial:
    """A row's speeds without their bias. Those of the axes that it does not use are 0."""
    inline()
    row, jacobian = problem.rows[slot], problem.jacobian[slot]
    if len(velocity) != _ONE_BODY or not row.used[TANGENT]:
        return _jacobian_times(problem, slot, velocity)
    return _dot_body(velocity, jacobian[NORMAL]), (
        _dot_body(velocity, jacobian[TANGENT]),
        _dot_body(velocity, jacobian[TANGENT + 1]),
        _dot_body(velocity, jacobian[TWIST]) if row.used[TWIST] else 0.0,
    )


@kernel
def _jacobian_times(problem: Problem, slot: int, velocity: Floats) -> Axial:
    out_of_line()
    row, jacobian = problem.rows[slot], problem.jacobian[slot]
    if not row.used[TANGENT]:
        return inner(velocity, jacobian[NORMAL]), ZERO
    normal = first = second = 0.0
    for i in range(len(velocity)):
        normal += velocity[i] * jacobian[NORMAL, i]
        first += velocity[i] * jacobian[TANGENT, i]
        second += velocity[i] * jacobian[TANGENT + 1, i]
    return normal, (first, second, inner(velocity, jacobian[TWIST]) if row.used[TWIST] else 0.0)


@kernel
def row_speeds(problem: Problem, slot: int, velocity: Floats) -> Axial:
    """Along the normal, positive when the contact opens; and those that friction resists."""
    inline()
    normal, slip = jacobian_times(problem, slot, velocity)
    bias = problem.rows[slot].bias
    return normal + bias[NORMAL], add(slip, load(bias, TANGENT))


@kernel
def row_speed(problem: Problem, slot: int, axis: int, velocity: Floats) -> float:
    """Along one axis that the row uses."""
    bias, jacobian = float(problem.rows[slot].bias[axis]), problem.jacobian[slot, axis]
    is_body = len(velocity) == _ONE_BODY
    return bias + (_dot_body(velocity, jacobian) if is_body else inner(velocity, jacobian))


@kernel
def apply_impulses(problem: Problem, slot: int, impulses: Axial, velocity: Floats) -> None:
    """Change `velocity` by these impulses on a row."""
    inline()
    row, response = problem.rows[slot], problem.response[slot]
    normal, (first, second, twist) = impulses
    if not row.used[TANGENT]:
        add_multiple(velocity, normal, response[NORMAL])
        return
    if len(velocity) == _ONE_BODY:
        linear = _pushed(load(velocity), response, 0, normal, first, second)
        store(velocity, _pushed(load(velocity, 3), response, 3, normal, first, second), 3)
        store(velocity, linear)
    else:
        for i in range(len(velocity)):
            rubbing = first * response[TANGENT, i] + second * response[TANGENT + 1, i]
            velocity[i] += normal * response[NORMAL, i] + rubbing
    if row.used[TWIST]:
        add_multiple(velocity, twist, response[TWIST])


@kernel
def _pushed(
    speed: Vector, response: Floats, start: int, normal: float, first: float, second: float
) -> Vector:
    speed = add_scaled(speed, normal, load(response[NORMAL], start))
    speed = add_scaled(speed, first, load(response[TANGENT], start))
    return add_scaled(speed, second, load(response[TANGENT + 1], start))


@kernel
def push(problem: Problem, slot: int, axis: int, impulse: float, velocity: Floats) -> None:
    """Add to a row's impulse along one axis, and change `velocity` with it."""
    problem.rows[slot].impulse[axis] += impulse
    add_multiple(velocity, impulse, problem.response[slot, axis])


@kernel
def begin_impulses(problem: Problem, velocity: Floats) -> None:
    """Clear the impulses, and note the speeds from which their work is counted."""
    inline()
    for slot in range(problem.status.row_count):
        row = problem.rows[slot]
        row.slides, row.rocking_loss = False, 0.0
        store(row.slip_target, ZERO)
        for axis in range(AXES):
            row.impulse[axis] = 0.0
        store_axial(row.speed_before, row_speeds(problem, slot, velocity))


@kernel
def impulse_work(problem: Problem, slot: int, velocity: Floats) -> tuple[float, float]:
    """A row's mean normal speed since `begin_impulses`, and the work of its friction."""
    inline()
    row = problem.rows[slot]
    normal, slip = row_speeds(problem, slot, velocity)
    slips = add(load(row.speed_before, TANGENT), slip)
    store_axial(row.speed_after, (normal, slip))
    return 0.5 * (row.speed_before[NORMAL] + normal), 0.5 * dot(load(row.impulse, TANGENT), slips)
