"""Python, scalar code, lanes and threads give the same bits, on any processor."""

import math
import platform
import random
from functools import cache, partial

import numpy as np
import pytest

from rxtrading import StepError, compute
from rxtrading.core.state.plain import from_plain, to_plain
from rxtrading.engine import compiled_piece, segments
from rxtrading.engine.columnar import as_list
from rxtrading.engine.compiler import driver, ir, loop, machine
from rxtrading.engine.expression import output_nodes
from rxtrading.engine.merging import columns_graph
from rxtrading.engine.runner import GraphRunner
from rxtrading.indicators import atr, bbands, close, combine, cumsum, ema, macd, median, rsi, sma
from rxtrading.indicators import max as highest
from tests.engine import tiers
from tests.engine.compiler.programs import MARKETS
from tests.engine.compiler.test_generated_steps import check, in_bursts
from tests.support import need

SYMBOLS, DAYS = 27, 25
SEVEN = {"e": ema(5), "s": sma(6), "r": rsi(4), "m": macd(3, 6, 4), "b": bbands(5), "a": atr(4)}
SEVEN["x"] = highest(7)
PROCESSORS = {"AVX2": (("haswell", "+avx2"), 4), "neither": (("x86-64", ""), 1)}


@pytest.fixture(params=["AVX-512", *PROCESSORS])
def lanes(request, own_cache, monkeypatch):
    """Compile for this processor. Where the host lacks AVX-512, LLVM splits the eight lanes."""
    monkeypatch.setattr(loop, "_texts", {})
    if request.param not in PROCESSORS:
        monkeypatch.setattr(machine, "lane_count", lambda: 8)
        return 8
    need(platform.machine() == "x86_64" and "+avx2" in machine._processor()[1], "AVX2")
    processor, count = PROCESSORS[request.param]
    machine._engine()
    monkeypatch.setattr(machine, "_processor", lambda: processor)
    monkeypatch.setattr(machine, "_target", cache(machine._new_target))
    assert machine.lane_count() == count
    return count


@pytest.fixture
def loops(monkeypatch):
    """The loop of each compiled piece that runs."""
    seen, original = [], compiled_piece.CompiledPiece._prepare

    def prepare(piece, *args):
        seen.append(piece.piece.loop)
        return original(piece, *args)

    monkeypatch.setattr(compiled_piece.CompiledPiece, "_prepare", prepare)
    return seen


def panel(symbols, days, seed=0):
    chance = np.random.default_rng(seed)
    closes = (50 + chance.normal(0, 0.3, (days, symbols)).cumsum(0)).round(2).ravel()
    named = {"high": closes + chance.random(len(closes)), "low": closes - 0.5, "close": closes}
    return {"symbol": np.arange(len(closes)) % symbols} | named


def assert_same_bits(found, expected):
    assert found.keys() == expected.keys()
    for name in found:
        assert found[name].tobytes() == expected[name].tobytes(), name


def in_step(seed):
    """Eight symbols with equal values, eight ordinary ones, and the others of every market."""
    chance = random.Random(seed)
    for _ in range(DAYS):
        draw = MARKETS[chance.choice(["cents", "signed", "ordinary", "missing", "awkward"])]
        alike = draw(chance), draw(chance), chance.randrange(-2, 6)
        yield from ((symbol, *alike) for symbol in range(8))
        for symbol, draw in enumerate([MARKETS["ordinary"]] * 8 + [*MARKETS.values()] * 2, 8):
            if symbol < SYMBOLS:
                yield symbol, draw(chance), draw(chance), chance.randrange(1, 6)


@pytest.mark.parametrize(
    "first", [1000, *(pytest.param(n, marks=pytest.mark.slow) for n in range(1010, 1060, 10))]
)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # of the mean of nothing
def test_random_steps_give_pythons_values_errors_and_state(first, lanes, loops, monkeypatch):
    monkeypatch.setattr(compiled_piece, "_ROWS_LEFT_FREELY", math.inf)
    first += 100 * lanes
    run = partial(in_bursts, symbols=range(SYMBOLS))
    runs = [(form, run) for form in (tiers.FORMS if lanes == 8 else ["lanes", "threads"])]
    for seed in range(first, first + 10):
        check(seed, list(in_step(seed)), runs)
    assert any(each.in_lanes for each in loops), "no step ran in lanes, so this is no test"


@pytest.mark.parametrize("form", ["lanes", "threads"])
@pytest.mark.slow
def test_symbols_in_turn_with_gaps_and_a_late_listing(form, lanes):
    frame = panel(35, 40)
    frame["close"][[300, 301, 900]] = math.nan, math.inf, 1e308
    kept = np.flatnonzero((frame["symbol"] != 20) | (np.arange(1400) > 500))
    frame = {name: np.delete(column[kept], 1000) for name, column in frame.items()}
    named = SEVEN | {"middle": median(4), "log": combine(math.log, close), "square": close**2}
    with tiers.forced("python"):
        expected = compute(frame, **named)
    with tiers.forced(form):
        assert_same_bits(compute(frame, **named), expected)


def test_lanes_do_every_row_of_symbols_in_turn(rows_by, own_cache, monkeypatch):
    original, stuck = driver.module_text, {"stuck": [ir.Instruction("return", "", "", ("%first",))]}
    monkeypatch.setattr(driver, "module_text", lambda quick, _, **it: original(quick, stuck, **it))
    monkeypatch.setattr(machine, "lane_count", lambda: 8)
    monkeypatch.setattr(loop, "_texts", {})
    with tiers.forced("lanes"):
        compute(panel(16, 30), **SEVEN)
    assert rows_by["loops"] >= 480 and rows_by["python"] == 0


