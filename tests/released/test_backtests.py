"""Checkpoints of backtests and joins that daeaf1d saved go on, or say what lets them."""

import json
from pathlib import Path

import pytest

import rxtrading as rt
from rxtrading.indicators import close, field, sma
from tests.released.backtests import COUNT, CUT, PIPELINES, events

SAVED = json.loads(Path(__file__).with_name("daeaf1d_backtests.json").read_text())


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in SAVED.items():
        Path(name).mkdir()
        Path(name, "checkpoint.jsonl").write_text(text, newline="\n")


def resumed(name, *operators):
    return events(PIPELINES[name][0], COUNT, *operators, rt.checkpoint(name))


def assert_goes_on(name, *operators):
    unbroken = events(PIPELINES[name][0], COUNT, *operators)
    assert resumed(name, *operators) == unbroken[len(unbroken) * CUT // COUNT :] != []


@pytest.mark.parametrize("name", ["ranks", "pairs"])
def test_it_goes_on_unchanged(name):
    assert_goes_on(name, *PIPELINES[name][1])


def test_a_field_with_no_value_is_refused_and_then_goes_on_as_before():
    with pytest.raises(rt.InputError, match=r"\.ffill\(\) or \.fill\(0\)"):
        resumed("field", rt.backtest("want"))
    assert_goes_on("field", rt.backtest(field("want").ffill()))


def test_an_expression_is_not_made_flat_unasked():
    position = field("want") * (close > sma(1) - 1)
    with pytest.raises(rt.InputError, match=r"\.ffill\(\) or \.fill\(0\)"):
        resumed("expression", rt.backtest(position))
    assert_goes_on("expression", rt.backtest(position.ffill()))


def test_a_field_may_go_flat_from_there_on():
    first, _, second, *_ = resumed("field", rt.backtest(field("want").fill(0)))
    assert (first.target, first.units > 0, second.units) == (0, True, 0)


@pytest.mark.parametrize(("name", "window"), [("days", "1d"), ("months", "1mo")])
def test_longer_bars_that_were_cut_in_utc_name_the_zone_that_continues_them(name, window):
    with pytest.raises(rt.StateError, match='timezone="UTC"'):
        resumed(name, *PIPELINES[name][1])
    assert_goes_on(name, rt.with_timeframe(window, timezone="UTC", **{name[:-1]: close}))
