import math

import numpy as np
import pytest
from scipy.integrate import solve_ivp

import mbdcore
from mbdcore import MbdError
from mbdcore.io.values import parse_real
from support import write, write_csv
from support.canisters import (
    HUNG,
    INERTIA,
    LEDGER,
    LENGTH,
    MASS,
    RADIUS,
    STIFFNESS,
    THROWN,
    G,
    drop,
    ledger,
)


# Sandia report SAND88-0616, tables 4.1 and 4.2
@pytest.mark.parametrize(
    ("length", "inertia", "elastic_speed", "elastic_crush", "plastic_speed"),
    [
        (120, 114000, 979, 6.028, 754),
        (80, 69700, 831, 5.689, 678),
        (60, 60000, 613, 4.745, 567),
        (55, 59400, 526, 4.243, 523),
        (50, 61200, 409, 3.468, 465),
    ],
)
def test_the_published_slap_down_table(
    length, inertia, elastic_speed, elastic_crush, plastic_speed
):
    values = THROWN | {"mass": 80, "length": length, "radius": 1e-6, "inertia_transverse": inertia}
    values |= {"initial_speed": 527.5, "contact_stiffness": 6e5, "tilt": "15 deg"}
    elastic = mbdcore.run("canister_drop", values, stop=0.15).final
    plastic = mbdcore.run("canister_drop", values | {"unloading_stiffness": 6e11}, stop=0.15).final
    assert elastic["tail_impact_speed"] == pytest.approx(elastic_speed, rel=0.0015)
    assert elastic["tail_peak_crush"] == pytest.approx(elastic_crush, rel=0.0015)
    assert plastic["tail_impact_speed"] == pytest.approx(plastic_speed, rel=0.0015)
    initial = 40 * 527.5**2
    assert sum(plastic[name] for name in LEDGER) == pytest.approx(initial, rel=5e-4)


@pytest.mark.parametrize("exponent", [1, 1.5])
@pytest.mark.parametrize(("tilt", "ends"), [(0, 2), (math.pi / 2, 1)], ids=["side", "end"])
def test_peak_force_of_flat_drops(exponent, tilt, ends):
    stiffness, power = ends * STIFFNESS, exponent + 1
    depth = (power * MASS * 10**2 / 2 / stiffness) ** (1 / power)
    canister = drop(0.2, **THROWN, tilt=tilt, contact_exponent=exponent)
    assert canister["peak_force"] == pytest.approx(stiffness * depth**exponent, rel=2e-4)
    assert canister["nose_peak_crush"] == pytest.approx(depth, rel=2e-4)
    assert canister["peak_acceleration"] == pytest.approx(canister["peak_force"] / MASS)
    assert canister["impulse"] == pytest.approx(2 * MASS * 10, rel=2e-4)


def test_a_drop_from_nine_metres():
    canister = drop(1.5, tilt="90 deg")
    weight = MASS * G
    assert canister["nose_impact_speed"] == pytest.approx(math.sqrt(2 * G * 9), rel=1e-9)
    peak = weight + math.sqrt(weight**2 + 2 * STIFFNESS * weight * 9)
    assert canister["peak_force"] == pytest.approx(peak, rel=2e-4)
    assert canister["impacts"][0, 0] == pytest.approx(math.sqrt(18 / G), rel=1e-7)


@pytest.mark.parametrize("restitution", [0, 0.4, 1])
def test_the_rigid_impulse_of_a_corner_drop(restitution):
    tilt = math.radians(50)
    arm = LENGTH / 2 * math.cos(tilt) - RADIUS * math.sin(tilt)
    expected = (1 + restitution) * 10 / (1 / MASS + arm**2 / INERTIA)
    canister = drop(1e-3, **THROWN, tilt=tilt, restitution=restitution, rigid_contact=True)
    assert canister["impulse"] == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("friction", [0, 0.15, 0.8])
@pytest.mark.parametrize("restitution", [0.5, 1])
def test_the_compliant_impulse_tends_to_the_rigid_one(friction, restitution):
    values = THROWN | {
        "tilt": "50 deg",
        "restitution": restitution,
        "friction_coefficient": friction,
    }
    rigid = drop(0.03, **values, rigid_contact=True)["impulse"]
    misses = [
        abs(drop(0.03, **values, contact_stiffness=k)["impulse"] / rigid - 1)
        for k in (1e9, 1e11, 1e15)
    ]
    assert misses[0] > misses[1]
    assert misses[2] < 1e-3


