"""Fields of records and elements of arrays, with alias information that Numba does not give.

Numba builds an array's whole descriptor on the stack at each use, and LLVM then takes it apart.
Here an array is a `View` in Python until something needs the descriptor.

Each access is tagged with its type and, where that is known, its field's name. So LLVM sees that a
store to one field changes no other, and it keeps values in registers and vectorises without checks.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

from llvmlite import ir
from numba import types

from mbdcore.kernel.directory import is_entry
from mbdcore.kernel.lowering.emitter import (
    BYTE,
    FLAG,
    WORD,
    Emitter,
    Value,
    Word,
    ref,
    retyped,
    typed,
)

_DATA, _SHAPE, _STRIDES = 4, 5, 6  # in Numba's descriptor, after two owners and two sizes


@dataclass(frozen=True)
class Stored:
    """An extent in a directory's entry, which is read only if it is needed."""

    entry: Value
    offset: int


@dataclass(frozen=True)
class View:
    element: Any
    data: Value
    shape: Sequence[Word | Stored]
    strides: Sequence[Word] | None = None
    """In bytes, or None if the array is contiguous."""
    field: str = ""


@dataclass(frozen=True)
class Span:
    """A slice with a step of one. None stands for an open end."""

    start: Word | None
    stop: Word | None


def is_plain(kind: Any) -> bool:
    """Whether `Memory` knows the elements of an array of this type."""
    elements = types.Integer | types.Float | types.Boolean | types.Record
    return (
        type(kind) in (types.Array, types.NestedArray)
        and isinstance(kind.dtype, elements)
        and kind.aligned
        and kind.ndim > 0
    )


