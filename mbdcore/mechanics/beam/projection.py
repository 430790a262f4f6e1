"""The beam projected on a global basis: the reduced solver's records, and how they are filled."""

import math
from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from mbdcore.kernel.hints import out_of_line
from mbdcore.kernel.jit import Floats, kernel, python_function, vector_kernel
from mbdcore.kernel.sized import Sized
from mbdcore.mechanics.beam.basis import AXIAL_COORDINATES, Modes, axial_modes
from mbdcore.mechanics.beam.elements import (
    Weights,
    bending_loads,
    geometric_matrix,
    hermite,
    hermite_powers,
    integrate_outboard,
)
from mbdcore.mechanics.beam.loads import Beam, point_count
from mbdcore.mechanics.beam.oscillators import Oscillators, add_point_mass
from mbdcore.numerics.linear import fill

RESIDUAL_DEGREE = 6
"""A flexibility is a product of two cubic shapes."""
BLOCK = 10
"""The points whose sums over the modes are taken together."""


class Projection(Sized):
    """What depends on the modes' shapes. The last axis runs over the modes."""

    shapes: Annotated[Floats, ("values", "modes")]
    """The nodal values."""
    moments: Annotated[Floats, ("values", "modes")]
    """The nodal bending moment of a unit acceleration's inertia."""
    tip_deflection: Annotated[Floats, "modes"]
    tip_slope: Annotated[Floats, "modes"]
    momentum: Annotated[Floats, "modes"]
    """Of a unit speed. It is also the modal force of a unit body load."""
    geometric: Annotated[Floats, ("modes", "modes")]
    tip_extension: Annotated[Floats, AXIAL_COORDINATES]


class Tables(Sized):
    """The dimensionless beam with no tip mass."""

    eigenvalues: Annotated[Floats, "modes"]
    axial_eigenvalues: Annotated[Floats, AXIAL_COORDINATES]
    basis: Projection
    residual: Annotated[Floats, ("elements", RESIDUAL_DEGREE + 1)]
    """The flexibility that the basis leaves out, by rising power of the place in each element."""


class State(Sized):
    bending: Oscillators
    axial: Oscillators
    basis: Projection
    """With the tip mass."""
    point_shapes: Annotated[Floats, ("rows", "modes")]
    """A row for each point but the tip, and zeros to fill the last block."""
    point_moments: Annotated[Floats, ("rows", "modes")]
    inertia: Annotated[Floats, "modes"]
    """The accelerations, with the mass-proportional damping added."""
    steady_load: Annotated[Floats, (2, "modes")]
    """The mean and the tilt of the loads that seldom change."""
    # Within the element under the slider, by rising power of the place in it
    shape_cubics: Annotated[Floats, (3, 4, "modes")]
    """By stage."""
    moment_cubics: Annotated[Floats, (4, "modes")]
    """At the last stage."""
    cross_compliance: Annotated[Floats, (3, 4, 4, 2)]
    """Of `compliance`'s S: by pair of stages, both their powers, and side of the diagonal."""
    residual_powers: Annotated[Floats, (3, RESIDUAL_DEGREE + 1)]
    """By stage."""
    residual_slope_powers: Annotated[Floats, (3, RESIDUAL_DEGREE)]
    elements: Annotated[Floats, 3]
    """Each stage's element, or -1 before it has one."""
    own_compliance: Annotated[Floats, (3, RESIDUAL_DEGREE + 1)]
    """The diagonal of `compliance`'s S."""
    like_steps: int
    """How many have had this size and these elements."""
    steady_terms: Annotated[Floats, 4]
    """The tip moment and the body load that `steady_load` is of, at the first and last stage."""


