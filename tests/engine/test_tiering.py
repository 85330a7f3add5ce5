"""When a graph is compiled, and that a further `compute` sets nothing up again."""

import gc
import math
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

from rxtrading import InputError, StepError, compute, explain
from rxtrading.engine import tiering
from rxtrading.engine.compiler import machine, steps
from rxtrading.engine.expression import graph_of
from rxtrading.engine.runner import GraphRunner
from rxtrading.indicators import Ring, atr, close, combine, ema, indicator, obv, sma


@pytest.fixture
def compilations(own_cache, monkeypatch):
    texts, original = [], machine._compile
    monkeypatch.setattr(machine, "_compile", lambda text: texts.append(text) or original(text))
    return texts


@pytest.fixture
def runners(monkeypatch):
    """Those that are made. All compile at once, and are kept."""
    made, original = [], GraphRunner.__init__

    def init(self, *args, **options):
        made.append(weakref.ref(self))
        original(self, *args, **options)

    monkeypatch.setattr(GraphRunner, "__init__", init)
    monkeypatch.setattr(tiering, "FREE_SECONDS", math.inf)
    return made


@indicator(start=lambda period: Ring(period))
def mean(recent, price, period):
    recent.push(price)
    return recent, sum(each for each in recent) / len(recent)


def nested(depth, calls):
    """A helper that calls the one below it: `calls` has a place for each."""
    scope = {"helper0": lambda x: x + 1, "__name__": __name__}
    for at in range(depth):
        exec(f"def helper{at + 1}(x): return {calls.format(f'helper{at}')}", scope)
    return combine(scope[f"helper{depth}"], close)


def test_a_short_run_translates_nothing(monkeypatch):
    monkeypatch.setattr(steps, "_translate_to_fixpoint", None)
    made = nested(8, "{0}(x) if x > 0 else {0}(-x) if x < -1 else {0}(0)")
    assert made.compute(np.arange(1.0, 11)).tolist() == list(range(2, 12))


def test_helpers_that_multiply_are_refused_with_the_reason():
    made = nested(12, "{0}(x) if x > 0 else {0}(-x) if x < -1 else {0}(0)")
    assert "over 1,500 calls" in repr(explain(made))


def test_a_long_run_is_compiled_from_its_first_row(rows_by):
    assert mean(2).compute(np.arange(3e6))[-1] == 3e6 - 1.5
    assert rows_by["python"] == 0


def test_a_step_that_is_slow_in_python_is_compiled_within_a_short_burst(rows_by, own_cache):
    prices = np.arange(12_000.0)  # Python would add a hundred million values
    np.testing.assert_array_equal(mean(20_000).compute(prices), prices / 2)
    assert 0 < rows_by["python"] < rows_by["loops"]


def test_short_runs_add_up_until_compiling_pays(compilations):
    prices = np.arange(200.0)
    for runs in range(1, 20_000):  # noqa: B007
        assert (mean(3) + 0).compute(prices)[-1] == 198
        if compilations:
            break
    assert runs > 1 and len(compilations) == 1


def test_a_running_copy_compiles_once_it_has_been_busy(compilations):
    running = mean(3).start()
    assert list(map(running.update, map(float, range(400))))[-1] == 398
    assert compilations == []
    assert list(map(running.update, map(float, range(2_000_000))))[-1] == 1_999_998
    assert compilations


@pytest.mark.parametrize("form", [np.array, pd.Series, lambda it: {"close": np.array(it)}])
def test_a_further_call_makes_no_runner_and_starts_afresh(form, runners):
    results = [sma(137).compute(form([price] * 140)) for price in (1.0, 2.0, 4.0)]
    assert len(runners) <= 1
    for result, price in zip(results, (1, 2, 4), strict=True):
        np.testing.assert_array_equal(result, [math.nan] * 136 + [price] * 4)


def test_frames_of_other_symbols_and_shapes_share_nothing(runners):
    made = mean(2)
    for symbols in ([0, 1] * 3, [*range(16)] * 3, [0] * 4, [*range(3000)] * 2, [1, 1, 0]):
        frame = pd.DataFrame({"symbol": symbols, "close": np.arange(float(len(symbols)))})
        expected = frame.groupby("symbol").close.rolling(2, min_periods=1).mean().droplevel(0)
        assert compute(frame, x=made).x.tolist() == expected.sort_index().tolist()
    assert len(runners) == 1


def test_a_further_call_sees_what_its_start_and_step_read_now(runners):
    settings = {"first": 1.0, "times": 2}
    made = indicator(start=lambda: settings["first"])(
        lambda total, price: (total + price, total * settings["times"])
    )()
    assert made.compute(np.ones(2)).tolist() == [2, 4]
    settings["first"] = 5.0
    assert made.compute(np.ones(2)).tolist() == [10, 12]
    settings["times"] = 0.5
    assert made.compute(np.ones(2)).tolist() == [2.5, 3]


def test_an_error_names_its_row_and_spoils_no_later_call(runners):
    made = combine(math.sqrt, mean(2))
    for _ in range(2):
        with pytest.raises(StepError, match="row=2"):
            made.compute(np.array([4.0, 4, -9]))
        assert made.compute(np.array([9.0, 23])).tolist() == [3, 4]


def test_plain_arrays_are_read_as_a_frames_columns_are(runners):
    bars = {name: np.array([1.0, 2, 3]) for name in ("high", "low", "close")}
    gappy = bars | {"volume": np.array([5.0, -1, 7])}
    np.testing.assert_array_equal(obv().compute(gappy), obv().compute(pd.DataFrame(gappy)))
    np.testing.assert_array_equal(sma(2).compute(np.arange(6.0)[::2]), [math.nan, 1, 3])
    with pytest.raises(InputError, match="one length"):
        atr(2).compute(bars | {"low": np.ones(2)})


def test_threads_can_compute_one_indicator_at_once(runners):
    made = mean(50)
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda it: made.compute(np.full(5000, float(it))), range(200))
        assert [{*each} for each in results] == [{it} for it in range(200)]


def test_an_indicator_keeps_no_states_and_its_runner_goes_with_it(runners):
    made, frame = mean(300), {"symbol": np.arange(20_000) // 4, "close": np.ones(20_000)}
    made.compute(frame)
    tracemalloc.start()
    made.compute(frame)
    kept, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert kept < 200_000 and peak > 10_000_000
    del made
    gc.collect()
    assert [each() for each in runners] == [None]


def test_a_built_in_that_is_written_twice_is_two_steps_and_its_parameters_keep_their_types():
    assert graph_of(ema(3)) is not graph_of(ema(3))
    assert repr(ema(3)) == repr(ema(3)) == "ema(3)"
    with pytest.raises(ValueError, match="timeperiod"):
        ema(1), ema(True)
