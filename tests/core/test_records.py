"""A `Row` behaves as Python's own records do."""

import copy
import pickle

import pytest

from rxtrading import Row

FIELDS = {"symbol": "A", "time": 60, "rsi": None, "items": 2, "values": 3, "self": 4}


def test_a_row_unpacks_like_a_dict():
    row = Row(FIELDS)
    assert dict(row) == {**row} == row._asdict() == FIELDS
    assert Row(**row) == Row(row) == row
    assert Row(**row, more=1)._fields == (*FIELDS, "more")
    assert (row.items, row.values, "rsi" in row, "macd" in row) == (2, 3, True, False)


def test_replace_gives_a_new_row_with_its_fields_in_place():
    row = Row(FIELDS)
    changed = row._replace(self=5, time=120)
    assert list(dict(changed).items()) == list((FIELDS | {"time": 120, "self": 5}).items())
    assert dict(row) == FIELDS


def test_replace_refuses_a_field_that_the_row_lacks():
    with pytest.raises(ValueError, match="'rs': did you mean rsi"):
        Row(FIELDS)._replace(rs=1)


@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]
)
@pytest.mark.parametrize("fields", [FIELDS, {"keys": 1}, {}])
def test_a_row_is_copied_and_pickled(clone, fields):
    assert clone(Row(fields))._asdict() == fields


def test_a_field_named_keys_is_read_and_replaced_like_any_other():
    row = Row(symbol="A", keys=7)
    assert (row.keys, row["keys"], row._replace(keys=8).keys) == (7, 7, 8)
    assert Row(**row._asdict()) == row


def test_a_row_cannot_be_changed_or_iterated():
    row = Row(FIELDS)
    with pytest.raises(AttributeError, match="_replace"):
        row.rsi = 1
    with pytest.raises(AttributeError, match="_replace"):
        del row.rsi
    with pytest.raises(TypeError, match="not iterable"):
        list(row)
