"""The loop's machine code, and the calls by which Python enters it."""

import ctypes
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mbdcore.cosim.loop import stepping
from mbdcore.cosim.loop.driving import Request, Set, drive
from mbdcore.cosim.loop.tables import Engine, empty_engine
from mbdcore.kernel.directory import directory_type, pointing_at
from mbdcore.kernel.jit import Integers, kernel
from mbdcore.kernel.library import load_kernels
from mbdcore.kernel.records import Array, zeros

MOST_SETS = 256


class _Arguments(NamedTuple):
    """Kernels see this, and the engine in it, as a directory."""

    engine: Engine
    number: Integers
    group: Integers
    request: Array[Request]
    sets: Array[Set]


@kernel
def _run(a: _Arguments) -> int:
    return stepping.run(a.engine, a.number[0])


@kernel
def _set_up(a: _Arguments) -> int:
    return stepping.set_up(a.engine, a.number[0])


@kernel
def _plan_step(a: _Arguments) -> int:
    stepping.plan_step(a.engine)
    return 0


@kernel
def _step_group(a: _Arguments) -> int:
    return stepping.step_some(a.engine, a.group)


@kernel
def _finish_step(a: _Arguments) -> int:
    return stepping.finish_step(a.engine)


@kernel
def _undo_step(a: _Arguments) -> int:
    return stepping.undo_step(a.engine)


@kernel
def _drive(a: _Arguments) -> int:
    return drive(a.engine, a.request[0], a.sets)


def _arrays(engine: Engine, group: Sequence[int]) -> dict[str, NDArray[Any]]:
    own = np.zeros(1, np.int64), np.array(group, np.int64), zeros(Request, 1), zeros(Set, MOST_SETS)
    arrays: dict[str, Any] = dict(zip(_Arguments._fields[1:], own, strict=True))
    return arrays | {f"engine.{name}": array for name, array in engine._asdict().items()}


_DIRECTORY = directory_type({n: (a.dtype, a.ndim) for n, a in _arrays(empty_engine(), ()).items()})


@cache
def load_loop() -> dict[str, Callable[[ctypes.c_void_p], int]]:
    """Compile the loop, or load it from the cache."""
    entries = _run, _set_up, _plan_step, _step_group, _finish_step, _undo_step, _drive
    return load_kernels("master", {e.__name__.lstrip("_"): e for e in entries}, _DIRECTORY)


class Loop:
    """`stepping`'s functions on one engine, for one thread. `step_group` steps its `group`."""

    def __init__(self, engine: Engine, group: Sequence[int] = ()) -> None:
        self.engine, self._arrays = engine, _arrays(engine, group)
        self._directory = pointing_at(self._arrays, _DIRECTORY)
        address = ctypes.c_void_p(self._directory.ctypes.data)
        calls = {name: partial(entry, address) for name, entry in load_loop().items()}
        self._run, self._set_up, self._number = (
            calls["run"],
            calls["set_up"],
            self._arrays["number"],
        )
        self.plan_step, self.step_group = calls["plan_step"], calls["step_group"]
        self.finish_step, self.undo_step = calls["finish_step"], calls["undo_step"]
        self.drive = calls["drive"]
        """Takes its arguments from `request` and `sets`."""
        self.request, self.sets = self._arrays["request"], self._arrays["sets"]

    def run(self, most_steps: int) -> int:
        self._number[0] = most_steps
        return self._run()

    def set_up(self, what: int) -> int:
        self._number[0] = what
        return self._set_up()
