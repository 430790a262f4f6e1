"""The force of a spring or damper from a table, and such tables in joints."""

from typing import Annotated, Any

from mbdcore.errors import MbdError
from mbdcore.io.values import split_list
from mbdcore.kernel.jit import Floats, Integers, kernel
from mbdcore.kernel.records import Array, Struct
from mbdcore.mechanics.multibody.data import Data
from mbdcore.mechanics.multibody.description.builder import Builder
from mbdcore.mechanics.multibody.elements.element import Element, add_damper
from mbdcore.mechanics.multibody.kinematics import speed_part
from mbdcore.mechanics.multibody.model import LOSS, OK, Model, Status
from mbdcore.mechanics.multibody.ripple import steady_speed

MOST_POINTS = 10_000
NO_TABLE = -1


class Characteristic(Struct):
    first: int  # in `m.table_values`: the abscissae, and then the forces
    count: int
    first_knot: int  # it has room for the points, their mirror images and the origin
    is_damper: bool
    repeats: Status
    wrong_sign: Status


class Knot(Struct):
    """A point of a table, with the line from it to the next one."""

    place: float
    force: float
    slope: float
    integral: float  # of the force, from zero


class JointTables(Struct):
    freedom: int
    stiffness_table: int
    damping_table: int
    too_fast: Status


class CharacteristicModel(Model):
    characteristics: Array[Characteristic]
    table_values: Annotated[Floats, "table_values"]
    joint_tables: Array[JointTables]


class CharacteristicData(Data):
    knots: Annotated[Array[Knot], "knots"]
    knot_ends: Annotated[Integers, "characteristics"]


def add_tables(b: Builder, name: str, entry: Any, turns: bool = False) -> dict[str, int]:
    """The fields `stiffness_table` and `damping_table`, from an entry's keys of those names."""
    unit, force = ("rad", ("torque", "N*m")) if turns else ("m", ("force", "N"))
    stretch, speed = ("angle" if turns else "stretch", unit), ("speed", f"{unit}/s")
    return {
        key: NO_TABLE if given is None else _add_table(b, f"{name}.{key}", given, dict([x, force]))
        for key, x in (("stiffness_table", stretch), ("damping_table", speed))
        for given in [getattr(entry, key)]
    }


def _add_table(b: Builder, name: str, given: object, units: dict[str, str]) -> int:
    x, force = units
    if isinstance(given, dict) and set(given) == set(units):
        columns = [split_list(given[key]) for key in units]
    elif isinstance(given, list) and all(len(split_list(row)) == 2 for row in given):
        columns = [[split_list(row, False)[i] for row in given] for i in range(2)]
    else:
        raise MbdError(
            f"{name} takes rows, [[{x}, {force}], ...], or columns, "
            f"{{ {x} = [...], {force} = [...] }}."
        )
    count, first = len(columns[0]), b.sizes["table_values"]
    if not 0 < count <= MOST_POINTS:
        raise MbdError(f"{name} takes 1 to {MOST_POINTS} points, not {count}.")
    for i, (key, unit) in enumerate(units.items()):
        at, text = ("table_values", first + i * count, (count,)), f"The table's {key} at each point"
        b.parameter(f"{name}.{key}", at, columns[i], unit, text)
    rule = (
        "must have the sign of its {x}, and be 0 at rest"
        if x == "speed"
        else "must rise with its {x}"
    )
    row = b.add(
        "characteristics",
        first=first,
        count=count,
        first_knot=b.sizes["knots"],
        is_damper=x == "speed",
        repeats=b.failure(f"{name} needs two different points, and only one {force} at each {x}."),
        wrong_sign=b.failure(f"The {force} of {name} {rule.format(x=x)}: it counts as it resists."),
    )
    b.sizes["table_values"] += 2 * count
    b.sizes["knots"] += 2 * count + 1
    return row


def add(b: Builder) -> None:
    for name, joint in b.description.joints.items():
        if joint.stiffness_table is not None or joint.damping_table is not None:
            tables = add_tables(b, name, joint, joint.type == "revolute")
            freedom = b.rows["links"][b.link_of[name]]["freedom"]
            too_fast = b.too_fast(f"The joint '{name}'")
            b.add("joint_tables", freedom=freedom, too_fast=too_fast, **tables)
            b.sizes["damper_rows"] += 1