def test_a_step_that_does_not_fit_lanes_runs_scalar_beside_those_that_do(loops):
    with tiers.forced("lanes"):
        compute(panel(16, 30), x=ema(3).of(median(5).of(ema(4))))
    assert [each.in_lanes for each in loops] == [True, False, True]


@pytest.mark.parametrize("then", ["python", "scalar", "threads"])
def test_saved_state_does_not_depend_on_the_layout(then):
    frame, saved, values = panel(19, 30), {}, {}
    slots = frame["symbol"].astype(np.int32)
    for first in ("lanes", "python"):
        runner = GraphRunner(columns_graph(map(output_nodes, SEVEN.values())))
        with tiers.forced(first):
            runner.run_columns({name: it[:304] for name, it in frame.items()}, slots[:304], 19)
        runner.keep(np.delete(np.arange(19), [2, 9]))
        saved[first] = to_plain(runner.save())
        with tiers.forced(then if first == "lanes" else "python"):
            runner.restore(from_plain(saved[first]))
            later = {name: it[304:] for name, it in frame.items()}
            values[first] = list(map(as_list, runner.run_columns(later, slots[304:] % 17, 17)[0]))
    assert saved["lanes"] == saved["python"]
    assert values["lanes"] == values["python"]


@pytest.fixture
def short_segments(monkeypatch):
    monkeypatch.setattr(segments, "FEWEST_ROWS", 1000)
    monkeypatch.setattr(segments, "ROWS_TO_AN_OVERLAP", 30)


def one_series(length):
    return {name: column for name, column in panel(1, length).items() if name != "symbol"}


@pytest.mark.parametrize("length", [15_000, 15_007])
@pytest.mark.slow
def test_one_long_series_goes_in_segments(length, lanes, loops, short_segments):
    with tiers.forced("python"):
        expected = compute(one_series(length), **SEVEN)
    with tiers.forced("lanes"):
        assert_same_bits(compute(one_series(length), **SEVEN), expected)
    assert {each.in_segments for each in loops} == {lanes > 1}


def test_rings_of_any_lengths_go_in_segments(loops, short_segments):
    prices = np.arange(15_000.0) ** 2
    with tiers.forced("lanes"):
        found = (close.lag(10) + close.lag(22) + close.lag(36)).compute(prices)
    assert (found[36:] == prices[26:-10] + prices[14:-22] + prices[:-36]).all()
    assert [each.in_segments for each in loops] == [machine.lane_count() > 1]


@pytest.mark.parametrize(("symbols", "gap"), [(8, None), (21, None), (21, 2000), (3, None)])
def test_symbols_one_after_another_go_in_segments(symbols, gap, loops, short_segments):
    frame = {name: it.reshape(-1, symbols).T.ravel() for name, it in panel(symbols, 400).items()}
    frame["close"][gap or []] = math.nan
    with tiers.forced("python"):
        expected = compute(frame, **SEVEN)
    with tiers.forced("threads"):
        assert_same_bits(compute(frame, **SEVEN), expected)
    is_possible = not gap and symbols >= machine.lane_count() > 1
    assert all(each.in_segments for each in loops) == is_possible


def test_a_ring_can_grow_in_segments(loops, short_segments):
    frame = {"symbol": np.arange(19).repeat(1500), "close": np.arange(19 * 1500.0)}
    with tiers.forced("threads"):
        found = close.lag(1200).compute(frame).reshape(19, -1)
    assert np.isnan(found[:, :1200]).all()
    assert (found[:, 1200:] == frame["close"].reshape(19, -1)[:, :300]).all()
    assert all(each.in_segments for each in loops) == (machine.lane_count() > 1)


def test_an_error_in_one_loop_is_named_though_the_next_takes_segments(short_segments):
    frame = {"symbol": np.arange(8).repeat(400), "close": np.ones(3200)}
    frame["close"][1700] = -5
    with tiers.forced("lanes"), pytest.raises(StepError, match="row=1700"):
        compute(frame, x=combine(math.sqrt, sma(2)), y=sma(3))


@pytest.mark.parametrize(
    ("made", "spoilt"),
    [
        (cumsum(), {}),
        (ema(400), {}),
        (sma(7), {9000: math.nan}),
        (ema(3), {14_990: math.inf}),
        (sma(1100), {}),
        (combine(math.sqrt, sma(2) - 1), {}),
    ],
    ids=repr,
)
def test_a_series_whose_segments_do_not_join_is_done_in_one(made, spoilt, short_segments):
    prices = one_series(15_000)["close"] + 100
    prices[list(spoilt)] = list(spoilt.values())
    with tiers.forced("python"):
        expected = made.compute(prices)
    with tiers.forced("lanes"):
        assert made.compute(prices).tobytes() == expected.tobytes()


def test_an_error_that_only_a_fresh_start_would_meet_is_none(short_segments):
    inverse = combine(lambda above: 1 / above, close - ema(2, start="zero").lag().fill(0) - 7)
    prices = np.full(15_000, 7.0)
    prices[0] = 8
    prices[1::2] = 9
    with tiers.forced("python"):
        expected = inverse.compute(prices)
    with tiers.forced("lanes"):
        assert inverse.compute(prices).tobytes() == expected.tobytes()
