"""Choosing among numbered rules."""

from collections.abc import Iterable, Mapping

from rxtrading.core.errors import ParameterError


def chosen_rules(rules: Iterable[int] | None, known: Mapping[int, str]) -> list[int]:
    """The numbers in `rules`, in order; all that are `known` for `None`."""
    if not isinstance(rules, Iterable | None):
        raise ParameterError(f"rules must be a list of numbers, such as [1, 3], not {rules!r}")
    chosen = list(known if rules is None else rules)
    if not chosen or not all(rule in known for rule in chosen):
        raise ParameterError(f"rules must be some of the numbers 1 to {len(known)}, not {chosen}")
    return sorted(set(chosen))
