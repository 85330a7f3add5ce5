"""A piece of a graph that runs as one compiled loop, with its states in tables."""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from operator import is_
from typing import Any

from numpy.typing import NDArray

from rxtrading.core.state.public_names import is_ours
from rxtrading.core.symbols import Codes
from rxtrading.engine import sharing
from rxtrading.engine.columnar import Column, as_column, as_list, as_loop_input, empty_column
from rxtrading.engine.compiler import machine
from rxtrading.engine.compiler.calling import LoopCall
from rxtrading.engine.compiler.cells import CellTable, PackError, Workspace
from rxtrading.engine.compiler.shapes import Unsupported, stores_in
from rxtrading.engine.compiler.steps import StepCode
from rxtrading.engine.graph import Node
from rxtrading.engine.interpreter import Fault
from rxtrading.engine.pieces import AS_IT_IS, PieceResult, PythonPiece, RunOptions, States
from rxtrading.engine.sharing import Shares

# A row that the loop leaves to Python costs as much as a few hundred rows of a Python piece.
_ROWS_LEFT_FREELY, _ROWS_FOR_EACH_MORE = 64, 300
_MOST_BYTES_KEPT = 2**16  # of the states of a piece that waits to be used again
_MOST_BYTES_A_ROW = 16  # of the states, which are copied before threads work on them


class Deoptimize(Exception):
    """The loop cannot go on with this node. With a `refusal`, the node must stay in Python."""

    def __init__(self, node: Node, refusal: str | None = None) -> None:
        self.node, self.refusal = node, Unsupported(refusal) if refusal else None


