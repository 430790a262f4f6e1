"""The loop itself: choose a step, take it, publish its results, record a row."""

import math

from mbdcore.cosim.loop import tables as t
from mbdcore.cosim.loop.blocks import evaluate_instant, save_or_restore, step_block, step_component
from mbdcore.cosim.loop.exchange import get_outputs, transform
from mbdcore.cosim.loop.monitor import (
    account_for_bonds,
    control_by_energy,
    control_by_error,
    first_not_finite,
    observe,
)
from mbdcore.cosim.loop.pacing import await_release, may_answer, note_step
from mbdcore.cosim.loop.tables import BEFORE, NEXT, NOW, Clock, Engine, Grid, Stepper
from mbdcore.kernel.calls import call, call_long, publish_writes
from mbdcore.kernel.hints import out_of_line
from mbdcore.kernel.jit import Integers, kernel, loop_kernel

STEPS_EARNED, MOST_SPARE_STEPS = 200.0, 20_000.0
"""Where its effort is limited, step control may take so many steps for each communication step,
and save up so many for a hard stretch."""


@kernel
def run(e: Engine, most_steps: int) -> int:
    """Step until something needs Python, the ring of rows is full, or `most_steps` are done."""
    clock, realtime = e.clock[0], e.realtime[0]
    timed = realtime.on
    for _ in range(most_steps):
        if clock.rows_written - clock.rows_read >= len(e.rows):
            break
        if timed:
            if realtime.asked and may_answer(e):
                return t.ASKED
            await_release(e)
        if clock.halt:
            return t.HALTED
        lock = call(realtime.take_lock, ()) if realtime.take_lock else 0
        status = take_step(e)
        clock.calling = 0
        if timed:
            note_step(e)
        if realtime.give_lock:
            call(realtime.give_lock, (lock,))
        if status != t.GOING:
            return status
    return t.GOING


@loop_kernel
def take_step(e: Engine) -> int:
    """Advance to the next time at which any component's step ends, unless the step is rejected."""
    clock = e.clock[0]
    plan_step(e)
    status = save_or_restore(e, 0, len(e.components), True) if clock.can_reject else t.GOING
    for block in range(len(e.blocks)):
        if status != t.GOING:
            break
        status = step_block(e, block)
    if clock.iterative and clock.controlled and not clock.terminating:
        h = clock.common_end - clock.common_start
        if status == t.GOING and not control_by_error(e):
            status = t.REJECTED
        elif (
            status in (t.DISCARDED, t.UNSOLVED) and clock.can_reject and h > 1.001 * clock.min_step
        ):
            if status == t.DISCARDED:  # it may be a request to terminate, which Python asks about
                return t.REJECTED
            clock.step, status = max(0.25 * h, clock.min_step), t.REJECTED
        if status == t.REJECTED:
            return undo_step(e)
        if status == t.GOING and clock.spare_steps < math.inf:
            earned = STEPS_EARNED * h / clock.base.step
            clock.spare_steps = min(clock.spare_steps + earned - 1.0, MOST_SPARE_STEPS)
            if clock.spare_steps < 0.0:
                return t.STALLED
    return finish_step(e) if status == t.GOING else status


@kernel
def undo_step(e: Engine) -> int:
    """Take the components back to the start of a rejected step."""
    out_of_line()
    clock = e.clock[0]
    clock.rejected += 1
    clock.common_end = clock.frame_end = clock.time
    for component in e.components:
        if not component.sampled:
            component.end = clock.time
    return save_or_restore(e, 0, len(e.components), False)


@loop_kernel
def _next_on(grid: Grid, after: float) -> float:
    while grid.next <= after:
        grid.count += 1.0
        grid.next = grid.following
        grid.following = (grid.origin + (grid.count + 1.0) * grid.stride) / grid.denominator
    return float(grid.next)


