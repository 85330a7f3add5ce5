"""The planner, which finds the steps that compile and groups them into loops."""

import math
from bisect import bisect_right
from collections.abc import Collection, Mapping, Sequence
from itertools import groupby, pairwise
from typing import Any, NamedTuple

from rxtrading.core.schema import Schema
from rxtrading.core.time import TIME_FIELDS
from rxtrading.engine.arithmetic import gate
from rxtrading.engine.column_function import WINDOW, ColumnFunction
from rxtrading.engine.compiler.loop import Loop, LoopStep
from rxtrading.engine.compiler.shapes import (
    BOOLS,
    FLOATS,
    INT,
    Shape,
    Static,
    Type,
    Unsupported,
    check_plain,
    common_shape,
    initial_shape,
    optional,
    type_of,
)
from rxtrading.engine.compiler.steps import (
    MOST_VARIABLES,
    Specialization,
    StepCode,
    constants_shape,
    translate,
)
from rxtrading.engine.graph import Node
from rxtrading.engine.merging import Graph, takes_columns

# LLVM's time grows faster than a loop's length, and most of all with its states.
_LONGEST_LOOP, _MOST_STATES = 1000, 64  # steps
_LARGE_LOOP = 2000  # instructions, past which a loop ends wherever that is cheap
_FEW_COLUMNS = 2  # that one loop hands to the next
_MOST_STORES = 40  # steps with a ring or a list, which cost LLVM the most
_LONG_GRAPH = 80  # past this, each indicator gets a loop, which the variants of a sweep then share
_MOST_BORROWED = 5  # steps of other indicators. From another loop, each is a whole column
_DECLARED = {"time": INT, "int": optional(INT), "bool": BOOLS}


class PlannedPiece(NamedTuple):
    """Steps that run together: one column function, one `loop`, or else in Python."""

    inputs: list[Node]
    nodes: list[Node]
    outputs: list[Node]
    output_types: tuple[Type, ...] = ()
    loop: Loop | None = None


class _LoopSize(NamedTuple):
    """What the steps of a loop add up to."""

    steps: int = 0
    size: int = 0
    variables: int = 0
    states: int = 0
    stores: int = 0
    fits_lanes: bool = True

    def plus(self, step: StepCode) -> "_LoopSize":
        return _LoopSize(
            self.steps + 1,
            self.size + step.size,
            self.variables + len(step.variables),
            self.states + (step.state is not None),
            self.stores + bool(step.scratch or (step.state and step.state.items)),
            self.fits_lanes and step.fits_lanes,
        )


