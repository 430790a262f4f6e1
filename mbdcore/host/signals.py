"""Requests to end the program: Ctrl-C, a polite kill and a closed terminal."""

import math
import os
import signal
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from mbdcore.host.patience import wait_awake
from mbdcore.host.scratch import remove_scratch_folders

INTERRUPTED = 130
"""The exit status."""
ENDINGS = [s for s in signal.Signals if s.name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK")]
_PATIENCE_SECONDS = 1.0


@contextmanager
def on_request_to_end(act: Callable[[], object]) -> Iterator[None]:
    """Call `act` on the main thread instead of ending. What `nohup` ignores stays ignored.

    A later Ctrl-C acts at once, in case the first is not heard.
    """
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous = {number: signal.getsignal(number) for number in ENDINGS}
    previous = {n: h for n, h in previous.items() if h != signal.SIG_IGN or n == signal.SIGINT}
    first = math.inf

    def handle(number: int, frame: object) -> None:
        nonlocal first
        first = min(first, now := time.monotonic())
        if number == signal.SIGINT and now > first + _PATIENCE_SECONDS:
            raise KeyboardInterrupt
        act()

    for number in previous:
        signal.signal(number, handle)
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)


@contextmanager
def ending_promptly() -> Iterator[None]:
    """For a whole program: a request to end raises KeyboardInterrupt, and is then enforced.

    Python does not see a signal while it waits for a compiler or is in a library's code. A thread
    does, and ends the process, unless an inner `on_request_to_end` has taken the duty over.
    """
    if threading.current_thread() is not threading.main_thread():
        yield
        return

    def interrupt() -> None:
        raise KeyboardInterrupt

    def enforce(handler: object) -> None:
        with listening:
            while numbers := listening.recv(1):
                is_ours = numbers[0] in ENDINGS and signal.getsignal(signal.SIGINT) is handler
                if is_ours and not wait_awake(left, _PATIENCE_SECONDS):
                    remove_scratch_folders()
                    os.write(2, b"Interrupted.\n")
                    os._exit(INTERRUPTED)

    (listening, waking), left = socket.socketpair(), threading.Event()
    waking.setblocking(False)
    with waking, on_request_to_end(interrupt):
        previous = signal.set_wakeup_fd(waking.fileno())
        handler = signal.getsignal(signal.SIGINT)
        threading.Thread(target=enforce, args=[handler], daemon=True).start()
        try:
            yield
        finally:
            left.set()
            signal.set_wakeup_fd(previous)
