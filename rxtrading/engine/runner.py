"""The runner of a graph over bursts, with state for each symbol."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rxtrading.core.columns import Burst
from rxtrading.core.schema import Schema
from rxtrading.core.streams.scope import log
from rxtrading.core.symbols import Codes
from rxtrading.engine.closing_rows import ClosingRows, given_rows, is_closing
from rxtrading.engine.column_function import WINDOW, ColumnFunction
from rxtrading.engine.columnar import Column, as_array, as_list, read_column, taken, type_of_column
from rxtrading.engine.compiler import machine
from rxtrading.engine.compiler.shapes import CONFLICT, FLOATS, Unsupported, join
from rxtrading.engine.graph import Node
from rxtrading.engine.interpreter import Fault
from rxtrading.engine.merging import Graph, takes_columns
from rxtrading.engine.pieces import ColumnPiece, CompiledPiece, Deoptimize, PythonPiece, States
from rxtrading.engine.planning import PlannedPiece, Planner, python_plan

_MOST_CHANGES = 16  # of the types that one step reads from outside
_SLOW_ROWS = 100_000
_COST_OF_ONE_BY_ONE = 20  # a row that Python does by itself, in rows of a long burst


class GraphRunner:
    """A graph that runs in Python until compiling pays, which is at once for cached code."""

    def __init__(self, graph: Graph, schema: Schema | None = None) -> None:
        self.graph = graph
        self.planner = Planner(self.graph, schema)
        self.pieces: list[PythonPiece] = []
        self._waiting = True
        """Whether it has yet to be compiled."""
        self._rows = 0
        self._changes: Counter[Node] = Counter()
        self._fields = [node for node in graph.sources if node.function is None]
        self._derived = [
            (node, node.function.of_columns)
            for node in graph.sources
            if isinstance(node.function, ColumnFunction) and not node.function.is_supplied
        ]
        has_closings = any(map(is_closing, graph.sources))
        self._closing_rows = ClosingRows(graph.sources) if has_closings else None
        self.restore([[] for _ in self.graph.stateful])

    def compile(self, planned: list[PlannedPiece] | None = None) -> None:
        """Compile every step that can be, now."""
        if self._waiting:
            self.pieces = self._start(
                self.graph.schedule, self.graph.roots, self._states(), planned
            )
            self._waiting = False

    def run(
        self,
        burst: Burst,
        slots: Codes,
        symbol_count: int,
        windows: Column | None = None,
        names: Sequence[Any] = (),
    ) -> tuple[list[Column], Fault | None]:
        """Return each output's column, up to any fault. `slots` numbers the events' symbols.

        A graph that looks across symbols needs the number of each event's window, and the
        `names` of all slots' symbols.
        """
        fields = {name: read_column(burst, name) for name in self.graph.fields if name != WINDOW}
        if windows is not None:
            fields[WINDOW] = windows
        return self.run_columns(fields, slots, symbol_count, names)

    def run_columns(
        self,
        fields: Mapping[str, Column],
        slots: Codes,
        symbol_count: int,
        names: Sequence[Any] = (),
    ) -> tuple[list[Column], Fault | None]:
        columns = {node: fields[node.name] for node in self._fields}
        for node, of_columns in self._derived:
            columns[node] = of_columns(*map(columns.__getitem__, node.arguments))
        shown = None
        if self._closing_rows:
            slots, shown = self._closing_rows.add(columns, slots, names)
        if self._waiting:
            self._compile_if_due(columns, len(slots))
        self._rows += len(slots)
        if self._rows - len(slots) < _SLOW_ROWS <= self._rows:
            self._warn_of_text(columns)
        done, fault = self._run(self.pieces, columns, slots, symbol_count, self.graph.roots)
        outputs = [columns[root] for root in self.graph.roots]
        row = done
        if shown is not None:
            done, row = given_rows(shown, slots, done)
            outputs = [taken(column, shown[:done]) for column in outputs]
        if fault is None:
            return outputs, None
        fault.row = row
        if self.graph.across_symbols:  # the rows before it lack the rest of their window
            windows = as_array(fields[WINDOW])
            done = int(np.searchsorted(windows, windows[min(done, len(windows) - 1)]))
        return [column[:done] for column in outputs], fault

    def bind(
        self,
        fields: Mapping[str, Column],
        outputs: Mapping[Node, NDArray[np.float64]],
        slots: Codes,
        symbol_count: int,
    ) -> CompiledPiece | None:
        """Return the whole graph as one loop over these arrays, or `None` if it is not one.

        This is for compiled code that fills in fields of floats as it goes, and calls the loop on
        a few rows at a time. `run_columns` does any row at which the loop stops.
        """
        if self._derived or self._closing_rows or any(map(takes_columns, self.graph.steps)):
            return None
        columns = {node: fields[node.name] for node in self._fields}
        if self._waiting:
            self._compile_if_due(columns, len(slots) * _COST_OF_ONE_BY_ONE)
        only, *others = self.pieces
        if others or not isinstance(only, CompiledPiece) or {*only.piece.output_types} != {FLOATS}:
            return None
        inputs = [columns[node] for node in only.piece.inputs]
        try:
            only.bind_burst(slots, symbol_count, inputs, [outputs[it] for it in only.piece.outputs])
        except Deoptimize:  # `run_columns` will meet the same, and plan anew
            return None
        return only

    def states_of(self, node: Node, slots: Sequence[int] | None = None) -> list[Any]:
        """Return the state of one of the graph's steps, for all its symbols or for some."""
        return next(each for each in self.pieces if node in each.stateful).states_of(node, slots)

    def keep(self, slots: NDArray[Any]) -> None:
        """Keep the states of these slots alone, numbered anew from 0. They must be in order."""
        for piece in self.pieces:
            piece.keep(slots)
        if self._closing_rows:
            self._closing_rows.forget_names()

    def save(self) -> list[list[Any]]:
        """Return each step's state for each symbol. The values are the same, compiled or not."""
        return list(map(self._states().__getitem__, self.graph.stateful))

    def _states(self) -> States:
        return {node: states for each in self.pieces for node, states in each.states().items()}

    def restore(self, saved: list[list[Any]]) -> None:
        self.graph.check(saved)
        states = dict(zip(self.graph.stateful, saved, strict=True))
        planned = python_plan(self.graph.schedule, self.graph.roots)
        self.pieces = [_started(piece, states) for piece in planned]
        self._waiting = True
        self._loops: tuple[str, ...] | None = None

    def _compile_if_due(self, columns: dict[Node, Column], rows: int) -> None:
        planned = None
        if self._loops is None:
            for node, each in columns.items():
                # A column of None alone, as in a warm-up, tells less than the schema did.
                if not isinstance(each, list) or any(value is not None for value in each):
                    self.planner.types[node] = type_of_column(each)
            planned = self.planner.plan(self.graph.schedule, self.graph.roots)
            self._loops = tuple(piece.text for piece in planned if piece.text)
        is_cached = planned is not None and all(map(machine.cached, self._loops))
        if is_cached or machine.admits(self._loops, rows):
            self.compile(planned)

    def _warn_of_text(self, columns: dict[Node, Column]) -> None:
        """Name a step that is in Python for what a field holds, which `explain` cannot foresee."""
        for node in self.planner.refused:
            for field in (each for each in node.inputs if each.function is None):
                if any(type(value) is str for value in as_list(columns[field][:100])):
                    log.warning(
                        "%s reads the text of %r row by row in Python, which is slow. Comparing "
                        "that field with a text, isin and by= take whole columns",
                        node.title,
                        field.name,
                    )
                    return

    def _run(
        self,
        pieces: list[PythonPiece],
        columns: dict[Node, Column],
        slots: Codes,
        symbol_count: int,
        wanted: list[Node],
    ) -> tuple[int, Fault | None]:
        """Add the `wanted` to `columns`. A piece that gives up is replaced within `pieces`."""
        fault, at = None, 0
        readers = Counter(n for each in pieces for n in each.piece.inputs) if pieces[1:] else None
        if readers:
            readers.update(wanted)
        for running in list(pieces):
            piece = running.piece
            inputs = [columns[node] for node in piece.inputs]
            outputs, done, raised = running.run(slots, symbol_count, inputs)
            if done < len(slots) and raised is None:
                assert isinstance(running, CompiledPiece) and running.deoptimized
                rest = {node: columns[node][done : len(slots)] for node in piece.inputs}
                self._record_failure(running.deoptimized, rest)
                others = self._start(piece.nodes, piece.outputs, running.states())
                more, raised = self._run(others, rest, slots[done:], symbol_count, piece.outputs)
                outputs = [
                    as_list(first[:done]) + as_list(rest[node]) if done else rest[node]
                    for node, first in zip(piece.outputs, outputs, strict=True)
                ]
                pieces[at : at + 1] = others
                at, done = at + len(others) - 1, done + more
            at += 1
            columns.update(zip(piece.outputs, outputs, strict=True))
            if raised:
                fault, slots = raised, slots[:done]
            for node in piece.inputs if readers else ():
                readers[node] -= 1  # type: ignore[index]
                if not readers[node]:  # type: ignore[index]
                    del columns[node]
        return len(slots), fault

    def _record_failure(self, reason: Deoptimize, inputs: dict[Node, Column]) -> None:
        """Tell the planner why a loop gave up, so that the next plan differs."""
        node, types = reason.node, self.planner.types
        self._changes[node] += 1
        if reason.refusal:
            self.planner.refused[node] = reason.refusal
        elif node in inputs:
            found = type_of_column(inputs[node])
            # The output of a Python step was only assumed to be floats.
            wider = (
                found if self._changes[node] == 1 and node.function else join(types[node], found)
            )
            types[node] = CONFLICT if self._changes[node] > _MOST_CHANGES else wider
        elif self._changes[node] > _MOST_CHANGES:
            self.planner.refused[node] = Unsupported("what it reads keeps changing its type")

    def _start(
        self,
        steps: list[Node],
        wanted: list[Node],
        states: States,
        planned: list[PlannedPiece] | None = None,
    ) -> list[PythonPiece]:
        """Plan these steps, unless they are `planned`, and return pieces with these states."""
        while True:
            pieces = planned or self.planner.plan(steps, wanted)
            planned = None
            try:
                return [_started(piece, states) for piece in pieces]
            except Deoptimize as reason:
                if reason.refusal:
                    self.planner.refused[reason.node] = reason.refusal
                else:
                    self.planner.widen(reason.node, states[reason.node])


def _started(piece: PlannedPiece, states: States) -> PythonPiece:
    if takes_columns(piece.nodes[0]):
        return ColumnPiece(piece, states)
    return (CompiledPiece if piece.text else PythonPiece)(piece, states)
