"""Matching a header's names to the kind of table, its vendor's layout and its fields."""

import re
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from rxtrading.io.market.columns.by_value import ValueMatcher
from rxtrading.io.market.columns.wide import match_closes
from rxtrading.io.market.formats import debs
from rxtrading.io.market.formats.fields import (
    ADJUSTED_CLOSE,
    DATES,
    LAST_PRICES,
    NAMES,
    PRICES,
    SIZES,
    Kind,
)
from rxtrading.io.market.formats.layouts import LAYOUTS, Layout
from rxtrading.io.market.options import ONE_SYMBOL, Options, ignored_keys, implied_kind
from rxtrading.io.tables.cells import quoted
from rxtrading.io.tables.header import VERBATIM, Header, Sampler, Wanted, key_of

# The fields under which a layout's special columns are read.
ID, SUFFIX, ONLY, CANCELLED = (
    f"{VERBATIM} {role}" for role in ("id", "suffix", "only ", "cancelled ")
)
ADJUSTED = "adjusted close"

_HEADER_KEYS = [
    (layout, set(map(key_of, layout.header))) for layout in LAYOUTS.values() if layout.header
]
_CELL_PATTERNS = {
    "time": r"\d{8}.*|.*\d:\d\d.*|\d+[-/.]\w+[-/.]\d+",
    "date": r"\d{8}|\d+[-/.]\w+[-/.]\d+",
    **dict.fromkeys(NAMES["bars"].keys() - {"symbol", "time", "date"}, r"[-\d.eE]+"),
    **dict.fromkeys(("price", "bid", "ask"), r"[-\d.eE]+"),
}
_STAMP = r"\d{8}([T _-]\d.*)?|\d{10,19}(\.\d+)?|.*\d:\d\d.*|\d+[-/.]\w+[-/.]\d+"
_WIDE_ADVICE = (
    "If each column has the closes of one symbol, make a row for each symbol and time, or read "
    "the table as a frame with no column or symbol named: read_bars(pandas.read_csv(path))"
)


class HeaderMatch(NamedTuple):
    """A header, with the kind of table and the layout that it shows."""

    kind: Kind
    layout: Layout
    header: Header


