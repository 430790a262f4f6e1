"""Translated C against the machine code that LLVM makes of the same kernels and the same IR."""

import ctypes
import random
import re
import subprocess
from pathlib import Path

import llvmlite.binding as llvm
import numpy as np
import pytest

from mbdcore import MbdError
from mbdcore.fmi import c99
from mbdcore.fmi.c99.translation import kernels_in_c, translate
from mbdcore.kernel.jit import kernel
from mbdcore.kernel.lowering.portable import lower
from support import needs

FIELDS = [("a", "i8"), ("b", "i8"), ("c", "i8"), ("x", "f8"), ("y", "f8"), ("z", "f8")]
CASE = np.dtype([*FIELDS, ("i", "i8", 64), ("f", "f8", 64)], align=True)
INTEGERS = [0, 1, -1, 2, -2, 3, 7, 31, 32, 63, 64, 127, 128, 255, -128, 2**31, -(2**31), 2**32]
INTEGERS += [2**63 - 1, -(2**63), 1 - 2**63]
REALS = [0.0, -0.0, 1.0, -1.0, 0.5, 2.5, -3.5, 1e-310, 1e300, 2.0**63, np.inf, -np.inf, np.nan]

INTEGER_RESULTS = """a + b; a - b; a * b; -a; abs(a); a // b; a % b; a // 7; a % -7
a << (b & 63); a >> (b & 63); np.uint64(a) >> np.uint64(b & 63); rotated(a, b); a & b | ~c ^ a
np.int8(a) * np.int16(b); np.int32(a) // np.int32(b); np.uint8(a) + np.uint32(b); a ** (b & 7)
np.uint64(a) // np.uint64(b); min(a, b, c); max(a, b); (a > b) - (a < b); triangle(a & 1023)
a % -7; collatz(a & 255); swapped(a, b, c & 15); (a, b, c)[c % 3]; chosen(a & 7)
int(x) if abs(x) < 1e18 else 0; round(x) if abs(x) < 1e18 else 0; x < y; not x >= y; x != y
math.isnan(x) + 2 * math.isinf(y) + 4 * math.isfinite(z); (a, b) < (b, c)
raising(a); divmod(a, b)[1]"""
REAL_RESULTS = """min(x, y); max(x, y); min(x, y, z); np.minimum(x, y); np.maximum(x, y); x * y + z
np.fmin(x, y) + 0.0; np.fmax(x, y) + 0.0; x / y; x // y; x % y; a / b; float(a)
np.float32(x) * np.float32(y); x ** (a & 7); abs(x) ** y; math.copysign(x, a)
np.floor(x); np.ceil(x); np.rint(x); np.sign(x); math.hypot(x, y); math.sqrt(x); math.atan2(x, y)
math.sin(x) * math.cos(x); math.exp(x); math.log(x); TABLE[a % 5]
float(np.uint64(a)); (TABLE if a > b else OTHER)[c % 5]
crossed((x, y, z), (z, 1.0, x))[a % 3]; (complex(x, y) * complex(z, 2.0)).imag
halved(x); x ** -3"""
HELPERS = """
TABLE, OTHER = np.array([1.5, -2.0, np.inf, 0.1, 7.0]), np.arange(5.0)

@kernel
def rotated(a, b):
    bits, by = np.uint64(a), np.uint64(b & 63)
    return bits << by | bits >> (np.uint64(64) - by & np.uint64(63))

@kernel
def triangle(n):
    total = 0
    for i in range(n):
        total += i * i
    return total

@kernel
def collatz(n):
    steps = 0
    while n > 1:
        n, steps = 3 * n + 1 if n % 2 else n // 2, steps + 1
        if steps == 100:
            break
    return steps

@kernel
def swapped(a, b, n):
    for i in range(n, -3, -2):
        if i == 4:
            continue
        a, b = b, a + i
    return a - 2 * b

@kernel
def chosen(n):
    return 11 if n == 0 else -5 if n == 1 else 40 if n == 2 else 3 if n == 3 else 9 if n == 5 else 0

@kernel
def raising(a):
    if a == 255:
        raise ValueError("no")
    return a

@kernel
def crossed(u, v):
    return u[1] * v[2] - u[2] * v[1], u[2] * v[0] - u[0] * v[2], u[0] * v[1] - u[1] * v[0]

@kernel
def halved(x):
    for _ in range(20):
        if not abs(x) > 1:
            return x
        x /= 2
    return -x
"""


def cases(count):
    """Edge values and random ones, mixed."""
    rng, records = np.random.default_rng(15), np.zeros(count, CASE)
    for name, kind in FIELDS:
        if kind == "i8":
            edges = INTEGERS
            drawn = rng.integers(-(2**63), 2**63, count) >> rng.integers(0, 64, count)
        else:
            edges, drawn = REALS, rng.normal(size=count) * 10.0 ** rng.integers(-3, 6, count)
        records[name] = np.where(rng.random(count) < 0.5, rng.choice(edges, count), drawn)
    return records


