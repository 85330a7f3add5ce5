"""What a frame shows. Expected figures come from pandas or from arithmetic."""

import csv
import random
import re
import time

import pandas as pd
import pytest
from reactivex import operators
from rich.cells import cell_len

from rxtrading import (
    Request,
    Row,
    Signal,
    Tick,
    TickBatch,
    answers,
    bars,
    breakouts,
    crossovers,
    ema,
    from_iterable,
    indicator,
    literal_breakouts,
    paced,
    read_ticks,
    synthetic_market,
    with_indicators,
)
from rxtrading.console import market
from rxtrading.console.layout import CLOSE
from rxtrading.console.painter import rest_after
from tests.console.frames import (
    MINUTE,
    OPENING,
    Watched,
    WatchedFromTheStart,
    below,
    line_with,
    ticks,
)
from tests.support import real_data, us_trades

# Warm by bar 23 with EMAs of 3 and 10 bars; then a fall, and a rise.
SWING = [100] * 40 + [99, 98, 97, 96, 95, 96, 98, 100, 102, 104, 105]
FAST_AND_SLOW = {"fast": 3, "slow": 10}


def ema_from_zero(closes, length):
    return pd.Series([0, *closes]).ewm(span=length, adjust=False).mean().iloc[-1]


def axis_of(frame):
    return [float(label.replace(",", "")) for label in re.findall(r"┤ ([\d,.]+)", frame)]


@pytest.fixture(scope="module")
def whole_market():
    return Watched(synthetic_market(300_000).pipe(breakouts(fast=2, slow=4)))


@pytest.mark.parametrize("query", [breakouts, literal_breakouts])
def test_the_watch_list_has_price_change_emas_gap_trend_and_three_signals(query):
    frame = Watched(ticks({"ACME": SWING}).pipe(query(**FAST_AND_SLOW))).frame()
    fast, slow = (ema_from_zero(SWING[:-1], length) for length in (3, 10))
    *figures, trend, first, second, third = line_with(frame, "▸").split()
    gap = f"{(fast - slow) / 104:+.2%}"
    assert figures == ["▸ACME", "105.00", "+5.00%", f"{fast:.2f}", f"{slow:.2f}", gap]
    assert trend.endswith("▁▂▃▄▅▆")  # 95, 96, 98, 100, 102 and 104, in six steps
    assert (first, second, third) == ("△", "▼", "▲")


def test_the_real_trades_end_on_the_expected_emas_and_signals():
    frame = Watched(read_ticks(us_trades()).pipe(breakouts())).frame(160, 48)
    for row in csv.DictReader(real_data("us-trades", "expected-emas.csv").open()):
        words = re.search(rf"^.{row['symbol']} +\d.*", frame, re.M)[0].split()
        assert words[3:5] == [f"{float(row[name]):.2f}" for name in ("ema_38", "ema_100")]
    expected = list(csv.DictReader(real_data("us-trades", "expected-signals.csv").open()))[4:]
    assert re.findall(r"(\d\d:\d\d|\d\dOct) . (BUY|SELL) +(\w+)", frame) == [
        (time[11:16] if time[8:10] == "11" else f"{time[8:10]}Oct", side.upper(), symbol)
        for symbol, time, side in map(dict.values, reversed(expected))
    ]
    assert "△ 4 first-bar Buys" in frame


def test_change_is_from_the_close_of_the_day_before():
    frame = Watched(ticks({"ACME": [50, 80, 90, 100]}, minutes=600).pipe(bars())).frame()
    assert "+25.00%" in line_with(frame, "▸ACME")  # 09:00 and 19:00, then 05:00 and 15:00


def test_a_custom_indicator_is_a_column():
    @indicator(start=0.0)
    def peak(highest, price):
        return max(highest, price), max(highest, price)

    lines = with_indicators(quick=ema(2), steady=ema(3), highest=peak())
    pipeline = ticks({"ACME": [10, 17.25, 12, 11, 11]}).pipe(
        bars(), lines, crossovers("quick", "steady")
    )
    titles, values = (line.split() for line in Watched(pipeline).frame().splitlines()[1:3])
    assert titles[3:7] == ["quick", "steady", "gap", "highest"]
    assert values[6] == "17.25"


