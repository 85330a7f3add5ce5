"""The running pieces of a graph, in Python or NumPy, with their states for every symbol."""

import time
from collections.abc import Callable, Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rxtrading.core.symbols import Codes
from rxtrading.engine.column_function import ColumnFunction
from rxtrading.engine.columnar import (
    Cells,
    Column,
    as_list,
    taken_or_none,
)
from rxtrading.engine.compiler.shapes import INT, optional
from rxtrading.engine.graph import Node
from rxtrading.engine.interpreter import Fault, row_function
from rxtrading.engine.planning import PlannedPiece
from rxtrading.engine.sharing import Shares

States = Mapping[Node, list[Any]]
"""Each step's state for each symbol, as Python values."""

_ROWS_BETWEEN_CHECKS = 128


GivesWay = Callable[[float, float], bool]
"""It is told the seconds just taken and those ahead, and says if compiled code is to go on."""


class RunOptions(NamedTuple):
    shares: Callable[[], Shares] | None = None
    """It says how threads would share the rows of a compiled piece, if there are enough."""
    gives_way: GivesWay | None = None
    """For a piece in Python that is yet to be compiled."""


AS_IT_IS = RunOptions()


class PieceResult(NamedTuple):
    """The outputs for the first `done` rows. Too few rows and no fault call for a new plan."""

    columns: list[Column]
    done: int
    fault: Fault | None = None


class PythonPiece:
    """A piece that runs in Python."""

    def __init__(self, piece: PlannedPiece, states: States) -> None:
        self.piece, self.stateful = piece, [node for node in piece.nodes if node.fresh]
        self._row_function: Callable[..., tuple[Any, ...]] | None = None
        self._load_states(states)

    def _load_states(self, states: States) -> None:
        self._rows = list(map(list, zip(*(states[node] for node in self.stateful), strict=True)))

    @property
    def _row(self) -> Callable[..., tuple[Any, ...]]:
        if self._row_function is None:  # on 3.11, a fork could keep a `cached_property` locked
            piece = self.piece
            self._row_function = row_function(piece.inputs, piece.nodes, piece.outputs)
        return self._row_function

    def states_of(self, node: Node, slots: Sequence[int] | None = None) -> list[Any]:
        at = self.stateful.index(node)
        return [
            row[at] for row in (self._rows if slots is None else map(self._rows.__getitem__, slots))
        ]

    def states(self) -> States:
        return {node: self.states_of(node) for node in self.stateful}

    def keep(self, slots: NDArray[Any]) -> None:
        self._rows = [self._rows[slot] for slot in slots[slots < len(self._rows)].tolist()]

    def reset(self) -> bool:
        """Make every symbol's state fresh again, and return whether the piece is worth keeping."""
        self._rows = []
        return True

    def run(
        self, slots: Codes, symbol_count: int, inputs: list[Column], options: RunOptions = AS_IT_IS
    ) -> PieceResult:
        for _ in range(symbol_count - len(self._rows)):
            self._rows.append([node.fresh() for node in self.stateful if node.fresh])
        results: list[tuple[Any, ...]] = []
        fault, each = None, 0.0
        states = map(self._rows.__getitem__, slots.tolist())
        rows = map(self._row, states, *map(as_list, inputs))
        try:
            while options.gives_way and len(results) < len(slots):
                began, before = time.thread_time(), len(results)
                results.extend(islice(rows, _ROWS_BETWEEN_CHECKS))
                taken, left = time.thread_time() - began, len(slots) - len(results)
                # Of two measures, one at most has a pause of the whole process in it.
                earlier, each = each, taken / (len(results) - before)
                if options.gives_way(taken, min(earlier, each) * left):
                    break
            else:
                results.extend(rows)
        except Fault as raised:
            fault = raised
        columns = zip(*results, strict=True) if results else [()] * len(self.piece.outputs)
        return PieceResult(list(map(list, columns)), len(results), fault)


class ColumnPiece(PythonPiece):
    """A piece that is one column function."""

    def run(
        self, slots: Codes, symbol_count: int, inputs: list[Column], options: RunOptions = AS_IT_IS
    ) -> PieceResult:
        (node,) = self.piece.nodes
        assert isinstance(node.function, ColumnFunction)
        columns = dict(zip(self.piece.inputs, inputs, strict=True))
        arguments = [columns[each][: len(slots)] for each in node.inputs]  # a fault may cut short
        times = [it.array for it in arguments if isinstance(it, Cells) and it.type == optional(INT)]
        if not node.function.reads_times or len(times) < len(arguments):
            return PieceResult([node.function.of_columns(*arguments)], len(slots))
        # The times of longer bars are `None` on most rows.
        present = np.flatnonzero(sum(each[:, 0] for each in times) == 0)
        found = node.function.of_columns(*(Cells(INT, each[present, 1]) for each in times))
        places = np.full(len(slots), -1)
        places[present] = np.arange(len(present))
        return PieceResult([taken_or_none(found, places)], len(slots))
