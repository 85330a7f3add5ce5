import numpy as np
import pytest

from rxtrading import ParameterError, with_indicators
from rxtrading.core.time import MINUTE
from rxtrading.indicators import close, regression, volume
from tests.operators.replays import (
    assert_cuts_change_nothing,
    pandas_bars,
    random_ticks,
    real_trades,
    tick,
)


def fits(over, y, *xs):
    names = [f"x{at}" for at in range(len(xs))]
    rows = [dict(zip(["y", *names], row, strict=True)) for row in np.c_[y, *xs].tolist()]
    return regression(over, "y", **{name: name for name in names}).over(rows)


def lstsq(y, *xs):
    """Intercept, coefficients, last residual and R squared. Centring keeps NumPy accurate."""
    x = np.c_[*xs]
    shifted = x - x[0]
    centred = shifted - shifted.mean(axis=0)
    slopes = np.linalg.lstsq(centred, y - y.mean())[0]
    residuals = y - y.mean() - centred @ slopes
    intercept = y.mean() - x.mean(axis=0) @ slopes
    return [intercept, *slopes, residuals[-1], 1 - residuals.var() / y.var()]


def assert_agrees(over, y, *xs):
    ours = fits(over, y, *xs)
    assert ours[: over - 1] == [None] * (over - 1)
    for end in range(over, len(y) + 1):
        expected = lstsq(*(column[end - over : end] for column in (y, *xs)))
        np.testing.assert_allclose(ours[end - 1], expected, rtol=1e-8, atol=1e-10)


@pytest.mark.parametrize("regressors", [1, 2, 5])
def test_each_window_agrees_with_lstsq(regressors):
    rng = np.random.default_rng(regressors)
    xs = rng.normal(size=(regressors, 120))
    assert_agrees(20, rng.normal(size=regressors) @ xs + rng.normal(3, size=120), *xs)


def test_real_prices_on_real_prices_agree_with_lstsq():
    bars = pandas_bars(real_trades(), MINUTE)
    closes = bars.pivot(index="start", columns="symbol", values="close").dropna()
    assert len(closes) > 300
    assert_agrees(30, *(closes[symbol].to_numpy() for symbol in ("SPY", "AIG", "BAC", "IBM")))


def test_large_and_nearly_constant_regressors_keep_their_digits():
    rng = np.random.default_rng(0)
    a, b = 1e9 + rng.normal(0, 0.01, 60), 65_000 + rng.integers(0, 3, 60) / 100
    assert_agrees(30, 2 * (a - 1e9) - (b - 65_000) + rng.normal(0, 0.001, 60), a, b)


@pytest.mark.parametrize(
    "copy",
    [
        lambda a, b: a,
        lambda a, b: 0.1 * a + 7,
        lambda a, b: 0.3 * a - 0.3 * b,
        lambda a, b: 0 * a + 0.1,
        lambda a, b: 0 * a,
    ],
)
def test_a_collinear_regressor_gets_zero_and_the_rest_are_as_without_it(copy):
    rng = np.random.default_rng(0)
    y, a, b, c = rng.normal(180, 0.5, size=(4, 25))
    ours = list(fits(25, y, a, b, copy(a, b), c)[-1])
    assert ours.pop(3) == 0
    np.testing.assert_allclose(ours, lstsq(y, a, b, c), rtol=1e-8)


def test_a_flat_target_has_no_r_squared():
    assert fits(3, [5, 5, 5], [1, 2, 4])[-1] == (5, 0, 0, None)


def test_a_huge_or_tiny_value_leaves_no_trace():
    assert fits(2, [1e300, 1e-300, 3, 5], [-1e300, 5e-324, 1, 2])[-1] == (1, 2, 0, 1)


def test_a_window_by_time_has_a_fit_while_it_has_enough_values():
    ticks = [tick(0, 3, 1), tick(1, 5, 2), tick(2, 9, 3), tick(9, 1, 1)]
    assert regression("2s", close, slope=volume).slope.over(ticks) == [None, 2, 4, None]


@pytest.mark.parametrize("over", [8, "40s", None])
def test_cuts_and_restarts_change_no_fit(over):
    query = with_indicators(fit=regression(over, close, size=volume, before=close.lag()))
    assert_cuts_change_nothing(query, random_ticks(0), 0)


@pytest.mark.parametrize(
    ("over", "named"), [(5, {}), (2, {"a": "a", "b": "b"}), (5, {"residual": "a"}), (5, {"a": 1})]
)
def test_a_regression_that_cannot_be_fitted_is_refused(over, named):
    with pytest.raises(ParameterError):
        regression(over, close, **named)
