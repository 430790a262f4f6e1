"""Multibody subsystems as Python-free FMUs, and a co-simulation master to couple them.

Each `mbd` command is one function here. They are imported on first use, so that importing the
package, and `mbd --help`, stay quick.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from mbdcore.errors import MbdError

if TYPE_CHECKING:
    from mbdcore.cosim.realtime import Realtime
    from mbdcore.studies.benching import bench
    from mbdcore.studies.building import build
    from mbdcore.studies.checking import check
    from mbdcore.studies.describing import info, list_models
    from mbdcore.studies.examples import copy_example, list_examples
    from mbdcore.studies.packing import pack
    from mbdcore.studies.recording import Result
    from mbdcore.studies.running import run
    from mbdcore.studies.sweep import Sweep, sweep

__version__ = "0.1.0"
__all__ = [
    "MbdError",
    "Realtime",
    "Result",
    "Sweep",
    "bench",
    "build",
    "check",
    "copy_example",
    "info",
    "list_examples",
    "list_models",
    "pack",
    "run",
    "sweep",
]
_MODULES = {
    "Realtime": "running",
    "Result": "recording",
    "bench": "benching",
    "build": "building",
    "check": "checking",
    "copy_example": "examples",
    "info": "describing",
    "list_examples": "examples",
    "list_models": "describing",
    "pack": "packing",
    "run": "running",
    "Sweep": "sweep",
    "sweep": "sweep",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'mbdcore' has no attribute '{name}'")
    return getattr(import_module(f"mbdcore.studies.{_MODULES[name]}"), name)
