"""Running a plan under watch, and starting again with a better coupling where it has a fault."""

import logging
import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple, TypeAlias

from mbdcore.cosim.backends.instance import Texts
from mbdcore.cosim.backends.interface import Value
from mbdcore.cosim.diagnosis import Diagnosis, Fault, HaltedError
from mbdcore.cosim.execution import Execution, Setting, Snapshot, TakeRows, UnsolvedError
from mbdcore.cosim.loop import stepping
from mbdcore.cosim.loop import tables as t
from mbdcore.cosim.plan import Plan, can_roll_back
from mbdcore.cosim.quantities import exerts_effort
from mbdcore.cosim.rows import RowBuffer
from mbdcore.cosim.symptoms import Symptom
from mbdcore.cosim.system import Port
from mbdcore.errors import MbdError

History: TypeAlias = list[Setting] | None
"""All that a program has set so far. None where the run cannot be repeated."""

_LONGEST_HISTORY = 200_000
_FIRST_REVIEW = 128  # steps
_logger = logging.getLogger(__name__)


class _Attempt(NamedTuple):
    plan: Plan
    description: str
    needs_proof: bool
    """It may show no symptom, and still be far out. The last of each kind is the best there is."""


def _attempts(plan: Plan) -> Iterator[_Attempt]:
    """What to try in turn, where the default coupling has a fault."""
    step, iterative = plan.settings.step, 'algorithm = "iterative"'
    with suppress(MbdError):  # its components cannot be run that way
        # A carrier differentiates its pose, so varying steps would make its loads rough.
        varies = not any(wire.moves_frame for wire in plan.feedback)
        iterative += "" if varies else ", step_control = false"
        iterated = plan.varied(algorithm="iterative", step_control=varies)
        yield _Attempt(iterated, iterative, True)
        if any(iterated.is_ramp(wire) and exerts_effort(wire) for wire in plan.feedback):
            held = iterated.varied()
            held.holds_efforts = True
            yield _Attempt(held, f"{iterative} and forces held over each step", True)
        for parts in (4, 16):
            shorter = f"{iterative} and step = {step / parts:.6g}"
            yield _Attempt(iterated.varied(step=step / parts), shorter, parts < 16)
    with suppress(MbdError):
        for parts in (4, 16, 64, 256):
            yield _Attempt(plan.varied(step=step / parts), f"step = {step / parts:.6g}", parts < 64)


