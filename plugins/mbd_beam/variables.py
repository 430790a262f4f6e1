"""The variables of `sliding_beam`, as its kernels see them."""

from typing import Annotated

from mbdcore.kernel.jit import Floats
from mbdcore.kernel.records import Struct
from mbdcore.mechanics.beam.loads import Beam
from mbdcore.model import Input, Output, Parameter, StepCap, Variables, Work
from mbdcore.numerics.signals import SmoothPath


class ExchangeMemory(Struct):
    """What Model Exchange keeps beside the states."""

    first_energy: float
    # At the last accepted step or event
    time: float
    slider_position: float
    peaks: Annotated[Floats, 5]
    # The slider's distance from its input, and that distance's rate, just after its last jump
    jump_time: float
    jump_offset: float
    jump_speed: float


class _LoadsAndMotion(Variables):
    length: Annotated[float, Parameter(2.0, "m", "Length", above=0)]
    youngs_modulus: Annotated[float, Parameter(210e9, "Pa", "Young's modulus", above=0)]
    density: Annotated[float, Parameter(7850.0, "kg/m^3", "Density", above=0)]
    area: Annotated[float, Parameter(4e-4, "m^2", "Area of the section", above=0)]
    second_moment: Annotated[
        float, Parameter(0.02**4 / 12, "m^4", "Second moment of the section's area", above=0)
    ]
    tip_mass: Annotated[float, Parameter(0.0, "kg", "Point mass at the tip", minimum=0)]
    gravity: Annotated[float, Parameter(0.0, "m/s^2", "Gravity, towards negative deflections")]
    rayleigh_mass: Annotated[
        float, Parameter(0.0, "1/s", "Damping in proportion to the mass", minimum=0)
    ]
    rayleigh_stiffness: Annotated[
        float, Parameter(0.0, "s", "Damping in proportion to the stiffness", minimum=0)
    ]
    max_step: Annotated[
        float, Parameter(0.0, "s", "Longest internal step; 0 leaves it to the model", minimum=0)
    ]
    regularization: Annotated[
        float,
        Parameter(
            1.0,
            "",
            "In Model Exchange, the share of the damping and the slider's give that help a solver",
            minimum=0,
            maximum=1,
        ),
    ]
    tip_force: Annotated[float, Input(0.0, "N", "Transverse force at the tip")]
    tip_axial_force: Annotated[
        float, Input(0.0, "N", "Axial force at the tip, positive in tension")
    ]
    tip_moment: Annotated[
        float, Input(0.0, "N*m", "Moment at the tip, positive when it lifts the tip")
    ]
    base_acceleration: Annotated[
        float, Input(0.0, "m/s^2", "Transverse acceleration of the root and slider")
    ]
    tip_deflection: Annotated[
        float, Output(0.0, "m", "Deflection of the tip, relative to the base")
    ]
    tip_velocity: Annotated[float, Output(0.0, "m/s", "Rate of tip_deflection")]
    tip_extension: Annotated[float, Output(0.0, "m", "Elastic stretch of the beam's axis")]
    slider_force: Annotated[float, Output(0.0, "N", "Force of the slider on the beam")]
    root_force: Annotated[float, Output(0.0, "N", "Transverse force of the root on the beam")]
    root_moment: Annotated[float, Output(0.0, "N*m", "Moment of the root on the beam")]
    energy: Annotated[float, Output(0.0, "J", "Kinetic plus strain energy, relative to the base")]
    work: Annotated[
        float, Output(0.0, "J", "Work of the tip loads, gravity, base acceleration and slider")
    ]
    dissipated_energy: Annotated[float, Output(0.0, "J", "Energy lost to damping")]
    bending_moment: Annotated[
        float, Output(0.0, "N*m", "Largest bending moment at the stations and the slider")
    ]
    peak_bending_moment: Annotated[
        float, Output(0.0, "N*m", "Largest bending moment so far, anywhere on the beam")
    ]
    peak_tip_deflection: Annotated[
        float, Output(0.0, "m", "Largest magnitude of tip_deflection so far")
    ]
    slider_location: Annotated[
        float, Output(0.0, "m", "Where the model has the slider, after smoothing")
    ]


class BeamVariables(StepCap, _LoadsAndMotion):
    peak_slider_force: Annotated[
        float, Output(0.0, "N", "Largest magnitude of slider_force so far")
    ]
    peak_root_force: Annotated[float, Output(0.0, "N", "Largest magnitude of root_force so far")]
    peak_root_moment: Annotated[
        float, Output(0.0, "N*m", "Largest magnitude of root_moment so far")
    ]

    path: Annotated[SmoothPath, Work(dtype=SmoothPath.dtype)]
    mass: Annotated[float, Work()]
    per_mass: Annotated[float, Work()]
    per_length: Annotated[float, Work()]
    first_axial_force: Annotated[float, Work()]
    # Step control: the error, taken against `top_energy`, allows `wanted_step`.
    bending_step: Annotated[float, Work()]
    wanted_step: Annotated[float, Work()]
    top_energy: Annotated[float, Work()]
    step_debt: Annotated[float, Work()]
    exchange: Annotated[ExchangeMemory, Work(dtype=ExchangeMemory.dtype)]
    # For the failures' messages
    nearest: Annotated[float, Work()]
    farthest: Annotated[float, Work()]
    asked_position: Annotated[float, Work()]
    compression: Annotated[float, Work()]
    buckling_load: Annotated[float, Work()]
    tension: Annotated[float, Work()]
    tension_limit: Annotated[float, Work()]
    slope: Annotated[float, Work()]
    slope_limit: Annotated[float, Work()]
    needed_step: Annotated[float, Work()]

    # From `prepare`. The last three are the solver's own.
    slider_position: float
    shape: Floats
    beam: Beam
    slider_range: Floats
    pinned: bool
    buckling_table: Floats
    most_tension: float
    tables: object
    state: object
    scratch: object

    tip_force_slope: float
    tip_axial_force_slope: float
    tip_moment_slope: float
    base_acceleration_slope: float
    slider_position_slope: float
    slider_position_has_slope: int
