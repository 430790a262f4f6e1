"""A massless rope that only pulls, over sheaves, from an end or a drum."""

import math
from typing import Annotated

import numpy as np

from mbdcore.kernel.jit import kernel
from mbdcore.kernel.records import Array, Struct
from mbdcore.mechanics.multibody.description.builder import Builder
from mbdcore.mechanics.multibody.description.reeving import RopeEntry, Stop, drawn_route
from mbdcore.mechanics.multibody.elements.element import Element, add_damper
from mbdcore.mechanics.multibody.elements.route import RouteData, RouteModel, measure_route
from mbdcore.mechanics.multibody.elements.spring import Tension, track_tension
from mbdcore.mechanics.multibody.kinematics import add_jacobian, speed_part, velocity_at
from mbdcore.mechanics.multibody.model import OK, UNSTATED, WORK, InputIndex, Status
from mbdcore.mechanics.multibody.ripple import ripple_at
from mbdcore.mechanics.multibody.rnea import exert
from mbdcore.numerics.follower import Follower, plan_motion, start_motion
from mbdcore.numerics.speed_limit import SpeedLimit, limit_speed
from mbdcore.numerics.vectors import dot, load, scale, store

_GRAVITY = 9.81
"""By which a tension stands for the mass that hangs on the rope."""
_SHORTEST = 1e-3
"""A rope or a span has run out at this share of its first length."""
_SMOOTHING_TIME = 0.01
"""Longer than a drive's: a rope cannot hold its load down, so a sharp stop throws it."""


class Rope(Struct):
    first: int  # this and the next: its part of `m.sheaves`
    end: int
    axial_stiffness: float
    damping: float
    damping_ratio: float
    length: float
    breaking_force: float
    drum: int  # the link of its joint
    drum_sign: float  # 1 if that joint pays out, -1 if it winds in, and 0 without a drum
    smoothing_time: float
    paid_out: InputIndex
    motion: int  # the first of three states: what is paid out, its speed and its acceleration
    release: int  # in `m.switches`
    loss: int  # this and the next two are states: the energy that damping has taken,
    wound_energy: int  # the strain energy that the drum has taken in,
    wound_stretch: int  # and the stretch, which is no unstretched rope
    too_fast: Status
    wound_in: Status
    blocked: Status


class RopeResult(Tension):
    """Once the rope has parted, `energy` and the lengths stay as they were then."""

    length: float
    stretch: float
    damping: float
    rate: float  # of the stretch
    first_rate: float  # this and the next: kept until the second communication step
    first_duration: float
    is_running: bool
    released: bool
    broken: bool


class RopeModel(RouteModel):
    ropes: Array[Rope]


class RopeData(RouteData):
    rope_results: Annotated[Array[RopeResult], "ropes"]
    winches: Annotated[Array[Follower], "ropes"]
    winch_limits: Annotated[Array[SpeedLimit], "ropes"]


def add(b: Builder) -> None:
    for name, entry in b.description.entries(RopeEntry).items():
        stops, first = drawn_route(entry, b.description), len(b.rows["sheaves"])
        for stop in stops:
            _add_sheave(b, stop)
        too_fast = b.too_fast(f"The rope '{name}'")
        row = b.add(
            "ropes",
            first=first,
            end=first + len(stops),
            paid_out=b.input(f"{name}.paid_out", 0.0, "m", "Unstretched length that is added"),
            motion=min(b.state(np.inf, too_fast) for _ in range(3)),
            release=b.switch(f"{name}.release", "Lets go of the rope's end, for good"),
            **{key: b.state(np.inf, too_fast) for key in ("loss", "wound_energy", "wound_stretch")},
            too_fast=too_fast,
            wound_in=b.failure(f"The rope '{name}' has been wound in to nothing."),
            blocked=b.failure(
                f"The rope '{name}' has been wound in until its end or a sheave met the next "
                "sheave, drum or end, or it pulls along a sheave's axis."
            ),
        )
        if entry.drum:
            axis = b.description.joints[entry.drum.joint].axis or ()
            drum = {"drum": b.link_of[entry.drum.joint], "drum_sign": np.sign(stops[0].axis @ axis)}
            b.rows["ropes"][row] |= drum
        b.sizes["damper_rows"] += 1
        b.sizes["span_ends"] += 6 * len(stops)
        _declare(b, name, entry, row, sum(stop.span + stop.radius * stop.wrap for stop in stops))
        at, text = ("span_ends", 6 * first, (2 * len(stops) - 2, 3)), "Ends of its straight spans"
        b.output(f"{name}.route", at, "m", text)