def _size(element: Any) -> int:
    is_record = isinstance(element, types.Record)
    return int(element.size if is_record else getattr(element, "bitwidth", 8) // 8)


class Memory:
    def __init__(self, emitter: Emitter, context: Any, tagged: bool) -> None:
        self._emit, self._context, self._tagged = emitter, context, tagged
        self._module = emitter.builder.module
        self._invariant = f", !invariant.load {ref(self._module.add_metadata([]))}"
        self.counts: set[str] = set()
        """The names of values that cannot be negative."""

    def view(self, kind: Any, data: Value, sizes: Sequence[Value]) -> View:
        """Of a type, from its descriptor's pointer, and its extents followed by its strides."""
        shape = kind.shape if isinstance(kind, types.NestedArray) else sizes[: kind.ndim]
        return View(kind.dtype, data, shape, None if kind.layout == "C" else sizes[kind.ndim :])

    def opened(self, kind: Any, descriptor: Value) -> View:
        parts = (_SHAPE,) if kind.layout == "C" else (_SHAPE, _STRIDES)
        sizes = [self._emit.member(descriptor, part, i) for part in parts for i in range(kind.ndim)]
        return self.view(kind, self._emit.member(descriptor, _DATA), sizes)

    def arguments(self, view: View) -> list[str]:
        """The descriptor's members, as Numba passes them to a function."""
        shape = self.shape(view)
        sizes = reduce(self._emit.multiply, shape), _size(view.element)
        members = *sizes, retyped(view.data, "ptr"), *shape, *self._strides(view)
        return ["ptr null", "ptr null", *map(typed, members)]

    def descriptor(self, view: View, kind: Any) -> Value:
        shape, whole = self.shape(view), self._context.get_value_type(kind)
        members = {"2": reduce(self._emit.multiply, shape), "3": _size(view.element)}
        members[str(_DATA)] = view.data
        for part, sizes in ((_SHAPE, shape), (_STRIDES, self._strides(view))):
            members |= {f"{part}, {i}": size for i, size in enumerate(sizes)}
        return self._emit.aggregate(whole, members)

    def extent(self, view: View, axis: int) -> Word:
        extent = view.shape[axis]
        if isinstance(extent, Stored):
            extent = self._constant_word(self._emit.moved(extent.entry, extent.offset))
        if not isinstance(extent, int):
            self.counts.add(ref(extent))
        return extent

    def shape(self, view: View) -> list[Word]:
        return [self.extent(view, axis) for axis in range(len(view.shape))]

    def field(self, record: Any, address: Value, name: str) -> View:
        """A record's field or a directory's entry. A scalar is a view with no axes."""
        kind, start = record.typeof(name), self._emit.moved(address, record.offset(name))
        if is_entry(kind):
            extents = range(1, 1 + kind.typeof("extent").shape[0])
            data = self._emit.moved(start, self._constant_word(start))
            shape = [Stored(start, 8 * i) for i in extents]
            return View(kind.typeof("kind").dtype, data, shape, field=name)
        if isinstance(kind, types.NestedArray):
            return View(kind.dtype, start, kind.shape, field=name)
        return View(kind, start, (), field=name)

    def indexed(self, view: View, indices: Sequence[Word | Span]) -> View:
        """What integers and slices select, as in NumPy."""
        emit, starts, shape, kept = self._emit, [], [], []
        for axis, index in enumerate(indices):
            if isinstance(index, Span):
                start, extent = self._clipped(view, axis, index)
                shape.append(extent)
                kept.append(axis)
            else:
                start = self._from_start(view, axis, index)
            starts.append(start)
        shape += view.shape[len(indices) :]
        kept += range(len(indices), len(view.shape))
        if view.strides is None:
            count = starts[0]
            for axis in range(1, len(view.shape)):
                count = emit.multiply(count, self.extent(view, axis))
                count = emit.add(count, starts[axis] if axis < len(starts) else 0)
            data = emit.moved(view.data, count, self._context.get_data_type(view.element))
        else:
            offset = reduce(emit.add, map(emit.multiply, starts, view.strides))
            data = emit.moved(view.data, offset)
        if view.strides is None and all(axis >= len(indices) - 1 for axis in kept):
            return View(view.element, data, shape, None, view.field)
        strides = self._strides(view)
        return View(view.element, data, shape, [strides[axis] for axis in kept], view.field)

    def read(self, view: View) -> Value | View:
        """A scalar's value, a record's address, or an array as it is."""
        if view.shape:
            return view
        kind = self._context.get_value_type(view.element)
        if isinstance(view.element, types.Record):
            return retyped(view.data, kind)
        if isinstance(view.element, types.Boolean):
            byte = self._emit.load(BYTE, view.data, self._tag(view))
            return self._emit.pure(FLAG, f"icmp ne {typed(byte)}, 0")
        return self._emit.load(kind, view.data, self._tag(view))

    def write(self, view: View, value: Value) -> None:
        """A number to a scalar, or to each element of an array."""
        if view.shape:
            self._fill(view, value)
            return
        if isinstance(view.element, types.Boolean):
            value = self._emit.pure(BYTE, f"zext {typed(value)} to i8")
        self._emit.store(value, view.data, self._tag(view))

    def _fill(self, view: View, value: Value) -> None:
        emit, builder = self._emit, self._emit.builder
        if view.strides is None:
            view = replace(view, shape=[reduce(emit.multiply, self.shape(view))])
        counter, count, before = emit.slot(WORD), self.extent(view, 0), dict(emit.available)
        test, body, end = (builder.append_basic_block("fill") for _ in range(3))
        emit.store(0, counter)
        builder.branch(test)
        builder.position_at_end(test)
        index = emit.load(WORD, counter)
        self.counts.add(ref(index))
        builder.cbranch(emit.pure(FLAG, f"icmp slt {typed(index)}, {ref(count)}"), body, end)
        builder.position_at_end(body)
        self.write(self.indexed(view, [index]), value)
        emit.store(emit.add(index, 1), counter)
        builder.branch(test)
        builder.position_at_end(end)
        emit.available = before

    def _from_start(self, view: View, axis: int, index: Word) -> Word:
        """A negative index counts from the end."""
        if index >= 0 if isinstance(index, int) else ref(index) in self.counts:
            return index
        return self._emit.add(index, self._emit.if_less(index, 0, self.extent(view, axis), 0))

    def _clipped(self, view: View, axis: int, span: Span) -> tuple[Word, Word]:
        """A slice's first index and its length."""
        emit, extent = self._emit, self.extent(view, axis)

        def bound(index: Word, lowest: Word) -> Word:
            index = self._from_start(view, axis, index)
            index = emit.if_less(index, extent, index, extent)
            return emit.if_less(index, lowest, lowest, index)

        start = 0 if span.start in (None, 0) else bound(span.start, 0)
        stop = extent if span.stop is None else bound(span.stop, start)
        return start, emit.add(stop, emit.multiply(start, -1))

    def _strides(self, view: View) -> Sequence[Word]:
        if view.strides is not None:
            return view.strides
        strides = [_size(view.element)]
        for axis in range(len(view.shape) - 1, 0, -1):
            strides.insert(0, self._emit.multiply(strides[0], self.extent(view, axis)))
        return strides

    def _constant_word(self, pointer: Value) -> Value:
        return self._emit.pure(WORD, f"load i64, ptr {ref(pointer)}{self._invariant}")

    def _tag(self, view: View) -> str:
        """LLVM's type-based alias analysis: a field's node is a child of its type's."""
        if not self._tagged:
            return ""
        key = str(self._context.get_data_type(view.element)), view.field
        tags = vars(self._module).setdefault("alias_tags", {})
        if key not in tags:
            node, zero = self._module.add_metadata(["kernels"]), ir.Constant(WORD, 0)
            for name in filter(None, key):
                node = self._module.add_metadata([name, node, zero])
            tags[key] = f", !tbaa {ref(self._module.add_metadata([node, node, zero]))}"
        return str(tags[key])
