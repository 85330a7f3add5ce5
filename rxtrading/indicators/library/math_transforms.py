"""Functions of one value. Each gives `None` outside its domain, where TA-Lib has NaN."""

import math

from rxtrading.engine.define import built_in
from rxtrading.engine.expression import Indicator, close, combine

_LARGEST_EXPONENT = 709.782712893384
_LARGEST_HYPERBOLIC = 710.4758600739439


@built_in()
def acos() -> Indicator:
    """Arc cosine, in radians, of a value from -1 to 1.

    Input: close. Output: a number.
    """
    return combine(_acos, close)


def _acos(value: float) -> float | None:
    return math.acos(value) if abs(value) <= 1 else None


@built_in()
def asin() -> Indicator:
    """Arc sine, in radians, of a value from -1 to 1.

    Input: close. Output: a number.
    """
    return combine(_asin, close)


def _asin(value: float) -> float | None:
    return math.asin(value) if abs(value) <= 1 else None


@built_in()
def atan() -> Indicator:
    """Arc tangent, in radians.

    Input: close. Output: a number.
    """
    return combine(math.atan, close)


@built_in()
def cos() -> Indicator:
    """Cosine of an angle in radians.

    Input: close. Output: a number.
    """
    return combine(math.cos, close)


@built_in()
def sin() -> Indicator:
    """Sine of an angle in radians.

    Input: close. Output: a number.
    """
    return combine(math.sin, close)


@built_in()
def tan() -> Indicator:
    """Tangent of an angle in radians.

    Input: close. Output: a number.
    """
    return combine(math.tan, close)


@built_in()
def cosh() -> Indicator:
    """Hyperbolic cosine.

    Input: close. Output: a number.
    """
    return combine(_cosh, close)


def _cosh(value: float) -> float | None:
    return math.cosh(value) if abs(value) <= _LARGEST_HYPERBOLIC else None


@built_in()
def sinh() -> Indicator:
    """Hyperbolic sine.

    Input: close. Output: a number.
    """
    return combine(_sinh, close)


def _sinh(value: float) -> float | None:
    return math.sinh(value) if abs(value) <= _LARGEST_HYPERBOLIC else None


@built_in()
def tanh() -> Indicator:
    """Hyperbolic tangent.

    Input: close. Output: a number.
    """
    return combine(math.tanh, close)


@built_in()
def exp() -> Indicator:
    """Exponential: e to the power of the value.

    Input: close. Output: a number.
    """
    return combine(_exp, close)


def _exp(value: float) -> float | None:
    return math.exp(value) if value <= _LARGEST_EXPONENT else None


@built_in()
def ln() -> Indicator:
    """Natural logarithm of a positive value.

    Input: close. Output: a number.
    """
    return combine(_ln, close)


def _ln(value: float) -> float | None:
    return math.log(value) if value > 0 else None


@built_in()
def log10() -> Indicator:
    """Logarithm to base 10 of a positive value.

    Input: close. Output: a number.
    """
    return combine(_log10, close)


def _log10(value: float) -> float | None:
    return math.log10(value) if value > 0 else None


@built_in()
def sqrt() -> Indicator:
    """Square root of a value that is not negative.

    Input: close. Output: a number.
    """
    return combine(_sqrt, close)


def _sqrt(value: float) -> float | None:
    return math.sqrt(value) if value >= 0 else None


@built_in()
def floor() -> Indicator:
    """The value rounded down to a whole number, as a float.

    Input: close. Output: a number.
    """
    return combine(_floor, close)


def _floor(value: float) -> float:
    return float(math.floor(value))


@built_in()
def ceil() -> Indicator:
    """The value rounded up to a whole number, as a float.

    Input: close. Output: a number.
    """
    return combine(_ceil, close)


def _ceil(value: float) -> float:
    return float(math.ceil(value))
