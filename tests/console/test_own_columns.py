"""A user's own pipeline on the console. Expected figures come from TA-Lib or from arithmetic."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
import reactivex
import talib
from reactivex import operators

from rxtrading import (
    Bar,
    Request,
    Tick,
    TickBatch,
    answers,
    backtest,
    bars,
    breakouts,
    crossovers,
    from_iterable,
    keyed_scan,
    read_bars,
    read_quotes,
    tick_bars,
    with_indicators,
)
from rxtrading.console.client_timing import ClientTiming
from rxtrading.core.streams.stage import operator
from rxtrading.indicators import close, ema, macd, rsi, sma
from tests.console.frames import MINUTE, OPENING, Watched, below, line_with, ticks

WAVE = [round(100 + 5 * np.sin(at / 4) + at % 3, 2) for at in range(51)]
BRAILLE = re.compile("[\u2801-\u28ff]")


def cells(frame, symbol):
    """The symbol's figures in the watch list, by their titles."""
    titles = line_with(frame, "Watch").split()
    values = re.search(rf"^.{symbol} .*", frame, re.M)[0][1:].split()
    return dict(zip(titles[1:], values[1:], strict=False))


def listed(watched):
    frame = watched.frame(100, 20)
    return re.findall(r"^.([A-Z]\w*) +\d", frame, re.M)


def parts_of_chart(watched, **size):
    """The text of the candles, and of each panel by its title line."""
    watched.press("tab")
    candles, *rest = re.split(r"^(.*╌.*)\n", watched.frame(**size), flags=re.M)
    titles = (" ".join(title.replace("╌", "").split()) for title in rest[::2])
    return candles, dict(zip(titles, rest[1::2], strict=True))


def test_a_price_overlays_the_candles_and_an_oscillator_gets_a_panel_whatever_their_names():
    lines = with_indicators(rsi=sma(5), ema_14=rsi(14))
    watched = Watched(ticks({"ACME": WAVE}).pipe(bars(), lines))
    candles, panels = parts_of_chart(watched, width=120, height=30)
    closes = np.array(WAVE)
    strength = talib.RSI(closes)
    assert f"ACME  rsi {closes[-5:].mean():.2f} ─" in candles
    assert BRAILLE.search(candles)
    ((title, panel),) = panels.items()
    assert title == f"ema_14 {strength[-1]:.2f}"
    assert re.findall(r"├ (\S+)", panel) == [
        f"{np.nanmax(strength):.2f}",
        f"{np.nanmin(strength):.2f}",
    ]
    top, *_, bottom = (line for line in panel.splitlines() if re.search("[│├]", line))
    assert BRAILLE.match(top[2 * np.nanargmax(strength)])
    assert BRAILLE.match(bottom[2 * np.nanargmin(strength)])
    assert min(map(float, re.findall(r"┤ +([\d.]+)", candles))) > 90


def test_the_outputs_of_one_indicator_share_a_panel():
    watched = Watched(ticks({"ACME": WAVE}).pipe(bars(), with_indicators(m=macd(3, 6, 4))))
    (title,) = parts_of_chart(watched, width=120, height=30)[1]
    expected = [line[-1] for line in talib.MACD(np.array(WAVE), 3, 6, 4)]
    assert list(map(float, title.split()[1::2])) == pytest.approx(expected, abs=1e-4)


def test_an_oscillator_that_crossovers_names_stays_off_the_price_axis():
    steps = bars(), with_indicators(r=rsi(3)), crossovers("r", 50)
    watched = Watched(ticks({"ACME": WAVE}).pipe(*steps))
    assert "gap" not in watched.frame()
    candles, panels = parts_of_chart(watched, width=120, height=30)
    assert "▲BUY" in candles
    assert not BRAILLE.search(candles)
    assert [title.split()[0] for title in panels] == ["r"]


def test_panels_that_find_no_room_are_counted_and_a_key_brings_them():
    lines = with_indicators(a=rsi(3), b=rsi(4), c=rsi(5))
    watched = Watched(ticks({"ACME": WAVE}).pipe(bars(), lines))
    seen = []
    for _ in range(4):
        title = line_with(watched.frame(), "╌")
        assert title.endswith("+2 more")
        assert "o panels" in watched.frame()
        seen.append(title.split()[0])
        watched.press("o")
    assert seen == ["a", "b", "c", "a"]


