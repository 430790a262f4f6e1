"""Arrays whose sizes are known only at run time, so that one compiled kernel serves all sizes.

Such a kernel takes a directory: a record whose entries say where each array lies. Numba is taught
here to give the array for an entry, so kernels write `d.frames[i]` as with any record. A
`Directory` class declares the arrays for mypy and for `arrays_of`:

    class Data(Directory):
        lag: float
        frames: Annotated[Array[Frame], "links"]
        stages: Annotated[Floats, "5 states", SCRATCH]
"""

from collections.abc import Iterator, Mapping
from typing import Annotated, Any, NamedTuple, get_args, get_origin, get_type_hints

import numba
import numpy as np
from llvmlite import ir
from numba.core.typing.arraydecl import RecordAttribute
from numba.extending import lower_getattr_generic, lower_setattr_generic
from numba.np.arrayobj import populate_array, record_getattr, record_setattr
from numpy.typing import NDArray

from mbdcore.kernel.records import element_type

SCRATCH = "scratch"
"""Marks an array whose content matters only within one call."""
_ENTRY = ("distance", "extent", "kind")


class Directory:
    """Scalars, records, arrays and further directories, by annotation.

    An array's shape lists numbers and names of sizes. Without one, its size has the array's own
    name. For a further directory, the annotation names the size that it calls `size`.
    """


class Declared(NamedTuple):
    name: str
    element: np.dtype[Any]
    shape: list[str]
    is_scratch: bool

    def zeros(self, sizes: Mapping[str, int]) -> NDArray[Any]:
        return np.zeros([int(n) if n.isdigit() else sizes[n] for n in self.shape], self.element)


def arrays_of(kind: type, prefix: str, size: str = "", scratch: bool = False) -> Iterator[Declared]:
    """The fields of a directory, by dotted names that start with `prefix`."""
    for name, hint in get_type_hints(kind, include_extras=True).items():
        hint, shape, *marks = get_args(hint) if get_origin(hint) is Annotated else (hint, name)
        path, is_scratch = f"{prefix}.{name}", scratch or SCRATCH in marks
        if get_origin(hint):
            extents = [size if extent == "size" else extent for extent in shape.split()]
            yield Declared(path, element_type(hint), extents, is_scratch)
        elif issubclass(hint, Directory):
            yield from arrays_of(hint, path, shape, is_scratch)
        else:
            yield Declared(path, np.dtype(getattr(hint, "dtype", hint)), [], is_scratch)


def directory_type(fields: Mapping[str, tuple[Any, int]]) -> np.dtype[np.void]:
    """For fields by dotted name, each with its element's type and its number of dimensions."""
    entries: dict[str, Any] = {}
    for name, (element, dimensions) in sorted(fields.items()):
        head, _, rest = name.partition(".")
        if rest:
            entries.setdefault(head, {})[rest] = element, dimensions
        else:  # the distance is in bytes from the entry, and the empty field tells the type
            formats = np.int64, (np.int64, (dimensions,)), (storable(element), (0,))
            entries[head] = np.dtype(list(zip(_ENTRY, formats, strict=True)), align=True)
    nested = [(n, directory_type(e) if isinstance(e, dict) else e) for n, e in entries.items()]
    return np.dtype(nested, align=True)


def storable(element: Any) -> np.dtype[Any]:
    """Numba has no arrays of booleans inside records, so kernels see those as bytes."""
    return np.dtype(np.uint8 if np.dtype(element) == np.bool_ else element)


def opened(memory: NDArray[np.void], directory: np.dtype[np.void]) -> Any:
    """The directory at the start of `memory`, an array of one record."""
    return memory.view(np.uint8)[: directory.itemsize].view(directory)[0]


def write_entries(entries: Any, memory: np.dtype[np.void], prefix: str = "", at: int = 0) -> None:
    """Point a directory's entries at the fields of the same dotted names in its memory."""
    assert memory.fields
    for name, (kind, offset) in entries.dtype.fields.items():
        if kind.names == _ENTRY:
            field, start = memory.fields[prefix + name][:2]
            entries[name]["distance"], entries[name]["extent"] = start - at - offset, field.shape
        elif kind.names:
            write_entries(entries[name], memory, f"{prefix}{name}.", at + offset)


