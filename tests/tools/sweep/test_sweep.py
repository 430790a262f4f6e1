import csv
import json
import math
import os
import pickle
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import lxml.html
import numpy as np
import psutil
import pyarrow.parquet
import pytest

import mbdcore
from mbdcore import MbdError
from mbdcore.host.platforms import this_platform
from mbdcore.targets.loader import load_system
from mbdcore.tools.sweep import runner, sweeping
from mbdcore.tools.sweep.jobs import make_job
from support import MBD, ROOT, mbd, write, write_csv
from support.faults import HANG, SEGFAULT, faulty, is_alive, wait_until
from support.toys import out, par, system, toy


def rows_of(path):
    return list(csv.DictReader(Path(path).read_text().splitlines()))


def test_a_grid_gives_what_single_runs_give_and_a_failed_case_is_a_row():
    line = "--vary tilt=10:80deg:3 --vary mass=-1,25t --stop 1.5 -o rows.csv --report plots.html"
    done = mbd("sweep", "canister_drop", *line.split(), check=True)
    rows = rows_of("rows.csv")
    assert "3 of 6 cases failed" in done.stderr
    assert list(rows[0])[:2] == ["tilt", "mass"]
    assert [float(row["tilt"]) for row in rows[::2]] == pytest.approx(np.radians([10, 45, 80]))
    assert "mass must be" in rows[0]["error"]
    assert math.isnan(float(rows[0]["peak_force"]))
    single = mbdcore.run("canister_drop", {"tilt": float(rows[3]["tilt"])}, stop=1.5).final
    assert (float(rows[3]["peak_force"]), rows[3]["error"]) == (single["peak_force"], "")
    plots = lxml.html.parse("plots.html").xpath("//script[@type='application/json']")
    assert json.loads(plots[0].text)["layout"]["xaxis"]["title"]["text"] == "tilt (deg)"
    assert not list(Path().glob("*.resume"))


def test_a_case_does_not_depend_on_those_that_its_worker_ran_before():
    vary = {"contact_stiffness": [1e9, 1e3, 3e8], "restitution": [1, 0.3], "rigid_contact": [0, 1]}
    swept = mbdcore.sweep("canister_drop", vary, metrics=["max(contact_force)"], jobs=1)
    assert swept.failed == 2
    for i in np.flatnonzero(swept["error"] == ""):
        single = mbdcore.run("canister_drop", {name: swept[name][i].item() for name in vary})
        assert swept["max(contact_force)"][i] == single["contact_force"].max()
        for name in ("peak_force", "impulse", "position[1]", "impact_count", "finished"):
            assert swept[name][i] == single.final[name]


def humps():
    """The higher of its two humps is narrow, and has a kink at a = 0.713, b = -0.2."""
    formula = "y = fmax(1 - pow(a - 0.2, 2), 1.5 - 12 * fabs(a - 0.713)) - pow(b + 0.2, 2);"
    return toy("humps", {"a": par(0.0), "b": par(0.0), "y": out()}, outputs=formula)


@pytest.mark.parametrize("sample", ["lhs", "sobol"])
def test_samples_are_seeded_and_spread_evenly(sample):
    options = {"vary": {"a": (0, 1), "b": "-4:4"}, "sample": sample, "cases": 16, "step": 1}
    first = mbdcore.sweep(humps(), **options, seed=3, output="rows.parquet", jobs=1)
    assert sorted(np.floor(16 * first["a"])) == list(range(16))
    assert sorted(np.floor(2 * first["b"])) == list(range(-8, 8))
    assert mbdcore.sweep(humps(), **options, seed=3)["y"].tolist() == first["y"].tolist()
    assert pyarrow.parquet.read_table("rows.parquet")["y"].to_pylist() == first["y"].tolist()


def test_the_search_finds_the_higher_hump():
    best = mbdcore.sweep(humps(), {"a": "0:1:9", "b": "-1:1"}, maximize="y", step=1).best
    assert (best["a"], best["b"], best["y"]) == pytest.approx((0.713, -0.2, 1.5), abs=3e-4)


