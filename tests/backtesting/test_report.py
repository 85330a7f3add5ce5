"""What the report and a chart's page show, in a real browser."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from reactivex import operators

from rxtrading import Bar, backtest, chart, performance, portfolio, read_bars, to_frame
from rxtrading.charts import chart as charting
from rxtrading.indicators import atr, close, crosses, ema, field, rsi, where
from tests.backtesting.plain_backtest import bar, source
from tests.backtesting.test_backtest import WORKED
from tests.backtesting.test_position_lines import with_a_delisting
from tests.charts.test_chart import BARS, daily
from tests.plain_loop import DAY
from tests.support import ROOT, environment, wait_until

pytestmark = pytest.mark.browser


def once_true(page, expression):
    """`wait_for_function` polls with `eval`, which the page's security policy forbids."""
    return wait_until(lambda: page.evaluate(expression))


def traces(page, section):
    return once_true(page, f"document.querySelector('#{section} .plot').data")


def table(page, name):
    page.wait_for_selector("#count:not(:empty)")
    cells = "rows => rows.map(row => [...row.cells].map(cell => cell.textContent))"
    return page.locator(f"#{name} tbody tr").evaluate_all(cells)


def legends(page):
    return " ".join(page.locator("#candles .legend span").all_text_contents())


def wait_for_legend(page, text):
    page.locator("#candles .legend span", has_text=text).wait_for()


def point_at(page, row):
    """Move the mouse over a bar, and return the legends."""
    plot = page.locator("#candles .plot")
    first, end, width = page.evaluate("[candles.first, candles.end, candles.width]")
    plot.hover(position={"x": 28 + width * (row - first + 0.5) / (end - first), "y": 150})
    return legends(page)


def labels(page):
    return page.locator("#candles .annotation-text").all_text_contents()


def pieces(page, name):
    """Return a level's flat pieces, each as its first bar, its last bar and its price."""
    (level,) = [each for each in traces(page, "candles") if each.get("name") == name]
    x, y = level["x"], level["y"]
    return [(x[at] + 0.5, x[at + 1] - 0.5, y[at]) for at in range(0, len(x), 3)]


def stats_on(page):
    names, texts = (page.locator(tag).all_text_contents() for tag in ("dt", "dd"))
    return dict(zip(names, texts, strict=True))


def days_of(*candles, **fields):
    """Synthetic daily bars of A, from each one's open, high, low and close."""
    frame = pd.DataFrame(candles, columns=["open", "high", "low", "close"], dtype=float)
    frame = frame.assign(date=pd.bdate_range("2024-03-04", periods=len(frame)), **fields)
    return read_bars(frame, symbol_name="A", keep=list(fields))


def market_of(**closes):
    """Synthetic daily bars of several symbols, each of which opens at the close before."""
    frames = [
        pd.DataFrame({"close": own, "open": [own[0], *own[:-1]]}, dtype=float).assign(
            symbol=name, date=pd.bdate_range("2024-03-04", periods=len(own))
        )
        for name, own in closes.items()
    ]
    return read_bars(pd.concat(frames).sort_values("date", kind="stable"), merge=True)


def test_the_worked_example(show):
    page = show(performance(source(WORKED).pipe(backtest("want", size=1000, cost_bps=10))).report)
    stats = stats_on(page)
    assert (stats["pnl"], stats["max drawdown"], stats["profit factor"]) == ("247.75", "3.95%", "–")
    equity, held, drawdown = (traces(page, "equity")[at]["y"] for at in (1, 0, 2))
    assert (equity, held) == ([1000, 1000, 1099, 1299, 1247.75], [1000, 1000, 1100, 1300, 900])
    assert drawdown == pytest.approx([0, 0, 0, 0, -51.25 / 1299])
    candles, _, _, buys, sells = traces(page, "candles")
    assert (candles["open"], candles["close"]) == ([100, 100, 120, 125], [100, 110, 130, 90])
    assert (buys["x"], buys["y"], sells["x"], sells["y"]) == ([1], [100], [3], [125])
    (trade,) = table(page, "trades")
    assert trade[:6] == ["A", "long", "closed", "signal", "2024-03-02", "2024-03-04"]
    assert trade[6:] == ["100", "125", "10", "2.25", "247.75"]
    assert not page.locator(".notice, #compared, #parts").count()


