"""Stepping components, alone or as blocks whose connections must agree at the step's end."""

import math

from mbdcore.cosim.backends.messages import DISCARD
from mbdcore.cosim.loop import tables as t
from mbdcore.cosim.loop.exchange import feed_instant, feed_step, get_outputs, set_inputs, succeeded
from mbdcore.cosim.loop.tables import BEFORE, NEXT, NOW, Block, Clock, Engine, Stepper, Unknown
from mbdcore.kernel.calls import call, call_long, field_address
from mbdcore.kernel.hints import out_of_line
from mbdcore.kernel.jit import Floats, kernel, loop_kernel
from mbdcore.kernel.records import Array

TIMING_PERIOD = 64
"""Components are timed on one step in this many: reading the clock costs as much as a step."""
_TIGHT, _LOOSE = 1e-10, 1e-6
_MOST_HALVINGS = 12
_RELAXED_SWEEPS = 24


@loop_kernel
def step_component(e: Engine, index: int) -> int:
    """Set a component's inputs, take its planned step, and get its outputs into the row NEXT."""
    component, clock = e.components[index], e.clock[0]
    clock.calling = component.number
    timed = clock.steps % TIMING_PERIOD == 0
    began = call_long(clock.nanoseconds, ()) if timed else 0
    feed_step(e, component)
    status = _do_step(component, clock) if set_inputs(e, component, True) else t.CALL_FAILED
    if status == t.GOING and not get_outputs(
        e, component, component.first_get, component.first_extra, NEXT
    ):
        status = t.CALL_FAILED
    if timed:
        component.nanoseconds += call_long(clock.nanoseconds, ()) - began
    if status != t.GOING:
        clock.failed_component = index
    return status


@loop_kernel
def _do_step(component: Stepper, clock: Clock) -> int:
    if component.fmi == 3:
        return _do_step_fmi3(component, clock)
    final = not clock.keeps_states  # noSetFMUStatePriorToCurrentPoint
    status = call(component.step, (component.handle, component.start, component.size, final))
    if succeeded(component, status):
        return t.GOING
    return t.DISCARDED if status == DISCARD else t.CALL_FAILED


@kernel
def _do_step_fmi3(component: Stepper, clock: Clock) -> int:
    """After a discard an FMU of FMI 3 is as it was, so the step can be taken in smaller parts."""
    answers, reached = field_address(component, "answers"), field_address(component, "reached")
    parts, done = 1, 0
    while done < parts:
        size = component.size / parts
        time = component.start + done * size
        component.answers[t.TERMINATE] = 0
        # A later part may still be rolled back to the start of the first.
        final = done == 0 and not clock.keeps_states
        event, terminate = answers + t.NEEDS_UPDATE, answers + t.TERMINATE
        early = answers + t.EARLY_RETURN
        arguments = component.handle, time, size, final, event, terminate, early, reached
        status = call(component.step, arguments)
        if status <= DISCARD and component.answers[t.TERMINATE]:
            clock.terminating, clock.termination_time = True, component.reached
            return t.GOING
        if succeeded(component, status):
            done += 1
        elif status == DISCARD and component.variable_step and parts < 2**_MOST_HALVINGS:
            parts, done = 2 * parts, 2 * done
        else:
            return t.DISCARDED if status == DISCARD else t.CALL_FAILED
    return t.GOING


@kernel
def save_or_restore(e: Engine, first: int, last: int, saving: bool) -> int:
    """Sampled components are left out: their steps depend on nothing that is tried again."""
    out_of_line()
    for index in range(first, last):
        component = e.components[index]
        if component.sampled:
            continue
        e.clock[0].calling = component.number
        if saving:
            status = call(component.save, (component.handle, field_address(component, "state")))
        else:
            status = call(component.restore, (component.handle, component.state))
        if not succeeded(component, status):
            e.clock[0].failed_component = index
            return t.CALL_FAILED
    return t.GOING


