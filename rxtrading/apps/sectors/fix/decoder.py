"""The decoder of new orders in FIX text, which may come in any pieces and among other text."""

from typing import Any, NamedTuple

import numpy as np

from rxtrading.apps.sectors.fix import _decode_kernel as kernel
from rxtrading.apps.sectors.fix.values import BadMessage, orders_of
from rxtrading.core.columns import Burst
from rxtrading.core.limits import MAX_LINE_BYTES
from rxtrading.core.streams.scope import Scope, log
from rxtrading.core.symbols import Symbols
from rxtrading.core.system.short_runs import TieredKernel, with_room

_MAX_WARNINGS = 3
_MANY_SYMBOLS = 100_000  # past which it begins a new table, so that no log can fill one
_SHORTEST_MESSAGE = len("8=FIX.4.2|9=")
_BYTES_A_UNIT_OF_WORK = 8

_FAULTS = {
    kernel.INCOMPLETE: ("incomplete", "a message ends without a checksum (10)"),
    kernel.WRONG_LENGTH: ("wrong length", "a message's BodyLength (9) is wrong"),
    kernel.FIELD_TWICE: ("bad order", "an order has a field twice"),
}


class FixDecoder:
    """The decoder of one file or connection. It counts what it drops in the run's health."""

    def __init__(self, scope: Scope, origin: str, check: bool = False) -> None:
        self.messages = 0
        self.line = 0
        self.pending = "\n"
        """The bytes that are not decoded yet, as Latin-1. The initial line break starts line 1."""
        self._health, self._origin = scope.health, origin
        self._scanner, self._symbols = _Scanner(bool(check)), Symbols()

    def feed(self, data: bytes) -> Burst:
        """Return the orders that `data` completes."""
        return self._decode(data, is_final=False)

    def finish(self) -> Burst:
        """Return the orders that the end of the input completes."""
        return self._decode(b"\n", is_final=True)

    def _decode(self, more: bytes, *, is_final: bool) -> Burst:
        data = self.pending.encode("latin-1") + more
        scan = self._scanner.scan(data, is_final=is_final)
        self.messages += len(scan.messages)
        if scan.other_lines:
            self._health.drops["not FIX"] += scan.other_lines
        orders = self._orders(scan, data) if len(scan.messages) else ()
        # Keep enough of the last line to count it, and to find a message that begins in it.
        _, newline, line = data[scan.gap : scan.unfinished].rpartition(b"\n")
        pending = newline + line[-kernel.LONGEST_BEGIN :] + data[scan.unfinished :]
        self.pending = pending.decode("latin-1")
        line_ends = np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n"))
        self.line += int(line_ends) - pending.count(b"\n")
        return orders

    def _orders(self, scan: "_ScanResult", data: bytes) -> Burst:
        messages, faults = scan.messages, list[BadMessage]()
        if (verdicts := messages["verdict"]).any():
            if others := int(np.count_nonzero(verdicts == kernel.OTHER)):
                self._health.counts["other messages"] += others
            for start, verdict, *_ in messages[verdicts > kernel.OTHER].tolist():
                checksum = (
                    f"a message's CheckSum (10) should be {verdict - kernel.WRONG_CHECKSUM:03}"
                )
                faults.append(
                    BadMessage(start, *_FAULTS.get(verdict, ("wrong checksum", checksum)))
                )
            messages = messages[verdicts == kernel.ORDER]
        if len(self._symbols) > _MANY_SYMBOLS:
            self._symbols = Symbols()
        orders = (
            orders_of(messages, scan.names, scan.terms, data, self._symbols, faults)
            if len(messages)
            else ()
        )
        for start, reason, what in sorted(faults):
            self._health.drops[reason] += 1
            if self._health.drops[reason] <= _MAX_WARNINGS:
                line = self.line + data.count(b"\n", 0, start)
                log.warning("%s, line %d: %s; it is left out", self._origin, line, what)
        return orders


class _ScanResult(NamedTuple):
    """What the kernel has found."""

    messages: Any
    names: bytes
    terms: bytes
    other_lines: int
    gap: int
    unfinished: int


class _Scanner:
    """The caller of the kernel, with the arrays that it fills."""

    def __init__(self, check: bool) -> None:
        self._kernel, self._check = TieredKernel(kernel.decode), check
        self._arrays = np.zeros(0, kernel.MESSAGE), np.zeros(0, np.uint8), np.zeros(0, np.uint8)
        self._spans = np.zeros(kernel.SPANS, np.int64)

    def scan(self, data: bytes, *, is_final: bool) -> _ScanResult:
        size, padded = len(data), np.frombuffer(data + bytes(kernel.PADDING), np.uint8)
        rooms = size // _SHORTEST_MESSAGE + 1, size, size
        messages, names, terms = map(with_room, self._arrays, rooms)
        self._arrays = messages, names, terms
        self._kernel.expect(size // _BYTES_A_UNIT_OF_WORK)
        count, named, termed, *places = self._kernel(
            padded, size, is_final, self._check, MAX_LINE_BYTES, *self._arrays, self._spans
        )
        return _ScanResult(
            messages[:count], names[:named].tobytes(), terms[:termed].tobytes(), *places
        )


def has_message(data: bytes) -> bool:
    """Return whether a FIX message begins anywhere in these bytes."""
    return len(_Scanner(check=False).scan(data, is_final=True).messages) > 0
