"""The fast path for a program's sets, steps and gets of real scalars."""

import math
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from mbdcore.cosim.backends.interface import Value
from mbdcore.cosim.backends.native import NativeInstance
from mbdcore.cosim.execution import Execution
from mbdcore.cosim.loop import tables as t
from mbdcore.cosim.loop.compiled import MOST_SETS
from mbdcore.cosim.loop.driving import NOT_TAKEN, Request, Set
from mbdcore.cosim.system import Port, System

_DOUBLES = ("Real", "Float64")
# Memory views are far quicker than records, so fields go by their places.
_LIMIT, _END, _REVIEW, _SET_COUNT, _DROPS_ROWS = range(Request.dtype.itemsize // 8)
_SET_SIZE = Set.dtype.itemsize // 8


def plain_range(system: System, name: str) -> tuple[Port, float, float] | None:
    """The one real that a settable name stands for, and the numbers that it takes as they are."""
    port, *others = system.ports(name)
    targets = system.targets(port)
    if others or len(targets) != 1 or not name.endswith(port.element):
        return None
    target, route = targets[0]
    if not route.is_plain or {port.variable.type, target.variable.type} - {*_DOUBLES}:
        return None
    bounds, largest = port.variable.bounds, sys.float_info.max
    low = math.nextafter(bounds.low, math.inf) if bounds.low_excluded else bounds.low
    base = Port(target.component, target.component.interface.base_element(target.element))
    return base, max(low, -largest), min(bounds.high, largest)


class Driver:
    def __init__(self, execution: Execution) -> None:
        self._execution, self.engine = execution, execution.engine
        self.has_feedback = bool(execution.plan.feedback)
        self.outputs: Any = self.engine.outputs[t.NOW].data
        self.slots: dict[str, int] = {}
        """Where in `outputs` a name's value is after each step."""
        loop = self._loop = execution.loop
        self._reals: Any = loop.request.view(np.float64).data
        self._words: Any = loop.request.view(np.int64).data
        self._set_reals: Any = loop.sets.view(np.float64).data
        self._set_words: Any = loop.sets.view(np.int64).data
        self._setters: dict[Port, tuple[Any, int, int, int] | None] = {}

    @property
    def end(self) -> float:
        """Of the last step."""
        return float(self._reals[_END])

    def allow(self, limit: float, review: int) -> None:
        """Steps that end before the time `limit`. From `review` steps on, Python has work to do."""
        self._reals[_LIMIT], self._words[_REVIEW] = limit, review

    def step(self, values: Mapping[Port, Value], drops_rows: bool) -> int:
        """The loop's status, or NOT_TAKEN, after which the values are still to be set."""
        if len(values) > MOST_SETS:
            return NOT_TAKEN
        words, at = self._set_words, 0
        for port, value in values.items():
            if (setter := self._setters.get(port) or self._setter(port)) is None:
                return NOT_TAKEN
            instance, words[at + 1], words[at + 2], words[at + 3] = setter
            self._set_reals[at] = instance.values[port[1]] = value
            at += _SET_SIZE
        self._words[_SET_COUNT], self._words[_DROPS_ROWS] = len(values), drops_rows
        return self._loop.drive()

    def _setter(self, port: Port) -> tuple[Any, int, int, int] | None:
        """Its instance, and the function, reference and component of its `Set`."""
        execution, variable = self._execution, port.variable
        plan, instance = execution.plan, execution.instances[port.component]
        is_plain = variable.causality == "input" or (
            variable.causality == "parameter" and type(instance) is NativeInstance
        )
        if port in self._setters or not is_plain or variable.type not in _DOUBLES:
            return None
        self._setters[port] = None
        if not (variable.shape or port.component.is_bench or plan.own_step(port.component)):
            function, element = instance.accessor("Set", [variable], execution.texts)
            if np.dtype(element) == np.float64:
                index = plan.position[port.component]
                self._setters[port] = instance, function, variable.reference, index
        return self._setters[port]

    def learn_output(self, name: str, port: Port) -> None:
        """Note its slot, if every step fills that."""
        execution, plan = self._execution, self._execution.plan
        is_probe = port.component in plan.system.probes
        if name in self.slots or is_probe or port.variable.type not in _DOUBLES:
            return
        source, route = plan.system.source(port)
        slot, variable = execution.builder.output_slots.get(source), source.variable
        if slot is None or not route.is_plain or variable.type not in _DOUBLES:
            return
        is_connected = slot < self.engine.components["last_slot"][plan.position[source.component]]
        if variable.causality == "output" and (is_connected or execution.clock.has_one_grid):
            self.slots[name] = slot