class ColumnMatcher:
    """Finds the columns of one kind of event, or with `None` of whichever a header shows."""

    def __init__(
        self, kind: Kind | None, layout: Layout | None, options: Options, *, for_frame: bool = False
    ) -> None:
        self._kind = kind or implied_kind(options)
        self._layout, self._options = layout, options
        self._ignored = ignored_keys(options)
        names_columns = any(it.endswith("_column") and it != "time_column" for it in options)
        self._may_be_wide = for_frame and not (
            names_columns or options.keys() & {*ONE_SYMBOL, "keep"}
        )
        self._cache: dict[tuple[str, ...], HeaderMatch] = {}

    def __call__(self, names: Sequence[str]) -> Header:
        return self.match(tuple(names)).header

    def inferred_columns(self, header: Header) -> list[str]:
        """Return the columns that give a table's symbols or times under no usual name."""
        _, layout, named = self.match(header.names)
        fields = [it for it in ("symbol", "time") if header.places.get(it) != named.places.get(it)]
        if "symbol_column" not in self._options and layout.name == "tushare":
            fields.append("symbol")
        fields += [SUFFIX] * (layout.name == "taq")
        return [header.name(field) for field in fields if field in header.places]

    def match(self, names: tuple[str, ...]) -> HeaderMatch:
        if found := self._cache.get(names):
            return found
        keys = {key_of(part) for name in names for part in (name, name.rpartition(".")[2])}
        known = (layout for layout, required in _HEADER_KEYS if required <= keys)
        layout = self._layout or (
            debs.LAYOUT if keys >= debs.HEADER_KEYS else next(known, Layout())
        )
        visible = ["\0" if key_of(name) in self._ignored else name for name in names]
        kind = self._kind or layout.kind or _kind_of(set(map(key_of, visible)))
        wanted = self._wanted(kind, layout, visible)
        header = wanted.match(visible)._replace(names=names)
        if kept := {f"{VERBATIM}{name}": name for name in self._options.get("keep", ())}:
            header.places.update(Wanted(kept, {}).match(names).places)
        if header.places.get("date", -1) == header.places.get("time"):
            del header.places["date"]
        found = HeaderMatch(kind, layout, header)
        if not found.header.missing():
            self._cache[names] = found
        return found

    def _wanted(self, kind: Kind, layout: Layout, header: Sequence[str]) -> Wanted:
        """Return the columns to look for, with the names that each may have."""
        nested = {name.rpartition(".")[2]: name for name in header if "." in name}

        def spelled(*names: str) -> tuple[str, ...]:
            """Add the forms that these names have within an object of a vendor's JSON."""
            return (*names, *(nested[name] for name in names if name in nested))

        names = {f: (*spelled(*layout.names.get(f, ())), *it) for f, it in NAMES[kind].items()}
        if kind == "ticks" and layout.kind == "bars":
            names["price"] = (*layout.names.get("close", ()), "close", *names["price"])
        if header and header[0] in ("", "Unnamed: 0"):  # as pandas saves an index with no name
            names["time"] += (header[0],)
        keys = set(map(key_of, header))
        if kind == "bars":
            names |= _price_names(keys, names)
        if kind == "bars" and "start" in keys:
            names["time"] = ("start",)
            if "end" in keys:
                names |= {"end": ("end",), "known": ("time",)}
        if layout is debs.LAYOUT:
            names |= debs.NAMES.get(kind, {})
        named = {f: (it,) for f in NAMES[kind] if (it := self._options.get(f"{f}_column"))}
        if "time" in named and key_of(named["time"][0]) != "start":
            names.pop("end", None), names.pop("known", None)

        needed = ("time", *(("close",) if kind == "bars" else PRICES[kind]))
        required = {field: names[field] for field in needed} | named
        required |= {f"{VERBATIM}{name}": (name,) for name in self._options.get("keep", ())}
        if kind == "bars" and (adjusted := self._options.get("adjusted")) is not False:
            (required if adjusted else names)[ADJUSTED] = ADJUSTED_CLOSE
        if kind == (layout.kind or kind):
            required |= {f"{ONLY}{name}": (name,) for name in layout.only}
            names |= {f"{CANCELLED}{name}": (name,) for name in layout.cancelled}
        for field, name in (ID, layout.id_column), (SUFFIX, layout.suffix_column):
            names |= {field: spelled(name)} if name else {}
        # How a price is written may tell its scale, so it then stays text.
        prices = () if layout.divided_from else PRICES[kind]
        numbers = (*prices, *SIZES[kind])
        review = partial(self._review, kind, ValueMatcher(kind, layout, self._options))
        return Wanted(
            required,
            names,
            self._hint,
            numbers,
            ("time", "end", "known"),
            review,
            layout is debs.LAYOUT,
            tuple(layout.cancelled),
        )

    def _review(
        self, kind: Kind, review: ValueMatcher, header: Header, path: str, sample: Sampler
    ) -> Header:
        closes = match_closes(header, sample) if kind == "bars" and self._may_be_wide else None
        return closes or review(header, path, sample)

    def _hint(self, header: Header) -> str:
        """Return the advice for a header that lacks required columns."""
        if header.is_a_row():
            layouts = [it for it in layouts_that_fit(header.names) if self._kind in (None, it.kind)]
            fitting = " or ".join(f"layout={it.name!r}" for it in layouts)
            likely = _likely_columns(header.names, self._kind)
            advice = f"name its columns in their order, as in columns={likely!r}"
            return f"if it is that vendor's, say {fitting}; or else {advice}" if fitting else advice
        fields = [field for field in header.missing() if re.fullmatch(r"\w+", field)]
        if not fields:
            return "adjusted=True needs it" if ADJUSTED in header.missing() else "see keep="
        options = " and ".join(f"{field}_column=" for field in fields)
        others = [f"{it}_column=" for it in PRICES["bars"][:3] if not header.gives(it)]
        if "close" in fields and others:
            options += f", and any other prices with {', '.join(others)}"
        is_bare = header.places.keys() == {"time"} and len(header.unused()) > 1
        if is_bare and not self._may_be_wide:
            options += f". {_WIDE_ADVICE}"
        return f"name {'them' if len(fields) > 1 else f'the {fields[0]} column'} with {options}"


