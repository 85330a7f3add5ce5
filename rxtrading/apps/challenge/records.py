"""The input and the output of the challenge's query."""

from collections.abc import Sequence
from typing import NamedTuple

from rxtrading.core.columns import TickBatch
from rxtrading.core.records import Signal, readable
from rxtrading.core.state.plain import saved_as


@saved_as("Request")
class Request(NamedTuple):
    """A batch and the symbols to answer for. An empty subscription keeps the previous one."""

    ticks: TickBatch
    subscription: Sequence[str] = ()


@saved_as("Answer")
class Answer(NamedTuple):
    """What is known once a batch has been applied."""

    time: int | None
    """The time of the batch's last tick."""
    emas: list[tuple[str, float, float]]
    """Query 1: symbol, fast and slow, for each subscribed symbol that has traded."""
    signals: list[Signal]
    """Query 2: the latest signals of each subscribed symbol, oldest first."""
    new_signals: list[Signal]
    """The signals that this batch caused, subscribed or not."""

    def __repr__(self) -> str:
        return readable(self)
