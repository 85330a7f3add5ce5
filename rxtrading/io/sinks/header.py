"""The columns of a file, which its first row fixes."""

from collections.abc import Iterator, Sequence
from typing import Any

from rxtrading.core.columns import Burst
from rxtrading.core.errors import OutputError
from rxtrading.core.schema import Schema
from rxtrading.core.text import printable
from rxtrading.io.sinks import formats


class Header:
    """Fits events to the columns that were chosen, or else to the first event's fields."""

    def __init__(self, columns: Sequence[Any] | None) -> None:
        self.names = None if columns is None else list(columns)
        self.is_chosen = columns is not None
        self._seen: dict[str, None] = {}

    def fit(self, burst: Burst, schema: Schema) -> Iterator[Burst]:
        """Yield the events, with `None` for a field that one lacks. A further field is an error."""
        for fields, run in formats.runs_of(burst):
            names = self.names = self.names or fields
            self._seen |= dict.fromkeys(fields)
            if fields != names:
                if not self.is_chosen:
                    self._check_none_further(names, fields)
                if not set(names) <= set(fields):
                    if schema.names:
                        self.check_all_seen()
                    run = [dict.fromkeys(names) | each for each in formats.records_of(run)]
            yield run

    def check_all_seen(self) -> None:
        """Refuse a chosen column that no event has had, since its name is misspelt."""
        unseen = [name for name in self.names or () if name not in self._seen]
        if unseen and self._seen and self.is_chosen:
            raise formats.no_field(unseen[0], self._seen)

    def _check_none_further(self, names: list[str], fields: list[str]) -> None:
        if further := [name for name in fields if name not in names]:
            raise OutputError(
                f"an event has {printable(formats.listed(further))}, which the first row lacks: "
                f"list the fields to write with columns={[*names, *further]!r}, or write JSON lines"
            )
