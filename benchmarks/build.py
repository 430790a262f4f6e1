"""The wait for a first result, with an empty cache, against the first release.

The C compiler's own cache is warm on both sides, and Python's modules are byte-compiled.
"""

import compileall
import os
import subprocess
import sys
import tempfile

import baseline
from common import HERE, seconds

CASES = {
    "`mbd build fmus`": ("build", "fmus", "fmus"),
    "A mechanism's first build: `mobile_crane`'s plant; the first release's four-bar": (
        "build",
        "examples/mobile_crane/crane.toml",
        "examples/four_bar.toml",
    ),
    "The README's first run": ("run", *["examples/transport_accident.toml"] * 2),
}


def ours(*arguments, cache):
    command, settings = [sys.executable, *map(str, arguments)], {"MBD_CACHE_DIR": cache}
    subprocess.run(command, env=os.environ | settings, check=True, capture_output=True)


def cold(python, command, target):
    output = "rows.csv" if command == "run" else "built"
    with tempfile.TemporaryDirectory() as cache:
        return seconds(lambda: python("-m", "mbdcore", command, target, "-o", output, cache=cache))


def measure():
    for package in ("mbdcore", "plugins"):
        compileall.compile_dir(HERE.parent / package, quiet=1)
    for python in (ours, baseline.python):
        cold(python, "build", "friction_joint")
    for label, (command, target, old_target) in CASES.items():
        took = cold(ours, command, HERE.parent / target)
        before = cold(baseline.python, command, baseline.folder() / old_target)
        yield label, f"{took:.1f} s; {baseline.COMMIT}: {before:.1f} s, {before / took:.1f} times"
