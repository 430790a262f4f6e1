"""Forward kinematics: where each link is and how it moves, from the state."""

from mbdcore.kernel.hints import inline
from mbdcore.kernel.jit import Floats, kernel
from mbdcore.mechanics.multibody import model as k
from mbdcore.mechanics.multibody.data import Data, Frame
from mbdcore.mechanics.multibody.flexible.inertia import deform
from mbdcore.mechanics.multibody.flexible.sections import (
    add_modal_loads,
    follow_section,
    modal_part,
)
from mbdcore.mechanics.multibody.model import Model
from mbdcore.numerics import rotations as r
from mbdcore.numerics.linear import add_multiple, copy
from mbdcore.numerics.trigonometry import sine_and_cosine
from mbdcore.numerics.vectors import (
    ZERO,
    Vector,
    add,
    add_scaled,
    cross,
    dot,
    load,
    scale,
    store,
    sub,
)


@kernel
def speed_part(d: Data, vector: Floats) -> Floats:
    """The joints' speeds in a state, or their accelerations in its rates: a view, (freedoms,)."""
    return vector[len(vector) - len(d.efforts) :]


@kernel
def is_slow(m: Model, d: Data, j: int) -> bool:
    return bool(abs(speed_part(d, d.state)[j]) <= k.REST_SPEED * m.freedoms[j].scale)


@kernel
def prescribed(d: Data, j: int) -> float:
    """A driven joint's acceleration, and 0 for any other."""
    return float(d.state[d.locks[j].acceleration]) if d.locks[j].driven else 0.0


@kernel
def forward_kinematics(m: Model, d: Data) -> None:
    """Write `d.frames` from `d.state`, from the carrier outwards."""
    state, carrier = d.state, d.frames[k.CARRIER]
    r.store_matrix(carrier.rotation, r.matrix_of(r.load_quaternion(state, k.ORIENTATION)))
    store(carrier.origin, load(state, k.POSITION))
    store(carrier.velocity, load(state, k.VELOCITY))
    store(carrier.spin, load(state, k.SPIN))
    for i in range(k.FIRST_LINK, len(m.links)):  # apart, so that the constants stay in registers
        if m.links[i].kind == k.HINGE:
            d.frames[i].sine, d.frames[i].cosine = sine_and_cosine(state[m.links[i].coordinate])
    for i in range(k.FIRST_LINK, len(m.links)):
        link, frame = m.links[i], d.frames[i]
        if link.role == k.ON_SECTION:
            follow_section(m, d, i)
            rotation = r.load_matrix(frame.rotation)
        else:
            rotation = _follow_joint(m, d, i)
        if link.role == k.BEAM:
            deform(m, d, m.sections[link.section].beam)
        elif link.has_body:
            moment = r.times(rotation, load(frame.own_moment))
            inertia = r.rotated_tensor(rotation, r.load_symmetric(frame.own_inertia))
            store(frame.moment, moment)
            r.store_symmetric(frame.inertia, inertia)


@kernel
def _in_world(frame: Frame, local: Floats, along: int) -> Vector:
    """As `direction_of`, and quicker for a vector that lies `along` one of the frame's axes."""
    inline()
    if along < 0:
        return direction_of(frame, local)
    rotation = frame.rotation
    return scale(local[along], (rotation[0, along], rotation[1, along], rotation[2, along]))


@kernel
def _follow_joint(m: Model, d: Data, index: int) -> r.Matrix:
    """Write a link's frame, but for its inertia and what is always zero. Gives its rotation."""
    inline()
    link, frame, speeds = m.links[index], d.frames[index], speed_part(d, d.state)
    parent, kind = d.frames[link.parent], link.kind
    spin, origin, velocity = load(parent.spin), load(parent.origin), load(parent.velocity)
    if link.has_arm:
        arm, sliding = _in_world(parent, link.offset, link.offset_along), ZERO
        for i in range(index, index + link.slides):
            slide = m.links[i]
            axis = _in_world(parent, slide.axis, slide.axis_along)
            arm = add_scaled(arm, d.state[slide.coordinate], axis)
            sliding = add_scaled(sliding, speeds[slide.freedom], axis)
        carried = swept = cross(spin, arm)
        if link.slides:
            carried, swept = add(carried, sliding), add_scaled(swept, 2.0, sliding)
        origin, velocity = add(origin, arm), add(velocity, carried)
        store(frame.arm, arm)
        store(frame.velocity_bias, cross(spin, swept))
    store(frame.origin, origin)
    store(frame.velocity, velocity)
    if kind == k.BALL:
        turn = r.matrix_of(r.load_quaternion(d.state, link.coordinate))
        r.store_matrix(frame.rotation, r.product(r.load_matrix(parent.rotation), turn))
        parent = frame
    axis = _in_world(parent, link.axis, link.axis_along)
    if kind >= k.HINGE:
        turning = scale(speeds[link.freedom], axis)
        store(frame.spin_bias, cross(load(d.frames[link.spin_from].spin), turning))
        spin = add(spin, turning)
    store(frame.spin, spin)
    store(frame.axis, axis)
    rotation = r.load_matrix(parent.rotation)
    if kind == k.HINGE and link.axis_along >= 0:
        sine = frame.sine * link.axis[link.axis_along]
        rotation = r.turned_about_own(rotation, link.axis_along, sine, frame.cosine)
    elif kind == k.HINGE:
        rotation = r.product(rotation, r.about_axis(load(link.axis), frame.sine, frame.cosine))
    r.store_matrix(frame.rotation, rotation)
    return rotation