@pytest.mark.parametrize("make_bars", [bars(), tick_bars(10)])
def test_the_forming_bar_moves_with_each_tick(make_bars):
    feed = reactivex.Subject()
    watched = Watched(feed.pipe(make_bars))
    feed.on_next(Tick("OTHER", OPENING, 1.0))  # a stream's first tick waits for a second
    extents = []
    for second, price in enumerate([100, 104, 96, 102]):
        tick = Tick("ACME", OPENING + second * 10**9, float(price))
        feed.on_next(tick)
        watched.dashboard.watch([tick])
        chart = watched.frame(height=40).split("ACME ─")[1].split("Newest")[0].splitlines()[1:-2]
        extents.append("".join(line[0] for line in chart).replace("┈", " "))
    flat, rising, falling, back = extents
    assert len(flat.strip()) == 1
    assert rising.count("█") > len(rising) * 0.85  # the body is the whole range
    assert falling.rstrip()[-3] == "█" and falling.lstrip()[1] == "│"
    assert back.count("█") / len(back.strip()) == pytest.approx(2 / 8, abs=0.08)


def test_the_list_is_sorted_by_each_column_in_turn_and_empty_cells_go_last():
    prices = {"A": [9, 1, 2, 2, 2], "B": [1, 5, 7, 3], "C": [4, 5, 4], "D": [8]}
    watched = Watched(ticks(prices).pipe(bars(), with_indicators(mean=sma(2))))
    watched.press("tab", "tab")
    orders = []
    for key in "sssrs":
        watched.press(key)
        title = re.search(r"\w+[↓↑]", line_with(watched.frame(), "Watch"))
        orders.append((title and title[0], "".join(listed(watched))))
    assert orders == [
        ("last↓", "DCBA"),
        ("change↓", "BCDA"),
        ("mean↓", "BCAD"),
        ("mean↑", "ACBD"),
        (None, "ABCD"),
    ]


def test_sorting_finds_a_quiet_symbol_in_the_whole_market_but_keeps_to_a_given_list():
    prices = {f"S{n}": [n + 1] * 3 for n in range(60)} | {"QUIET": [500]}
    for symbols, first in ([], ["QUIET", "S59"]), (["S3", "S7"], ["S7", "S3"]):
        watched = Watched(ticks(prices), symbols)
        watched.press("tab", "tab", "s")
        assert listed(watched)[:2] == first


def test_the_sorted_column_is_shown_though_it_did_not_fit():
    many = {f"average_{n}": ema(n) for n in range(2, 9)}
    watched = Watched(ticks({"ACME": WAVE}).pipe(bars(), with_indicators(**many)))
    assert "average_8" not in line_with(watched.frame(), "Watch")
    watched.press(*"s" * 9)
    assert "average_8↓" in line_with(watched.frame(), "Watch")


def bar_frame(symbol, opens, closes, step="1D"):
    starts = pd.date_range("2024-03-04", periods=len(opens), freq=step)
    edges = {"high": np.maximum(opens, closes), "low": np.minimum(opens, closes)}
    return pd.DataFrame({"symbol": symbol, "time": starts, "open": opens, **edges, "close": closes})


@pytest.mark.parametrize(
    "after", [[], [operators.filter(lambda row: True), with_indicators(c=close)]]
)
def test_a_backtest_shows_position_and_pnl_so_far(after):
    frame = pd.concat(
        [
            bar_frame("UP", [100, 100, 120, 125], [100, 110, 130, 140]),
            bar_frame("DOWN", [50, 50, 45, 40], [50, 45, 40, 30]),
        ]
    ).sort_values("time", kind="stable")
    watched = Watched(read_bars(frame).pipe(backtest(1, size=1000, cost_bps=10), *after))
    text = watched.frame(100, 40)
    # 10 units from 100 to 140, and 20 from 50 to 30, each less a cost of 1.
    assert cells(text, "UP").items() >= {"position": "10.00", "pnl": "+399.00"}.items()
    assert cells(text, "DOWN").items() >= {"position": "20.00", "pnl": "-401.00"}.items()
    assert "Total pnl -2.00" in text
    assert list(parts_of_chart(watched, width=100, height=40)[1])[:2] == [
        "pnl 399.00",
        "position 10.00",
    ]


def test_fields_that_only_have_the_names_of_a_backtest_are_shown_as_they_are():
    alike = with_indicators(**dict.fromkeys(["units", "fill_price", "cost", "pnl"], close))
    text = Watched(ticks({"ACME": [10, 20, 30]}).pipe(bars(), alike)).frame(120, 30)
    assert cells(text, "ACME")["pnl"] == "30.00"
    assert "position" not in text