def test_a_trade_has_its_stop_and_take_on_its_candles_and_its_reason_at_its_exit(show):
    given = days_of(
        *[(100, 101, 99, 100)] * 2,
        (100, 101, 94, 96),  # stopped at 95
        (96, 97, 95, 96),
        (90, 92, 89, 91),  # short from 90
        (88, 89, 79, 82),  # taken at 80
        want=[1, 1, 1, -1, -1, -1],
    )
    page = show(performance(given.pipe(backtest("want", stop=5, take=10))).report)
    assert pieces(page, "stop") == [(1, 2, 95), (4, 5, 95)]
    assert pieces(page, "take") == [(1, 2, 110), (4, 5, 80)]
    assert labels(page) == ["stop", "take"]
    assert [trade[3] for trade in table(page, "trades")] == ["take", "stop"]
    assert "stop 95 ━ take 110 ▼ Sell at 95 (stop)" in point_at(page, 2)


def test_a_trail_moves_and_a_far_take_does_not_flatten_the_candles(show):
    given = days_of((100, 100, 100, 100), (100, 104, 99, 103), *[(103, 108, 102, 107)] * 2)
    page = show(performance(given.pipe(backtest(1, trail=5, take=1000))).report)
    assert pieces(page, "trail") == [(1, 1, 95), (2, 2, 99), (3, 3, 103)]
    assert (labels(page), pieces(page, "take")) == (["trail"], [])
    assert "take 1,100" in legends(page)


def test_each_fill_of_a_bar_has_a_mark(show):
    given = days_of(*[(100, 101, 99, 100)] * 3, (102, 108, 101, 104), want=[1, 2, -1, -1])
    page = show(performance(given.pipe(backtest("want", stop=5))).report)
    buys, sells = traces(page, "candles")[-2:]
    assert (buys["y"], sells["y"]) == ([100, 100, 107], [102, 102])
    assert [*sells["x"], buys["x"][-1]] == pytest.approx([3 - 1 / 3, 3, 3 + 1 / 3])
    assert "▼ Sell at 102 (signal) ▼ Sell at 102 (entry) ▲ Buy at 107 (stop)" in legends(page)
    assert "▲ Buy at 100 (resize)" in point_at(page, 2)


def test_a_portfolio_has_its_exposure_its_symbols_parts_and_its_benchmark(show):
    given = market_of(A=[10, 12, 15], B=[20, 22, 20], C=[50, 55, 44])
    weights = (close < 18) * 0.5 - ((close > 18) & (close < 30)) * 0.25
    page = show(performance(given.pipe(portfolio(weights, cash=1000)), benchmark="C").report)
    assert page.text_content("h1") == page.title() == "Portfolio"
    benchmark, equity, _, gross, net = (each["y"] for each in traces(page, "equity"))
    assert (equity, benchmark) == ([1000, 1000, 1075, 1250], [1000, 1000, 1100, 880])
    assert gross == pytest.approx([0, 0, (600 + 275) / 1075, (750 + 250) / 1250])
    assert net == pytest.approx([0, 0, (600 - 275) / 1075, (750 - 250) / 1250])
    names = page.locator("#compared thead th").all_text_contents()
    own, other = (dict(zip(names, row, strict=True)) for row in table(page, "compared"))
    assert (own["total return"], own["max drawdown"]) == ("25.00%", "0.00%")
    assert (other["total return"], other["max drawdown"]) == ("-12.00%", "20.00%")
    assert other[""] == "benchmark C"
    assert {"alpha", "beta"} <= stats_on(page).keys()
    assert table(page, "parts")[0] == ["A", "", "250.00", "25.00%", "0.00", "0"]
    assert "equity" not in legends(page)
    assert not page.locator(".notice").count()


def test_a_report_opens_on_a_symbol_that_traded_and_its_heading_is_legible(show):
    long = sum((close.lag(0) * 0 * n for n in range(40)), close < 5_000)
    given = market_of(A=[9_000] * 3, B=[10, 10, 1_010])
    page = show(performance(given.pipe(portfolio(long))).report)
    assert page.input_value("#symbol") == "B" and "close 1,010" in legends(page)
    assert stats_on(page)["total return"] == "10,000.00%"
    assert "…" in (position := page.text_content("#options code")) and "..." not in position


