"""Speed against peers, side by side in one run: `python benchmarks/run.py [NAME]...`.

Needs the extra [bench], and g++ where pythonfmu3 has no binary. Prints Markdown tables.
"""

import importlib
import os
import platform
import sys
import tempfile

from mbdcore.host.platforms import usable_cores

NAMES = (
    *("startup", "build", "fmu_call", "master", "drop", "mechanism_drop", "robot", "beam"),
    *("mechanism", "boom", "crane", "scaling"),
    *("source", "stepping", "exchange", "udp", "realtime"),
)


def main():
    names = sys.argv[1:] or NAMES
    if unknown := set(names) - set(NAMES):
        sys.exit(f"There is no benchmark {unknown.pop()}. Choose from: {', '.join(NAMES)}.")
    print(f"{platform.platform()}, {usable_cores()} cores, Python {platform.python_version()}")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for name in names:
            print(f"\n### {name}\n\n| Measure | Result |\n|---|---|", flush=True)
            for measure, result in importlib.import_module(name).measure():
                print(f"| {measure} | {result} |", flush=True)
        os.chdir(os.path.dirname(folder))


if __name__ == "__main__":
    main()
