"""Whatever a component does, the rows so far can be read and the summary is true."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

import lxml.html
import pyarrow.parquet
import pytest
from asammdf import MDF

import mbdcore
from mbdcore import MbdError
from mbdcore.cosim.recovery import CheckedExecution
from mbdcore.host.worker_side import Pipe
from mbdcore.tools.run import isolation
from mbdcore.tools.run.stepping import NewText
from support import MBD, write
from support.faults import EXIT, NOTED_HANG, SEGFAULT, faulty, is_alive, wait_until
from support.peers import LAST, speed_controller, write_bench
from support.toys import clock, integrator, system

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
TIMES = [k / 100 for k in range(51)]
FILES = {"summary": "s.json", "report": "r.html"}


@pytest.fixture
def temporary(monkeypatch):
    (folder := Path("temporary").resolve()).mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    monkeypatch.setenv("TMPDIR", str(folder))
    return folder


def pair(fault, **settings):
    parts = {"good": clock(), "bad": {"source": faulty(), "set": {"fault": fault}}}
    return system(parts, **{"stop": 1, "step": 0.01} | settings)


def times_in(name):
    if name.endswith(".csv"):
        return [float(line.partition(",")[0]) for line in Path(name).read_text().splitlines()[1:]]
    if name.endswith(".parquet"):
        return pyarrow.parquet.read_table(name)["time"].to_pylist()
    with MDF(name) as file:
        return file.get_master(0).tolist()


def summary():
    return json.loads(Path("s.json").read_text())


@pytest.mark.parametrize(
    ("fault", "how", "output"),
    [
        (SEGFAULT, "crashed (SIGSEGV)", "rows.parquet"),
        (EXIT, "called exit(0)", "rows.mf4"),
        (EXIT + 1, "called exit(0)", "rows.csv"),
        (EXIT + 2, "crashed (SIGABRT)", "rows.csv"),
    ],
)
def test_a_crash_is_an_error_that_names_the_component(fault, how, output, temporary):
    mbdcore.run(pair(0), output=output, summary="s.json")
    with pytest.raises(MbdError) as error:
        mbdcore.run(pair(fault), output=output, **FILES)
    assert str(error.value) == summary()["message"] == f"bad {how} at t = 0.5 s."
    assert [summary()[key] for key in ("outcome", "end_time", "steps")] == ["failed", 0.5, 50]
    assert times_in(output) == TIMES
    assert str(error.value) in Path("r.html").read_text("utf-8")
    assert not list(temporary.iterdir())


def test_a_crash_is_survived_without_fork_and_texts_are_kept(monkeypatch, temporary):
    monkeypatch.setattr(isolation, "CAN_FORK", False)
    sources = {"plugin": "friction_joint", "script": script()}
    parts = [mbdcore.component(name, source) for name, source in sources.items()]
    parts.append(mbdcore.component("bad", faulty(), {"fault": SEGFAULT}))
    before = set(temporary.iterdir())
    with pytest.raises(MbdError, match=r"bad crashed \(SIGSEGV\) at t = 0.5 s"):
        mbdcore.run(mbdcore.System("all", parts), stop=1, step=0.01, output="rows.parquet")
    assert times_in("rows.parquet") == TIMES
    assert pyarrow.parquet.read_table("rows.parquet")["bad.word"][-1].as_py() == "late"
    assert set(temporary.iterdir()) == before


def test_a_crash_before_the_start_spares_the_results_but_not_the_summary():
    mbdcore.run(pair(0), output="rows.csv", summary="s.json")
    with pytest.raises(MbdError, match="bad crashed .* during initialization"):
        mbdcore.run(pair(SEGFAULT), {"bad.at": -1}, output="rows.csv", summary="s.json")
    assert (summary()["outcome"], summary()["steps"]) == ("failed", 0)
    assert len(times_in("rows.csv")) == 101


def test_a_crash_after_many_laps_of_the_ring_loses_no_row():
    with pytest.raises(MbdError, match="crashed"):
        mbdcore.run(
            pair(SEGFAULT, step=1e-6, record=["good.*"]), output="rows.parquet", keep_rows=False
        )
    assert times_in("rows.parquet") == [k / 10**6 for k in range(500_001)]


def test_a_run_that_starts_again_leaves_only_its_last_rows_and_says_why():
    plant = integrator(canGetAndSetFMUstate=False)
    stiff = system({"p": plant}, [("p.x -> p.u", {"gain": -3000, "offset": 3000})], step=1e-3)
    result = mbdcore.run(stiff, stop=0.1, output="rows.parquet", **FILES)
    assert times_in("rows.parquet") == sorted(set(result["time"]))
    assert summary()["adjustments"] == list(result.summary.adjustments) != []
    assert result.summary.adjustments[0] in lxml.html.parse("r.html").getroot().text_content()


@pytest.mark.parametrize("isolate", [False, True])
def test_a_stall_before_it_starts_again_brings_no_void_row_back(isolate, monkeypatch):
    def stalling(run, start=CheckedExecution.start):
        time.sleep(0.3 if run.adjustments else 0)
        start(run)

    plant = integrator(canGetAndSetFMUstate=False)
    stiff = system({"p": plant}, [("p.x -> p.u", {"gain": -3000, "offset": 3000})], step=1e-3)
    expected = mbdcore.run(stiff, stop=0.1)["p.x"].tolist()
    monkeypatch.setattr(CheckedExecution, "start", stalling)
    assert mbdcore.run(stiff, stop=0.1, isolate=isolate)["p.x"].tolist() == expected


def test_a_row_waits_for_its_text(monkeypatch):
    def stalling(pipe, read=Pipe.read):
        if (message := read(pipe)) == NewText("late"):
            time.sleep(0.3)
        return message

    monkeypatch.setattr(Pipe, "read", stalling)
    result = mbdcore.run(pair(0), output="rows.parquet")
    assert result["bad.word"].tolist() == ["early"] * 50 + ["late"] * 51


SCRIPT = """
    import os
    from pathlib import Path
    from pythonfmu import Fmi2Causality, Fmi2Slave, Real
    {top}

    class Part(Fmi2Slave):
        def __init__(self, **kwargs):
            super().__init__(**kwargs)
            self.y = 0.0
            self.register_variable(Real("y", causality=Fmi2Causality.output))

        def exit_initialization_mode(self):
            {start}

        def do_step(self, now, h):
            {step}
            return True
