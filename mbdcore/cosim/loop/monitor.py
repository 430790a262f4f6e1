"""Measuring the coupling: its error, the energy it invents, and the step size that they ask for."""

import math

from mbdcore.cosim.breakpoints import JUMP
from mbdcore.cosim.loop import tables as t
from mbdcore.cosim.loop.tables import BEFORE, NEXT, NOW, Engine, Link, Stepper
from mbdcore.cosim.loop.watching import follow
from mbdcore.kernel.hints import out_of_line
from mbdcore.kernel.jit import kernel, loop_kernel


@loop_kernel
def observe(e: Engine, component: Stepper) -> int:
    """Compare what a component's inputs were taken to be with what their sources then did."""
    status, h = t.GOING, component.size
    for index in range(component.first_link, component.first_series):
        link = e.links[index]
        if not link.continuous:
            continue
        value = e.outputs[NOW, link.source]
        if h < 2.0 * JUMP * e.clock[0].base.step:  # a jump, which is no error and has no slope
            link.previous, link.low, link.high = value, min(link.low, value), max(link.high, value)
            continue
        change = value - link.previous
        expected = link.previous_change
        curvature = change - (expected if h == link.previous_size else _scaled_change(link, h))
        misses = abs(link.first_used - link.previous) + abs(link.last_used - value)
        # Even a ramp through both ends misses what the source did between them.
        error = max(0.5 * misses, abs(curvature) * (1.0 / 12.0))
        link.worst_error = max(link.worst_error, error)
        link.squared_error += error * error * h
        link.low, link.high = min(link.low, value), max(link.high, value)
        if link.partner >= 0:
            start, end = e.outputs[BEFORE, link.partner], e.outputs[NOW, link.partner]
            product = link.first_used * (2.0 * start + end) + link.last_used * (start + 2.0 * end)
            link.energy += product * h * (1.0 / 6.0)
            link.debt += 0.5 * h * (link.previous + value - link.first_used - link.last_used)
        if link.watched and follow(e.watches[index], link, value, h, curvature, error):
            e.clock[0].failed_link, status = index, t.SUSPECT
        link.previous, link.previous_change, link.previous_size = value, change, h
    return status


@kernel
def _scaled_change(link: Link, h: float) -> float:
    out_of_line()  # or every step would wait for the division
    return link.previous_change * (h / link.previous_size)


@loop_kernel
def first_not_finite(e: Engine, component: Stepper) -> int:
    """The link into a component whose source is NaN or infinite, or -1."""
    for index in range(component.first_link, component.first_series):
        link = e.links[index]
        if link.source_coding == t.NUMBER and not math.isfinite(e.outputs[NEXT, link.source]):
            return index
    return -1


@kernel
def control_by_error(e: Engine) -> bool:
    """Set the next step from the connections' errors, per their ranges. False rejects this one."""
    out_of_line()
    clock = e.clock[0]
    h = clock.common_end - clock.common_start
    factor = math.inf
    for link in e.links:
        if link.timing == t.SERIES or link.delayed or not link.continuous:
            continue
        value = e.outputs[NEXT, link.source]
        change = value - link.previous
        # What a rejected step has seen of the range counts too, or a start from rest would crawl.
        link.seen_range = max(link.seen_range, link.high - link.low, abs(change))
        allowed = clock.tolerance * max(link.seen_range, 1e-6 * abs(value))
        if link.ramp:
            bend = abs(change - link.previous_change * h / link.previous_size)
            error = bend * h / (h + link.previous_size) / 6.0
        else:
            error = 0.5 * abs(change)
        if error > 0.0:
            factor = min(factor, math.sqrt(allowed / error) if link.ramp else allowed / error)
    wanted = min(0.85 * factor * h, 2.0 * max(h, clock.step))
    clock.step = min(max(wanted, 0.1 * h, clock.min_step), clock.max_step)
    return bool(factor >= 1.0 or h <= clock.min_step * 1.001 or not clock.can_reject)


@kernel
def account_for_bonds(e: Engine) -> float:
    """Update each bond's spurious energy, and give the last step's, per the tolerance."""
    out_of_line()
    squared = 0.0
    for bond in e.bonds:
        gained, lost = e.links[bond.effort].energy, e.links[bond.flow].energy
        residual = gained - lost - bond.spurious
        passed = abs(0.5 * (gained + lost) - bond.exchanged)
        bond.scale, bond.recent = bond.scale + passed, 0.98 * bond.recent + passed
        bond.spurious, bond.exchanged = gained - lost, 0.5 * (gained + lost)
        if residual != 0.0 and e.clock[0].controlled:
            # With this mean, the step goes with amplitude^(-1/3), which spreads the error evenly.
            size = (bond.recent * bond.recent * bond.scale) ** (1.0 / 3.0)
            squared += (residual / (e.clock[0].tolerance * (size + abs(residual)))) ** 2
    return math.sqrt(squared / len(e.bonds))


@kernel
def control_by_energy(e: Engine, error: float) -> None:
    """ECCO's PI controller (Sadjina and others, 2017). Ramps raise the residual's order."""
    out_of_line()
    clock = e.clock[0]
    order = 3.0 if clock.extrapolates else 2.0
    error = max(error, 1e-6)
    factor = 0.9 * error ** (-0.7 / order) * clock.last_error ** (0.4 / order)
    clock.step = min(max(clock.step * min(max(factor, 0.2), 1.5), clock.min_step), clock.max_step)
    clock.last_error = error
