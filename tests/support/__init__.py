"""Helpers that several test modules share."""

import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "examples"
MBD = [sys.executable, "-m", "mbdcore"]


def relative_error(values, reference):
    return np.linalg.norm(np.subtract(values, reference)) / np.linalg.norm(reference)


def write(name, text):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(textwrap.dedent(text), "utf-8")
    return path


def write_csv(name, **columns):
    table = np.column_stack(np.broadcast_arrays(*columns.values()))
    np.savetxt(name, table, delimiter=",", header=",".join(columns), comments="", fmt="%.17g")
    return Path(name)


def read_csv(name):
    header, *rows = Path(name).read_text().splitlines()
    table = np.array([row.split(",") for row in rows], dtype=float)
    return dict(zip(header.split(","), table.T, strict=True))


def mbd(*arguments, **options):
    return subprocess.run([*MBD, *map(str, arguments)], capture_output=True, text=True, **options)


def needs(program):
    """The program's path. Without it the test is skipped, and says why."""
    return shutil.which(program) or pytest.skip(f"{program} is not installed")