@loop_kernel
def _next_frame_end(e: Engine) -> float:
    """The next time on the step or output grid, an input's jump, or a pause, whichever is first."""
    clock = e.clock[0]
    after = clock.time + clock.slack
    end = clock.pause
    if clock.iterative or not clock.controlled:
        end = min(end, _next_on(clock.base, after))
    if clock.has_one_grid:
        clock.output.next = clock.base.next
    elif clock.has_output_grid:
        end = min(end, _next_on(clock.output, after))
    while clock.next_jump < len(e.jumps) and e.jumps[clock.next_jump] <= after:
        clock.next_jump += 1
    if clock.next_jump < len(e.jumps) and e.jumps[clock.next_jump] < end - clock.slack:
        end = e.jumps[clock.next_jump]
    return clock.pause if end >= clock.pause - clock.slack else end


@loop_kernel
def _next_breakpoint(e: Engine) -> float:
    """The next corner of an input or sample instant, or else the frame's end."""
    clock = e.clock[0]
    after, end = clock.time + clock.slack, clock.frame_end
    while clock.next_corner < len(e.corners) and e.corners[clock.next_corner] <= after:
        clock.next_corner += 1
    if clock.next_corner < len(e.corners) and e.corners[clock.next_corner] < end - clock.slack:
        end = e.corners[clock.next_corner]
    for component in e.components:
        if component.ends_common_steps and _next_on(component.grid, after) < end - clock.slack:
            end = component.grid.next
    return end


@loop_kernel
def _plan_common_step(e: Engine) -> None:
    clock = e.clock[0]
    if clock.frame_end <= clock.time + clock.slack:
        clock.frame_end = _next_frame_end(e)
    end = _next_breakpoint(e) if clock.has_breakpoints else clock.frame_end
    if clock.controlled:  # in equal parts, to leave no sliver
        parts = math.ceil((end - clock.time) / clock.step - 1e-6)
        if parts > 1:
            end = clock.time + (end - clock.time) / parts
        clock.frame_end = end
    clock.common_start, clock.common_end = clock.time, end


@loop_kernel
def plan_step(e: Engine) -> None:
    """Find the components that are due, give each its next step, and set `clock.end`."""
    clock = e.clock[0]
    after = clock.time + clock.slack
    if clock.common_end <= after:
        _plan_common_step(e)
    clock.end = clock.common_end
    for component in e.components:
        component.due = component.end <= after
        if component.due:
            end, nominal = clock.common_end, clock.base.step
            if component.schedule == t.FRAMES:
                end = clock.frame_end
            elif component.schedule == t.OWN_GRID:
                end, nominal = _next_on(component.grid, after), component.grid.step
                if end > clock.stop + clock.slack:  # its outputs would appear after the run
                    component.due, component.end = False, math.inf
                    continue
                end = clock.stop if end >= clock.stop - clock.slack else end
            component.start, component.end = clock.time, end
            # FMUs get the very same size each time, not a difference of rounded times.
            size = end - clock.time
            component.size = nominal if abs(size - nominal) <= clock.slack else size
            if end == clock.stop and clock.time + component.size > end and component.variable_step:
                component.size = size if clock.time + size <= clock.stop else size * (1 - 2.0**-51)
        if component.end < clock.end - clock.slack:
            clock.end = component.end


@loop_kernel
def finish_step(e: Engine) -> int:
    """Move the clock on, publish and measure the steps that end there, and write a row if due."""
    clock = e.clock[0]
    clock.time = clock.end
    clock.steps += 1
    limit = clock.time + clock.slack
    at_common_point = clock.common_end <= limit
    for component in e.components:
        culprit = first_not_finite(e, component)
        if culprit >= 0:
            clock.failed_link = culprit
            return t.NOT_FINITE
        if component.end <= limit:
            _publish(e, component)
    finished = limit >= clock.earliest_stop and clock.frame_end <= limit and _has_finished(e)
    on_grid = clock.output.next <= limit if clock.has_output_grid else at_common_point
    row_due = on_grid or clock.time >= clock.stop or clock.terminating or finished
    status = t.GOING
    for index in range(len(e.components)):
        component = e.components[index]
        if component.end <= limit:
            if row_due and not _get_recorded(e, index):
                return t.CALL_FAILED
            if observe(e, component) != t.GOING:
                status = t.SUSPECT
    if len(e.bonds) and at_common_point:
        error = account_for_bonds(e)
        if clock.controlled and not clock.iterative:
            control_by_energy(e, error)
    if clock.terminating and len(e.components) == 1:
        clock.time = min(max(clock.termination_time, e.components[0].start), clock.time)
    _test(clock)
    if row_due:
        _write_row(e)
    if clock.terminating or finished:
        return t.TERMINATED if clock.terminating else t.FINISHED
    return t.PAUSED if status == t.GOING and clock.time >= clock.pause else status


