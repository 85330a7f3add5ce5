"""Statistics of the last so many values."""

from rxtrading.core.errors import check_count, check_number
from rxtrading.engine.define import built_in
from rxtrading.engine.expression import Indicator, close
from rxtrading.indicators.library import sliding
from rxtrading.indicators.library.parameters import check_period, two_series
from rxtrading.indicators.library.prices import growth
from rxtrading.indicators.library.windows import highest, lowest, pairs, total, windowed


@built_in()
def sum(timeperiod: int = 30) -> Indicator:
    """Sum over the period.

    Input: close. Output: a number.
    """
    return total(close, check_period(timeperiod, 2))


@built_in(price=True)
def min(timeperiod: int = 30) -> Indicator:
    """Lowest value of the period.

    Input: close. Output: a number.
    """
    return lowest(close, check_period(timeperiod, 2))


@built_in(price=True)
def max(timeperiod: int = 30) -> Indicator:
    """Highest value of the period.

    Input: close. Output: a number.
    """
    return highest(close, check_period(timeperiod, 2))


@built_in(price=True)
def median(timeperiod: int = 30) -> Indicator:
    """Middle value of the period.

    Input: close. Output: a number.
    """
    return windowed("median", sliding.MEDIAN, check_period(timeperiod, 2))


@built_in()
def var(timeperiod: int = 5, nbdev: float = 1.0) -> Indicator:
    """Population variance.

    As in TA-Lib, `nbdev` has no effect.

    Input: close. Output: a number.
    """
    check_number("nbdev", nbdev)
    return windowed("var", sliding.VARIANCE, check_period(timeperiod))


@built_in()
def stddev(timeperiod: int = 5, nbdev: float = 1.0) -> Indicator:
    """Population standard deviation, times nbdev.

    Input: close. Output: a number.
    """
    deviation = windowed("stddev", sliding.DEVIATION, check_period(timeperiod, 2))
    return deviation if check_number("nbdev", nbdev) == 1 else nbdev * deviation


@built_in()
def zscore(timeperiod: int = 20, ddof: int = 0) -> Indicator:
    """Standard deviations above the period's mean.

    `ddof` is 0 for the population's deviation, as in `stddev`, and 1 for the sample's, which
    pandas uses by default. A flat period gives `None`.

    Input: close. Output: a number.
    """
    period, ddof = check_period(timeperiod, 2), check_count("ddof", ddof, 0, 1)
    return windowed(f"zscore[{ddof}]", sliding.ZSCORE, period, option=ddof)


@built_in(price=True)
def linearreg(timeperiod: int = 14) -> Indicator:
    """End of the period's least-squares line.

    Input: close. Output: a number.
    """
    return windowed("linearreg", sliding.LINE_END, check_period(timeperiod, 2))


@built_in()
def correl(timeperiod: int = 30) -> Indicator:
    """Pearson's correlation of two inputs.

    Give them with `.of(a, b)`.

    Inputs: high, low. Output: a number.
    """
    both = pairs(*two_series(f"correl({timeperiod})"))
    return windowed("correl", sliding.CORRELATION, check_period(timeperiod), both)


@built_in()
def beta(timeperiod: int = 5) -> Indicator:
    """Slope of one input's returns on another's.

    Give the index first: `.of(index, stock)`.

    Inputs: high, low. Output: a number.
    """
    returns = (growth(each, 1) for each in two_series(f"beta({timeperiod})", "index, stock"))
    return windowed("beta", sliding.SLOPE, check_period(timeperiod), pairs(*returns))
