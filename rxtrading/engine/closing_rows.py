"""Rows that are added to a burst only to close longer bars.

A longer bar closes on its symbol's first row of a later window. That is too late where a bar is to
see the longer bar that it completes, and where all symbols' longer bars are to be compared. An
added row is a copy of its neighbour, and only the steps of longer bars run on it.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rxtrading.core.limits import MIN_TIME
from rxtrading.core.symbols import Codes
from rxtrading.engine.column_function import WINDOW, ColumnFunction
from rxtrading.engine.columnar import Cells, Column, Labels, as_array, taken
from rxtrading.engine.compiler.shapes import INT, Type
from rxtrading.engine.cross_section import alphabetical_places, window_numbers
from rxtrading.engine.graph import Node, in_order
from rxtrading.engine.labels import symbol_texts

Rows = NDArray[np.intp]

NOT_CLOSING = MIN_TIME - 2


class _Supplied(ColumnFunction):
    is_supplied = True

    def output_type(self, inputs: Sequence[Type]) -> Type:
        return INT


@dataclass(frozen=True)
class ClosesBefore(_Supplied):
    """On an added row, a time: a bar whose window ends before it closes. Else `NOT_CLOSING`.

    Its inputs are each row's window's end and, with `as_of_end`, the time that is left until then.
    """

    as_of_end: bool
    all_at_once: bool


IS_GIVEN = Node("is_given", _Supplied())
"""The node that is 1 on the burst's own rows, and 0 on those that were added."""


class _Block(NamedTuple):
    """Rows that close some symbols' bars together, as one window of their own."""

    place: int
    """The row of the burst before which they go."""
    node: Node
    time: int
    slots: Rows


