"""Filling the loop's tables from a plan and its running instances."""

import ctypes
import math
from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction
from typing import Any, cast

import numpy as np

from mbdcore.cosim.backends.instance import Instance, Texts
from mbdcore.cosim.backends.interface import Value, Variable
from mbdcore.cosim.coding import coding, encode
from mbdcore.cosim.inputs import Series
from mbdcore.cosim.loop import tables as t
from mbdcore.cosim.loop.stepping import MOST_SPARE_STEPS
from mbdcore.cosim.loop.tables import fields
from mbdcore.cosim.loop.watching import SUSPECT_STREAK
from mbdcore.cosim.plan import Plan, has_fixed_step
from mbdcore.cosim.rows import RowBuffer
from mbdcore.cosim.support import address_of, support
from mbdcore.cosim.system import Component, Port
from mbdcore.cosim.tester import Tester
from mbdcore.cosim.wiring import Wire
from mbdcore.kernel.jit import Floats
from mbdcore.kernel.records import Array, zeros

DEFAULT_TOLERANCES = {"iterative": 1e-3, "ecco": 1e-4}
_SECANT_DEPTH = 24
_STORAGE = {
    "float32": t.FLOAT32,
    "int8": t.INT8,
    "uint8": t.UINT8,
    "int16": t.INT16,
    "uint16": t.UINT16,
    "int32": t.INT32,
    "uint32": t.UINT32,
    "int64": t.INT64,
}


def ramped_inputs(plan: Plan) -> dict[Component, list[Variable]]:
    ports = [wire.target for wire in plan.wires if plan.is_ramp(wire)]
    return _variables_of([*ports, *(series.port for series in plan.series if plan.is_ramp(series))])


def _variables_of(ports: Iterable[Port]) -> dict[Component, list[Variable]]:
    found: dict[Component, dict[Variable, None]] = {}
    for port in ports:
        found.setdefault(port.component, {})[port.variable] = None
    return {component: list(variables) for component, variables in found.items()}


def _set_grid(grid: t.Grid, start: float, step: float) -> None:
    """In whole numbers where start and step are simple fractions, so that 3 × 0.1 is 0.3."""
    origin, stride = (Fraction(x).limit_denominator(10**9) for x in (start, step))
    denominator = math.lcm(origin.denominator, stride.denominator)
    exact = (float(origin), float(stride)) == (start, step) and abs(origin) * denominator < 2**52
    scaled = (
        (origin * denominator, stride * denominator, denominator) if exact else (start, step, 1)
    )
    grid.origin, grid.stride, grid.denominator = map(float, scaled)
    grid.count, grid.next, grid.step = 0.0, start, step
    grid.following = (grid.origin + grid.stride) / grid.denominator


