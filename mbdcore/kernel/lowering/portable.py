"""Kernels to portable LLVM IR.

The IR is left unoptimised, since optimised IR carries the host's vector types, which other targets
cannot compile. The work is done in a child process, as it changes Numba for the whole process.
"""

import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from types import ModuleType, SimpleNamespace
from typing import Any, TypeAlias

import numba
import numpy as np
from llvmlite import ir
from numba.core import fastmathpass
from numba.core.cpu import CPUContext
from numba.core.lowering import BaseLower
from numba.core.registry import cpu_target
from numba.core.typed_passes import NativeLowering
from numba.extending import is_jitted

from mbdcore.errors import MbdError
from mbdcore.kernel.child import call_in_child
from mbdcore.kernel.jit import RAISED, python_function, reachable, used_names
from mbdcore.kernel.lowering.convention import RETURNED_NONE
from mbdcore.kernel.lowering.function import DirectLower, lowering_for
from mbdcore.kernel.lowering.shortcuts import take_shortcuts
from mbdcore.kernel.lowering.units import Units

_CHILD_SETTINGS = {
    "NUMBA_OPT": "0",
    "NUMBA_DISABLE_INTEL_SVML": "1",
    "NUMBA_DISABLE_ERROR_MESSAGE_HIGHLIGHTING": "1",  # colouring each failed match is slow
}
_REINTERPRETING = {"view", "frombuffer", "carray", "farray"}
"""With these a kernel may see one place in memory as two types."""
_MOST_IN_ONE_UNIT = 150
"""A model with no more kernels than this compiles quickly anyway, and is optimised as a whole."""

# Numba's convention is `int32 f(result*, exception**, arguments...)`.
_ENTRY = """
define i64 @mbd_{role}(ptr %record, double %h) {{
  %result = alloca i64
  %exception = alloca ptr
  store i64 0, ptr %result
  store ptr null, ptr %exception
  %code = call i32 @"{symbol}"(ptr %result, ptr %exception, ptr %record{arguments})
  %status = load i64, ptr %result
  %returned = icmp eq i32 %code, 0
  %none = icmp eq i32 %code, {none}
  %otherwise = select i1 %none, i64 0, i64 {raised}
  %answer = select i1 %returned, i64 %status, i64 %otherwise
  ret i64 %answer
}}
"""


@dataclass(frozen=True)
class Lowered:
    ir: str
    """Defines `int64 mbd_<role>(record*, double h)` for each kernel."""
    units: Sequence[str]
    """The same, as modules that are compiled apart and linked."""
    functions: Mapping[str, str]
    """The Python function behind each symbol that came from the model's own code."""


Lower: TypeAlias = Callable[[Callable[[str], object]], Lowered]
"""`lower` for one model, which takes only `on_unit`."""


def lower(
    kernels: Mapping[str, Callable[..., int]],
    dtype: np.dtype[np.void],
    on_unit: Callable[[str], object] = lambda unit: None,
) -> Lowered:
    """`on_unit` gets each of the units as soon as it is complete."""
    work = partial(_lower_here, dict(kernels), reachable(kernels.values()), dtype)
    try:
        return call_in_child(work, _CHILD_SETTINGS, on_unit)
    except MbdError as error:
        raise MbdError(f"The model's kernels could not be compiled: {error}") from None


