"""Contacts, impacts and stops."""

import math

import numpy as np
import pytest

import mbdcore
from mbd_mechanism import Mechanism
from support import EXAMPLES
from support.mechanisms import ledger, run

G = 9.81
X, Y, Z = np.eye(3)
ORIGIN = [0, 0, 0]


def assert_no_energy_is_gained(result, slack=1e-4):
    scale = np.ptp(result["potential_energy"]) + result["kinetic_energy"].max()
    assert (result["energy"] - np.minimum.accumulate(result["energy"])).max() < slack * scale
    assert np.ptp(ledger(result)) < 10 * slack * scale


def block(b, h, **start):
    block = Mechanism().body("block", mass=3, center=h * Z, inertia=b * b + h * h)
    block.joint("pose", type="planar", child="block", position=-b * X, axis=Y, **start)
    for name, side in (("left", -b), ("right", b)):
        block.contact(name, body="block", position=side * X, restitution=0, friction=5)
    return block


@pytest.mark.parametrize(("b", "h"), [(0.2, 1.0), (0.5, 0.8)])
def test_housners_ratio(b, h):
    ratio = 1 - 1.5 * b * b / (b * b + h * h)
    landing = run(block(b, h, initial_velocity=[0, 0, 0.3]), stop=1e-9, step=1e-9)
    assert landing.final["pose.turn.velocity"] / 0.3 == pytest.approx(ratio, abs=1e-6)
    # From a tilt, each swing keeps the square of that share of its energy.
    rocking = run(block(b, h, initial_position=[0, 0, -0.1]), stop=20, step=1e-3)
    first = np.argmax(rocking["dissipated_energy"] > 1e-3)
    above_rest = rocking["energy"] - 3 * G * h
    assert math.sqrt(above_rest[first + 1] / above_rest[first - 1]) == pytest.approx(
        ratio, abs=1e-6
    )
    assert rocking.final["kinetic_energy"] < 1e-12
    assert (rocking.final["left.force"], rocking.final["right.force"]) == pytest.approx(
        (1.5 * G,) * 2
    )


def test_kanes_pendulum_gains_no_energy():
    first, second = np.radians([20, 30])
    knee = -2 * np.array([math.sin(first), 0, math.cos(first)])
    tip = knee - 2 * np.array([math.sin(second), 0, math.cos(second)])
    kane = Mechanism(ground={"position": tip})
    kane.body("upper", mass=3, from_=ORIGIN, to=knee).body("lower", mass=3, from_=knee, to=tip)
    hinge = {"type": "revolute", "axis": Y, "initial_velocity": -0.1}
    kane.joint("hip", child="upper", position=ORIGIN, **hinge)
    kane.joint("knee", parent="upper", child="lower", position=knee, **hinge)
    kane.contact("toe", body="lower", position=tip, restitution=0.7, friction=0.5)
    result = run(kane, stop=1e-6, step=1e-6)
    assert result["kinetic_energy"][0] == pytest.approx(0.28, abs=0.005)
    assert 0 < result["kinetic_energy"][1] < result["kinetic_energy"][0]
    assert result.final["toe.impulse"] > 0
    assert_no_energy_is_gained(run(kane, stop=3))


@pytest.mark.parametrize("friction", [1.0, 1.4, 2.0, 5.0])
def test_painleves_rod_gains_no_energy(friction):
    top = 2 * np.array([math.cos(math.radians(63.4)), 0, math.sin(math.radians(63.4))])
    rod = Mechanism().body("rod", mass=1, from_=ORIGIN, to=top)
    rod.joint("pose", type="planar", child="rod", axis=Y, initial_velocity=[-4, 0, 0])
    for name, place in (("tip", ORIGIN), ("head", top)):
        rod.contact(name, body="rod", position=place, restitution=0.3, friction=friction)
    result = run(rod.point("foot", body="rod", position=ORIGIN), stop=3)
    assert_no_energy_is_gained(result)
    assert result["foot.position[3]"].min() > -1e-5