def test_columns_that_do_not_fit_are_counted_and_a_wider_window_shows_them():
    many = {f"average_{n}": ema(n) for n in range(2, 9)}
    watched = Watched(ticks({"ACME": SWING}).pipe(bars(), with_indicators(**many)))
    titles = line_with(watched.frame(), "Watch")
    assert titles.count("average_") + int(re.search(r"\+(\d)", titles)[1]) == 7
    assert line_with(watched.frame(160, 48), "Watch").count("average_") == 7


def test_the_challengers_subscription_is_on_the_watch_list():
    names = [*"AAABBBCCCDD", "QUIET"]
    batch = TickBatch.of(names, [OPENING] * 12, [10.0] * 12)
    requests = from_iterable([Request(batch, ["QUIET"])])
    frame = Watched(requests.pipe(answers(breakouts()))).frame()
    assert [line.split()[0] for line in frame.splitlines()[2:6]] == ["▸A", "B", "C", "•QUIET"]


def test_the_chart_marks_a_sell_over_its_bar_and_a_buy_under_it():
    watched = Watched(ticks({"ACME": SWING}).pipe(breakouts(**FAST_AND_SLOW)))
    watched.press("tab")
    lines = watched.frame(120, 30).splitlines()
    closes = pd.Series([0, *SWING[:-1]])
    above = closes.ewm(span=3, adjust=False).mean() > closes.ewm(span=10, adjust=False).mean()
    _, sell, buy = [bar - 1 for bar in range(1, len(above)) if above[bar] != above[bar - 1]]
    for mark, bar, step in ("▼SELL", sell, 1), ("▲BUY", buy, -1):
        y = next(y for y, line in enumerate(lines) if mark in line)
        assert lines[y].index(mark) == 2 * bar
        assert lines[y + step][2 * bar] in "▀▄█"
    assert line_with("\n".join(lines), "╵10:00").index("╵10:00") == 2 * 12


def test_emas_from_zero_are_shown_as_warming_up_and_leave_the_axis_alone():
    frame = Watched(ticks({"ACME": [100, 102] * 15 + [101]}).pipe(breakouts())).frame()
    # The zero weighs under 1% after log(0.01) / log(37 / 39) = 87.5 bars, and 230.3 for 100.
    assert "ema_38 warming up 30/88  ema_100 warming up 30/231" in frame
    assert line_with(frame, "▸").count("~") == 3
    assert 99.9 < min(axis_of(frame)) < max(axis_of(frame)) < 102.1


def test_emas_from_the_mean_are_warming_up_until_they_have_a_value():
    frame = Watched(ticks({"ACME": [100] * 51}).pipe(breakouts(start="mean"))).frame()
    assert "ema_38 100.00  ema_100 warming up ─" in frame


def test_a_signal_on_the_first_bar_of_a_resumed_run_is_no_artefact():
    bar = Row(symbol="ACME", time=OPENING, close=100.0, ema_38=99.0, ema_100=98.9)
    watched = Watched(from_iterable([bar]))
    watched.dashboard.watch([Signal("ACME", OPENING, "buy")])
    assert below(watched.frame(), "Newest signals", 2) == [["09:00", "▲", "BUY", "ACME"], []]


def test_a_stray_print_is_cut_off_with_an_arrow():
    prices = [price for close in [100, 101] * 6 for price in (close, close, close)]
    prices[16] = 1
    events = [Tick("ACME", OPENING + at * MINUTE, price) for at, price in enumerate(prices)]
    frame = Watched(from_iterable(events).pipe(bars("3min"))).frame()
    assert min(axis_of(frame)) > 99
    assert line_with(frame, "↓").index("↓") == 2 * 5


def test_without_colour_a_falling_candle_has_another_glyph():
    def frame(prices):
        return Watched(ticks({"ACME": prices}).pipe(bars("10min"))).frame(colour=False)

    rising, falling = frame([1, 2, 3, 4, 5]), frame([5, 4, 3, 2, 1])
    assert ("█" in rising, "░" in rising) == (True, False)
    assert ("█" in falling, "░" in falling) == (False, True)


