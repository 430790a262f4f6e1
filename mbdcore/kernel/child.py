"""Calling a function in a new process, for settings of Numba that hold for a whole process."""

import gc
import io
import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Mapping
from pkgutil import resolve_name
from typing import Any, TypeVar, cast

import cloudpickle
from numba.extending import is_jitted

from mbdcore.errors import MbdError
from mbdcore.kernel.diagnostics import explained

Answer = TypeVar("Answer")


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Our own kernels go by name. As copies, they would be compiled beside their originals."""

    def reducer_override(self, value: Any) -> Any:
        if is_jitted(value) and value.__module__.startswith("mbdcore."):
            name = value.__qualname__
            if getattr(sys.modules[value.__module__], name, None) is value:
                return resolve_name, (f"{value.__module__}:{name}",)
        return super().reducer_override(value)


def call_in_child(function: Callable[[], Answer], settings: Mapping[str, str]) -> Answer:
    """An MbdError or AssertionError is raised again here; any other failure as an MbdError."""
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("NUMBA_")}
    search_path = {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
    _Pickler(request := io.BytesIO()).dump(function)
    child = subprocess.run(
        [sys.executable, "-P", "-c", f"import {__name__} as m; m.serve()"],
        input=request.getvalue(),
        capture_output=True,
        env=inherited | search_path | dict(settings),
        check=False,
    )
    if child.returncode != 0:
        reason = child.stderr.decode(errors="replace").strip()[-3000:]
        raise MbdError(reason or f"its process ended with status {child.returncode}.")
    answer = pickle.loads(child.stdout)
    if isinstance(answer, Exception):
        raise answer
    return cast(Answer, answer)


def serve() -> None:
    """The child's side."""
    with os.fdopen(os.dup(1), "wb") as pipe:
        os.dup2(2, 1)  # whatever a kernel prints must not mix with the answer
        gc.disable()  # the compiler leaves little garbage, and the search for it is slow
        try:
            answer = pickle.load(sys.stdin.buffer)()
        except (MbdError, AssertionError) as error:
            answer = error
        except Exception as error:
            if (answer := explained(error)) is None:
                raise
        pickle.dump(answer, pipe)
    os._exit(0)  # freeing the compiler's objects one by one would take seconds
