"""A pattern is an immutable tree, built from `step` with methods, `|` and `&`."""

import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from types import EllipsisType
from typing import Any, Literal, get_args

from rxtrading.core.errors import ParameterError, check_choice, check_count
from rxtrading.core.text import describe, describe_call
from rxtrading.core.time import Duration, format_duration, parse_duration
from rxtrading.engine.core import Indicator
from rxtrading.patterns.expression import Expression
from rxtrading.patterns.matches import SoFar
from rxtrading.patterns.reading import fields_read

MAX_STEPS = 64
MAX_STEPS_AT_ONCE = 8  # the ways on from an And multiply with its steps
MAX_MATCH_EVENTS = 10_000

Contiguity = Literal["strict", "relaxed", "any"]
Where = Callable[[Any], object] | Callable[[Any, SoFar], object]


class Condition:
    """A user's test of an event. With two parameters, it is also given the match so far."""

    def __init__(self, test: Where | None, owner: str) -> None:
        _refuse_indicator(test, "a condition")
        if test is not None and not callable(test):
            raise ParameterError(f"a condition must be a function of the event, not {test!r}")
        self.test: Callable[..., object] = _anything if test is None else test
        self.title = f"the condition of {owner}"
        self.looks_back = _required_arguments(self.test) == 2

    def __repr__(self) -> str:
        return describe(self.test)


def step(name: str, where: Where | None = None) -> "Pattern":
    """One event for which `where(event)` or `where(event, so_far)` is true; by default, any.

    >>> step("dip", min).then(step("rise", max), within="5min")
    step('dip', min).then(step('rise', max).within('5min', from_previous=True), 'relaxed')
    """
    if not isinstance(name, str) or not name:
        raise ParameterError(f"a step needs a name, as in step('dip', condition), not {name!r}")
    return Step(name, Condition(where, f"step {name!r}"))


class Pattern:
    """A shape that events may have. Start from `step`; each method returns a new pattern."""

    _not_an_operator = "a pattern is not an operator: use match(pattern)"

    def then(
        self,
        following: "Pattern",
        *,
        contiguity: Contiguity = "relaxed",
        within: Duration | None = None,
    ) -> "Pattern":
        """This, and then `following`, which must end `within` that time of this one's end.

        `strict` looks at the very next event only, `relaxed` takes the first that fits, and
        `any` tries every one that fits.
        """
        following = as_pattern(following)
        if within is not None:
            following = Within(following, parse_duration(within, "within"), True)
        return Then(self, following, _contiguity(contiguity))

    def then_no(
        self,
        where: Where | None = None,
        *,
        contiguity: Literal["strict", "relaxed"] = "relaxed",
        within: Duration | None = None,
    ) -> "Pattern":
        """This, and then no event that meets `where`.

        With `within`, for that long, after which the pattern goes on. Otherwise up to and
        including the event that the next step takes or, if `strict`, for the next event only.
        """
        if _contiguity(contiguity) == "any" or (contiguity == "strict" and within is not None):
            raise ParameterError("an absence is either relaxed, or strict with no within")
        length = None if within is None else parse_duration(within, "within")
        absence = No(Condition(where, "then_no"), length)
        return Then(_solid(self, "come before an absence"), absence, contiguity)

    def times(
        self,
        count: int | tuple[int, int | None],
        most: int | EllipsisType | None = ...,
        *,
        contiguity: Contiguity = "relaxed",
        greedy: bool = False,
        until: Where | None = None,
    ) -> "Pattern":
        """This pattern `count` times, or from `count` to `most` times, where `None` is no limit.

        The two may also be given as a pair. `contiguity` holds between the rounds. A `greedy`
        step does not stop while it could take another event. No round begins on or after an
        event that meets `until`.
        """
        if isinstance(most, str) and most in get_args(Contiguity):
            raise ParameterError(f"give the contiguity by name: contiguity={most!r}")
        least, limit = count, count if most is ... else most
        if most is ... and isinstance(count, tuple) and len(count) == 2:
            least, limit = count
        fewest = check_count("times", least, 0, MAX_MATCH_EVENTS)
        most = None
        if limit is not None:
            most = check_count("times", limit, max(fewest, 1), MAX_MATCH_EVENTS)
        if greedy and (contiguity == "any" or not isinstance(self, Step)):
            raise ParameterError("greedy is for a single step, with strict or relaxed contiguity")
        stop = None if until is None else Condition(until, "until")
        return Repeat(_solid(self, "repeat"), fewest, most, _contiguity(contiguity), greedy, stop)

    def one_or_more(
        self,
        *,
        contiguity: Contiguity = "relaxed",
        greedy: bool = False,
        until: Where | None = None,
    ) -> "Pattern":
        """Short for `times(1, None)`."""
        return self.times(1, None, contiguity=contiguity, greedy=greedy, until=until)

    def optional(self, *, greedy: bool = False) -> "Pattern":
        """Short for `times(0, 1)`."""
        return self.times(0, 1, greedy=greedy)

    def within(self, duration: Duration) -> "Pattern":
        """This pattern, ending at most `duration` after its first event."""
        return Within(self, parse_duration(duration, "within"), False)

    def __or__(self, other: "Pattern") -> "Pattern":
        """The matches of this pattern, and those of the other."""
        return Either(_solid(self, "be one side of an Or"), _solid(other, "be one side of an Or"))

    def __and__(self, other: "Pattern") -> "Pattern":
        """Both patterns, in any order. They may overlap, and one event may serve both."""
        both = Both(_solid(self, "be one side of an And"), _solid(other, "be one side of an And"))
        if count_steps(both) > MAX_STEPS_AT_ONCE:
            raise ParameterError(f"an And may hold at most {MAX_STEPS_AT_ONCE} steps")
        return both

    def __bool__(self) -> bool:
        raise ParameterError("join patterns with & and |, not with `and` and `or`")

    def __post_init__(self) -> None:
        if count_steps(self) > MAX_STEPS:
            raise ParameterError(f"a pattern may hold at most {MAX_STEPS} steps")


