"""Trees: against Pinocchio, the paper's matrices and closed forms."""

import math

import numpy as np
import pytest

import mbdcore
from mbd_mechanism import Mechanism
from support import EXAMPLES, write, write_csv
from support.mechanisms import against_pinocchio, ledger, random_inertia, random_urdf, run

G = 9.81
X, Y, Z = np.eye(3)
ORIGIN = [0, 0, 0]


def pendulum(**joint):
    mechanism = Mechanism().body("bob", mass=2, center=[0, 0, -1])
    return mechanism.joint("pivot", type="revolute", child="bob", position=ORIGIN, axis=Y, **joint)


@pytest.mark.parametrize("seed", range(6))
def test_the_recursion_the_matrices_and_pinocchio_agree(seed):
    random = np.random.default_rng(seed)
    path = write("random.urdf", random_urdf(random, 4 + 5 * seed))
    states, ours, theirs = against_pinocchio(path, random)
    paper = Mechanism.load(path).matrices(*states)
    by_name = dict(zip(paper.coordinates, np.linalg.solve(paper.A, paper.B), strict=True))
    size = np.abs(theirs).max()
    assert np.abs(ours - theirs).max() < 1e-10 * size
    assert np.abs([by_name[name] for name in states[0]] - theirs).max() < 1e-10 * size


GROUPS = {
    "fixed": {},
    "revolute": {"": 1},
    "prismatic": {"": 1},
    "cylindrical": {".slide": 1, ".turn": 1},
    "universal": {".first": 1, ".second": 1},
    "spherical": {"": 3},
    "planar": {".slide": 2, ".turn": 1},
    "free": {".slide": 3, ".turn": 3},
}


def random_tree(random, on_grid):
    """Every kind of joint, some of them written from the child to the parent.

    `on_grid` gives what the passes over the tree take short cuts for: axes and offsets along x, y
    or z, joints at the same place, and chains.
    """
    mechanism, states = Mechanism(gravity=random.normal(size=3) * 5), [{}, {}, {}]
    for i, kind in enumerate(random.permutation([*GROUPS, *GROUPS]).tolist()):
        center, position, offset, axis, second = random.normal(size=(5, 3))
        parent = random.integers(max(i - 2, 0) * on_grid, i) if i else None
        if on_grid:
            axis, second, _ = random.choice([-1, 1]) * random.permutation(np.eye(3))
            position, offset = random.integers(2) * random.integers(-1, 2) * Y + Z, 0 * X
            position += random.integers(2) * random.integers(2) * X
        mechanism.body(
            f"b{i}", mass=random.uniform(1, 3), center=center, inertia=random_inertia(random)
        )
        ends = [f"b{parent}" if i else "carrier", f"b{i}"]
        ends = ends[::-1] if kind not in ("spherical", "free") and random.random() < 0.3 else ends
        keys = {"position": position, "child_position": position + 0.1 * offset}
        keys["axis"] = None if kind in ("fixed", "spherical", "free") else axis
        keys["second_axis"] = second if kind == "universal" else None
        mechanism.joint(f"j{i}", type=kind, parent=ends[0], child=ends[1], **keys)
        for suffix, size in GROUPS[kind].items():
            for state in states:
                state[f"j{i}{suffix}"] = random.uniform(-1, 1, size).squeeze().tolist()
    keys = ("initial_position", "initial_velocity", "effort")
    values = {
        f"{n}.{key}": v for key, part in zip(keys, states, strict=True) for n, v in part.items()
    }
    return mechanism, states, values


