"""Light links with strong damping or friction, as in a robot's hand.

Each run has a cap on its steps, which an explicit method would far exceed on the lightest links.
"""

import math
from pathlib import Path

import numpy as np
import pytest
from scipy.integrate import solve_ivp

import mbdcore
from mbd_mechanism import Mechanism
from mbdcore import MbdError
from support import write
from support.mechanisms import ledger, run
from support.robots import humanoid

G = 9.81
X, Y, Z = np.eye(3)
ORIGIN = [0, 0, 0]


def run_capped(mechanism, values=(), **options):
    result = run(mechanism, {"step_cap": 20_000, **dict(values)}, **options)
    assert result.final["capped_steps"] == 0
    return result


def ramps(name, *efforts):
    rows = [f"{time},{effort}" for time, effort in enumerate(efforts)]
    Path("ramps.csv").write_text("\n".join([f"time,{name}", *rows]))
    return "ramps.csv"


def wheel(inertia, **keys):
    wheel = Mechanism().body("wheel", mass=1, center=ORIGIN, inertia=inertia)
    return wheel.joint("axle", type="revolute", child="wheel", position=ORIGIN, axis=Z, **keys)


@pytest.mark.parametrize("inertia", [1e-2, 1e-4, 1e-6])
def test_a_light_wheel_sticks_and_slips_as_the_friction_joint_does(inertia):
    law = {"breakaway_torque": 25, "coulomb_torque": 20, "viscous_coefficient": 0.001}
    law["exact_stick"] = False
    spring, grid = {"stiffness": 100, "damping": 0.5}, {"stop": 2, "step": 0.01}
    ours = run_capped(
        wheel(inertia, friction=law, **spring), input=ramps("axle.effort", 0, 40, -10), **grid
    )
    theirs = mbdcore.run(
        "friction_joint",
        {"inertia": inertia, "tolerance": 1e-10, **spring},
        input=ramps("drive_torque", 0, 40, -10),
        **grid,
    )
    assert ours["axle.position"] == pytest.approx(theirs["angle"], abs=1e-6)
    assert np.ptp(ledger(ours)) < 1e-6


@pytest.mark.parametrize("step", [1e-3, 0.04, 0.5])
def test_a_damped_joint_reaches_its_stop_rests_and_leaves_when_the_load_turns(step):
    result = run_capped(
        wheel(1e-7, damping=2, lower=-9, upper=0.25),
        input=ramps("axle.effort", 3, 3, -1, -1),
        stop=3,
        step=step,
    )
    t = result["time"]
    effort = np.interp(t, [1, 2], [3, -1])
    # The speed is the effort over the damping, and the effort turns at 1.75 s.
    fallen = np.clip(t - 1.75, 0, 0.25) ** 2 + 0.5 * np.maximum(t - 2, 0)
    assert result["axle.position"] == pytest.approx(np.minimum(1.5 * t, 0.25) - fallen, abs=1e-5)
    resting = (t > 0.2) & (t < 1.75)
    assert result["axle.stop.force"][resting] == pytest.approx(effort[resting], abs=1e-5)
    assert result.final["axle.stop.impulse"] == pytest.approx(3 * 5 / 6 + 3 * 0.75 / 2, abs=1e-5)
    assert result.final["axle.stop.peak_force"] == pytest.approx(3, rel=0.02)
    assert not result["axle.stop.force"][t > 1.76].any()
    assert np.ptp(ledger(result)) < 1e-5


def test_a_load_that_jumps_frees_a_resting_joint_at_once():
    Path("jump.csv").write_text("time,axle.effort\n0,3\n1,3\n1,-1\n2,-1")
    damped = wheel(1e-7, damping=2, lower=-9, upper=0.25)
    final = run_capped(damped, input="jump.csv", stop=2, step=0.5).final
    assert final["axle.position"] == pytest.approx(-0.25, abs=1e-6)


