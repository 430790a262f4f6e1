"""A marked point of a body: a mechanical port, whose motion is an output and load an input."""

from typing import Annotated

from mbdcore.kernel.jit import Floats, kernel
from mbdcore.kernel.records import Array, Struct
from mbdcore.mechanics.multibody.data import Data
from mbdcore.mechanics.multibody.description.builder import Builder
from mbdcore.mechanics.multibody.description.schema import Entry, Place
from mbdcore.mechanics.multibody.elements.element import Element
from mbdcore.mechanics.multibody.kinematics import acceleration_at, place_of, velocity_at
from mbdcore.mechanics.multibody.model import OK, WORK, InputIndex, Model, Triple
from mbdcore.mechanics.multibody.rnea import exert
from mbdcore.numerics import rotations as r
from mbdcore.numerics.vectors import ZERO, dot, load, store


class PointEntry(Entry):
    kind, table = "point", "points"
    body: str
    position: Place


class Point(Struct):
    link: int
    point: Triple
    force: InputIndex
    torque: InputIndex


class PointResult(Struct):
    position: Triple
    velocity: Triple
    orientation: Annotated[Floats, 4]
    angular_velocity: Triple
    acceleration: Triple
    angular_acceleration: Triple


class PointModel(Model):
    points: Array[Point]


class PointData(Data):
    point_results: Annotated[Array[PointResult], "points"]


def add(b: Builder) -> None:
    for name, entry in b.description.entries(PointEntry).items():
        link, point = b.local(entry.body, entry.position)
        row = b.add("points", link=link, point=point)
        loads = {"force": f"{name}.force", "torque": f"{name}.torque"}
        b.rows["points"][row] |= {
            "force": b.input(loads["force"], [0.0] * 3, "N", "Applied force"),
            "torque": b.input(loads["torque"], [0.0] * 3, "N*m", "Applied torque"),
        }
        motions = {}
        for key, unit, text in (
            ("position", "m", "Position"),
            ("velocity", "m/s", "Velocity"),
            ("orientation", "", "Rotation from the reference pose, as a quaternion w, x, y, z"),
            ("angular_velocity", "rad/s", "Angular velocity"),
            ("acceleration", "m/s^2", "Acceleration"),
            ("angular_acceleration", "rad/s^2", "Angular acceleration"),
        ):
            motions[key], at = f"{name}.{key}", ("point_results", row, key)
            b.output(motions[key], at, unit, text, feedthrough=key.endswith("acceleration"))
        b.terminals[name] = "A point, for a hook or a carrier", motions, loads, {}


@kernel
def apply(m: PointModel, d: Data) -> int:
    for point in m.points:
        force, torque = load(d.present_inputs, point.force), load(d.present_inputs, point.torque)
        if force != ZERO or torque != ZERO:
            frame = d.frames[point.link]
            place = place_of(frame, point.point)
            exert(d, point.link, place, force, torque)
            d.rates[WORK] += dot(force, velocity_at(frame, place)) + dot(torque, load(frame.spin))
    return OK


@kernel
def publish(m: PointModel, d: PointData) -> int:
    for i in range(len(m.points)):
        link, result = m.points[i].link, d.point_results[i]
        frame = d.frames[link]
        place = place_of(frame, m.points[i].point)
        velocity = velocity_at(frame, place)
        store(result.position, place)
        store(result.velocity, velocity)
        r.store_quaternion(result.orientation, r.quaternion_of(r.load_matrix(frame.rotation)), 0)
        store(result.angular_velocity, load(frame.spin))
        store(result.acceleration, acceleration_at(d, link, place, velocity))
        store(result.angular_acceleration, load(d.accelerations[link].angular))
    return OK


ELEMENT = Element(add, PointEntry, PointModel, PointData, apply=apply, publish=publish)