@pytest.mark.parametrize("on_grid", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_every_kind_of_joint_agrees_with_the_matrices_and_keeps_the_ledger(seed, on_grid):
    mechanism, states, values = random_tree(np.random.default_rng(seed), on_grid)
    result, paper = run(mechanism, values, stop=1, step=0.25), mechanism.matrices(*states)
    assert paper.path @ paper.incidence == pytest.approx(np.eye(len(paper.joints)))

    def first(key):
        names = (
            name.replace("[", f".{key}[") if "[" in name else f"{name}.{key}"
            for name in paper.coordinates
        )
        return np.array([result[name][0] for name in names])

    expected = np.linalg.solve(paper.A, paper.B)
    assert first("acceleration") == pytest.approx(expected, abs=1e-10 * np.abs(expected).max())
    velocities = np.hstack([result[f"{body}.velocity"][0] for body in paper.bodies])
    assert paper.a1 @ first("velocity") == pytest.approx(velocities, abs=1e-12)
    assert np.ptp(ledger(result)) < 1e-7 * result["kinetic_energy"].max()
    # Each joint's force follows from the bodies' residuals, through the path matrix.
    masses = [[mechanism.tables["bodies"][body]["mass"]] for body in paper.bodies]
    needed = masses * (
        (paper.a1 @ expected + paper.b1).reshape(-1, 3) - mechanism.tables["gravity"]
    )
    forces = np.array([result[f"{joint}.force"][0] for joint in paper.joints])
    assert forces == pytest.approx(-paper.path @ needed, abs=1e-9)


@pytest.mark.parametrize("step", [1e-3, 2.5])
def test_the_pendulum_at_ten_seconds(step):
    final = mbdcore.run("mechanism", step=step).final
    place = final["bob.position[1]"], final["bob.position[3]"]
    assert place == pytest.approx((-0.2750874626, -0.9614192051), abs=1e-5)


def test_the_papers_two_body_chain_keeps_its_momentum_balance():
    """The shoulder's axis is vertical, so its torque alone changes the momentum about it."""
    path = EXAMPLES / "two_body_chain.toml"
    final = mbdcore.run(path).final
    q, u = (
        {n: final[f"{n}.{key}"] for n in ("shoulder", "elbow")} for key in ("position", "velocity")
    )
    momentum = Mechanism.load(path).matrices(q, u).A @ list(u.values())
    assert momentum[0] == pytest.approx(2 * 5, rel=1e-7)


def test_reactions_of_a_swinging_rod():
    rod = Mechanism().body("rod", mass=3, from_=ORIGIN, to=[2, 0, 0])
    rod.joint("pivot", type="revolute", child="rod", position=ORIGIN, axis=Y)
    result = run(rod, stop=1, step=0.05)
    sine, cosine = np.sin(result["pivot.position"]), np.cos(result["pivot.position"])
    expected = 3 * G * np.column_stack([-2.25 * sine * cosine, 0 * sine, 0.25 + 2.25 * sine**2])
    assert result["pivot.force"] == pytest.approx(expected, abs=1e-5)
    assert result["carrier.force"] == pytest.approx(-expected, abs=1e-5)
    assert np.abs(result["pivot.torque"]).max() < 1e-12


@pytest.mark.parametrize("sign", [1, -1])
def test_a_fixed_joints_torque_is_about_its_own_position(sign):
    arm = Mechanism().body("hub", mass=1, center=ORIGIN, inertia=1)
    arm.body("tip", mass=2, center=[1.5, 0, 0.2])
    arm.joint("spin", type="revolute", child="hub", position=ORIGIN, axis=Z, initial_velocity=3)
    parent, child = ["hub", "tip"][::sign]
    arm.joint("bolt", type="fixed", parent=parent, child=child, position=X)
    result, force = run(arm, stop=0.1, step=0.1), sign * 2 * np.array([-9 * 1.5, 0, G])
    assert result["bolt.force"][0] == pytest.approx(force, abs=1e-12)
    assert result["bolt.torque"][0] == pytest.approx(np.cross([0.5, 0, 0.2], force), abs=1e-12)


def test_a_tumbling_body_has_no_gimbal_lock():
    inertia = np.array([1.0, 2.0, 2.5])
    top = Mechanism(gravity=ORIGIN).body("top", mass=1, center=ORIGIN, inertia=inertia)
    top.joint("float", type="free", child="top", initial_velocity=[1, 0, 0, 1e-3, 6, 1e-3])
    result = run(top, stop=20, step=0.1)
    spin = result["float.turn.velocity"]
    assert spin[:, 1].min() < -5.9  # it flips, as a body about its middle axis does
    assert np.linalg.norm(inertia * spin, axis=1) == pytest.approx(12, rel=1e-6)
    assert result["top.position"][-1] == pytest.approx([20, 0, 0])


def test_an_accelerating_carrier_tilts_the_pendulum_and_feels_it():
    settled = run(pendulum(damping=8), {"carrier.acceleration": [3, 0, 0]}, stop=20, step=0.5).final
    assert settled["pivot.position"] == pytest.approx(math.atan(3 / G))
    assert settled["carrier.position[1]"] == pytest.approx(0.5 * 3 * 20**2)
    assert (settled["carrier.force[1]"], settled["carrier.force[3]"]) == pytest.approx((-6, -2 * G))


def test_a_turning_carrier_flings_a_bead_outwards():
    bead = (
        Mechanism()
        .body("bead", mass=2, center=X)
        .joint("rail", type="prismatic", child="bead", axis=X)
    )
    final = run(bead, {"carrier.initial_angular_velocity": [0, 0, 2]}, stop=1).final
    assert final["rail.position"] == pytest.approx(math.cosh(2) - 1)
    assert final["carrier.torque[3]"] == pytest.approx(-2 * 2 * 2 * math.cosh(2) * 2 * math.sinh(2))


def test_springs_dampers_and_wrenches():
    block = Mechanism(gravity=ORIGIN).body("block", mass=2, center=X, inertia=0.1)
    block.joint("slide", type="prismatic", child="block", axis=X, stiffness=50, damping=1)
    block.spring("coil", from_=ORIGIN, to_body="block", to=X, stiffness=150, damping=3)
    write_csv("in.csv", time=[0, 2], **{"block.force[1]": [10, 10]})
    result = run(block, input="in.csv", stop=2, step=0.1)
    t, swing = result["time"], math.sqrt(99)
    expected = 0.05 * (1 - np.exp(-t) * (np.cos(swing * t) + np.sin(swing * t) / swing))
    assert result["slide.position"] == pytest.approx(expected, abs=1e-7)
    assert np.ptp(ledger(result)) < 1e-7
    stiffer = run(block, {"coil.stiffness": 950, "block.mass": 1, "block.force": [10, 0, 0]})
    assert stiffer.final["slide.position"] == pytest.approx(0.01, rel=1e-5)


def test_a_rope_only_pulls():
    ball = (
        Mechanism()
        .body("ball", mass=1, center=ORIGIN)
        .joint("fall", type="prismatic", child="ball", axis=Z)
    )
    ball.spring(
        "rope", from_=Z, to_body="ball", to=ORIGIN, stiffness=1e4, length=2, pulls_only=True
    )
    result = run(ball, stop=2, step=1e-3)
    assert result["rope.force"].max() == pytest.approx(G + math.sqrt(G * G + 2e4 * G), rel=2e-3)
    assert result["rope.force"][:400].tolist() == [0] * 400
    assert np.ptp(ledger(result)) < 1e-5


def test_smooth_joint_friction_is_that_of_the_friction_joint():
    law = {"breakaway_torque": 25, "coulomb_torque": 20, "viscous_coefficient": 0.001}
    law["exact_stick"] = False
    wheel = Mechanism().body("wheel", mass=1, center=ORIGIN, inertia=1)
    wheel.joint(
        "axle", type="revolute", child="wheel", position=ORIGIN, axis=Z, stiffness=100, friction=law
    )
    ours = run(wheel, {"axle.initial_position": 2}, stop=3, step=0.01)
    theirs = mbdcore.run(
        "friction_joint", {"stiffness": 100, "initial_angle": 2}, stop=3, step=0.01
    )
    assert ours["axle.position"] == pytest.approx(theirs["angle"], abs=1e-5)