class CompiledPiece(PythonPiece):
    """A piece that runs as one compiled loop. Python does each row where a guard fails."""

    deoptimized: Deoptimize | None = None
    """The reason why `run` stopped early."""

    def _load_states(self, states: States) -> None:
        assert self.piece.loop is not None
        self.loop = loop = self.piece.loop
        steps = [member.step for member in loop.steps]
        self._tables: dict[Node, CellTable] = {}
        self._steps: dict[Node, StepCode] = {}  # of those with a table
        self._constants: list[_Constants] = []
        self._table_arguments: list[Callable[[], list[int]]] = []
        for node, step in zip(self.piece.nodes, steps, strict=True):
            if step.outside or step.has_constants:
                self._constants.append(constants := _Constants(node, step))
                if step.has_constants:
                    self._table_arguments.append(constants.table.arguments)
            if node.fresh and step.state:
                table = self._tables[node] = _table_of(node, step, states[node], loop.lanes)
                self._steps[node] = step
                self._table_arguments.append(table.arguments)
                if node.restart is not None:
                    self._table_arguments.append(lambda table=table: [id(table.first.cells)])  # type: ignore[misc]
        self.variable_constants = [each for each in self._constants if each.may_change]
        self._symbol_count = self._rows_done = 0
        self._rows_left: Counter[Node] = Counter()
        # `run` has its own arguments, so that however it ends, those of `bound` stay as they are.
        layout = (
            machine.compiled(loop.text),
            len(self.piece.inputs) + len(self.piece.outputs),
            sum(len(arguments()) for arguments in self._table_arguments),
            Workspace(max(step.scratch for step in steps)),
            sum(1 + step.work for step in steps),
        )
        self._call, self.bound = LoopCall(*layout), LoopCall(*layout)
        self._update_arguments()

    def states_of(self, node: Node, slots: Sequence[int] | None = None) -> list[Any]:
        table = self._tables[node]
        return table.read(range(table.length) if slots is None else slots)

    def keep(self, slots: NDArray[Any]) -> None:
        for table in self._tables.values():
            table.keep(slots[slots < table.length])
        self._symbol_count = 0

    def reset(self) -> bool:
        if self._rows_left:
            return False
        if self._table_bytes > _MOST_BYTES_KEPT:
            self._load_states({node: [] for node in self.stateful})
        for table in self._tables.values():
            table.reset()
        return True

    def starts_as_before(self) -> bool:
        """Return whether the users' `start`s, which may read anything, make what they first did."""
        try:
            return all(
                table.pack(node.fresh()).key == table.first.key
                for node, table in self._tables.items()
                if node.fresh and not is_ours(node.function)
            )
        except PackError:
            return False

    def run(
        self, slots: Codes, symbol_count: int, inputs: list[Column], options: RunOptions = AS_IT_IS
    ) -> PieceResult:
        assert slots.itemsize == 4
        piece, length, fault = self.piece, len(slots), None
        outputs = [empty_column(type_, length, at) for at, type_ in enumerate(piece.output_types)]
        self._done = 0
        try:
            self._call.set_columns(slots, arrays := self._prepare(symbol_count, inputs) + outputs)
            self._rows_done += length
            if options.shares:
                began = time.thread_time()
                fault = self._advance(sharing.trial_rows(length), slots, inputs, outputs)
                if fault is None and sharing.pays_to_share(began):
                    self._in_threads(options.shares(), length, (slots, arrays))
            fault = fault or self._advance(length, slots, inputs, outputs)
        except Deoptimize as reason:
            self.deoptimized = reason
        return PieceResult(list(map(as_column, piece.output_types, outputs)), self._done, fault)

    def _advance(
        self, last: int, slots: Codes, inputs: list[Column], outputs: list[NDArray[Any]]
    ) -> Fault | None:
        while self._done < last:
            self._done, is_stuck = self._call.advance(self._done, last)
            if is_stuck and not self._make_room(self._call):
                if fault := self._in_python(int(slots[self._done]), self._done, inputs, outputs):
                    return fault
                self._done += 1
                if self._done < len(slots):
                    self._refresh()  # an `except` may have changed a global
        return None

    def _in_threads(self, shares: Shares, length: int, columns: Any) -> None:
        """Try to do the other rows in threads. If one needs Python, leave all as it was."""
        while shares and not self._rows_left and self._table_bytes <= _MOST_BYTES_A_ROW * length:
            arrays = [each for table in self._tables.values() for each in table.arrays]
            before = [each.copy() for each in arrays]
            if not (stuck := self._call.in_threads(shares, self._done, length, (columns, arrays))):
                self._done = length
                return
            for array, saved in zip(arrays, before, strict=True):
                array[:] = saved
            if not self._make_room(stuck):
                return

    def bind_burst(
        self, slots: Codes, symbol_count: int, inputs: list[Column], outputs: list[NDArray[Any]]
    ) -> None:
        """Point `bound` at a burst, of which a caller then runs a few rows at a time."""
        self._bound = slots, [*self._prepare(symbol_count, inputs), *outputs]
        self._rows_done += len(slots)
        self.bound.set_columns(*self._bound)

    def _prepare(self, symbol_count: int, inputs: list[Column]) -> list[NDArray[Any]]:
        arrays = []
        for at, column in enumerate(inputs):
            try:
                arrays.append(as_loop_input(column, self.loop.inputs[at]))
            except PackError:
                raise Deoptimize(self.piece.inputs[at]) from None
        if self.variable_constants:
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
        tables = [each for arguments in self._table_arguments for each in arguments()]
        self._call.set_tables(tables)
        self.bound.set_tables(tables)
        self._table_bytes = sum(it.nbytes for table in self._tables.values() for it in table.arrays)

    def _make_room(self, stuck: LoopCall) -> bool:
        """Widen whatever the loop found too small, if anything. Return whether it was widened."""
        if not stuck.full_store:
            return False
        try:
            if stuck.full_store < 0:
                self._call.workspace.widen()
            else:
                self._tables[self.piece.nodes[stuck.failed_step]].widen(stuck.full_store - 1)
        except PackError:
            return False
        finally:
            self._update_arguments()
        return True

    def _in_python(
        self, slot: int, row: int, inputs: list[Column], outputs: list[NDArray[Any]]
    ) -> Fault | None:
        """Do one row in Python, and write its outputs and states back."""
        failed_step = self.piece.nodes[self._call.failed_step]
        self._rows_left[failed_step] += 1
        if (
            self._rows_left[failed_step]
            > _ROWS_LEFT_FREELY + self._rows_done // _ROWS_FOR_EACH_MORE
        ):
            raise Deoptimize(failed_step, "too many of its rows need Python")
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
            raise Deoptimize(
                failed_step, "it gave a value of a type that it had not before"
            ) from None
        finally:
            self._update_arguments()
        for table, state in zip(self._tables.values(), packed, strict=True):
            table.write(slot, state)
        return fault


def _table_of(node: Node, step: StepCode, states: list[Any], lanes: int) -> CellTable:
    assert node.fresh and step.state
    try:
        table = CellTable(step.state, node.fresh(), lanes)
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
