"""The fields that operators add to an event."""

from rxtrading.core.schema import Field, Schema
from rxtrading.engine.core import Indicator
from rxtrading.engine.naming import check_free, column_names

__all__ = ["added_fields", "check_free", "column_names"]


def added_fields(named: dict[str, Indicator], given: Schema) -> list[Field]:
    """The fields that these indicators add to events of the `given` schema."""
    from rxtrading.engine.fields import fields_for  # it loads the compiler

    return fields_for(named, given)
