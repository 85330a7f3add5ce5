"""Reading a block with typed columns gives the same ticks as reading it as text."""

import random

import pyarrow as pa
import pytest

from rxtrading import InputError, read_bars, read_ticks
from rxtrading.io.tables import delimited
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
def both_ways(tmp_path, monkeypatch):
    """Check that rows are read alike with types and as text. Return whether types were used."""
    parse, kinds = delimited.CsvParser.parse, []

    def typed(parser, block, decimal):
        rows = parse(parser, block, decimal)
        kinds[:] = [rows.columns[field].type for field in rows.columns.keys() - {"symbol"}]
        return rows

    def as_text(parser, block, decimal):
        return parse(parser, block, None)

    def check(rows):
        path, outcomes = tmp_path / "ticks.csv", []
        path.write_text("symbol,time,price,x,volume\n" + "".join(f"{','.join(r)}\n" for r in rows))
        for way in as_text, typed:
            monkeypatch.setattr(delimited.CsvParser, "parse", way)
            try:
                outcomes.append([tuple(map(str, tick)) for tick in collect(read_ticks(path))])
            except InputError as error:
                outcomes.append(str(error))
        assert outcomes[0] == outcomes[1]
        return pa.string() not in kinds

    return check


@pytest.mark.parametrize("form", range(4))
def test_plain_rows_are_read_with_types(form, both_ways):
    assert all(both_ways(some_rows(random.Random(seed), form)) for seed in range(5))


@pytest.mark.parametrize(("place", "kind"), [(0, "symbol"), (1, "time"), (2, "number")])
def test_an_odd_cell_is_read_as_it_is_from_text(place, kind, both_ways):
    rng = random.Random(place)
    for cell in ODD[kind]:
        for form in (1, 2, 3) if kind == "time" else (1,):
            rows = some_rows(rng, form)[:3]
            rows[-1][place] = cell
            both_ways(rows)


def test_any_column_can_show_that_points_separate_thousands(tmp_path):
    path = tmp_path / "A.tsv"
    rows = ["Date Close AdjClose", "2026-03-02 1.234 1.230,5", "2026-03-03 1.240 1.236,5", ""]
    path.write_text("\n".join(rows).replace(" ", "\t"))
    assert [bar.close for bar in collect(read_bars(path))] == [1234, 1240]
