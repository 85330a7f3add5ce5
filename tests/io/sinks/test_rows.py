import csv
import json
import random

import numpy as np
import pandas as pd
import pytest
import reactivex as rx

from rxtrading import (
    InputError,
    OutputError,
    ParameterError,
    Row,
    Tick,
    TickBatch,
    bars,
    format_time,
    from_iterable,
    match,
    parse_time,
    read_ticks,
    write_rows,
)
from rxtrading.core.columns import Columns
from rxtrading.core.schema import Field, Schema
from rxtrading.core.streams.stream import Stream, schema_of
from rxtrading.core.symbols import Symbols
from rxtrading.patterns import step
from tests.support import collect

HOSTILE = ["=1+1", "+A", "-A", "@A", " =A", "[red]A[/]", "A\x1b[2J", "A\nB", 'A,"B"', "0700", "é"]


def written(events, tmp_path, **options):
    path = tmp_path / "out"
    collect(rx.from_iterable(events).pipe(write_rows(path, **options)))
    return path.read_text()


def test_numbers_keep_full_precision_and_missing_values_are_empty(tmp_path):
    rows = [Row(symbol="A", time=0, x=0.1 + 0.2, y=None, z=-1.5, up=True)]
    assert written(rows, tmp_path) == (
        "symbol,time,x,y,z,up\nA,1970-01-01T00:00:00.000+00:00,0.30000000000000004,,-1.5,true\n"
    )
    assert json.loads(written(rows, tmp_path, format="jsonl", columns=["x", "y"])) == {
        "x": 0.1 + 0.2,
        "y": None,
    }


def test_no_rows_still_give_a_header(tmp_path):
    assert written([], tmp_path, columns=["a", "b"]) == "a,b\n"


@pytest.mark.parametrize("format", ["csv", "jsonl", "table"])
@pytest.mark.parametrize("timezone", [None, "America/New_York"])
@pytest.mark.parametrize("unit", [1, 10**3, 10**6, 10**9])
def test_columns_and_single_events_are_written_alike(format, timezone, unit, tmp_path):
    rng, change = random.Random(unit), parse_time("2024-11-03T06:00Z")
    ticks = [Tick("A", change + at * 10**9 + rng.randrange(3) * unit, 1.5) for at in range(-20, 20)]
    batches = [TickBatch.of(*zip(*ticks[at : at + 15], strict=True)) for at in (0, 15, 30)]
    text = written(batches, tmp_path, format=format, timezone=timezone)
    assert text == written(ticks, tmp_path, format=format, timezone=timezone)
    assert format_time(ticks[-1].time, timezone) in text


def test_users_text_stays_text(tmp_path):
    ticks = [Tick(symbol, 0, 1.0) for symbol in HOSTILE]
    cells = [row[0] for row in csv.reader(written(ticks, tmp_path).splitlines())][1:]
    assert cells[:5] == [f"'{symbol}" for symbol in HOSTILE[:5]]
    assert cells[5:] == ["[red]A[/]", "A\\x1b[2J", "A\\nB", 'A,"B"', "0700", "é"]

    table = written(ticks, tmp_path, format="table")
    assert "[red]A[/]" in table
    assert "\x1b" not in table
    assert len(table.splitlines()) == len(HOSTILE) + 1

    lines = written(ticks, tmp_path, format="jsonl").splitlines()
    assert [json.loads(line)["symbol"] for line in lines] == HOSTILE


def test_a_run_that_fails_before_its_first_row_leaves_the_old_file(tmp_path):
    (tmp_path / "out").write_text("precious")
    with pytest.raises(KeyError):
        collect(rx.throw(KeyError()).pipe(write_rows(tmp_path / "out", columns=["a"])))
    assert (tmp_path / "out").read_text() == "precious"


def test_an_unwritable_place_is_named(tmp_path):
    with pytest.raises(OutputError, match=r"cannot write .*nowhere.*No such file"):
        collect(rx.empty().pipe(write_rows(tmp_path / "nowhere" / "out")))


@pytest.mark.parametrize(
    ("name", "format", "text"),
    [
        ("o.jsonl", None, '{"x": 1}\n'),
        ("o.NDJSON", None, '{"x": 1}\n'),
        ("o.json", None, '{"x": 1}\n'),
        ("o.jsonl", "csv", "x\n1\n"),
        ("o.txt", None, "x\n1\n"),
    ],
)
def test_a_files_ending_is_its_default_format(name, format, text, tmp_path):
    collect(rx.of(Row(x=1)).pipe(write_rows(tmp_path / name, format=format)))
    assert (tmp_path / name).read_text() == text


