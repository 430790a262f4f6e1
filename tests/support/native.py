"""Kernels as the machine code that FMUs hold, called without an FMU around it."""

import ctypes
from functools import cache

from mbdcore.errors import MbdError
from mbdcore.fmi.native import kernel_object
from mbdcore.host.cache import cached_file
from mbdcore.host.platforms import this_platform
from mbdcore.host.toolchain import compile_library
from mbdcore.model import OK, Instance

_EXPORT = "long long mbd_{0}(void *, double); long long {0}(void *m, double h) {{ return mbd_{0}(m, h); }}"


@cache
def linked(object_file, roles):
    """A library with a function for each role."""

    def link(library):
        source = library.with_suffix(".c")
        source.write_text("\n".join(map(_EXPORT.format, roles)))
        compile_library([source, object_file], library, this_platform(), [])

    path = cached_file(object_file.with_suffix(this_platform().library_suffix), link)
    library = ctypes.CDLL(str(path))
    for role in roles:
        getattr(library, role).argtypes = ctypes.c_void_p, ctypes.c_double
    return library


class CompiledInstance(Instance):
    """Shares the FMU's compilation, where an `Instance` would wait for Numba's JIT."""

    def __init__(self, variant, start_time=0.0):
        super().__init__(variant, start_time)
        self._library = _library_of(tuple(variant.kernels.items()), variant)

    def _call(self, role, h=0.0):
        if role in self.variant.kernels:
            status = getattr(self._library, role)(self.record.ctypes.data, h)
            if status != OK:
                raise MbdError(self.variant.failure_message(status, self.record))


_libraries = {}


def _library_of(kernels, variant):
    key = kernels, variant.layout.kernel_dtype
    if key not in _libraries:
        _libraries[key] = linked(kernel_object(variant, this_platform()), tuple(variant.kernels))
    return _libraries[key]
