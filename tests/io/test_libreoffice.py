"""Every reader, on files that LibreOffice Calc saves in a German and in a French locale.

The cells hold true numbers and dates in Calc's standard formats, so the locale decides how they
are written. The expected values are the cells' own.
"""

import csv
import shutil
import subprocess
from contextlib import suppress
from datetime import date, datetime, time
from decimal import Decimal
from functools import cache

import openpyxl
import pytest

from rxtrading import (
    InputError,
    parse_time,
    read_bars,
    read_corporate_actions,
    read_gics,
    read_quotes,
    read_ticks,
)
from rxtrading.apps.sectors.renames import RenameFile
from tests.support import ROOT, collect, need

pytestmark = pytest.mark.libreoffice

ACTIONS = ROOT / "examples" / "data" / "corporate-actions.csv"
TICKS = [
    ("MÜV2", datetime(2026, 3, 2, 9, 30, 1), 1234.5, 1000),
    ("SGÉ", datetime(2026, 3, 2, 15, 4, 59), 48.25, 200),
    ("MÜV2", datetime(2026, 3, 13, 9, 0, 0), 120475.59, 178346557),
]
FINE_TICKS = [(it[0], it[1].replace(microsecond=250_000), *it[2:]) for it in TICKS]
QUOTES = [(symbol, when, price, price + 0.25) for symbol, when, price, _ in TICKS]
BARS = [
    ("DAX", date(2026, 3, day), 12300.0, 12350.5, 12200.25, 12300.0 + day, 1000 * day)
    for day in (2, 3, 4, 5, 6, 9, 10, 11, 12, 13)
]
MAP = [("MÜV2", "Rückversicherung; Leben", 40301050), ("SGÉ", "Sociétés, bâtiment", 20102010)]
RENAMES = [(date(2024, 11, 25), "DRIL", "WELL")]

# The ids of a workbook's standard formats stand for the locale's own.
FORMATS = {date: "mm-dd-yy", time: "h:mm:ss", float: "#,##0.00", int: "#,##0"}
FORMATS[datetime] = "yyyy-mm-dd hh:mm:ss.000"
SETTINGS = """<oor:items xmlns:oor="http://openoffice.org/2001/registry">
<item oor:path="/org.openoffice.Setup/L10N">
<prop oor:name="ooSetupSystemLocale"><value>{}</value></prop></item></oor:items>"""
# Calc's filter options are the delimiter, the quote and the character set.
KINDS = {
    "commas": ("csv:Text - txt - csv (StarCalc):44,34,76", {}),
    "semicolons": ("csv:Text - txt - csv (StarCalc):59,34,76", {}),
    "cp1252": ("csv:Text - txt - csv (StarCalc):59,34,1", {"encoding": "cp1252"}),
    "workbook": ("xlsx", {}),
}


def as_cell(text):
    for parse in (
        int,
        float,
        time.fromisoformat,
        lambda text: datetime.strptime(text, "%d-%b-%Y").date(),
    ):
        with suppress(ValueError):
            return parse(text)
    return text or None


def split(rows):
    return [(symbol, when.date(), when.time(), *rest) for symbol, when, *rest in rows]


def tables():
    header, *actions = csv.reader(ACTIONS.read_text().splitlines())
    return {
        "ticks": [("Symbol", "Date", "Time", "Price", "Volume"), *split(TICKS)],
        "stamped": [("Symbol", "Time", "Price", "Volume"), *FINE_TICKS],
        "quotes": [("Symbol", "Date", "Time", "Bid", "Ask"), *split(QUOTES)],
        "bars": [("Symbol", "Date", "Open", "High", "Low", "Close", "Volume"), *BARS],
        "actions": [("Ticker", "Date", "Time", *header[3:]), *(map(as_cell, it) for it in actions)],
        "map": [("Symbol", "Industry", "GICS Code"), *MAP],
        "renames": [("date", "old", "new"), *RENAMES],
    }


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    folder = tmp_path_factory.mktemp("originals")
    for name, rows in tables().items():
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(list(row))
        for cell in (cell for row in book.active for cell in row):
            cell.number_format = FORMATS.get(type(cell.value), cell.number_format)
        book.save(folder / f"{name}.xlsx")
    return sorted(folder.iterdir())


