"""Adding rows to a file, of which no whole one is ever cut off: a feed may not give it again."""

import csv
import io
import json
from collections import Counter
from collections.abc import Sequence
from itertools import islice
from typing import Any

from rxtrading.sinks import formats
from rxtrading.sinks.output_file import OutputFile
from rxtrading.streams.scope import Scope, log
from rxtrading.system.errors import OutputError

_LONGEST_QUOTE = 200


class Appender:
    """After a crash, rows past the checkpoint stay, and are not written when they come again."""

    def __init__(self, file: OutputFile, format: str) -> None:
        self._file, self._format = file, format
        self._saved: dict[str, Any] | None = None  # the checkpoint's, while rows are past it
        self._past: Counter[bytes] = Counter()
        self._resumed = self._mended = False
        self.is_history = False
        """Whether the run's history is read from this file, and so is in it already."""

    def restore(self, saved: dict[str, Any] | None, cut_short: bool) -> None:
        self._resumed = True
        if self._file.restore(saved) and saved and (cut_short or "again" in saved):
            self._saved = {"again": 0} | saved
            lines = self._file.lines(saved["length"])
            self._past = Counter(islice(lines, self._saved["again"], None))

    def open(self, scope: Scope) -> None:
        self._scope = scope
        self._first_line = next(self._file.lines(), b"") if self._file.size else b""
        if self._file.size:
            self._file.keep_whole_lines()

    @property
    def has_rows(self) -> bool:
        return self._first_line.endswith(b"\n")

    def check_columns(self, names: Sequence[str]) -> None:
        line = self._first_line.decode("utf-8-sig", "replace")
        header = formats.csv_text([[name] for name in names])
        if self._format == "csv":
            theirs = next(csv.reader([line[: 1 << 16].rstrip("\r\n").replace("\r", " ")]), [])
            fits = theirs == next(csv.reader([header])) or header.startswith(line)
        else:
            ours = json.loads(json.dumps(dict.fromkeys(names)))  # as JSON spells the keys
            try:
                fits = list(json.loads(line)) == list(ours)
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
        if lines and in_history and self.has_rows and not self._resumed:
            self._resumed = True
            log.warning(
                "%s gets the history's rows, which it may have already: "
                "use checkpoint(), or put only_live() before write_rows",
                self._file.path,
            )
        self._mend()
        if self._saved:
            lines = b"".join(line for line in io.BytesIO(lines) if not self._is_there(line))
            if not self._past or (lines and not in_history):
                self.forget_past()
        self._file.write(lines)

    def save(self) -> dict[str, Any] | None:
        here = self._file.save()
        return self._saved if self._past else here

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
