import numpy as np
import pytest

from rxtrading import Bar, InputError, ParameterError, Tick, tick_bars, volume_bars
from tests.operators.replays import (
    assert_cuts_change_nothing,
    assert_marbles,
    batch_of,
    frame_of,
    random_ticks,
    real_trades,
    run,
    tick,
)
from tests.plain_loop import SECOND

VOLUMES = {volume: tick(0, volume=volume) for volume in range(10)} | {"b": tick(0, symbol="B")}


@pytest.mark.parametrize(
    ("query", "given", "expected"),
    [
        (tick_bars(2, flush=False), "1-b-2-3-4-5-|", "----3---7---|"),
        (tick_bars(2), "1-2-4-|", "--3---(4,|)"),
        (tick_bars(2, idle="3s"), "1----2-3-|", "---1---5-|"),
        (volume_bars(5), "2-3-4-4-9-1-|", "--5---8-9---(1,|)"),
    ],
)
def test_a_bar_comes_with_the_tick_that_fills_it(query, given, expected):
    assert_marbles(query, given, expected, VOLUMES, {}, lambda bar: int(bar.volume))


def test_a_bar_spans_its_trades_and_leaves_out_bad_prices():
    ticks = [tick(2, 5), tick(9, -1), tick(4, 7, "nan"), tick(1, 4), tick(3, 6)]
    made, health = run(tick_bars(4), ticks)
    assert made == [Bar("A", SECOND, 4, 7, 4, 7, 3, 4 * SECOND, 3 * SECOND)]
    assert health.drops == {"bad price": 1}
    assert run(tick_bars(4, allow_nonpositive=True), ticks)[0][0].low == -1


def test_tick_bars_agree_with_pandas_on_real_trades():
    trades = real_trades()
    ours = frame_of(run(tick_bars(500, flush=True), batch_of(trades))[0])
    groups = trades.groupby([trades.symbol, trades.groupby("symbol").cumcount() // 500])
    expected = groups.price.agg(["first", "max", "min", "last"]).assign(volume=groups.volume.sum())
    ours = ours.sort_values("symbol", kind="stable")
    np.testing.assert_array_equal(ours[["open", "high", "low", "close", "volume"]], expected)


@pytest.mark.slow
def test_volume_bars_agree_with_a_plain_loop_on_real_trades():
    trades, held, expected = real_trades(), {}, []
    for symbol, time, price, volume in trades.itertuples(index=False):
        held[symbol] = held.get(symbol, 0) + volume
        if held[symbol] >= 100_000:
            expected.append((symbol, time, price, held.pop(symbol)))
    made, _ = run(volume_bars(100_000, flush=False), batch_of(trades))
    assert [(bar.symbol, bar.time, bar.close, bar.volume) for bar in made] == expected


@pytest.mark.parametrize("query", [tick_bars(7, flush=True), volume_bars(22.5, flush=True)])
@pytest.mark.parametrize("seed", range(3))
def test_cuts_and_restarts_change_no_activity_bar(query, seed):
    assert_cuts_change_nothing(query, random_ticks(seed, disorder=3), seed)


def test_ticks_without_volumes_are_refused():
    with pytest.raises(InputError, match="no volumes"):
        run(volume_bars(5), [Tick("A", 0, 1.0)])


@pytest.mark.parametrize("make", [tick_bars, volume_bars])
@pytest.mark.parametrize("size", [0, -1, "5", float("nan"), True])
def test_a_bad_size_is_refused(make, size):
    with pytest.raises(ParameterError):
        make(size)
