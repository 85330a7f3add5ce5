"""Orders from FIX logs: files, compressed files and standard input."""

import os
from collections.abc import Generator, Iterable, Sequence
from typing import Any

import reactivex
from reactivex import Observable, operators

from rxtrading.apps.sectors.fix.decoder import FixDecoder
from rxtrading.apps.sectors.records import ORDERS, Order
from rxtrading.core.columns import Burst
from rxtrading.core.errors import StateError
from rxtrading.core.streams.described import described
from rxtrading.core.streams.scope import Stopped, log
from rxtrading.core.streams.source import Reader, source
from rxtrading.core.streams.stream import Stream, bursts_of
from rxtrading.core.text import describe_call
from rxtrading.io.tables.decoding import decode
from rxtrading.io.tables.input_file import FileFingerprint, InputFile
from rxtrading.io.tables.paths import Path, list_paths, name_of, size_of

_BURST_BYTES = 1 << 18


@described
def read_orders(*paths: Path | Iterable[Path], check: bool = False) -> Observable[Order]:
    """Read the NewOrderSingle messages of FIX logs, in the order given. `-` is standard input.

    `check` leaves out messages whose length or checksum is wrong.

    A message runs from `8=FIX` to its checksum field, and its separator is whatever follows the
    first field, up to 8 bytes. Logs may be compressed, and a checkpoint resumes them. Left out and
    counted are lines that are `not FIX`, messages that are `incomplete`, and a `bad order`, whose
    symbol, quantity or time is missing, unreadable or given twice.

    An order is `not shares` unless its SecurityType (167) is CS, PS, DR, ETF, MF, NONE, ?, ADR, EQ,
    EQUITY or STK. With no 167, a CFICode (461) must start with E, C or X. SymbolSfx (65),
    CashOrderQty (152) and PossResend (97) are not read, so `55=BRK` with `65=B` is `BRK`. Lengths
    and checksums are computed with SOH as the separator.

    >>> from rxtrading import to_frame
    >>> list(to_frame(read_orders("examples/data/orders-today.log")))
    ['symbol', 'time', 'shares', 'sender', 'id', 'possible_duplicate']
    """
    files = list_paths(paths)
    places = [os.path.realpath(path) for path in files]
    if len(set(places)) < len(places):
        log.warning("a log that is named twice is read once")
        files = [files[places.index(place)] for place in dict.fromkeys(places)]
    orders = source(lambda: _LogReader(files, check), ORDERS)
    return ended_by_stop(orders) if "-" in files else orders


def ended_by_stop(orders: Observable[Order]) -> Observable[Order]:
    """Make a stop complete input that cannot be read again, so that the last slice closes."""

    def on_error(error: Exception, _: Observable[Burst]) -> Observable[Burst]:
        return reactivex.empty() if isinstance(error, Stopped) else reactivex.throw(error)

    return Stream(bursts_of(orders).pipe(operators.catch(on_error)), ORDERS)


class _LogReader(Reader):
    def __init__(self, paths: Sequence[Path], check: bool) -> None:
        self.signature = describe_call("read_orders", check=check)
        self.paths, self._check = paths, check
        self._sizes = [size_of(path) for path in paths]
        if None in self._sizes:
            self.unsavable = "a pipe cannot be read again from an earlier point"
        self._finished: list[FileFingerprint] = []
        # In the next file: its fingerprint, the bytes decoded, and the decoder's line and text.
        self._position: tuple[FileFingerprint, int, int, str] | None = None

    def read(self) -> Generator[Burst, None, None]:
        for path in self.paths[len(self._finished) :]:
            with InputFile(path) as file:
                yield from self._read_file(file)

    def save(self) -> Any:
        position = self._position and [list(self._position[0]), *self._position[1:]]
        return [list(map(list, self._finished)), position]

    def restore(self, state: Any) -> None:
        finished, position = state
        self._finished = [FileFingerprint(*each) for each in finished]
        self._position = position and (FileFingerprint(*position[0]), *position[1:])
        begun = self._finished + ([self._position[0]] if self._position else [])
        if len(begun) > len(self.paths):
            raise StateError(f"the saved state is from a run over {len(begun)} logs or more")
        for fingerprint, path in zip(begun, self.paths, strict=False):
            if not fingerprint.matches(path):
                raise StateError(f"{name_of(path)} is not the log that the saved run had read")

    def _read_file(self, file: InputFile) -> Generator[Burst, None, None]:
        decoder, offset, done = FixDecoder(self.scope, file.name, self._check), 0, 0
        if self._position:
            _, done, decoder.line, decoder.pending = self._position
        for piece in decode(file, "latin-1"):
            data = piece.decode().encode("latin-1")  # the bytes as they are in the log
            start, offset, fingerprint = offset, offset + len(data), file.fingerprint()
            self._note_progress(fingerprint.length)
            if not data:
                yield ()  # a pipe is quiet
            for at in range(max(done, start), offset, _BURST_BYTES):
                end = min(at + _BURST_BYTES, offset)
                orders = decoder.feed(data[at - start : end - start])
                self._position = fingerprint, end, decoder.line, decoder.pending
                yield orders
        orders = decoder.finish()
        if not decoder.messages and not done:
            log.warning("found no FIX message in %s", file.name)
        self._finished.append(file.fingerprint())
        self._position = None
        yield orders

    def _note_progress(self, in_this_file: int) -> None:
        if not self.unsavable and (total := sum(size or 0 for size in self._sizes)):
            read = sum(each.size for each in self._finished) + in_this_file
            self.scope.health.progress = min(read / total, 1.0)
