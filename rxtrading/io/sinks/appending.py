"""Appending to an output file. No whole row is ever removed, since a feed may not repeat it."""

import csv
import io
import json
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from itertools import islice
from typing import Any

from rxtrading.core.errors import OutputError
from rxtrading.core.streams.scope import Scope, log
from rxtrading.io.sinks import formats
from rxtrading.io.sinks.output_file import OutputFile

_LONGEST_QUOTE = 200


class Appender:
    """A writer that adds rows to a file and skips those that are in it already.

    After a crash, the rows that follow the checkpoint stay in the file. They are skipped when the
    resumed run produces them again.
    """

    def __init__(self, file: OutputFile, format: str) -> None:
        self._file, self._format = file, format
        self._saved: dict[str, Any] | None = None  # the checkpoint's state, while rows follow it
        self._unsaved_rows: Counter[bytes] = Counter()
        self._resumed = self._repaired = self._is_continued = False
        self.is_history = False
        """Whether the run's history is read from this file, and so is in it already."""

    def restore(self, saved: dict[str, Any] | None, cut_short: bool) -> bool:
        """Resume from a checkpoint, and return whether the file has rows that follow it."""
        self._resumed, self._is_continued = True, self._file.restore(saved)
        if self._is_continued and saved and (cut_short or "again" in saved):
            self._saved = {"again": 0} | saved
            lines = self._file.lines(saved["length"])
            self._unsaved_rows = Counter(islice(lines, self._saved["again"], None))
        return bool(self._unsaved_rows)

    def open(self, scope: Scope) -> None:
        self._scope = scope
        self._first_line = next(self._file.lines(), b"") if self._file.size else b""
        if self._file.size:
            self._file.keep_lines(cut_unfinished=scope.resumable or scope.is_live)

    @property
    def has_rows(self) -> bool:
        return self._first_line.endswith(b"\n") or self._file.needs_line_end

    def check_columns(self, names: Sequence[str], may_vary: bool) -> None:
        """Refuse a file with other columns. With `may_vary`, JSON lines can have more or fewer."""
        line = self._first_line.decode("utf-8-sig", "replace")
        header = formats.csv_text([[name] for name in names])
        if self._format == "csv":
            theirs = next(csv.reader([line[: 1 << 16].rstrip("\r\n").replace("\r", " ")]), [])
            matches = theirs == next(csv.reader([header]))
            matches = matches or (not self.has_rows and header.startswith(line))
        elif self._format == "table":
            matches = not self.has_rows or line.split() == " ".join(map(str, names)).split()
        else:
            ours = set(json.loads(json.dumps(dict.fromkeys(names))))  # as JSON spells the keys
            try:
                keys = set(json.loads(line))
                matches = keys == ours or (may_vary and (keys < ours or keys > ours))
                matches |= self._is_continued  # the job has changed since it began the file
            except (ValueError, TypeError):
                matches = not self.has_rows and line[:1] in ("", "{")
        if not matches:
            raise OutputError(
                f"cannot add {self._format} rows of {formats.listed(names)} to {self._file.path}, "
                f"which begins {line.strip()[:_LONGEST_QUOTE]!r}: name another file"
            )

    def serve_as_history(self) -> None:
        self.is_history = True
        self.stop_skipping()
        self._repair()

    def write(self, lines: bytes) -> None:
        in_history = self._scope.run.history.is_passing
        self._repair()
        if lines and in_history and self.has_rows and not self._resumed:
            lines = b"".join(it for it in io.BytesIO(lines) if not _take(self._recorded, hash(it)))
        if self._saved:
            rows = io.BytesIO(lines).readlines()
            new = [row for row in rows if not _take(self._unsaved_rows, row)]
            self._saved["again"] += len(rows) - len(new)
            lines = b"".join(new)
            if not self._unsaved_rows or (lines and not in_history):
                self.stop_skipping()
        self._file.write(lines)

    def save(self) -> dict[str, Any] | None:
        here = self._file.save()
        return self._saved if self._unsaved_rows else here

    @cached_property
    def _recorded(self) -> Counter[int]:
        """The hashes of the lines that earlier runs wrote, which a history need not add again."""
        return Counter(map(hash, self._file.lines()))

    def stop_skipping(self) -> None:
        self._saved, self._unsaved_rows = None, Counter()

    def _repair(self) -> None:
        """Cut off an unfinished last line, or end it, before the first new row."""
        if self._repaired:
            return
        self._repaired = True
        if self._file.size > self._file.length:
            *_, last = b"\n", *self._file.lines(self._file.length)
            if not last.endswith(b"\n"):
                self._scope.health.drops["unfinished line"] += 1
                shown = last[:_LONGEST_QUOTE].decode(errors="replace")
                log.warning("cut an unfinished last line off %s: %r", self._file.path, shown)
        self._file.trim()
        if self._file.needs_line_end:
            self._file.write(b"\n")


def _take(counts: Counter[Any], key: Any) -> bool:
    """Remove one occurrence of `key`, and return whether there was one."""
    left = counts.pop(key, 0)
    if left > 1:
        counts[key] = left - 1
    return left > 0
