"""The inside of a worker, and the messages that pass between it and its caller."""

import ctypes
import faulthandler
import gc
import io
import logging
import logging.handlers
import os
import pickle
import queue
import shutil
import signal
import sys
import tempfile
import threading
import traceback
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from mbdcore.errors import MbdError
from mbdcore.host.signals import ENDINGS

_BUFFERED_FILES = {io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom}
_ORPHAN_SECONDS = 1.0
"""How long a function may take to end in order once its caller is gone."""


class Closed:
    """The other process is gone."""


class Dismissed:
    """The caller has no more use for the worker."""


class Interrupt:
    """The function is asked to end."""


class Ended(NamedTuple):
    error: BaseException | None


class Channel:
    """The worker's end of the conversation."""

    def __init__(self, send: Callable[[object], None]) -> None:
        self.send = send
        self.on_interrupt: Callable[[], object] = lambda: None
        self.on_orphaned: Callable[[], object] = lambda: None
        """Called if the caller's process is killed. Both are called on another thread."""
        self.on_abandoned: Callable[[], object] = lambda: None
        """Called by a caller that leaves a thread behind, since it cannot be ended."""
        self.descriptors: Sequence[int] = ()
        """Of its pipes, in a process."""
        self._inbox: queue.Queue[Any] = queue.Queue()  # see Worker

    def deliver(self, message: object) -> None:
        if isinstance(message, Interrupt | Closed):
            self.on_interrupt()
        if not isinstance(message, Interrupt):
            self._inbox.put(message)

    def receive(self, timeout: float | None = None) -> Any:
        """The next message. Raises SystemExit if none comes in time, or none can come."""
        with suppress(queue.Empty):
            message = self._inbox.get(timeout=timeout)
            if not isinstance(message, Closed | Dismissed):
                return message
            self._inbox.put(message)
        raise SystemExit


class Task(NamedTuple):
    function: Callable[[Channel], None]
    folder: Path
    """For the worker's temporary files."""
    callers_folders: Sequence[Path]
    log_levels: Mapping[str, int]


class Pipe:
    """Pickled messages, both ways."""

    def __init__(self, incoming: int, outgoing: int) -> None:
        self._incoming, self._outgoing = os.fdopen(incoming, "rb"), os.fdopen(outgoing, "wb")
        self.descriptors = incoming, outgoing
        self._sending = threading.Lock()

    def send(self, message: object) -> None:
        """That the other end is gone is for the reader to notice."""
        data = pickle.dumps(message)
        with self._sending, suppress(OSError, ValueError):
            self._outgoing.write(data)
            self._outgoing.flush()

    def read(self) -> Any:
        try:
            return pickle.load(self._incoming)
        except (EOFError, OSError, pickle.UnpicklingError):
            return Closed()

    def relay(self, take: Callable[[object], None]) -> object:
        """Pass all messages on, and give the last."""
        with self._incoming:
            while True:
                take(message := self.read())
                if isinstance(message, Closed | Dismissed):
                    return message

    def close(self) -> None:
        with suppress(OSError):
            self._outgoing.close()


def call(function: Callable[[Channel], None], channel: Channel) -> Ended:
    try:
        function(channel)
    except SystemExit:
        pass
    except BaseException as error:
        return Ended(error)
    return Ended(None)


def _portable(error: BaseException | None) -> BaseException | None:
    """A traceback cannot be pickled, and nor can every exception."""
    if error is None:
        return None
    if isinstance(error, MbdError | OSError):
        return MbdError(str(error))
    return RuntimeError("".join(["In the worker:\n", *traceback.format_exception(error)]))


class _Forwarder(logging.handlers.QueueHandler):
    def __init__(self, pipe: Pipe) -> None:
        logging.Handler.__init__(self)
        self._pipe = pipe

    def enqueue(self, record: logging.LogRecord) -> None:
        self._pipe.send(record)


def _serve(task: Task, pipe: Pipe) -> None:
    for number in ENDINGS:  # they are for the caller to act on
        signal.signal(number, lambda number, frame: None)
    tempfile.tempdir = os.environ["TMPDIR"] = os.environ["TMP"] = str(task.folder)
    for name, level in task.log_levels.items():
        logger = logging.getLogger(name)
        logger.setLevel(level)
        logger.propagate = name != "mbdcore"
        logger.handlers = [] if logger.propagate else [_Forwarder(pipe)]
    channel, ended = Channel(pipe.send), threading.Event()
    channel.descriptors = pipe.descriptors
    listener = threading.Thread(target=_listen, args=(task, pipe, channel, ended), daemon=True)
    listener.start()
    error = _portable(call(task.function, channel).error)
    # A script may have left files open. What was there before the task is frozen, and not listed.
    files = [thing for thing in gc.get_objects() if type(thing) in _BUFFERED_FILES]
    for stream in (sys.stdout, sys.stderr, *files):
        with suppress(AttributeError, OSError, ValueError):
            stream.flush()
    ended.set()
    pipe.send(Ended(error))
    listener.join()


def _listen(task: Task, pipe: Pipe, channel: Channel, ended: threading.Event) -> None:
    if isinstance(pipe.relay(channel.deliver), Dismissed):
        return
    with suppress(OSError):
        channel.on_orphaned()
    for wait in (0, _ORPHAN_SECONDS):  # again, for what the function has made meanwhile
        ended.wait(wait)
        for folder in task.callers_folders:
            shutil.rmtree(folder, ignore_errors=True)
    if sys.platform != "win32":
        os.killpg(0, signal.SIGKILL)
    os._exit(1)


def serve_forked(task: Task, pipe: Pipe) -> None:
    os.setsid()
    gc.freeze()  # a collection would copy every page of the caller's
    signal.set_wakeup_fd(-1)
    faulthandler.disable()  # the caller tells of a crash
    # Another thread, such as a progress bar's, may have held the lock of the old one.
    _kept, sys.stderr = sys.stderr, os.fdopen(2, "w", 1, errors="backslashreplace", closefd=False)
    flush_c_streams = ctypes.CDLL(None).fflush
    _serve(task, pipe)
    flush_c_streams(None)


def main() -> None:
    """A spawned worker talks over its standard input and output, and prints to standard error."""
    gc.set_threshold(100_000)  # collecting during the large imports costs a fifth of the start
    pipe = Pipe(os.dup(0), os.dup(1))
    os.dup2(2, 1)
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    if isinstance(pickled := pipe.read(), bytes):
        task = pickle.loads(pickled)
        gc.freeze()
        _serve(task, pipe)
