"""The parts of `Data` that belong to structural steps and to the search for an equilibrium."""

from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from mbdcore.kernel.directory import SCRATCH, Directory
from mbdcore.kernel.jit import Floats, Integers
from mbdcore.kernel.records import Array, Struct
from mbdcore.mechanics.multibody.model import Triple


class Structure(Directory):
    """What structural steps keep of the stiff forces in `Data.dampers`, and of the last step."""

    is_chosen: bool
    countdown: int  # steps until it is chosen again, or else until the rows are renewed
    reach: float  # γ h of the factors; 0 if there are none
    only_checks: bool  # `add_damper` compares each row with the one that is kept
    has_changed: bool  # and has found a difference
    locked: Annotated[NDArray[np.bool_], "freedoms"]  # when the rows were written
    losses: Annotated[Integers, "damper_rows"]  # the state that holds what each row dissipates
    gain: Annotated[Floats, "damper_rows freedoms"]  # (J A⁻¹ Jᵀ + c)⁻¹ J A⁻¹
    dense_rows: Annotated[Integers, "damper_rows"]  # of `frozen_tangent`: G, whose gain is G B⁻¹
    dense_count: int
    last_step: float  # or 0 if its trends are forgotten
    state_trend: Annotated[Floats, "states"]  # this and the next: the change per second
    rate_trend: Annotated[Floats, "states"]
    first_state: Annotated[Floats, "states"]
    excursion: float  # of any coordinate from `first_state` so far, in rad or sizes
    deflection: float  # the largest modal coordinate so far, per its scale
    peak_energy: float  # twice the largest kinetic energy so far
    defect: float  # of the last step's forces, per the tolerance
    inertias: Annotated[Floats, "freedoms"]  # of each freedom while all others give way
    weighing_countdown: int  # renewals of the rows until those are renewed too
    motions: Annotated[Floats, "4 motion", SCRATCH]  # each a displacement, then speeds


class Support(Struct):
    """A contact or stop during the search for an equilibrium."""

    closed: bool
    slides: bool
    multiplier: float  # a rigid one's force at a depth of zero
    slip: Triple  # since it closed
    shift: Triple  # how its point moves with a trial motion


class Balance(Directory):
    """The search for an equilibrium."""

    directions: Annotated[Floats, "balanced balanced", SCRATCH]  # in which it can move
    pivots: Annotated[Integers, "balanced", SCRATCH]
    count: int
    weakest: int  # the direction at which the factoring has failed
    stiffness: Annotated[Floats, "balanced balanced", SCRATCH]
    factor: Annotated[Floats, "balanced balanced", SCRATCH]
    vectors: Annotated[Floats, "8 balanced", SCRATCH]
    supports: Annotated[Array[Support], "geometries"]
