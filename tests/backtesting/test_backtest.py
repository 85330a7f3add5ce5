"""`backtest`: its arithmetic, that it cannot see ahead, its state and its refusals."""

import json
import math
import random
from pathlib import Path

import numpy as np
import pytest
from reactivex import compose, never

from rxtrading import (
    InputError,
    ParameterError,
    Row,
    StateError,
    StepError,
    Tick,
    across_symbols,
    backtest,
    bars,
    checkpoint,
    crossovers,
    live,
    read_bars,
    read_ticks,
)
from rxtrading.core.joining import joined
from rxtrading.core.schema import SIGNALS, TICKS
from rxtrading.core.streams.feed import Feed
from rxtrading.core.streams.stream import Stream
from rxtrading.core.symbols import Symbols
from rxtrading.indicators import close, combine, ema, field, indicator, macd, roc, sma, where
from tests.backtesting.plain_backtest import WANT, bar, plain_rows, random_bars, source
from tests.operators.replays import assert_cuts_change_nothing, assert_marbles, run
from tests.plain_loop import HOUR
from tests.support import SAMPLE, collect

WORKED = [bar(0, 100, 100, 1), bar(1, 100, 110, 1), bar(2, 120, 130, 0), bar(3, 125, 90, 0)]


def column(rows, name):
    return [row[name] for row in rows]


def test_the_worked_example():
    rows, _ = run(backtest("want", size=1000, cost_bps=10), WORKED)
    assert column(rows, "target") == [1, 1, 0, 0]
    assert column(rows, "units") == [0, 10, 10, 0]
    assert column(rows, "fill_price") == [None, 100, None, 125]
    assert column(rows, "cost") == [0, 1, 0, 1.25]
    assert column(rows, "pnl") == [0, 99, 200, -51.25]


def test_each_bar_leaves_at_once():
    given, units = dict(zip("abcd", WORKED, strict=True)), {"o": 0.0, "x": 10.0}
    query = backtest("want", size=1000)
    assert_marbles(query, "-a-b--c-d-|", "-o-x--x-o-|", given, units, lambda row: row.units)


@pytest.mark.parametrize("fill", ["next_open", "close"])
@pytest.mark.parametrize("seed", range(8))
def test_it_equals_the_plain_loop(seed, fill):
    given, terms = random_bars(seed), {"size": 777, "cost_bps": 3.5, "fill": fill}
    expected = plain_rows(given, column(given, "want"), **terms)
    rows, _ = run(backtest(WANT, **terms), given)
    for name in ("symbol", "start", "want", "target", "units", "fill_price"):
        assert column(rows, name) == column(expected, name)
    for name in ("cost", "pnl"):
        assert column(rows, name) == pytest.approx(column(expected, name), abs=1e-11)


@pytest.mark.parametrize(
    ("position", "plain"),
    [
        (close > field("open"), lambda each: each.close > each.open),
        (WANT, lambda each: each.want),
        (field("want").fill(0), lambda each: each.want or 0),
        (field("want") * 2, lambda each: 2 * (each.want or 0)),
        (-0.5, lambda _: -0.5),
        (True, lambda _: 1),
    ],
    ids=["condition", "ffill", "fill", "arithmetic", "number", "true"],
)
def test_a_position_is_an_indicator_a_field_or_a_number(position, plain):
    given = random_bars(1)
    rows = collect(source(given).pipe(backtest(position)))
    assert column(rows, "pnl") == column(plain_rows(given, list(map(plain, given))), "pnl")


@pytest.mark.parametrize("fill", ["next_open", "close"])
@pytest.mark.parametrize("seed", range(10))
def test_changing_later_bars_changes_no_earlier_row(seed, fill):
    rng, given = random.Random(seed), random_bars(seed, 40)
    query = backtest((ema(3) > sma(6)) - (close < sma(4)), cost_bps=2, fill=fill)
    rows, _ = run(query, given)
    for first in rng.sample(range(1, len(given)), 4):
        changed = [
            Row(each._asdict(), open=rng.uniform(1, 500), close=rng.uniform(1, 500))
            for each in given[first:]
        ]
        other, _ = run(query, given[:first] + changed)
        assert other[:first] == rows[:first]
        assert other[first:] != rows[first:]


@pytest.mark.parametrize("seed", range(3))
def test_cuts_and_restarts_change_nothing(seed):
    position = (ema(3) > sma(6)) - 0.5
    assert_cuts_change_nothing(backtest(position, cost_bps=1), random_bars(seed, 60), seed)
    assert_cuts_change_nothing(backtest(WANT, fill="close"), random_bars(seed, 60), seed)


