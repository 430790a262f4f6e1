"""Where each declared field lies in the one record that kernels work on."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mbdcore.errors import MbdError, unknown
from mbdcore.kernel.directory import directory_type, opened, storable, write_entries
from mbdcore.model.variables import (
    EVERY_INPUT,
    Field,
    Input,
    Output,
    Scratch,
    Store,
    Table,
    Variable,
    Work,
)

_IDENTIFIER = re.compile(r"[A-Za-z][A-Za-z0-9_]*")

# The record's sections, in order. `initialize` starts from zeros in the calculated section, and
# a saved state is the first two sections.
GIVEN, CALCULATED, UNSAVED, TABLES = range(4)


_DIRECTORY = "_directory"
_Slots = dict[str, tuple[int, Any, tuple[int, ...]]]
"""The section, type and shape of each field."""


@dataclass(frozen=True)
class Layout:
    dtype: np.dtype[np.void]
    kernel_dtype: np.dtype[np.void]
    """The start of the record as kernels see it: all of it, or the time and a directory."""
    calculated_offset: int
    saved_size: int
    table_offset: int

    def offset(self, name: str, variable: Variable, suffix: str = "") -> int:
        """The byte offset of a variable's first element, or of its `_slope` or `_has_slope`."""
        field, index = variable.stored_in or (name, 0)
        size = 1 if suffix == "_has_slope" else variable.value.itemsize
        return self.field_offset(field + suffix) + index * size

    def field_offset(self, field: str) -> int:
        assert self.dtype.fields
        return self.dtype.fields[field][1]

    def kernel_view(self, record: NDArray[np.void]) -> Any:
        return opened(record, self.kernel_dtype)

    def empty_record(self) -> NDArray[np.void]:
        """An array of one record, with nothing in it but any directory."""
        record = np.zeros(1, self.dtype)
        if self.kernel_dtype is not self.dtype:
            write_entries(self.kernel_view(record), self.dtype)
        return record


def elements(record: NDArray[np.void], name: str, variable: Variable, suffix: str = "") -> Any:
    """A flat, writable view of a variable in a record array of length one."""
    field, index = variable.stored_in or (name, 0)
    values = record[field + suffix].reshape(-1)
    typed = values if suffix else values.view(variable.value.dtype)
    return typed[index : index + variable.value.size]


def lay_out(fields: Mapping[str, Field], by_directory: bool) -> Layout:
    slots = _slots(fields, by_directory)
    if not by_directory:
        dtype, ends = _pack(slots)
        return Layout(dtype, dtype, *ends[:TABLES])
    entries = directory_type({n: (e, len(s)) for n, (_, e, s) in slots.items() if n != "time"})
    kernel_dtype = np.dtype(
        [("time", float), *((n, entries[n]) for n in entries.names or ())], align=True
    )
    room = {_DIRECTORY: (GIVEN, np.uint8, (kernel_dtype.itemsize - 8,))}
    dtype, ends = _pack({"time": slots["time"], **room, **slots})
    return Layout(dtype, kernel_dtype, *ends[:TABLES])


def _slots(fields: Mapping[str, Field], by_directory: bool) -> _Slots:
    slots: _Slots = {"time": (GIVEN, np.float64, ())}
    shared: set[str] = set()

    def reserve(name: str, section: int, dtype: Any, shape: tuple[int, ...], share: bool) -> None:
        if not all(map(_IDENTIFIER.fullmatch, name.split(".") if by_directory else [name])):
            raise MbdError(f"A variable's name must be an ASCII identifier, not '{name}'.")
        if name in slots:
            if not (share and name in shared):
                raise MbdError(f"The name '{name}' is used twice, or is reserved.")
            shape = max(shape, slots[name][2])
        if share:
            shared.add(name)
        slots[name] = (section, dtype, shape)

    for name, field in fields.items():
        if isinstance(field, Table):
            values = np.asarray(field.values)
            section = GIVEN if isinstance(field, Store) else TABLES
            reserve(name, section, values.dtype, values.shape, False)
        elif isinstance(field, Work):
            shape = (field.shape,) if isinstance(field.shape, int) else field.shape
            section = UNSAVED if isinstance(field, Scratch) else CALCULATED
            reserve(name, section, field.dtype, shape, False)
        else:
            _check_variable(name, field, fields)
            share = field.stored_in is not None
            stored, index = field.stored_in or (name, 0)
            if isinstance(fields.get(stored), Store | Work):
                continue
            shape = (index + field.value.size,) if share else field.shape
            section = GIVEN if field.settable else CALCULATED
            reserve(stored, section, field.value.dtype, shape, share)
            if isinstance(field, Input) and field.continuous:
                reserve(f"{stored}_slope", GIVEN, np.float64, shape, share)
                reserve(f"{stored}_has_slope", GIVEN, np.int8, shape, share)
            elif isinstance(field, Output) and field.differentiable:
                reserve(f"{stored}_slope", UNSAVED, np.float64, shape, share)
    return slots


def _pack(slots: _Slots) -> tuple[np.dtype[np.void], list[int]]:
    """The record's type, and where each of its sections ends."""
    formats, offsets, ends, position = {}, [], [], 0
    for wanted in (GIVEN, CALCULATED, UNSAVED, TABLES):
        for name, (section, dtype, shape) in slots.items():
            if section == wanted:
                formats[name] = np.dtype((storable(dtype), shape)) if shape else np.dtype(dtype)
                if np.dtype(dtype).names:  # a record's arrays may then be aligned for vector loads
                    position += position % 16
                offsets.append(position)
                position += -(-formats[name].itemsize // 8) * 8
        ends.append(position)
    names: Any = {"names": list(formats), "formats": list(formats.values())}
    return np.dtype(names | {"offsets": offsets, "itemsize": position}, align=True), ends


def _check_variable(name: str, variable: Variable, fields: Mapping[str, Field]) -> None:
    if np.asarray(variable.start).dtype.kind not in "bif" or not variable.value.size:
        raise MbdError(
            f"The start value of {name} must be a number, a boolean or an array of them."
        )
    if variable.settable:
        for element in variable.value.ravel().tolist():
            variable.parse_element(f"The start value of {name}", element)
    if isinstance(variable, Output):
        for source in variable.feedthrough:
            if source not in EVERY_INPUT and not isinstance(fields.get(source), Input):
                inputs = [n for n, f in fields.items() if isinstance(f, Input)]
                raise unknown("input", source, inputs, f" in the feedthrough of {name}")
