"""Calls between kernels, by Numba's convention: `int32 f(result*, exception**, arguments...)`."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core.datamodel.packer import _flatten

from mbdcore.kernel.lowering.emitter import Value, constant, ref, typed
from mbdcore.kernel.lowering.memory import is_plain
from mbdcore.kernel.lowering.variables import VariableLower

RETURNED_NONE = -2
"""Numba's other status of success, beside 0."""
_STATUS, _SUCCESSES = ir.IntType(32), (0, RETURNED_NONE)
_STARRED = types.StarArgTuple | types.StarArgUniTuple
_never_raising: set[str] = set()


class CallLower(VariableLower):
    def extract_function_arguments(self) -> None:
        packer = self.call_conv._get_arg_packer(self.fndesc.argtypes)
        parts = packer._unflattener.unflatten(self.call_conv.get_arguments(self.function))
        self.fnargs = list(map(self._received, self.fndesc.argtypes, parts))

    def _received(self, kind: Any, parts: Any) -> Any:
        if is_plain(kind):
            return self._memory.view(kind, parts[4], [*parts[5], *parts[6]])
        if isinstance(kind, types.BaseTuple):
            return tuple(map(self._received, kind, parts))
        return self.context.data_model_manager[kind].from_argument(self.builder, parts)

    def _note_whether_it_raises(self) -> None:
        """Callers need not test the status of a function that never does."""
        ends = (block.terminator for block in self.function.blocks)
        if all(constant(e.return_value) in _SUCCESSES for e in ends if isinstance(e, ir.Ret)):
            _never_raising.add(self.function.name)

    def _kernel_call(self, kind: Any, dispatcher: Any, signature: Any, arguments: Any) -> Any:
        compiled, returned = dispatcher.overloads.get(signature.args), signature.return_type
        is_starred = any(isinstance(wanted, _STARRED) for wanted in signature.args)
        if is_starred or len(arguments) != len(signature.args):
            return None
        if compiled is None or isinstance(returned, types.Optional | types.Phantom):
            return None
        function = self.module.get_global(compiled.fndesc.mangled_name)
        result = self._emit.slot(function.args[0].type.pointee)
        passed = [f"ptr {ref(result)}", f"ptr {ref(self.function.args[1])}"]
        for argument, wanted in zip(arguments, signature.args, strict=True):
            passed += self._passed(self._as(argument, wanted), wanted)
        status = self._emit.result(_STATUS, f"call i32 {ref(function)}({', '.join(passed)})")
        if function.name not in _never_raising:
            self._propagate(status)
        if returned == types.none:
            return self._cast(self.context.get_dummy_value(), returned, kind)
        value = self._emit.load(result.type.pointee, result)
        value = self.context.get_returned_value(self.builder, returned, value)
        return self._cast(value, returned, kind)

    def _passed(self, value: Any, kind: Any) -> list[str]:
        if is_plain(kind):
            return self._memory.arguments(self._parts(value, kind))
        if isinstance(kind, types.BaseTuple):
            items = map(self._passed, self._parts(value, kind), kind)
            return [text for item in items for text in item]
        model = self.context.data_model_manager[kind]
        parts = _flatten([model.as_argument(self.builder, self._whole(value, kind))])
        return list(map(typed, parts))

    def _propagate(self, status: Value) -> None:
        """Return at once with a callee's exception."""
        builder = self.builder
        tests = (builder.icmp_signed("!=", status, _STATUS(code)) for code in _SUCCESSES)
        with builder.if_then(builder.and_(*tests), likely=False):
            builder.ret(status)
