import math
from datetime import date
from decimal import Decimal

import pytest

from rxtrading.core.errors import InputError
from rxtrading.io.tables.cells import (
    Ambiguous,
    find_decimal_mark,
    parse_date,
    parse_decimal,
    parse_number,
    parse_time_of_day,
)


@pytest.mark.parametrize(
    ("text", "mark", "value"),
    [
        ("1,234.5", ".", "1234.5"),
        ("1,234", ".", "1234"),
        ("1,234", ",", "1.234"),
        ("1.234.567", None, "1234567"),
        ("1 234,5", None, "1234.5"),
        ("1'234.5", ".", "1234.5"),
        ("0,125", None, "0.125"),
        ("-1,5E+02", ",", "-150"),
        (".5", ".", "0.5"),
    ],
)
def test_a_number_is_read_by_its_decimal_mark(text, mark, value):
    assert parse_decimal(text, mark) == Decimal(value)


@pytest.mark.parametrize(
    "text", ["12,5", "1,23,4", "$$5", "1_000", "0x10", "1e99999", "5 USD", "."]
)
def test_what_is_not_a_number_is_refused(text):
    with pytest.raises(InputError, match="not a number"):
        parse_decimal(text, ".")


@pytest.mark.parametrize("text", ["1.234", "12,500"])
def test_a_number_with_two_readings_names_the_option(text):
    with pytest.raises(Ambiguous, match="decimal="):
        parse_decimal(text, None)


@pytest.mark.parametrize("text", ["", "n/a", "NaN", "#N/A", "NULL", "-"])
def test_a_missing_number_is_none_or_nan(text):
    assert parse_decimal(text) is None
    assert math.isnan(parse_number(text))


@pytest.mark.parametrize(
    ("cells", "delimiter", "mark"),
    [
        (["12,5", "1.200"], ";", ","),
        (["12.5", "1,200"], ";", "."),
        (["1.200", "7"], ";", None),
        (["1.200", "7"], ",", "."),
        (["1,200", "7"], "\t", None),
        (["1,200", "1.200"], ",", None),
        (["12,5", "12.5"], ";", None),
        (["02.03.2026", "A,B"], ",", "."),
    ],
)
def test_the_decimal_mark_is_taken_only_from_evidence(cells, delimiter, mark):
    assert find_decimal_mark(cells, delimiter) == mark


@pytest.mark.parametrize(
    "text",
    [
        *("2012-09-13", "20120913", "13-SEP-2012", "13SEP2012", "13 September 2012"),
        *("Sept 13, 2012", "13/09/2012", "9/13/2012", "13.9.2012", "2012/09/13"),
    ],
)
def test_a_date_with_one_reading_needs_no_option(text):
    assert parse_date(text) == date(2012, 9, 13)


@pytest.mark.parametrize(
    ("text", "order", "day"),
    [
        ("03/04/2021", "dmy", date(2021, 4, 3)),
        ("03/04/2021", "mdy", date(2021, 3, 4)),
        ("03/04/21", "ymd", date(2003, 4, 21)),
        ("01-MAY-98", "dmy", date(1998, 5, 1)),
        ("2021-03-04", "dmy", date(2021, 3, 4)),
        ("04-MAR-2021", "mdy", date(2021, 3, 4)),
    ],
)
def test_the_date_order_settles_a_date(text, order, day):
    assert parse_date(text, order) == day


def test_a_date_with_two_readings_is_refused_with_both():
    with pytest.raises(Ambiguous, match=r"2021-04-03 or 2021-03-04.*date_order='dmy' or .*'mdy'"):
        parse_date("03/04/2021")


@pytest.mark.parametrize(
    ("text", "order"), [("2021-02-30", None), ("2021-13-01", None), ("13/04/2021", "mdy")]
)
def test_an_impossible_date_is_never_turned_round(text, order):
    with pytest.raises(InputError, match="not a date"):
        parse_date(text, order)


@pytest.mark.parametrize(
    ("text", "seconds", "offset_minutes"),
    [
        ("9:30", 34200, None),
        ("12:15 AM", 900, None),
        ("12:15:00 pm", 44100, None),
        ("09:30:00,25", 34200.25, None),
        ("09:30:00 UTC", 34200, 0),
        ("09:30:00 -0530", 34200, -330),
    ],
)
def test_a_time_of_day_counts_from_local_midnight(text, seconds, offset_minutes):
    offset = offset_minutes and offset_minutes * 60 * 10**9
    assert parse_time_of_day(text) == (seconds * 10**9, offset)


@pytest.mark.parametrize("text", ["24:00:00", "30:25.3", "13:00 PM", "09:30 EST", "09:61"])
def test_what_is_no_time_of_day_is_refused(text):
    with pytest.raises(InputError):
        parse_time_of_day(text)
