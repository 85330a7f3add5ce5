"""`explain`: which parts of an indicator run at the speed of C, and why the others do not."""

from typing import NamedTuple

from rxtrading.core.text import describe, printable
from rxtrading.engine.account import with_account_as_fields
from rxtrading.engine.arithmetic import gate
from rxtrading.engine.column_function import WINDOW
from rxtrading.engine.columnar import type_of_column
from rxtrading.engine.expression import Indicator, graph_of
from rxtrading.engine.graph import Node
from rxtrading.engine.merging import Graph
from rxtrading.engine.places import Place, is_installed, line_of
from rxtrading.engine.planning import Planner


class ExplainedStep(NamedTuple):
    """One step of an indicator, and whether it compiles."""

    name: str
    reason: str | None
    """Why it runs in Python, or `None` if it compiles."""


class Explanation(NamedTuple):
    """An indicator's parts, each compiled or not. It prints as a table."""

    indicator: str
    parts: list[ExplainedStep]

    @property
    def compiled(self) -> bool:
        return not any(part.reason for part in self.parts)

    def __repr__(self) -> str:
        width = max((len(part.name) for part in self.parts), default=0)
        lines = [
            f"  {name:{width}}  {f'Python: {reason}' if reason else 'compiled'}"
            for name, reason in self.parts
        ]
        return "\n".join(map(printable, [self.indicator, *lines]))


def explain(indicator: Indicator) -> Explanation:
    """Return which parts of an indicator compile, with the line and reason if one does not.

    Nothing is run.

    >>> import math
    >>> from rxtrading.indicators import close, combine
    >>> explain(combine(math.gamma, close + 1))  # doctest: +ELLIPSIS
    gamma(close + 1)
      add(close, 1)  compiled
      gamma(add)     Python: it calls gamma, at ...

    What compiles:

    - State: numbers, `None` and up to 32 fixed texts; tuples and named tuples; dataclasses, other
      plain objects, and dicts with fixed text keys; rings, deques, lists and flat float64 arrays.
    - Objects: setting a field, methods, properties, a dataclass's constructor,
      `dataclasses.replace` and `_replace`.
    - Lists: slices, `a, *rest = w`, `del`, `+`, `*`, `==`, `in`, `append`, `extend`, `insert`,
      `pop`, `remove`, `index`, `count`, `reverse`, `sort`, `copy` and `clear`; a deque's
      `appendleft`, `popleft` and `rotate`.
    - Statements: `if`, `for`, `while`, `try`, comprehensions and calls of your own functions; all
      arithmetic, comparisons and logic.
    - Functions: `abs`, `sum`, `len`, `round`, `int`, `float`, `divmod`, `any`, `all`, `range`,
      `zip`, `enumerate`, `reversed`, `list`, `map` of one sequence and `next` of a generator;
      `min`, `max` and `sorted` with their options; `bisect`; `statistics.median`; `math`'s roots,
      powers, logarithms, trigonometry and rounding.
    - NumPy: `isnan`, `isinf`, `isfinite`, `abs`, `sign`, `sqrt`, `square`, `floor`, `ceil`,
      `maximum`, `minimum` and `clip` of numbers; `sum`, `mean`, `var` and `std` of a list, deque,
      ring or array.

    What stays in Python:

    - State: sets, enums, keys or attributes that come and go, a tuple whose length changes, a
      subclass of a built-in type, and a list of lists or of objects other than frozen dataclasses.
    - Objects: a class with its own `__setattr__`, `__getattr__` or `__new__`, and a named tuple
      with special methods of its own.
    - Statements: `global`, recursion, `*` in a call or a tuple, bit shifts, and a step that comes
      to over 1,500 calls of helpers, since each is inlined.
    - Functions: `heapq`, the rest of `statistics`, and `math.hypot`, `gamma` and `fsum`, which
      Python computes in its own way.
    - NumPy: making or slicing an array, arithmetic on one, and `np.log`, `np.exp` and the like,
      which round in their own way. Use `math`'s.
    - Every step, with a warning, on a Python later than 3.15.

    A step may return a new list, deque or ring, as in `w = w[-n:]`, if `start` makes one for that
    place and for each symbol. Dropping either end takes constant time, but a slice is a copy and
    `sorted` is little faster than Python's: for a median, use `moving`. A number from a global or a
    closure is read anew for each batch, frame or `update`.

    Python does any row on which it would raise, NumPy would warn, an integer would outgrow 64 bits,
    or a loop runs for over about a tenth of a second. The last lets Ctrl-C stop compiled code.

    Two moves to Python for the rest of a run cannot be foreseen here. One is of a step that often
    needs Python, as for an error that it catches on every other row. The other is of a step that
    searches a list or compares tuples once its state holds NaN, since Python then compares by
    identity. Saved state does not keep identity, so test with `math.isnan`, not `math.nan in w`.
    """
    graph = Graph([[with_account_as_fields(graph_of(indicator))]])
    planner = Planner(graph)
    for node in graph.sources:
        if node.name == "symbol" and node.function is None:
            planner.types[node] = type_of_column(["a symbol"])
    planner.translate(graph.steps)
    parts = []
    for node in graph.steps:
        reason = None
        if refusal := planner.refused.get(node):
            place = _place_of(node, refusal.place)
            reason = "{}, at {}:{}".format(refusal, *place) if place else str(refusal)
        if reason or node.function is not gate:
            parts.append(ExplainedStep(_call(node), reason))
    return Explanation(repr(indicator), parts)


def _place_of(node: Node, refused: Place | None) -> Place | None:
    """Return the refused line, or else where the user's function starts or was combined."""
    starts = map(line_of, (node.function, *node.parameters))
    return min(filter(None, (refused, *starts, node.place)), key=is_installed, default=None)


def _call(node: Node) -> str:
    arguments = (a.title if isinstance(a, Node) else describe(a)[:20] for a in node.arguments)
    return f"{node.title}({', '.join(each for each in arguments if each != WINDOW)})"