@kernel
def position_rates(m: Model, d: Data) -> None:
    """Write the rates of the carrier's pose and of the joints' coordinates into `d.rates`."""
    state, rates, speeds = d.state, d.rates, speed_part(d, d.state)
    store(rates, load(state, k.VELOCITY), k.POSITION)
    (x, y, z), turning = scale(0.5, load(state, k.SPIN)), (0.0, 0.0, 0.0, 0.0)
    if (x, y, z) != ZERO:
        turning = r.composed((0.0, x, y, z), r.load_quaternion(state, k.ORIENTATION))
    r.store_quaternion(rates, turning, k.ORIENTATION)
    for link in m.links:
        if link.kind == k.SLIDE or link.kind == k.HINGE:
            rates[link.coordinate] = speeds[link.freedom]
        elif link.kind == k.BALL:
            x, y, z = scale(0.5, load(speeds, link.freedom))
            turning = r.composed(r.load_quaternion(state, link.coordinate), (0.0, x, y, z))
            r.store_quaternion(rates, turning, link.coordinate)
    copy(modal_part(m, speeds), rates[m.first_modal_state :])


@kernel
def displace(m: Model, d: Data, change: Floats) -> None:
    """Move the coordinates in `d.state` as the speeds `change` would in unit time."""
    for link in m.links:
        if link.kind == k.SLIDE or link.kind == k.HINGE:
            d.state[link.coordinate] += change[link.freedom]
        elif link.kind == k.BALL:
            turn = r.from_rotation_vector(load(change, link.freedom))
            turned = r.composed(r.load_quaternion(d.state, link.coordinate), turn)
            r.store_quaternion(d.state, turned, link.coordinate)
    add_multiple(d.state[m.first_modal_state :][: len(m.modes)], 1.0, modal_part(m, change))


@kernel
def direction_of(frame: Frame, local: Floats) -> Vector:
    return r.times(r.load_matrix(frame.rotation), load(local))


@kernel
def place_of(frame: Frame, local: Floats) -> Vector:
    return add(load(frame.origin), direction_of(frame, local))


@kernel
def velocity_at(frame: Frame, point: Vector) -> Vector:
    return add(load(frame.velocity), cross(load(frame.spin), sub(point, load(frame.origin))))


@kernel
def acceleration_at(d: Data, link: int, point: Vector, point_velocity: Vector) -> Vector:
    """The rate of `velocity_at`, for a point that may wander over the link."""
    frame, rate = d.frames[link], d.accelerations[link]
    turning = cross(load(rate.angular), sub(point, load(frame.origin)))
    wandering = cross(load(frame.spin), sub(point_velocity, load(frame.velocity)))
    return add(load(rate.linear), add(turning, wandering))


@kernel
def downhill_rate(frame: Frame, axis: Vector, normal: Vector) -> Vector:
    """Of lean × downhill, the vector towards the lowest point of a rim above a fixed plane."""
    axis_rate = cross(load(frame.spin), axis)
    return add_scaled(scale(dot(normal, axis_rate), axis), dot(normal, axis), axis_rate)


@kernel
def unit_rate(direction: Vector, length: float, rate: Vector) -> Vector:
    """The rate of a vector's direction, from its own."""
    return scale(1.0 / length, add_scaled(rate, -dot(direction, rate), direction))


@kernel
def effort_of(link: k.Link, frame: Frame, torque: Vector, force: Vector) -> float:
    """The part of a wrench at a link's origin that acts on its freedom."""
    if link.kind != k.SLIDE:
        return dot(load(frame.axis), torque)
    effort = dot(load(frame.axis), force)
    return effort if link.role == k.PLAIN else effort + dot(load(frame.lean), torque)


@kernel
def add_motion(
    link: k.Link, frame: Frame, amount: float, angular: Vector, linear: Vector
) -> tuple[Vector, Vector]:
    """Add what an `amount` of its freedom's motion does to a link."""
    if link.kind != k.SLIDE:
        return add_scaled(angular, amount, load(frame.axis)), linear
    if link.role != k.PLAIN:
        angular = add_scaled(angular, amount, load(frame.lean))
    return angular, add_scaled(linear, amount, load(frame.axis))


@kernel
def add_jacobian(
    m: Model, d: Data, row: Floats, index: int, at: Vector, force: Vector, torque: Vector
) -> None:
    """Add Jᵀ w to `row`, (freedoms,): the joints' efforts for a wrench w on the link `index`."""
    while index >= k.FIRST_LINK:
        link, frame = m.links[index], d.frames[index]
        moment = add(torque, cross(sub(at, load(frame.origin)), force))
        if link.kind != k.FIXED:
            row[link.freedom] += effort_of(link, frame, moment, force)
        if link.role != k.PLAIN:
            add_modal_loads(d, m.sections[link.section], modal_part(m, row), moment, force)
        index = link.parent
