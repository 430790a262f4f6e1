"""The sliding beam in a global basis. A step's cost does not depend on the number of elements.

    p'' + c p' + ω² p = f - N G p + g(s) λ,    g(s) · p + r(s) λ = 0

g holds the modes' Hermite values at the slider, λ is the multiplier, and r is the flexibility at
the slider of everything that the basis leaves out (zero for the published method). N G is the
geometric stiffness of the axial force. A step costs O(modes), or O(modes²) where N is not zero.
"""

from mbdcore.kernel.hints import inline, out_of_line
from mbdcore.kernel.jit import Floats, kernel, vector_kernel
from mbdcore.mechanics.beam.compliance import Inverse, inverse_compliance, reactions_to
from mbdcore.mechanics.beam.loads import Beam, Stage, geometric_passes, moments_are_low
from mbdcore.mechanics.beam.oscillators import (
    add_response,
    damped_energy,
    displacements,
    ramp_end,
    ramp_terms,
    rule_of,
    set_step,
    speed_series,
    start_speed,
    weigh,
)
from mbdcore.mechanics.beam.projection import (
    BLOCK,
    Scratch,
    State,
    Tables,
    cubic_rate,
    cubic_value,
    left_out,
    left_out_slope,
    locate_slider,
    project,
)
from mbdcore.numerics import radau
from mbdcore.numerics.linear import factor_cholesky, fill, solve_cholesky
from mbdcore.numerics.vectors import Vector, load, store

_Five = tuple[float, float, float, float, float]


@kernel
def settle(beam: Beam, tables: Tables, state: State, scratch: Scratch) -> bool:
    """Fill the state, in static equilibrium under the last stage. False if it is not stable."""
    project(beam, tables, state, scratch)
    now, basis, position = beam.stages[2], state.basis, state.bending.position
    count, constraint, matrix = len(position), scratch.constraint[2], scratch.matrix
    place = locate_slider(beam, tables, state, 2)
    for i in range(count):
        constraint[i] = cubic_value(state.shape_cubics[2], i, place)
    # A spring at the slider makes the stiffness definite, and the reaction makes up for it.
    spring = 1e5 * beam.bending_scale / now.slider**3
    for i in range(count):
        for j in range(count):
            matrix[i, j] = now.tension * basis.geometric[i, j]
            matrix[i, j] += spring * constraint[i] * constraint[j]
        matrix[i, i] += state.bending.stiffness[i]
        position[i], scratch.row[i] = modal_load(state, now, i), constraint[i]
    if factor_cholesky(matrix, count) >= 0:
        return False
    solve_cholesky(matrix, position, count)
    solve_cholesky(matrix, scratch.row, count)
    residual = left_out(state, 2, place)
    share = 1.0 - spring * residual
    flexibility = share * _dot(constraint, scratch.row) + residual
    beam.reaction = -_dot(constraint, position) / flexibility
    for i in range(count):
        position[i] += share * beam.reaction * scratch.row[i]
    for i in range(len(state.axial.position)):
        force = now.axial_force * basis.tip_extension[i]
        state.axial.position[i] = force / state.axial.stiffness[i]
    fill(state.inertia, 0.0)
    scratch.places[2] = place
    observe(beam, state, scratch)
    return True


@kernel
def prepare_step(beam: Beam, tables: Tables, state: State, scratch: Scratch) -> None:
    """Set the state up for steps of `beam.step`."""
    state.like_steps = 0
    set_step(state.bending, beam.step)
    set_step(state.axial, beam.step)


@vector_kernel
def try_step(beam: Beam, tables: Tables, state: State, scratch: Scratch) -> float:
    """Solve a step into `scratch`. Gives the energy that the step would damp away."""
    out_of_line()
    places = (
        locate_slider(beam, tables, state, 0),
        locate_slider(beam, tables, state, 1),
        locate_slider(beam, tables, state, 2),
    )
    for k in range(3):
        scratch.places[k] = places[k]
        scratch.left_out_slopes[k] = left_out_slope(state, k, places[k])
    for i in range(len(state.bending.position)):
        for k in range(3):
            scratch.constraint[k, i] = cubic_value(state.shape_cubics[k], i, places[k])
    stiffness = inverse_compliance(state, scratch, places)
    reactions = reactions_to(stiffness, _follow_loads(beam, state, scratch))
    scratch.work = 0.0
    passes = geometric_passes(beam)
    if passes:
        reactions = _iterate_geometric_force(beam, state, scratch, stiffness, passes)
    store(scratch.reactions, reactions)
    if beam.mass_damping + beam.stiffness_damping > 0.0:  # each call is compiled for its own case
        return _finish(state, scratch, reactions, True)
    return _finish(state, scratch, reactions, False)