@kernel
def start(m: CharacteristicModel, d: CharacteristicData) -> int:
    """Sort each table into `d.knots`. One that lies on one side of zero is mirrored."""
    for i in range(len(m.characteristics)):
        table, d.knot_ends[i] = m.characteristics[i], m.characteristics[i].first_knot
        places = m.table_values[table.first : table.first + table.count]
        forces = m.table_values[table.first + table.count : table.first + 2 * table.count]
        below = above = is_preloaded = resists = assists = False
        for j in range(table.count):
            below, above = below or places[j] < 0.0, above or places[j] > 0.0
            is_preloaded |= places[j] == 0.0 and forces[j] != 0.0
            resists |= places[j] * forces[j] > 0.0
            assists |= places[j] * forces[j] < 0.0
        is_mirrored = below != above and not is_preloaded and not assists
        for j in range(2 * table.count + 1 if is_mirrored else table.count):
            sign = 1.0 if j < table.count else -1.0 if j < 2 * table.count else 0.0
            if not _insert(m, d, i, sign * places[j % table.count], sign * forces[j % table.count]):
                return table.repeats
        knots = d.knots[table.first_knot : d.knot_ends[i]]
        if len(knots) < 2:
            return table.repeats
        for j in range(1, len(knots)):
            width, before = knots[j].place - knots[j - 1].place, knots[j - 1]
            before.slope = (knots[j].force - before.force) / width
            knots[j].integral = before.integral + 0.5 * (before.force + knots[j].force) * width
        knots[len(knots) - 1].slope = max(knots[len(knots) - 2].slope, 0.0)
        at_rest, slope, offset = look_up(m, d, i, 0.0)
        for knot in knots:
            knot.integral -= offset
        span = knots[len(knots) - 1].place - knots[0].place
        if table.is_damper and (assists or abs(at_rest) > 1e-9 * abs(slope) * span):
            return table.wrong_sign
        if not resists and knots[len(knots) - 1].force < knots[0].force:
            return table.wrong_sign
    return OK


@kernel
def _insert(
    m: CharacteristicModel, d: CharacteristicData, table: int, place: float, force: float
) -> bool:
    """Keep the knots sorted, and each one once. False if the place has another force already."""
    slot = end = d.knot_ends[table]
    while slot > m.characteristics[table].first_knot and d.knots[slot - 1].place >= place:
        slot -= 1
    if slot < end and d.knots[slot].place == place:
        return bool(d.knots[slot].force == force)
    for j in range(end, slot, -1):
        d.knots[j].place, d.knots[j].force = d.knots[j - 1].place, d.knots[j - 1].force
    d.knots[slot].place, d.knots[slot].force, d.knot_ends[table] = place, force, end + 1
    return True


@kernel
def look_up(
    m: CharacteristicModel, d: CharacteristicData, table: int, x: float
) -> tuple[float, float, float]:
    """The force, its slope and its integral at x. Past an end it goes on rising, or is held."""
    if table == NO_TABLE:
        return 0.0, 0.0, 0.0
    low, high = m.characteristics[table].first_knot, d.knot_ends[table]
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if x >= d.knots[middle].place else (low, middle)
    knot, past = d.knots[low], x - d.knots[low].place
    slope = knot.slope if past >= 0.0 else max(knot.slope, 0.0)
    force = knot.force + slope * past
    return force, slope, knot.integral + 0.5 * (knot.force + force) * past


@kernel
def _stretch(m: Model, d: Data, freedom: int) -> float:
    return float(d.state[m.freedoms[freedom].coordinate] - m.freedoms[freedom].rest_position)


@kernel
def apply(m: CharacteristicModel, d: CharacteristicData) -> int:
    for joint in m.joint_tables:
        drag = look_up(m, d, joint.damping_table, steady_speed(d, joint.freedom))[0]
        elastic = look_up(m, d, joint.stiffness_table, _stretch(m, d, joint.freedom))[0]
        d.efforts[joint.freedom] -= elastic + drag
        d.rates[LOSS] += drag * speed_part(d, d.state)[joint.freedom]
    return OK


@kernel
def linearize(m: CharacteristicModel, d: CharacteristicData) -> int:
    for joint in m.joint_tables:
        damping = look_up(m, d, joint.damping_table, speed_part(d, d.state)[joint.freedom])[1]
        stiffness = look_up(m, d, joint.stiffness_table, _stretch(m, d, joint.freedom))[1]
        if not d.locks[joint.freedom].locked:
            add_damper(d, joint.freedom, max(damping, 0.0), max(stiffness, 0.0), joint.too_fast)
    return OK


@kernel
def publish(m: CharacteristicModel, d: CharacteristicData) -> int:
    for joint in m.joint_tables:
        d.ledger.potential += look_up(m, d, joint.stiffness_table, _stretch(m, d, joint.freedom))[2]
    return OK


ELEMENT = Element(
    add, None, CharacteristicModel, CharacteristicData, start, apply, linearize, publish=publish
)