def _add_sheave(b: Builder, stop: Stop) -> None:
    link, center = b.local(stop.body, stop.center)
    shape = {"axis": stop.axis, "radius": stop.radius, "anchor": stop.arrival}
    drawn = {"drawn_wrap": stop.wrap, "least_span": _SHORTEST * stop.span}
    b.add("sheaves", link=link, center=center, **shape, **drawn)


def _declare(b: Builder, name: str, entry: RopeEntry, row: int, drawn: float) -> None:
    for key, default, unit, text, bounds in (
        ("axial_stiffness", None, "N", "EA: tension per strain", {"above": 0}),
        ("length", drawn, "m", "Unstretched length with nothing paid out", {"above": 0}),
        ("damping", UNSTATED, "N*s/m", "Damping; 1e-30 leaves it to damping_ratio", {"minimum": 0}),
        (
            "damping_ratio",
            0.02,
            "",
            "Of the bounce of a hanging load",
            {"minimum": 0, "maximum": 1},
        ),
        ("breaking_force", 0.0, "N", "Tension at which it breaks; 0 is never", {"minimum": 0}),
    ):
        given = default if getattr(entry, key) is None else getattr(entry, key)
        # The output has the name `length`, as a spring's does.
        own = "rest_length" if key == "length" else key
        b.parameter(f"{name}.{own}", ("ropes", row, key), given, unit, text, **bounds)
    at, text = ("ropes", row, "smoothing_time"), "Over which a held paid_out is smoothed"
    b.parameter(f"{name}.smoothing_time", at, _SMOOTHING_TIME, "s", text, minimum=1e-6, maximum=1)
    for key, unit, text in (
        ("force", "N", "Tension"),
        ("peak_force", "N", "Largest tension so far"),
        ("length", "m", "Unstretched length"),
        (
            "stretch",
            "m",
            "Length of its route less the unstretched length; below 0 is slack",
        ),
        ("released", "", "Whether it has been let go"),
        ("broken", "", "Whether it has broken"),
    ):
        b.output(f"{name}.{key}", ("rope_results", row, key), unit, text)


@kernel
def start(m: RopeModel, d: RopeData) -> int:
    for i in range(len(m.sheaves)):
        d.sheave_states[i].kept_wrap = m.sheaves[i].drawn_wrap
    for i in range(len(m.ropes)):
        rope, f = m.ropes[i], d.winches[i]
        f.smoothing_time, f.scale = rope.smoothing_time, rope.length
        f.values[0] = d.winch_limits[i].sample = d.inputs[rope.paid_out]
        d.state[rope.motion] = start_motion(f, -math.inf, math.inf)[0]
        d.rope_results[i].released, d.rope_results[i].length = (
            bool(m.switches[rope.release]),
            rope.length,
        )
    return OK


