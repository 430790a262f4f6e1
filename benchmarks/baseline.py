"""The first release, unpacked from this clone's history, to be timed beside today's code."""

import compileall
import io
import os
import subprocess
import sys
import tomllib
import zipfile
from functools import cache
from pathlib import Path

from common import HERE

COMMIT = "df242ff"


@cache
def folder():
    root = Path("baseline").resolve()
    archive = subprocess.check_output(["git", "archive", "--format=zip", COMMIT], cwd=HERE.parent)
    zipfile.ZipFile(io.BytesIO(archive)).extractall(root)
    # Found before the installed package's own, this gives it the plugins that it had.
    groups = tomllib.loads((root / "pyproject.toml").read_text("utf-8"))["project"]["entry-points"]
    (record := root / "mbdcore-0.dist-info").mkdir()
    (record / "METADATA").write_text("Name: mbdcore\nVersion: 0\n")
    with (record / "entry_points.txt").open("w") as file:
        for group, entries in groups.items():
            print(f"[{group}]", *(f"{k} = {v}" for k, v in entries.items()), sep="\n", file=file)
    compileall.compile_dir(root, quiet=1)
    return root


def python(*arguments, cache="baseline-cache"):
    """What Python prints with these arguments, when `mbdcore` is the first release."""
    paths = os.pathsep.join(map(str, (folder(), folder() / "plugins")))
    settings = {"PYTHONPATH": paths, "MBD_CACHE_DIR": str(Path(cache).resolve())}
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, env=os.environ | settings, check=True, capture_output=True)
    return done.stdout.decode()
