"""The loads inside a beam, summed from its inertia and its attachments.

Such a sum resolves the peak under a pad, which the curvature of a few modes would round off. It is
taken about the deformed axis, so it includes the moment of the axial force.
"""

import math
from typing import Annotated, TypeAlias

from mbdcore.kernel.directory import SCRATCH
from mbdcore.kernel.hints import inline
from mbdcore.kernel.jit import Floats, kernel
from mbdcore.kernel.records import Array, Struct
from mbdcore.mechanics.multibody.data import Data
from mbdcore.mechanics.multibody.elements.body import BodyData
from mbdcore.mechanics.multibody.model import Model, Status, Triple
from mbdcore.numerics import rotations as r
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

SHAPE_POINTS = 9
StressFactors: TypeAlias = tuple[bool, float, Vector]
"""Whether a section is round, and its stress per tension and per each moment, or 0 if unknown."""


class Material(Struct):
    """A beam's parameters and failures. Of a pair, the first is for bending up and down."""

    youngs_modulus: float
    shear_modulus: float  # 0 follows Young's
    density: float
    damping: float
    area: float
    second_moment: Annotated[Floats, 2]
    torsion_constant: float  # 0 is the polar moment
    section_modulus: Annotated[Floats, 2]  # 0 if unknown
    torsion_modulus: float
    is_round: bool
    basis_error: float
    most_tension: float  # in EI / L²
    too_fast: Status
    too_bent: Status
    too_strained: Status
    too_taut: Status
    tips_over: Status


class Telescope(Struct):
    link: int
    joint: int  # its row among the reactions
    parent: int  # this and the next: among the beams, or -1
    child: int
    overlap: float
    length: float  # the child's
    rear: float  # this and the next: the pads' stations on the parent, at no extension
    front: float
    lower: float
    upper: float
    off_range: Status


class Attachment(Struct):
    """A wrench on a beam, which is `sign` times a row of the reactions."""

    beam: int
    joint: int
    sign: float
    station: float


class BeamResult(Struct):
    moment: float
    stress: float
    peak_moment: float
    peak_stress: float
    tension: float  # this and the next three: the largest along the beam
    compression: float
    slope: float
    basis_error: float
    shape: Annotated[Floats, (SHAPE_POINTS, 3)]


class PadResult(Struct):
    front_pad_force: float
    rear_pad_force: float
    peak_front_pad_force: float
    peak_rear_pad_force: float


class PointLoad(Struct):
    station: float
    force: Triple
    moment: Triple  # about the beam's frame


class BeamModel(Model):
    materials: Array[Material]
    telescopes: Array[Telescope]
    attachments: Array[Attachment]
    station_shapes: Annotated[Floats, "beams beam_stations most_particles"]


class BeamData(BodyData):
    beam_results: Annotated[Array[BeamResult], "beams"]
    pad_results: Annotated[Array[PadResult], "telescopes"]
    point_loads: Annotated[Array[PointLoad], "point_loads", SCRATCH]


@kernel
def front_pad(m: Model, d: Data, telescope: Telescope) -> tuple[Vector, Vector]:
    """The force of the front pad on the child, and its arm from the rear pad."""
    link, frame = m.links[telescope.link], d.frames[telescope.link]
    axis = r.times(r.load_matrix(frame.rotation), load(link.axis))
    apart = telescope.overlap - d.state[link.coordinate]
    return scale(1.0 / apart, cross(load(d.reactions[telescope.joint].angular), axis)), scale(
        apart, axis
    )


@kernel
def _insert(
    d: BeamData, count: int, station: float, arm: Vector, force: Vector, torque: Vector
) -> int:
    """Keeps `d.point_loads` in the order of their stations. Gives their new count."""
    i = count
    while i > 0 and d.point_loads[i - 1].station > station:
        later = d.point_loads[i - 1]
        _set_load(d.point_loads[i], later.station, load(later.force), load(later.moment))
        i -= 1
    _set_load(d.point_loads[i], min(max(station, 0.0), 1.0), force, add(torque, cross(arm, force)))
    return count + 1


@kernel
def _set_load(entry: PointLoad, station: float, force: Vector, moment: Vector) -> None:
    entry.station = station
    store(entry.force, force)
    store(entry.moment, moment)