def packed(arrays: Mapping[str, NDArray[Any]]) -> tuple[NDArray[np.void], Any]:
    """One record that holds copies of the arrays, and its directory for kernels."""
    directory = directory_type({name: (a.dtype, a.ndim) for name, a in arrays.items()})
    fields = [(name, storable(a.dtype), a.shape) for name, a in arrays.items()]
    memory = np.zeros(1, np.dtype([("_directory", directory), *fields], align=True))
    for name, array in arrays.items():
        memory[name][0] = array
    write_entries(opened(memory, directory), memory.dtype)
    return memory, opened(memory, directory)


def pointing_at(arrays: Mapping[str, NDArray[Any]], directory: np.dtype[np.void]) -> NDArray[Any]:
    """A directory of contiguous arrays where they lie. They must outlive it, and it cannot move."""
    words = np.zeros(directory.itemsize // 8, np.int64)
    start = words.ctypes.data
    for name, array in arrays.items():
        entry, at = directory, 0
        for part in name.split("."):
            assert entry.fields
            entry, offset = entry.fields[part][:2]
            at += offset
        assert array.flags.c_contiguous and array.dtype == entry["kind"].base, name
        words[at // 8 :][: 1 + array.ndim] = array.ctypes.data - start - at, *array.shape
    return words


def is_entry(field: Any) -> bool:
    return isinstance(field, numba.types.Record) and tuple(field.fields) == _ENTRY


def _attribute_type(template: Any, record: Any, name: str) -> Any:
    field = record.typeof(name)
    if not is_entry(field):
        return field
    element, dimensions = field.typeof("kind").dtype, field.typeof("extent").shape[0]
    return numba.types.Array(element, dimensions, "C") if dimensions else element


def _locate(context: Any, builder: Any, record: Any, value: Any, name: str) -> tuple[Any, Any]:
    """A pointer to an entry's first element, and its extents."""
    word, field = ir.IntType(64), record.typeof(name)
    entry = builder.gep(
        builder.bitcast(value, ir.IntType(8).as_pointer()), [word(record.offset(name))]
    )
    words = builder.bitcast(entry, word.as_pointer())
    count = 1 + field.typeof("extent").shape[0]
    loads = [builder.load(builder.gep(words, [word(i)])) for i in range(count)]
    for load in loads:  # entries never change, which lets LLVM hoist them out of loops
        load.set_metadata("invariant.load", builder.module.add_metadata([]))
    element = context.get_data_type(field.typeof("kind").dtype)
    return builder.bitcast(builder.gep(entry, loads[:1]), element.as_pointer()), loads[1:]


def _get(context: Any, builder: Any, record: Any, value: Any, name: str) -> Any:
    if not is_entry(record.typeof(name)):
        return record_getattr(context, builder, record, value, name)
    kind = _attribute_type(None, record, name)
    data, shape = _locate(context, builder, record, value, name)
    if not shape:
        return context.unpack_value(builder, kind, data)
    strides = [ir.IntType(64)(context.get_abi_sizeof(context.get_data_type(kind.dtype)))]
    for extent in shape[:0:-1]:
        strides.insert(0, builder.mul(strides[0], extent))
    array = context.make_array(kind)(context, builder)
    populate_array(array, data, shape, strides, strides[-1], meminfo=None)
    return array._getvalue()


def _set(context: Any, builder: Any, signature: Any, values: Any, name: str) -> None:
    record, given = signature.args
    if not is_entry(record.typeof(name)):
        record_setattr(context, builder, signature, values, name)
        return
    kind = _attribute_type(None, record, name)
    data = _locate(context, builder, record, values[0], name)[0]
    context.pack_value(builder, kind, context.cast(builder, values[1], given, kind), data)


RecordAttribute.generic_resolve = _attribute_type
lower_getattr_generic(numba.types.Record)(_get)
lower_setattr_generic(numba.types.Record)(_set)