@pytest.mark.parametrize("format", [None, "csv"])
@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("o.feather", "to_frame"),
        ("o.XLSX", "convert"),
        ("o.csv.xz", "compress"),
        ("o.xls.gz", "convert"),
    ],
)
def test_an_ending_that_promises_another_format_is_refused(name, advice, format):
    with pytest.raises(ParameterError, match=advice):
        write_rows(name, format=format)


def test_a_match_is_a_flat_row(tmp_path):
    ticks = rx.of(*(Tick("A", at * 10**9, at + 1.0) for at in range(3)))
    found = collect(ticks.pipe(match(step("up").times(2).then(step("top")))))
    first, last = "1970-01-01T00:00:00.000+00:00", "1970-01-01T00:00:02.000+00:00"
    assert written(found, tmp_path) == (
        f"symbol,time,start,end,steps,price,volume\nA,{last},{first},{last},up*2 top,3.0,\n"
    )


def test_the_events_in_a_row_are_json(tmp_path):
    rows = [Row(events=(Tick("A", 0, 1.5),))]
    events = [
        {"symbol": "A", "time": "1970-01-01T00:00:00.000+00:00", "price": 1.5, "volume": None}
    ]
    assert json.loads(written(rows, tmp_path, format="jsonl")) == {"events": events}
    (row,) = csv.DictReader(written(rows, tmp_path).splitlines())
    assert json.loads(row["events"]) == events


def test_an_empty_result_has_the_header_of_its_schema_which_is_passed_on(tmp_path):
    made = from_iterable([]).pipe(bars(watermark="1s", timezone="Asia/Tokyo"))
    passed = made.pipe(write_rows(tmp_path / "out"))
    collect(passed)
    assert (tmp_path / "out").read_text() == "symbol,start,open,high,low,close,volume,end,time\n"
    assert schema_of(passed) == schema_of(made)


def test_the_schema_and_not_a_name_says_what_is_a_time(tmp_path):
    schema = Schema("other", (Field("entered", "time"), Field("end", "int")))
    collect(Stream(rx.of([Row(entered=0, end=0)]), schema).pipe(write_rows(tmp_path / "out")))
    assert (tmp_path / "out").read_text() == "entered,end\n1970-01-01T00:00:00.000+00:00,0\n"


@pytest.mark.parametrize(
    ("timezone", "around", "unit"),
    [
        (None, "1969-12-31T23:59:59", 1),
        ("Asia/Kolkata", "2024-01-01", 10**6),
        ("America/New_York", "1800-01-01", 10**3),
        ("America/New_York", "2024-11-03T06:00Z", 10**9),
    ],
)
def test_long_columns_give_the_very_text_that_short_ones_do(timezone, around, unit, tmp_path):
    rng, size = np.random.default_rng(unit), 3000
    edges = [0.0, -0.0, np.nan, np.inf, 5e-324, *(10.0**power for power in range(-9, 24))]
    arrays = {
        "time": parse_time(around) + rng.integers(-9, 9, size) * unit * rng.choice([1, 1000], size),
        "bits": rng.integers(-(2**63), 2**63, size).view(np.float64),
        "any": rng.normal(size=size) * 10.0 ** rng.integers(-7, 18, size),
        "price": rng.integers(1, 10**5, size) / 100,
        "edge": rng.choice([*edges, *np.nextafter(edges, 0)], size),
        "count": rng.integers(-5, 2**62, size),
        "up": rng.random(size) < 0.5,
        "small": rng.random(size).astype(np.float32),
        "other": rng.choice(np.array([None, True, 3, "=x,", ""], object), size),
    }
    codes = rng.integers(len(HOSTILE), size=size).astype(np.int32)
    batch = Columns(Row, Symbols(HOSTILE), codes, arrays)
    options = {"timezone": timezone}
    assert written([batch], tmp_path, **options) == written(
        [batch.take(slice(at, at + 100)) for at in range(0, size, 100)], tmp_path, **options
    )


