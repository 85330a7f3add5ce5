"""The report under a real mouse, finger, keyboard and Back button, on wide and narrow screens."""

import pandas as pd
import pytest

from rxtrading import backtest, performance
from rxtrading.indicators import atr, close, ema, rsi
from tests.backtesting.test_report import legends, once_true, point_at, table, traces
from tests.charts.test_chart import BARS, daily

pytestmark = pytest.mark.browser

ACME = pd.read_csv(BARS / "ACME.csv")


@pytest.fixture(scope="module")
def result():
    position = (close > ema(20)) & (ema(5) > ema(50)) & (rsi(14) < 70)
    return performance(daily().pipe(backtest(position, size=1e9, stop=2 * atr(14), take=9)))


@pytest.fixture
def page(show, result):
    return show(result.report)


def resize(page, width, height=720):
    page.set_viewport_size({"width": width, "height": height})
    once_true(page, "candles.plot.layout.width === candles.box.clientWidth")


def in_view(page):
    return page.evaluate("[candles.first, candles.end]")


def date_shown(page):
    return legends(page).split()[0]


def is_on_screen(page, selector):
    box, screen = page.locator(selector).bounding_box(), page.viewport_size
    return 0 <= box["y"] <= screen["height"] - box["height"]


@pytest.mark.parametrize("width", [390, 800, 1280])
def test_no_value_is_cut_off_or_lies_on_a_panel(page, width):
    resize(page, width)
    point_at(page, 400)
    for section in "#equity", "#candles":
        room = page.locator(f"{section} .view").bounding_box()
        boxes = [it.bounding_box() for it in page.locator(f"{section} .legend span").all()]
        assert all(box["x"] + box["width"] <= room["x"] + room["width"] for box in boxes)
        layout = page.evaluate(f"document.querySelector('{section} .plot').layout")
        height = layout["height"] - layout["margin"]["b"]
        for low, high in (axis["domain"] for name, axis in layout.items() if "yaxis" in name):
            top, bottom = (room["y"] + height * (1 - share) for share in (high, low))
            assert all(it["y"] + it["height"] <= top or it["y"] >= bottom for it in boxes)
    fits = "all => all.every(it => it.scrollWidth <= it.clientWidth && it.offsetHeight < 36)"
    assert page.locator("dd").evaluate_all(fits)
    assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_the_keys_step_from_bar_to_bar_and_past_the_edge_of_the_view(page):
    page.locator("#candles").get_by_label("Show all").focus()
    page.keyboard.press("Tab")
    for key, row in ("ArrowLeft", 520), ("ArrowLeft", 519), ("ArrowRight", 520), ("Home", 0):
        page.keyboard.press(key)
        assert date_shown(page) == ACME.date[row]
    assert in_view(page) == [0, 300]
    page.keyboard.press("PageDown")
    assert (date_shown(page), in_view(page)) == (ACME.date[300], [1, 301])
    page.keyboard.press("+")
    assert (date_shown(page), in_view(page)) == (ACME.date[300], [225, 375])


def test_a_tap_shows_a_bars_values(page):
    resize(page, 390)
    page.locator("#candles .view").tap(position={"x": 28, "y": 200})
    assert date_shown(page) == ACME.date[222]
    assert page.is_visible("#candles .cursor") and in_view(page) == [222, 522]


def test_a_drag_zooms_in_and_a_double_click_shows_all(page):
    assert page.text_content("#caption") == "522 bars of 1d, 300 in view"
    point_at(page, 400)
    page.mouse.down()
    point_at(page, 300)
    page.mouse.up()
    assert in_view(page) == [300, 401]
    page.locator("#candles .view").dblclick()
    page.locator("#caption", has_text="522 bars of 1d, all in view").wait_for()


def test_after_back_the_chosen_symbol_is_drawn(page):
    page.select_option("#symbol", "BOLT")
    page.select_option("#order", "best first")
    best = table(page, "trades")[0]
    page.goto("about:blank")
    page.go_back()
    page.wait_for_selector("#caption:not(:empty)")
    assert page.input_value("#symbol") == "BOLT"
    assert traces(page, "candles")[0]["close"][-1] == pd.read_csv(BARS / "BOLT.csv").close.iloc[-1]
    assert (page.input_value("#order"), table(page, "trades")[0]) == ("best first", best)
    page.locator("#candles").get_by_label("Zoom in").click()
    assert in_view(page) == [297, 447]


@pytest.mark.parametrize("width", [390, 1280])
def test_enter_shades_a_trade_and_keeps_its_row_in_sight(page, width):
    resize(page, width)
    symbol, _, _, _, start, end, *_ = table(page, "trades")[15]
    page.locator("#trades tbody tr").first.focus()
    for key in *["ArrowDown"] * 15, "Enter":
        page.keyboard.press(key)
    page.locator("#caption", has_text="The trade is shaded").wait_for()
    assert page.locator("#trades [aria-current]:focus").count() == 1
    assert is_on_screen(page, "#trades [aria-current]") and is_on_screen(page, "#caption")
    assert page.input_value("#symbol") == symbol

    (shade,) = page.evaluate("candles.plot.layout.shapes")
    first, last = round(shade["x0"] + 0.5), round(shade["x1"] - 0.5)
    assert (ACME.date[first], ACME.date[last]) == (start, end)
    for marks in traces(page, "candles")[-2:]:
        faded = [opacity < 1 for opacity in marks["marker"]["opacity"]]
        assert faded == [not first <= round(x) <= last for x in marks["x"]]
        assert set(faded) == {True, False}

    page.select_option("#symbol", "ACME" if symbol != "ACME" else "BOLT")
    once_true(page, "!candles.plot.layout.shapes.length")
    assert not page.locator("#trades [aria-current]").count()


def test_enter_on_a_symbol_takes_the_focus_to_its_candles(page):
    page.locator("#parts tbody tr", has_text="ECHO").press("Enter")
    assert page.input_value("#symbol") == "ECHO"
    assert page.locator("#candles .view:focus").count() and is_on_screen(page, "#symbol")