@kernel
def _gather(m: BeamModel, d: BeamData, index: int) -> int:
    """Write a beam's `d.point_loads`, and give their count."""
    count, origin = 0, load(d.frames[m.beams[index].link].origin)
    for attachment in m.attachments:
        if attachment.beam == index:
            wrench, sign = d.reactions[attachment.joint], attachment.sign
            arm = sub(load(d.frames[m.joints[attachment.joint].link].origin), origin)
            force, torque = scale(sign, load(wrench.linear)), scale(sign, load(wrench.angular))
            count = _insert(d, count, attachment.station, arm, force, torque)
    for telescope in m.telescopes:
        if index != telescope.child and index != telescope.parent:
            continue
        force, arm = front_pad(m, d, telescope)
        moved = d.state[m.links[telescope.link].coordinate] / telescope.overlap
        if telescope.child == index:
            station = (1.0 - moved) * telescope.overlap / telescope.length
            count = _insert(d, count, station, arm, force, ZERO)
        if telescope.parent == index:
            rear, wrench = (
                sub(load(d.frames[telescope.link].origin), origin),
                d.reactions[telescope.joint],
            )
            count = _insert(d, count, telescope.front, add(rear, arm), scale(-1.0, force), ZERO)
            station = telescope.rear + moved * (telescope.front - telescope.rear)
            torque = sub(cross(arm, force), load(wrench.angular))
            count = _insert(d, count, station, rear, sub(force, load(wrench.linear)), torque)
    return count


@kernel
def at_station(m: BeamModel, d: Data, index: int, station: int) -> tuple[Vector, Vector]:
    """A point of the axis from the beam's frame, and the inertial load on one length there."""
    beam, shapes, place, weight = m.beams[index], m.station_shapes[index, station], ZERO, ZERO
    for k in range(beam.particles):
        particle = d.particles[beam.first_particle + k]
        place = add_scaled(place, shapes[k], load(particle.place))
        weight = add_scaled(weight, -shapes[k], load(particle.load))
    return place, weight


@kernel
def sum_loads(m: BeamModel, d: BeamData, index: int) -> None:
    """Write the largest loads and slope of `d.beam_results`, going from the tip to the start."""
    result, axes, left = (
        d.beam_results[index],
        r.load_matrix(d.beams[index].axes),
        _gather(m, d, index),
    )
    result.moment = result.stress = result.tension = result.compression = result.slope = 0.0
    pieces, x, force, moment = m.station_shapes.shape[1] - 1, 1.0, ZERO, ZERO
    (place, weight), factors = at_station(m, d, index, pieces), _stress_factors(m.materials[index])
    for piece in range(pieces - 1, -1, -1):
        (near, near_weight), end = at_station(m, d, index, piece), piece / pieces
        run, change = scale(pieces, sub(place, near)), scale(pieces, sub(weight, near_weight))
        result.slope = max(result.slope, dot(run, axes[1]) ** 2 + dot(run, axes[2]) ** 2)
        while x > end:
            while left and d.point_loads[left - 1].station >= x:
                left -= 1
                force = add(force, load(d.point_loads[left].force))
                moment = add(moment, load(d.point_loads[left].moment))
                if not left or d.point_loads[left - 1].station < x:
                    _measure(factors, result, axes, place, force, moment)
            step = x - (max(d.point_loads[left - 1].station, end) if left else end)
            x = end if step == x - end else d.point_loads[left - 1].station
            # The load and the axis are straight over the step.
            middle, share = (
                add_scaled(place, -0.5 * step, run),
                add_scaled(weight, -0.5 * step, change),
            )
            force = add_scaled(force, step, share)
            moment = add_scaled(moment, step, cross(middle, share))
            moment = add_scaled(moment, step * step * step * (1 / 12), cross(run, change))
            place, weight = add_scaled(place, -step, run), add_scaled(weight, -step, change)
            _measure(factors, result, axes, place, force, moment)
    result.moment, result.stress = math.sqrt(result.moment), math.sqrt(result.stress)
    result.slope = math.sqrt(result.slope) / m.beams[index].length


@kernel
def _stress_factors(material: Material) -> StressFactors:
    moduli = material.section_modulus
    if not moduli[0] > 0.0:
        return False, 0.0, ZERO
    moments = 1.0 / material.torsion_modulus, 1.0 / moduli[0], 1.0 / moduli[1]
    return bool(material.is_round), 1.0 / material.area, moments


@kernel
def _measure(
    factors: StressFactors,
    result: BeamResult,
    axes: r.Matrix,
    place: Vector,
    force: Vector,
    moment: Vector,
) -> None:
    """Raise the results by a section's loads. The moment and von Mises's stress are squared."""
    inline()
    torque, first, second = r.times(axes, sub(moment, cross(place, force)))
    tension = dot(axes[0], force)
    result.moment = max(result.moment, first * first + second * second)
    result.tension, result.compression = (
        max(result.tension, tension),
        max(result.compression, -tension),
    )
    is_round, per_force, per_moment = factors
    if per_force > 0.0:
        shear, first, second = torque * per_moment[0], first * per_moment[1], second * per_moment[2]
        bending = (
            math.sqrt(first * first + second * second) if is_round else abs(first) + abs(second)
        )
        normal = bending + abs(tension) * per_force
        result.stress = max(result.stress, normal * normal + 3.0 * shear * shear)
