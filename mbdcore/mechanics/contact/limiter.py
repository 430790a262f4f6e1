"""An impact limiter: a solid cylinder of crushable material, with a rounded outer edge.

It is a convex polyhedron, and an elastic-plastic Winkler foundation: each point of its footprint
presses with `modulus × penetration`, up to the flow stress. So the force is the modulus times the
volume between the ground and a plane one elastic depth below it, and acts through that layer's
centroid. What lies deeper is cut off for good, at the cost of the flow stress times its volume.
The elastic force has an exact potential, and a later impact meets the shape that is left.

Points are in the body's axes, from the centre of the rounding.
"""

import math
from typing import Annotated

from mbdcore.kernel.jit import Floats, kernel
from mbdcore.kernel.records import Struct
from mbdcore.mechanics.contact.data import NORMAL, TOUCH, Contact, Footprint
from mbdcore.mechanics.contact.polyhedron import (
    VERTICES,
    Immersion,
    Polyhedron,
    copy_polyhedron,
    cut,
    enclose_ball,
    immerse,
    integrate,
    lift,
    vertex,
)
from mbdcore.numerics.rotations import load_matrix, tangents_of, times, transposed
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

YIELD_STRAIN, LARGEST_YIELD_STRAIN = 0.002, 0.1
"""The elastic depth per length: by default, and at most."""
_SIDES, _ROUNDED_SIDES, _RINGS, _CUTS = 64, 48, 8, 256
_UNCUT = 0.1
"""The thickest layer, per elastic depth, that may have flowed and not yet be cut off."""


class Limiter(Struct):
    # The system sets these, then calls `shape_limiter`.
    stress: float
    hardening: float  # the rise of the stress per strain
    lockup: float
    length: float
    radius: float
    rounding: float
    core_radius: float  # of the body that it protects, at its inner face
    outward: Annotated[Floats, 3]

    modulus: float  # pressure per penetration
    fresh: Polyhedron
    crushed: Polyhedron
    cut_count: int
    cuts: Annotated[Floats, (_CUTS, 4)]  # normals and offsets, the oldest first
    immersion: Immersion
    trial: Footprint


@kernel
def softest_unloading(stress: float, radius: float, length: float) -> float:
    """The least stiffness that `shape_limiter` may be given."""
    return stress * math.pi * radius**2 / (LARGEST_YIELD_STRAIN * length)


@kernel
def shape_limiter(limiter: Limiter, contact: Contact, across: Vector, stiffness: float) -> None:
    """Make `contact` this limiter's, and build it with a side that faces `across`.

    `stiffness` is the whole face's, or 0 for YIELD_STRAIN. Each plane touches the round shape, and
    is then moved in so that the volume is right.
    """
    shape, outward, rounding = limiter.fresh, load(limiter.outward), limiter.rounding
    face, flat = math.pi * limiter.radius**2, limiter.radius - rounding
    limiter.modulus = stiffness / face or limiter.stress / (YIELD_STRAIN * limiter.length)
    enclose_ball(shape, limiter.radius + limiter.length)
    _cut_at(limiter, shape, scale(-1.0, outward), rounding, 0.0)
    _cut_at(limiter, shape, outward, limiter.length - rounding, 0.0)
    rings = max(math.ceil(_RINGS * math.sqrt(rounding / limiter.radius)), 1)
    for ring in range(rings):
        spacing = 0.5 * math.pi / rings
        level, rise = math.cos(ring * spacing), math.sin(ring * spacing)
        girth = flat + rounding * level
        sides = 4 * math.ceil(0.25 * _ROUNDED_SIDES * girth / limiter.radius) if ring else _SIDES
        inset = (
            girth * level * (math.pi / sides) ** 2 + ring / rings * rounding * spacing**2 / 4
        ) / 6
        for side in range(sides):
            angle = 2.0 * math.pi * side / sides
            radial = add_scaled(
                scale(math.cos(angle), across), math.sin(angle), cross(outward, across)
            )
            inward = add_scaled(scale(-level, radial), -rise, outward)
            _cut_at(limiter, shape, inward, flat * level + rounding - inset, 0.0)
    copy_polyhedron(shape, limiter.crushed)
    limiter.cut_count, contact.crushes, contact.is_rim = 0, True, False
    contact.footprint.full_stiffness = limiter.modulus * face