class Scratch(Sized):
    # Of the step that is being tried
    mean_load: Annotated[Floats, "modes"]
    load_tilt: Annotated[Floats, "modes"]
    constraint: Annotated[Floats, (3, "modes")]
    displacement: Annotated[Floats, (3, "modes")]
    """From the step's start, without the slider's force."""
    position: Annotated[Floats, (3, "modes")]
    geometric_force: Annotated[Floats, (3, "modes")]
    speed: Annotated[Floats, "modes"]
    """At its end."""
    # Of the start
    row: Annotated[Floats, "modes"]
    matrix: Annotated[Floats, ("modes", "modes")]
    vectors: Annotated[Floats, ("modes", "modes")]
    axial_matrix: Annotated[Floats, (AXIAL_COORDINATES, AXIAL_COORDINATES)]
    axial_vectors: Annotated[Floats, (AXIAL_COORDINATES, AXIAL_COORDINATES)]
    cross_compliance: Annotated[Floats, (3, 2)]
    # The results of the step that is being tried
    places: Annotated[Floats, 3]
    """Of the slider in its element."""
    left_out_slopes: Annotated[Floats, 3]
    reactions: Annotated[Floats, 3]
    work: float
    """Without the slider's."""
    loss: float


def reduced_records(
    modes: Modes, stations: int
) -> tuple[NDArray[np.void], np.dtype[np.void], np.dtype[np.void]]:
    """The `Tables` of a basis, and the dtypes of its `State` and `Scratch`."""
    values, count = modes.nodal.shape
    elements = values // 2 - 1
    projection = Projection.dtype(values=values, modes=count)
    tables = np.zeros((), Tables.dtype(modes=count, elements=elements, basis=projection))
    basis = tables["basis"]
    tables["eigenvalues"], basis["shapes"] = modes.eigenvalues, modes.nodal
    tables["axial_eigenvalues"], basis["tip_extension"] = axial_modes(elements)
    python_function(integrate_outboard)(modes.nodal, basis["moments"], elements)
    loads = bending_loads(elements) @ modes.nodal
    basis["tip_deflection"], basis["tip_slope"], basis["momentum"] = loads
    basis["geometric"] = modes.nodal.T @ (geometric_matrix(elements) @ modes.nodal)
    for element in range(elements):
        cubics = hermite_powers(elements) @ modes.residual[2 * element : 2 * element + 4]
        for power, products in enumerate(cubics @ cubics.T):
            tables["residual"][element, power : power + 4] += products
    state = State.dtype(
        bending=Oscillators.dtype(modes=count),
        axial=Oscillators.dtype(modes=AXIAL_COORDINATES),
        basis=projection,
        rows=math.ceil((point_count(stations) - 1) / BLOCK) * BLOCK,
        modes=count,
    )
    return tables, state, Scratch.dtype(modes=count)


@kernel
def project(beam: Beam, tables: Tables, state: State, scratch: Scratch) -> None:
    """Fill the state's constant parts for this very beam: its scales, tip mass and damping."""
    bare, basis, vectors = tables.basis, state.basis, scratch.vectors
    bending, axial, elements = state.bending, state.axial, len(tables.residual)
    count = len(bending.position)
    for i in range(count):
        bending.stiffness[i] = beam.bending_scale * tables.eigenvalues[i]
    for i in range(AXIAL_COORDINATES):
        axial.stiffness[i] = beam.axial_scale * tables.axial_eigenvalues[i]
    add_point_mass(bending.stiffness, bare.tip_deflection, beam.tip_mass, scratch.matrix, vectors)
    add_point_mass(
        axial.stiffness,
        bare.tip_extension,
        beam.tip_mass,
        scratch.axial_matrix,
        scratch.axial_vectors,
    )
    _transform(bare.tip_extension, scratch.axial_vectors, basis.tip_extension)
    _transform(bare.tip_deflection, vectors, basis.tip_deflection)
    _transform(bare.tip_slope, vectors, basis.tip_slope)
    _transform(bare.momentum, vectors, basis.momentum)
    for value in range(len(bare.shapes)):
        _transform(bare.shapes[value], vectors, basis.shapes[value])
        _transform(bare.moments[value], vectors, basis.moments[value])
    for i in range(count):
        _transform(bare.geometric[i], vectors, scratch.matrix[i])
    for i in range(count):
        for j in range(count):
            scratch.row[j] = scratch.matrix[j, i]
        _transform(scratch.row, vectors, basis.geometric[i])

    for i in range(AXIAL_COORDINATES):
        axial.damping[i] = beam.mass_damping + beam.stiffness_damping * axial.stiffness[i]
    for i in range(count):
        bending.damping[i] = beam.mass_damping + beam.stiffness_damping * bending.stiffness[i]
        tip_momentum = beam.tip_mass * basis.tip_deflection[i]
        basis.momentum[i] += tip_momentum
        for node in range(elements + 1):
            basis.moments[2 * node, i] += tip_momentum * (1.0 - node / elements)
            basis.moments[2 * node + 1, i] -= tip_momentum
    points = len(beam.deflections)
    for point in range(points - 1):
        element, weights, _ = hermite(point / (points - 1), elements)
        for i in range(count):
            state.point_shapes[point, i] = mode_value(basis.shapes, i, element, weights)
            state.point_moments[point, i] = mode_value(basis.moments, i, element, weights)
    fill(state.elements, -1.0)