def notes_on_unread_columns(found: HeaderMatch, options: Options) -> list[str]:
    """Return a warning for each group of columns that the caller's own choice leaves unread."""
    kind, layout, header = found
    notes = []
    closes = header.is_named("price", "close", "close price") and header.has("high", "low")
    if kind == "ticks" and "price_column" not in options and (closes or layout.kind == "bars"):
        notes.append(
            "these rows look like bars, but each is read as one trade at its close, without its "
            f"open, high and low. If that is meant, say price_column={header.name('price')!r}; "
            "if not, use read_bars"
        )
    if (given := options.keys() & ONE_SYMBOL) and (header.symbols or "symbol" in header.places):
        column = "the header" if header.symbols else quoted(header.name("symbol"))
        notes.append(f"{min(given)}= gives all rows one symbol, whatever {column} says")
    return notes


def layouts_that_fit(row: Sequence[str]) -> list[Layout]:
    """Return the layouts with no header in which this could be a row."""
    return [
        layout
        for layout in LAYOUTS.values()
        if layout.columns
        and len(layout.columns) - (not layout.columns[-1]) <= len(row) <= len(layout.columns)
        and all(map(_could_be, layout.columns, row))
        # An epoch or a date alone is on no clock.
        and (not layout.timezone or re.search(r"\d[ :]\d", row[layout.columns.index("time")]))
    ]


def _could_be(field: str, cell: str) -> bool:
    return bool(re.fullmatch(_CELL_PATTERNS.get(field, ".*"), cell))


def _kind_of(keys: set[str]) -> Kind:
    def has(*names: str) -> bool:
        return not keys.isdisjoint(map(key_of, names))

    if has(*LAST_PRICES):
        return "ticks"
    names = {**NAMES["bars"], **_price_names(keys, NAMES["bars"])}
    is_daily = has(*DATES) and not has(*(it for it in names["time"] if it not in DATES))
    sides = all(has(*NAMES["quotes"][side]) for side in PRICES["quotes"])
    if has(*names["close"]) and (is_daily or any(has(*names[it]) for it in PRICES["bars"][:3])):
        return "bars"
    return "quotes" if sides and not has(*NAMES["ticks"]["price"]) else "ticks"


def _price_names(keys: set[str], names: dict[str, tuple[str, ...]]) -> dict[str, tuple[str, ...]]:
    """Return the names of a bar's prices. One letter is a name only if all four are there."""
    has = {it: not keys.isdisjoint(map(key_of, names[it])) for it in PRICES["bars"]}
    if all(has.values()):
        return {}
    words = {it: tuple(name for name in names[it] if len(name) > 1) for it in PRICES["bars"]}
    if not any(has[it] for it in PRICES["bars"][:3]):
        words["close"] += ADJUSTED_CLOSE
    return words


def _likely_columns(row: Sequence[str], kind: Kind | None) -> str:
    """Return a value for `columns=` that fits this row's cells, to suggest in an error."""
    cells = [cell for cell in row if key_of(cell) not in map(key_of, NAMES["ticks"]["time"])]
    stamps = [at for at, cell in enumerate(cells) if re.fullmatch(_STAMP, cell)][:2]
    if stamps[1:] and not (stamps[1] == stamps[0] + 1 and _could_be("date", cells[stamps[0]])):
        del stamps[1]
    if not stamps and len(cells) == len(row):  # a frame's columns may be only numbered
        stamps = [0]
    names = dict(zip(stamps[::-1], ("time", "date"), strict=False))
    others = [at for at in range(len(cells)) if at not in names]
    numbers = [at for at in others if re.fullmatch(r"[-+$]?[\d.,]+([eE][-+]?\d+)?", cells[at])]
    if stamps and (after := [at for at in numbers if at > stamps[0]]):
        numbers = after
    kind = kind or ("bars" if len(numbers) >= 4 else "ticks")
    prices = ("close",) if kind == "bars" and len(numbers) < 4 else PRICES[kind]
    names |= zip(numbers, (*prices, *SIZES[kind]), strict=False)
    words = [at for at in others if at < min(numbers, default=0) and re.search("[A-Z]", cells[at])]
    names |= zip(words, ["symbol"], strict=False)
    return ",".join(names.get(at, "") for at in range(len(cells)))
