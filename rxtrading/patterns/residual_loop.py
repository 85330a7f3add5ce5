"""The residuals of a pattern as one compiled loop of the engine, for the kernel to call."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rxtrading.core.schema import Field, Schema
from rxtrading.engine.columnar import Cells, Column, as_floats, as_list
from rxtrading.engine.compiler.shapes import BOOLS, INT
from rxtrading.engine.graph import Node, rebuild
from rxtrading.engine.merging import columns_graph
from rxtrading.patterns._taken_kernel import COUNT, LANES, SOURCE, Tests
from rxtrading.patterns.residuals import ResidualInput, Residuals
from rxtrading.patterns.transitions import ANY_EVENT

_NO_INT = -(2**63)
_NO_TABLE, _NO_INTS = np.empty((0, 0)), np.empty(0, np.int64)
NO_TESTS = Tests(0, 0, 0, _NO_INTS, np.empty(0, SOURCE), _NO_INTS, *[_NO_TABLE] * 4)


class ResidualLoop:
    """The maker of the kernel's `Tests`. A value is a cell of a float's size, by its type."""

    def __init__(self, residuals: Residuals, steps: list[str]) -> None:
        self._residuals = residuals
        self._read = [each for each in residuals.sources if each.step is not None]
        counters = [ResidualInput(each.step, COUNT, -1) for each in self._read]
        self._taken = list(dict.fromkeys(self._read + counters))
        self._own = [each for each in residuals.sources if each.step is None]
        self._sources = np.array(
            [
                (
                    steps.index(str(step)),
                    how,
                    value,
                    self._taken.index(ResidualInput(step, COUNT, -1)),
                )
                for step, how, value in self._taken
            ],
            SOURCE,
        )
        self._seen: list[set[type]] = [set() for _ in residuals.values]
        self._types: list[type] = [float] * len(residuals.values)
        self._runner: Any = None
        self.reads_globals = False
        """Whether it must be bound anew for each burst."""

    def note_types(self, values: Sequence[Column]) -> bool:
        """Take account of these columns, and return whether the cells' types have changed."""
        before = list(self._types)
        for at, column in enumerate(values):
            seen = self._seen[at]
            seen |= _types_in(column)
            if not seen <= {float, int, bool}:
                self._types[at] = object
            elif len(seen) == 1 and not self._residuals.values[at].is_summed:
                (self._types[at],) = seen
            else:
                self._types[at] = float
        if before != self._types:
            self._runner = None
        return before != self._types

    def cells(self, values: Sequence[Column]) -> NDArray[np.float64]:
        """Return a row of cells for each of these columns."""
        return np.array(list(map(_cells, values, self._types)) or _NO_TABLE)

    def bind(self, columns: Sequence[Column], room: int) -> Tests:
        """Return tests for tables of this size and held events' values, if a loop can run."""
        self.note_types(columns)
        if object in self._types:
            return NO_TESTS
        sources, room = self._read + self._own, room + LANES
        inputs, outputs = (
            np.zeros((len(sources), room)),
            np.zeros((len(self._residuals.roots), room)),
        )
        fields: dict[str, Column] = {}
        for at, source in enumerate(self._residuals.sources):
            column = inputs[sources.index(source)]
            fields[str(at)] = Cells(INT, column.view(np.int64)) if self._is_int(source) else column
        runner = self._runner = self._runner or self._compiled()
        columns_of = dict(zip(runner.graph.roots, outputs, strict=True))
        self._piece = runner.bind(fields, columns_of, np.zeros(room, np.int32), 1)
        if self._piece is None:
            return NO_TESTS
        self.reads_globals = bool(self._piece.variable_constants)
        cells, memory = np.zeros((room, len(self._types))), np.zeros((room, len(self._taken)))
        if columns:
            cells[: len(columns[0])] = self.cells(columns).T
        for at, source in enumerate(self._taken):
            if source.how != COUNT:
                memory[0, at] = _cells([None], self._types[source.value])[0]
        awaited = (1 << min(len(outputs), 62)) - 1 | ANY_EVENT
        bound, own = self._piece.bound, np.array([each.value for each in self._own], np.int64)
        call = bound.kernel_address, bound.address, bound.rows
        return Tests(awaited, *call, self._sources, own, cells, memory, inputs, outputs)

    def _is_int(self, source: ResidualInput) -> bool:
        return source.how != COUNT and self._types[source.value] is int

    def _compiled(self) -> Any:
        from rxtrading.engine.runner import GraphRunner

        def decoded(node: Node) -> Node:
            if node.function is not None:
                return node
            source = sources[int(node.name)]
            decode = _count if source.how == COUNT else _DECODERS.get(self._types[source.value])
            return Node("decoded", decode, (node,)) if decode else node

        sources = self._residuals.sources
        types = (Field(str(at), "time") for at, each in enumerate(sources) if self._is_int(each))
        schema = Schema(fields=tuple(types))
        # The number keeps two equal conditions from being merged, for each needs its column.
        roots = [
            Node("holds", _holds, (rebuild(root, decoded), at), lenient=True)
            for at, root in enumerate(self._residuals.roots)
        ]
        runner = GraphRunner(columns_graph([roots], schema, floats=True), schema)
        runner.compile()
        return runner


def _holds(value: Any, _: int) -> float:
    return 1.0 if value else 0.0


def _count(cell: float) -> int:
    return int(cell)


def _integer(cell: int) -> int | None:
    return None if cell == _NO_INT else cell


def _truth(cell: float) -> bool:
    return cell != 0


_DECODERS = {int: _integer, bool: _truth}


def _types_in(column: Column) -> set[type]:
    if isinstance(column, np.ndarray):
        return {float}
    if isinstance(column, Cells) and column.type in (INT, BOOLS):
        return {int if column.type is INT else bool}
    values = [each for each in as_list(column) if each is not None]
    types: set[type] = set(map(type, values))
    return {object} if types == {int} and max(map(abs, values)) >= -_NO_INT else types


def _cells(column: Column, kind: type) -> NDArray[np.float64]:
    if kind is not int:
        floats: Any = as_floats(column)
        return np.where(np.isinf(floats), np.nan, floats)
    if isinstance(column, Cells) and column.type is INT:
        return column.array.view(np.float64)
    whole = [_NO_INT if each is None else each for each in as_list(column)]
    return np.array(whole, np.int64).view(np.float64)