@vector_kernel
def accept_step(beam: Beam, tables: Tables, state: State, scratch: Scratch) -> None:
    """Move the state to the end of the step just tried, and put its results in `beam`."""
    out_of_line()
    modes, cubics, by_stiffness = state.bending, state.shape_cubics, beam.stiffness_damping
    places, reaction = load(scratch.places), scratch.reactions[2]
    slope0 = slope1 = slope2 = power = 0.0
    for i in range(len(modes.position)):
        (p0, p1, p2), speed = _column(scratch.position, i), scratch.speed[i]
        modes.position[i], modes.speed[i] = p2, speed
        force = ramp_end(scratch.mean_load[i], scratch.load_tilt[i])
        force += scratch.constraint[2, i] * reaction
        state.inertia[i] = force - modes.stiffness[i] * (p2 + by_stiffness * speed)
        slope0 += cubic_rate(cubics[0], i, places[0]) * p0
        slope1 += cubic_rate(cubics[1], i, places[1]) * p1
        slope2 += cubic_rate(cubics[2], i, places[2]) * p2
    beam.loss += scratch.loss
    beam.reaction = reaction
    if beam.stages[2].tension != 0.0:
        for i in range(len(modes.position)):
            state.inertia[i] += scratch.geometric_force[2, i]
    observe(beam, state, scratch)
    for k, modal_slope in enumerate((slope0, slope1, slope2)):  # the slider pushes along the slope
        slope = modal_slope + scratch.left_out_slopes[k] * scratch.reactions[k]
        power += radau.WEIGHTS[k] * beam.stages[k].slider_speed * scratch.reactions[k] * slope
    beam.work += scratch.work - beam.step * len(tables.residual) * power
    if beam.axial_moves:
        _step_axially(beam, state)


@vector_kernel
def observe(beam: Beam, state: State, scratch: Scratch) -> None:
    """Put the bending's energies in `beam`, and the force and the moments of `state.inertia`."""
    inline()
    modes, inertia = state.bending, state.inertia
    strain = kinetic = tip = force = square = at_root = at_slider = 0.0
    for i in range(len(inertia)):
        strain += modes.stiffness[i] * modes.position[i] * modes.position[i]
        kinetic += modes.speed[i] * modes.speed[i]
        tip += state.basis.tip_deflection[i] * modes.position[i]
        force += state.basis.momentum[i] * inertia[i]
        square += inertia[i] * inertia[i]
        at_root += state.point_moments[0, i] * inertia[i]
        at_slider += cubic_value(state.moment_cubics, i, scratch.places[2]) * inertia[i]
    beam.strain_energy, beam.kinetic_energy, beam.tip_deflection = 0.5 * strain, 0.5 * kinetic, tip
    beam.inertia_force, beam.inertia_moments[0], beam.inertia_at_slider = force, at_root, at_slider
    beam.has_low_moments = moments_are_low(beam, square)
    if not beam.has_low_moments:
        _find_inertia_moments(beam, state)
    if beam.stages[2].tension != 0.0:
        _find_deflections(beam, state)


@vector_kernel
def steepest_slope(beam: Beam, tables: Tables, state: State, scratch: Scratch) -> float:
    """The largest magnitude of the slope at the nodes, times the length."""
    out_of_line()
    steepest = 0.0
    for value in range(1, len(state.basis.shapes), 2):
        steepest = max(steepest, abs(_dot(state.basis.shapes[value], state.bending.position)))
    return steepest


@vector_kernel
def measure(beam: Beam, tables: Tables, state: State, scratch: Scratch) -> None:
    """Put the results in `beam` that only the outputs need."""
    axial, place = state.axial, locate_slider(beam, tables, state, 2)
    energy = left_out(state, 2, place) * beam.reaction**2
    for i in range(len(axial.position)):
        energy += axial.speed[i] ** 2 + axial.stiffness[i] * axial.position[i] ** 2
    beam.energy = 0.5 * energy + beam.strain_energy + beam.kinetic_energy
    beam.tip_velocity = _dot(state.basis.tip_deflection, state.bending.speed)
    beam.tip_extension = _dot(state.basis.tip_extension, axial.position)
    _find_deflections(beam, state)
    if beam.has_low_moments:
        _find_inertia_moments(beam, state)


