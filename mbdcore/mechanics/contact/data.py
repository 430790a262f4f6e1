"""The records of a contact problem."""

from typing import Annotated, Protocol

from mbdcore.kernel.jit import Floats, Integers
from mbdcore.kernel.records import Array, Struct

COMPLIANT, RIGID, DRY_FRICTION = range(3)
"""The kinds of contact. A joint's stop and a rope are compliant or rigid contacts too."""

NORMAL, TANGENT, TWIST, ROCKING, AXES = 0, 1, 3, 4, 6
"""The axes of a row: the normal, two tangents, twist about the normal, and two of rocking."""

TOUCH = 2e-7
"""A gap below this fraction of the body's extent is closed."""

CURVE_POINTS = 12
DENTS = 8


class Law(Struct):
    """What `normal_force.set_law` and `set_crush_curve` make of a user's parameters."""

    stiffness: float  # k of k δⁿ, or a crush curve's steepest slope
    exponent: float
    unloading_stiffness: float  # 0 if the contact is elastic
    restitution: float
    damping: float  # Hunt and Crossley's coefficient times the impact speed
    viscosity: float  # a plain damper beside the spring, as in a rope
    friction: float
    capacity: float  # the depth at which the contact is used up
    points: int  # of the crush curve
    depths: Annotated[Floats, CURVE_POINTS]
    forces: Annotated[Floats, CURVE_POINTS]


class Dent(Struct):
    """A permanent set. Its directions point out of the body, in the body's own axes."""

    depth: float
    width: float  # 1 - cos of the angle from `direction` at which it ends
    direction: Annotated[Floats, 3]
    first_direction: Annotated[Floats, 3]


class Footprint(Struct):
    """Where an impact limiter meets the ground. Vectors are in the body's own axes."""

    full_stiffness: float  # of the whole face

    # `limiter.place_limiter` sets these.
    normal: Annotated[Floats, 3]  # this and the offset give the ground's plane
    offset: float
    centre: Annotated[Floats, 3]  # of pressure, or else the lowest point
    reach: float  # of the crushed shape below the ground
    depth: float  # the elastic part of that
    elastic_depth: float  # at which the material flows
    force: float
    stored: float
    flowed: float  # the volume that is yet to be cut off
    area: float
    stiffness: float
    gyration: float  # the square of the area's polar radius of gyration
    spread: float  # the same about its long axis
    crush: float  # the depth of the undamaged shape
    strain: float

    # `limiter.press_limiter` keeps these.
    booked: float  # the part of `flowed` whose work is counted
    last_stress: float
    stroke: float  # since it began to yield
    absorbed: float
    peak_strain: float
    is_used_up: bool

    # `limiter.measure_pace` sets these.
    travel: float  # how far a point that touches may move in a step
    pace: float  # 1 / the longest step for that


