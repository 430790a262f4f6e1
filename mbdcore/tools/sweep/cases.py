"""The inside of a sweep's worker process: it runs the cases that it is sent."""

import logging
import math
import sys
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple

from mbdcore.cosim.backends.instance import Texts
from mbdcore.cosim.backends.interface import Interface, Value
from mbdcore.cosim.execution import is_lone
from mbdcore.cosim.fault_keys import ASSERTIONS
from mbdcore.cosim.plan import Plan
from mbdcore.cosim.rows import RowBuffer
from mbdcore.cosim.simulation import Simulation, build_libraries
from mbdcore.cosim.system import System
from mbdcore.cosim.verdicts import UNDECIDED
from mbdcore.errors import MbdError
from mbdcore.host.cache import cache_folder
from mbdcore.host.files import recording_reads
from mbdcore.host.scratch import ScratchFolder
from mbdcore.host.shared_memory import SharedMemory
from mbdcore.host.worker_side import Channel
from mbdcore.results.junit import suite_of
from mbdcore.results.recording import Recorder
from mbdcore.tools.sweep.jobs import Job, Outcome
from mbdcore.tools.sweep.journal import file_digest
from mbdcore.tools.sweep.metrics import Meter

MOST_OPEN_JOBS = 8
_IDLE_SECONDS = 60


class Open(NamedTuple):
    """The worker answers True once it has compiled what the job needs."""

    job: Job
    memory: SharedMemory
    """For a RowBuffer."""


class Batch(NamedTuple):
    """The worker answers with an Outcome for each case."""

    key: str
    cases: Sequence[Mapping[str, Value]]


def serve_cases(channel: Channel) -> None:
    """Keeps the latest jobs open. Ends when idle, in case a cluster's client has vanished."""
    # The client has shown the system's warnings. FMUs are heard only if all they say is wanted.
    logging.getLogger("mbdcore").setLevel(logging.ERROR)
    if not (fmu_logger := logging.getLogger("mbdcore.fmu")).isEnabledFor(logging.INFO):
        fmu_logger.setLevel(logging.ERROR)
    opened: dict[str, _OpenJob] = {}
    while True:
        match channel.receive(_IDLE_SECONDS):
            case Open(job, memory):
                if len(opened) == MOST_OPEN_JOBS:
                    opened.pop(next(iter(opened))).close()
                opened[job.key] = _OpenJob(job, memory)
                channel.send(True)
            case Batch(key, cases):
                for values in cases:
                    channel.send(opened[key].run(values))


def _resets_safely(interface: Interface) -> bool:
    """Other tools' FMUs often keep something through a reset, so each case gets a new instance."""
    is_ours = (interface.model_description.generationTool or "").startswith("mbdcore")
    resizes = any(v.causality == "structuralParameter" for v in interface.variables.values())
    return is_ours and not (resizes or interface.is_exchange)


class _OpenJob:
    def __init__(self, job: Job, memory: SharedMemory) -> None:
        self._metrics = job.metrics
        self._scratch = ScratchFolder()
        self._system = system = job.open(self._scratch.path)
        self._buffer = RowBuffer(memory.data, job.columns)
        build_libraries(plan := Plan(system))
        self._restarts = is_lone(plan) and _resets_safely(plan.order[0].interface)
        on_shared_disk = any(isinstance(source, str) for source in job.fmus)
        self._reads_files = on_shared_disk and any(
            c.fmu.kind == "python" for c in system.components
        )
        self._known: set[Path] = set()
        self._kept: tuple[Simulation, Recorder] | None = None
        """Of the last case, if the next can restart it. Setting one up takes longer than a drop."""

    def run(self, values: Mapping[str, Value]) -> Outcome:
        if not self._reads_files:
            return self._simulate(values)
        with recording_reads() as files:
            outcome = self._simulate(values)
        return outcome._replace(files_read=self._digests(files))

    def _simulate(self, values: Mapping[str, Value]) -> Outcome:
        try:
            with ExitStack() as closing:
                simulation, recorder = self._started(self._system.with_values(values), closing)
                meter = Meter(self._metrics, recorder)
                simulation.on_rewind = lambda rows_kept: meter.restart()
                simulation.run(meter.take if self._metrics else recorder.take)
                if self._restarts:
                    self._kept = simulation, recorder
                    closing.pop_all()
        except MbdError as error:
            return Outcome({}, str(error))
        summary = simulation.summary()
        suite = suite_of("", summary)
        names = (a.name for a in summary.assertions if a.verdict == UNDECIDED)
        undecided = {f"{ASSERTIONS}.{name}.passed": math.nan for name in names}
        return Outcome(
            meter.values() | recorder.last_row() | undecided,
            finished=summary.finished,
            adjustments=summary.adjustments,
            verdicts=suite.verdicts,
            faults=suite.notes,
            idle_faults=[fault.name for fault in summary.faults if fault.first_time is None],
        )

    def _started(self, system: System, closing: ExitStack) -> tuple[Simulation, Recorder]:
        kept, self._kept = self._kept, None
        if kept:
            closing.push(kept[0]).restart(system.components[0].values)
            return kept
        plan, texts = Plan(system), Texts()
        recorder = Recorder(plan.recorded, texts, keep_rows=False)
        return closing.enter_context(Simulation(plan, self._buffer, texts)), recorder

    def close(self) -> None:
        if self._kept:
            self._kept[0].close()

    def _digests(self, files: Iterable[Path]) -> dict[str, str]:
        not_data = (sys.prefix, sys.base_prefix, tempfile.gettempdir(), cache_folder())
        digests = {}
        for file in set(files) - self._known:
            self._known.add(file)
            if not any(file.is_relative_to(str(folder)) for folder in not_data):
                with suppress(OSError):
                    digests[str(file)] = file_digest(file)
        return digests
