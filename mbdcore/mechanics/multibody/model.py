"""`Model`: what a mechanism is. `compiler` builds it, and no kernel writes to it.

A joint is a run of links with one freedom each, of which only the last has mass. In the reference
pose every link's axes are the world's. A loop is cut behind one of its joints: that joint carries
a massless copy of its child, which a constraint welds to the real one.

A `Status` field is what a kernel returns when that element fails. An `InputIndex` is in `d.inputs`.
"""

from typing import Annotated, TypeAlias

import numpy as np
from numpy.typing import NDArray

from mbdcore.kernel.directory import Directory
from mbdcore.kernel.jit import Floats
from mbdcore.kernel.records import Array, Struct
from mbdcore.mechanics.contact.data import CURVE_POINTS

Triple: TypeAlias = Annotated[Floats, 3]
Symmetric: TypeAlias = Annotated[Floats, 6]  # xx, yy, zz, xy, xz, yz
Status: TypeAlias = int
InputIndex: TypeAlias = int

OK = 0
WORLD, CARRIER, FIRST_LINK = range(3)
FIXED, SLIDE, HINGE, BALL, BALL_AXIS = range(5)  # a ball is three links that share one rotation
PLAIN, ON_SECTION, BEAM = range(3)  # a link's role; with the last two it has a `Section`
WELD, MIMIC, ROLLING, KNIFE_EDGE = range(4)
ON_PLANE, ON_SPHERE, RIM, LIMITER, STOP, JOINT_FRICTION = range(6)

# The state: the carrier, two energies, the coordinates, the elements' states, and last the speeds.
POSITION, ORIENTATION, VELOCITY, SPIN, WORK, LOSS, FIRST_COORDINATE = 0, 3, 7, 10, 13, 14, 15

REST_SPEED = 1e-9  # per second, in rad or sizes
UNSTATED = 1e-30
"""An initial value that is left to the assembly. Unlike a NaN, it passes through any importer."""


class Settings(Struct):
    gravity: Triple
    tolerance: float
    step_phase: float
    equilibrium: bool
    position: Triple  # this and the next three: the carrier's, at the start
    rotation: Triple
    velocity: Triple
    angular_velocity: Triple
    acceleration: InputIndex
    angular_acceleration: InputIndex


class Link(Struct):
    parent: int
    kind: int
    freedom: int  # its index among the speeds
    coordinate: int  # its index in the state
    spin_from: int  # the link whose spin turns its axis
    axis: Triple
    offset: Triple  # from the parent's origin
    origin: Triple  # in its body's reference pose
    role: int
    section: int
    # The rest lets the passes over the tree skip work. See `compiler._mark_links`.
    axis_along: int  # this and the next: 0, 1 or 2 if it lies along x, y or z, and otherwise -1
    offset_along: int
    slides: int  # how many slides of its joint move its origin: the first does for all
    has_body: bool
    has_arm: bool  # its origin can differ from its parent's
    follows_parent: bool  # its parent is the link before it, and not the carrier
    has_branches: bool  # it has children that do not follow it
    is_leaf: bool
    is_last_child: bool


class Section(Struct):
    """How a beam's modes move a link against its parent, in splines over a telescope's extension.

    The link follows a cross-section, or is a telescope's, or is the beam's own frame, which its
    modes tilt in a telescope.
    """

    beam: int
    first: int  # this and the next: its modes
    count: int
    bending: int  # of those in each plane, if it has their foreshortening
    tilt: int  # a telescope's: the section of its child's frame, or -1
    first_column: int
    first_shape: int
    first_shortening: int
    lower: float  # the first knot
    spacing: float
    pieces: int
    axis: Triple


class Shape(Struct):
    """What a mode does to a section, as cubics with falling powers."""

    shift: Annotated[Floats, (3, 4)]
    turn: Annotated[Floats, (3, 4)]


class Shortening(Struct):
    """An entry of G in a foreshortening ½ qᵀ G q: a section's cubic, or a beam's mean and rise."""

    terms: Annotated[Floats, 4]


