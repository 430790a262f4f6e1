"""The caller's side of a run: it takes the worker's rows, and knows what became of the worker."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from mbdcore.cosim.backends.interface import TEXT_TYPES, Value
from mbdcore.cosim.loop.tables import fields
from mbdcore.cosim.plan import Plan
from mbdcore.cosim.rows import RowBuffer
from mbdcore.cosim.summary import Summary
from mbdcore.errors import MbdError
from mbdcore.host.patience import AwakeClock
from mbdcore.host.worker import Worker, WorkerDied
from mbdcore.host.worker_side import Interrupt
from mbdcore.kernel.jit import Floats
from mbdcore.tools.run import stepping as told
from mbdcore.tools.run.outputs import Outputs

_POLL_SECONDS = 0.05
_GRACE_SECONDS, _BENCH_GRACE_SECONDS = 0.5, 1.5
"""For a worker to end when asked. On a bench it also sees its peers off."""


def culprit(labels: Sequence[str], buffer: RowBuffer) -> str:
    """The component that a worker was in, as the subject of a sentence."""
    calling = int(fields(buffer.state[0]).calling)
    known = 0 < calling <= len(labels)  # a wild write can hit anything
    return labels[calling - 1] if known else "The simulation"


class Supervisor:
    def __init__(self, plan: Plan, buffer: RowBuffer, outputs: Outputs) -> None:
        self._plan, self._buffer, self._outputs = plan, buffer, outputs
        self._clock = fields(buffer.state[0])
        self.on_progress: Callable[[float], object] = lambda time: None
        self.on_overruns: Callable[[int], object] = lambda count: None
        self.on_rows: Callable[[Floats], object] = lambda rows: None
        self.final_values: Mapping[str, Mapping[str, Value]] = {}
        self._summary: Summary | None = None
        self._taken = self._counted = 0
        self._began = self._deadline = math.inf
        self._now = AwakeClock().now
        types = (port.variable.type for port in plan.recorded)
        self._text_columns = [i for i, kind in enumerate(types, 1) if kind in TEXT_TYPES]

    def interrupt(self) -> None:
        """Safe in a signal handler."""
        grace = _BENCH_GRACE_SECONDS if self._plan.system.bench_components else _GRACE_SECONDS
        self._deadline = min(self._deadline, self._now() + grace)
        self._clock.halt = True

    def supervise(self, worker: Worker) -> Summary:
        """Until the worker has ended. Raises MbdError, or KeyboardInterrupt, unless all is well."""
        try:
            self._follow(worker)
        except WorkerDied as death:
            self._take_the_rest()
            raise MbdError(f"{self._culprit()} {death} {self._when()}.") from None
        except BaseException:
            self._wind_down(worker)
            raise
        if not worker.has_returned:
            message = f"Interrupted {self._when()}. {self._culprit()} did not respond."
            self._take_the_rest()
            raise KeyboardInterrupt(message)
        if self._summary is None:
            raise MbdError(f"{self._culprit()} called sys.exit {self._when()}.")
        if self._summary.outcome == "interrupted":
            raise KeyboardInterrupt(self._summary.message)
        return self._summary

    def _follow(self, worker: Worker) -> None:
        while not worker.has_returned and self._now() < self._deadline:
            if self._deadline < math.inf:
                worker.send(Interrupt())
            message = worker.receive(_POLL_SECONDS)
            if message is not None:
                self._handle(worker, message)
                # The time that writing took is not the worker's fault.
                self._deadline = max(self._deadline, self._now() + _GRACE_SECONDS / 2)
            elif not worker.has_returned:
                self._take_while_silent()
            self._outputs.keep_current(self.summary_so_far)

    def _handle(self, worker: Worker, message: object) -> None:
        match message:
            case told.Initialized(files_read):
                self._outputs.open(files_read)
                self._began = time.monotonic()
                worker.send(True)
            case told.Rows(end, None):
                rows = self._copied(end)
                worker.send(True)
                self._take(rows)
            case told.Rows(end, rows) if rows is not None:
                self._take(rows[self._taken - end + len(rows) :])
            case told.NewText(text):
                self._outputs.recorder.texts.number(text)
            case told.Restarted():
                self._taken = self._counted = 0
                self._outputs.restart()
            case told.Overruns(count):
                self.on_overruns(count)
            case told.Stepped(summary, final_values):
                self._summary, self.final_values = summary, final_values

    def _copied(self, end: int) -> Floats:
        ring = self._buffer.rows
        return np.asarray(ring.take(np.arange(self._taken, end) % len(ring), axis=0))

    def _readable(self, rows: Floats) -> Floats:
        """Up to the first row with a text whose message has yet to arrive."""
        is_known = rows[:, self._text_columns] < len(self._outputs.recorder.texts.texts)
        return rows[: np.logical_and.accumulate(is_known.all(axis=1)).sum()]

    def _take(self, rows: Floats) -> None:
        if len(rows):
            self._taken += len(rows)
            self._outputs.take(rows)
            self.on_rows(rows)
            self.on_progress(float(rows[-1, 0]))

    def _take_while_silent(self) -> None:
        """A slow or hung worker hands nothing over. Rows counted a poll ago are surely whole."""
        if self._began < math.inf:
            rows = self._copied(self._counted)
            written = int(self._clock.rows_written)
            if self._counted <= written < self._taken + len(self._buffer.rows):  # none overwritten
                self._take(self._readable(rows))
                self._counted = written

    def _take_the_rest(self) -> None:
        written = int(self._clock.rows_written)
        if self._began < math.inf and written <= self._taken + len(self._buffer.rows):
            self._take(self._readable(self._copied(written)))

    def _wind_down(self, worker: Worker) -> None:
        """Writing has failed. The worker should still end in order, for a bench's safe values."""
        self.interrupt()
        worker.send(Interrupt())
        with suppress(Exception):
            while not worker.has_returned and self._now() < self._deadline:
                worker.send(True)
                worker.receive(_POLL_SECONDS)

    def _culprit(self) -> str:
        return culprit([c.label for c in self._plan.system.components], self._buffer)

    def _when(self) -> str:
        if self._began == math.inf:
            return "during initialization"
        return f"at t = {float(self._clock.time):.10g} s"

    def summary_so_far(self, outcome: str, message: str) -> Summary:
        """The worker's summary, or else what is known without it."""
        if self._summary:
            return replace(self._summary, outcome=outcome, message=message)
        return bare_summary(self._plan, self._buffer, self._began, outcome, message)


def bare_summary(
    plan: Plan, buffer: RowBuffer, began: float, outcome: str, message: str
) -> Summary:
    """What the loop's clock tells of a run that `began` at that monotonic time."""
    clock = fields(buffer.state[0])
    settings, wall_time = plan.settings, max(time.monotonic() - began, 0.0)
    end = float(clock.time) if wall_time else settings.start
    return Summary(
        outcome=outcome,
        message=message,
        algorithm=settings.algorithm or "automatic",
        start_time=settings.start,
        end_time=end,
        steps=int(clock.steps),
        rejected_steps=0,
        iterations=0,
        threads=1,
        wall_time=wall_time,
        real_time_factor=(end - settings.start) / wall_time if wall_time else 0.0,
        finished=False if settings.finished else None,
    )