@pytest.mark.parametrize("rigid", [False, True])
def test_rolling_and_sliding_down_a_slope(rigid):
    slope = math.radians(20)
    values = {"drop_height": 0, "tilt": 0, "heading": "90 deg", "ground_slope": slope}
    values |= {"restitution": 0.5, "rigid_contact": rigid}
    downhill = np.array([math.cos(slope), 0, -math.sin(slope)])
    rolling = drop(3, **values)
    assert rolling["velocity"] @ downhill == pytest.approx(
        2 / 3 * G * math.sin(slope) * 3, rel=1e-4
    )
    assert rolling["angular_velocity"][1] * RADIUS == pytest.approx(rolling["velocity"] @ downhill)
    sliding = drop(3, **values, friction_coefficient=0.05)
    rate = G * (math.sin(slope) - 0.05 * math.cos(slope))
    assert sliding["velocity"] @ downhill == pytest.approx(rate * 3, rel=1e-4)


@pytest.mark.parametrize("exponent", [1, 1.5])
@pytest.mark.parametrize("restitution", [0.1, 0.2, 0.5, 0.8, 0.99, 1])
@pytest.mark.parametrize("speed", [0.01, 13])
def test_the_measured_restitution_is_the_parameter(exponent, restitution, speed):
    values = THROWN | {"tilt": "90 deg", "initial_speed": speed, "contact_exponent": exponent}
    assert drop(3, **values, restitution=restitution)["velocity"][2] / speed == pytest.approx(
        restitution, rel=1e-3
    )


def test_a_tumbling_flight_follows_eulers_equations():
    spin, axial = np.array([2.0, -1.0, 3.0]), MASS * RADIUS**2 / 2

    def rates(t, y):
        axis, omega = y[:3], y[3:]
        inertia = INERTIA * np.eye(3) + (axial - INERTIA) * np.outer(axis, axis)
        return *np.cross(omega, axis), *np.linalg.solve(inertia, np.cross(inertia @ omega, omega))

    start = drop(0, initial_angular_velocity=spin)["axis"]
    expected = solve_ivp(rates, (0, 1), [*start, *spin], rtol=1e-11, atol=1e-12).y[:, -1]
    canister = drop(1, initial_angular_velocity=spin)
    np.testing.assert_allclose(
        [*canister["axis"], *canister["angular_velocity"]], expected, atol=1e-8
    )


def test_results_do_not_depend_on_the_communication_step():
    values = {"restitution": 0.5, "initial_angular_velocity": [0.3, 0.1, 0.2]}
    runs = [
        mbdcore.run("canister_drop", values, step=h, output_interval=0.5).final
        for h in (1e-5, 1e-3, 0.5)
    ]
    for name in ("peak_force", "impulse"):
        assert np.ptp([final[name] for final in runs]) < 1e-4 * runs[0][name]


@pytest.mark.parametrize("friction", [0.2, 0.5])
@pytest.mark.parametrize("restitution", [0.3, 1])
def test_peaks_are_converged_although_friction_reverses_and_damping_sets_in(restitution, friction):
    for tilt in range(5, 35, 5):
        values = {
            "tilt": f"{tilt} deg",
            "restitution": restitution,
            "friction_coefficient": friction,
        }
        default, fine = drop(1.6, **values), drop(1.6, **values, step_phase=1e-3)
        for name in ("nose_peak_force", "tail_peak_force"):
            assert default[name] == pytest.approx(fine[name], rel=1.2e-4), tilt


def test_a_heavily_damped_disc_that_rolls_on_its_rim_keeps_its_ledger():
    values = {"length": 0.5, "radius": 0.85, "tilt": "80 deg", "drop_height": 0.01}
    values |= {"restitution": 0.1, "friction_coefficient": 0.9, "contact_exponent": 1.5}
    canister = drop(0, **values, initial_angular_velocity=[1, 0.5, 2])
    initial = ledger(canister)
    canister.step(3)
    assert ledger(canister) == pytest.approx(initial, rel=1e-3)


def test_the_peak_force_is_continuous_in_tilt():
    def peak(tilt):
        return drop(1.6, tilt=math.radians(tilt), restitution=0.5)["peak_force"]

    # A jump would stay as large however closely it is looked at.
    tilts = np.linspace(0, 90, 181)
    peaks = [peak(tilt) for tilt in tilts]
    for steep in np.argsort(-np.abs(np.diff(peaks)))[:8]:
        low, high = tilts[steep : steep + 2]
        for _ in range(5):
            closer = np.linspace(low, high, 5)
            jumps = np.abs(np.diff([peak(tilt) for tilt in closer]))
            low, high = closer[jumps.argmax() :][:2]
        assert jumps.max() < 2e-3 * max(peaks)
    assert [peak(1e-6), peak(90 - 1e-6)] == pytest.approx([peaks[0], peaks[-1]], rel=1e-3)


