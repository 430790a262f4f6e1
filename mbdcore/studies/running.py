"""`mbd run`: a simulation, with its results, summary and report."""

import json
import logging
import signal
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from mbdcore.cache import write_whole
from mbdcore.cosim.master import Simulation, build_libraries
from mbdcore.cosim.plan import Plan
from mbdcore.cosim.summary import Summary
from mbdcore.errors import unknown
from mbdcore.jit import Floats
from mbdcore.studies.results import Writer, check_destinations, decode, source_files, writer_for
from mbdcore.studies.targets import Loader
from mbdcore.studies.thinning import Thinned

Quantity: TypeAlias = float | str | None
"""A number in SI, or text with a unit."""
FilePath: TypeAlias = str | Path | None
Progress: TypeAlias = Callable[[float], None]
"""Told the fraction that is done."""

_logger = logging.getLogger(__name__)
_LARGE_COUPLING_ERROR = 0.05


@dataclass(frozen=True)
class Result:
    """`result["brake.w_r"]` is a column. An array's name gives its elements side by side."""

    columns: Mapping[str, NDArray[Any]]
    units: Mapping[str, str]
    summary: Summary

    def __getitem__(self, name: str) -> NDArray[Any]:
        if name in self.columns:
            return self.columns[name]
        elements = [column for key, column in self.columns.items() if key.startswith(f"{name}[")]
        if not elements:
            raise unknown("column", name, self.columns)
        return np.column_stack(elements)

    @property
    def final(self) -> dict[str, Any]:
        """The last row."""
        return {name: column[-1:].tolist()[0] for name, column in self.columns.items()}


class Recorder:
    """Passes each chunk of rows on to a file, a report and memory."""

    def __init__(self, simulation: Simulation, keep_rows: bool) -> None:
        self.simulation, self._keep_rows = simulation, keep_rows
        ports = simulation.plan.recorded
        self.names = ["time", *map(str, ports)]
        self.units = ["s", *(port.variable.unit_name for port in ports)]
        self.writer: Writer | None = None
        self.thinned: Thinned | None = None
        self.progress: Progress | None = None
        self._chunks: list[Floats] = []

    def take(self, rows: Floats) -> None:
        if self.writer:
            self.writer.write(self._decoded(rows))
        if self.thinned:
            self.thinned.add(rows)
        self._chunks = [*self._chunks, rows] if self._keep_rows else [rows[-1:].copy()]
        if self.progress:
            settings = self.simulation.plan.settings
            self.progress((rows[-1, 0] - settings.start) / (settings.stop - settings.start or 1.0))

    def last_row(self) -> dict[str, Any]:
        """Without the time."""
        columns = self._decoded(self._chunks[-1][-1:])[1:]
        return {name: c.tolist()[0] for name, c in zip(self.names[1:], columns, strict=True)}

    def result(self) -> Result:
        columns = dict(zip(self.names, self._decoded(np.vstack(self._chunks)), strict=True))
        return Result(
            columns, dict(zip(self.names, self.units, strict=True)), self.simulation.summary()
        )

    def _decoded(self, rows: Floats) -> list[NDArray[Any]]:
        time, *columns = np.ascontiguousarray(rows.T)
        pairs = zip(self.simulation.plan.recorded, columns, strict=True)
        return [
            time,
            *(decode(port.variable, slots, self.simulation.texts) for port, slots in pairs),
        ]


def run(
    target: str | Path,
    set: Mapping[str, object] | None = None,
    *,
    input: FilePath = None,
    start: Quantity = None,
    stop: Quantity = None,
    step: Quantity = None,
    output_interval: Quantity = None,
    algorithm: str | None = None,
    extrapolation: bool | None = None,
    step_control: bool | None = None,
    tolerance: float | None = None,
    record: Sequence[str] | None = None,
    output: FilePath = None,
    report: FilePath = None,
    summary: FilePath = None,
    keep_rows: bool = True,
    progress: Progress | None = None,
) -> Result:
    """Simulate a model, recipe, FMU, PythonFMU script or system.

    Files are touched only once the system has initialised. After a failure or Ctrl-C they hold
    the rows so far. Without `keep_rows` the result holds the last row alone, and memory stays flat.
    """
    system = Loader().system(
        target,
        set or {},
        input=input,
        start=start,
        stop=stop,
        step=step,
        output_interval=output_interval,
        algorithm=algorithm,
        extrapolation=extrapolation,
        step_control=step_control,
        tolerance=tolerance,
        record=record or None,
    )
    plan = Plan(system)
    destinations = [Path(path) for path in (output, report, summary) if path]
    check_destinations(destinations, source_files(target, system))
    make_writer = writer_for(Path(output)) if output else None
    build_libraries(plan)
    with Simulation(plan) as simulation, ExitStack() as files:
        recorder = Recorder(simulation, keep_rows)
        recorder.progress = progress
        for path in destinations:
            path.parent.mkdir(parents=True, exist_ok=True)
        if summary:
            files.callback(_write_summary, Path(summary), simulation)
        if report:
            recorder.thinned = Thinned(len(recorder.names))
            files.callback(_write_report, Path(report), simulation, recorder.thinned)
        if output and make_writer:
            writer = make_writer(Path(output), recorder.names, recorder.units)
            recorder.writer = files.enter_context(closing(writer))
        with stopping_on_signals(lambda: setattr(simulation, "interrupted", True)):
            simulation.run(recorder.take)
    if simulation.outcome == "interrupted":
        raise KeyboardInterrupt(simulation.message)
    result = recorder.result()
    _warn_of_coupling_errors(result.summary)
    return result


@contextmanager
def stopping_on_signals(stop: Callable[[], None]) -> Iterator[None]:
    """Turn Ctrl-C and a polite kill into a request, so that files are left whole.

    A second Ctrl-C acts at once, in case the first is not heard.
    """
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}

    def handle(number: int, frame: object) -> None:
        stop()
        signal.signal(signal.SIGINT, signal.default_int_handler)

    for number in previous:
        signal.signal(number, handle)
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def _write_summary(path: Path, simulation: Simulation) -> None:
    # A diverged run may hold infinities, which JSON cannot.
    text = json.dumps(asdict(simulation.summary()))
    plain = json.loads(text, parse_constant=lambda constant: None)
    write_whole(path, json.dumps(plain, indent=2, ensure_ascii=False).encode() + b"\n")


def _write_report(path: Path, simulation: Simulation, thinned: Thinned) -> None:
    from mbdcore.studies.report import run_report

    write_whole(path, run_report(simulation, thinned).encode())


def _warn_of_coupling_errors(summary: Summary) -> None:
    errors = [error for error in summary.coupling_errors if error.feeds_back]
    worst = max(errors, key=lambda error: error.relative, default=None)
    if worst and worst.relative > _LARGE_COUPLING_ERROR:
        message = "The coupling error of %s is %.0f%% of its range. Shorten the step."
        _logger.warning(message, worst.connection, 100 * worst.relative)
