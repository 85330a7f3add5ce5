"""The reader of Dividend, Earning and End Of Day records in a table."""

import re
from collections.abc import Callable, Generator, Mapping
from contextlib import closing, suppress
from datetime import date
from decimal import Decimal
from functools import lru_cache, partial
from itertools import chain
from typing import Any, Literal

from reactivex import Observable

from rxtrading.apps.corporate.records import (
    DIVIDEND,
    EARNING,
    END_OF_DAY,
    FIELDS_OF,
    RECORDS,
    CorporateRecord,
)
from rxtrading.core.columns import Burst
from rxtrading.core.errors import InputError, ParameterError, check_choice, unknown
from rxtrading.core.records import Row
from rxtrading.core.streams.described import described
from rxtrading.core.streams.scope import log
from rxtrading.core.streams.source import Reader, source
from rxtrading.core.symbols import Symbols
from rxtrading.core.time import DAY, day_number, format_time, parse_time
from rxtrading.io.market.formats import fields as market
from rxtrading.io.tables import cells
from rxtrading.io.tables.cells import loosely, quoted
from rxtrading.io.tables.decoding import check_encoding
from rxtrading.io.tables.header import key_of
from rxtrading.io.tables.paths import Path, name_of, size_of
from rxtrading.io.tables.text_rows import TextRow, read_text_blocks

COLUMNS = {
    "symbol": "#RIC",
    "date": "Date[L]",
    "time": "Time[L]",
    "type": "Type",
    "price": "Last",
    "amount": "Div Amt.",
    "ex_date": "Div Ex Date",
    "market_level": "Div Mkt Lvl ID",
    "status": "Payment Status",
    "delete_marker": "Div Delete Marker",
    "eps": "EPS Amount",
    "eps_scale": "EPS Scaling Factor",
    "eps_months": "EPS Period Length",
    "eps_end": "EPS Period End Date",
}
_OTHER_NAMES = {
    "symbol": market.NAMES["ticks"]["symbol"],
    "date": market.DATES,
    "time": ("time",),
    "price": (*market.LAST_PRICES, "close"),
}
NAMES = {field: (usual, *_OTHER_NAMES.get(field, ())) for field, usual in COLUMNS.items()}
"""The names by which each field's column is found, the usual one first."""
_DATES = ("date", "ex_date", "eps_end")
_ALWAYS_NEEDED = ("symbol", "date", "time", "type")
NEEDED = {
    None: _ALWAYS_NEEDED,
    "dividends": (*_ALWAYS_NEEDED, *FIELDS_OF[DIVIDEND]),
    "earnings": (*_ALWAYS_NEEDED, *FIELDS_OF[END_OF_DAY], *FIELDS_OF[EARNING]),
}
INDISPENSABLE = ("symbol", "date", "type")
PAYMENT_STATUS = "payment status"
"""The key in a scope's `lacking` for a file that has dividends and no column for status."""
MAX_SORTED = 10_000_000
_TYPES = {name.lower().replace(" ", ""): name for name in (DIVIDEND, EARNING, END_OF_DAY)}
_MAX_SCALE = 30


@described
def read_corporate_actions(
    path: Path,
    *,
    columns: Mapping[str, str] | None = None,
    needs: Literal["dividends", "earnings"] | None = None,
    date_order: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    symbol_name: str | None = None,
    sheet: str | None = None,
) -> Observable[CorporateRecord]:
    """Read the records of a corporate-actions file, in its order. `-` is standard input.

    Dates may be `01-MAY-2012`, `20120501`, ISO, or numbers such as `21.07.2025`, whose order any
    one date of the file can settle. Times are on the exchange's clock, and an offset is ignored.
    A loss may be `-0.75`, `(0.75)` or `0.75-`. A value that cannot be read is an error.

    A record of an unknown type passes, and symbols that differ only in letter case, spacing or a
    final period stay apart. Both are counted, with a warning for the first.

    A file in which a symbol's dates go back is read in time order, in memory, up to 10,000,000
    records. On a pipe that is an error. Reading cannot resume from a checkpoint.

    Args:
        columns: The column of a field, where it is not the usual one; `""` if there is none.
        needs: Refuse a file that lacks a column that these rules read.
        symbol_name: The symbol of every record, if the file has no column for it.
        date_order, decimal, encoding, sheet: As for `read_ticks`.

    >>> record = read_corporate_actions("examples/data/corporate-actions.csv").run()
    >>> record.type
    'End Of Day'
    """
    given = dict(columns or {})
    for field in given:
        if field not in COLUMNS:
            raise unknown("field", field, COLUMNS)
        if field in INDISPENSABLE and not given[field]:
            raise ParameterError(f"the {field} column cannot be left out")
    for option, value, choices in [
        ("needs", needs, ("dividends", "earnings")),
        ("date_order", date_order, cells.DATE_ORDERS),
        ("decimal", decimal, cells.DECIMAL_MARKS),
    ]:
        if value is not None:
            check_choice(option, value, choices)
    check_encoding(encoding)
    taken = set(map(key_of, given.values()))
    names = {
        field: (given[field],) if field in given else (usual, *_without(taken, others))
        for field, (usual, *others) in NAMES.items()
        if given.get(field, usual)
    }
    needed = [field for field in NEEDED[needs] if field != "symbol" or not symbol_name]
    required = {field: names.pop(field) for field in (*needed, *given) if field in names}
    blocks = partial(
        read_text_blocks,
        path,
        required,
        names,
        hint=lambda header: _hint(header.missing()),
        encoding=encoding,
        decimal=decimal,
        sheet=sheet,
    )
    usual = {field: choices[0] for field, choices in (required | names).items()}
    return source(lambda: _CorporateReader(path, blocks, usual, date_order, symbol_name), RECORDS)