@loop_kernel
def step_block(e: Engine, index: int) -> int:
    """Step those of a block's components that are due, until its unknowns agree."""
    block, clock = e.blocks[index], e.clock[0]
    repeats = block.method == t.REPEATED and e.components[block.first].due
    if repeats:
        _guess(e, block)
        if not clock.can_reject and save_or_restore(e, block.first, block.last, True) != t.GOING:
            return t.CALL_FAILED
    sweep = 0
    while True:
        for member in range(block.first, block.last):
            if e.components[member].due:
                status = step_component(e, member)
                if status != t.GOING:
                    return status
        if not repeats or clock.terminating:
            break
        status = _improve(e, index, sweep)
        if status != t.REJECTED:
            return status
        sweep += 1
        if save_or_restore(e, block.first, block.last, False) != t.GOING:
            return t.CALL_FAILED
    if block.method == t.EVENT_MODE and e.components[block.first].due and not clock.terminating:
        return _solve_in_event_mode(e, index)
    return t.GOING


@kernel
def _guess(e: Engine, block: Block) -> None:
    out_of_line()
    component = e.components[block.first]
    reach = component.size / component.last_size if component.last_size > 0.0 else 0.0
    for unknown in e.unknowns[block.first_unknown : block.last_unknown]:
        unknown.guess = now = e.outputs[NOW, unknown.slot]
        if unknown.continuous and e.clock[0].iterative:
            unknown.guess += min(reach, 2.0) * (now - e.outputs[BEFORE, unknown.slot])
        e.outputs[NEXT, unknown.slot] = unknown.guess


@kernel
def _improve(e: Engine, index: int, sweep: int) -> int:
    """GOING if the block agrees with its guesses; REJECTED after making better ones."""
    out_of_line()
    block, clock = e.blocks[index], e.clock[0]
    unknowns = e.unknowns[block.first_unknown : block.last_unknown]
    clock.sweeps += 1
    # An FMU's own step control makes its outputs slightly rough, so patience lowers the demand.
    round_length = 8 + 2 * len(unknowns)
    tolerance = _TIGHT if sweep < round_length else _LOOSE
    if _agrees(unknowns, e.outputs[NEXT], tolerance):
        return t.GOING
    # Rounds of relaxation follow where Anderson's method alone does not get there.
    later = sweep - (60 + 4 * len(unknowns))
    if later >= 2 * (_RELAXED_SWEEPS + round_length):
        clock.failed_block = index
        return t.UNSOLVED
    phase = later % (_RELAXED_SWEEPS + round_length)
    if later >= 0 and phase < _RELAXED_SWEEPS:
        _relax(unknowns, e.outputs[NEXT], later == 0)
    else:
        accelerated = sweep if later < 0 else phase - _RELAXED_SWEEPS
        _accelerate(unknowns, e.outputs[NEXT], e.secants, accelerated)
    return t.REJECTED


@kernel
def _relax(unknowns: Array[Unknown], results: Floats, first: bool) -> None:
    """Move each guess part of the way to its result, and half as far after each overshoot.

    Like bisection, this finds the narrow slope between two plateaus, such as a clutch's between
    its two directions of slip, which secants leap across.
    """
    for unknown in unknowns:
        if unknown.continuous:
            residual = results[unknown.slot] - unknown.guess
            factor = 0.5 if residual * unknown.residual < 0.0 else 1.2
            unknown.relaxation = 0.5 if first else min(factor * unknown.relaxation, 1.0)
            unknown.residual = residual
            results[unknown.slot] = unknown.guess + unknown.relaxation * residual
        unknown.guess = results[unknown.slot]


@kernel
def _agrees(unknowns: Array[Unknown], results: Floats, tolerance: float) -> bool:
    for unknown in unknowns:
        result = results[unknown.slot]
        size = max(abs(result), unknown.magnitude) if unknown.continuous else 0.0
        if not abs(result - unknown.guess) <= tolerance * size + 1e-300 < math.inf:
            return False
    for unknown in unknowns:
        unknown.magnitude = max(unknown.magnitude, abs(results[unknown.slot]))
    return True


