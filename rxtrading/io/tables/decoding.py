"""The format of a file, and its bytes as UTF-8 text."""

from collections.abc import Iterator

from rxtrading.core.errors import ParameterError
from rxtrading.io.tables.input_file import InputFile


def check_encoding(encoding: str | None) -> None:
    try:
        "".encode(encoding or "utf-8")
    except (LookupError, TypeError):
        raise ParameterError(
            f"unknown encoding {encoding!r}: use a name such as utf-16 or cp1252"
        ) from None


def decode(file: InputFile, encoding: str | None) -> Iterator[bytes]:
    if file.kind is None:
        for _ in file.identify():
            yield b""
    yield from file.text(encoding)