def test_state_from_before_stops_goes_on_with_its_waiting_order():
    """It holds 10 units at a close of 99, and is to sell them."""
    saved = json.loads(Path(__file__).with_name("backtest_version_3.json").read_text())
    with Feed(backtest(close > close.lag(), size=1000, cost_bps=10), saved) as feed:
        (rows,) = feed.push([bar(3, 98, 100), bar(4, 125, 125)])
    assert column(rows, "units") == [0, 8]
    assert column(rows, "pnl") == pytest.approx([-10 - 0.98, -1])


def test_state_of_other_terms_is_refused():
    with Feed(backtest("want")) as feed:
        feed.push(WORKED)
        saved = feed.save()
    with pytest.raises(StateError, match=r"cost_bps=0\.0"):
        Feed(backtest("want", cost_bps=1), saved)


@pytest.mark.parametrize(
    ("position", "last", "cause"),
    [
        ("want", bar(2, 100, 100, math.inf), "'A' from 2024-03-03.*the position is inf"),
        (field("want"), bar(2, 100, 100, -math.inf), "the position is -inf"),
        ("want", bar(2, 100, 100, "long"), "position must be a number.*2024-03-03.*'long'"),
        ("want", bar(2, 100, 100, "1"), "position must be a number"),
        (combine(lambda c: "up" if c > 200 else c, close), bar(2, 100, 300), "it is 'up'"),
        ("want", bar(2, 0, 100, 1), r"fill at its open, 0\.0, which must be above zero"),
        ("want", bar(2, -3, 100, 1), r"fill at its open, -3\.0"),
        ("want", bar(2, 100, math.nan, 1), "it has no close"),
        ("want", bar(1, 100, 100), "must come once, in time order"),
        ("want", bar(0, 100, 100), "after one that ends at 2024-03-03"),
    ],
)
def test_a_bar_that_cannot_be_traded_is_an_error_after_the_rows_before_it(position, last, cause):
    rows, errors = [], []
    given = [bar(0, 100, 100, 0.0), bar(1, 100, 100, 1.0), last]
    source(given).pipe(backtest(position)).subscribe(rows.append, errors.append)
    assert len(rows) == 2
    with pytest.raises(InputError, match=cause):
        raise errors[0]


@indicator(start=0, warmup=1, outputs=["side", "price"])
def signal(state, price):
    return state, (1 if price > 100 else None, price)


SIGNALLED = [
    bar(day, 100, close, want)
    for day, (close, want) in enumerate([(99, None), (101, 1), (99, None)])
]


@pytest.mark.parametrize(
    "make",
    [
        lambda: field("want"),
        lambda: signal().side,
        lambda: combine(lambda price: 1 if price > 100 else None, close),
        lambda: where(close > 100, 1, None),
        lambda: where(close > 100, 1, where(close < 50, -1, None)),
    ],
    ids=["field", "step", "function", "where", "nested"],
)
def test_no_value_that_may_mean_as_before_is_refused_and_either_advice_works(make):
    position = make()
    with pytest.raises(InputError, match=r"2024-03-03.*\.ffill\(\) or \.fill\(0\)"):
        run(backtest(position), SIGNALLED)
    assert column(run(backtest(position.ffill()), SIGNALLED)[0], "target") == [0, 1, 1]
    assert column(run(backtest(position.fill(0)), SIGNALLED)[0], "target") == [0, 1, 0]


def test_a_checkpoint_takes_the_advice_and_then_holds_to_it():
    with Feed(backtest("want")) as feed:
        feed.push(SIGNALLED[:2])
        saved = feed.save()
    with Feed(backtest(WANT), saved) as feed:
        assert column(feed.push(SIGNALLED[2:])[0], "target") == [1]
        saved = feed.save()
    with pytest.raises(StateError, match=r"saved with \.ffill\(\)"):
        Feed(backtest("want"), saved)


def test_the_top_symbol_is_sold_when_it_loses_its_rank():
    ranks = {"A": [1, None, None], "B": [2, 1, 1]}
    given = [bar(day, 100, 100, ranks[name][day], name) for day in range(3) for name in "AB"]
    rows, _ = run(backtest(field("want") <= 1), given)
    assert column(rows, "units") == [0, 0, 100, 0, 0, 100]


def test_a_position_that_starts_anew_each_day_is_flat_until_it_has_a_value():
    given = [bar(number, 100, 100 + number, width=8 * HOUR) for number in range(5)]
    rows, _ = run(backtest((close > close.lag()).restart("1d")), given)
    assert column(rows, "target") == [0, 1, 1, 0, 1]


def test_a_bar_with_no_open_is_an_error_only_where_an_order_would_fill():
    given = [bar(0, 100, 100), bar(1, 100, 110), Row(bar(2, 1, 120)._asdict(), open=None)]
    assert column(run(backtest(1, size=1000), given)[0], "pnl") == [0, 100, 100]
    with pytest.raises(InputError, match=r"'A' from 2024-03-03.*its open, and there is none"):
        run(backtest(1), given[1:])


