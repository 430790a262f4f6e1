"""Input files, as spreadsheets and loggers save them."""

from pathlib import Path

import numpy as np
import pytest

import mbdcore
from mbdcore import MbdError
from mbdcore.cosim.inputs import read_inputs
from mbdcore.targets.loader import Loader
from support import ROOT
from support.toys import inp, integrator, out, par, toy


def seen(text):
    variables = {"speed": inp(unit="m/s"), "flag": inp(False, type="Boolean")}
    variables |= {"y": out(depends=["speed"]), "count": out()}
    file = toy("plant", variables, "count += flag;", "y = speed;", canInterpolateInputs=True)
    Path("in.csv").write_bytes(text.encode())
    result = mbdcore.run(file, input="in.csv", stop=1, step=0.25)
    return result["y"].tolist(), result["count"].tolist()


@pytest.mark.parametrize(
    "text",
    [
        "time,speed,flag\n0,0,0\n0.5,1.5,1\n1,1.5,1\n",
        "\ufefftime;speed;flag\r\n0;0;0\r\n0,5;1,5;1\r\n1;1,5;1\r\n",
        "Test run 7\n\nTime\tSpeed\tFLAG\n0\t0\tFALSE\n\n0.5\t1.5\tTRUE\n1\t1.5\ttrue\n\t\t\n",
        "time,speed,flag\nms,cm/s,-\n0,0,0\n500,150,1\n1000,150,1",
        'sep=,\n"Time [s]","speed (cm/s)","flag",\n"0","0","0",\n"0,5","150","1",\n"1","150","1",',
        "# logger 3\nflag t speed\n0  0   0\n1  0.5 1.5\n1  1   1.5\n",
        "time,speed,flag,Remarks\n0,0,0,start\n#note\n0.5,1.5,1,\n1,1.5,1,checked\n",
        "time,speed,flag\r0,0,0\r0.5,1.5,1\r0.7,,1\r1,1.5,\r",
    ],
)
def test_a_file_as_people_save_it_gives_the_clean_result(text):
    assert seen(text) == ([0, 0.75, 1.5, 1.5, 1.5], [0, 0, 0, 1, 2])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("time,sped\n0,1\n", "Unknown input 'sped' in in.csv. Did you mean 'speed'"),
        ("time,speed\n0,1\n1,nan\n", "line 3, must be finite"),
        ("time,speed\n1,1\n0,1\n", "line 3: the time goes backwards"),
        ("time,speed [kg]\n0,1\n", "kg cannot be converted to m/s"),
        ("time,speed\n0,1,5\n", "more values than columns"),
        ('time,speed\n0,"1,500"\n', "decimal mark or a thousands separator"),
        ("time,speed,speed\n0,1,2\n", "two columns"),
        ("0,1\n1,2\n", "needs a header"),
        ("time,speed\n", "no rows"),
        ("time,speed\n0,1\n#DIV/0!,2\n", "line 3, must be a number"),
        ("time,speed\nn/a,2\n1,2\n", "line 2, must be a number"),
        ("time,speed\n,1\n1,2\n", "line 2: the time is missing"),
        ("time,speed,gear\n0,1,3\n", "Unknown input 'gear'"),
        (" \n", "in.csv is empty"),
        ("time,speed,Schalter\n0,1,on\n", "Unknown input 'Schalter'.*--set: flag"),
        ("time,y,flag,sped\n0,1,1,1\n", "Unknown input 'sped'"),
        ("time,y\n0,1\n", "no column for an input"),
        ("timestamps,speed\n1700000000,1\n", "starts at 1700000000 s, after the run stops"),
    ],
)
def test_a_bad_file_names_the_cause(text, message):
    with pytest.raises(MbdError, match=message):
        seen(text)


def test_ramps_and_jumps_are_integrated_exactly_between_communication_points():
    Path("in.csv").write_text("time,u\n0,0\n0.33,0.33\n0.33,-1\n1,-1\n")
    result = mbdcore.run(integrator(canInterpolateInputs=True), input="in.csv", step=0.25)
    assert result.final["x"] == pytest.approx(0.33**2 / 2 - 0.67)
    assert result["time"].tolist() == [0, 0.25, 0.5, 0.75, 1]


