"""A file or pipe as pieces of UTF-8 text, with a fingerprint of what has been read."""

import codecs
import io
import lzma
import os
import select
import sys
import time
import zipfile
import zlib
from collections.abc import Iterator
from typing import IO, Any, NamedTuple

import pyarrow as pa

from rxtrading.core.errors import InputError
from rxtrading.io.tables.archives import ZIP_MAGIC, member_at
from rxtrading.io.tables.paths import Path, name_of, size_of

PIECE_BYTES = 1 << 20
_QUIET_SECONDS = 0.1
_ONLY_SOCKETS_WAIT = os.name == "nt"
_MAGIC = {
    b"\x1f\x8b": "gzip",
    b"BZh": "bz2",
    b"\x28\xb5\x2f\xfd": "zstd",
    b"\x04\x22\x4d\x18": "lz4",
    b"\xfd7zX": "xz",
    ZIP_MAGIC: "zip",
    b"PAR1": "parquet",
}
_NO_TABLE = {
    b"%PDF": "a PDF document, not a table",
    b"\x89PNG": "a picture, not a table",
    b"\xff\xd8\xff": "a picture, not a table",
    b"GIF8": "a picture, not a table",
    b"\xd0\xcf\x11\xe0": "in an old Office format: save it as .xlsx or CSV",
    b"7z\xbc\xaf": "a 7-Zip archive: unpack it",
    b"Rar!": "a RAR archive: unpack it",
}
_NO_TABLE |= dict.fromkeys(
    (b"DBN\1", b"DBN\2", b"DBN\3"),
    "in Databento's binary format: save it as CSV, with the to_csv method of their DBNStore",
)
_DAMAGED = (OSError, EOFError, lzma.LZMAError, zipfile.BadZipFile, zlib.error)


class Fingerprint(NamedTuple):
    """A file's size, and the CRC-32 of its first `length` bytes."""

    size: int
    length: int
    crc: int

    def matches(self, path: Path, *, grown: bool = False) -> bool:
        """Whether `path` is this file or, if `grown`, this file with more at its end."""
        size = size_of(path) or 0
        if size <= self.size if grown else size != self.size:
            return False
        with InputFile(path) as file:
            return file.scan(self.length)[1:] == self[1:]


class Pipe(str):
    """The path of a pipe. What is read of it while `looking` is there again for the next reader."""

    looking = False
    seen = b""
    file: IO[bytes] | None = None


