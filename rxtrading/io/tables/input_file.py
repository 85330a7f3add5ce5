"""The bytes of a file or pipe as they arrive, with a fingerprint of what has been read."""

import io
import lzma
import os
import select
import sys
import time
import zipfile
import zlib
from collections.abc import Iterator
from typing import IO, NamedTuple

from rxtrading.core.errors import InputError
from rxtrading.io.tables.archives import member_at
from rxtrading.io.tables.paths import Path, name_of, size_of

PIECE_BYTES = 1 << 20
_QUIET_SECONDS = 0.1
_ONLY_SOCKETS_WAIT = os.name == "nt"  # Windows cannot `select` on a pipe
_HEAD_BYTES = 4
DAMAGE_ERRORS = (OSError, EOFError, lzma.LZMAError, zipfile.BadZipFile, zlib.error)
"""What the libraries raise for compressed data that is cut off or damaged."""


class FileFingerprint(NamedTuple):
    """A file's size, and the CRC-32 of its first `length` bytes."""

    size: int
    length: int
    crc: int

    def matches(self, path: Path, *, grown: bool = False) -> bool:
        """Return whether `path` is this file or, if `grown`, this file with more at its end."""
        size = size_of(path) or 0
        if size <= self.size if grown else size != self.size:
            return False
        with InputFile(path) as file:
            return file.scan(self.length)[1:] == self[1:]


class Pipe(str):
    """The path of a pipe. Bytes read while `is_recording` are replayed to the next reader."""

    is_recording = False
    recorded = b""
    file: IO[bytes] | None = None


class InputFile(io.RawIOBase):
    """The bytes of a file, of a zip archive's member, or of standard input for `-`.

    Args:
        follow: Never end, but wait for the file to grow.
        limit: End after this many bytes.
    """

    def __init__(self, path: Path, *, follow: bool = False, limit: int = sys.maxsize) -> None:
        self.name = name_of(path)
        self.size = size_of(path)
        self.head = b""
        """The first four bytes, once `wait_for_head` has finished."""
        self.follows = follow and self.size is not None
        self.is_live = follow or self.size is None
        """Whether more bytes may be slow to come, so that a reader must not wait for them."""
        self._path, self._limit = path, limit
        self._length = self._crc = 0
        self._pipe = path if isinstance(path, Pipe) else Pipe()
        self._unread = self._pipe.recorded
        self._file = self._pipe.file = self._pipe.file or self.reopen()
        if self.follows and not isinstance(self._file, io.FileIO):
            raise InputError(f"{self.name} is in an archive, so it cannot be followed")

    def reopen(self) -> IO[bytes]:
        """Open the file again from its start, for a library that needs to seek in it."""
        try:
            if self._path == "-":
                return io.FileIO(sys.stdin.fileno(), closefd=False)
            member = member_at(os.fspath(self._path))
            return member.open() if member else io.FileIO(self._path)
        except (OSError, AttributeError, RuntimeError, zipfile.BadZipFile) as error:
            raise InputError(f"cannot read {self.name}: {error}") from None

    def close(self) -> None:
        if hasattr(self, "_file") and not self._pipe.is_recording:
            self._file.close()
            self._pipe.file, self._pipe.recorded = None, b""
        super().close()

    def readable(self) -> bool:
        return True

    def read(self, size: int = PIECE_BYTES, /) -> bytes:
        data, self._unread = self._unread[:size], self._unread[size:]
        data = data or self._fetch(size)
        self._length += len(data)
        self._crc = zlib.crc32(data, self._crc)
        return data

    def fingerprint(self) -> FileFingerprint:
        """Return the fingerprint of the bytes that have been read."""
        return FileFingerprint(max(self.size or 0, self._length), self._length, self._crc)

    def scan(self, length: int) -> FileFingerprint:
        """Skip to byte `length`, and return the fingerprint up to there."""
        while self._length < length and self.read(min(PIECE_BYTES, length - self._length)):
            pass
        return self.fingerprint()

    def wait_for_head(self) -> Iterator[None]:
        """Fill in `head` without consuming it. Yield whenever a pipe is quiet."""
        while len(self._unread) < _HEAD_BYTES:
            while not self._wait(_QUIET_SECONDS):
                yield
            if not (more := self._fetch(_HEAD_BYTES - len(self._unread))):
                break
            self._unread += more
        self.head = self._unread[:_HEAD_BYTES]

    def pieces(self) -> Iterator[bytes]:
        """Yield the bytes as soon as they arrive. A quiet pipe gives empty pieces."""
        if not self.is_live:
            yield from iter(lambda: self.read(PIECE_BYTES), b"")
            return
        has_ended = False
        while not has_ended:
            piece = bytearray()
            while not has_ended and len(piece) < PIECE_BYTES:
                if not (self._unread or self._wait(0 if piece else _QUIET_SECONDS)):
                    break
                more = self.read(PIECE_BYTES - len(piece))
                piece += more
                has_ended = not more
            yield bytes(piece)

    def _wait(self, seconds: float) -> bool:
        """Wait up to `seconds` for more bytes, and return whether to read now."""
        if not self.is_live:
            return True
        if self.follows:
            return self._wait_for_growth(seconds)
        if _ONLY_SOCKETS_WAIT:  # a read may block, so none is made while a piece is held
            return seconds > 0
        return bool(select.select([self._file], [], [], seconds)[0])

    def _wait_for_growth(self, seconds: float) -> bool:
        status, fetched = os.fstat(self._file.fileno()), self._length + len(self._unread)
        if status.st_size > fetched:
            return True
        is_there = os.path.exists(self._path) and os.path.samestat(os.stat(self._path), status)
        if status.st_size < fetched or not is_there:
            raise InputError(f"{self.name} was cut short, moved or replaced while it was followed")
        time.sleep(seconds)
        return False

    def _fetch(self, size: int) -> bytes:
        try:
            data = self._file.read(min(size, self._limit - self._length - len(self._unread)))
        except OSError as error:
            raise InputError(f"cannot read {self.name}: {error.strerror or error}") from None
        except DAMAGE_ERRORS as error:
            raise InputError(f"{self.name} is cut off or damaged: {error}") from None
        if self._pipe.is_recording:
            self._pipe.recorded += data
        return data
