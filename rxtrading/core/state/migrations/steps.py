"""The state of single steps of the built-in indicators, as versions 1 and 2 saved it."""

from collections.abc import Callable, Iterable
from fractions import Fraction
from typing import Any

from rxtrading.core.state.public_names import is_ours


def step_from_version_1(node: Any, old: Any) -> Any:
    """Return the current state of the step `node`, from its state of version 1."""
    if not is_ours(node.function):
        return old
    fresh = node.fresh()
    if _is_ring(fresh):
        for value in old:
            fresh.push(value)
        return fresh
    if node.was and isinstance(fresh, tuple) and _is_ring(fresh[0]):
        return _replayed(node, fresh, old[0])
    name = (node.was or node.name).partition("(")[0].removesuffix("_of_population")
    return _BY_NAME[name](old) if name in _BY_NAME else old


def sorted_from_version_2(node: Any, old: Any) -> Any:
    """Return the state of a median or its kin, whose sorted values were one list, or none."""
    if _is_ring(old):
        return _replayed(node, node.fresh(), old)
    window = old[0] if len(old) == 2 else zip(old[0], zip(old[1]), strict=True)
    return _replayed(node, node.fresh(), window)


def _is_ring(state: Any) -> bool:
    return type(state).__name__ == "Ring"


def _replayed(node: Any, state: Any, window: Iterable[Any]) -> Any:
    """Return the state of a moving statistic that has taken the values of its old window."""
    if len(node.arguments) == 3:  # by count, and asked for more values than it holds: no output
        for value in window:
            state, _ = node.function(state, value, state[0].size + 1, node.arguments[-1])
    else:
        for time, values in window:
            value = values if values[1:] else values[0]
            state, _ = node.function(state, value, time, *node.arguments[2:])
    return state


def _two_floats(exact: Fraction) -> tuple[float, float]:
    """Return the nearest float, and what its rounding loses."""
    return float(exact), float(exact - Fraction(float(exact)))


def _total(old: Any) -> Fraction:
    """Version 1 kept each sum as an exact integer, in units of 2 ** -bits."""
    return Fraction(old.units, 1 << old.bits)


def _mean(old: Any) -> Any:
    anchor = float(_total(old) / (old.count or 1))
    return old.count, anchor, _two_floats(_total(old) - old.count * Fraction(anchor))


def _covariance(x: Any, y: Any, products: int) -> Any:
    joint = Fraction(products, 1 << x.bits + y.bits) - _total(x) * _total(y) / (x.count or 1)
    return x.count, _mean(x), _mean(y), _two_floats(joint)


# By the name that the step has in the formula beside its state.
_BY_NAME: dict[str, Callable[[Any], Any]] = {
    "previous": lambda old: old[1] if old[0] else None,
    "_fused_ema": lambda average: (0, 0.0) if average is None else (1, average),
    "_vwap": lambda old: (old[0], *old[2:]),
    "moving_count": lambda old: old.count,
    "moving_sum": lambda old: _two_floats(_total(old)),
    "moving_mean": _mean,
    "moving_variance": lambda old: _covariance(old, old, old.squares),
    "moving_covariance": lambda old: _covariance(old.x, old.y, old.products),
}
