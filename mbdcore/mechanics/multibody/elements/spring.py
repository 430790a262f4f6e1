"""A spring and damper between two points."""

from typing import Annotated, Any

import numpy as np
from pydantic import Field

from mbdcore.kernel.jit import kernel
from mbdcore.kernel.records import Array, Struct
from mbdcore.mechanics.multibody.data import Data
from mbdcore.mechanics.multibody.description.builder import Builder
from mbdcore.mechanics.multibody.description.schema import CARRIER, Entry, Place
from mbdcore.mechanics.multibody.elements.characteristic import (
    CharacteristicData,
    CharacteristicModel,
    add_tables,
    look_up,
)
from mbdcore.mechanics.multibody.elements.element import Element, add_damper
from mbdcore.mechanics.multibody.kinematics import add_jacobian, place_of, velocity_at
from mbdcore.mechanics.multibody.model import OK, Pair, Status
from mbdcore.mechanics.multibody.ripple import ripple_at
from mbdcore.mechanics.multibody.rnea import exert
from mbdcore.numerics.rotations import diagonal_and_skew
from mbdcore.numerics.vectors import ZERO, Vector, add_scaled, dot, norm, scale, sub


class SpringEntry(Entry):
    kind, table = "spring", "springs"
    from_body: str = CARRIER
    start: Place = Field(alias="from")
    to_body: str
    to: Place
    stiffness: Any = 0.0
    damping: Any = 0.0
    stiffness_table: Any = None
    damping_table: Any = None
    length: Any = None
    pulls_only: bool = False


class Spring(Pair):
    stiffness: float
    damping: float
    stiffness_table: int
    damping_table: int
    rest_length: float  # if 0, and with no table, it is a bushing, which acts along all three axes
    pulls_only: bool
    loss: int  # the state that holds the energy which it has dissipated
    too_fast: Status


class Tension(Struct):
    force: float
    peak_force: float
    energy: float
    was_unloaded: bool  # this and the next: after the last step
    kept_total: float  # its energy plus its loss


class SpringResult(Tension):
    length: float
    stiffness: float  # this and the next: the slopes of the force
    damping: float


class SpringModel(CharacteristicModel):
    springs: Array[Spring]


class SpringData(CharacteristicData):
    spring_results: Annotated[Array[SpringResult], "springs"]


def add(b: Builder) -> None:
    for name, entry in b.description.entries(SpringEntry).items():
        too_fast = b.too_fast(f"The spring '{name}'")
        ends = b.pair(entry.from_body, entry.start, entry.to_body, entry.to)
        ends |= add_tables(b, name, entry)
        loss = b.state(np.inf, too_fast)
        row = b.add("springs", **ends, pulls_only=entry.pulls_only, loss=loss, too_fast=too_fast)
        b.sizes["damper_rows"] += 3
        drawn = float(np.linalg.norm(np.subtract(entry.to, entry.start)))
        for key, given, unit, text in (
            ("stiffness", entry.stiffness, "N/m", "Stiffness"),
            ("damping", entry.damping, "N*s/m", "Damping"),
            ("rest_length", drawn if entry.length is None else entry.length, "m", "Slack length"),
        ):
            b.parameter(f"{name}.{key}", ("springs", row, key), given, unit, text, minimum=0)
        for key, unit, text in (
            ("force", "N", "Tension"),
            ("length", "m", "Length"),
            ("peak_force", "N", "Largest tension or compression so far"),
        ):
            b.output(f"{name}.{key}", ("spring_results", row, key), unit, text)


@kernel
def _ends(d: Data, spring: Spring) -> tuple[Vector, Vector]:
    frame, other = d.frames[spring.link], d.frames[spring.other]
    return place_of(frame, spring.point), place_of(other, spring.other_point)


@kernel
def _has_line(spring: Spring) -> bool:
    has_table = max(spring.stiffness_table, spring.damping_table) >= 0
    return spring.rest_length > 0.0 or spring.pulls_only or has_table


