"""The reduced beam against the full one and Exudyn's ANCF model, all at a step of 1e-4 s."""

import os
import subprocess
import sys

from common import EXAMPLES, best, seconds

sys.path.insert(0, str(EXAMPLES))
from beam_evaluation import simulate, simulate_ancf


def step_seconds(**structure):
    """The master's work and the reading of the inputs are included."""
    return best(lambda: simulate(record=["tip_deflection"], **structure).summary.wall_time) / 1e4


def measure():
    reduced, full = step_seconds(), step_seconds(basis="full")
    ancf = best(lambda: simulate_ancf(with_energy=False)[2], 2) / 1e4
    yield "Reduced, 20 modes, per step", f"{reduced * 1e6:.2f} µs"
    yield "Our full model", f"{full * 1e6:.1f} µs, {full / reduced:.1f} times as long"
    yield "Exudyn's ANCF model", f"{ancf * 1e6:.0f} µs, {ancf / reduced:.0f} times as long"
    yield "Reduced, from 500 elements", f"{step_seconds(elements=500) * 1e6:.2f} µs"
    command = [sys.executable, "-m", "mbdcore", "build", "sliding_beam", "--set", "elements=500"]
    cold = os.environ | {"MBD_CACHE_DIR": "empty"}
    took = seconds(lambda: subprocess.run(command, env=cold, check=True, capture_output=True))
    yield "Building that FMU with an empty cache", f"{took:.0f} s"
