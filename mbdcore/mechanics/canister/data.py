"""The records of a canister drop.

The axis points from the nose to the tail. Vectors are in the world's axes, and z is up.
"""

from typing import Annotated

from mbdcore.kernel.jit import Floats
from mbdcore.kernel.records import Array, Struct
from mbdcore.mechanics.canister.target_data import (
    CAVITY_WALLS,
    PARTS,
    Contents,
    Surroundings,
    Targets,
)
from mbdcore.mechanics.contact.data import AXES, Contact, Law, Row, Status
from mbdcore.mechanics.contact.geometry import RIM_POINTS
from mbdcore.mechanics.contact.limiter import Limiter

NOSE, TAIL, SLING, FIRST_EXTRA = range(4)
"""Indices of contacts and laws. The other rim points of the nose, then the tail's, come last."""
EXTRA_POINTS = RIM_POINTS - 1
CONTACTS = FIRST_EXTRA + 2 * EXTRA_POINTS
FIRST_WALL, FIRST_BAR = CONTACTS, CONTACTS + CAVITY_WALLS
FIRST_LEDGE, ALL_CONTACTS = FIRST_BAR + PARTS, FIRST_BAR + 2 * PARTS
"""After the ends and the sling come the contacts of the contents, the bar and the ledge."""
GROUND_LAW, FLOOR_LAW, WALL_LAW, BAR_LAW = range(FIRST_EXTRA, FIRST_EXTRA + 4)
LEDGE_LAW = BAR_LAW + PARTS
OWN_FREEDOMS, FREEDOMS = 6, 12
"""The canister's own, and with those of its contents."""
CONTENTS_LINEAR, CONTENTS_ANGULAR = 6, 9


class Outline(Struct):
    """The shape of an end. Places are along the axis from the centre of gravity."""

    radius: float
    rounding: float
    centre: float  # of the rounding
    shoulder: float  # where its limiter or rounding ends, and the body begins
    neck_radius: float  # the wider of a limiter and the body there, or 0 without a limiter
    has_shoulder: bool  # the body's edge there can meet the ground


class Canister(Struct):
    """What does not change in a run, and the limiters, which are too large to copy at each step."""

    mass: float
    inertia_axial: float
    inertia_transverse: float
    radius: float
    extent: float  # the larger of length and diameter
    ends: Annotated[Floats, 2]  # along the axis from the centre of gravity
    outlines: Annotated[Array[Outline], 2]
    has_shoulders: bool
    gravity: float
    ground: Annotated[Floats, (3, 3)]  # rows: the normal, downhill, across
    friction: float
    rigid: bool
    plastic: bool
    damped: bool
    sling_length: float
    sling_stiffness: float
    sling_damping: float
    sling_offset: float
    total_mass: float  # with the contents
    freedoms: int
    has_obstacles: bool  # a bar or a ledge
    is_bare: bool  # of those and of contents
    contents: Contents
    targets: Targets
    limiters: Annotated[Array[Limiter], 2]


class End(Struct):
    has_touched: bool
    impact_speed: float  # at its first touch
    peak_force: float


class Body(Struct):
    """The state of the motion, and what is accumulated along it."""

    time: float
    position: Annotated[Floats, 3]  # of the centre of gravity
    axis: Annotated[Floats, 3]
    radial: Annotated[Floats, 3]  # a direction across the axis that turns with a plastic body
    roll: float
    velocity: Annotated[Floats, FREEDOMS]  # linear, angular, then the same of the contents
    attached: bool
    hook: Annotated[Floats, 3]
    hook_velocity: Annotated[Floats, 3]
    carrier_work: float
    ground_force: float
    acceleration: float  # gravity excluded
    peak_force: float
    peak_acceleration: float
    peak_sling_force: float
    ends: Annotated[Array[End], 2]
    surroundings: Surroundings


class Contacts(Struct):
    """The canister's `contact.data.Problem`. Its fixed sizes let the compiler unroll the driver."""

    status: Status
    is_preview: bool  # its step is only shown, so it leaves the limiters as they are
    repeats: int  # of the planned step, after the next. No open contact can close in those
    is_anticipated: bool  # the contacts' accelerations include the body's turning
    laws: Annotated[Array[Law], LEDGE_LAW + PARTS]
    contacts: Annotated[Array[Contact], ALL_CONTACTS]
    rows: Annotated[Array[Row], ALL_CONTACTS]
    jacobian: Annotated[Floats, (ALL_CONTACTS, AXES, FREEDOMS)]
    response: Annotated[Floats, (ALL_CONTACTS, AXES, FREEDOMS)]
    saved_velocity: Annotated[Floats, FREEDOMS]
    trial_velocity: Annotated[Floats, FREEDOMS]


class Progress(Struct):
    """What `progress.update_progress` remembers."""

    finished: bool
    last_news: float  # on the sling: when a peak force last rose
    noted_ground_force: float
    noted_sling_force: float
    deadline: float  # of a free canister, once it has landed
    has_landed: bool
    seated_since: float
    impulses_before: Annotated[Floats, 2]  # of each end, when the canister became free
    most_stored: Annotated[Floats, 2]
    anchor: Annotated[Floats, 6]  # a position and axis that it has kept since `anchored_since`
    anchored_since: float
    most_in_contents: float
    lowest: float  # the least height of the centre of gravity, once it has landed
    next_look: float  # when to see again whether it can tip off a limiter's flat
    has_risen: bool
    has_risen_after_both: bool


class Rest(Struct):
    """What `rest.watch_rest` remembers."""

    is_reached: bool
    since: float  # when it last moved, or sped up
    speed: float  # at that time


class Drop(Struct):
    """Index 0 is the integrated state. Index 1 is that state at the communication point."""

    canister: Canister
    bodies: Annotated[Array[Body], 2]
    problems: Annotated[Array[Contacts], 2]
    shown_problem: int  # 0 while the contacts stay as they are; `motion.show` then sets the body
    flight: float  # how far the shown body has flown beyond the integrated one
    progress: Progress
    rest: Rest
    lag: float  # of the integrated state behind the communication point
    next_step: float  # 0 until it is planned
    since_plan: float
    step_debt: float
