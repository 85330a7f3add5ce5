"""The former place of these names, until the last imports have moved."""

from rxtrading.engine.fields import added_fields, check_free, column_names

__all__ = ["added_fields", "check_free", "column_names"]
