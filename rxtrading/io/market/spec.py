"""All that is settled before a row is passed on: the files, their kind, and the events' schema."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

from rxtrading.core.errors import ParameterError
from rxtrading.core.schema import Field, Schema
from rxtrading.core.text import describe_call
from rxtrading.core.timetable import Width
from rxtrading.io.market.columns.by_name import ColumnMatcher
from rxtrading.io.market.formats.fields import SCHEMAS, Kind, bar_width
from rxtrading.io.market.formats.layouts import LAYOUTS, Layout, find_layout
from rxtrading.io.market.options import Options, check_options
from rxtrading.io.tables.file_table import FileTable
from rxtrading.io.tables.frame_table import FrameColumns, FrameTable, is_frame
from rxtrading.io.tables.input_file import Pipe
from rxtrading.io.tables.paths import expand, list_paths, name_of

Table = FileTable | FrameTable

DISAMBIGUATING = ("date_order", "epoch_unit", "decimal", "encoding", "ignore")
"""The options that a run may gain when it resumes, since it may have stopped for want of one."""

_FOR_FILES = ("symbol_from_file", "symbol_pattern", "follow", "sheet")


class StampStyle(NamedTuple):
    """What the first rows show of how bars are stamped, beside their width."""

    has_short_bars: bool = False
    weekday: int = 0
    """The first day of weekly bars, with Monday as 0."""
    label: str | None = None
    """Whether a stamp is a bar's `start` or `end`, if no option or layout says."""


@dataclass(frozen=True)
class ReadSpec:
    """How some files, or a frame, are read. `inference` adds what only their first rows show."""

    kind: Kind | None
    paths: list[str]
    options: Options
    layout: Layout | None = None
    frame: Any = field(default=None, repr=False)
    is_one_table: bool = True
    """Whether there is one table, whose name can then stand for its symbol."""
    is_complete: bool = False
    """Whether the first rows have been looked at."""
    width: Width | None = None
    kept: tuple[Field, ...] = ()
    """The further fields that `keep=` asks for."""
    read_in: str | None = None
    timezone: str | None = None
    zones: tuple[str, ...] = ()
    """The zones of tables that are on several clocks. `timezone` is then `None`."""
    challenge: bool = False
    """Whether rows are given as they stand, whatever their order."""
    may_go_back: bool = False
    """Whether ticks that go back for good are passed on, to be dropped as late."""
    has_own_ends: bool = False
    """Whether the bars have a column for their end."""
    inferred_columns: tuple[str, ...] = ()
    """The columns that give symbols or times, though nothing named them."""
    stamps: StampStyle = StampStyle()  # noqa: RUF009

    @staticmethod
    def from_arguments(arguments: Iterable[Any], kind: Kind | None, options: Options) -> "ReadSpec":
        """Check a reader's arguments, and return their spec. No row is read."""
        arguments, options = list(arguments), check_options(options, kind)
        layout = find_layout(options["layout"]) if "layout" in options else None
        width = options.get("width") or (layout and layout.width)
        layout_zone = layout.timezone if layout else None
        spec = ReadSpec(
            kind,
            [],
            options,
            layout,
            width=bar_width(width) if width else None,
            kept=tuple(Field(name, "any") for name in options.get("keep", ())),
            read_in=layout_zone or options.get("timezone"),
            timezone=options.get("timezone") or layout_zone,
            challenge=options.get("challenge", False),
        )
        if len(arguments) == 1 and is_frame(arguments[0]):
            for option in options.keys() & _FOR_FILES:
                raise ParameterError(f"{option}= is for files, and this is a frame")
            frame = FrameColumns(arguments[0])
            return replace(spec, paths=["frame"], frame=frame, is_one_table=kind != "ticks")
        paths = [Pipe(path) if _is_pipe(path) else path for path in expand(list_paths(arguments))]
        return replace(spec, paths=paths, is_one_table=len(paths) == 1)

    def for_paths(self, paths: Iterable[str]) -> "ReadSpec":
        """Return the same spec for some of its files."""
        return replace(self, paths=list(paths))

    @property
    def merges(self) -> bool:
        return "merge" in self.options

    @property
    def follows(self) -> bool:
        return "follow" in self.options

    @property
    def symbols_are_file_names(self) -> bool:
        return "symbol_from_file" in self.options or "symbol_pattern" in self.options

    @property
    def given_label(self) -> str | None:
        return self.options.get("label") or (self.layout and self.layout.label) or None

    @property
    def label(self) -> str:
        return self.given_label or self.stamps.label or "start"

    @property
    def given_zone(self) -> str | None:
        return self.options.get("timezone") or (self.layout and self.layout.timezone) or None

    @property
    def schema(self) -> Schema:
        watermarked = self.merges or (
            self.kind == "bars"
            and not (self.unsavable or self.follows)
            and (self.is_one_table or not self.symbols_are_file_names)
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
    def signature(self) -> str:
        """The call that a checkpoint knows the source by, less the options that may change."""
        free = (*DISAMBIGUATING, "skip_bad_rows", "follow", "challenge")
        given = {name: self.options[name] for name in sorted(self.options) if name not in free}
        if given.get("label") == "start":  # the saved state tells how the stamps were read
            del given["label"]
        if self.layout and self.layout.name not in LAYOUTS:
            given["layout"] = self.layout  # a user's file may be moved, or edited
        return describe_call(f"read_{self.kind}", **given)

    @cached_property
    def unsavable(self) -> str | None:
        """Why the input cannot be read again, if one of the paths is a pipe."""
        pipes = (path for path in self.paths if isinstance(path, Pipe))
        return next((f"{name_of(it)} is not a file that can be read again" for it in pipes), None)

    def matcher(self) -> ColumnMatcher:
        return ColumnMatcher(self.kind, self.layout, self.options, for_frame=self.frame is not None)

    def table(self, path: str, match: ColumnMatcher, **reading: Any) -> Table:
        """Return the table at one of the paths, or the frame's. `reading` goes to `FileTable`."""
        get = self.options.get
        columns = get("columns") or (self.layout.columns if self.layout else None)
        if self.frame is not None:
            is_bare = "columns" in self.options or self.frame.is_bare
            return FrameTable(self.frame, match, get("decimal"), columns if is_bare else None)
        text = get("encoding"), get("decimal")
        return FileTable(path, match, *text, columns=columns, sheet=get("sheet"), **reading)


def _is_pipe(path: str) -> bool:
    return path == "-" or (os.path.exists(path) and not os.path.isfile(path))
