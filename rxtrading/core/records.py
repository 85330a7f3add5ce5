"""The single events that a subscriber sees. All are immutable, and print their times readably."""

from collections.abc import KeysView, Mapping
from dataclasses import fields, is_dataclass
from typing import Any, Literal, NamedTuple, Self

from rxtrading.core.errors import InputError, StepError, unknown
from rxtrading.core.state.plain import saved_as
from rxtrading.core.time import TIME_FIELDS, format_time

_IMMUTABLE = "a Row cannot be changed: make another with row._replace(...) or Row(**row, ...)"


def has_fields(event: Any) -> bool:
    """Return whether it is a named tuple, `Row`, dataclass or dict."""
    return hasattr(event, "_asdict") or isinstance(event, dict) or is_dataclass(event)


def fields_of(record: Any) -> dict[str, Any]:
    """Return the fields of a named tuple, `Row`, dataclass or mapping, by name."""
    if hasattr(record, "_asdict"):
        return dict(record._asdict())
    if is_dataclass(record):
        return {field.name: getattr(record, field.name) for field in fields(record)}
    if isinstance(record, Mapping):
        return dict(record)
    raise InputError(f"expected a record with named fields, such as a Tick or Bar, not {record!r}")


def readable(record: Any) -> str:
    """Return a record's `repr`, with its times in ISO 8601."""
    shown = (
        f"{name}={format_time(value) if name in TIME_FIELDS and type(value) is int else value!r}"
        for name, value in fields_of(record).items()
    )
    return f"{type(record).__name__}({', '.join(shown)})"


def step_error(step: str, event: Any, cause: Exception, hint: str = "") -> StepError:
    """Return the error to raise when a user's `step` raised `cause` on `event`."""
    symbol, time = getattr(event, "symbol", None), getattr(event, "time", None)
    where = repr(event)
    if symbol is not None and isinstance(time, int):
        where = f"{symbol!r} at {format_time(time)}"
    problem = f"{step} failed on {where}: {type(cause).__name__}: {cause}"
    error = StepError(f"{problem}; {hint}" if hint else problem)
    error.__cause__ = cause
    return error


@saved_as("Tick")
class Tick(NamedTuple):
    """One trade. `time` is in nanoseconds since 1970. A volume that is not known is `None`."""

    symbol: str
    time: int
    price: float
    volume: float | None = None

    def __repr__(self) -> str:
        return readable(self)


@saved_as("Quote")
class Quote(NamedTuple):
    """The best bid and ask at `time`. A side that nobody has quoted yet is `None`."""

    symbol: str
    time: int
    bid: float | None
    ask: float | None
    bid_size: float | None = None
    ask_size: float | None = None

    @property
    def mid(self) -> float | None:
        return None if self.bid is None or self.ask is None else (self.bid + self.ask) / 2

    @property
    def spread(self) -> float | None:
        return None if self.bid is None or self.ask is None else self.ask - self.bid

    def __repr__(self) -> str:
        return readable(self)


@saved_as("Bar")
class Bar(NamedTuple):
    """A symbol's trades from `start` up to `end`.

    `time` is when the bar became known: that of the tick that closed it, or else `end`.
    What its source does not give is `None`.
    """

    symbol: str
    start: int
    open: float | None
    high: float | None
    low: float | None
    close: float
    volume: float | None
    end: int
    time: int

    def __repr__(self) -> str:
        return readable(self)


@saved_as("Signal")
class Signal(NamedTuple):
    """A crossover: `buy` when the first line rises through the second, `sell` when it falls."""

    symbol: str
    time: int
    side: Literal["buy", "sell"]

    def __repr__(self) -> str:
        return readable(self)


@saved_as("Row")
class Row:
    """An event with further fields, such as a bar and its indicators: `row.rsi` or `row["rsi"]`.

    >>> row = Row(symbol="A", rsi=71.5)
    >>> dict(row), row._replace(rsi=None), Row(**row, hot=True).hot
    ({'symbol': 'A', 'rsi': 71.5}, Row(symbol='A', rsi=None), True)
    """

    # Its users could expect names, as from a dict, or values, as from a `Bar`. It gives neither.
    __iter__ = None

    def __init__(self, values: "Mapping[str, Any] | Row | None" = None, /, **named: Any) -> None:
        self.__dict__.update(values or (), **named)

    def keys(self) -> KeysView[str]:
        """Return the fields' names, for `dict(row)` and `**row`. A field named `keys` hides it."""
        return self.__dict__.keys()

    @property
    def _fields(self) -> tuple[str, ...]:
        return tuple(self.__dict__)

    def _asdict(self) -> dict[str, Any]:
        return dict(self.__dict__)

    def _replace(self, /, **changes: Any) -> Self:
        """Return a copy with new values for some of its fields."""
        for name in changes:
            if name not in self.__dict__:
                raise unknown("field to replace named", name, self._fields)
        return type(self)(self.__dict__, **changes)

    __replace__ = _replace  # for `copy.replace`

    def __contains__(self, name: object) -> bool:
        return name in self.__dict__

    def __getitem__(self, name: str) -> Any:
        return self.__dict__[name]

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"this row has no field {name!r}; it has {', '.join(self.__dict__)}")

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError(_IMMUTABLE)

    def __delattr__(self, name: str) -> None:
        raise AttributeError(_IMMUTABLE)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Row) and self.__dict__ == other.__dict__

    def __hash__(self) -> int:
        return hash(frozenset(self.__dict__.items()))

    def __repr__(self) -> str:
        return readable(self)
