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