def test_a_file_of_bars_is_priced_by_its_own_and_charted_by_the_longer_ones():
    prices = np.arange(100.0, 112.0)
    watched = Watched(read_bars(bar_frame("ACME", prices, prices + 1, "1min")).pipe(bars("5min")))
    assert cells(watched.frame(), "ACME")["last"] == "112.00"
    assert len(watched.dashboard._market.history(0)) == 3
    assert "╵00:00" in watched.frame()


@pytest.mark.parametrize("lacking", [["open"], ["open", "high", "low", "volume"]])
def test_a_bar_that_lacks_fields_is_drawn_from_its_other_prices(lacking):
    starts = [OPENING + at * 5 * MINUTE for at in range(3)]
    whole = [
        Bar("ACME", start, price, price, price, price, 1.0, start + 5 * MINUTE, start + 5 * MINUTE)
        for start, price in zip(starts, [100.0, 104.0, 102.0], strict=True)
    ]
    partial = [bar._replace(**dict.fromkeys(lacking)) for bar in whole]
    expected, drawn = (
        parts_of_chart(Watched(from_iterable(each).pipe(with_indicators(mean=sma(2)))))[0]
        for each in (whole, partial)
    )
    assert drawn == expected
    assert re.search("[▀▄█]", drawn)


def test_quotes_are_priced_at_the_mid():
    times = pd.date_range("2024-03-04", periods=2, freq="1min")
    frame = pd.DataFrame({"symbol": "EUR", "time": times, "bid": [1.0, 1.5], "ask": [1.5, 2.0]})
    shown = cells(Watched(read_quotes(frame).pipe(bars())).frame(), "EUR")
    assert (shown["last"], shown["change"]) == ("1.7500", "+40.00%")


def test_the_fields_of_a_users_own_record_are_columns():
    class Mood(NamedTuple):
        symbol: str
        mood: str
        seen: float

    def count(seen, bar):
        return seen + 1, Mood(bar.symbol, "glad" if bar.close > 2 else "sad", seen + 1.0)

    watched = Watched(ticks({"A": [1, 1, 1], "B": [3, 3]}).pipe(bars(), keyed_scan(count, 0)))
    assert cells(watched.frame(), "A").items() >= {"mood": "sad", "seen": "3.0000"}.items()
    watched.press("s", "s", "s", "r")
    assert listed(watched) == ["B", "A"]


def halves():
    events = [Tick("ACME", OPENING + at * 5 * MINUTE, price) for at, price in enumerate(WAVE)]
    return from_iterable(events[:20]), from_iterable(events[20:])


@pytest.mark.parametrize(
    "source",
    [
        reactivex.concat(*halves()),
        reactivex.defer(lambda _: ticks({"ACME": WAVE})),
        reactivex.merge(ticks({"ACME": WAVE}), reactivex.empty()),
        ticks({"ACME": WAVE}).pipe(operators.retry(2)),
        ticks({"ACME": WAVE}).pipe(operators.catch(reactivex.empty())),
        ticks({"ACME": WAVE}).pipe(operators.filter(lambda tick: tick.price > 0)),
    ],
    ids=["concat", "defer", "merge", "retry", "catch", "filter"],
)
def test_behind_a_stock_operator_the_frame_is_the_same(source):
    def frame(source):
        watched = Watched(source.pipe(breakouts(fast=3, slow=10)))
        *body, health, _ = watched.frame(130, 30).splitlines()
        return body[1:], health.partition("drops")[2].split()

    body, health = frame(source)
    assert (body, health) == frame(ticks({"ACME": WAVE}))
    assert health[-2:] == ["51", "events"]


def test_with_no_lines_to_cross_the_largest_changes_are_listed():
    frame = Watched(ticks({"A": [100, 101], "B": [100, 80], "C": [100, 110], "D": [5, 5]})).frame(
        80, 30
    )
    assert below(frame, "Largest changes", 4) == [
        ["C", "+10.00%"],
        ["A", "+1.00%"],
        ["B", "-20.00%"],
        [],
    ]


def test_a_benchmark_ends_with_the_clients_own_throughput_and_latency():
    moments = iter([10.000, 10.002, 10.400, 10.404, 10.994, 11.000])  # 2, 4 and 6 ms
    view = ClientTiming(clock=lambda: next(moments))
    batch = TickBatch.of(["A"] * 100, [OPENING] * 100, [1.0] * 100)
    requests = reactivex.concat(*(from_iterable([Request(batch, ["A"])]) for _ in range(3)))
    watched = Watched(requests.pipe(answers(breakouts()), operator(lambda: view)))
    assert "client's own view" not in watched.frame()
    watched.dashboard.finish()
    line = "client's own view: 300 events/s, latency p50 4.00 p90 5.60 p99 5.96 ms"
    assert watched.frame().splitlines()[-2] == line