"""


def script(top="", start="pass", step="pass"):
    return write("part.py", SCRIPT.format(top=top, start=start, step=step))


def test_a_script_cannot_end_its_caller():
    with pytest.raises(MbdError, match=r"Part called exit\(0\) at t = 0.5 s"):
        mbdcore.run(script(step="now < 0.499 or os._exit(0)"), step=0.01, output="rows.csv")
    assert times_in("rows.csv") == TIMES


@pytest.mark.parametrize(
    "opening", [{"top": "log = open('log.txt', 'w')"}, {"start": "self.log = open('log.txt', 'w')"}]
)
def test_what_a_script_writes_to_a_file_that_it_never_closes_is_kept(opening):
    log = "log" if "top" in opening else "self.log"
    mbdcore.run(script(**opening, step=f"{log}.write('.')"), step=0.25)
    assert Path("log.txt").read_text() == "...."


@pytest.mark.skipif(not isolation.CAN_FORK, reason="only a fork depends on it")
def test_a_file_is_noticed_though_it_has_the_number_of_one_that_was_closed():
    with open("first.txt", "w"):
        held = isolation.held_resources()
    with open("second.txt", "w"):
        assert isolation.held_resources() - held


def test_ctrl_c_sends_the_safe_values_though_the_thread_that_steps_hangs():
    hang = "now < 0.005 or os.kill(os.getpid(), 2) or Path(self.resources, 'gate').read_text()"
    os.mkfifo("gate")
    with speed_controller() as (port, packets):
        settings = 'mode = "lockstep"\ntimeout = 600\nconnect_timeout = 600'
        bench = write_bench(port, f'{settings}\n[components.slow]\nsource = "{script(step=hang)}"')
        with pytest.raises(KeyboardInterrupt, match="slow did not respond"):
            mbdcore.run(bench, isolate=False)
    Path("gate").write_text("")
    assert (packets[-1].flags, packets[-1].values) == (LAST, (-7,))


def test_ctrl_c_ends_a_hung_fmu(temporary):
    def interrupt():
        wait_until(lambda: Path("hung").exists() and len(times_in("rows.csv")) == 51)
        os.kill(os.getpid(), signal.SIGINT)

    threading.Thread(target=interrupt, daemon=True).start()
    with pytest.raises(KeyboardInterrupt, match="at t = 0.5 s. bad did not respond"):
        mbdcore.run(pair(NOTED_HANG), output="rows.csv", summary="s.json")
    assert (summary()["outcome"], summary()["end_time"]) == ("interrupted", 0.5)
    assert not is_alive(int(Path("rows.csv").read_text().splitlines()[-1].split(",")[3]))


@pytest.mark.parametrize(
    ("ending", "output", "outcome"),
    [("SIGKILL", "rows.parquet", "unfinished"), ("SIGTERM", "rows.mf4", "interrupted")],
)
def test_killing_the_command_leaves_rows_and_nothing_else(ending, output, outcome, temporary):
    def has_hung():
        assert process.poll() is None, process.stderr.read().decode()
        return Path("hung").exists() and Path("s.json").exists() and summary()["steps"] == 50

    def has_flushed():
        with suppress(OSError, ValueError):  # a batch is being added
            return times_in(output) == TIMES

    write("r.html", "the last run's")
    command = [*MBD, "run", pair(NOTED_HANG), "-o", output]
    command += ["--summary", "s.json", "--report", "r.html"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, start_new_session=True) as process:
        wait_until(has_hung)
        if ending == "SIGKILL":  # which loses the rows of the last moment
            wait_until(has_flushed)
        os.killpg(process.pid, signal.Signals[ending])
        process.communicate(timeout=60)  # the worker holds the pipe too
    assert process.returncode != 0
    assert times_in(output) == TIMES
    assert summary()["outcome"] == outcome
    assert not Path("r.html").exists() or "did not respond" in Path("r.html").read_text("utf-8")
    assert not list(temporary.iterdir())


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_disk_is_named_in_the_error_and_the_summary():
    Path("rows.csv").symlink_to("/dev/full")
    with pytest.raises(MbdError, match="rows.csv cannot be written: No space left"):
        mbdcore.run("friction_joint", output="rows.csv", summary="s.json")
    assert summary()["outcome"] == "failed"
    assert "rows.csv cannot be written" in summary()["message"]


@pytest.mark.parametrize("victim", ["base.toml", "recipe.toml", "data.txt"])
@pytest.mark.parametrize("option", ["report", "summary"])
def test_no_output_replaces_anything_that_the_run_read(victim, option):
    write("data.txt", "1")
    write("recipe.toml", "model = 'friction_joint'")
    part = script(start="Path(self.resources, 'atad'[::-1] + '.txt').read_text()")
    system({"a": "recipe.toml", "c": str(part)}, name="base.toml")
    before = Path(victim).read_bytes()
    with pytest.raises(MbdError, match=f"{victim} cannot be written, since it is an input"):
        mbdcore.run(write("top.toml", "base = 'base.toml'"), **{option: victim})
    assert Path(victim).read_bytes() == before
