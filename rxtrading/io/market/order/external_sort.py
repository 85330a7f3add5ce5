"""Sorting more rows than fit in memory: sorted runs go to a temporary file, and are merged."""

import pickle
import tempfile
from collections.abc import Collection, Generator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rxtrading.core.errors import OutputError

Arrays = dict[str, NDArray[Any]]
Step = tuple[Arrays, int | None]
"""Some rows, and the least key of those to come."""
Packed = NDArray[np.int64]
"""A matrix in which each row has its key, and then the bits of its numbers."""

RUN_ROWS = 1 << 17
STEP_ROWS = 1 << 16
_PAGE_ROWS = 1 << 7  # of a run in the file, one key a page stays in memory
_SPOOLED_BYTES = 8 << 20


@dataclass
class _Run:
    """A sorted run of rows in the temporary file."""

    offset: int
    rows: int
    firsts: NDArray[np.int64]
    """Each page's least key."""
    others: list[int]
    """Where each page's other columns are, if there are any."""
    done: int = 0


class ExternalSort:
    """A stable sort of rows, given as columns, by the column `key`.

    The `numbers`, which are columns of floats or integers, are moved together, which is quicker.
    """

    def __init__(self, key: str, numbers: Collection[str]) -> None:
        self.rows = 0
        self._numbers = [key, *(name for name in numbers if name != key)]
        self._types: list[Any] = []
        # Both are used again and again: fresh memory would cost more than the sorting.
        self._packed, self._spare = (np.empty((0, len(self._numbers)), np.int64) for _ in range(2))
        self._others: list[Arrays] = []
        self._held = 0
        self._runs: list[_Run] = []
        self._file = tempfile.SpooledTemporaryFile(_SPOOLED_BYTES)  # noqa: SIM115

    def close(self) -> None:
        self._file.close()

    def add(self, arrays: Arrays) -> None:
        count = len(arrays[self._numbers[0]])
        if self._held and self._held + count > RUN_ROWS:
            self._spill()
        self._types = [arrays[name].dtype for name in self._numbers]
        room = self._reserve(count)
        for place, name in enumerate(self._numbers):
            array = arrays[name]
            room[:, place] = array.view(np.int64) if array.dtype.kind == "f" else array
        self._others.append({name: it for name, it in arrays.items() if name not in self._numbers})
        self._held += count
        self.rows += count

    def sorted(self) -> Generator[Step, None, None]:
        """Yield the sorted rows in steps. Rows with equal keys are in the same step."""
        if self._held:
            self._spill()
        if not self._runs:
            return
        firsts = np.sort(np.concatenate([run.firsts for run in self._runs]))
        step = max(1, STEP_ROWS // _PAGE_ROWS)
        for bound in (*dict.fromkeys(firsts[step::step].tolist()), None):
            for run in self._runs:
                self._load(run, bound)
            if self._held:
                packed, others = self._pop_sorted()
                yield self._unpacked(packed) | others, bound

    def _reserve(self, count: int) -> Packed:
        """Return the space for that many rows, after those that are held."""
        if (needed := self._held + count) > len(self._packed):
            held = self._packed[: self._held]
            shape = max(RUN_ROWS, needed + needed // 2), len(self._numbers)
            self._packed, self._spare = np.empty(shape, np.int64), np.empty(shape, np.int64)
            self._packed[: self._held] = held
        return self._packed[self._held : needed]

    def _pop_sorted(self) -> tuple[Packed, Arrays]:
        """Remove the rows that are held, and return them sorted."""
        held, parts = self._packed[: self._held], self._others
        self._held, self._others = 0, []
        order = np.argsort(held[:, 0], kind="stable")
        packed = held.take(order, 0, self._spare[: len(held)], mode="clip")  # which needs no copy
        return packed, {n: np.concatenate([it[n] for it in parts]).take(order) for n in parts[0]}

    def _unpacked(self, packed: Packed) -> Arrays:
        columns = np.empty(packed.shape[::-1], np.int64)
        for at in range(0, len(packed), 2048):  # a few at a time, which stay in the cache
            columns[:, at : at + 2048] = packed[at : at + 2048].T
        return {
            name: column.view(kind) if kind.kind == "f" else column.astype(kind, copy=False)
            for name, kind, column in zip(self._numbers, self._types, columns, strict=True)
        }

    def _spill(self) -> None:
        packed, others = self._pop_sorted()
        run = _Run(self._file.tell(), len(packed), packed[::_PAGE_ROWS, 0].copy(), [])
        self._runs.append(run)
        try:
            self._file.write(packed.data.cast("B"))
            for at in range(0, len(packed) if others else 0, _PAGE_ROWS):
                run.others.append(self._file.tell())
                pickle.dump({n: it[at : at + _PAGE_ROWS] for n, it in others.items()}, self._file)
            self._file.flush()
        except OSError as error:
            raise OutputError(
                f"cannot sort the rows in {tempfile.gettempdir()}: {error.strerror}. "
                "Name another folder in the variable TMPDIR"
            ) from None

    def _load(self, run: _Run, bound: int | None) -> None:
        """Hold the run's next rows, as far as they are before `bound`."""
        pages = len(run.firsts) if bound is None else int(run.firsts.searchsorted(bound))
        if (count := min(run.rows, pages * _PAGE_ROWS) - run.done) <= 0:
            return
        room = self._reserve(count)
        self._file.seek(run.offset + run.done * room[0].nbytes)
        self._file.readinto(room.data.cast("B"))
        count = count if bound is None else int(room[:, 0].searchsorted(bound))
        first, run.done = run.done, run.done + count
        self._held += count
        self._others += [] if run.others else [{}]
        for page, offset in enumerate(run.others[first // _PAGE_ROWS : pages], first // _PAGE_ROWS):
            self._file.seek(offset)
            rows = slice(max(0, first - page * _PAGE_ROWS), run.done - page * _PAGE_ROWS)
            stored = pickle.load(self._file)  # our own file, which has no name
            self._others.append({name: array[rows] for name, array in stored.items()})
