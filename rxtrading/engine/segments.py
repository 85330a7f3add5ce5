"""Lanes for rows that come one symbol after another: each lane takes a segment of them.

If the symbols have equally many rows, a segment is one symbol's.

One long series is cut up, since most indicators forget. A window holds only its latest values, and
two averages that take the same prices soon have the same bits. So each lane starts afresh, a
little before its segment. If its state there is bit for bit the one that the lane before it ends
with, all its values are the true ones. If not, as for a running total, scalar code does it all.
"""

import math
import time
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rxtrading.core.symbols import Codes
from rxtrading.core.system.threads import thread_count
from rxtrading.engine import sharing
from rxtrading.engine.columnar import Column, as_column, empty_column
from rxtrading.engine.compiled_piece import CompiledPiece, Deoptimize
from rxtrading.engine.compiler import machine
from rxtrading.engine.compiler.calling import LoopCall
from rxtrading.engine.graph import Node
from rxtrading.engine.pieces import AS_IT_IS, PieceResult, RunOptions

FEWEST_ROWS = 250_000
ROWS_TO_AN_OVERLAP = 80


def fit_segments(slots: Codes) -> bool:
    """Return whether the rows are one long series, or enough series of one length."""
    if len(slots) < FEWEST_ROWS or (lanes := machine.lane_count()) == 1:
        return False
    if not slots.strides[0]:
        return True
    each, others = divmod(len(slots), count := int(slots[-1]) + 1)
    if others or 1 < count < lanes:
        return False
    return bool((slots.reshape(count, each) == np.arange(count, dtype=np.int32)[:, None]).all())


class SegmentedPiece(CompiledPiece):
    """A piece for a run that is one burst. It does all of that or nothing, and keeps no state."""

    def states_of(self, node: Node, slots: Sequence[int] | None = None) -> list[Any]:
        return []

    def run(
        self, slots: Codes, symbol_count: int, inputs: list[Column], options: RunOptions = AS_IT_IS
    ) -> PieceResult:
        piece, length = self.piece, len(slots)
        if not fit_segments(slots):  # an earlier piece's error has cut the rows short
            return PieceResult([[] for _ in piece.outputs], 0)
        outputs = [empty_column(type_, length, at) for at, type_ in enumerate(piece.output_types)]
        lanes, count = self.loop.lanes, int(slots[-1]) + 1
        try:
            if count > 1:  # the last group overlaps the one before, but has states of its own
                slots = (slots + (lanes - 1)) & -lanes
            arrays = self._prepare(-(-count // lanes) * lanes, inputs) + outputs
            self._call.set_columns(slots, arrays)
            if count > 1:
                done = length * self._by_symbol(count, length // count, lanes, (slots, arrays))
            else:
                done = length * self._cut_up(length, lanes)
        except Deoptimize as reason:
            self.deoptimized, done = reason, 0
        return PieceResult(list(map(as_column, piece.output_types, outputs)), done)

    def _by_symbol(self, count: int, each: int, lanes: int, columns: Any) -> bool:
        self._call.set_segment(each)
        firsts = each * np.append(np.arange(0, count - lanes, lanes), count - lanes)
        ranges = np.column_stack([firsts, firsts + each])
        trial, rest = np.split(ranges, [max(len(ranges) // sharing.TRIAL, 1)])

        def run(ranges: NDArray[np.int64], threads: int) -> LoopCall | None:
            shares = [share.ravel() for share in np.array_split(ranges, threads)]
            return self._call.in_threads(shares, 0, count * each, (self, columns))

        while True:
            began = time.thread_time()
            stuck = run(trial, 1) or run(
                rest, thread_count() if sharing.pays_to_share(began) else 1
            )
            if stuck is None or not self._make_room(stuck):
                return stuck is None
            for table in self._tables.values():
                table.reset()

    def _cut_up(self, length: int, lanes: int) -> bool:
        # Two windows can be alike only if they are a whole number of turns apart.
        tables = self._tables.values()
        turn = math.lcm(*(size for it in tables for size in it.turns))
        apart = (length - length // ROWS_TO_AN_OVERLAP) // lanes // turn * turn
        overlap = length - lanes * apart
        if not 0 < overlap < apart / 2:
            return False
        self._call.set_segment(apart)
        if not self._reaches(0, overlap):
            return False
        starts = [array[..., 1:] for table in tables for array in table.rotated_to_head()]
        if not self._reaches(overlap, overlap + apart):
            return False
        ends = (array[..., :-1] for table in tables for array in table.rotated_to_head())
        return all(map(np.array_equal, starts, ends))

    def _reaches(self, row: int, last: int) -> bool:
        while row < last:
            row, is_stuck = self._call.advance(row, last)
            if is_stuck and not self._make_room(self._call):
                return False
        return True
