"""Rigid bodies: their inertia, the forces that inputs apply, and their motion and energy."""

from typing import Annotated

from mbdcore.kernel.jit import Floats, kernel
from mbdcore.kernel.records import Array, Struct
from mbdcore.mechanics.multibody.data import Data, Frame
from mbdcore.mechanics.multibody.description.builder import Builder
from mbdcore.mechanics.multibody.description.schema import (
    BodyEntry,
    center_of,
    inertia_of,
    six_moments,
)
from mbdcore.mechanics.multibody.elements.element import Element
from mbdcore.mechanics.multibody.kinematics import velocity_at
from mbdcore.mechanics.multibody.model import CARRIER, OK, WORK, Body, Model, Triple
from mbdcore.mechanics.multibody.rnea import exert
from mbdcore.numerics import rotations as r
from mbdcore.numerics import vectors as v
from mbdcore.numerics.vectors import ZERO, Vector, cross, dot, load, scale, store, sub


class Pose(Struct):
    position: Triple
    orientation: Annotated[Floats, 4]
    velocity: Triple
    angular_velocity: Triple


class BodyModel(Model):
    inertia_slack: float  # by how much a moment may be wrong and not matter
    strict_inertia: bool


class BodyData(Data):
    poses: Annotated[Array[Pose], "bodies"]
    carrier_pose: Pose


def add(b: Builder) -> None:
    b.constants |= {"inertia_slack": b.description.inertia_slack(), "strict_inertia": b.strict}
    for name, body in b.description.bodies.items():
        impossible = b.failure(f"{name}.inertia is impossible for a rigid body.")
        row = b.add("bodies", link=b.link_of[name], force=-1, impossible=impossible)
        if not body.beam:
            _declare_rigid(b, name, body, row)
        for key, unit, text in (
            ("position", "m", "Position of the centre of gravity"),
            ("orientation", "", "Rotation from the reference pose, as a quaternion w, x, y, z"),
            ("velocity", "m/s", "Velocity of the centre of gravity"),
            ("angular_velocity", "rad/s", "Angular velocity"),
        ):
            b.output(f"{name}.{key}", ("poses", row, key), unit, text)


def _declare_rigid(b: Builder, name: str, body: BodyEntry, row: int) -> None:
    b.parameter(f"{name}.mass", ("bodies", row, "mass"), body.mass, "kg", "Mass", minimum=0)
    text = "Centre of gravity in the reference pose"
    b.parameter(f"{name}.center", ("bodies", row, "center"), center_of(body), "m", text)
    text = "xx, yy, zz, xy, xz, yz about the centre of gravity, in the reference pose"
    inertia = six_moments(inertia_of(body))
    if body.inertia is None and inertia.any():
        b.rows["bodies"][row] |= {"shape_mass": body.mass, "shape_inertia": inertia}
        text += "; unless it is changed, it scales with the mass"
    b.parameter(f"{name}.inertia", ("bodies", row, "inertia"), inertia, "kg*m^2", text)
    b.rows["bodies"][row]["force"] = b.sizes["inputs"]
    for key, unit in (("force", "N"), ("torque", "N*m")):
        text = f"Applied {key} at the centre of gravity"
        b.input(f"{name}.{key}", [0.0] * 3, unit, text)


@kernel
def start(m: BodyModel, d: Data) -> int:
    for body in m.bodies:
        frame, inertia = d.frames[body.link], central_inertia(body)
        if not _is_possible(inertia, m.inertia_slack, bool(m.strict_inertia)):
            return body.impossible
        center = sub(load(body.center), load(m.links[body.link].origin))
        moment = scale(body.mass, center)
        shifted = r.plus(inertia, r.diagonal_and_skew(dot(moment, center), ZERO))
        r.store_symmetric(frame.own_inertia, r.plus_outer(shifted, scale(-1.0, moment), center))
        store(frame.own_moment, moment)
        frame.mass, d.total_mass = body.mass, d.total_mass + body.mass
    d.total_mass = d.total_mass or 1.0
    return OK