@pytest.mark.parametrize(
    ("contact", "canister"),
    [
        ({"stiffness": 1e9, "restitution": 0.4}, {"restitution": 0.4}),
        (
            {"stiffness": 1e10, "restitution": 1, "exponent": 1.5},
            {"contact_stiffness": 1e10, "contact_exponent": 1.5},
        ),
        (
            {"stiffness": 1e9, "restitution": 1, "unloading_stiffness": 4e9},
            {"unloading_stiffness": 4e9},
        ),
        ({"restitution": 0.4}, {"restitution": 0.4, "rigid_contact": True}),
    ],
    ids=["damped", "hertz", "plastic", "rigid"],
)
@pytest.mark.parametrize("tilt", [0, 15, 60, 90])
def test_one_free_cylinder_gives_the_results_of_canister_drop(tilt, contact, canister):
    spin = [0.3, 0, 0.1] if 0 < tilt < 90 else [0, 0, 0]
    canister = canister | {
        "tilt": f"{tilt} deg",
        "drop_height": 2,
        "initial_angular_velocity": spin,
    }
    theirs = mbdcore.run("canister_drop", canister, stop=0.9, step=0.01)
    middle, half = theirs["position"][0], 2.4 * theirs["axis"][0]
    free = Mechanism().body("can", mass=25e3, from_=middle - half, to=middle + half, radius=0.525)
    free.joint("pose", type="free", child="can", initial_velocity=[0, 0, 0, *spin])
    ours = run(free.contact("shell", body="can", shape="cylinder", **contact), stop=0.9, step=0.01)
    assert ours.final["shell.impulse"] == pytest.approx(theirs.final["impulse"], rel=1e-3)
    assert ours["can.position"] == pytest.approx(theirs["position"], abs=2e-3)
    if "stiffness" in contact:
        assert ours.final["shell.peak_force"] == pytest.approx(theirs.final["peak_force"], rel=1e-3)
    assert_no_energy_is_gained(ours, 3e-4)


@pytest.mark.parametrize("stiffness", [0, 1e9])
def test_a_cylinder_comes_to_rest_on_its_end(stiffness):
    can = Mechanism().body("can", mass=25e3, from_=ORIGIN, to=2 * Z, radius=0.5)
    can.joint("pose", type="free", child="can", initial_position=[0, 0, 0.1, 0.05, 0, 0])
    can.contact("shell", body="can", shape="cylinder", stiffness=stiffness, restitution=0.2)
    final = run(can, stop=8, step=0.1).final
    assert final["kinetic_energy"] < 1e-6
    assert final["shell.force"] == pytest.approx(25e3 * G, rel=1e-4)
    assert abs(final["pose.slide.acceleration[3]"]) < 1e-3


def ball(mechanism, name, mass, center, velocity, spin=ORIGIN):
    mechanism.body(name, mass=mass, center=center, radius=0.5)
    return mechanism.joint(
        f"{name}_pose", type="free", child=name, initial_velocity=[*velocity, *spin]
    )


@pytest.mark.parametrize("stiffness", [0, 1e7])
@pytest.mark.parametrize(
    "other", [{"other_radius": 0.5}, {"other_normal": -X}], ids=["sphere", "plane"]
)
def test_two_moving_bodies_collide_and_conserve_momentum(other, stiffness):
    def collide(offset, friction):
        pair = ball(
            ball(Mechanism(gravity=ORIGIN), "a", 1, [-2, offset, 0], [30, 0, 0]), "b", 3, ORIGIN, -X
        )
        law = {"stiffness": stiffness, "restitution": 0.6, "friction": friction}
        sphere = {"shape": "sphere", "position": [-2, offset, 0], "radius": 0.5}
        pair.contact("hit", body="a", **sphere, against="b", other_position=ORIGIN, **other, **law)
        return run(pair, stop=0.2, step=0.2)

    head_on = collide(0, 0).final
    assert head_on["b.velocity[1]"] - head_on["a.velocity[1]"] == pytest.approx(0.6 * 31, rel=2e-3)
    glancing, momentum, moment = collide(0.4, 0.3), 0, 0
    for name, mass in (("a", 1), ("b", 3)):
        own = mass * glancing[f"{name}.velocity"]
        momentum += own
        moment += (
            np.cross(glancing[f"{name}.position"], own)
            + 0.1 * mass * glancing[f"{name}.angular_velocity"]
        )
    assert abs(glancing.final["b.angular_velocity[3]"]) > 1
    assert momentum[1] == pytest.approx(momentum[0], abs=1e-6)
    assert moment[1] == pytest.approx(moment[0], abs=1e-6)


