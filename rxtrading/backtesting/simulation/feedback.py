"""The part of a strategy's graph that reads the account, and so runs inside the simulator."""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rxtrading.backtesting.simulation.position import Floats, numbers_of
from rxtrading.core.columns import Columns
from rxtrading.core.errors import ParameterError, RxTradingError
from rxtrading.core.schema import Schema
from rxtrading.engine.account import is_account_field
from rxtrading.engine.closing_rows import is_closing
from rxtrading.engine.column_function import WINDOW
from rxtrading.engine.columnar import Cells, Column
from rxtrading.engine.compiler.shapes import INT
from rxtrading.engine.conditions import ending_on
from rxtrading.engine.graph import ACCOUNT_FIELDS, Node, in_order, is_cross_section, rebuild
from rxtrading.engine.merging import Graph, column_root

_ENDED = Node("account.ended", unbound="only the simulator ends a hold")
EXPOSED = (*ACCOUNT_FIELDS, _ENDED.name)
"""What the simulator writes for each row before its close is read, in this order."""


class SplitGraph:
    """A strategy's expressions, cut into what runs over a whole burst and what needs the fills."""

    def __init__(self, roots: Mapping[str, Node], *, ends_holds: bool) -> None:
        self.outer: dict[str, Node] = {}
        """The options that do not depend on the account."""
        self.inner: dict[str, Node] = {}
        """The others. Their fields are those of `EXPOSED` and of `inputs`."""
        self.inputs: dict[str, Node] = {}
        """What the inner steps read from outer ones, by the name of the field that stands in."""
        self.account_fields: set[str] = set()
        for name, root in (_with_ending_holds(roots) if ends_holds else roots).items():
            if (inner := self._inner_part(root)) is None:
                self.outer[name] = roots[name]
            else:
                self.inner[name] = inner
        self.looks_across = any(
            is_cross_section(node) for root in self.inner.values() for node in in_order(root)
        )
        """Whether an inner step compares symbols, and so needs whole windows."""

    def _inner_part(self, root: Node) -> Node | None:
        found: dict[Node, Node] = {}
        for node in in_order(root):
            if node is _ENDED or is_account_field(node):
                found[node] = replace(node, unbound=None)
                self.account_fields.add(node.name)
            elif any(each in found for each in node.inputs):
                if node.when and any(map(is_closing, in_order(node.when))):
                    raise ParameterError(
                        "the account cannot be read within a previous(...) that also looks across "
                        "symbols: take previous of each part by itself"
                    )
                found[node] = node.on(lambda each: found.get(each) or self._input(each))
        return found.get(root)

    def _input(self, node: Node) -> Node:
        name = next((name for name, it in self.inputs.items() if it is node), None)
        self.inputs[name := name or f"input {len(self.inputs)}"] = node
        return Node(name)


def _with_ending_holds(roots: Mapping[str, Node]) -> dict[str, Node]:
    """Return the options with the position's holds made to end, wherever else they are read."""
    by_key: dict[Hashable, Node] = {}

    def changed(name: str) -> Node:
        def merged(node: Node) -> Node:
            ending = ending_on(node, _ENDED) if name == "position" else node
            return by_key.setdefault(Graph.key_of(node), ending)

        return rebuild(roots[name], merged)

    return {name: changed(name) for name in roots}  # the position comes first


class BoundLoop(NamedTuple):
    """A compiled loop as the simulator calls it: its address, or 0, and that of its arguments."""

    address: int
    arguments: int
    rows: NDArray[np.int64]
    """The first row to do and the one after the last, which the simulator sets."""

    @classmethod
    def absent(cls) -> "BoundLoop":
        return cls(0, 0, np.empty(2, np.int64))


class Feedback:
    """The inner steps as they run. For each window the simulator calls their loop, or `run`."""

    def __init__(self, split: SplitGraph, given: Schema) -> None:
        from rxtrading.engine.runner import GraphRunner  # it loads the compiler

        self._names = list(split.inner)
        roots = [column_root(root, floats=True) for root in split.inner.values()]
        self.runner = GraphRunner(Graph([roots], given), by_row=True)

    def begin(self, bars: Columns, inputs: dict[str, Column], exposed: Floats) -> dict[str, Floats]:
        """Take a burst, and return the arrays that will fill with each option's values."""
        self._bars, self.fields = bars, inputs | dict(zip(EXPOSED, exposed, strict=True))
        roots = self.runner.graph.roots
        self._outputs = {root: np.empty(len(bars)) for root in roots}
        self._bind()
        return {name: self._outputs[root] for name, root in zip(self._names, roots, strict=True)}

    def _bind(self) -> None:
        """Point `loop` at this burst, if all inner steps are in one that is compiled."""
        bars = self._bars
        piece = self.runner.bind(self.fields, self._outputs, bars.codes, len(bars.symbols))
        self.loop = BoundLoop.absent()
        if piece is not None:
            self.loop = BoundLoop(piece.bound.kernel_address, piece.bound.address, piece.bound.rows)
        self._pieces = list(self.runner.pieces)

    def run(self, rows: slice) -> RxTradingError | None:
        """Compute these rows of one window, which no loop could do. Return any error."""
        bars, runner = self._bars, self.runner
        fields = {name: self.fields.get(name) for name in runner.graph.fields}
        slots: NDArray[Any] = bars.codes[rows]
        part = {name: column[rows] for name, column in fields.items() if column is not None}
        if runner.graph.across_symbols:
            part[WINDOW] = Cells(INT, np.zeros(len(slots), np.int64))
        columns, fault = runner.run_columns(part, slots, len(bars.symbols), bars.symbols.names)
        if fault is not None:
            (bar,) = bars.take(slice(row := rows.start + fault.row, row + 1))
            return fault.on(bar)
        for name, root, column in zip(self._names, runner.graph.roots, columns, strict=True):
            floats, error = numbers_of(name, column, bars, rows.start)
            if error is not None:
                return error
            self._outputs[root][rows] = floats
        if runner.pieces != self._pieces:
            self._bind()
        return None
