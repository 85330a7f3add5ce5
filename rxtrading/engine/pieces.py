"""The running pieces of a graph, in Python or compiled, with their states for every symbol."""

import ctypes
import struct
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from operator import is_
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rxtrading.core.symbols import Codes
from rxtrading.engine.column_function import ColumnFunction
from rxtrading.engine.columnar import (
    Cells,
    Column,
    as_column,
    as_list,
    as_loop_input,
    empty_column,
    taken_or_none,
)
from rxtrading.engine.compiler import machine
from rxtrading.engine.compiler.cells import CellTable, PackError, Workspace
from rxtrading.engine.compiler.loop import FUEL, HEADER
from rxtrading.engine.compiler.shapes import INT, Unsupported, optional, stores_in
from rxtrading.engine.compiler.steps import StepCode
from rxtrading.engine.graph import Node
from rxtrading.engine.interpreter import Fault, row_function
from rxtrading.engine.planning import PlannedPiece

States = Mapping[Node, list[Any]]
"""Each step's state for each symbol, as Python values."""

# A row that the loop leaves to Python costs as much as a few hundred rows of a Python piece.
_ROWS_LEFT_FREELY, _ROWS_FOR_EACH_MORE = 64, 300
_FUEL, _CULPRIT, _CRAMPED, _FIRST = map(HEADER.index, ("fuel", "culprit", "cramped", "first"))


class PieceResult(NamedTuple):
    """The outputs for the first `done` rows. Too few rows and no fault call for a new plan."""

    columns: list[Column]
    done: int
    fault: Fault | None = None


class Deoptimize(Exception):
    """The loop cannot go on with this node. With a `refusal`, the node must stay in Python."""

    def __init__(self, node: Node, refusal: str | None = None) -> None:
        self.node, self.refusal = node, Unsupported(refusal) if refusal else None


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

    def run(self, slots: Codes, symbol_count: int, inputs: list[Column]) -> PieceResult:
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
        return PieceResult(list(map(list, columns)), len(results), fault)


class ColumnPiece(PythonPiece):
    """A piece that is one column function."""

    def run(self, slots: Codes, symbol_count: int, inputs: list[Column]) -> PieceResult:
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