@loop_kernel
def _test(clock: Clock) -> None:
    """Have the triggers and assertions look at the values of the present time."""
    if clock.tester:
        call(clock.tester, (clock.tester_tables, 0, 0.0, 0.0, 0.0))


@loop_kernel
def _publish(e: Engine, component: Stepper) -> None:
    for slot in range(component.first_slot, component.last_slot):
        e.outputs[BEFORE, slot] = e.outputs[NOW, slot]
        e.outputs[NOW, slot] = e.outputs[NEXT, slot]
    component.last_size = component.size


@loop_kernel
def _get_recorded(e: Engine, index: int) -> bool:
    component, clock = e.components[index], e.clock[0]
    if component.first_extra == component.last_transfer:
        return True
    clock.calling, clock.failed_component = component.number, index
    return get_outputs(e, component, component.first_extra, component.last_transfer, NOW)


@loop_kernel
def _has_finished(e: Engine) -> bool:
    for slot in e.finished:  # noqa: SIM110 (Numba has no generator expressions)
        if e.outputs[NOW, slot] == 0.0:
            return False
    return True


@kernel
def _write_row(e: Engine) -> None:
    out_of_line()
    clock = e.clock[0]
    row = e.rows[clock.next_row]
    clock.next_row = clock.next_row + 1 if clock.next_row + 1 < len(e.rows) else 0
    row[0] = clock.time
    for column in range(len(e.recorded)):
        row[column + 1] = e.outputs[NOW, e.recorded[column]]
    for link in e.conversions:
        if not link.plain:
            row[link.target] = transform(link, row[link.target], 0.0, e.samples)
    if e.realtime[0].waits:  # another thread reads the row as soon as it is counted
        publish_writes()
    clock.rows_written += 1


READ, EVALUATE, START, START_CLOCK, AWAIT_END = range(5)


@loop_kernel
def set_up(e: Engine, what: int) -> int:
    """READ the connected outputs, EVALUATE every component in turn, or START with the first row.

    A paced run also has to START_CLOCK and to AWAIT_END.
    """
    clock, realtime = e.clock[0], e.realtime[0]
    if what >= START_CLOCK:
        realtime.wall_start = (
            call_long(realtime.now, ()) if what == START_CLOCK else realtime.wall_start
        )
        await_release(e)
        realtime.stepping = False
        return t.GOING
    if what == EVALUATE:
        return evaluate_instant(e, 0, len(e.components), clock.time, True)
    for index in range(len(e.components)):
        component = e.components[index]
        if not component.due:
            continue
        clock.calling, clock.failed_component = component.number, index
        if not get_outputs(e, component, component.first_get, component.first_extra, NEXT):
            return t.CALL_FAILED
        if what == START:
            _publish(e, component)
            if not _get_recorded(e, index):
                return t.CALL_FAILED
    if what == START:
        for index in range(len(e.links)):
            link, watch = e.links[index], e.watches[index]
            if link.timing != t.SERIES:
                link.previous = link.low = link.high = e.outputs[NOW, link.source]
                watch.first = watch.origin = watch.extreme = link.previous
        _test(clock)
        _write_row(e)
    return t.GOING


@loop_kernel
def step_some(e: Engine, components: Integers) -> int:
    """Part of a Jacobi step, for one thread."""
    for index in components:
        if e.components[index].due:
            status = step_component(e, index)
            if status != t.GOING:
                return status
    return t.GOING
