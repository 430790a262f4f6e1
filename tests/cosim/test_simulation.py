"""Systems that are built in Python, and simulations that a program steps."""

import gc
import json
import math
from pathlib import Path

import pytest

import mbdcore
from mbdcore import MbdError
from support import read_csv
from support.peers import speed_controller, write_bench
from support.slaves import clutch_system, controlled_rod, slave
from support.toys import gain, integrator, quarter_truck, system

FREE = {"friction_scale": 0, "inertia": "2 kg*m^2"}


def test_set_step_advance_and_read():
    with mbdcore.open("friction_joint", FREE, step="1 ms") as simulation:
        simulation.set({"drive_torque": "0.03 kN*m"})
        assert (simulation["drive_torque"], simulation["w_r"], simulation["inertia"]) == (30, 0, 2)
        simulation.step()
        assert (simulation.time, simulation["w_r"]) == (1e-3, pytest.approx(0.015))
        simulation.advance(0.0995)
        simulation.step()
        assert simulation.time == 0.101
        simulation.advance("20 s")  # past the model's own default
        assert simulation["w_r"] == pytest.approx(15 * 20.101)
        assert simulation["stuck"] is False
    with pytest.raises(MbdError, match="closed"):
        simulation.step()


@pytest.mark.parametrize("algorithm", [None, "jacobi", "iterative"])
def test_stepping_gives_the_bits_of_a_run(algorithm):
    file = quarter_truck(step=1e-3, stop=0.4)
    result = mbdcore.run(file, algorithm=algorithm)
    with mbdcore.open(file, algorithm=algorithm) as simulation:
        for time, z in zip(result["time"][1:], result["chassis.z"][1:], strict=True):
            simulation.step()
            assert (simulation.time, simulation["chassis.z"]) == (time, z)
        with pytest.raises(MbdError, match="past the stop time"):
            simulation.step()


def test_a_saved_state_can_be_restored_again_and_again():
    law = slave("ecu", "s.x += h * (1 - s.u); s.y = 30 * s.x + 5 * (1 - s.u)")
    with mbdcore.open(controlled_rod(law, {"step": 0.01})) as simulation:
        simulation.advance(0.105)  # in the middle of the controller's step
        saved, then = simulation.save(), simulation["ecu.y"]
        simulation.advance(0.3)
        speed = simulation["plant.w_r"]
        for _ in range(2):
            simulation.set({"plant.friction_scale": 1})
            simulation.advance(0.1)
            simulation.restore(saved)
            assert (simulation.time, simulation["ecu.y"]) == (0.105, then)
            simulation.advance(0.3)
            assert simulation["plant.w_r"] == speed


@pytest.mark.parametrize("fmi", [2, 3])
def test_saving_and_reading_make_no_forbidden_call(fmi):
    with mbdcore.open(integrator(fmi), step=0.1) as simulation:
        states = []
        for u in (1, 2, 3):
            simulation["u"] = u
            assert simulation["sum"] == pytest.approx(0.05 * u * (u - 1))
            states.append(simulation.save())
            simulation.step()
        simulation.restore(states[1])
        simulation.step()
        assert (simulation.time, simulation["x"]) == (0.2, pytest.approx(0.3))


def test_a_faulty_coupling_is_put_right_under_a_program_too():
    with mbdcore.open(clutch_system()) as simulation:
        simulation.set({"engine.drive_torque": 50})
        simulation.advance(0.01)
        early = simulation.save()
        for _ in range(2):
            simulation.advance(0.5)
            assert simulation["engine.mean_torque"] == pytest.approx(10, rel=1e-3)
            assert simulation["box.w_r"] == pytest.approx((200 + 0.51 * 50) / 2.5, rel=1e-4)
            simulation.restore(early)


def test_bad_requests_are_named_and_change_nothing():
    file = system({"g": gain(), "i": integrator(canGetAndSetFMUstate=False)}, ["g.y -> i.u"])
    with mbdcore.open(file) as simulation:
        for values, message in (
            ({"g.u": 5, "g.k": 2}, "g.k"),
            ({"i.u": 1}, "connected to g.y"),
            ({"g.v": 1}, "Unknown variable"),
        ):
            with pytest.raises(MbdError, match=message):
                simulation.set(values)
        for duration in (-1, math.nan):
            with pytest.raises(MbdError, match="duration"):
                simulation.advance(duration)
        with pytest.raises(MbdError, match="i cannot save"):
            simulation.save()
        simulation.step()
        assert simulation["g.y"] == 0
    with pytest.raises(MbdError, match="Did you mean 'step'"):
        mbdcore.open(file, stepp=1)


def test_a_system_can_be_built_in_python():
    parts = [
        mbdcore.component("rod", "friction_joint", FREE),
        mbdcore.component("ecu", slave("ecu", "s.y = s.k"), {"k": 4}, step="10 ms"),
    ]
    assert [part.kind for part in parts] == ["native", "python"]
    rig = mbdcore.System("rig", parts, [mbdcore.Connection("ecu.y", "rod.drive_torque", gain=2)])
    assert mbdcore.run(rig, {"ecu.k": 5}, stop=1.01).final["rod.w_r"] == pytest.approx(5)
    with mbdcore.Simulation(rig) as simulation:
        simulation.advance(0.51)
        assert simulation["rod.w_r"] == pytest.approx(2)
    with pytest.raises(MbdError, match="2 components that are named 'rod'"):
        mbdcore.System("twins", parts[:1] * 2)


def test_the_files_of_a_stepped_simulation_hold_each_row_once():
    with mbdcore.open(clutch_system(), output="rows.csv", summary="summary.json") as simulation:
        simulation.advance(0.5)
        with pytest.raises(MbdError, match="cannot go back"):
            simulation.restore(simulation.save())
    assert read_csv("rows.csv")["time"].tolist() == [k / 1000 for k in range(501)]
    assert json.loads(Path("summary.json").read_text())["algorithm"] == "iterative"


@pytest.mark.parametrize("closed", [True, False])
def test_the_rows_of_quick_steps_reach_the_file(closed):
    simulation = mbdcore.open("rotational_friction", step=1e-3, output="rows.csv")
    for k in range(300):
        simulation["w_r"] = k
        simulation.step()
    if closed:
        simulation.close()
    else:
        del simulation
        gc.collect()
    assert read_csv("rows.csv")["time"].tolist() == [k / 1000 for k in range(301)]


def test_a_stepped_bench_is_captured_and_replayed():
    with speed_controller() as (port, _):
        bench = write_bench(port, 'mode = "lockstep"\ntimeout = 600\nconnect_timeout = 600')
        with mbdcore.open(bench, capture="capture.csv") as simulation:
            simulation.advance(0.05)
            speed = simulation["rod.w_r"]
    with mbdcore.open(bench, replay="capture.csv") as simulation:
        simulation.advance(0.05)
        assert simulation["rod.w_r"] == speed > 0
