"""Which stream of a pipeline the chart follows, and where each of its fields is drawn."""

from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

from rxtrading.backtesting.backtest import BacktestSchema
from rxtrading.core.columns import Columns
from rxtrading.core.schema import BARS, QUOTES, SYMBOL, TICKS, Events, Field, Schema

START, TIME, OPEN, HIGH, LOW, CLOSE, FAST, SLOW = range(8)
POSITION, PNL = "position", "pnl"

_MOST_SERIES = 14
_PLAIN = {field.name for schema in (TICKS, QUOTES, BARS) for field in schema.fields or ()}
_CANDLE = "open", "high", "low", "close"
_BACKTEST = {"units", "fill_price", "cost", "pnl"}


class Series(NamedTuple):
    """A line on the chart."""

    name: str
    slot: int
    """Its place in a remembered bar."""
    panel: str | None
    """`None` puts it over the candles."""


class Layout:
    """Takes up the bars that are nearest the console, and has a column for every other field."""

    def __init__(self, schemas: Iterable[Schema], lines: Sequence[str | None]) -> None:
        """`schemas` are those known of the pipeline, first operator first."""
        self.fields: dict[str, Field] = {}
        """What the pipeline's events have beside a tick's, a quote's or a bar's own fields."""
        self.followed: Hashable = None
        self.sources: list[str | None] = [None] * (SLOW + 1)
        """The field that fills each slot of a remembered bar."""
        self.series: list[Series] = []
        self.has_backtest = self._is_traded = False
        self._crossing = [*lines, None, None][:2]
        self._met: set[Hashable] = set()
        self._rank, self._planned = (False, 0), False
        for schema in schemas:
            if schema.fields is not None:
                self._note(schema)
                if _rank_of(schema)[1] and _rank_of(schema)[0] >= self._rank[0]:
                    self._follow(schema)
                    self._planned = True

    @property
    def lines(self) -> list[str | None]:
        """The fast and the slow line, where they are prices."""
        return self.sources[FAST : SLOW + 1]

    @property
    def slots(self) -> dict[str, int]:
        return {series.name: series.slot for series in self.series}

    def columns(self) -> list[str]:
        """The names of the watch list's figures, in order."""
        first = [POSITION, PNL] * self.has_backtest + [*filter(None, self.lines)]
        rest = (name for name in self.fields if not (self.has_backtest and name in _BACKTEST))
        return list(dict.fromkeys([*first, *["gap"] * all(self.lines), *rest]))

    def meet(self, schema: Schema) -> bool:
        """Take note of a stream that has emitted. True if the chart now follows that one."""
        if key_of(schema) in self._met:
            return False
        self._note(schema)
        # Behind a stock operator its place is unknown, but each operator adds to what it is given.
        rank = _rank_of(schema)
        if rank[1] and (rank > self._rank or (rank == self._rank and not self._planned)):
            self._follow(schema)
            return True
        return False

    def described(self, rows: Columns, schema: Schema | None) -> Schema:
        """`schema`, or where a stock operator has hidden the fields, what `rows` show of them."""
        if schema and schema.fields is not None:
            return schema
        schema, names = schema or Schema(), rows.arrays.keys()
        fields = [SYMBOL]
        for name, type_ in schema.types(names).items():
            is_price = name in self._crossing and all(self._crossing)
            fields.append(
                self.fields.get(name, Field(name, type_, "price" if is_price else "other"))
            )
        return Schema(schema.events or _events_of(set(names)), tuple(fields), width=schema.width)

    def _note(self, schema: Schema) -> None:
        self._met.add(key_of(schema))
        self._is_traded |= isinstance(schema, BacktestSchema)
        if schema.events != "signals" and SYMBOL.name in (schema.names or ()):
            for field in _further(schema):
                self.fields.setdefault(field.name, field)

    def _follow(self, schema: Schema) -> None:
        names = schema.names or []
        self.followed, self._rank = key_of(schema), _rank_of(schema)
        self.has_backtest = self._is_traded and _BACKTEST.issubset(names)
        close = "close" if "close" in names else "price"
        drawn = {f.name: f for f in _further(schema) if f.type in ("float", "int", "any")}
        prices = [name for name, field in drawn.items() if field.role == "price"]
        self.sources = [
            "start" if "start" in names else "time",
            "time",
            *(name if name in names else close for name in _CANDLE),
            *(name if name in prices else None for name in self._crossing),
        ]
        self.series = [Series(name, FAST + at, None) for at, name in enumerate(self.lines) if name]
        if self.has_backtest:
            self._add(PNL, "pnl", PNL)
            self._add(POSITION, "units", POSITION)
        for name, field in drawn.items():
            if name in self.lines or (self.has_backtest and name in (*_BACKTEST, "target")):
                continue
            panel = self._crossing[0] if name in self._crossing else None
            self._add(name, name, None if name in prices else panel or field.group or name)

    def _add(self, name: str, source: str, panel: str | None) -> None:
        if len(self.series) < _MOST_SERIES:
            self.series.append(Series(name, len(self.sources), panel))
            self.sources.append(source)


def key_of(schema: Schema) -> Hashable:
    """What the streams on both sides of a filter share, and bars of two widths do not."""
    return tuple(schema.names or ()), schema.width


def _further(schema: Schema) -> list[Field]:
    own = _PLAIN - {"bid", "ask"} if schema.events != "quotes" else _PLAIN
    return [f for f in schema.fields or () if f.name not in own and f.type != "time"]


def _rank_of(schema: Schema) -> tuple[bool, int]:
    """Whether it has candles, and its number of fields if it can be charted at all."""
    names = set(schema.names or ())
    has_candles = names.issuperset(_CANDLE)
    has_points = bool(names & {"close", "price"} and _further(schema))
    fits = {"symbol", "time"} <= names and schema.events != "signals"
    return has_candles, len(names) * (fits and (has_candles or has_points))


def _events_of(names: set[str]) -> Events:
    if "time" not in names:
        return "other"
    if "close" in names:
        return "bars"
    return "ticks" if "price" in names else "quotes" if {"bid", "ask"} <= names else "other"
