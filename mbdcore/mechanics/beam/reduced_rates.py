"""The reduced beam as ordinary differential equations.

    p'' + c p' + ω² p = f - N G p + g(s) λ,    λ = -g(s) · p / r(s)

These are the equations of `reduced`, solved for the multiplier. All modes are independent, since
the flexibility r that the basis leaves out joins the beam to the slider as a spring.

The highest modes get numerical damping, as they do from the Radau method in `reduced`. Undamped,
they make BDF methods unstable at any useful step, and their noise swamps the supports' forces.
"""

import math

from mbdcore.kernel.jit import Floats, kernel, vector_kernel
from mbdcore.mechanics.beam.loads import Beam, support_flexibility
from mbdcore.mechanics.beam.oscillators import Oscillators
from mbdcore.mechanics.beam.projection import (
    Scratch,
    State,
    Tables,
    cubic_value,
    left_out,
    locate_slider,
)
from mbdcore.mechanics.beam.reduced import modal_load, observe
from mbdcore.numerics.linear import inner

# The added damping ratio rises from zero at the first frequency, in √(EI / ρAL⁴), to the most.
_UNDAMPED, _FULLY_DAMPED, _MOST_DAMPING = 1000.0, 2500.0, 0.7


@kernel
def gather(beam: Beam, tables: Tables, state: State, scratch: Scratch, x: Floats) -> None:
    """Fill the states x, and set the support's offset so that its reaction stays as it is."""
    _store(state.bending, x, 0)
    _store(state.axial, x, len(state.bending.position))
    deflection, flexibility = _at_slider(beam, tables, state, scratch)
    beam.support_offset = deflection + flexibility * beam.reaction


@vector_kernel
def rates(
    beam: Beam, tables: Tables, state: State, scratch: Scratch, x: Floats, out: Floats
) -> float:
    """Move the state to x, and fill `out` under the last stage. Gives the power of the damping."""
    now, basis, count, half = beam.stages[2], state.basis, len(state.inertia), len(x) // 2
    loss = _free_rates(state.bending, x, out, 0) + _free_rates(state.axial, x, out, count)
    deflection, flexibility = _at_slider(beam, tables, state, scratch)
    beam.reaction = (beam.support_offset - deflection) / flexibility
    for i in range(count):
        out[half + i] += modal_load(state, now, i) + scratch.constraint[2, i] * beam.reaction
        out[half + i] -= _added_damping(beam, state.bending, i) * state.bending.speed[i]
        if now.tension != 0.0:
            out[half + i] -= now.tension * inner(basis.geometric[i], state.bending.position)
    for i in range(half - count):
        out[half + count + i] += now.axial_force * basis.tip_extension[i]
    return loss


@kernel
def observe_rates(
    beam: Beam, tables: Tables, state: State, scratch: Scratch, accelerations: Floats
) -> None:
    """After `rates`, put in `beam` what `accept_step` would."""
    for i in range(len(state.inertia)):
        state.inertia[i] = accelerations[i] + beam.mass_damping * state.bending.speed[i]
    scratch.places[2] = locate_slider(beam, tables, state, 2)
    observe(beam, state, scratch)


@kernel
def _at_slider(beam: Beam, tables: Tables, state: State, scratch: Scratch) -> tuple[float, float]:
    """The modes' deflection there, and the support's flexibility. Sets the last `constraint`."""
    row, place = scratch.constraint[2], locate_slider(beam, tables, state, 2)
    for i in range(len(row)):
        row[i] = cubic_value(state.shape_cubics[2], i, place)
    residual = left_out(state, 2, place)
    flexibility = support_flexibility(beam, residual, len(tables.residual))
    return inner(row, state.bending.position), flexibility


@kernel
def _added_damping(beam: Beam, modes: Oscillators, i: int) -> float:
    """What a mode's own damping coefficient lacks."""
    frequency = math.sqrt(modes.stiffness[i])
    share = (frequency / math.sqrt(beam.bending_scale) - _UNDAMPED) / (_FULLY_DAMPED - _UNDAMPED)
    ratio = beam.regularization * _MOST_DAMPING * min(share, 1.0)
    return float(max(2.0 * ratio * frequency - modes.damping[i], 0.0))


@kernel
def _store(modes: Oscillators, x: Floats, first: int) -> None:
    for i in range(len(modes.position)):
        x[first + i], x[len(x) // 2 + first + i] = modes.position[i], modes.speed[i]


@vector_kernel
def _free_rates(modes: Oscillators, x: Floats, out: Floats, first: int) -> float:
    """Load the modes from x, and set their rates without loads. Gives the power of the damping."""
    speeds, loss = len(x) // 2 + first, 0.0
    for i in range(len(modes.position)):
        position, speed = x[first + i], x[speeds + i]
        modes.position[i], modes.speed[i], out[first + i] = position, speed, speed
        out[speeds + i] = -modes.stiffness[i] * position - modes.damping[i] * speed
        loss += modes.damping[i] * speed * speed
    return loss
