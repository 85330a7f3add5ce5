import copy
from datetime import datetime

import numpy as np
import pytest

from rxtrading import InputError, Row, Tick, TickBatch
from rxtrading.core import symbols


@pytest.mark.parametrize(
    "time",
    [[10**9], ["1970-01-01T00:00:01"], [datetime(1970, 1, 1, 0, 0, 1)], np.array([1], "M8[s]")],
)
def test_a_batch_takes_any_kind_of_time(time):
    assert list(TickBatch.of(["A"], time, [2])) == [Tick("A", 10**9, 2.0, None)]


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ((["A", "B"], [1], [1.0]), "one length"),
        ((["A"], [1.5], [1.0]), "not a time"),
        ((["A"], np.array(["NaT"], "M8[ns]"), [1.0]), "missing"),
        ((["A"], np.array(["2600-01-01"], "M8[D]"), [1.0]), "outside the years"),
        ((["A"], [1], ["dear"]), "must be numbers"),
        (([700], [1], [1.0]), "must be text"),
        ((["A" * 257], [1], [1.0]), "the limit is 256"),
    ],
)
def test_a_bad_batch_is_refused_with_the_cause(columns, cause):
    with pytest.raises(InputError, match=cause):
        TickBatch.of(*columns)


def test_too_many_symbols_are_refused(monkeypatch):
    monkeypatch.setattr(symbols, "MAX_SYMBOLS", 2)
    with pytest.raises(InputError, match="more than 2 symbols"):
        TickBatch.of("ABC", [1, 2, 3], [1, 2, 3])


def test_a_row_is_immutable_and_prints_its_times():
    row = Row(symbol="A", time=0, rsi=None)
    assert repr(row) == "Row(symbol='A', time='1970-01-01T00:00:00.000', rsi=None)"
    assert copy.deepcopy(row) == row
    with pytest.raises(AttributeError, match="cannot be changed"):
        row.rsi = 1
    with pytest.raises(AttributeError, match="it has symbol, time, rsi"):
        _ = row.macd
