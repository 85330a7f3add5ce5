"""Indicators that choose, cross and hold."""

from rxtrading.indicators.engine.core import Indicator, Operand, argument_of, node_of, scale_of
from rxtrading.indicators.engine.define import built_in
from rxtrading.indicators.engine.graph import Node
from rxtrading.system.errors import ParameterError

Lines = tuple[bool, float, float]
"""Whether two lines have had a value, and their latest ones."""


@built_in()
def where(condition: Indicator, a: Operand, b: Operand) -> Indicator:
    """`a` where the condition holds, else `b`. The branch that is not chosen may be `None`.

    >>> from rxtrading.indicators import close
    >>> where(close > 2, close, 0).over([1, 3])
    [0, 3.0]
    """
    arguments = (node_of(condition), argument_of(a), argument_of(b))
    node = Node("where", _choose, arguments, lenient=True, branches=True)
    return Indicator(node, (), "where", [scale_of(a) or scale_of(b)])


def _choose(condition: object, a: object, b: object) -> object:
    return None if condition is None else a if condition else b


@built_in()
def crosses(a: Operand, b: Operand) -> Indicator:
    """1 on the bar where `a` rises above `b`, -1 where it falls below, else 0.

    >>> from rxtrading.indicators import close
    >>> crosses(close, 2).over([1, 3, 4, 1])
    [0, 1, 0, -1]
    """
    return Indicator(
        Node("crosses", cross, lines_of(a, b), lambda: (False, 0.0, 0.0)), (), "crosses"
    )


@built_in()
def crosses_above(a: Operand, b: Operand) -> Indicator:
    """True on the bar where `a` rises above `b`.

    >>> from rxtrading.indicators import close
    >>> crosses_above(close, 2).over([1, 3, 1])
    [False, True, False]
    """
    return crosses(a, b) > 0


@built_in()
def crosses_below(a: Operand, b: Operand) -> Indicator:
    """True on the bar where `a` falls below `b`.

    >>> from rxtrading.indicators import close
    >>> crosses_below(close, 2).over([1, 3, 1])
    [False, False, True]
    """
    return crosses(a, b) < 0


def lines_of(a: Operand, b: Operand) -> tuple[Node | float, ...]:
    lines = argument_of(a), argument_of(b)
    if not any(isinstance(line, Node) for line in lines):
        raise ParameterError("two numbers never cross: one line must be a field or an indicator")
    return lines


def cross(previous: Lines, a: float, b: float) -> tuple[Lines, int]:
    known, was_a, was_b = previous
    rose, fell = known and a > b and was_a <= was_b, known and a < b and was_a >= was_b
    return (True, a, b), rose - fell


@built_in()
def hold(enter: Indicator, exit: Indicator) -> Indicator:
    """1 from a bar where `enter` holds until one where `exit` does, else 0. `exit` wins a tie.

    >>> from rxtrading.indicators import close
    >>> hold(close > 2, close < 2).over([1, 3, 2, 1])
    [0, 1, 1, 0]
    """
    return Indicator(Node("hold", _hold, (node_of(enter), node_of(exit)), int), (), "hold")


def _hold(held: int, enter: object, exit: object) -> tuple[int, int]:
    held = 0 if exit else 1 if enter else held
    return held, held