def test_symbols_are_ranked_by_how_near_their_lines_are_to_crossing():
    rise = list(range(50, 100))
    prices = {"FAR": [*rise, 99, 99], "NEAR": [*rise, 90, 90], "APART": [*rise, 120, 120]}
    frame = Watched(ticks(prices).pipe(breakouts(**FAST_AND_SLOW))).frame()
    ranked = below(frame, "Closest to a crossover", 3)
    assert [row[:1] for row in ranked] == [["NEAR"], ["FAR"], []]
    closes = prices["NEAR"][:-1]
    gap = (ema_from_zero(closes, 3) - ema_from_zero(closes, 10)) / 90
    assert ranked[0][1:] == [f"{gap:.3%}", "→", "sell"]


def test_rising_and_falling_are_counted_by_exchange():
    up, down, flat = [1, 2], [2, 1], [1, 1]
    prices = {"A.FR": up, "B.FR": up, "C.FR": down, "D.FR": flat, "E.NL": down, "F.NL": down}
    rows = below(Watched(ticks({**prices, "BRK.B": up})).frame(), "Rising / falling", 3)
    expected = [["FR", "▲2", "1▼"], ["NL", "▲0", "2▼"], ["other", "▲1", "0▼"]]
    assert [[*row[:2], row[-1]] for row in rows] == expected


def test_health_has_the_rate_on_the_injected_clock_latency_drops_and_progress():
    watched = Watched(ticks({"ACME": [10, -1, 11]}).pipe(bars()), timezone="Asia/Tokyo")
    health = watched.scope.health
    watched.frame()
    watched.clock.now += 2
    health.counts["events"] += 50_000
    health.latencies.clear()
    health.latencies.extend(n / 1000 for n in range(11))
    health.progress = 0.25
    header, *_, figures, _ = watched.frame().splitlines()
    assert figures == "Health 25.0k events/s  batch p50 5.0 p90 9.0 ms  drops 1 bad price"
    assert "Mon 04 Mar 2024 18:10:00 JST" in header
    assert header.endswith(" 25%")


class DrawnAtEachEvent(WatchedFromTheStart):
    def __init__(self, pipeline):
        self.headers = []
        draw = operators.do_action(lambda _: self.headers.append(self.frame().splitlines()[0]))
        super().__init__(pipeline.pipe(draw))


def test_the_progress_of_a_paced_replay_counts_only_what_has_been_played(tmp_path):
    rows = [f"A,2024-03-04T09:0{minute},10" for minute in range(4)]
    (path := tmp_path / "ticks.csv").write_text("\n".join(["symbol,time,price", *rows, ""]))
    headers = DrawnAtEachEvent(read_ticks(path).pipe(paced(1e12, start=OPENING + MINUTE))).headers
    assert headers[0].endswith(" 25%") and headers[-1].endswith("100%")


def test_a_message_is_shown_for_a_few_seconds():
    watched = Watched(ticks({"ACME": [1]}))
    assert "» careful" in watched.frame(message="careful")
    watched.clock.now += 10
    assert "careful" not in watched.frame(message="careful")


def test_keys_select_a_symbol_and_stop_at_the_ends_of_the_list():
    watched = Watched(ticks({name: [1, 2] for name in "ABC"}), symbols=["C", "A", "NONE"])
    for keys, selected in (["up"], "C"), (["down"], "A"), (["page down"], "NONE"):
        watched.press(*keys)
        assert line_with(watched.frame(), "▸").split()[0] == f"▸{selected}"
    assert "has not traded" in line_with(watched.frame(), "▸")
    assert not watched.press("q")


def test_a_search_adds_a_symbol_and_q_is_then_a_letter():
    watched = Watched(ticks({name: [1, 2] for name in ("IBM", "XQQ", "QQQ")}), symbols=["IBM"])
    assert watched.press("/", "z")
    assert "No such symbol" in watched.frame()
    assert watched.press("enter", "backspace", "q")
    assert line_with(watched.frame(), "Add").split()[2:] == ["QQQ", "XQQ"]
    watched.press("down", "enter")
    assert [line.split()[0] for line in watched.frame().splitlines()[2:4]] == ["▸XQQ", "IBM"]


def test_the_watch_list_stands_still_long_enough_to_be_read():
    watched = Watched(ticks({"A": [1] * 20, "B": [1] * 10}))
    watched.frame()
    watched.dashboard.watch([Tick("B", OPENING, 1.0)] * 20)
    assert "▸A" in watched.frame()
    watched.clock.now += 11
    assert "▸B" in watched.frame()


