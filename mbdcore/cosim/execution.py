"""One pass through a plan: its instances, and the compiled loop that steps them in chunks."""

import math
import time
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias, cast

import numpy as np

from mbdcore.cosim import histories
from mbdcore.cosim.backends.fmu import Fmu
from mbdcore.cosim.backends.instance import Instance, Texts
from mbdcore.cosim.backends.interface import Value
from mbdcore.cosim.backends.native import NativeInstance
from mbdcore.cosim.breakpoints import announced_corners, announced_elements, merged
from mbdcore.cosim.coding import decoded
from mbdcore.cosim.engine import EngineBuilder, ramped_inputs
from mbdcore.cosim.equilibrium import check_the_others, settle_scripts, solve_balance
from mbdcore.cosim.graph import loop_name
from mbdcore.cosim.initial import port_sizes, solve_initial_values
from mbdcore.cosim.loop import stepping
from mbdcore.cosim.loop import tables as t
from mbdcore.cosim.loop.compiled import Loop, load_loop
from mbdcore.cosim.plan import Plan, can_roll_back, has_fixed_step
from mbdcore.cosim.rows import RowBuffer
from mbdcore.cosim.support import support
from mbdcore.cosim.system import Component, Port
from mbdcore.cosim.tester import load_tester
from mbdcore.cosim.threads import run_on_threads, share_out
from mbdcore.errors import MbdError
from mbdcore.host.platforms import usable_cores
from mbdcore.kernel.jit import Floats, Integers

TakeRows: TypeAlias = Callable[[Floats], None]
Setting: TypeAlias = tuple[float, Mapping[Port, Value]]
"""A time, and the values that were set then."""

_CHUNK_SECONDS, _BRIEF_SECONDS = 0.05, 0.001
_ENDINGS = (t.FINISHED, t.TERMINATED, t.HALTED, t.SUSPECT)
_built: "weakref.WeakSet[Fmu]" = weakref.WeakSet()


class UnsolvedError(MbdError):
    """The master's iteration has failed, and no component."""


def is_lone(plan: Plan) -> bool:
    """One compiled FMU that nothing drives or watches, so no start value changes the plan."""
    (first, *others), system = plan.order, plan.system
    is_tied = plan.wires or plan.series or plan.changes or system.probes or system.outside
    return first.kind == "native" and not (others or is_tied or plan.settings.equilibrium)


def build_libraries(plan: Plan) -> None:
    """Compile whatever is not compiled yet, side by side."""
    if fmus := [fmu for fmu in dict.fromkeys(c.fmu for c in plan.order) if fmu not in _built]:
        # The largest goes first. FMUs of one model wait for each other, hence the spare thread.
        fmus.sort(key=lambda fmu: -len(fmu.interface.variables))
        builds: list[Callable[[], object]] = [fmu.build for fmu in fmus]
        builds[1:1] = load_loop, support
        with ThreadPoolExecutor(usable_cores() + 1) as pool:
            list(pool.map(lambda build: build(), builds))
        _built.update(fmus)
    if plan.system.probes:
        load_tester()


@dataclass(frozen=True)
class Snapshot:
    engine: t.Engine
    states: Mapping[Component, int]
    values: Mapping[Component, Mapping[str, Value]]
    tables: Sequence[Any]
    applied: int
    set_until: Mapping[Component, float]


