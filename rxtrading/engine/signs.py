"""The check that `crosses`, whose -1 for a fall would count as true, is never a condition."""

import operator

from rxtrading.core.errors import ParameterError
from rxtrading.core.schema import Field, Schema
from rxtrading.core.traversal import depth_first
from rxtrading.engine import arithmetic, longer_bars
from rxtrading.engine.graph import Node

_KEEP_SIGN = (
    arithmetic.negate,
    arithmetic.multiply,
    arithmetic.sign,
    min,
    max,
    arithmetic.gate,
    arithmetic.choose,
    arithmetic.fill,
    arithmetic.ffill,
    arithmetic.previous,
    arithmetic.lag,
    arithmetic.skip,
    arithmetic.unsigned_zero,
    longer_bars.last,
    longer_bars.latest,
)
LOGIC = (arithmetic.both, arithmetic.either, arithmetic.any_holds, operator.not_)
_UNKNOWN = Schema()


class Crossing(Field):
    """A field that holds the values of `crosses`."""


def is_crossing(root: Node, given: Schema = _UNKNOWN) -> bool:
    """Return whether the -1 of `crosses` can come out of `root`, as it is or negated."""
    stored = {field.name for field in given.fields or () if isinstance(field, Crossing)}
    return any(
        (node.name == "crosses" and node.fresh) or (node.name in stored and not node.function)
        for node in depth_first(root, _inputs_that_keep_sign)
    )


def check_condition(root: Node, given: Schema = _UNKNOWN) -> None:
    if is_crossing(root, given):
        raise ParameterError(
            "crosses is no condition, since its -1 for a fall would be true: write "
            "crosses_above(a, b) or crosses_below(a, b), or crosses(a, b) != 0 for both"
        )


def conditions_read_by(node: Node) -> list[Node]:
    """Return the inputs that `node` reads as true or false."""
    if (node.name == "hold" and node.lenient) or any(node.function is each for each in LOGIC):
        return node.inputs
    first = node.inputs[:1] if node.function is arithmetic.choose else []
    return [*first, node.restart] if node.restart else first


def _inputs_that_keep_sign(node: Node) -> list[Node]:
    arguments = node.arguments[1:] if node.function is arithmetic.choose else node.arguments
    keeps_sign = any(node.function is each for each in _KEEP_SIGN)
    return [each for each in arguments if keeps_sign and isinstance(each, Node)]
