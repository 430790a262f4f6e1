"""What the sliding beam's reduced and full solvers share: the loads going in, the results out.

Lengths along the beam are fractions of its length. Deflections and time are SI. Forces and energies
are divided by the beam's own mass, and moments by that mass and the length.

A solver is a module with `settle`, `prepare_step`, `try_step`, `accept_step`, `steepest_slope` and
`measure`. Each takes a `Beam`, and the solver's own tables, state and scratch space. Over a step,
the stages' loads must be ramps.

Its continuous form is a module with `gather`, `rates` and `observe_rates`. Their vector of states
holds the bending coordinates, the axial ones, and then the speeds of both.
"""

import math
from typing import Annotated

import numpy as np

from mbdcore.kernel.hints import inline
from mbdcore.kernel.jit import Floats, kernel, vector_kernel
from mbdcore.kernel.records import Array, Struct
from mbdcore.kernel.sized import Sized
from mbdcore.numerics.vectors import Vector

_FEWEST_INTERVALS = 10
_SLOWEST_CONTRACTION = 0.3
_ITERATION_ERROR = 1e-4
_LEAST_FLEXIBILITY = 1e-7


class Stage(Struct):
    """The slider and the loads at one time."""

    slider: float
    slider_speed: float
    tip_force: float
    tip_moment: float
    body_load: float
    """An acceleration, which acts on the tip mass too."""
    axial_force: float
    tension: float
    """The axial force per length: the factor on the geometric stiffness."""


class Beam(Sized):
    # Given once
    bending_scale: float
    """EI / ρAL⁴"""
    axial_scale: float
    """E / ρL²"""
    tip_mass: float
    mass_damping: float
    stiffness_damping: float
    arms: Annotated[Floats, "points"]
    """The points' distances from the tip."""
    # Given for a step. The last stage is its end, and is the one that `settle` uses.
    step: float
    stages: Annotated[Array[Stage], 3]
    axial_moves: bool
    """Something has disturbed the axial equilibrium."""
    moment_limit: float
    """No bending moment that is lower need be found."""
    support_offset: float
    """In the continuous form: the deflection at which the slider carries nothing."""
    regularization: float
    """In the continuous form: the share of what is added for the sake of the importer's solver."""
    # From `settle` and `accept_step`
    reaction: float
    tip_deflection: float
    work: float
    loss: float
    strain_energy: float
    """Of bending, as is the kinetic energy."""
    kinetic_energy: float
    inertia_force: float
    """The mass times its acceleration, summed over the beam."""
    inertia_at_slider: float
    """The moment about the slider of that sum's part beyond it."""
    has_low_moments: bool
    """A solver has shown that, and has left `inertia_moments` to `measure`, but for the root's."""
    inertia_moments: Annotated[Floats, "points"]
    deflections: Annotated[Floats, "points"]
    """Without an axial force, a solver may leave them to `measure`."""
    # From `find_moments`
    moments: Annotated[Floats, "points"]
    """Of bending, positive where they lift the tip."""
    # From `measure`
    energy: float
    tip_velocity: float
    tip_extension: float


def point_count(stations: int) -> int:
    """Evenly spaced points that include the stations, and are enough to find the largest moment."""
    return (stations - 1) * math.ceil(_FEWEST_INTERVALS / (stations - 1)) + 1


def beam_dtype(stations: int) -> np.dtype[np.void]:
    return Beam.dtype(points=point_count(stations))


@kernel
def support_flexibility(beam: Beam, left_out: float, elements: int) -> float:
    """How far the slider gives way per reaction in the continuous form.

    That is the flexibility that the basis leaves out, and that of the element between its nodes,
    but at least 1e-7 s³ / EI, or 1e-9 without regularization. The reaction is then a function of
    the coordinates, which needs neither a constraint nor the slider's speed.
    """
    slider = beam.stages[2].slider
    place = slider * elements - math.floor(slider * elements)
    within = (place * (1.0 - place) / elements) ** 3 / 3.0
    least = _LEAST_FLEXIBILITY * max(beam.regularization, 0.01) * slider**3
    return max(left_out + within / beam.bending_scale, least / beam.bending_scale)


@kernel
def _contraction(beam: Beam, tension: float, h: float) -> float:
    # The largest ratio, over all wavelengths, of geometric stiffness to inertia plus bending.
    return 0.4 * abs(tension) * h / math.sqrt(beam.bending_scale)


@kernel
def longest_convergent_step(beam: Beam, tension: float) -> float:
    """The longest step in which the iteration on the geometric stiffness converges quickly."""
    return _SLOWEST_CONTRACTION / _contraction(beam, tension, 1.0)


