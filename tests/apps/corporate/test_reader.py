import re
from datetime import date
from decimal import Decimal

import pytest

from rxtrading import (
    CorporateRecord,
    Finding,
    Health,
    InputError,
    ParameterError,
    Valuation,
    cleaned_records,
    dividend_findings,
    monitor,
    parse_time,
    price_earnings,
    read_corporate_actions,
    to_frame,
)
from tests.support import ROOT, cli, collect

SAMPLE = ROOT / "examples" / "data" / "corporate-actions.csv"
TEXT = SAMPLE.read_text()
HEADER = TEXT.splitlines()[0]


@pytest.fixture
def read(tmp_path):
    def read(text, *stages, **options):
        (tmp_path / "actions.csv").write_text(text, newline="")
        return collect(read_corporate_actions(tmp_path / "actions.csv", **options).pipe(*stages))

    return read


def test_each_column_becomes_a_field_of_its_own_type(read):
    records = read(TEXT)
    assert records[1][9:] == (Decimal(110), -2, 6, date(2025, 6, 30), 3)
    assert records[8] == CorporateRecord(
        "ACME",
        parse_time("2026-04-17T09:15"),
        "Dividend",
        amount=Decimal("0.50"),
        ex_date=date(2026, 4, 20),
        market_level="1",
        status="APPD",
        delete_marker=0,
        line=10,
    )


@pytest.mark.parametrize(
    "change",
    [
        lambda text: re.sub(r"(\d\d)-APR-2026", r"202604\1", text),
        lambda text: re.sub(r"(\d\d)-APR-2026", r"2026-04-\1 00:00:00", text),
        lambda text: re.sub(r"(\d\d)-APR-2026,(\d\d:[\d:.]+),", r"2026-04-\1T\2,,", text),
        lambda text: text.replace(":00.000,", ":00+10:00,"),
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: re.sub(r"(?<=\d)\.(?=\d\d?;)", ",", text.replace(",", ";")),
        lambda text: text.replace("End Of Day", "END_OF_DAY").replace("APPD,0", "APPD,0.0"),
        lambda text: re.sub(",(?=,|\n)", ",NULL", text),
    ],
)
def test_a_file_saved_another_way_gives_the_same_records(read, change):
    assert change(TEXT) != TEXT
    assert read(change(TEXT)) == read(TEXT)


def test_columns_can_be_renamed_or_declared_absent(read):
    columns = {"symbol": "Ticker", "date": "Day", "time": "", "price": "Close"}
    (record,) = read("Ticker,Day,Type,Close\nA,20120501,End Of Day,7\n", columns=columns)
    assert record == CorporateRecord("A", parse_time("2012-05-01"), "End Of Day", 7, line=2)


def test_a_column_that_the_rules_read_must_be_there(read):
    text = TEXT.replace("Payment Status", "State")
    assert read(text, needs="earnings")
    with pytest.raises(
        InputError, match=r"no column 'Payment Status'.*columns=\{'status': 'NAME'\}.*rules="
    ):
        read(text, needs="dividends")


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (",20120501,,Dividend,,,,,,,,,,", "'#RIC': it is empty"),
        ("A,,,Dividend,,,,,,,,,,", "'Date[L]': it is empty"),
        ("A,31-FEB-2012,,Dividend,,,,,,,,,,", "'31-FEB-2012' is not a date"),
        ("A,01/05/2012,,Dividend,,,,,,,,,,", "date_order="),
        ("A,99990101,,Dividend,,,,,,,,,,", "outside the years"),
        ("A,20120501,25:00,Dividend,,,,,,,,,,", "not a time of day"),
        ("A,20120501,,Dividend,,half,,,,,,,,", "'Div Amt.': 'half' is not a number"),
        ("A,20120501,,Earning,,,,,,,1e999,,,", "the limit"),
        ("A,20120501,,Earning,,,,,,,1,1000,,", "it is a power of ten"),
        ("A,20120501,,Earning,,,,,,,1,0,2.5,", "'2.5' is not a whole number"),
        ("A" * 300 + ",20120501,,Earning,,,,,,,,,,", "the limit is 256"),
    ],
)
def test_a_bad_cell_is_named_with_its_file_and_line(read, row, message):
    with pytest.raises(InputError, match=rf"actions\.csv, line 2: .*{re.escape(message)}"):
        read(f"{HEADER}\n{row}\n")


def test_unknown_types_are_counted_and_warned_of_once(read, caplog):
    health = Health()
    rows = "".join(f"A,2012050{day},,Split{',' * 10}\n" for day in (1, 2, 3))
    assert len(read(f"{HEADER}\n{rows}", monitor(health))) == 3
    assert health.counts == {"events": 3, "of an unknown type": 3}
    (warning,) = caplog.messages
    assert "line 2: 'Split' is none of" in warning


@pytest.mark.parametrize(
    "arrange",
    [reversed, lambda lines: sorted(lines, key=lambda line: "End Of Day" not in line)],
    ids=["newest first", "by type"],
)
def test_a_file_that_is_out_of_order_gives_the_same_results(read, arrange):
    def results(text):
        found = [each[:3] for each in read(text, dividend_findings())]
        return sorted(found), sorted(each[:5] for each in read(text, price_earnings()))

    findings, valuations = results("\n".join([HEADER, *arrange(TEXT.splitlines()[1:])]))
    assert (findings, valuations) == results(TEXT)
    assert len(findings) == 3 and ("ACME", date(2026, 4, 17), 120, 6, 20) in valuations