@vector_kernel
def modal_load(state: State, stage: Stage, i: int) -> float:
    basis = state.basis
    at_tip = stage.tip_force * basis.tip_deflection[i] + stage.tip_moment * basis.tip_slope[i]
    return float(at_tip + stage.body_load * basis.momentum[i])


@vector_kernel
def _follow_loads(beam: Beam, state: State, scratch: Scratch) -> Vector:
    """Set the modal loads and their `displacement`. Gives its deflections at the slider."""
    basis, first, last, known = state.basis, beam.stages[0], beam.stages[2], state.steady_terms
    force = ramp_terms(first.tip_force, last.tip_force)
    has_changed = first.tip_moment != known[0] or first.body_load != known[2]
    if has_changed or last.tip_moment != known[1] or last.body_load != known[3]:
        known[0], known[1] = first.tip_moment, last.tip_moment
        known[2], known[3] = first.body_load, last.body_load
        moment, body = ramp_terms(known[0], known[1]), ramp_terms(known[2], known[3])
        for i in range(len(basis.momentum)):
            slope, momentum = basis.tip_slope[i], basis.momentum[i]
            state.steady_load[0, i] = moment[0] * slope + body[0] * momentum
            state.steady_load[1, i] = moment[1] * slope + body[1] * momentum
    misses = 0.0, 0.0, 0.0
    for i in range(len(basis.momentum)):
        mean = state.steady_load[0, i] + force[0] * basis.tip_deflection[i]
        tilt = state.steady_load[1, i] + force[1] * basis.tip_deflection[i]
        scratch.mean_load[i], scratch.load_tilt[i] = mean, tilt
        misses = _displace(state, scratch, i, displacements(state.bending, i, mean, tilt), misses)
    return misses


@vector_kernel
def _displace(state: State, scratch: Scratch, i: int, d: Vector, misses: Vector) -> Vector:
    """Set a mode's `displacement`, and add its deflections at the slider to `misses`."""
    p, (g0, g1, g2) = state.bending.position[i], _column(scratch.constraint, i)
    _set_column(scratch.displacement, i, d)
    return misses[0] + g0 * (p + d[0]), misses[1] + g1 * (p + d[1]), misses[2] + g2 * (p + d[2])


@vector_kernel
def _constrained(state: State, scratch: Scratch, i: int, reactions: Vector) -> Vector:
    """A mode's stage displacements, with the slider's force."""
    g0, g1, g2 = _column(scratch.constraint, i)
    force = g0 * reactions[0], g1 * reactions[1], g2 * reactions[2]
    return add_response(state.bending, i, _column(scratch.displacement, i), force)


@vector_kernel
def _finish(state: State, scratch: Scratch, reactions: Vector, is_damped: bool) -> float:
    """Set the step's motion, its loss and the loads' work. Gives the energy that it damps away."""
    inline()
    modes, rule = state.bending, rule_of(state.bending)
    strain = kinetic = mean_work = tilt_work = loss = 0.0
    for i in range(len(modes.position)):
        p, d = modes.position[i], _constrained(state, scratch, i, reactions)
        series, speed = speed_series(rule, d), weigh(rule.end_speed, d)
        jump = start_speed(rule, series, speed) - modes.speed[i]
        _set_column(scratch.position, i, (p + d[0], p + d[1], p + d[2]))
        scratch.speed[i] = speed
        strain += modes.stiffness[i] * (series[2] * series[2])
        kinetic += jump * jump
        mean_work += scratch.mean_load[i] * series[0]
        tilt_work += scratch.load_tilt[i] * series[1]
        if is_damped:
            loss += modes.damping[i] * weigh(series, series)
    scratch.work += mean_work + tilt_work
    scratch.loss = loss * rule.rate
    return damped_energy(strain, kinetic)