def test_a_benchmark_that_covers_part_of_the_run_says_so(show):
    prices = pd.Series([5.0, 6], pd.to_datetime(["2024-03-05", "2024-03-06"]))
    rows = market_of(A=[10, 11, 12, 13]).pipe(portfolio(1))
    page = show(performance(rows, benchmark=prices).report)
    assert page.text_content("#span").endswith("only 2024-03-05 to 2024-03-06.")


def test_equity_that_grows_more_than_tenfold_in_view_has_a_logarithmic_scale(show):
    page = show(performance(market_of(A=[1, *range(20, 59)]).pipe(portfolio(1))).report)
    note = page.locator("#equity .legend span", has_text="logarithmic")
    note.wait_for()
    page.locator("#equity").get_by_label("Zoom in").click()
    note.wait_for(state="detached")


def test_of_many_symbols_the_best_and_worst_are_listed_and_the_rest_summed(show):
    given = market_of(**{f"S{gain + 20}": [100, 100 + gain] for gain in range(-12, 18)})
    page = show(performance(given.pipe(backtest(1, size=100))).report)
    page.wait_for_selector("#parts tbody tr")
    parts = [(row[0], float(row[2])) for row in table(page, "parts")]
    assert parts[:10] == [(f"S{gain + 20}", gain) for gain in range(17, 7, -1)]
    assert parts[10] == ("10 others", sum(range(-2, 8)))
    assert parts[11:] == [(f"S{gain + 20}", gain) for gain in range(-3, -13, -1)]
    assert page.locator("#parts tfoot td").all_text_contents()[:3] == ["all 30", "", "75.00"]
    assert page.text_content("#split") == "17 gained 153.00, and 12 lost 78.00"
    page.check("#every")
    assert len(table(page, "parts")) == 30
    page.locator("#parts tr", has_text="S23").click()
    wait_for_legend(page, "close 103")


def test_ruin_and_scaled_orders_are_told_in_words(show):
    given = market_of(A=[10, 10, 40, 40], B=[10, 10, 10, 10])
    page = show(performance(given.pipe(portfolio(-1))).report)
    assert page.text_content("#ruin").startswith("Ruined on 2024-03-06")
    assert "traded no more" in page.text_content("#ruin")
    assert page.text_content("#scaled").startswith("2 orders were scaled down")
    assert labels(page) == ["ruin"]
    assert "trades on" in show(performance(given.pipe(backtest(-1))).report).text_content("#ruin")


def test_the_header_has_each_option_that_is_on(show):
    book = portfolio(close > ema(9), size=0.1, stop=2 * atr(14), rebalance="1mo", cash=2.5e6)
    page = show(performance(daily().pipe(book)).report)
    options = page.locator("#options li").all_text_contents()
    assert options[:4] == ["position close > ema(9)", "size 0.1", "cost_bps 0", "stop 2 * atr(14)"]
    assert {"rebalance '1mo'", "cash 2,500,000"} <= set(options)


def test_a_delisted_symbol_is_marked_and_its_row_is_no_bar(show):
    rows = with_a_delisting().pipe(portfolio(close > ema(2), size=0.4, fill="close"))
    page = show(performance(rows).report)
    assert page.text_content(".summary").startswith("26 bars of 2 symbols")
    assert labels(page) == ["delisted"]
    assert traces(page, "candles")[0]["y"] == [10, 11, 12, 13, 14, 15, 15]
    assert "ema(2)" in legends(page)
    assert "equity" in legends(show(chart(rows).save))
    assert repr(chart(to_frame(rows))).startswith("<Chart of 2 symbols")


def test_a_trade_from_before_the_bars_that_a_page_keeps_says_so(show, monkeypatch):
    monkeypatch.setattr(charting, "MAX_PAGE_BARS", 2)
    page = show(performance(source(WORKED).pipe(backtest("want"))).report)
    assert [each["x"] for each in traces(page, "candles")[-2:]] == [[], [1]]
    page.locator("#trades tbody tr").click()
    page.locator("#caption", has_text="That trade began before them").wait_for()
    assert page.text_content("#caption").startswith("the last 2 of 4 bars")


