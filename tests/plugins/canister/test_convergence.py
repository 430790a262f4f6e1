"""The peaks of a cask with limiters and contents do not depend on the steps, or on rounding."""

import math
import tomllib
from pathlib import Path

import numpy as np
import pytest

from support.canisters import G, drop

CASK = tomllib.loads((Path(__file__).parents[3] / "examples/transport_cask.toml").read_text())[
    "set"
]
PEAKS = (
    *("peak_force", "peak_acceleration", "nose_peak_acceleration", "tail_peak_acceleration"),
    *("peak_angular_acceleration", "contents_peak_force", "contents_peak_acceleration"),
    *("peak_axial_force", "peak_shear_force", "peak_bending_moment"),
)


def peaks(canister):
    return {name: canister[name] for name in PEAKS}


def struck(tilt, height, **values):
    """The cask as it meets the ground."""
    start = {"tilt": math.radians(tilt), "drop_height": 0}
    return CASK | start | {"initial_speed": math.sqrt(2 * G * height)} | values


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
