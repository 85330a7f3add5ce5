"""The protocol's messages: batches to and from columns, and answers to results.

No Python object is made for a tick.
"""

from itertools import compress
from typing import Any, NamedTuple

import numpy as np
from google.protobuf.message import DecodeError

from rxtrading.apps.challenge import _decode_kernel, _encode_kernel
from rxtrading.apps.challenge.challenger_pb2 import (
    Batch,
    CrossoverEvent,
    Equity,
    Event,
    Index,
    ResultQ1,
    ResultQ2,
    SecurityType,
)
from rxtrading.apps.challenge.records import Answer, Request
from rxtrading.core.columns import TickBatch
from rxtrading.core.errors import InputError
from rxtrading.core.limits import MAX_MESSAGE_BYTES, MAX_SYMBOL_LENGTH
from rxtrading.core.symbols import Symbols
from rxtrading.core.time import SECOND

_SMALLEST_EVENT = 2  # bytes: a tag and a length of zero
_USUAL_SYMBOLS, _USUAL_EVENTS = 5504, 10_000  # the challenge's

_SIGNAL_TYPES = {"buy": CrossoverEvent.Buy, "sell": CrossoverEvent.Sell}


class BatchMessage(NamedTuple):
    """The contents of a `Batch` message."""

    seq_id: int
    last: bool
    request: Request


class BatchDecoder:
    """The decoder of one benchmark's batches, which share one table of symbols.

    The kernel reads only the encoding that protobuf libraries write. Any other message goes
    through the library first, which rewrites it in that form or refuses it as damaged.
    """

    def __init__(self) -> None:
        self.symbols = Symbols()
        self._known = 0
        self._slots = np.zeros((0, _decode_kernel.SLOT_WORDS), np.uint64)
        self._names = np.empty(0, np.uint8)
        self._ends = np.zeros(1, np.uint64)
        self._is_index = np.empty(0, np.bool_)
        self._grow()
        self._make_room(0)
        self._volumes = np.empty(0)

    def prepare(self) -> None:
        """Load the kernel, and take the memory for usual batches, before any clock runs."""
        while len(self._is_index) < _USUAL_SYMBOLS:
            self._grow()
        self.decode(b"")
        self._make_room(64 * _USUAL_EVENTS)
        for array in self._data, self._slots:
            array.fill(0)  # memory that is new to the process is slow at its first use

    def decode(self, message: bytes) -> BatchMessage:
        """Decode a message. Raise `InputError` if it is damaged or past a limit."""
        if len(message) > MAX_MESSAGE_BYTES:
            raise InputError(f"it has {len(message):,} bytes; the limit is {MAX_MESSAGE_BYTES:,}")
        try:
            batch = self._read(message)
            if batch is None:
                batch = self._read(_canonical(message))
        except (DecodeError, UnicodeDecodeError):
            raise InputError("it is not a valid Batch message") from None
        if batch is None:
            raise InputError(f"a symbol has more than {MAX_SYMBOL_LENGTH} characters")
        return batch

    def _read(self, message: bytes) -> BatchMessage | None:
        size = len(message)
        if size > self._room:
            self._make_room(2 * size)
        used = int(self._ends[self._known])
        if used + size > len(self._names):  # at worst, the message is all new symbols
            self._names = np.resize(self._names, 2 * (used + size))
        self._data[:size] = np.frombuffer(message, np.uint8)
        data = self._data[: size + _decode_kernel.PADDING]
        first = _decode_kernel.header_size(data, size)
        if first == _decode_kernel.IRREGULAR:
            return None
        while True:
            table = self._slots, self._names, self._ends, self._is_index, self._known
            columns: list[Any] = [self._codes, self._times, self._prices]
            count, self._known = _decode_kernel.read_events(data, first, size, *table, *columns)
            if count != _decode_kernel.FULL:
                break
            self._name_new_symbols()  # which enforces the limits, before memory is spent
            self._grow()
        if count == _decode_kernel.IRREGULAR:
            return None
        if count == _decode_kernel.OUT_OF_TIME:
            raise InputError("an event's time is invalid, or outside the years 1700 to 2249")
        self._name_new_symbols()

        if count > len(self._volumes):
            self._volumes = np.full(2 * count, np.nan)  # the protocol has none
        codes, times, prices = (column[:count].copy() for column in columns)
        ticks = TickBatch(self.symbols, codes, times, prices, self._volumes[:count])
        header = Batch.FromString(message[:first])
        return BatchMessage(header.seq_id, header.last, Request(ticks, header.lookup_symbols[:]))

    def _name_new_symbols(self) -> None:
        named = len(self.symbols)
        if named < self._known:
            ends = self._ends[named : self._known + 1]
            utf8, places = self._names[ends[0] : ends[-1]].tobytes(), (ends - ends[0]).tolist()
            names = list(map(bytes.decode, map(utf8.__getitem__, map(slice, places, places[1:]))))
            self.symbols.extend(names)
            self.symbols.indices.update(compress(names, self._is_index[named:].data))

    def _grow(self) -> None:
        capacity = max(4 * len(self._is_index), 256)
        slots = np.zeros((2 * capacity, _decode_kernel.SLOT_WORDS), np.uint64)
        _decode_kernel.rehash(self._slots, slots)
        self._slots = slots
        self._ends = np.resize(self._ends, capacity + 1)
        self._is_index = np.resize(self._is_index, capacity)

    def _make_room(self, size: int) -> None:
        """Allocate buffers. They are reused, since fresh pages cost as much as the decoding."""
        self._room, rows = size, size // _SMALLEST_EVENT
        self._data = np.zeros(size + _decode_kernel.PADDING, np.uint8)
        self._codes = np.empty(rows, np.int32)
        self._times = np.empty(rows, np.int64)
        self._prices = np.empty(rows)