def random_expression(rng, depth, is_real):
    if not depth:
        return rng.choice(["x", "y", "z", "0.1", "-2.0"] if is_real else ["a", "b", "c", "3", "-8"])
    forms = ["({} + {})", "({} - {})", "({} * {})", "min({}, {})", "max({}, {})"]
    forms += ["({} / {})"] if is_real else ["({} // {})", "({} % {})", "({} ^ {})"]
    forms += [] if is_real else ["({} << ({} & 63))", "({} >> ({} & 63))"]
    forms += [f"({{}} if {test} else {{}})" for test in ("x < y", "not z <= x", "a > c")]
    return rng.choice(forms).format(*(random_expression(rng, depth - 1, is_real) for _ in "12"))


def compiled(text, roles):
    """The C as a library, which gcc must compile without a warning."""
    exported = "int64_t run_{0}(void *record) {{ return mbd_{0}(record, 0); }}\n"
    prelude = Path(c99.__file__).with_name("prelude.h").read_text()
    Path("kernels.c").write_text(prelude + text + "".join(map(exported.format, roles)))
    options = ["-std=c99", "-pedantic", "-Wall", "-Werror", "-O1", "-shared", "-fPIC"]
    options += ["-fsanitize=undefined,float-cast-overflow", "-fsanitize-undefined-trap-on-error"]
    subprocess.run([needs("gcc"), *options, "kernels.c", "-o", "kernels.so", "-lm"], check=True)
    return ctypes.CDLL(str(Path("kernels.so").resolve()))


def call(function, records, k):
    return function(ctypes.c_void_p(records[k:].ctypes.data))


def same_bits(a, b):
    return (a.view("i8") == b.view("i8")) | (a != a) & (b != b)


def test_small_kernels_give_the_same_bits_as_the_jit():
    rng = random.Random(15)
    results = {"i": re.split("; |\n", INTEGER_RESULTS), "f": re.split("; |\n", REAL_RESULTS)}
    for field, listed in results.items():
        listed[:0] = [random_expression(rng, 3, field == "f") for _ in range(8)]
    source = f"import math\nimport numpy as np\n{HELPERS}"
    for field, listed in results.items():
        source += (
            f"\n@kernel\ndef {field}(m):\n    a, b, c, x, y, z = m.a, m.b, m.c, m.x, m.y, m.z\n"
        )
        source += "".join(f"    m.{field}[{k}] = {text}\n" for k, text in enumerate(listed))
    namespace = {"kernel": kernel, "__name__": "small_kernels"}
    exec(source, namespace)
    kernels = {field: namespace[field] for field in results}
    library = compiled(kernels_in_c(lower(kernels, CASE)), kernels)
    found, expected = cases(5000), cases(5000)
    for field, listed in results.items():
        for k, record in enumerate(expected):
            try:
                status = kernels[field](record) or 0
            except (ValueError, ZeroDivisionError):
                status = 1
            assert call(library[f"run_{field}"], found, k) == status
        same = same_bits(found[field], expected[field])
        assert not {listed[j]: expected[k].tolist()[:6] for k, j in np.argwhere(~same)}


def integer_operations(t, n):
    """Bodies that make `%r`, of the type given, from `%a`, `%b` and `%c` of type `t`."""
    for name in ("add", "sub", "mul", "and", "or", "xor"):
        yield t, f"%r = {name} {t} %a, %b"
    for name in ("eq", "ne", "ult", "ule", "ugt", "uge", "slt", "sle", "sgt", "sge"):
        yield "i1", f"%r = icmp {name} {t} %a, %b"
    count = f"%m = and {t} %b, {min(n - 1, 127)}"
    for name in ("shl", "lshr", "ashr")[: 3 if n <= 64 else 2]:
        yield t, f"{count}\n%r = {name} {t} %a, %m"
    if n > 64:
        yield t, f"%p = mul {t} %a, %b\n%r = lshr {t} %p, {n - 64}"
        return
    yield "i128", f"%r = sext {t} %a to i128"
    for name in ("udiv", "urem", "sdiv", "srem"):
        yield t, f"%o = or {t} %b, 1\n%d = and {t} %o, -3\n%r = {name} {t} %a, %d"
    for name in ("smin", "smax", "umin", "umax", "uadd.sat", "usub.sat", "sadd.sat", "ssub.sat"):
        yield t, f"%r = call {t} @llvm.{name}.{t}({t} %a, {t} %b)"
    for name in ("sadd", "uadd", "ssub", "usub", "smul", "umul"):
        pair = f"%p = call {{{t}, i1}} @llvm.{name}.with.overflow.{t}({t} %a, {t} %b)"
        yield "i1", f"{pair}\n%r = extractvalue {{{t}, i1}} %p, 1"
    for name in ("abs", "ctlz", "cttz"):
        yield t, f"%r = call {t} @llvm.{name}.{t}({t} %a, i1 false)"
    for name in ("ctpop", "bitreverse", "bswap")[: 2 if n % 16 else 3]:
        yield t, f"%r = call {t} @llvm.{name}.{t}({t} %a)"
    for name in ("fshl", "fshr"):
        yield t, f"%r = call {t} @llvm.{name}.{t}({t} %a, {t} %b, {t} %c)"
    for name in ("scmp", "ucmp"):
        yield "i8", f"%r = call i8 @llvm.{name}.i8.{t}({t} %a, {t} %b)"
    for name in ("fptosi", "fptoui"):
        yield t, f"%r = call {t} @llvm.{name}.sat.{t}.f64(double %x)"
    yield t, f"%p = getelementptr i8, ptr %record, i64 3\n%r = load {t}, ptr %p, align 1"


