"""The GICS map, which gives each symbol's sector and industry, and its reader."""

import re
from collections.abc import Mapping

from rxtrading.core.errors import InputError, ParameterError, unknown
from rxtrading.core.limits import MAX_SYMBOLS
from rxtrading.core.streams.scope import log
from rxtrading.io.tables.cells import loosely, quoted
from rxtrading.io.tables.header import Header
from rxtrading.io.tables.paths import Path, name_of
from rxtrading.io.tables.text_rows import TextRow, read_table

LEVELS = ("sector", "industry-group", "industry", "sub-industry")
SECTOR_NAMES = {
    "10": "Energy",
    "15": "Materials",
    "20": "Industrials",
    "25": "Consumer Discretionary",
    "30": "Consumer Staples",
    "35": "Health Care",
    "40": "Financials",
    "45": "Information Technology",
    "50": "Communication Services",
    "55": "Utilities",
    "60": "Real Estate",
}

COLUMNS = {
    "symbol": ("Symbol", "Ticker", "RIC"),
    "sector": ("GICS Sector", "Sector"),
    "industry-group": ("GICS Industry Group", "Industry Group", "Industry-Group"),
    "industry": ("GICS Industry", "Industry"),
    "sub-industry": ("GICS Sub-Industry", "Sub-Industry", "GICS Sub Industry", "Sub Industry"),
    "code": ("GICS Code", "GICS", "GICS Sub-Industry Code", "Sub-Industry Code", "Code"),
}
# A spreadsheet may have added thousands separators and decimals.
_CODE = re.compile(r"([0-9]{2})[.,'\s]?([0-9]{3})[.,'\s]?([0-9]{3})(?:[.,]0+)?")


class GicsMap:
    """A map from symbols to their names at some of the four GICS levels.

    >>> gics = GicsMap({"sector": {"SUNW": "Technology"}, "industry": {"SUNW": "Hardware"}})
    >>> gics.names(), gics.names("sector")
    ({'SUNW': 'Hardware'}, {'SUNW': 'Technology'})
    """

    def __init__(self, levels: Mapping[str, Mapping[str, str]]) -> None:
        if not levels or not set(levels) <= set(LEVELS):
            raise ParameterError(
                f"a map's levels are one or more of {', '.join(LEVELS)}, not {list(levels)[:4]}"
            )
        self._names = {level: dict(levels[level]) for level in LEVELS if level in levels}

    @property
    def levels(self) -> tuple[str, ...]:
        """The levels that this map has, from the broadest to the finest."""
        return tuple(self._names)

    def names(self, level: str | None = None) -> dict[str, str]:
        """Return each symbol's name at `level`, by default the map's finest."""
        level = level or self.levels[-1]
        if level not in self._names:
            raise ParameterError(f"the map has no level {level!r}; it has {', '.join(self.levels)}")
        return dict(self._names[level])

    def _compared_by(self) -> list[object]:
        """Return what a checkpoint compares, where a user's function refers to this map."""
        return [self._names]

    def __repr__(self) -> str:
        return f"<GicsMap of {len(self.names()):,} symbols by {', '.join(self.levels)}>"


def check_map(gics: object) -> None:
    if not isinstance(gics, GicsMap):
        raise ParameterError(f"gics must be a GicsMap, such as read_gics gives, not {gics!r}")


def read_gics(
    path: Path,
    *,
    encoding: str | None = None,
    columns: Mapping[str, str] | None = None,
    sheet: str | None = None,
) -> GicsMap:
    """Read a map from a table of symbols with names at some GICS levels, or 8-digit codes.

    A code gives all four levels: the sector by its name, and the others by their digits.
    `columns` names the column of `symbol`, `code` or a level, where it is not the usual one.
    `encoding` and `sheet` are as for `read_ticks`.

    >>> read_gics("examples/data/gics.csv").names("sector")["DRIL"]
    'Energy'
    """
    given = dict(columns or {})
    for field in given.keys() - COLUMNS:
        raise unknown("field", field, COLUMNS)
    required = {"symbol": COLUMNS["symbol"]} | {field: (name,) for field, name in given.items()}
    rows = read_table(path, required, COLUMNS, hint=_hint, encoding=encoding, sheet=sheet)
    levels: dict[str, dict[str, str]] = {}
    spellings: dict[tuple[str, str], str] = {}  # "energy" must not split off from "Energy"
    unclassified = 0
    for count, row in enumerate(rows):
        if count >= MAX_SYMBOLS:
            raise InputError(f"{row.where}: more than {MAX_SYMBOLS:,} symbols, which is the limit")
        symbol, names = row.cells["symbol"], _names(row)
        if not symbol and names:
            raise InputError(f"{row.where}: the symbol is empty")
        unclassified += bool(symbol and not names)
        for level, typed in names.items():
            name = spellings.setdefault((level, loosely(typed)), typed)
            if (listed := levels.setdefault(level, {}).setdefault(symbol, name)) != name:
                raise InputError(
                    f"{row.where}: {quoted(symbol)} is in the {level} {quoted(name)} here, "
                    f"but in {quoted(listed)} above"
                )
    if not levels:
        raise InputError(
            f"{name_of(path)} classifies no symbol: it needs rows under a column named "
            "Sector, Industry Group, Industry, Sub-Industry or GICS Code, "
            "or under one that you name with columns={'FIELD': 'NAME'}"
        )
    if unclassified:
        log.warning("%s: symbols left out for want of a class: %d", name_of(path), unclassified)
    return GicsMap(levels)


def _hint(header: Header) -> str:
    return f"name it with columns={dict.fromkeys(header.missing(), 'NAME')}"


def _names(row: TextRow) -> dict[str, str]:
    """Return a row's name at each level. A name that is written out overrides the code's."""
    names = {level: row.cells[level] for level in LEVELS if row.cells.get(level)}
    coded = [level for level, name in names.items() if _CODE.fullmatch(name)]
    codes = [row.cells.get("code", ""), *map(names.pop, coded)]
    if code := next(filter(None, map(_CODE.fullmatch, codes)), None):
        digits = "".join(code.groups())
        names = {level: digits[: 2 * depth] for depth, level in enumerate(LEVELS, 1)} | names
    elif codes[0] and not names:
        raise InputError(f"{row.where}: {quoted(codes[0])} is not a GICS code of 8 digits")
    if "sector" in names:
        names["sector"] = SECTOR_NAMES.get(names["sector"], names["sector"])
    return names