class InputFile(io.RawIOBase):
    """The bytes of a file, or of standard input for `-`. `kind` is known once some have come.

    With `follow`, a file never ends, and is quiet until it grows. With `limit`, it ends there.
    """

    def __init__(self, path: Path, *, follow: bool = False, limit: int = sys.maxsize) -> None:
        self.name = name_of(path)
        self.size = size_of(path)
        self.kind: str | None = None
        self._head = b""
        self._length = self._crc = 0
        self._path, self._limit = path, limit
        self._follows = follow and self.size is not None
        self.is_live = follow or self.size is None
        """Whether more may be long in coming, so that what has come must not wait for it."""
        self._pipe = path if isinstance(path, Pipe) else Pipe()
        self._again = self._pipe.seen
        self._file = self._pipe.file = self._pipe.file or self.reopened()
        if self._follows and not isinstance(self._file, io.FileIO):
            raise InputError(f"{self.name} is in an archive, so it cannot be followed")

    def reopened(self) -> IO[bytes]:
        """The bytes from their start, for a library that reads a file in its own order."""
        path = self._path
        try:
            if path == "-":
                return io.FileIO(sys.stdin.fileno(), closefd=False)
            member = member_at(os.fspath(path))
            return member.open() if member else io.FileIO(path)
        except (OSError, AttributeError, RuntimeError, zipfile.BadZipFile) as error:
            raise InputError(f"cannot read {self.name}: {error}") from None

    def close(self) -> None:
        if hasattr(self, "_file") and not self._pipe.looking:
            self._file.close()
            self._pipe.file, self._pipe.seen = None, b""
        super().close()

    def fingerprint(self) -> Fingerprint:
        return Fingerprint(max(self.size or 0, self._length), self._length, self._crc)

    def scan(self, length: int) -> Fingerprint:
        """Read on to byte `length`, for the fingerprint alone."""
        while self._length < length and self._take(min(PIECE_BYTES, length - self._length)):
            pass
        return self.fingerprint()

    def identify(self) -> Iterator[None]:
        """Find `kind` from the first bytes. Yields while a pipe is quiet."""
        while len(self._head) < 4:
            while not self._ready(_QUIET_SECONDS):
                yield
            if not (more := self._take(4 - len(self._head))):
                break
            self._head += more
        kinds = (kind for magic, kind in _MAGIC.items() if self._head.startswith(magic))
        self.kind = next(kinds, "text")
        self._check_format(self._head)
        if self._follows and self.kind != "text":
            raise InputError(f"{self.name} is not plain text, so it cannot be followed")

    def _check_format(self, head: bytes) -> None:
        for magic, what in _NO_TABLE.items():
            if head.startswith(magic):
                raise InputError(f"{self.name} seems to be {what}")

    def read(self, size: int = -1, /) -> bytes:
        head, self._head = self._head[:size], self._head[size:]
        return head or self._take(size)

    def readable(self) -> bool:
        return True

    def text(self, encoding: str | None) -> Iterator[bytes]:
        """The text in pieces, with `\\n` for any line end. A quiet pipe gives empty pieces.

        Bytes that are not in the encoding become U+FFFD.
        """
        decoder = codecs.getincrementaldecoder(encoding or "utf-8")(errors="replace")
        lines = io.IncrementalNewlineDecoder(decoder, translate=True)
        try:
            for piece in self._available() if self.kind == "text" else self._unpacked():
                as_wanted = encoding is None and piece.isascii() and b"\r" not in piece
                if as_wanted and lines.getstate() == (b"", 0):
                    yield piece
                else:
                    yield lines.decode(piece).encode(errors="replace")
            yield lines.decode(b"", final=True).encode(errors="replace")
        except UnicodeError as error:
            raise InputError(f"{self.name} is not in {encoding}: {error}") from None

    def _available(self) -> Iterator[bytes]:
        """What has arrived, with no wait for more, so that a live pipe's rows are prompt."""
        yield self.read(4)
        if not self.is_live:
            yield from iter(lambda: self._take(PIECE_BYTES), b"")
            return
        while True:
            piece, ended = bytearray(), False
            while len(piece) < PIECE_BYTES and self._ready(0 if piece else _QUIET_SECONDS):
                if ended := not (more := self._take(PIECE_BYTES - len(piece))):
                    break
                piece += more
            yield bytes(piece)
            if ended:
                return

    def _unpacked(self) -> Iterator[bytes]:
        if self.kind == "zip":
            raise InputError(f"{self.name} is a zip archive: unpack it")
        try:
            stream: Any = self
            with (
                lzma.open(stream) if self.kind == "xz" else pa.input_stream(stream, self.kind)
            ) as unpacked:
                self._check_format(piece := unpacked.read(PIECE_BYTES))
                while piece:
                    yield piece
                    piece = unpacked.read(PIECE_BYTES)
        except _DAMAGED as error:
            raise InputError(f"{self.name} is cut off or damaged: {error}") from None

    def _ready(self, seconds: float) -> bool:
        """Whether to read now, or else after a wait of `seconds` in which nothing came."""
        if self._again or not self.is_live:
            return True
        if self._follows:
            return self._has_grown(seconds)
        if _ONLY_SOCKETS_WAIT:  # a read may block, so none is made while a piece is held
            return seconds > 0
        return bool(select.select([self._file], [], [], seconds)[0])

    def _has_grown(self, seconds: float) -> bool:
        status = os.fstat(self._file.fileno())
        if status.st_size > self._length:
            return True
        is_there = os.path.exists(self._path) and os.path.samestat(os.stat(self._path), status)
        if status.st_size < self._length or not is_there:
            raise InputError(f"{self.name} was cut short, moved or replaced while it was followed")
        time.sleep(seconds)
        return False

    def _take(self, size: int) -> bytes:
        data, self._again = self._again[:size], self._again[size:]
        try:
            if not data:
                data = self._file.read(min(size, self._limit - self._length))
                self._pipe.seen += data if self._pipe.looking else b""
        except OSError as error:
            raise InputError(f"cannot read {self.name}: {error.strerror or error}") from None
        except _DAMAGED as error:
            raise InputError(f"{self.name} is cut off or damaged: {error}") from None
        self._length += len(data)
        self._crc = zlib.crc32(data, self._crc)
        return data