class EngineBuilder:
    """Builds `engine`, and keeps alive the buffers whose addresses it holds."""

    def __init__(
        self,
        plan: Plan,
        instances: Mapping[Component, Instance],
        texts: Texts,
        buffer: RowBuffer,
        stop: float,
    ) -> None:
        self.plan, self._instances, self.texts = plan, instances, texts
        self.output_slots: dict[Port, int] = {}
        self.input_slots: dict[Port, int] = {}
        self.links: list[Wire | Series] = []
        self._transfers: list[tuple[Any, ...]] = []
        self._buffers: list[Any] = []
        self._samples: list[tuple[Any, Any]] = []
        self._sample_count = 0

        self._ramped = ramped_inputs(plan)
        self._driven = _variables_of(
            [*(w.target for w in plan.wires), *(s.port for s in plan.series)]
        )
        # A component on its own grid is ahead of the clock, and may be set before its row is due.
        # So all its outputs are got right after its step.
        ahead = [port for port in plan.read if plan.own_step(port.component)]
        finished = plan.finished if plan.settings.earliest_stop is not None else []
        probes = [Port(c, name) for c in plan.system.probes for name in c.interface.elements]
        self._connected = _variables_of(
            [*(wire.source for wire in plan.wires), *ahead, *finished, *plan.tested, *probes]
        )
        self._recorded = _variables_of(plan.read)
        self._inputs = np.zeros((2, _element_count(self._driven)))
        self._outputs = np.zeros(
            (3, _element_count(self._connected) + _element_count(self._recorded))
        )
        self._components = zeros(t.Stepper, len(plan.order))
        for number, component in enumerate(plan.system.components, 1):
            fields(self._components[plan.position[component]]).number = number
        for index, component in enumerate(plan.order):
            self._add_component(index, component)
        self.output_slots |= {port: i for i, port in enumerate(probes, len(self.output_slots))}
        links, watches = self._links()
        conversions = self._conversions()
        blocks, unknowns = self._blocks()
        largest_block = max(blocks["last_unknown"] - blocks["first_unknown"], default=0)
        jumps, corners = plan.breakpoints(stop)
        self._set_clock(buffer.state, stop)
        fields(buffer.state[0]).has_breakpoints = bool(len(corners) or plan.sample_points)
        self.engine = t.empty_engine()._replace(
            clock=buffer.state,
            components=self._components,
            transfers=_table(t.Transfer, self._transfers),
            links=links,
            watches=watches,
            conversions=conversions,
            blocks=blocks,
            unknowns=unknowns,
            bonds=self._bonds(links),
            outputs=self._outputs,
            inputs=self._inputs,
            samples=self._sample_table(),
            jumps=jumps,
            corners=corners,
            secants=np.zeros((2, _SECANT_DEPTH, largest_block)),
            recorded=np.array([self.output_slots[port] for port in plan.read], np.int64),
            finished=np.array([self.output_slots[port] for port in finished], np.int64),
            rows=buffer.rows,
        )
        self.tester = (
            Tester(plan, self.engine, self.links, self.output_slots, texts) if probes else None
        )

    def _set_clock(self, clocks: Array[t.Clock], stop: float) -> None:
        plan, settings, clock = self.plan, self.plan.settings, fields(clocks[0])
        clock.time = clock.common_end = clock.frame_end = settings.start
        clock.stop = clock.pause = stop
        earliest = plan.earliest_stop
        clock.earliest_stop = math.inf if earliest is None else earliest
        is_ecco = plan.algorithm == "ecco" and plan.controls_step
        clock.max_step = plan.max_step
        clock.min_step = min(settings.min_step or settings.step / 1000, clock.max_step)
        # Without rollback a first step that is too long cannot be taken back.
        clock.step = clock.min_step if is_ecco else min(settings.step, clock.max_step)
        clock.tolerance = settings.tolerance or DEFAULT_TOLERANCES.get(plan.algorithm, 1.0)
        steps = [settings.step, settings.output_interval, *map(plan.own_step, plan.order)]
        shortest = min(filter(None, [*steps, plan.controls_step and clock.min_step]))
        clock.slack = 1e-7 * shortest + 4 * math.ulp(
            max(abs(settings.start), abs(plan.latest_stop))
        )
        clock.last_error = 1.0
        clock.spare_steps = MOST_SPARE_STEPS if plan.is_automatic else math.inf
        _set_grid(clock.base, settings.start, settings.step)
        _set_grid(clock.output, settings.start, settings.output_interval or settings.step)
        clock.has_output_grid = bool(settings.output_interval) or not is_ecco
        clock.has_one_grid = not settings.output_interval and not is_ecco
        clock.nanoseconds = address_of(support().nanoseconds)
        clock.iterative = plan.algorithm == "iterative"
        clock.controlled, clock.can_reject = plan.controls_step, plan.can_reject
        clock.extrapolates = settings.extrapolation

    def _add_component(self, index: int, component: Component) -> None:
        plan, instance = self.plan, self._instances[component]
        entry = fields(self._components[index])
        entry.handle, entry.fmi = instance.handle, component.interface.fmi
        for role in set(instance.functions) & set(t.Stepper.dtype.names or ()):
            setattr(entry, role, instance.functions[role])
        entry.start = entry.end = plan.settings.start
        entry.due, entry.variable_step = True, not has_fixed_step(component)
        entry.sampled = component in plan.sampled
        entry.ends_common_steps = component in plan.sample_points
        entry.schedule = t.FRAMES if component.is_bench else t.COMMON
        if step := plan.own_step(component):
            entry.schedule = t.OWN_GRID
            _set_grid(entry.grid, plan.settings.start, step)

        entry.first_set = len(self._transfers)
        ramped = self._ramped.get(component, [])
        first_ramp = len(self.input_slots)
        driven = [*ramped, *(v for v in self._driven.get(component, []) if v not in ramped)]
        self._add_transfers(component, "Set", driven, self.input_slots, self._inputs[t.VALUE])
        for variable in driven:
            pairs = zip(variable.elements, variable.start, strict=True)
            starts = [component.values.get(name, start) for name, start in pairs]
            self.put_inputs(component, variable.elements, starts)
        if ramped:
            self._add_slopes(index, instance, ramped, first_ramp)

        entry.first_get, entry.first_slot = len(self._transfers), len(self.output_slots)
        connected = self._connected.get(component, [])
        self._add_transfers(component, "Get", connected, self.output_slots, self._outputs[t.NEXT])
        entry.first_extra, entry.last_slot = len(self._transfers), len(self.output_slots)
        known = set(connected)
        extra = [v for v in self._recorded.get(component, []) if v not in known]
        self._add_transfers(component, "Get", extra, self.output_slots, self._outputs[t.NOW])
        entry.last_transfer = len(self._transfers)

    def put_inputs(
        self, component: Component, elements: Sequence[str], values: Sequence[Value]
    ) -> None:
        """The loop sets an array whole, so it must know the elements that nothing drives."""
        for element, value in zip(elements, values, strict=True):
            port = Port(component, element)
            if port in self.input_slots:
                slot = self.input_slots[port]
                self._inputs[t.VALUE, slot : slot + 1] = encode(port.variable, [value], self.texts)

    def _add_transfers(
        self,
        component: Component,
        direction: str,
        variables: Sequence[Variable],
        slots: dict[Port, int],
        values: Floats,
    ) -> None:
        """One call for each type, on slots that lie side by side."""
        by_type: dict[str, list[Variable]] = {}
        for variable in variables:
            by_type.setdefault(variable.type, []).append(variable)
        for kind, group in by_type.items():
            first = len(slots)
            for element in (name for variable in group for name in variable.elements):
                slots[Port(component, element)] = len(slots)
            count = len(slots) - first
            function, element_type = self._instances[component].accessor(
                direction, group, self.texts
            )
            stored = np.dtype(element_type)
            storage = (
                _STORAGE.get(stored.name, t.DIRECT) if coding(group[0]) == t.NUMBER else t.DIRECT
            )
            if kind == "Boolean" and stored.kind != "f":
                storage = t.FLAG8 if stored.itemsize == 1 else t.FLAG32
            buffer = values[first:] if storage == t.DIRECT else np.zeros(count, stored)
            references = np.array([variable.reference for variable in group], np.uint32)
            self._add_transfer(function, references, count, first, storage, buffer)

    def _add_slopes(
        self, index: int, instance: Instance, ramped: Sequence[Variable], first: int
    ) -> None:
        references = np.array([variable.reference for variable in ramped], np.uint32)
        count = sum(len(variable.elements) for variable in ramped)
        if "set_slopes" in instance.functions:
            orders = np.ones(count, ctypes.c_int)
            self._add_transfer(
                instance.functions["set_slopes"], references, count, first, t.SLOPES, orders
            )
        self._buffers.append(references)
        sources = (
            self._inputs[t.VALUE, first:],
            self._inputs[t.SLOPE, first:],
            self._components["start"][index:],
        )
        instance.accept_ramps(references, [array.ctypes.data for array in sources], count)

    def _add_transfer(
        self, function: int, references: Any, count: int, first: int, storage: int, buffer: Any
    ) -> None:
        self._buffers += [references, buffer]
        self._transfers.append(
            (
                function,
                references.ctypes.data,
                len(references),
                count,
                first,
                storage,
                buffer.ctypes.data,
            )
        )

    def _links(self) -> tuple[Array[t.Link], Array[t.Watch]]:
        plan = self.plan
        arriving: dict[Component, list[Wire | Series]] = {}
        for wire in plan.wires:
            arriving.setdefault(wire.target.component, []).append(wire)
        for series in plan.series:
            arriving.setdefault(series.port.component, []).append(series)
        for entry, component in zip(map(fields, self._components), plan.order, strict=True):
            entry.first_link = len(self.links)
            self.links += arriving.get(component, [])
            entry.last_link = len(self.links)
            series_count = sum(isinstance(item, Series) for item in arriving.get(component, []))
            entry.first_series = entry.last_link - series_count
        links, watches = zeros(t.Link, len(self.links)), zeros(t.Watch, len(self.links))
        links["partner"], links["previous_size"], links["plain"] = -1, plan.settings.step, True
        watches["alarm"] = math.inf
        watches["growth_alarm"] = math.inf if plan.algorithm == "iterative" else SUSPECT_STREAK
        fed: set[Port] = set()
        for link, item in zip(map(fields, links), self.links, strict=True):
            link.ramp = plan.is_ramp(item)
            if isinstance(item, Series):
                self._describe_series(link, item)
            else:
                self._describe_wire(link, item, item.target in fed)
                fed.add(item.target)
        return links, watches

    def _describe_series(self, link: t.Link, series: Series) -> None:
        variable = series.port.variable
        link.timing, link.target = t.SERIES, self.input_slots[series.port]
        link.continuous = variable.continuous
        self._add_samples(link, series.times, encode(variable, series.values, self.texts))
        link.cursor, link.continues_at = link.first_sample, math.nan

    def _describe_wire(self, link: t.Link, wire: Wire, adds: bool) -> None:
        plan, source, target = self.plan, wire.source.component, wire.target.component
        link.source, link.target = self.output_slots[wire.source], self.input_slots[wire.target]
        link.component = plan.position[source]
        link.timing = t.AHEAD if plan.looks_ahead(wire) else t.LAGGING
        if wire.continuous and target in plan.sampled and source not in plan.sampled:
            link.timing = t.SAMPLED
        link.gain, link.offset, link.adds = wire.gain, wire.offset, adds
        link.continuous, link.delayed = wire.continuous, plan.is_delayed(wire)
        link.watched = wire.continuous and wire in plan.feedback
        codings = coding(wire.source.variable), coding(wire.target.variable)
        link.source_coding, link.target_coding = codings
        changed = adds or wire.mapping or (wire.gain, wire.offset) != (1.0, 0.0)
        link.plain = codings[0] == codings[1] and not changed
        if wire.mapping:
            self._add_samples(link, list(wire.mapping), list(wire.mapping.values()))

    def _conversions(self) -> Array[t.Link]:
        """From the variables behind the system's own connectors to their columns."""
        system = self.plan.system
        outer = [
            (i, p) for i, p in enumerate(self.plan.recorded, 1) if p.component is system.outside
        ]
        conversions = zeros(t.Link, len(outer))
        for link, (column, port) in zip(map(fields, conversions), outer, strict=True):
            source, route = system.source(port)
            link.target, link.gain, link.offset = column, route.gain, route.offset
            link.source_coding, link.target_coding = coding(source.variable), coding(port.variable)
            link.plain = route.is_plain and link.source_coding == link.target_coding
            self._add_samples(link, list(route.mapping), list(route.mapping.values()))
        return conversions

    def _add_samples(self, link: t.Link, keys: Any, values: Any) -> None:
        self._samples.append((keys, values))
        link.first_sample = self._sample_count
        link.last_sample = self._sample_count = self._sample_count + len(keys)

    def _sample_table(self) -> Floats:
        table, first = np.empty((2, self._sample_count)), 0
        for keys, values in self._samples:
            part = slice(first, first := first + len(keys))
            table[t.KEY, part], table[t.SAMPLE, part] = keys, values
        return table

    def _blocks(self) -> tuple[Array[t.Block], Array[t.Unknown]]:
        blocks = []
        slots: list[tuple[int, bool]] = []
        for block in self.plan.blocks:
            first, first_unknown = self.plan.position[block.components[0]], len(slots)
            iterated = {w.source: w.continuous for w in block.loop if self.plan.is_iterated(w)}
            slots += [
                (self.output_slots[port], continuous) for port, continuous in iterated.items()
            ]
            blocks.append(
                (first, first + len(block.components), block.method, first_unknown, len(slots))
            )
        unknowns = zeros(t.Unknown, len(slots))
        unknowns["slot"], unknowns["continuous"] = np.array(slots, np.int64).reshape(-1, 2).T
        return _table(t.Block, blocks), unknowns

    def _bonds(self, links: Array[t.Link]) -> Array[t.Bond]:
        plan = self.plan
        index = {item: i for i, item in enumerate(self.links) if isinstance(item, Wire)}
        bonds = zeros(t.Bond, len(plan.bonds))
        for entry, bond in zip(map(fields, bonds), plan.bonds, strict=True):
            entry.effort, entry.flow = index[bond.effort], index[bond.flow]
            effort, flow = fields(links[entry.effort]), fields(links[entry.flow])
            effort.partner, flow.partner = flow.source, effort.source
            for link in (effort, flow):
                link.repays = plan.algorithm == "ecco" and plan.controls_step and not link.delayed
        return bonds


def _table(kind: type[t.Item], rows: Sequence[tuple[Any, ...]]) -> Array[t.Item]:
    return cast(Array[t.Item], np.array(rows, kind.dtype))


def _element_count(variables: Mapping[Component, Sequence[Variable]]) -> int:
    return sum(len(variable.elements) for group in variables.values() for variable in group)
