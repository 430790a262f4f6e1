"""Portable LLVM IR to object files that need only the C library."""

import re
from collections.abc import Collection, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from ctypes import string_at
from typing import Any

import llvmlite.binding as llvm

from mbdcore.errors import MbdError
from mbdcore.host.platforms import Platform, usable_cores
from mbdcore.kernel.lowering.portable import Lower, Lowered
from mbdcore.kernel.lowering.units import PART_PREFIX

_MATH = """acos acosh asin asinh atan atan2 atanh cbrt ceil copysign cos cosh erf erfc exp exp2
expm1 fabs floor fma fmax fmin fmod frexp hypot ldexp lgamma log log10 log1p log2 nearbyint
nextafter pow rint round sin sinh sqrt tan tanh tgamma trunc"""
C_FUNCTIONS = {"memcmp", "memcpy", "memmove", "memset"} | {
    name + suffix for name in _MATH.split() for suffix in ("", "f")
}
_CONSTRUCTS = {
    r"numba_(xx|ez|raw)_?\w+": "calls BLAS or LAPACK",
    r"numba\.dynamic\.globals": (
        "reads a global array that is over 1 MB or not contiguous (declare it as a Table)"
    ),
    r"NRT_": "allocates memory",
    r"numba_\w*(rnd|random)": "draws random numbers",
    r"_?Py|numba_gil": "needs the Python interpreter",
}
_SYMBOL = r'@"?([\w.$<>-]+)'

llvm.initialize_all_targets()
llvm.initialize_all_asmprinters()
# llvmlite lets one thread at a time into LLVM, for the sake of its global context. Each of our
# modules has a context of its own, so the two long calls go round that lock.
_run_passes = llvm.ffi.lib.LLVMPY_RunNewModulePassManager._cfn
_generate_code = llvm.ffi.lib.LLVMPY_TargetMachineEmitToMemory._cfn


class _MissingSymbolsError(Exception):
    """Its argument has the symbols that the C library does not define."""


def emit_objects(lower: Lower, platform: Platform) -> list[bytes]:
    """The object files of the units, which are compiled on all cores while `lower` gives them."""
    with ThreadPoolExecutor(usable_cores()) as pool:
        objects: list[Future[bytes]] = []
        try:
            lowered = lower(lambda unit: objects.append(pool.submit(_emit, unit, platform)))
            with suppress(_MissingSymbolsError):
                return [future.result() for future in objects]
        finally:
            pool.shutdown(cancel_futures=True)
    with _refusing(lowered):  # only the whole model shows whether those symbols are reached
        return [_emit(lowered.ir, platform)]


def _emit(ir: str, platform: Platform) -> bytes:
    machine = llvm.Target.from_triple(platform.llvm_triple).create_target_machine(
        cpu=platform.llvm_cpu, opt=3, reloc="pic", codemodel="small"
    )
    if platform.system == "windows" and platform.architecture != "x86":
        ir = _with_unwind_tables(ir)
    tuning = llvm.create_pipeline_tuning_options(speed_level=3)
    tuning.loop_vectorization = tuning.slp_vectorization = True
    library = llvm.ffi.lib
    with _parsed(ir, machine) as module, llvm.ffi.OutputString() as error:
        _optimise(module, machine, tuning)
        if not (buffer := _generate_code(machine, module, 1, error)):
            raise RuntimeError(str(error))
    code = string_at(library.LLVMPY_GetBufferStart(buffer), library.LLVMPY_GetBufferSize(buffer))
    library.LLVMPY_DisposeMemoryBuffer(buffer)
    return code


def scalar_ir(lowered: Lowered) -> str:
    """Optimised for 64 bits, with no vectors and no use of any target's own instructions."""
    machine = llvm.Target.from_triple("x86_64-unknown-linux-gnu").create_target_machine(
        reloc="static", codemodel="small"
    )
    tuning = llvm.create_pipeline_tuning_options(speed_level=2)
    tuning.loop_vectorization = tuning.slp_vectorization = False
    tuning.loop_interleaving = tuning.loop_unrolling = False
    with _refusing(lowered), _parsed(lowered.ir, machine) as module:
        _optimise(module, machine, tuning)
        return str(module)


