"""Joints: the tree's links and freedoms, with their drives, springs and dampers."""

import numpy as np

from mbdcore.errors import MbdError
from mbdcore.io.values import split_list
from mbdcore.kernel.jit import kernel
from mbdcore.mechanics.multibody import model as k
from mbdcore.mechanics.multibody.data import Data
from mbdcore.mechanics.multibody.description.builder import Builder
from mbdcore.mechanics.multibody.description.topology import Arc, Group, groups_of
from mbdcore.mechanics.multibody.elements.element import Element
from mbdcore.mechanics.multibody.kinematics import speed_part
from mbdcore.mechanics.multibody.model import Model
from mbdcore.numerics import rotations as r
from mbdcore.numerics.linear import add_multiple, copy
from mbdcore.numerics.vectors import store


def add(b: Builder) -> None:
    for arc in b.arcs:
        is_telescope = arc.name in b.pads
        inner, offset = (
            b.local(arc.inner, arc.inner_position, is_joint=True)
            if not is_telescope
            else b.in_frame(arc.inner, arc.inner_position)
        )
        link, first = inner, len(b.rows["links"])
        too_fast = b.too_fast(f"The joint '{arc.name}'")
        no_inertia = b.failure(
            f"The joint '{arc.name}' has a direction in which it moves no inertia, as when a thin "
            "rod spins about itself. Give its bodies some, or use a joint with fewer freedoms."
        )
        for group in arc.groups:
            link = _add_group(b, group, link, too_fast, no_inertia)
            _declare(b, arc, group)
        if not arc.groups:
            link = b.add("links", parent=inner, spin_from=inner)
        # A fixed link shares its parent's origin, so that nothing is shifted between the two.
        is_fixed = not (arc.groups or arc.is_cut)
        b.rows["links"][first]["offset"] = 0 * offset if is_fixed else offset
        b.rows["links"][link]["origin"] = arc.outer_position - (offset if is_fixed else 0.0)
        b.link_of |= dict.fromkeys([arc.name] if arc.is_cut else [arc.name, arc.outer], link)
        if is_telescope:
            b.rows["links"][link]["role"] = k.ON_SECTION
        if arc.outer in b.beams and not arc.is_cut:
            b.add_frame(arc.outer, link, arc.outer_position)
        if arc.is_reversed or is_fixed:
            sign = -1 if arc.is_reversed else 1
            b.add("joints", link=link, sign=sign, point_link=inner, point=offset)
        else:
            b.add("joints", link=link, sign=1, point_link=link)


def _add_group(b: Builder, group: Group, parent: int, too_fast: int, no_inertia: int) -> int:
    link, scale = parent, b.length if group.kind == k.SLIDE else 1.0
    shared = {"first_of_group": len(b.rows["freedoms"]), "group_size": len(group.axes)}
    for i, axis in enumerate(group.axes):
        at = {"coordinate": b.state(scale, too_fast)}
        freedom = b.add("freedoms", **at, **shared, scale=scale, no_inertia=no_inertia)
        kind = k.BALL_AXIS if group.kind == k.BALL and i else group.kind
        link = b.add(
            "links", **at, parent=link, kind=kind, freedom=freedom, spin_from=parent, axis=axis
        )
        if kind == k.SLIDE and i == 0:
            b.rows["links"][link]["slides"] = len(group.axes)
    if group.kind == k.BALL:  # the fourth part of its quaternion
        b.state(scale, too_fast)
    return link


