"""Adding rows to a file, of which no whole one is ever cut off: a feed may not give it again."""

import csv
import io
import json
from collections import Counter
from collections.abc import Sequence
from itertools import islice
from typing import Any

from rxtrading.core.errors import OutputError
from rxtrading.core.streams.scope import Scope, log
from rxtrading.io.sinks import formats
from rxtrading.io.sinks.output_file import OutputFile
from rxtrading.io.sinks.reruns import is_live

_LONGEST_QUOTE = 200


class Appender:
    """After a crash, rows past the checkpoint stay, and are not written when they come again."""

    def __init__(self, file: OutputFile, format: str) -> None:
        self._file, self._format = file, format
        self._saved: dict[str, Any] | None = None  # the checkpoint's, while rows are past it
        self._past: Counter[bytes] = Counter()
        self._recorded: Counter[int] | None = None
        self._resumed = self._mended = False
        self.is_history = False
        """Whether the run's history is read from this file, and so is in it already."""

    def restore(self, saved: dict[str, Any] | None, cut_short: bool) -> bool:
        """Return whether rows that a crash left may come again."""
        self._resumed = True
        if self._file.restore(saved) and saved and (cut_short or "again" in saved):
            self._saved = {"again": 0} | saved
            lines = self._file.lines(saved["length"])
            self._past = Counter(islice(lines, self._saved["again"], None))
        return bool(self._past)

    def open(self, scope: Scope) -> None:
        self._scope = scope
        self._first_line = next(self._file.lines(), b"") if self._file.size else b""
        if self._file.size:
            self._file.keep_lines(cut_unfinished=scope.resumable or is_live(scope))

    @property
    def has_rows(self) -> bool:
        return self._first_line.endswith(b"\n") or self._file.needs_line_end

    def check_columns(self, names: Sequence[str], may_vary: bool) -> None:
        """Refuse other columns. JSON lines of events that `may_vary` can have more or fewer."""
        line = self._first_line.decode("utf-8-sig", "replace")
        header = formats.csv_text([[name] for name in names])
        if self._format == "csv":
            theirs = next(csv.reader([line[: 1 << 16].rstrip("\r\n").replace("\r", " ")]), [])
            fits = theirs == next(csv.reader([header]))
            fits = fits or (not self.has_rows and header.startswith(line))
        elif self._format == "table":
            fits = not self.has_rows or line.split() == " ".join(map(str, names)).split()
        else:
            ours = set(json.loads(json.dumps(dict.fromkeys(names))))  # as JSON spells the keys
            try:
                keys = set(json.loads(line))
                fits = keys == ours or (may_vary and (keys < ours or keys > ours))
            except (ValueError, TypeError):
                fits = not self.has_rows and line[:1] in ("", "{")
        if not fits:
            raise OutputError(
                f"cannot add {self._format} rows of {formats.listed(names)} to {self._file.path}, "
                f"which begins {line.strip()[:_LONGEST_QUOTE]!r}: name another file"
            )

    def serve_as_history(self) -> None:
        self.is_history = True
        self.forget_past()
        self._mend()

    def write(self, lines: bytes) -> None:
        in_history = self._scope.history.is_passing
        self._mend()
        if lines and in_history and self.has_rows and not self._resumed:
            lines = self._not_yet_recorded(lines)
        if self._saved:
            lines = b"".join(line for line in io.BytesIO(lines) if not self._is_there(line))
            if not self._past or (lines and not in_history):
                self.forget_past()
        self._file.write(lines)

    def save(self) -> dict[str, Any] | None:
        here = self._file.save()
        return self._saved if self._past else here

    def _not_yet_recorded(self, lines: bytes) -> bytes:
        """Leave out the rows of a history that an earlier run wrote."""
        if self._recorded is None:
            self._recorded = Counter(map(hash, self._file.lines()))
        new = []
        for line in io.BytesIO(lines):
            if self._recorded[hash(line)]:
                self._recorded[hash(line)] -= 1
            else:
                new.append(line)
        return b"".join(new)

    def _is_there(self, line: bytes) -> bool:
        if self._saved is None or line not in self._past:
            return False
        self._past[line] -= 1
        if not self._past[line]:
            del self._past[line]
        self._saved["again"] += 1
        return True

    def forget_past(self) -> None:
        self._saved, self._past = None, Counter()

    def _mend(self) -> None:
        if self._mended:
            return
        self._mended = True
        if self._file.size > self._file.length:
            *_, last = b"\n", *self._file.lines(self._file.length)
            if not last.endswith(b"\n"):
                self._scope.health.drops["unfinished line"] += 1
                shown = last[:_LONGEST_QUOTE].decode(errors="replace")
                log.warning("cut an unfinished last line off %s: %r", self._file.path, shown)
        self._file.trim()
        if self._file.needs_line_end:
            self._file.write(b"\n")
