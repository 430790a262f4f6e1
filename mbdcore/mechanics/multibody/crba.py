"""The composite-rigid-body algorithm: the inertia A of a tree of rigid links, in O(n × depth).

See Featherstone, Rigid Body Dynamics Algorithms (2008), chapter 6.
"""

from mbdcore.kernel.jit import kernel
from mbdcore.mechanics.multibody import model as k
from mbdcore.mechanics.multibody.data import Data
from mbdcore.mechanics.multibody.kinematics import add_motion, effort_of
from mbdcore.mechanics.multibody.model import Model
from mbdcore.numerics import rotations as r
from mbdcore.numerics.linear import fill
from mbdcore.numerics.vectors import ZERO, add, add_scaled, cross, dot, load, scale, store


@kernel
def write_joint_inertia(m: Model, d: Data) -> None:
    """Write `d.joint_inertia` from `d.frames`."""
    for j in range(len(m.freedoms)):
        fill(d.joint_inertia[j], 0.0)
    for i in range(k.FIRST_LINK, len(m.links)):
        body, frame = d.composites[i], d.frames[i]
        body.mass = frame.mass
        store(body.moment, load(frame.moment))
        r.store_symmetric(body.inertia, r.load_symmetric(frame.inertia))
    for i in range(len(m.links) - 1, k.FIRST_LINK - 1, -1):
        link, body = m.links[i], d.composites[i]
        mass, moment, inertia = body.mass, load(body.moment), r.load_symmetric(body.inertia)
        if link.kind != k.FIXED:
            spin, velocity = add_motion(link, d.frames[i], 1.0, ZERO, ZERO)
            torque = add(r.times(inertia, spin), cross(moment, velocity))
            force, index = add_scaled(cross(spin, moment), mass, velocity), i
            while index >= k.FIRST_LINK:
                inner, frame = m.links[index], d.frames[index]
                if inner.kind != k.FIXED:
                    entry = effort_of(inner, frame, torque, force)
                    d.joint_inertia[link.freedom, inner.freedom] = entry
                    d.joint_inertia[inner.freedom, link.freedom] = entry
                torque, index = add(torque, cross(load(frame.arm), force)), inner.parent
        if link.parent >= k.FIRST_LINK:  # Steiner's theorem, from an origin off the centre
            parent, arm = d.composites[link.parent], load(d.frames[i].arm)
            moved = add_scaled(moment, mass, arm)
            inertia = r.plus(inertia, r.diagonal_and_skew(dot(arm, add(moment, moved)), ZERO))
            inertia = r.plus_outer(inertia, scale(-1.0, arm), moved)
            inertia = r.plus_outer(inertia, scale(-1.0, moment), arm)
            parent.mass += mass
            store(parent.moment, add(load(parent.moment), moved))
            r.store_symmetric(parent.inertia, r.plus(r.load_symmetric(parent.inertia), inertia))
