"""The parser of pattern files: TOML text that describes a pattern over bars and indicators."""

import keyword
import operator
import re
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import reduce
from typing import Any, NamedTuple, get_args

from rxtrading.core.errors import InputError, ParameterError, check_choice, unknown
from rxtrading.core.timetable import parse_width
from rxtrading.engine.expression import Indicator, looks_across, node_of
from rxtrading.engine.graph import in_order
from rxtrading.indicators.catalog import parse_indicator
from rxtrading.patterns.condition_text import ConditionReader, Written, stray_character
from rxtrading.patterns.pattern import Contiguity, Pattern, check_pattern, step

MAX_FILE_CHARACTERS = 64_000
MAX_ENTRIES = 32
MAX_NESTING = 4

BAR_FIELDS = ("symbol", "open", "high", "low", "close", "volume")
MATCH_COLUMNS = ("symbol", "time", "start", "end", "pattern", "steps", "close")

_TYPE_NAMES = {
    str: "text in quotes",
    int: "a whole number",
    bool: "true or false",
    dict: "a table, under a heading in [single] brackets",
    list: "a list of tables, each under a heading in [[double]] brackets",
}
_Keys = dict[str, tuple[type, ...]]
_FILE_KEYS: _Keys = {
    **dict.fromkeys(["name", "window", "hours", "within", "skip"], (str,)),
    **dict.fromkeys(["indicators", "columns"], (dict,)),
    "step": (list,),
}
_STEP_KEYS: _Keys = {
    **dict.fromkeys(["name", "when", "no", "contiguity", "within", "between", "until"], (str,)),
    **dict.fromkeys(["sequence", "either", "all"], (list,)),
    **dict.fromkeys(["optional", "greedy"], (bool,)),
    "times": (int, str),
}
_FORMS = ("when", "no", "sequence", "either", "all")


class PatternFile(NamedTuple):
    """The contents of a pattern file."""

    name: str
    window: str | None
    hours: str | None
    indicators: dict[str, Indicator]
    pattern: Pattern
    skip: str
    columns: dict[str, Written]
    """The columns shown for a match's last bar: its close, its indicators and `[columns]`."""


def parse_pattern_file(text: str, source: str, timezone: str | None) -> PatternFile:
    """Parse `text`. Raise an `InputError` that names `source` and the place of any mistake."""
    try:
        with _errors_at(source):
            return _parse(text, timezone)
    except ParameterError as error:
        raise InputError(str(error)) from None


def _parse(text: str, timezone: str | None) -> PatternFile:
    if len(text) > MAX_FILE_CHARACTERS:
        raise ParameterError(f"a pattern file may have {MAX_FILE_CHARACTERS:,} characters at most")
    try:
        table = tomllib.loads(text.removeprefix("\ufeff"))
    except (ValueError, RecursionError) as error:
        raise ParameterError(f"this is not valid TOML: {_with_its_line(error, text)}") from None
    _check_keys(table, _FILE_KEYS)
    window, skip = table.get("window"), table.get("skip", "none")
    if window is not None:
        parse_width(window)

    indicators, outputs = {}, list[str]()
    for name, spec in _entries(table, "indicators"):
        with _errors_at(f"indicators.{name}"):
            indicators[name] = made = parse_indicator(spec, timezone)[1]
            for output in [f"{name}_{each}" for each in made.output_names] or [name]:
                outputs.append(_check_name(output, [*BAR_FIELDS, *MATCH_COLUMNS, *outputs]))

    if "step" not in table:
        raise ParameterError(
            "it has no steps: add a [[step]] with a line such as when = 'close > 9'"
        )
    steps = _StepParser([*BAR_FIELDS, *outputs])
    pattern = steps.sequence(table["step"], "step", ())
    if "within" in table:
        pattern = pattern.within(table["within"])
    check_pattern(pattern, skip, flush=False)

    columns = {name: steps.column(name) for name in ["close", *outputs]}
    for name, formula in _entries(table, "columns"):
        with _errors_at(f"columns.{name}"):
            columns[_check_name(name, [*MATCH_COLUMNS, *columns])] = steps.column(formula)
    title, hours = table.get("name", ""), table.get("hours")
    return PatternFile(title, window, hours, indicators, pattern, skip, columns)