@pytest.fixture(scope="module", params=["de-DE", "fr-FR"])
def locale(request):
    return request.param


@pytest.fixture(scope="module")
def save_as(locale, originals, tmp_path_factory):
    """A function that has Calc save all the tables in a format, and returns them by name."""
    need(shutil.which("soffice"), "LibreOffice Calc, as soffice on the PATH")
    profile = tmp_path_factory.mktemp("profile")
    (profile / "user").mkdir()
    (profile / "user" / "registrymodifications.xcu").write_text(SETTINGS.format(locale))

    @cache
    def save_as(format):
        folder = tmp_path_factory.mktemp("saved")
        command = ["soffice", f"-env:UserInstallation={profile.as_uri()}", "--headless"]
        command += ["--convert-to", format, "--outdir", folder, *originals]
        done = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True)
        need(any(folder.iterdir()), f"LibreOffice Calc, but soffice said: {done.stderr}")
        return {path.stem: path for path in folder.iterdir()}

    return save_as


@pytest.fixture(params=KINDS)
def read(request, save_as):
    format, options = KINDS[request.param]
    return lambda reader, name: reader(save_as(format)[name], **options)


def stamped(rows):
    return [(symbol, parse_time(when.isoformat()), *rest) for symbol, when, *rest in rows]


def test_calc_writes_numbers_and_dates_as_the_locale_does(save_as, locale):
    written = {
        "de-DE": "MÜV2;02.03.2026;09:30:01;1.234,50;1.000",
        "fr-FR": "MÜV2;02/03/2026;09:30:01;1 234,50;1 000",
    }
    line = save_as(KINDS["cp1252"][0])["ticks"].read_text("cp1252").splitlines()[1]
    assert " ".join(line.split()) == written[locale]


def test_ticks_have_the_values_of_the_cells(read):
    assert collect(read(read_ticks, "ticks")) == stamped(TICKS)
    assert collect(read(read_ticks, "stamped")) == stamped(FINE_TICKS)


def test_quotes_have_the_values_of_the_cells(read):
    quotes = collect(read(read_quotes, "quotes"))
    assert [(it.symbol, it.time, it.bid, it.ask) for it in quotes] == stamped(QUOTES)


def test_bars_have_the_values_of_the_cells(read):
    bars = collect(read(read_bars, "bars"))
    found = [(it.symbol, it.start, it.open, it.high, it.low, it.close, it.volume) for it in bars]
    assert found == stamped(BARS)


def test_corporate_actions_are_those_of_the_plain_file(read):
    records = collect(read(read_corporate_actions, "actions"))
    assert records == collect(read_corporate_actions(ACTIONS))
    assert records[6][9:13] == (Decimal("-0.75"), 0, 12, date(2025, 12, 31))


def test_a_map_has_the_names_and_codes_of_the_cells(read):
    gics = read(read_gics, "map")
    assert gics.names("industry") == {symbol: name for symbol, name, _ in MAP}
    assert gics.names("sub-industry") == {symbol: str(code) for symbol, _, code in MAP}


@pytest.mark.parametrize("kind", ["commas", "semicolons", "workbook"])
def test_renames_have_the_dates_of_the_cells(save_as, kind):
    assert list(RenameFile(save_as(KINDS[kind][0])["renames"]).latest()) == RENAMES


def test_another_encoding_is_asked_for_and_never_misread(save_as):
    saved = save_as(KINDS["cp1252"][0])
    with pytest.raises(InputError, match="encoding="):
        collect(read_ticks(saved["ticks"]))
    with pytest.raises(InputError, match="encoding="):
        read_gics(saved["map"])
