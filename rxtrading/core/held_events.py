"""Events that an operator holds back, which stay columns if they came as columns."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rxtrading.core.column_buffer import ColumnBuffer
from rxtrading.core.columns import Burst, Columns, TickBatch
from rxtrading.core.symbols import Symbols


class HeldEvents:
    """Events numbered from 0 in the order of their arrival.

    The newest are in a buffer of columns, for as long as they are all of one kind.
    """

    def __init__(self) -> None:
        self._objects: list[Any] = []
        self._kind: tuple[Any, ...] = ()
        self._begin_columns()

    def __len__(self) -> int:
        return len(self._objects) + len(self._buffer)

    def add(self, burst: Burst) -> None:
        kind: tuple[Any, ...] = ()
        if isinstance(burst, Columns):
            kind = type(burst), burst.record, *burst.arrays
        if kind != self._kind:
            self.forget_symbols()
            self._kind = kind
        if isinstance(burst, Columns):
            self._buffer.add(self._symbols.translate(burst.symbols, burst.codes), burst.arrays)
        else:
            self._objects += burst

    def take(self, numbers: NDArray[np.int64]) -> Burst:
        objects = self._objects
        if not len(self._buffer):
            return list(map(objects.__getitem__, numbers.tolist()))
        rows = numbers - len(objects)
        if not objects or rows.min(initial=0) >= 0:
            return self._columns(rows)
        newer = iter(self._columns(rows[rows >= 0]))
        return [objects[at] if at < len(objects) else next(newer) for at in numbers.tolist()]

    def keep(self, numbers: NDArray[np.int64]) -> None:
        """Keep these events alone, numbered anew. They must be in order."""
        count = len(self._objects)
        self._objects = list(map(self._objects.__getitem__, numbers[numbers < count].tolist()))
        self._buffer.keep(numbers[numbers >= count] - count)

    def forget_symbols(self) -> None:
        """Make objects of the events, so that no table keeps the symbols of those that left."""
        if len(self._buffer):
            self._objects += self._columns(np.arange(len(self._buffer)))
        self._begin_columns()

    def _begin_columns(self) -> None:
        self._symbols = Symbols()
        self._buffer = ColumnBuffer(self._symbols)

    def _columns(self, rows: NDArray[np.int64]) -> Columns:
        taken = self._buffer.take(rows)
        if self._kind[0] is TickBatch:
            return TickBatch(taken.symbols, taken.codes, *taken.arrays.values())
        taken.record = self._kind[1]
        return taken
