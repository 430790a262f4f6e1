"""Holding the loop to the wall clock, and the record of how well it kept up.

A step is released when the wall clock reaches its start time, and is due at its end time. Both
are counted from the start of the run, so a late step moves no later deadline.
"""

import math

from mbdcore.cosim.loop.tables import BINS_PER_OCTAVE, LATENESS, STEP_TIME, Engine, RealTime
from mbdcore.kernel.calls import call_long, field_address
from mbdcore.kernel.hints import out_of_line
from mbdcore.kernel.jit import kernel, loop_kernel


@loop_kernel
def _wall_time_of(realtime: RealTime, time: float) -> int:
    return int(realtime.wall_start + math.floor((time - realtime.start) * 1e9 + 0.5))


@kernel
def await_release(e: Engine) -> None:
    """Wait for the start of a frame, or until the run is halted."""
    out_of_line()
    realtime, clock = e.realtime[0], e.clock[0]
    if realtime.stepping:  # in the middle of a frame, or a rejected step is being tried again
        return
    realtime.released = _wall_time_of(realtime, clock.time) if realtime.waits else 0
    realtime.began = call_long(
        realtime.wait, (realtime.released, realtime.spin, field_address(clock, "halt"))
    )
    realtime.stepping, realtime.step_start = True, clock.time


@loop_kernel
def may_answer(e: Engine) -> bool:
    """Only at communication points, which a replay has too, and once at each, so as to get on."""
    realtime, clock = e.realtime[0], e.clock[0]
    at_point = max(clock.base.next, clock.frame_end) <= clock.time + clock.slack
    return bool(at_point and not realtime.stepping and clock.time > realtime.answered)


@kernel
def note_step(e: Engine) -> None:
    """If a frame has ended, count its time, and whether it missed its deadline."""
    out_of_line()
    realtime, clock = e.realtime[0], e.clock[0]
    divided = clock.common_end - clock.slack <= clock.time < clock.frame_end - clock.slack
    if clock.time == realtime.step_start or divided:
        return
    ended, realtime.stepping = call_long(realtime.now, ()), False
    if realtime.timed_steps < len(e.step_times):
        e.step_times[realtime.timed_steps] = ended - realtime.began
    realtime.timed_steps += 1
    if not realtime.waits:
        return
    _count(e, STEP_TIME, ended - realtime.began)
    _count(e, LATENESS, realtime.began - realtime.released)
    missed = ended > _wall_time_of(realtime, clock.time)
    realtime.overruns += missed
    realtime.stalls += missed and not realtime.behind
    realtime.behind = missed
    if 0 < realtime.most_overruns <= realtime.overruns:
        clock.halt = True


@loop_kernel
def _count(e: Engine, kind: int, nanoseconds: int) -> None:
    index = int(BINS_PER_OCTAVE * math.log2(max(nanoseconds, 1)))
    e.histograms[kind, min(index, e.histograms.shape[1] - 1)] += 1
    e.realtime[0].worst[kind] = max(e.realtime[0].worst[kind], nanoseconds)
