"""A mass on a spring, as an mbdcore plugin."""

import math

from mbdcore.model import OK, Input, Model, Parameter, Record, State

oscillator = Model(
    "oscillator",
    "A mass on a spring, driven by a force.",
    mass=Parameter(1.0, "kg", "Moving mass", above=0),
    stiffness=Parameter(100.0, "N/m", "Spring stiffness", above=0),
    force=Input(0.0, "N", "Applied force"),
    position=State(0.0, "m", "Displacement", output=True),
    velocity=State(0.0, "m/s", "Velocity", output=True),
)


@oscillator.step
def step(m: Record, h: float) -> int:
    """Exact for a force that is a ramp, so any step size will do."""
    frequency = math.sqrt(m.stiffness / m.mass)
    rest, drift = m.force / m.stiffness, m.force_slope / m.stiffness
    offset, swing = m.position - rest, (m.velocity - drift) / frequency
    cosine, sine = math.cos(frequency * h), math.sin(frequency * h)
    m.position = rest + drift * h + offset * cosine + swing * sine
    m.velocity = drift + frequency * (swing * cosine - offset * sine)
    return OK
