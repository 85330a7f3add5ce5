"""`python -m tests.apps.challenge.fuzz_decoder [ROUNDS] [SEED]`: the decoder against protobuf.

On any bytes both give the same batch, or the decoder refuses for a reason that holds.
"""

import os
import random
import sys
import tempfile
from collections import Counter


def varint(value, padding=0):
    value &= 2**64 - 1
    out = []
    while value >= 0x80 or (padding > 0 and len(out) < 9):
        padding -= value < 0x80
        out.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes([*out, value])


class Writer:
    """Valid encodings: the usual one when `odd` is 0, and ever stranger as it rises to 1."""

    def __init__(self, draw, odd):
        self.draw, self.odd = draw, odd

    def strange(self):
        return self.draw.random() < self.odd

    def varint(self, value):
        return varint(value, self.draw.randint(1, 3) if self.strange() else 0)

    def number(self, field, value):
        return self.varint(field << 3) + self.varint(value)

    def text(self, field, body):
        return self.varint(field << 3 | 2) + self.varint(len(body)) + body

    def unknown(self):
        field = self.draw.choice([5, 16, 70_000])
        return self.draw.choice(
            [
                self.number(field, self.draw.getrandbits(64)),
                self.text(field, self.draw.randbytes(5)),
                varint(field << 3 | 1) + self.draw.randbytes(8),
                varint(field << 3 | 5) + self.draw.randbytes(4),
                varint(field << 3 | 3) + self.number(1, 7) + varint(field << 3 | 4),
                varint(1 << 3 | 1) + self.draw.randbytes(8),  # a known field, of another type
            ]
        )

    def message(self, *makers):
        fields = [make() for make in makers if self.draw.random() > 0.1]
        if self.strange():
            fields += [self.unknown(), self.draw.choice(makers)()]
        if self.strange():
            self.draw.shuffle(fields)
        return b"".join(fields)

    def symbol(self):
        length = self.draw.choice([0, 1, 7, 8, 9, 14, 15, 16, 17, 24, 25, 130, 256])
        letters = self.draw.choice(["A", "A\0", "AB", "Aé株🙂"])
        return "".join(self.draw.choices(letters, k=length)).encode()

    def stamp(self):
        seconds = self.draw.choice([0, 1, 1636358400, -1, -(8 * 10**9), 8 * 10**9])
        nanos = self.draw.choice([0, 5, 10**6, 999_999_999])
        return self.message(lambda: self.number(1, seconds), lambda: self.number(2, nanos))

    def event(self):
        return self.message(
            lambda: self.text(1, self.symbol()),
            lambda: self.number(2, self.draw.choice([0, 1, 1, 2, 300, -1, 2**32 + 1])),
            lambda: b"\x1d" + self.draw.randbytes(4),
            lambda: self.text(4, self.stamp()),
        )

    def usual_events(self):
        """Events of two symbols within one second, which the decoder has a quicker loop for."""
        symbols, draw = [self.symbol(), self.symbol()], self.draw

        def event():
            nanos = draw.choice([10**9, *[draw.getrandbits(draw.randint(1, 29))] * 20])
            stamp = self.number(1, 1636358400) + self.number(2, nanos)
            head = self.text(1, draw.choice(symbols)) + draw.choice([b"", self.number(2, 1)])
            return self.text(4, head + b"\x1d" + draw.randbytes(4) + self.text(4, stamp))

        return b"".join(event() for _ in range(draw.choice([0, 0, 6])))

    def batch(self):
        return self.message(
            lambda: self.number(1, self.draw.choice([0, 3, 5939, -1, 2**62])),
            lambda: self.number(2, self.draw.choice([0, 1, 2])),
            *[lambda: self.text(3, self.symbol())] * self.draw.randint(0, 2),
            *[lambda: self.text(4, self.event())] * self.draw.randint(0, 5),
            self.usual_events,
        )


def damaged(draw, message):
    data = bytearray(message)
    for _ in range(draw.randint(1, 3)):
        at = draw.randint(0, len(data))
        telling = bytes([draw.choice(b"\x00\x01\x08\x0a\x10\x1a\x1d\x22\x7f\x80\xff")])
        new = draw.choice([b"", draw.randbytes(1), telling, telling * draw.randint(2, 12)])
        data[at : at + draw.choice([0, 1, 1, 1, len(data)])] = new
    return bytes(data)


def by_protobuf(message):
    """What the decoder must give, or `None` where it must refuse."""
    from google.protobuf.message import DecodeError

    from rxtrading.apps.challenge.challenger_pb2 import Batch

    try:
        batch = Batch.FromString(message)
    except DecodeError:
        return None
    ticks, kinds = [], {}
    for event in batch.events:
        seconds, nanos = event.last_trade.seconds, event.last_trade.nanos
        in_range = -8_520_336_000 <= seconds < 8_835_955_200 and 0 <= nanos < 10**9
        if len(event.symbol) > 256 or not in_range:
            return None
        price = event.last_trade_price
        ticks.append(
            (event.symbol, seconds * 10**9 + nanos, price if price == price else None, None)
        )
        kinds.setdefault(event.symbol, event.security_type)
    indices = {symbol for symbol, kind in kinds.items() if kind == 1}
    return batch.seq_id, batch.last, list(batch.lookup_symbols), ticks, indices


def by_decoder(message):
    from rxtrading import InputError
    from rxtrading.apps.challenge.wire import BatchDecoder

    try:
        seq_id, last, (ticks, lookup) = BatchDecoder().decode(message)
    except InputError:
        return None
    return seq_id, last, lookup, list(ticks), ticks.symbols.indices


def bounds_are_checked():
    import numpy as np

    from rxtrading.apps.challenge import _decode_kernel

    try:
        _decode_kernel.header_size(np.full(1, 0x08, np.uint8), 1)
    except IndexError:
        return True
    return False


def main(rounds=100_000, seed=0):
    assert bounds_are_checked()
    draw, outcomes = random.Random(seed), Counter()
    for _ in range(rounds):
        valid = Writer(draw, draw.choice([0, 0, 0.03, 0.3])).batch()
        for message in (valid, damaged(draw, valid), damaged(draw, valid), draw.randbytes(6)):
            expected = by_protobuf(message)
            assert by_decoder(message) == expected, message.hex()
            outcomes["refused" if expected is None else "read"] += 1
    print(outcomes["read"], "read,", outcomes["refused"], "refused")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as cache:  # code in numba's usual cache checks no bounds
        os.environ.update(NUMBA_BOUNDSCHECK="1", NUMBA_CACHE_DIR=cache)
        main(*map(int, sys.argv[1:]))
