"""Output files, plain or gzip, that can be resumed exactly where a checkpoint left them."""

import io
import os
import stat
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from rxtrading.core.errors import OutputError, ParameterError, StateError
from rxtrading.core.streams.scope import Scope, log

_CHUNK = 1 << 20

_GZIP = 16 + zlib.MAX_WBITS
_LEVEL = 3  # twice as quick as zlib's default, for a tenth more bytes
_MEMBER_SIZE = 4 * _CHUNK


def check_not_an_input(output: str | os.PathLike[str] | None, inputs: Iterable[Any]) -> None:
    """Refuse to write over an input, under any name. `None` and `-` are the standard streams."""
    if (path := matching_input(output, inputs)) is not None:
        shown = "standard output" if output is None else output
        raise ParameterError(f"{shown} is also an input ({path}): write to another file")


def claim(path: Path, scope: Scope) -> None:
    """Refuse a second writer of one file in a run, since their rows would be mixed."""
    if _regular_file(path) or not os.path.exists(path):
        if (real := os.path.realpath(path)) in scope.outputs:
            raise ParameterError(f"{path} is written twice in this pipeline: name another file")
        scope.outputs.add(real)


def matching_input(output: str | os.PathLike[str] | None, inputs: Iterable[Any]) -> Any:
    """Return the input that is the same file as `output`, if there is one."""
    written = _regular_file(1 if output is None else output)
    same = (path for path in inputs if written == _regular_file(0 if str(path) == "-" else path))
    return next(same, None) if written else None


def _regular_file(path: Any) -> tuple[int, int] | None:
    """Return the device and inode of a regular file, and `None` for anything else."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None


@contextmanager
def as_output_error(path: str | os.PathLike[str]) -> Iterator[None]:
    """Turn an `OSError` in the block into an `OutputError` that names the file."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise OutputError(f"cannot write {path}: {error.strerror or error}") from error