def _lower_here(
    kernels: Mapping[str, Any],
    copies: Sequence[Any],
    dtype: np.dtype[np.void],
    deliver: Callable[[str], object],
) -> Lowered:
    _replace_imported(copies)
    functions = reachable(kernels.values())
    dispatchers: list[Any] = list(filter(is_jitted, functions))
    sources = {python_function(function) for function in functions}
    take_shortcuts()
    DirectLower.tags_aliases = not any(used_names(source) & _REINTERPRETING for source in sources)
    units = Units(_share_one_module(), deliver, split=len(dispatchers) > _MOST_IN_ONE_UNIT)
    names: dict[str, str] = {}

    def finished(source: Any, symbol: str) -> None:
        if source in sources:
            names[symbol] = f"{source.__module__}.{source.__qualname__}"
            units.add_function(symbol)

    _after_each_function(finished)
    for dispatcher in dispatchers:
        dispatcher.targetoptions.update(no_cpython_wrapper=True, no_cfunc_wrapper=True)
        _compile_once_for_all_constants(dispatcher)
    entries = {f"mbd_{role}": _entry(role, kernels[role], dtype) for role in sorted(kernels)}
    return Lowered(units.finish(entries), units.delivered, names)


def _entry(role: str, dispatcher: Any, dtype: np.dtype[np.void]) -> str:
    arguments = (numba.from_dtype(dtype), numba.float64)[: 2 if role == "step" else 1]
    dispatcher.compile(arguments)
    compiled = dispatcher.overloads[arguments]
    returned = compiled.signature.return_type
    inner = numba.types.unliteral(getattr(returned, "type", returned))
    if inner not in (numba.int64, numba.types.none):
        raise MbdError(f"the {role} kernel must return OK or a failure, not a {returned}.")
    return _ENTRY.format(
        role=role,
        symbol=compiled.fndesc.mangled_name,
        arguments=", double %h" if role == "step" else "",
        none=RETURNED_NONE,
        raised=RAISED,
    )


def _replace_imported(copies: Sequence[Any]) -> None:
    """Kernels arrive as copies, but `module.kernel` would find a twin, to be compiled again."""
    for copy in filter(is_jitted, copies):
        module = sys.modules.get(copy.__module__)
        if is_jitted(getattr(module, copy.__qualname__, None)):
            setattr(module, copy.__qualname__, copy)
        elif module is None and copy.__name__ in used_names(copy.py_func):
            # Numba misses a function's calls to itself unless it finds the module.
            sys.modules[copy.__module__] = ModuleType(copy.__module__)


def _share_one_module() -> Any:
    """All functions go into the module that is returned, and no machine code is made of it."""
    module, codegen = ir.Module("model"), cpu_target.target_context.codegen()
    unused = "enable_object_caching", "add_ir_module", "add_linking_library", "finalize"
    library = SimpleNamespace(
        create_ir_module=lambda name: module,
        recorded_timings=None,
        _reload_init=set(),
        codegen=codegen,
        **dict.fromkeys(unused, lambda *arguments: None),
    )
    codegen.create_library = lambda *arguments, **keywords: library
    # A dispatcher wants some built-in function of its own for each signature.
    CPUContext.get_executable = lambda *arguments: [].copy
    NativeLowering.lowering_class = staticmethod(lowering_for)
    return module


def _after_each_function(finished: Callable[[Any, str], None]) -> None:
    """Tell the Python function and its symbol, once it has its floating-point freedoms."""
    CPUContext.post_lowering = lambda *arguments: None  # it would give them to the whole module
    lower_function = BaseLower.lower_normal_function

    def lower_and_tell(lowering: Any, descriptor: Any) -> None:
        lower_function(lowering, descriptor)
        if freedoms := lowering.context.fastmath:
            fastmathpass.rewrite_module(SimpleNamespace(functions=[lowering.function]), freedoms)
        finished(lowering.func_ir.func_id.func, lowering.function.name)

    BaseLower.lower_normal_function = lower_and_tell


def _compile_once_for_all_constants(dispatcher: Any) -> None:
    """Numba compiles a callee again for each constant argument. LLVM folds those in any case."""
    template = dispatcher.get_call_template

    def general(arguments: Any, keywords: Any) -> Any:
        plain = (numba.types.IntegerLiteral, numba.types.BooleanLiteral)
        return template(
            [a.literal_type if isinstance(a, plain) else a for a in arguments], keywords
        )

    if "literally" not in python_function(dispatcher).__code__.co_names:
        dispatcher.get_call_template = general