class Contact(Struct):
    """A place that can touch, a stop, or a joint's dry friction. Vectors are in world axes.

    Keep its size off a multiple of 512 bytes, or a robot's many contacts share a few cache sets.
    """

    # The system sets these once.
    kind: int
    law: int
    label: int  # its number in the impact log, or 0 to stay out of it
    is_rim: bool
    crushes: bool  # it is an impact limiter, whose `footprint` takes the place of the spring
    rim_point: int
    radius: float  # of a rim: that of its flat face
    rounding: float  # of a rim's edge
    extent: float  # of the body, as the scale of tolerances
    settling_speed: float  # a slower approach is no impact
    rocking_inertia: float

    # The system measures these.
    exists: bool
    depth: float  # the penetration of the undamaged shape
    approach: float  # the speed at which the gap closes
    point: Annotated[Floats, 3]
    directions: Annotated[Floats, (3, 3)]  # rows: the normal, towards the body, and two tangents
    orientation: Annotated[Floats, (3, 3)]  # from the body's axes to the world's, for dents
    spin: Annotated[Floats, 3]
    turning: float  # how fast the contact's geometry turns
    gap_acceleration: float  # in a drift
    slip_rate: Annotated[Floats, 3]  # the acceleration of the slip in a drift
    acceleration_bound: float  # on the gap's acceleration during the next step
    limit: float  # the largest force of dry friction

    # `geometry.place_rim` sets these.
    lean: float
    tipping: float  # how fast the axis turns
    twist_radius: float
    downhill: Annotated[Floats, 3]

    footprint: Footprint

    # `dents` keeps these.
    gap: float  # permanent set less depth
    permanent_set: float  # in the present direction; for dry friction, where it stuck
    dent: int  # the one that gives this set, or -1
    dent_shift: Annotated[Floats, 3]  # how far it moves the point
    last_set: float  # in the last step, with its direction and gradient in the body's axes
    last_direction: Annotated[Floats, 3]
    last_gradient: Annotated[Floats, 3]
    dent_count: int
    dents: Annotated[Array[Dent], DENTS]

    # The driver keeps these.
    slot: int  # of its row, or -1
    touching: bool
    yielding: bool
    stuck: bool
    elastic: float  # the spring's force
    stored: float  # the energy that the spring would give back
    deepest: float
    forces: Annotated[Floats, AXES]  # in the last kick
    collision: Annotated[Floats, AXES]  # the impulses of the last call of `collide`
    impulse: float  # all normal impulse so far
    loss: float  # all work against damping, friction and crush so far
    reference_speed: float  # the fastest approach since it touched
    activity: float  # the amplitude of its oscillation, as a speed
    stiffening: float  # the share by which friction raises the square of its frequency
    last_approach: float
    seen_acceleration: float  # of the approach, in the last step

    # `slip_steps.slip_step` keeps these.
    kick_slowing: Annotated[Floats, 3]  # if followed: the slip's deceleration in the last kick
    last_slip: Annotated[Floats, 3]
    slip_time: float
    is_followed: bool  # it slides, and bears enough force to matter

    # `impact_log` keeps these.
    in_impact: bool
    rebounded: bool
    log_row: int
    impulse_before: float
    loss_before: float


class Row(Struct):
    """The constraint of one active contact on the impulses p and the speeds u after them.

    Along the normal, `u + compliance (p - preload) = target`, unless p is at `lower` or `upper`.
    The tangents and twist obey Coulomb's law with the coefficient `friction`.
    """

    contact: int
    used: Annotated[Integers, AXES]  # 1 for the axes that the system must write
    bias: Annotated[Floats, AXES]  # the speeds when the system's own velocity is zero
    movable: bool
    delassus: Annotated[Floats, (ROCKING, ROCKING)]  # J M⁻¹ Jᵀ

    target: float
    preload: float
    compliance: float
    lower: float
    upper: float
    friction: float
    slip_target: Annotated[Floats, 3]  # the slip at which it sticks
    sticks: bool  # it did when it was last solved for, so that is tried first
    slides: bool  # its friction impulse is given, and is not solved for
    impulse: Annotated[Floats, AXES]
    speed_before: Annotated[Floats, ROCKING]
    speed_after: Annotated[Floats, ROCKING]  # as `commit_kick` found it
    rocking_loss: float
    saved_bias: float

    # For conjugate gradients. An axis with a weight of 0 is left as it is.
    weight: Annotated[Floats, ROCKING]
    residual: Annotated[Floats, ROCKING]
    direction: Annotated[Floats, ROCKING]
    correction: Annotated[Floats, ROCKING]

    # For a rigid impact.
    colliding: bool
    rounds: int
    share: float  # of the normal impulse
    compression_work: float
    impact_loss: float
    impact_impulse: Annotated[Floats, ROCKING]


class Status(Struct):
    # The system sets these once.
    phase: float  # how far the fastest oscillation turns in a step
    gravity: float
    least_mobility: float  # a contact whose normal gives way less than this cannot move
    idle: int  # how many of the last contacts are never used
    idle_freedoms: int  # and how many of the last freedoms

    row_count: int
    impact_count: int
    top_speed: float  # the fastest approach so far, per extent
    too_stiff: int  # after `step_limits`: a contact that needs absurdly short steps, or -1
    steady_time: float  # after `step_limits`: for how long the closed contacts' limit may be kept
    spring_step: float  # after `step_limits`: what the springs need, before it is cut at an event


class Problem(Protocol):
    """Any record with these fields. Numba compiles the driver for each, with its sizes if fixed."""

    status: Status
    laws: Array[Law]
    contacts: Array[Contact]
    rows: Array[Row]
    jacobian: Floats  # (rows, AXES, freedoms): from the system's velocity to the axes' speeds
    response: Floats  # the same shape: the change in velocity for a unit impulse, M⁻¹ Jᵀ
    saved_velocity: Floats  # (freedoms,), scratch
    trial_velocity: Floats  # (freedoms,), scratch
