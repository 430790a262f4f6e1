"""Calling a function in a new process, for settings of Numba that hold for a whole process."""

import gc
import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, TypeVar, cast

import cloudpickle

from mbdcore.errors import MbdError
from mbdcore.kernel.diagnostics import explained

Answer = TypeVar("Answer")


def call_in_child(
    function: Callable[..., Answer],
    settings: Mapping[str, str],
    on_progress: Callable[[Any], object] | None = None,
) -> Answer:
    """An MbdError or AssertionError is raised again here; any other failure as an MbdError.

    With `on_progress`, the function gets an argument that it can call, to hand that something.
    """
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("NUMBA_")}
    search_path = {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
    command = [sys.executable, "-P", "-c", f"import {__name__} as m; m.serve()"]
    with tempfile.TemporaryFile() as request, tempfile.TemporaryFile() as errors:
        cloudpickle.dump((function, on_progress is not None), request)
        request.seek(0)
        environment = inherited | search_path | dict(settings)
        with subprocess.Popen(
            command, stdin=request, stdout=subprocess.PIPE, stderr=errors, env=environment
        ) as child:
            assert child.stdout
            try:
                with suppress(EOFError, pickle.UnpicklingError):  # it died
                    while not (message := pickle.load(child.stdout))[0]:
                        cast(Callable[[Any], object], on_progress)(message[1])
                    if isinstance(message[1], Exception):
                        raise message[1]
                    return cast(Answer, message[1])
                child.wait()
            finally:
                child.kill()
        errors.seek(0)
        reason = errors.read().decode(errors="replace").strip()[-3000:]
    raise MbdError(reason or f"its process ended with status {child.returncode}.")


def serve() -> None:
    """The child's side."""
    pipe = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever a kernel prints must not mix with the answer
    gc.disable()  # the compiler leaves little garbage, and the search for it is slow

    def send(value: object, is_answer: bool = False) -> None:
        pickle.dump((is_answer, value), pipe)
        pipe.flush()

    try:
        function, reports = pickle.load(sys.stdin.buffer)
        answer = function(send) if reports else function()
    except (MbdError, AssertionError) as error:
        answer = error
    except Exception as error:
        if (answer := explained(error)) is None:
            raise
    send(answer, is_answer=True)
    os._exit(0)  # freeing the compiler's objects one by one would take seconds


# CPython keeps frames in chunks of 16 KiB, and maps and unmaps one each time that a call crosses
# their border: a quarter of Numba's time. A huge first frame leaves room for all that follow.
serve.__code__ = serve.__code__.replace(co_stacksize=2**18)
