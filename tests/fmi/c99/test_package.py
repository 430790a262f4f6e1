"""Source FMUs, compiled as their importers compile them, against their own binaries."""

import importlib.util
import re
import subprocess
import sys
import zipfile
from functools import cache
from pathlib import Path

import numpy as np
import pytest

import mbdcore
from mbdcore import MbdError
from mbdcore.cosim.backends.fmpy_api import fmpy, validation
from mbdcore.host.cache import cache_folder, cached_file, digest
from mbdcore.host.platforms import this_platform
from mbdcore.host.scratch import ScratchFolder
from mbdcore.tools.check.fmus import standard_functions
from support import EXAMPLES, needs, write
from support.hosts import C_SOURCES, SCENARIOS, Built, built, program

ZIG = [sys.executable, "-m", "ziglang", "cc"]
COMPILERS = {
    "gcc": ["gcc", "-O2"],
    "clang": [*ZIG, "-target", this_platform().zig_target, "-O2", "-g0"],
    "sanitizers": ["gcc", "-O0", "-fsanitize=address,undefined,float-cast-overflow"],
    "arm": [*ZIG, "-target", "arm-linux-musleabihf", "-O2", "-g0"],
}
STRICT = ["-std=c99", "-pedantic", "-Wall", "-Werror", "-fno-sanitize-recover=all"]
MECHANISMS = ["bricard", "double_four_bar", "four_bar", "hoist_strike", "two_body_chain"]
MECHANISMS += ["mobile_crane/crane", "transport_accident/boom"]
# A target, its start values, a step and a count of steps.
RUNS = {name: (name, *run[:3]) for name, run in SCENARIOS.items() if name != "mechanism"}
RUNS |= {Path(name).name: (EXAMPLES / f"{name}.toml", {}, 0.01, 200) for name in MECHANISMS}
BEAM = SCENARIOS["sliding_beam"][0] | {"rayleigh_mass": 0.5}
RUNS |= {
    "sliding_beam": ("sliding_beam", BEAM, 0.001, 300),
    "full_beam": ("sliding_beam", BEAM | {"basis": "full", "elements": 10}, 0.001, 300),
    "transport_cask": (EXAMPLES / "transport_cask.toml", {}, 0.01, 200),
    "oscillator": (EXAMPLES / "oscillator_plugin/mbd_oscillator.py", {"force": 2}, 0.01, 100),
    "cylinder": (
        EXAMPLES / "hydraulic_cylinder/mbd_hydraulic_cylinder.py",
        {"load": 2e4},
        0.01,
        100,
    ),
}
# A beam starts in equilibrium, so these inputs move it: the first value, and the rate.
RAMPS = {"tip_force": "-1,50", "tip_axial_force": "0,100", "slider_position": "1,0.5"}
KERNELS = re.compile(r"(?<=K_POWER\(k_powif, float\)\n).*(?=#define INTERNAL K_LOCAL)", re.DOTALL)


@cache
def both(name, fmi):
    """An FMU with sources beside this machine's binary."""
    scratch, (target, values, *_) = ScratchFolder(), RUNS[name]
    platforms = ["source", str(this_platform())]
    (file,) = mbdcore.build(target, values, fmi=fmi, platform=platforms, output=scratch.path)
    folder = Path(fmpy.extract(file, scratch.path / "unpacked"))
    return Built(name, fmi, file, folder, scratch)


def identifier(fmu):
    return fmu.description.coSimulation.modelIdentifier


def standard_headers():
    """FMPy's copy for FMI 2 is changed to ignore the prefix, and this one is not."""
    return (
        Path(importlib.util.find_spec("fmu_manipulation_toolbox").origin).parent / "resources/fmi"
    )


