"""A system that is running: to its end in one go, or step by step under a program's control."""

import logging
import math
import time
import weakref
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from mbdcore.cosim import histories
from mbdcore.cosim.backends.instance import Instance, Texts
from mbdcore.cosim.backends.interface import Value
from mbdcore.cosim.driver import Driver, plain_range
from mbdcore.cosim.execution import Snapshot, TakeRows, build_libraries
from mbdcore.cosim.loop import stepping
from mbdcore.cosim.loop import tables as t
from mbdcore.cosim.loop.driving import NOT_TAKEN
from mbdcore.cosim.plan import Plan
from mbdcore.cosim.recovery import CheckedExecution, History
from mbdcore.cosim.rows import RowBuffer
from mbdcore.cosim.selection import changed_values
from mbdcore.cosim.summary import Summary, summarize
from mbdcore.cosim.system import Component, Port, System
from mbdcore.cosim.waiting import Awaited, Instant, Wait, seconds, shaped
from mbdcore.errors import MbdError, WaitTimeout
from mbdcore.kernel.jit import Integers

__all__ = ["SavedState", "Simulation", "build_libraries"]

_NUMBERS = frozenset({float, int, np.float64})
_logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class SavedState:
    """What `Simulation.save` gives. It can be restored any number of times."""

    time: float
    _owner: "Simulation"
    _snapshot: Snapshot
    _pending: Mapping[Port, Value]
    _history: History


