"""A model's lowered kernels as C99."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from mbdcore.errors import MbdError
from mbdcore.fmi.c99.constants import global_array
from mbdcore.fmi.c99.functions import Function
from mbdcore.fmi.c99.syntax import UnknownConstructError
from mbdcore.kernel.lowering.objects import scalar_ir
from mbdcore.kernel.lowering.portable import Lowered

_SYMBOL = r'@(?:"[^"]*"|[-\w.$]+)'
_DEFINITION = re.compile(rf"^(define [^@\n]*({_SYMBOL}).*)\n((?:.*\n)*?)\}}$", re.MULTILINE)
_ENTRY = """K_LOCAL int64_t {symbol}(void *record, double h) {{
    return (int64_t){name}(record, h);
}}
"""


def kernels_in_c(lowered: Lowered) -> str:
    """Defines the static functions `mbd_<role>`. It needs prelude.h before it."""
    return translate(scalar_ir(lowered), lowered.functions)


def translate(ir: str, python_names: Mapping[str, str]) -> str:
    ir = re.sub(r"\n(?:    (?=i\d)|  (?=\]))", " ", ir)  # a switch, onto one line
    definitions = _DEFINITION.findall(ir)
    constants = re.findall(rf"^(({_SYMBOL}) = .*)", ir, re.MULTILINE)
    names = {symbol: f"k_data{i}" for i, (_, symbol) in enumerate(constants)}
    origins = {}
    for i, (_, symbol, _) in enumerate(definitions):
        plain = symbol[1:].strip('"')
        origins[symbol] = python_names.get(plain, plain if plain.startswith("mbd_") else "numba")
        names[symbol] = f"k_{i}_" + re.sub(r"\W", "_", origins[symbol].split(".")[-1], flags=re.A)
    declarations, bodies = [], []
    for line, _ in constants:
        with _refusing("A kernel"):
            declaration, initialiser = global_array(line, names)
        declarations.append(f"{declaration};")
        bodies.append(f"{declaration} = {initialiser};\n")
    for header, symbol, body in definitions:
        role = origins[symbol].removeprefix("mbd_") if symbol.startswith("@mbd_") else ""
        with _refusing(f"The {role} kernel" if role else origins[symbol]):
            function = Function(header, body.splitlines(), names)
        declarations.append(f"{function.prototype};")
        bodies.append(function.definition())
        if role:
            bodies.append(_ENTRY.format(symbol=symbol[1:], name=names[symbol]))
    return "\n".join([*declarations, "", *bodies])


@contextmanager
def _refusing(subject: str) -> Iterator[None]:
    try:
        yield
    except UnknownConstructError as construct:
        raise MbdError(
            f"{subject} cannot be written as C: its LLVM IR has {construct}, which the translator "
            "does not know. Write it in another way, or build without --platform source."
        ) from None
