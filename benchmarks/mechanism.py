"""Chains of revolute links against Pinocchio's `aba` and MuJoCo's Runge-Kutta step."""

import sys
import timeit
from functools import cache
from pathlib import Path

import mujoco
import numpy as np
import pinocchio
from common import HERE, c_loop_seconds, seconds

import mbdcore
from mbdcore.cosim.backends.fmpy_api import fmpy
from mbdcore.mechanics.multibody.dynamics import forward_dynamics, update_configuration
from mbdcore.model import configure, kernel, load_model

sys.path.insert(0, str(HERE.parent / "tests"))
from support.native import CompiledInstance, compiled

CALLS, ROUNDS = 200, 50
STEP, STEPS = 1e-4, 1000


def chain(count):
    """Links of 0.1 m and 1 kg, hanging from hinges whose axes alternate."""
    text = '<robot name="chain"><link name="l0"/>'
    for i in range(1, count + 1):
        text += f"""<link name="l{i}"><inertial><origin xyz="0 0 -0.05"/><mass value="1"/>
            <inertia ixx="0.002" iyy="0.002" izz="0.001" ixy="0" ixz="0" iyz="0"/></inertial></link>
            <joint name="j{i}" type="revolute"><origin xyz="0 0 -0.1"/><parent link="l{i - 1}"/>
            <child link="l{i}"/><axis xyz="{i % 2} {1 - i % 2} 0"/>
            <limit effort="1" velocity="1"/></joint>"""
    Path("chain.urdf").write_text(text + "</robot>")
    return 0.5 / count * np.sin(np.linspace(1, 3, count))


@kernel
def evaluate(m, repeats):
    """From coordinates, speeds and efforts to accelerations, as each stage of a step does."""
    for _ in range(int(repeats)):
        update_configuration(m.model, m.data, False)
        forward_dynamics(m.model, m.data)


@cache
def native_evaluate(dtype):
    """Compiled as an FMU's kernels are."""
    return compiled({"step": evaluate}, dtype)


def our_dynamics(values):
    """A function that times some evaluations, and their accelerations."""
    source = {"source": Path("chain.urdf").read_text()}
    instance = CompiledInstance(configure(load_model("mechanism"), source | values))
    instance.start()
    run, record = native_evaluate(instance.variant.layout.kernel_dtype).step, instance.record
    record["data.rates"] = 0
    run(record.ctypes.data, 1)
    accelerations = record["data.rates"][0, -len(values) :]
    return lambda: seconds(lambda: run(record.ctypes.data, CALLS)) / CALLS, accelerations


def aba(angles):
    """The same for Pinocchio."""
    model = pinocchio.buildModelFromUrdf("chain.urdf")
    arguments = model, model.createData(), angles, 0 * angles, 0 * angles
    timer = timeit.Timer(lambda: pinocchio.aba(*arguments))
    return lambda: timer.timeit(CALLS) / CALLS, pinocchio.aba(*arguments)


def in_turn(*timers):
    """The least time of each."""
    return np.min([[timer() for timer in timers] for _ in range(ROUNDS)], axis=0)


def our_step(values):
    file = mbdcore.build("chain.urdf", values, fmi=3)[0]
    folder = fmpy.extract(file, Path(f"chain{len(values)}").resolve())
    description = fmpy.read_model_description(folder, validate=False)
    references = {v.name: v.valueReference for v in description.modelVariables}
    times = []
    for _ in range(3):
        fmu = fmpy.instantiate_fmu(folder, description, "CoSimulation")
        fmu.enterInitializationMode()
        fmu.exitInitializationMode()
        # Nothing is read, as nothing is from MuJoCo, and the input that is set does no work.
        ports = references["j1.effort"], references["time"]
        times.append(c_loop_seconds([fmu], 3, ports, STEPS, STEP, first=0.0)[0] / STEPS)
    return min(times), fmu.getFloat64([references["j1.position"]])[0]


def mujoco_step(angles):
    model = mujoco.MjModel.from_xml_path("chain.urdf")
    model.opt.timestep, model.opt.integrator = STEP, mujoco.mjtIntegrator.mjINT_RK4
    model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_CONSTRAINT
    times = []
    for _ in range(3):
        data = mujoco.MjData(model)
        data.qpos = angles
        times.append(seconds(lambda data=data: mujoco.mj_step(model, data, STEPS)) / STEPS)
    return min(times), data.qpos[0]


def measure():
    one_link = aba(chain(1))[0]
    for count in (10, 100, 1000):
        angles = chain(count)
        values = {f"j{i + 1}.initial_position": angle for i, angle in enumerate(angles)}
        ours, accelerations = our_dynamics(values)
        if count > 100:  # Pinocchio's workspace grows with the cube of the size
            step = our_step(values)[0]
            yield (
                f"Forward dynamics and a step, {count} links",
                f"{in_turn(ours)[0] * 1e6:.0f} and {step * 1e6:.0f} µs",
            )
            continue
        theirs, expected = aba(angles)
        assert np.abs(accelerations - expected).max() < 1e-9 * np.abs(expected).max()
        # All of Pinocchio's time for one link counts as its call from Python.
        ours, theirs, call = in_turn(ours, theirs, one_link)
        yield (
            f"Forward dynamics, {count} links",
            f"{ours * 1e6:.2f} µs; `aba` {theirs * 1e6:.2f} µs, and less its call from Python, "
            f"{call * 1e6:.2f} µs, {(theirs - call) / ours:.2f} times as long",
        )
        (ours, angle), (theirs, their_angle) = our_step(values), mujoco_step(angles)
        assert np.isclose(angle, their_angle, atol=1e-6)
        yield (
            f"A step of {STEP} s, {count} links",
            f"{ours * 1e6:.1f} µs; MuJoCo's RK4 {theirs * 1e6:.1f} µs",
        )
