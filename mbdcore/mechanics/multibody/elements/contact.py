"""Contacts and joint stops: their shapes, their laws for the contact driver, and their totals."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from mbdcore.errors import MbdError
from mbdcore.io.values import parse_real
from mbdcore.kernel.jit import kernel
from mbdcore.mechanics.contact import normal_force as laws
from mbdcore.mechanics.contact.data import COMPLIANT, DRY_FRICTION, NORMAL, RIGID
from mbdcore.mechanics.contact.geometry import RIM_POINTS
from mbdcore.mechanics.contact.impact_log import PEAK_ACCELERATION
from mbdcore.mechanics.contact.limiter import LARGEST_YIELD_STRAIN, shape_limiter, softest_unloading
from mbdcore.mechanics.multibody import model as k
from mbdcore.mechanics.multibody.data import Data
from mbdcore.mechanics.multibody.description import schema as s
from mbdcore.mechanics.multibody.description.builder import Builder
from mbdcore.mechanics.multibody.elements.body import center_now, central_inertia
from mbdcore.mechanics.multibody.elements.element import Element
from mbdcore.mechanics.multibody.kinematics import acceleration_at, velocity_at
from mbdcore.mechanics.multibody.model import Model
from mbdcore.numerics import rotations as r
from mbdcore.numerics.vectors import cross, dot, load, norm, scale, store, sub

LOGGED_IMPACTS = 16
Shape = Literal["point", "sphere", "cylinder"]
Ends = Literal["both", "from", "to"]
_LIMITER_KEYS = ["limiter_stress", "limiter_length", "limiter_lockup", "limiter_hardening"]


class ContactEntry(s.Entry):
    kind, table = "contact", "contacts"
    body: str
    shape: Annotated[Shape, s.one_of(Shape, "shape")] = "point"
    position: s.Place | None = None
    start: s.Place | None = Field(default=None, alias="from")
    to: s.Place | None = None
    radius: s.Size | None = None
    rounding: s.Size | None = None
    end: Annotated[Ends, s.one_of(Ends, "end")] = "both"
    against: str = s.GROUND
    other_position: s.Place | None = None
    other_radius: s.Size | None = None
    other_normal: s.Direction | None = None
    stiffness: Any = 0.0
    exponent: Any = 1.0
    restitution: Any = None
    unloading_stiffness: Any = 0.0
    friction: Any = 0.5
    crush_depth: Any = None
    crush_force: Any = None
    limiter_stress: Any = None
    limiter_length: Any = None
    limiter_lockup: Any = 0.8
    limiter_hardening: Any = 0.0

    def check(self, name: str, description: s.Description) -> None:
        body = description.bodies.get(self.body, s.BodyEntry())
        if self.against == self.body:
            raise MbdError("is against its own body.")
        if self.shape == "cylinder":
            start, to = self.start or body.start, self.to or body.to
            if not (start and to and start != to and (self.radius or body.radius)):
                raise MbdError("needs from, to and a radius, of its own or its body's.")
            if self.against != s.GROUND:
                raise MbdError("is a cylinder, which can touch only the ground.")
            if (self.rounding or 0.0) > (self.radius or body.radius or 0.0):
                raise MbdError("has a rounding above its radius, which makes it a hemisphere.")
            self._check_limiter()
        elif self.model_fields_set & {"rounding", "end", *_LIMITER_KEYS}:
            raise MbdError('needs shape = "cylinder" for a rounding, an end or an impact limiter.')
        elif self.position is None or self.start or self.to:
            raise MbdError(f"is a {self.shape}, so it needs a position, and no from or to.")
        elif bool(self.radius) != (self.shape == "sphere"):
            raise MbdError('needs a radius if it has shape = "sphere", and none otherwise.')
        given = [self.other_position, self.other_radius, self.other_normal]
        if self.against == s.GROUND and given != [None] * 3:
            raise MbdError("has keys for another body, but does not name it in against.")
        if self.against != s.GROUND and (given[0] is None or given[1:].count(None) != 1):
            raise MbdError("needs other_position, and either other_radius or other_normal.")

    def _check_limiter(self) -> None:
        given = self.model_fields_set
        if given.isdisjoint(_LIMITER_KEYS):
            return
        if self.limiter_stress is None or self.limiter_length is None:
            raise MbdError("needs both limiter_stress and limiter_length for an impact limiter.")
        if unused := given & {"stiffness", "exponent", "restitution", "crush_depth", "crush_force"}:
            raise MbdError(f"is an impact limiter, so it takes no {min(unused)}.")


def add(b: Builder) -> None:
    bodies = {name: i for i, name in enumerate(b.description.bodies)}
    for name, entry in b.description.entries(ContactEntry).items():
        keys = ["stiffness", "exponent", "restitution", "unloading_stiffness", "friction"]
        keys += ["crush_depth", "crush_force"] if entry.crush_depth or entry.crush_force else []
        if entry.limiter_stress is not None:
            keys = ["unloading_stiffness", "friction", *_LIMITER_KEYS]
        law = {key: getattr(entry, key) for key in keys}
        if "restitution" in law and entry.restitution is None:  # a plastic one loses by yielding
            law["restitution"] = 1.0 if entry.crush_depth or entry.unloading_stiffness else 0.5
        surface = _add_surface(b, name, f"The contact '{name}'", law, "m", "N")
        body = bodies.get(entry.body, len(bodies))
        for shape in _shapes(b, name, entry):
            b.add("geometries", **shape, surface=surface, body=body)
        b.sizes["logged_impacts"] = LOGGED_IMPACTS
    for name, joint in b.description.joints.items():
        limits = {key: v for key in ("lower", "upper") if (v := getattr(joint, key)) is not None}
        if not limits:
            continue
        unit, force, extent = ("m", "N", b.length) if joint.slides else ("rad", "N*m", 1)
        law = {"stiffness": joint.stop_stiffness, "restitution": joint.stop_restitution}
        if joint.stop_stiffness and joint.stop_restitution is None:
            law["restitution"] = 0.1
        surface = _add_surface(b, f"{name}.stop", f"A stop of the joint '{name}'", law, unit, force)
        for key, limit in limits.items():
            stop = {"link": b.link_of[name], "sign": 1 if key == "lower" else -1, "extent": extent}
            at = "geometries", b.add("geometries", kind=k.STOP, surface=surface, **stop), "limit"
            b.parameter(f"{name}.{key}", at, limit, unit, f"Position of the {key} stop")
    if b.sizes["logged_impacts"]:
        b.output("impact_count", ("contact.status", 0, "impact_count"), "", "Impacts so far")
        text = "The fastest impacts: time, contact, x, y, z, speed, impulse, duration, peak force, "
        table = "impacts", 0, b.declared["data.impacts"].zeros(b.sizes).shape
        b.output("impacts", table, "", text + "peak acceleration, energy absorbed", is_local=True)


def _add_surface(
    b: Builder, name: str, label: str, law: dict[str, Any], unit: str, force: str
) -> int:
    row = b.add(
        "surfaces",
        exponent=1.0,
        starts_inside=b.failure(f"{label} is rigid, and the initial position lies beyond it."),
        used_up=b.failure(f"{label} has used up its crush curve, and bottoms out."),
        too_fast=b.too_fast(label),
        bad_law=b.failure(
            f"{label} has no valid law. Unless it is rigid, its restitution must be at least "
            f"{laws.LEAST_RESTITUTION}. A crush curve needs rising depths, each with a force. An "
            "unloading_stiffness needs a restitution of 1, and a loading law that is not steeper."
            if "limiter_stress" not in law
            else f"{label} has no valid impact limiter. Its limiter_length must lie between its "
            "rounding and its share of the cylinder's length, and an unloading_stiffness must not "
            f"leave it elastic beyond a strain of {LARGEST_YIELD_STRAIN}."
        ),
    )

    def stiffness_unit(values: Any) -> str:
        exponent = float(values.get(f"{name}.exponent", 1))
        return f"{force}/{unit}" + f"^{exponent:g}" * (exponent != 1)

    own = stiffness_unit(
        {f"{name}.exponent": parse_real(f"{name}.exponent", law.get("exponent", 1))}
    )
    curve = {"minimum": 0, "padded": True}
    meanings: dict[str, tuple[str, str, dict[str, Any]]] = {
        "stiffness": (own, "k of the force k δ^n; 0 is rigid", {"minimum": 0}),
        "exponent": ("", "n: 1 is linear, 1.5 is Hertz's", {"minimum": 1, "maximum": 4}),
        "restitution": ("", "Rebound per impact speed", {"minimum": 0, "maximum": 1}),
        "unloading_stiffness": (own, "k for plastic unloading; 0 is none", {"minimum": 0}),
        "friction": ("", "Coulomb friction coefficient", {"minimum": 0}),
        "crush_depth": (unit, "Rising depths, padded with zeros, of the crush curve", curve),
        "crush_force": (force, "Forces at those depths", curve),
        "limiter_stress": ("Pa", "Plateau stress of the impact limiter", {"above": 0}),
        "limiter_length": ("m", "Its length, as a part of the cylinder's", {"above": 0}),
        "limiter_lockup": ("", "Strain at which it is used up", {"above": 0, "maximum": 1}),
        "limiter_hardening": ("Pa", "Rise of its stress, per unit of strain", {"minimum": 0}),
    }
    for key, given in law.items():
        own_unit, text, options = meanings[key]
        options = options | ({"unit_from": stiffness_unit} if own_unit == own else {})
        b.parameter(f"{name}.{key}", ("surfaces", row, key), given, own_unit, text, **options)
    for key, own_unit, text in (
        ("force", force, "Normal force: if compliant, the step's mean; if rigid, without impacts"),
        ("peak_force", force, "Largest force so far"),
        ("impulse", f"{force}*s", "Normal impulse so far, resting included"),
        ("peak_depth", unit, "Largest penetration so far, crush included"),
    ):
        b.output(f"{name}.{key}", ("surface_results", row, key), own_unit, text)
    if "limiter_stress" in law:
        for key, own_unit, text in (
            ("limiter_strain", "", "Largest crush, per the thickness in that direction"),
            ("limiter_energy", "J", "Energy absorbed by crushing"),
        ):
            b.output(f"{name}.{key}", ("surface_results", row, key), own_unit, text)
    return row


def _shapes(b: Builder, name: str, entry: ContactEntry) -> list[dict[str, Any]]:
    ground, body = b.description.ground, b.description.bodies.get(entry.body, s.BodyEntry())
    other = entry.against, entry.other_position or ground.position
    shape: dict[str, Any] = {"normal": entry.other_normal or ground.normal}
    if entry.shape == "cylinder":
        return [shape | rim for rim in _cylinder_ends(b, name, entry, body)]
    shape |= {"radius": entry.radius or 0.0, "other_radius": entry.other_radius or 0.0}
    shape["kind"] = k.ON_PLANE if entry.other_radius is None else k.ON_SPHERE
    shape["extent"] = max(b.length, 2 * shape["radius"])
    return [shape | b.pair(entry.body, entry.position, *other)]


def _cylinder_ends(
    b: Builder, name: str, entry: ContactEntry, body: s.BodyEntry
) -> Iterator[dict[str, Any]]:
    tips = np.array([entry.start or body.start, entry.to or body.to])
    length, radius = float(np.linalg.norm(tips[1] - tips[0])), entry.radius or body.radius or 0.0
    axis, rounding = (tips[1] - tips[0]) / length, entry.rounding or 0.0
    share = length / 2 if entry.end == "both" else length
    if rounding > share * (1 + 1e-9):
        raise MbdError(
            f"The contact '{name}' is too short for its rounding. from and to are its tips."
        )
    for end, tip, outward in (("from", tips[0], -axis), ("to", tips[1], axis)):
        if entry.end not in ("both", end):
            continue
        ground = entry.against, b.description.ground.position
        shape = b.pair(entry.body, tip - rounding * outward, *ground)
        shape |= {
            "radius": radius - rounding,
            "rounding": rounding,
            "extent": max(length, 2 * radius),
        }
        if entry.limiter_stress is None:
            for i in range(RIM_POINTS):
                yield shape | {"kind": k.RIM, "axis": axis, "rim_point": i}
            continue
        used_up = b.failure(
            f"The impact limiter at the '{end}' end of the contact '{name}' is used up: its crush "
            "reached limiter_lockup of its thickness in that direction. Make it larger or stronger."
        )
        core = body.radius if body.radius and body.radius < radius else 0.0
        shape |= {"limiter": b.sizes["limiters"], "limit": share, "core_radius": core}
        b.sizes["limiters"] += 1
        yield shape | {"kind": k.LIMITER, "axis": outward, "used_up": used_up}


@kernel
def start(m: Model, d: Data) -> int:
    status = d.contact.status
    status.phase, status.gravity = m.settings.step_phase, norm(load(m.settings.gravity))
    status.least_mobility = 1e-16 / d.total_mass
    for i in range(len(m.surfaces)):
        given, law = m.surfaces[i], d.contact.laws[i]
        if given.limiter_stress > 0.0:
            laws.set_law(law, 0.0, 1.0, 0.0, 1.0, given.friction)
            continue
        slope = laws.steepest_slope(given.crush_depth[:], given.crush_force[:])
        stiffness, unloading = slope or given.stiffness, given.unloading_stiffness
        too_dead = stiffness > 0.0 and given.restitution < laws.LEAST_RESTITUTION
        can_yield = 0.0 < stiffness <= unloading and given.restitution == 1.0
        if slope < 0.0 or too_dead or (unloading > 0.0 and not can_yield):
            return given.bad_law
        laws.set_law(law, stiffness, given.exponent, unloading, given.restitution, given.friction)
        laws.set_crush_curve(law, given.crush_depth[:], given.crush_force[:])
    for i in range(len(m.geometries)):
        if m.geometries[i].kind == k.LIMITER and not _fit_limiter(m, d, i):
            return m.surfaces[m.geometries[i].surface].bad_law
        _start_contact(m, d, i)
    return k.OK


@kernel
def _fit_limiter(m: Model, d: Data, index: int) -> bool:
    """Build a geometry's impact limiter. False if its parameters do not allow that."""
    g, contact = m.geometries[index], d.contact.contacts[index]
    given, limiter = m.surfaces[g.surface], d.limiters[g.limiter]
    limiter.stress, limiter.hardening = given.limiter_stress, given.limiter_hardening
    limiter.length, limiter.lockup = given.limiter_length, given.limiter_lockup
    limiter.radius, limiter.rounding = g.radius + g.rounding, g.rounding
    limiter.core_radius = g.core_radius
    softest = softest_unloading(limiter.stress, limiter.radius, limiter.length)
    if (
        not g.rounding <= limiter.length <= 1.000001 * g.limit
        or 0.0 < given.unloading_stiffness < softest
    ):
        return False
    # A flat of the polyhedron faces the ground in the reference pose, so that it can rest there.
    across = cross(load(g.axis), load(g.normal))
    across = (
        scale(1.0 / norm(across), across) if norm(across) > 1e-6 else r.tangents_of(load(g.axis))[0]
    )
    store(limiter.outward, load(g.axis))
    shape_limiter(limiter, contact, across, given.unloading_stiffness)
    d.contact.laws[g.surface].stiffness = contact.footprint.full_stiffness
    return True


