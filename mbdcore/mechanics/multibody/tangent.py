"""The matrix W of structural steps: the Jacobian of the stiff forces, kept over many steps.

On a motion (q, q'), W gives (q', -A⁻¹ Jᵀ (K J q + D J q')), for the rows J of `d.dampers`.
"""

import math

from mbdcore.kernel.jit import Floats, kernel, vector_kernel
from mbdcore.mechanics.multibody import frozen_tangent
from mbdcore.mechanics.multibody import model as k
from mbdcore.mechanics.multibody.data import Data, Delassus
from mbdcore.mechanics.multibody.delassus import factor_delassus, row_times
from mbdcore.mechanics.multibody.dynamics import respond
from mbdcore.mechanics.multibody.elements.element import add_damper
from mbdcore.mechanics.multibody.elements.registry import linearize_elements
from mbdcore.mechanics.multibody.kinematics import speed_part
from mbdcore.mechanics.multibody.model import Model
from mbdcore.numerics import rotations as r
from mbdcore.numerics.linear import add_multiple, copy, fill
from mbdcore.numerics.vectors import load, scale, store


@kernel
def collect_rows(m: Model, d: Data, with_stiffness: bool) -> None:
    """Let the elements and joints write `d.dampers`: all with damping, or also with stiffness."""
    d.dampers.count, d.wants_stiffness = 0, with_stiffness
    fill(d.joint_damping, 0.0)
    linearize_elements(m, d)
    for j in range(len(m.freedoms)):
        freedom, damping = m.freedoms[j], max(d.joint_damping[j], 0.0)
        if not d.locks[j].locked and damping + freedom.stiffness > 0.0:
            add_damper(d, j, damping, freedom.stiffness, m.states[freedom.coordinate].too_fast)


@kernel
def write_rows(m: Model, d: Data, with_stiffness: bool) -> None:
    """Write `d.dampers` with its responses, and the rows' mobilities."""
    rows, d.structure.reach = d.dampers, 0.0
    collect_rows(m, d, with_stiffness)
    for i in range(rows.count):
        respond(m, d, rows.jacobian[i], rows.response[i])
        d.damper_laws[i].mobility = row_times(rows, i, rows.response[i])


@kernel
def weigh_freedoms(m: Model, d: Data) -> None:
    """Write `d.structure.inertias`, if they are old or a lock has changed. 0 is for a held one."""
    structure, unit, change = d.structure, d.correction, d.speed_jump
    structure.weighing_countdown -= 1
    if structure.weighing_countdown > 0 and not _locks_have_changed(d):
        return
    structure.weighing_countdown = 4
    for j in range(len(m.freedoms)):
        fill(unit, 0.0)
        unit[j] = 1.0
        respond(m, d, unit, change)
        usual = (m.freedoms[j].scale / m.length) ** 2 / d.total_mass
        structure.inertias[j] = 1.0 / change[j] if change[j] > 1e-9 * usual else 0.0


@kernel
def _locks_have_changed(d: Data) -> bool:
    changed = False
    for j in range(len(d.locks)):
        changed |= bool(d.locks[j].locked) != bool(d.structure.locked[j])
    return changed


@kernel
def stiffest_row(d: Data, with_damping: bool) -> tuple[float, int]:
    """The highest frequency, or also decay rate, that a row has by itself, and its failure."""
    fastest, failure = 0.0, k.OK
    for law in d.damper_laws[: d.dampers.count]:
        rate, decay = math.sqrt(abs(law.stiffness * law.mobility)), law.damping * law.mobility
        if with_damping:
            rate = max(rate, decay)
        elif decay > rate:  # it creeps
            rate = law.stiffness / law.damping
        if rate > fastest:
            fastest, failure = rate, law.too_fast
    return fastest, failure


@kernel
def rows_have_changed(m: Model, d: Data) -> bool:
    """Whether a lock or a stiff force differs from when the rows were written. This is cheap."""
    structure, count = d.structure, d.dampers.count
    structure.only_checks, structure.has_changed = True, False
    collect_rows(m, d, True)
    changed = bool(structure.has_changed) or d.dampers.count != count
    structure.only_checks, d.dampers.count = False, count
    return changed or _locks_have_changed(d)


@kernel
def response_is_stale(m: Model, d: Data, turn: int) -> bool:
    """Whether the inertia has changed by a tenth, as one row sees it. The rows take turns."""
    rows, now, change, size = d.dampers, d.speed_jump, 0.0, 0.0
    if rows.count == 0:
        return False
    i = turn % rows.count
    respond(m, d, rows.jacobian[i], now)
    for j in range(len(now)):
        change += d.structure.inertias[j] * (now[j] - rows.response[i, j]) ** 2
        size += d.structure.inertias[j] * now[j] ** 2
    return change > 0.01 * size


@kernel
def factor_tangent(m: Model, d: Data, reach: float) -> None:
    """Get ready for `resolve` to apply (I - reach W)⁻¹."""
    rows = d.dampers
    for i in range(rows.count):
        law = d.damper_laws[i]
        compliance = 1.0 / (reach * (law.damping + reach * law.stiffness))
        rows.compliance[i] = max(compliance, 1e-12 * law.mobility)  # rows may be redundant
    if frozen_tangent.is_frozen(d):
        frozen_tangent.factor_frozen(m, d)
    else:
        _find_gain(rows, d.structure.gain)
    for j in range(len(d.locks)):
        d.structure.locked[j] = d.locks[j].locked
    d.structure.reach = reach