@vector_kernel
def _iterate_geometric_force(
    beam: Beam, state: State, scratch: Scratch, stiffness: Inverse, passes: int
) -> Vector:
    """The reactions, with that force put into `displacement`. Sets `work` to what it does."""
    out_of_line()
    h, modes, reactions, work = beam.step, state.bending, (0.0, 0.0, 0.0), 0.0
    for i in range(len(modes.position)):
        for k in range(3):
            scratch.position[k, i] = modes.position[i] + radau.NODES[k] * h * modes.speed[i]
    for _pass in range(passes):
        _find_geometric_force(beam, state, scratch)
        misses = 0.0, 0.0, 0.0
        for i in range(len(modes.position)):
            d = displacements(modes, i, scratch.mean_load[i], scratch.load_tilt[i])
            d = add_response(modes, i, d, _column(scratch.geometric_force, i))
            misses = _displace(state, scratch, i, d, misses)
        reactions, work = reactions_to(stiffness, misses), 0.0
        for i in range(len(modes.position)):
            p, d = modes.position[i], _constrained(state, scratch, i, reactions)
            _set_column(scratch.position, i, (p + d[0], p + d[1], p + d[2]))
            for k in range(3):
                travel = radau.WEIGHTS[k] * weigh(load(radau.SPEED_FROM_DISPLACEMENT[k]), d)
                work += scratch.geometric_force[k, i] * travel
    scratch.work = work
    return reactions


@vector_kernel
def _find_geometric_force(beam: Beam, state: State, scratch: Scratch) -> None:
    for i in range(len(state.bending.position)):
        f0 = f1 = f2 = 0.0
        for j in range(len(state.bending.position)):
            g, (p0, p1, p2) = state.basis.geometric[i, j], _column(scratch.position, j)
            f0, f1, f2 = f0 + g * p0, f1 + g * p1, f2 + g * p2
        scratch.geometric_force[0, i] = -beam.stages[0].tension * f0
        scratch.geometric_force[1, i] = -beam.stages[1].tension * f1
        scratch.geometric_force[2, i] = -beam.stages[2].tension * f2


@vector_kernel
def _step_axially(beam: Beam, state: State) -> None:
    out_of_line()
    modes, rule = state.axial, rule_of(state.axial)
    mean, tilt = ramp_terms(beam.stages[0].axial_force, beam.stages[2].axial_force)
    for i in range(len(modes.position)):
        tip = state.basis.tip_extension[i]
        d = displacements(modes, i, tip * mean, tip * tilt)
        series = speed_series(rule, d)
        modes.position[i], modes.speed[i] = modes.position[i] + d[2], weigh(rule.end_speed, d)
        beam.work += tip * (mean * series[0] + tilt * series[1])
        beam.loss += modes.damping[i] * weigh(series, series) * rule.rate


@vector_kernel
def _find_inertia_moments(beam: Beam, state: State) -> None:
    out_of_line()
    at_root = beam.inertia_moments[0]  # as its peak has seen it, to the last bit
    _superpose(state.point_moments, state.inertia, beam.inertia_moments)
    beam.inertia_moments[0] = at_root


@vector_kernel
def _find_deflections(beam: Beam, state: State) -> None:
    out_of_line()
    _superpose(state.point_shapes, state.bending.position, beam.deflections)
    beam.deflections[len(beam.deflections) - 1] = beam.tip_deflection


@vector_kernel
def _superpose(table: Floats, modal: Floats, values: Floats) -> None:
    """All but the last of `values` = `table` (rows, modes) times `modal` (modes,)."""
    inline()
    for first in range(0, len(table), BLOCK):
        near = far = (0.0, 0.0, 0.0, 0.0, 0.0)
        for i in range(len(modal)):
            near = _add_five(near, table, first, i, modal[i])
            far = _add_five(far, table, first + 5, i, modal[i])
        for row, total in enumerate(near + far):
            if first + row < len(values) - 1:
                values[first + row] = total


@vector_kernel
def _add_five(sums: _Five, table: Floats, row: int, i: int, weight: float) -> _Five:
    return (
        sums[0] + table[row, i] * weight,
        sums[1] + table[row + 1, i] * weight,
        sums[2] + table[row + 2, i] * weight,
        sums[3] + table[row + 3, i] * weight,
        sums[4] + table[row + 4, i] * weight,
    )


@vector_kernel
def _column(stages: Floats, i: int) -> Vector:
    return stages[0, i], stages[1, i], stages[2, i]


@vector_kernel
def _set_column(stages: Floats, i: int, values: Vector) -> None:
    stages[0, i], stages[1, i], stages[2, i] = values


@vector_kernel
def _dot(a: Floats, b: Floats) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total
