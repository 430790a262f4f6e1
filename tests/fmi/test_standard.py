"""The FMUs against the standards, and against what real importers do."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from fmpy.fmi1 import FMICallException

import mbdcore
from mbdcore.cosim.backends.description import read_folder
from mbdcore.cosim.backends.fmpy_api import validation
from support import ROOT, needs
from support.hosts import SCENARIOS, assert_same_motion, built
from support.importer import Imported
from support.toys import system

pytestmark = pytest.mark.parametrize("fmi", [2, 3])
each_model = pytest.mark.parametrize("model", SCENARIOS)


def test_every_shipped_fmu_passes_two_independent_checkers(fmi):
    fmutool = shutil.which("fmutool", path=Path(sys.executable).parent) or needs("fmutool")
    files = mbdcore.build(ROOT / "fmus", fmi=fmi, output=".")
    assert len(files) >= 8
    for file in files:
        assert validation.validate_fmu(str(file)) == []
        done = subprocess.run([fmutool, "-input", file, "-check"], capture_output=True, text=True)
        said = done.stdout + done.stderr
        assert (done.returncode, "ERROR" in said) == (0, False), said
        assert f"compliant with FMI-{fmi}.0" in said


def real_inputs(fmu):
    variables = fmu.variables.items()
    return [n for n, v in variables if v.causality == "input" and v.variability == "continuous"]


@each_model
def test_the_declared_feedthrough_is_the_real_one(model, fmi):
    fmu = Imported(built(model, fmi)).start().step(SCENARIOS[model][1], 3)
    outputs = [n for n, v in fmu.variables.items() if v.causality == "output"]
    variables = read_folder(built(model, fmi).folder, model).variables
    declared = {(name, source) for name in outputs for source in variables[name].feedthrough}
    seen = set()
    for source in real_inputs(fmu):
        before = {name: fmu[name] for name in outputs}
        fmu[source] = np.add(fmu[source], 0.01)
        seen |= {(name, source) for name in outputs if fmu[name] != before[name]}
    assert seen <= declared
    assert seen == declared or model == "mechanism"  # whose zeros depend on its pose


def test_fmi_3_lists_the_tunable_parameters_that_change_an_output_at_once(fmi):
    law = Imported(built("rotational_friction", fmi)).start()
    torque = next(o for o in law.description.outputs if o.variable.name == "torque")
    listed = {v.name for v in torque.dependencies if v.causality == "parameter"}
    before = law["torque"]
    law["coulomb_torque"] = 1.0
    assert law["torque"] != before
    assert "coulomb_torque" in listed if fmi == 3 else not listed


@each_model
def test_any_legal_order_of_sets_and_gets_gives_the_same_start(model, fmi):
    random, starts = np.random.default_rng(1), []
    for _ in range(4):
        fmu = Imported(built(model, fmi))
        values = {name: np.add(fmu[name], 0.01) for name in real_inputs(fmu)}
        values.pop("case_torque", None)  # refused while w_c prescribes the case
        values |= {
            name: np.multiply(fmu[name], 1.01)
            for name, v in fmu.variables.items()
            if v.causality == "parameter" and v.type in ("Real", "Float64") and not v.max
            if np.any(np.not_equal(fmu[name], -1))  # which stands for another parameter's value
        }
        names = random.permutation(list(values))
        early = random.integers(len(names))
        for name in names[:early]:
            fmu[name] = values[name]
        fmu.enter()
        for name in names[early:]:
            fmu.outputs()
            fmu[name] = values[name]
        fmu.api.exitInitializationMode()
        starts.append([fmu.outputs().tolist(), fmu.step(0.01).outputs().tolist()])
    assert starts[1:] == starts[:-1]


@each_model
def test_odd_steps_work(model, fmi):
    """Rounded times, jitter, zero lengths and a get straight after a set."""
    even = Imported(built(model, fmi)).start().step(1 / 60, 12)
    odd, random = Imported(built(model, fmi)).start(), np.random.default_rng(0)
    name = real_inputs(odd)[0]
    for h in np.diff([0, *np.sort(random.uniform(0, 0.2, 15)), 0.2]):
        odd.api.doStep(float(np.float32(odd.time)), h)
        odd.time += h
        odd[name] = odd[name]
        odd.outputs()
        odd.step(0.0)
    assert odd[SCENARIOS[model][3]] == pytest.approx(even[SCENARIOS[model][3]], rel=1e-5)


@each_model
def test_the_start_time_does_not_matter(model, fmi):
    _, step, steps, _ = SCENARIOS[model]
    motions = [
        Imported(built(model, fmi)).start(start).step(step, steps).outputs()
        for start in (0, -1, 1e6)
    ]
    assert_same_motion(model, np.array(motions[1:]), np.array(motions[:1]))


@each_model
def test_a_restored_state_repeats_to_the_bit(model, fmi):
    _, step, steps, _ = SCENARIOS[model]
    fmu, other = (Imported(built(model, fmi)).start() for _ in range(2))
    fmu.step(0.321 if model == "canister_drop" else step).step(1e-3)
    assert model != "canister_drop" or fmu["contact_force"] > 1e6  # in mid-impact
    saved = fmu.save()
    first = fmu.step(step, steps).outputs().tobytes()
    fmu.restore(saved)
    assert fmu.step(step, steps).outputs().tobytes() == first
    other.restore((saved[0], other.api.deserializeFMUState(fmu.api.serializeFMUState(saved[1]))))
    assert other.step(step, steps).outputs().tobytes() == first
    fmu.api.reset()
    assert (fmu.start().outputs() == Imported(built(model, fmi)).start().outputs()).all()


def refusal(fmu, action):
    with pytest.raises(FMICallException):
        action()
    return fmu.messages[-1]


def test_a_foreign_or_damaged_state_is_refused(fmi):
    joint, law = (
        Imported(built(m, fmi)).start() for m in ("friction_joint", "rotational_friction")
    )
    data = joint.api.serializeFMUState(joint.save()[1])
    assert "not made by this" in refusal(law, lambda: law.api.deserializeFMUState(data))
    assert "not made by this" in refusal(law, lambda: law.restore(joint.save()))
    for broken in (data[:-1], data[:100] + bytes([data[100] ^ 1]) + data[101:]):
        assert "damaged" in refusal(joint, lambda d=broken: joint.api.deserializeFMUState(d))


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda f: f.step(0.1), "DoStep is not allowed before initialization"),
        (lambda f: f.start().enter(), "is not allowed in step mode"),
        (lambda f: f.__setitem__("inertia", -2), "inertia must be above 0, not -2."),
        (lambda f: f.start().__setitem__("w_c", np.nan), "w_c must be finite, not NaN."),
        (lambda f: f.start().__setitem__("inertia", 2), "inertia cannot be set after init"),
        (lambda f: f.start().__setitem__("angle", 2), "angle is calculated"),
        (lambda f: f.start().step(-1), "step size must be finite and not negative, not -1"),
        (lambda f: f.start().api.doStep(5, 0.1), "starts at t = 5, but the model is at t = 0"),
        (
            lambda f: (f.start().__setitem__("coulomb_torque", 30), f.step(0.1)),
            "breakaway_torque (25 N*m) must be at least coulomb_torque (30 N*m)",
        ),
    ],
)
def test_every_failure_is_logged_with_the_variable_and_value(action, message, fmi):
    fmu = Imported(built("friction_joint", fmi))
    assert message in refusal(fmu, lambda: action(fmu))
    assert "after an error" in refusal(fmu, lambda: fmu.step(0.1))
    fmu.api.reset()
    assert fmu.start().step(0.1)["angle"] > 0


def test_log_categories_can_be_switched(fmi):
    quiet, talking = (Imported(built("friction_joint", fmi)) for _ in range(2))
    talking.api.setDebugLogging(True, ["logEvents"])
    assert (quiet.start().messages, talking.start().messages) == ([], ["Initialized."])


def test_directional_derivatives_match_differences(fmi):
    law = Imported(built("rotational_friction", fmi)).start()
    unknowns, knowns = (
        [law.variables[name].valueReference for name in names]
        for names in (("torque", "power_loss"), ("w_r", "w_c"))
    )
    slopes = law.api.getDirectionalDerivative(unknowns, knowns, [3.0, 1.0])
    ends = []
    for change in (-1e-7, 1e-7):
        law["w_r"] = 0.03 + 2 * change
        ends.append(law.outputs())
    assert slopes == pytest.approx((ends[1] - ends[0]) / 2e-7, rel=1e-6)
    assert not built("canister_drop", fmi).description.coSimulation.providesDirectionalDerivative


def test_inputs_are_ramps_where_the_importer_gives_them(fmi):
    def ramps(time):
        joint["drive_torque"] = 6 * time

    joint = Imported(built("friction_joint", fmi), ramps)
    for name in ("stiffness", "damping", "friction_scale"):
        joint[name] = 0
    joint.start()
    if fmi == 2:
        joint.api.setRealInputDerivatives(
            [joint.variables["drive_torque"].valueReference], [1], [6]
        )
    assert joint.step(1.0, 2)["angle"] == pytest.approx(2**3)
    # The slope goes with the state into an instance that was never given one.
    other, (time, state) = Imported(built("friction_joint", fmi)), joint.save()
    other.restore((time, other.api.deserializeFMUState(joint.api.serializeFMUState(state))))
    assert other.step(1.0, 2)["angle"] == pytest.approx(4**3)


def test_terminals_connect_ports_with_the_right_signs(fmi):
    source = str(mbdcore.build("friction_joint", fmi=3)[0]) if fmi == 3 else "friction_joint"
    law = str(mbdcore.build("rotational_friction", fmi=3)[0]) if fmi == 3 else "rotational_friction"
    free = {"friction_scale": 0}
    parts = {
        "motor": {"source": source, "set": free | {"initial_speed": 4}},
        "clutch": law,
        "load": {"source": source, "set": free | {"inertia": 3}},
    }
    links = ["motor.rod -> clutch.rod", "load.rod -> clutch.case"]
    final = mbdcore.run(system(parts, links, stop=0.5, step=1e-4)).final
    assert (final["motor.w_r"], final["load.w_r"]) == pytest.approx((1, 1), rel=2e-3)