@kernel
def _find_gain(rows: Delassus, gain: Floats) -> None:
    factor_delassus(rows)
    for i in range(rows.count):
        copy(rows.response[i], gain[i])
        for earlier in range(i):
            add_multiple(gain[i], -rows.factor[i, earlier], gain[earlier])
        _divide(gain[i], rows.factor[i, i])
    for i in range(rows.count - 1, -1, -1):
        for later in range(i + 1, rows.count):
            add_multiple(gain[i], -rows.factor[later, i], gain[later])
        _divide(gain[i], rows.factor[i, i])


@kernel
def _divide(row: Floats, divisor: float) -> None:
    factor = 1.0 / divisor
    for j in range(len(row)):
        row[j] *= factor


@vector_kernel
def along_row(rows: Delassus, i: int, motion: Floats, on_position: float, on_speed: float) -> float:
    """The row i of J times a weighted sum of a motion's two halves."""
    count, j = len(motion) // 2, rows.freedoms[i]
    if j >= 0:
        return float(on_position * motion[j] + on_speed * motion[count + j])
    total, row, speeds = 0.0, rows.jacobian[i], motion[count:]
    for j in range(count):
        total += row[j] * (on_position * motion[j] + on_speed * speeds[j])
    return total


@kernel
def _subtract_rows(rows: Delassus, matrix: Floats, target: Floats) -> None:
    """target ← target - matrixᵀ `rows.multipliers`, four rows at a time for fewer stores."""
    shares, whole = rows.multipliers, rows.count - rows.count % 4
    for i in range(0, whole, 4):
        a, b, c, e = shares[i], shares[i + 1], shares[i + 2], shares[i + 3]
        p, q, s, t = matrix[i], matrix[i + 1], matrix[i + 2], matrix[i + 3]
        for j in range(len(target)):
            target[j] -= (a * p[j] + b * q[j]) + (c * s[j] + e * t[j])
    for i in range(whole, rows.count):
        add_multiple(target, -shares[i], matrix[i])


@kernel
def resolve(m: Model, d: Data, motion: Floats) -> None:
    """motion ← (I - reach W)⁻¹ motion."""
    rows, reach, speeds = d.dampers, d.structure.reach, speed_part(d, motion)
    for i in range(rows.count):
        lead = reach * reach * d.damper_laws[i].stiffness
        lead /= reach * (reach * d.damper_laws[i].damping + lead)
        rows.multipliers[i] = along_row(rows, i, motion, lead, 1.0)
    if frozen_tangent.is_frozen(d):
        frozen_tangent.subtract_gain(m, d, speeds)
    else:
        _subtract_rows(rows, d.structure.gain, speeds)
    add_multiple(motion[: len(speeds)], reach, speeds)


@kernel
def add_tangent(m: Model, d: Data, target: Floats, factor: float, change: Floats) -> None:
    """target ← target + factor W change, for vectors in the layout of the state."""
    rows, motion = d.dampers, d.structure.motions[0]
    speeds = speed_part(d, motion)
    gather(m, d, change, motion)
    for i in range(rows.count):
        law = d.damper_laws[i]
        rows.multipliers[i] = factor * along_row(rows, i, motion, law.stiffness, law.damping)
    for j in range(len(speeds)):
        motion[j], speeds[j] = factor * speeds[j], 0.0
    if frozen_tangent.is_frozen(d):
        frozen_tangent.subtract_response(m, d, speeds)
    else:
        _subtract_rows(rows, rows.response, speeds)
    scatter(m, d, motion, target)


@kernel
def gather(m: Model, d: Data, change: Floats, motion: Floats) -> None:
    """Write the `motion`, (2 freedoms,), in a small `change` of the state from the step's start."""
    for j in range(len(m.freedoms)):
        motion[j] = change[m.freedoms[j].coordinate]
    copy(speed_part(d, change), speed_part(d, motion))
    for link in m.links:
        if link.kind == k.BALL:
            i = link.coordinate
            w, x, y, z = r.load_quaternion(d.start_state, i)
            rate = change[i], change[i + 1], change[i + 2], change[i + 3]
            _, x, y, z = r.composed((w, -x, -y, -z), rate)
            store(motion, scale(2.0, (x, y, z)), link.freedom)


@kernel
def scatter(m: Model, d: Data, motion: Floats, change: Floats) -> None:
    """Add a `motion` to a `change` of the state, which undoes `gather`. Uses up the motion."""
    for link in m.links:
        if link.kind == k.BALL:
            x, y, z = scale(0.5, load(motion, link.freedom))
            w, x, y, z = r.composed(
                r.load_quaternion(d.start_state, link.coordinate), (0.0, x, y, z)
            )
            store(motion, (w, x, y), link.freedom)
            change[link.coordinate + 3] += z
    for j in range(len(m.freedoms)):
        change[m.freedoms[j].coordinate] += motion[j]
    add_multiple(speed_part(d, change), 1.0, speed_part(d, motion))