class ClosingRows:
    """The adder of such rows, for the `ClosesBefore` nodes of one graph."""

    def __init__(self, sources: Sequence[Node]) -> None:
        self._nodes = nodes = list(filter(is_closing, sources))  # each after those it is nested in
        self._is_given = [node for node in sources if node.function is IS_GIVEN.function]
        self._outermost = {node: next(filter(is_closing, in_order(node))) for node in nodes}
        self._as_of_end = next((node for node in nodes if _function(node).as_of_end), None)
        self._latest: dict[Node, int] = {}  # the window of the row before this burst, if known
        self._alphabet = self._places = np.empty(0, np.intp)  # the slots by symbol, and the reverse
        self._length = -1
        self._filled: dict[Node, Column] = {}  # the columns for so many rows, with none added

    def add(
        self, columns: dict[Node, Column], slots: Codes, names: Sequence[Any]
    ) -> tuple[Codes, Rows | None]:
        """Add the rows to the sources' `columns`. `names` has each slot's symbol.

        Return all rows' slots and, if any was added, the row whose values each given row takes.
        """
        node = self._as_of_end
        if node is not None and not _function(node).all_at_once:
            return self._one_by_one(node, columns, slots)
        blocks = self._blocks(columns, slots, names) if len(slots) else []
        if not blocks:
            self._fill(columns, len(slots))
            return slots, None
        slots, given = self._insert(blocks, columns, slots, names)
        return slots, given if node is None else _after_closing(node, columns, slots, given)

    def forget_names(self) -> None:
        self._alphabet = self._places = np.empty(0, np.intp)

    def _insert(
        self, blocks: list[_Block], columns: dict[Node, Column], slots: Codes, names: Sequence[Any]
    ) -> tuple[Codes, Rows]:
        """Put the blocks into the `columns`. Return all rows' slots, and the given rows' places."""
        sizes = [len(block.slots) for block in blocks]
        before = np.repeat([block.place for block in blocks], sizes)
        added = before + np.arange(len(before))
        is_given = np.ones(len(slots) + len(added), np.int64)
        is_given[added] = 0
        given = np.flatnonzero(is_given)
        copied = np.maximum(is_given.cumsum() - 1, 0)
        slots = slots[copied]
        slots[added] = np.concatenate([block.slots for block in blocks])
        for source, column in columns.items():
            if source.function is None and source.name == "symbol":
                columns[source] = Labels(slots, names)
            elif source.function is None and source.name == WINDOW:
                keys = as_array(column)[copied]
                keys[added] = np.repeat(-1 - np.arange(len(blocks)), sizes)
                columns[source] = window_numbers(keys)
            elif any(each.name == "symbol" for each in source.inputs):
                columns[source] = _function(source).of_columns(*map(columns.get, source.inputs))
            else:
                columns[source] = taken(column, copied)
        columns.update(dict.fromkeys(self._is_given, Cells(INT, is_given)))
        for each, outermost in self._outermost.items():
            # A longer bar that closes is an ordinary row to the bars that are built from it.
            other = MIN_TIME if each is outermost else NOT_CLOSING
            times = np.full(len(slots), NOT_CLOSING)
            times[added] = np.repeat(
                [it.time if it.node is each else other for it in blocks], sizes
            )
            columns[each] = Cells(INT, times)
        return slots, given

    def _fill(self, columns: dict[Node, Column], length: int) -> None:
        """Supply the columns for a burst to which no row is added."""
        if length != self._length:  # a feed's bursts are often of one length
            self._length, ones = length, np.ones(length, np.int64)
            self._filled = dict.fromkeys(self._nodes, Cells(INT, ones * NOT_CLOSING))
            self._filled |= dict.fromkeys(self._is_given, Cells(INT, ones))
        columns.update(self._filled)

    def _one_by_one(
        self, node: Node, columns: dict[Node, Column], slots: Codes
    ) -> tuple[Codes, Rows | None]:
        """Add a row after each bar that completes a longer one."""
        rests = as_array(columns[node.arguments[1]])
        if rests.item() if len(rests) == 1 else rests.all():
            self._fill(columns, len(slots))
            return slots, None
        windows, (reaches,) = as_array(columns[node.arguments[0]]), (rests == 0).nonzero()
        counts = np.ones(len(slots), np.intp)
        counts[reaches] = 2
        copied, values = np.arange(len(slots)).repeat(counts), counts.cumsum() - 1
        columns.update({source: taken(column, copied) for source, column in columns.items()})
        times = np.full(len(copied), NOT_CLOSING)
        times[values[reaches]] = windows[reaches] + 1
        columns[node] = Cells(INT, times)
        return slots[copied], values

    def _blocks(
        self, columns: dict[Node, Column], slots: Codes, names: Sequence[Any]
    ) -> list[_Block]:
        """Return a block before each longer window, and one after the last if it is complete."""
        blocks, latest = [], {}
        for node, outermost in self._outermost.items():
            windows = as_array(columns[outermost.inputs[0]])
            latest[outermost] = int(windows[-1])
            places = [0, *(np.flatnonzero(windows[1:] != windows[:-1]) + 1).tolist()]
            times = windows[places].tolist()
            if node is self._as_of_end and 0 in as_array(columns[node.inputs[1]])[places[-1] :]:
                places, times = [*places, len(slots)], [*times, times[-1] + 1]
            for at in range(times[0] == self._latest.get(outermost), len(places)):
                # Only the symbols of the window before can have a bar that is forming.
                before = (
                    slots[places[at - 1] : places[at]] if at > 1 and node is outermost else None
                )
                blocks.append(_Block(places[at], node, times[at], self._in_order(before, names)))
        self._latest = latest
        return sorted(blocks, key=lambda block: block.place)

    def _in_order(self, slots: Codes | None, names: Sequence[Any]) -> Rows:
        """Return these slots, once each and by their symbols. Of many, or `None`, return all."""
        if len(self._alphabet) != len(names):
            self._places = alphabetical_places(symbol_texts(names))
            self._alphabet = np.argsort(self._places)
        if slots is None or len(slots) >= len(names):
            return self._alphabet
        return self._alphabet[np.unique(self._places[slots])]


def _after_closing(node: Node, columns: dict[Node, Column], slots: Codes, given: Rows) -> Rows:
    """Return the `given` rows, but for a bar that completes a longer one its next closing row."""
    keys = slots.astype(np.int64) * len(slots) + np.arange(len(slots))
    closing = np.sort(keys[as_array(columns[node]) > MIN_TIME])
    completes = as_array(columns[node.inputs[1]])[given] == 0
    given[completes] = closing[np.searchsorted(closing, keys[given[completes]])] % len(slots)
    return given


def given_rows(shown: Rows, slots: Codes, done: int) -> tuple[int, int]:
    """Return how many given rows have their values after `done` of all, and which one to blame.

    For a fault on an added row, that is the nearest of the same symbol.
    """
    if done == len(slots):
        return len(shown), len(shown)
    distances = np.abs(shown - done) + len(slots) * (slots[shown] != slots[done])
    return int(np.argmax(np.append(shown, done) >= done)), int(distances.argmin())


def needs_skipping(roots: Iterable[Node]) -> bool:
    """Return whether rows will be added on which the steps of the short bars must not run."""
    found = [_function(node) for root in roots for node in in_order(root) if is_closing(node)]
    return bool(found) and not any(each.as_of_end for each in found)


def is_closing(node: Node) -> bool:
    return isinstance(node.function, ClosesBefore)


def _function(node: Node) -> Any:
    return node.function
