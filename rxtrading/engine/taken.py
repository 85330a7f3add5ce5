"""`taken`, whose expressions give a pattern's condition what earlier steps took."""

from typing import Any

from rxtrading.core.errors import ParameterError
from rxtrading.core.text import describe_call
from rxtrading.engine.expression import Indicator, as_indicator, field, node_of
from rxtrading.engine.graph import Node, in_order

AGGREGATES = ("first", "last", "min", "max", "sum", "mean")


class Taken:
    """The events that one step has taken. A field, as in `.low`, is that of the latest.

    A method takes a field's name or any expression, with the value that it had at each event. It
    has no value before the step has taken an event, and `min`, `max`, `sum` and `mean` have none
    if one of the events had none.
    """

    __iter__ = None

    def __init__(self, step: str) -> None:
        self._step = step

    def __getitem__(self, name: str) -> Indicator:
        """Return a field of the latest event, even one that is named like a method."""
        text = f".{name}" if name.isidentifier() and not hasattr(Taken, name) else f"[{name!r}]"
        return Indicator(self._leaf("last", field(name)), (), f"{self!r}{text}")

    def __getattr__(self, name: str) -> Indicator:
        if name.startswith("_"):
            raise AttributeError(name)
        return self[name]

    def count(self) -> Indicator:
        """Return how many events the step has taken."""
        return Indicator(self._leaf("count"), (), f"{self!r}.count()")

    def first(self, value: Indicator | str) -> Indicator:
        return self._aggregate("first", value)

    def last(self, value: Indicator | str) -> Indicator:
        return self._aggregate("last", value)

    def min(self, value: Indicator | str) -> Indicator:
        return self._aggregate("min", value)

    def max(self, value: Indicator | str) -> Indicator:
        return self._aggregate("max", value)

    def sum(self, value: Indicator | str) -> Indicator:
        return self._aggregate("sum", value)

    def mean(self, value: Indicator | str) -> Indicator:
        text = describe_call(f"{self!r}.mean", as_indicator(value))
        return Indicator(node_of(self.sum(value) / self.count()), (), text)

    def __repr__(self) -> str:
        return describe_call("taken", self._step)

    def _aggregate(self, how: str, value: Indicator | str) -> Indicator:
        source = as_indicator(value)
        text = describe_call(f"{self!r}.{how}", source)
        if any(map(is_taken, in_order(node_of(source)))):
            raise ParameterError(f"{text}: {how} takes a value of one event, with no taken in it")
        return Indicator(self._leaf(how, source), (), text)

    def _leaf(self, how: str, *value: Indicator) -> Node:
        error = f"{self!r} is known only to a pattern: use it in a condition, as of step(name, ...)"
        return Node("taken", _supplied, (self._step, how, *map(node_of, value)), unbound=error)


def taken(step: str) -> Taken:
    """Return what the pattern's step of this name has taken, for a later step's condition.

    `taken("dip").low` is that field of the step's latest event. `first`, `last`, `min`, `max`,
    `sum` and `mean` take a field or an expression, as it was at each event, and `count()` is their
    number. An indicator cannot run on the result: put it inside, as in `.last(rsi(14))`.

    >>> from rxtrading.indicators import close, rsi
    >>> (close < taken("dip").low) & (rsi(14) > taken("dip").min(rsi(14)))
    (close < taken('dip').low) & (rsi(14) > taken('dip').min(rsi(14)))
    """
    if not isinstance(step, str):
        raise ParameterError(f"taken needs a step's name, as in taken('dip'), not {step!r:.60}")
    return Taken(step)


def is_taken(node: Node) -> bool:
    """Return whether it is such a value. Its arguments are the step, how, and any input."""
    return node.function is _supplied


def _supplied(*_: Any) -> Any:
    """Stand for a value that the matcher supplies. No graph that runs has it."""
