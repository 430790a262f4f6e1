"""The articulated-body algorithm: forward dynamics of a tree in O(n).

See Featherstone, Rigid Body Dynamics Algorithms (2008), chapters 7 and 9. The inertias are factored
once for a configuration, and serve any number of loads. A locked joint has its motion prescribed
and its effort solved for, as in the book's hybrid dynamics.
"""

from typing import TypeAlias

from mbdcore.kernel.hints import inline, keep_scalar, out_of_line
from mbdcore.kernel.jit import Floats, kernel
from mbdcore.mechanics.multibody import model as k
from mbdcore.mechanics.multibody.data import Articulated, Data, Frame
from mbdcore.mechanics.multibody.flexible import articulation as modes
from mbdcore.mechanics.multibody.flexible.sections import add_columns, add_modal_loads, modal_part
from mbdcore.mechanics.multibody.kinematics import add_motion, effort_of
from mbdcore.mechanics.multibody.model import Model
from mbdcore.mechanics.multibody.spatial import accumulate, put
from mbdcore.numerics import rotations as r
from mbdcore.numerics.vectors import ZERO, Vector, add, add_scaled, cross, dot, load, scale

Inertia: TypeAlias = tuple[r.Matrix, r.Matrix, r.Matrix]
"""As in `Articulated`: turning, coupling and shifting."""


@kernel
def factor_tree(m: Model, d: Data) -> int:
    """Write `d.articulated` from `d.frames` and `d.locks`. Fails where a joint moves no inertia."""
    if len(m.beams):
        modes.begin_modes(m, d)
    for i in range(len(m.links) - 1, k.FIRST_LINK - 1, -1):
        link, frame, body = m.links[i], d.frames[i], d.articulated[i]
        if link.is_leaf:
            _keep(body, _own_inertia(frame))
        if link.role == k.BEAM:
            status = modes.eliminate_modes(m, d, m.sections[link.section], body)
            if status != k.OK:
                return status
        turning, coupling = r.load_symmetric(body.turning), r.load_matrix(body.coupling)
        torque = force = ZERO
        mobility = 0.0
        if link.kind != k.FIXED:
            axis, lock = load(frame.axis), d.locks[link.freedom]
            if link.kind == k.SLIDE:
                shifting = r.load_symmetric(body.shifting)
                torque, force = r.times(coupling, axis), r.times(shifting, axis)
                inertia, size = dot(axis, force), r.trace(shifting)
                if link.role == k.ON_SECTION:
                    lean = load(frame.lean)
                    torque = add(torque, r.times(turning, lean))
                    force = add(force, r.times(r.transposed(coupling), lean))
                    inertia = dot(axis, force) + dot(lean, torque)
            else:
                torque, force = r.times(turning, axis), r.times(r.transposed(coupling), axis)
                inertia, size = dot(axis, torque), r.trace(turning)
            inertia += d.armature[link.freedom]
            if not (inertia > 1e-14 * abs(size) or lock.driven):
                return m.freedoms[link.freedom].no_inertia
            if link.has_arm and link.role == k.PLAIN:
                torque = add(torque, cross(load(frame.arm), force))
            body.inertia, body.is_locked = inertia, lock.locked
            if lock.locked:
                put(body.gain, torque, force)
            else:
                body.mobility = mobility = 1.0 / inertia
                put(body.gain, scale(mobility, torque), scale(mobility, force))
        if link.parent < k.FIRST_LINK:
            continue
        if link.role == k.ON_SECTION:
            _keep(body, _yielded(_kept(body), mobility, torque, force))
            modes.attach_inertia(d, m.sections[link.section], body, frame)
            mobility = 0.0
        passed = _kept(body)
        parent, arm = d.articulated[link.parent], load(frame.arm)
        # The shift comes first, since it need not wait for the division.
        if link.has_arm and link.is_last_child:  # as along a chain, and quicker without branches
            passed = _sum(_shifted(passed, arm), _own_inertia(d.frames[link.parent]))
            _keep(parent, _yielded(passed, mobility, torque, force))
            continue
        if link.has_arm:
            passed = _shifted(passed, arm)
        if not link.is_last_child:
            passed = _sum(passed, _kept(parent))
        elif m.links[link.parent].has_body:
            passed = _sum(passed, _own_inertia(d.frames[link.parent]))
        _keep(parent, _yielded(passed, mobility, torque, force))
    return k.OK


@kernel
def _yielded(inertia: Inertia, mobility: float, torque: Vector, force: Vector) -> Inertia:
    """Less U Uᵀ / D: what is left of it when the joint gives way."""
    inline()
    angular, linear = scale(-1.0, scale(mobility, torque)), scale(-1.0, scale(mobility, force))
    turning = r.plus_outer(inertia[0], angular, torque)
    return (
        turning,
        r.plus_outer(inertia[1], angular, force),
        r.plus_outer(inertia[2], linear, force),
    )


