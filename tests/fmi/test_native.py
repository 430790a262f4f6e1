"""The libraries, as a program without Python sees them."""

import subprocess
import sys

import pytest
from elftools.elf.elffile import ELFFile

from mbdcore.cosim.fmpy_api import validation
from support.hosts import SCENARIOS, assert_same_motion, built, in_process, run_host

pytestmark = pytest.mark.parametrize("model", SCENARIOS)


def test_the_fmu_is_valid(model):
    assert validation.validate_fmu(str(built(model).file)) == []
    done = subprocess.run(
        [sys.executable, "-m", "fmpy", "validate", built(model).file], capture_output=True
    )
    assert b"No problems found" in done.stdout


@pytest.mark.skipif(sys.platform != "linux", reason="reads ELF files")
def test_it_needs_only_libc_and_libm(model):
    with built(model).library().open("rb") as file:
        needed = {
            tag.needed
            for tag in ELFFile(file).get_section_by_name(".dynamic").iter_tags("DT_NEEDED")
        }
    assert needed <= {"libc.so.6", "libm.so.6"}


def test_it_runs_in_a_bare_c_host_and_matches_the_kernel(model):
    rows, _ = run_host(built(model))
    assert_same_motion(rows, in_process(built(model)))
