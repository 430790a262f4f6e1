"""`Data`: the state of a mechanism, and all that is worked out from it. It starts as zeros."""

from typing import Annotated, TypeAlias

import numpy as np
from numpy.typing import NDArray

from mbdcore.kernel.directory import SCRATCH, Directory
from mbdcore.kernel.jit import Floats, Integers
from mbdcore.kernel.records import Array, Struct
from mbdcore.mechanics.contact import data as contact
from mbdcore.mechanics.contact.data import AXES
from mbdcore.mechanics.contact.impact_log import COLUMNS
from mbdcore.mechanics.contact.limiter import Limiter
from mbdcore.mechanics.multibody.model import Status, Symmetric, Triple
from mbdcore.mechanics.multibody.workspace import Balance, Structure
from mbdcore.numerics.step_control import SteadySteps

Flags: TypeAlias = NDArray[np.bool_]


class Spatial(Struct):
    """An acceleration or a wrench, at a link's origin."""

    angular: Triple
    linear: Triple


class Frame(Struct):
    mass: float  # this and the next two are set at the start, about the origin in the link's axes
    own_moment: Triple  # mass × centre
    own_inertia: Symmetric
    sine: float  # this and the next: of a hinge's angle
    cosine: float
    rotation: Annotated[Floats, (3, 3)]
    origin: Triple
    arm: Triple  # from the parent's origin
    axis: Triple
    lean: Triple  # the spin per speed of a slide, which only a bent telescope has
    spin: Triple
    velocity: Triple
    moment: Triple
    inertia: Symmetric
    spin_bias: Triple  # what the velocities add to the parent's acceleration
    velocity_bias: Triple


class Articulated(Struct):
    turning: Symmetric  # the articulated inertia is [[turning, coupling], [couplingᵀ, shifting]]
    coupling: Annotated[Floats, (3, 3)]
    shifting: Symmetric
    is_locked: bool
    # U / D, or U if it is locked, where U is that inertia times the joint's axis. It is about the
    # parent's origin, unless the link is a telescope's.
    gain: Spatial
    inertia: float  # D: along the axis
    mobility: float  # 1 / D, unless it is locked
    joint_acceleration: float  # if the parent did not accelerate
    acceleration: Spatial  # of a link with branches, due to the loads of the last solve


class Composite(Struct):
    """A link and all that it carries, as one rigid body about the link's origin."""

    mass: float
    moment: Triple
    inertia: Symmetric


class BeamState(Struct):
    polar: float  # this and the next two are set at the start: the inertia about its axis,
    torsional: float  # GJ,
    weakest: float  # and the lesser EI
    axes: Annotated[Floats, (3, 3)]
    mean_bias: float  # this and the next: what the modes' speeds add to its axial acceleration
    rise_bias: float
    load: float  # its compression, in EI / L²
    lasting_load: float  # that, through a low-pass filter of the `bending_time`
    settled_load: float  # and through another
    bending_time: float
    stable_load: float  # up to which it is known not to buckle


class ModeState(Struct):
    mass: float  # this and the next two are set at the start
    stiffness: float
    damping: float
    mean: float  # this and the next: of the axial motion per speed
    rise: float
    momentum: Spatial  # the beam's, per speed
    lasting: float  # a stretching mode's coordinate, filtered like its beam's load


class Particle(Struct):
    """A coefficient of a beam's axis, relative to its frame."""

    place: Triple
    velocity: Triple
    load: Triple  # mass × (acceleration - gravity)


class Lock(Struct):
    """What dry friction and rigid stops do to one freedom."""

    rubs: bool  # it has friction that sticks
    on_lower: bool
    on_upper: bool
    stop: float  # the position of the one that it is on
    at_rest: bool
    locked: bool
    breaks_away: bool  # its friction at rest is above Coulomb's
    sliding: bool  # its friction has fallen from the breakaway level to Coulomb's
    direction: float  # ±1 while it moves or is about to, with friction or beside a stop; else 0
    friction: float  # the most that friction can exert now: the sum of the next two
    own_friction: float
    mesh_friction: float  # of the gears whose input this is
    mesh_effort: float  # what that exerts while it slides
    start_friction: float  # this and the next: at the last time known to be before any event
    start_effort: float
    overrun: float  # if this step may pass its halt: the speed up to which it is then arrested
    driven: bool  # it is always locked, to the acceleration that the next one points to
    acceleration: int  # an index in the state
    led: bool  # drives alone decide its motion, so its friction holds nothing
    contact_effort: float  # what the contacts add to the drive's effort


class Delassus(Directory):
    count: int
    freedoms: Annotated[Integers, "size"]  # of a unit row, or -1
    jacobian: Annotated[Floats, "size freedoms"]
    response: Annotated[Floats, "size freedoms"]  # A⁻¹ Jᵀ
    compliance: Annotated[Floats, "size"]
    factor: Annotated[Floats, "size size"]
    multipliers: Annotated[Floats, "size"]


