"""A paced run that a script steers: one thread steps, one writes, and the script's is free."""

import atexit
import gc
import math
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from typing import Any, NoReturn, Self, TypeVar

from mbdcore.cosim.backends.interface import Value
from mbdcore.cosim.coding import decoded
from mbdcore.cosim.execution import Setting
from mbdcore.cosim.loop.tables import fields
from mbdcore.cosim.realtime import (
    DRAIN_SECONDS,
    Realtime,
    measure_steps,
    quiet_interpreter,
    step_paced,
    warm_up,
)
from mbdcore.cosim.selection import changed_values
from mbdcore.cosim.simulation import Simulation
from mbdcore.cosim.summary import Summary
from mbdcore.cosim.system import Port
from mbdcore.cosim.waiting import Awaited, Instant, Wait, seconds, shaped
from mbdcore.errors import MbdError, WaitTimeout
from mbdcore.host.patience import wait_awake
from mbdcore.results.recording import Recorder, Result
from mbdcore.tools.run.supervisor import culprit

Answer = TypeVar("Answer")

_POLL_SECONDS = 1e-3
_SEAMLESS_SECONDS = 0.5
"""A wait that comes this soon after a set or another wait takes up where that has left off."""
_PATIENCE_SECONDS = 2.0
"""For the loop to answer, on top of two steps, before harsher means are tried."""


class _NotRecorded(Exception):
    """The rows cannot answer a condition."""