def test_returns_by_month_go_by_each_bars_start(show):
    given = [bar(0, 100, 100), bar(30, 100, 110), bar(31, 110, 99), bar(306, 99, 198)]
    page = show(performance(source(given).pipe(backtest(1))).report)
    assert table(page, "months") == [
        ["2024", "", "", "+10.00%", "-10.00%", *[""] * 8, "-1.00%"],
        ["2025", "+100.00%", *[""] * 11, "+100.00%"],
    ]


def test_the_lines_of_the_position_are_drawn_and_a_trade_leads_to_its_candles(show):
    result = performance(daily().pipe(backtest((close > ema(20)) & (rsi(14) < 70))))
    page = show(result.report)
    lines = [each for each in traces(page, "candles") if each.get("mode") == "lines"]
    assert [line["yaxis"] for line in lines] == ["y", "y3"]
    closes = pd.read_csv(BARS / "ACME.csv").close
    assert lines[0]["y"][-1] == pytest.approx(closes.ewm(span=20, adjust=False).mean().iloc[-1])
    assert "ema(20)" in legends(page)

    worst = result.trades.loc[result.trades.pnl.idxmin()]
    page.select_option("#order", "worst first")
    assert table(page, "trades")[0][-1] == f"{worst.pnl:,.2f}"
    page.locator("#trades tbody tr").first.click()
    once_true(page, "candles.end - candles.first < 200")
    assert page.input_value("#symbol") == worst.symbol
    assert pytest.approx(worst.entry_price) in traces(page, "candles")[-2]["y"]
    page.check("#only")
    assert {row[0] for row in table(page, "trades")} == {worst.symbol}
    page.click("#forth")
    assert page.text_content("#count").startswith("26 to")


def test_lines_that_would_not_be_those_that_traded_are_left_out(show):
    later = daily().pipe(backtest(close > ema(20)), operators.filter(lambda row: row.volume > 1e5))
    assert "ema" not in legends(show(performance(later).report))


def test_names_stay_text(show):
    name = "</script><img src=x onerror=alert(1)>{{7*7}}&amp;"
    given = [bar(day, 100, 100 + day, symbol=name) for day in range(5)]
    page = show(performance(source(given).pipe(backtest(1))).report)
    assert page.input_value("#symbol") == table(page, "trades")[0][0] == name
    rows = days_of(*[(9, 9, 9, 9)] * 3, **{name: 1.0}).pipe(backtest(name, stop=field(name) * 2))
    prices = pd.Series([1.0, 2, 3], pd.bdate_range("2024-03-04", periods=3), name=name)
    page = show(performance(rows, benchmark=prices).report)
    assert page.text_content("#options").count(name) == 2
    assert table(page, "compared")[1][0] == f"benchmark {name}"
    assert not page.locator("img").count()
    assert name in legends(show(chart(source(given), **{name: ema(2)}).save))
    assert not page.locator("img").count()


def test_no_bars_make_a_page_too(show):
    page = show(performance(source([]).pipe(backtest(1))).report, "#count:not(:empty)")
    assert page.text_content("#count") == "no trades"


def test_a_notebooks_frame_draws(show):
    cell = chart(daily(), rsi=rsi(14))._repr_html_()
    page = show(lambda file: file.write_text(f"<meta charset=utf-8>{cell}", "utf-8"), None)
    page.frame_locator("iframe").locator(".legend span", has_text="rsi").wait_for()