class FrozenTree(Directory):
    """What `solve_tree` takes from `Data`, as it was at some time."""

    frames: Annotated[Array[Frame], "frozen_links"]
    articulated: Annotated[Array[Articulated], "frozen_links"]
    wrenches: Annotated[Array[Spatial], "frozen_links", SCRATCH]
    columns: Annotated[Array[Spatial], "frozen_columns"]
    modal_loads: Annotated[Floats, "frozen_modes", SCRATCH]
    modal_inertia: Annotated[Floats, "frozen_modes most_modes"]
    modal_momenta: Annotated[Array[Spatial], "frozen_modes"]


class DamperLaw(Struct):
    damping: float
    stiffness: float
    too_fast: Status
    mobility: float  # the row's J A⁻¹ Jᵀ


class Contacts(Directory):
    """The contact driver's `Problem`."""

    status: contact.Status
    laws: Annotated[Array[contact.Law], "surfaces"]
    contacts: Annotated[Array[contact.Contact], "geometries"]
    rows: Annotated[Array[contact.Row], "contact_rows"]
    jacobian: Annotated[Floats, f"contact_rows {AXES} freedoms"]
    response: Annotated[Floats, f"contact_rows {AXES} freedoms"]
    saved_velocity: Annotated[Floats, "freedoms", SCRATCH]
    trial_velocity: Annotated[Floats, "freedoms", SCRATCH]


class ContactMotion(Struct):
    point_velocity: Triple
    normal_rate: Triple


class SurfaceResult(Struct):
    force: float  # the output: the present force if rigid, and otherwise the mean
    present_force: float
    mean_force: float
    peak_force: float
    impulse: float
    impulse_before: float  # at the last communication point
    peak_depth: float
    limiter_strain: float
    limiter_energy: float


class Peaks(Struct):
    force: float
    torque: float


class Ledger(Struct):
    kinetic: float
    potential: float
    dissipated: float
    work: float
    constraint_error: float