@kernel
def plan(m: RopeModel, d: RopeData) -> int:
    """Ramps that join up are followed exactly, corners included. Held values are smoothed."""
    for i in range(len(m.ropes)):
        rope, result, f = m.ropes[i], d.rope_results[i], d.winches[i]
        if m.switches[rope.release] and not (result.released or result.broken):
            result.released = d.rates_are_stale = True
        position, speed, _ = load(d.state, rope.motion)
        value, slope = d.inputs[rope.paid_out], d.inputs_slope[rope.paid_out]
        is_line = slope != 0.0 or f.slopes[0] != 0.0 or speed == 0.0
        f.values[0], f.slopes[0] = value, slope
        plan_motion(f, position, speed, d.duration)
        limit_speed(d.winch_limits[i], f, speed, d.duration)
        if is_line and abs(value - slope * d.lag - position) < 1e-10 * rope.length:
            d.rates_are_stale |= speed != slope
            position, speed, f.acceleration, f.jerk = value - slope * d.lag, slope, 0.0, 0.0
        elif result.first_duration > 0.0 and slope == 0.0:
            position, speed = _join_motion(m, d, i, position, speed)
        result.first_duration = d.duration if result.first_duration == 0.0 else -1.0
        f.jerk *= d.duration / (d.duration + d.lag)
        store(d.state, (position, speed, f.acceleration), rope.motion)
        store(d.rates, (speed, f.acceleration, f.jerk), rope.motion)
    return OK


@kernel
def _join_motion(
    m: RopeModel, d: RopeData, i: int, position: float, speed: float
) -> tuple[float, float]:
    """If the first two held values move as the load did at the start, the winch was under way."""
    rope, result, f = m.ropes[i], d.rope_results[i], d.winches[i]
    missed = f.values[0] - position
    pace = missed / result.first_duration
    if result.released or result.broken or not abs(pace - result.first_rate) < 0.1 * abs(pace):
        return position, speed
    energy = 0.5 * rope.axial_stiffness * max(result.stretch - missed, 0.0) ** 2
    d.state[WORK] += energy / (result.length + missed) - result.energy
    f.estimates[0, 0], f.estimates[0, 1] = f.values[0] + pace * d.duration, pace
    f.acceleration = f.jerk = f.horizon = 0.0
    d.rates_are_stale = True
    return f.values[0], pace


@kernel
def apply(m: RopeModel, d: RopeData) -> int:
    """The tension is EA × strain, plus the damping times the length times the strain's rate.

    The rope does not slip on its drum, so it is wound with the strain that it has.
    """
    for i in range(len(m.ropes)):
        rope, result = m.ropes[i], d.rope_results[i]
        d.rates[rope.loss] = d.rates[rope.wound_energy] = d.rates[rope.wound_stretch] = 0.0
        paid_out, paying, acceleration = load(d.state, rope.motion)
        store(d.rates, (paying, acceleration, d.winches[i].jerk), rope.motion)
        if result.released or result.broken:
            result.force = 0.0
            continue
        drum, radius = m.links[rope.drum], m.sheaves[rope.first].radius
        angle = rope.drum_sign * d.state[drum.coordinate]
        drum_speed = rope.drum_sign * radius * speed_part(d, d.state)[drum.freedom]
        result.length = rope.length + paid_out + radius * angle + d.state[rope.wound_stretch]
        result.stretch = measure_route(m, d, rope.first, rope.end, angle) - result.length
        length = max(result.length, 0.5 * _SHORTEST * rope.length)
        strain = max(result.stretch, 0.0) / length
        elastic, rate = rope.axial_stiffness * strain, -(1.0 + strain) * paying
        result.energy = 0.5 * elastic * result.stretch
        for j in range(rope.first, rope.end):
            sheave, frame = d.sheave_states[j], d.frames[m.sheaves[j].link]
            rate += dot(load(sheave.gradient.linear), velocity_at(frame, load(sheave.center)))
            rate += dot(load(sheave.gradient.angular), load(frame.spin))
        steady = rate if d.ripple == 0.0 else rate - _ripple_in(m, d, rope)
        result.rate, result.damping = rate, rope.damping
        if 0.0 < rope.damping < 2.0 * UNSTATED:
            # Twice the damping while it unloads and none while it loads, so no peak is lowered.
            critical = 2.0 * math.sqrt(rope.axial_stiffness / length * elastic / _GRAVITY)
            result.damping = 2.0 * rope.damping_ratio * critical if steady < 0.0 else 0.0
        tension = max(elastic + result.damping * steady, 0.0) if result.stretch > 0.0 else 0.0
        if result.is_running and 0.0 < rope.breaking_force < tension:
            # The error control ends a step at this kink. A plateau could hide within a step.
            tension = 0.9 * rope.breaking_force + 0.1 * tension
        result.force, unstretched = tension, drum_speed / (1.0 + strain)
        for j in range(rope.first, rope.end):
            sheave = d.sheave_states[j]
            force = scale(-tension, load(sheave.gradient.linear))
            torque = scale(-tension, load(sheave.gradient.angular))
            exert(d, m.sheaves[j].link, load(sheave.center), force, torque)
        d.rates[rope.loss] = (tension - elastic) * rate
        d.rates[rope.wound_energy] = -0.5 * elastic * strain * unstretched
        d.rates[rope.wound_stretch] = unstretched - drum_speed
        d.rates[WORK] -= (tension + (tension - 0.5 * elastic) * strain) * paying
    return OK