class Planner:
    """What is known so far of a graph's types, and of the steps that must stay in Python."""

    def __init__(self, graph: Graph, schema: Schema | None = None, *, by_row: bool = False) -> None:
        """`by_row` is for a caller that runs a few rows at a time, and so needs one scalar loop."""
        self._graph, self._by_row = graph, by_row
        self.in_step = False
        """Whether the symbols take turns, so that their steps can go in lanes."""
        self.in_segments = False
        """Whether the whole run is one burst, of which each lane can take a segment."""
        declared = {field.name: field.type for field in (schema and schema.fields) or ()}
        self.types: dict[Node, Type] = {
            node: INT
            if node.name in (*TIME_FIELDS, WINDOW)
            else _DECLARED.get(declared.get(node.name, ""), FLOATS)
            for node in graph.sources
        }
        """The type of each column. A Python step is assumed to give floats until it does not."""
        self.refused: dict[Node, Unsupported] = {}
        self._shapes: dict[Node, Shape] = {}
        self.translate(list(filter(takes_columns, graph.sources)))

    def translate(
        self, nodes: Sequence[Node], deadline: float = math.inf
    ) -> dict[Node, StepCode | None]:
        return {node: self._step(node, deadline) for node in nodes}

    def plan(
        self, nodes: Sequence[Node], wanted: Collection[Node], deadline: float = math.inf
    ) -> list[PlannedPiece]:
        """Cut `nodes` into pieces, or raise `OutOfTime`."""
        steps = self.translate(nodes, deadline)
        cuts = set() if self._by_row else _cut_points(nodes, self._graph.firsts)
        narrows = set() if self._by_row else _narrows(nodes)
        runs: list[list[Node]] = []
        load = _LoopSize()
        for node in nodes:
            step = steps[node]
            joins = runs and bool(step) == bool(steps[runs[-1][0]])
            joins = joins and not (takes_columns(node) or takes_columns(runs[-1][0]))
            if joins and step:
                # For many symbols, several indicators' rings would not fit the processor's cache.
                ends = node in cuts and (len(nodes) > _LONG_GRAPH or load.stores > 0)
                ends = ends or (node in narrows and load.size > _LARGE_LOOP)
                joins = not ends and self._has_room(load, step)
            if not joins:
                runs.append([])
                load = _LoopSize()
            runs[-1].append(node)
            load = load.plus(step) if step else load
        return [
            self._compiled(piece, steps) if steps[piece.nodes[0]] else piece
            for piece in _connected(runs, wanted)
        ]

    def _has_room(self, load: "_LoopSize", step: StepCode) -> bool:
        is_full = load.steps >= _LONGEST_LOOP or load.stores >= _MOST_STORES
        if is_full or load.plus(step).variables > MOST_VARIABLES:
            return False
        if self._by_row or step.state is None:
            return True
        spoils_lanes = self.in_step and load.states and load.fits_lanes != step.fits_lanes
        return load.states < _MOST_STATES and not spoils_lanes

    def widen(self, node: Node, states: list[Any]) -> None:
        """Widen the type of a state that did not fit. The second time, keep `node` in Python."""
        assert node.fresh
        try:
            if node in self._shapes:
                raise Unsupported("its state does not fit in the memory set aside for it")
            self._shapes[node] = common_shape([node.fresh(), *states])
        except Unsupported as refusal:
            self.refused[node] = refusal

    def _step(self, node: Node, deadline: float) -> StepCode | None:
        if isinstance(node.function, ColumnFunction):
            inputs = [] if node.function.is_supplied else node.inputs
            self.types[node] = node.function.output_type([self.types[it] for it in inputs])
        elif node not in self.refused:
            try:
                step = translate(self._specialization(node), node.parameters, deadline)
                if step.bars_nan and node.fresh:
                    step.check(node.fresh())
            except Unsupported as refusal:
                self.refused[node] = refusal
            else:
                self.types[node] = step.output
                return step
        self.types.setdefault(node, FLOATS)
        return None

    def _specialization(self, node: Node) -> Specialization:
        for source in node.inputs:
            check_plain(self.types[source], "its input")
        inputs = (optional(self.types[a]) if isinstance(a, Node) else None for a in node.arguments)
        return Specialization(
            Static(node.function),
            (self._shapes.get(node) or initial_shape(node.fresh)) if node.fresh else None,
            tuple(inputs),
            constants_shape(node.parameters, []),
            node.lenient,
            node.repeatable and node.restart is None,  # or a row that Ctrl-C ends would show
            node.finite,
        )

    def _compiled(self, piece: PlannedPiece, found: Mapping[Node, StepCode | None]) -> PlannedPiece:
        numbers = {node: at for at, node in enumerate([*piece.inputs, *piece.nodes])}
        steps = [step for node in piece.nodes if (step := found[node])]
        members = tuple(
            LoopStep(
                step,
                tuple(numbers[a] if isinstance(a, Node) else None for a in node.arguments),
                None if node.restart is None else numbers[node.restart],
                node.restart is None or _starts_empty(node),
                None if node.when is None else numbers[node.when],
            )
            for node, step in zip(piece.nodes, steps, strict=True)
        )
        inputs, outputs = (
            tuple(map(self.types.__getitem__, n)) for n in (piece.inputs, piece.outputs)
        )
        loop = Loop(inputs, members, tuple(numbers[node] for node in piece.outputs))
        if self._gains_by_lanes(loop):
            loop = loop._replace(in_lanes=True, in_segments=loop.has_state and self.in_segments)
        return piece._replace(output_types=outputs, loop=loop)

    def _gains_by_lanes(self, loop: Loop) -> bool:
        steps = [member.step for member in loop.steps]
        if self._by_row or not all(step.fits_lanes for step in steps):
            return False
        if not loop.has_state:
            return not any(step.loops for step in steps)
        # The lanes of one series would come to a new period at different rows.
        is_even = all(each.restart is None and each.when is None for each in loop.steps)
        return self.in_step or (self.in_segments and is_even)


def python_plan(nodes: Sequence[Node], wanted: Collection[Node]) -> list[PlannedPiece]:
    """Cut `nodes` into pieces with nothing compiled, and so only at column functions."""
    runs = groupby(nodes, lambda node: takes_columns(node) and node)
    return _connected([list(run) for _, run in runs], wanted)


def _connected(runs: list[list[Node]], wanted: Collection[Node]) -> list[PlannedPiece]:
    """Return a piece for each run of steps, which gives what is wanted or read by later ones."""
    pieces, needed = [], set(wanted)
    for nodes in reversed(runs):
        own = set(nodes)
        inputs = dict.fromkeys(each for node in nodes for each in node.inputs if each not in own)
        pieces.append(PlannedPiece([*inputs], nodes, [node for node in nodes if node in needed]))
        needed.update(inputs)
    return pieces[::-1]


def _cut_points(nodes: Sequence[Node], firsts: Collection[Node]) -> set[Node]:
    """Return the steps that start an indicator, unless it shares many steps with earlier ones."""
    places = {node: at for at, node in enumerate(nodes) if node.function is not gate}
    starts = [at for at, node in enumerate(nodes) if node in firsts]
    cuts: list[int] = []
    for start, end in pairwise([*starts, len(nodes)]):
        read = {places.get(each, end) for node in nodes[start:end] for each in node.inputs}
        borrowed = [at for at in read if at < start]
        cuts.append(start)
        if len(borrowed) > _MOST_BORROWED:
            del cuts[bisect_right(cuts, min(borrowed)) :]
    return {nodes[at] for at in cuts}


def _narrows(nodes: Sequence[Node]) -> set[Node]:
    """Return the steps from which on few values of the earlier steps are read."""
    found, needed, steps = set(), set[Node](), set(nodes)
    for node in reversed(nodes):
        needed.discard(node)
        needed.update(steps.intersection(node.inputs))
        if node.fresh and len(needed) <= _FEW_COLUMNS:
            found.add(node)
    return found


def _starts_empty(node: Node) -> bool:
    stores: list[Any] = []
    type_of(node.fresh and node.fresh(), stores)
    return not any(map(len, stores))