# Off the grid, a step passes over a corner that is within 0.2% of its chord.
@pytest.mark.parametrize(("step", "error"), [(1 / 120, 0), (1 / 60, 0), (0.05, 0), (0.013, 1e-4)])
def test_many_ramps_and_jumps_are_integrated(step, error):
    random = np.random.default_rng(2)
    times = np.sort(np.r_[0, random.integers(1, 60, 50) / 60, 1])  # a repeated one is a jump
    times = times[np.r_[True, True, times[2:] != times[:-2]]]
    values = random.normal(size=len(times))
    np.savetxt("in.csv", np.c_[times, values], delimiter=",", header="time,u")
    result = mbdcore.run(integrator(canInterpolateInputs=True), input="in.csv", step=step, stop=1)
    assert result.final["x"] == pytest.approx(np.trapezoid(values, times), abs=error + 1e-9)


def gearbox():
    variables = {"force": inp(), "teeth": inp(0, type="Integer"), "k": par(1.0), "y": out()}
    return toy("gearbox", variables | {"gear": inp(1, type="Enumeration")})


def bound(text, values=None):
    Path("in.csv").write_text(text)
    system = Loader().system(gearbox(), values or {}, input="in.csv")
    return {str(series.port): series.values.tolist() for series in read_inputs(system)}


def test_a_column_is_left_out_only_if_no_input_could_have_been_meant():
    text = "time,force [N],teeth,Gang\n0,5,12.0,drive\n"
    with pytest.raises(MbdError, match="Unknown input 'Gang'"):
        bound(text)
    assert bound(text, {"gear": "park"}) == {"force": [5], "teeth": [12]}
    assert bound("time,force,y,k,logged\n0,5,1,1,7\n") == {"force": [5]}


def test_a_measured_output_does_not_excuse_an_unknown_column():
    Path("in.csv").write_text("time,w_c,w_r,Moment\n0,1,1,5\n")
    with pytest.raises(MbdError, match="Unknown input 'Moment'.*--set: drive_torque"):
        read_inputs(Loader().system("friction_joint", {}, input="in.csv"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("time,force [kN]\n0,1\n", "no unit declared, so kN"),
        ("time,teeth [%]\n0,1\n", "cannot be in %"),
        ("time;teeth\n0;1.000\n", "ambiguous"),
        ("time,force,k\n0,1,2\n", "'k' is a parameter"),
    ],
)
def test_no_scale_or_column_is_dropped(text, message):
    with pytest.raises(MbdError, match=message):
        bound(text)


@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".mf4"])
def test_a_result_serves_as_the_input_of_another_run(suffix):
    if suffix == ".mf4":
        pytest.importorskip("asammdf")
    seen("time,speed,flag\n0,0,0\n0.5,1.5,1\n1,1.5,1\n")
    output, record = f"first{suffix}", ["y", "speed", "flag", "count"]
    first = mbdcore.run("plant.fmu", input="in.csv", record=record, output=output, step=0.25)
    speed, flag = read_inputs(Loader().system("plant.fmu", {}, input=output))
    assert speed.times.tolist() == flag.times.tolist() == [0, 0.25, 0.5, 0.75, 1]
    assert speed.values.tolist() == [0, 0.75, 1.5, 1.5, 1.5]
    assert flag.values.tolist() == first["flag"].tolist()


@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".mf4"])
def test_a_first_versions_result_of_one_model_drives_another(suffix):
    if suffix == ".mf4":
        pytest.importorskip("asammdf")
    stored = ROOT / "tests/data/v1/input_result.csv"
    (series,) = read_inputs(
        Loader().system("rotational_friction", {}, input=stored.with_suffix(suffix))
    )
    expected = np.genfromtxt(stored, delimiter=",", names=True)
    assert (str(series.port), series.times.tolist()) == ("w_r", [0, 0.25, 0.5, 0.75, 1])
    assert series.values.tolist() == expected["w_r"].tolist()
