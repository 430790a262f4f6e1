"""Running a function apart from its caller, so that the caller outlives its crash or hang.

The two exchange messages. A worker process has a session and a temporary folder of its own. If
its caller is killed, it removes the temporary folders of both, and ends.
"""

import logging
import math
import os
import queue
import signal
import subprocess
import sys
import threading
import time
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, Literal, TypeAlias, TypeVar

from mbdcore.errors import MbdError
from mbdcore.host.patience import AwakeClock
from mbdcore.host.scratch import ScratchFolder, scratch_folders
from mbdcore.host.worker_side import (
    Channel,
    Closed,
    Dismissed,
    Ended,
    Pipe,
    Task,
    call,
    serve_forked,
)

Kind: TypeAlias = Literal["thread", "fork", "spawn"]
Answer = TypeVar("Answer")

CAN_FORK = sys.platform == "linux"
"""Windows has no fork, and the system libraries of macOS do not survive one."""
_EXIT_SECONDS = 1.0
_DYING_SECONDS = 10.0
"""For the system to be done with a process that has crashed or is killed."""
_LOGGERS = ("mbdcore", "mbdcore.fmu")
_STARTER = "import sys; sys.path[:] = sys.argv[1:]; import mbdcore.host.worker_side as w; w.main()"
_starting = threading.Lock()  # a child must not inherit another child's end of a pipe


class WorkerDied(Exception):
    """Its text completes a sentence whose subject is the culprit: "crashed (SIGSEGV)"."""


class Worker(ABC):
    """Runs `function(channel)`."""

    def __init__(self) -> None:
        # The SimpleQueue of Python 3.11 waits for ever if a signal or a stall outlasts a timeout.
        self._inbox: queue.Queue[Any] = queue.Queue()
        self.has_returned = False
        self.folder: Path | None = None
        """For temporary files, if it is a process."""
        self._died_at = math.inf

    @abstractmethod
    def send(self, message: object) -> None: ...

    @abstractmethod
    def close(self) -> None:
        """End the worker, whatever it is doing."""

    def _death(self, wait: bool) -> str | None:
        """How the worker died, if it has."""
        return None

    def is_running(self) -> bool:
        """For a worker that owes no message."""
        with suppress(WorkerDied):
            self.receive(0)
            return not (self.has_returned or self._death(wait=False))
        return False

    def receive(self, timeout: float) -> Any:
        """The next message, or None if there is none in time or the function has returned.

        What the function raises is raised here, and what it logs is logged here.
        """
        deadline = time.monotonic() + timeout
        while not self.has_returned:
            try:
                message = self._inbox.get(timeout=max(deadline - time.monotonic(), 0))
            except queue.Empty:
                # If the pipe outlasts the worker, a child of its own holds it open.
                if death := self._death(wait=False):
                    self._died_at = min(self._died_at, time.monotonic())
                    if time.monotonic() > self._died_at + _EXIT_SECONDS:
                        raise WorkerDied(death) from None
                break
            if isinstance(message, logging.LogRecord):
                logging.getLogger(message.name).handle(message)
                if time.monotonic() > deadline:
                    break
            elif isinstance(message, Closed):
                raise WorkerDied(self._death(wait=True))
            elif isinstance(message, Ended):
                self.has_returned = True
                if message.error:
                    raise message.error
            else:
                return message
        return None


def start_worker(function: Callable[[Channel], None], kind: Kind) -> Worker:
    """To be spawned, `function` must be picklable. A thread cannot be ended, only left behind."""
    if kind == "thread":
        return _Thread(function)
    return _Forked(function) if kind == "fork" else _Spawned(function)


def call_in_process(
    function: Callable[..., Answer], label: str, progress: Callable[[float], None]
) -> Answer:
    """`function(progress=...)` in a worker process. If that dies, `label` is blamed."""

    def work(channel: Channel) -> None:
        channel.send([function(progress=lambda fraction: channel.send(float(fraction)))])

    answers: list[Answer] = []
    with closing(start_worker(work, "fork" if CAN_FORK else "spawn")) as worker:
        try:
            while not worker.has_returned:
                if isinstance(message := worker.receive(0.1), float):
                    progress(message)
                else:
                    answers += message or []
        except WorkerDied as death:
            raise MbdError(f"{label} {death}.") from None
    return answers[0]