def _without(taken: set[str], names: list[str]) -> list[str]:
    return [name for name in names if key_of(name) not in taken]


def _hint(fields: list[str]) -> str:
    field = fields[0] if len(fields) == 1 else "FIELD"
    hint = f"name {'it' if len(fields) == 1 else 'each'} with columns={{{field!r}: 'NAME'}}"
    if not {*fields} <= {*INDISPENSABLE}:
        hint += f", or say that there is none with columns={{{field!r}: ''}}"
    if "status" in fields:
        hint += "; with no status, also leave rule 5 out with rules=[1, 2, 3, 4, 6]"
    return hint if len(fields) == 1 else f"the fields are {', '.join(fields)}; {hint}"


def type_named(text: str) -> str | None:
    """Return the type of record that a cell names, however it is spelled."""
    return _TYPES.get(re.sub(r"[\s_-]", "", text.lower()))


def as_table_row(record: CorporateRecord) -> Row:
    """Return a record under the usual column names, so that a file of them can be read again."""
    day, _, clock = format_time(record.time).partition("T")
    fields = record._asdict() | {"date": day, "time": clock}
    return Row({name: fields[field] for field, name in COLUMNS.items()})


class _CorporateReader(Reader):
    unsavable = "a corporate-actions file is always read from its start"

    def __init__(
        self,
        path: Path,
        blocks: Callable[[], Generator[list[TextRow], None, None]],
        names: dict[str, str],
        date_order: str | None,
        symbol: str | None,
    ) -> None:
        self._given = {"symbol": symbol} if symbol else {}
        self._types_seen: set[str] = set()
        self.paths = [path]
        self._blocks, self._names, self._date_order = blocks, names, date_order
        self._symbols = Symbols()
        self._latest: dict[str, date] = {}
        self._rises = False
        self._spellings: dict[str, str] = {}

    def open(self) -> None:
        size_of(self.paths[0])  # a missing file is refused before any output is begun

    def read(self) -> Generator[Burst, None, None]:
        is_file = size_of(self.paths[0]) is not None
        if is_file:
            self._look_for_date_order()
        if not (is_file and self._is_out_of_order()):
            yield from self._in_file_order(checked=True)
            return
        records: list[CorporateRecord] = []
        for burst in self._in_file_order(checked=False):
            records += burst
            if len(records) > MAX_SORTED:
                raise InputError(
                    f"{name_of(self.paths[0])} has over {MAX_SORTED:,} records, the limit for one "
                    "that is out of order: sort each symbol's records by date, oldest first"
                )
            yield ()
        if not self._rises:  # the file is newest first, so reverse records with equal times too
            records.reverse()
        records.sort(key=lambda record: record.time)
        for start in range(0, len(records), 10_000):
            yield records[start : start + 10_000]

    def _look_for_date_order(self) -> None:
        with closing(self._blocks()) as blocks, suppress(InputError):  # reading reports it
            while not self._date_order and (rows := next(blocks, None)) is not None:
                self._date_order = _date_order_in(rows)

    def _is_out_of_order(self) -> bool:
        """Return whether any symbol's dates go back. This must be known before the first result."""
        latest: dict[str | None, date] = {}
        with closing(self._blocks()) as blocks, suppress(InputError):  # reading reports it
            for row in chain.from_iterable(blocks):
                symbol = row.cells.get("symbol")
                if day := _parse("date", row.cells["date"], row.decimal, self._date_order):
                    if day < latest.get(symbol, day):
                        return True
                    latest[symbol] = day
        return False

    def _in_file_order(self, checked: bool) -> Generator[Burst, None, None]:
        with closing(self._blocks()) as blocks:
            for rows in blocks:
                if size_of(self.paths[0]) is None:  # a pipe cannot be looked through first
                    self._date_order = self._date_order or _date_order_in(rows)
                records: list[CorporateRecord] = []
                for row in rows:
                    try:
                        records.append(self._record(row, checked))
                    except InputError as error:
                        yield records
                        raise InputError(f"{row.where}: {error}") from None
                yield records
        if not self._latest:
            log.warning("%s has a header and no rows", name_of(self.paths[0]))

    def _record(self, row: TextRow, checked: bool) -> CorporateRecord:
        values: dict[str, Any] = {**self._given}
        for field, text in row.cells.items():
            try:
                values[field] = text and _parse(field, text, row.decimal, self._date_order)
                if values[field] in ("", None) and field in INDISPENSABLE:
                    raise InputError("it is empty")
            except InputError as error:
                raise InputError(f"column {row.header.name(field)!r}: {error}") from None
        day, clock = values.pop("date"), values.pop("time", "")
        if clock in ("", None):
            clock = _clock(cells.split_date_and_clock(row.cells["date"])[1] or "00:00")
        time = parse_time(day_number(day) * DAY + clock)
        given = {field: value for field, value in values.items() if value != ""}
        record = CorporateRecord(time=time, line=row.line, **given)
        self._symbols.code(record.symbol)  # enforces the limits on symbols

        if record.type not in self._types_seen and record.type in FIELDS_OF:
            self._types_seen.add(record.type)
            self._note_lacking(record.type, row)
        if record.type not in _TYPES.values():
            known = ", ".join(_TYPES.values())
            self._count_and_warn(
                "of an unknown type", row, f"{quoted(record.type)} is none of {known}"
            )
        if record.symbol not in self._latest:
            first = self._spellings.setdefault(loosely(record.symbol), record.symbol)
            if first != record.symbol:  # they are not merged: letter case matters in a RIC
                alike = f"{quoted(record.symbol)} and {quoted(first)} are taken as two symbols"
                self._count_and_warn("symbols spelled like another", row, alike)
        before = self._latest.get(record.symbol, day)
        if checked and day < before:
            raise InputError(
                f"{record.symbol} goes back from {before} to {day}: "
                "name a file, which can be put in order, or sort the records by date"
            )
        self._rises |= day > before
        self._latest[record.symbol] = day
        return record

    def _note_lacking(self, type: str, row: TextRow) -> None:
        """Note the missing columns, if an unused column may hold them under another name."""
        if type == DIVIDEND and "status" not in row.cells:
            self.scope.run.lacking[PAYMENT_STATUS] = (
                f"{name_of(self.paths[0])} has no payment status"
            )
        missing = [field for field in self._names if field not in row.cells | self._given]
        if missing and row.header.unused():
            reason = (
                f"{name_of(self.paths[0])} has no column "
                f"{' or '.join(quoted(self._names[field]) for field in missing)} among "
                f"{', '.join(map(quoted, row.header.names[:30]))}: {_hint(missing)}"
            )
            self.scope.run.lacking.update({it: reason for it in missing if it in FIELDS_OF[type]})

    def _count_and_warn(self, kind: str, row: TextRow, warning: str) -> None:
        counts = self.scope.health.counts
        if not counts[kind]:
            log.warning("%s: %s", row.where, warning)
        counts[kind] += 1


