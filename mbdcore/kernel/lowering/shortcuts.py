"""Work that Numba is spared in the child process, where nothing that it compiles is ever run."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any

import numba
from numba.core import base, compiler_machinery, errors, ir, postproc, typeinfer
from numba.core.registry import cpu_target
from numba.core.runtime.context import NRTContext
from numba.core.targetconfig import ConfigStack
from numba.core.types.functions import BaseFunction, Dispatcher
from numba.core.typing.context import BaseContext as TypingContext
from numba.core.untyped_passes import WithLifting

from mbdcore.errors import MbdError


def take_shortcuts() -> None:
    cpu_target.target_context.refresh()
    _omit_dispatcher_addresses()
    _omit_lifetimes()
    _omit_reports()
    _remember_types()
    WithLifting.run_pass = _refuse_object_mode


def _omit_dispatcher_addresses() -> None:
    """Calls between kernels are direct, but unoptimised IR also keeps each callee's address."""
    embed = base.BaseContext.add_dynamic_addr

    def embed_data_only(context: Any, builder: Any, address: int, info: str) -> Any:
        if info == "CPUDispatcher":
            return context.get_constant_null(numba.types.voidptr)
        return embed(context, builder, address, info)

    base.BaseContext.add_dynamic_addr = embed_data_only


def _omit_lifetimes() -> None:
    """Nothing is allocated, so there are no references to count, and no variables to delete."""
    NRTContext._call_incref_decref = lambda *arguments: None
    analyse = postproc.PostProcessor.run

    def run(processor: Any, *arguments: Any, **keywords: Any) -> None:
        function = processor.func_ir
        if function.is_generator:
            analyse(processor, *arguments, **keywords)
        else:
            function.variable_lifetime = postproc.VariableLifetime(function.blocks)
            function.generator_info = None

    postproc.PostProcessor.run = run


def _refuse_object_mode(step: Any, state: Any) -> None:
    blocks = state.func_ir.blocks.values()
    if any(type(statement) is ir.EnterWith for block in blocks for statement in block.body):
        name = state.func_id.func_qualname
        raise MbdError(f"{name} needs the Python interpreter. Build with --runtime python.")


def _omit_reports() -> None:
    """Events, timers and the texts of messages that are never shown."""

    def run_pass(manager: Any, index: int, step: Any, state: Any) -> None:
        step.analysis = manager._analysis
        step.run_pass(state)

    compiler_machinery.PassManager._runPass = run_pass
    numba.types.Record.__repr__ = lambda record: record.name
    ir.Inst.__str__ = ir.Inst.__repr__ = object.__repr__
    errors.WarningsFixer.catch_warnings = lambda *arguments, **keywords: nullcontext()
    typeinfer.new_error_context = _ErrorContext
    base._has_loc = cache(base._has_loc)


class _ErrorContext(AbstractContextManager[None]):
    """Numba's own is a generator, which costs more than the constraint that it surrounds."""

    def __init__(self, text: str, *arguments: Any, **keywords: Any) -> None:
        self._message = text, arguments, keywords

    def __exit__(self, kind: object, error: object, trace: object) -> None:
        if isinstance(error, errors.NumbaError):
            error.add_context(errors._format_msg(*self._message))


def _remember_types() -> None:
    """Numba resolves each call anew in each round of type inference, and again to lower it."""
    for owner in (BaseFunction, Dispatcher):
        owner.get_call_type = _remembering(owner.get_call_type)
    attribute = TypingContext.resolve_getattr
    known: dict[tuple[Any, str], Any] = {}

    def resolve_getattr(context: Any, kind: Any, name: str) -> Any:
        if (kind, name) not in known:
            known[kind, name] = attribute(context, kind, name)
        return known[kind, name]

    TypingContext.resolve_getattr = resolve_getattr


def _remembering(resolve: Callable[..., Any]) -> Callable[..., Any]:
    known: dict[tuple[Any, ...], tuple[Any, Any]] = {}

    def get_call_type(function: Any, context: Any, arguments: Any, keywords: Any) -> Any:
        # A library function is compiled with its caller's freedoms, and the last one counts.
        flags, key = ConfigStack.top_or_none(), (function, *arguments)
        freedoms = bool(flags and flags.fastmath)
        if keywords or key not in known or known[key][0] != freedoms:
            signature = resolve(function, context, arguments, keywords)
            if keywords or signature is None:
                return signature
            known[key] = freedoms, signature
        return known[key][1]

    return get_call_type