@kernel
def _start_contact(m: Model, d: Data, index: int) -> None:
    g, contact = m.geometries[index], d.contact.contacts[index]
    contact.kind, contact.slot, contact.extent = DRY_FRICTION, -1, g.extent
    if g.kind == k.JOINT_FRICTION:
        return
    law = d.contact.laws[g.surface]
    contact.kind, contact.law, contact.exists = RIGID, g.surface, True
    contact.label, contact.radius = g.surface + 1 if g.kind < k.STOP else 0, g.radius
    if law.stiffness > 0.0:
        contact.kind = COMPLIANT
        contact.settling_speed = laws.settling_speed(law, d.total_mass, d.contact.status.gravity)
    if g.kind in (k.RIM, k.LIMITER):
        contact.is_rim, contact.rim_point, across = g.kind == k.RIM, g.rim_point, 0.0
        contact.rounding, contact.exists = g.rounding, g.rim_point == 0
        if g.body < len(m.bodies):
            inertia = central_inertia(m.bodies[g.body])
            across = 0.5 * (r.trace(inertia) - dot(load(g.axis), r.times(inertia, load(g.axis))))
        contact.rocking_inertia = across or d.total_mass * (g.radius + g.rounding) ** 2
        store(contact.downhill, r.tangents_of(load(g.normal))[0])


