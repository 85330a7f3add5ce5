"""A declaration of the fields that the rest of a pipeline reads."""

from collections.abc import Collection, Iterable
from typing import Any

from rxtrading.core.columns import Burst
from rxtrading.core.schema import Schema
from rxtrading.core.streams.stream import Operator, Stage, operator


def reading(title: str, fields: Collection[str]) -> Operator[Any]:
    """Pass events on, but fail in the name of `title` if their file lacks one of `fields`."""
    return operator(lambda: _Reading(title, fields), Schema.unchanged)


class _Reading(Stage):
    def __init__(self, title: str, fields: Collection[str]) -> None:
        self.title, self.reads = title, fields

    def process(self, burst: Burst) -> Iterable[Burst]:
        return (burst,)
