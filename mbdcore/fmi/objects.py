"""Portable LLVM IR to an object file that needs only the C library."""

import re
import threading
from collections.abc import Collection
from typing import Any

import llvmlite.binding as llvm

from mbdcore.errors import MbdError
from mbdcore.host.platforms import Platform
from mbdcore.kernel.lowering.portable import Lowered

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
_LLVM_LOCK = threading.Lock()  # llvmlite's global context is not safe to share


def emit_object(lowered: Lowered, platform: Platform) -> bytes:
    with _LLVM_LOCK:
        llvm.initialize_all_targets()
        llvm.initialize_all_asmprinters()
        machine = llvm.Target.from_triple(platform.llvm_triple).create_target_machine(
            cpu=platform.llvm_cpu,
            opt=3,
            reloc="pic",
            codemodel="small",
        )
        ir = lowered.ir
        if platform.architecture == "x86":
            ir = _with_short_pointers(ir)
        elif platform.system == "windows":
            ir = _with_unwind_tables(ir)
        tuning = llvm.create_pipeline_tuning_options(speed_level=3)
        tuning.loop_vectorization = tuning.slp_vectorization = True
        return bytes(machine.emit_object(_optimised(ir, lowered, machine, tuning)))


def scalar_ir(lowered: Lowered) -> str:
    """Optimised for 64 bits, with no vectors and no use of any target's own instructions."""
    with _LLVM_LOCK:
        llvm.initialize_all_targets()
        machine = llvm.Target.from_triple("x86_64-unknown-linux-gnu").create_target_machine(
            reloc="static", codemodel="small"
        )
        tuning = llvm.create_pipeline_tuning_options(speed_level=2)
        tuning.loop_vectorization = tuning.slp_vectorization = False
        tuning.loop_interleaving = tuning.loop_unrolling = False
        return str(_optimised(lowered.ir, lowered, machine, tuning))


def _optimised(ir: str, lowered: Lowered, machine: Any, tuning: Any) -> Any:
    module = llvm.parse_assembly(ir, llvm.create_context())
    module.name = "model"
    module.triple = machine.triple
    module.data_layout = str(machine.target_data)
    for value in (*module.functions, *module.global_variables):
        if value.name.startswith("mbd_"):
            value.visibility = "hidden"
        elif not value.is_declaration:
            value.linkage = "internal"
    # Optimising would fold a raw address into the code, so that is looked for first.
    _refuse_missing(lowered, {g.name for g in module.global_variables if "dynamic.g" in g.name})
    builder = llvm.create_pass_builder(machine, tuning)
    builder.getModulePassManager().run(module, builder)
    undefined = {
        value.name
        for value in (*module.functions, *module.global_variables)
        if value.is_declaration and not value.name.startswith("llvm.")
    }
    _refuse_missing(lowered, undefined - C_FUNCTIONS)
    return module


def _with_short_pointers(ir: str) -> str:
    """Take back the promise that a pointer in memory lies at a multiple of 8 bytes.

    Nothing else in unoptimised IR depends on a pointer's size: records hold offsets and no
    pointers, and Numba's own structures are reached by field, so LLVM lays them out anew.
    """
    return re.sub(r"((?:= load ptr,|^\s*store ptr ).*, align) 8", r"\1 4", ir, flags=re.M)


def _with_unwind_tables(ir: str) -> str:
    """64-bit Windows cannot reach a host's exception handler through a function with no table.

    The attribute goes into the text, since llvmlite's call to add it has no effect.
    """
    return re.sub(r"^define .*\)( (local_)?unnamed_addr)?", r"\g<0> uwtable", ir, flags=re.M)


def _refuse_missing(lowered: Lowered, missing: Collection[str]) -> None:
    if not missing:
        return
    pattern, construct = next(
        (item for item in _CONSTRUCTS.items() if any(re.match(item[0], m) for m in missing)),
        ("", f"needs {min(missing)}, which the C library does not have"),
    )
    function, operation = _deepest_user(lowered, {m for m in missing if re.match(pattern, m)})
    raise MbdError(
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