class Data(Directory):
    """The comments above the groups name the modules that write them."""

    # The caller
    time: float  # at the start of the communication step
    inputs: Annotated[Floats, "inputs"]
    inputs_slope: Annotated[Floats, "inputs"]
    # elements
    total_mass: float
    initial_position: Annotated[Floats, "freedoms", SCRATCH]  # this and the next: to be assembled
    initial_velocity: Annotated[Floats, "freedoms", SCRATCH]
    surface_results: Annotated[Array[SurfaceResult], "surfaces"]
    # runge_kutta, imex, rosenbrock, stiffness
    state: Annotated[Floats, "states"]
    start_state: Annotated[Floats, "states", SCRATCH]  # after any opening kick
    stages: Annotated[Floats, "6 states", SCRATCH]
    error: Annotated[Floats, "states", SCRATCH]
    trend: Annotated[Floats, "freedoms"]  # the last implicit step's mean accelerations
    switch_countdown: int  # steps until the next stiffness test; below 0, minus the implicit ones
    joints_are_stiff: bool  # by their own damping, at the last test
    armature: Annotated[Floats, "freedoms"]  # added to the diagonal of A, in an implicit stage
    stage_speeds: Annotated[Floats, "freedoms", SCRATCH]  # that stage's, less γ h q''
    wants_stiffness: bool  # `dampers` also takes the rows that have no damping
    joint_damping: Annotated[Floats, "freedoms", SCRATCH]
    dampers: Annotated[Delassus, "damper_rows"]
    damper_laws: Annotated[Array[DamperLaw], "damper_rows"]
    # structural, equilibrium
    structure: Structure
    bare_tree: FrozenTree  # this and the next: see `frozen_tangent`
    stiffened_tree: FrozenTree
    balance: Balance
    # stepping, event_location
    duration: float  # of the communication step, or 0 before the first
    rates_are_stale: bool  # an element's `plan` or `track` has changed its loads
    next_step: float
    event_step: float  # the step size that should end where a joint next locks or is released
    has_only_stops: bool  # every geometry is a rigid stop or a joint's dry friction
    has_dense_output: bool  # the last step had an interpolant, on which its events were found
    interpolant: Annotated[Floats, "3 states", SCRATCH]  # its terms in θ, θ² and θ³
    halts: Annotated[Floats, "freedoms", SCRATCH]  # the θ at which each joint comes to rest
    lag: float  # how far the state is behind the caller's time, if the steps were capped
    kept_state: Annotated[Floats, "states", SCRATCH]  # to which a rejected step returns
    least_accurate: Status  # names the element with the largest error in the last step
    window_steps: int  # the steps tried since the progress was last judged
    window_time: float  # and the time that they have gained
    # kinematics, rnea, aba
    frames: Annotated[Array[Frame], "links"]
    accelerations: Annotated[Array[Spatial], "links"]
    wrenches: Annotated[Array[Spatial], "links", SCRATCH]  # that each link's joint must exert
    articulated: Annotated[Array[Articulated], "links"]
    # flexible
    beams: Annotated[Array[BeamState], "beams"]
    modes: Annotated[Array[ModeState], "modes"]
    particles: Annotated[Array[Particle], "particles"]
    columns: Annotated[Array[Spatial], "columns"]  # a section's motion per speed of each mode
    modal_loads: Annotated[Floats, "modes", SCRATCH]  # that the modes need, beside `wrenches`
    modal_inertia: Annotated[Floats, "modes most_modes"]
    modal_momenta: Annotated[Array[Spatial], "modes"]
    # dynamics
    present_inputs: Annotated[Floats, "inputs"]
    rates: Annotated[Floats, "states"]  # of the state, without the contacts
    efforts: Annotated[Floats, "freedoms", SCRATCH]  # the joints' unbalanced forces and torques
    lock_efforts: Annotated[Floats, "freedoms"]
    lock_impulses: Annotated[Floats, "freedoms", SCRATCH]
    lock_rows: Annotated[Delassus, "lock_rows"]  # only with constraints
    # constraints, partitioning, assembly
    residuals: Annotated[Floats, "rows", SCRATCH]
    tableau: Annotated[Floats, "rows tableau_columns"]
    pivots: Annotated[Integers, "rows"]
    found_rank: int  # of the tableau
    rank: int  # of the partition, which is higher at a singular position
    partition: Annotated[Integers, "freedoms"]  # the dependent freedoms, then the independent
    basis: Annotated[Floats, "reduced reduced"]  # Gᵀ
    particular: Annotated[Floats, "freedoms"]  # H
    composites: Annotated[Array[Composite], "composite_links", SCRATCH]
    joint_inertia: Annotated[Floats, "reduced reduced", SCRATCH]  # A
    bare_inertia: Annotated[Floats, "reduced reduced"]  # Gᵀ A G, without any armature
    reduced_inertia: Annotated[Floats, "reduced reduced"]  # Cholesky's factor of it, with that
    regular_state: Annotated[Floats, "states"]  # at which G was found
    correction: Annotated[Floats, "freedoms", SCRATCH]
    independent: Annotated[Floats, "reduced", SCRATCH]  # p''
    gram: Annotated[Floats, "rows rows", SCRATCH]
    multipliers: Annotated[Floats, "rows", SCRATCH]
    # locking
    has_drives: bool
    has_lossy_gears: bool
    locks: Annotated[Array[Lock], "freedoms"]
    # contacts
    kicking: bool  # stops and dry friction are rows of the driver, and no joint is locked
    contact: Contacts
    contact_motions: Annotated[Array[ContactMotion], "geometries"]
    limiters: Array[Limiter]
    speed_jump: Annotated[Floats, "freedoms", SCRATCH]  # in a drift, the opening kick's
    ripple: float  # the share of that in the speeds of an explicit stage, and otherwise 0
    impacts: Annotated[Floats, f"logged_impacts {COLUMNS}"]
    steady: SteadySteps
    # creep
    creep: Annotated[Floats, "freedoms"]  # the distances that kicks have yet to undo
    sag: Annotated[Floats, "freedoms"]  # and those that they must leave
    creep_step: float  # the size of the steps that left them
    foreseen: Annotated[Floats, "freedoms", SCRATCH]  # the accelerations that a kick allowed for
    # active_set
    active_axes: Annotated[Integers, "active_axes 2", SCRATCH]  # each one's slot and axis
    active_matrix: Annotated[Floats, "active_axes active_axes", SCRATCH]
    active_changes: Annotated[Floats, "active_axes", SCRATCH]
    # reactions, outputs
    self_stresses: Annotated[Floats, "rows rows", SCRATCH]
    position: Annotated[Floats, "freedoms"]
    velocity: Annotated[Floats, "freedoms"]
    acceleration: Annotated[Floats, "freedoms"]  # with the contacts
    reactions: Annotated[Array[Spatial], "joints"]
    impulses: Annotated[Array[Spatial], "joints"]
    spare_reactions: Annotated[Array[Spatial], "joints", SCRATCH]  # for a moving carrier's work
    peaks: Annotated[Array[Peaks], "joints"]
    peaks_are_stale: bool  # the inputs have jumped since the peaks were raised
    force_is_unique: Annotated[Flags, "joints 3"]
    torque_is_unique: Annotated[Flags, "joints 3"]
    ledger: Ledger
