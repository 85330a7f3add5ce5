"""A piece of a graph at work, with its steps' states for every symbol."""

import struct
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from operator import is_
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rxtrading.core.symbols import Codes
from rxtrading.engine.columnar import Column, as_list, blank, fitted, wrapped
from rxtrading.engine.compiler import machine
from rxtrading.engine.compiler.cells import Misfit, Table
from rxtrading.engine.compiler.loop import FUEL, HEADER
from rxtrading.engine.compiler.shapes import Unsupported, stores_in
from rxtrading.engine.compiler.steps import Step
from rxtrading.engine.graph import Node
from rxtrading.engine.interpreter import Fault, row_function
from rxtrading.engine.planning import Piece

States = Mapping[Node, list[Any]]
"""Each step's state for each symbol, as Python values."""

# A row that the loop leaves to Python costs as much as a few hundred that Python had anyway.
_ROWS_LEFT_FREELY, _ROWS_FOR_EACH_MORE = 64, 300
_FUEL, _CULPRIT, _FIRST = map(HEADER.index, ("fuel", "culprit", "first"))


class Outcome(NamedTuple):
    """The outputs for the first `done` rows. Too few with no fault call for a new plan."""

    columns: list[Column]
    done: int
    fault: Fault | None = None


class Unfit(Exception):
    """The loop cannot go on with this node: for good if there is a `refusal`."""

    def __init__(self, node: Node, refusal: str | None = None) -> None:
        self.node, self.refusal = node, Unsupported(refusal) if refusal else None


class Running:
    """A piece in Python."""

    def __init__(self, piece: Piece, states: States) -> None:
        self.piece, self.stateful = piece, [node for node in piece.nodes if node.fresh]
        self._row_function: Callable[..., tuple[Any, ...]] | None = None
        self._take(states)

    def _take(self, states: States) -> None:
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

    def run(self, slots: Codes, symbol_count: int, inputs: list[Column]) -> Outcome:
        for _ in range(symbol_count - len(self._rows)):
            self._rows.append([node.fresh() for node in self.stateful if node.fresh])
        results: list[tuple[Any, ...]] = []
        fault = None
        states = map(self._rows.__getitem__, slots.tolist())
        try:
            results.extend(map(self._row, states, *map(as_list, inputs)))
        except Fault as raised:
            fault = raised
        columns = zip(*results, strict=True) if results else [()] * len(self.piece.outputs)
        return Outcome(list(map(list, columns)), len(results), fault)