class Beam(Struct):
    """A field along a beam has a mean and a rise: its parts along 1 and √12 (x / L - ½)."""

    link: int
    body: int
    first: int  # this and the next: its modes
    count: int
    bending: int  # of those in each plane
    axial: int
    particles: int
    first_particle: int
    first_shortening: int
    axes: Annotated[Floats, (3, 3)]  # rows: along it, sideways and up
    length: float
    mean: float  # this and the next: of the distance from its frame
    rise: float
    buckles: Status


class Mode(Struct):
    """Of a shape with unit mean square, on a beam of unit length and stiffness."""

    eigenvalue: float
    mean: float
    rise: float


class Freedom(Struct):
    coordinate: int
    scale: float  # 1 for an angle, and the mechanism's size for a length
    first_of_group: int  # of the freedoms that share its variables
    group_size: int
    effort: InputIndex
    stiffness: float
    rest_position: float
    no_inertia: Status
    runs_away: Status  # this and the next two: why there is no equilibrium
    topples: Status
    slips: Status


class StateEntry(Struct):
    scale: float  # of its error; infinite if that is not controlled
    too_fast: Status


class Body(Struct):
    link: int
    mass: float
    center: Triple  # in the reference pose
    inertia: Symmetric  # about the centre
    shape_mass: float  # this and the next: as described, if the inertia came from a shape
    shape_inertia: Symmetric
    force: InputIndex  # and the torque after it
    impossible: Status


class Joint(Struct):
    """Where a reaction is reported: `sign` times the wrench into `link`, about a point."""

    link: int
    sign: float
    point_link: int
    point: Triple


class Pair(Struct):
    """A point on each of two links, from their origins."""

    link: int
    other: int
    point: Triple
    other_point: Triple


class Constraint(Pair):
    kind: int
    first_row: int
    row_count: int
    holonomic_count: int  # those rows come first
    axis: Triple
    normal: Triple
    radius: float
    factor: float
    offset: float
    bad_positions: Status
    bad_speeds: Status
    lost: Status


class Geometry(Pair):
    """One contact of the driver. A cylinder has four on each rim, and a joint one at each stop."""

    kind: int
    surface: int
    body: int
    rim_point: int
    axis: Triple
    normal: Triple
    radius: float  # of a rim: that of its flat face
    rounding: float
    other_radius: float
    extent: float
    sign: float  # of the effort with which a stop pushes
    limit: float  # a stop's position, or the longest that a limiter can be
    limiter: int  # its index, and then `axis` points out of the body
    core_radius: float  # of the body inside a limiter
    used_up: Status  # of a limiter, in place of the surface's


class Surface(Struct):
    """The law of a declared contact, or of a joint's stops."""

    stiffness: float
    exponent: float
    restitution: float
    unloading_stiffness: float
    friction: float
    crush_depth: Annotated[Floats, CURVE_POINTS]
    crush_force: Annotated[Floats, CURVE_POINTS]
    limiter_stress: float
    limiter_length: float
    limiter_lockup: float
    limiter_hardening: float
    bad_law: Status
    starts_inside: Status
    used_up: Status
    too_fast: Status


class Model(Directory):
    settings: Settings
    length: float  # the mechanism's size, by which its lengths are judged
    elements: int  # a bit for each kind of element that it has
    vibrates: bool  # it has beams or tyres, and so always takes structural steps
    links: Array[Link]  # each after its parent
    freedoms: Array[Freedom]
    initial_position: Annotated[Floats, "freedoms"]
    initial_velocity: Annotated[Floats, "freedoms"]
    damping: Annotated[Floats, "freedoms"]
    states: Array[StateEntry]
    bodies: Array[Body]
    joints: Array[Joint]  # then the beams' attachments, and last the carrier's mounting
    beams: Array[Beam]
    modes: Array[Mode]  # these are the last freedoms
    first_modal_state: int
    sections: Array[Section]
    shapes: Array[Shape]
    shortenings: Array[Shortening]
    # A particle's part of the mean, the rise and each stretching mode.
    shares: Annotated[Floats, "beams most_particles most_fields"]
    constraints: Array[Constraint]
    geometries: Array[Geometry]
    surfaces: Array[Surface]
    too_many_contacts: Status
    switches: NDArray[np.bool_]  # the inputs that are true or false
