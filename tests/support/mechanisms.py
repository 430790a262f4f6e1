"""Mechanisms that tests and benchmarks share."""

import numpy as np
from scipy.spatial.transform import Rotation

import mbdcore


def run(mechanism, values=None, **settings):
    return mbdcore.run(mechanism.save("mechanism.toml"), values, **settings)


def ledger(result):
    return result["energy"] + result["dissipated_energy"] - result["work"]


def words(values):
    return " ".join(map(repr, np.ravel(values).tolist()))


def random_inertia(random):
    spread = random.uniform(0.01, 0.2, 3)
    turn = Rotation.random(rng=random).as_matrix()
    return turn @ np.diag(spread.sum() - spread) @ turn.T


def random_urdf(random, links):
    def origin():
        xyz, rpy = random.uniform(-1, 1, (2, 3))
        return f'<origin xyz="{words(xyz)}" rpy="{words(3 * rpy)}"/>'

    text = '<robot name="random"><link name="l0"/>'
    for i in range(1, links + 1):
        inertia = random_inertia(random)
        moments = " ".join(
            f'i{"xyz"[a]}{"xyz"[b]}="{words(inertia[a, b])}"' for a in range(3) for b in range(a, 3)
        )
        kind = (
            random.choice(["revolute", "continuous", "prismatic", "fixed"]) if i > 1 else "revolute"
        )
        axis = random.normal(size=3)
        text += f"""<link name="l{i}"><inertial>{origin()}<mass value="{random.uniform(0.5, 5)}"/>
            <inertia {moments}/></inertial></link>
            <joint name="j{i}" type="{kind}">{origin()}
            <parent link="l{random.integers(max(i - 3, 0), i)}"/>
            <child link="l{i}"/><axis xyz="{words(axis / np.linalg.norm(axis))}"/>
            <limit lower="-50" upper="50" effort="1" velocity="1"/></joint>"""
    return text + "</robot>"


def against_pinocchio(path, random, more=None):
    """At a random state: each joint's values, and its acceleration by us and by Pinocchio."""
    import pinocchio

    model = pinocchio.buildModelFromUrdf(str(path))
    names = list(model.names)[1:]
    q, u, effort = random.uniform(-2, 2, (3, len(names)))
    configuration = pinocchio.integrate(model, pinocchio.neutral(model), q)
    theirs = pinocchio.aba(model, model.createData(), configuration, u, effort)
    states = [dict(zip(names, part, strict=True)) for part in (q, u, effort)]
    keys = ("initial_position", "initial_velocity", "effort")
    values = {
        f"{n}.{key}": v for key, part in zip(keys, states, strict=True) for n, v in part.items()
    }
    final = mbdcore.run(path, values | (more or {}), stop=0).final
    return states, np.array([final[f"{name}.acceleration"] for name in names]), theirs
