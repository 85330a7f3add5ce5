"""Text cut into blocks of whole rows, which can be parsed on several threads."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rxtrading.core.errors import InputError
from rxtrading.core.limits import MAX_LINE_BYTES
from rxtrading.io.tables.rows import Rows

OPEN_QUOTE = "a quote is opened and never closed"
_THREADS = 2
_BLOCKS_AT_ONCE = 4  # each call into Arrow has a fixed cost, and a wait for the GIL


class TextBlock(NamedTuple):
    """The text of some whole rows, and the numbers of its first and last line."""

    text: bytes
    first: int
    last: int

    @property
    def line_count(self) -> int:
        return self.last + 1 - self.first

    def line_numbers(self) -> NDArray[np.int64]:
        return np.arange(self.first, self.last + 1)


def split_blocks(
    pieces: Iterable[bytes], end_of_rows: Callable[[bytes], int], name: str, line: int
) -> Iterator[TextBlock]:
    """Yield a block for each piece of the text below line `line`. A block may be empty.

    `end_of_rows` finds where the last whole row of a text ends. Errors call the file `name`.
    """
    rest = b""
    for piece in pieces:
        text = rest + piece
        cut = end_of_rows(text) if piece else 0
        if (text.find(b"\n") if cut else len(text)) > MAX_LINE_BYTES:
            raise _unfinished_row(text, name, line + 1)
        block, rest = text[:cut], text[cut:]
        count = int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")))
        yield TextBlock(block, line + 1, line + count)
        line += count
    if rest:
        if end_of_rows(rest + b"\n") <= len(rest):
            raise _unfinished_row(rest, name, line + 1)
        yield TextBlock(rest + b"\n", line + 1, line + 1 + rest.count(b"\n"))


def parse_in_parallel(
    parse: Callable[[TextBlock], Rows], blocks: Iterable[TextBlock]
) -> Iterator[Rows]:
    """Parse blocks a few ahead, and yield them in order. An error comes after the rows above it."""
    pending: deque[Future[Rows]] = deque()
    with ThreadPoolExecutor(_THREADS, "rxtrading-parse") as threads:
        try:
            for block in _enlarge(block for block in blocks if block.text):
                pending.append(threads.submit(parse, block))
                if len(pending) > _THREADS:
                    yield pending.popleft().result()
        except InputError:
            yield from map(Future.result, pending)
            raise
        yield from map(Future.result, pending)


def line_too_long(name: str, line: int) -> InputError:
    return InputError(
        f"{name}, line {line}: the line is longer than {MAX_LINE_BYTES:,} bytes, which is the limit"
    )


def _unfinished_row(text: bytes, name: str, line: int) -> InputError:
    if len(text.partition(b"\n")[0]) > MAX_LINE_BYTES:
        return line_too_long(name, line)
    return InputError(f"{name}, line {line}: {OPEN_QUOTE}")


def _enlarge(blocks: Iterator[TextBlock]) -> Iterator[TextBlock]:
    """Join blocks into larger ones. An error comes after the lines above it."""
    for first in blocks:
        some = [first]
        try:
            some += islice(blocks, _BLOCKS_AT_ONCE - 1)  # this keeps what came before an error
        except InputError:
            yield _join(some)
            raise
        yield _join(some)


def _join(blocks: list[TextBlock]) -> TextBlock:
    return TextBlock(b"".join(block.text for block in blocks), blocks[0].first, blocks[-1].last)