@kernel
def geometric_passes(beam: Beam) -> int:
    """The fixed-point iterations that the step's geometric stiffness needs; 0 if it has none.

    Iterating keeps the factored or diagonal matrices, however the axial force changes.
    """
    tension = max(abs(beam.stages[0].tension), abs(beam.stages[2].tension))
    if tension == 0.0:
        return 0
    contraction = min(_contraction(beam, tension, beam.step), _SLOWEST_CONTRACTION)
    passes, error = 1, contraction
    while error > _ITERATION_ERROR:
        passes, error = passes + 1, error * contraction
    return passes


@vector_kernel
def _applied_powers(beam: Beam) -> Vector:
    """The loads' moment about a point that is not deflected, by powers of its distance to the tip.

    The equilibrium of the part beyond it gives the moment far more accurately than the curvature.
    """
    now = beam.stages[2]
    at_tip = now.tip_force + now.body_load * beam.tip_mass
    return now.tip_moment - now.tension * beam.tip_deflection, at_tip, 0.5 * now.body_load


@vector_kernel
def root_moment(beam: Beam) -> float:
    """The bending moment at the root."""
    constant, linear, quadratic = _applied_powers(beam)
    reaction = beam.reaction * beam.stages[2].slider
    return float(constant + linear + quadratic + reaction - beam.inertia_moments[0])


@vector_kernel
def _slider_moment(beam: Beam) -> float:
    (constant, linear, quadratic), arm = _applied_powers(beam), 1.0 - beam.stages[2].slider
    return constant + arm * (linear + arm * quadratic) - beam.inertia_at_slider


@vector_kernel
def moments_are_low(beam: Beam, inertia_square: float) -> bool:
    """Whether the moments at the supports show that none is above `moment_limit`.

    `inertia_square` is the integral of the squared acceleration over the mass. Over a free length
    l, a net load w moves the moment from its chord by at most |w| ξ (1 - ξ) √(l³ / 3) at the
    fraction ξ, by Cauchy and Schwarz.
    """
    inline()
    now = beam.stages[2]
    if now.tension != 0.0:
        return False
    load, limit, span, overhang = now.body_load, beam.moment_limit, now.slider, 1.0 - now.slider
    square = inertia_square + load * (load * (1.0 + beam.tip_mass) - 2.0 * beam.inertia_force)
    at_slider = _slider_moment(beam)
    in_overhang = square * overhang**3 < _room(limit, now.tip_moment, at_slider)
    return in_overhang and square * span**3 < _room(limit, root_moment(beam), at_slider)


@vector_kernel
def _room(limit: float, near: float, far: float) -> float:
    """Up to which |w|² l³ the moment between two ends stays within the limit."""
    # Margins a and b hold a bulge K ξ (1 - ξ) up to K = (√a + √b)², which is ≥ a + b + 2 min(a, b).
    margin = limit - max(abs(near), abs(far))
    bulge = 2.0 * (limit + margin) - abs(near + far)
    return 3.0 * bulge * bulge if margin > 0.0 else -math.inf


@vector_kernel
def find_moments(beam: Beam) -> float:
    """Set the points' `moments`. Gives the largest magnitude, there and at the slider."""
    reaction, tip = beam.reaction, len(beam.moments) - 1
    overhang, tension = 1.0 - beam.stages[2].slider, beam.stages[2].tension
    constant, linear, quadratic = _applied_powers(beam)
    for point in range(tip):
        arm = beam.arms[point]
        moment = constant - beam.inertia_moments[point] + arm * (linear + arm * quadratic)
        moment += tension * beam.deflections[point] + reaction * max(arm - overhang, 0.0)
        beam.moments[point] = moment
    beam.moments[tip], largest = beam.stages[2].tip_moment, abs(_slider_moment(beam))
    for point in range(tip + 1):
        largest = max(largest, abs(beam.moments[point]))
    return largest


@vector_kernel
def largest_crest(beam: Beam) -> float:
    """The largest magnitude between the points, by parabolas that keep off the slider's kink."""
    intervals = len(beam.moments) - 1
    slider, largest = beam.stages[2].slider * intervals, 0.0
    for point in range(1, intervals):
        left, middle, right = beam.moments[point - 1], beam.moments[point], beam.moments[point + 1]
        rise, bend = 0.5 * (right - left), left - 2.0 * middle + right
        if abs(rise) < abs(bend) and abs(point - slider) >= 1.0:
            largest = max(largest, abs(middle - 0.5 * rise * rise / bend))
    return largest


@kernel
def root_force(beam: Beam) -> float:
    """The root's transverse force on the beam, from the equilibrium of the whole."""
    now = beam.stages[2]
    applied = now.tip_force + now.body_load * (1.0 + beam.tip_mass)
    return beam.inertia_force - applied - beam.reaction
