"""Every built-in compiles, and its compiled code gives the very values that Python gives."""

import math
import random

import numpy as np
import pytest

from rxtrading import compute, explain
from rxtrading.core.state.plain import from_plain, to_plain
from rxtrading.engine import pieces, segments
from rxtrading.engine.columnar import as_list
from rxtrading.engine.compiled_piece import CompiledPiece
from rxtrading.engine.expression import output_nodes
from rxtrading.engine.merging import columns_graph
from rxtrading.engine.runner import GraphRunner
from tests.benchmarks.catalog import synthetic_bars
from tests.engine import tiers
from tests.indicators.samples import (
    BUILT_IN,
    CANDLES,
    PRICES,
    as_columns,
    assert_agree,
    bar,
    candle_bars,
    make,
    scaled,
    slow_but_for,
    talib_table,
    through_json,
    wandering_bars,
)

QUICK = ("adx", "cdlhikkake", "mama", "minmaxindex", "percentile", "sarext")
SHORT_RUN = 250


def ordinary_markets(name):
    """Each symbol's bars: wandering, with gaps, in whole units that tie, flat, and candles."""
    chance, bars = random.Random(name), wandering_bars(SHORT_RUN)
    fields = [*PRICES, "volume"]
    gappy = [
        each._replace(**{chance.choice(fields): math.nan}) if chance.random() < 0.1 else each
        for each in bars
    ]
    whole = [each._replace(**{f: round(getattr(each, f), 0) for f in fields}) for each in bars]
    flat = [bar(place, *[price] * 5) for price in (0.0, 0.1) for place in range(SHORT_RUN // 2)]
    return [bars, gappy, whole, flat, candle_bars(name) if name in CANDLES else scaled(bars, 0.008)]


def extreme_markets():
    chance, bars = random.Random(1), wandering_bars(110)
    values = [0.0, 5e-324, -1e-300, 1.0, 1e300, -1.7e308, 1.7e308, math.inf]
    wild = [bar(place, *chance.choices(values, k=5)) for place in range(110)]
    return [scaled(bars, 2.0**-900), scaled(bars, 2.0**900), scaled(bars, -1), wild]


def interleaved(markets):
    """Bars of all the markets, with runs of one symbol of every length."""
    chance, mixed = random.Random(0), []
    left = {str(number): list(bars) for number, bars in enumerate(markets)}
    while left := {symbol: bars for symbol, bars in left.items() if bars}:
        symbol, count = chance.choice(list(left)), chance.choice([1, 1, 2, 30])
        mixed += [each._replace(symbol=symbol) for each in left[symbol][:count]]
        del left[symbol][:count]
    return as_columns(mixed)


def run(indicator, burst, tier, cuts=()):
    """The text of each output's values, which tells 1 from 1.0 and True, and the last runner."""
    values, saved, length = [], None, len(burst)
    for first, last in zip([0, *cuts], [*cuts, length], strict=True):
        with tiers.forced(tier):
            runner = GraphRunner(columns_graph([output_nodes(indicator)]))
            part = burst.take(slice(first, last))
            if saved is not None:
                runner.restore(from_plain(saved))
            columns, fault = runner.run_columns(
                runner.fields_of(part, None), part.codes, len(burst.symbols)
            )
        assert fault is None
        saved = through_json(to_plain(runner.save())) if last < length else None
        values += map(repr, zip(*map(as_list, columns), strict=True))
    return values, runner


@pytest.fixture
def rows_left(monkeypatch):
    """The rows that a compiled loop hands to Python."""
    rows, original = [], CompiledPiece._in_python
    monkeypatch.setattr(
        CompiledPiece, "_in_python", lambda *args: rows.append(args[2]) or original(*args)
    )
    return rows


def test_every_built_in_compiles():
    made = [make(name) for name in BUILT_IN] + [make("ma", matype=kind) for kind in range(16)]
    assert [report for each in made if not (report := explain(each)).compiled] == []


@pytest.mark.parametrize("name", slow_but_for(QUICK))
def test_compiled_equals_python_and_resumes_from_saved_state(name, rows_left):
    indicator, ordinary = make(name), interleaved(ordinary_markets(name))
    actual, runner = run(indicator, ordinary, "compiled", cuts=(40, 700))
    assert all(isinstance(each, CompiledPiece) for each in runner.pieces)
    assert len(rows_left) < len(ordinary) / 20
    assert actual == run(indicator, ordinary, "python")[0]

    extreme = interleaved(extreme_markets())  # where the loop may rightly give up
    assert run(indicator, extreme, "compiled")[0] == run(indicator, extreme, "python")[0]


@pytest.mark.parametrize("name", slow_but_for(["adx", "cdlhammer", "stoch"]))
def test_lanes_and_threads_equal_python(name):
    markets = [wandering_bars(SHORT_RUN, seed) for seed in range(11)] + ordinary_markets(name)
    days = zip(*(bars[:120] for bars in markets), strict=False)
    burst = as_columns([it._replace(symbol=f"{at}") for day in days for at, it in enumerate(day)])
    expected = run(make(name), burst, "python")[0]
    assert run(make(name), burst, "threads", cuts=(640,))[0] == expected


@pytest.mark.parametrize("name", slow_but_for(["cdldoji", "kama", "obv"]))
def test_segments_equal_scalar_code(name, monkeypatch):
    monkeypatch.setattr(segments, "FEWEST_ROWS", 1000)
    monkeypatch.setattr(segments, "ROWS_TO_AN_OVERLAP", 20)
    bars = synthetic_bars(50_000)
    with tiers.forced("scalar"):
        expected = np.array(make(name).compute(bars))
    with tiers.forced("lanes"):
        assert np.array(make(name).compute(bars)).tobytes() == expected.tobytes()


@pytest.mark.slow
def test_all_candle_patterns_at_once_equal_talibs(rows_left, monkeypatch):
    monkeypatch.setattr(pieces.PythonPiece, "run", None)  # so that a run in Python fails
    bars = [each for name in CANDLES for each in candle_bars(name, 3, 4)]
    bars = [each._replace(**{p: round(getattr(each, p) * 100, 0) for p in PRICES}) for each in bars]
    frame = {field: np.array([getattr(each, field) for each in bars]) for field in PRICES}
    with tiers.forced("compiled"):
        found = compute(frame, **{name: make(name) for name in CANDLES})
    assert not rows_left
    for name in CANDLES:
        assert_agree(found[name], talib_table(name, bars), 0, name)