def _declare(b: Builder, arc: Arc, group: Group) -> None:
    joint, name, count = arc.joint, arc.name + group.suffix, len(group.axes)
    unit, effort = ("m", "N") if group.kind == k.SLIDE else ("rad", "N*m")
    first, shape = len(b.rows["freedoms"]) - count, (count,) if count > 1 else ()
    position = "Rotation vector from the reference pose" if group.kind == k.BALL else "Coordinate"
    axes = ", in the child's axes" if group.kind == k.BALL else ""
    for key, per, text in (
        ("initial_position", "", f"{position} at the start"),
        ("initial_velocity", "/s", f"Speed at the start{axes}"),
    ):
        if joint.driven:  # it starts at its targets
            break
        b.parameter(f"{name}.{key}", (key, first, shape), _share(arc, group, key), unit + per, text)
        b.unstated += [f"{name}.{key}"] if getattr(joint, key) is None else []
    if joint.damping is not None or joint.has_one_freedom:
        at, given = ("damping", first, shape), np.full(shape, joint.damping or 0.0, object)[()]
        b.parameter(f"{name}.damping", at, given, f"{effort}*s/{unit}", "Damping", minimum=0)
    index = b.input(f"{name}.effort", np.zeros(shape), effort, f"Drive on the child{axes}")
    for i in range(count):
        b.rows["freedoms"][first + i]["effort"] = index + i
    b.output(f"{name}.position", ("position", first, shape), unit, position)
    b.output(f"{name}.velocity", ("velocity", first, shape), f"{unit}/s", f"Speed{axes}")
    at, text = ("acceleration", first, shape), f"Acceleration{axes}"
    b.output(f"{name}.acceleration", at, f"{unit}/s^2", text, feedthrough=True)
    load = "force" if group.kind == k.SLIDE else "torque"
    signals, inflows = {"speed": f"{name}.velocity"}, {load: f"{name}.effort"}
    b.terminals[name] = "A joint's drive", signals, inflows, {}
    if joint.has_one_freedom:
        field, per_unit = ("freedoms", first, "stiffness"), f"{effort}/{unit}"
        b.parameter(f"{name}.stiffness", field, joint.stiffness, per_unit, "Spring", minimum=0)
        field, text = ("freedoms", first, "rest_position"), "Where the spring is slack"
        b.parameter(f"{name}.rest_position", field, joint.rest_position, unit, text)


def _share(arc: Arc, group: Group, key: str) -> object:
    """A group's part of a list that has a value for each of its joint's freedoms."""
    if (given := getattr(arc.joint, key)) is None:
        return None
    values, owners = split_list(given), [g.suffix for g in groups_of(arc.joint) for _ in g.axes]
    if len(values) != len(owners):
        raise MbdError(
            f"The {key} of the joint '{arc.name}' takes {len(owners)} values, not {len(values)}."
        )
    own = [value for value, owner in zip(values, owners, strict=True) if owner == group.suffix]
    return own if own[1:] else own[0]


@kernel
def start(m: Model, d: Data) -> int:
    copy(m.initial_position, d.initial_position)
    copy(m.initial_velocity, d.initial_velocity)
    return k.OK


@kernel
def apply(m: Model, d: Data) -> int:
    speeds, power, loss = speed_part(d, d.state), 0.0, 0.0
    for j in range(len(m.freedoms) - len(m.modes)):
        freedom, drag = m.freedoms[j], m.damping[j] * speeds[j]
        drive, stretch = (
            d.present_inputs[freedom.effort],
            d.state[freedom.coordinate] - freedom.rest_position,
        )
        power, loss = power + drive * speeds[j], loss + drag * speeds[j]
        if d.armature[j] > 0.0:  # the armature takes the part that goes with the acceleration
            drag = m.damping[j] * d.stage_speeds[j] + d.armature[j] * d.particular[j]
        d.efforts[j] += drive - drag - freedom.stiffness * stretch
    # As by `steady_speed`, which would slow the loop above where nothing touches.
    for j in range(len(m.damping) if d.ripple != 0.0 else 0):
        relief = m.damping[j] * d.ripple * d.speed_jump[j]
        d.efforts[j] += relief
        loss -= relief * speeds[j]
    d.rates[k.WORK] += power
    d.rates[k.LOSS] += loss
    return k.OK


@kernel
def linearize(m: Model, d: Data) -> int:
    add_multiple(d.joint_damping, 1.0, m.damping)
    return k.OK


@kernel
def publish(m: Model, d: Data) -> int:
    copy(speed_part(d, d.state), d.velocity)
    for j in range(len(m.freedoms)):
        freedom, d.position[j] = m.freedoms[j], d.state[m.freedoms[j].coordinate]
        d.ledger.potential += 0.5 * freedom.stiffness * (d.position[j] - freedom.rest_position) ** 2
    for link in m.links:
        if link.kind == k.BALL:
            turn = r.rotation_vector(r.load_quaternion(d.state, link.coordinate))
            store(d.position, turn, link.freedom)
    return k.OK


ELEMENT = Element(add, start=start, apply=apply, linearize=linearize, publish=publish)
