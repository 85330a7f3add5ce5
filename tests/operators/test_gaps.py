import itertools
import json
import random

import pytest
import reactivex

from rxtrading import (
    InputError,
    ParameterError,
    Row,
    Tick,
    bars,
    checkpoint,
    from_iterable,
    gaps,
    live,
    write_rows,
)
from tests.support import collect

SECOND = 10**9


def ticks_of(text):
    return [Tick(word[0], int(word[1:]) * SECOND, 1.0) for word in text.split()]


def told(source, *operators):
    rows = collect(source.pipe(*operators))
    return " ".join(f"{row.symbol}{row.since // SECOND}-{row.time // SECOND}" for row in rows)


@pytest.mark.parametrize(
    ("ticks", "expected"),
    [
        ("A0 A30 A60", ""),
        ("A0 A31", "A0-30"),
        ("A0 B20 B40 B60 B80", "A0-30"),
        ("A0 B20 B40 A41 B60 B80", "A0-30 A41-71"),
        ("A0 B10 B31 A30", ""),  # within the grace
        ("B0 A0 C5 D100", "A0-30 B0-30 C5-35"),
        ("A0 B0 B9000000 A10 B10 B20 A20", ""),  # a wrong time
    ],
)
def test_a_gap_is_told_once(ticks, expected):
    assert told(from_iterable(ticks_of(ticks)), gaps("30s")) == expected


@pytest.mark.parametrize("count", [400, 25_000])
def test_the_rows_are_those_of_arithmetic_however_the_ticks_are_cut(count, tmp_path):
    rng = random.Random(count)
    times = itertools.accumulate(rng.choice([0, 1, 2, 9]) for _ in range(count))
    ticks = [Tick(rng.choice("ABCDE"), time * SECOND, 1.0) for time in times]
    expected = []
    for symbol in "ABCDE":
        own = [tick.time for tick in ticks if tick.symbol == symbol] + [ticks[-1].time]
        silent = (a for a, b in itertools.pairwise(own) if b - a > 30 * SECOND)
        expected += [Row(symbol=symbol, time=since + 30 * SECOND, since=since) for since in silent]
    expected.sort(key=lambda row: (row.time, row.symbol))
    assert len(expected) > 20
    for source in from_iterable(ticks), from_iterable(iter(ticks[:400])):
        rows = collect(source.pipe(gaps("30s")))
        assert rows == expected[: len(rows)] and len(rows) > 20
    ticks.append(Tick("F", ticks[-1].time + SECOND, 1.0))  # the grace, since a feed is not flushed
    runs = (live(lambda end=end: ticks[:end]) for end in (100, 101, 300, None))
    assert [
        row for run in runs for row in collect(run.pipe(gaps("30s"), checkpoint(tmp_path)))
    ] == expected


def test_it_takes_bars_and_writes_both_times_as_times(tmp_path):
    path = tmp_path / "gaps.jsonl"
    collect(
        from_iterable(ticks_of("A0 A1 A50 A51")).pipe(bars("1s"), gaps("30s"), write_rows(path))
    )
    assert json.loads(path.read_text()) == {
        "symbol": "A",
        "time": "1970-01-01T00:00:31.000+00:00",
        "since": "1970-01-01T00:00:01.000+00:00",
    }


def test_mistakes_are_named():
    with pytest.raises(ParameterError, match="length"):
        gaps("0s")
    with pytest.raises(InputError, match="with a time"):
        collect(reactivex.of(Row(symbol="A")).pipe(gaps("1s")))
