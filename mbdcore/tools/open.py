"""`mbdcore.open`: a simulation that a program steps itself, or steers while the clock does."""

import time
import weakref
from collections.abc import Mapping
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, overload

from mbdcore.cosim.execution import build_libraries
from mbdcore.cosim.realtime import Realtime, pacing_of
from mbdcore.cosim.simulation import Simulation
from mbdcore.cosim.system import System
from mbdcore.host.files import recording_reads
from mbdcore.kernel.jit import Floats
from mbdcore.targets.loader import load_system
from mbdcore.targets.recipes import Target
from mbdcore.tools.run import FilePath
from mbdcore.tools.run.outputs import Outputs
from mbdcore.tools.run.running import plan_with_links
from mbdcore.tools.run.supervisor import bare_summary
from mbdcore.tools.steering import PacedSimulation

if TYPE_CHECKING:
    from mbdcore.results.capture import Capture

_ROW_DELAY = 0.02


@overload
def open(
    target: Target | System,
    set: Mapping[str, object] | None = None,
    *,
    realtime: Literal[False] = False,
    **options: Any,
) -> Simulation: ...


@overload
def open(
    target: Target | System,
    set: Mapping[str, object] | None = None,
    *,
    realtime: Literal[True] | Realtime,
    **options: Any,
) -> PacedSimulation: ...


def open(
    target: Target | System,
    set: Mapping[str, object] | None = None,
    *,
    realtime: bool | Realtime = False,
    capture: FilePath = None,
    replay: FilePath = None,
    output: FilePath = None,
    report: FilePath = None,
    summary: FilePath = None,
    junit: FilePath = None,
    keep_rows: bool = True,
    **settings: Any,
) -> Simulation | PacedSimulation:
    """Initialise any target that `run` takes. `settings` are its options for how to simulate.

    Unless a stop time is stated, here or in a system's file, it can go on for as long as you like.
    The files are finished when it is closed.

    With `realtime` it runs against the clock at once, and its `capture` also has what is set.
    Without `keep_rows` its `result` is the last row alone, and memory stays flat.
    """
    pacing = pacing_of(realtime)
    system = load_system(target, set, **settings)
    system = replace(system, settings=replace(system.settings, earliest_stop=None))
    paths = (Path(path) if path else None for path in (output, report, summary, capture, replay))
    output, report, summary, capture, replay = paths
    junit = Path(junit) if junit else None
    # Links may run freely, since the program sets the pace.
    plan = plan_with_links(system, True, bool(capture and not pacing), replay)
    open_ended = not (plan.system if pacing else system).settings.stop_is_stated
    build_libraries(plan)
    files = None
    if output or report or summary or capture or junit or pacing:
        named = {"results": output, "report": report, "summary": summary, "capture": capture}
        files = Outputs(plan, keep_rows and bool(pacing), junit=junit, **named)
    texts = files.recorder.texts if files else None
    simulation = Simulation(plan, texts=texts, open_ended=open_ended)
    with ExitStack() as stack:
        standby = None
        if plan.system.bench_components:
            from mbdcore.cosim.hil.standby import standby_process

            standby = stack.enter_context(standby_process(plan.system))
        with recording_reads() as files_read:
            simulation.start()
        if standby:
            standby.follow(simulation.instances)
        afterwards = stack.pop_all()
    simulation.on_close = afterwards.close
    if not files:
        return simulation

    try:
        files.open(files_read)
        afterwards.callback(_finish, simulation, files)
        simulation.drain(files.take)
        captured = None
        if capture:
            from mbdcore.results.capture import Capture

            captured = Capture(plan.system, is_steered=bool(pacing))
            captured.open(capture, simulation)
            afterwards.enter_context(closing(captured))
        simulation.keeps_final_values = bool(report)
        if report:
            simulation.keep_histories()
        if pacing:
            return _paced(simulation, pacing, files, captured)
    except BaseException as error:
        simulation.outcome, simulation.message = "failed", str(error)
        simulation.close()
        raise

    def take(rows: Floats) -> None:
        files.take(rows)
        if captured:
            captured.write()

    if not captured:
        simulation.row_delay = _ROW_DELAY
        # This also serves a program that never closes it.
        afterwards.callback(weakref.finalize(simulation, simulation.buffer.drain, files.take))
    simulation.on_rows = take
    simulation.on_rewind = lambda rows_kept: files.restart()
    return simulation


def _finish(simulation: Simulation, files: Outputs) -> None:
    values = {component.name: given for component, given in simulation.final_values.items()}
    files.close(simulation.summary(), values)


def _paced(
    simulation: Simulation, pacing: Realtime, files: Outputs, captured: "Capture | None"
) -> PacedSimulation:
    so_far = partial(bare_summary, simulation.plan, simulation.buffer, time.monotonic())

    def keep_current() -> None:
        if captured:
            captured.write()
        files.keep_current(so_far)

    simulation.on_rows = files.take
    on_set = captured.sets.append if captured else lambda setting: None
    return PacedSimulation(simulation, pacing, files.recorder, on_set, keep_current)
