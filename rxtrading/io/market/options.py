"""The options that say how to read a table of market events. docs/files.md describes each."""

import os
import re
from collections.abc import Mapping, Sequence
from typing import Any, TypedDict

from rxtrading.core.errors import ParameterError, check_choice, unknown
from rxtrading.core.limits import MAX_SYMBOL_LENGTH
from rxtrading.core.time import Duration, parse_zone
from rxtrading.io.market.formats import layouts
from rxtrading.io.market.formats.fields import FIELDS, SCHEMAS, Kind, bar_width
from rxtrading.io.tables.cells import DECIMAL_MARKS
from rxtrading.io.tables.decoding import check_encoding
from rxtrading.io.tables.header import key_of


class _CommonOptions(TypedDict, total=False):
    symbol_column: str | None
    symbol_name: str | None
    symbol_from_file: bool
    symbol_pattern: str | None
    time_column: str | None
    date_column: str | None
    layout: str | os.PathLike[str] | None
    columns: Sequence[str] | None
    keep: Sequence[str] | None
    ignore: Sequence[str] | None
    sheet: str | None
    merge: bool
    follow: bool
    timezone: str | None
    date_order: str | None
    epoch_unit: str | None
    decimal: str | None
    encoding: str | None
    skip_bad_rows: bool
    challenge: bool | None


class TickOptions(_CommonOptions, total=False):
    """How to read a table of ticks."""

    price_column: str | None
    volume_column: str | None


class BarOptions(_CommonOptions, total=False):
    """How to read a table of bars."""

    open_column: str | None
    high_column: str | None
    low_column: str | None
    close_column: str | None
    volume_column: str | None
    adjusted: bool | None


class QuoteOptions(_CommonOptions, total=False):
    """How to read a table of quotes."""

    bid_column: str | None
    ask_column: str | None
    bid_size_column: str | None
    ask_size_column: str | None


class MarketOptions(TickOptions, BarOptions, QuoteOptions, total=False):
    """How to read a table of any kind."""

    width: Duration | None
    label: str | None


Options = Mapping[str, Any]

ONE_SYMBOL = {"symbol_name", "symbol_from_file", "symbol_pattern"}
"""The options that give all rows of a table one symbol."""
CHOICES = {**layouts.CHOICES, "decimal": DECIMAL_MARKS}
_OF_KIND: dict[Kind, list[str]] = {
    "ticks": [*TickOptions.__annotations__],
    "bars": [*BarOptions.__annotations__, "width", "label"],
    "quotes": [*QuoteOptions.__annotations__],
}
_EXCLUSIVE = [
    ("symbol_column", "symbol_name", "symbol_from_file"),
    ("symbol_column", "symbol_name", "symbol_pattern"),
    ("merge", "follow"),
]
THREE_WAY = ("adjusted", "challenge")
"""The options for which `False` differs from leaving them out."""


def check_options(options: Options, kind: Kind | None = "ticks") -> dict[str, Any]:
    """Return the options that are given, and refuse one that is unknown or has a wrong value."""
    for name in options:
        if name not in MarketOptions.__annotations__:
            raise unknown("option", name, _OF_KIND[kind] if kind else MarketOptions.__annotations__)
    given = {name: it for name, it in options.items() if it is not None and it is not False}
    for name, value in given.items():
        if kind and name not in _OF_KIND[kind]:
            raise ParameterError(f"{name}= does not go with {kind}, which are read here")
        if name in CHOICES:
            check_choice(name, value, CHOICES[name])
        if name.endswith(("_column", "sheet")) and not isinstance(value, str):
            raise ParameterError(f"{name} must be a name, not {value!r}")
        if name in ("columns", "keep", "ignore"):
            given[name] = _names(name, value)
    for names in _EXCLUSIVE:
        if len(both := [f"{name}=" for name in names if name in given]) > 1:
            raise ParameterError(f"give {both[0]} or {both[1]}, not both")
    _check_symbols(given.get("symbol_name"), given.get("symbol_pattern"))
    _check_lists(given.get("columns", ()), given.get("keep", ()), kind)
    if "width" in given:
        bar_width(given["width"])
    parse_zone(given.get("timezone"))
    check_encoding(given.get("encoding"))
    given |= {name: False for name in THREE_WAY if options.get(name) is False}
    return {name: value for name, value in given.items() if value != () and value != ""}


def implied_kind(options: Options) -> Kind | None:
    """Return the kind of event that these options imply, as `bid_column` implies quotes."""
    for name in filter(options.get, options):
        if len(kinds := [kind for kind in _OF_KIND if name in _OF_KIND[kind]]) == 1:
            return kinds[0]
    return None


def ignored_keys(options: Options) -> set[str]:
    """Return the names in `ignore=`, in the form in which headers are compared."""
    return set(map(key_of, options.get("ignore", ())))


def _names(option: str, value: Any) -> tuple[str, ...]:
    names = value.split(",") if isinstance(value, str) else value
    if not isinstance(names, Sequence) or not all(isinstance(name, str) for name in names):
        raise ParameterError(f"{option} must be a list of names, not {value!r:.60}")
    return tuple(name.strip() for name in names)


def _check_symbols(symbol: Any, pattern: Any) -> None:
    if symbol is not None:
        if not (isinstance(symbol, str) and symbol.strip() and symbol.isprintable()):
            raise ParameterError(f"symbol_name must be a symbol, such as 'IBM', not {symbol!r:.60}")
        if len(symbol) > MAX_SYMBOL_LENGTH:
            raise ParameterError(f"symbol_name may have {MAX_SYMBOL_LENGTH} characters at most")
    try:
        re.compile(pattern or "")
    except (re.error, TypeError) as error:
        raise ParameterError(f"symbol_pattern is no regular expression: {error}") from None


def _check_lists(columns: Sequence[str], keep: Sequence[str], kind: Kind | None) -> None:
    for name in columns:  # a misspelt volume would be read as none
        if name and name not in (*FIELDS, *keep, "start", "end", "adj_close"):
            raise ParameterError(
                f"{unknown('field', name, FIELDS)}; leave a name empty to skip its column, "
                "or list it in keep= too"
            )
    if columns and not any(columns):
        raise ParameterError("columns must name at least one field")
    taken = SCHEMAS[kind].names if kind else None
    for name in keep:
        if not name or name in (taken or ()) or keep.count(name) > 1:
            raise ParameterError(f"keep= cannot add a field {name!r}: the name is empty or taken")