@kernel
def _accelerate(unknowns: Array[Unknown], results: Floats, secants: Floats, sweep: int) -> None:
    """Anderson's method: the combination of past results whose residual is least.

    Differences of residuals are kept orthonormal, and those of results are combined alike, so the
    least-squares problem is a projection. On n linear unknowns it is exact after n + 1 sweeps.
    """
    count = len(unknowns)
    depth = min(count, secants.shape[1])
    newest = (sweep - 1) % depth
    residuals, values = secants[t.RESIDUALS], secants[t.RESULTS]
    for i in range(count):
        unknown = unknowns[i]
        result = results[unknown.slot]
        if sweep == 0:
            size = max(abs(result), abs(unknown.guess), unknown.magnitude)
            unknown.weight = (1.0 / size if size > 0.0 else 1.0) if unknown.continuous else 0.0
        residual = (result - unknown.guess) * unknown.weight
        if sweep > 0:
            residuals[newest, i] = residual - unknown.residual
            values[newest, i] = result - unknown.value if unknown.continuous else 0.0
        unknown.residual, unknown.value, unknown.guess = residual, result, result
    if sweep > 0:
        _orthonormalize(residuals, values, newest, count)
        for column in range(newest + 1):
            share = 0.0
            for i in range(count):
                share += residuals[column, i] * unknowns[i].residual
            for i in range(count):
                unknowns[i].guess -= share * values[column, i]
    for unknown in unknowns:
        results[unknown.slot] = unknown.guess


@kernel
def _orthonormalize(residuals: Floats, values: Floats, newest: int, count: int) -> None:
    original = remaining = 0.0
    for i in range(count):
        original += residuals[newest, i] ** 2
    for column in range(newest):
        overlap = 0.0
        for i in range(count):
            overlap += residuals[column, i] * residuals[newest, i]
        for i in range(count):
            residuals[newest, i] -= overlap * residuals[column, i]
            values[newest, i] -= overlap * values[column, i]
    for i in range(count):
        remaining += residuals[newest, i] ** 2
    factor = 1.0 / math.sqrt(remaining) if remaining > 1e-14 * original else 0.0
    for i in range(count):
        residuals[newest, i] *= factor
        values[newest, i] *= factor


@kernel
def evaluate_instant(e: Engine, first: int, last: int, time: float, starting: bool) -> int:
    """Set each component's inputs and get its outputs, with no step between."""
    out_of_line()
    for index in range(first, last):
        component = e.components[index]
        e.clock[0].calling = component.number
        feed_instant(e, component, time, starting)
        if not (
            set_inputs(e, component, False)
            and get_outputs(e, component, component.first_get, component.first_extra, NEXT)
        ):
            e.clock[0].failed_component = index
            return t.CALL_FAILED
    return t.GOING


@kernel
def _solve_in_event_mode(e: Engine, index: int) -> int:
    out_of_line()
    block, clock = e.blocks[index], e.clock[0]
    status = _switch_mode(e.components, block, clock, True)
    for _ in range(100):  # until no discrete state asks for another round
        if status != t.GOING:
            return status
        for unknown in e.unknowns[block.first_unknown : block.last_unknown]:
            unknown.guess = e.outputs[NEXT, unknown.slot]
        sweep, status, time = 0, t.REJECTED, e.components[block.first].end
        while status == t.REJECTED:
            status = evaluate_instant(e, block.first, block.last, time, False)
            if status == t.GOING:
                status = _improve(e, index, sweep)
            sweep += 1
        if status != t.GOING:
            return status
        status, again = _update_discrete_states(e.components, block, clock)
        if status == t.GOING and not again:
            return _switch_mode(e.components, block, clock, False)
    clock.failed_block = index
    return t.UNSOLVED


@kernel
def _switch_mode(components: Array[Stepper], block: Block, clock: Clock, to_event: bool) -> int:
    for index in range(block.first, block.last):
        member = components[index]
        clock.calling, clock.failed_component = member.number, index
        function = member.enter_event if to_event else member.enter_step
        if not succeeded(member, call(function, (member.handle,))):
            return t.CALL_FAILED
    return t.GOING


@kernel
def _update_discrete_states(
    components: Array[Stepper], block: Block, clock: Clock
) -> tuple[int, bool]:
    again = False
    for index in range(block.first, block.last):
        member = components[index]
        clock.calling, clock.failed_component = member.number, index
        flags, time = field_address(member, "answers"), field_address(member, "reached")
        # The function takes the five answers in the order of their places.
        arguments = member.handle, flags, flags + 1, flags + 2, flags + 3, flags + 4, time
        if not succeeded(member, call(member.update, arguments)):
            return t.CALL_FAILED, False
        again |= member.answers[t.NEEDS_UPDATE] != 0 or member.answers[t.STATES_CHANGED] != 0
        if member.answers[t.TERMINATE]:
            clock.terminating, clock.termination_time = True, member.end
    return t.GOING, again and not clock.terminating