class Compiled(Running):
    """A piece as one compiled loop. Python does each row that the loop cannot vouch for."""

    unfit: Unfit | None = None
    """Why `run` stopped short."""

    def _take(self, states: States) -> None:
        self._tables: dict[Node, Table] = {}
        self._constants: list[_Constants] = []
        self._arguments: list[Callable[[], list[int]]] = []
        for node, step in zip(self.piece.nodes, self.piece.steps, strict=True):
            if step.outside or step.constants.type.slots or step.constants.items:
                self._constants.append(constants := _Constants(node, step))
                if step.constants.type.slots or step.constants.items:
                    self._arguments.append(constants.table.arguments)
            if node.fresh and step.state:
                table = self._tables[node] = _table_of(node, step, states[node])
                self._arguments.append(table.arguments)
                if node.restart is not None:
                    self._arguments.append(lambda table=table: [id(table.first.cells)])  # type: ignore[misc]
        self.changing = [each for each in self._constants if each.may_change]
        self._symbol_count = self._rows_done = 0
        self._left: Counter[Node] = Counter()
        self._head = len(HEADER) + len(self.piece.inputs) + len(self.piece.outputs)
        # `run` has its own arguments, so that however it ends, those of `aim` stay as they are.
        width = self._head + sum(len(tell()) for tell in self._arguments)
        self.told, self._told = self._both_told = np.zeros((2, width), np.int64)
        head = struct.Struct(f"{self._head - _FIRST}q")
        self._write_head = partial(head.pack_into, self._told.data, 8 * _FIRST)
        self._address = self._told.ctypes.data
        self._notes = np.empty(0, np.int64)
        self._scratch = np.empty(max(step.scratch for step in self.piece.steps), np.int64)
        self._rows_at_once = 1 + FUEL // sum(1 + step.work for step in self.piece.steps)
        self.kernel = machine.compiled(self.piece.text)
        self._tell()

    def states_of(self, node: Node, slots: Sequence[int] | None = None) -> list[Any]:
        table = self._tables[node]
        return table.read(range(table.length) if slots is None else slots)

    def run(self, slots: Codes, symbol_count: int, inputs: list[Column]) -> Outcome:
        assert slots.itemsize == 4
        piece, length, done, fault = self.piece, len(slots), 0, None
        outputs = [blank(whole, length) for whole in piece.output_types]
        try:
            arrays = self._prepare(symbol_count, inputs)
            self._rows_done += length
            columns = (id(slots), slots.strides[0] // 4, *map(id, arrays), *map(id, outputs))
            while done < length and fault is None:
                first, last = done, min(done + self._rows_at_once, length)
                self._write_head(first, last, *columns)
                done = self.kernel(self._address)
                # A row that had only the rest of the fuel gets another try.
                if done < last and (done == first or self._told[_FUEL] >= 0):
                    fault = self._in_python(int(slots[done]), done, inputs, outputs)
                    done += fault is None
        except Unfit as unfit:
            self.unfit = unfit
        return Outcome(list(map(wrapped, piece.output_types, outputs)), done, fault)

    def aim(self, slots: Codes, first: int, columns: list[NDArray[Any]]) -> None:
        """Put these rows in `told`, for one who calls the loop and holds on to the arrays."""
        rows = (first, len(slots), id(slots), slots.strides[0] // 4)
        self.told[_FIRST : self._head] = (*rows, *map(id, columns))

    def _prepare(self, symbol_count: int, inputs: list[Column]) -> list[NDArray[Any]]:
        node, changed, arrays = self.piece.nodes[0], False, []
        try:
            for at, column in enumerate(inputs):
                node = self.piece.inputs[at]
                arrays.append(fitted(column, self.piece.input_types[at]))
            for constants in self.changing:
                node = constants.node
                changed |= constants.refresh()
        except Misfit:
            raise Unfit(node) from None
        finally:
            if changed:
                self._tell()
        if symbol_count > self._symbol_count:
            for node, table in self._tables.items():
                try:
                    table.extend(symbol_count)
                except Misfit:
                    raise Unfit(node, _TOO_LARGE) from None
            self._symbol_count = symbol_count
            self._tell()
        return arrays

    def _tell(self) -> None:
        self._both_told[:, self._head :] = [each for tell in self._arguments for each in tell()]
        room = 256 + 8 * sum(table.room for table in self._tables.values())
        if room > len(self._notes):
            notes = np.empty(room, np.int64)
            self._both_told[:, :_FUEL] = id(notes), room, self._scratch.ctypes.data
            self._notes = notes

    def _in_python(
        self, slot: int, row: int, inputs: list[Column], outputs: list[NDArray[Any]]
    ) -> Fault | None:
        culprit = self.piece.nodes[self._told[_CULPRIT]]
        self._left[culprit] += 1
        if self._left[culprit] > _ROWS_LEFT_FREELY + self._rows_done // _ROWS_FOR_EACH_MORE:
            raise Unfit(culprit, "too many of its rows need Python")
        states = [table.read([slot])[0] for table in self._tables.values()]
        results: tuple[Any, ...] = ()
        fault = None
        try:
            results = self._row(states, *(as_list(column[row : row + 1])[0] for column in inputs))
        except Fault as raised:
            fault = raised
        try:
            for result, whole, output in zip(
                results, self.piece.output_types, outputs, strict=False
            ):
                output[row : row + 1] = fitted([result], whole)
            packed = list(map(Table.pack, self._tables.values(), states))
            for table, state in zip(self._tables.values(), packed, strict=True):
                table.make_room(state)
        except Misfit:
            raise Unfit(culprit, "it gave a value of a type that it had not before") from None
        finally:
            self._tell()
        for table, state in zip(self._tables.values(), packed, strict=True):
            table.write(slot, state)
        return fault


_TOO_LARGE = "its state for all symbols is too large for one table"


def _table_of(node: Node, step: Step, states: list[Any]) -> Table:
    assert node.fresh and step.state
    try:
        table = Table(step.state, node.fresh())
        table.extend(len(states))
        for slot, state in enumerate(map(table.pack, states)):
            table.make_room(state)
            table.write(slot, state)
    except Misfit:
        raise Unfit(node) from None
    return table


class _Constants:
    """A step's parameters, and what it reads from outside."""

    def __init__(self, node: Node, step: Step) -> None:
        self.node, self._parameters, self._readers = node, node.parameters, step.outside
        self.mutable = any(store.cls is not tuple for store in stores_in(step.constants.type))
        self.may_change = self.mutable or bool(step.outside)
        self._seen = [read() for read in self._readers]
        try:
            self.table = Table(step.constants, (*self._parameters, *self._seen))
            self.table.extend(1)
        except Misfit:
            raise Unfit(node, "it reads a number of more than 64 bits") from None

    def tests(self, name: Callable[[Any], str]) -> list[str]:
        """Expressions that all hold while there is nothing to `refresh`, unless it is `mutable`."""
        seen = name(self._seen)
        return [f"{name(read)}() is {seen}[{at}]" for at, read in enumerate(self._readers)]

    def refresh(self) -> bool:
        """Read them anew, and say whether they may have changed."""
        seen = [read() for read in self._readers]
        if not self.mutable and all(map(is_, seen, self._seen)):
            return False
        packed = self.table.pack((*self._parameters, *seen))
        self.table.make_room(packed)
        self.table.write(0, packed)
        self._seen[:] = seen
        return True