def random_drop(random):
    values = {
        "mass": 10 ** random.uniform(2, 5),
        "length": random.uniform(0.5, 6),
        "radius": random.uniform(0.1, 1),
        "drop_height": random.uniform(0.1, 10),
        "tilt": random.choice([0, math.pi / 2, *random.uniform(0, math.pi / 2, 8)]),
        "heading": random.uniform(0, 6),
        "ground_slope": random.choice([0, random.uniform(-0.3, 0.3)]),
        "initial_velocity": random.normal(0, 2, 3) * random.integers(2),
        "initial_angular_velocity": random.normal(0, 2, 3) * random.integers(2),
        "friction_coefficient": random.choice([0, *random.uniform(0, 1.5, 4)]),
        "contact_exponent": random.choice([1, 1.5]),
    }
    values["cg_offset"] = random.uniform(-0.2, 0.2) * values["length"]
    values["contact_stiffness"] = values["mass"] * 10 ** random.uniform(4.5, 6.5)
    return values | random.choice(
        [
            {"restitution": 1},
            {"restitution": random.uniform(0.1, 1)},
            {"restitution": random.uniform(0.1, 1)},
            {"unloading_stiffness": values["contact_stiffness"] * random.uniform(1, 30)},
            {"restitution": random.choice([0, 1, *random.uniform(0, 1, 3)]), "rigid_contact": True},
        ]
    )


@pytest.mark.parametrize("seed", range(4))
def test_the_ledger_closes_in_random_drops(seed):
    random = np.random.default_rng(seed)
    for _ in range(250):
        values = random_drop(random)
        canister = drop(0, **values)
        initial = ledger(canister)
        # The springs alone could hold the initial energy and what a fall down the slope adds.
        stiffness, power = values["contact_stiffness"], values["contact_exponent"] + 1
        for _ in range(12):
            canister.step(0.25)
            assert ledger(canister) == pytest.approx(initial, rel=1e-3), values
            assert canister["dissipated_energy"] > -1e-4 * initial, values
            deepest = (power * (initial - min(canister["potential_energy"], 0)) / stiffness) ** (
                1 / power
            )
            assert canister["clearance"] > (
                -1e-4 if "rigid_contact" in values else -1.5 * deepest
            ), values


@pytest.mark.parametrize(
    "contact", [{}, {"restitution": 0.3}, {"restitution": 0.3, "rigid_contact": True}]
)
@pytest.mark.parametrize(
    "pose",
    [
        {"tilt": "90 deg"},
        {"tilt": "90 deg", "ground_slope": "5 deg"},
        {"tilt": 0, "ground_slope": "20 deg"},
    ],
    ids=["upright", "upright on a slope", "lying on a slope"],
)
def test_a_canister_at_rest_stays_put_for_a_minute(pose, contact):
    result = mbdcore.run("canister_drop", pose | contact | {"drop_height": 0}, stop=60, step=0.05)
    assert np.abs(result["position"] - result["position"][0]).max() < 3e-4
    weight = MASS * G * math.cos(parse_real("slope", pose.get("ground_slope", 0), "rad"))
    assert result["contact_force"][600:].mean() == pytest.approx(weight, rel=1e-3)
    if contact:  # undamped on a slope, it sways for ever by a tenth of a millimetre
        assert np.ptp(result["position"][600:], axis=0).max() < 1e-7


def test_rocking_on_a_rigid_end_loses_speed_by_housners_ratio():
    lean = math.radians(3)
    result = mbdcore.run(
        "canister_drop",
        {"drop_height": 0, "tilt": math.pi / 2 - lean, "restitution": 0, "rigid_contact": True},
        stop=30,
        record=["impacts", "kinetic_energy", "axis"],
        output_interval=30,
    )
    diagonal, half = math.hypot(RADIUS, LENGTH / 2), LENGTH / 2
    available = MASS * G * (half * math.cos(lean) + RADIUS * math.sin(lean) - half)
    ratio = 1 - 2 * MASS * RADIUS**2 / (INERTIA + MASS * diagonal**2)
    assert result.final["impacts[1,11]"] == pytest.approx(available * (1 - ratio**2), rel=1e-3)
    assert result.final["kinetic_energy"] < 1e-9
    assert result.final["axis[3]"] == pytest.approx(1, abs=1e-12)


def test_a_rigid_bounce_ends_after_finitely_many_impacts():
    values = {"tilt": "90 deg", "drop_height": 1, "restitution": 0.8, "rigid_contact": True}
    settled = math.sqrt(2 / G) * 1.8 / 0.2
    assert drop(0.98 * settled, **values)["kinetic_energy"] > 0
    rested, later = drop(1.01 * settled, **values), drop(100, **values)
    assert rested["kinetic_energy"] < 1e-12
    assert rested["impact_count"] == later["impact_count"] < 40


def test_a_spinning_upright_canister_stops_as_a_disc_does():
    values = {"tilt": "90 deg", "drop_height": 0, "restitution": 0.3}
    braking = 0.5 * G * (2 / 3 * RADIUS) / (RADIUS**2 / 2)
    canister = drop(0.5, **values, initial_angular_velocity=[0, 0, 10])
    assert canister["angular_velocity"][2] == pytest.approx(10 - 0.5 * braking, rel=1e-3)
    canister.step(1)
    assert abs(canister["angular_velocity"][2]) < 1e-9


