"""Time limits that a pause of the waiting process does not use up."""

import threading
import time

_POLL_SECONDS, _LONGEST_GAP = 0.05, 0.1


class AwakeClock:
    """For a loop that polls. A long gap between two readings counts as a short one.

    While the process or the machine was paused, what the loop waits for could not go on either.
    """

    def __init__(self) -> None:
        self._seconds, self._read_at = 0.0, time.monotonic()

    def now(self) -> float:
        before, self._read_at = self._read_at, time.monotonic()
        self._seconds += min(self._read_at - before, _LONGEST_GAP)
        return self._seconds


def wait_awake(event: threading.Event, seconds: float) -> bool:
    """As `event.wait`, by an `AwakeClock`."""
    clock = AwakeClock()
    while not event.wait(_POLL_SECONDS) and clock.now() < seconds:
        pass
    return event.is_set()
