"""The damped drop of `drop.py`, described as a general mechanism, against MuJoCo."""

import math

import numpy as np
from common import best
from drop import TILT, drop, mujoco_seconds

import mbdcore
from mbd_mechanism import Mechanism

RESTITUTION = 0.3


def cylinder():
    """A free body with the size, mass and contact law that `canister_drop` has by default."""
    middle = np.array([0, 0, 9 + 2.4 * math.sin(TILT) + 0.525 * math.cos(TILT)])
    half = 2.4 * np.array([math.cos(TILT), 0, math.sin(TILT)])
    can = Mechanism().body("can", mass=25e3, from_=middle - half, to=middle + half, radius=0.525)
    can.joint("pose", type="free", child="can")
    law = {"stiffness": 1e9, "restitution": RESTITUTION, "friction": 0.5}
    return can.contact("shell", body="can", shape="cylinder", **law)


def mechanism_drop():
    return mbdcore.run(cylinder(), stop=3, step=1e-3, output_interval=3)


def measure():
    rounds = [
        (mujoco_seconds(), best(lambda: mechanism_drop().summary.wall_time, 2)) for _ in range(5)
    ]
    theirs, ours = map(min, zip(*rounds, strict=True))
    peak = mechanism_drop().final["shell.peak_force"]
    converged = drop(restitution=RESTITUTION, step_phase=1e-3).final["peak_force"]
    assert math.isclose(peak, converged, rel_tol=1e-3)
    yield (
        f"The drop as a mechanism, restitution {RESTITUTION}, communication step 1e-3 s",
        f"{ours * 1e3:.1f} ms; MuJoCo {theirs * 1e3:.1f} ms, {theirs / ours:.1f} times as long; "
        f"peak force {abs(peak / converged - 1):.4%} from `canister_drop`'s converged one",
    )
