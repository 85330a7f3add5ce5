"""What a stream's events are, known when the pipeline is built, so that nobody has to guess."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from rxtrading.core.errors import ParameterError
from rxtrading.core.time import TIME_FIELDS

Events = Literal["ticks", "quotes", "bars", "signals", "matches", "other"]
Type = Literal["text", "time", "float", "int", "bool", "any"]
Role = Literal["price", "size", "oscillator", "other"]
_OF_A_MATCH = ("symbol", "time", "start", "end", "steps", "events")


class Field(NamedTuple):
    """One column. The type `any` is that of whatever values come."""

    name: str
    type: Type = "float"
    role: Role = "other"
    """How to draw it: a `price` shares the candles' axis, and an `oscillator` needs its own."""
    group: str | None = None
    """The outputs of one indicator share it, and one panel."""


@dataclass(frozen=True)
class Schema:
    """What is known of a stream. `None` stands for unknown, as after a stock operator.

    >>> TICKS.adding(Field("rsi", role="oscillator")).names
    ['symbol', 'time', 'price', 'volume', 'rsi']
    """

    events: Events | None = None
    """What the events are, whatever further fields they have."""
    fields: tuple[Field, ...] | None = None
    timezone: str | None = None
    """The zone whose days the stream goes by: its source's, unless `bars` has set another."""
    hours: str | None = None
    """The trading hours that cut its bars."""
    width: int | str | None = None
    """Of its bars: nanoseconds, or `1w` or `1mo`."""
    read_in: str | None = None
    """The zone in which a reader took times that have none, or `""` if it was given no zone."""
    watermarked: bool = False
    """Whether a `Watermark` travels with its bursts."""
    zones: tuple[str, ...] = ()
    """Where sources of several zones have met: those zones. It then has no `timezone`."""
    nonpositive: bool = False
    """Whether zero and negative prices have been accepted, so that no later operator drops them."""
    challenge: bool = False
    """Whether its files were read under the challenge's rules."""

    @property
    def names(self) -> list[str] | None:
        return None if self.fields is None else [field.name for field in self.fields]

    @property
    def readable(self) -> list[str] | None:
        """What an operator can read of an event. In a table, a match has further columns."""
        return list(_OF_A_MATCH) if self.events == "matches" else self.names

    def types(self, names: Iterable[str]) -> dict[str, Type]:
        """The type of each field. Of one that is not described, only our names for times tell."""
        known = {field.name: field.type for field in self.fields or ()}
        return {name: known.get(name, "time" if name in TIME_FIELDS else "any") for name in names}

    def zone_for_days(self, taker: str) -> str | None:
        """The zone for a `taker` that goes by days and has none of its own."""
        if self.timezone is None and self.zones:
            raise ParameterError(
                f"{taker} goes by days, and its input comes from the zones "
                f"{' and '.join(self.zones)}: give it timezone= to say whose days"
            )
        return self.timezone

    def unchanged(self) -> "Schema":
        """For an operator that passes on its events, or some of them, and holds none back."""
        return self

    def unordered(self) -> "Schema":
        """The same events, where nothing is known of what may follow."""
        return replace(self, watermarked=False)

    def adding(self, *fields: Field) -> "Schema":
        """The same events with further fields."""
        if self.fields is None:
            return replace(self, events=None) if self.events == "matches" else self
        return replace(self, fields=self.fields + fields)

    def becoming(self, other: "Schema | None" = None) -> "Schema":
        """Events of an `other` schema, or of an unknown one, on the same clock."""
        return replace(
            other or Schema(),
            timezone=self.timezone,
            zones=self.zones,
            hours=self.hours,
            read_in=self.read_in,
            nonpositive=self.nonpositive,
        )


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
