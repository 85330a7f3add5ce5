"""The fast path for CSV, which formats whole columns with Arrow.

It gives the same bytes as `formats.csv_text`.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from rxtrading.core.clock import clock_of
from rxtrading.core.columns import Columns
from rxtrading.core.schema import Schema
from rxtrading.core.time import MICROSECOND, MILLISECOND, format_time
from rxtrading.io.sinks import formats

_ROWS_AT_ONCE = 1 << 16
_NO_EXPONENT = 1e-4, 1e10  # in this range, Python and Arrow write a float alike


def csv_bytes(burst: Columns, names: Sequence[str], timezone: str | None, schema: Schema) -> bytes:
    pieces = []
    for start in range(0, len(burst), _ROWS_AT_ONCE):
        part = burst.take(slice(start, start + _ROWS_AT_ONCE))
        columns = [
            _texts(part, name, "," if at < len(names) else "\n", timezone, schema)
            for at, name in enumerate(names, 1)
        ]
        pieces.append(_interleaved(columns))
    return b"".join(pieces)


def _interleaved(columns: list[tuple[pa.Array, NDArray[Any]]]) -> Any:
    """Join the cells row by row. A column is its distinct texts and each row's index into them."""
    firsts = np.cumsum([0, *(len(texts) for texts, _ in columns)])
    places = np.stack([rows + first for (_, rows), first in zip(columns, firsts, strict=False)], 1)
    cells = pa.concat_arrays([texts for texts, _ in columns]).take(places.ravel())
    _, ends, data = cells.buffers()
    return data[: np.frombuffer(ends, np.int32)[len(cells)]]


def _texts(
    burst: Columns, name: str, end: str, timezone: str | None, schema: Schema
) -> tuple[pa.Array, NDArray[Any]]:
    """Return a column's distinct texts, and each row's index into them.

    Prices, times and symbols repeat, so each distinct value is formatted only once.
    """
    array = burst.codes if name == "symbol" else burst.arrays.get(name)
    if array is None or array.dtype not in (np.float64, np.int64, np.int32, bool):
        return _formatted_by_python(burst, name, end, timezone, schema), np.arange(len(burst))
    # Floats are compared by their bits, which keeps -0.0 apart from 0.0.
    encoded = pa.array(array.view(np.int64) if array.dtype == float else array).dictionary_encode()
    values, rows = encoded.dictionary.to_numpy(zero_copy_only=False), encoded.indices.to_numpy()
    if name == "symbol":
        symbols = Columns(burst.record, burst.symbols, values, {})
        return _formatted_by_python(symbols, name, end, timezone, schema), rows
    if array.dtype == float:
        return _floats(values.view(np.float64), end), rows
    if array.dtype != bool and formats.times_among([name], schema):
        return _times(values.astype(np.int64), end, timezone), rows
    return _ended(encoded.dictionary.cast(pa.string()), end), rows


def _formatted_by_python(
    burst: Columns, name: str, end: str, timezone: str | None, schema: Schema
) -> pa.Array:
    (cells,) = formats.cells_of(burst, [name], timezone, schema)
    lines = formats.csv_text([cells, [None] * len(cells)])  # or a lone empty cell gets quotes
    return pa.array([line + end for line in lines.split(",\n")[:-1]], pa.string())


def _floats(values: NDArray[np.float64], end: str) -> pa.Array:
    size = np.abs(values)
    with np.errstate(invalid="ignore"):
        endings = pa.array([end, f".0{end}"]).take((values == np.floor(values)).view(np.int8))
        needs_python = ~((size >= _NO_EXPONENT[0]) & (size < _NO_EXPONENT[1]))
    texts = pc.binary_join_element_wise(pa.array(values).cast(pa.string()), endings, "")
    if needs_python.any():
        others = [f"{x!r}{end}" if x - x == 0 else end for x in values[needs_python].tolist()]
        texts = pc.replace_with_mask(texts, pa.array(needs_python), pa.array(others))
    return texts


def _times(times: NDArray[np.int64], end: str, timezone: str | None) -> pa.Array:
    offsets = clock_of(timezone).offsets_at(times)
    if offsets.min() != offsets.max():
        return pa.array([format_time(time, timezone) + end for time in times.tolist()])
    local = times + offsets
    if (times % MILLISECOND).any():
        texts = pa.array(local, pa.timestamp("ns")).cast(pa.string())
        for unit, length in (MICROSECOND, 26), (MILLISECOND, 23):
            if (round := times % unit == 0).any():
                texts = pc.if_else(round, pc.utf8_slice_codeunits(texts, 0, length), texts)
    else:
        texts = pa.array(local // MILLISECOND, pa.timestamp("ms")).cast(pa.string())
    offset = format_time(times[0], timezone)[len(texts[0].as_py()) :]
    return _ended(pc.binary_replace_slice(texts, 10, 11, "T"), offset + end)


def _ended(texts: pa.Array, end: str) -> pa.Array:
    return pc.binary_join_element_wise(texts, "", end)
