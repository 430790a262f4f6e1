"""The libraries, as a C program without Python sees them."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from mbdcore.fmi.native import runtime_sources, write_kernel_objects
from mbdcore.fmi.source import model_source
from mbdcore.host.platforms import this_platform
from mbdcore.host.toolchain import fmi_headers
from support import needs
from support.hosts import (
    C_SOURCES,
    SCENARIOS,
    assert_same_motion,
    built,
    in_process,
    program,
    run_host,
    variant_of,
)

pytestmark = [
    pytest.mark.parametrize("fmi", [2, 3]),
    pytest.mark.skipif(sys.platform != "linux", reason="the C hosts are written for Linux"),
]
each_model = pytest.mark.parametrize("model", SCENARIOS)


def printed_numbers(*command):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stderr
    return list(map(int, done.stdout.split()))


@each_model
def test_it_runs_in_a_bare_c_host_and_matches_the_kernel(model, fmi):
    rows, _ = run_host(built(model, fmi))
    assert_same_motion(model, rows, in_process(built(model, fmi)))


@each_model
def test_five_thousand_cycles_leave_memory_and_handles_flat(model, fmi):
    rows, done = run_host(built(model, fmi), cycles=5000, steps=1)
    early_pages, early_files, late_pages, late_files = map(int, done.stdout.split())
    assert late_pages - early_pages < 16  # 15 bytes a cycle
    assert late_files == early_files
    assert rows.tolist() == run_host(built(model, fmi), steps=1)[0].tolist()


@each_model
def test_valgrind_finds_nothing(model, fmi):
    valgrind = [needs("valgrind"), "--error-exitcode=1", "--leak-check=full"]
    suppressions = f"--suppressions={C_SOURCES / 'loader.supp'}"
    _, done = run_host(built(model, fmi), cycles=2, prefix=[*valgrind, suppressions])
    assert "ERROR SUMMARY: 0 errors" in done.stderr


def test_instances_on_two_threads_give_the_results_of_lone_runs(fmi):
    arguments = []
    for model, (_, step, steps, output) in SCENARIOS.items():
        fmu = built(model, fmi)
        arguments += [fmu.library(), fmu.description.guid, step, steps, fmu.reference(output)]
    assert printed_numbers(program("parallel", fmi), *arguments) == [len(SCENARIOS)]


@each_model
def test_stepping_allocates_nothing_and_touches_no_process_state(model, fmi):
    fmu, (_, step, steps, output) = built(model, fmi), SCENARIOS[model]
    first = next(v for v in fmu.description.modelVariables if v.causality == "input")
    arguments = [fmu.library(), fmu.description.guid, step, steps, first.valueReference]
    arguments += [np.prod(first.shape, dtype=int), fmu.reference(output)]
    assert printed_numbers(program("watchful", fmi), *arguments) == [1, 0]


@pytest.mark.parametrize(
    "model",
    [
        pytest.param("friction_joint", marks=pytest.mark.platforms),
        "rotational_friction",
        "canister_drop",
    ],
)
def test_random_calls_never_crash_the_sanitized_runtime(model, fmi, monkeypatch):
    monkeypatch.setenv(
        "ASAN_OPTIONS", "detect_leaks=0"
    )  # slow on aarch64; Valgrind looks for leaks
    variant, runtime = variant_of(model), runtime_sources(fmi)
    Path("model.c").write_text(model_source(variant, fmi, "{token}"))
    options = ["-O1", "-g", "-fsanitize=address,undefined", "-fno-sanitize-recover=all", "-w"]
    options += [f"-DFMI={fmi}", f"-I{runtime[0].parent}", f"-I{fmi_headers()}"]
    kernels = write_kernel_objects(variant, this_platform(), Path())
    sources = [C_SOURCES / "random_calls.c", "model.c", *kernels]
    subprocess.run([needs("gcc"), *options, *sources, *runtime, "-lm", "-o", "calls"], check=True)
    for seed in range(3):
        steps, failures = printed_numbers("./calls", seed, 30_000)
        assert min(steps, failures) > 2000
        if not variant.continuous.obstacle:
            assert min(printed_numbers("./calls", seed, 30_000, "exchange")) > 2000