@kernel
def _cut_at(
    limiter: Limiter, shape: Polyhedron, normal: Vector, offset: float, least: float
) -> int:
    """Cut if that takes off more than `least`. Gives 1 if so, 0 if not, and -1 for lack of room."""
    if immerse(shape, limiter.immersion, normal, offset)[0] >= -least:
        return 0
    return 1 if cut(shape, limiter.immersion) else -1


@kernel
def _squeeze(limiter: Limiter, footprint: Footprint, normal: Vector, offset: float) -> None:
    """Write what the ground would do at this plane. The limiter's shape stays as it is."""
    f, immersion, modulus = footprint, limiter.immersion, limiter.modulus
    height, lowest = immerse(limiter.crushed, immersion, normal, offset)
    store(f.normal, normal)
    store(f.centre, lowest)
    f.offset, f.reach, f.depth, f.elastic_depth = offset, -height, -height, limiter.stress / modulus
    f.force = f.stored = f.flowed = f.crush = f.strain = 0.0
    f.area = f.stiffness = f.gyration = f.spread = 0.0
    if height >= 0.0:
        return
    origin = add_scaled(lowest, -height, normal)
    volume, moment, f.area, f.gyration, f.spread = integrate(
        limiter.crushed, immersion, normal, origin, True
    )
    f.stiffness = modulus * f.area
    crush, thickness = _crush_and_thickness(limiter, normal, offset)
    hardens = limiter.hardening > 0.0 and f.depth > f.elastic_depth
    if hardens:
        immerse(limiter.fresh, immersion, normal, offset)
        whole, _, area, _, _ = integrate(limiter.fresh, immersion, normal, origin, False)
        mean_crush = min(whole / max(area, 1e-300), crush) - 0.5 * f.elastic_depth
        f.elastic_depth += limiter.hardening * max(mean_crush, 0.0) / (thickness * modulus)
    if f.depth > f.elastic_depth * (1.0 + 1e-9):
        if hardens:
            immerse(limiter.crushed, immersion, normal, offset + f.elastic_depth)
        else:
            lift(limiter.crushed, immersion, f.elastic_depth)
        floor = add_scaled(origin, -f.elastic_depth, normal)
        f.flowed, lost, _, _, _ = integrate(limiter.crushed, immersion, normal, floor, False)
        volume -= f.flowed
        moment = add_scaled(sub(moment, lost), f.flowed * f.elastic_depth, normal)
        f.depth = f.elastic_depth
    if volume > 0.0:
        f.force, f.stored = modulus * volume, -modulus * dot(moment, normal)
        along_ground = add_scaled(moment, -dot(moment, normal), normal)
        store(f.centre, add_scaled(origin, 1.0 / volume, along_ground))
    # The force is that at the middle of the elastic layer, so the crush is counted to there.
    middle = 0.5 * limiter.stress / modulus
    f.crush = max(crush - middle, min(crush, middle))
    f.strain = f.crush / thickness


@kernel
def _crush_and_thickness(limiter: Limiter, normal: Vector, offset: float) -> tuple[float, float]:
    """How far the undamaged shape reaches below the ground, and below the body in it."""
    upright, lean = -dot(normal, load(limiter.outward)), norm(cross(normal, load(limiter.outward)))
    inner_face = (limiter.rounding - limiter.length) * upright
    outer_edge = (limiter.radius - limiter.rounding) * lean + limiter.rounding
    reach = max(outer_edge, inner_face + limiter.radius * lean)
    thickness = reach - inner_face - limiter.core_radius * lean
    return reach - offset, max(thickness, 0.02 * limiter.length)


@kernel
def place_limiter(
    limiter: Limiter, contact: Contact, centre: Vector, normal: Vector, level: float
) -> None:
    """Measure a limiter against the plane `normal · x = level`, in the contact's `orientation`.

    Sets the contact's `exists`, `gap`, `depth` (of the crushed shape), `point`, `lean`,
    `twist_radius` and `footprint`, and changes nothing that lasts.
    """
    f, orientation = contact.footprint, load_matrix(contact.orientation)
    own, offset = times(transposed(orientation), normal), dot(normal, centre) - level
    moved = abs(offset - f.offset) + contact.extent * norm(sub(own, load(f.normal)))
    if not moved <= 1e-8 * f.depth:  # at rest, it need not be measured again
        _squeeze(limiter, f, own, offset)
    contact.exists, contact.depth, contact.gap = True, f.depth, -f.depth
    contact.lean = norm(cross(own, load(limiter.outward)))
    contact.twist_radius = 0.94 * math.sqrt(f.gyration)  # as for a disc
    store(contact.point, add(centre, times(orientation, load(f.centre))))


