"""Cases run in worker processes, so that a crash or a hang costs one case and no more."""

import math
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from mbdcore.cosim.backends.interface import Value
from mbdcore.cosim.rows import RowBuffer
from mbdcore.errors import MbdError
from mbdcore.host.patience import AwakeClock
from mbdcore.host.shared_memory import SharedMemory
from mbdcore.host.worker import Worker, WorkerDied, start_worker
from mbdcore.host.worker_side import Channel
from mbdcore.io.values import parse_real
from mbdcore.tools.run.supervisor import culprit
from mbdcore.tools.sweep.cases import MOST_OPEN_JOBS, Batch, Open, serve_cases
from mbdcore.tools.sweep.jobs import Job, Outcome

_POLL_SECONDS = 0.05
_SHARED_ROWS = 64


class TimeLimits(NamedTuple):
    """In seconds of wall time, less any for which the sweep was suspended."""

    case: float = 3600.0
    step: float = 60.0


def time_limits(timeout: float | str | None) -> TimeLimits:
    if timeout is None:
        return TimeLimits()
    if not (seconds := parse_real("timeout", timeout, "s")) > 0:
        raise MbdError(f"timeout must be above 0, not {timeout}.")
    return TimeLimits(seconds, math.inf)


class Stopped(Exception):
    """The sweep has no more use for these cases."""


class _OutOfTime(Exception):
    pass


class Runners:
    """A worker process for each thread that calls `run`. `limits` may be changed meanwhile."""

    def __init__(self, limits: TimeLimits, serve: Callable[[Channel], None] = serve_cases) -> None:
        self.limits, self._serve, self._stop = limits, serve, threading.Event()
        self._by_thread: dict[int, _Runner] = {}

    def run(self, job: Job, cases: Sequence[Mapping[str, Value]]) -> tuple[list[Outcome], float]:
        """The outcomes, and the seconds that they took."""
        began = time.perf_counter()
        runner = self._by_thread.setdefault(threading.get_ident(), _Runner(self._serve, self._stop))
        with runner.busy:
            return runner.run(job, cases, self.limits), time.perf_counter() - began

    def close(self) -> None:
        self._stop.set()
        for runner in list(self._by_thread.values()):
            with runner.busy:
                runner.close()


class _Runner:
    def __init__(self, serve: Callable[[Channel], None], stop: threading.Event) -> None:
        self._serve, self._stop = serve, stop
        self.busy = threading.Lock()
        self._worker: Worker | None = None
        self._memories: dict[str, SharedMemory] = {}
        """For each job that the worker has open."""

    def close(self) -> None:
        if self._worker:
            self._worker.close()
        self._worker = None
        self._memories.clear()

    def run(
        self, job: Job, cases: Sequence[Mapping[str, Value]], limits: TimeLimits
    ) -> list[Outcome]:
        outcomes: list[Outcome] = []
        while len(outcomes) < len(cases):
            worker = self._opened(job)
            buffer = RowBuffer(self._memories[job.key].data, job.columns)
            worker.send(Batch(job.key, cases[len(outcomes) :]))
            try:
                while len(outcomes) < len(cases) and not worker.has_returned:
                    if outcome := self._answer(worker, limits, buffer):
                        outcomes.append(outcome)
            except (WorkerDied, _OutOfTime) as failure:
                who, now = culprit(job.labels, buffer), float(buffer.state["time"][0])
                remedy = " Allow more with --timeout." * isinstance(failure, _OutOfTime)
                outcomes.append(Outcome({}, f"{who} {failure} at t = {now:.10g} s.{remedy}"))
                self.close()
        return outcomes

    def _opened(self, job: Job) -> Worker:
        if self._stop.is_set():
            raise Stopped
        if self._worker and not self._worker.is_running():  # it has been idle for too long
            self.close()
        self._worker = worker = self._worker or start_worker(self._serve, "spawn")
        if job.key not in self._memories:
            if len(self._memories) == MOST_OPEN_JOBS:  # as the worker does
                del self._memories[next(iter(self._memories))]
            rows = None if job.metrics else _SHARED_ROWS  # metrics take a row at every step
            memory = SharedMemory(RowBuffer.size(job.columns, rows), worker.folder)
            worker.send(Open(job, memory))
            try:
                self._answer(worker, TimeLimits(math.inf, math.inf), None)
            except WorkerDied as death:
                raise MbdError(f"A worker process {death} while loading the system.") from None
            self._memories[job.key] = memory
        return worker

    def _answer(self, worker: Worker, limits: TimeLimits, buffer: RowBuffer | None) -> Any:
        """None if the worker has returned instead."""
        clock, stepped_at, steps = AwakeClock(), 0.0, None
        while not self._stop.is_set():
            message = worker.receive(_POLL_SECONDS)
            if message is not None or worker.has_returned:
                return message
            now = clock.now()
            if buffer and buffer.state["steps"][0] != steps:
                steps, stepped_at = int(buffer.state["steps"][0]), now
            if now > limits.case:
                raise _OutOfTime(f"passed the time limit of {limits.case:g} s for a case")
            if now - stepped_at > limits.step:
                raise _OutOfTime(f"passed the time limit of {limits.step:g} s for a step")
        raise Stopped