def _date_order_in(rows: list[TextRow]) -> str | None:
    texts = dict.fromkeys(row.cells.get(field, "") for row in rows for field in _DATES)
    return cells.find_date_order(cells.split_date_and_clock(text)[0] for text in texts)


@lru_cache(maxsize=1 << 14)  # dates, times and types repeat from row to row
def _parse(field: str, text: str, decimal: str | None, date_order: str | None) -> Any:
    if field == "symbol":
        return text
    if field == "type":
        return type_named(text) or text
    if cells.is_missing(text):
        return None
    if field in ("market_level", "status"):
        return text
    if field == "time":
        return _clock(text)
    if field in _DATES:
        return cells.parse_date(cells.split_date_and_clock(text)[0], date_order)
    number = cells.parse_amount(text, decimal) or Decimal(0)
    if number and abs(number.adjusted()) > _MAX_SCALE:
        raise InputError(f"{quoted(text)} is beyond 1e-{_MAX_SCALE} to 1e{_MAX_SCALE}, the limit")
    if field in ("price", "amount", "eps"):
        return number
    if number != int(number) or (field == "eps_scale" and abs(number) > _MAX_SCALE):
        limit = f" from -{_MAX_SCALE} to {_MAX_SCALE}: it is a power of ten"
        raise InputError(f"{quoted(text)} is not a whole number{limit * (field == 'eps_scale')}")
    return int(number)


def _clock(text: str) -> int:
    """Return the local time of day. An offset must not move a record to another day."""
    return cells.parse_time_of_day(text)[0]
