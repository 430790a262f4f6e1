"""Kernels as a shared library for this process, which builds and loads sooner than the JIT."""

import ctypes
import logging
import tempfile
from collections.abc import Callable, Mapping
from functools import cache, partial
from pathlib import Path

import numpy as np

from mbdcore.host.cache import cache_folder, cached_file, digest
from mbdcore.host.platforms import this_platform
from mbdcore.host.toolchain import compile_library, write_objects
from mbdcore.kernel.jit import fingerprint

_EXPORTED = """long long mbd_{role}(void *record, double h);
{export} int kernel_{role}(void *record) {{ return (int)mbd_{role}(record, 0); }}
"""
_logger = logging.getLogger(__name__)


@cache
def lowering_digest() -> str:
    """Stands for the code that turns kernels into machine code."""
    files = sorted(Path(__file__).parent.rglob("*.py"))
    return digest(*(file.read_text("utf-8") for file in files))


def load_kernels(
    name: str, kernels: Mapping[str, Callable[..., int]], dtype: np.dtype[np.void]
) -> dict[str, Callable[[ctypes.c_void_p], int]]:
    """Each takes the address of a record of `dtype`, and runs without the interpreter's lock."""
    platform = this_platform()

    def build(library: Path) -> None:
        from mbdcore.kernel.lowering.objects import emit_objects
        from mbdcore.kernel.lowering.portable import lower

        _logger.info("Compiling the %s, once", name)
        export = "__declspec(dllexport)" if platform.system == "windows" else ""
        with tempfile.TemporaryDirectory() as folder:
            exports = Path(folder, "exports.c")
            exports.write_text("".join(_EXPORTED.format(role=r, export=export) for r in kernels))
            objects = emit_objects(partial(lower, kernels, dtype), platform)
            compile_library([exports, *write_objects(objects, Path(folder))], library, platform, [])

    key = digest(list(kernels), fingerprint(kernels.values()), dtype.descr, lowering_digest())
    file = cache_folder("libraries", key, str(platform)) / f"mbd_{name}{platform.library_suffix}"
    library = ctypes.CDLL(str(cached_file(file, build)))
    return {role: getattr(library, f"kernel_{role}") for role in kernels}
