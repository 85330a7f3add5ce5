"""An output file of gzip members. It can be cut between any two, and any reader joins them."""

import io
import zlib
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from rxtrading.core.errors import OutputError
from rxtrading.io.sinks.output_file import CHUNK, OutputFile, naming_errors

_GZIP = 16 + zlib.MAX_WBITS
_LEVEL = 3  # twice as quick as zlib's default, for a tenth more bytes
_MEMBER_TEXT = 4 * CHUNK


class GzipFile(OutputFile):
    _packer: Any = None
    _packed = 0
    _rescued = b""

    def close(self) -> None:
        with suppress(OutputError):  # the run has failed already, or it would have ended the member
            self.end_member()
        super().close()

    def write(self, lines: bytes) -> None:
        self.trim()
        if lines:
            self._packer = self._packer or zlib.compressobj(_LEVEL, wbits=_GZIP)
            # Flushed, so that a kill loses no row that was passed on.
            self._add(self._packer.compress(lines) + self._packer.flush(zlib.Z_SYNC_FLUSH))
            self._packed += len(lines)
        if self._packed >= _MEMBER_TEXT:
            self.end_member()

    def finish(self) -> None:
        if not self.size:  # an empty file is no gzip file
            self._packer = zlib.compressobj(wbits=_GZIP)
        self.end_member()

    def trim(self) -> None:
        super().trim()
        if rescued := self._rescued:
            self._rescued = b""
            self.write(rescued)
            self.end_member()

    def end_member(self) -> None:
        if packer := self._packer:
            self._packer, self._packed = None, 0
            self._add(packer.flush())

    def save(self) -> dict[str, Any] | None:
        self.end_member()
        return super().save()

    def keep_lines(self, cut_unfinished: bool) -> None:
        """Only an unfinished member was cut short. Its whole lines are packed anew."""
        member: list[bytes] = []
        text: list[bytes] = []
        for packed, unpacked, is_last in self._pieces(self.length):
            member.append(packed)
            text.append(unpacked)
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
        """Stretches of the file, each with its text and whether it ends a member."""
        unpacker, rest = zlib.decompressobj(_GZIP), b""
        with naming_errors(self.path), self.path.open("rb") as file:
            file.seek(start)
            while packed := rest or file.read(CHUNK // 16):
                try:
                    text = unpacker.decompress(packed)
                except zlib.error as error:
                    raise OutputError(f"cannot add to {self.path}, as gzip: {error}") from None
                rest = unpacker.unused_data
                yield packed[: len(packed) - len(rest)], text, unpacker.eof
                if unpacker.eof:
                    unpacker = zlib.decompressobj(_GZIP)
