"""The runner of a graph over bursts, with state for each symbol."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rxtrading.core.columns import Burst
from rxtrading.core.schema import Schema
from rxtrading.core.state.public_names import is_ours
from rxtrading.core.streams.scope import log
from rxtrading.core.symbols import Codes
from rxtrading.engine import sharing
from rxtrading.engine.closing_rows import ClosingRows, given_rows, is_closing
from rxtrading.engine.column_function import WINDOW, ColumnFunction
from rxtrading.engine.columnar import (
    Column,
    as_array,
    as_list,
    concatenated,
    read_column,
    taken,
    type_of_column,
)
from rxtrading.engine.compiled_piece import CompiledPiece, Deoptimize
from rxtrading.engine.compiler.shapes import CONFLICT, FLOATS, Unsupported, join
from rxtrading.engine.graph import Node
from rxtrading.engine.interpreter import Fault
from rxtrading.engine.merging import Graph, takes_columns
from rxtrading.engine.pieces import AS_IT_IS, ColumnPiece, GivesWay, PythonPiece, RunOptions, States
from rxtrading.engine.planning import PlannedPiece, Planner, python_plan
from rxtrading.engine.segments import SegmentedPiece, fit_segments
from rxtrading.engine.tiering import Tiering

_MOST_CHANGES = 16  # of the types that one step reads from outside
_SLOW_ROWS = 100_000
_COST_OF_ONE_BY_ONE = 20  # a row that Python does by itself, in rows of a long burst


class GraphRunner:
    """A graph that runs in Python until compiling pays."""

    def __init__(
        self,
        graph: Graph,
        schema: Schema | None = None,
        *,
        by_row: bool = False,
        whole: bool = False,
    ) -> None:
        """`by_row` is for a caller of `bind`. With `whole`, a run is one burst and is not saved."""
        self.graph, self._whole = graph, whole
        self.planner, self._tiering = Planner(graph, schema, by_row=by_row), Tiering(graph)
        self.pieces: list[PythonPiece] = []
        self._waiting = True
        """Whether it has yet to be compiled."""
        self._rows, self._order = 0, (False, False)
        self._changes: Counter[Node] = Counter()
        self._fields = [node for node in graph.sources if node.function is None]
        self._derived = [
            (node, node.function.of_columns)
            for node in graph.sources
            if isinstance(node.function, ColumnFunction) and not node.function.is_supplied
        ]
        self._has_users_states = not all(is_ours(node.function) for node in graph.stateful)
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

    @property
    def is_compiled(self) -> bool:
        """Whether no step runs in Python, but for rows on which its loop gives up."""
        return not self._waiting and all(type(each) is not PythonPiece for each in self.pieces)

    def fields_of(self, burst: Burst, windows: Column | None) -> dict[str, Column]:
        """Return what the graph reads. If it looks across symbols, `windows` numbers the rows'."""
        fields = {name: read_column(burst, name) for name in self.graph.fields if name != WINDOW}
        return fields if windows is None else fields | {WINDOW: windows}

    def run_columns(
        self,
        fields: Mapping[str, Column],
        slots: Codes,
        symbol_count: int,
        names: Sequence[Any] = (),
    ) -> tuple[list[Column], Fault | None]:
        """Return each output's column, up to any fault. `slots` numbers the rows' symbols.

        A graph that looks across symbols needs the `names` of all slots' symbols.
        """
        columns, slots, shown, options = self._begin(fields, slots, symbol_count, names)
        readers = _readers(self.pieces, self.graph.roots) if self.pieces[1:] else None
        *_, (done, fault) = self._run(self.pieces, columns, slots, symbol_count, readers, options)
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

    def outputs_in_turn(
        self, fields: Mapping[str, Column], slots: Codes, names: Sequence[Any]
    ) -> Iterator[Column]:
        """Return the columns of `run_columns`, each computed only when it is taken.

        So a long graph keeps few at a time. Taking one may raise a `Fault`.
        """
        columns, slots, shown, options = self._begin(fields, slots, len(names), names)
        readers = _readers(self.pieces, self.graph.roots)
        running = self._run(self.pieces, columns, slots, len(names), readers, options)

        def output(root: Node) -> Column:
            while root not in columns:
                done, fault = next(running)
                if fault is not None:
                    fault.row = done if shown is None else given_rows(shown, slots, done)[1]
                    raise fault
            readers[root] -= 1
            column = columns[root] if readers[root] else columns.pop(root)
            return column if shown is None else taken(column, shown)

        return map(output, self.graph.roots)

    def _begin(
        self, fields: Mapping[str, Column], slots: Codes, symbol_count: int, names: Sequence[Any]
    ) -> tuple[dict[Node, Column], Codes, Any, RunOptions]:
        """Return the sources and slots with any added rows, the given rows, and the options."""
        columns = {node: fields[node.name] for node in self._fields}
        for node, of_columns in self._derived:
            columns[node] = of_columns(*map(columns.__getitem__, node.arguments))
        shown = None
        if self._closing_rows:
            slots, shown = self._closing_rows.add(columns, slots, names)
        options, length = AS_IT_IS, len(slots)
        if self._whole and not self._waiting and self._order != self._order_of(slots):
            self.restore([[] for _ in self.graph.stateful])  # it was planned for other rows
        if self._waiting:
            options = RunOptions(None, self._compile_if_due(columns, slots, length))
        if symbol_count > 1 and length >= sharing.FEWEST_SHARED_ROWS:
            options = options._replace(
                shares=cache(partial(sharing.shares_of, slots, symbol_count))
            )
        self._rows += length
        if self._rows - length < _SLOW_ROWS <= self._rows:
            self._warn_of_text(columns)
        return columns, slots, shown, options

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
            self._compile_if_due(columns, slots, len(slots) * _COST_OF_ONE_BY_ONE)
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

    def reset(self) -> bool:
        """Make it as new, but still compiled. Return false if it is not worth keeping so."""
        self._rows = 0
        is_half_compiled = self._waiting and CompiledPiece in map(type, self.pieces)
        is_plain = not (self._changes or self._closing_rows or is_half_compiled)
        return is_plain and all(piece.reset() for piece in self.pieces)

    def resume(self) -> bool:
        """Begin another run after a `reset`. Return false if only a new runner would do."""
        if self._waiting:
            self._tiering.start()
        return not self._has_users_states or all(
            each.starts_as_before() for each in self.pieces if isinstance(each, CompiledPiece)
        )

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

    def _compile_if_due(
        self, columns: dict[Node, Column], slots: Codes, rows: int
    ) -> GivesWay | None:
        """Compile now, or return what stops the pieces for that if they are slower than guessed."""

        def plan(deadline: float) -> list[PlannedPiece]:
            for node, each in sources.items():
                # A column of None alone, as in a warm-up, tells less than the schema did.
                if not isinstance(each, list) or any(value is not None for value in each):
                    self.planner.types[node] = type_of_column(each)
            self._order = self.planner.in_step, self.planner.in_segments = self._order_of(slots)
            return self.planner.plan(self.graph.schedule, self.graph.roots, deadline)

        def gives_way(taken: float, ahead: float) -> bool:
            tiering.spend(taken)
            return ahead > 0 and tiering.plan_if_due(plan, ahead) is not None

        tiering, sources = self._tiering, dict(columns)
        if (planned := tiering.plan_if_due(plan, tiering.guess(rows))) is not None:
            self.compile(planned)
        return gives_way if self._waiting else None

    def _order_of(self, slots: Codes) -> tuple[bool, bool]:
        """Return whether the symbols take turns, and whether lanes can take segments."""
        return sharing.are_in_step(slots), self._whole and fit_segments(slots)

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
        readers: Counter[Node] | None = None,
        options: RunOptions = AS_IT_IS,
    ) -> Iterator[tuple[int, Fault | None]]:
        """Add each piece's outputs to `columns`, and yield how many rows are sound so far.

        A piece that gives up is replaced within `pieces`. A column goes when its `readers` have.
        """
        fault, at = None, 0
        yield len(slots), fault
        for running in list(pieces):
            piece = running.piece
            inputs = [columns[node] for node in piece.inputs]
            outputs, done, raised = running.run(slots, symbol_count, inputs, options)
            if done < len(slots) and raised is None:
                rest = {node: columns[node][done : len(slots)] for node in piece.inputs}
                if isinstance(running, CompiledPiece) and running.deoptimized:
                    self._record_failure(running.deoptimized, rest)
                self.planner.in_segments = False
                others = self._start(piece.nodes, piece.outputs, running.states())
                again = AS_IT_IS if done else RunOptions(options.shares)
                *_, (more, raised) = self._run(
                    others, rest, slots[done:], symbol_count, None, again
                )
                outputs = [
                    concatenated(first[:done], rest[node]) if done else rest[node]
                    for node, first in zip(piece.outputs, outputs, strict=True)
                ]
                pieces[at : at + 1] = others
                at, done = at + len(others) - 1, done + more
            at += 1
            columns.update(zip(piece.outputs, outputs, strict=True))
            if raised:
                fault, slots = raised, slots[:done]
            if readers is not None:
                for node in piece.inputs:
                    readers[node] -= 1
                    if not readers[node]:
                        del columns[node]
            yield len(slots), fault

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


def _readers(pieces: list[PythonPiece], wanted: list[Node]) -> Counter[Node]:
    return Counter([*wanted, *(node for each in pieces for node in each.piece.inputs)])


def _started(piece: PlannedPiece, states: States) -> PythonPiece:
    if takes_columns(piece.nodes[0]):
        return ColumnPiece(piece, states)
    if piece.loop is None:
        return PythonPiece(piece, states)
    return (SegmentedPiece if piece.loop.in_segments else CompiledPiece)(piece, states)
