"""Friction in a joint: Coulomb's law with sticking, or the smooth law, which creeps.

Sticking is a constraint row. This module gives its bound, and the force while the joint slides.
"""

import math
from typing import Annotated

from mbdcore.errors import MbdError
from mbdcore.kernel.hints import inline
from mbdcore.kernel.jit import kernel
from mbdcore.kernel.records import Array, Struct
from mbdcore.mechanics.contact.data import NORMAL
from mbdcore.mechanics.friction.law import FrictionLaw, friction_torque
from mbdcore.mechanics.multibody.data import Data
from mbdcore.mechanics.multibody.description.builder import Builder
from mbdcore.mechanics.multibody.description.schema import FrictionEntry
from mbdcore.mechanics.multibody.elements.element import Element
from mbdcore.mechanics.multibody.kinematics import is_slow, prescribed, speed_part
from mbdcore.mechanics.multibody.model import JOINT_FRICTION, LOSS, OK, InputIndex, Model, Status
from mbdcore.mechanics.multibody.ripple import steady_speed

_STARTING = 1e-6  # an acceleration above rounding, in rad or sizes per s²


class Friction(Struct):
    freedom: int
    geometry: int
    coulomb: float
    breakaway: float
    breakaway_velocity: float
    viscous_coefficient: float
    exact_stick: bool
    follows_coulomb: bool  # a breakaway of 0 stands for the Coulomb level
    scale: InputIndex
    too_low: Status


class FrictionResult(Struct):
    effort: float
    peak_effort: float
    stuck: bool


class FrictionModel(Model):
    frictions: Array[Friction]


class FrictionData(Data):
    friction_results: Annotated[Array[FrictionResult], "frictions"]


def add(b: Builder) -> None:
    for name, joint in b.description.joints.items():
        if joint.friction:
            _add(b, name, joint.friction, joint.slides)


def _add(b: Builder, name: str, law: FrictionEntry, slides: bool) -> None:
    link, (unit, effort) = b.link_of[name], ("m", "N") if slides else ("rad", "N*m")
    load = "torque" if law.coulomb_force is None else "force"
    coulomb, breakaway = f"{name}.coulomb_{load}", f"{name}.breakaway_{load}"
    peak, message = getattr(law, f"breakaway_{load}"), f"{breakaway} must be at least {coulomb}."
    freedom = b.rows["links"][link]["freedom"]
    row = b.add(
        "frictions", freedom=freedom, follows_coulomb=peak is None, too_low=b.failure(message)
    )
    b.rows["frictions"][row]["geometry"] = add_friction_row(b, link, slides)
    text = "Peak friction" + "; 0 is the sliding friction" * (peak is None)
    b.parameter(breakaway, ("frictions", row, "breakaway"), peak, effort, text, minimum=0)
    given, text = getattr(law, f"coulomb_{load}"), "Sliding friction"
    b.parameter(coulomb, ("frictions", row, "coulomb"), given, effort, text, minimum=0)
    if peak is not None and b.ports[breakaway].start < b.ports[coulomb].start:
        raise MbdError(message)
    for key, own_unit, text, bounds in (
        ("breakaway_velocity", f"{unit}/s", "Speed at the smooth law's peak", {"above": 0}),
        ("viscous_coefficient", f"{effort}*s/{unit}", "Friction per speed", {"minimum": 0}),
        ("exact_stick", "", "Whether it sticks; otherwise it follows the smooth law", {}),
    ):
        b.parameter(
            f"{name}.{key}", ("frictions", row, key), getattr(law, key), own_unit, text, **bounds
        )
    text = "Factor on the friction: the application of a brake or clutch"
    b.rows["frictions"][row]["scale"] = b.input(f"{name}.friction_scale", 1.0, "", text, minimum=0)
    at, text = ("friction_results", row, "stuck"), "Whether friction holds it"
    b.output(f"{name}.stuck", at, "", text, feedthrough=True)
    at, key = ("friction_results", row, "effort"), "friction_force" if slides else "friction_torque"
    text = "What the friction carries; positive against a positive speed"
    b.output(f"{name}.{key}", at, effort, text, feedthrough=True)
    at, text = ("friction_results", row, "peak_effort"), "Its largest magnitude so far"
    b.output(f"{name}.peak_{key}", at, effort, text)


