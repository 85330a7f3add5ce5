"""Strategies after a feed of bars, before sinks and stock operators, and under a checkpoint.

Each must give the rows of a plain run over the same synthetic days, in which one symbol is
delisted and one is suspended for longer than that takes.
"""

import io
import random

import pandas as pd
import pytest
from reactivex import operators as ops

import rxtrading as rt
from rxtrading.indicators import account, close, hold, sma, symbol
from tests.support import cli, collect

POSITION = hold(close > sma(2), account.bars_held >= 4) * (symbol == "A") + (symbol != "A")
STRATEGIES = {
    "backtest": rt.backtest(POSITION, stop=30, take=40, trail=35, cost_bps=2),
    "portfolio": rt.portfolio(POSITION, size=0.4, stop=30, cost_bps=2, max_gross=2, borrow_bps=99),
}
RESULTS = ["symbol", "close", "target", "units", "fill_price", "cost", "pnl"]
each_strategy = pytest.mark.parametrize("name", STRATEGIES)


def synthetic_days(count=40):
    rng, rows, prices = random.Random(1), [], dict.fromkeys("ABC", 100)
    for at, date in enumerate(pd.bdate_range("2024-03-04", periods=count)):
        for name in "A" + "B" * (at < 12) + "C" * (not 6 <= at < 25):
            first, last = prices[name] + rng.randint(-1, 1), prices[name] + rng.randint(-3, 3)
            high, low, prices[name] = max(first, last) + 1, min(first, last) - 1, last
            rows.append((name, date, first, high, low, last, 10))
    return pd.DataFrame(rows, columns=["symbol", "date", "open", "high", "low", "close", "volume"])


DAYS = synthetic_days()


def plain(name):
    rows = rt.to_frame(rt.read_bars(DAYS).pipe(STRATEGIES[name]))
    assert len(rows) == len(DAYS) + 2 * (name == "portfolio")
    return rows


def assert_same(found, expected):
    names = [*RESULTS, *{"equity"} & {*expected}]
    pd.testing.assert_frame_equal(
        found[names], expected[names], rtol=1e-13, atol=1e-13, check_dtype=False
    )


@each_strategy
@pytest.mark.parametrize("known", [0, 31])
def test_after_a_feed_of_bars(name, known):
    days = collect(rt.read_bars(DAYS))
    feed = rt.live(lambda: days[max(known - 5, 0) :], history=days[:known])
    marked = [rt.bars("1d", watermark="0s", flush=True)] * (name == "portfolio")
    assert_same(rt.to_frame(feed.pipe(*marked, STRATEGIES[name])), plain(name))


def test_a_portfolio_of_a_feed_with_no_watermark_is_refused_when_built():
    with pytest.raises(rt.ParameterError, match="give bars a watermark"):
        rt.live(list).pipe(STRATEGIES["portfolio"])


@each_strategy
@pytest.mark.parametrize(
    "stock",
    [ops.map(lambda row: row), ops.filter(bool), ops.take(1000), ops.share(), ops.retry(1)],
    ids=["map", "filter", "take", "share", "retry"],
)
def test_before_a_stock_operator(name, stock):
    rows = rt.read_bars(DAYS).pipe(STRATEGIES[name], stock)
    assert_same(rt.to_frame(rows), plain(name))


READERS = {
    "csv": pd.read_csv,
    "jsonl": lambda path: pd.read_json(path, lines=True, precise_float=True),
    "parquet": pd.read_parquet,
}


@pytest.mark.parametrize("suffix", READERS)
def test_a_delisted_row_has_no_value_in_further_fields_of_any_type(suffix, tmp_path):
    days = rt.read_bars(DAYS.assign(sector="oil", count=7), keep=["sector", "count"])
    added = rt.with_indicators(up=close > 0, mean=sma(1), n=rt.indicators.bars_since(close < 200))
    path = tmp_path / f"rows.{suffix}"
    collect(days.pipe(added, STRATEGIES["portfolio"], rt.write_rows(path)))
    written = READERS[suffix](path)
    assert_same(written, plain("portfolio"))
    is_added = written.volume == 0
    assert list(written.symbol[is_added]) == ["C", "B"]
    further = written[["sector", "count", "up", "mean", "n"]]
    assert further[is_added].isna().all(axis=None)
    assert further[~is_added].notna().all(axis=None)
    assert set(written.up[~is_added]) == {True}


@each_strategy
def test_the_command_resumes_from_a_checkpoint_after_any_day(name, tmp_path):
    """Each run has one more file. The cuts fall before and after a delisting and a return."""
    query = "--query", f"{__name__}:{name.upper()}"
    saved = "--checkpoint", tmp_path / "saved", "--output", tmp_path / "rows.csv"
    day, paths = DAYS.date.rank(method="dense"), []
    for at, (_, part) in enumerate(DAYS.groupby(pd.cut(day, [0, 5, 14, 16, 23, 26, 40]))):
        paths.append(tmp_path / f"{at}.csv")
        part.to_csv(paths[-1], index=False)
        done = cli("run", *paths, "--bar-width", "1d", *query, *saved)
        assert done.returncode == 0, done.stderr
    whole = cli("run", *paths, *query).stdout
    assert (tmp_path / "rows.csv").read_text() == whole
    assert_same(pd.read_csv(io.StringIO(whole)), plain(name))


BACKTEST, PORTFOLIO = STRATEGIES.values()
