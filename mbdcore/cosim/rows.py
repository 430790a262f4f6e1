"""The result rows and the clock of a run, in memory that another process may share."""

from collections.abc import Callable
from typing import Any

import numpy as np

from mbdcore.cosim.loop.tables import Clock, fields
from mbdcore.kernel.jit import Floats
from mbdcore.kernel.records import Array

_RING_BYTES = 8 * 2**20


class RowBuffer:
    """Views of a buffer of `size(width)` bytes, or of memory of its own."""

    @staticmethod
    def size(width: int, rows: int | None = None) -> int:
        return Clock.dtype.itemsize + 8 * width * (rows or max(_RING_BYTES // (8 * width), 16))

    def __init__(self, buffer: Any, width: int) -> None:
        self._copies = buffer is None
        memory = np.zeros(self.size(width), np.uint8) if buffer is None else buffer
        state: Any = np.frombuffer(memory, Clock.dtype, 1)
        self.state: Array[Clock] = state
        count = (len(memory) - Clock.dtype.itemsize) // (8 * width)
        ring = np.frombuffer(memory, np.float64, width * count, Clock.dtype.itemsize)
        self.rows = ring.reshape(count, width)

    @property
    def is_full(self) -> bool:
        clock = fields(self.state[0])
        return bool(clock.rows_written - clock.rows_read >= len(self.rows))

    def reset(self) -> None:
        """All but `halt`, which may be set at any time."""
        for name in Clock.dtype.names or ():
            if name != "halt":
                self.state[name] = 0

    def drain(self, take_rows: Callable[[Floats], None]) -> None:
        """Hand over the rows not yet read: copies from its own memory, and otherwise views."""
        clock = fields(self.state[0])
        written = int(clock.rows_written)
        while (read := int(clock.rows_read)) < written:
            chunk = self.rows[read % len(self.rows) :][: written - read]
            try:
                take_rows(chunk.copy() if self._copies else chunk)
            finally:
                clock.rows_read += len(chunk)