@dataclass(frozen=True, eq=False, repr=False)
class Step(Pattern):
    name: str
    where: Condition

    def __repr__(self) -> str:
        return describe_call("step", self.name, self.where)


@dataclass(frozen=True, eq=False, repr=False)
class No(Pattern):
    where: Condition
    length: int | None

    def __repr__(self) -> str:
        return describe_call("no", self.where, within=self.length and format_duration(self.length))


@dataclass(frozen=True, eq=False, repr=False)
class Then(Pattern):
    first: Pattern
    second: Pattern
    contiguity: Contiguity

    def __repr__(self) -> str:
        return describe_call(f"{self.first!r}.then", self.second, self.contiguity)


@dataclass(frozen=True, eq=False, repr=False)
class Either(Pattern):
    first: Pattern
    second: Pattern

    def __repr__(self) -> str:
        return f"({self.first!r} | {self.second!r})"


@dataclass(frozen=True, eq=False, repr=False)
class Both(Pattern):
    first: Pattern
    second: Pattern

    def __repr__(self) -> str:
        return f"({self.first!r} & {self.second!r})"


@dataclass(frozen=True, eq=False, repr=False)
class Repeat(Pattern):
    body: Pattern
    least: int
    most: int | None
    contiguity: Contiguity
    greedy: bool
    until: Condition | None

    def __repr__(self) -> str:
        name, count = f"{self.body!r}.times", (self.least, self.most)
        return describe_call(name, count, self.contiguity, greedy=self.greedy, until=self.until)


@dataclass(frozen=True, eq=False, repr=False)
class Within(Pattern):
    body: Pattern
    length: int
    from_previous: bool
    """Whether the time runs from the event before the body, and not from its first."""

    def __repr__(self) -> str:
        length = format_duration(self.length)
        return describe_call(f"{self.body!r}.within", length, from_previous=self.from_previous)


def nodes_of(pattern: Pattern) -> Iterator[Pattern]:
    """The pattern and all its parts, in an order that never changes."""
    yield pattern
    for part in vars(pattern).values():
        if isinstance(part, Pattern):
            yield from nodes_of(part)


def conditions_of(pattern: Pattern) -> list[Condition]:
    parts = (part for node in nodes_of(pattern) for part in vars(node).values())
    return [part for part in parts if isinstance(part, Condition)]


def tests_of(pattern: Pattern) -> list[Any]:
    """The conditions that the user gave."""
    return [each.test for each in conditions_of(pattern) if each.test is not _anything]


def read_by(pattern: Pattern) -> set[str]:
    """The fields of the events that its conditions are known to read."""
    each = (it.reads if isinstance(it, Expression) else fields_read(it) for it in tests_of(pattern))
    return set().union(*each)


def count_steps(pattern: Pattern) -> int:
    return sum(isinstance(node, Step | No) for node in nodes_of(pattern))


def may_be_empty(pattern: Pattern) -> bool:
    """Whether the pattern can be passed without taking an event."""
    match pattern:
        case Then():
            return may_be_empty(pattern.first) and may_be_empty(pattern.second)
        case Within():
            return may_be_empty(pattern.body)
        case Repeat():
            return pattern.least == 0
    return False


def waits_for_ever(pattern: Pattern) -> bool:
    """Whether it ends in an absence or a greedy step that only the input's end could confirm."""
    match pattern:
        case Then(second=No(length=None), contiguity=contiguity):
            return contiguity == "relaxed" or waits_for_ever(pattern.first)
        case Then():
            skipped = may_be_empty(pattern.second) and waits_for_ever(pattern.first)
            return skipped or waits_for_ever(pattern.second)
        case Either() | Both():
            return waits_for_ever(pattern.first) or waits_for_ever(pattern.second)
        case Repeat(greedy=True, most=None, until=None, contiguity="relaxed"):
            return True
        case Repeat():
            return waits_for_ever(pattern.body)
    return False


def _anything(event: Any) -> bool:
    return True


def _required_arguments(test: Callable[..., object]) -> int:
    try:
        parameters = inspect.signature(test).parameters.values()
    except ValueError:  # some built-ins do not tell
        return 1
    return sum(
        each.default is each.empty and each.kind <= each.POSITIONAL_OR_KEYWORD
        for each in parameters
    )


def _refuse_indicator(value: object, role: str) -> None:
    if isinstance(value, Indicator):
        raise ParameterError(
            f"an indicator cannot be {role}: add it to the events first, as in "
            "with_indicators(hot=rsi(14) > 70), and then write step('a', lambda bar: bar.hot)"
        )


def as_pattern(value: Pattern) -> Pattern:
    _refuse_indicator(value, "a pattern")
    if not isinstance(value, Pattern):
        raise ParameterError(f"expected a pattern, such as step('dip', condition), not {value!r}")
    return value


def _solid(pattern: Pattern, role: str) -> Pattern:
    if may_be_empty(as_pattern(pattern)):
        raise ParameterError(f"a pattern that is wholly optional cannot {role}")
    return pattern


def _contiguity(value: Contiguity) -> Contiguity:
    check_choice("contiguity", value, get_args(Contiguity))
    return value
