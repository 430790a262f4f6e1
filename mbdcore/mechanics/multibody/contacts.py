"""The mechanism's side of the contact driver: the rows, rigid impacts, and when kicks are needed.

While a contact or a compliant stop is closed, it and all stops and dry friction are rows of the
driver's kicks. Otherwise `locking` holds the joints, and the driver serves only their impacts.
"""

from mbdcore.kernel.jit import kernel
from mbdcore.mechanics.contact import driver
from mbdcore.mechanics.contact.constraints import prepare_rows
from mbdcore.mechanics.contact.data import AXES, COMPLIANT, NORMAL, RIGID, TOUCH
from mbdcore.mechanics.contact.gauss_seidel import solve_impulses
from mbdcore.mechanics.contact.limiter import press_limiter
from mbdcore.mechanics.multibody import collision_geometry as geometry
from mbdcore.mechanics.multibody import model as k
from mbdcore.mechanics.multibody.active_set import has_many_rows, solve_many_rows
from mbdcore.mechanics.multibody.contact_loads import FORCES, IMPACT, KICK, exert_rows, row_efforts
from mbdcore.mechanics.multibody.creep import aim_against_creep, forget_creep
from mbdcore.mechanics.multibody.data import Data
from mbdcore.mechanics.multibody.dynamics import drive_power, refresh, refresh_speeds, respond
from mbdcore.mechanics.multibody.elements.friction import holding_effort
from mbdcore.mechanics.multibody.kinematics import add_jacobian, is_slow, speed_part
from mbdcore.mechanics.multibody.locking import mark_rest, release_locks
from mbdcore.mechanics.multibody.model import Model
from mbdcore.mechanics.multibody.reactions import carrier_moves, mounting_power
from mbdcore.mechanics.multibody.rnea import rnea_forward
from mbdcore.mechanics.multibody.spatial import accumulate
from mbdcore.numerics.linear import fill, inner
from mbdcore.numerics.vectors import dot, load, scale

_NEAR = 5.0 * TOUCH
"""A stop with a lesser gap, per its extent, takes part in the impacts of others."""


@kernel
def find_contacts(m: Model, d: Data) -> int:
    """At a state that is kept and measured: close and open the contacts, and write any rows."""
    for i in range(len(m.geometries) if len(d.limiters) else 0):
        if m.geometries[i].kind == k.LIMITER:
            press_limiter(d.limiters[m.geometries[i].limiter], d.contact.contacts[i], True)
    if not driver.update_contacts(d.contact):
        return m.too_many_contacts
    if d.kicking:
        _write_rows(m, d)
    spent = driver.used_up(d.contact)
    if spent < 0:
        return k.OK
    return m.geometries[spent].used_up or m.surfaces[m.geometries[spent].surface].used_up


@kernel
def _write_rows(m: Model, d: Data) -> None:
    problem = d.contact
    for slot in range(problem.status.row_count):
        row = problem.rows[slot]
        g, contact = m.geometries[row.contact], problem.contacts[row.contact]
        if g.kind < k.STOP:
            geometry.choose_tangents(contact)
        for axis in range(AXES):
            jacobian, row.bias[axis] = problem.jacobian[slot, axis], 0.0
            if not row.used[axis]:
                continue
            fill(jacobian, 0.0)
            if g.kind >= k.STOP:
                jacobian[m.links[g.link].freedom] = g.sign
            else:
                at, (force, torque) = load(contact.point), driver.wrench(contact, axis)
                add_jacobian(m, d, jacobian, g.link, at, force, torque)
                add_jacobian(m, d, jacobian, g.other, at, scale(-1.0, force), scale(-1.0, torque))
                speed = dot(force, geometry.slip_of(d, g, contact)) + dot(
                    torque, load(contact.spin)
                )
                # What the joints' speeds do not explain is due to the carrier's motion.
                row.bias[axis] = speed - inner(jacobian, speed_part(d, d.state))
            respond(m, d, jacobian, problem.response[slot, axis])
    prepare_rows(problem)
    for slot in range(problem.status.row_count if d.has_drives else 0):
        row = problem.rows[slot]
        g = m.geometries[row.contact]
        if g.kind == k.JOINT_FRICTION:
            d.locks[m.links[g.link].freedom].led = not row.movable
        elif problem.contacts[row.contact].kind == COMPLIANT and not row.movable:
            # A drive presses it, so it pushes although nothing gives way: as if on a great mass.
            lever = m.length / g.extent if g.kind == k.STOP else 1.0
            row.movable, row.delassus[NORMAL, NORMAL] = True, 0.01 / (d.total_mass * lever**2)


