"""What a header shows: the kind of table, its vendor's layout, and which column is what."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from rxtrading.sources.market import debs
from rxtrading.sources.market.fields import (
    ADJUSTED_CLOSE,
    DATES,
    LAST_PRICES,
    NAMES,
    PRICES,
    SIZES,
    Kind,
    fields_of,
)
from rxtrading.sources.market.layouts import LAYOUTS, Layout
from rxtrading.sources.market.options import Options, kind_asked_for
from rxtrading.sources.tables.cells import quoted
from rxtrading.sources.tables.header import VERBATIM, Header, Wanted, key_of
from rxtrading.system.errors import InputError

ID, SUFFIX, ONLY = (f"{VERBATIM} {role}" for role in ("id", "suffix", "only "))

_TIME_WORD = re.compile(r".*(time|stamp|zeit)|time.*|ts|tm|tod|clock|hour|minute|hhmm(ss)?")
_VOLUME_WORD = re.compile(r"^(?!.*(bid|ask|offer)).*(volume|qty|quantity|shares)", re.IGNORECASE)
_NO_TIME = re.compile(r"time[\W_]*(zone|frame)", re.IGNORECASE)
_SIGNS = [(layout, set(map(key_of, layout.header))) for layout in LAYOUTS.values() if layout.header]
_VALUE = {
    "time": r"\d{8}.*|.*\d:\d\d.*|\d+[-/.]\w+[-/.]\d+",
    "date": r"\d{8}|\d+[-/.]\w+[-/.]\d+",
    **dict.fromkeys(NAMES["bars"].keys() - {"symbol", "time", "date"}, r"[-\d.eE]+"),
    **dict.fromkeys(("price", "bid", "ask"), r"[-\d.eE]+"),
}


class Recognised(NamedTuple):
    kind: Kind
    layout: Layout
    header: Header


class Recogniser:
    """Matches headers for one kind, or with `None` for whichever they show."""

    def __init__(self, kind: Kind | None, layout: Layout | None, options: Options) -> None:
        self._kind = kind or kind_asked_for(options)
        self._layout, self._options = layout, options
        self._seen: dict[tuple[str, ...], Recognised] = {}

    def __call__(self, names: Sequence[str]) -> Header:
        return self.recognise(tuple(names)).header

    def recognise(self, names: tuple[str, ...]) -> Recognised:
        if found := self._seen.get(names):
            return found
        keys = set(map(key_of, names))
        known = (layout for layout, signs in _SIGNS if signs <= keys)
        layout = self._layout or (debs.LAYOUT if keys >= debs.SIGNS else next(known, Layout()))
        kind = self._kind or layout.kind or _kind_of(keys)
        header = self._wanted(kind, layout, names).match(names)
        if header.places.get("date", -1) == header.places.get("time"):
            del header.places["date"]
        found = Recognised(kind, layout, header)
        if not found.header.missing():
            self._seen[names] = found
        return found

    def _wanted(self, kind: Kind, layout: Layout, header: Sequence[str]) -> Wanted:
        names = {field: (*layout.names.get(field, ()), *it) for field, it in NAMES[kind].items()}
        if kind == "ticks" and layout.kind == "bars":
            names["price"] = (*layout.names.get("close", ()), "close", *names["price"])
        if header and header[0] in ("", "Unnamed: 0"):  # as pandas saves an index with no name
            names["time"] += (header[0],)
        keys = set(map(key_of, header))
        if kind == "bars" and "start" in keys:
            names["time"] = ("start",)
            if "end" in keys:
                names |= {"end": ("end",), "known": ("time",)}
        if layout is debs.LAYOUT:
            names |= debs.NAMES.get(kind, {})
        named = {f: (it,) for f in fields_of(kind) if (it := self._options.get(f"{f}_column"))}
        if "time" in named and key_of(named["time"][0]) != "start":
            names.pop("end", None), names.pop("known", None)

        required = {field: names[field] for field in ("time", *PRICES[kind])} | named
        required |= {f"{VERBATIM}{name}": (name,) for name in self._options.get("keep", ())}
        if self._options.get("adjusted"):
            required["adjusted close"] = ADJUSTED_CLOSE
        if kind == (layout.kind or kind):
            required |= {f"{ONLY}{name}": (name,) for name in layout.only}
        for field, name in (ID, layout.id_column), (SUFFIX, layout.suffix_column):
            names |= {field: (name,)} if name else {}
        numbers = () if layout is debs.LAYOUT else (*PRICES[kind], *SIZES[kind], "adjusted close")
        return Wanted(required, names, _hint, numbers, times=("time", "end", "known"))


def doubts(found: Recognised, options: Options, where: str) -> list[str]:
    """The guesses about a sound header that a user must hear of. A worse one is refused."""
    kind, layout, header = found
    if "time_column" not in options and header.is_named("time", *DATES) and not layout.name:
        _refuse_unused_time(header, kind, where)
    notes = []
    closes = header.is_named("price", "close", "close price") and header.has("high", "low")
    if kind == "ticks" and "price_column" not in options and (closes or layout.kind == "bars"):
        notes.append(
            "these rows look like bars, but each is read as one trade at its close, without its "
            f"open, high and low. If that is meant, say price_column={header.name('price')!r}; "
            "if not, use read_bars"
        )
    if kind != "quotes" and "volume" not in header.places:
        notes += [
            f"every volume is read as 0. If {quoted(name)} holds them, name it with volume_column="
            for name in header.unused()
            if _VOLUME_WORD.search(name)
        ][:1]
    options_given = options.keys() & {"symbol_name", "symbol_from_file", "symbol_pattern"}
    if options_given and (header.symbols or "symbol" in header.places):
        column = "the header" if header.symbols else quoted(header.name("symbol"))
        notes.append(f"{min(options_given)}= gives all rows one symbol, whatever {column} says")
    elif (
        "symbol_column" not in options
        and header.is_named("symbol", "sym_root")
        and header.has("sym_suffix")
    ):
        notes.append(
            "sym_suffix is not read, so a company's share classes count as one symbol. "
            "If that is meant, say symbol_column='sym_root'"
        )
    return notes


def layouts_that_fit(row: Sequence[str]) -> list[Layout]:
    """The layouts with no header in which this could be a row."""
    return [
        layout
        for layout in LAYOUTS.values()
        if layout.columns
        and len(layout.columns) - (not layout.columns[-1]) <= len(row) <= len(layout.columns)
        and all(map(_could_be, layout.columns, row))
        and not (layout.timezone and row[layout.columns.index("time")].isdigit())  # an epoch
    ]


def _could_be(field: str, cell: str) -> bool:
    return bool(re.fullmatch(_VALUE.get(field, ".*"), cell))


def _kind_of(keys: set[str]) -> Kind:
    def has(*names: str) -> bool:
        return not keys.isdisjoint(map(key_of, names))

    if has(*LAST_PRICES):
        return "ticks"
    if sum(has(*NAMES["bars"][field]) for field in PRICES["bars"]) == len(PRICES["bars"]):
        return "bars"
    sides = all(has(*NAMES["quotes"][side]) for side in PRICES["quotes"])
    return "quotes" if sides and not has(*NAMES["ticks"]["price"]) else "ticks"


def _hint(header: Header) -> str:
    if header.is_a_row():
        fitting = " or ".join(f"layout={it.name!r}" for it in layouts_that_fit(header.names))
        columns = "name its columns, as in columns='time,price,,volume'"
        return f"if it is that vendor's, say {fitting}; or else {columns}" if fitting else columns
    fields = [field for field in header.missing() if re.fullmatch(r"\w+", field)]
    if not fields:
        return "adjusted=True needs it" if "adjusted close" in header.missing() else "see keep="
    options = " and ".join(f"{field}_column=" for field in fields)
    return f"name {'them' if len(fields) > 1 else f'the {fields[0]} column'} with {options}"


def _refuse_unused_time(header: Header, kind: Kind, where: str) -> None:
    """The date stands in for the time, which must not put a day's rows all at midnight."""
    for name in header.unused():
        words = re.findall("[A-Z]?[a-z]+|[A-Z]+(?![a-z])", _NO_TIME.sub("", name))
        if any(_TIME_WORD.fullmatch(word.lower()) for word in words):
            raise InputError(
                f"{where}: the {kind}' times could be in {quoted(name)}, or in "
                f"{quoted(header.name('time'))} alone: say which with time_column="
            )