def test_keys_pause_a_replay_and_change_its_speed_and_are_shown_only_where_they_work():
    replay = Watched(ticks({"ACME": [1]}).pipe(paced(60)))
    replay.press("+", "+", "-", " ")
    assert (replay.dashboard.pacer.speed, replay.dashboard.pacer.paused) == (120, True)
    assert "paused 120×" in replay.frame()
    assert replay.frame().endswith("↑↓ select  / add  tab view  space resume  +- speed  q quit")

    feed = Watched(ticks({"ACME": [1]}))
    feed.press(" ")
    assert not feed.dashboard.paused
    assert feed.frame().endswith("↑↓ select  / add  tab view  q quit")


@pytest.mark.parametrize("size", [(60, 16), (80, 24), (119, 30), (120, 24), (200, 60)])
def test_every_panel_is_there_at_any_size(whole_market, size):
    frame = whole_market.frame(*size)
    for part in "Watch", "┤", "Newest signals", "Closest to a", "Rising", "Health", "q quit":
        assert part in frame


def test_a_larger_window_shows_more_symbols_and_a_tiny_one_says_so(whole_market):
    small, large = (
        len(re.findall(r"^.\w+\.\w+ +\d.*[+-]\d", whole_market.frame(*size), re.M))
        for size in ((80, 24), (160, 48))
    )
    assert 4 <= small < large / 2
    assert whole_market.frame(40, 10).strip() == "Enlarge to 60×16; q quits."


def test_a_symbols_text_stays_text():
    names = ["\x1b[2J\x07", "[red]X[/]", "日本語の銘柄コードは長い", "a\nb"]
    frame = Watched(ticks(dict.fromkeys(names, SWING)).pipe(breakouts(**FAST_AND_SLOW))).frame()
    assert all(line.isprintable() and cell_len(line) <= 80 for line in frame.split("\n"))
    for shown in r"\x1b[2J\x07", "[red]X[/]", "日本語の銘柄", r"a\nb":
        assert shown in frame


@pytest.mark.parametrize("seed", range(8))
def test_odd_prices_keys_and_sizes_always_give_a_frame_that_fits(seed):
    dice = random.Random(seed)
    odd = [1e-300, 1e-9, 0.0, -5.0, 1.0, 1.0 + 2e-16, 1e15, 1e300, float("nan"), float("inf")]
    prices = {
        f"S{n}": dice.choices(dice.sample(odd, dice.randint(1, 3)), k=dice.randint(1, 30))
        for n in range(25)
    }
    query = breakouts(fast=2, slow=3, allow_nonpositive=bool(seed % 2))
    watched = Watched(ticks(prices).pipe(query))
    for _ in range(80):
        watched.press(dice.choice(["down", "down", "down", "tab", "/", "S", "enter", "escape"]))
        width, height = dice.randint(50, 150), dice.randint(14, 45)
        lines = watched.frame(width, height, colour=dice.random() < 0.5).split("\n")
        assert len(lines) == height
        assert max(map(cell_len, lines)) <= width


def test_history_is_bounded_in_bars_signals_and_symbols():
    watched = Watched(ticks({"ACME": [1, 9] * 400}).pipe(breakouts(fast=1, slow=2)))
    count = market.MOST_SYMBOLS + 5
    watched.dashboard.watch(TickBatch.of(map(str, range(count)), [OPENING] * count, [1.0] * count))
    remembered = watched.dashboard._market
    assert remembered.history(0)[:, CLOSE].tolist() == [9, 1] * 64
    assert (len(remembered.signals["ACME"]), len(remembered.newest)) == (64, 100)
    assert "first 20,000 symbols" in watched.frame(120, 30)


def test_painting_is_capped_and_a_slow_frame_earns_the_pipeline_a_longer_rest():
    assert rest_after(0.0, paced=True) == 0.1
    assert 0.03 / rest_after(0.03, paced=False) < 0.05


def test_a_feed_that_has_long_been_silent_says_so():
    watched = Watched(ticks({"A": [1, 2]}))
    watched.scope.health.heard_at = time.time() - 5
    assert "running" in watched.frame()
    watched.scope.health.heard_at = time.time() - 2 * 3600
    assert "feed silent for 2:00:0" in watched.frame()