@kernel
def choose_scheme(m: Model, d: Data) -> int:
    """Set `d.kicking`, and hand stops and dry friction over between the driver and the locks."""
    status = k.OK
    if not d.kicking and _needs_kicks(m, d, False):
        _hand_over_friction(m, d)
        release_locks(m, d)
        status = _switch(m, d, True)
    if status == k.OK and d.kicking and not _needs_kicks(m, d, True):
        status = _switch(m, d, False)
    return status


@kernel
def _hand_over_friction(m: Model, d: Data) -> None:
    """Start the rows of dry friction from its present efforts."""
    for i in range(len(m.geometries)):
        j = m.links[m.geometries[i].link].freedom
        if m.geometries[i].kind == k.JOINT_FRICTION and d.locks[j].rubs:
            sliding = d.locks[j].direction * d.locks[j].friction
            d.contact.contacts[i].forces[NORMAL] = holding_effort(d, j, i) - sliding


@kernel
def _needs_kicks(m: Model, d: Data, has_rows: bool) -> bool:
    for slot in range(d.contact.status.row_count):
        row = d.contact.rows[slot]
        is_soft = d.contact.contacts[row.contact].kind == COMPLIANT
        if (is_soft or m.geometries[row.contact].kind < k.STOP) and (row.movable or not has_rows):
            return True
    return False


@kernel
def _switch(m: Model, d: Data, kicking: bool) -> int:
    d.kicking = kicking
    forget_creep(d)
    for i in range(len(m.geometries)):
        if m.geometries[i].kind == k.JOINT_FRICTION:
            contact, lock = d.contact.contacts[i], d.locks[m.links[m.geometries[i].link].freedom]
            contact.exists, contact.stuck = kicking and lock.rubs, lock.at_rest
            contact.permanent_set, lock.sliding = contact.depth, not lock.at_rest
    return find_contacts(m, d)


@kernel
def limit_friction(m: Model, d: Data) -> None:
    """Give the rows of dry friction their present bounds."""
    for i in range(len(m.geometries)):
        if m.geometries[i].kind == k.JOINT_FRICTION:
            d.contact.contacts[i].limit = d.locks[m.links[m.geometries[i].link].freedom].friction


@kernel
def find_resting_forces(m: Model, d: Data) -> None:
    """The rows' forces at the start. A gear's friction depends on them, so that takes rounds."""
    for _ in range(40 if d.has_lossy_gears else 1):
        refresh(m, d, 0.0)
        geometry.measure_accelerations(m, d)
        limit_friction(m, d)
        driver.resting_forces(d.contact, speed_part(d, d.state))


@kernel
def kick(m: Model, d: Data, dt: float, closing: bool) -> None:
    """Apply the rows' impulses over half a step, dt, to the speeds in `d.state`."""
    limit_friction(m, d)
    speeds = speed_part(d, d.state)
    driver.aim_kick(d.contact, speeds, dt, closing)
    if not closing:
        aim_against_creep(d, 2.0 * dt)
    if has_many_rows(m, d):
        solve_many_rows(m, d, speeds)
    else:
        solve_impulses(d.contact, speeds)
    if d.has_drives or carrier_moves(d):
        _pass_on(m, d, KICK)


@kernel
def note_sticking(m: Model, d: Data) -> None:
    """After a closing kick. A joint whose friction is at its bound may still be held by a loop."""
    mark_rest(m, d, False)
    for i in range(len(m.geometries)):
        contact, j = d.contact.contacts[i], m.links[m.geometries[i].link].freedom
        if m.geometries[i].kind == k.JOINT_FRICTION and contact.exists:
            contact.stuck = d.locks[j].at_rest = contact.stuck or is_slow(m, d, j)
            d.locks[j].sliding = not contact.stuck


