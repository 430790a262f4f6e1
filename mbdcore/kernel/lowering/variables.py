"""A function's variables, while it is lowered.

One that is assigned once needs no memory, and may be a tuple, `View`, `Span` or `Range` in Python.
Numba has put the function into SSA form, so those are nearly all.
"""

from collections import Counter
from dataclasses import dataclass
from typing import Any, ClassVar

from numba import types
from numba.core import ir
from numba.core.lowering import Lower

from mbdcore.kernel.lowering.emitter import WORD, Emitter, Value, Word, constant
from mbdcore.kernel.lowering.memory import Memory, Span, View, is_plain


@dataclass(frozen=True)
class Range:
    start: Word
    stop: Word
    step: int
    counter: Value = None
    """Where the next index is kept, once a loop has begun."""
    items: View | None = None
    """The array that the indices are into, in a loop over its records or rows."""


class VariableLower(Lower):  # type: ignore[misc]
    tags_aliases: ClassVar[bool] = True

    def init(self) -> None:
        self._known: dict[str, Any] = {}
        self._slots: dict[str, Value] = {}
        assigns = [s for b in self.blocks.values() for s in b.body if type(s) is ir.Assign]
        self._assignments = Counter(s.target.name for s in assigns)

    def setup_function(self, descriptor: Any) -> None:
        super().setup_function(descriptor)
        self._emit = Emitter(self.builder)
        self._memory = Memory(self._emit, self.context, self.tags_aliases)

    def storevar(self, value: Any, name: str, argidx: object = None) -> None:
        if self._assignments[name] == 1:
            self._known[name] = value
        else:
            self._emit.store(self._whole(value, self.typeof(name)), self._slot(name))

    def loadvar(self, name: str) -> Value:
        return self._whole(self._value(name), self.typeof(name))

    def _value(self, name: str) -> Any:
        if self._assignments[name] == 1:
            return self._known[name]
        slot = self._slot(name)
        return self._emit.load(slot.type.pointee, slot)

    def _slot(self, name: str) -> Value:
        if name not in self._slots:
            self._slots[name] = self._emit.slot(self.context.get_value_type(self.typeof(name)))
        return self._slots[name]

    def _whole(self, value: Any, kind: Any) -> Value:
        """As Numba represents it."""
        members: Any
        match value:
            case View():
                return self._memory.descriptor(value, kind)
            case int():
                return WORD(value)
            case tuple():
                members = map(self._whole, value, kind)
            case Span(start, stop):
                members = start or 0, 2**63 - 1 if stop is None else stop, 1
            case Range(start, stop, step, None):
                members = start, stop, step
            case _:
                return value
        whole = self.context.get_value_type(kind)
        return self._emit.aggregate(whole, {str(i): m for i, m in enumerate(members)})

    def _parts(self, value: Any, kind: Any) -> Any:
        """An array as a `View`, a tuple as a tuple."""
        if isinstance(value, View | tuple):
            return value
        if isinstance(kind, types.BaseTuple):
            return tuple(self._emit.member(value, i) for i in range(len(kind)))
        return self._memory.opened(kind, value)

    def _cast(self, value: Any, given: Any, wanted: Any) -> Any:
        if given is wanted or (isinstance(value, View) and is_plain(wanted)):
            return value
        if isinstance(given, types.BaseAnonymousTuple) and isinstance(wanted, types.BaseTuple):
            return tuple(map(self._cast, self._parts(value, given), given, wanted))
        return self.context.cast(self.builder, self._whole(value, given), given, wanted)

    def _as(self, variable: Any, wanted: Any) -> Any:
        cast = self._cast(self._value(variable.name), self.typeof(variable.name), wanted)
        return WORD(cast) if isinstance(cast, int) else cast

    def _view(self, variable: Any) -> View | None:
        kind = self.typeof(variable.name)
        return self._parts(self._value(variable.name), kind) if is_plain(kind) else None

    def _word(self, variable: Any) -> Word | None:
        kind = self.typeof(variable.name)
        if isinstance(kind, types.IntegerLiteral):
            return kind.literal_value
        return None if kind == types.none else constant(self._as(variable, types.int64))
