"""A frame's column of symbols, as a number for each row."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rxtrading.core.errors import InputError
from rxtrading.core.symbols import Codes
from rxtrading.core.system.threads import in_threads, thread_count
from rxtrading.io.frames.input_frame import library_of
from rxtrading.io.tables.arrays import to_arrow, to_numpy

_MANY_ROWS, _LONGEST_TURN, _SHORTEST_RUN = 100_000, 50_000, 4
_TEXTS = pa.string(), pa.large_string()


def encode_symbols(symbols: Any) -> tuple[Codes, Any]:
    """Return each row's symbol as a code, and the symbols in the order in which they first come."""
    if library_of(symbols) == "polars":
        symbols = symbols.to_arrow()
    elif getattr(getattr(symbols, "dtype", None), "storage", None) == "pyarrow":
        arrow = pa.array(symbols.array)
        symbols = arrow if arrow.type in _TEXTS and len(arrow) else symbols
    if library_of(symbols) == "pandas":
        codes, index = symbols.factorize()
        names, has_gaps = index.tolist(), len(codes) and codes.min() < 0
    else:
        arrow = symbols if isinstance(symbols, pa.ChunkedArray) else pa.chunked_array([symbols])
        if not (has_gaps := arrow.null_count):
            codes, names = _encode_arrow(arrow)
    if has_gaps:
        raise InputError("some rows have no symbol: drop them, or fill them in")
    return codes.astype(np.int32, copy=False), names


def _encode_arrow(symbols: pa.ChunkedArray) -> tuple[Codes, Any]:
    length = len(symbols)
    if length < _MANY_ROWS or symbols.type not in _TEXTS:
        encoded = symbols.dictionary_encode()
    else:
        # Where the symbols take turns, to see that is twenty times as quick as to look each up.
        turn = 1 + symbols[1:_LONGEST_TURN].index(symbols[0]).as_py()
        if turn and symbols[turn:].equals(symbols[:-turn]):
            codes, names = _encode_arrow(symbols[:turn])
            return np.tile(codes, -(-length // turn))[:length], names
        if turn == 1:  # one symbol after another, perhaps
            changes = to_numpy(pc.not_equal(symbols[1:], symbols[:-1]).combine_chunks(), bool)
            if len(firsts := np.append(0, np.flatnonzero(changes) + 1)) < length // _SHORTEST_RUN:
                codes, names = _encode_arrow(symbols.take(to_arrow(firsts)))
                return codes.repeat(np.diff(firsts, append=length)), names
        size = -(-length // thread_count())
        parts = [symbols[first : first + size] for first in range(0, length, size)]
        parts = in_threads(pa.ChunkedArray.dictionary_encode, parts, len(parts))
        encoded = pa.chunked_array([chunk for part in parts for chunk in part.chunks])
    whole = encoded.combine_chunks()
    return whole.indices.to_numpy(zero_copy_only=False), whole.dictionary.to_pylist()
