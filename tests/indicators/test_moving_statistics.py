import json

import numpy as np
import pandas as pd
import pytest

from rxtrading import ParameterError, StateError, StepError, with_indicators
from rxtrading.indicators import close, moving, volume
from tests.operators.replays import assert_cuts_change_nothing, random_ticks, real_trades, tick

STATISTICS = ["count", "sum", "mean", "variance", "min", "max", "covariance"]


def indicator_of(statistic, over, **options):
    made = moving(statistic, over, **options)
    return made.of(close, volume) if statistic == "covariance" else made


@pytest.mark.parametrize("statistic", STATISTICS)
@pytest.mark.parametrize("over", [25, "3min", None])
def test_a_statistic_agrees_with_numpy_on_each_window_of_real_trades(statistic, over):
    trades = real_trades().query("symbol == 'SPY'").head(600)
    ours = indicator_of(statistic, over).over(trades.to_dict("records"))
    times, prices, volumes = (trades[name].to_numpy() for name in ("time", "price", "volume"))
    for at, value in enumerate(ours):
        if over == "3min":
            first = np.searchsorted(times, times[at] - pd.Timedelta(over).value, side="right")
        else:
            first = at + 1 - over if over else 0
        x, y = prices[first : at + 1], volumes[first : at + 1]
        if first < 0 or (len(x) < 2 and "variance" in statistic):
            assert value is None
        elif "variance" in statistic:
            expected = np.cov(x, y if statistic == "covariance" else x)[0, 1]
            assert value == pytest.approx(expected, rel=1e-9, abs=1e-11)
        else:
            expected = len(x) if statistic == "count" else getattr(x, statistic)()
            assert value == pytest.approx(expected, rel=1e-12)


def test_a_window_by_time_holds_its_end_and_not_its_start():
    assert moving("count", "2s").over(map(tick, [0, 1, 2, 2, 9])) == [1, 2, 2, 3, 1]


def test_a_partial_window_has_a_value_and_a_missing_input_has_none():
    assert moving("sum", 2, partial=True).over([1, None, 2, float("nan"), 4]) == [
        1,
        None,
        3,
        None,
        6,
    ]


def test_flat_and_huge_values_lose_nothing():
    assert moving("variance", 3).over([0.1] * 3)[-1] == 0
    assert moving("variance", 3, ddof=0).over([1e9 + 1, 1e9 + 2, 1e9 + 3])[-1] == 2 / 3
    assert moving("mean", 2).over([1e300, 1, 2])[-1] == 1.5


def test_a_statistic_by_time_takes_another_input():
    ticks = [tick(0, volume=3), tick(1, volume=4), tick(2, volume=5)]
    assert moving("sum", "2s").of(volume).over(ticks) == [3, 7, 9]


def test_a_value_a_little_out_of_order_counts_as_the_latest():
    assert moving("count", "3s").over(map(tick, [5, 3, 7, 8])) == [1, 2, 3, 2]


def test_a_value_from_before_the_window_is_an_error_that_names_the_cure():
    with pytest.raises(StepError, match=r"'A' at 1970.*1971-01-01.*reorder"):
        moving("count", "3s").over([tick(365 * 86400), tick(0)])


def test_a_window_by_time_is_refused_at_the_limit(monkeypatch):
    monkeypatch.setattr("rxtrading.indicators.library.moving_statistics.MAX_WINDOW_VALUES", 3)
    with pytest.raises(StepError, match="at most 3 values"):
        moving("count", "1s").over([tick(0)] * 4)


@pytest.mark.parametrize("over", [5, "20s", None])
def test_cuts_and_restarts_change_no_statistic(over):
    query = with_indicators(**{name: indicator_of(name, over) for name in STATISTICS})
    assert_cuts_change_nothing(query, random_ticks(0, disorder=3), 0)


@pytest.mark.parametrize("statistic", STATISTICS)
@pytest.mark.parametrize("over", [5, "5s", None])
def test_saved_state_does_not_grow(statistic, over):
    running, sizes = indicator_of(statistic, over).start(), []
    for second in range(1000, 4000):
        running.update(tick(second, 10 + second % 5))
        if second % 2700 == 1299:
            sizes.append(len(json.dumps(running.save())))
    assert sizes[1] < 1.1 * sizes[0]


@pytest.mark.parametrize("other", [{"over": 4}, {"over": "3s"}, {"ddof": 0}, {"partial": True}])
def test_state_saved_with_other_parameters_is_refused(other):
    with pytest.raises(StateError):
        moving("variance", **{"over": 3} | other).start(moving("variance", 3).start().save())


@pytest.mark.parametrize(
    "args", [("mode", 5), ("quantile", 5), ("mean", 0), ("mean", 2.5), ("mean", "5")]
)
def test_a_bad_statistic_or_window_is_refused(args):
    with pytest.raises(ParameterError):
        moving(*args)
