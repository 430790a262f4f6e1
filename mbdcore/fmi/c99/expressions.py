"""LLVM's operations on scalars, as C expressions with no undefined behaviour.

An integer is held unsigned, with zeros above its width, so it wraps as in LLVM. Where LLVM's result
is poison, as for too long a shift, any value will do, but the operation may still be carried out.
The names that begin with `k_` are defined in prelude.h.
"""

import math
import re
import struct
from collections.abc import Sequence

from mbdcore.fmi.c99.syntax import UnknownConstructError, alignment, width
from mbdcore.kernel.lowering.objects import C_FUNCTIONS

_REAL_OPERATORS = {"fadd": "+", "fsub": "-", "fmul": "*", "fdiv": "/"}
_WRAPPING = {"add": "+", "sub": "-", "mul": "*"}
_EXACT = {"and": "&", "or": "|", "xor": "^", "udiv": "/", "urem": "%"}
_RELATIONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_OPPOSITES = {"eq": "ne", "ne": "eq", "lt": "ge", "le": "gt", "gt": "le", "ge": "lt"}
_C_NAMES = {"roundeven": "nearbyint", "minnum": "fmin", "maxnum": "fmax"}
BINARY = {*_REAL_OPERATORS, *_WRAPPING, *_EXACT, "frem", "sdiv", "srem", "shl", "lshr", "ashr"}
CASTS = {"trunc", "zext", "sext", "fptrunc", "fpext", "bitcast", "ptrtoint", "inttoptr"}
CASTS |= {"fptosi", "fptoui", "sitofp", "uitofp", "ptrtoaddr"}


def c_type(kind: str) -> str:
    if kind[0] != "i":
        return "k_ptr" if kind == "ptr" else kind
    return "uint32_t" if width(kind) <= 32 else "uint64_t" if width(kind) <= 64 else "k_wide"