def test_the_worst_tilt_is_at_least_as_bad_as_any_on_a_fine_grid():
    options = {"set": {"restitution": 0.5, "initial_speed": 13.3, "drop_height": 0}, "stop": 0.3}
    grid = mbdcore.sweep("canister_drop", {"tilt": "0:90deg:181"}, **options)
    search = mbdcore.sweep(
        "canister_drop", {"tilt": "0:90deg"}, maximize="tail_peak_force", **options
    )
    assert search.best["tail_peak_force"] >= grid["tail_peak_force"].max()
    assert search.cases < grid.cases


def test_structural_values_and_values_that_mend_a_rule_can_vary():
    beam = mbdcore.sweep("sliding_beam", {"stations": [1, 11]}, {"tip_force": 1}, stop=0)
    assert "stations must be at least 2" in beam["error"][0]
    assert beam["tip_deflection"][1] > 0
    law = mbdcore.sweep(
        "rotational_friction", {"breakaway_torque": "20:40:3"}, {"coulomb_torque": 30}, stop=0
    )
    assert [bool(error) for error in law["error"]] == [True, False, False]


def test_a_case_that_crashes_or_hangs_is_one_failed_row():
    result = mbdcore.sweep(
        faulty(), {"fault": [0, SEGFAULT, 0, HANG, 0]}, step=0.1, timeout="3s", jobs=1
    )
    assert result["error"].tolist() == [
        "",
        "faulty crashed (SIGSEGV) at t = 0.5 s.",
        "",
        "faulty passed the time limit of 3 s for a case at t = 0.5 s. Allow more with --timeout.",
        "",
    ]
    assert not any(is_alive(int(pid)) for pid in result["pid"][::2])


def test_by_default_a_step_that_never_ends_fails_its_case(monkeypatch):
    limits = runner.time_limits(None)._replace(step=1)
    monkeypatch.setattr(sweeping, "time_limits", lambda timeout: limits)
    with pytest.raises(MbdError, match="passed the time limit of 1 s for a step"):
        mbdcore.sweep(faulty(), {"fault": [HANG]}, step=0.1)


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
def test_the_workers_of_a_killed_sweep_end_and_tidy_up(tmp_path):
    (folder := tmp_path / "temporary").mkdir()
    command = [*MBD, "sweep", faulty(), "--vary", f"fault=0,{HANG}", "--jobs", "1", "-o", "a.csv"]
    environment = os.environ | {"TMPDIR": str(folder)}
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE) as process:
        wait_until(lambda: Path("a.csv").exists() and rows_of("a.csv"))
        process.kill()
        process.communicate(timeout=60)  # the worker holds the pipe too
    assert not list(folder.iterdir())


def test_a_row_says_when_the_stop_cuts_a_drop_short_and_a_search_lets_it_finish(caplog):
    options = {"set": {"restitution": 0.3}, "stop": 1.5, "record": ["peak_force"], "jobs": 1}
    result = mbdcore.sweep(
        "canister_drop", {"drop_height": [9, 13]}, maximize="peak_force", report="r.html", **options
    )
    whole = mbdcore.run("canister_drop", {"restitution": 0.3, "drop_height": 13}).final
    assert (result["peak_force"][1], result["finished"][1]) == (0, 0)
    assert (result.best["drop_height"], result.best["finished"]) == (13, True)
    assert result.best["peak_force"] == pytest.approx(whole["peak_force"], rel=1e-6)
    assert "not finished at the stop time" in Path("r.html").read_text("utf-8")


def test_a_job_holds_no_path_of_this_system():
    write_csv("in.csv", time=[0, 1], fault=[0, 0])
    job = make_job(load_system(faulty(), input="in.csv"), 3, [this_platform()], shares_disk=False)
    assert b"pathlib" not in pickle.dumps(job)


@pytest.mark.parametrize(
    ("vary", "options", "message"),
    [
        ({"tlit": "0:1:2"}, {}, "Did you mean 'tilt'"),
        ({"tilt": "0:1kg:2"}, {}, "cannot be converted"),
        ({"tilt": "0:1"}, {}, "needs a count"),
        ({"tilt": "0:1:0"}, {}, "at least 1"),
        ({"tilt": "0:1:1e6", "mass": "1:2:1e6"}, {}, "at most 10000000"),
        ({"peak_force": "0:1:2"}, {}, "is calculated"),
        ({"initial_velocity": "0:1:2"}, {}, "Vary one element"),
        ({"tilt": "0:1"}, {"maximize": "peakforce"}, "Did you mean 'peak_force'"),
        ({"tilt": "0:1"}, {"sample": "sobol"}, "--cases"),
        ({"tilt": "0:1:2"}, {"set": {"cg_offset": 9}}, "cg_offset"),
    ],
)
def test_a_bad_sweep_is_refused_before_it_touches_the_output(vary, options, message):
    with pytest.raises(MbdError, match=message):
        mbdcore.sweep("canister_drop", vary, output=write("kept.csv", "earlier"), **options)
    assert Path("kept.csv").read_text() == "earlier"


