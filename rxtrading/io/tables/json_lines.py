"""JSON lines as a table: an object on each line, whose keys are the columns.

The keys of a nested object are columns too, such as `hd.ts_event`. So are those of the first
object in a list, such as `levels.bid_px_00`.
"""

import json
import re
import unicodedata
from collections.abc import Iterator
from functools import reduce
from operator import getitem
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rxtrading.core.errors import InputError
from rxtrading.io.tables.arrays import plain, texts
from rxtrading.io.tables.blocks import TextBlock
from rxtrading.io.tables.header import HEAD_LINES, Header
from rxtrading.io.tables.rows import Rows

_Path = tuple[Any, ...]
_REMARK = rb"(?:#|//|```)"  # a comment, or the fence of a pasted block
_TYPES = {str: pa.string(), int: pa.int64(), float: pa.float64(), bool: pa.bool_()}


def first_objects(head: bytes) -> list[dict[str, Any]]:
    """Return the objects at the head of a text, or none if it is not JSON lines."""
    if not (start := re.match(rb"(?:\xef\xbb\xbf)?(?:\s|%b.*\n)*+(?=\{)" % _REMARK, head)):
        return []
    lines = head[start.end() :].split(b"\n", HEAD_LINES)[:HEAD_LINES]
    objects = list(map(_object, lines))
    if objects[0] is None and (len(lines[0].strip()) < 2 or not any(objects[1:2])):
        return []  # it is not JSON lines whose first line is merely damaged
    return [found for found in objects if found is not None]


def names_of(objects: list[dict[str, Any]]) -> list[str]:
    """Return the columns of a table that begins with these objects."""
    return list(dict.fromkeys(name for row in objects for name, _ in _paths(row)))


def is_other_json(head: bytes) -> bool:
    """Return whether a text begins as an array, or as an object that goes over several lines."""
    begins = re.match(rb'(?:\xef\xbb\xbf)?\s*(\[\s*[{\[]|\{\s*")', head)
    return bool(begins) and not first_objects(head)


class JsonLinesParser:
    """The parser of one table's objects.

    Arrow parses a block whose values have the types of the `first` objects, and `json` any other.
    """

    def __init__(self, header: Header, first: list[dict[str, Any]]) -> None:
        keys = {field: header.names[place] for field, place in header.cells().items()}
        known = {name: path for row in first for name, path in _paths(row)}
        self._paths = {field: known.get(key, (key,)) for field, key in keys.items()}
        types: dict[str, Any] = {}
        for field, path in self._paths.items():
            seen = {type(value) for row in first if (value := _at(row, path)) is not None}
            seen -= {int} if field in header.wanted.numbers else set()
            kind = float if float in seen or not seen else seen.pop()
            types.setdefault(path[0], {})[path[1:]] = _TYPES.get(kind, pa.string())
        self._schema = pa.schema({key: _type_of(inner) for key, inner in types.items()})

    def end_of_rows(self, text: bytes) -> int:
        return text.rfind(b"\n") + 1

    def parse(self, block: TextBlock, decimal: str | None) -> Rows:
        """Return the rows of a block, without comments and empty lines."""
        rows = self._all_at_once(block) or self._line_by_line(block)
        if not block.text.isascii() or b"\\u" in block.text:
            rows.columns.update({field: _composed(it) for field, it in rows.columns.items()})
        return rows

    def _all_at_once(self, block: TextBlock) -> Rows | None:
        from pyarrow import json as arrow_json

        try:
            block.text.decode()  # Arrow does not check the encoding
            table = arrow_json.read_json(
                pa.BufferReader(block.text),
                arrow_json.ReadOptions(use_threads=False, block_size=len(block.text) + 1),
                arrow_json.ParseOptions(self._schema, unexpected_field_behavior="ignore"),
            )
            if len(table) == block.line_count:
                columns = {field: _column(table, path) for field, path in self._paths.items()}
                return Rows(columns, block.line_numbers(), {}, block.last)
        except (pa.ArrowException, UnicodeError):
            pass
        return None

    def _line_by_line(self, block: TextBlock) -> Rows:
        objects, faults = {}, {}
        for line, text in enumerate(block.text.split(b"\n"), block.first):
            if (found := _object(text, parse_float=str, parse_int=str)) is not None:
                objects[line] = found
            elif text.strip() and not re.match(rb"\s*" + _REMARK, text):
                faults[line] = InputError("the line is not a JSON object")
        columns = {
            field: plain(pa.array([_text(_at(row, path)) for row in objects.values()], pa.string()))
            for field, path in self._paths.items()
        }
        return Rows(columns, np.array(list(objects), np.int64), faults, block.last)


def _paths(row: dict[str, Any]) -> Iterator[tuple[str, _Path]]:
    for key, value in row.items():
        yield key, (key,)
        if isinstance(value, dict):
            yield from ((f"{key}.{inner}", (key, inner)) for inner in value)
        elif isinstance(value, list) and value and isinstance(value[0], dict):
            yield from ((f"{key}.{inner}_00", (key, 0, inner)) for inner in value[0])


def _at(value: Any, path: _Path) -> Any:
    try:
        return reduce(getitem, path, value)
    except (LookupError, TypeError):
        return None


def _type_of(inner: dict[_Path, pa.DataType]) -> pa.DataType:
    if () in inner:
        return inner[()]
    fields = pa.struct({path[-1]: kind for path, kind in inner.items()})
    return pa.list_(fields) if any(path[0] == 0 for path in inner) else fields


def _column(table: pa.Table, path: _Path) -> pa.Array:
    column = table[path[0]]
    for step in path[1:]:
        column = pc.list_element(column, 0) if step == 0 else pc.struct_field(column, [step])
    return plain(column)


def _composed(column: pa.Array) -> pa.Array:
    """Return text in Unicode's NFC, since an accent may be saved with its letter or apart."""
    if column.type != pa.string():
        return column
    encoded = column.dictionary_encode()
    distinct = [unicodedata.normalize("NFC", cell) for cell in encoded.dictionary.to_pylist()]
    return texts(distinct).take(encoded.indices)


def _object(line: bytes, **options: Any) -> dict[str, Any] | None:
    try:
        found = json.loads(line, **options)
    except (ValueError, RecursionError):
        return None
    return found if isinstance(found, dict) else None


def _text(value: object) -> bytes | None:
    if value is None:
        return None
    return (value if isinstance(value, str) else json.dumps(value)).encode(errors="replace")