def test_a_sphere_slides_and_then_rolls_at_five_sevenths():
    rolling = ball(Mechanism(), "ball", 2, 0.5 * Z, [7, 0, 0])
    rolling.contact("skin", body="ball", shape="sphere", position=0.5 * Z, radius=0.5)
    result = run(rolling, stop=2, step=0.1)
    assert result["ball.velocity[1]"][2] == pytest.approx(7 - 0.5 * G * 0.2)
    assert result.final["ball.velocity[1]"] == pytest.approx(5)


@pytest.mark.parametrize("reach", [2, 4 / 3, 1])
def test_the_reaction_impulse_vanishes_at_the_centre_of_percussion(reach):
    """The pivot's impulse is (3 reach / 2 L - 1) times the contact's."""
    rod = Mechanism(gravity=ORIGIN).body("rod", mass=3, from_=ORIGIN, to=2 * X)
    rod.joint(
        "pivot",
        type="revolute",
        child="rod",
        position=ORIGIN,
        axis=Y,
        initial_position=-0.5,
        initial_velocity=2,
    )
    final = run(rod.contact("stop", body="rod", position=reach * X, friction=0), stop=0.5).final
    assert final["pivot.velocity"] == pytest.approx(-1)
    assert final["stop.impulse"] == pytest.approx(4 * 3 / reach)
    assert final["pivot.impulse[3]"] == pytest.approx(
        (0.75 * reach - 1) * final["stop.impulse"], abs=1e-5
    )
    assert final["carrier.impulse[3]"] == pytest.approx(-final["pivot.impulse[3]"])


def test_an_impact_is_carried_through_a_loop():
    linkage = Mechanism.load(EXAMPLES / "double_four_bar.toml")
    linkage.tables |= {"ground": {"normal": [0, 1, 0], "position": [0, 0.5, 0]}}
    result = run(linkage.contact("pad", body="coupler2", position=[2, 1, 0], friction=0), stop=5)
    assert result["base1.position"].min() == pytest.approx(-math.pi / 3, abs=1e-5)
    assert result.final["pad.force"] == pytest.approx(3.5 * G)
    assert_no_energy_is_gained(result)


@pytest.mark.parametrize("stiffness", [None, 1e5])
def test_a_joint_stays_within_its_stops(stiffness):
    arm = Mechanism().body("arm", mass=2, center=X)
    stops = {
        "lower": "-10 deg",
        "upper": "30 deg",
        "stop_stiffness": stiffness,
        "initial_velocity": -9,
    }
    result = run(
        arm.joint("hinge", type="revolute", child="arm", position=ORIGIN, axis=Y, **stops), stop=3
    )
    assert result["hinge.position"].min() > math.radians(-10) - (0.04 if stiffness else 1e-6)
    assert result.final["hinge.position"] == pytest.approx(math.radians(30), abs=2e-4)
    assert result.final["hinge.stop.force"] == pytest.approx(
        2 * G * math.cos(math.radians(30)), rel=1e-3
    )
    assert result.final["hinge.torque[2]"] == pytest.approx(
        -result.final["hinge.stop.force"], rel=1e-3
    )
    assert np.ptp(ledger(result)) < 0.05


def test_the_canister_on_its_hoist_strikes_the_ground():
    result = mbdcore.run(EXAMPLES / "hoist_strike.toml", report="report.html")
    assert result.final["shell.impulse"] > 1e4
    assert np.linalg.norm(result["luffing.impulse"][-1]) > 1e2
    assert_no_energy_is_gained(result)


