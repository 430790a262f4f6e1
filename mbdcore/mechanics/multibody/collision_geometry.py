"""Measures the contacts for the driver: spheres, rims and impact limiters, and joints' stops."""

from mbdcore.kernel.hints import inline
from mbdcore.kernel.jit import kernel
from mbdcore.mechanics.contact.data import NORMAL, RIGID, TANGENT, TOUCH, Contact
from mbdcore.mechanics.contact.dents import find_gap
from mbdcore.mechanics.contact.geometry import FLAT, place_rim
from mbdcore.mechanics.contact.limiter import measure_pace, place_limiter
from mbdcore.mechanics.multibody import kinematics as kin
from mbdcore.mechanics.multibody import model as k
from mbdcore.mechanics.multibody.data import ContactMotion, Data
from mbdcore.mechanics.multibody.model import Geometry, Model
from mbdcore.mechanics.multibody.rnea import rnea_forward
from mbdcore.numerics import rotations as r
from mbdcore.numerics.vectors import (
    Vector,
    add,
    add_scaled,
    cross,
    dot,
    load,
    norm,
    scale,
    store,
    sub,
)


@kernel
def measure_contacts(m: Model, d: Data) -> None:
    """Write each contact's depth, gap, approach, point and directions, from `d.frames`."""
    for i in range(len(m.geometries)):
        g, contact = m.geometries[i], d.contact.contacts[i]
        if g.kind >= k.STOP:
            link = m.links[g.link]
            contact.depth = g.sign * (g.limit - d.state[link.coordinate])
            contact.approach = -g.sign * kin.speed_part(d, d.state)[link.freedom]
            contact.gap = contact.permanent_set - contact.depth
            continue
        if _is_spare(contact):
            continue
        store(contact.spin, sub(load(d.frames[g.link].spin), load(d.frames[g.other].spin)))
        r.store_matrix(contact.orientation, r.load_matrix(d.frames[g.link].rotation))
        if g.kind == k.RIM:
            _measure_rim(d, g, contact, d.contact_motions[i])
        elif g.kind == k.LIMITER:
            _measure_limiter(d, g, contact, d.contact_motions[i])
        else:
            _measure_sphere(d, g, contact, d.contact_motions[i])
        find_gap(d.contact.laws[contact.law], contact)
        contact.approach = -dot(load(contact.directions[NORMAL]), slip_of(d, g, contact))


@kernel
def _is_spare(contact: Contact) -> bool:
    """Only a rigid rim ever stands on its further points."""
    return contact.rim_point > 0 and contact.kind != RIGID


@kernel
def _measure_sphere(d: Data, g: Geometry, contact: Contact, motion: ContactMotion) -> None:
    frame, other = d.frames[g.link], d.frames[g.other]
    center, far = kin.place_of(frame, g.point), kin.place_of(other, g.other_point)
    velocity, line = kin.velocity_at(frame, center), sub(center, far)
    if g.kind == k.ON_PLANE:
        normal = kin.direction_of(other, g.normal)
        distance, normal_rate = dot(normal, line), cross(load(other.spin), normal)
    else:
        distance = max(norm(line), 1e-300)
        normal = scale(1.0 / distance, line)
        normal_rate = kin.unit_rate(normal, distance, sub(velocity, kin.velocity_at(other, far)))
    lever = norm(load(g.point))  # the spin of a sphere about its centre does not move its contact
    contact.turning = norm(normal_rate) + norm(load(frame.spin)) * lever / (
        lever + g.radius + 1e-300
    )
    contact.depth = g.radius + g.other_radius - distance
    store(contact.directions[NORMAL], normal)
    store(contact.point, add_scaled(center, -g.radius, normal))
    store(motion.normal_rate, normal_rate)
    store(motion.point_velocity, add_scaled(velocity, -g.radius, normal_rate))


@kernel
def _measure_rim(d: Data, g: Geometry, contact: Contact, motion: ContactMotion) -> None:
    frame, normal = d.frames[g.link], load(g.normal)
    center, axis = kin.place_of(frame, g.point), kin.direction_of(frame, g.axis)
    place_rim(contact, center, axis, normal, dot(normal, load(g.other_point)))
    rate = kin.downhill_rate(frame, axis, normal)
    if contact.kind == RIGID and contact.lean < TOUCH:  # it stands on fixed points of its rim
        lever = add_scaled(sub(load(contact.point), center), g.rounding, normal)
        rate = cross(load(frame.spin), lever)
    elif contact.kind != RIGID and contact.lean < FLAT:
        rate = scale(g.radius / FLAT, rate)
    else:
        rate = scale(g.radius, kin.unit_rate(load(contact.downhill), contact.lean, rate))
    contact.turning = contact.tipping
    store(contact.directions[NORMAL], normal)
    store(motion.point_velocity, add(kin.velocity_at(frame, center), rate))


@kernel
def _measure_limiter(d: Data, g: Geometry, contact: Contact, motion: ContactMotion) -> None:
    frame, normal = d.frames[g.link], load(g.normal)
    center, level = kin.place_of(frame, g.point), dot(normal, load(g.other_point))
    place_limiter(d.limiters[g.limiter], contact, center, normal, level)
    contact.turning = norm(cross(load(contact.spin), kin.direction_of(frame, g.axis)))
    store(contact.directions[NORMAL], normal)
    store(motion.point_velocity, kin.velocity_at(frame, load(contact.point)))


@kernel
def choose_tangents(contact: Contact) -> None:
    first, second = r.tangents_of(load(contact.directions[NORMAL]))
    store(contact.directions[TANGENT], first)
    store(contact.directions[TANGENT + 1], second)


@kernel
def slip_of(d: Data, g: Geometry, contact: Contact) -> Vector:
    inline()
    point = load(contact.point)
    return sub(kin.velocity_at(d.frames[g.link], point), kin.velocity_at(d.frames[g.other], point))


@kernel
def measure_accelerations(m: Model, d: Data) -> None:
    """Write how each contact would move on at `d.rates`, which are without the contacts."""
    accelerations = kin.speed_part(d, d.rates)
    rnea_forward(m, d, accelerations, True)
    for i in range(len(m.geometries)):
        g, contact, motion = m.geometries[i], d.contact.contacts[i], d.contact_motions[i]
        if _is_spare(contact):
            continue
        if g.kind >= k.STOP:
            contact.gap_acceleration = g.sign * accelerations[m.links[g.link].freedom]
        else:
            point, wandering = load(contact.point), load(motion.point_velocity)
            rate = kin.acceleration_at(d, g.link, point, wandering)
            rate = sub(rate, kin.acceleration_at(d, g.other, point, wandering))
            turning = dot(load(motion.normal_rate), slip_of(d, g, contact))
            contact.gap_acceleration = dot(load(contact.directions[NORMAL]), rate) + turning
            store(contact.slip_rate, rate)
        # Forces can grow during the step, hence the factor 2.
        free = max(abs(contact.gap_acceleration), norm(load(contact.slip_rate)))
        contact.acceleration_bound = 2.0 * max(free, abs(contact.seen_acceleration))
        if g.kind == k.LIMITER:  # its other vertices swing about the contact's point
            limiter, spin = d.limiters[g.limiter], load(contact.spin)
            contact.acceleration_bound += 2.0 * dot(spin, spin) * (limiter.radius + limiter.length)
            measure_pace(limiter, contact, d.contact.status.phase)
