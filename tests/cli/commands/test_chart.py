"""`rxtrading chart`, and the figure that it saves."""

import csv
import sys
from xml.etree import ElementTree

import pytest

from rxtrading.charts import picture
from rxtrading.cli.main import main
from tests.support import SAMPLE, cli, real_data, us_trades

pytestmark = pytest.mark.slow


def texts_of(svg):
    return [text.text for text in ElementTree.parse(svg).iterfind(".//{*}text")]


@pytest.fixture
def draw(tmp_path, monkeypatch):
    """Run the command, and give the figure that it saved."""
    figures, figure_of = [], picture.figure_of

    def keep(*args):
        figures.append(figure_of(*args))
        return figures[-1]

    def run(*args):
        assert main(["chart", *map(str, args), "--output", str(tmp_path / "chart.svg")]) == 0
        return figures[-1]

    monkeypatch.setattr(picture, "figure_of", keep)
    return run


def part(axes, gid):
    return next(artist for artist in axes.get_children() if artist.get_gid() == gid)


def test_the_real_trades_give_the_expected_bars_emas_and_marks(draw):
    prices = draw(*us_trades(), "--symbol", "SPY", "--bars", 1000, "--ema-start=zero").axes[0]
    expected = [*csv.DictReader(real_data("us-trades", "expected-emas.csv").open())][-1]
    # The challenge leaves the last window open, and a chart draws it.
    assert len(part(prices, "bodies").get_segments()) == int(expected["bars"]) + 1
    for name in "ema_38", "ema_100":
        assert part(prices, name).get_ydata()[-2] == pytest.approx(float(expected[name]), 1e-12)
    signals = csv.DictReader(real_data("us-trades", "expected-signals.csv").open())
    sides = [row["side"] for row in signals if row["symbol"] == "SPY"][1:]
    marks = {"buy": "▲ Buy", "sell": "▼ Sell"}
    assert [text.get_text() for text in prices.texts] == [marks[side] for side in sides]
    assert 160 < prices.get_ylim()[0] < prices.get_ylim()[1] < 172  # the EMAs start at 0


def test_candles_volumes_and_the_warm_up_of_the_last_bars(draw, tmp_path):
    rows = ["00,9,1", "05,10,1", "06,13,2", "07,8,3", "08,11,4", "10,12,5", "11,10,6"]
    lines = "".join(f"A,2024-03-04 09:{row}\n" for row in rows)
    (tmp_path / "a.csv").write_text(f"symbol,time,price,volume\n{lines}")
    options = "--symbol A --flush --bars 2 --ema-start zero"
    prices, volumes = draw(tmp_path / "a.csv", *options.split()).axes

    def spans(axes, gid):
        return [segment[:, 1].tolist() for segment in part(axes, gid).get_segments()]

    assert spans(prices, "bodies") == [[10, 11], [12, 10]]
    assert spans(prices, "wicks") == [[8, 13], [10, 12]]
    assert spans(volumes, "volumes") == [[0, 10], [0, 11]]
    assert {
        "ema_100 warming up, 3 of 231 bars",
        "the last 2 of 3 bars of 5min, 04 Mar 2024 09:05 to 04 Mar 2024 09:10 "
        "(times as given, with no zone)",
    } <= set(texts_of(tmp_path / "chart.svg"))


def test_by_default_the_emas_start_from_the_mean(draw, tmp_path):
    rows = "".join(f"2024-03-04 09:{5 * at:02},{price}\n" for at, price in enumerate([10, 12, 14]))
    (tmp_path / "a.csv").write_text(f"time,price\n{rows}")
    options = "--symbol-name A --symbol A --flush --fast 2 --slow 3"
    prices = draw(tmp_path / "a.csv", *options.split()).axes[0]
    assert part(prices, "ema_3").get_ydata()[-1] == pytest.approx(12)


def test_a_png_is_written_with_no_display(tmp_path):
    from matplotlib.image import imread

    done = cli("chart", SAMPLE, "--symbol", "ACME", "--output", tmp_path / "c.PNG")
    assert (done.returncode, done.stdout) == (0, "")
    pixels = imread(tmp_path / "c.PNG", format="png")
    assert pixels.shape[:2] == (840, 1680)
    assert (pixels[..., 1] > pixels[..., 0] + 0.3).sum() > 1000  # green candles