def _canonical(message: bytes) -> bytes:
    batch = Batch.FromString(message)
    batch.DiscardUnknownFields()
    return bytes(batch.SerializeToString())


class BatchEncoder:
    """The encoder of batches that share one table of symbols."""

    def __init__(self) -> None:
        self._heads = bytearray()  # each symbol's name and type, as an event begins with them
        self._ends = np.zeros(1, np.int64)

    def encode(self, batch: BatchMessage) -> bytes:
        ticks, subscription = batch.request
        new = ticks.symbols.names[len(self._ends) - 1 : ticks.codes.max(initial=-1) + 1]
        if new:
            ends = []
            for symbol in new:
                event = Event(symbol=symbol, security_type=_security_type(symbol, ticks.symbols))
                self._heads += event.SerializeToString()
                ends.append(len(self._heads))
            self._ends = np.append(self._ends, ends)

        head_bytes = (self._ends[1:].take(ticks.codes) - self._ends.take(ticks.codes)).sum()
        out = np.empty(head_bytes + _encode_kernel.MOST_OTHER_BYTES * len(ticks), np.uint8)
        price_bits = ticks.price.astype(np.float32).view(np.uint32)
        heads = np.frombuffer(self._heads, np.uint8)
        size = _encode_kernel.write_events(
            ticks.codes, ticks.time, price_bits, heads, self._ends, out
        )

        header = Batch(seq_id=batch.seq_id, last=batch.last, lookup_symbols=subscription)
        message: bytes = header.SerializeToString() + out.data[:size]
        if len(message) > MAX_MESSAGE_BYTES:
            raise InputError(
                f"a batch of {len(ticks):,} events takes {len(message):,} bytes, and the limit "
                f"is {MAX_MESSAGE_BYTES:,}: choose a smaller batch size"
            )
        return message


def _security_type(symbol: str, symbols: Symbols) -> SecurityType:
    return Index if symbol in symbols.indices else Equity


def result_q1(benchmark: int, seq_id: int, answer: Answer) -> ResultQ1:
    result = ResultQ1(benchmark_id=benchmark, batch_seq_id=seq_id)
    add = result.indicators.add
    for symbol, fast, slow in answer.emas:
        add(symbol=symbol, ema_38=fast, ema_100=slow)
    return result


def result_q2(benchmark: int, seq_id: int, answer: Answer, symbols: Symbols) -> ResultQ2:
    result = ResultQ2(benchmark_id=benchmark, batch_seq_id=seq_id)
    add = result.crossover_events.add
    for signal in answer.signals:
        stamp = add(
            symbol=signal.symbol,
            security_type=_security_type(signal.symbol, symbols),
            signal_type=_SIGNAL_TYPES[signal.side],
        ).ts
        stamp.seconds, stamp.nanos = divmod(signal.time, SECOND)
    return result
