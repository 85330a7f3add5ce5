"""An output file that can be taken up again exactly where a checkpoint left it."""

import os
import stat
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rxtrading.core.errors import OutputError, ParameterError, StateError
from rxtrading.core.streams.scope import Scope, log

CHUNK = 1 << 20


def check_not_an_input(output: str | os.PathLike[str] | None, inputs: Iterable[Any]) -> None:
    """Refuse to write over an input, under any name. `None` and `-` are the standard streams."""
    if (path := input_that_is(output, inputs)) is not None:
        shown = "standard output" if output is None else output
        raise ParameterError(f"{shown} is also an input ({path}): write to another file")


def claim(path: Path, scope: Scope) -> None:
    """Refuse a second writer of one file in a run, since their rows would be mixed."""
    if _regular_file(path) or not os.path.exists(path):
        if (real := os.path.realpath(path)) in scope.outputs:
            raise ParameterError(f"{path} is written twice in this pipeline: name another file")
        scope.outputs.add(real)


def input_that_is(output: str | os.PathLike[str] | None, inputs: Iterable[Any]) -> Any:
    written = _regular_file(1 if output is None else output)
    same = (path for path in inputs if written == _regular_file(0 if str(path) == "-" else path))
    return next(same, None) if written else None


def _regular_file(path: Any) -> tuple[int, int] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None


@contextmanager
def naming_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise OutputError(f"cannot write {path}: {error.strerror or error}") from error


class OutputFile:
    """What the file held stays until there is something to write: a refused run loses nothing."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        self.length = 0
        """Of the part that is to stay."""
        self.in_doubt = False
        """Whether what follows that part may be a user's: release 0.1 kept no note of a crash."""
        self.needs_line_end = False
        """Whether the part that was kept ends in a row with no line end."""
        self._checksum = 0
        self._trimmed = False

    @property
    def size(self) -> int:
        return self.path.stat().st_size if _regular_file(self.path) else 0

    def open(self) -> None:
        with naming_errors(self.path):
            self._file = self.path.open("ab", buffering=0)

    def close(self) -> None:
        self._file.close()

    def write(self, lines: bytes) -> None:
        self.trim()
        self._add(lines)

    def finish(self) -> None:
        """Write what must come after the last row."""

    def trim(self) -> None:
        if not self._trimmed and self.size > self.length:
            with naming_errors(self.path):
                self._file.truncate(self.length)
        self._trimmed, self.in_doubt = True, False

    def save(self) -> dict[str, Any] | None:
        """Where the file ends, once that much is on disk. `None` for a pipe or device."""
        if not _regular_file(self._file.fileno()):
            return None
        with naming_errors(self.path):
            os.fsync(self._file.fileno())
        return {
            "name": self.path.name,
            "length": self.length,
            "crc32": self._checksum,
            "ends_there": not self.in_doubt,
        }

    def restore(self, saved: dict[str, Any] | None) -> bool:
        """Whether this is the saved file, to be continued."""
        if saved and self._checksum_of(saved["length"]) == saved["crc32"]:
            if saved["length"] or saved["name"] == self.path.name:
                self.length, self._checksum = saved["length"], saved["crc32"]
                self.in_doubt = not saved.get("ends_there") and self.size > self.length
                return True
        elif saved and saved["name"] == self.path.name:
            raise StateError(
                f"{self.path} is missing or has changed since the checkpoint, which wrote its "
                f"first {saved['length']:,} bytes: put it back, or name a new output file"
            )
        if saved and not self.size:
            log.warning("%s gets only new rows; earlier ones are in %s", self.path, saved["name"])
        return False

    def added_to(self) -> StateError:
        return StateError(
            f"{self.size - self.length:,} bytes were added to {self.path} after the checkpoint's "
            "run had ended, and would be cut off: take them out, or name a new output file"
        )

    def keep_lines(self, cut_unfinished: bool) -> None:
        """Have `trim` cut off nothing, or only a last line that has no end."""
        with naming_errors(self.path), self.path.open("rb") as file:
            file.seek(self.length)
            unfinished = b""
            while chunk := file.read(CHUNK):
                whole, end, unfinished = (unfinished + chunk).rpartition(b"\n")
                self._count(whole + end)
        if unfinished and not cut_unfinished:
            self._count(unfinished)
            self.needs_line_end = True

    def lines(self, start: int = 0) -> Iterator[bytes]:
        """The lines from `start`, a length that was saved. The last may be unfinished."""
        with naming_errors(self.path), self.path.open("rb") as file:
            file.seek(start)
            yield from file

    def _add(self, data: bytes) -> None:
        with naming_errors(self.path):
            rest = memoryview(data)
            while rest:
                rest = rest[self._file.write(rest) :]
        self._count(data)

    def _count(self, data: bytes) -> None:
        self.length += len(data)
        self._checksum = zlib.crc32(data, self._checksum)

    def _checksum_of(self, length: int) -> int | None:
        if not _regular_file(self.path) or self.size < length:
            return None
        checksum = 0
        with naming_errors(self.path), self.path.open("rb") as file:
            for at in range(0, length, CHUNK):
                checksum = zlib.crc32(file.read(min(CHUNK, length - at)), checksum)
        return checksum