def test_a_symbols_text_stays_text(draw, tmp_path):
    symbol = "$\\x$<b>&\x1b"
    (tmp_path / "a.csv").write_text(f"symbol,time,price\n{symbol}A,2024-03-04 09:00,5\n")
    draw(tmp_path / "a.csv", "--symbol", f"{symbol}A", "--flush")
    assert "$\\x$<b>&\\x1bA  5.0000" in texts_of(tmp_path / "chart.svg")


@pytest.mark.parametrize(
    ("args", "status", "cause"),
    [
        ("--symbol NONE --output kept.png", 1, "no bar of 'NONE'"),
        ("--symbol ACME --output kept.jpg", 2, ".png or .svg"),
        ("--symbol ACME --output kept.png --bars 5001", 2, "from 1 to 5,000"),
        ("--symbol ACME --output nowhere/c.png", 1, "no folder nowhere"),
        ("--symbol ACME --output folder.png", 1, "cannot write folder.png"),
        ("kept.png --symbol ACME --output kept.png", 2, "also an input"),
        ("missing.csv --symbol ACME --output kept.png", 1, "missing.csv"),
    ],
)
def test_a_mistake_gets_one_message_and_loses_nothing(
    args, status, cause, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "kept.png").write_text("old")
    (tmp_path / "folder.png").mkdir()
    assert main(["chart", str(SAMPLE), *args.split()]) == status
    assert cause in capsys.readouterr().err
    assert sorted(path.name for path in tmp_path.iterdir()) == ["folder.png", "kept.png"]
    assert (tmp_path / "kept.png").read_text() == "old"


def test_without_matplotlib_it_says_what_to_install(tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert main(["chart", str(SAMPLE), "--symbol=ACME", f"--output={tmp_path}/c.png"]) == 1
    assert (
        'run pip install "matplotlib>=3.9" "plotly>=6.0" "jinja2>=3.1", or'
        in capsys.readouterr().err
    )


def test_an_oscillator_gets_a_panel_and_a_file_of_bars_keeps_its_own_candles(draw):
    file = SAMPLE.parent / "bars" / "ACME.csv"
    options = "--symbol ACME --bars 30 --indicator rsi:14 --indicator sma:5"
    prices, _, below = draw(file, *options.split()).axes
    rows = [*csv.DictReader(file.open())]
    wick = part(prices, "wicks").get_segments()[-1][:, 1].tolist()
    assert wick == [float(rows[-1]["low"]), float(rows[-1]["high"])]
    mean = sum(float(row["close"]) for row in rows[-5:]) / 5
    assert part(prices, "sma_5").get_ydata()[-1] == pytest.approx(mean)
    assert [line.get_gid() for line in below.lines] == ["rsi_14"]


@pytest.mark.parametrize("lines", ["--fast 2 --slow 3", "--fast 5 --slow 12"])
def test_no_words_overprint(draw, lines):
    from matplotlib.text import Text

    options = f"--symbol ACME {lines} --indicator bbands --indicator macd --indicator wma:9"
    figure = draw(SAMPLE, *options.split())
    figure.draw_without_rendering()
    prices = figure.axes[0]
    words = [text for text in prices.texts if len(text.get_text()) > 1]
    words += [*prices.get_legend().get_texts(), prices._left_title]
    words += figure.axes[-1].get_xticklabels()
    boxes = [Text.get_window_extent(text) for text in words]
    assert len(prices.texts) > 10
    assert [box.count_overlaps(boxes) for box in boxes] == [1] * len(boxes)


def test_a_page_has_all_the_bars(tmp_path):
    file = SAMPLE.parent / "bars" / "ACME.csv"
    assert cli("chart", file, "--symbol", "ACME", "--output", tmp_path / "c.html").returncode == 0
    assert '"caption": "522 bars of 1d"' in (tmp_path / "c.html").read_text("utf-8")