@pytest.mark.parametrize("symbols", [1, 500])
def test_a_million_bars_can_be_zoomed_down_to_one(show, tmp_path, symbols):
    each = 1_000_000 // symbols
    closes = 100 * np.exp(np.random.default_rng(0).normal(0, 3e-4, (each, symbols)).cumsum(0))
    closes = closes.round(2).ravel()
    frame = pd.DataFrame(
        {"open": closes, "high": closes + 0.1, "low": closes - 0.1, "close": closes}
    )
    frame["time"] = pd.date_range("2020-01-01", periods=each, freq="min").repeat(symbols)
    frame["symbol"] = np.tile([f"S{number:03}" for number in range(symbols)], each)
    frame.loc[777 * symbols - 1, "high"] = 5000  # of the last symbol
    page = show(performance(read_bars(frame).pipe(backtest(ema(10) > ema(30)))).report)
    assert (tmp_path / "report.html").stat().st_size < 60e6
    assert page.locator("#symbol option").count() == symbols
    assert len(table(page, "trades")) == 25

    if symbols > 1:  # choosing the one on show would draw it again, at a moment we cannot see
        page.select_option("#symbol", index=symbols - 1)
    wait_for_legend(page, f"close {closes[-1]:g}")
    page.locator("#candles").get_by_label("Show all").click()
    wait_for_legend(page, "bars to a candle")
    candles = traces(page, "candles")[0]
    assert len(candles["x"]) < 500
    assert max(candles["high"]) == 5000  # thinning hides no peak

    box = page.locator("#candles .plot").bounding_box()
    while (width := page.evaluate("candles.end - candles.first")) > 100:
        page.mouse.move(box["x"] + 400, box["y"] + 150)
        page.mouse.down()
        page.mouse.move(box["x"] + 450, box["y"] + 150, steps=3)
        page.mouse.up()
        once_true(page, f"candles.end - candles.first < {width}")
    candles, own = traces(page, "candles")[0], closes[symbols - 1 :: symbols]
    assert candles["close"] == pytest.approx(own[candles["x"]])


def test_a_zones_daily_bars_have_the_files_dates_and_months(show, tmp_path):
    (tmp_path / "A.csv").write_text(
        "date,open,high,low,close\n2024-01-30,100,100,100,100\n2024-01-31,100,110,100,110\n"
        "2024-02-01,110,110,99,99\n"
    )
    days = read_bars(tmp_path / "A.csv", timezone="Asia/Tokyo")
    page = show(performance(days.pipe(backtest(1))).report)
    assert table(page, "months") == [["2024", "+10.00%", "-10.00%", *[""] * 10, "-1.00%"]]
    assert table(page, "trades")[0][4:6] == ["2024-01-31", "2024-02-01"]
    assert "2024-01-30 to 2024-02-01 (Asia/Tokyo)" in page.text_content(".summary")
    assert legends(page).startswith("2024-02-01 ")


def test_bars_that_lack_prices_or_a_volume_are_drawn(show):
    bare = [Bar("A", n * DAY, None, None, None, 5.0 + n, None, (n + 1) * DAY, 0) for n in range(3)]
    assert traces(show(chart(source(bare)).save), "candles")[0]["y"] == [5, 6, 7]
    whole = bare[0]._replace(open=4.0, high=9.0, low=3.0, volume=8.0)
    page = show(chart(source([whole, *bare[1:]])).save)
    candles, volumes = traces(page, "candles")
    assert (candles["open"], candles["high"], candles["low"]) == ([4, 6, 7], [9, 6, 7], [3, 6, 7])
    assert volumes["y"] == [8, 0, 0]
    assert "open – high – low – close 7 volume –" in legends(page)


def test_large_prices_and_volumes_keep_every_digit(show):
    given = days_of(*[(120_475.59, 120_480.125, 0.00001234567, 120_475.59)] * 3, want=1)
    given = read_bars(to_frame(given).assign(volume=178_346_557), keep=["want"])
    page = show(performance(given.pipe(backtest(close > ema(2) - 1, size=1e6))).report)
    shown = point_at(page, 2)
    assert "high 120,480.125 low 0.00001234567 close 120,475.59" in shown
    assert "ema(2) - 1 120,474.59" in shown and "Buy at 120,475.59" in shown
    assert "volume 178,346,557" in shown
    assert table(page, "trades")[0][6:9] == ["120,475.59", "120,475.59", "8.300437"]


@pytest.mark.parametrize(
    ("zone", "named"),
    [("UTC", "(UTC)"), ("Asia/Tokyo", "(Asia/Tokyo)"), (None, "(times as given, with no zone)")],
)
def test_a_page_of_times_names_their_zone(show, zone, named):
    times = pd.date_range("2024-03-04 10:00", periods=4, freq="5min", tz=zone)
    given = read_bars(pd.DataFrame({"time": times, "open": 5.0, "close": 6.0}))
    page = show(performance(given.pipe(backtest(1))).report)
    assert page.text_content(".summary").endswith(f"2024-03-04 10:20 {named}")
    assert page.text_content("#caption") == f"4 bars of 5min {named}, all in view"