def test_closes_alone_are_refused_and_can_be_filled_at_the_close():
    given = [Row(each._asdict(), open=None, high=None, low=None) for each in WORKED]
    with pytest.raises(InputError, match='fill="close"'):
        run(backtest(1), given)
    assert column(run(backtest(1, size=100, fill="close"), given)[0], "pnl") == [0, 10, 20, -40]


def test_a_negative_price_is_no_error_where_nothing_fills():
    given = [bar(0, 10, 10), bar(1, 10, 10), bar(2, -5, -2)]
    assert column(run(backtest(1, size=10), given)[0], "pnl") == [0, 0, -12]


def test_a_failing_step_is_named():
    with pytest.raises(StepError, match="ZeroDivisionError"):
        run(backtest(combine(lambda price: 1 // (int(price) - 130), close)), WORKED)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: backtest(1, cost_bps=-1), "cost_bps must be a finite number of at least 0"),
        (lambda: backtest(math.inf), "position must be a finite number"),
        (lambda: backtest(math.nan), "position must be a finite number"),
        (lambda: backtest(None), "expected an indicator"),
        (lambda: backtest(np.ones(3)), "make it a column of the bars"),
        (lambda: backtest(macd()), "several outputs"),
        (lambda: backtest(1, size=0), "size must be"),
        (lambda: backtest(1, fill="open"), "'next_open' or 'close'"),
        (lambda: Stream(never(), TICKS).pipe(backtest(1)), r'these are ticks: put bars\("5min"\)'),
        (lambda: read_ticks(SAMPLE).pipe(bars(), backtest("clse")), "did you mean close"),
        (lambda: read_ticks(SAMPLE).pipe(bars(), backtest(1), backtest(0)), "already taken"),
        (lambda: Stream(never(), SIGNALS).pipe(backtest(1)), "a > b"),
    ],
)
def test_a_wrong_call_is_refused_when_it_is_built(make, cause):
    with pytest.raises(ParameterError, match=cause):
        make()


def test_a_position_that_reads_a_missing_field_is_refused_when_it_is_built():
    with pytest.raises(InputError, match="no field 'place'"):
        read_ticks(SAMPLE).pipe(bars(), backtest(field("place") <= 2))


def test_ticks_from_a_stock_source_are_refused():
    with pytest.raises(InputError, match="no field 'start'"):
        collect(source([Tick("A", 0, 1.0)]).pipe(backtest(1)))


def test_on_paper_after_a_history_it_gives_what_the_file_gives():
    ticks = collect(read_ticks(SAMPLE))
    query = compose(bars(flush=False), backtest(ema(5) > ema(12), cost_bps=1))
    on_file = collect(query(read_ticks(SAMPLE)))
    on_paper = live(lambda: ticks[2400:], history=source(ticks[:2500]))
    assert any(column(on_file, "units"))
    assert collect(query(on_paper)) == on_file


def test_the_strongest_of_a_growing_file_resume_from_a_checkpoint(tmp_path):
    files = sorted((SAMPLE.parent / "bars").iterdir())
    lines = [f"{line},{file.stem}\n" for file in files for line in file.read_text().split()[1:100]]
    lines = ["date,open,high,low,close,volume,symbol\n", *sorted(lines)]

    def run_on(count, *last):
        (tmp_path / "days.csv").write_text("".join(lines[: 1 + 6 * count]))
        ranks, strongest = across_symbols(roc(5), place="rank"), backtest(field("place") <= 2)
        return collect(read_bars(tmp_path / "days.csv").pipe(ranks, strongest, *last))

    resumed = [row for days in (3, 40, 99) for row in run_on(days, checkpoint(tmp_path / "saved"))]
    assert any(column(resumed, "units"))
    assert resumed == run_on(99)


@pytest.mark.parametrize("given", [WORKED, [joined([WORKED], Symbols())]], ids=["rows", "columns"])
def test_a_signal_can_keep_its_price(given):
    signals = collect(source(given).pipe(crossovers(close, 115, keep=["close"])))
    assert signals == [
        Row(symbol="A", time=WORKED[2].time, side="buy", close=130),
        Row(symbol="A", time=WORKED[3].time, side="sell", close=90),
    ]


@pytest.mark.parametrize(("keep", "cause"), [("clse", "did you mean close"), ("time", "taken")])
def test_a_field_that_a_signal_cannot_keep_is_refused(keep, cause):
    with pytest.raises(ParameterError, match=cause):
        read_ticks(SAMPLE).pipe(bars(), crossovers(close, 115, keep=keep))
