"""The decoder of new orders in FIX text, which may come in any pieces and among other text."""

from typing import Any

import numpy as np

from rxtrading.apps.sectors.fix import _decode_kernel as kernel
from rxtrading.apps.sectors.fix.values import Fault, orders_of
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
        self._health, self._origin, self._check = scope.health, origin, bool(check)
        self._kernel, self._symbols = TieredKernel(kernel.decode), Symbols()
        self._found, self._texts = np.zeros(0, kernel.MESSAGE), np.zeros(0, np.uint8)
        self._spans = np.zeros(20, np.int64)

    def feed(self, data: bytes) -> Burst:
        """Return the orders that `data` completes."""
        return self._decode(data, is_final=False)

    def finish(self) -> Burst:
        """Return the orders that the end of the input completes."""
        return self._decode(b"\n", is_final=True)

    def _decode(self, more: bytes, *, is_final: bool) -> Burst:
        data = b"".join([self.pending.encode("latin-1"), more, bytes(kernel.PADDING)])
        size, array = len(data) - kernel.PADDING, np.frombuffer(data, np.uint8)
        self._found = with_room(self._found, size // _SHORTEST_MESSAGE + 1)
        self._texts = with_room(self._texts, size)
        self._kernel.expect(size // _BYTES_A_UNIT_OF_WORK)
        count, used, other_lines, gap, unfinished = self._kernel(
            array,
            size,
            is_final,
            self._check,
            MAX_LINE_BYTES,
            self._found,
            self._texts,
            self._spans,
        )
        self.messages += count
        if other_lines:
            self._health.drops["not FIX"] += other_lines
        orders = (
            self._orders(self._found[:count], self._texts[:used].tobytes(), data) if count else ()
        )
        # Keep enough of the last line to count it, and to find a message that begins in it.
        _, newline, line = data[gap:unfinished].rpartition(b"\n")
        pending = newline + line[-kernel.LONGEST_BEGIN :] + data[unfinished:size]
        self.pending = pending.decode("latin-1")
        self.line += int(np.count_nonzero(array == ord("\n"))) - pending.count(b"\n")
        return orders

    def _orders(self, messages: Any, texts: bytes, data: bytes) -> Burst:
        faults: list[Fault] = []
        if (verdicts := messages["verdict"]).any():
            if others := int(np.count_nonzero(verdicts == kernel.OTHER)):
                self._health.counts["other messages"] += others
            for start, verdict, *_ in messages[verdicts > kernel.OTHER].tolist():
                checksum = (
                    f"a message's CheckSum (10) should be {verdict - kernel.WRONG_CHECKSUM:03}"
                )
                faults.append(Fault(start, *_FAULTS.get(verdict, ("wrong checksum", checksum))))
            messages = messages[verdicts == kernel.ORDER]
        if len(self._symbols) > _MANY_SYMBOLS:
            self._symbols = Symbols()
        orders = orders_of(messages, texts, data, self._symbols, faults) if len(messages) else ()
        for start, reason, what in sorted(faults):
            self._health.drops[reason] += 1
            if self._health.drops[reason] <= _MAX_WARNINGS:
                line = self.line + data.count(b"\n", 0, start)
                log.warning("%s, line %d: %s; it is left out", self._origin, line, what)
        return orders


def has_message(data: bytes) -> bool:
    """Return whether a FIX message begins anywhere in these bytes."""
    found, texts = np.zeros(len(data) + 1, kernel.MESSAGE), np.zeros(len(data), np.uint8)
    array, spans = np.frombuffer(data + bytes(kernel.PADDING), np.uint8), np.zeros(20, np.int64)
    decode = TieredKernel(kernel.decode)
    return bool(decode(array, len(data), True, False, MAX_LINE_BYTES, found, texts, spans)[0])