class CompiledPiece(PythonPiece):
    """A piece that runs as one compiled loop. Python does each row where a guard fails."""

    deoptimized: Deoptimize | None = None
    """The reason why `run` stopped early."""

    def _load_states(self, states: States) -> None:
        self._tables: dict[Node, CellTable] = {}
        self._steps: dict[Node, StepCode] = {}  # of those with a table
        self._constants: list[_Constants] = []
        self._table_arguments: list[Callable[[], list[int]]] = []
        for node, step in zip(self.piece.nodes, self.piece.steps, strict=True):
            if step.outside or step.has_constants:
                self._constants.append(constants := _Constants(node, step))
                if step.has_constants:
                    self._table_arguments.append(constants.table.arguments)
            if node.fresh and step.state:
                table = self._tables[node] = _table_of(node, step, states[node])
                self._steps[node] = step
                self._table_arguments.append(table.arguments)
                if node.restart is not None:
                    self._table_arguments.append(lambda table=table: [id(table.first.cells)])  # type: ignore[misc]
        self.variable_constants = [each for each in self._constants if each.may_change]
        self._symbol_count = self._rows_done = 0
        self._rows_left: Counter[Node] = Counter()
        self._head = len(HEADER) + len(self.piece.inputs) + len(self.piece.outputs)
        # `run` has its own arguments, so that however it ends, those of `bind` stay as they are.
        width = self._head + sum(len(arguments()) for arguments in self._table_arguments)
        self.bound_arguments, self._run_arguments = self._all_arguments = np.zeros(
            (2, width), np.int64
        )
        head = struct.Struct(f"{self._head - _FIRST}q")
        self._write_head = partial(head.pack_into, self._run_arguments.data, 8 * _FIRST)
        self._address = self._run_arguments.ctypes.data
        self._workspace = Workspace(max(step.scratch for step in self.piece.steps))
        self._rows_at_once = 1 + FUEL // sum(1 + step.work for step in self.piece.steps)
        self.kernel = machine.compiled(self.piece.text)
        self._update_arguments()

    def states_of(self, node: Node, slots: Sequence[int] | None = None) -> list[Any]:
        table = self._tables[node]
        return table.read(range(table.length) if slots is None else slots)

    def keep(self, slots: NDArray[Any]) -> None:
        for table in self._tables.values():
            table.keep(slots[slots < table.length])
        self._symbol_count = 0

    def run(self, slots: Codes, symbol_count: int, inputs: list[Column]) -> PieceResult:
        assert slots.itemsize == 4
        piece, length, done, fault = self.piece, len(slots), 0, None
        outputs = [empty_column(type_, length, at) for at, type_ in enumerate(piece.output_types)]
        try:
            arrays = self._prepare(symbol_count, inputs)
            self._rows_done += length
            columns = (id(slots), slots.strides[0] // 4, *map(id, arrays), *map(id, outputs))
            while done < length and fault is None:
                first, last = done, min(done + self._rows_at_once, length)
                self._write_head(first, last, *columns)
                done = self.kernel(self._address)
                # A row that had only the rest of the fuel gets another try.
                is_stuck = done < last and (done == first or self._run_arguments[_FUEL] >= 0)
                if is_stuck and not self._make_room():
                    fault = self._in_python(int(slots[done]), done, inputs, outputs)
                    done += fault is None
                    if done < length and fault is None:
                        self._refresh()  # an `except` may have changed a global
        except Deoptimize as reason:
            self.deoptimized = reason
        return PieceResult(list(map(as_column, piece.output_types, outputs)), done, fault)

    def bind(self, slots: Codes, columns: list[NDArray[Any]]) -> None:
        """Point `bound_arguments` at these rows, for a caller that keeps the arrays alive."""
        rows = (0, len(slots), id(slots), slots.strides[0] // 4)
        self.bound_arguments[_FIRST : self._head] = (*rows, *map(id, columns))

    def bind_burst(
        self, slots: Codes, symbol_count: int, inputs: list[Column], outputs: list[NDArray[Any]]
    ) -> None:
        """Point `bound_arguments` at a burst, of which a caller then runs a few rows at a time."""
        self._bound = slots, [*self._prepare(symbol_count, inputs), *outputs]
        self._rows_done += len(slots)
        self.bind(*self._bound)

    @property
    def bound_call(self) -> tuple[int, int, NDArray[np.int64]]:
        """The addresses of the loop and of `bound_arguments`, and their `first` and `last` rows."""
        address = ctypes.cast(self.kernel, ctypes.c_void_p).value  # type: ignore[arg-type]
        return address or 0, self.bound_arguments.ctypes.data, self.bound_arguments[_FIRST:][:2]

    def _prepare(self, symbol_count: int, inputs: list[Column]) -> list[NDArray[Any]]:
        arrays = []
        for at, column in enumerate(inputs):
            try:
                arrays.append(as_loop_input(column, self.piece.input_types[at]))
            except PackError:
                raise Deoptimize(self.piece.inputs[at]) from None
        self._refresh()
        if symbol_count > self._symbol_count:
            for node, table in self._tables.items():
                try:
                    table.extend(symbol_count)
                except PackError:
                    refusal = "its state for all symbols is too large for one table"
                    raise Deoptimize(node, refusal) from None
            self._symbol_count = symbol_count
            self._update_arguments()
        return arrays

    def _refresh(self) -> None:
        """Read again whatever the steps read from outside."""
        changed = False
        try:
            for constants in self.variable_constants:
                changed |= constants.refresh()
        except PackError:
            raise Deoptimize(constants.node) from None
        finally:
            if changed:
                self._update_arguments()

    def _update_arguments(self) -> None:
        """Write the tables' present addresses and sizes into the loop's arguments."""
        self._all_arguments[:, self._head :] = [
            each for arguments in self._table_arguments for each in arguments()
        ]
        self._all_arguments[:, :_FUEL] = self._workspace.arguments()

    def _make_room(self) -> bool:
        """Widen whatever the loop found too small, if anything. Return whether it was widened."""
        if not (cramped := int(self._run_arguments[_CRAMPED])):
            return False
        try:
            if cramped < 0:
                self._workspace.widen()
            else:
                self._tables[self.piece.nodes[self._run_arguments[_CULPRIT]]].widen(cramped - 1)
        except PackError:
            return False
        finally:
            self._update_arguments()
        return True

    def _in_python(
        self, slot: int, row: int, inputs: list[Column], outputs: list[NDArray[Any]]
    ) -> Fault | None:
        """Do one row in Python, and write its outputs and states back."""
        culprit = self.piece.nodes[self._run_arguments[_CULPRIT]]
        self._rows_left[culprit] += 1
        if self._rows_left[culprit] > _ROWS_LEFT_FREELY + self._rows_done // _ROWS_FOR_EACH_MORE:
            raise Deoptimize(culprit, "too many of its rows need Python")
        states = [table.read([slot])[0] for table in self._tables.values()]
        results: tuple[Any, ...] = ()
        fault = None
        try:
            results = self._row(states, *(as_list(column[row : row + 1])[0] for column in inputs))
        except Fault as raised:
            fault = raised
        try:
            for result, type_, output in zip(
                results, self.piece.output_types, outputs, strict=False
            ):
                output[row : row + 1] = as_loop_input([result], type_)
            packed = list(map(CellTable.pack, self._tables.values(), states))
            for table, state in zip(self._tables.values(), packed, strict=True):
                table.make_room(state)
            for (node, step), state in zip(self._steps.items(), states, strict=True):
                _check(node, step, state)
        except PackError:
            raise Deoptimize(culprit, "it gave a value of a type that it had not before") from None
        finally:
            self._update_arguments()
        for table, state in zip(self._tables.values(), packed, strict=True):
            table.write(slot, state)
        return fault


def _table_of(node: Node, step: StepCode, states: list[Any]) -> CellTable:
    assert node.fresh and step.state
    try:
        table = CellTable(step.state, node.fresh())
        table.extend(len(states))
        for slot, state in enumerate(map(table.pack, states)):
            table.make_room(state)
            table.write(slot, state)
    except PackError:
        raise Deoptimize(node) from None
    _check(node, step, states)
    return table


def _check(node: Node, step: StepCode, state: Any) -> None:
    try:
        step.check(state)
    except Unsupported as refusal:
        raise Deoptimize(node, str(refusal)) from None


class _Constants:
    """A step's parameters, and the globals and closure variables that it reads."""

    def __init__(self, node: Node, step: StepCode) -> None:
        self.node, self._parameters, self._readers = node, node.parameters, step.outside
        self.mutable = any(store.cls is not tuple for store in stores_in(step.constants.type))
        self.may_change = self.mutable or bool(step.outside)
        self._seen = [read() for read in self._readers]
        try:
            self.table = CellTable(step.constants, (*self._parameters, *self._seen))
            self.table.extend(1)
        except PackError:
            raise Deoptimize(node, "it reads a number of more than 64 bits") from None

    def tests(self, name: Callable[[Any], str]) -> list[str]:
        """Return expressions that hold while there is nothing to `refresh`, unless `mutable`."""
        seen = name(self._seen)
        return [f"{name(read)}() is {seen}[{at}]" for at, read in enumerate(self._readers)]

    def refresh(self) -> bool:
        """Read the values again, and return whether they may have changed."""
        seen = [read() for read in self._readers]
        if not self.mutable and all(map(is_, seen, self._seen)):
            return False
        packed = self.table.pack((*self._parameters, *seen))
        self.table.make_room(packed)
        self.table.write(0, packed)
        self._seen[:] = seen
        return True
