"""The `kernel` decorator, and a compilation cache that notices edits in any file a kernel uses."""

import sys
import sysconfig
import types
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, TypeAlias, TypeVar, cast

import llvmlite
import numba
import numpy as np
from numba.core.caching import FunctionCache
from numba.extending import is_jitted
from numpy.typing import NDArray

from mbdcore.host.cache import cache_folder, digest

Function = TypeVar("Function", bound=Callable[..., Any])

Record: TypeAlias = Any
"""A NumPy record. Its fields come from a declaration, which a type checker cannot see."""

Floats: TypeAlias = NDArray[np.float64]
Integers: TypeAlias = NDArray[np.int64]

RAISED = 1
"""The status of a native kernel that raised an exception."""

_OPTIONS = {"error_model": "numpy", "nogil": True, "no_cfunc_wrapper": True}
# Unless these are given, a function takes them from whichever caller compiles it first.
_OPTIONS |= {"fastmath": False, "forceinline": False}
_VERSIONED_LIBRARIES = {"llvmlite", "numba", "numpy", "scipy"}


def kernel(function: Function) -> Function:
    """Compile with Numba. Division by zero gives infinity, as in C, and raises nothing."""
    return cast(Function, numba.njit(**_OPTIONS)(function))


def vector_kernel(function: Function) -> Function:
    """A kernel whose sums may be reordered and fused, so that its loops use vector instructions."""
    options = _OPTIONS | {"fastmath": {"contract", "reassoc"}}
    return cast(Function, numba.njit(**options)(function))


def inlined_kernel(function: Function) -> Function:
    """A kernel that becomes part of its callers. Only such a one can return a tuple of records."""
    return cast(Function, numba.njit(**_OPTIONS, inline="always")(function))


def python_function(function: Callable[..., Any]) -> types.FunctionType:
    return cast(types.FunctionType, getattr(function, "py_func", function))


@lru_cache(maxsize=256)
def interpreted(function: Callable[..., Any]) -> Callable[..., Any]:
    """A kernel as plain Python, the kernels that it calls included, so that nothing is compiled."""
    source = python_function(function)
    names = _used_names(source.__code__)
    used = {name: value for name, value in source.__globals__.items() if name in names}
    callees = {n: interpreted(f) for n, f in used.items() if is_jitted(f) and f is not function}
    namespace = source.__globals__ | callees
    return types.FunctionType(
        source.__code__, namespace, None, source.__defaults__, source.__closure__
    )


def _used_names(code: types.CodeType) -> set[str]:
    nested = (c for c in code.co_consts if isinstance(c, types.CodeType))
    return set(code.co_names).union(*map(_used_names, nested))


def used_names(function: types.FunctionType) -> set[str]:
    """The global names and attributes that a function's code mentions."""
    return _used_names(function.__code__)


def _is_library(module_name: str | None) -> bool:
    package = (module_name or "__main__").partition(".")[0]
    if package in _VERSIONED_LIBRARIES:
        return True
    file = getattr(sys.modules.get(package), "__file__", None) or sysconfig.get_path("stdlib")
    return package in sys.stdlib_module_names and file.startswith(sys.base_prefix)


def _used_values(function: types.FunctionType) -> Iterator[object]:
    """The globals, module attributes and closure variables that a function reads."""
    names = sorted(_used_names(function.__code__))
    namespaces, seen = [function.__globals__], set()
    while namespaces:
        namespace = namespaces.pop()
        for value in (namespace[name] for name in names if name in namespace):
            if not isinstance(value, types.ModuleType):
                yield value
            elif value not in seen and not _is_library(value.__name__):
                seen.add(value)
                namespaces.append(vars(value))
    yield from (cell.cell_contents for cell in function.__closure__ or ())
    yield from function.__defaults__ or ()


def reachable(roots: Iterable[Callable[..., Any]]) -> list[Callable[..., Any]]:
    """The functions, jitted or not, that `roots` can call, themselves included."""
    found = list(roots)
    for function in found:
        for value in _used_values(python_function(function)):
            is_function = is_jitted(value) or isinstance(value, types.FunctionType)
            if is_function and value not in found and not _is_library(value.__module__):
                found.append(cast(Callable[..., Any], value))
    return found


def _code_identity(code: types.CodeType) -> object:
    constants = [_constant_identity(c) for c in code.co_consts]
    return code.co_code, code.co_names, code.co_varnames, constants


def _constant_identity(value: object) -> object:
    if isinstance(value, types.CodeType):
        return _code_identity(value)
    if isinstance(value, np.ndarray):
        return str(value.dtype), value.shape, digest(value.tobytes())
    if isinstance(value, tuple):
        return [_constant_identity(item) for item in value]
    if isinstance(value, frozenset):
        return sorted(map(repr, value))
    if isinstance(value, int | float | complex | str | np.generic | np.dtype):
        return repr(value)
    if isinstance(value, type):  # enumerations and named tuples
        return repr(getattr(value, "__members__", None)), getattr(value, "_fields", None)
    return getattr(value, "__qualname__", None)


def fingerprint(roots: Iterable[Callable[..., Any]]) -> str:
    """A digest of all the code and constants that go into compiling `roots`."""
    parts: list[object] = [numba.__version__, llvmlite.__version__, sys.version_info[:2]]
    parts += ["with bounds checks"] if numba.config.BOUNDSCHECK else []
    for function in reachable(roots):
        source = python_function(function)
        options = getattr(function, "targetoptions", {})
        parts.append(
            sorted((k, sorted(v) if isinstance(v, set) else v) for k, v in options.items())
        )
        parts.append(_code_identity(source.__code__))
        parts.append([_constant_identity(value) for value in _used_values(source)])
    return digest(*parts)


class _TolerantCache(FunctionCache):  # type: ignore[misc]
    """A damaged file is compiled again, and a full disk costs only the next start's time."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        # Numba numbers the files, so a process could save its code under another's signature.
        self._cache_file._data_name = lambda number: f"{uuid.uuid4().hex}.nbc"

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except Exception:
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):
            super().save_overload(signature, compiled)


def cache_compilation(
    roots: Iterable[Callable[..., Any]], purpose: str, only_roots: bool = False
) -> None:
    """Keep the compiled form of `roots` and their callees on disk.

    Numba's own cache watches only the file that defines a function. Here the folder is named by
    the fingerprint of everything reached, so an edit anywhere starts a new one.
    """
    roots = list(roots)
    previous = numba.config.CACHE_DIR
    numba.config.CACHE_DIR = str(cache_folder("numba", f"{purpose}-{fingerprint(roots)}"))
    try:
        for function in filter(is_jitted, roots if only_roots else reachable(roots)):
            source = python_function(function)
            is_importable = source.__closure__ is None and source.__module__ in sys.modules
            if is_importable and _exists(source.__code__.co_filename):
                cast(Any, function)._cache = _TolerantCache(source)
    finally:
        numba.config.CACHE_DIR = previous


@cache
def _exists(filename: str) -> bool:
    return Path(filename).is_file()


def loop_kernel(function: Function) -> Function:
    """A kernel of the master's loop. It is inlined, so its many arrays cost nothing to pass."""
    options = _OPTIONS | {"forceinline": True, "_nrt": False}
    return cast(Function, numba.njit(**options)(function))