def _with_its_line(error: Exception, text: str) -> str:
    """Return a TOML error and the line it points at, as a pasted pattern shows no line numbers."""
    last = text.rstrip().count("\n") + 1
    message = str(error).replace("at end of document", f"at line {last}, the last")
    place = re.search(r"at line (\d+)", message)
    if not place:
        return message
    line = text.removeprefix("\ufeff").split("\n")[int(place[1]) - 1].strip()
    advice = stray_character(line)
    return f"{message} in {line[:80]!r}" + (f": {advice}" if advice else "")


class _StepParser:
    """A parser of steps. It reads them in order, so a condition can name only earlier steps."""

    def __init__(self, fields: list[str]) -> None:
        self._fields = fields
        self._names: list[str] = []
        self._in_other_branches: list[str] = []  # steps of an `either` that cannot have matched

    def column(self, text: str) -> Written:
        column = ConditionReader(self._fields, self._names).read(text, None)
        if looks_across(column) or any(node.fresh for node in in_order(node_of(column))):
            raise ParameterError(
                "a column sees only the bars of a match: name its indicator under [indicators]"
            )
        return column

    def sequence(self, tables: list[Any], key: str, path: tuple[int, ...]) -> Pattern:
        pattern = None
        for here, table in self._numbered(tables, key, path):
            with _errors_at(_label(key, here, table)):
                form = _form_of(table)
                if pattern is None:
                    pattern = self._first_step(table, form, here)
                    continue
                link = table.get("contiguity", "relaxed")
                if form == "no":
                    _refuse_keys(
                        table, set(_STEP_KEYS) - {"no", "contiguity", "within"}, "an absence"
                    )
                    banned = self._condition(table, "no")
                    pattern = pattern.then_no(banned, contiguity=link, within=table.get("within"))
                else:
                    following = self._repeated(table, form, here)
                    pattern = pattern.then(following, contiguity=link, within=table.get("within"))
        assert pattern is not None
        return pattern

    def _numbered(
        self, tables: list[Any], key: str, path: tuple[int, ...]
    ) -> Iterator[tuple[tuple[int, ...], Any]]:
        if not tables or not all(isinstance(table, dict) for table in tables):
            raise ParameterError(f"{key} must be {_TYPE_NAMES[list]}, such as [[step]]")
        if len(path) >= MAX_NESTING:
            raise ParameterError(f"steps may be nested {MAX_NESTING} deep at most")
        return (((*path, number), table) for number, table in enumerate(tables, 1))

    def _first_step(self, table: dict[str, Any], form: str, path: tuple[int, ...]) -> Pattern:
        """Parse a step that follows no other. Its `within` counts from its own first bar."""
        _refuse_keys(table, {"no", "contiguity"}, "a step that follows no other")
        if "within" in table and form == "when" and "times" not in table:
            raise ParameterError(
                "a single bar that follows no other is within any time: "
                "put within on a later step, on the group, or at the top of the file"
            )
        pattern = self._repeated(table, form, path)
        return pattern.within(table["within"]) if "within" in table else pattern

    def _repeated(self, table: dict[str, Any], form: str, path: tuple[int, ...]) -> Pattern:
        pattern = self._single(table, form, path)
        greedy = table.get("greedy", False)
        if "times" in table:
            until = self._condition(table, "until") if "until" in table else None
            count, between = _parse_times(table["times"]), table.get("between", "relaxed")
            if table.get("optional") and count[0] == 1:
                count = 0, count[1]
            pattern = pattern.times(*count, contiguity=between, greedy=greedy, until=until)
            return pattern.optional() if table.get("optional") and count[0] else pattern
        _refuse_keys(table, {"between", "until"}, "a step without times")
        if table.get("optional"):
            return pattern.optional(greedy=greedy)
        _refuse_keys(table, {"greedy"}, "a step without times or optional")
        return pattern

    def _single(self, table: dict[str, Any], form: str, path: tuple[int, ...]) -> Pattern:
        if form == "when":
            name = _check_name(table.get("name", "step" + "_".join(map(str, path))), self._names)
            where = self._condition(table, "when", *[name] * ("times" in table))
            self._names.append(name)
            return step(name, where)
        _refuse_keys(table, {"name"}, "a group: name the steps inside it")
        if form == "sequence":
            return self.sequence(table[form], form, path)
        parts, excluded, known = [], self._in_other_branches, len(self._names)
        for here, part in self._numbered(table[form], form, path):
            with _errors_at(_label(form, here, part)):
                parts.append(self._first_step(part, _form_of(part), here))
            if form == "either":
                self._in_other_branches = excluded + self._names[known:]
        self._in_other_branches = excluded
        joined: Pattern = reduce(operator.or_ if form == "either" else operator.and_, parts)
        return joined

    def _condition(self, table: dict[str, Any], key: str, *own: str) -> Written:
        earlier = [name for name in self._names if name not in self._in_other_branches]
        with _errors_at(key):
            reader = ConditionReader(self._fields, ["previous", *earlier, *own])
            return reader.read(table[key], "condition")