def test_a_light_finger_on_a_swinging_arm_follows_lagranges_equations():
    hand = Mechanism().body("arm", mass=2, center=X).body("finger", mass=1e-3, center=1.02 * X)
    hand.joint("shoulder", type="revolute", child="arm", position=ORIGIN, axis=Y)
    hand.joint(
        "knuckle", type="revolute", parent="arm", child="finger", position=X, axis=Y, damping=0.1
    )

    def rates(t, y):
        a, b, da, db = y  # both from the horizontal
        cross, drag = 2e-5 * math.sin(a - b), 0.1 * (db - da)
        masses = [[2.001, 2e-5 * math.cos(a - b)], [2e-5 * math.cos(a - b), 4e-7]]
        arm = 2.001 * G * math.cos(a) - cross * db**2 + drag
        return (
            da,
            db,
            *np.linalg.solve(masses, [arm, 2e-5 * G * math.cos(b) + cross * da**2 - drag]),
        )

    result = run_capped(hand, stop=2, step=0.1)
    a, b, *_ = solve_ivp(rates, (0, 2), [0] * 4, "Radau", result["time"], rtol=1e-10, atol=1e-12).y
    assert result["shoulder.position"] == pytest.approx(a, abs=1e-5)
    assert result["knuckle.position"] == pytest.approx(b - a, abs=1e-7)


def test_damping_acts_through_a_gear_and_its_stop_holds_both_wheels():
    gears = wheel(1e-7, damping=1).body("follower", mass=1, center=ORIGIN, inertia=1e-7)
    gears.joint(
        "gear",
        type="revolute",
        child="follower",
        position=ORIGIN,
        axis=Z,
        damping=4,
        lower=-0.5,
        upper=9,
        mimic={"joint": "axle", "multiplier": -0.5},
    )
    result = run_capped(gears, {"axle.effort": 4}, stop=1, step=0.1)
    assert result["axle.position"] == pytest.approx(np.minimum(2 * result["time"], 1), abs=1e-5)
    assert result.final["gear.stop.force"] == pytest.approx(8, rel=1e-6)


def test_a_wrist_that_rests_on_its_stop_moves_like_a_welded_one():
    def arm(**wrist):
        arm = Mechanism().body("upper", mass=2, center=0.5 * X).body("fore", mass=1, center=1.5 * X)
        arm.body("hand", mass=0.5, center=2.2 * X + 0.1 * Y, inertia=0.01)
        arm.joint("shoulder", type="revolute", child="upper", position=ORIGIN, axis=Y, damping=300)
        elbow = {"position": X, "axis": Y + Z, "damping": 20}
        arm.joint("elbow", type="revolute", parent="upper", child="fore", **elbow)
        return arm.joint("wrist", parent="fore", child="hand", position=2 * X, **wrist)

    stop = {"axis": Y, "lower": -1, "upper": 0, "damping": 1e3}
    resting = run_capped(arm(type="revolute", **stop), stop=1, step=0.1)
    welded = run(arm(type="fixed"), stop=1, step=0.1)
    assert resting["elbow.position"] == pytest.approx(welded["elbow.position"], abs=1e-6)
    assert resting["wrist.torque"][1:] == pytest.approx(welded["wrist.torque"][1:], abs=1e-4)


@pytest.mark.parametrize("seed", range(6))
def test_random_damped_chains_keep_their_limits_and_their_ledger(seed):
    random, chain, start = np.random.default_rng(seed), Mechanism(), np.zeros(3)
    for i in range(5):
        mass, end = 10.0**-i, start + random.uniform(-0.2, 0.2, 3)
        chain.body(f"b{i}", mass=mass, center=end, inertia=1e-3 * mass)
        keys = {"position": start, "axis": random.normal(size=3), "lower": -0.2, "upper": 0.1}
        keys |= {"damping": 10 ** random.uniform(-2, 0)} | ({"parent": f"b{i - 1}"} if i else {})
        chain.joint(f"j{i}", type="revolute", child=f"b{i}", **keys)
        start = end
    result = run_capped(chain, stop=2, step=0.05)
    for i in range(5):
        assert np.abs(result[f"j{i}.position"] + 0.05).max() < 0.15 + 1e-5
    assert np.ptp(ledger(result)) < 1e-5 * np.ptp(result["energy"])


