"""Statistics of every value so far, in a few numbers of state."""

import math
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

from rxtrading.engine.pickling import function_factory
from rxtrading.indicators.library.sliding import offset_from

_Sum = tuple[float, float]  # the total, and what its rounding has lost
_Mean = tuple[int, float, _Sum]
_Pairs = tuple[int, _Mean, _Mean, _Sum]

_NO_SUM: _Sum = (0.0, 0.0)
_NO_MEAN: _Mean = (0, 0.0, _NO_SUM)
_NO_PAIRS: _Pairs = (0, _NO_MEAN, _NO_MEAN, _NO_SUM)


class Cumulative(NamedTuple):
    """A statistic's step and initial state, and the way to join its states."""

    step: Callable[..., tuple[Any, Any]]
    """A function of the state, a value and `ddof`."""
    start: Any
    merge: Callable[[Any, Any], Any] | None = None
    """A function of two states, neither empty, which returns the state of the values of both.

    A statistic that depends on the order of its values has none, since they may interleave.
    """
    value: Callable[[Any, int], Any] | None = None
    """A function of the state and `ddof`, which returns the statistic's value."""


def _plus(running: _Sum, value: float) -> _Sum:
    total, lost = running
    after = total + value
    taken = after - total
    return after, lost + ((total - (after - taken)) + (value - taken))


def _sum(state: _Sum, value: float, _: int) -> tuple[_Sum, float]:
    state = _plus(state, float(value))
    return state, state[0] + state[1]


def _mean(state: _Mean, value: float, _: int) -> tuple[_Mean, float]:
    """Sum the distances from the first value, so that the mean of equal values is that value."""
    count, anchor, running = state
    anchor = anchor if count else float(value)
    running = _plus(running, value - anchor)
    return (count + 1, anchor, running), offset_from(anchor, running[0] + running[1], count + 1.0)


def _from_mean(state: _Mean, value: float) -> float:
    count, anchor, running = state
    return (value - anchor) - (running[0] + running[1]) / count if count else 0.0


def _covariance(state: _Pairs, pair: tuple[float, float], ddof: int) -> tuple[_Pairs, float | None]:
    """Take one pair, by Welford's update."""
    (count, xs, ys, joint), (x, y) = state, pair
    joint = _plus(joint, _from_mean(xs, x) * _from_mean(ys, y) * count / (count + 1))
    state = count + 1, _mean(xs, x, 0)[0], _mean(ys, y, 0)[0], joint
    return state, (joint[0] + joint[1]) / (count + 1 - ddof) if count >= ddof else None


def _variance(state: _Pairs, value: float, ddof: int) -> tuple[_Pairs, float | None]:
    """Do as `_covariance` does of a value with itself, in half the work."""
    count, values, _, joint = state
    distance = _from_mean(values, value)
    joint = _plus(joint, distance * distance * count / (count + 1))
    values = _mean(values, value, 0)[0]
    return (count + 1, values, values, joint), _covariance_of(
        (count + 1, values, values, joint), ddof
    )


def _deviation(state: _Pairs, value: float, ddof: int) -> tuple[_Pairs, float | None]:
    state, variance = _variance(state, value, ddof)
    return state, None if variance is None else math.sqrt(variance)


@function_factory
def _counter() -> Callable[..., tuple[int, int]]:
    """Return the step of a count. Spark's stored windows need it to be shipped as a copy."""
    return lambda count, *_: (count + 1, count + 1)


@function_factory
def _best(choose: Callable[..., Any]) -> Callable[..., tuple[Any, Any]]:
    def step(best: Any, value: float, _: int) -> tuple[Any, Any]:
        best = value if best is None else choose(best, value)
        return best, best

    return step


@function_factory
def _since_best(beats: Callable[[Any, Any], bool]) -> Callable[..., tuple[Any, int]]:
    def step(state: tuple[Any, int], value: float, _: int) -> tuple[Any, int]:
        best, age = state
        state = (best, age + 1) if best is not None and beats(best, value) else (value, 0)
        return state, state[1]

    return step


def _both_sums(one: _Sum, other: _Sum) -> _Sum:
    total, lost = _plus(one, other[0])
    return total, lost + other[1]


def _both_means(one: _Mean, other: _Mean) -> _Mean:
    """Move the fewer values to the anchor of the others, so that rounding does not build up."""
    many, few = (one, other) if one[0] >= other[0] else (other, one)
    moved = _plus(few[2], few[0] * (few[1] - many[1]))
    return many[0] + few[0], many[1], _both_sums(many[2], moved)


def _apart(one: _Mean, other: _Mean) -> float:
    return (one[1] - other[1]) + (sum(one[2]) / one[0] - sum(other[2]) / other[0])


def _both_pairs(one: _Pairs, other: _Pairs) -> _Pairs:
    """Join two covariances, by Chan's formula."""
    (count, xs, ys, joint), (more, more_xs, more_ys, more_joint) = one, other
    between = _apart(xs, more_xs) * _apart(ys, more_ys) * count * more / (count + more)
    joint = _plus(_both_sums(joint, more_joint), between)
    return count + more, _both_means(xs, more_xs), _both_means(ys, more_ys), joint


def _covariance_of(state: _Pairs, ddof: int) -> float | None:
    count, _, _, (joint, lost) = state
    return (joint + lost) / (count - ddof) if count > ddof else None


def _deviation_of(state: _Pairs, ddof: int) -> float | None:
    variance = _covariance_of(state, ddof)
    return None if variance is None else math.sqrt(variance)


def _mean_of(state: _Mean, _: int) -> float:
    count, anchor, running = state
    return offset_from(anchor, sum(running), float(count))


def _as_it_is(state: Any, _: int) -> Any:
    return state


SO_FAR = {
    "count": Cumulative(_counter(), 0, operator.add, _as_it_is),
    "sum": Cumulative(_sum, _NO_SUM, _both_sums, lambda state, _: state[0] + state[1]),
    "mean": Cumulative(_mean, _NO_MEAN, _both_means, _mean_of),
    "variance": Cumulative(_variance, _NO_PAIRS, _both_pairs, _covariance_of),
    "stddev": Cumulative(_deviation, _NO_PAIRS, _both_pairs, _deviation_of),
    "covariance": Cumulative(_covariance, _NO_PAIRS, _both_pairs, _covariance_of),
    "min": Cumulative(_best(min), None, min, _as_it_is),
    "max": Cumulative(_best(max), None, max, _as_it_is),
    "argmin": Cumulative(_since_best(operator.lt), (None, 0)),
    "argmax": Cumulative(_since_best(operator.gt), (None, 0)),
}
MERGING = {each.step: each for each in SO_FAR.values() if each.merge}
"""The statistics that windows can share, by their steps."""
