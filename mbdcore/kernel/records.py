"""Typed records: one annotated class tells mypy a record's fields, and gives NumPy its dtype.

    class Pad(Struct):
        gap: float
        touching: bool
        normal: Annotated[Floats, 3]

A kernel is annotated with the class and is called with a NumPy record of `Pad.dtype`. Numba
ignores annotations, so they cost no speed.
"""

from collections.abc import Iterator
from typing import (
    Annotated,
    Any,
    ClassVar,
    Protocol,
    TypeVar,
    get_args,
    get_origin,
    get_type_hints,
    overload,
)

import numpy as np
from numpy.typing import NDArray

from mbdcore.errors import unknown

Item = TypeVar("Item")


class Array(Protocol[Item]):
    """A one-dimensional NumPy array of records. Indexed with a field's name, it gives a column."""

    @overload
    def __getitem__(self, index: int | np.integer[Any], /) -> Item: ...
    @overload
    def __getitem__(self, index: slice, /) -> "Array[Item]": ...
    @overload
    def __getitem__(self, index: str, /) -> NDArray[Any]: ...
    @overload
    def __setitem__(self, index: int | np.integer[Any], value: Item, /) -> None: ...
    @overload
    def __setitem__(self, index: str, value: object, /) -> None: ...
    def __len__(self) -> int: ...
    def __iter__(self) -> Iterator[Item]: ...


class Struct:
    """A record of `float`, `int` and `bool` fields, other records, and arrays of a fixed shape.

    An array is `Annotated[Floats, 3]`, `Annotated[Integers, (2, 3)]` or `Annotated[Array[Pad], 8]`.
    A subclass has its base's fields first.
    """

    dtype: ClassVar[np.dtype[np.void]]

    def __init_subclass__(cls) -> None:
        hints = get_type_hints(cls, include_extras=True)
        fields = [(n, _field_type(h)) for n, h in hints.items() if get_origin(h) is not ClassVar]
        cls.dtype = np.dtype(fields, align=True)


def element_type(array: Any) -> np.dtype[Any]:
    """The dtype of the elements of an annotation such as `Floats` or `Array[Pad]`."""
    element = get_args(array)[-1]
    # Up to NumPy 2.4, `NDArray[x]` expands to `ndarray[shape, dtype[x]]`.
    return _field_type(get_args(element)[0] if get_origin(element) is np.dtype else element)


def _field_type(hint: Any) -> np.dtype[Any]:
    if get_origin(hint) is Annotated:
        array, shape = get_args(hint)
        return np.dtype((element_type(array), shape))
    dtype: np.dtype[Any] = np.dtype(hint.dtype if issubclass(hint, Struct) else hint)
    return dtype


Kind = TypeVar("Kind", bound=Struct)


def zeros(kind: type[Kind], count: int) -> Array[Kind]:
    """An array of records, for a kernel. In plain Python its items take `item["field"]`."""
    array: Any = np.zeros(count, kind.dtype)
    return array  # type: ignore[no-any-return]


class Fields:
    """A record for plain Python to use as kernels do. NumPy's own lets `size` hide a field."""

    def __init__(self, values: np.void) -> None:
        vars(self)["_values"] = values

    def __getattr__(self, name: str) -> Any:
        if name not in (self._values.dtype.names or ()):
            raise unknown("field", name, self._values.dtype.names or ())
        value = self._values[name]
        return Fields(value) if isinstance(value, np.void) else value

    def __setattr__(self, name: str, value: object) -> None:
        self._values[name] = value
