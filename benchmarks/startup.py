"""How long the command takes to start, with warm caches."""

import subprocess
import sys

from common import EXAMPLES, best, seconds


def measure():
    one_step = ["--stop", "0.001", "-o", "rows.csv"]
    for label, arguments in {
        "`mbd --help`": ["--help"],
        "`mbd run friction_joint`, one step and exit": ["run", "friction_joint", *one_step],
        "The accident, one step and exit": ["run", EXAMPLES / "transport_accident.toml", *one_step],
    }.items():

        def run(arguments=arguments):
            command = [sys.executable, "-m", "mbdcore", *arguments]
            subprocess.run(command, check=True, capture_output=True)

        yield label, f"{best(lambda run=run: seconds(run)):.2f} s"