class OutputFile:
    """A file that is truncated only at the first write, so that a refused run loses nothing."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        self.length = 0
        """The number of bytes to keep."""
        self.tail_in_doubt = False
        """Whether the user may have added the bytes after those. Old checkpoints cannot tell."""
        self.needs_line_end = False
        """Whether the last row that is kept has no line end."""
        self._checksum = 0
        self._trimmed = False

    @property
    def size(self) -> int:
        return self.path.stat().st_size if _regular_file(self.path) else 0

    def open(self) -> None:
        with as_output_error(self.path):
            self._file = self.path.open("ab", buffering=0)

    def close(self) -> None:
        self._file.close()

    def write(self, lines: bytes) -> None:
        self.trim()
        self._add(lines)

    def finish(self) -> None:
        """Write what must come after the last row."""

    def trim(self) -> None:
        """Truncate the file to `length`, once."""
        if not self._trimmed and self.size > self.length:
            with as_output_error(self.path):
                self._file.truncate(self.length)
        self._trimmed, self.tail_in_doubt = True, False

    def save(self) -> dict[str, Any] | None:
        """Sync the file and return where it ends. Return `None` for a pipe or a device."""
        if not _regular_file(self._file.fileno()):
            return None
        with as_output_error(self.path):
            os.fsync(self._file.fileno())
        return {
            "name": self.path.name,
            "length": self.length,
            "crc32": self._checksum,
            "ends_there": not self.tail_in_doubt,
        }

    def restore(self, saved: dict[str, Any] | None) -> bool:
        """Return whether this is the file that was saved, and if so, resume at its saved end."""
        if saved and self._checksum_of(saved["length"]) == saved["crc32"]:
            if saved["length"] or saved["name"] == self.path.name:
                self.length, self._checksum = saved["length"], saved["crc32"]
                self.tail_in_doubt = not saved["ends_there"] and self.size > self.length
                return True
        elif saved and saved["name"] == self.path.name:
            raise StateError(
                f"{self.path} is missing or has changed since the checkpoint, which wrote its "
                f"first {saved['length']:,} bytes: put it back, or name a new output file"
            )
        if saved and not self.size:
            log.warning("%s gets only new rows; earlier ones are in %s", self.path, saved["name"])
        return False

    def appended_to_error(self) -> StateError:
        return StateError(
            f"{self.size - self.length:,} bytes were added to {self.path} after the checkpoint's "
            "run had ended, and would be cut off: take them out, or name a new output file"
        )

    def keep_lines(self, cut_unfinished: bool) -> None:
        """Keep the existing lines. With `cut_unfinished`, drop a last one that has no end."""
        with as_output_error(self.path), self.path.open("rb") as file:
            file.seek(self.length)
            unfinished = b""
            while chunk := file.read(_CHUNK):
                whole, end, unfinished = (unfinished + chunk).rpartition(b"\n")
                self._count(whole + end)
        if unfinished and not cut_unfinished:
            self._count(unfinished)
            self.needs_line_end = True

    def lines(self, start: int = 0) -> Iterator[bytes]:
        """Yield the lines from the saved length `start` on. The last may be unfinished."""
        with as_output_error(self.path), self.path.open("rb") as file:
            file.seek(start)
            yield from file

    def _add(self, data: bytes) -> None:
        with as_output_error(self.path):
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
        with as_output_error(self.path), self.path.open("rb") as file:
            for at in range(0, length, _CHUNK):
                checksum = zlib.crc32(file.read(min(_CHUNK, length - at)), checksum)
        return checksum


class GzipFile(OutputFile):
    """A file of gzip members. It can be truncated between any two, and readers join them."""

    _compressor: Any = None
    _member_size = 0
    _rescued = b""

    def close(self) -> None:
        with suppress(OutputError):  # only a run that has failed leaves a member open
            self.end_member()
        super().close()

    def write(self, lines: bytes) -> None:
        self.trim()
        if lines:
            self._compressor = self._compressor or zlib.compressobj(_LEVEL, wbits=_GZIP)
            # Flushed, so that a kill loses no row that was passed on.
            self._add(self._compressor.compress(lines) + self._compressor.flush(zlib.Z_SYNC_FLUSH))
            self._member_size += len(lines)
        if self._member_size >= _MEMBER_SIZE:
            self.end_member()

    def finish(self) -> None:
        if not self.size:  # an empty file is no gzip file
            self._compressor = zlib.compressobj(wbits=_GZIP)
        self.end_member()

    def trim(self) -> None:
        super().trim()
        if rescued := self._rescued:
            self._rescued = b""
            self.write(rescued)
            self.end_member()

    def end_member(self) -> None:
        if compressor := self._compressor:
            self._compressor, self._member_size = None, 0
            self._add(compressor.flush())

    def save(self) -> dict[str, Any] | None:
        self.end_member()
        return super().save()

    def keep_lines(self, cut_unfinished: bool) -> None:
        """Keep every complete member. The whole lines of a last, broken one are written again."""
        member: list[bytes] = []
        text: list[bytes] = []
        for compressed, plain, is_last in self._pieces(self.length):
            member.append(compressed)
            text.append(plain)
            if is_last:
                self._count(b"".join(member))
                if last := b"".join(text)[-1:]:
                    self.needs_line_end = last != b"\n"
                member, text = [], []
        whole, end, _ = b"".join(text).rpartition(b"\n")
        self._rescued = whole + end
        self.needs_line_end = self.needs_line_end and not end

    def lines(self, start: int = 0) -> Iterator[bytes]:
        unfinished = b""
        for _, text, _ in self._pieces(start):
            whole, end, unfinished = (unfinished + text).rpartition(b"\n")
            yield from io.BytesIO(whole + end)
        if unfinished:
            yield unfinished

    def _pieces(self, start: int) -> Iterator[tuple[bytes, bytes, bool]]:
        """Yield chunks of the file, each with its text and whether it ends a member."""
        decompressor, rest = zlib.decompressobj(_GZIP), b""
        with as_output_error(self.path), self.path.open("rb") as file:
            file.seek(start)
            while compressed := rest or file.read(_CHUNK // 16):
                try:
                    text = decompressor.decompress(compressed)
                except zlib.error as error:
                    raise OutputError(f"cannot add to {self.path}, as gzip: {error}") from None
                rest = decompressor.unused_data
                yield compressed[: len(compressed) - len(rest)], text, decompressor.eof
                if decompressor.eof:
                    decompressor = zlib.decompressobj(_GZIP)
