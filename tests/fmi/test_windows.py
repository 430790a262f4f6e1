"""Under Wine: the FMUs for x86-64 and 32-bit Windows, and `mbd` on Windows Python.

They share one Wine, and so one file, which one worker runs.
"""

import json
import os
import re
import shutil
import signal
import socketserver
import subprocess
import sys
import threading
import time
from importlib.metadata import distribution
from pathlib import Path

import lief
import numpy as np
import pytest
import ziglang

import mbdcore
from mbdcore.host.platforms import PLATFORMS
from mbdcore.host.toolchain import run_compiler
from support import EXAMPLES, ROOT, read_csv, write
from support.hosts import (
    C_SOURCES,
    SCENARIOS,
    assert_same_motion,
    built,
    in_process,
    run_host,
    variant_of,
)
from support.peers import LAST, speed_controller, write_bench
from support.wine import running_wine, windows_folder, windows_path

pytestmark = pytest.mark.platforms
PATIENCE = 900
LOCKSTEP = 'mode = "lockstep"\ntimeout = 600\nconnect_timeout = 600'


@pytest.fixture(scope="module")
def wine():
    with running_wine() as program:
        yield program


@pytest.fixture(scope="module", params=["x86_64-windows", "x86-windows"])
def platform(request, wine):
    if request.param == "x86-windows" and os.uname().machine == "x86_64":
        probe = [wine, "C:/windows/syswow64/cmd.exe", "/c", "exit"]
        if subprocess.call(probe, timeout=PATIENCE):
            pytest.skip("this kernel runs no 32-bit code")
    return request.param


@pytest.mark.parametrize("fmi", [2, 3])
@pytest.mark.parametrize("model", SCENARIOS)
def test_the_library_gives_the_result_of_linux(model, fmi, platform, wine):
    fmu = built(model, fmi, platform)
    rows = run_host(fmu, platform, prefix=[wine], environment=os.environ)[0]
    assert_same_motion(model, rows, in_process(fmu))


def test_windows_reads_the_version_resource(platform, wine, tmp_path):
    fmu = built("friction_joint", 2, platform)
    arguments = [C_SOURCES / "version.c", "-lversion", "-o", "version.exe"]
    run_compiler(arguments, PLATFORMS[platform], tmp_path)
    keys = ["FileVersion", "OriginalFilename", "FileDescription", "Comments"]
    library = windows_path(fmu.library(PLATFORMS[platform]))
    shown = subprocess.check_output([wine, "version.exe", library, *keys], text=True).splitlines()
    summary = variant_of("friction_joint").summary
    version = mbdcore.__version__
    assert shown[:4] == [f"{version}.0", version, "friction_joint.dll", summary]
    assert fmu.description.guid in shown[4]


def test_any_description_fits_the_version_resource():
    text = '마찰 "joint" \\ ü ' + "x" * 70_000
    write("odd.toml", f"model = 'rotational_friction'\ndescription = '{text}'")
    shutil.unpack_archive(mbdcore.build("odd.toml", platform="x86-windows")[0], "odd", "zip")
    library = lief.PE.parse("odd/binaries/win32/odd.dll")
    (version,) = library.resources_manager.version
    assert version.string_file_info.children[0].get("FileDescription") == text[:255]


class LinuxCompiler(socketserver.StreamRequestHandler):
    def handle(self):
        drives = windows_folder() / "prefix" / "dosdevices"
        folder, *arguments = (
            re.sub(r"\b([A-Z]:)/|(?<=^-I)([A-Z]:)/", lambda m: f"{drives / m[0].lower()}/", text)
            for text in (text.replace("\\", "/") for text in json.loads(self.rfile.readline()))
        )
        command = [sys.executable, "-m", "ziglang", *arguments]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        self.wfile.write(json.dumps([done.returncode, done.stderr]).encode() + b"\n")


class Command:
    """`mbd` on Windows Python."""

    def __init__(self, wine, environment):
        self.python = [wine, windows_folder() / "python" / "python.exe"]
        self.environment = os.environ | environment

    def start(self, *arguments):
        streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        command = [*self.python, "-m", "mbdcore", *map(str, arguments)]
        return subprocess.Popen(command, env=self.environment, encoding="utf-8", **streams)

    def __call__(self, *arguments):
        process = self.start(*arguments)
        printed, errors = process.communicate(timeout=PATIENCE)
        assert process.returncode == 0, errors
        assert "Traceback" not in errors, errors
        return printed

    def interrupted(self, is_under_way, *arguments):
        """Wine turns SIGINT into the console's Ctrl-C event."""
        process, deadline = self.start(*arguments), time.monotonic() + PATIENCE
        while process.poll() is None and not is_under_way() and time.monotonic() < deadline:
            time.sleep(0.1)
        process.send_signal(signal.SIGINT)
        errors = process.communicate(timeout=PATIENCE)[1]
        assert process.returncode == 130, errors
        assert "Traceback" not in errors, errors
        return errors


