"""One symbol's long series in lanes: it is cut into segments, and each lane takes one.

Most indicators forget. A window holds only its latest values, and two averages that take the same
prices soon have the same bits. So each lane starts afresh, a little before its segment. If its
state there is bit for bit the one that the lane before it ends with, all its values are the true
ones. If not, as for a running total, the scalar loop does the whole series.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from rxtrading.core.symbols import Codes
from rxtrading.engine.columnar import Column, as_column, empty_column
from rxtrading.engine.compiled_piece import CompiledPiece, Deoptimize
from rxtrading.engine.compiler import machine
from rxtrading.engine.compiler.stores import UNLIMITED
from rxtrading.engine.graph import Node
from rxtrading.engine.pieces import AS_IT_IS, PieceResult, RunOptions

FEWEST_ROWS = 250_000
ROWS_TO_AN_OVERLAP = 80


def is_one_long_series(slots: Codes) -> bool:
    is_long = len(slots) >= FEWEST_ROWS and not (slots.strides[0] and slots.any())
    return is_long and machine.lane_count() > 1


class SegmentedPiece(CompiledPiece):
    """A piece for a run that is one burst. It does all of that or nothing, and keeps no state."""

    def states_of(self, node: Node, slots: Sequence[int] | None = None) -> list[Any]:
        return []

    def run(
        self, slots: Codes, symbol_count: int, inputs: list[Column], options: RunOptions = AS_IT_IS
    ) -> PieceResult:
        piece, length = self.piece, len(slots)
        assert piece.loop is not None
        outputs = [empty_column(type_, length, at) for at, type_ in enumerate(piece.output_types)]
        try:
            arrays = self._prepare(piece.loop.lanes, inputs) + outputs
            self._call.set_columns(slots, arrays)
            done = length * self._is_done(length, piece.loop.lanes)
        except Deoptimize as reason:
            self.deoptimized, done = reason, 0
        return PieceResult(list(map(as_column, piece.output_types, outputs)), done)

    def _is_done(self, length: int, lanes: int) -> bool:
        # Two rings can be alike only if they are a whole number of turns apart.
        tables = self._tables.values()
        turn = math.lcm(*(size for it in tables for size in it.sizes if size != UNLIMITED))
        apart = (length - length // ROWS_TO_AN_OVERLAP) // lanes // turn * turn
        overlap = length - lanes * apart
        if not 0 < overlap < apart / 2:
            return False
        self._call.set_segment(apart)
        if not self._reaches(0, overlap):
            return False
        starts = [array[..., 1:].copy() for table in tables for array in table.arrays]
        if not self._reaches(overlap, overlap + apart):
            return False
        ends = (array[..., :-1] for table in tables for array in table.arrays)
        return all(map(np.array_equal, starts, ends))

    def _reaches(self, row: int, last: int) -> bool:
        while row < last:
            row, is_stuck = self._call.advance(row, last)
            if is_stuck and not self._make_room(self._call):
                return False
        return True
