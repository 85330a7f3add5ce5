"""Which stream of a pipeline the chart follows, and where each of its fields is drawn."""

from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

from rxtrading.backtesting.backtest import BacktestSchema
from rxtrading.core.columns import Columns
from rxtrading.core.schema import BARS, QUOTES, SYMBOL, TICKS, Events, Field, Schema

START, TIME, OPEN, HIGH, LOW, CLOSE, FAST, SLOW = range(8)
POSITION, PNL, WEIGHT = "position", "pnl", "%equity"

_MOST_SERIES = 14
_PLAIN = {field.name for schema in (TICKS, QUOTES, BARS) for field in schema.fields or ()}
_CANDLE = "open", "high", "low", "close"
_BACKTEST = {"units", "fill_price", "cost", "pnl"}


class ChartLine(NamedTuple):
    """A line on the chart."""

    name: str
    slot: int
    """Its index in a stored bar."""
    panel: str | None
    """The panel that it is drawn in, or `None` for over the candles."""


class FieldLayout:
    """The choice of the stream to chart, and of a column or a line for each further field.

    The chart follows the bars that are nearest to the console in the pipeline.
    """

    def __init__(self, schemas: Iterable[Schema], lines: Sequence[str | None]) -> None:
        """Lay out the pipeline's known `schemas`, which start with the first operator's."""
        self.fields: dict[str, Field] = {}
        """The pipeline's fields, other than those of a plain tick, quote or bar."""
        self.followed: Hashable = None
        self.sources: list[str | None] = [None] * (SLOW + 1)
        """The field that fills each slot of a stored bar."""
        self.series: list[ChartLine] = []
        self.has_backtest = self.has_portfolio = False
        """Whether the pipeline has a strategy of either kind, and whether that is a portfolio."""
        self._crossing = [*lines, None, None][:2]
        self._seen: set[Hashable] = set()
        self._rank, self._planned = (False, 0), False
        for schema in schemas:
            self.note_strategy(schema)
            if schema.fields is not None:
                self._note(schema)
                if _rank_of(schema)[1] and _rank_of(schema)[0] >= self._rank[0]:
                    self._follow(schema)
                    self._planned = True

    @property
    def lines(self) -> list[str | None]:
        """The names of the fast and the slow line, if they are prices."""
        return self.sources[FAST : SLOW + 1]

    @property
    def slots(self) -> dict[str, int]:
        return {series.name: series.slot for series in self.series}

    def columns(self) -> list[str]:
        """Return the names of the watch list's further columns, in order."""
        first = [*[POSITION, PNL] * self.has_backtest, *[WEIGHT] * self.has_portfolio]
        first += filter(None, self.lines)
        rest = (name for name in self.fields if name not in self._results)
        return list(dict.fromkeys([*first, *["gap"] * all(self.lines), *rest]))

    @property
    def _results(self) -> set[str]:
        """The strategy's fields that the holdings stand in for."""
        return {*(_BACKTEST if self.has_backtest else ()), *["equity"] * self.has_portfolio}

    def note_strategy(self, schema: Schema | None) -> None:
        if isinstance(schema, BacktestSchema):
            self.has_backtest = True
            self.has_portfolio |= bool(schema.strategy.funding)

    def observe(self, schema: Schema) -> bool:
        """Record a stream that has emitted, and return whether the chart switches to it."""
        if key_of(schema) in self._seen:
            return False
        self._note(schema)
        # Behind a stock operator the order of streams is unknown, but later ones have more fields.
        rank = _rank_of(schema)
        if rank[1] and (rank > self._rank or (rank == self._rank and not self._planned)):
            self._follow(schema)
            return True
        return False

    def described(self, rows: Columns, schema: Schema | None) -> Schema:
        """Return `schema`. If a stock operator has hidden its fields, infer them from `rows`."""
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
        self._seen.add(key_of(schema))
        if schema.events != "signals" and SYMBOL.name in (schema.names or ()):
            for field in _extra_fields(schema):
                self.fields.setdefault(field.name, field)

    def _follow(self, schema: Schema) -> None:
        names = schema.names or []
        self.followed, self._rank = key_of(schema), _rank_of(schema)
        is_traded = self.has_backtest and _BACKTEST.issubset(names)
        close = "close" if "close" in names else "price"
        drawn = {f.name: f for f in _extra_fields(schema) if f.type in ("float", "int", "any")}
        prices = [name for name, field in drawn.items() if field.role == "price"]
        self.sources = [
            "start" if "start" in names else "time",
            "time",
            *(name if name in names else close for name in _CANDLE),
            *(name if name in prices else None for name in self._crossing),
        ]
        self.series = [
            ChartLine(name, FAST + at, None) for at, name in enumerate(self.lines) if name
        ]
        if is_traded:
            self._add(PNL, "pnl", PNL)
            self._add(POSITION, "units", POSITION)
        for name, field in drawn.items():
            if name in self.lines or (is_traded and name in (*self._results, "target")):
                continue
            panel = self._crossing[0] if name in self._crossing else None
            self._add(name, name, None if name in prices else panel or field.group or name)

    def _add(self, name: str, source: str, panel: str | None) -> None:
        if len(self.series) < _MOST_SERIES:
            self.series.append(ChartLine(name, len(self.sources), panel))
            self.sources.append(source)


def key_of(schema: Schema) -> Hashable:
    """Return a key for a stream. A filter keeps it, and bars of two widths have different keys."""
    return tuple(schema.names or ()), schema.width


def _extra_fields(schema: Schema) -> list[Field]:
    own = _PLAIN - {"bid", "ask"} if schema.events != "quotes" else _PLAIN
    return [f for f in schema.fields or () if f.name not in own and f.type != "time"]


def _rank_of(schema: Schema) -> tuple[bool, int]:
    """Rank a stream for the chart: by having candles, then by its fields. 0 fields means never."""
    names = set(schema.names or ())
    has_candles = names.issuperset(_CANDLE)
    has_points = bool(names & {"close", "price"} and _extra_fields(schema))
    fits = {"symbol", "time"} <= names and schema.events != "signals"
    return has_candles, len(names) * (fits and (has_candles or has_points))


def _events_of(names: set[str]) -> Events:
    if "time" not in names:
        return "other"
    if "close" in names:
        return "bars"
    return "ticks" if "price" in names else "quotes" if {"bid", "ask"} <= names else "other"