@kernel
def _ripple_in(m: RopeModel, d: RopeData, rope: Rope) -> float:
    """In the rate at which its route lengthens."""
    rate = 0.0
    for j in range(rope.first, rope.end):
        sheave = d.sheave_states[j]
        spin, velocity = ripple_at(m, d, m.sheaves[j].link, load(sheave.center))
        rate += dot(load(sheave.gradient.linear), velocity)
        rate += dot(load(sheave.gradient.angular), spin)
    return rate


@kernel
def linearize(m: RopeModel, d: RopeData) -> int:
    for i in range(len(m.ropes)):
        rope, result = m.ropes[i], d.rope_results[i]
        # A rope that is drawn just taut counts, whichever way its length was rounded.
        if result.released or result.broken or result.stretch < -1e-12 * rope.length:
            continue
        stiffness = rope.axial_stiffness / max(result.length, 0.5 * _SHORTEST * rope.length)
        damping = result.damping if result.force > 0.0 else 0.0
        if add_damper(d, -1, damping, stiffness, rope.too_fast):
            row = d.dampers.jacobian[d.dampers.count - 1]
            d.structure.losses[d.dampers.count - 1] = rope.loss
            for j in range(rope.first, rope.end):
                sheave = d.sheave_states[j]
                force, torque = load(sheave.gradient.linear), load(sheave.gradient.angular)
                add_jacobian(m, d, row, m.sheaves[j].link, load(sheave.center), force, torque)
    return OK


@kernel
def track(m: RopeModel, d: RopeData) -> int:
    for i in range(len(m.ropes)):
        rope, result = m.ropes[i], d.rope_results[i]
        if result.released or result.broken:
            continue
        if not result.is_running:
            result.first_rate = result.rate
        result.is_running, result.broken = True, 0.0 < rope.breaking_force <= result.force
        result.force = rope.breaking_force if result.broken else result.force
        track_tension(d, result, rope.loss)
        if result.broken:
            d.rates_are_stale = True
            continue
        if result.length < _SHORTEST * rope.length:
            return rope.wound_in
        for j in range(rope.first, rope.end):
            d.sheave_states[j].kept_wrap = d.sheave_states[j].wrap
            if d.sheave_states[j].is_blocked and result.force > 0.0:
                return rope.blocked
    return OK


@kernel
def publish(m: RopeModel, d: RopeData) -> int:
    for i in range(len(m.ropes)):
        rope, result = m.ropes[i], d.rope_results[i]
        lost = result.energy if result.released or result.broken else 0.0
        d.ledger.potential += result.energy - lost + d.state[rope.wound_energy]
        d.ledger.dissipated += lost + d.state[rope.loss]
    return OK


ELEMENT = Element(
    add, RopeEntry, RopeModel, RopeData, start, apply, linearize, track, publish, plan=plan
)
