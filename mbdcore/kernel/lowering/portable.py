"""Kernels to portable LLVM IR.

This runs in a child process, where Numba is told to leave the IR unoptimised: optimised IR carries
the host's vector types, which other targets cannot compile. Nothing there is ever run, so Numba is
also kept from linking each function and from making machine code of it.
"""

import re
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from types import ModuleType, SimpleNamespace
from typing import Any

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
from mbdcore.kernel.lowering.function import DirectLower, lowering_for
from mbdcore.kernel.lowering.shortcuts import take_shortcuts

_CHILD_SETTINGS = {
    "NUMBA_OPT": "0",
    "NUMBA_LOOP_VECTORIZE": "0",
    "NUMBA_SLP_VECTORIZE": "0",
    "NUMBA_DISABLE_INTEL_SVML": "1",
}
_RETURNED_NONE = -2
_REINTERPRETING = {"view", "frombuffer", "carray", "farray"}
"""With these a kernel may see one place in memory as two types."""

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
    functions: Mapping[str, str]
    """The Python function behind each symbol that came from the model's own code."""


def lower(kernels: Mapping[str, Callable[..., int]], dtype: np.dtype[np.void]) -> Lowered:
    try:
        return call_in_child(partial(_lower_here, dict(kernels), dtype), _CHILD_SETTINGS)
    except MbdError as error:
        raise MbdError(f"The model's kernels could not be compiled: {error}") from None


def _lower_here(kernels: Mapping[str, Any], dtype: np.dtype[np.void]) -> Lowered:
    dispatchers: list[Any] = [f for f in reachable(kernels.values()) if is_jitted(f)]
    take_shortcuts()
    module = _share_one_module()
    sources = map(python_function, reachable(kernels.values()))
    DirectLower.tags_aliases = not any(used_names(source) & _REINTERPRETING for source in sources)
    for dispatcher in dispatchers:
        dispatcher.targetoptions.update(no_cpython_wrapper=True, no_cfunc_wrapper=True)
        _compile_once_for_all_constants(dispatcher)
        # Numba misses a function's calls to itself if its module is not imported.
        sys.modules.setdefault(dispatcher.__module__, ModuleType(dispatcher.__module__))
    entries = []
    for role, dispatcher in sorted(kernels.items()):
        arguments = (numba.from_dtype(dtype), numba.float64)[: 2 if role == "step" else 1]
        dispatcher.compile(arguments)
        compiled = dispatcher.overloads[arguments]
        _check_return_type(role, compiled.signature.return_type)
        entries.append(
            _ENTRY.format(
                role=role,
                symbol=compiled.fndesc.mangled_name,
                arguments=", double %h" if role == "step" else "",
                none=_RETURNED_NONE,
                raised=RAISED,
            )
        )
    text = _without_exception_details(str(module)) + "".join(entries)
    return Lowered(text, _own_symbols(dispatchers))


def _share_one_module() -> Any:
    """All functions go into the module that is returned, and no machine code is made of it."""
    module = ir.Module("model")
    library = SimpleNamespace(
        create_ir_module=lambda name: module,
        recorded_timings=None,
        _reload_init=set(),
        codegen=cpu_target.target_context.codegen(),
        **dict.fromkeys(
            ("enable_object_caching", "add_ir_module", "add_linking_library", "finalize"),
            lambda *arguments: None,
        ),
    )
    type(library.codegen).create_library = lambda *arguments, **keywords: library
    # A dispatcher wants some built-in function of its own for each signature.
    CPUContext.get_executable = lambda *arguments: [].copy
    NativeLowering.lowering_class = staticmethod(lowering_for)
    # Numba would give a function's floating-point freedoms to its whole module.
    CPUContext.post_lowering = lambda *arguments: None
    lower_function = BaseLower.lower_normal_function

    def lower_with_freedoms(lowering: Any, descriptor: Any) -> None:
        lower_function(lowering, descriptor)
        if freedoms := lowering.context.fastmath:
            fastmathpass.rewrite_module(SimpleNamespace(functions=[lowering.function]), freedoms)

    BaseLower.lower_normal_function = lower_with_freedoms
    return module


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


def _check_return_type(role: str, returned: Any) -> None:
    inner = numba.types.unliteral(getattr(returned, "type", returned))
    if inner not in (numba.int64, numba.types.none):
        raise MbdError(f"the {role} kernel must return OK or a failure, not a {returned}.")


def _without_exception_details(text: str) -> str:
    """An exception's pickled details hold the source's path. `except` needs only some address."""
    stored = re.sub(r'(?<=\* )@"\.const\.picklebuf[^"]*"(?=,)', '@"raised"', text)
    return stored + '\n@"raised" = internal constant [1 x i8] zeroinitializer\n'


def _own_symbols(dispatchers: list[Any]) -> dict[str, str]:
    """The Python name of each symbol that a dispatcher compiled."""
    return {
        compiled.fndesc.mangled_name: f"{function.__module__}.{function.__qualname__}"
        for function in dispatchers
        for compiled in function.overloads.values()
    }
