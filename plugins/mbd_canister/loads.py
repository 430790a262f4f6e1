"""The variables for the loads along the canister."""

import math
from typing import Annotated

import numpy as np

from mbdcore.kernel.jit import Floats
from mbdcore.mechanics.canister.data import Drop
from mbdcore.mechanics.canister.loads import (
    ACCELERATION,
    AXIAL,
    BENDING,
    SHEAR,
    Envelope,
    Loads,
    add_loads,
    largest,
)
from mbdcore.mechanics.canister.mass_line import SEGMENTS, STATIONS
from mbdcore.model import Local, Output, Scratch, Work, kernel


def _along(unit: str, description: str) -> Local:
    return Local(np.zeros(STATIONS), unit, description)


class SectionLoads:
    nose_acceleration: Annotated[
        float, Output(0.0, "m/s^2", "Magnitude on the axis at the nose, gravity excluded")
    ]
    tail_acceleration: Annotated[
        float, Output(0.0, "m/s^2", "Magnitude on the axis at the tail, gravity excluded")
    ]
    angular_acceleration: Annotated[
        float, Output(0.0, "rad/s^2", "Magnitude of the angular acceleration")
    ]
    bending_moment: Annotated[float, Output(0.0, "N*m", "Largest bending moment along the body")]
    shear_force: Annotated[float, Output(0.0, "N", "Largest shear force along the body")]
    axial_force: Annotated[float, Output(0.0, "N", "Largest compression or tension along the body")]
    nose_peak_acceleration: Annotated[
        float, Output(0.0, "m/s^2", "Largest acceleration of the nose, gravity excluded")
    ]
    tail_peak_acceleration: Annotated[
        float, Output(0.0, "m/s^2", "Largest acceleration of the tail, gravity excluded")
    ]
    peak_angular_acceleration: Annotated[
        float, Output(0.0, "rad/s^2", "Largest angular acceleration so far")
    ]
    peak_bending_moment: Annotated[float, Output(0.0, "N*m", "Largest bending moment so far")]
    peak_shear_force: Annotated[float, Output(0.0, "N", "Largest shear force so far")]
    peak_axial_force: Annotated[float, Output(0.0, "N", "Largest compression or tension so far")]
    worst_bending_position: Annotated[
        float, Output(0.0, "m", "Where peak_bending_moment was, from the nose")
    ]
    worst_shear_position: Annotated[
        float, Output(0.0, "m", "Where peak_shear_force was, from the nose")
    ]
    worst_axial_position: Annotated[
        float, Output(0.0, "m", "Where peak_axial_force was, from the nose")
    ]
    stations: Annotated[Floats, _along("m", "The envelopes' places, from the nose")]
    mass_to_station: Annotated[Floats, _along("kg", "Mass between the nose and each station")]
    acceleration_envelope: Annotated[Floats, _along("m/s^2", "Largest so far at each station")]
    axial_envelope: Annotated[Floats, _along("N", "Largest axial force so far at each station")]
    shear_envelope: Annotated[Floats, _along("N", "Largest shear force so far at each station")]
    bending_envelope: Annotated[Floats, _along("N*m", "Largest moment so far at each station")]
    loads: Annotated[Loads, Work(dtype=Loads.dtype)]
    present_loads: Annotated[Envelope, Scratch(dtype=Envelope.dtype)]
    shown_evaluations: Annotated[int, Work()]
    steady_since: Annotated[float, Work()]  # when the flight or rest that the outputs show began
    shows_steady: Annotated[bool, Work(dtype=np.bool_)]
    drop: Drop


@kernel
def publish_loads(m: SectionLoads) -> None:
    """Set the outputs that have changed. In free flight or at rest none does."""
    drop, line, held, now = m.drop, m.loads.line, m.loads.held, m.present_loads
    problem = drop.problems[drop.shown_problem]
    is_flying = problem.status.row_count == 0
    is_steady = is_flying or drop.rest.is_reached
    since = drop.bodies[0].time if is_flying else drop.rest.since
    if not (is_steady and m.shows_steady and m.steady_since == since):
        m.shows_steady, m.steady_since = is_steady, since
        now.angular_acceleration = 0.0
        for kind in range(4):
            now.at_forces[kind] = 0.0
            for i in range(STATIONS):
                now.squares[kind, i] = 0.0
        body = drop.bodies[0 if is_flying else 1]
        add_loads(drop.canister, body, problem, m.loads, now)
        m.nose_acceleration = math.sqrt(now.squares[ACCELERATION, 0])
        m.tail_acceleration = math.sqrt(now.squares[ACCELERATION, SEGMENTS])
        m.angular_acceleration = math.sqrt(now.angular_acceleration)
        m.bending_moment = largest(line, now, BENDING)[0]
        m.shear_force = largest(line, now, SHEAR)[0]
        m.axial_force = largest(line, now, AXIAL)[0]
    if m.shown_evaluations > m.loads.evaluations:
        return
    m.shown_evaluations = m.loads.evaluations + 1
    for i in range(STATIONS):
        m.stations[i], m.mass_to_station[i] = i * line.spacing, line.moments[0, i]
        m.acceleration_envelope[i] = math.sqrt(held.squares[ACCELERATION, i])
        m.axial_envelope[i] = math.sqrt(held.squares[AXIAL, i])
        m.shear_envelope[i] = math.sqrt(held.squares[SHEAR, i])
        m.bending_envelope[i] = math.sqrt(held.squares[BENDING, i])
    m.nose_peak_acceleration = m.acceleration_envelope[0]
    m.tail_peak_acceleration = m.acceleration_envelope[SEGMENTS]
    m.peak_angular_acceleration = math.sqrt(held.angular_acceleration)
    m.peak_bending_moment, m.worst_bending_position = largest(line, held, BENDING)
    m.peak_shear_force, m.worst_shear_position = largest(line, held, SHEAR)
    m.peak_axial_force, m.worst_axial_position = largest(line, held, AXIAL)
