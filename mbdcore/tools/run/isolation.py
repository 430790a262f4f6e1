"""Where a simulation is stepped: on a thread, or in a process of its own."""

import os
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from mbdcore.cosim.backends.fmu import Fmu
from mbdcore.cosim.backends.opening import open_file
from mbdcore.cosim.plan import Plan
from mbdcore.cosim.system import Component, System
from mbdcore.host.worker import CAN_FORK, Kind
from mbdcore.model import Model, Variant, configure, load_model, model_names
from mbdcore.targets.loader import plugin_component

_BROKEN_BY_FORK = {"jax", "numba.np.ufunc.omppool", "sklearn", "tensorflow", "torch"}
"""Modules with pools of threads that hang or abort in a forked process."""


def held_resources() -> set[object]:
    """This process's threads and open files, where it can fork."""
    if not CAN_FORK:
        return set()
    held: set[object] = {*threading.enumerate()}
    for number in os.listdir("/proc/self/fd"):
        with suppress(OSError):  # the number alone may be that of a file closed meanwhile
            held.add((number, os.readlink(f"/proc/self/fd/{number}")))
    return held


def worker_kind(system: System, isolate: bool | None, acquired: set[object]) -> Kind:
    """`acquired` is what loading the system has added to `held_resources`."""
    if isolate is None:
        foreign = any(c.fmu.file and not isinstance(c.origin, Variant) for c in system.components)
        tied = any(getattr(c.fmu, "is_in_process", False) for c in system.components)
        isolate = foreign and not tied
    if not isolate:
        return "thread"
    # A fork would lack the threads that a script has started, and not flush the files it has open.
    scripted = any(component.fmu.kind == "python" for component in system.components)
    unsafe = scripted and (acquired or _BROKEN_BY_FORK & sys.modules.keys())
    return "fork" if CAN_FORK and not unsafe else "spawn"


def plan_for_another_process(system: System) -> Callable[[], Plan]:
    """A function that can be pickled, which an open FMU cannot. It opens each one again."""
    sources = [_source(component) for component in system.components]
    closed: Any = None
    components = [
        replace(c, fmu=closed, origin=c.origin if c.is_bench else None) for c in system.components
    ]
    return partial(_reopened, replace(system, components=components, keep_alive=None), sources)


def _source(component: Component) -> Fmu | Path | tuple[str | Model, Mapping[str, Any]]:
    """An installed model goes by its name, so that its compiled form is found again."""
    if not isinstance(variant := component.origin, Variant):
        return component.fmu.file or component.fmu
    name = variant.model.name
    is_installed = name in model_names() and load_model(name) is variant.model
    return name if is_installed else variant.model, dict(variant.structure)


def _reopened(system: System, sources: Sequence[Any]) -> Plan:
    opened, components = cache(open_file), []
    for component, source in zip(system.components, sources, strict=True):
        if isinstance(source, tuple):
            model = load_model(source[0]) if isinstance(source[0], str) else source[0]
            source = plugin_component("", configure(model, source[1])).fmu
        fmu = opened(source) if isinstance(source, Path) else source
        components.append(replace(component, fmu=fmu))
    return Plan(replace(system, components=components))