@kernel
def apply(m: SpringModel, d: SpringData) -> int:
    for i in range(len(m.springs)):
        spring, (near, far) = m.springs[i], _ends(d, m.springs[i])
        line, length = sub(far, near), norm(sub(far, near))
        parting = sub(
            velocity_at(d.frames[spring.other], far), velocity_at(d.frames[spring.link], near)
        )
        result, steady = d.spring_results[i], parting
        if d.ripple != 0.0:
            at_near = ripple_at(m, d, spring.link, near)[1]
            steady = sub(parting, sub(ripple_at(m, d, spring.other, far)[1], at_near))
        result.stiffness, result.damping = spring.stiffness, spring.damping
        if _has_line(spring):
            along = scale(1.0 / length, line) if length > 0.0 else ZERO
            stretch, rate = length - spring.rest_length, dot(along, steady)
            elastic, stiffness, energy = look_up(m, d, spring.stiffness_table, stretch)
            drag, damping, _ = look_up(m, d, spring.damping_table, rate)
            result.stiffness = max(spring.stiffness + stiffness, 0.0)
            result.damping = max(spring.damping + damping, 0.0)
            result.energy = energy + 0.5 * spring.stiffness * stretch * stretch
            elastic += spring.stiffness * stretch
            tension = elastic + drag + spring.damping * rate
            if spring.pulls_only:
                tension = max(tension, 0.0)
                if stretch <= 0.0:
                    elastic = tension = result.energy = 0.0
            force = scale(tension, along)
            d.rates[spring.loss] = (tension - elastic) * dot(along, parting)
        else:
            force = add_scaled(scale(spring.stiffness, line), spring.damping, steady)
            tension, d.rates[spring.loss] = norm(force), spring.damping * dot(steady, parting)
            result.energy = 0.5 * spring.stiffness * length * length
        exert(d, spring.link, near, force, ZERO)
        exert(d, spring.other, far, scale(-1.0, force), ZERO)
        result.force, result.length = tension, length
    return OK


@kernel
def linearize(m: SpringModel, d: SpringData) -> int:
    for i in range(len(m.springs)):
        spring, (near, far), result = m.springs[i], _ends(d, m.springs[i]), d.spring_results[i]
        has_line = _has_line(spring)
        is_slack = result.length == 0.0 or (spring.pulls_only and result.force == 0.0)
        for axis in range(int(not is_slack) if has_line else 3):
            along = diagonal_and_skew(1.0, ZERO)[axis]
            along = scale(1.0 / result.length, sub(far, near)) if has_line else along
            if add_damper(d, -1, result.damping, result.stiffness, spring.too_fast):
                row = d.dampers.jacobian[d.dampers.count - 1]
                d.structure.losses[d.dampers.count - 1] = spring.loss
                add_jacobian(m, d, row, spring.other, far, along, ZERO)
                add_jacobian(m, d, row, spring.link, near, scale(-1.0, along), ZERO)
    return OK


@kernel
def track_tension(d: Data, tension: Tension, loss: int) -> None:
    """Hold the peak. Over a step without force, the state `loss` takes just the energy that goes.

    The error control does not see that energy's end, when a damped rope recoils and turns slack.
    """
    tension.peak_force = max(tension.peak_force, abs(tension.force))
    if tension.was_unloaded and tension.force == 0.0:
        d.state[loss] = tension.kept_total - tension.energy
    tension.was_unloaded, tension.kept_total = tension.force == 0.0, tension.energy + d.state[loss]


@kernel
def track(m: SpringModel, d: SpringData) -> int:
    for i in range(len(m.springs)):
        track_tension(d, d.spring_results[i], m.springs[i].loss)
    return OK


@kernel
def publish(m: SpringModel, d: SpringData) -> int:
    for i in range(len(m.springs)):
        d.ledger.potential += d.spring_results[i].energy
        d.ledger.dissipated += d.state[m.springs[i].loss]
    return OK


ELEMENT = Element(add, SpringEntry, SpringModel, SpringData, None, apply, linearize, track, publish)