def test_open_trades_are_counted_apart(show):
    given = market_of(A=[10, 10, 30, 30], B=[10] * 4, C=[10] * 4)
    page = show(performance(given.pipe(backtest(close < 20))).report)
    assert (stats_on(page)["closed trades"], stats_on(page)["open trades"]) == ("1", "2")
    assert len(table(page, "trades")) == 3
    assert page.text_content("#count") == "1 to 3 of 3, 2 still open"


def test_the_months_end_with_the_ruin(show):
    closes = {0: 100, 30: 90, 31: 2000, 62: 50, 306: 40}  # it recovers, but no account could
    given = [bar(day, 100, price) for day, price in closes.items()]
    page = show(performance(source(given).pipe(backtest(-1))).report)
    assert table(page, "months") == [["2024", "", "", "+10.00%", "ruin", *[""] * 8, "ruin"]]
    assert page.text_content("#ruin").startswith("Ruined on 2024-04-01")


def marks_on(page):
    return [list(zip(each["x"], each["y"], strict=True)) for each in traces(page, "candles")[-2:]]


def test_a_chart_marks_where_an_expression_is_1_or_minus_1(show):
    given = days_of(*[(price, price + 1, price - 1, price) for price in (9, 11, 12, 8, 13)])
    drawn = chart(given, marks=crosses(close, 10))
    assert repr(drawn) == "<Chart of 1 symbol, with no lines>"
    assert marks_on(show(drawn.save)) == [[(1, 10), (4, 12)], [(3, 9)]]


def test_a_chart_of_a_backtest_has_its_fills_and_stops_in_place_of_panels(show):
    given = days_of(*[(100, 101, 99, 100)] * 2, (102, 103, 101, 102), (102, 108, 101, 104))
    rows = given.pipe(backtest(where(close > 101, -1, 1), stop=5))
    for later in [], [operators.map(lambda row: row)]:
        drawn = chart(rows.pipe(*later), mean=ema(2))
        assert repr(drawn) == "<Chart of 1 symbol, with mean>"
        page = show(drawn.save)
        assert "▼ Sell at 102 (signal) ▼ Sell at 102 (entry) ▲ Buy at 107 (stop)" in legends(page)
        assert "━ stop 95 ▲ Buy at 100 (entry)" in point_at(page, 1)


def test_a_frame_of_a_backtest_is_marked_by_its_changes_in_units(show):
    quiet, stopped = (100, 101, 99, 100), (100, 101, 90, 92)
    given = days_of(quiet, quiet, (103, 104, 102, 103), quiet, stopped, want=[1, 0, 0, 1, 1])
    drawn = chart(to_frame(given.pipe(backtest("want", stop=5))).drop(columns="want"))
    assert repr(drawn) == "<Chart of 1 symbol, with no lines>"
    # The last bar both buys and sells, and its row has only one of the prices.
    assert marks_on(show(drawn.save)) == [[(1, 100), (3.75, 90)], [(2, 103), (4.25, 101)]]


def test_the_script_makes_the_readmes_picture_again(browser, tmp_path):
    from matplotlib.image import imread

    def rows_of_the_equity(path):
        """Fonts differ from machine to machine, so only the blue line's course is compared."""
        is_blue = (abs(imread(path)[..., :3] * 255 - (0x25, 0x63, 0xC9)) < 40).all(axis=2)
        rows = [np.flatnonzero(is_blue[:, at : at + 20].any(1))[-1] for at in range(400, 1100, 20)]
        return np.array(rows) - rows[0]

    script, made = ROOT / "docs" / "draw_report.py", tmp_path / "new.png"
    subprocess.run([sys.executable, script, made], env=environment(), check=True)
    kept = rows_of_the_equity(ROOT / "docs" / "report.png")
    assert np.ptp(kept) > 50 and rows_of_the_equity(made) == pytest.approx(kept, abs=3)
