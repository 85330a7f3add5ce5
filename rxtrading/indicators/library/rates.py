"""Rates of change, and the oscillators that are built on them."""

from rxtrading.engine.define import built_in, outputs
from rxtrading.engine.expression import Indicator, close
from rxtrading.indicators.library.averages import ema, wma
from rxtrading.indicators.library.matypes import MaType, average, together, warmup
from rxtrading.indicators.library.parameters import check_period, check_periods
from rxtrading.indicators.library.prices import growth, ratio, roc


@built_in()
def rocp(timeperiod: int = 10) -> Indicator:
    """Rate of change over the period, as a fraction.

    Input: close. Output: a number.
    """
    return growth(close, check_period(timeperiod))


@built_in()
def rocr(timeperiod: int = 10) -> Indicator:
    """Rate of change as a ratio: the value over that of a period ago.

    Input: close. Output: a number.
    """
    return ratio(close, close.lag(check_period(timeperiod)))


@built_in()
def rocr100(timeperiod: int = 10) -> Indicator:
    """Rate of change as a ratio, times 100.

    Input: close. Output: a number.
    """
    return 100 * rocr(timeperiod)


@built_in()
def coppock(wmaperiod: int = 10, roc1period: int = 11, roc2period: int = 14) -> Indicator:
    """Coppock curve: a weighted average of the sum of two rates of change.

    Input: close. Output: a number.
    """
    check_periods(1, wmaperiod=wmaperiod, roc1period=roc1period, roc2period=roc2period)
    return wma(wmaperiod).of(roc(roc1period) + roc(roc2period))


@built_in()
def kst(
    roc1period: int = 10,
    roc2period: int = 15,
    roc3period: int = 20,
    roc4period: int = 30,
    sma1period: int = 10,
    sma2period: int = 10,
    sma3period: int = 10,
    sma4period: int = 15,
    signalperiod: int = 9,
) -> Indicator:
    """Pring's Know Sure Thing: four smoothed rates of change, the longer weighing more.

    Input: close. Outputs: kst, signal.
    """
    a, b, c, d = check_periods(
        1,
        sma1period=sma1period,
        sma2period=sma2period,
        sma3period=sma3period,
        sma4period=sma4period,
    )
    return kstext(roc1period, roc2period, roc3period, roc4period, a, b, c, d, signalperiod)


@built_in()
def kstext(
    roc1period: int = 10,
    roc2period: int = 15,
    roc3period: int = 20,
    roc4period: int = 30,
    ma1period: int = 10,
    ma2period: int = 10,
    ma3period: int = 10,
    ma4period: int = 15,
    signalperiod: int = 9,
    rocmatype: MaType = 0,
    signalmatype: MaType = 0,
) -> Indicator:
    """Know Sure Thing with any kinds of average.

    Input: close. Outputs: kst, signal.
    """
    periods = check_periods(
        1,
        roc1period=roc1period,
        roc2period=roc2period,
        roc3period=roc3period,
        roc4period=roc4period,
    )
    spans = check_periods(
        1, ma1period=ma1period, ma2period=ma2period, ma3period=ma3period, ma4period=ma4period
    )
    first, second, third, fourth = together(
        *(
            (
                average(span, rocmatype, "rocmatype").of(roc(period)),
                period + warmup(span, rocmatype),
            )
            for period, span in zip(periods, spans, strict=True)
        )
    )
    line = first + 2 * second + 3 * third + 4 * fourth
    signal = average(check_period(signalperiod, 1, "signalperiod"), signalmatype, "signalmatype")
    return outputs(kst=line, signal=signal.of(line))


@built_in()
def trix(timeperiod: int = 30) -> Indicator:
    """Rate of change of a triple EMA, in percent.

    Input: close. Output: a number.
    """
    smooth = ema(timeperiod)
    return roc(1).of(smooth.of(smooth.of(smooth)))
