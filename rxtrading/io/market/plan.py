"""All that is settled before a row is passed on: the files, their kind, and the events' schema."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from rxtrading.core.errors import InputError, ParameterError
from rxtrading.core.schema import Field, Schema
from rxtrading.core.text import describe_call, printable
from rxtrading.core.timetable import Times, Width
from rxtrading.io.market.fields import SCHEMAS, Kind
from rxtrading.io.market.headers import Recogniser
from rxtrading.io.market.layouts import LAYOUTS, Layout, find_layout
from rxtrading.io.market.options import Options, check_options
from rxtrading.io.market.widths import Stamping, bar_width, bounds, seem_last_days
from rxtrading.io.tables.file_table import FileTable
from rxtrading.io.tables.frame_table import FrameColumns, FrameTable, is_frame
from rxtrading.io.tables.input_file import Pipe
from rxtrading.io.tables.paths import expand, list_paths, name_of, stem_of

SETTLING = ("date_order", "epoch_unit", "decimal", "encoding", "ignore")
"""A run that stopped for want of one of these may resume with it."""

_FOR_FILES = ("symbol_from_file", "symbol_pattern", "follow", "sheet")


@dataclass(frozen=True)
class Plan:
    """How some files, or a frame, are read. `survey` adds what only their first rows can tell."""

    kind: Kind | None
    paths: list[str]
    options: Options
    layout: Layout | None = None
    frame: Any = field(default=None, repr=False)
    is_lone: bool = True
    """Whether there is one table, whose name can then stand for its symbol."""
    surveyed: bool = False
    width: Width | None = None
    kept: tuple[Field, ...] = ()
    read_in: str | None = None
    timezone: str | None = None
    zones: tuple[str, ...] = ()
    """Those of tables that are on several clocks."""
    challenge: bool = False
    """Whether rows are given as they stand, whatever their order."""
    may_go_back: bool = False
    """Whether ticks that go back for good are passed on, to be dropped as late."""
    has_own_ends: bool = False
    inferred: tuple[str, ...] = ()
    """The columns that give symbols or times, though nothing named them."""
    stamping: Stamping = Stamping()  # noqa: RUF009

    @staticmethod
    def given(arguments: Iterable[Any], kind: Kind | None, options: Options) -> "Plan":
        """From a reader's arguments, which are checked."""
        arguments, options = list(arguments), check_options(options, kind)
        layout = find_layout(options["layout"]) if "layout" in options else None
        width = options.get("width") or (layout and layout.width)
        kept = tuple(Field(name, "any") for name in options.get("keep", ()))
        plan = Plan(kind, [], options, layout, width=bar_width(width) if width else None, kept=kept)
        plan = replace(
            plan,
            read_in=(layout and layout.timezone) or options.get("timezone"),
            timezone=plan.given_zone,
            challenge=options.get("challenge", False),
        )
        if len(arguments) == 1 and is_frame(arguments[0]):
            for option in options.keys() & _FOR_FILES:
                raise ParameterError(f"{option}= is for files, and this is a frame")
            return replace(
                plan, paths=["frame"], frame=FrameColumns(arguments[0]), is_lone=kind != "ticks"
            )
        paths = [Pipe(path) if _is_pipe(path) else path for path in expand(list_paths(arguments))]
        return replace(plan, paths=paths, is_lone=len(paths) == 1)

    def of(self, paths: Iterable[str]) -> "Plan":
        """The same for some of its files."""
        return replace(self, paths=list(paths))

    @property
    def schema(self) -> Schema:
        watermarked = self.options.get("merge", False) or (
            self.kind == "bars"
            and not (self.unsavable or self.options.get("follow"))
            and (self.is_lone or not self.names_symbols)
        )
        schema = SCHEMAS[self.kind].adding(*self.kept) if self.kind else Schema()
        return replace(
            schema,
            width=self.width if self.kind == "bars" else None,
            timezone=self.timezone,
            zones=self.zones,
            read_in=self.read_in,
            watermarked=watermarked,
            challenge=self.challenge,
        )

    @property
    def given_label(self) -> str | None:
        return self.options.get("label") or (self.layout and self.layout.label) or None

    @property
    def label(self) -> str:
        return self.given_label or self.stamping.label or "start"

    @property
    def given_zone(self) -> str | None:
        return self.options.get("timezone") or (self.layout and self.layout.timezone) or None

    @property
    def signature(self) -> str:
        free = (*SETTLING, "skip_bad_rows", "follow", "challenge")
        given = {name: self.options[name] for name in sorted(self.options) if name not in free}
        if given.get("label") == "start":  # the saved state tells how the stamps were read
            del given["label"]
        if self.layout and self.layout.name not in LAYOUTS:
            given["layout"] = self.layout  # a user's file may be moved, or edited
        return describe_call(f"read_{self.kind}", **given)

    @cached_property
    def unsavable(self) -> str | None:
        pipes = (path for path in self.paths if isinstance(path, Pipe))
        return next((f"{name_of(it)} is not a file that can be read again" for it in pipes), None)

    @property
    def names_symbols(self) -> bool:
        return "symbol_from_file" in self.options or "symbol_pattern" in self.options

    def bounds(self, stamps: Times, zone: str | None) -> tuple[Times, Times]:
        """The starts and ends of one table's bars, whose days are those of `zone`."""
        assert self.width is not None
        if isinstance(self.width, str) and not self.given_label and len(stamps) > 2:
            are_last = seem_last_days(stamps, self.width, zone)
            if are_last != (self.label == "end") and not self.challenge:
                raise InputError(
                    "some weeks or months are stamped with their first day, and some with their "
                    "last: read them apart, or say label='start' or label='end'"
                )
        return bounds(stamps, self.width, self.label, zone, self.stamping.weekday)

    def recogniser(self) -> Recogniser:
        return Recogniser(self.kind, self.layout, self.options, for_frame=self.frame is not None)

    def table(
        self, path: str, match: Recogniser, *, follow: bool = False, whole: bool = False
    ) -> FileTable | FrameTable:
        get = self.options.get
        columns = get("columns") or (self.layout.columns if self.layout else None)
        if self.frame is not None:
            is_bare = "columns" in self.options or self.frame.is_bare
            return FrameTable(self.frame, match, get("decimal"), columns if is_bare else None)
        text = get("encoding"), get("decimal")
        return FileTable(
            path, match, *text, columns=columns, sheet=get("sheet"), follow=follow, whole=whole
        )

    def symbol_of(self, path: str) -> str:
        """The symbol that a file's name gives."""
        stem = "stdin" if path == "-" else printable(stem_of(path))
        if (pattern := self.options.get("symbol_pattern")) is None:
            return stem
        found = re.search(pattern, stem)
        if not (symbol := found and found[min(found.re.groups, 1)]):
            raise InputError(f"symbol_pattern= finds no symbol in the name {stem!r}")
        return symbol


def _is_pipe(path: str) -> bool:
    return path == "-" or (os.path.exists(path) and not os.path.isfile(path))
