"""Other prices made of a bar's four."""

from rxtrading.indicators.primitives import (
    Indicator,
    built_in,
    close,
    combine,
    high,
    indicator,
    low,
    open,
    outputs,
)


@built_in(price=True)
def avgprice() -> Indicator:
    """Average price: mean of open, high, low and close.

    Inputs: open, high, low, close. Output: a number.
    """
    return (open + high + low + close) / 4


@built_in(price=True)
def wclprice() -> Indicator:
    """Weighted close: mean of high, low and twice the close.

    Inputs: high, low, close. Output: a number.
    """
    return (high + low + 2 * close) / 4


@built_in(price=True)
def ha() -> Indicator:
    """Heikin-Ashi candles, which each open in the middle of the body before.

    Inputs: open, high, low, close. Outputs: open, high, low, close.
    """
    closing = avgprice()
    opening = _middle_of_the_last().of(first=(open + close) / 2, closing=closing)
    return outputs(
        open=opening,
        high=combine(max, high, opening, closing),
        low=combine(min, low, opening, closing),
        close=closing,
    )


@indicator(start=(False, 0.0), inputs=("first", "closing"))
def _middle_of_the_last(
    state: tuple[bool, float], first: float, closing: float
) -> tuple[tuple[bool, float], float]:
    opening = state[1] if state[0] else first
    return (True, (opening + closing) / 2), opening