@contextmanager
def _errors_at(place: str) -> Iterator[None]:
    try:
        yield
    except ParameterError as error:
        raise ParameterError(f"{place}: {error}") from None


def _label(key: str, path: tuple[int, ...], table: dict[str, Any]) -> str:
    return f"{key} {path[-1]}" + (f" ({table['name']!r:.40})" if "name" in table else "")


def _form_of(table: dict[str, Any]) -> str:
    _check_keys(table, _STEP_KEYS)
    check_choice("between", table.get("between", "relaxed"), get_args(Contiguity))
    forms = [form for form in _FORMS if form in table]
    if len(forms) != 1:
        raise ParameterError(f"a step has exactly one of {', '.join(_FORMS)}")
    return forms[0]


def _check_keys(table: dict[str, Any], keys: _Keys) -> None:
    for key, value in table.items():
        if key not in keys and key in _FILE_KEYS:
            raise _misplaced(key)
        if key not in keys:
            raise unknown("key", key, sorted(keys))
        if type(value) not in keys[key]:
            wanted = " or ".join(_TYPE_NAMES[kind] for kind in keys[key])
            raise ParameterError(f"{key} must be {wanted}, not {value!r:.60}")


def _misplaced(key: str) -> ParameterError:
    return ParameterError(f"{key} belongs at the top of the file, above the first [heading]")


def _refuse_keys(table: dict[str, Any], keys: set[str], what: str) -> None:
    for key in table:
        if key in keys:
            raise ParameterError(f"{key!r} cannot be used on {what}")


def _entries(table: dict[str, Any], key: str) -> Iterator[tuple[str, str]]:
    entries: dict[str, str] = table.get(key, {})
    if len(entries) > MAX_ENTRIES:
        raise ParameterError(f"[{key}] may have {MAX_ENTRIES} entries at most")
    with _errors_at(key):
        for name in entries:
            if name in _FILE_KEYS:
                raise _misplaced(name)
            _check_name(name, [])
        _check_keys(entries, dict.fromkeys(entries, (str,)))
    return iter(entries.items())


def _check_name(name: str, taken: list[str]) -> str:
    if not re.fullmatch(r"[A-Za-z]\w{0,63}", name, re.ASCII) or keyword.iskeyword(name):
        raise ParameterError(
            f"{name[:70]!r} cannot be a name: use a letter, then up to 63 letters, digits or _, "
            "and no word such as and, or, not, if"
        )
    if name in taken or name == "previous":
        raise ParameterError(f"the name {name!r} is already taken: choose another")
    return name


def _parse_times(times: int | str) -> tuple[int, int | None]:
    found = re.fullmatch(r"(\d{1,9})(?:(\+)|-(\d{1,9}))?", str(times).replace(" ", ""))
    if not found:
        raise ParameterError(f'times must be as in 3, "2-4" or "1+", not {times!r:.60}')
    return int(found[1]), None if found[2] else int(found[3] or found[1])
