"""`compute`: indicators as further columns of a frame."""

import sys
from collections.abc import Mapping
from typing import Any, TypeVar

from rxtrading.core.errors import ParameterError
from rxtrading.engine.expression import Indicator
from rxtrading.engine.fields import check_free, column_names
from rxtrading.io.frames.evaluate import columns_over
from rxtrading.io.frames.input_frame import InputFrame, is_frame, values_of
from rxtrading.io.frames.wide import WideFrame, is_wide

_Frame = TypeVar("_Frame")


def compute(frame: _Frame, /, **named: Indicator) -> _Frame:
    """Return a new frame of the same kind, with the columns that `with_indicators` would add.

    >>> from rxtrading.indicators import sma
    >>> compute({"symbol": ["A", "B", "A"], "Close": [1, 10, 3]}, mean=sma(2))["mean"]
    array([nan, nan,  2.])

    It takes a pandas or polars DataFrame, an Arrow table or a dict of arrays. Symbols and times
    are found as the readers find them. Each symbol's rows are taken in time order, and the
    results are in the frame's own. With a set of columns for each symbol, each gets its own.

    In a frame of ticks, with a `price` and no `close`, those that are not trades get no value and
    are counted: for a spread, name the column `close`. Times with a zone or offsets have that
    zone's days. A frame with no times is taken as it stands.
    """
    names = column_names(named)
    if not is_frame(frame):
        raise ParameterError(
            f"compute takes a frame, not {type(frame).__name__}: "
            "for one series of prices, write rsi(14).compute(prices)"
        )
    if is_wide(frame):
        wide = WideFrame(frame)
        rows = compute(wide.rows, **named)
        return wide.with_columns({name: rows[name] for name in names})  # type: ignore[no-any-return]
    source = InputFrame(frame)
    check_free(names, source.named)
    columns = columns_over(source, list(named.values()))
    added = dict(zip(names, columns, strict=True))
    result: Any
    data: Any = frame
    if isinstance(frame, Mapping):
        result = {**frame, **{name: values_of(column) for name, column in added.items()}}
    elif source.library == "pandas":
        pandas = sys.modules["pandas"]
        arrays = {name: values_of(column) for name, column in added.items()}
        result = pandas.concat([data, pandas.DataFrame(arrays, data.index, copy=False)], axis=1)
    elif source.library == "polars":
        result = data.with_columns([source.series(column, name) for name, column in added.items()])
    else:
        result = data
        for name, column in added.items():
            result = result.append_column(name, sys.modules["pyarrow"].array(values_of(column)))
    return result  # type: ignore[no-any-return]
