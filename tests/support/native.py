"""Kernels as the machine code that FMUs hold, called without an FMU around it."""

import ctypes
from functools import partial

from mbdcore.errors import MbdError
from mbdcore.fmi.native import write_kernel_objects
from mbdcore.host.platforms import this_platform
from mbdcore.host.scratch import ScratchFolder
from mbdcore.host.toolchain import compile_library, write_objects
from mbdcore.kernel.lowering.objects import emit_objects
from mbdcore.kernel.lowering.portable import lower
from mbdcore.model import OK, Instance

_EXPORT = """long long mbd_{0}(void *, double);
long long {0}(void *m, double h) {{ return mbd_{0}(m, h); }}"""
_libraries = {}


def _linked(scratch, roles):
    """A library of a folder's objects, with a function `role(record, h)` for each role."""
    (scratch.path / "calls.c").write_text("\n".join(map(_EXPORT.format, roles)))
    path = scratch.path / f"kernels{this_platform().library_suffix}"
    compile_library(sorted(scratch.path.iterdir()), path, this_platform(), [])
    library = ctypes.CDLL(str(path))
    library.scratch = scratch
    for role in roles:
        getattr(library, role).argtypes = ctypes.c_void_p, ctypes.c_double
    return library


def compiled(kernels, dtype):
    scratch = ScratchFolder()
    write_objects(emit_objects(partial(lower, kernels, dtype), this_platform()), scratch.path)
    return _linked(scratch, kernels)


class CompiledInstance(Instance):
    """Shares the FMU's compilation, where an `Instance` would wait for Numba's JIT."""

    def __init__(self, variant, start_time=0.0):
        super().__init__(variant, start_time)
        key = tuple(variant.kernels.items()), variant.layout.kernel_dtype
        if key not in _libraries:
            scratch = ScratchFolder()
            write_kernel_objects(variant, this_platform(), scratch.path)
            _libraries[key] = _linked(scratch, variant.kernels)
        self._library = _libraries[key]

    def _call(self, role, h=0.0):
        if role in self.variant.kernels:
            status = getattr(self._library, role)(self.record.ctypes.data, h)
            if status != OK:
                raise MbdError(self.variant.failure_message(status, self.record))
