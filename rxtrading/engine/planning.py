"""Which steps of a graph compile, and how they are grouped into loops."""

from bisect import bisect_right
from collections.abc import Collection, Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from rxtrading.core.schema import Schema
from rxtrading.core.time import TIME_FIELDS
from rxtrading.engine.arithmetic import gate
from rxtrading.engine.compiler.loop import Member, loop_text
from rxtrading.engine.compiler.shapes import (
    BOOLS,
    FLOATS,
    INT,
    Fixed,
    Shape,
    Type,
    Unsupported,
    check_plain,
    common_shape,
    optional,
    shape_of,
    type_of,
)
from rxtrading.engine.compiler.steps import (
    MOST_VARIABLES,
    Request,
    Step,
    constants_shape,
    translate,
)
from rxtrading.engine.graph import Node
from rxtrading.engine.merging import Graph

LONGEST_LOOP = 1000  # steps. LLVM's time grows faster than a loop's length
_MOST_STORES = 40  # steps with a ring or a list, which cost LLVM the most
_LONG_GRAPH = 80  # past this, each indicator gets a loop, which the variants of a sweep then share
_MOST_BORROWED = 5  # steps of other indicators. From another loop, each is a whole column
_DECLARED = {"time": INT, "int": optional(INT), "bool": BOOLS}


class Piece(NamedTuple):
    """Steps that run together: as one loop if it has a `text`, and otherwise in Python."""

    inputs: list[Node]
    nodes: list[Node]
    outputs: list[Node]
    steps: Sequence[Step] = ()
    input_types: tuple[Type, ...] = ()
    output_types: tuple[Type, ...] = ()
    text: str = ""


class Planner:
    """What has been learnt of a graph's types, and of the steps that must stay in Python."""

    def __init__(self, graph: Graph, schema: Schema | None = None) -> None:
        self._graph = graph
        declared = {field.name: field.type for field in (schema and schema.fields) or ()}
        self.types: dict[Node, Type] = {
            node: INT
            if node.function or node.name in TIME_FIELDS
            else _DECLARED.get(declared.get(node.name, ""), FLOATS)
            for node in graph.sources
        }
        """Of each column. What Python makes is taken for floats until it proves otherwise."""
        self.refused: dict[Node, Unsupported] = {}
        self._shapes: dict[Node, Shape] = {}

    def whole(self) -> list[Piece]:
        return self.plan(self._graph.steps, self._graph.roots)

    def translate(self, nodes: Sequence[Node]) -> dict[Node, Step | None]:
        return {node: self._step(node) for node in nodes}

    def plan(
        self, nodes: Sequence[Node], wanted: Collection[Node], longest: int | None = None
    ) -> list[Piece]:
        """Given the `longest` that a loop may be, it is cut there and not between indicators."""
        steps = self.translate(nodes)
        cuts = set() if longest else _seams(nodes, self._graph.firsts)
        runs: list[list[Node]] = []
        stores = variables = 0
        for node in nodes:
            step = steps[node]
            more = sum("$" in name for name in step.variables) if step else 0
            joins = runs and bool(step) == bool(steps[runs[-1][0]])
            if joins and step:
                # For many symbols, several indicators' rings would not fit the processor's cache.
                ends = node in cuts and (len(nodes) > _LONG_GRAPH or stores > 0)
                has_room = len(runs[-1]) < (longest or LONGEST_LOOP) and stores < _MOST_STORES
                joins = not ends and has_room and variables + more <= MOST_VARIABLES
            if not joins:
                runs.append([])
                stores = variables = 0
            runs[-1].append(node)
            stores += _has_stores(step)
            variables += more
        pieces, needed = [], set(wanted)
        for run in reversed(runs):
            piece = in_python(run, needed)
            needed.update(piece.inputs)
            pieces.append(self._compiled(piece, steps) if steps[run[0]] else piece)
        return pieces[::-1]

    def widen(self, node: Node, states: list[Any]) -> None:
        """These states of `node` did not fit. If they do not the next time, it stays in Python."""
        assert node.fresh
        try:
            if node in self._shapes:
                raise Unsupported("its state does not fit in the memory set aside for it")
            self._shapes[node] = common_shape([node.fresh(), *states])
        except Unsupported as refusal:
            self.refused[node] = refusal

    def _step(self, node: Node) -> Step | None:
        if node not in self.refused:
            try:
                step = translate(self._request(node), node.parameters)
            except Unsupported as refusal:
                self.refused[node] = refusal
            else:
                self.types[node] = step.output
                return step
        self.types.setdefault(node, FLOATS)
        return None

    def _request(self, node: Node) -> Request:
        for source in node.inputs:
            check_plain(self.types[source], "its input")
        inputs = (optional(self.types[a]) if isinstance(a, Node) else None for a in node.arguments)
        return Request(
            Fixed(node.function),
            (self._shapes.get(node) or shape_of(node.fresh())) if node.fresh else None,
            tuple(inputs),
            constants_shape(node.parameters, []),
            node.lenient,
            node.repeatable and node.restart is None,  # or a row that Ctrl-C ends would show
            node.finite,
        )

    def _compiled(self, piece: Piece, found: Mapping[Node, Step | None]) -> Piece:
        numbers = {node: at for at, node in enumerate([*piece.inputs, *piece.nodes])}
        steps = [step for node in piece.nodes if (step := found[node])]
        members = tuple(
            Member(
                step,
                tuple(numbers[a] if isinstance(a, Node) else None for a in node.arguments),
                None if node.restart is None else numbers[node.restart],
                node.restart is None or _starts_empty(node),
            )
            for node, step in zip(piece.nodes, steps, strict=True)
        )
        inputs, outputs = (
            tuple(map(self.types.__getitem__, n)) for n in (piece.inputs, piece.outputs)
        )
        text = loop_text(inputs, members, tuple(numbers[node] for node in piece.outputs))
        return piece._replace(steps=steps, input_types=inputs, output_types=outputs, text=text)


def in_python(nodes: list[Node], wanted: Collection[Node]) -> Piece:
    own = set(nodes)
    inputs = dict.fromkeys(each for node in nodes for each in node.inputs if each not in own)
    return Piece(list(inputs), nodes, [node for node in nodes if node in wanted])


def _seams(nodes: Sequence[Node], firsts: Collection[Node]) -> set[Node]:
    """Where indicators start, but for those between one that borrows much and its lenders."""
    places = {node: at for at, node in enumerate(nodes) if node.function is not gate}
    starts = [at for at, node in enumerate(nodes) if node in firsts]
    seams: list[int] = []
    for start, end in pairwise([*starts, len(nodes)]):
        read = {places.get(each, end) for node in nodes[start:end] for each in node.inputs}
        borrowed = [at for at in read if at < start]
        seams.append(start)
        if len(borrowed) > _MOST_BORROWED:
            del seams[bisect_right(seams, min(borrowed)) :]
    return {nodes[at] for at in seams}


def _has_stores(step: Step | None) -> bool:
    return bool(step and (step.scratch or (step.state and step.state.items)))


def _starts_empty(node: Node) -> bool:
    stores: list[Any] = []
    type_of(node.fresh and node.fresh(), stores)
    return not any(map(len, stores))
