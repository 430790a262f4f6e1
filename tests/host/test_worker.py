import signal
import sys
import threading
import time
from contextlib import closing

import pytest

from mbdcore.host.worker import start_worker


@pytest.mark.skipif(sys.platform == "win32", reason="needs an interval timer")
def test_a_wait_ends_though_a_signal_is_handled_past_its_timeout():
    gate = threading.Event()
    previous = signal.signal(signal.SIGALRM, lambda number, frame: time.sleep(0.1))
    with closing(start_worker(lambda channel: channel.send(gate.wait(60)), "thread")) as worker:
        signal.setitimer(signal.ITIMER_REAL, 0.01)
        try:
            assert worker.receive(0.05) is None
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
            signal.signal(signal.SIGALRM, previous)
            gate.set()