class Simulation:
    """Entering it, or `start`, initialises the system. Leaving it, or `close`, frees it.

    If `open_ended`, it has no stop time. `buffer` and `texts` let another process read the rows.
    """

    def __init__(
        self,
        system: System | Plan,
        buffer: RowBuffer | None = None,
        texts: Texts | None = None,
        open_ended: bool = False,
    ) -> None:
        plan = system if isinstance(system, Plan) else Plan(system)
        self.texts = texts or Texts()
        self.outcome, self.message = "failed", ""
        self.denied: list[str] = []
        """What a paced run asked of the system in vain."""
        self.keeps_final_values = False
        self.final_values: dict[Component, dict[str, Value]] = {}
        """If kept: every variable as the run left it, by element name. Histories are whole."""
        self.on_rewind: Callable[[int], None] = lambda rows_kept: None
        """Called before the run starts again with a better coupling, and its rows with it."""
        self.on_rows: TakeRows | None = None
        """Gets the rows that `step` and `advance` make."""
        self.row_delay = 0.0
        """The seconds for which `step` may keep rows back, so as to hand over many at once."""
        self._rows_due = 0.0
        self.on_close: Callable[[], None] = lambda: None
        self._settings = plan.settings
        self.buffer = buffer or RowBuffer(None, 1 + len(plan.recorded))
        self._clock = t.fields(self.buffer.state[0])
        self._time: Any = memoryview(self.buffer.state["time"])  # type: ignore[arg-type]
        self._stop = math.inf if open_ended else plan.latest_stop
        self._run = CheckedExecution(
            plan, self._stop, self.buffer, self.texts, lambda: self.on_rewind(0)
        )
        self._state = "new"
        self._pending: dict[Port, Value] = {}
        self._ports: dict[str, list[Port]] = {}
        self._ranges: dict[str, tuple[Port, float, float]] = {}
        """For the names that have been set, the plain numbers that need no parsing."""
        self._driver: Driver | None = None
        self._is_prepared = False
        """Whether the driver may take the next step, and knows the present outputs."""
        self._unused: list[Snapshot] = []
        self._wall_time = 0.0
        self._finished = False if plan.finished else None

    @property
    def plan(self) -> Plan:
        return self._run.plan

    @property
    def engine(self) -> t.Engine:
        return self._run.execution.engine

    @property
    def instances(self) -> Mapping[Component, Instance]:
        return self._run.execution.instances

    @property
    def time(self) -> float:
        return float(self._time[0])

    @property
    def overruns(self) -> int:
        return int(t.fields(self.engine.realtime[0]).overruns)

    def start(self) -> Self:
        if self._state == "new":
            self._run.start()
            self._state, self.outcome = "running", "completed"
            base = self._clock.base
            self._grid = float(base.origin), float(base.stride), float(base.denominator)
        return self

    def restart(self, values: Mapping[str, Value]) -> None:
        """Start a plan that `is_lone` again, with other start values by element name.

        That takes far less time than a new simulation. The values may not resize any array.
        """
        self._require("running", "ended")
        self._state = self.outcome = "failed"
        self._run.execution.restart(self._stop, values)
        self._state, self.outcome, self.message = "running", "completed", ""
        self._pending, self._is_prepared, self._wall_time = {}, False, 0.0
        self._finished = False if self.plan.finished else None

    def keep_histories(self) -> None:
        """Have the components that can do so record their internal steps, for `final_values`."""
        for component in self.plan.order if self._stop > self.time else ():
            if histories.has_history(component.interface):
                self._pending[Port(component, histories.ROW)] = 1

    def close(self) -> None:
        state, self._state, self._is_prepared = self._state, "closed", False
        if state in ("new", "closed"):
            return
        execution = self._run.execution
        try:
            for component in self.plan.order if self.keeps_final_values else ():
                with suppress(MbdError):  # one that has failed may not answer
                    self.final_values[component] = execution.read_all(component)
        finally:
            try:
                execution.close(orderly=self.outcome != "failed")
            except MbdError as error:
                self.outcome, self.message = "failed", str(error)
                raise
            finally:
                self.on_close()

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _require(self, *states: str) -> None:
        if self.start()._state not in states:
            why = "it was closed." if self._state == "closed" else self.message or "it is over."
            raise MbdError(f"The simulation cannot go on: {why}")

    def set(self, values: Mapping[str, object]) -> None:
        """New values, with units if you like, for inputs and tunable parameters from now on."""
        if self._is_prepared:
            plain: dict[Port, Value] = {}
            for name, value in values.items():
                known = self._ranges.get(name)
                if known is None or type(value) not in _NUMBERS:
                    break
                number: Any = value
                if not known[1] <= number <= known[2]:
                    break
                plain[known[0]] = float(number)
            else:
                self._pending |= plain
                return
        self._require("running")
        system = self.plan.system
        self._pending |= changed_values(system, self.plan.drivers, values)
        for name in values:
            if name not in self._ranges and (found := plain_range(system, name)):
                self._ranges[name] = found

    def __setitem__(self, name: str, value: object) -> None:
        self.set({name: value})

    def __getitem__(self, name: str) -> Any:
        """Any variable, or an array of them, as it is now. Outputs follow a set after a step."""
        driver = self._driver
        if self._is_prepared and driver and (slot := driver.slots.get(name)) is not None:
            return driver.outputs[slot]
        self._require("running", "ended")
        ports = self._ports.get(name) or self._ports.setdefault(name, self.plan.system.ports(name))
        value = shaped(name, ports, self.read(ports))
        if driver and self._is_prepared and not isinstance(value, np.ndarray):
            driver.learn_output(name, ports[0])
        return value

    def read(self, ports: Sequence[Port]) -> list[Value]:
        read, pending = self._run.execution.read, self._pending
        return [pending[port] if port in pending else read(port) for port in ports]

    def _grid_time(self, time: float, rounding: Callable[[float], int]) -> float:
        origin, stride, denominator = self._grid
        return (origin + rounding((time * denominator - origin) / stride) * stride) / denominator

    def _next_point(self) -> float:
        return self._grid_time(self.time, lambda count: math.floor(count + 1e-6) + 1)

    def step(self) -> None:
        """Go on to the next communication point."""
        if self._is_prepared and self._driver and self._step_quickly(self._driver):
            return
        self._require("running")
        after = self._next_point()
        self._advance_to(min(after, self._stop) if self.time < self._stop else after)
        self._prepare_driver()

    def _prepare_driver(self) -> None:
        execution = self._run.execution
        if self._state != "running" or execution.groups:
            return
        if not self._driver or self._driver.engine is not execution.engine:
            self._driver = Driver(execution)
        self._driver.allow(min(self._stop, execution.next_change), self._run.next_review)
        self._is_prepared = True

    def _step_quickly(self, driver: Driver) -> bool:
        """The sets and the step in one compiled call. False if nothing was done."""
        began, pending, start = time.perf_counter(), self._pending, self._time[0]
        status = driver.step(pending, self.on_rows is None)
        if status == NOT_TAKEN:
            return False
        if pending:
            self._pending = {}
            if driver.has_feedback:
                self._run.remember(start, pending)
        ended = time.perf_counter()
        self._wall_time += ended - began
        if status != t.PAUSED or (self.on_rows and ended >= self._rows_due):
            self._rows_due = ended + self.row_delay
            self._run.execution.unhandled = status
            self._go(driver.end, self.on_rows, is_driven=True)
            self._prepare_driver()
        elif self._finished is not None:
            self._note_finished(status)
        return True

    def advance(self, duration: float | str) -> None:
        """Go on for that many seconds more."""
        self._require("running")
        end = self.time + seconds("duration", duration)
        nearest = self._grid_time(end, round)
        self._advance_to(nearest if abs(nearest - end) <= self._clock.slack else end)

    def wait_until(
        self, condition: Awaited, timeout: float | str = 10.0, *, lasting: float | str = 0.0
    ) -> float:
        """Step until a condition holds. All else is as in `PacedSimulation.wait_until`."""
        wait = Wait(self.plan.system, condition, timeout, lasting)
        self._require("running", "ended")
        is_stale = bool(self._pending)  # outputs follow a set only after a step
        while is_stale or not wait.is_over(Instant(self.time, self.read)):
            if self._state != "running" or self.time >= self._stop:
                raise WaitTimeout(wait.complaint(f"before the run ended at t = {self.time:.10g} s"))
            self.step()
            is_stale = False
        return wait.since

    def _advance_to(self, end: float) -> None:
        if end >= self._stop - self._clock.slack:
            if end > self._stop + self._clock.slack:
                raise MbdError(
                    f"t = {end:.10g} s is past the stop time of {self._stop:.10g} s. Open the "
                    "simulation with a later stop."
                )
            end = self._stop
        if end > self.time:
            self._go(end, self.on_rows, is_driven=True)

    def run(self, take_rows: TakeRows | None = None) -> None:
        """Step to the end. Rows are handed over as they come, also when a step fails."""
        self._require("running")
        end = self._stop if self._stop < math.inf else self._settings.stop
        take_rows = take_rows or self.on_rows or (lambda rows: None)
        try:
            self._go(end, take_rows)
        finally:
            self.drain(take_rows)

    def run_paced(self) -> None:
        """Step against the clock, while another thread drains the rows."""
        self._go(self._stop, None, paced=True)

    def when_asked(self, answer: Callable[[], object]) -> None:
        """A paced run calls it between steps. It may `read`, `put` and `end_after_next_step`."""
        self._run.execution.answer = answer

    def put(self, values: Mapping[Port, Value]) -> None:
        self._run.set(values)

    def end_after_next_step(self) -> None:
        """As if that were the stop time, which it is in a replay."""
        self._clock.stop = self._clock.earliest_stop = min(self._next_point(), self._stop)

    def keep_step_times(self, nanoseconds: Integers) -> None:
        """Have a timed run fill this array. It keeps its coupling, as a paced one would."""
        self._run.execution.use(self.engine._replace(step_times=nanoseconds))
        self._run.is_checked = self._is_prepared = False

    def drain(self, take_rows: TakeRows) -> None:
        self.buffer.drain(take_rows)

    def interrupt(self) -> None:
        """From any thread or a signal handler: end the run after the present step."""
        self._clock.halt = True
        for component in self.plan.system.bench_components if self._state == "running" else ():
            link: Any = self.instances[component]
            link.interrupt()

    def abandon_links(self) -> None:
        """From another thread, if the stepping one hangs: send the safe values in its place."""
        for component in self.plan.system.bench_components:
            link: Any = self.instances[component]
            try:
                link.slave.release()
            except MbdError as error:
                _logger.error("%s: %s", component.label, error)

    def _go(
        self, end: float, take_rows: TakeRows | None, paced: bool = False, is_driven: bool = False
    ) -> None:
        began, self._is_prepared = time.perf_counter(), False
        try:
            if paced:
                self._run.execution.set_up(stepping.START_CLOCK)
            if self._pending:  # only now, since no output may be read between a set and a step
                pending, self._pending = self._pending, {}
                self._run.set(pending)
            status = self._run.run_to(end, take_rows, paced, is_driven)
        except BaseException as error:
            self._state, self.outcome, self.message = "failed", "failed", str(error)
            raise
        finally:
            self._wall_time += time.perf_counter() - began
        if status == t.TERMINATED:
            self._state, self.outcome = "ended", "terminated"
            self.message = f"A component asked to end the run, at t = {self.time:.10g} s."
        elif status == t.HALTED:
            self._state, self.outcome = "ended", "interrupted"
            self.message = f"Interrupted at t = {self.time:.10g} s."
        if self.plan.finished and status != t.HALTED:
            self._note_finished(status)

    def _note_finished(self, status: int) -> None:
        going_on = [port for port in self.plan.finished if not self._run.execution.read(port)]
        self._finished = all(map(self._is_at_rest, going_on))
        at_bound = self._settings.earliest_stop is not None and self.time >= self._stop
        if going_on and at_bound and status == t.PAUSED:
            self.message = (
                f"{going_on[0]} is still false at t = {self.time:.6g} s, which is as long as a run "
                "waits for it. State a stop time."
            )
            _logger.warning("%s", self.message)

    def _is_at_rest(self, finished: Port) -> bool:
        """A model that only waits to be disturbed has no event that the stop could cut short."""
        component, execution = finished.component, self._run.execution
        has_answer = "at_rest" in component.interface.variables and execution.can_read(component)
        return has_answer and bool(execution.read(Port(component, "at_rest")))

    def save(self) -> SavedState:
        """The whole state, to come back to with `restore`."""
        self._require("running")
        while self._unused:
            self._run.execution.free(self._unused.pop())
        snapshot = self._run.execution.save()
        saved = SavedState(self.time, self, snapshot, dict(self._pending), self._run.history())
        weakref.finalize(saved, self._unused.append, snapshot)
        return saved

    def restore(self, saved: SavedState) -> None:
        self._require("running")
        if not isinstance(saved, SavedState) or saved._owner is not self:
            raise MbdError("Only what this simulation's save has given can be restored.")
        if self.on_rows:
            raise MbdError("A simulation that writes its results to files cannot go back in time.")
        self._is_prepared = False
        self._run.restore(saved._snapshot, saved.time, saved._history)
        self._pending = dict(saved._pending)

    def summary(self) -> Summary:
        execution = self._run.execution
        summary = summarize(
            execution.builder,
            outcome=self.outcome,
            message=self.message,
            wall_time=self._wall_time,
            threads=max(len(execution.groups), 1),
            denied=self.denied,
            finished=self._finished,
            adjustments=self._run.adjustments,
        )
        for component in self.plan.system.bench_components:
            counters = (v for v in component.interface.variables.values() if v.type == "Integer")
            counts = self.instances[component].read(counters).items()
            summary.packets[component.label] = {name: int(count) for name, count in counts}
        return summary
