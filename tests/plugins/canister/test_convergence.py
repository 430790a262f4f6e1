"""The peaks of a drop do not depend on the steps, or on rounding."""

import math
import tomllib
from pathlib import Path

import numpy as np
import pytest

from support.canisters import MASS, RADIUS, STIFFNESS, G, drop

CASK = tomllib.loads((Path(__file__).parents[3] / "examples/transport_cask.toml").read_text())[
    "set"
]
PEAKS = (
    *("peak_force", "peak_acceleration", "nose_peak_acceleration", "tail_peak_acceleration"),
    *("peak_angular_acceleration", "contents_peak_force", "contents_peak_acceleration"),
    *("peak_axial_force", "peak_shear_force", "peak_bending_moment"),
)
CURVES = {
    "nose_crush_depth": [0.02, 0.2, 0.9],
    "nose_crush_force": [5e6, 8e6, 12e6],
    "tail_crush_depth": [0.02, 0.9],
    "tail_crush_force": [8e6, 8e6],
}


def peaks(canister):
    return {name: canister[name] for name in PEAKS}


def struck(tilt, height, **values):
    """The cask as it meets the ground."""
    start = {"tilt": math.radians(tilt), "drop_height": 0}
    return CASK | start | {"initial_speed": math.sqrt(2 * G * height)} | values


def assert_converged(duration, tolerance, **values):
    values = {"drop_height": 0, "initial_speed": 13.3} | values
    default, fine = drop(duration, **values), drop(duration, **values, step_phase=0.003)
    assert peaks(default) == pytest.approx(peaks(fine), rel=tolerance)


@pytest.mark.parametrize("seed", range(6))
def test_the_peaks_of_random_drops_are_converged(seed):
    random = np.random.default_rng(seed)
    tilt = random.uniform(*[(0, 5), (5, 25), (70, 90)][seed % 3])
    values = struck(tilt, random.choice([0.3, 9]), friction_coefficient=random.uniform(0.3, 1))
    fine = drop(0.4, **values, step_phase=0.003)
    assert peaks(drop(0.4, **values)) == pytest.approx(peaks(fine), rel=5e-3)


def test_rounding_does_not_bend_a_cask_while_both_ends_stick():
    first, second = (drop(0.04, **struck(tilt, 9)) for tilt in (1.1, 1.1 + 1e-9))
    assert first["bending_envelope"] == pytest.approx(second["bending_envelope"], rel=1e-4, abs=1)


def test_a_peak_just_before_the_contents_stop_slipping_is_caught():
    values = struck(87.6, 9, tail_first=True)
    default, fine = drop(0.02, **values), drop(0.02, **values, step_phase=1e-3)
    assert peaks(default) == pytest.approx(peaks(fine), rel=2e-3)


def test_a_peak_just_before_a_growing_force_stops_a_slip_is_caught():
    values = {"mass": 20e3, "cg_offset": 0.1, "restitution": 0.3, "tilt": 1.2775}
    default, fine = (
        drop(2.3, **values, step_phase=phase)["peak_angular_acceleration"] for phase in (0.02, 2e-3)
    )
    assert default == pytest.approx(fine, rel=2e-3)


def test_a_communication_point_just_after_a_step_shows_no_spike_on_a_rocking_limiter():
    values = struck(87.9, 0.3)
    sampled = drop(0, **values)
    for _ in range(3000):
        sampled.step(1e-5)
    assert peaks(sampled) == pytest.approx(peaks(drop(0.03, **values)), rel=2e-3)


@pytest.mark.parametrize("seed", range(8))
def test_a_peak_just_after_friction_reverses_between_bare_ends_is_caught(seed):
    tilt, friction = np.random.default_rng(seed).uniform((0.3, 0.4), (0.6, 1))
    values = {"tilt": math.radians(tilt), "friction_coefficient": friction}
    assert_converged(0.02, 6e-3, **values, restitution=0.3)


@pytest.mark.parametrize("seed", range(8))
def test_friction_is_followed_as_the_slip_of_a_spinning_drop_swings_round(seed):
    random = np.random.default_rng(seed)
    spin, tilt = random.normal(0, 0.3, 3), math.radians(random.uniform(75, 85))
    assert_converged(0.02, 6e-3, tilt=tilt, initial_angular_velocity=spin)


def test_friction_that_turns_at_several_contacts_is_converged():
    thrown = {"initial_angular_velocity": [0.02, 0.4, -0.15], "initial_velocity": [-0.31, 0.24, 0]}
    assert_converged(0.03, 8e-3, **struck(1.88, 9, friction_coefficient=0.91), **thrown)


@pytest.mark.parametrize("speed", [1e-3, 6e-3, 0.04])
def test_a_slow_slip_that_stops_at_once_gives_the_roll_of_the_closed_form(speed):
    """Friction 2 μ k v t stops the slip of a solid cylinder, whose mobility is 3 / m."""
    landing = {"tilt": 0, "drop_height": 0, "initial_speed": 13.3}
    to_stop = math.sqrt(MASS * speed / (3 * 0.5 * STIFFNESS * 13.3))
    roll = 2 * 0.5 * STIFFNESS * 13.3 * to_stop / (0.5 * MASS * RADIUS)
    canister = drop(2e-3, **landing, initial_velocity=[0, speed, 0])
    assert canister["peak_angular_acceleration"] == pytest.approx(roll, rel=0.015)


def test_a_reversal_where_the_crush_of_one_end_passes_the_other_is_caught():
    assert_converged(0.02, 6e-3, **CURVES, tilt=0.00116, initial_speed=10.035)


def test_a_peak_just_before_an_end_yields_again_in_its_dent_is_caught():
    assert_converged(0.7, 8e-3, **CURVES, tilt=1.24519, initial_speed=8.5986)


def test_the_stop_of_a_slip_on_a_ledge_is_caught():
    ledge = {"ledge_height": 0.98, "ledge_overhang": -0.256, "restitution": 0.56}
    assert_converged(0.32, 0.01, **ledge, tilt=1.56426, initial_speed=2.69)


@pytest.mark.parametrize("seed", range(4))
def test_a_peak_where_the_damping_of_contents_sets_in_on_the_bar_is_caught(seed):
    tilt, friction = np.random.default_rng(seed).uniform((0.5, 0.25), (1.5, 0.5))
    values = struck(tilt, 1, friction_coefficient=friction, bar_diameter=0.15, bar_length=9)
    assert_converged(0.012, 5e-3, **values)