class _Thread(Worker):
    def __init__(self, function: Callable[[Channel], None]) -> None:
        super().__init__()
        self._channel = channel = Channel(self._inbox.put)
        threading.Thread(
            target=lambda: channel.send(call(function, channel)), name="worker", daemon=True
        ).start()

    def send(self, message: object) -> None:
        self._channel.deliver(message)

    def close(self) -> None:
        self.send(Dismissed())
        if not self.has_returned:
            self._channel.on_abandoned()


class _Process(Worker):
    def __init__(self, function: Callable[[Channel], None]) -> None:
        super().__init__()
        self._scratch = ScratchFolder()
        self.folder = self._scratch.path
        levels = {name: logging.getLogger(name).getEffectiveLevel() for name in _LOGGERS}
        with _starting:
            self._pipe = self._start(Task(function, self.folder, scratch_folders(), levels))
        threading.Thread(target=self._pipe.relay, args=[self._inbox.put], daemon=True).start()

    @abstractmethod
    def _start(self, task: Task) -> Pipe: ...

    @abstractmethod
    def _status(self) -> int | None:
        """As `Popen.poll`."""

    @abstractmethod
    def _kill(self) -> None:
        """Together with whatever the worker has started."""

    def _await_status(self, seconds: float) -> int | None:
        clock = AwakeClock()
        while (status := self._status()) is None and clock.now() < seconds:
            time.sleep(1e-3)
        return status

    def _death(self, wait: bool) -> str | None:
        status = self._await_status(_DYING_SECONDS if wait else 0)
        if status is None:
            return "closed the connection to its process" if wait else None
        if status < 0:
            names = {number.value: number.name for number in signal.Signals}
            verb = "was killed" if names.get(-status) == "SIGKILL" else "crashed"
            return f"{verb} ({names.get(-status, f'signal {-status}')})"
        if status >= 0xC0000000:  # Windows gives the code of the exception
            return f"crashed (exception 0x{status:X})"
        return f"called exit({status})"

    def send(self, message: object) -> None:
        self._pipe.send(message)

    def close(self) -> None:
        if not self._scratch.remove.alive:
            return
        if self.has_returned:
            self.send(Dismissed())
        if not self.has_returned or self._await_status(_EXIT_SECONDS) is None:
            with suppress(OSError):
                self._kill()
            self._await_status(_DYING_SECONDS)
        self._pipe.close()
        self._scratch.remove()


class _Forked(_Process):
    def _start(self, task: Task) -> Pipe:
        assert sys.platform == "linux"
        (ours, their_end), (theirs, our_end) = os.pipe(), os.pipe()
        with suppress(AttributeError, OSError, ValueError):
            sys.stdout.flush()  # or both would print what is waiting
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            self._pid = os.fork()
        if self._pid == 0:
            try:
                os.close(ours)
                os.close(our_end)
                _starting.release()
                serve_forked(task, Pipe(theirs, their_end))
            finally:
                os._exit(0)
        os.close(theirs)
        os.close(their_end)
        self._returncode: int | None = None
        return Pipe(ours, our_end)

    def _status(self) -> int | None:
        if self._returncode is None:
            try:
                pid, status = os.waitpid(self._pid, os.WNOHANG)
            except ChildProcessError:  # the program ignores SIGCHLD
                pid, status = self._pid, 0
            self._returncode = os.waitstatus_to_exitcode(status) if pid else None
        return self._returncode

    def _kill(self) -> None:
        if self._status() is None:  # it may be too young to have a session
            os.kill(self._pid, signal.SIGKILL)
        os.killpg(self._pid, signal.SIGKILL)


class _Spawned(_Process):
    def _start(self, task: Task) -> Pipe:
        import cloudpickle

        pickled = cloudpickle.dumps(task)
        (ours, their_end), (theirs, our_end) = os.pipe(), os.pipe()
        pipe = Pipe(ours, our_end)
        try:
            self._process = subprocess.Popen(
                [sys.executable, "-c", _STARTER, *map(str, sys.path)],
                stdin=theirs,
                stdout=their_end,
                start_new_session=True,
                creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
            )
        finally:
            os.close(theirs)
            os.close(their_end)
        pipe.send(pickled)
        return pipe

    def _status(self) -> int | None:
        return self._process.poll()

    def _kill(self) -> None:
        if sys.platform == "win32":
            self._process.kill()
        else:
            os.killpg(self._process.pid, signal.SIGKILL)
