"""The scale of an expression's values, which decides whether a chart draws it with the price."""

from collections.abc import Mapping
from typing import Any

Scale = dict[str, float]
"""The weight of each field in a value's level: `{"close": 1}` for an average, `{}` for an RSI."""


def scaled(scale: Scale, factor: float) -> Scale:
    return {name: share * factor for name, share in scale.items()}


def added(a: Scale, b: Scale) -> Scale:
    return {name: a.get(name, 0.0) + b.get(name, 0.0) for name in a | b}


def combined(symbol: str, left: Scale | float, right: Scale | float) -> Scale:
    """Return the scale of arithmetic on two indicators, or on one and a number."""
    a, b = (side if isinstance(side, dict) else {} for side in (left, right))
    if symbol in ("+", "-"):
        return added(a, scaled(b, 1 if symbol == "+" else -1))
    number = next((side for side in (left, right) if not isinstance(side, dict)), 0)
    if not 1e-30 < abs(number) < 1e30 or (symbol == "/" and number is left):
        return {}
    return scaled(a | b, {"*": number, "/": 1 / number}.get(symbol, 0.0))


def substituted(scale: Scale, others: Mapping[Any, Scale]) -> Scale:
    """Return the scale after `of` has replaced some fields by `others`."""
    total: Scale = {}
    for name, share in scale.items():
        total = added(total, scaled(others.get(name, {name: 1.0}), share))
    return total
