"""The description of a stream's events, which is known when the pipeline is built."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, get_args, get_type_hints

from rxtrading.core.errors import ParameterError
from rxtrading.core.time import TIME_FIELDS

Events = Literal["ticks", "quotes", "bars", "signals", "matches", "other"]
Type = Literal["text", "time", "float", "int", "bool", "any"]
Role = Literal["price", "size", "oscillator", "other"]
_MATCH_FIELDS = ("symbol", "time", "start", "end", "steps", "events")
_TYPES: dict[type, Type] = {str: "text", float: "float", int: "int", bool: "bool"}


class Field(NamedTuple):
    """One column. The type `any` allows values of every type."""

    name: str
    type: Type = "float"
    role: Role = "other"
    """How to draw it: a `price` shares the candles' axis, and an `oscillator` needs its own."""
    group: str | None = None
    """The name that the outputs of one indicator share. A chart draws them in one panel."""


@dataclass(frozen=True)
class Schema:
    """What is known of a stream. `None` stands for unknown, as after a stock operator.

    >>> TICKS.adding(Field("rsi", role="oscillator")).names
    ['symbol', 'time', 'price', 'volume', 'rsi']
    """

    events: Events | None = None
    """The kind of the events, whatever further fields they have."""
    fields: tuple[Field, ...] | None = None
    timezone: str | None = None
    """The zone whose days the stream goes by: its source's, unless `bars` has set another."""
    hours: str | None = None
    """The trading hours that cut its bars."""
    width: int | str | None = None
    """The width of its bars: nanoseconds, or `1w` or `1mo`."""
    read_in: str | None = None
    """The zone in which a reader took times that have none, or `""` if it was given no zone."""
    watermarked: bool = False
    """Whether a `Watermark` travels with its bursts."""
    zones: tuple[str, ...] = ()
    """The zones of its sources, if those differ. It then has no `timezone`."""
    nonpositive: bool = False
    """Whether zero and negative prices have been accepted, so that no later operator drops them."""
    challenge: bool = False
    """Whether its files were read under the challenge's rules."""

    @property
    def names(self) -> list[str] | None:
        return None if self.fields is None else [field.name for field in self.fields]

    @property
    def readable(self) -> list[str] | None:
        """The names that an operator can read. In a table, a match has further columns."""
        return list(_MATCH_FIELDS) if self.events == "matches" else self.names

    def types(self, names: Iterable[str]) -> dict[str, Type]:
        """Return each field's type. One that is not described is a time or `any`, by its name."""
        known = {field.name: field.type for field in self.fields or ()}
        return {name: known.get(name, "time" if name in TIME_FIELDS else "any") for name in names}

    def zone_for_days(self, operator: str) -> str | None:
        """Return the zone for an operator that goes by days and was given no zone."""
        if self.timezone is None and self.zones:
            raise ParameterError(
                f"{operator} goes by days, and its input comes from the zones "
                f"{' and '.join(self.zones)}: give it timezone= to say whose days"
            )
        return self.timezone

    def unchanged(self) -> "Schema":
        """Return the schema after an operator that only passes on or drops events."""
        return self

    def unordered(self) -> "Schema":
        """Return the schema of the same events without watermarks."""
        return replace(self, watermarked=False)

    def adding(self, *fields: Field) -> "Schema":
        """Return the schema of the same events with further fields."""
        if self.fields is None:
            return replace(self, events=None) if self.events == "matches" else self
        return replace(self, fields=self.fields + fields)

    def becoming(self, other: "Schema | None" = None) -> "Schema":
        """Return the `other` schema, or an unknown one, with this one's zones and hours."""
        return replace(
            other or Schema(),
            timezone=self.timezone,
            zones=self.zones,
            hours=self.hours,
            read_in=self.read_in,
            nonpositive=self.nonpositive,
        )


def record_schema(record: type, *overrides: Field) -> Schema:
    """Return the schema of a named tuple, with its annotations' types but for the `overrides`."""
    fields = {}
    for name, hint in get_type_hints(record).items():
        first, *_ = get_args(hint) or [hint]  # of `int | None`
        fields[name] = TIME if name == "time" else Field(name, _TYPES.get(first, "any"))
    fields.update((field.name, field) for field in overrides)
    return Schema("other", tuple(fields.values()))


SYMBOL, TIME = Field("symbol", "text"), Field("time", "time")
_VOLUME = Field("volume", role="size")

TICKS = Schema("ticks", (SYMBOL, TIME, Field("price", role="price"), _VOLUME))
BARS = Schema(
    "bars",
    (
        SYMBOL,
        Field("start", "time"),
        *(Field(name, role="price") for name in ("open", "high", "low", "close")),
        _VOLUME,
        Field("end", "time"),
        TIME,
    ),
)
QUOTES = Schema(
    "quotes",
    (
        SYMBOL,
        TIME,
        *(Field(name, role="price") for name in ("bid", "ask")),
        *(Field(name, role="size") for name in ("bid_size", "ask_size")),
    ),
)
SIGNALS = Schema("signals", (SYMBOL, TIME, Field("side", "text")))
