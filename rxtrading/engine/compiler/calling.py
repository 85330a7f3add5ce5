"""The arguments with which one thread calls a compiled loop."""

import copy
import ctypes
import struct
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rxtrading.core.symbols import Codes
from rxtrading.core.system.threads import in_threads
from rxtrading.engine.compiler import machine
from rxtrading.engine.compiler.cells import Workspace
from rxtrading.engine.compiler.driver import FUEL, HEADER

_FUEL, _FAILED_STEP, _FULL_STORE, _SEGMENT, _FIRST, _SLOTS = map(
    HEADER.index, ("fuel", "failed_step", "full_store", "segment", "first", "slots")
)
_ALL_ROWS = np.array([0, 2**62, 2**62, 2**62])
_write_rows = struct.Struct("2q").pack_into


class LoopCall:
    """One thread's arguments. Whoever sets its columns and tables must keep them alive."""

    def __init__(
        self, kernel: machine.Kernel, columns: int, tables: int, workspace: Workspace, work: int
    ) -> None:
        """`columns` and `tables` count arguments, and `work` a row's instructions."""
        self.kernel, self.workspace, self._ranges = kernel, workspace, _ALL_ROWS
        self._rows_at_once, self._tables_at = 1 + FUEL // work, len(HEADER) + columns
        self._write_columns = struct.Struct(f"{2 + columns}q").pack_into
        self._own(np.zeros(self._tables_at + tables, np.int64))

    def _own(self, arguments: NDArray[np.int64]) -> None:
        self.arguments, self._memory = arguments, arguments.data
        self.address: int = arguments.ctypes.data

    def _within(self, ranges: NDArray[np.int64]) -> "LoopCall":
        """Return a copy for another thread, which does only these `ranges` of the rows."""
        other = copy.copy(self)
        other._own(self.arguments.copy())
        other._ranges, other.workspace = (
            np.append(ranges, _ALL_ROWS[2:]),
            self.workspace.empty_like(),
        )
        other.set_tables(self.arguments[self._tables_at :])
        return other

    def set_tables(self, tables: Sequence[int] | NDArray[np.int64]) -> None:
        self.arguments[self._tables_at :] = tables
        self.arguments[:_FUEL] = *self.workspace.arguments(), id(self._ranges)

    def set_columns(self, slots: Codes, columns: Sequence[NDArray[Any]]) -> None:
        step = slots.strides[0] // 4
        self._write_columns(self._memory, 8 * _SLOTS, id(slots), step, *map(id, columns))

    def set_segment(self, rows: int) -> None:
        self.arguments[_SEGMENT] = rows

    @property
    def kernel_address(self) -> int:
        return ctypes.cast(self.kernel, ctypes.c_void_p).value or 0  # type: ignore[arg-type]

    @property
    def rows(self) -> NDArray[np.int64]:
        """The first row to do and the one after the last, for a caller in compiled code to set."""
        return self.arguments[_FIRST:_SLOTS]

    def advance(self, first: int, last: int) -> tuple[int, bool]:
        """Run for a moment. Return the row reached, and whether the loop is stuck there."""
        last = min(first + self._rows_at_once, last)
        _write_rows(self._memory, 8 * _FIRST, first, last)
        done = self.kernel(self.address)
        # A row that had only the rest of the fuel gets another try.
        return done, done < last and (done == first or bool(self.arguments[_FUEL] >= 0))

    def in_threads(
        self, shares: Sequence[NDArray[np.int64]], first: int, length: int, kept_alive: object
    ) -> "LoopCall | None":
        """Have a thread do each share of the rows. If one gets stuck, return its call."""
        stuck: list[LoopCall] = []

        def run(call: LoopCall, _: object = kept_alive) -> None:
            done = first
            try:
                while done < length and not stuck:
                    done, is_stuck = call.advance(done, length)
                    stuck.extend([call] * is_stuck)
            except BaseException:  # so that Ctrl-C ends the other threads too
                stuck.append(call)
                raise

        try:
            in_threads(run, map(self._within, shares), len(shares))
            return stuck[0] if stuck else None
        finally:
            stuck.append(self)

    @property
    def failed_step(self) -> int:
        """The place of the step at which the loop got stuck."""
        return int(self.arguments[_FAILED_STEP])

    @property
    def full_store(self) -> int:
        """The tag of the store that lacked room, which is negative for the workspace, or 0."""
        return int(self.arguments[_FULL_STORE])
