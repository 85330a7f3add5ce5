import pandas as pd
import pytest

from rxtrading import Health, Quote, monitor, read_quotes, to_frame
from rxtrading.io.tables import input_file
from tests.io.resuming import run
from tests.support import collect, real_data

BOOK = """symbol,time,bid,ask,bid size,ask size
A,1700000001,10,,5,
B,1700000002,20,21,6,7
A,1700000003,,11,,8
A,1700000004,,,,
B,1700000005,,22,,9
A,1700000006,9,,,
"""
QUOTES = [
    Quote(symbol, (1_700_000_000 + second) * 10**9, *sides)
    for symbol, second, *sides in [
        ("A", 1, 10, None, 5, None),
        ("B", 2, 20, 21, 6, 7),
        ("A", 3, 10, 11, 5, 8),
        ("B", 5, 20, 22, 6, 9),
        ("A", 6, 9, 11, None, 8),
    ]
]


def test_a_row_with_one_side_keeps_its_symbols_other_also_after_resuming(tmp_path, monkeypatch):
    monkeypatch.setattr(input_file, "PIECE_BYTES", 20)
    (path := tmp_path / "book.csv").write_text(BOOK)
    quotes, states, _ = run(read_quotes(path))
    assert quotes == QUOTES
    for done, state in states:
        assert run(read_quotes(path), state)[0] == QUOTES[done:]
    assert collect(read_quotes(pd.read_csv(path)).pipe(monitor(health := Health()))) == QUOTES
    assert health.drops == {"no prices": 1}


def test_a_side_is_carried_in_time_order_and_not_in_that_of_the_files(tmp_path):
    header, *rows = BOOK.splitlines(keepends=True)
    for name in 0, 1, 2:
        (tmp_path / f"{name}.csv").write_text(header + "".join(rows[name::3]))
    assert collect(read_quotes(tmp_path, merge=True)) == QUOTES


@pytest.mark.parametrize("name", ["monday-one-equity.csv", "debs2022-gc-trading-day-13-11-21.csv"])
def test_the_quotes_of_a_debs_file_are_its_rows_with_a_positive_bid_or_ask(name):
    path = real_data("debs", name)
    names = ["ID", "Date", "Time", "Bid", "Ask"]
    rows = pd.read_csv(path, comment="#", index_col=False, usecols=names)
    sides = rows[["Bid", "Ask"]].where(lambda prices: prices > 0).dropna(how="all")
    rows = rows.loc[sides.index]
    times = pd.to_datetime(rows.Date + " " + rows.Time, dayfirst=True)
    found = to_frame(read_quotes(path).pipe(monitor(health := Health())))
    assert list(found.time) == list(times)
    assert found[["bid", "ask"]].fillna(0).values.tolist() == (
        sides.groupby(rows.ID).ffill().fillna(0).values.tolist()
    )
    assert health.counts["other rows"] and not health.drops