def test_a_humanoid_falls_onto_its_stops_as_it_does_in_mujoco():
    """MuJoCo's stops and friction are made hard. Its error is of first order in its step."""
    mujoco = pytest.importorskip("mujoco")
    path, step = write("humanoid.urdf", humanoid()), 2e-5
    result = mbdcore.run(path, {"step_cap": 1500}, stop=0.4, output_interval=0.1)
    assert result.final["capped_steps"] == 0
    assert np.ptp(ledger(result)) < 1e-7 * np.ptp(result["energy"])
    model = mujoco.MjModel.from_xml_path(str(path))
    model.opt.timestep, model.opt.integrator = step, mujoco.mjtIntegrator.mjINT_DISCRETE
    model.jnt_solref[:], model.dof_solref[:] = (2 * step, 20), (2 * step, 1)
    model.jnt_solimp[:, :2] = model.dof_solimp[:, :2] = 0.9999
    data = mujoco.MjData(model)
    mujoco.mj_step(model, data, round(0.4 / step))
    ours = [result.final[f"{model.joint(i).name}.position"] for i in range(model.njnt)]
    assert ours == pytest.approx(data.qpos, abs=2e-4)
    assert result.final["left_shoulder_pitch.stop.impulse"] > 0


@pytest.mark.parametrize("tolerance", [1e-2, 1e-3, 1e-5])
def test_long_loose_steps_find_the_humanoids_events_too(tolerance):
    path, grid = write("humanoid.urdf", humanoid()), {"stop": 1, "record": ["*.position"]}
    loose = mbdcore.run(path, {"tolerance": tolerance}, step=0.01, **grid).final
    exact = mbdcore.run(path, step=0.01, **grid).final
    assert loose == pytest.approx(exact, abs=10 * tolerance)


def test_loose_steps_take_many_of_the_humanoids_events_at_once():
    """One step for each event would be over 300 in the worst 10 ms."""
    path, values = write("humanoid.urdf", humanoid()), {"tolerance": 1e-2, "step_cap": 220}
    assert mbdcore.run(path, values, stop=0.6, step=0.01).final["capped_steps"] == 0


@pytest.mark.parametrize("seed", range(6))
def test_halts_that_are_taken_late_stay_within_the_tolerance(seed):
    random, chain, start = np.random.default_rng(seed), Mechanism(), np.zeros(3)
    for i in range(5):
        mass, end = 4.0**-i, start + random.uniform(-0.2, 0.2, 3)
        chain.body(f"b{i}", mass=mass, center=end, inertia=1e-3 * mass)
        coulomb = mass * random.uniform(0, 0.3)
        law = {"coulomb_torque": coulomb, "breakaway_torque": coulomb * (1 + 0.3 * (seed % 2))}
        keys = {"position": start, "axis": random.normal(size=3), "lower": -0.3, "upper": 0.2}
        keys |= {"damping": 10 ** random.uniform(-2, 0)} | ({"parent": f"b{i - 1}"} if i else {})
        chain.joint(f"j{i}", type="revolute", child=f"b{i}", friction=law, **keys)
        start = end
    loose, exact = (run(chain, {"tolerance": t}, stop=1, step=0.01) for t in (1e-4, 1e-10))
    for i in range(5):
        assert loose[f"j{i}.position"] == pytest.approx(exact[f"j{i}.position"], abs=1e-4)
        assert np.abs(loose[f"j{i}.position"] + 0.05).max() < 0.25 + 1e-6


def test_the_humanoids_fingers_move_alike_at_any_communication_step():
    """They linger at their stops when the waist strikes its own."""
    path, grid = write("humanoid.urdf", humanoid()), {"stop": 0.48, "record": ["*.position"]}
    first, *others = (mbdcore.run(path, step=h, **grid).final for h in (1e-3, 5e-4, 2e-3, 0.04))
    for other in others:
        assert other == pytest.approx(first, abs=1e-5)


