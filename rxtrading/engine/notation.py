"""The former place of this name, until the last import has moved."""

from rxtrading.engine.expression import enclosed

__all__ = ["enclosed"]
