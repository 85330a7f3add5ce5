"""The built-in indicators by name, for the command line and for pattern files."""

import difflib
import inspect
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple

from rxtrading import indicators
from rxtrading.core.errors import ParameterError
from rxtrading.core.time import TIME_FIELDS
from rxtrading.engine.expression import Indicator, graph_of
from rxtrading.engine.graph import field_names, in_order

Maker = Callable[..., Indicator]

# Each group's families, which are files or folders of the library.
GROUPS = {
    "overlap studies": ("averages", "adaptive", "matypes", "channels", "stops"),
    "momentum": ("rates", "convergence", "strength", "stochastics"),
    "trend": ("trend", "trendiness"),
    "volatility": ("volatility",),
    "volume": ("volume",),
    "cycles": ("cycles", "filters"),
    "statistics": ("descriptive", "least_squares", "ranks"),
    "price transforms": ("prices",),
    "math": ("math_operators", "math_transforms"),
    "candle patterns": ("candles",),
}
_TWO_SERIES = "high=close,low=volume"
# Listings and messages put only a space between named parameters, and people copy them.
_BETWEEN_PARAMETERS = re.compile(r"[,:]|(?<=\w) +(?=\w+=)")


class CatalogEntry(NamedTuple):
    """One line of `rxtrading indicators`."""

    name: str
    description: str
    outputs: str
    parameters: str
    group: str
    inputs: str


@cache
def built_ins() -> dict[str, Maker]:
    """Return each built-in indicator's maker, in the order of their names."""
    public = {name: getattr(indicators, name) for name in dir(indicators)}
    return {name: make for name, make in public.items() if _group(make)}


def entries(*words: str) -> list[CatalogEntry]:
    """Return the built-ins that have all the words in their name, group or description."""
    found = [
        _entry(name, make)
        for name, make in built_ins().items()
        if all(_has(word.lower(), name, make) for word in words)
    ]
    if not found:
        wanted = " ".join(words)
        raise ParameterError(
            f"no indicator has {wanted!r} in its name, group or description: {suggestion(wanted)}"
            "`rxtrading indicators` lists them all"
        )
    return found


def suggestion(name: str) -> str:
    """Return a question that offers the names nearest to a wrong one, or nothing.

    >>> suggestion("hammer"), suggestion("Keltner"), suggestion("zzz")
    ('did you mean cdlhammer or cdlinvertedhammer? ', 'did you mean kc or sqzmom? ', '')
    """
    word, names = re.split(r"\W", name.lower())[0], built_ins()
    near = [word] if word in names else []
    if len(word) > 3 and not near:
        near = [each for each in names if _has(word, each, names[each])]
        near.sort(key=lambda each: word not in each)
    *others, last = (near or difflib.get_close_matches(word, names) or [""])[:3]
    return last and f"did you mean {', '.join(others)}{' or ' if others else ''}{last}? "


def _has(word: str, name: str, make: Maker) -> bool:
    text = f"{_group(make)} {_description(make)}".lower()
    return word in name or bool(re.search(rf"(?<!\w){re.escape(word)}", text))


def _entry(name: str, make: Maker) -> CatalogEntry:
    made = make()
    outputs, inputs = " ".join(made.output_names), " ".join(_inputs(made))
    return CatalogEntry(name, _description(make), outputs, _parameters(make), _group(make), inputs)


def _description(make: Maker) -> str:
    return (make.__doc__ or "").partition("\n")[0].removesuffix(".")


def _group(make: Maker) -> str:
    """Return the maker's group, or `""` for a name that is not in the catalog."""
    family = make.__module__.partition(".library.")[2].partition(".")[0]
    return next((group for group, families in GROUPS.items() if family in families), "")


def _inputs(made: Indicator) -> list[str]:
    return [name for name in field_names(graph_of(made)) if name not in TIME_FIELDS]


def _parameters(make: Maker) -> str:
    parameters = inspect.signature(make).parameters.values()
    return " ".join(f"{each.name}={each.default}" for each in parameters)


def default_spec(name: str) -> str:
    """Return a built-in with its defaults spelled out, as `parse_indicator` takes it.

    >>> default_spec("obv"), default_spec("correl")
    ('obv', 'correl:timeperiod=30,high=close,low=volume')
    """
    make = built_ins()[name]
    words = [word for word in _parameters(make).split() if not word.endswith("=None")]
    words += [_TWO_SERIES] * _lacks_inputs(make())
    return f"{name}:{','.join(words)}" if words else name


def _lacks_inputs(made: Indicator) -> bool:
    return any(node.unbound for node in in_order(graph_of(made)))


def parse_indicator(spec: str, timezone: str | None = None) -> tuple[str, Indicator]:
    """Return the column's name and the indicator for `[COLUMN=]NAME[:PARAMETER,...]`.

    Parameters go by position or as `key=value`. `input=other` replaces an input by a field or by
    a built-in at its defaults. `timezone` goes to an indicator that takes one. Nothing is
    evaluated as code.

    >>> [parse_indicator(spec)[0] for spec in ("obv", "macd:12,26,9", "fast=ema:38")]
    ['obv', 'macd_12_26_9', 'fast']
    """
    head, colon, tail = spec.partition(":")
    column, named, name = (part.strip() for part in head.rpartition("="))
    words = [word.strip() for word in _BETWEEN_PARAMETERS.split(tail)] if colon else []
    try:
        if named and not re.fullmatch(r"[^\W\d_]\w*", column):
            raise ParameterError("a column's name is a letter, then letters, digits or _")
        made = _build(name.lower(), words, timezone)
    except ParameterError as error:
        raise ParameterError(f"indicator {spec!r}: {error}") from None
    return column or re.sub(r"\s*=\s*", "_", "_".join([name.lower(), *words])), made


def _build(name: str, words: list[str], timezone: str | None) -> Indicator:
    if name not in built_ins():
        raise ParameterError(
            f"there is no such indicator: {suggestion(name)}Write it as in rsi:14 or "
            "macd:12,26,9; `rxtrading indicators` lists them all"
        )
    make = built_ins()[name]
    signature = inspect.signature(make)
    by_place: list[Any] = []
    by_name: dict[str, Any] = {}
    try:
        for word in words:
            key, keyed, value = (part.strip() for part in word.rpartition("="))
            if key in by_name or (by_name and not keyed):
                raise TypeError("give each parameter once, and those with names last")
            if keyed:
                by_name[key] = _value(value)
            else:
                by_place.append(_value(value))
        inputs = {key: by_name.pop(key) for key in _inputs(make()) if key in by_name}
        signature.bind(*by_place, **by_name)
    except TypeError as error:
        raise ParameterError(f"{error}; {name} takes {_parameters(make) or 'none'}") from None
    if "timezone" in signature.parameters:
        by_name.setdefault("timezone", timezone)
    made = make(*by_place, **by_name)
    sources = {key: _source(key, value, timezone) for key, value in inputs.items()}
    made = made.of(**sources) if sources else made
    if _lacks_inputs(made):
        example = f"{name}:{','.join([*(word for word in words if '=' not in word), ''])}"
        raise ParameterError(f"{name} takes two series: name both, as in {example}{_TWO_SERIES}")
    return made


def _source(key: str, word: object, timezone: str | None) -> Indicator | str:
    if not isinstance(word, str) or not word.isidentifier():
        raise ParameterError(f"{key} is an input: give a field or an indicator, not {word!r}")
    return _build(word, [], timezone) if word in built_ins() else word


def _value(word: str) -> int | float | str:
    for number in (int, float):
        with suppress(ValueError):
            return number(word)
    return word