class PacedSimulation:
    """Runs against the clock from its creation until it is closed, fails or reaches its stop time.

    Whichever it is, the links send their safe values at once. A failure is raised by the next
    call, or else on closing.
    """

    def __init__(
        self,
        simulation: Simulation,
        options: Realtime,
        recorder: Recorder,
        on_set: Callable[[Setting], object],
        meanwhile: Callable[[], object],
    ) -> None:
        self._simulation, self._recorder, self._on_set = simulation, recorder, on_set
        self._meanwhile = meanwhile
        self.plan = plan = simulation.plan
        self._rows, self._clock = simulation.engine.rows, fields(simulation.engine.clock[0])
        self._pace = fields(simulation.engine.realtime[0])
        self._columns = {port: column for column, port in enumerate(plan.recorded, 1)}
        self._ports = cache(plan.system.ports)
        self._requests: deque[tuple[Callable[[], Any], Future[Any]]] = deque()
        self._error: BaseException | None = None
        self._has_raised = self._is_closed = False
        self._abandoned = ""
        """Why the script has ended the run before its time."""
        self._stepped, self._finished = threading.Event(), threading.Event()
        self._first_fresh_row = 1  # warming up wipes the first one
        self._left_off = 1, time.monotonic()
        """The row at which the next wait may take up, and the time of the wall clock then."""
        simulation.keeps_final_values = True
        measure_steps(simulation, options)
        simulation.when_asked(self._serve)
        warm_up(simulation)
        # The files are finished on the writing thread, once the links are closed.
        self._finish, simulation.on_close = simulation.on_close, lambda: None
        self._quiet = ExitStack()
        self._quiet.enter_context(quiet_interpreter())
        atexit.register(self.close)
        threading.Thread(target=self._write, name="writing", daemon=True).start()
        threading.Thread(target=self._step, args=[options], name="stepping", daemon=True).start()

    def _step(self, options: Realtime) -> None:
        simulation = self._simulation
        with self._noting_failure():
            step_paced(simulation, options)
        if self._error:
            simulation.outcome, simulation.message = "failed", str(self._error)
        elif self._abandoned:
            simulation.outcome, simulation.message = "interrupted", self._abandoned
        with self._noting_failure():
            simulation.close()
        self._stepped.set()

    def _serve(self) -> None:
        """Between two steps, on the stepping thread."""
        while self._requests:
            work, answer = self._requests.popleft()
            answer.set_result(work())

    def _write(self) -> None:
        simulation, is_over = self._simulation, False
        with self._noting_failure():
            while not is_over:
                is_over = self._stepped.wait(DRAIN_SECONDS)
                simulation.drain(simulation.on_rows or self._recorder.take)
                self._meanwhile()
                gc.collect(1)
        if not is_over:
            simulation.interrupt()
            self._stepped.wait()
        if self._error:
            simulation.outcome, simulation.message = "failed", str(self._error)
        with self._noting_failure(), self._quiet:
            self._finish()
        self._finished.set()

    @contextmanager
    def _noting_failure(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            self._error = self._error or error

    def _raise_failure(self) -> None:
        if self._error:
            wait_awake(self._stepped, _PATIENCE_SECONDS)  # so that the safe values are out
            self._has_raised = True
            raise self._error

    def _refuse(self) -> NoReturn:
        self._raise_failure()
        why = "it was closed." if self._is_closed else self._simulation.message
        why = why or f"it has reached its stop time of {self._simulation.time:.10g} s."
        raise MbdError(f"The simulation cannot go on: {why}")

    def _request(self, work: Callable[[], Answer]) -> Future[Answer]:
        answer: Future[Answer] = Future()
        self._requests.append((work, answer))
        self._pace.asked = True
        return answer

    def _between_steps(self, work: Callable[[], Answer]) -> Answer | None:
        """Have the stepping thread do it. Gives None if the run has ended first."""
        answer = self._request(work)
        while not self._stepped.is_set():
            with suppress(TimeoutError):
                return answer.result(0.01)
        return answer.result() if answer.done() else None

    @property
    def time(self) -> float:
        """Where the last step has ended."""
        self._raise_failure()
        return self._simulation.time

    @property
    def overruns(self) -> int:
        return self._simulation.overruns

    @property
    def running(self) -> bool:
        self._raise_failure()
        return not self._stepped.is_set()

    def set(self, values: Mapping[str, object]) -> float:
        """New values for inputs and tunable parameters, all in one step. Gives its start time."""
        parsed = changed_values(self.plan.system, self.plan.drivers, values)

        def apply() -> float:
            now = self._simulation.time
            if parsed:
                self._on_set((now, parsed))
            self._simulation.put(parsed)
            self._first_fresh_row = int(self._clock.rows_written)
            return now

        if not self.running or (when := self._between_steps(apply)) is None:
            self._refuse()
        self._left_off = self._first_fresh_row, time.monotonic()
        return when

    def __setitem__(self, name: str, value: object) -> None:
        self.set({name: value})

    def __getitem__(self, name: str) -> Any:
        """Any variable, or an array of them, after the latest step. That comes after any set."""
        return self.get([name])[name]

    def get(self, names: Sequence[str]) -> dict[str, Any]:
        """Several variables of one and the same step, with its "time"."""
        names = [names] if isinstance(names, str) else names
        ports = {name: self._ports(name) for name in names if name != "time"}
        now = self._present([port for group in ports.values() for port in group])
        return {"time": now.time} | {n: shaped(n, p, now.read(p)) for n, p in ports.items()}

    def _present(self, ports: Sequence[Port]) -> Instant:
        """The last row, which costs the loop nothing. Only what that lacks is asked for."""
        if self._clock.has_one_grid and all(port in self._columns for port in ports):
            while self.running and self._clock.rows_written <= self._first_fresh_row:
                self._stepped.wait(_POLL_SECONDS / 10)
            while (newest := int(self._clock.rows_written) - 1) > 0:
                if instant := self._row(newest):
                    return instant

        def sample() -> tuple[float, list[Value] | MbdError]:
            try:
                return self._simulation.time, self._simulation.read(ports)
            except MbdError as error:  # the script's slip does not end the run
                return math.nan, error

        answer = self._between_steps(sample) if self.running else None
        self._raise_failure()
        when, values = answer or (self._simulation.time, list(map(self._final_value, ports)))
        if isinstance(values, MbdError):
            raise values
        known = dict(zip(ports, values, strict=True))
        return Instant(when, lambda ports: [known[port] for port in ports])

    def _final_value(self, port: Port) -> Value:
        source, route = self.plan.system.source(port)
        final = self._simulation.final_values.get(source.component, {})
        if source.element not in final:
            last = self._row(int(self._clock.rows_written) - 1)
            if last and last.time == self._simulation.time and port in self._columns:
                return last.read([port])[0]
            self._refuse()
        value: Value = route.apply(final[source.element])
        return value

    def _row(self, number: int) -> Instant | None:
        """None if the loop has overwritten it."""
        row, texts = self._rows[number % len(self._rows)].copy(), self._simulation.texts

        def read(ports: Sequence[Port]) -> list[Value]:
            if not all(port in self._columns for port in ports):
                raise _NotRecorded
            return [decoded(port.variable, row[self._columns[port]], texts) for port in ports]

        # The loop stays out of rows that are not drained, and may be writing the next one.
        is_whole = number >= self._clock.rows_read
        is_whole |= self._clock.rows_written - number < len(self._rows)
        return Instant(float(row[0]), read) if is_whole else None

    def wait_until(
        self, condition: Awaited, timeout: float | str = 10.0, *, lasting: float | str = 0.0
    ) -> float:
        """Give the time at which a condition comes true, once it has held for `lasting`.

        It is a text such as "drum.w_r < 2 rpm", or a function such as `lambda s: s["x"] < 2`.
        Raises WaitTimeout after `timeout` of simulated time, or if the run reaches its end.
        """
        wait = Wait(self.plan.system, condition, timeout, lasting)
        self._raise_failure()
        try:
            is_over = self._wait_on_rows(wait)
        except _NotRecorded:
            is_over = self._wait_on_samples(wait)
        if not is_over:
            self._raise_failure()
            raise WaitTimeout(wait.complaint(f"before the run ended at t = {self.time:.10g} s"))
        return wait.since

    def _wait_on_rows(self, wait: Wait) -> bool:
        if wait.reads_for_itself:
            raise _NotRecorded
        number, when = self._left_off
        if time.monotonic() > when + _SEAMLESS_SECONDS:
            number = max(int(self._clock.rows_written) - 1, self._first_fresh_row)
        while True:
            has_ended = self._stepped.is_set()
            while number < self._clock.rows_written:
                if (instant := self._row(number)) is None:
                    raise MbdError("The condition is checked more slowly than the run goes on.")
                self._left_off = number, time.monotonic()
                if wait.is_over(instant):
                    return True
                number += 1
            if has_ended:
                return False
            self._stepped.wait(_POLL_SECONDS)

    def _wait_on_samples(self, wait: Wait) -> bool:
        while True:
            has_ended = self._stepped.is_set()
            now = self._present(wait.ports)
            if not wait.ports:  # a function, which says what it needs only as it runs
                now = Instant(now.time, lambda ports: self._present(ports).read(ports))
            is_over = wait.is_over(now)
            newest = max(int(self._clock.rows_written) - 1, self._first_fresh_row)
            self._left_off = newest, time.monotonic()
            if is_over or has_ended:
                return is_over
            self._stepped.wait(_POLL_SECONDS)

    def advance(self, duration: float | str) -> None:
        """Wait while that much simulated time passes."""
        end = self.time + seconds("duration", duration) - self._clock.slack
        while self.running and self.time < end:
            self._stepped.wait(min(max(end - self.time, 0) / 2 + _POLL_SECONDS / 10, 0.05))
        if self.time < end:
            self._refuse()
        self._left_off = 0, -math.inf

    def step(self) -> None:
        """Wait until another step has been taken."""
        self.advance(2 * self._clock.slack)

    def summary(self) -> Summary:
        """Of the whole run, so this closes it."""
        self.close()
        return self._simulation.summary()

    def result(self) -> Result:
        """The rows and the summary, so this closes the run."""
        return self._recorder.result(self.summary())

    def close(self) -> None:
        """End the run after one more step, and finish its files."""
        atexit.unregister(self.close)
        simulation, self._is_closed = self._simulation, True
        patience = _PATIENCE_SECONDS + 2 * self.plan.settings.step
        try:
            self._request(simulation.end_after_next_step)
            wait_awake(self._stepped, patience)
        finally:
            if not self._stepped.is_set():
                simulation.interrupt()
                if not wait_awake(self._stepped, patience):
                    self._give_up()
        self._finished.wait()
        if not self._has_raised:
            self._raise_failure()

    def _give_up(self) -> None:
        """A thread cannot be ended, but the peers and the files need not wait for it."""
        simulation = self._simulation
        who = culprit([c.label for c in self.plan.system.components], simulation.buffer)
        self._error = self._error or MbdError(f"{who} hangs at t = {simulation.time:.10g} s.")
        with self._noting_failure():
            simulation.abandon_links()
        self._stepped.set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is None:
            self.close()
            return
        self._abandoned = f"The script ended with {type(error).__name__}: {error}".rstrip(": ")
        try:
            self.close()
        except MbdError as failure:  # it must not hide the script's own error
            error.add_note(f"The run failed as well: {failure}")
