"""Record types for the state of kernels."""

from typing import Any

import numpy as np


def record(reals: str = "", **others: Any) -> np.dtype[np.void]:
    """A record of the named real scalars and other fields, each a shape, a type or both."""
    fields: list[Any] = [(name, np.float64) for name in reals.split()]
    for name, kind in others.items():
        if isinstance(kind, int) or (isinstance(kind, tuple) and isinstance(kind[0], int)):
            fields.append((name, np.float64, kind))
        else:
            fields.append((name, *kind) if isinstance(kind, tuple) else (name, kind))
    return np.dtype(fields, align=True)


def integers(names: str) -> dict[str, str]:
    """Integer fields, for `record`."""
    return dict.fromkeys(names.split(), "i8")


class Fields:
    """A record for plain Python to use as kernels do. NumPy's own lets `size` hide a field."""

    def __init__(self, values: np.void) -> None:
        vars(self)["_values"] = values

    def __getattr__(self, name: str) -> Any:
        value = self._values[name]
        return Fields(value) if isinstance(value, np.void) else value

    def __setattr__(self, name: str, value: object) -> None:
        self._values[name] = value