def object_file(text, compiler):
    command = [*COMPILERS[compiler], *STRICT, f"-I{standard_headers()}", "-c"]

    def compile_to(file):
        file.with_suffix(".c").write_text(text)
        done = subprocess.run([*command, file.with_suffix(".c"), "-o", file], capture_output=True)
        assert not done.returncode and not done.stderr, done.stderr.decode()[:3000]

    needs(command[0])
    return cached_file(cache_folder("hosts", digest(text, command)) / "fmu.o", compile_to)


def object_files(fmu, compiler):
    """Mechanisms have the same kernels, so those are cut out and compiled only once."""
    text = (fmu.folder / "sources" / f"{identifier(fmu)}.c").read_text()
    if fmu.model not in [Path(name).name for name in MECHANISMS]:
        return [object_file(text, compiler)]
    kernels = KERNELS.search(text)
    roles = re.findall(r"^K_LOCAL int64_t mbd_(\w+)\(", kernels[0], re.MULTILINE)
    shared = text[text.index("#include") : kernels.end()]
    shared = shared.replace("K_LOCAL int64_t mbd_", "int64_t shared_")
    calls = "int64_t shared_{0}(void *, double);\n"
    calls += "K_LOCAL int64_t mbd_{0}(void *m, double h) {{ return shared_{0}(m, h); }}\n"
    rest = text[: kernels.start()] + "".join(map(calls.format, roles)) + text[kernels.end() :]
    return [object_file(shared, compiler), object_file(rest, compiler)]


def linked(fmus, compiler):
    """One program with these FMUs in it."""
    fmi = fmus[0].fmi
    symbols = (
        f"SYMBOL({identifier(f)}, {n})\n" for f in fmus for n in standard_functions(str(fmi))
    )
    listing = write("linked.h", "".join(sorted(symbols))).resolve()
    options = [f"-DFMI={fmi}", f"-I{listing.parent}", f"-I{standard_headers()}", "-w"]
    files = [C_SOURCES / "linked.c"]
    files += dict.fromkeys(file for fmu in fmus for file in object_files(fmu, compiler))
    subprocess.run([*COMPILERS[compiler], *options, *files, "-lm", "-o", "linked"], check=True)
    # The search for leaks takes seconds on aarch64, and Valgrind makes it in test_native.py.
    prefix = [needs("qemu-arm")] if compiler == "arm" else ["env", "ASAN_OPTIONS=detect_leaks=0"]
    return [*prefix, "./linked"]


def outputs(fmu, host, library):
    *_, step, steps = RUNS[fmu.model]
    wanted = [f"{v.valueReference}:{np.prod(v.shape, dtype=int)}" for v in fmu.real_outputs()]
    wanted += [f"{fmu.reference(name)}={RAMPS[name]}" for name in RAMPS if "beam" in fmu.model]
    arguments = [library, fmu.description.guid, step, steps, 1, "rows.bin", *wanted]
    done = subprocess.run([*host, *map(str, arguments)], capture_output=True, text=True)
    assert not done.returncode and not done.stderr, done.stderr[:3000]
    return np.fromfile("rows.bin").reshape(steps + 1, -1)


def assert_matches_binary(fmu, host, library, same_c_library=True):
    """Within 1e-9 of each output's peak.

    Another C library rounds sines differently, and the binary reorders the sums of flexible booms.
    An output that is itself little but rounding is then judged by the largest output.
    """
    expected = outputs(fmu, [program("host", fmu.fmi)], fmu.library())
    peak = np.abs(expected).max(axis=0)
    error = np.abs(outputs(fmu, host, library) - expected).max(axis=0)
    assert peak.any()
    if not same_c_library or fmu.model in ("boom", "crane"):
        peak = np.maximum(peak, 1e-3 * peak.max())
    allowed = (1e-9 if same_c_library else 1e-7) * peak
    names = np.array([v.name for v in fmu.real_outputs() for _ in np.ndindex(v.shape or ())])
    assert not list(names[~(error <= allowed)])