@contextmanager
def _parsed(ir: str, machine: Any) -> Iterator[Any]:
    """The module must be freed before its context, an order that the garbage collector ignores."""
    # Nothing in the IR depends on a pointer's size: records hold offsets, and Numba's own
    # structures are reached by field. The parser takes all alignments from this layout.
    layout = f'target datalayout = "{machine.target_data}"\n'
    with llvm.create_context() as context, llvm.parse_assembly(layout + ir, context) as module:
        module.verify()
        module.name, module.triple = "model", machine.triple
        yield module


def _optimise(module: Any, machine: Any, tuning: Any) -> None:
    for value in (*module.functions, *module.global_variables):
        if value.name.startswith(("mbd_", PART_PREFIX)):
            value.visibility = "hidden"
        elif not value.is_declaration:
            value.linkage = "internal"
    # Optimising would fold a raw address into the code, so that is looked for first.
    if addresses := {g.name for g in module.global_variables if "dynamic.g" in g.name}:
        raise _MissingSymbolsError(addresses)
    builder = llvm.create_pass_builder(machine, tuning)
    _run_passes(builder.getModulePassManager(), module, builder)
    undefined = {
        value.name
        for value in (*module.functions, *module.global_variables)
        if value.is_declaration and not value.name.startswith(("llvm.", PART_PREFIX))
    }
    if missing := undefined - C_FUNCTIONS:
        raise _MissingSymbolsError(missing)


def _with_unwind_tables(ir: str) -> str:
    """64-bit Windows cannot reach a host's exception handler through a function with no table.

    The attribute goes into the text, since llvmlite's call to add it has no effect.
    """
    return re.sub(r"^define .*\)( (local_)?unnamed_addr)?", r"\g<0> uwtable", ir, flags=re.M)


@contextmanager
def _refusing(lowered: Lowered) -> Iterator[None]:
    try:
        yield
    except _MissingSymbolsError as error:
        raise _refusal(lowered, error.args[0]) from None


def _refusal(lowered: Lowered, missing: Collection[str]) -> MbdError:
    pattern, construct = next(
        (item for item in _CONSTRUCTS.items() if any(re.match(item[0], m) for m in missing)),
        ("", f"needs {min(missing)}, which the C library does not have"),
    )
    function, operation = _deepest_user(lowered, {m for m in missing if re.match(pattern, m)})
    return MbdError(
        f"{function} cannot be made native: it {construct}{operation}. Rewrite it as loops over "
        "Work or Scratch arrays, or build with --runtime python."
    )


def _deepest_user(lowered: Lowered, symbols: Collection[str]) -> tuple[str, str]:
    """The model's function nearest to the symbols, and the library operation that it calls."""
    callers: dict[str, list[str]] = {}
    for name, body in re.findall(rf"^define [^@\n]*{_SYMBOL}(.*?)^}}", lowered.ir, re.M | re.S):
        for callee in dict.fromkeys(re.findall(_SYMBOL, body)):
            callers.setdefault(callee, []).append(name)
    queue = sorted(symbols)
    for symbol in queue:
        for caller in callers.get(symbol, []):
            if caller in lowered.functions:
                return lowered.functions[caller], _operation(symbol)
            if caller not in queue:
                queue.append(caller)
    return "A kernel", ""


def _operation(symbol: str) -> str:
    """Name the NumPy call behind one of Numba's implementations, such as `ol_np_zeros`."""
    rest, parts = symbol.removeprefix("_ZN"), []
    while symbol.startswith("_ZN5numba") and (length := re.match(r"\d+", rest)):
        end = length.end() + int(length[0])
        parts.append(rest[length.end() : end])
        rest = rest[end:]
    outer = [part for part in parts if not part.startswith("_3c")][:4]
    name = re.sub(r"^(_?(ol|impl|numpy|np)_)+|(_(impl|nd|\d))+$", "", "".join(outer[3:]))
    if "allocate" in name or symbol.startswith("NRT_"):
        return " (an expression on whole arrays, such as a + b or a[:] = b)"
    return f" (through {name})" if name else ""
