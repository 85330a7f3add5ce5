"""The format of a file, and its content as UTF-8 text."""

import codecs
import io
import lzma
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from rxtrading.core.errors import InputError, ParameterError
from rxtrading.io.tables import input_file
from rxtrading.io.tables.archives import ZIP_MAGIC
from rxtrading.io.tables.input_file import DAMAGE_ERRORS, InputFile

BINARY_FORMATS = ("parquet", "zip")
"""The formats that are not text, even when decompressed. An Excel workbook is a zip archive."""

_FORMATS = {
    b"\x1f\x8b": "gzip",
    b"BZh": "bz2",
    b"\x28\xb5\x2f\xfd": "zstd",
    b"\x04\x22\x4d\x18": "lz4",
    b"\xfd7zX": "xz",
    ZIP_MAGIC: "zip",
    b"PAR1": "parquet",
}
_UNREADABLE = {
    (b"%PDF",): "a PDF document, not a table",
    (b"\x89PNG", b"\xff\xd8\xff", b"GIF8"): "a picture, not a table",
    (b"\xd0\xcf\x11\xe0",): "in an old Office format: save it as .xlsx or CSV",
    (b"7z\xbc\xaf",): "a 7-Zip archive: unpack it",
    (b"Rar!",): "a RAR archive: unpack it",
    (b"DBN\1", b"DBN\2", b"DBN\3"): (
        "in Databento's binary format: save it as CSV, with the to_csv method of their DBNStore"
    ),
}


def check_encoding(encoding: str | None) -> None:
    try:
        "".encode(encoding or "utf-8")
    except (LookupError, TypeError):
        raise ParameterError(
            f"unknown encoding {encoding!r}: use a name such as utf-16 or cp1252"
        ) from None


def format_of(file: InputFile) -> str:
    """Return `text`, the name of a compression or one of `BINARY_FORMATS`, by the file's head."""
    _check_readable(file.head, file.name)
    found = next((name for magic, name in _FORMATS.items() if file.head.startswith(magic)), "text")
    if file.follows and found != "text":
        raise InputError(f"{file.name} is not plain text, so it cannot be followed")
    return found


def decode(file: InputFile, encoding: str | None) -> Iterator[bytes]:
    """Yield a file's text in pieces of UTF-8, decompressed, with `\\n` for any line end.

    A quiet pipe gives empty pieces. Bytes that are not in the encoding become U+FFFD.
    """
    for _ in file.wait_for_head():
        yield b""
    found = format_of(file)
    decoder = codecs.getincrementaldecoder(encoding or "utf-8")(errors="replace")
    lines = io.IncrementalNewlineDecoder(decoder, translate=True)
    try:
        for piece in file.pieces() if found == "text" else _decompress(file, found):
            is_plain = encoding in (None, "latin-1") and piece.isascii() and b"\r" not in piece
            if is_plain and lines.getstate() == (b"", 0):  # decoding would only copy it twice
                yield piece
            else:
                yield lines.decode(piece).encode(errors="replace")
        yield lines.decode(b"", final=True).encode(errors="replace")
    except UnicodeError as error:
        raise InputError(f"{file.name} is not in {encoding}: {error}") from None


def _decompress(file: Any, codec: str) -> Iterator[bytes]:
    if codec in BINARY_FORMATS:
        what = "a zip archive: unpack it" if codec == "zip" else "a Parquet file, not text"
        raise InputError(f"{file.name} is {what}")
    try:
        with lzma.open(file) if codec == "xz" else pa.input_stream(file, codec) as stream:
            _check_readable(piece := stream.read(input_file.PIECE_BYTES), file.name)
            while piece:
                yield piece
                piece = stream.read(input_file.PIECE_BYTES)
    except DAMAGE_ERRORS as error:
        raise InputError(f"{file.name} is cut off or damaged: {error}") from None


def _check_readable(head: bytes, name: str) -> None:
    for magics, what in _UNREADABLE.items():
        if head.startswith(magics):
            raise InputError(f"{name} seems to be {what}")