def test_a_crush_curve_limits_the_force_and_can_be_used_up():
    values = THROWN | {"tilt": "90 deg", "unloading_stiffness": 2e9}
    values |= {"nose_crush_depth": "[0, 1, 50] cm", "nose_crush_force": "[0, 10, 10] MN"}
    canister = drop(0.1, **values)
    assert canister["peak_force"] == pytest.approx(10e6)
    assert canister["nose_peak_crush"] == pytest.approx(MASS * 50 / 10e6 + 0.005, rel=2e-4)
    assert canister["kinetic_energy"] == pytest.approx(10e6**2 / 4e9, rel=2e-3)
    with pytest.raises(MbdError, match=r"nose's impact limiter is used up.*\(0\.5 m\)"):
        mbdcore.run("canister_drop", values | {"initial_speed": 25})


def test_the_impact_table_adds_up():
    canister = drop(1.44, restitution=0.5, friction_coefficient=0)
    assert canister["impact_count"] == 2
    nose, tail = canister["impacts"][:2]
    assert (nose[1], tail[1]) == (1, 2)
    assert nose[2] == pytest.approx(
        LENGTH / 2 * math.cos(math.radians(15)) - RADIUS * math.sin(math.radians(15))
    )
    assert (nose[5], tail[5]) == (canister["nose_impact_speed"], canister["tail_impact_speed"])
    assert nose[6] + tail[6] == pytest.approx(canister["impulse"])
    assert 0.005 < nose[7] < 0.02
    assert max(nose[8], tail[8]) == pytest.approx(canister["peak_force"], rel=1e-4)
    assert tail[9] == pytest.approx(tail[8] / MASS)
    assert nose[10] + tail[10] == pytest.approx(canister["dissipated_energy"])


def test_it_hangs_swings_and_is_released():
    canister = drop(1, **HUNG)
    np.testing.assert_allclose(canister["sling_force"], [0, 0, -MASS * G], rtol=1e-9)
    hanging = 3 + MASS * G / 5e6
    swinging = drop(math.pi / 2 * math.sqrt(hanging / G), **HUNG, initial_velocity=[0.01, 0, 0])
    assert swinging["position"][0] == pytest.approx(0.01 * math.sqrt(hanging / G), rel=1e-4)
    assert swinging["sling_force"][0] > 0
    height = canister["clearance"]
    canister.set("release", True)
    canister.step(0.1)
    canister.set("release", False)
    canister.step(2)
    assert not canister["attached"] and not canister["sling_force"].any()
    assert canister["nose_impact_speed"] == pytest.approx(math.sqrt(2 * G * height))


@pytest.mark.parametrize("step", [1e-3, 1.0])
def test_a_slack_sling_snatches(step):
    final = mbdcore.run("canister_drop", HUNG | {"sling_slack": 0.5}, stop=1, step=step).final
    weight = MASS * G
    fall = 0.5 - weight / 5e6
    assert final["peak_sling_force"] == pytest.approx(
        weight + math.sqrt(weight**2 + 1e7 * weight * fall), rel=1e-3
    )


def test_the_ledger_counts_the_carriers_work():
    time = np.linspace(0, 6, 601)
    write_csv(
        "in.csv",
        **{
            "time": time,
            "hook_position[1]": time**2 / 4,
            "hook_position[3]": 10 + np.sin(2 * time) ** 2,
        },
        release=time > 3,
    )
    values = HUNG | {"sling_damping": 5e4, "sling_offset": 1, "restitution": 0.4}
    result = mbdcore.run("canister_drop", values, input="in.csv", stop=6, step=0.01)
    total = sum(result[name] for name in LEDGER) - result["carrier_work"]
    assert result["carrier_work"].max() > MASS * G
    assert np.ptp(total) < 1e-3 * result["carrier_work"].max()


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"unloading_stiffness": 1e10, "restitution": 0.5}, "both set the rebound"),
        ({"unloading_stiffness": 1e8}, r"unloading_stiffness \(100000000\) must be 0 or at least"),
        ({"cg_offset": 3}, "within half the length"),
        ({"restitution": 0}, "use unloading_stiffness or rigid_contact"),
        (
            {"tail_crush_depth": [0.2, 0.1], "tail_crush_force": [1, 2]},
            "tail_crush_depth must rise",
        ),
        ({"contact_stiffness": 1e3}, "sank into the ground"),
    ],
)
def test_bad_parameters(values, message):
    with pytest.raises(MbdError, match=message):
        mbdcore.run(write("recipe.toml", 'model = "canister_drop"'), values)
