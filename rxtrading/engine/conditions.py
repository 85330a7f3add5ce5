"""Indicators that choose, cross and hold."""

from dataclasses import replace
from typing import Literal

from rxtrading.core.errors import ParameterError
from rxtrading.engine.arithmetic import choose, no_state
from rxtrading.engine.define import built_in
from rxtrading.engine.expression import (
    Indicator,
    Operand,
    argument_of,
    combine,
    condition_of,
    scale_of,
)
from rxtrading.engine.graph import Node

Lines = tuple[bool, float, float]
"""Whether two lines have had a value, and their latest ones."""


@built_in(takes_inputs=True)
def where(condition: Indicator, a: Operand | None, b: Operand | None) -> Indicator:
    """Return `a` where the condition holds, else `b`, and `None` where the condition is `None`.

    >>> from rxtrading.indicators import close
    >>> where(close > 2, close, None).over([1, 3])
    [None, 3.0]
    """
    branches = (None if each is None else argument_of(each) for each in (a, b))
    node = Node("where", choose, (condition_of(condition), *branches), lenient=True)
    return Indicator(node, (), "where", [scale_of(a) or scale_of(b)])


@built_in(takes_inputs=True)
def crosses(a: Operand, b: Operand) -> Indicator:
    """Return 1 on the bar where `a` rises above `b`, -1 where it falls below, else 0.

    It is not a condition: for that, use `crosses_above` or `crosses_below`.

    >>> from rxtrading.indicators import close
    >>> crosses(close, 2).over([1, 3, 4, 1])
    [0, 1, 0, -1]
    """
    return Indicator(Node("crosses", cross, lines_of(a, b), _no_lines), (), "crosses")


def _no_lines() -> Lines:
    return False, 0.0, 0.0


@built_in(takes_inputs=True)
def crosses_above(a: Operand, b: Operand) -> Indicator:
    """Return true on the bar where `a` rises above `b`.

    >>> from rxtrading.indicators import close
    >>> crosses_above(close, 2).over([1, 3, 1])
    [False, True, False]
    """
    return combine(_rose, crosses(a, b))


@built_in(takes_inputs=True)
def crosses_below(a: Operand, b: Operand) -> Indicator:
    """Return true on the bar where `a` falls below `b`.

    >>> from rxtrading.indicators import close
    >>> crosses_below(close, 2).over([1, 3, 1])
    [False, False, True]
    """
    return combine(_fell, crosses(a, b))


def _rose(direction: int) -> bool:
    return direction > 0


def _fell(direction: int) -> bool:
    return direction < 0


def lines_of(a: Operand, b: Operand) -> tuple[Node | float, ...]:
    lines = argument_of(a), argument_of(b)
    if not any(isinstance(line, Node) for line in lines):
        raise ParameterError("two numbers never cross: one line must be a field or an indicator")
    return lines


def cross(previous: Lines, a: float, b: float) -> tuple[Lines, int]:
    known, was_a, was_b = previous
    rose, fell = known and a > b and was_a <= was_b, known and a < b and was_a >= was_b
    return (True, a, b), rose - fell


@built_in(takes_inputs=True)
def hold(enter: Indicator, exit: Indicator | Literal[False] = False) -> Indicator:
    """Return 1 from a bar where `enter` holds until one where `exit` does, else 0.

    `exit` wins a tie, and a condition with no value does not hold. The value is `None` until
    `enter` has first had a value. With no `exit`, only a stop, a take or a restart ends it.

    >>> from rxtrading.indicators import close
    >>> hold(close > 2, close < 2).over([None, 1, 3, None, 2, 1])
    [None, 0, 1, 1, 1, 0]
    """
    conditions = condition_of(enter), False if exit is False else condition_of(exit)
    return Indicator(Node("hold", _hold, conditions, no_state, lenient=True), (), "hold")


def _hold(held: int | None, enter: object, exit: object) -> tuple[int | None, int | None]:
    if held is not None or enter is not None:
        held = 0 if exit else 1 if enter or held else 0
    return held, held


def ending_on(node: Node, ended: Node) -> Node:
    """Return a `hold` that goes back to 0 before it reads a row where `ended` holds.

    Any other node is returned as it is, and so is a `hold` on longer bars.
    """
    if node.function is not _hold or node.when is not None:
        return node
    return replace(node, function=_hold_until, arguments=(*node.arguments, ended))


def _hold_until(
    held: int | None, enter: object, exit: object, ended: object
) -> tuple[int | None, int | None]:
    return _hold(0 if ended and held else held, enter, exit)
