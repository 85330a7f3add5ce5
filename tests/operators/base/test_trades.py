"""A tick that is not a trade reaches no indicator."""

import math

import pandas as pd
import pytest
import reactivex
from reactivex import operators as ops

from rxtrading import (
    Bar,
    InputError,
    ParameterError,
    Row,
    Tick,
    bars,
    compute,
    crossovers,
    from_iterable,
    only_trades,
    only_where,
    rolling,
    with_indicators,
)
from rxtrading.core.columns import as_ticks
from rxtrading.core.streams.feed import Feed
from rxtrading.core.symbols import Symbols
from rxtrading.indicators import close, obv, sma, vwap
from tests.support import collect

GOOD = [Tick("A", 0, 10.0, 1.0), Tick("A", 9, 12.0, None)]
BAD = [Tick("A", 1, price, 1.0) for price in (0.0, -1.0, math.nan, math.inf, None)]
TICKS = [GOOD[0], *BAD, Tick("B", 2, 0.0, 1.0), Tick("A", 3, 1.0, -5.0), GOOD[1]]
FORMS = {
    "batch": lambda ticks: [as_ticks(ticks, Symbols())],
    "one by one": lambda ticks: [[tick] for tick in ticks],
    "rows": lambda ticks: [[Row(tick._asdict() | {"venue": "X"}) for tick in ticks]],
    "batches of one": lambda ticks: [as_ticks([tick], Symbols()) for tick in ticks],
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("operator", "name", "expected"),
    [
        (with_indicators(mean=sma(2)), "mean", [None, 11]),
        (crossovers("price", 5), "side", []),
        (only_where(close < 100), "price", [10, 12]),
        (rolling(2), "average", [10, 11]),
    ],
)
def test_it_is_dropped_and_counted(operator, name, expected, form):
    with Feed(operator) as feed:
        found = [e for burst in FORMS[form](TICKS) for some in feed.push(burst) for e in some]
        assert [getattr(event, name) for event in found] == expected
        assert feed.scope.health.drops == {"bad price": 6, "negative size": 1}


@pytest.mark.parametrize("form", ["one by one", "rows"])
def test_a_price_that_is_no_number_is_refused(form):
    (burst,) = FORMS[form]([Tick("A", 0, "high", 1.0)])
    with pytest.raises(InputError, match="prices and volumes must be numbers"):
        collect(from_iterable(burst).pipe(with_indicators(mean=sma(2))))


def test_bars_frames_and_single_indicators_agree_on_what_is_a_trade():
    values = (1.0, 0.0, -0.0, -1.0, math.nan, math.inf, -math.inf, 5e-324)
    pairs = [(price, size) for price in values for size in values]
    ticks = [Tick("A", n * 10**9, *pair) for n, pair in enumerate(pairs)]
    trades = [t.time for t in ticks if t.price in (1.0, 5e-324) and t.volume not in (-1, -math.inf)]
    source = from_iterable(ticks)
    assert [tick.time for tick in collect(source.pipe(only_trades()))] == trades
    assert [row.time for row in collect(source.pipe(with_indicators(x=close)))] == trades
    assert [bar.start for bar in collect(source.pipe(bars("1s")))] == trades
    frame = pd.DataFrame(pairs, columns=["price", "volume"])
    for found in sma(1).over(ticks), compute(frame, x=sma(1)).x:
        assert [t.time for t, x in zip(ticks, found, strict=True) if pd.notna(x)] == trades


SPREAD = [Tick("A", at, price) for at, price in enumerate([1.0, 0.0, -2.0, math.nan])]


@pytest.mark.parametrize(
    "operators",
    [
        [only_trades(allow_nonpositive=True), with_indicators(mean=sma(2))],
        [only_where(close < 5, allow_nonpositive=True), with_indicators(mean=sma(2))],
        [rolling(2, allow_nonpositive=True), with_indicators(mean=sma(2))],
    ],
)
def test_zero_and_negative_prices_are_accepted_on_request_from_there_on(operators):
    assert [row.mean for row in collect(from_iterable(SPREAD).pipe(*operators))] == [None, 0.5, -1]


def test_with_indicators_says_where_that_option_goes():
    with pytest.raises(ParameterError, match=r"only_trades\(allow_nonpositive=True\)"):
        with_indicators(mean=sma(2), allow_nonpositive=True)


def test_crossovers_accepts_negative_prices_on_request():
    signals = from_iterable(SPREAD).pipe(crossovers("price", -1, allow_nonpositive=True))
    assert [signal.side for signal in collect(signals)] == ["sell"]


@pytest.mark.parametrize(
    "event", [Bar("A", 0, -1.0, -1.0, -1.0, -1.0, 1.0, 9, 9), Row(symbol="A", time=0, price=-1.0)]
)
def test_other_events_are_not_judged(event):
    rows = reactivex.of(event).pipe(ops.map(lambda same: same), with_indicators(x=close * 2))
    assert [row.x for row in collect(rows)] == [-2]


def test_a_tick_with_no_size_has_no_weight_and_no_value():
    ticks = [Tick("A", 0, 10.0, 1.0), Tick("A", 1, 99.0), Tick("A", 2, 20.0, 3.0)]
    rows = collect(from_iterable(ticks).pipe(with_indicators(mean=vwap(), flow=obv())))
    assert [(row.mean, row.flow) for row in rows] == [(10, 1), (None, None), (17.5, 4)]
