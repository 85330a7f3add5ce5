"""Kernels that write columns as the events of a `Batch` message, exactly as protobuf does.

Positions are unsigned, which spares numba its check for negative indices.
"""

from typing import Any

import numpy as np

from rxtrading.core.system.compiled import kernel

# Besides its symbol and type, an event has a tag and a length, a price and a timestamp.
MOST_OTHER_BYTES = 3 + 5 + 2 + 11 + 6

_u = np.uint64


@kernel
def _size(value: Any) -> Any:
    """Return the size of a varint field with its tag. A zero takes no bytes."""
    size = _u(value != 0)
    for shift in range(0, 64, 7):
        size += _u(value >> _u(shift) != 0)
    return size


@kernel
def _put(out: Any, at: Any, tag: int, value: Any) -> Any:
    out[at] = tag
    while value >= _u(0x80):
        at += _u(1)
        out[at] = value | _u(0x80)
        value >>= _u(7)
    out[at + _u(1)] = value
    return at + _u(2)


@kernel
def write_events(codes: Any, times: Any, price_bits: Any, heads: Any, ends: Any, out: Any) -> Any:
    """Write the events, and return their size. Each begins with its symbol's part of `heads`."""
    at = _u(0)
    for row in range(len(codes)):
        start, end, price = _u(ends[codes[row]]), _u(ends[codes[row] + 1]), price_bits[row]
        seconds, nanos = _u(times[row] // 10**9), _u(times[row] % 10**9)
        stamp = _size(seconds) + _size(nanos)
        at = _put(out, at, 0x22, end - start + _u(7 if price else 2) + stamp)
        while start < end:
            out[at] = heads[start]
            at, start = at + _u(1), start + _u(1)
        if price:
            out[at] = 0x1D
            for byte in range(4):
                out[at + _u(1 + byte)] = price >> 8 * byte
            at += _u(5)
        at = _put(out, at, 0x22, stamp)
        if seconds:
            at = _put(out, at, 0x08, seconds)
        if nanos:
            at = _put(out, at, 0x10, nanos)
    return at
