"""The fields that operators add to an event."""

from rxtrading.indicators.engine.core import Indicator
from rxtrading.indicators.engine.naming import check_free, column_names
from rxtrading.model.schema import Field, Schema

__all__ = ["added_fields", "check_free", "column_names"]


def added_fields(named: dict[str, Indicator], given: Schema) -> list[Field]:
    """The fields that these indicators add to events of the `given` schema."""
    from rxtrading.indicators.engine.fields import fields_for  # it loads the compiler

    return fields_for(named, given)