@pytest.mark.parametrize("seed", range(8))
def test_random_chains_fall_without_tunnelling_or_gaining_energy(seed):
    random, chain, start = np.random.default_rng(seed), Mechanism(), 2.0 * Z
    law = {"restitution": random.uniform(0.05, 1), "friction": random.uniform(0, 1.2)}
    law["stiffness"] = 1e6 * (seed % 2)
    for i in range(3):
        end = start + random.uniform(-0.5, 0.5, 3)
        chain.body(f"b{i}", mass=random.uniform(1, 5), from_=start, to=end, radius=0.1)
        joint = {"type": "spherical", "parent": f"b{i - 1}"} if i else {"type": "free"}
        chain.joint(f"j{i}", child=f"b{i}", position=start, **joint)
        shape = (
            {"shape": "cylinder"} if i else {"shape": "sphere", "position": start, "radius": 0.15}
        )
        chain.contact(f"c{i}", body=f"b{i}", **shape, **law).point(
            f"p{i}", body=f"b{i}", position=end
        )
        start = end
    result = run(chain, {"j0.turn.initial_velocity": random.normal(size=3)}, stop=3, step=0.01)
    assert min(result[f"p{i}.position[3]"].min() for i in (1, 2)) > -0.02
    assert_no_energy_is_gained(result, 5e-4)


def leaning_post(damper, stiffness):
    """It stands on a foot that friction holds against a side load, and a damper crosses it."""
    post = Mechanism(gravity=[3, 0, -G]).body("sled").body("post", mass=2, center=Z, inertia=1)
    keys = {
        "joint": {"damping": 40},
        "table": {"damping_table": [[0, 0], [1, 40]]},
        "viscous": {"friction": {"coulomb_torque": 0, "viscous_coefficient": 40}},
    }
    post.joint("lift", type="prismatic", child="sled", axis=Z)
    hinge = {"parent": "sled", "child": "post", "position": 2 * Z, "axis": Y}
    post.joint("lean", type="revolute", **hinge, **keys.get(damper, {}))
    if damper in ("dashpot", "bushing"):
        far = -3 * X if damper == "dashpot" else ORIGIN
        post.spring("damper", from_=far, to_body="post", to=ORIGIN, damping=10)
    if damper == "rope":
        ends = {"from_": -3 * X, "to_body": "post", "to": ORIGIN}
        post.rope("guy", **ends, length=1, axial_stiffness=0.02, damping=10)
    return post.contact("foot", body="post", position=ORIGIN, stiffness=stiffness, friction=0.8)


@pytest.mark.parametrize("stiffness", [0, 1e5], ids=["rigid", "compliant"])
@pytest.mark.parametrize("damper", ["joint", "table", "viscous", "dashpot", "bushing", "rope"])
def test_a_damper_does_not_make_a_contact_creep(damper, stiffness):
    result = run(leaning_post(damper, stiffness), stop=6, step=0.02, output_interval=2)
    assert abs(result["lean.position"][3] - result["lean.position"][2]) < 1e-9
    assert result.final["foot.force"] == pytest.approx(2 * G, rel=1e-4)
    assert result["dissipated_energy"][3] == pytest.approx(result["dissipated_energy"][2], abs=1e-8)


def lashed_crate(lashing, **keys):
    """On four feet on a slope, down which it weighs 400 N. A lashing of 5e8 N/m leads uphill."""
    crate = Mechanism(gravity=[2, 0, -G], **keys)
    crate.body("crate", mass=200, center=0.3 * Z, inertia=20)
    crate.joint("pose", type="free", child="crate")
    for i, place in enumerate([X + Y, X - Y, Y - X, -X - Y]):
        crate.contact(f"foot{i}", body="crate", position=0.5 * place, friction=0.6)
    ends = {"from_": -1.5 * X, "to_body": "crate", "to": -0.5 * X}
    if lashing == "rope":
        return crate.rope("lashing", **ends, axial_stiffness=5e8, length=1 - 2e-7)
    return crate.spring("lashing", **ends, stiffness=5e8, length=1 - 2e-7)


@pytest.mark.parametrize("lashing", ["spring", "rope"])
def test_a_lashing_takes_no_load_from_feet_that_stick(lashing):
    result = run(lashed_crate(lashing), stop=0.5, step=0.01)
    assert result["lashing.force"] == pytest.approx(100, abs=0.02)


