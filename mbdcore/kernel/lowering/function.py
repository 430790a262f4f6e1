"""One function's typed IR to LLVM's, in a quarter of the instructions that Numba takes.

What kernels are mostly made of is written directly: fields, elements, tuples, `range` loops and
calls. Each method returns None for what it does not know, and Numba's own code takes that.
"""

import operator
from dataclasses import replace
from functools import reduce
from itertools import accumulate
from typing import Any

from numba import types
from numba.core import ir
from numba.core.analysis import compute_cfg_from_blocks
from numba.core.lowering import Lower
from numba.core.unsafe.eh import exception_check
from numba.cpython.builtins import do_minmax

from mbdcore.kernel.lowering.convention import CallLower
from mbdcore.kernel.lowering.emitter import FLAG, WORD, Value, Word, constant, ref, typed
from mbdcore.kernel.lowering.memory import Span, View, is_plain
from mbdcore.kernel.lowering.variables import Range

_NUMBER = types.Integer | types.Float | types.Boolean
_ARITHMETIC = {
    operator.add: "fadd",
    operator.sub: "fsub",
    operator.mul: "fmul",
    operator.truediv: "fdiv",
}


def lowering_for(context: Any, library: Any, descriptor: Any, typed_ir: Any, **more: Any) -> Any:
    """Generators, `try` and bounds checks need all of Numba's machinery."""
    values = (s.value for b in typed_ir.blocks.values() for s in b.body if type(s) is ir.Assign)
    tries = any(isinstance(v, ir.Global) and v.value is exception_check for v in values)
    is_special = tries or typed_ir.is_generator or context.enable_boundscheck
    return (Lower if is_special else DirectLower)(context, library, descriptor, typed_ir, **more)


