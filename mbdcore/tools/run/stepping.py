"""The worker's side of a run: it steps the simulation, and tells its caller how that goes."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from mbdcore.cosim.backends.instance import Texts
from mbdcore.cosim.backends.interface import Value
from mbdcore.cosim.plan import Plan
from mbdcore.cosim.realtime import Realtime, run_paced
from mbdcore.cosim.rows import RowBuffer
from mbdcore.cosim.simulation import Simulation
from mbdcore.cosim.summary import Summary
from mbdcore.host.files import recording_reads
from mbdcore.host.shared_memory import SharedMemory
from mbdcore.host.worker_side import Channel
from mbdcore.kernel.jit import Floats

if TYPE_CHECKING:
    from mbdcore.cosim.hil.standby import Standby

_MOST_SENT_BYTES = 2**16


class Initialized(NamedTuple):
    """The worker waits for an answer, which says that files may be written."""

    files_read: set[Path]


class NewText(NamedTuple):
    text: str


class Rows(NamedTuple):
    end: int
    """How many the run has had so far."""
    rows: Floats | None
    """None if they are to be copied from the shared buffer. The worker then waits for an answer."""


class Restarted:
    """The rows so far are void."""


class Overruns(NamedTuple):
    so_far: int


class Stepped(NamedTuple):
    summary: Summary
    final_values: Mapping[str, Mapping[str, Value]]
    """By the component's name."""


@dataclass(frozen=True)
class Stepping:
    """Called with its channel, in the worker."""

    make_plan: Callable[[], Plan]
    memory: SharedMemory
    realtime: Realtime | None
    capture: Path | None
    keeps_final_values: bool
    if_orphaned: Callable[[], object]
    standby: "Standby | None"

    def __call__(self, channel: Channel) -> None:
        plan = self.make_plan()
        buffer = RowBuffer(self.memory.data, len(plan.recorded) + 1)
        simulation = Simulation(plan, buffer=buffer, texts=_SharedTexts(channel))
        simulation.keeps_final_values = self.keeps_final_values
        channel.on_interrupt = simulation.interrupt
        # The simulation ends first, so that a bench gets its safe values before all else.
        with ExitStack() as afterwards, ExitStack() as stack:
            with recording_reads() as files_read:
                stack.enter_context(simulation)
            channel.on_abandoned = simulation.abandon_links
            if self.standby:
                self.standby.follow(simulation.instances)
            if self.keeps_final_values:
                simulation.keep_histories()
            afterwards.callback(_tell_outcome, channel, simulation)
            channel.send(Initialized(files_read))
            channel.receive()
            channel.on_orphaned = self.if_orphaned
            sender = _RowSender(channel, waits=bool(self.realtime))
            simulation.on_rewind = sender.restart
            if self.capture:
                from mbdcore.results.capture import Capture

                capture = Capture(plan.system)
                capture.open(self.capture, simulation)
                sender.meanwhile = afterwards.enter_context(closing(capture)).write
            if self.realtime:
                tell = partial(_tell_overruns, channel, simulation)
                run_paced(simulation, self.realtime, sender.send, tell)
            else:
                simulation.run(sender.send)


def _tell_overruns(channel: Channel, simulation: Simulation) -> None:
    channel.send(Overruns(simulation.overruns))


def _tell_outcome(channel: Channel, simulation: Simulation) -> None:
    values = {component.name: given for component, given in simulation.final_values.items()}
    channel.send(Stepped(simulation.summary(), values))


class _SharedTexts(Texts):
    """Sends each new string at once, so that the rows can be read after a crash."""

    def __init__(self, channel: Channel) -> None:
        super().__init__()
        self._channel = channel

    def number(self, text: str) -> int:
        known, number = len(self.texts), super().number(text)
        if number == known:
            self._channel.send(NewText(text))
        return number


class _RowSender:
    """A few rows go by message, so that a short run never waits for its caller."""

    def __init__(self, channel: Channel, waits: bool) -> None:
        self._channel, self._waits, self._count = channel, waits, 0
        self.meanwhile: Callable[[], object] = lambda: None

    def send(self, rows: Floats) -> None:
        self._count += len(rows)
        if self._waits or rows.nbytes > _MOST_SENT_BYTES:
            self._channel.send(Rows(self._count, None))
            self._channel.receive()
        else:
            self._channel.send(Rows(self._count, rows.copy()))
        self.meanwhile()

    def restart(self, rows_kept: int) -> None:
        assert rows_kept == 0
        self._count = 0
        self._channel.send(Restarted())
