"""`Batch` messages to columns, with no Python object for a tick."""

from itertools import compress, pairwise
from typing import Any, NamedTuple

import numpy as np
from google.protobuf.message import DecodeError

from rxtrading.apps.challenge import _decode_kernel as kernel
from rxtrading.apps.challenge.challenger_pb2 import Batch
from rxtrading.apps.challenge.records import Request
from rxtrading.core.columns import TickBatch
from rxtrading.core.errors import InputError
from rxtrading.core.limits import MAX_MESSAGE_BYTES, MAX_SYMBOL_LENGTH
from rxtrading.core.symbols import Symbols

_SMALLEST_EVENT = 2  # bytes: a tag and a length of zero


class Delivery(NamedTuple):
    """A decoded `Batch` message."""

    seq_id: int
    last: bool
    request: Request


class Decoder:
    """Reads the batches of one benchmark onto one table of symbols.

    The kernel reads the encoding that protobuf libraries write. The library rewrites any other
    valid encoding in that form, and it is the judge of what is damaged.
    """

    def __init__(self) -> None:
        self.symbols = Symbols()
        self._known = 0
        self._slots = np.zeros((0, kernel.SLOT_WORDS), np.uint64)
        self._spellings = np.empty(0, np.uint8)
        self._ends = np.zeros(1, np.uint64)
        self._is_index = np.empty(0, np.bool_)
        self._grow()
        self._make_room(0)

    def decode(self, message: bytes) -> Delivery:
        """Raises `InputError` for a message that is damaged or past a limit."""
        if len(message) > MAX_MESSAGE_BYTES:
            raise InputError(f"it has {len(message):,} bytes; the limit is {MAX_MESSAGE_BYTES:,}")
        try:
            delivery = self._read(message)
            if delivery is None:
                delivery = self._read(_rewritten(message))
        except (DecodeError, UnicodeDecodeError):
            raise InputError("it is not a valid Batch message") from None
        if delivery is None:
            raise InputError(f"a symbol has more than {MAX_SYMBOL_LENGTH} characters")
        return delivery

    def _read(self, message: bytes) -> Delivery | None:
        size = len(message)
        if size > self._room:
            self._make_room(2 * size)
        spelt = int(self._ends[self._known])
        if spelt + size > len(self._spellings):  # at worst, the message is all new symbols
            self._spellings = np.resize(self._spellings, 2 * (spelt + size))
        self._data[:size] = np.frombuffer(message, np.uint8)
        data = self._data[: size + kernel.PADDING]
        first = kernel.header_size(data, size)
        if first == kernel.IRREGULAR:
            return None
        while True:
            table = self._slots, self._spellings, self._ends, self._is_index, self._known
            columns: list[Any] = [self._codes, self._times, self._prices]
            count, self._known = kernel.read_events(data, first, size, *table, *columns)
            if count != kernel.FULL:
                break
            self._name_new_symbols()  # which enforces the limits, before memory is spent
            self._grow()
        if count == kernel.IRREGULAR:
            return None
        if count == kernel.OUT_OF_TIME:
            raise InputError("an event's time is invalid, or outside the years 1700 to 2249")
        self._name_new_symbols()

        codes, times, prices = (column[:count].copy() for column in columns)
        ticks = TickBatch(self.symbols, codes, times, prices, self._volumes[:count])
        header = Batch.FromString(message[:first])
        return Delivery(header.seq_id, header.last, Request(ticks, header.lookup_symbols[:]))

    def _name_new_symbols(self) -> None:
        named = len(self.symbols)
        if named < self._known:
            ends = self._ends[named : self._known + 1].tolist()
            spellings = self._spellings.data
            names = [str(spellings[start:end], "utf-8") for start, end in pairwise(ends)]
            self.symbols.extend(names)
            self.symbols.indices.update(compress(names, self._is_index[named:].data))

    def _grow(self) -> None:
        capacity = max(4 * len(self._is_index), 256)
        slots = np.zeros((2 * capacity, kernel.SLOT_WORDS), np.uint64)
        kernel.rehash(self._slots, slots)
        self._slots = slots
        self._ends = np.resize(self._ends, capacity + 1)
        self._is_index = np.resize(self._is_index, capacity)

    def _make_room(self, size: int) -> None:
        """Buffers are kept from batch to batch: fresh pages would cost as much as the decoding."""
        self._room, rows = size, size // _SMALLEST_EVENT
        self._data = np.zeros(size + kernel.PADDING, np.uint8)
        self._codes = np.empty(rows, np.int32)
        self._times = np.empty(rows, np.int64)
        self._prices = np.empty(rows)
        self._volumes = np.full(rows, np.nan)  # the protocol has none


def _rewritten(message: bytes) -> bytes:
    batch = Batch.FromString(message)
    batch.DiscardUnknownFields()
    return bytes(batch.SerializeToString())
