"""The report in a real browser. Every test also checks that it asks for nothing but itself."""

import numpy as np
import pandas as pd
import pytest
from reactivex import operators

from rxtrading import Bar, backtest, chart, performance, read_bars
from rxtrading.indicators import close, ema, rsi
from tests.backtesting.plain_backtest import bar, source
from tests.backtesting.test_backtest import WORKED
from tests.charts.test_chart import BARS, daily
from tests.plain_loop import DAY
from tests.support import wait_until

pytestmark = pytest.mark.browser


@pytest.fixture
def show(browser, tmp_path):
    page, asked, faults = browser.new_page(), [], []
    page.set_default_timeout(120_000)
    page.on("request", lambda request: asked.append(request.url))
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda said: said.type == "error" and faults.append(said.text))
    file = tmp_path / "report.html"

    def open_page(write, ready="#caption:not(:empty)"):
        write(file)
        page.goto(file.as_uri())
        if ready:
            page.wait_for_selector(ready)
        return page

    yield open_page
    page.close()
    assert (set(asked), faults) == ({file.as_uri()}, [])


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


def test_the_worked_example(show):
    page = show(performance(source(WORKED).pipe(backtest("want", size=1000, cost_bps=10))).report)
    stats = dict(zip(*(page.locator(tag).all_text_contents() for tag in ("dt", "dd")), strict=True))
    assert (stats["pnl"], stats["max drawdown"], stats["profit factor"]) == ("247.75", "3.95%", "–")
    equity, held, drawdown = (traces(page, "equity")[at]["y"] for at in (1, 0, 2))
    assert (equity, held) == ([1000, 1000, 1099, 1299, 1247.75], [1000, 1000, 1100, 1300, 900])
    assert drawdown == pytest.approx([0, 0, 0, 0, -51.25 / 1299])
    candles, _, _, buys, sells = traces(page, "candles")
    assert (candles["open"], candles["close"]) == ([100, 100, 120, 125], [100, 110, 130, 90])
    assert (buys["x"], buys["y"], sells["x"], sells["y"]) == ([1], [100], [3], [125])
    assert table(page, "trades") == [
        ["A", "long", "closed", "2024-03-02", "2024-03-04", "100", "125", "10", "2.25", "247.75"]
    ]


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
    assert table(page, "trades")[0][3:5] == ["2024-01-31", "2024-02-01"]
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
    assert "open – · high – · low – · close 7 volume –" in legends(page)