def add_friction_row(b: Builder, link: int, slides: bool) -> int:
    """The geometry for a joint's dry friction, which its brake and its gears share."""
    row = {"kind": JOINT_FRICTION, "link": link, "sign": 1, "extent": b.length if slides else 1}
    rows = b.rows["geometries"]
    return rows.index(row) if row in rows else b.add("geometries", **row)


@kernel
def start(m: FrictionModel, d: Data) -> int:
    for f in m.frictions:
        if f.breakaway < f.coulomb and not (f.follows_coulomb and f.breakaway == 0.0):
            return f.too_low
        d.locks[f.freedom].rubs = f.exact_stick
        d.locks[f.freedom].breaks_away = f.breakaway > f.coulomb
    return OK


@kernel
def slip_direction(m: Model, d: Data, j: int) -> float:
    """±1 where dry friction acts as a force. 0 at rest, or where the contact driver has it."""
    lock = d.locks[j]
    if lock.led and not is_slow(m, d, j):
        return math.copysign(1.0, speed_part(d, d.state)[j])
    return starting_direction(m, j, prescribed(d, j)) if lock.driven else lock.direction


@kernel
def starting_direction(m: Model, j: int, acceleration: float) -> float:
    is_starting = abs(acceleration) > _STARTING * m.freedoms[j].scale
    return math.copysign(1.0, acceleration) if is_starting else 0.0


@kernel
def slips(m: Model, d: Data, j: int) -> bool:
    return slip_direction(m, d, j) != 0.0 if d.locks[j].led else d.locks[j].sliding


@kernel
def holding_effort(d: Data, j: int, geometry: int) -> float:
    """What dry friction exerts as a lock or as a row of the driver. A stop takes any more."""
    lock = d.locks[j]
    if d.kicking:
        return float(d.contact.contacts[geometry].forces[NORMAL])
    is_held = lock.locked and not lock.driven
    return min(max(float(d.lock_efforts[j]), -lock.friction), lock.friction) if is_held else 0.0


@kernel
def _drag(m: Model, d: Data, f: Friction) -> tuple[float, float]:
    """The friction and its derivative by the speed. Sets the bound of its row, in `d.locks`."""
    inline()
    lock, speed = d.locks[f.freedom], steady_speed(d, f.freedom)
    scale, breakaway = max(d.present_inputs[f.scale], 0.0), max(f.breakaway, f.coulomb)
    if f.exact_stick:
        slides = not is_slow(m, d, f.freedom) if lock.led else lock.sliding
        lock.own_friction = scale * (f.coulomb if slides else breakaway)
        lock.friction = lock.own_friction + lock.mesh_friction
        viscous = scale * f.viscous_coefficient
        return slip_direction(m, d, f.freedom) * lock.own_friction + viscous * speed, viscous
    law = FrictionLaw(breakaway, f.breakaway_velocity, f.coulomb, f.viscous_coefficient)
    drag, slope = friction_torque(law, speed)
    return scale * drag, scale * slope


@kernel
def apply(m: FrictionModel, d: Data) -> int:
    for f in m.frictions:
        drag = _drag(m, d, f)[0]
        d.efforts[f.freedom] -= drag
        d.rates[LOSS] += drag * speed_part(d, d.state)[f.freedom]
    return OK


@kernel
def linearize(m: FrictionModel, d: Data) -> int:
    for f in m.frictions:
        d.joint_damping[f.freedom] += _drag(m, d, f)[1]
    return OK


@kernel
def publish(m: FrictionModel, d: FrictionData) -> int:
    for i in range(len(m.frictions)):
        f, result, lock = m.frictions[i], d.friction_results[i], d.locks[m.frictions[i].freedom]
        result.effort = _drag(m, d, f)[0]
        result.stuck = lock.own_friction > 0.0 and not slips(m, d, f.freedom)
        if lock.own_friction > 0.0:
            share = lock.own_friction / lock.friction
            result.effort -= share * holding_effort(d, f.freedom, f.geometry)
    return OK


@kernel
def track(m: FrictionModel, d: FrictionData) -> int:
    publish(m, d)
    for result in d.friction_results:
        result.peak_effort = max(result.peak_effort, abs(result.effort))
    return OK


ELEMENT = Element(add, None, FrictionModel, FrictionData, start, apply, linearize, track, publish)