class Execution:
    """Initialised on creation. `history` is set along the way, as a user did in an earlier pass."""

    def __init__(
        self,
        plan: Plan,
        stop: float,
        buffer: RowBuffer,
        texts: Texts,
        history: Sequence[Setting] = (),
    ) -> None:
        self.plan, self.buffer, self.texts = plan, buffer, texts
        buffer.reset()
        self.clock = t.fields(buffer.state[0])
        self.clock.time = plan.settings.start
        self.instances: dict[Component, Instance] = {}
        self.groups: list[Integers] = []
        """Of components, one for each thread, where threads pay."""
        start = plan.settings.start
        later = [(when, values) for when, values in plan.changes.items() if when > start]
        self._changes = sorted([*history, *later], key=lambda setting: setting[0])
        self._applied = 0
        self._open: list[Component] = []
        self._set_until: dict[Component, float] = {}
        self._held_states: list[tuple[Component, int]] = []
        self._numbers = {c: number for number, c in enumerate(plan.system.components, 1)}
        self._chunk = 1
        self.unhandled: int | None = None
        """The status of steps that were taken outside `run_to`, which is to deal with it."""
        self.answer: Callable[[], object] = lambda: None
        """Called between two steps of a paced run, when another thread has asked for that."""
        self._engine: t.Engine | None = None
        try:
            self._instantiate()
            self.builder = EngineBuilder(plan, self.instances, texts, buffer, stop)
            self.use(self.builder.engine)
            self._fresh = (
                [table.copy() for table in self._changing_tables()] if is_lone(plan) else []
            )
            self._initialize(stop, {})
        except BaseException:
            with suppress(MbdError):
                self.close(orderly=False)
            raise

    def restart(self, stop: float, values: Mapping[str, Value]) -> None:
        """Reset a lone FMU and the tables, and initialise with these start values."""
        (component,) = self.plan.order
        with self._calling(component) as instance:
            cast(NativeInstance, instance).reset()
        for table, fresh in zip(self._changing_tables(), self._fresh, strict=True):
            table[...] = fresh
        self._initialize(stop, {component: values})

    def use(self, engine: t.Engine) -> None:
        """Step this engine from now on."""
        self._engine = self.engine = self.builder.engine = engine
        self.loop = Loop(engine)

    @property
    def time(self) -> float:
        return float(self.clock.time)

    @contextmanager
    def _calling(self, component: Component) -> Iterator[Instance]:
        """Note whose code runs, for whoever has to report a crash or a hang in it."""
        self.clock.calling = self._numbers[component]
        try:
            yield self.instances[component]
        finally:
            self.clock.calling = 0

    def _instantiate(self) -> None:
        ramped = ramped_inputs(self.plan)
        for block in self.plan.blocks:
            for c in block.components:
                self.clock.calling = self._numbers[c]
                self.instances[c] = c.fmu.instantiate(
                    c.label, c.interface, ramped.get(c, []), block.method == t.EVENT_MODE
                )
                self._open.append(c)
        self.clock.calling = 0

    def _initialize(self, stop: float, given: Mapping[Component, Mapping[str, Value]]) -> None:
        plan, start = self.plan, self.plan.settings.start
        for component in plan.order:
            # A fixed step cannot give way, where rounding takes the last one past the stop time.
            end = stop + self.clock.slack if has_fixed_step(component) else stop
            values = given.get(component, component.values)
            with self._calling(component) as instance:
                instance.enter_initialization(
                    start, end if end < math.inf else None, values, component.tolerance
                )
        self.set(plan.changes.get(start, {}))
        self._set_until.clear()
        self.set_up(stepping.READ)
        evaluate = partial(self.set_up, stepping.EVALUATE)
        solve_balance(self.builder, evaluate, self._calling)
        # PythonFMU classes tend to work out their outputs only when initialisation ends, and the
        # others must still be able to start from those.
        sources = {wire.source.component for wire in plan.wires}
        for component in (c for c in plan.order if c.kind != "native"):
            with self._calling(component) as instance:
                instance.exit_initialization()
            if component in sources:
                solve_initial_values(self.builder, evaluate)
        settle_scripts(self.builder, evaluate, self._calling)
        for component in (c for c in plan.order if c.kind == "native"):
            with self._calling(component) as instance:
                instance.exit_initialization()
        if plan.settings.equilibrium:
            check_the_others(self.builder, stop if stop < math.inf else None, self._calling)
        sizes, unknowns, links = port_sizes(self.builder), self.engine.unknowns, self.engine.links
        if sizes.any():
            unknowns["magnitude"] = sizes[unknowns["slot"]]
            links["seen_range"] = 1e-6 * sizes[links["source"]]
        self._end_steps_at_breakpoints(sources)
        self.set_up(stepping.START)
        for component in plan.order:
            with self._calling(component) as instance:
                instance.connect()

    def _end_steps_at_breakpoints(self, sources: Set[Component]) -> None:
        plan, found = self.plan, []
        for component in () if plan.is_rigid else sources - plan.sampled:
            if names := announced_elements(component.interface):
                with self._calling(component) as instance:
                    variables = dict.fromkeys(component.interface.elements[n] for n in names)
                    times = np.array(list(instance.read(variables).values()), float)
                found.append(announced_corners(times[times > self.time], plan.settings.step))
        if len(corners := merged(found)):
            self.use(self.engine._replace(corners=merged([self.engine.corners, corners])))
            self.clock.has_breakpoints = True

    def set_up(self, what: int) -> None:
        status = self.loop.set_up(what)
        self.clock.calling = 0
        if status != t.GOING:
            raise self._call_failure("to initialize")

    def close(self, orderly: bool) -> None:
        """Links go first, so that their peers get the safe values whatever the others do."""
        if self._engine:
            self._held_states += zip(
                self.plan.order, self._engine.components["state"].tolist(), strict=True
            )
        self._engine, open_ones, self._open = None, self._open, []
        with ExitStack() as closing:
            for component in sorted(open_ones, key=lambda c: c.is_bench):
                closing.callback(self._close_one, component, orderly)

    def _close_one(self, component: Component, orderly: bool) -> None:
        with self._calling(component) as instance:
            for state in (state for c, state in self._held_states if c is component and state):
                with suppress(MbdError):  # one that has failed may not answer
                    instance.free_state(state)
            instance.close(orderly)

    def _stepper(self, component: Component) -> t.Stepper:
        return t.fields(self.engine.components[self.plan.position[component]])

    def set(self, values: Mapping[Port, Value]) -> None:
        """They act from each component's next step on."""
        grouped: dict[Component, dict[str, Value]] = {}
        for port, value in values.items():
            grouped.setdefault(port.component, {})[port.element] = value
        for component, elements in grouped.items():
            if (end := self._stepper(component).end) == math.inf:
                continue
            with self._calling(component) as instance:
                instance.set(elements)
            self.builder.put_inputs(component, list(elements), list(elements.values()))
            self._set_until[component] = end

    @property
    def next_change(self) -> float:
        return self._changes[self._applied][0] if self._applied < len(self._changes) else math.inf

    def can_read(self, component: Component) -> bool:
        """The standards allow no get after a set, unless there is a step between."""
        until = self._set_until.get(component)
        return until is None or self._stepper(component).end not in (until, math.inf)

    def read_all(self, component: Component) -> dict[str, Value]:
        with self._calling(component) as instance:
            readable = self.can_read(component)
            values = instance.read(component.interface.variables.values()) if readable else {}
            if values.get(histories.ROW) and histories.has_history(component.interface):
                values |= histories.read_history(instance)
            return values

    def read(self, port: Port) -> Value:
        """The value at the present time."""
        component, slot = port.component, self.builder.output_slots.get(port)
        if component is self.plan.system.outside:
            source, route = self.plan.system.source(port)
            value: Value = route.apply(self.read(source))
            return value
        rows = self.engine.rows
        if slot is not None and (
            rows[(self.clock.rows_written - 1) % len(rows), 0] == self.clock.time
            or component in self.plan.system.probes
            or slot < self._stepper(component).last_slot
        ):
            return decoded(port.variable, self.engine.outputs[t.NOW, slot], self.texts)
        with self._calling(component) as instance:
            if self.can_read(component):
                return instance.read([port.variable])[port.element]
            if port.element in instance.values:
                return instance.values[port.element]
        raise MbdError(f"{port} cannot be read in the middle of its own step, unless recorded.")

    def run_to(self, end: float, take_rows: TakeRows | None, paced: bool = False) -> int:
        """Step until `end`, which gives PAUSED, or until one of the endings. Raises on a failure.

        Rows are dropped if nothing takes them. In a paced run, another thread does.
        """
        clock, slack = self.clock, self.clock.slack
        while (now := clock.time) < end or self.unhandled is not None:
            pause = end
            while self._applied < len(self._changes):
                when, values = self._changes[self._applied]
                if when > now + slack:
                    pause = when if when < end - slack else end
                    break
                if clock.halt:
                    return t.HALTED
                self._applied += 1
                self.set(values)
            clock.pause = pause
            status, self.unhandled = self.unhandled, None
            if status is None:
                status = self._run_paced() if paced else self._run_chunk()
            if status in (t.DISCARDED, t.REJECTED):
                status = self._handle_discard(may_retry=status == t.REJECTED)
            clock.calling = 0
            if take_rows:
                self.buffer.drain(take_rows)
            elif not paced:
                clock.rows_read = clock.rows_written
            if status in _ENDINGS:
                return status
            if status not in (t.GOING, t.PAUSED):
                raise self._failure(status)
            if take_rows is None and status == t.GOING and not paced:
                break  # so that the caller can look up from a long run
        return t.PAUSED if clock.time >= end else t.GOING

    def _run_paced(self) -> int:
        status = self.loop.run(2**62)
        if status == t.GOING:  # the rows are not being drained
            time.sleep(1e-3)
        elif status == t.ASKED:
            realtime = t.fields(self.engine.realtime[0])
            realtime.asked, realtime.answered = False, self.time
            self.answer()
            return t.GOING
        return status

    def _run_chunk(self) -> int:
        """About as many steps as take a moment, so that rows and signals are not kept waiting."""
        before = began = time.perf_counter()
        while True:
            if self.groups:
                status = run_on_threads(self.engine, self.groups, self._chunk)
            else:
                status = self.loop.run(self._chunk)
            now = time.perf_counter()
            speed_up, before = _CHUNK_SECONDS / (now - before + 1e-9), now
            if status == t.GOING or speed_up < 1:
                self._chunk = int(min(max(self._chunk * min(speed_up, 16.0), 1), 2**22))
            # The first chunks only find the pace, and take less time than handing their rows over.
            if status != t.GOING or now - began > _BRIEF_SECONDS or self.buffer.is_full:
                break
        plan = self.plan
        if status == t.GOING and plan.algorithm in ("jacobi", "ecco"):
            timed = t.fields(self.engine.realtime[0]).on
            if not timed and all(block.method == t.PLAIN for block in plan.blocks):
                self.groups = share_out(self.engine, [c.kind == "native" for c in plan.order])
        return status

    def _handle_discard(self, may_retry: bool) -> int:
        clock, index = self.clock, int(self.clock.failed_component)
        component = self.plan.order[index]
        with self._calling(component) as instance:
            reached = instance.termination_time()
        if reached is None and may_retry and component not in self.plan.sampled:
            clock.step = max((clock.common_end - clock.time) / 4, clock.min_step)
            return self.loop.undo_step()
        if reached is None:
            return t.DISCARDED
        # The others finish the step, so that the last row is whole.
        clock.terminating, clock.termination_time = True, reached
        if not self.groups:
            rest = Loop(self.engine, range(index + 1, len(self.plan.order)))
            if (status := rest.step_group()) != t.GOING:
                return status
        return self.loop.set_up(stepping.READ) or self.loop.finish_step()

    def _call_failure(self, doing: str) -> MbdError:
        component = self.plan.order[self.clock.failed_component]
        return self.instances[component].failure(doing, int(self._stepper(component).status))

    def _failure(self, status: int) -> MbdError:
        clock, when = self.clock, f"at t = {self.time:.10g} s"
        if status == t.STALLED:
            return UnsolvedError(f"No step is short enough for the coupling {when}.")
        if status == t.UNSOLVED:
            return UnsolvedError(
                f"The loop {loop_name(self.plan.blocks[clock.failed_block].loop)} could not be "
                f"solved {when}. Shorten the step, or break the loop with a state or a delay."
            )
        if status == t.NOT_FINITE:
            link = self.builder.links[clock.failed_link]
            return MbdError(f"The connection {link} carries NaN or infinity {when}.")
        if status != t.DISCARDED:
            return self._call_failure(when)
        message = str(self._call_failure(f"to complete its step {when}"))
        if self.plan.order[clock.failed_component].kind == "native":
            message += " It discarded the step: try a shorter one, or the iterative algorithm."
        return MbdError(message)

    def _changing_tables(self) -> list[Any]:
        e = self.engine
        own = [e.clock, e.components, e.links, e.watches, e.unknowns, e.bonds, e.outputs, e.inputs]
        return own + (self.builder.tester.state if self.builder.tester else [])

    def save(self) -> Snapshot:
        if stateless := [c.label for c in self.plan.order if not can_roll_back(c)]:
            raise MbdError(f"{', '.join(stateless)} cannot save and restore its state.")
        self.clock.keeps_states = True
        states = {}
        for component in self.plan.order:
            with self._calling(component) as instance:
                states[component] = instance.save()
            self._held_states.append((component, states[component]))
        values = {component: dict(i.values) for component, i in self.instances.items()}
        tables = [table.copy() for table in self._changing_tables()]
        return Snapshot(self.engine, states, values, tables, self._applied, dict(self._set_until))

    def restore(self, snapshot: Snapshot) -> None:
        for component, state in snapshot.states.items():
            with self._calling(component) as instance:
                instance.restore(state)
                instance.values = dict(snapshot.values[component])
        loop_states = self.engine.components["state"].copy()
        for table, saved in zip(self._changing_tables(), snapshot.tables, strict=True):
            table[...] = saved
        self.engine.components["state"] = loop_states
        self.engine.rows[(self.clock.rows_written - 1) % len(self.engine.rows), 0] = math.nan
        self._applied, self._set_until = snapshot.applied, dict(snapshot.set_until)

    def holds(self, snapshot: Snapshot) -> bool:
        return snapshot.engine is self.engine

    def free(self, snapshot: Snapshot) -> None:
        for component, state in snapshot.states.items() if self.holds(snapshot) else ():
            self._held_states.remove((component, state))
            with self._calling(component) as instance:
                instance.free_state(state)