@kernel
def _sum_contacts(d: Data) -> None:
    for result in d.surface_results:
        result.present_force = result.impulse = result.limiter_energy = 0.0
    for contact in d.contact.contacts:
        if contact.kind != DRY_FRICTION:
            result = d.surface_results[contact.law]
            result.present_force += contact.forces[NORMAL]
            result.impulse += contact.impulse
            result.peak_depth = max(result.peak_depth, contact.deepest)
            result.limiter_energy += contact.footprint.absorbed
            result.limiter_strain = max(result.limiter_strain, contact.footprint.peak_strain)


@kernel
def average_forces(d: Data, duration: float) -> None:
    """At a communication point. A compliant contact's mean force integrates to its impulse."""
    for result in d.surface_results:
        gained, result.impulse_before = result.impulse - result.impulse_before, result.impulse
        result.mean_force = gained / duration if duration > 0.0 else result.present_force


@kernel
def track(m: Model, d: Data) -> int:
    _sum_contacts(d)
    for result in d.surface_results:
        result.peak_force = max(result.peak_force, result.present_force)
    for i in range(len(m.geometries)):
        contact, body = d.contact.contacts[i], m.geometries[i].body
        if contact.in_impact and contact.log_row >= 0 and body < len(m.bodies):
            link, center = m.bodies[body].link, center_now(m, d, m.bodies[body])
            rate = acceleration_at(d, link, center, velocity_at(d.frames[link], center))
            felt, entry = norm(sub(rate, load(m.settings.gravity))), d.impacts[contact.log_row]
            entry[PEAK_ACCELERATION] = max(entry[PEAK_ACCELERATION], felt)
    return k.OK


@kernel
def publish(m: Model, d: Data) -> int:
    _sum_contacts(d)
    for i in range(len(m.surfaces)):
        result, is_rigid = d.surface_results[i], d.contact.laws[i].stiffness == 0.0
        result.force = result.present_force if is_rigid else result.mean_force
    for contact in d.contact.contacts:
        d.ledger.potential += contact.stored
        d.ledger.dissipated += contact.loss
    return k.OK


ELEMENT = Element(add, ContactEntry, start=start, track=track, publish=publish)
