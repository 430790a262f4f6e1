"""A humanoid of 40 joints with damping and dry friction falls onto its stops, against MuJoCo.

Both read the same URDF and run for 3 s. The error is that of all joint angles, sampled every 10 ms,
against our run at a tolerance of 1e-12. MuJoCo's errors at falling steps show that it converges to
that run too.

MuJoCo's stops and friction are soft by default. Here they are as hard as it allows: an impedance of
0.9999, and a time constant of two steps. Its integrator and solver are the pair with the least
error times cost at 1 ms. A stop's damping ratio trades rebound against sinking in, so the best of
several is taken at each step. The step falls until MuJoCo is as accurate as we are, or is 10 µs. If
it is less accurate even then, the ratio of the times is a lower bound on that at equal accuracy.

MuJoCo's run at 1 ms is also matched the other way round: our communication step is the interval of
the samples, and we take the loosest tolerance at which neither of our errors is above MuJoCo's.

Our time includes the master and the recording. MuJoCo's is that of `mj_step` alone.
"""

import itertools
import re
import sys
from functools import partial
from pathlib import Path
from typing import NamedTuple

import mujoco
import numpy as np
from common import HERE, seconds

import mbdcore

sys.path.insert(0, str(HERE.parent / "tests"))
from support.robots import humanoid

URDF, STOP, INTERVAL = humanoid(), 3, 0.01
JOINTS = re.findall(r'<joint name="(\w+)"', URDF)
INTEGRATORS = "EULER", "IMPLICITFAST", "IMPLICIT", "DISCRETE"  # RK4 is unstable at such damping
SOLVERS = "NEWTON", "CG", "PGS"
DAMPING_RATIOS = {1e-3: (1, 2, 5), 1e-4: (2, 5, 20), 1e-5: (5, 20)}
"""By step. Those that are left out are worse."""
COARSE_TOLERANCES = 1e-2, 1e-3, 1e-4, 1e-5


class Run(NamedTuple):
    error: float
    worst: float
    took: float

    def __str__(self):
        pace = self.took / STOP * 1e3
        return f"{pace:.0f} ms per second; {self.error:.1e} rad off (RMS), at most {self.worst:.1e}"


def judged(angles, took, reference):
    errors = np.nan_to_num(angles - reference, nan=np.inf)
    return Run(np.sqrt(np.mean(errors**2)), np.abs(errors).max(), took)


def ours(step, **values):
    names = [f"{joint}.position" for joint in JOINTS]
    grid = {"stop": STOP, "step": step, "output_interval": INTERVAL}
    result = mbdcore.run("humanoid.urdf", values, record=names, **grid)
    return np.transpose([result[name][1:] for name in names]), result.summary.wall_time


def theirs(step=None, integrator=None, solver=None, damping_ratio=1):
    """With its defaults, if no step is given."""
    model = mujoco.MjModel.from_xml_path("humanoid.urdf")
    if step:
        model.opt.timestep = step
        model.opt.integrator = getattr(mujoco.mjtIntegrator, f"mjINT_{integrator}")
        model.opt.solver = getattr(mujoco.mjtSolver, f"mjSOL_{solver}")
        model.jnt_solref[:], model.dof_solref[:] = (2 * step, damping_ratio), (2 * step, 1)
        model.jnt_solimp[:, :2] = model.dof_solimp[:, :2] = 0.9999
    data, steps = mujoco.MjData(model), round(INTERVAL / model.opt.timestep)
    places, angles, took = [model.joint(joint).qposadr[0] for joint in JOINTS], [], 0.0
    for _ in range(round(STOP / INTERVAL)):
        took += seconds(lambda: mujoco.mj_step(model, data, steps))
        angles.append(data.qpos[places])
    return np.array(angles), took


def measure():
    Path("humanoid.urdf").write_text(URDF)
    reference = ours(1e-3, tolerance=1e-12)[0]

    def fastest(simulate, repeats=3):
        return min((judged(*simulate(), reference) for _ in range(repeats)), key=lambda r: r.took)

    def cost(pair):
        run = judged(*theirs(1e-3, *pair), reference)
        return run.error * run.took

    def matched(peer):
        for tolerance in COARSE_TOLERANCES:
            run = fastest(partial(ours, INTERVAL, tolerance=tolerance))
            if run.error <= peer.error and run.worst <= peer.worst:
                yield f"Ours at a step of 10 ms, with a tolerance of {tolerance:g}", run
                yield "Ours at that coarse accuracy", f"{peer.took / run.took:.1f} times as fast"
                return

    default = fastest(lambda: ours(1e-3))
    yield "Ours with the defaults, at a step of 1 ms", default
    yield f"MuJoCo {mujoco.__version__} with its defaults", fastest(theirs)
    known = [name for name in INTEGRATORS if hasattr(mujoco.mjtIntegrator, f"mjINT_{name}")]
    pair = min(itertools.product(known, SOLVERS), key=cost)
    for step, ratios in DAMPING_RATIOS.items():
        runs = [judged(*theirs(step, *pair, ratio), reference) for ratio in ratios]
        run = min(runs)._replace(took=min(run.took for run in runs))
        yield f"MuJoCo with hard stops and friction: {', '.join(pair).lower()}, {step:g} s", run
        if step == max(DAMPING_RATIOS):
            yield from matched(run)
        if run.error <= default.error:
            break
    bound = "over " * int(run.error > default.error)
    yield "Our defaults at equal accuracy", f"{bound}{run.took / default.took:.1f} times as fast"
