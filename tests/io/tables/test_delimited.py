"""The compiled parser and pyarrow's typed columns give the same ticks as reading text does."""

import gzip
import random

import pyarrow as pa
import pytest

from rxtrading import InputError, read_bars, read_ticks
from rxtrading.io.tables import _csv_kernel, delimited, input_file
from tests.support import collect

ODD = {
    "symbol": ["", " A", "A ", "#", "# x", "#IBM", "symbol", "é", '"A"', "'=A"],
    "number": [
        *(
            "",
            "-",
            "-0",
            "5.",
            ".5",
            "1e3",
            "+1",
            "1.2.3",
            "n/a",
            "007",
            "1 ",
            "0.1234567890123456",
        ),
        *("9007199254740993", "9007199254740991", "123456789012345678901234567890", "1,5"),
    ],
    "time": [
        *("2023-02-29", "2024-02-29", "2100-02-29", "2000-02-29", "2024-04-31", "2024-13-01"),
        *("1700-01-01", "1969-12-31T23:59:59.999999999", "2249-12-31", "9999-01-01", "", "2024"),
        *(f"2024-03-07T{clock}" for clock in ("24:00", "10:60", "10:00:60", "10:00:00.", "10")),
        *("2024-03-07T10:00:00.1234567891", "2024-03-07 10:00Z", "2024-03-07 10:00+0100"),
        *("9999999999999999999", "17000000000000000000", "0001700000000", "20240307100000"),
    ],
}


def some_time(rng, form, zone):
    day = f"{rng.randrange(1701, 2249)}-{rng.randrange(1, 13):02}-{rng.randrange(1, 29):02}"
    clock = f"{rng.randrange(24):02}:{rng.randrange(60):02}"
    second = f":{rng.randrange(60):02}.{rng.randrange(10**9):09}"[: rng.choice([0, 3, 5, 7, 13])]
    epoch = str(rng.randrange(10**18, 2 * 10**18))[: rng.choice([10, 13, 16, 19])]
    return [day, f"{day} {clock}{second}", f"{day}T{clock}{second}{zone}", epoch][form]


def some_rows(rng, form):
    def number():
        return f"{rng.uniform(-1, 1) * 10 ** rng.randrange(7):.{rng.randrange(9)}f}"

    zone = rng.choice(["Z", "+05:30", "-04:00"])
    return [
        ["AB"[: rng.randrange(1, 3)], some_time(rng, form, zone), number(), "x", number()]
        for _ in range(30)
    ]


@pytest.fixture
def each_way(tmp_path, monkeypatch):
    """Check that rows are read alike in each way. Return the quick ways that took them."""
    parse, parse_plain, took = delimited.CsvParser.parse, _csv_kernel.parse_plain, set()

    def as_text(parser, block, decimal):
        return parse(parser, block, None)

    def typed(parser, block, decimal):
        rows = parse(parser, block, decimal)
        if "price" in rows.columns and not any(
            rows.columns[field].type == pa.string() for field in ("time", "price")
        ):
            took.add("pyarrow")
        return rows

    def compiled(*args):
        if columns := parse_plain(*args):
            took.add("compiled")
        return columns

    monkeypatch.setattr(_csv_kernel, "parse_plain", compiled)

    def check(rows):
        path, outcomes = tmp_path / "ticks.csv", []
        path.write_text("symbol,time,price,x,volume\n" + "".join(f"{','.join(r)}\n" for r in rows))
        took.clear()
        for way, large_bytes in (as_text, 1 << 60), (typed, 1 << 60), (parse, 0):
            monkeypatch.setattr(delimited.CsvParser, "parse", way)
            monkeypatch.setattr(delimited, "LARGE_BYTES", large_bytes)
            try:
                outcomes.append([tuple(map(str, tick)) for tick in collect(read_ticks(path))])
            except InputError as error:
                outcomes.append(str(error))
        assert outcomes[0] == outcomes[1] == outcomes[2]
        return took

    return check


@pytest.mark.parametrize("form", range(4))
def test_plain_rows_are_read_in_both_quick_ways(form, each_way):
    for seed in range(5):
        assert each_way(some_rows(random.Random(seed), form)) == {"pyarrow", "compiled"}


@pytest.mark.parametrize(("place", "kind"), [(0, "symbol"), (1, "time"), (2, "number")])
@pytest.mark.slow
def test_an_odd_cell_is_read_as_it_is_from_text(place, kind, each_way):
    rng = random.Random(place)
    for cell in ODD[kind]:
        for form in (1, 2, 3) if kind == "time" else (1,):
            rows = some_rows(rng, form)[:3]
            rows[-1][place] = cell
            each_way(rows)


def test_any_column_can_show_that_points_separate_thousands(tmp_path):
    path = tmp_path / "A.tsv"
    rows = ["Date Close AdjClose", "2026-03-02 1.234 1.230,5", "2026-03-03 1.240 1.236,5", ""]
    path.write_text("\n".join(rows).replace(" ", "\t"))
    assert [bar.close for bar in collect(read_bars(path))] == [1234, 1240]


def test_the_parser_is_chosen_by_the_size_of_all_the_files_of_one_reader(tmp_path, monkeypatch):
    for day in "23":
        (tmp_path / f"{day}.csv").write_text(f"symbol,time,price\nA,2026-03-0{day},1.5\n")
    blocks = []
    monkeypatch.setattr(_csv_kernel, "parse_plain", lambda block, *_: blocks.append(block))
    monkeypatch.setattr(delimited, "LARGE_BYTES", 50 * 32)  # each file has 35, and numba is loaded
    monkeypatch.setattr(_csv_kernel, "is_ready", lambda: False)
    collect(read_ticks(tmp_path))  # too little to compile the parser for
    monkeypatch.setattr(_csv_kernel, "is_ready", lambda: True)
    for _ in range(3):
        collect(read_ticks(tmp_path / "2.csv"))
    assert blocks == []
    collect(read_ticks(tmp_path))
    assert blocks == [b"A,2026-03-02,1.5\n", b"A,2026-03-03,1.5\n"]


def test_a_long_compressed_file_goes_over_to_the_compiled_parser(tmp_path, monkeypatch):
    rows = "".join(f"A,2026-03-02T10:{minute:02},{minute + 1}\n" for minute in range(60))
    (tmp_path / "ticks.gz").write_bytes(gzip.compress(f"symbol,time,price\n{rows}".encode()))
    parse_plain, blocks = _csv_kernel.parse_plain, []

    def compiled(block, *args):
        blocks.append(block)
        return parse_plain(block, *args)

    monkeypatch.setattr(_csv_kernel, "parse_plain", compiled)
    monkeypatch.setattr(delimited, "_LARGE_LINES", 30)
    monkeypatch.setattr(input_file, "PIECE_BYTES", 50)
    assert [tick.price for tick in collect(read_ticks(tmp_path / "ticks.gz"))] == [*range(1, 61)]
    assert b"T10:59" in b"".join(blocks) and b"T10:20" not in b"".join(blocks)
