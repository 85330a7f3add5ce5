"""The former place of these names, until the last imports have moved."""

from rxtrading.engine.expression import *  # noqa: F403
