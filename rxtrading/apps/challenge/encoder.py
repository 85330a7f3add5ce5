"""Columns to `Batch` messages, with no Python object for a tick."""

import numpy as np

from rxtrading.apps.challenge import _encode_kernel as kernel
from rxtrading.apps.challenge.challenger_pb2 import Batch, Event
from rxtrading.apps.challenge.decoder import Delivery
from rxtrading.apps.challenge.results import security_type
from rxtrading.core.errors import InputError
from rxtrading.core.limits import MAX_MESSAGE_BYTES


class Encoder:
    """Writes batches that share one table of symbols."""

    def __init__(self) -> None:
        self._heads = bytearray()  # each symbol's name and type, as an event begins with them
        self._ends = np.zeros(1, np.int64)

    def encode(self, delivery: Delivery) -> bytes:
        ticks, subscription = delivery.request
        new = ticks.symbols.names[len(self._ends) - 1 : ticks.codes.max(initial=-1) + 1]
        if new:
            ends = []
            for symbol in new:
                event = Event(symbol=symbol, security_type=security_type(symbol, ticks.symbols))
                self._heads += event.SerializeToString()
                ends.append(len(self._heads))
            self._ends = np.append(self._ends, ends)

        head_bytes = (self._ends[1:].take(ticks.codes) - self._ends.take(ticks.codes)).sum()
        out = np.empty(head_bytes + kernel.MOST_OTHER_BYTES * len(ticks), np.uint8)
        price_bits = ticks.price.astype(np.float32).view(np.uint32)
        heads = np.frombuffer(self._heads, np.uint8)
        size = kernel.write_events(ticks.codes, ticks.time, price_bits, heads, self._ends, out)

        header = Batch(seq_id=delivery.seq_id, last=delivery.last, lookup_symbols=subscription)
        message: bytes = header.SerializeToString() + out.data[:size]
        if len(message) > MAX_MESSAGE_BYTES:
            raise InputError(
                f"a batch of {len(ticks):,} events takes {len(message):,} bytes, and the limit "
                f"is {MAX_MESSAGE_BYTES:,}: choose a smaller batch size"
            )
        return message
