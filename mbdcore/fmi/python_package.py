"""The files of an FMU that PythonFMU's binaries run. Unlike its builder's, they carry no date."""

from collections.abc import Mapping
from pathlib import Path

import pythonfmu

_PYTHONFMU = Path(pythonfmu.__file__).parent


def python_fmu_files(
    identifier: str, description: bytes, module: str, resources: Mapping[str, bytes]
) -> dict[str, bytes]:
    """`resources` must hold `module`.py, which defines the slave's class."""
    files = {f"resources/pythonfmu/{f.name}": f.read_bytes() for f in _PYTHONFMU.glob("*.py")}
    files |= {f"resources/{name}": data for name, data in resources.items()}
    for binary in _PYTHONFMU.glob("resources/binaries/*/*"):
        files[f"binaries/{binary.parent.name}/{identifier}{binary.suffix}"] = binary.read_bytes()
    return files | {
        "modelDescription.xml": description,
        "resources/slavemodule.txt": module.encode(),
    }