def real_operations():
    for relation in ("eq", "ne", "lt", "le", "gt", "ge"):
        yield from (("i1", f"%r = fcmp {order}{relation} double %x, %y") for order in "ou")
    yield from (("i1", f"%r = fcmp {name} double %x, %y") for name in ("ord", "uno"))
    for mask in (3, *(1 << bit for bit in range(2, 10))):
        yield "i1", f"%r = call i1 @llvm.is.fpclass.f64(double %x, i32 {mask})"
    for name in ("minimum", "maximum"):
        yield "double", f"%r = call double @llvm.{name}.f64(double %x, double %y)"
    yield "double", "%r = frem double %x, %y"
    yield "double", "%r = call double @llvm.powi.f64.i32(double %x, i32 -5)"


def function_around(k, n, result, body):
    lines = [f"define i64 @mbd_{k}(ptr %record, double %h) {{"]
    for i, name in enumerate("abcxyzi"):
        lines.append(f"%p{name} = getelementptr i64, ptr %record, i64 {i}")
    for name in "abc":
        resize = "trunc i64 {} to" if n < 64 else "sext i64 {} to" if n > 64 else ""
        loaded = f"%{name}{'w' * bool(resize)}"
        lines.append(f"{loaded} = load i64, ptr %p{name}, align 8")
        lines += [f"%{name} = {resize.format(loaded)} i{n}"] * bool(resize)
    lines += [f"%{name} = load double, ptr %p{name}, align 8" for name in "xy"]
    if result == "double":
        body += "\n%pf = getelementptr i64, ptr %record, i64 70\nstore double %r, ptr %pf, align 8"
    else:  # the bits that pad an odd width in memory are not defined
        whole = result if result in ("i64", "i128") else "i128"
        body += (
            f"\n%w = zext {result} %r to i128" if whole != result else f"\n%w = freeze {whole} %r"
        )
        body += f"\nstore {whole} %w, ptr %pi, align 8"
    return "\n".join([*lines, body, "ret i64 0", "}\n"])


@pytest.mark.platforms
def test_every_operation_gives_what_llvm_makes_of_it():
    """The optimiser makes most of these only now and then, so here they are written out."""
    widths = (8, 24, 32, 64, 65, 128)
    bodies = [(n, *found) for n in widths for found in integer_operations(f"i{n}", n)]
    bodies += [(64, *found) for found in real_operations()]
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    module = llvm.parse_assembly("".join(function_around(k, *b) for k, b in enumerate(bodies)))
    library = compiled(translate(str(module), {}), range(len(bodies)))
    machine = llvm.Target.from_default_triple().create_target_machine()
    engine = llvm.create_mcjit_compiler(module, machine)
    engine.finalize_object()
    prototype = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p)
    for k, body in enumerate(bodies):
        found, expected = cases(400), cases(400)
        ours, theirs = library[f"run_{k}"], prototype(engine.get_function_address(f"mbd_{k}"))
        for case in range(400):
            assert call(ours, found, case) == call(theirs, expected, case)
        assert all(same_bits(found[field], expected[field]).all() for field in "if"), body


@pytest.mark.parametrize(
    ("instruction", "named"),
    [
        ("%r = atomicrmw add ptr %record, i64 1 seq_cst, align 8", "'atomicrmw'"),
        ("%r = load volatile i64, ptr %record, align 8", "'volatile'"),
        ("%r = load <2 x double>, ptr %record, align 8", "a vector type"),
        ("%r = load half, ptr %record, align 2", "'half'"),
        ("%r = add i256 1, 2", "'i256'"),
        ("%r = sdiv i128 1, 2", "'sdiv' on 'i128'"),
        ("%r = call i64 @llvm.readcyclecounter()", "'llvm.readcyclecounter'"),
        ("call void @llvm.trap()", "'llvm.trap'"),
        ("call void @exit(i32 1)", "'exit'"),
        ("call void %record()", "a call through a pointer"),
        ("store ptr @mbd_step, ptr %record, align 8", "the address of @mbd_step"),
    ],
)
def test_an_unknown_construct_is_refused_by_name(instruction, named):
    ir = f"define i64 @mbd_step(ptr %record, double %h) {{\n  {instruction}\n  ret i64 0\n}}\n"
    with pytest.raises(MbdError, match=f"The step kernel cannot be written as C.*{named}"):
        translate(ir, {})