@kernel
def central_inertia(body: Body) -> r.Matrix:
    """A shape's inertia follows its mass, unless the parameter is set to something else."""
    a, change = r.load_symmetric(body.inertia), 0.0
    for i in range(len(body.inertia)):
        change = max(change, abs(body.inertia[i] - body.shape_inertia[i]))
    if body.shape_mass == 0.0 or change > 1e-6 * r.trace(a):  # an importer may round start values
        return a
    factor = body.mass / body.shape_mass
    return scale(factor, a[0]), scale(factor, a[1]), scale(factor, a[2])


@kernel
def _is_possible(inertia: r.Matrix, slack: float, strict: bool) -> bool:
    """No principal moment is negative and, if strict, none exceeds the sum of the others."""
    slack = max(slack, 1e-9 * r.trace(inertia))
    negated = scale(-1.0, inertia[0]), scale(-1.0, inertia[1]), scale(-1.0, inertia[2])
    spread = r.plus(negated, r.diagonal_and_skew(0.5 * r.trace(inertia) + slack, ZERO))
    is_positive = _is_semidefinite(r.plus(inertia, r.diagonal_and_skew(2.0 * slack, ZERO)))
    return is_positive and (not strict or _is_semidefinite(spread))


@kernel
def _is_semidefinite(a: r.Matrix) -> bool:
    trace = r.trace(a)
    minors = 0.5 * (trace * trace - dot(a[0], a[0]) - dot(a[1], a[1]) - dot(a[2], a[2]))
    return trace >= 0.0 and minors >= 0.0 and dot(a[0], cross(a[1], a[2])) >= -1e-15 * trace**3


@kernel
def center_now(m: Model, d: Data, body: Body) -> Vector:
    frame, local = d.frames[body.link], sub(load(body.center), load(m.links[body.link].origin))
    return v.add(load(frame.origin), r.times(r.load_matrix(frame.rotation), local))


@kernel
def apply(m: Model, d: Data) -> int:
    for body in m.bodies:
        if body.force < 0:  # a beam takes its loads at points
            continue
        force, torque = load(d.present_inputs, body.force), load(d.present_inputs, body.force + 3)
        if force != ZERO or torque != ZERO:
            frame, center = d.frames[body.link], center_now(m, d, body)
            exert(d, body.link, center, force, torque)
            d.rates[WORK] += dot(force, velocity_at(frame, center)) + dot(torque, load(frame.spin))
    return OK


@kernel
def _write_pose(pose: Pose, frame: Frame, point: Vector) -> None:
    store(pose.position, point)
    r.store_quaternion(pose.orientation, r.quaternion_of(r.load_matrix(frame.rotation)), 0)
    store(pose.velocity, velocity_at(frame, point))
    store(pose.angular_velocity, load(frame.spin))


@kernel
def publish(m: Model, d: BodyData) -> int:
    _write_pose(d.carrier_pose, d.frames[CARRIER], load(d.frames[CARRIER].origin))
    for i in range(len(m.bodies)):
        frame, center = d.frames[m.bodies[i].link], center_now(m, d, m.bodies[i])
        _write_pose(d.poses[i], frame, center)
        velocity, spin = load(frame.velocity), load(frame.spin)
        turning = dot(spin, r.times(r.load_symmetric(frame.inertia), spin))
        d.ledger.kinetic += 0.5 * (frame.mass * dot(velocity, velocity) + turning)
        d.ledger.kinetic += dot(velocity, cross(spin, load(frame.moment)))
        moment = v.add_scaled(load(frame.moment), frame.mass, load(frame.origin))
        d.ledger.potential -= dot(load(m.settings.gravity), moment)
    return OK


ELEMENT = Element(add, None, BodyModel, BodyData, start, apply, publish=publish)