def test_a_pipe_whose_dates_go_back_is_refused():
    rows = "".join(f"A,2012050{day},,End Of Day{',' * 10}\n" for day in (3, 2))
    done = cli("earnings", "-", input=f"{HEADER}\n{rows}")
    assert done.returncode == 1
    assert "line 3: A goes back from 2012-05-03 to 2012-05-02: name a file" in done.stderr


@pytest.mark.parametrize(
    "options", [{"columns": {"ric": "X"}}, {"columns": {"date": ""}}, {"date_order": "ydm"}]
)
def test_a_wrong_option_is_refused_at_once(options):
    with pytest.raises(ParameterError):
        read_corporate_actions(SAMPLE, **options)


@pytest.mark.parametrize("loss", ["(0.75)", "0.75-", "\u22120.75"])
def test_a_loss_may_be_written_as_in_accounts(read, loss):
    assert read(TEXT.replace("-0.75", loss))[6].eps == Decimal("-0.75")


@pytest.mark.parametrize("typed", ["crux", "CRUX.", "ＣＲＵＸ"])
def test_a_symbol_spelled_like_another_stays_apart_with_a_warning(read, caplog, typed):
    assert read(TEXT.replace("CRUX", typed, 1))[0].symbol == typed
    assert f"line 4: 'CRUX' and '{typed}' are taken as two symbols" in caplog.text


def test_dividends_with_no_status_column_are_refused_with_advice_that_works(read):
    def findings(**options):
        found = read(TEXT, dividend_findings(**options), columns={"status": ""})
        return {each.line for each in found}

    with pytest.raises(InputError, match=r"no payment status.*rules=\[1, 2, 3, 4, 6\]"):
        findings()
    assert findings(rules=[1, 2, 3, 4, 6]) >= {9, 11, 14}


def actions_with(tmp_path, change):
    path = tmp_path / "actions.csv"
    path.write_text(change((ROOT / "examples/data/corporate-actions.csv").read_text()))
    return path


@pytest.mark.parametrize("query", [cleaned_records(), price_earnings()])
def test_a_column_that_may_have_another_name_is_not_read_as_empty(tmp_path, query):
    path = actions_with(tmp_path, lambda text: text.replace("Last", "Kurs", 1))
    with pytest.raises(InputError, match=r"reads price, but .* no column 'Last' among .*'Kurs'"):
        collect(read_corporate_actions(path).pipe(query))
    for name, prices in [("Kurs", 15), ("", 0)]:
        rows = collect(read_corporate_actions(path, columns={"price": name}).pipe(query))
        assert sum(row.price is not None for row in rows) == prices
    assert len(collect(read_corporate_actions(path).pipe(dividend_findings()))) == 3


def test_a_symbols_name_stands_in_only_for_a_missing_column(tmp_path):
    for header, symbols in [("#RIC", {"ACME", "BOLT", "CRUX", "DUNE"}), ("Note", {"X"})]:
        path = actions_with(tmp_path, lambda text, header=header: text.replace("#RIC", header))
        assert {
            it.symbol for it in collect(read_corporate_actions(path, symbol_name="X"))
        } == symbols


@pytest.mark.parametrize(
    ("query", "record"),
    [
        (dividend_findings(), Finding),
        (price_earnings(), Valuation),
        (cleaned_records(), CorporateRecord),
    ],
)
def test_an_empty_frame_has_the_columns_of_a_full_one(tmp_path, query, record):
    for change in (str, lambda text: text.splitlines()[0]):
        frame = to_frame(read_corporate_actions(actions_with(tmp_path, change)).pipe(query))
        assert tuple(frame) == record._fields


def test_everyday_headers_are_found_and_an_error_uses_the_files_own(read):
    text = TEXT.replace("#RIC,Date[L],Time[L],Type,Last", "Ticker,Date,Time,Type,Close")
    assert read(text, needs="earnings") == read(TEXT)
    with pytest.raises(InputError, match="line 2: column 'Date': 'soon'"):
        read(text.replace("21-JUL-2025", "soon"))
    with pytest.raises(InputError, match=r"no column 'Date\[L\]'"):
        read(text, columns={"ex_date": "Date"})


def reports(*days):
    return HEADER + "".join(f"\nA,{day},,Earning,,,,,,,1,0,3,{end}" for day, end in days) + "\n"


@pytest.mark.parametrize(
    ("days", "expected"),
    [
        ([("21.07.2025", ""), ("05.01.2026", "")], date(2026, 1, 5)),
        ([("07/21/2025", ""), ("05/01/2026", "")], date(2026, 5, 1)),
        ([("05.01.2026", "31.12.2025")], date(2026, 1, 5)),
        ([("05.01.2026", ""), ("21.07.2025", "")], date(2026, 1, 5)),
    ],
    ids=["day first", "month first", "by another column", "by a later row"],
)
def test_any_date_with_one_reading_settles_the_order_of_the_others(read, days, expected):
    assert read(reports(*days))[-1].date == expected


def test_a_date_far_down_the_file_settles_the_order(read, monkeypatch):
    monkeypatch.setattr("rxtrading.io.tables.input_file.PIECE_BYTES", 1000)
    records = read(reports(*[("05.01.2026", "")] * 500, ("21.07.2026", "")))
    assert records[0].date == date(2026, 1, 5)


def test_a_pipe_settles_the_date_order_too():
    rows = "".join(f"A,{day},,End Of Day{',' * 10}\n" for day in ("21.07.2025", "05.01.2026"))
    assert "A,2026-01-05," in cli("earnings", "-", input=f"{HEADER}\n{rows}").stdout


def test_dates_in_two_orders_are_refused(read):
    with pytest.raises(InputError, match=r"line 3: .*'07/22/2025' is not a date in the order dmy"):
        read(reports(("21/07/2025", ""), ("07/22/2025", "")))