@kernel
def resolve_impacts(m: Model, d: Data, t: float) -> int:
    """Let the rigid contacts collide, and add the joints' reactions to `d.impulses`."""
    fastest = 0.0
    for slot in range(d.contact.status.row_count):
        contact = d.contact.contacts[d.contact.rows[slot].contact]
        if contact.kind == RIGID:
            fastest = max(fastest, contact.approach / contact.extent)
    if fastest <= 1e-5:
        return k.OK
    has_near_stops = _close_near_stops(m, d, fastest)
    if has_near_stops and not driver.update_contacts(d.contact):
        return m.too_many_contacts
    if not d.kicking:  # friction is a finite force, so it holds no joint in an impact
        release_locks(m, d)
    if has_near_stops or not d.kicking:
        _write_rows(m, d)
    status = _collide(m, d, t)
    geometry.measure_contacts(m, d)
    return find_contacts(m, d) if has_near_stops and status == k.OK else status


@kernel
def _close_near_stops(m: Model, d: Data, fastest: float) -> bool:
    """Clear the gaps of the stops at which joints linger. True if there are any.

    A joint comes to rest anywhere within `TOUCH` of its stop, often at the very edge. The least
    tremor would then leave it out of an impact, and two impacts in turn end unlike one.
    """
    found = False
    for i in range(len(m.geometries)):
        contact = d.contact.contacts[i]
        is_open = m.geometries[i].kind == k.STOP and contact.exists and not contact.touching
        is_near = is_open and contact.kind == RIGID and contact.gap <= _NEAR * contact.extent
        if is_near and contact.approach <= 0.01 * fastest * contact.extent:
            contact.gap, found = 0.0, True
    return found


@kernel
def _collide(m: Model, d: Data, t: float) -> int:
    geometry.measure_accelerations(m, d)
    if not driver.collide(d.contact, speed_part(d, d.state), d.time + t, d.impacts):
        return k.OK
    _pass_on(m, d, IMPACT)
    for slot in range(d.contact.status.row_count):
        d.contact.contacts[d.contact.rows[slot].contact].stuck = False
    note_sticking(m, d)
    status = refresh_speeds(m, d, t)
    if len(m.modes) and d.rates[k.LOSS] > 0.0 and d.structure.peak_energy > 0.0:
        # The blow rings damped modes, whose brief peak of power a long step would overrate.
        d.next_step = min(d.next_step, 5e-5 * d.structure.peak_energy / d.rates[k.LOSS])
    return status


@kernel
def _pass_on(m: Model, d: Data, source: int) -> None:
    """Book the work that the drives and the carrier do against the rows' impulses."""
    _respond_to_rows(m, d, source)
    d.state[k.WORK] += drive_power(d, d.lock_impulses)
    if source == KICK and not carrier_moves(d):
        return
    rnea_forward(m, d, d.speed_jump, False)
    fill(d.efforts, 0.0)
    exert_rows(m, d, source)
    d.state[k.WORK] += mounting_power(m, d)
    for j in range(len(m.joints) if source == IMPACT else 0):
        impulse = d.spare_reactions[j]
        accumulate(d.impulses[j], load(impulse.angular), load(impulse.linear))


@kernel
def share_with_drives(m: Model, d: Data) -> None:
    """Write what the rows' forces add to each drive's effort."""
    if d.kicking:
        _respond_to_rows(m, d, FORCES)
    for j in range(len(d.locks)):
        d.locks[j].contact_effort = d.lock_impulses[j] if d.kicking else 0.0


@kernel
def _respond_to_rows(m: Model, d: Data, source: int) -> None:
    """Write `d.speed_jump` and `d.lock_impulses`, for all the rows together."""
    row_efforts(d, source, d.efforts)
    fill(d.lock_impulses, 0.0)
    respond(m, d, d.efforts, d.speed_jump)
