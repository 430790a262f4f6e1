"""The bundled C compiler and linker."""

import importlib.util
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from mbdcore.errors import MbdError
from mbdcore.host.platforms import Platform

_LINK_OPTIONS = {
    "linux": ["-Wl,-z,defs", "-lm"],
    "windows": [],
    "darwin": ["-Wl,-dead_strip"],
}


def _package_folder(name: str) -> Path:
    spec = importlib.util.find_spec(name)
    assert spec and spec.origin
    return Path(spec.origin).parent


def fmi_headers() -> Path:
    """The standard's own headers, which FMPy ships."""
    return _package_folder("fmpy") / "c-code"


def windows_runtime_licence() -> str:
    """Of MinGW-w64, whose start-up code is linked into each Windows library."""
    return (_package_folder("ziglang") / "lib/libc/mingw/COPYING").read_text("utf-8")


def run_compiler(arguments: Sequence[str | Path], platform: Platform, folder: Path) -> None:
    command = [sys.executable, "-m", "ziglang", "cc", "-target", platform.zig_target, "-O2", "-s"]
    command += ["-mcpu=baseline", f"-I{fmi_headers()}", *map(str, arguments)]
    done = subprocess.run(command, cwd=folder, capture_output=True, check=False)
    if done.returncode != 0:
        reason = done.stderr.decode(errors="replace").strip()[:3000]
        raise MbdError(f"The C compiler failed for {platform}:\n{reason}")


def write_objects(objects: Sequence[bytes], folder: Path) -> list[Path]:
    """The files for the linker."""
    files = [folder / f"kernels{i}.o" for i in range(len(objects))]
    for file, content in zip(files, objects, strict=True):
        file.write_bytes(content)
    return files


def compile_library(
    sources: Sequence[Path], library: Path, platform: Platform, options: Sequence[str]
) -> None:
    # macOS stores the library's own path in it, unless it is given another.
    name = [f"-Wl,-install_name,@rpath/{library.name}"] if platform.system == "darwin" else []
    linking = [*_LINK_OPTIONS[platform.system], *name, "-o", library.name]
    run_compiler(["-shared", "-fPIC", *options, *sources, *linking], platform, library.parent)
