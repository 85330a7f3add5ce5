"""The quick way through a block with nothing odd in it, such as programs write."""

import re
import sys

import numpy as np
import pyarrow as pa

from rxtrading.io.tables.arrays import to_arrow
from rxtrading.io.tables.header import Header

WARM_UP_BYTES = 4 << 20
"""Text that a process parses before loading the kernel is worth its while."""
_FOR_NUMBA = 32  # times as much, where nothing else has loaded numba

_ISO = re.compile(rb"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?(?P<zone>Z|[-+]\d\d:\d\d)?)?")
_parsed = 0


def tidy_columns(block: bytes, lines: int, header: Header) -> dict[str, pa.Array] | None:
    """The columns, with the header's `numbers` and `times` typed. `None` if a cell is not plain."""
    global _parsed
    _parsed += len(block)
    places, wanted = header.cells(), header.wanted
    warm_up = WARM_UP_BYTES * (1 if "numba" in sys.modules else _FOR_NUMBA)
    if _parsed < warm_up or not wanted.numbers or header.symbols:
        return None
    if b'"' in block or b"'" in block or not block.isascii():
        return None
    first = block[: block.find(b"\n")].split(header.delimiter.encode())
    if len(first) != len(header.names) or len(set(places.values())) < len(places):
        return None

    from rxtrading.io.tables import _tidy_kernel as tidy

    roles, slots = np.zeros(len(first), np.int64), np.zeros(len(first), np.int64)
    types = {}
    for field, place in places.items():
        roles[place] = tidy.NUMBER if field in wanted.numbers else tidy.TEXT
        if field in wanted.times and (iso := _ISO.fullmatch(first[place])):
            roles[place] = tidy.INSTANT if iso["zone"] else tidy.LOCAL
            zone = iso["zone"] and iso["zone"].decode().replace("Z", "UTC")
            types[place] = pa.timestamp("ns", zone)
        elif field in wanted.times and re.fullmatch(rb"[1-9]\d{9,18}", first[place]):
            roles[place] = tidy.EPOCH
    are_numbers, are_text, are_times = roles == tidy.NUMBER, roles == tidy.TEXT, roles > tidy.TEXT
    slots[are_numbers] = range(are_numbers.sum())
    slots[are_text] = range(are_text.sum())
    slots[are_times] = range(are_text.sum(), are_text.sum() + are_times.sum())
    numbers = np.empty((are_numbers.sum(), lines))
    wholes = np.empty((are_text.sum() + are_times.sum(), lines), np.int64)
    text = np.empty((are_text.sum(), len(block)), np.uint8)
    data = np.frombuffer(block + bytes(32), np.uint8)
    if not tidy.parse(data, ord(header.delimiter), roles, slots, numbers, wholes, text):
        return None

    columns = {}
    for field, place in places.items():
        role, slot = roles[place], slots[place]
        if role == tidy.NUMBER:
            columns[field] = to_arrow(numbers[slot])
        elif role == tidy.TEXT:
            ends = np.concatenate([[0], wholes[slot]], dtype=np.int32)
            buffers = [None, pa.py_buffer(ends), pa.py_buffer(text[slot, : ends[-1]].copy())]
            columns[field] = pa.Array.from_buffers(pa.string(), lines, buffers)
        else:
            columns[field] = to_arrow(wholes[slot]).view(types.get(place, pa.int64()))
    return columns