SLOW = """
    import os
    import time
    from pathlib import Path
    from pythonfmu import Fmi2Causality, Fmi2Slave, Real
    from helper import twice

    class Slow(Fmi2Slave):
        def __init__(self, **kwargs):
            super().__init__(**kwargs)
            self.a = self.late = self.y = 0.0
            self.offset = float(Path(self.resources, "offset.txt").read_text())
            self.register_variable(Real("a", causality=Fmi2Causality.input))
            self.register_variable(Real("late", causality=Fmi2Causality.input))
            self.register_variable(Real("y", causality=Fmi2Causality.output))

        def do_step(self, now, h):
            time.sleep(0.02)
            while self.late and os.path.exists(os.environ["HOLD"]):
                Path(os.environ["HOLD"]).with_name("held").touch()
                time.sleep(0.02)
            self.y = twice(self.a) + self.offset
            return True
"""


@pytest.fixture
def hold(tmp_path, monkeypatch):
    """While this file exists, a `slow_sweep` waits halfway, so that a test cannot come too late."""
    monkeypatch.setenv("HOLD", str(tmp_path / "hold"))
    yield tmp_path / "hold"
    (tmp_path / "hold").unlink(missing_ok=True)


def slow_sweep(output, *more):
    """A system of a plugin, a script with its own files, and an input file."""
    write("helper.py", "def twice(x): return 2 * x")
    write("offset.txt", "0.5")
    write_csv("in.csv", time=[0, 1], **{"joint.drive_torque": [0, 60]})
    parts = {"joint": "friction_joint", "slow": str(write("slow.py", SLOW))}
    system(parts, ["joint.w_r -> slow.a"], stop=1, step=1, input="in.csv")
    vary = ["--vary", "slow.late=0,1", "--vary", "joint.inertia=1:2:50"]
    arguments = ["sweep", "system.toml", *vary, "-o", output, *more]
    return subprocess.Popen([*MBD, *arguments], stderr=subprocess.PIPE, text=True)


def wait_for(condition, process):
    while not condition():
        assert process.poll() is None, process.communicate()[1]
        time.sleep(0.02)


def has_rows(name):
    return lambda: Path(name).exists() and len(rows_of(name)) > 3


@contextmanager
def suspended(process):
    psutil.Process(process.pid).suspend()
    try:
        yield
    finally:
        psutil.Process(process.pid).resume()


def finish(process):
    errors = process.communicate(timeout=120)[1]
    assert process.returncode == 0, errors
    return errors


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
def test_an_interrupted_sweep_keeps_its_rows_and_resumes(hold):
    finish(slow_sweep("whole.csv"))
    hold.touch()
    process = slow_sweep("rows.csv", "--jobs", "1")
    wait_for(has_rows("rows.csv"), process)
    process.send_signal(signal.SIGINT)
    assert "The same command resumes it" in process.communicate()[1]
    hold.unlink()
    kept = rows_of("rows.csv")
    assert process.returncode == 130
    assert kept == rows_of("whole.csv")[: len(kept)] != rows_of("whole.csv")
    with open("rows.csv.resume", "a") as journal:
        journal.write('[{"joint.angle": 0.1')  # as a power cut leaves it
    assert f"Resuming after {len(kept)} cases" in finish(slow_sweep("rows.csv"))
    assert Path("rows.csv").read_bytes() == Path("whole.csv").read_bytes()


def test_the_time_that_a_sweep_is_suspended_counts_against_no_case(hold):
    hold.touch()
    process = slow_sweep("rows.csv", "--jobs", "1", "--timeout", "8s")
    wait_for(lambda: hold.with_name("held").exists(), process)
    with suspended(process):
        time.sleep(8)
    time.sleep(0.2)
    hold.unlink()
    finish(process)
    assert [row["error"] for row in rows_of("rows.csv")] == [""] * 100