class CheckedExecution:
    """`execution` and `plan` are replaced when the run starts again."""

    def __init__(
        self, plan: Plan, stop: float, buffer: RowBuffer, texts: Texts, rewind: Callable[[], None]
    ) -> None:
        self.plan, self._needs_proof = plan, False
        self.adjustments: list[str] = []
        self.is_checked = bool(plan.feedback)
        self._stop, self._buffer, self._texts, self._rewind = stop, buffer, texts, rewind
        # A bench's peer has seen every packet, and a replay must take the steps that it took.
        self._history: History = None if plan.system.bench_components else []
        self._attempts = _attempts(plan)
        self._fault: Fault | None = None
        self._tried: list[str] = []

    def start(self) -> None:
        history = self._history or ()
        self.execution = Execution(self.plan, self._stop, self._buffer, self._texts, history)
        self._diagnosis = Diagnosis(self.execution, bool(self._fault), self._needs_proof)
        self._next_review, self._is_driven = _FIRST_REVIEW, False
        if (
            self._fault and self._fault.symptom is Symptom.CHATTER
        ):  # no need to sit through it again
            index = self.execution.builder.links.index(self._fault.wire)
            self.execution.engine.watches["alarm"][index] = 0.25 * self._fault.signal.chatter

    def set(self, values: Mapping[Port, Value]) -> None:
        self.execution.set(values)
        self.remember(self.execution.time, values)

    @property
    def next_review(self) -> int:
        """After how many steps a run that a program drives is judged again."""
        return self._next_review if self.is_checked else 2**62

    def remember(self, time: float, values: Mapping[Port, Value]) -> None:
        if self._history is not None and self.plan.feedback:
            self._history.append((time, values))
            if len(self._history) > _LONGEST_HISTORY:
                self._history = None

    def history(self) -> History:
        return None if self._history is None else list(self._history)

    def restore(self, snapshot: Snapshot, time: float, history: History) -> None:
        self._history = None if history is None else list(history)
        if self.execution.holds(snapshot):
            self.execution.restore(snapshot)
        else:  # it is from before the coupling was changed
            self._start_again(self.plan)
            self.run_to(time, None, False, True)

    def run_to(self, end: float, take_rows: TakeRows | None, paced: bool, is_driven: bool) -> int:
        """As `Execution.run_to`, but it gives only PAUSED, FINISHED, TERMINATED or HALTED.

        A run `is_driven` if a program steps it.
        """
        while True:
            if is_driven and not self._is_driven:
                # A program acts on each value at once, so it cannot wait for a verdict at the end.
                self._is_driven = True
                self.execution.engine.watches["alarm"] = 0.0 if self.plan.is_automatic else math.inf
            try:
                status, fault = self._run_checked(end, take_rows, paced, is_driven)
            except HaltedError:
                return t.HALTED
            except MbdError as error:
                self._recover_from(error, paced)
                continue
            if not fault:
                return status
            self._recover(fault, paced)

    def _run_checked(
        self, end: float, take_rows: TakeRows | None, paced: bool, is_driven: bool
    ) -> tuple[int, Fault | None]:
        execution, status = self.execution, t.GOING
        if self.plan.feedback and (paced or not self.is_checked):  # there is no time for a trial
            self._diagnosis.silence()
        while status in (t.GOING, t.SUSPECT):
            status = execution.run_to(end, take_rows, paced)
            if status == t.SUSPECT and self._history is None and not is_driven:
                self._diagnosis.silence()  # only what lasts to the end counts
            elif status == t.SUSPECT and (
                fault := self._diagnosis.fault(False, self._history, True)
            ):
                return status, fault
        if paced:
            realtime = t.fields(execution.engine.realtime[0])
            if 0 < realtime.most_overruns <= realtime.overruns:
                raise MbdError(
                    f"Stopped at t = {execution.time:.10g} s, after {realtime.overruns} overruns."
                )
            if status in (t.PAUSED, t.FINISHED):
                execution.set_up(stepping.AWAIT_END)
        if status == t.HALTED or not self.is_checked:
            return status, None
        if is_driven and status == t.PAUSED and end < self._stop:
            if execution.clock.steps < self._next_review:
                return status, None
            self._next_review = 2 * execution.clock.steps
        return status, self._diagnosis.fault(True, self._history, not paced)

    def _can_start_again(self, paced: bool) -> bool:
        return (
            self.plan.is_automatic and self.is_checked and self._history is not None and not paced
        )

    def _recover_from(self, error: MbdError, paced: bool) -> None:
        fault = self._diagnosis.after_failure()
        if self._fault and isinstance(error, UnsolvedError):
            fault = self._fault
        if fault is None:
            raise error
        if not self._can_start_again(paced):
            raise MbdError(f"{error} Before that: {fault} {self._remedy(fault)}") from error
        self._recover(fault, paced)

    def _recover(self, fault: Fault, paced: bool) -> None:
        self._fault = self._fault or fault
        attempt = next(self._attempts, None) if self._can_start_again(paced) else None
        if attempt is None:
            self.adjustments = []
            raise MbdError(f"{self._fault} {self._remedy(self._fault)}")
        why = "That did not put it right." if self._tried else fault
        _logger.warning("%s Starting again with %s.", why, attempt.description)
        self.adjustments = [f"{self._fault} So it was run again with {attempt.description}."]
        self._tried.append(attempt.description)
        self._needs_proof = attempt.needs_proof
        self._start_again(attempt.plan)

    def _start_again(self, plan: Plan) -> None:
        with suppress(MbdError):
            self.execution.close(orderly=False)
        self._buffer.reset()  # first, or a reader could take the void rows for the new ones
        self._rewind()
        self.plan = plan
        self.start()

    def _remedy(self, fault: Fault) -> str:
        if not self.plan.is_automatic:
            undone = set(self.plan.order) - self.plan.sampled
            if self.plan.algorithm != "iterative" and all(map(can_roll_back, undone)):
                return 'Use algorithm = "iterative", or name none and the master picks one.'
            return "Name no algorithm, and the master looks for a step that is short enough."
        if not self._tried:
            return (
                "This run cannot start again with another coupling. Name "
                'algorithm = "iterative" or a shorter step: an offline run with no bench link '
                "finds one that works."
            )
        source, target = fault.wire.source.component.label, fault.wire.target.component.label
        tried = ", and also with ".join(dict.fromkeys([self._tried[0], self._tried[-1]]))
        return (
            f"It stays wrong with {tried}. "
            f"Model what {source} and {target} share in one component, or couple them through a "
            "spring and damper. If one is a digital controller, give it its own step."
        )
