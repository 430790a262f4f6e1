"""Jacobi steps on several threads, where the components are heavy enough to repay it."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from mbdcore.cosim.loop.blocks import TIMING_PERIOD
from mbdcore.cosim.loop.compiled import Loop
from mbdcore.cosim.loop.tables import GOING, HALTED, Engine, fields
from mbdcore.host.platforms import usable_cores
from mbdcore.kernel.jit import Integers

# Handing a step to other threads, and waiting for them, costs about a third of this.
_LEAST_SAVING_NS = 300_000


def share_out(engine: Engine, native: list[bool]) -> list[Integers]:
    """Groups of about equal measured cost, or none if threads would not pay.

    Python components cannot run side by side, so they all go to the first group.
    """
    timed_steps = (int(engine.clock["steps"][0]) - 1) // TIMING_PERIOD + 1
    costs = engine.components["nanoseconds"] / timed_steps
    groups: list[list[int]] = [[] for _ in range(min(usable_cores(), len(costs)))]
    loads = np.zeros(len(groups))
    for index in sorted(range(len(costs)), key=lambda i: (native[i], -costs[i])):
        lightest = int(np.argmin(loads)) if native[index] else 0
        groups[lightest].append(index)
        loads[lightest] += costs[index]
    if costs.sum() - loads.max() < _LEAST_SAVING_NS:
        return []
    return [np.array(sorted(group), np.int64) for group in groups if group]


def run_on_threads(engine: Engine, groups: list[Integers], most_steps: int) -> int:
    clock = fields(engine.clock[0])
    room = len(engine.rows) - (clock.rows_written - clock.rows_read)
    own, *others = (Loop(engine, group.tolist()) for group in groups)
    with ThreadPoolExecutor(len(groups) - 1) as pool:
        for _ in range(min(most_steps, room)):
            if clock.halt:
                return HALTED
            own.plan_step()
            running = [pool.submit(other.step_group) for other in others]
            statuses = [own.step_group(), *(other.result() for other in running)]
            status = max(statuses) or own.finish_step()
            if status != GOING:
                return status
    return GOING
