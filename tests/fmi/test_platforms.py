"""Cross-builds: run where an emulator can, and inspected everywhere."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path
from types import SimpleNamespace

import lxml.html
import pytest
import xmlschema

import mbdcore
from mbdcore import MbdError
from mbdcore.cosim.backends.fmpy_api import fmi2, fmi3
from mbdcore.fmi.native import write_kernel_objects
from mbdcore.host import platforms
from mbdcore.host.platforms import PLATFORMS, this_platform
from mbdcore.host.toolchain import fmi_headers, run_compiler
from mbdcore.tools.check.binaries import read_binary
from mbdcore.tools.check.fmus import standard_functions
from support import ROOT, mbd, needs, write
from support.hosts import (
    C_SOURCES,
    SCENARIOS,
    assert_same_motion,
    built,
    emulator,
    in_process,
    run_host,
    variant_of,
)

HERE = this_platform().architecture
OTHER = {"x86_64": "aarch64", "aarch64": "x86_64"}[HERE]
each_model = pytest.mark.parametrize("model", SCENARIOS)


@pytest.mark.parametrize("fmi", [2, 3])
@each_model
@pytest.mark.platforms
def test_every_library_exports_the_standard_and_needs_only_the_system(model, fmi):
    fmu = built(model, fmi, "all")
    assert len(list(fmu.folder.glob("binaries/*/*"))) == len(PLATFORMS)
    for platform in PLATFORMS.values():
        binary = read_binary(fmu.library(platform))
        assert binary.architectures == [platform.architecture]
        exports = binary.exports - {"_mh_dylib_header", "__dso_handle"}
        assert exports == standard_functions(str(fmi), with_exchange=True)
        assert not binary.foreign_libraries
        assert binary.glibc <= (2, 17)
        if platform.system == "linux":
            assert set(binary.libraries) <= {"libc.so.6", "libm.so.6"}


@pytest.mark.parametrize("fmi", [2, 3])
@each_model
@pytest.mark.platforms
def test_the_other_linux_runs_under_qemu(model, fmi):
    platform, prefix = f"{OTHER}-linux", emulator(OTHER)
    fmu = built(model, fmi, platform)
    assert_same_motion(model, run_host(fmu, platform, prefix=prefix)[0], in_process(fmu))


@pytest.fixture(scope="module")
def wine(tmp_path_factory):
    """For Windows on ARM. test_windows.py runs the other two."""
    if HERE != "aarch64":
        pytest.skip("needs an aarch64 machine")
    program = needs("wine")
    environment = {"WINEPREFIX": str(tmp_path_factory.mktemp("wine")), "WINEDEBUG": "-all"}
    environment = os.environ | environment | {"WINEDLLOVERRIDES": "mscoree,mshtml="}
    yield {"prefix": [program], "environment": environment}
    subprocess.run([needs("wineserver"), "-k"], env=environment)  # this prefix's server alone


@pytest.mark.parametrize("fmi", [2, 3])
@each_model
@pytest.mark.platforms
def test_the_library_for_windows_on_arm_runs_under_wine(model, fmi, wine):
    fmu = built(model, fmi, "all")
    assert_same_motion(model, run_host(fmu, f"{HERE}-windows", **wine)[0], in_process(fmu))


@pytest.mark.platforms
def test_the_clock_of_paced_runs_works_under_wine(wine, tmp_path):
    sources = [C_SOURCES / "paced.c", ROOT / "mbdcore/cosim/timing.c"]
    run_compiler([*sources, "-o", "paced.exe"], PLATFORMS[f"{HERE}-windows"], tmp_path)
    assert subprocess.call([*wine["prefix"], "paced.exe"], env=wine["environment"]) == 0


@pytest.mark.platforms
def test_the_same_input_gives_the_same_bytes_with_no_path_of_this_machine(tmp_path):
    cold = os.environ | {"MBD_CACHE_DIR": str(tmp_path / "cold"), "PYTHONHASHSEED": "7"}
    line = "build rotational_friction --set w_r=0.03 --fmi 3 --platform all -o again.fmu"
    mbd(*line.split(), env=cold, check=True)
    assert (
        Path("again.fmu").read_bytes() == built("rotational_friction", 3, "all").file.read_bytes()
    )
    for model in SCENARIOS:
        with zipfile.ZipFile(built(model, 3, "all").file) as archive:
            content = b"".join(map(archive.read, archive.namelist()))
        for path in (ROOT, sys.prefix, Path.home() / ".cache", "/tmp/"):
            assert str(path).encode() not in content


def test_the_fmu_documents_itself_and_its_recipe_builds_it_again():
    text = '</p><b>"*/ %s \\ ü'
    write("my boom.toml", f"model = 'sliding_beam'\ndescription = '{text}'\nset.length = '3 m'")
    with zipfile.ZipFile(mbdcore.build("my boom.toml", fmi=3)[0]) as archive:
        archive.extractall("first")
    method = variant_of("sliding_beam").model.method[-1]
    page = lxml.html.parse("first/documentation/index.html").getroot()
    for expected in (
        text,
        "tip_deflection",
        method,
        "numba",
        "length = 3.0",
        "Terminals",
    ):
        assert expected in page.text_content()
    schema = fmi_headers().parent / "schema" / "fmi3" / "fmi3TerminalsAndIcons.xsd"
    xmlschema.validate("first/terminalsAndIcons/terminalsAndIcons.xml", str(schema))
    again = write("copy/my boom.toml", Path("first/documentation/recipe.toml").read_text("utf-8"))
    with zipfile.ZipFile(mbdcore.build(again, fmi=3)[0]) as archive:
        assert (
            archive.read("modelDescription.xml") == Path("first/modelDescription.xml").read_bytes()
        )


@pytest.mark.parametrize(
    ("names", "arm", "x86"),
    [
        ("all", "aarch64-linux aarch64-windows aarch64-darwin", "linux64 win64 darwin64"),
        ("aarch64-darwin,x86_64-darwin", "aarch64-darwin", "darwin64"),
        ("aarch64-linux,x86_64-windows", "aarch64-linux linux64", "win64"),
    ],
)
@pytest.mark.platforms
def test_fmi_2_has_folders_for_arm_which_never_displaces_x86(names, arm, x86):
    folders = built("rotational_friction", 2, names).folder.glob("binaries/*/*")
    found = {file.parent.name: read_binary(file).architectures[0] for file in folders}
    assert found.pop("win32", None) == ("x86" if names == "all" else None)
    assert found == dict.fromkeys(arm.split(), "aarch64") | dict.fromkeys(x86.split(), "x86_64")


@pytest.mark.parametrize("fmi", [2, 3])
def test_fmpy_finds_the_library_of_a_build_for_this_machine(fmi):
    description = built("friction_joint", fmi).description
    slave = (fmi2.FMU2Slave if fmi == 2 else fmi3.FMU3Slave)(
        guid=description.guid,
        modelIdentifier=description.coSimulation.modelIdentifier,
        unzipDirectory=str(built("friction_joint", fmi).folder),
    )
    assert slave.getVersion() == f"{fmi}.0"


def test_an_x86_python_on_windows_for_arm_builds_for_itself(monkeypatch):
    monkeypatch.setattr(platforms, "sys", SimpleNamespace(platform="win32"))
    monkeypatch.setattr(platforms.host, "machine", lambda: "ARM64")
    monkeypatch.setattr(platforms.sysconfig, "get_platform", lambda: "win-amd64")
    assert str(this_platform()) == "x86_64-windows"


@pytest.mark.parametrize("name", ["x86_64-windows", "aarch64-windows"])
@pytest.mark.platforms
def test_windows_kernels_have_unwind_tables(name):
    (kernels,) = write_kernel_objects(variant_of("friction_joint"), PLATFORMS[name], Path())
    assert b".pdata" in kernels.read_bytes()
    notice = built("friction_joint", 2, "all").folder / "documentation/licenses/license.txt"
    assert "mingw-w64 project" in notice.read_text("utf-8")


def test_two_recipes_never_go_to_one_file():
    for name in ("my joint", "My_joint"):
        write(f"recipes/{name}.toml", "model = 'friction_joint'")
    with pytest.raises(MbdError, match="would both be"):
        mbdcore.build("recipes")


def test_damaged_files_in_the_cache_are_built_again(monkeypatch):
    monkeypatch.setenv("MBD_CACHE_DIR", "cache")
    first = mbdcore.build("rotational_friction")[0].read_bytes()
    damaged = [f for f in Path("cache").glob("[fk]*/**/*") if f.is_file() and f.stat().st_size]
    assert {".xml", ".pickle"} < {file.suffix for file in damaged}
    for file in damaged:
        file.write_bytes(file.read_bytes()[:100])
    assert mbdcore.build("rotational_friction")[0].read_bytes() == first