@pytest.mark.parametrize("gap", [1.9e-7, 2.1e-7, 8e-7])
def test_a_joint_that_lingers_at_its_stop_shares_an_impact(gap):
    pair = wheel(1, upper=0.1, stop_restitution=1, initial_velocity=1)
    pair.body("rider", mass=1, center=ORIGIN, inertia=1)
    hinge = {"type": "revolute", "position": ORIGIN, "axis": Z, "stop_restitution": 0}
    pair.joint("seat", parent="wheel", child="rider", upper=gap, **hinge)
    final = run(pair, stop=0.15, step=0.05).final
    # The axle's stop returns the energy of both to the wheel, which then takes the rider along. If
    # the wheel struck alone, it would meet the rider head-on and both would stand still.
    assert final["axle.velocity"] == pytest.approx(-math.sqrt(0.5))
    assert final["seat.velocity"] == pytest.approx(0, abs=1e-9)


def test_a_moving_carrier_does_work_on_a_joint_that_settles_on_its_stop():
    """The block arrives too slowly for an impact, and the carrier takes its momentum."""
    block = Mechanism().body("block", mass=2, center=ORIGIN)
    block.joint("slide", type="prismatic", child="block", axis=Z, lower=0, initial_velocity=-2e-3)
    result = run(block, {"carrier.initial_velocity": [0, 0, 3]}, stop=0.1, step=0.05)
    assert result.final["work"] == pytest.approx(3 * 2 * (G * 0.1 + 2e-3), rel=1e-9)


def test_a_rising_carrier_lifts_a_damped_load_on_a_soft_stop():
    """A damper beside a closed contact makes the steps structural."""
    block = Mechanism().body("block", mass=2, center=ORIGIN).body("flag", mass=1e-4, center=ORIGIN)
    block.joint("slide", type="prismatic", child="block", axis=Z, lower=0, stop_stiffness=1e4)
    block.joint("mast", type="prismatic", parent="block", child="flag", axis=Z, damping=50)
    result = run(block, {"carrier.initial_velocity": [0, 0, 3]}, stop=1, step=0.01)
    assert np.ptp(ledger(result)) < 1e-4 * result.final["work"]


def test_a_humanoids_palm_lands_on_a_table_without_tiny_steps():
    robot = Mechanism.load(write("humanoid.urdf", humanoid()))
    robot.tables["ground"] = {"position": 1.1 * Z}
    palm = robot.tables["bodies"]["left_wrist_yaw_link"]["center"]
    robot.contact("palm", body="left_wrist_yaw_link", position=palm, restitution=0)
    result = run(robot, {"step_cap": 1000}, stop=1, output_interval=0.05)
    assert result.final["capped_steps"] == 0
    assert result.final["palm.force"] > 0
    assert result["left_wrist_yaw_link.position[3]"].min() == pytest.approx(1.1, abs=1e-6)
    assert np.ptp(ledger(result)) < 1e-5 * np.ptp(result["energy"])


def test_an_inertia_that_vanishes_is_blamed_on_the_joint_that_has_lost_it():
    """The head sinks through the axis of yaw. Its moments are a little below zero, as in URDFs."""
    robot = Mechanism().body("chest", mass=10, center=-Z, inertia=1).body("collar")
    robot.body("head", mass=1, center=X + Z, inertia=-1e-8)
    hinge = {"type": "revolute", "position": ORIGIN}
    robot.joint("waist", child="chest", axis=X, damping=1e4, **hinge)
    robot.joint("yaw", parent="chest", child="collar", axis=Z, damping=1e4, **hinge)
    robot.joint("pitch", parent="collar", child="head", axis=Y, damping=20, **hinge)
    with pytest.raises(MbdError, match="The joint 'yaw' has a direction in which it moves no"):
        run(robot, stop=30)