def test_a_sweep_starts_afresh_if_a_file_that_a_case_read_has_changed(tmp_path):
    def interrupt(fraction):
        if fraction < 1:
            raise KeyboardInterrupt

    # Read in a step, from a place that the script does not name.
    write("helper.py", "import os\ndef twice(x): return x * float(open(os.environ['GAIN']).read())")
    write("offset.txt", "0")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GAIN", str(write(tmp_path / "far" / "gain", "2")))
        arguments = write("slow.py", SLOW), {"a": [1, 2]}
        options = {"step": 1, "output": "rows.csv", "jobs": 1}
        with pytest.raises(KeyboardInterrupt, match="resumes it"):
            mbdcore.sweep(*arguments, **options, progress=interrupt)
        write(tmp_path / "far" / "gain", "3")
        assert mbdcore.sweep(*arguments, **options)["y"].tolist() == [3, 6]


def test_another_sweep_does_not_take_up_old_rows():
    write("rows.csv.resume", 'mbdcore sweep 0\n[{"y": 99}, ""]\n')
    assert mbdcore.sweep(humps(), {"a": [0.2]}, output="rows.csv", step=1)["y"] == 0.96


def test_dask_gives_the_local_rows_even_when_a_worker_or_the_scheduler_is_killed(
    tmp_path, hold, monkeypatch
):
    def start(name, *arguments):
        """In its own folder, with its own cache, and no way to find the client's files."""
        home = tmp_path / name
        home.mkdir()
        (home / "numba").symlink_to(Path(os.environ["MBD_CACHE_DIR"], "numba"))  # saves compiling
        command = [sys.executable, "-m", "dask", *arguments, "--host", "127.0.0.1"]
        command += ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        environment = os.environ | {"MBD_CACHE_DIR": str(home), "TMPDIR": str(home)}
        process = subprocess.Popen(command, cwd=home, env=environment, stderr=subprocess.DEVNULL)
        cluster.callback(process.wait)
        cluster.callback(process.kill)
        return process

    finish(slow_sweep("local.csv"))
    card = tmp_path / "scheduler.json"
    with ExitStack() as cluster:
        scheduler = start("scheduler", "scheduler", "--port", "0", "--scheduler-file", card)
        wait_for(lambda: card.exists() and card.read_text().endswith("}"), scheduler)
        address = json.loads(card.read_text())["address"]
        workers = {n: start(n, "worker", address, "--no-nanny", "--nthreads", "1") for n in "ab"}
        hold.touch()
        process = slow_sweep("dask.csv", "--scheduler", address)
        wait_for(has_rows("dask.csv"), process)
        workers[next(tmp_path.glob("[ab]/mbd-*")).parent.name].kill()  # one that has taken cases
        assert len(rows_of("dask.csv")) < 100
        hold.unlink()
        finish(process)
        hold.touch()
        # Dask logs a traceback if it has a message to send as the connection goes.
        monkeypatch.setenv("DASK_DISTRIBUTED__CLIENT__HEARTBEAT", "1ms")
        process = slow_sweep("lost.csv", "--scheduler", address)
        wait_for(has_rows("lost.csv"), process)
        with suspended(process):
            scheduler.kill()
            time.sleep(0.1)
        errors = process.communicate(timeout=120)[1]
    assert (process.returncode, "Traceback" in errors) == (1, False), errors
    assert f"scheduler {address} is lost. lost.csv holds the rows so far" in errors
    assert rows_of("lost.csv") == rows_of("local.csv")[: len(rows_of("lost.csv"))]
    assert Path("dask.csv").read_bytes() == Path("local.csv").read_bytes()
    assert not any(row["error"] for row in rows_of("dask.csv"))
    assert not list(tmp_path.glob("[ab]/kernels"))  # the client built the FMU, once


@pytest.mark.parametrize(
    ("recipe", "stiffness"), [("drop_side", 2e9), ("drop_end", 1e9), ("drop_corner", 1e9)]
)
def test_the_central_drop_recipes_give_the_closed_form_peak(recipe, stiffness):
    weight = 25e3 * 9.81
    peak = weight + math.sqrt(weight**2 + 2 * stiffness * weight * 9)
    result = mbdcore.run(ROOT / "fmus" / f"{recipe}.toml")
    assert result.final["peak_force"] == pytest.approx(peak, rel=1e-3)