@vector_kernel
def mode_value(nodal: Floats, i: int, element: int, weights: Weights) -> float:
    """`interpolate` for mode i of a (values, modes) table."""
    first = 2 * element
    near = weights[0] * nodal[first, i] + weights[1] * nodal[first + 1, i]
    return float(near + weights[2] * nodal[first + 2, i] + weights[3] * nodal[first + 3, i])


@vector_kernel
def locate_slider(beam: Beam, tables: Tables, state: State, k: int) -> float:
    """The slider's place in its element at stage k, from 0 to 1. Makes the cubics current."""
    along = beam.stages[k].slider * len(tables.residual)
    if not 0.0 <= along - state.elements[k] < 1.0:
        _enter_element(beam, tables, state, k, along)
    return float(along - state.elements[k])


@kernel
def _enter_element(beam: Beam, tables: Tables, state: State, k: int, along: float) -> None:
    out_of_line()
    element = min(max(int(along), 0), len(tables.residual) - 1)
    if element == state.elements[k]:  # the slider is at the very tip
        return
    state.elements[k], state.like_steps = element, 0
    for power in range(RESIDUAL_DEGREE + 1):
        state.residual_powers[k, power] = tables.residual[element, power] / beam.bending_scale
    # The force and the point move together, and by reciprocity each gives half of the derivative.
    for power in range(1, RESIDUAL_DEGREE + 1):
        state.residual_slope_powers[k, power - 1] = 0.5 * power * state.residual_powers[k, power]
    _fill_cubics(state.basis.shapes, element, state.shape_cubics[k])
    if k == 2:
        _fill_cubics(state.basis.moments, element, state.moment_cubics)


@kernel
def _fill_cubics(nodal: Floats, element: int, cubics: Floats) -> None:
    first, size = 2 * element, 1.0 / (len(nodal) // 2 - 1)
    for i in range(nodal.shape[1]):
        near, change = nodal[first, i], nodal[first + 2, i] - nodal[first, i]
        near_slope, far_slope = size * nodal[first + 1, i], size * nodal[first + 3, i]
        cube = near_slope + far_slope - 2.0 * change
        cubics[0, i], cubics[1, i] = near, near_slope
        cubics[2, i], cubics[3, i] = change - near_slope - cube, cube


@vector_kernel
def cubic_value(cubics: Floats, i: int, place: float) -> float:
    """Mode i of a (4, modes) table of cubics."""
    return float(
        cubics[0, i] + place * (cubics[1, i] + place * (cubics[2, i] + place * cubics[3, i]))
    )


@vector_kernel
def cubic_rate(cubics: Floats, i: int, place: float) -> float:
    """The derivative of `cubic_value` by the place."""
    return float(cubics[1, i] + 2.0 * place * (cubics[2, i] + 1.5 * place * cubics[3, i]))


@vector_kernel
def left_out(state: State, k: int, place: float) -> float:
    """The deflection that the basis leaves out at the slider, per unit force there.

    `locate_slider` has given the place for the stage k.
    """
    return polynomial(state.residual_powers[k], place)


@vector_kernel
def left_out_slope(state: State, k: int, place: float) -> float:
    """The slope that goes with `left_out`, per element."""
    return polynomial(state.residual_slope_powers[k], place)


@vector_kernel
def polynomial(powers: Floats, x: float) -> float:
    value = powers[len(powers) - 1]
    for power in range(len(powers) - 2, -1, -1):  # Horner's rule
        value = value * x + powers[power]
    return float(value)


@kernel
def _transform(row: Floats, vectors: Floats, product: Floats) -> None:
    for column in range(len(vectors)):
        total = 0.0
        for k in range(len(vectors)):
            total += row[k] * vectors[k, column]
        product[column] = total
