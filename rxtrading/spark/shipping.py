"""Sending a query to the executors, with the user's source files."""

import io
import linecache
import pickle
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from typing import Any

from rxtrading.core.errors import ParameterError
from rxtrading.core.streams.stream import Operator
from rxtrading.engine.graph import Node
from rxtrading.io.user_code import UserCode, blaming


def shipped(query: Operator[Any], code: UserCode | None = None) -> bytes:
    """Pickle a query. The user's modules go by value, so executors do not need their files."""
    from pyspark import cloudpickle

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        def reducer_override(self, value: Any) -> Any:
            # Steps go as copies, not by name. Copies are shared less, by graphs and by windows,
            # and the state that Spark has stored is laid out accordingly.
            if type(value) is Node:
                return Node, (value.name,), vars(value)
            return super().reducer_override(value)

    sources = {file: linecache.getlines(file) for file in (code.files if code else ())}
    with ExitStack() as undo:
        for module in code.modules if code else ():
            cloudpickle.register_pickle_by_value(module)
            undo.callback(cloudpickle.unregister_pickle_by_value, module)
        try:
            Pickler(shipment := io.BytesIO()).dump((query, sources))
            return shipment.getvalue()
        except Exception as error:
            raise ParameterError(
                f"the query cannot be sent to Spark's executors: {error}"
            ) from None


@contextmanager
def received(shipment: bytes) -> Iterator[Operator[Any]]:
    """On an executor, yield the query. An error within the block names the user's line."""
    query, sources = _unpacked(shipment)
    for file, lines in sources.items():  # for that message, and to compile their steps
        linecache.cache[file] = 0, None, lines, file
    with blaming(sources):
        yield query


@lru_cache(maxsize=8)
def _unpacked(shipment: bytes) -> Any:
    """Unpickle a query once for each executor, which thus keeps the steps it has compiled."""
    return pickle.loads(shipment)