def test_symbols_that_look_like_formulas_or_comments_are_read_back(tmp_path):
    symbols = ["=z", "'=z", "''=z", "'a", "#", "# a", "'# a", "#A"]
    for repeats in (1, 100):
        ticks = [Tick(symbol, 1_700_000_000 * 10**9, 1.0) for symbol in symbols] * repeats
        collect(from_iterable(ticks).pipe(write_rows(tmp_path / "a.csv")))
        assert collect(read_ticks(tmp_path / "a.csv")) == ticks


VARYING = [Row(a=1), Row(a=2, b=3), Row(b=4)]


@pytest.mark.parametrize("given_as", [list, iter])
def test_json_lines_have_every_field_of_every_event(given_as, tmp_path):
    collect(from_iterable(given_as(VARYING)).pipe(write_rows(tmp_path / "a.jsonl")))
    collect(from_iterable(VARYING[1:]).pipe(write_rows(tmp_path / "a.jsonl", append=True)))
    lines = ['{"a": 1}', '{"a": 2, "b": 3}', '{"b": 4}']
    assert (tmp_path / "a.jsonl").read_text().splitlines() == lines + lines[1:]


@pytest.mark.parametrize(("name", "read"), [("a.csv", pd.read_csv), ("a.pq", pd.read_parquet)])
def test_a_further_field_is_an_error_whose_advice_works(name, read, tmp_path):
    def write(**options):
        collect(from_iterable(iter(VARYING)).pipe(write_rows(tmp_path / name, **options)))

    with pytest.raises(OutputError, match=r"has b, which .* columns=\['a', 'b'\]"):
        write()
    write(columns=["a", "b"])
    assert read(tmp_path / name).fillna(0).to_dict("list") == {"a": [1, 2, 0], "b": [0, 3, 4]}
    with pytest.raises(InputError, match="no field 'c' to write: the events have a, b"):
        write(columns=["a", "c"])


def test_the_missing_values_of_pandas_are_written_as_missing(tmp_path):
    collect(from_iterable([{"a": pd.NaT, "b": pd.NA}]).pipe(write_rows(tmp_path / "a.jsonl")))
    assert json.loads((tmp_path / "a.jsonl").read_text()) == {"a": None, "b": None}


@pytest.mark.parametrize("name", ["a.csv", "a.parquet"])
def test_one_file_is_not_written_twice(tmp_path, name):
    (tmp_path / name).write_text("mine")
    twice = write_rows(tmp_path / name), write_rows(f"{tmp_path}/./{name}")
    with pytest.raises(ParameterError, match="written twice"):
        collect(from_iterable([Tick("A", 0, 1.0)]).pipe(*twice))
    assert (tmp_path / name).read_text() == "mine"


@pytest.mark.parametrize("columns", ["price", ["price", "price"], 5, [1]])
def test_columns_are_a_list_of_different_names(columns):
    with pytest.raises(ParameterError, match="a list of different names"):
        write_rows(columns=columns)


def test_a_dash_is_standard_output(capsys):
    collect(from_iterable([Row(a=1)]).pipe(write_rows("-")))
    assert capsys.readouterr().out == "a\n1\n"


def test_a_key_that_is_not_text_heads_its_column(capsys):
    collect(rx.of({"symbol": "A", 38: 1.5}).pipe(write_rows(format="table")))
    assert capsys.readouterr().out.split() == ["symbol", "38", "A", "1.5"]


def test_lists_and_records_in_a_field_are_written_as_json(tmp_path):
    order = {"size": 1.5, "limit": None, "tags": ["a", float("nan")], 54: (1, True)}
    events = rx.of({"order": None}, {"order": order}, {"order": Tick("A", 0, 2.0, 3.0)})
    expected = [
        {"size": 1.5, "limit": None, "tags": ["a", None], "54": [1, True]},
        {"symbol": "A", "time": "1970-01-01T00:00:00.000+00:00", "price": 2.0, "volume": 3.0},
    ]
    events.pipe(write_rows(tmp_path / "a.jsonl"), write_rows(tmp_path / "a.csv")).run()
    lines = (tmp_path / "a.jsonl").read_text().splitlines()
    assert [json.loads(line)["order"] for line in lines] == [None, *expected]
    cells = list(csv.reader((tmp_path / "a.csv").read_text().splitlines()))[2:]
    assert [json.loads(cell) for (cell,) in cells] == expected