@kernel
def limiter_force(limiter: Limiter, contact: Contact, deeper: float) -> float:
    """The force if it lay so much deeper than `place_limiter` found it."""
    _squeeze(
        limiter, limiter.trial, load(contact.footprint.normal), contact.footprint.offset - deeper
    )
    if limiter.trial.strain > 1.0:  # the footprint shrinks again, which would mislead a root finder
        most = 4.0 * limiter.radius * (limiter.radius + limiter.length)
        return (limiter.stress + limiter.hardening) * most
    return limiter.trial.force


@kernel
def press_limiter(limiter: Limiter, contact: Contact, lasts: bool) -> None:
    """Take on the measured force and book its crush. Only if it `lasts` is the shape cut.

    A rolling limiter would gain a facet in each step. So a thin layer that has flowed stays on,
    pressing with the flow stress, until it has grown or stops growing.
    """
    f = contact.footprint
    if f.flowed > 0.0 or f.booked > 0.0:
        stress, flow = limiter.modulus * f.elastic_depth, f.flowed - f.booked
        work = flow * (0.5 * (stress + f.last_stress) if contact.yielding else stress)
        contact.loss, f.absorbed, f.last_stress = contact.loss + work, f.absorbed + work, stress
        f.stroke = min(f.stroke + max(flow, 0.0) / max(f.area, 1e-300), f.crush)
        f.booked = f.flowed
        is_due = flow <= 0.0 or f.reach > (1.0 + _UNCUT) * f.elastic_depth
        if lasts and is_due and f.flowed > 0.0:
            f.flowed = f.booked = 0.0
            if _crush(limiter, load(f.normal), f.offset + f.elastic_depth):
                _trim(limiter, f)
                trimmed = max(f.stored - limiter.trial.stored, 0.0)
                contact.loss, f.absorbed = contact.loss + trimmed, f.absorbed + trimmed
                f.force, f.stored = limiter.trial.force, limiter.trial.stored
    contact.yielding = f.depth >= f.elastic_depth and f.last_stress > 0.0
    f.stroke = f.stroke if contact.yielding else 0.0
    contact.elastic, contact.stored = f.force, f.stored
    contact.deepest, f.peak_strain = max(contact.deepest, f.crush), max(f.peak_strain, f.strain)
    f.is_used_up = f.peak_strain > limiter.lockup


@kernel
def _crush(limiter: Limiter, normal: Vector, offset: float) -> bool:
    """Cut the shape for good. True if it had to be simplified, which restores slivers."""
    store(limiter.cuts[limiter.cut_count], normal)
    limiter.cuts[limiter.cut_count, 3] = offset
    limiter.cut_count += 1
    if limiter.cut_count < _CUTS and _cut_at(limiter, limiter.crushed, normal, offset, 0.0) >= 0:
        return False
    # Turning while it crushes leaves ever more facets. So start again from the fresh shape,
    # with the newest cut first, and forget those that take off only a sliver.
    sliver, has_room = 0.02 * limiter.stress / limiter.modulus, False
    while not has_room:
        copy_polyhedron(limiter.fresh, limiter.crushed)
        first, has_room = limiter.cut_count, True
        for i in range(limiter.cut_count - 1, -1, -1):
            plane, least = limiter.cuts[i], sliver if first < limiter.cut_count else -math.inf
            outcome = _cut_at(limiter, limiter.crushed, load(plane), plane[3], least)
            if outcome:
                first, has_room = first - 1, has_room and outcome > 0
                for j in range(4):
                    limiter.cuts[first, j] = plane[j]
        limiter.cut_count -= first
        for i in range(limiter.cut_count):
            for j in range(4):
                limiter.cuts[i, j] = limiter.cuts[first + i, j]
        has_room &= 2 * limiter.cut_count <= _CUTS
        has_room &= 2 * limiter.crushed.count <= limiter.fresh.count + VERTICES
        has_room |= limiter.cut_count <= 1
        sliver *= 2.0
    return True


