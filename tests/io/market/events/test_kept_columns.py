"""Further columns, and reading back what was written."""

import pandas as pd
import pytest

from rxtrading import (
    InputError,
    Row,
    bars,
    from_frame,
    from_iterable,
    read_bars,
    read_quotes,
    read_ticks,
    sma,
    volume_bars,
    with_indicators,
    write_rows,
)
from rxtrading.core.records import Quote, Tick
from rxtrading.core.streams.stream import schema_of
from tests.support import SAMPLE, collect

TRADES = """symbol,time,price,Side,maker,fee,id,code,conditions,note
A,1700000001,1.5,buy,True,0.25,1700000001000000001,007,"12,37",
A,1700000000,2.5,,false,,1700000000000000002,8,@,
"""
KEPT = {
    "side": ("text", ["buy", None]),
    "maker": ("bool", [True, False]),
    "fee": ("float", [0.25, None]),
    "id": ("int", [1700000001000000001, 1700000000000000002]),
    "code": ("text", ["007", "8"]),
    "conditions": ("text", ["12,37", "@"]),
    "note": ("any", [None, None]),
}


@pytest.mark.parametrize("merge", [False, True])
def test_kept_columns_are_fields_with_the_types_that_their_values_show(merge, tmp_path):
    (tmp_path / "trades.csv").write_text(TRADES)
    source = read_ticks(tmp_path / "trades.csv", keep=list(KEPT), merge=merge)
    rows, types = collect(source)[:: -1 if merge else 1], schema_of(source).types(KEPT)
    assert {name: (types[name], [row[name] for row in rows]) for name in KEPT} == KEPT
    assert type(rows[0]) is Row and schema_of(source).events == "ticks"
    assert collect(source.pipe(bars("1d", flush=True)))[0].high == 2.5


def test_a_frames_kept_columns_keep_their_types():
    times = pd.to_datetime(["2024-03-07"])
    frame = pd.DataFrame({"symbol": "A", "time": times, "price": 1, "n": 3, "seen": times})
    (row,) = collect(from_frame(frame, keep=["n", "seen"]))
    assert (row.n, type(row.n), row.seen) == (3, int, times[0].value)
    with pytest.raises(InputError, match="no column 'venue'"):
        from_frame(frame, keep=["venue"])


@pytest.fixture(params=["csv", "csv.gz", "jsonl", "jsonl.gz", "parquet"])
def written(request, tmp_path):
    """Gives the events of a stream, and the file that they were written to."""

    def write(source, timezone=None):
        path = tmp_path / f"rows.{request.param}"
        collect(source.pipe(write_rows(path, timezone=timezone)))
        return collect(source), path

    return write


def test_ticks_and_quotes_are_read_back_unchanged(written):
    names = ["NA", "0700", "=1+1", "-A", "#IBM", 'a,"b"', "Société", "null", "1E5"]
    time = 1_700_000_000_123_456_789
    ticks = [Tick(name, time + at, 0.1 + 0.2 * at, 1e-7) for at, name in enumerate(names)]
    ticks, path = written(from_iterable([*ticks, Tick("A", 0, None, 1e22)]), "Asia/Kolkata")
    assert collect(read_ticks(path)) == ticks
    quotes = [Quote("A", time, None, 2.5, None, 1.0), Quote("A", time, 1 / 3, 2.5, 0.0, None)]
    quotes, path = written(from_iterable(quotes))
    assert collect(read_quotes(path)) == quotes


@pytest.mark.parametrize(
    "cut",
    [
        bars("1h"),
        bars("1d", hours="09:30-16:00", timezone="America/New_York", flush=True),
        bars("1mo", flush=True),
        volume_bars(20_000),
    ],
    ids=["hours", "sessions", "months", "volume"],
)
def test_bars_are_read_back_unchanged_with_their_further_fields(cut, written):
    ticks = read_ticks(SAMPLE, timezone="America/New_York")
    rows, path = written(ticks.pipe(cut, with_indicators(mean=sma(2))))
    assert rows and collect(read_bars(path, keep=["mean"])) == rows