class DirectLower(CallLower):
    def lower_function_body(self) -> Any:
        """Each block comes after those that dominate it, whose values it may use."""
        self.blkmap = {
            label: self.function.append_basic_block(f"B{label}") for label in self.blocks
        }
        self.pre_lower()
        entry, graph = self.builder.basic_block, compute_cfg_from_blocks(self.func_ir.blocks)
        dominators = graph.immediate_dominators()
        available: dict[int, dict[str, Value]] = {}
        for label in graph.topo_order():
            self._emit.available = dict(available.get(dominators[label], {}))
            self.builder.position_at_end(self.blkmap[label])
            for statement in self.blocks[label].body:
                self.loc = statement.loc
                self.lower_inst(statement)
            available[label] = self._emit.available
        for label in self.blocks.keys() - available.keys():
            self.builder.position_at_end(self.blkmap[label])
            self.builder.unreachable()
        self._note_whether_it_raises()
        return entry

    def lower_inst(self, statement: Any) -> None:
        if type(statement) is ir.Assign:
            kind = self.typeof(statement.target.name)
            value = self._assigned(kind, statement.value)
            if value is None:
                value = self.lower_assign(kind, statement)
            self.storevar(value, statement.target.name)
        elif (place := self._place(statement)) is not None:
            value = self._as(statement.value, place.element)
            self._memory.write(place, value)
        else:
            super().lower_inst(statement)

    def debug_print(self, message: str) -> None:
        pass

    # Expressions

    def _assigned(self, kind: Any, source: Any) -> Any:
        if type(source) is ir.Var:
            return self._as(source, kind)
        if type(source) is ir.Expr:
            method = getattr(self, f"_lower_{source.op}", None)
            return method and method(kind, source)
        if type(source) is ir.Arg:
            given = self.typeof(f"arg.{source.name}")
            is_given = not isinstance(given, types.Omitted)
            return self._cast(self.fnargs[source.index], given, kind) if is_given else None
        if isinstance(kind, types.Dispatcher | types.Function | types.Module):
            return self.context.get_dummy_value()
        return None

    def _lower_binop(self, kind: Any, expression: Any) -> Any:
        """Arithmetic on doubles. Numba would call a function for a square."""
        signature = self.fndesc.calltypes[expression]
        operation = expression.fn if expression.op == "binop" else expression.immutable_fn
        if signature.return_type != types.float64 or signature.args[0] != types.float64:
            return None
        left, exponent = self._as(expression.lhs, types.float64), self.typeof(expression.rhs.name)
        checks_zero = self.context.error_model.raise_on_fp_zero_division
        may_raise = operation is operator.truediv and checks_zero
        if operation is operator.pow and isinstance(exponent, types.IntegerLiteral):
            if not 0 < exponent.literal_value < 100:
                return None
            value = self._power(left, exponent.literal_value)
        elif operation in _ARITHMETIC and signature.args[1] == types.float64 and not may_raise:
            right = self._as(expression.rhs, types.float64)
            value = getattr(self.builder, _ARITHMETIC[operation])(left, right)
        else:
            return None
        return self._cast(value, types.float64, kind)

    _lower_inplace_binop = _lower_binop

    def _power(self, base: Value, exponent: int) -> Value:
        """By squaring, with the products in Numba's order."""
        squares = accumulate(
            range(exponent.bit_length() - 1), lambda x, _: self.builder.fmul(x, x), initial=base
        )
        return reduce(self.builder.fmul, [x for i, x in enumerate(squares) if exponent >> i & 1])

    def _lower_cast(self, kind: Any, expression: Any) -> Any:
        return self._as(expression.value, kind)

    def _lower_build_tuple(self, kind: Any, expression: Any) -> Any:
        return tuple(map(self._as, expression.items, kind))

    def _lower_exhaust_iter(self, kind: Any, expression: Any) -> Any:
        is_tuple = isinstance(self.typeof(expression.value.name), types.BaseTuple)
        return self._value(expression.value.name) if is_tuple else None

    def _lower_getattr(self, kind: Any, expression: Any) -> Any:
        if expression.attr == "shape" and (view := self._view(expression.value)):
            return tuple(self._memory.shape(view))
        return self._read(self._field(expression.value, expression.attr), kind)

    def _lower_getitem(self, kind: Any, expression: Any) -> Any:
        return self._read(self._element(expression.value, expression.index), kind)

    def _lower_static_getitem(self, kind: Any, expression: Any) -> Any:
        given, index = self.typeof(expression.value.name), expression.index
        if isinstance(given, types.BaseTuple) and isinstance(index, int):
            item = self._parts(self._value(expression.value.name), given)[index]
            return self._cast(item, given.types[index], kind)
        return self._read(self._element(expression.value, expression.index_var), kind)

    def _read(self, place: View | None, kind: Any) -> Any:
        if place is None or (place.shape and not is_plain(kind)):
            return None
        value = self._memory.read(place)
        return value if place.shape else self._cast(value, place.element, kind)

    def _place(self, statement: Any) -> View | None:
        """Where a statement stores a number."""
        is_store = type(statement) in (ir.SetAttr, ir.SetItem, ir.StaticSetItem)
        if not (is_store and isinstance(self.typeof(statement.value.name), _NUMBER)):
            return None
        if type(statement) is ir.SetAttr:
            place = self._field(statement.target, statement.attr)
        else:
            index = statement.index if type(statement) is ir.SetItem else statement.index_var
            place = self._element(statement.target, index)
        return place if place and isinstance(place.element, _NUMBER) else None

    def _field(self, variable: Any, name: str) -> View | None:
        record = self.typeof(variable.name)
        if not (isinstance(record, types.Record) and record.aligned and name in record.fields):
            return None
        place = self._memory.field(record, self._value(variable.name), name)
        return place if isinstance(place.element, _NUMBER | types.Record) else None

    def _element(self, array: Any, index: Any) -> View | None:
        if index is None or not (view := self._view(array)):
            return None
        kind, value = self.typeof(index.name), self._value(index.name)
        is_tuple = isinstance(kind, types.BaseTuple)
        parts, items = (kind, self._parts(value, kind)) if is_tuple else ([kind], [value])
        indices = []
        for part, item in zip(parts, items, strict=True):
            if isinstance(part, types.IntegerLiteral):
                item = part.literal_value
            elif isinstance(part, types.Integer):
                item = constant(self._cast(item, part, types.int64))
            elif not isinstance(item, Span):
                return None
            indices.append(item)
        return self._memory.indexed(view, indices) if indices else None

    # Loops

    def _lower_getiter(self, kind: Any, expression: Any) -> Any:
        span, view = self._known.get(expression.value.name), self._view(expression.value)
        if view and (len(view.shape) > 1 or isinstance(view.element, types.Record)):
            span = Range(0, self._memory.extent(view, 0), 1, items=view)
        if not isinstance(span, Range):
            return None
        counter = self._emit.slot(WORD)
        self._emit.store(span.start, counter)
        return replace(span, counter=counter)

    def _lower_iternext(self, kind: Any, expression: Any) -> Any:
        loop, emit = self._known.get(expression.value.name), self._emit
        if not isinstance(loop, Range):
            return None
        index = emit.load(WORD, loop.counter)
        emit.store(emit.add(index, loop.step), loop.counter)
        if self._is_count(loop.start) if loop.step > 0 else self._is_count(loop.stop, -1):
            self._memory.counts.add(ref(index))
        test = "slt" if loop.step > 0 else "sgt"
        item = self._memory.read(self._memory.indexed(loop.items, [index])) if loop.items else index
        return item, emit.pure(FLAG, f"icmp {test} {typed(index)}, {ref(loop.stop)}")

    def _is_count(self, value: Word, lowest: int = 0) -> bool:
        return value >= lowest if isinstance(value, int) else ref(value) in self._memory.counts

    def _lower_pair_first(self, kind: Any, expression: Any) -> Any:
        pair = self._known.get(expression.value.name)
        return pair[0] if isinstance(pair, tuple) else None

    def _lower_pair_second(self, kind: Any, expression: Any) -> Any:
        pair = self._known.get(expression.value.name)
        return pair[1] if isinstance(pair, tuple) else None

    # Calls

    def _lower_call(self, kind: Any, expression: Any) -> Any:
        callee, signature = self.typeof(expression.func.name), self.fndesc.calltypes[expression]
        arguments = expression.args
        if expression.kws or expression.vararg:
            return None
        if type(callee) is types.Dispatcher:
            return self._kernel_call(kind, callee.dispatcher, signature, arguments)
        builtin = callee.typing_key if isinstance(callee, types.Function) else None
        kinds = [self.typeof(argument.name) for argument in arguments]
        if builtin in (min, max) and all(isinstance(k, types.Integer | types.Float) for k in kinds):
            values = [self.loadvar(argument.name) for argument in arguments]
            test = operator.lt if builtin is min else operator.gt
            kinds = list(map(types.unliteral, kinds))
            chosen = do_minmax(self.context, self.builder, kinds, values, test)
            return self._cast(chosen, signature.return_type, kind)
        if builtin is len and (view := self._view(arguments[0])):
            return self._cast(self._memory.extent(view, 0), types.int64, kind)
        if builtin is range and kind == types.range_state64_type:
            bounds = [self._word(argument) for argument in arguments]
            start, stop, step = (0, *bounds, 1) if len(bounds) == 1 else (*bounds, 1)[:3]
            return Range(start, stop, step) if isinstance(step, int) and step else None
        are_bounds = all(isinstance(k, types.Integer | types.NoneType) for k in kinds)
        if builtin is slice and len(arguments) == 2 and are_bounds:
            return Span(*map(self._word, arguments))
        return None
