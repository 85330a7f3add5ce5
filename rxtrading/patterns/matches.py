"""The events that a pattern has taken: `SoFar` while it matches, and `Match` once it has."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from rxtrading.core.records import fields_of, has_fields, readable
from rxtrading.core.state.plain import saved_as

Steps = tuple[tuple[str, Any], ...]


class _TakenEvents:
    __slots__ = ()

    steps: Steps
    """Pairs of a step's name and the event that it took, oldest first."""

    def __getitem__(self, name: str) -> Any:
        """Return the latest event that the step of this name took."""
        for taker, event in reversed(self.steps):
            if taker == name:
                return event
        raise KeyError(f"no step called {name!r} has taken an event")

    def __contains__(self, name: str) -> bool:
        return any(taker == name for taker, _ in self.steps)

    def all(self, name: str) -> list[Any]:
        """Return every event that the step of this name took, oldest first."""
        return [event for taker, event in self.steps if taker == name]

    @property
    def events(self) -> list[Any]:
        """Every event taken, oldest first."""
        return [event for _, event in self.steps]


class SoFar(_TakenEvents):
    """A condition's second argument: the match so far, without the event that is being tested.

    It offers the steps' events as a `Match` does. `previous` is the key's event before this one, or
    `None`.
    """

    __slots__ = ("previous", "steps")

    def __init__(self, steps: Steps, previous: Any) -> None:
        self.steps = steps
        self.previous = previous
        """The key's event just before this one, taken or not. It is `None` at the first event."""


class Taking(NamedTuple):
    """A step's taking of an event. Partial matches share the takings that came `before`."""

    before: "Taking | None"
    step: str
    event: Any
    values: Sequence[Any]
    """What later conditions read of the event."""


def takings_from(latest: Taking | None) -> Iterator[Taking]:
    """Yield a taking and those before it, newest first."""
    while latest is not None:
        yield latest
        latest = latest.before


class TakenSoFar(SoFar):
    """A `SoFar` that lists its steps only on demand, and notes whether they were read."""

    __slots__ = ("_guard", "_latest", "is_read")

    def __init__(
        self, latest: Taking | None, previous: Any, guard: Callable[[Any], Any] | None
    ) -> None:
        """Any `guard` is applied to each event that it gives."""
        self._latest, self._guard, self.is_read = latest, guard, False
        self.previous = guard(previous) if guard else previous

    @property
    def steps(self) -> Steps:  # type: ignore[override]
        self.is_read, guard = True, self._guard
        steps = [each[1:3] for each in takings_from(self._latest)][::-1]
        return tuple(((name, guard(event)) for name, event in steps) if guard else steps)

    def __getitem__(self, name: str) -> Any:
        self.is_read, taking = True, self._latest
        while taking is not None and taking.step != name:
            taking = taking.before
        if taking is None:
            return super().__getitem__(name)
        return self._guard(taking.event) if self._guard else taking.event


@saved_as("Match")
@dataclass(frozen=True, repr=False)
class Match(_TakenEvents):
    """Events that fit a pattern, from `start` to `end`. `time` is when that became known.

    `found["name"]` is a step's latest event, `.all("name")` all of them, and `"name" in found`
    whether it took any. `.events` has every event, and `.steps` each with its step's name. In a
    frame, a file or a topic, `steps` is text such as `rising*3 top`, and the last event's other
    fields follow.
    """

    symbol: Any
    time: int
    start: int
    end: int
    steps: Steps

    def __repr__(self) -> str:
        return readable(self)


def steps_text(steps: Steps) -> str:
    """Return the names of the steps that took events, with their counts.

    >>> steps_text((("rising", 1), ("rising", 2), ("top", 3)))
    'rising*2 top'
    """
    taken = Counter(step for step, _ in steps)
    return " ".join(step if count == 1 else f"{step}*{count}" for step, count in taken.items())


def flat_fields(found: Match) -> dict[str, Any]:
    """Return a match as a table's row: its steps as text, then its last event's other fields."""
    row = fields_of(found) | {"steps": steps_text(found.steps)}
    last = found.steps[-1][1]
    if has_fields(last):
        more = flat_fields(last) if isinstance(last, Match) else fields_of(last)
        row |= {name: value for name, value in more.items() if name not in row}
    return row