@kernel
def _shifted(inertia: Inertia, arm: Vector) -> Inertia:
    """About the point from which `arm` leads to the present one."""
    inline()
    turning, coupling, shifting = inertia
    turning = r.plus(turning, r.transposed(r.rows_crossed(arm, coupling)))
    coupling = r.plus(coupling, r.transposed(r.rows_crossed(arm, shifting)))
    return r.plus(turning, r.rows_crossed(arm, coupling)), coupling, shifting


@kernel
def _own_inertia(frame: Frame) -> Inertia:
    mass, zero = frame.mass, -0.0  # the compiler drops a sum with -0, but not one with 0
    shifting = (mass, zero, zero), (zero, mass, zero), (zero, zero, mass)
    return r.load_symmetric(frame.inertia), r.diagonal_and_skew(zero, load(frame.moment)), shifting


@kernel
def _sum(a: Inertia, b: Inertia) -> Inertia:
    return r.plus(a[0], b[0]), r.plus(a[1], b[1]), r.plus(a[2], b[2])


@kernel
def _kept(body: Articulated) -> Inertia:
    turning, shifting = r.load_symmetric(body.turning), r.load_symmetric(body.shifting)
    return turning, r.load_matrix(body.coupling), shifting


@kernel
def _keep(body: Articulated, inertia: Inertia) -> None:
    r.store_symmetric(body.turning, inertia[0])
    r.store_matrix(body.coupling, inertia[1])
    r.store_symmetric(body.shifting, inertia[2])


@kernel
def solve_tree(m: Model, d: Data, efforts: Floats, motion: Floats, lock_efforts: Floats) -> None:
    """Add A⁻¹ (efforts - Jᵀ `d.wrenches` + lock_efforts) to `motion`; all are (freedoms,).

    The locked joints' `lock_efforts` are written so that their `motion` ends at zero. The wrenches
    are used up, and the carrier's is left as their sum.
    """
    out_of_line()
    keep_scalar()
    torque = force = ZERO
    for i in range(len(m.links) - 1, k.FIRST_LINK - 1, -1):
        link, frame, body, j = m.links[i], d.frames[i], d.articulated[i], m.links[i].freedom
        torque, force = (
            add(torque, load(d.wrenches[i].angular)),
            add(force, load(d.wrenches[i].linear)),
        )
        spare = 0.0
        if link.kind != k.FIXED:
            spare = efforts[j] - effort_of(link, frame, torque, force)
            if body.is_locked:
                lock_efforts[j] = -body.inertia * motion[j] - spare
                body.joint_acceleration = spare = -motion[j]
            else:
                body.joint_acceleration = spare * body.mobility
        if link.role == k.BEAM:
            section, modal = m.sections[link.section], modal_part(m, efforts)
            torque, force = modes.release_modes(m, d, section, modal, torque, force)
        elif link.role == k.ON_SECTION:
            torque, force = _add_gain(body, spare, torque, force)
            add_modal_loads(d, m.sections[link.section], d.modal_loads, torque, force)
        if link.has_arm:
            torque = add(torque, cross(load(frame.arm), force))
        if link.kind != k.FIXED and link.role == k.PLAIN:
            torque, force = _add_gain(body, spare, torque, force)
        if not link.follows_parent:
            accumulate(d.wrenches[link.parent], torque, force)
            torque = force = ZERO
    angular = linear = ZERO
    for i in range(k.FIRST_LINK, len(m.links)):
        link, frame, body, j = m.links[i], d.frames[i], d.articulated[i], m.links[i].freedom
        if not link.follows_parent:
            parent = d.articulated[link.parent].acceleration
            angular, linear = load(parent.angular), load(parent.linear)
        base = linear  # at the point where the gain is taken
        if link.has_arm:
            linear = add(linear, cross(angular, load(frame.arm)))
        if link.role == k.BEAM:
            section, modal = m.sections[link.section], modal_part(m, motion)
            angular, linear = modes.accelerate_modes(m, d, section, modal, angular, linear)
        elif link.role == k.ON_SECTION:
            section = m.sections[link.section]
            angular, linear = add_columns(d, section, d.modal_loads, angular, linear)
            base = linear
        if link.kind != k.FIXED:
            dragged = dot(load(body.gain.angular), angular) + dot(load(body.gain.linear), base)
            own = body.joint_acceleration
            if body.is_locked:
                lock_efforts[j] += dragged
            else:
                own -= dragged
            motion[j] += own
            angular, linear = add_motion(link, frame, own, angular, linear)
        if link.has_branches:
            put(body.acceleration, angular, linear)


@kernel
def _add_gain(
    body: Articulated, amount: float, torque: Vector, force: Vector
) -> tuple[Vector, Vector]:
    torque = add_scaled(torque, amount, load(body.gain.angular))
    return torque, add_scaled(force, amount, load(body.gain.linear))