@pytest.fixture(scope="module")
def mbd(wine, tmp_path_factory):
    """From a cold cache, in a home folder with a space and Korean letters in its name."""
    home = tmp_path_factory.mktemp("windows") / "홍 길동"
    site, temporary = home / "site", home / "Temp"
    for name in ("METADATA", "entry_points.txt"):
        write(site / "mbdcore-0.dist-info" / name, distribution("mbdcore").read_text(name))
    write(site / "ziglang/__init__.py", "")
    shutil.copy(ROOT / "tests/support/linux_zig.py", site / "ziglang/__main__.py")
    (site / "ziglang/lib").symlink_to(Path(ziglang.__file__).with_name("lib"))
    temporary.mkdir()
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), LinuxCompiler) as compiler:
        threading.Thread(target=compiler.serve_forever, daemon=True).start()
        environment = {
            "PYTHONPATH": ";".join(map(windows_path, [site, ROOT, ROOT / "plugins"])),
            "MBD_CACHE_DIR": windows_path(home / "cache"),
            "TMPDIR": windows_path(temporary),
            "ZIG_PORT": str(compiler.server_address[1]),
        }
        yield Command(wine, environment)
        compiler.shutdown()
    assert not list(temporary.iterdir())


def test_a_build_gives_way_to_a_faster_one_whose_library_is_loaded(mbd):
    script = """
        import ctypes, shutil, sys
        from pathlib import Path
        from mbdcore.host.cache import cached_file

        def build(file):
            shutil.copy(Path(sys.executable).with_name("python3.dll"), file)

        def overtaken(file):
            ctypes.CDLL(str(cached_file(library, build)))
            build(file)

        library = Path("cache/a.dll").resolve()
        print(cached_file(library, overtaken).name)
    """
    command = [*mbd.python, write("race.py", script)]
    assert subprocess.check_output(command, env=mbd.environment, text=True) == "a.dll\n"


def test_mbd_info(mbd):
    assert "coulomb_torque" in mbd("info", "friction_joint")


def test_mbd_build_makes_an_fmu_that_runs_on_linux(mbd):
    recipe = shutil.copy(EXAMPLES / "stick_slip.toml", "stick slip.toml")
    here = f"{os.uname().machine}-linux"
    mbd("build", recipe, "--platform", f"x86_64-windows,{here}", "-o", "built\\마찰.fmu")
    expected = mbdcore.run(recipe, stop=3, step=1e-3)["angle"]
    assert mbdcore.run("built/마찰.fmu", stop=3, step=1e-3)["angle"] == pytest.approx(expected)


def test_mbd_run_with_a_report(mbd):
    recipe = shutil.copy(EXAMPLES / "stick_slip.toml", "stick slip.toml")
    write("rows.csv", "an earlier result")
    mbd("run", recipe, "--stop", 3, "-o", "rows.csv", "--report", "보고서.html")
    assert read_csv("rows.csv")["angle"] == pytest.approx(mbdcore.run(recipe, stop=3)["angle"])
    assert "dragged through the friction law" in Path("보고서.html").read_text("utf-8")
    assert not list(Path().glob(".*"))


def test_mbd_sweep(mbd):
    line = "sweep friction_joint --vary drive_torque=20,40,60 --stop 0.5 --jobs 2 --record angle"
    mbd(*line.split(), "-o", "cases.csv")
    expected = mbdcore.sweep("friction_joint", {"drive_torque": [20, 40, 60]}, stop=0.5, jobs=1)
    rows = np.genfromtxt("cases.csv", delimiter=",", names=True)
    assert np.sort(rows["angle"]) == pytest.approx(expected["angle"])


def test_mbd_paces_a_udp_bench_and_ctrl_c_sends_the_safe_values(mbd):
    with speed_controller() as (port, packets):
        bench = write_bench(port, LOCKSTEP)
        line = f"run {bench} --realtime --stop 1e4 -o rows.csv --capture capture.csv"
        mbd.interrupted(lambda: len(packets) > 500, *line.split())
    assert (packets[-1].flags, packets[-1].values) == (LAST, (-7,))
    with speed_controller() as (port, _):
        expected = mbdcore.run(write_bench(port, LOCKSTEP))["rod.w_r"]
    assert read_csv("rows.csv")["rod.w_r"][: len(expected)] == pytest.approx(expected)


def test_ctrl_c_keeps_the_rows_so_far(mbd):
    line = "run friction_joint --set drive_torque=1 --stop 1e8 --output-interval 10 -o a.csv"
    rows = write("a.csv", "")
    assert "Interrupted at t =" in mbd.interrupted(lambda: rows.stat().st_size > 500, *line.split())
    assert read_csv("a.csv")["time"][-1] > 0
