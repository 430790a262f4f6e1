"""Accelerations, shear and bending along the canister."""

import math

import numpy as np
import pytest

from support.canisters import LENGTH, MASS, RADIUS, THROWN, G, drop

HELD = {
    "nose_acceleration": "nose_peak_acceleration",
    "tail_acceleration": "tail_peak_acceleration",
    "angular_acceleration": "peak_angular_acceleration",
    "bending_moment": "peak_bending_moment",
    "shear_force": "peak_shear_force",
    "axial_force": "peak_axial_force",
}


def test_a_slender_rod_struck_at_one_end():
    rod = drop(4e-4, **THROWN, radius=0, tilt="1deg", contact_stiffness=1e12)
    force = rod["peak_force"]
    assert rod["nose_peak_acceleration"] == pytest.approx(4 * force / MASS, rel=1e-3)
    assert rod["tail_peak_acceleration"] == pytest.approx(2 * force / MASS, rel=1e-3)
    assert rod["peak_angular_acceleration"] == pytest.approx(6 * force / MASS / LENGTH, rel=1e-3)
    assert rod["peak_bending_moment"] == pytest.approx(4 * force * LENGTH / 27, rel=1e-3)
    assert rod["worst_bending_position"] == pytest.approx(LENGTH / 3)
    assert rod["peak_shear_force"] == pytest.approx(force, rel=1e-3)
    x = rod["stations"] / LENGTH
    moments = x * (1 - x) ** 2
    assert rod["bending_envelope"] / force / LENGTH == pytest.approx(moments, abs=1e-3)


def test_a_side_drop_bends_it_like_a_simply_supported_beam():
    canister = drop(1.5, tilt=0)
    force = canister["peak_force"]
    assert canister["peak_bending_moment"] == pytest.approx(force * LENGTH / 8, rel=1e-6)
    assert canister["peak_shear_force"] == pytest.approx(force / 2, rel=1e-6)
    assert canister["worst_bending_position"] == pytest.approx(LENGTH / 2)


def test_an_end_drop_only_compresses_it():
    canister = drop(1.5, tilt="90deg")
    force, x = canister["peak_force"], canister["stations"] / LENGTH
    assert canister["axial_envelope"] / force == pytest.approx(1 - x, abs=1e-9)
    assert canister["peak_bending_moment"] < 1e-9 * force


def test_a_sling_at_the_middle_carries_two_cantilevers():
    canister = drop(0.1, hook_position=[0, 0, 10], sling_stiffness=5e6, tilt=0)
    assert canister["bending_moment"] == pytest.approx(MASS * G * LENGTH / 8)
    assert canister["shear_force"] == pytest.approx(MASS * G / 2)


def test_tumbling_stretches_it():
    canister = drop(0.1, tilt=0, initial_angular_velocity=[0, 3, 0])
    assert canister["axial_force"] == pytest.approx(MASS * 9 * LENGTH / 8)
    assert canister["nose_peak_acceleration"] == pytest.approx(9 * LENGTH / 2)


@pytest.mark.parametrize("seed", range(12))
def test_the_mass_has_the_given_moments_and_the_diagrams_close(seed):
    random = np.random.default_rng(seed)
    offset, spread = random.uniform(-1, 1), random.uniform(0.2, 4)
    inertia = MASS * (spread + RADIUS**2 / 4)
    values = {"cg_offset": offset, "inertia_transverse": inertia, "tilt": random.uniform(0.5, 1.3)}
    values |= {"initial_angular_velocity": random.normal(size=3), "friction_coefficient": 0.4}
    canister = drop(0.01, **THROWN | values)
    x, masses = canister["stations"] - LENGTH / 2 - offset, np.diff(canister["mass_to_station"])
    middles = (x[1:] + x[:-1]) / 2
    assert masses.min() >= 0
    assert masses.sum() == pytest.approx(MASS)
    assert masses @ middles == pytest.approx(0, abs=1e-8 * MASS)
    assert masses @ (middles**2 + np.diff(x) ** 2 / 12) == pytest.approx(MASS * spread)
    for name in ("axial_envelope", "shear_envelope", "bending_envelope"):
        assert canister[name][-1] < 1e-8 * canister[name].max()


def test_a_rim_contact_bends_the_end_by_its_axial_force():
    canister = drop(0.01, **THROWN, tilt="60deg")
    assert canister["bending_envelope"][0] == pytest.approx(RADIUS * canister["axial_envelope"][0])
    sine = math.sin(math.radians(60))
    assert canister["axial_envelope"][0] == pytest.approx(sine * canister["peak_force"], rel=0.01)


@pytest.mark.parametrize("seed", range(4))
def test_peaks_cover_every_instant_at_any_communication_step(seed):
    random = np.random.default_rng(seed)
    values = {"tilt": random.uniform(0, 1.5), "restitution": 0.5, "drop_height": 0.5}
    values |= {"initial_angular_velocity": random.normal(size=3), "contact_stiffness": 1e8}
    canister, seen = drop(0, **values), []
    for _ in range(1500):
        canister.step(1e-3)
        seen.append([canister[name] for name in HELD])
    peaks, whole = np.array([canister[name] for name in HELD.values()]), drop(1.5, **values)
    assert np.all(np.max(seen, axis=0) <= peaks * (1 + 1e-12))
    assert peaks == pytest.approx([whole[name] for name in HELD.values()], rel=5e-3)


@pytest.mark.parametrize("seed", range(6))
def test_envelopes_lose_nothing_by_the_steps_that_they_pass_over(seed):
    random = np.random.default_rng(seed)
    values = THROWN | {"tilt": random.uniform(0.2, 1.3), "friction_coefficient": seed / 6}
    whole, sampled = drop(0.02, **values), drop(0, **values)
    for _ in range(2000):  # each communication point is held
        sampled.step(1e-5)
    for name in ("acceleration", "axial", "shear", "bending"):
        expected = sampled[f"{name}_envelope"]
        assert whole[f"{name}_envelope"] == pytest.approx(expected, abs=2e-4 * expected.max())


def test_contents_load_the_side_evenly():
    values = {"contents_mass": 10e3, "contents_length": LENGTH / 2, "contents_gap": 0.0}
    canister = drop(0.004, **THROWN, tilt=0, **values)
    ground = 2 * canister["shear_force"]
    own = MASS * canister["nose_acceleration"]
    expected = ground * LENGTH / 4 - own * LENGTH / 8 - (ground - own) * LENGTH / 16
    assert ground > 1.1 * own
    assert canister["bending_moment"] == pytest.approx(expected, rel=1e-6)


def test_limiters_carry_a_side_drop_at_their_footprints():
    limiter = {"radius": 1, "limiter_stress": 10e6, "limiter_length": 0.6}
    values = {f"{end}_{name}": value for end in ("nose", "tail") for name, value in limiter.items()}
    canister = drop(1.45, tilt=0, friction_coefficient=0, **values)
    moment = canister["peak_force"] * (LENGTH / 8 - 0.3 / 2)
    assert canister["peak_bending_moment"] == pytest.approx(moment, rel=5e-3)