def sprung_sled(**law):
    """Friction holds it against a side load of 6 N, beside a slack spring of 2e5 N/m."""
    sled = Mechanism(gravity=[3, 0, -G]).body("sled")
    sled.body("block", mass=2, center=ORIGIN, inertia=1)
    sled.joint("slide", type="prismatic", child="sled", axis=X, stiffness=2e5)
    sled.joint("lift", type="prismatic", parent="sled", child="block", axis=Z)
    return sled.contact("foot", body="block", position=ORIGIN, friction=0.8, **law)


@pytest.mark.parametrize("tolerance", [1e-9, 1e-6])
@pytest.mark.parametrize("stiffness", [0, 1e5], ids=["rigid", "compliant"])
def test_a_joints_spring_does_not_make_a_contact_creep(stiffness, tolerance):
    sled = sprung_sled(stiffness=stiffness)
    result = run(sled, {"tolerance": tolerance}, stop=3, step=0.01, output_interval=1)
    spring = 2e5 * result["slide.position"]
    assert spring[3] == pytest.approx(spring[2], abs=1e-5)
    if not stiffness:  # a compliant foot slides until it has sunk in
        assert abs(spring[3]) < 6e-3


def test_short_steps_undo_the_creep_of_long_ones_without_a_jolt():
    """A ball's bounces nearby shorten the steps by orders of magnitude."""
    sled, start = sprung_sled(), Y + 0.05 * Z
    sled.body("ball", mass=1, center=start, inertia=1)
    sled.joint("fall", type="prismatic", child="ball", axis=Z)
    sled.contact("bounce", body="ball", position=start, stiffness=1e11, friction=0)
    result = run(sled, stop=0.25, step=0.01)
    assert result.final["bounce.impulse"] > 1
    assert result.final["lift.peak_force"] < 6e-3  # it passes on the spring's force alone
    assert abs(result["slide.acceleration"]).max() < 3e-3


@pytest.mark.parametrize("axis", [X, Z], ids=["along", "normal"])
@pytest.mark.parametrize(("mass", "frequency"), [(1, 1500), (10, 300)])
def test_a_vibration_against_a_rigid_foot_keeps_its_energy(axis, mass, frequency):
    """The foot neither slips nor lifts, so this is a mass on a spring to the ground."""
    shaker = Mechanism().body("sled").body("foot", mass=1, center=ORIGIN, inertia=1)
    shaker.body("top", mass=mass, center=ORIGIN, inertia=1)
    shaker.joint("slide", type="prismatic", child="sled", axis=X)
    shaker.joint("lift", type="prismatic", parent="sled", child="foot", axis=Z)
    spring = {"axis": axis, "stiffness": mass * frequency**2}
    shaker.joint("spring", type="prismatic", parent="foot", child="top", **spring)
    shaker.contact("sole", body="foot", position=ORIGIN, friction=0.8)
    rest, speed = -G * axis[2] / frequency**2, 2 / frequency
    start = {"spring.initial_position": rest, "spring.initial_velocity": speed}
    result = run(shaker, start, stop=3, step=0.01)
    swing = np.hypot(result["spring.velocity"], frequency * (result["spring.position"] - rest))
    assert swing == pytest.approx(speed, rel=0.01)


@pytest.mark.parametrize("step", [1e-3, 1e-2])
def test_an_undamped_leg_stands_still_on_a_rigid_foot(step):
    steel = {"area": 1e-3, "second_moment": 1e-6, "youngs_modulus": 2.1e11, "density": 7850}
    stand = Mechanism(gravity=[3, 0, -G], equilibrium=True)
    stand.body("leg", from_=2 * Z, to=ORIGIN, beam=steel)
    stand.body("top", mass=50, center=2 * Z, inertia=1)
    stand.joint("lift", type="prismatic", child="top", axis=Z)
    stand.joint("weld", type="fixed", parent="top", child="leg", position=2 * Z)
    stand.contact("foot", body="leg", position=ORIGIN, friction=0.8)
    result = run(stand, stop=4, step=step)
    assert result["foot.force"] == pytest.approx((50 + 15.7) * G, rel=2e-3)
