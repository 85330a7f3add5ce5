"""`heat_map`, as a browser shows it and as a picture."""

import html
import re

import numpy as np
import pandas as pd
import pytest

from rxtrading import ParameterError, heat_map, sweep
from rxtrading.indicators import ema
from tests.backtesting.grids import market
from tests.cli.commands.test_chart import texts_of

MARKUP = "<script>$x$</script>"
TABLE = pd.DataFrame(
    {
        "fast": [20, 20, 5, 5, 5],
        "fixed": 1,
        MARKUP: ["b", MARKUP, "b", MARKUP, "a"],
        "in_sharpe": [-1.0, 0.5, 2.0, np.nan, 1.0],
        "in_max_drawdown": [0.4, 0.1, 0.2, 0.3, 0.15],
        "out_sharpe": [2.0, -0.25, -1.0, 0.0, 0.5],
        "out_max_drawdown": 0.2,
    }
)
CELLS = """cells => cells.map(it => [it.innerText, it.className,
    getComputedStyle(it).backgroundColor.match(/\\d+/g).map(Number)])"""


def opened(browser, drawn, folder):
    drawn.save(folder / "map.html")
    page = browser.new_page()
    page.goto((folder / "map.html").as_uri())
    return page, *zip(*page.eval_on_selector_all("td", CELLS), strict=True)


def test_a_page_has_both_samples_on_one_scale_with_empty_cells(browser, tmp_path):
    page, texts, classes, colours = opened(browser, heat_map(TABLE), tmp_path)
    assert page.locator("h2").all_inner_texts() == ["In sample", "Out of sample"]
    labels = page.locator("table").first.locator("th").all_inner_texts()
    assert labels == ["", MARKUP, "fast", "b", MARKUP, "a", "5", "20"]
    assert texts[:6] == ("2.00", "", "1.00", "-1.00", "0.50", "")
    assert texts[6:] == ("-1.00", "0.00", "0.50", "2.00", "-0.25", "")
    assert [at for at, name in enumerate(classes) if name == "best"] == [0, 6]
    assert (colours[0], colours[3]) == (colours[9], colours[6])
    assert colours[1] == colours[5] != colours[7]  # no value does not look like 0
    greens = [green - red for red, green, _ in colours]
    assert greens[0] > greens[2] > greens[4] > 0 > greens[10] > greens[3]


def test_the_least_drawdown_is_the_greenest(browser, tmp_path):
    _, texts, classes, colours = opened(browser, heat_map(TABLE, "in_max_drawdown"), tmp_path)
    greens = {text: green - red for text, (red, green, _) in zip(texts, colours, strict=True)}
    assert greens["10.00%"] > greens["20.00%"] > 0 > greens["30.00%"] > greens["40.00%"]
    assert texts[classes.index("best")] == "10.00%"


def test_a_picture_has_the_values_and_keeps_text_as_text(tmp_path):
    heat_map(TABLE[:3]).save(tmp_path / "map.svg")
    assert {MARKUP, "Out of sample", "-0.25", "2.00"} <= set(texts_of(tmp_path / "map.svg"))


def test_a_notebook_shows_a_sweep_with_its_skipped_cells():
    def crossover(fast, slow):
        return ema(fast) > ema(slow) if fast < slow else None

    table = sweep(market(), crossover, {"fast": [2, 5], "slow": [3, 9]})
    page = html.unescape(heat_map(table, "trades")._repr_html_())
    first, second, third = map(str, table.trades)
    assert re.findall(r">([^<]*)</td>", page) == [first, second, "", third]


@pytest.mark.parametrize(
    ("table", "stat", "cause"),
    [
        (TABLE, "sharp", "did you mean sharpe"),
        (TABLE.assign(fixed=range(5)), "sharpe", "all vary here: fix the others"),
        (TABLE[["fast", "in_sharpe"]], "sharpe", "this table has 1"),
        (pd.concat([TABLE, TABLE]), "sharpe", "some rows have the same fast and"),
        (TABLE[:0], "sharpe", "has no stats"),
        ([1], "sharpe", "the table of a sweep, not list"),
    ],
)
def test_a_wrong_call_is_refused(table, stat, cause):
    with pytest.raises(ParameterError, match=cause):
        heat_map(table, stat)