@kernel
def _trim(limiter: Limiter, footprint: Footprint) -> None:
    """Deepen the newest cut until the simplified shape holds no more energy than `footprint`.

    The energy above a depth is concave in that depth's square, so Newton's method stays below it.
    Leaves the shape's new footprint in `limiter.trial`.
    """
    f, trial, normal = footprint, limiter.trial, load(footprint.normal)
    _squeeze(limiter, trial, normal, f.offset)
    if trial.stored <= f.stored:
        return
    depth, area, lacking = 0.0, trial.area, f.stored
    for _ in range(12):
        depth = math.sqrt(max(depth * depth + 2.0 * lacking / (limiter.modulus * area), 0.0))
        immerse(limiter.crushed, limiter.immersion, normal, f.offset + depth)
        floor = add_scaled(load(f.centre), -depth, normal)
        volume, moment, area, _, _ = integrate(
            limiter.crushed, limiter.immersion, normal, floor, False
        )
        lacking = f.stored - trial.stored + limiter.modulus * (volume * depth - dot(moment, normal))
        if not area > 0.0 or abs(lacking) <= 1e-6 * f.stored:
            break
    limiter.cuts[limiter.cut_count - 1, 3] = f.offset + min(depth, f.elastic_depth)
    cut(limiter.crushed, limiter.immersion)
    _squeeze(limiter, trial, normal, f.offset)


@kernel
def is_trapped(limiter: Limiter, contact: Contact, centre: Vector, height: float) -> bool:
    """Whether a point of the body must rise above `height` to tip it off the flat that it is on.

    `centre` is the rounding's, seen from that point. Cones about the ground's normal are tried.
    """
    normal = load(contact.footprint.normal)
    first, second = tangents_of(normal)
    for angle in (0.3, 0.15, 0.07, 0.03):
        # Between two directions that are tried, the barrier can be lower by this much.
        needed = (
            height + contact.footprint.elastic_depth + angle * limiter.radius * math.pi / _SIDES
        )
        for i in range(_SIDES):
            turn = 2.0 * math.pi * (i * 27 % _SIDES) / _SIDES  # scattered, to find a way out soon
            aside = add_scaled(scale(math.cos(turn), first), math.sin(turn), second)
            tipped = add_scaled(scale(math.cos(angle), normal), math.sin(angle), aside)
            if (
                -immerse(limiter.crushed, limiter.immersion, tipped, dot(tipped, centre))[0]
                < needed
            ):
                break
        else:
            return True
    return False


@kernel
def measure_pace(limiter: Limiter, contact: Contact, phase: float) -> None:
    """From the contact's `approach` and `spin`, set its footprint's `travel` and `pace`.

    In a step, no vertex may move by more than its height above the ground and the travel.
    """
    f, shape = contact.footprint, limiter.crushed
    f.travel = phase * (5.0 * max(f.depth, 0.0) + 2.0 * f.stroke) + TOUCH * contact.extent
    tilting = cross(load(contact.directions[NORMAL]), load(contact.spin))
    tilting, normal = times(transposed(load_matrix(contact.orientation)), tilting), load(f.normal)
    at_origin, travel, offset = contact.approach + dot(tilting, load(f.centre)), f.travel, f.offset
    fastest = abs(at_origin) + norm(tilting) * (limiter.radius + limiter.length)
    pace = fastest / (travel + max(contact.gap, 0.0))
    if pace < 20.0:  # so slow that this bound will do
        f.pace = pace
        return
    paces = limiter.immersion.heights  # as scratch, so that this loop uses vector instructions
    for i in range(shape.count):
        closing = at_origin - dot(tilting, vertex(shape, i))
        height = dot(normal, vertex(shape, i)) + offset
        paces[i] = (closing if height > 0.0 else abs(closing)) / (max(height, 0.0) + travel)
    pace = 0.0
    for i in range(shape.count // 2):  # with three edges each, the vertices are of an even number
        pace = max(pace, max(paces[2 * i], paces[2 * i + 1]))
    f.pace = pace