def constant(kind: str, bits: int) -> str:
    """The value with this bit pattern."""
    if kind == "ptr":
        return "(k_ptr)0"
    if kind[0] == "i":
        bits %= 1 << width(kind)
        if _is_wide(kind):
            return f"k_join({bits % 2**64}ull, {bits >> 64}ull)"
        return f"{bits}u" if width(kind) <= 32 else f"{bits}ull"
    (value,) = struct.unpack(f"<{kind[0]}", bits.to_bytes(width(kind) // 8, "little"))
    if math.isnan(value):
        return f"k_{kind}_from({bits:#x}ull)"
    suffix = "f" if kind == "float" else ""
    text = f"{abs(value)!r}{suffix}" if math.isfinite(value) else f"HUGE_VAL{suffix.upper()}"
    return f"(-{text})" if math.copysign(1, value) < 0 else text


def literal(kind: str, value: str) -> int | None:
    """The signed number, if the expression is an integer constant."""
    found = re.fullmatch(r"(\d+)u(ll)?", value)
    half = 1 << (width(kind) - 1)
    return (int(found[1]) + half) % (2 * half) - half if found else None


def signed(kind: str, value: str) -> str:
    if _is_wide(kind):
        raise UnknownConstructError(f"signed arithmetic on '{kind}'")
    if (number := literal(kind, value)) is not None:
        return "INT64_MIN" if number == -(2**63) else f"({number})" if number < 0 else str(number)
    return f"(int64_t){value}" if kind == "i64" else f"k_signed({value}, {width(kind)})"


def _is_wide(kind: str) -> bool:
    return width(kind) > 64


def _wrapped(kind: str, value: str) -> str:
    if _is_wide(kind):
        return f"k_wide_wrap({value}, {width(kind)})"
    if width(kind) in (32, 64):
        return f"({c_type(kind)})({value})"
    return f"({c_type(kind)})({value}) & {constant(kind, -1)}"


def binary(operation: str, kind: str, a: str, b: str) -> str:
    if operation in _REAL_OPERATORS:
        return f"{a} {_REAL_OPERATORS[operation]} {b}"
    if operation == "frem":
        return f"fmod{'f' * (kind == 'float')}({a}, {b})"
    if _is_wide(kind):
        if operation in ("udiv", "urem", "sdiv", "srem", "ashr"):
            raise UnknownConstructError(f"'{operation}' on '{kind}'")
        return _wrapped(kind, f"k_wide_{operation}({a}, {b})")
    if operation in _EXACT:
        return f"{a} {_EXACT[operation]} {b}"
    if operation in _WRAPPING:
        value = f"{a} {_WRAPPING[operation]} {b}"
        return value if width(kind) in (32, 64) else _wrapped(kind, value)
    if operation in ("sdiv", "srem"):
        operator = "/" if operation == "sdiv" else "%"
        return _wrapped(kind, f"{signed(kind, a)} {operator} {signed(kind, b)}")
    limit = 31 if width(kind) <= 32 else 63
    count = f"({b} & {limit})" if (number := literal(kind, b)) is None else number & limit
    if operation == "ashr":
        return _wrapped(kind, f"k_ashr({signed(kind, a)}, {count})")
    return f"{a} >> {count}" if operation == "lshr" else _wrapped(kind, f"{a} << {count}")


def compare_integers(predicate: str, kind: str, a: str, b: str) -> str:
    is_signed = predicate[0] == "s"
    if kind == "ptr":
        kind, a, b = "i64", f"k_address({a})", f"k_address({b})"
    if _is_wide(kind):
        sign = constant(kind, is_signed << (width(kind) - 1))
        a, b = f"k_wide_order(k_wide_xor({a}, {sign}), k_wide_xor({b}, {sign}))", "0"
    elif is_signed:
        a, b = signed(kind, a), signed(kind, b)
    return f"{a} {_RELATIONS[predicate[-2:]]} {b}"


def compare_reals(predicate: str, a: str, b: str) -> str:
    """An `o` predicate is false if either side is NaN, and a `u` predicate is true."""
    if predicate in ("true", "false"):
        return str(int(predicate == "true"))
    if predicate in ("ord", "uno"):
        return f"{'!' * (predicate == 'ord')}k_unordered({a}, {b})"
    if predicate == "one":
        return f"{a} < {b} || {a} > {b}"
    if predicate[0] == "o" or predicate == "une":
        return f"{a} {_RELATIONS[predicate[1:]]} {b}"
    return f"!({compare_reals('o' + _OPPOSITES[predicate[1:]], a, b)})"


def cast(operation: str, source: str, value: str, target: str) -> str:
    if operation in ("zext", "trunc"):
        if _is_wide(source) != _is_wide(target):
            value = f"{value}.low" if _is_wide(source) else f"k_join({value}, 0)"
        return value if operation == "zext" else _wrapped(target, value)
    if operation == "sext":
        value = signed(source, value)
        return _wrapped(target, f"k_wide_from({value})" if _is_wide(target) else value)
    if _is_wide(source) or _is_wide(target):
        raise UnknownConstructError(f"'{operation}' from '{source}' to '{target}'")
    if operation in ("ptrtoint", "ptrtoaddr"):
        return _wrapped(target, f"k_address({value})")
    if operation == "inttoptr":
        return f"(k_ptr)(uintptr_t){value}"
    if operation == "bitcast":
        return f"k_{target}_from({value})" if source[0] == "i" else f"k_{source}_bits({value})"
    if operation in ("fptosi", "fptoui"):
        return _wrapped(target, f"k_{operation}({value}, {width(target)})")
    return f"({target}){signed(source, value) if operation == 'sitofp' else value}"


def _is_direct(kind: str, aligned_to: int) -> bool:
    return width(kind) in (8, 16, 32, 64) and aligned_to >= alignment(kind)


def load(kind: str, address: str, aligned_to: int) -> str:
    """A pointer takes 64 bits in memory on any machine, as the optimiser has assumed."""
    count, as_integer = (width(kind) + 7) // 8, f"i{width(kind)}"
    if kind == "ptr":
        return cast("inttoptr", "i64", load("i64", address, aligned_to), kind)
    if _is_direct(kind, aligned_to):
        return f"*(k_{kind} *){address}"
    value = cast("trunc", "i128", f"k_load({address}, {count})", as_integer)
    return value if kind == as_integer else cast("bitcast", as_integer, value, kind)


def store(kind: str, value: str, address: str, aligned_to: int) -> str:
    count, as_integer = (width(kind) + 7) // 8, f"i{width(kind)}"
    if kind == "ptr":
        return store("i64", f"k_address({value})", address, aligned_to)
    if _is_direct(kind, aligned_to):
        narrowing = f"(k_{kind})" * (width(kind) < 32)
        return f"*(k_{kind} *){address} = {narrowing}{value}"
    value = value if kind == as_integer else cast("bitcast", kind, value, as_integer)
    return f"k_store({address}, {count}, {cast('zext', as_integer, value, 'i128')})"


def library_call(symbol: str, kinds: Sequence[str], values: Sequence[str]) -> list[str]:
    """The results of an intrinsic, or of a function of the C library that has no effects."""
    name = re.sub(r"^llvm\.|(\.[if]\d+)+$", "", symbol)
    if kinds and not any(map(_is_wide, kinds)):
        results = _integer_call if kinds[0][0] == "i" else _real_call
        if found := results(name, kinds, values, symbol):
            return found
    raise UnknownConstructError(f"'{symbol}'")


def _real_call(name: str, kinds: Sequence[str], values: Sequence[str], symbol: str) -> list[str]:
    kind, name = kinds[0], _C_NAMES.get(name, name)
    suffix = "f" * (kind == "float" and symbol.startswith("llvm."))
    arguments = ", ".join(
        f"(int){signed(k, v)}" if k[0] == "i" else v for k, v in zip(kinds, values, strict=True)
    )
    if name in ("fmin", "fmax", "minimum", "maximum"):
        return [f"({kind})k_{name}({arguments})"]
    if name == "powi":
        return [f"k_powi{suffix}({arguments})"]
    if name == "is.fpclass":
        smallest = "FLT_MIN" if suffix else "DBL_MIN"
        return [f"(k_class({values[0]}, {smallest}) & {values[1]}) != 0"]
    if name in ("fptosi.sat", "fptoui.sat"):
        return [cast(name[:6], kind, values[0], symbol.split(".")[-2])]
    if name == "fmuladd":
        return ["{} * {} + {}".format(*values)]
    return [f"{name}{suffix}({arguments})"] if name in C_FUNCTIONS and "ptr" not in kinds else []


def _integer_call(name: str, kinds: Sequence[str], values: Sequence[str], symbol: str) -> list[str]:
    kind, bits, a, b = kinds[0], width(kinds[0]), values[0], values[min(1, len(values) - 1)]
    if name in ("smin", "smax", "umin", "umax"):
        predicate = name[0] + ("lt" if name.endswith("min") else "gt")
        return [f"{compare_integers(predicate, kind, a, b)} ? {a} : {b}"]
    if name in ("scmp", "ucmp"):
        above, below = (compare_integers(name[0] + p, kind, a, b) for p in ("gt", "lt"))
        return [_wrapped(symbol.split(".")[2], f"({above}) - ({below})")]
    if name == "abs":
        return [_wrapped(kind, f"{signed(kind, a)} < 0 ? 0 - {a} : {a}")]
    if name in ("fshl", "fshr"):
        return [_wrapped(kind, f"k_{name}({', '.join(values)}, {bits})")]
    if name in ("ctpop", "ctlz", "cttz", "bswap", "bitreverse"):
        return [_wrapped(kind, f"k_{name}({a}, {bits})")]
    if found := re.fullmatch(r"([su])(add|sub|mul)\.(with\.overflow|sat)", name):
        sign, operation, result = found[1], found[2], binary(found[2], kind, a, b)
        wide = [cast("sext" if sign == "s" else "zext", kind, v, "i128") for v in (a, b)]
        exact = f"k_wide_{operation}({', '.join(wide)})"
        overflows = f"!k_fits({exact}, {bits}, {int(sign == 's')})"
        if found[3] != "sat":
            return [result, overflows]
        low = -(1 << (bits - 1)) if sign == "s" else 0
        limit = f"{exact}.high >> 63 ? {constant(kind, low)} : {constant(kind, low - 1)}"
        return [f"{overflows} ? ({limit}) : ({result})"]
    return []
