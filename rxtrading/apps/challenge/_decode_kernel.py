"""Kernels that read the events of a `Batch` message into columns.

`data` has `PADDING` spare bytes after `size`, so that whole words can be loaded near its end.
Positions are unsigned, which spares numba its check for negative indices.
"""

from typing import Any

import numpy as np

from rxtrading.core.limits import MAX_TIME, MIN_TIME
from rxtrading.core.system.compiled import kernel

# Renews the cache when the imports change: ea24b4060b7e

PADDING = 64
IRREGULAR, OUT_OF_TIME, FULL = -1, -2, -3

# A slot of the hash table holds a symbol's two key words, then its code plus one.
SLOT_WORDS = 3

_u = np.uint64
_ONES, _TOP_BITS = _u(0x0101010101010101), _u(0x8080808080808080)
_MIX = _u(0x9E3779B97F4A7C15)
_LOW_BYTES = np.array([2 ** (8 * count) - 1 for count in range(9)], np.uint64)
_KEY_BYTES = _LOW_BYTES[[*range(9), *[8] * 7, *[0] * 8, *range(8)]]  # by length: head, then tail
_INLINE = 15  # a symbol of so many bytes fits in its key, beside its length
_SECOND = 10**9


@kernel
def _word(data: Any, at: Any) -> Any:
    """Return eight bytes as a little-endian word. The compiler makes one load of this."""
    word = _u(0)
    for byte in range(8):
        word |= _u(data[at + _u(byte)]) << _u(8 * byte)
    return word


@kernel
def _varint(data: Any, at: Any) -> tuple[Any, Any]:
    """Return a varint and the position after it, which is past all data if it has no end."""
    word = _word(data, at)
    stops = ~word & _TOP_BITS
    used = stops ^ (stops - _u(1))
    word &= used
    word = (word & _u(0x007F007F007F007F)) | (word & _u(0x7F007F007F007F00)) >> _u(1)
    word = (word & _u(0x00003FFF00003FFF)) | (word & _u(0x3FFF00003FFF0000)) >> _u(2)
    word = (word & _u(0x000000000FFFFFFF)) | (word & _u(0x0FFFFFFF00000000)) >> _u(4)
    if stops:
        return word, at + ((used & _ONES) * _ONES >> _u(56))
    ninth, tenth = _u(data[at + _u(8)]), _u(data[at + _u(9)])
    word |= (ninth & _u(0x7F)) << _u(56)
    if ninth < 0x80:
        return word, at + _u(9)
    return word | tenth << _u(63), at + _u(10) if tenth < 2 else _u(len(data))


@kernel
def _span(data: Any, tag: Any) -> tuple[Any, Any]:
    """Return the start and end of the field whose tag is at `tag`. Its length is below 16,384."""
    low = _u(data[tag + _u(1)])
    if low < 0x80:
        return tag + _u(2), tag + _u(2) + low
    high = _u(data[tag + _u(2)])
    start = tag + _u(3)
    return start, start + (low - _u(0x80) | high << _u(7)) if high < 0x80 else _u(len(data))


@kernel
def _first_slot(slots: Any, head: Any, tail: Any) -> Any:
    mixed = head * _MIX ^ tail
    return ((mixed ^ mixed >> _u(32)) * _MIX >> _u(40)) & _u(len(slots) - 1)


@kernel
def rehash(old: Any, new: Any) -> None:
    """Move every symbol into an empty table. Its size is a power of two."""
    for entry in old:
        if entry[2]:
            slot = _first_slot(new, entry[0], entry[1])
            while new[slot, 2]:
                slot = (slot + _u(1)) & _u(len(new) - 1)
            for word in range(SLOT_WORDS):
                new[slot, word] = entry[word]


@kernel
def header_size(data: Any, size: int) -> int:
    """Return the number of bytes before the first event, or `IRREGULAR`."""
    at = _u(0)
    while at < _u(size) and data[at] != 0x22:
        if data[at] == 0x08 or data[at] == 0x10:
            at = _varint(data, at + _u(1))[1]
        elif data[at] == 0x1A:
            at = _span(data, at)[1]
        else:
            return IRREGULAR
    return np.int64(at) if at <= _u(size) else IRREGULAR  # type: ignore[return-value]