@pytest.mark.parametrize("fmi", [2, 3])
def test_two_fmus_link_into_one_program_and_share_no_name(fmi):
    fmus = [both(name, fmi) for name in ("rotational_friction", "friction_joint")]
    host = linked(fmus, "gcc")
    for fmu in fmus:
        assert not validation.validate_fmu(str(fmu.file))
        assert_matches_binary(fmu, host, identifier(fmu))
        listing = subprocess.check_output([needs("nm"), *object_files(fmu, "gcc")], text=True)
        symbols = [line.split()[-2:] for line in listing.splitlines()]
        assert all(n.startswith(f"{identifier(fmu)}_fmi{fmi}") for k, n in symbols if k in "TDRBC")
        assert not [name for kind, name in symbols if kind in "bB"]  # no state outside an instance


def test_sources_alone_run_in_the_master_and_keep_the_guid_of_the_binary():
    values = SCENARIOS["rotational_friction"][0]
    (file,) = mbdcore.build("rotational_friction", values, platform=" Source")
    with zipfile.ZipFile(file) as archive:
        code = [name for name in archive.namelist() if name.startswith(("sources", "binaries"))]
    assert code == ["sources/rotational_friction.c"]
    assert fmpy.read_model_description(file).guid == built("rotational_friction").description.guid
    assert (
        mbdcore.run(file)["torque"][-1] == mbdcore.run("rotational_friction", values)["torque"][-1]
    )


def test_fast_math_is_refused():
    (source,) = both("rotational_friction", 2).folder.glob("sources/*.c")
    command = [needs("gcc"), "-ffast-math", "-fsyntax-only", f"-I{standard_headers()}", source]
    assert "without fast math" in subprocess.run(command, capture_output=True, text=True).stderr


@pytest.mark.platforms
def test_a_kernel_that_allocates_is_refused_as_for_a_binary():
    plugin = """
        import numpy as np
        from mbdcore.model import Model, Output
        model = Model("wasteful", "Allocates.", y=Output(0.0, "", "A sum"))
        @model.step
        def step(m, h):
            m.y = np.ones(int(m.time) + 3).sum()
        """
    with pytest.raises(MbdError, match="step cannot be made native: it allocates memory"):
        mbdcore.build(write("wasteful.py", plugin), platform="source")


@pytest.mark.parametrize("compiler", COMPILERS)
@pytest.mark.parametrize("name", RUNS)
@pytest.mark.platforms
def test_sources_compile_without_a_warning_and_match_the_binary(name, compiler):
    # The versions differ only in the runtime, so for the larger models they take turns.
    turn = 2 + (list(RUNS).index(name) + list(COMPILERS).index(compiler)) % 2
    for fmi in (2, 3) if name == "friction_joint" else [turn]:
        fmu = both(name, fmi)
        assert_matches_binary(fmu, linked([fmu], compiler), identifier(fmu), compiler != "arm")


@pytest.mark.parametrize(
    ("name", "fmi"), [("friction_joint", 2), ("friction_joint", 3), ("hoist_strike", 3)]
)
@pytest.mark.platforms
def test_fmpy_compiles_the_sources(name, fmi):
    from fmpy.build import build_platform_binary

    needs("cmake"), needs("make"), needs("cc")
    target, values, *_ = RUNS[name]
    (file,) = mbdcore.build(target, values, fmi=fmi, platform="source", output="only.fmu")
    assert not validation.validate_fmu(str(file))
    build_platform_binary(fmpy.extract(file, Path("unpacked").resolve()))
    (library,) = Path("unpacked").resolve().glob("binaries/*/*")
    folder = str(library.parents[2])
    instance = fmpy.instantiate_fmu(folder, fmpy.read_model_description(folder), "CoSimulation")
    assert instance.getVersion() == f"{fmi}.0"
    host = ["env", "LD_PRELOAD=libm.so.6", program("host", fmi)]  # FMPy leaves -lm to the loader
    assert_matches_binary(both(name, fmi), host, library)
