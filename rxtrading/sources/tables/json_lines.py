"""JSON lines as a table: an object on each line, whose keys are the columns."""

import json
import re
from typing import Any

import numpy as np
import pyarrow as pa

from rxtrading.sources.tables.arrays import plain
from rxtrading.sources.tables.delimited import Delimited, Rows
from rxtrading.sources.tables.header import HEAD_LINES, Header
from rxtrading.system.errors import InputError

_REMARK = rb"(?:#|//|```)"  # a comment, or the fence of a pasted block
_TYPES = {str: pa.string(), int: pa.int64(), float: pa.float64(), bool: pa.bool_()}


def first_objects(head: bytes) -> list[dict[str, Any]]:
    """The objects at the head of a text, or none if it is not JSON lines."""
    if not (start := re.match(rb"(?:\xef\xbb\xbf)?(?:\s|%b.*\n)*+(?=\{)" % _REMARK, head)):
        return []
    lines = head[start.end() :].split(b"\n", HEAD_LINES)[:HEAD_LINES]
    objects = list(map(_object, lines))
    if objects[0] is None and (len(lines[0].strip()) < 2 or not any(objects[1:2])):
        return []  # and not just a first line that is damaged
    return [found for found in objects if found is not None]


def is_other_json(head: bytes) -> bool:
    """Whether a text begins as an array, or as an object that goes over several lines."""
    begins = re.match(rb'(?:\xef\xbb\xbf)?\s*(\[\s*[{\[]|\{\s*")', head)
    return bool(begins) and not first_objects(head)


class JsonLines(Delimited):
    """Arrow parses a block whose values have the types of the first ones, and `json` any other."""

    def __init__(self, name: str, header: Header, first: list[dict[str, Any]]) -> None:
        super().__init__(name, header)
        self._keys = {field: header.names[place] for field, place in header.cells().items()}
        types = {}
        for field, key in self._keys.items():
            seen = {type(row[key]) for row in first if row.get(key) is not None}
            seen -= {int} if field in header.wanted.numbers else set()
            kind = float if float in seen or not seen else seen.pop()
            types[key] = _TYPES.get(kind, pa.string())
        self._schema = pa.schema(types)

    def parse(self, block: bytes, first: int, last: int, decimal: str | None) -> Rows:
        from pyarrow import json as arrow_json

        try:
            block.decode()
            table = arrow_json.read_json(
                pa.BufferReader(block),
                arrow_json.ReadOptions(use_threads=False, block_size=len(block) + 1),
                arrow_json.ParseOptions(self._schema, unexpected_field_behavior="ignore"),
            )
            if len(table) == last + 1 - first:
                columns = {field: plain(table[key]) for field, key in self._keys.items()}
                return Rows(columns, np.arange(first, last + 1), {}, last)
        except (pa.ArrowInvalid, UnicodeError):
            pass
        return self._line_by_line(block, first, last)

    def _line_by_line(self, block: bytes, first: int, last: int) -> Rows:
        objects, faults = {}, {}
        for line, text in enumerate(block.split(b"\n"), first):
            if (found := _object(text, parse_float=str, parse_int=str)) is not None:
                objects[line] = found
            elif text.strip() and not re.match(rb"\s*" + _REMARK, text):
                faults[line] = InputError("the line is not a JSON object")
        columns = {
            field: plain(pa.array([_text(row.get(key)) for row in objects.values()], pa.string()))
            for field, key in self._keys.items()
        }
        return Rows(columns, np.array(list(objects), np.int64), faults, last)

    def _end_of_rows(self, text: bytes) -> int:
        return text.rfind(b"\n") + 1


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