@kernel
def read_events(
    data: Any,
    first: int,
    size: int,
    slots: Any,
    spellings: Any,
    ends: Any,
    is_index: Any,
    known: int,
    codes: Any,
    times: Any,
    prices: Any,
) -> tuple[int, int]:
    """Fill the three columns. Return the number of events or a fault, and that of symbols.

    Symbol `code` is spelt in `spellings[ends[code]:ends[code + 1]]`.
    """
    at, count = _u(first), 0
    stamp = seconds = _u(0)
    while True:
        if stamp:
            second = np.int64(seconds) * _SECOND
            at, count = _read_usual(
                data, at, size, stamp, second, slots, count, codes, times, prices
            )
        if at >= _u(size):
            return count, known
        if data[at] != 0x22:
            return IRREGULAR, known
        at, end = _span(data, at)
        if end > _u(size):
            return IRREGULAR, known

        # A field that holds its default is left out, so each is optional.
        name = at
        if at < end and data[at] == 0x0A:
            name, at = _span(data, at)
            if at > end:
                return IRREGULAR, known
        length = at - name

        # Without a branch, as indices and equities come in no order that a CPU could predict.
        typed = (at < end) & (data[at] == 0x10)
        index = typed & (data[at + _u(1)] == 1)
        if typed & (data[at + _u(1)] >= 0x80):
            kind, at = _varint(data, at + _u(1))
            index = np.uint32(kind) == 1
        else:
            at += _u(2) * _u(typed)

        price = _u(0)
        if at < end and data[at] == 0x1D:
            price = _word(data, at + _u(1))
            at += _u(5)

        stamp = seconds = nanos = _u(0)
        if at < end and data[at] == 0x22:
            at, stamp_end = _span(data, at)
            if stamp_end != end:
                return IRREGULAR, known
            if at < end and data[at] == 0x08:
                seconds, after = _varint(data, at + _u(1))
                if after == at + _u(6):
                    stamp = _word(data, at) & _LOW_BYTES[6] | _u(0x10 << 48)
                at = after
            if at < end and data[at] == 0x10:
                nanos, at = _varint(data, at + _u(1))
        if at != end:
            return IRREGULAR, known
        if nanos >= _SECOND or not MIN_TIME // _SECOND <= np.int64(seconds) < MAX_TIME // _SECOND:
            return OUT_OF_TIME, known

        head = _word(data, name) & _LOW_BYTES[min(length, _u(8))]
        if length <= _INLINE:
            tail = _word(data, name + _u(8)) & _LOW_BYTES[max(length, _u(8)) - _u(8)]
            tail |= length << _u(56)
        else:
            tail = _word(data, name + length - _u(8))
            for offset in range(8, np.int64(length) - 8, 8):
                tail = (tail ^ tail >> _u(29)) * _MIX + _word(data, name + _u(offset))
            tail = (tail ^ tail >> _u(29)) * _MIX | _u(1 << 63)

        slot = _first_slot(slots, head, tail)
        while slots[slot, 2]:
            if slots[slot, 0] == head and slots[slot, 1] == tail:
                if length <= _INLINE:
                    break
                spelt, spelt_end = ends[slots[slot, 2] - _u(1)], ends[slots[slot, 2]]
                if spelt_end - spelt == length:
                    same = _u(0)
                    while same < length and spellings[spelt + same] == data[name + same]:
                        same += _u(1)
                    if same == length:
                        break
            slot = (slot + _u(1)) & _u(len(slots) - 1)
        if not slots[slot, 2]:
            spelt = ends[known]
            if known == len(is_index):
                return FULL, known
            for offset in range(np.int64(length)):
                spellings[spelt + _u(offset)] = data[name + _u(offset)]
            is_index[known] = index
            known += 1
            ends[known] = spelt + length
            slots[slot, 0], slots[slot, 1], slots[slot, 2] = head, tail, _u(known)

        row = _u(count)
        codes[row] = slots[slot, 2] - _u(1)
        times[row] = np.int64(seconds) * _SECOND + np.int64(nanos)
        prices[row] = np.uint32(price).view(np.float32)
        count += 1


@kernel
def _read_usual(
    data: Any, at: Any, size: int, stamp: Any, second: int, slots: Any, count: int,
    codes: Any, times: Any, prices: Any,
) -> tuple[Any, int]:  # fmt: skip
    """Go on for as long as events are like nearly all, in half the instructions of the loop above.

    Such an event has a short and known symbol, a price, and nanoseconds within this `second`.
    `stamp` is that second's field, and then the tag of the nanoseconds.
    """
    row, table, last_slot = _u(count), slots.reshape(-1), _u(len(slots) - 1)
    while at < _u(size):
        tags = _word(data, at)
        length, end = tags >> _u(24) & _u(15), at + _u(2) + _u(data[at + _u(1)])
        if tags & _u(0xF0FF80FF) != _u(0x000A0022) or end > _u(size):
            break
        head = _word(data, at + _u(4)) & _KEY_BYTES[length]
        tail = _word(data, at + _u(12)) & _KEY_BYTES[length + _u(16)] | length << _u(56)
        price = at + _u(4) + length
        price += _u(2) * _u(_word(data, price) & _u(0xFFFF) == _u(0x0110))  # an index
        tags, extra = _word(data, price), end - price - _u(15)  # bytes of the nanoseconds, less one
        if extra > 4 or tags & _u(0xFFFF00000000FF) != _u(0x0822000000001D) + (extra << _u(48)):
            break
        nanos = _word(data, price + _u(14)) & _KEY_BYTES[extra + _u(1)]
        if (
            _word(data, price + _u(7)) & _LOW_BYTES[7] != stamp
            or (nanos ^ _KEY_BYTES[extra]) & _TOP_BITS
        ):
            break
        low = _u(np.uint32(nanos & _u(0x007F007F) | nanos >> _u(1) & _u(0x3F803F80)))
        nanos = low & _u(0x3FFF) | low >> _u(16) << _u(14) | nanos >> _u(32) << _u(28)
        slot = _first_slot(slots, head, tail)
        place = slot * _u(SLOT_WORDS)
        while (table[place] ^ head | table[place + _u(1)] ^ tail) and table[place + _u(2)]:
            slot = (slot + _u(1)) & last_slot
            place = slot * _u(SLOT_WORDS)
        if nanos >= _SECOND or not table[place + _u(2)]:
            break
        codes[row], times[row] = table[place + _u(2)] - _u(1), second + np.int64(nanos)
        prices[row] = np.uint32(tags >> _u(8)).view(np.float32)
        at, row = end, row + _u(1)
    return at, np.int64(row)  # type: ignore[return-value]
