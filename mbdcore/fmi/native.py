"""A model's shared library: its compiled kernels, linked with the generic C runtime."""

import logging
import pickle
import tempfile
import threading
from collections.abc import Callable
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

from mbdcore.fmi.source import model_source
from mbdcore.fmi.version_resource import version_resource
from mbdcore.host.cache import cache_folder, cached_file, digest
from mbdcore.host.platforms import Platform
from mbdcore.host.toolchain import compile_library, write_objects
from mbdcore.kernel.jit import fingerprint
from mbdcore.kernel.library import lowering_digest
from mbdcore.model.variant import Variant

if TYPE_CHECKING:
    from mbdcore.kernel.lowering.portable import Lower

_HERE = Path(__file__).parent
_RUNTIME = _HERE / "runtime"
_CORE = ("differences.c", "exchange.c", "instance.c", "log.c", "snapshot.c", "variables.c")
_locks: dict[Path, threading.Lock] = {}
_logger = logging.getLogger(__name__)


@cache
def exporter_digest() -> str:
    """Stands for the code that turns a model into an FMU."""
    files = sorted(f for f in _HERE.rglob("*") if f.suffix in (".py", ".c", ".h", ".html"))
    files.append(_HERE.parent / "host/toolchain.py")
    texts = (file.read_text("utf-8") for file in files)
    return digest(version("ziglang"), lowering_digest(), *texts)


def kernel_digest(variant: Variant) -> str:
    kernels = sorted(variant.kernels.items())
    code = fingerprint(function for _, function in kernels)
    return digest([role for role, _ in kernels], code, variant.layout.kernel_dtype.descr)


def write_kernel_objects(variant: Variant, platform: Platform, folder: Path) -> list[Path]:
    """The kernels as object files. They serve all start values and both FMI versions."""
    from mbdcore.kernel.lowering import objects

    def emit(lower: "Lower") -> bytes:
        return pickle.dumps(objects.emit_objects(lower, platform))

    cached = from_kernels(variant, f"{platform}.pickle", emit)
    return write_objects(pickle.loads(cached.read_bytes()), folder)


def from_kernels(variant: Variant, name: str, make: Callable[["Lower"], bytes]) -> Path:
    """The cached file of this name, which `make` makes from the kernels' IR."""
    from mbdcore.kernel.lowering import portable

    def lower(on_unit: Callable[[str], object]) -> portable.Lowered:
        delivered: list[object] = []

        def write(file: Path) -> None:
            _logger.info("Compiling %s, once", variant.model.name)
            dtype = variant.layout.kernel_dtype
            lowered = portable.lower(variant.kernels, dtype, lambda u: delivered.append(on_unit(u)))
            file.write_bytes(pickle.dumps(lowered))

        stored = cached_file(folder / "portable.pickle", write)
        lowered: portable.Lowered = pickle.loads(stored.read_bytes())
        for unit in lowered.units[len(delivered) :]:
            on_unit(unit)
        return lowered

    folder = cache_folder("kernels", digest(kernel_digest(variant), lowering_digest()))
    with _locks.setdefault(folder, threading.Lock()):  # recipes of one model compile it once
        return cached_file(folder / name, lambda file: file.write_bytes(make(lower)))


def runtime_sources(fmi: int) -> list[Path]:
    return [*(_RUNTIME / name for name in _CORE), *sorted(_RUNTIME.glob(f"fmi{fmi}*.c"))]


def link_library(variant: Variant, fmi: int, token: str, platform: Platform, name: str) -> bytes:
    linked_before = cache_folder("linked") / str(platform)
    if platform.system == "windows" and not linked_before.exists():
        _logger.info("Linking for %s, which takes a minute the first time", platform)
        linked_before.touch()
    with tempfile.TemporaryDirectory() as folder:
        data = Path(folder, "model.c")
        data.write_text(model_source(variant, fmi, token), "ascii")
        library = Path(folder, name)
        kernels = write_kernel_objects(variant, platform, Path(folder))
        sources = [data, *runtime_sources(fmi), *kernels]
        if platform.system == "windows":
            texts = {
                "FileDescription": variant.summary or variant.name,
                "ProductName": variant.name,
                "InternalName": library.stem,
                "OriginalFilename": name,
                "Comments": f"FMI {fmi} FMU {token}, built by mbdcore",
            }
            sources.append(Path(folder, "version.res"))
            sources[-1].write_bytes(version_resource(texts))
        compile_library(
            sources,
            library,
            platform,
            ["-std=c11", "-fvisibility=hidden", "-ffp-contract=off", f"-I{_RUNTIME}"],
        )
        return library.read_bytes()
