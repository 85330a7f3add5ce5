"""A pattern is an immutable tree, built from `step` with methods, `|` and `&`."""

import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from types import EllipsisType
from typing import Any, Literal, get_args

from rxtrading.core.errors import ParameterError, check_choice, check_count, unknown
from rxtrading.core.text import describe, describe_call
from rxtrading.core.time import Duration, format_duration, parse_duration
from rxtrading.engine.expression import Indicator, condition_of
from rxtrading.engine.graph import in_order
from rxtrading.engine.taken import is_taken
from rxtrading.patterns.matches import SoFar

MAX_STEPS = 64
MAX_STEPS_AT_ONCE = 8  # the number of an And's transitions grows exponentially with its steps
MAX_MATCH_EVENTS = 10_000

Contiguity = Literal["strict", "relaxed", "any"]
Where = Indicator | Callable[[Any], object] | Callable[[Any, SoFar], object]


class Condition:
    """A test of an event: an expression, or a function that may also take the match so far."""

    def __init__(self, test: Where | None, owner: str) -> None:
        self.test: Any = _anything if test is None else test
        self.title = f"the condition of {owner}"
        self.is_expression = isinstance(test, Indicator)
        self.steps: set[str] = set()
        """The steps whose events an expression reads."""
        if isinstance(test, Indicator):
            self.steps = {it.arguments[0] for it in in_order(condition_of(test)) if is_taken(it)}
        elif not callable(self.test):
            raise ParameterError(
                f"a condition must be an expression such as close > open, or a function of the "
                f"event, not {test!r}"
            )
        self.looks_back = not self.is_expression and _required_arguments(self.test) == 2

    def __repr__(self) -> str:
        return describe(self.test)


def step(name: str, where: Where | None = None) -> "Pattern":
    """Match one event for which `where` holds; by default, any.

    It is an expression, or a function of the event and perhaps of the match so far.

    >>> from rxtrading.indicators import close, open, taken
    >>> step("up", close > open).then(step("on", close > taken("up").high))
    step('up', close > open).then(step('on', close > taken('up').high), 'relaxed')
    """
    if not isinstance(name, str) or not name:
        raise ParameterError(f"a step needs a name, as in step('dip', condition), not {name!r}")
    return Step(name, Condition(where, f"step {name!r}"))


class Pattern:
    """A sequence of events to look for. Start from `step`; each method returns a new pattern.

    `a | b` matches either. `a & b` matches both in any order, with up to 8 steps, and one event may
    serve both.
    """

    _not_an_operator = "a pattern is not an operator: use match(pattern)"

    def _compared_by(self) -> list[Any]:
        """Return what a checkpoint compares, where a user's function refers to this pattern."""
        return [repr(self), *(each.test for each in conditions_of(self))]

    def then(
        self,
        following: "Pattern",
        *,
        contiguity: Contiguity = "relaxed",
        within: Duration | None = None,
    ) -> "Pattern":
        """Match this pattern and then `following`, which must end `within` that time after it.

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
        """Match this pattern and then the absence of any event that meets `where`.

        With `within`, the absence lasts that long, and then the pattern goes on. Otherwise it
        lasts up to and including the event that the next step takes or, if `strict`, for the
        next event only.
        """
        if _contiguity(contiguity) == "any" or (contiguity == "strict" and within is not None):
            raise ParameterError("an absence is either relaxed, or strict with no within")
        length = None if within is None else parse_duration(within, "within")
        absence = No(Condition(where, "then_no"), length)
        return Then(_required(self, "come before an absence"), absence, contiguity)

    def times(
        self,
        count: int | tuple[int, int | None],
        most: int | EllipsisType | None = ...,
        *,
        contiguity: Contiguity = "relaxed",
        greedy: bool = False,
        until: Where | None = None,
    ) -> "Pattern":
        """Repeat this pattern `count` times, or `count` to `most` times; `None` is no limit.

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
        return Repeat(
            _required(self, "repeat"), fewest, most, _contiguity(contiguity), greedy, stop
        )

    def one_or_more(
        self,
        *,
        contiguity: Contiguity = "relaxed",
        greedy: bool = False,
        until: Where | None = None,
    ) -> "Pattern":
        """Repeat this pattern at least once, as `times(1, None)` does."""
        return self.times(1, None, contiguity=contiguity, greedy=greedy, until=until)

    def optional(self, *, greedy: bool = False) -> "Pattern":
        """Match this pattern once or not at all, as `times(0, 1)` does."""
        return self.times(0, 1, greedy=greedy)

    def within(self, duration: Duration) -> "Pattern":
        """Require this pattern to end at most `duration` after its first event."""
        return Within(self, parse_duration(duration, "within"), False)

    def __or__(self, other: "Pattern") -> "Pattern":
        """Match either this pattern or the other."""
        return Either(
            _required(self, "be one side of an Or"), _required(other, "be one side of an Or")
        )

    def __and__(self, other: "Pattern") -> "Pattern":
        """Match both patterns, in any order. They may overlap, and one event may serve both."""
        both = Both(
            _required(self, "be one side of an And"), _required(other, "be one side of an And")
        )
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
    """Yield the pattern and all its parts. Saved cursors rely on this order."""
    yield pattern
    for part in vars(pattern).values():
        if isinstance(part, Pattern):
            yield from nodes_of(part)


def conditions_of(pattern: Pattern) -> list[Condition]:
    """Return the conditions that the user gave, once for each place in the pattern."""
    parts = (part for node in nodes_of(pattern) for part in vars(node).values())
    return [part for part in parts if isinstance(part, Condition) and part.test is not _anything]


def step_names(pattern: Pattern) -> list[str]:
    return list(dict.fromkeys(node.name for node in nodes_of(pattern) if isinstance(node, Step)))


def check_pattern(pattern: Pattern, skip: str, *, flush: bool) -> None:
    """Refuse a pattern that cannot run with these options."""
    if may_be_empty(as_pattern(pattern)):
        raise ParameterError("every step of this pattern is optional: one must be required")
    if waits_forever(pattern) and not flush:
        raise ParameterError(
            "this pattern ends in an absence or a greedy step that nothing would ever confirm: "
            "give it a within"
        )
    _check_taken(pattern, [])
    names = step_names(pattern)
    to_a_step = [f"{strategy}:{name}" for strategy in ("to_first", "to_last") for name in names]
    if skip not in ("none", "to_next", "past_last", *to_a_step):
        raise ParameterError(
            f"skip must be none, to_next, past_last, to_first:STEP or to_last:STEP, not {skip!r}; "
            f"the steps are {', '.join(names)}"
        )


def _check_taken(pattern: Pattern, earlier: list[str]) -> None:
    """Refuse a condition that reads a step which cannot have taken an event before it."""
    if isinstance(pattern, Repeat | Both):
        earlier = earlier + step_names(pattern)
    for part in vars(pattern).values():
        if isinstance(part, Condition) and (others := part.steps.difference(earlier)):
            raise unknown("earlier step", min(others), dict.fromkeys(earlier))
        if isinstance(part, Pattern):
            _check_taken(part, earlier)
            earlier = earlier + step_names(part) if isinstance(pattern, Then) else earlier


def count_steps(pattern: Pattern) -> int:
    return sum(isinstance(node, Step | No) for node in nodes_of(pattern))


def may_be_empty(pattern: Pattern) -> bool:
    """Return whether the pattern can match without taking an event."""
    match pattern:
        case Then():
            return may_be_empty(pattern.first) and may_be_empty(pattern.second)
        case Within():
            return may_be_empty(pattern.body)
        case Repeat():
            return pattern.least == 0
    return False


def waits_forever(pattern: Pattern) -> bool:
    """Return whether it ends in an absence or greedy step that only the input's end confirms."""
    match pattern:
        case Then(second=No(length=None), contiguity=contiguity):
            return contiguity == "relaxed" or waits_forever(pattern.first)
        case Then():
            skipped = may_be_empty(pattern.second) and waits_forever(pattern.first)
            return skipped or waits_forever(pattern.second)
        case Either() | Both():
            return waits_forever(pattern.first) or waits_forever(pattern.second)
        case Repeat(greedy=True, most=None, until=None, contiguity="relaxed"):
            return True
        case Repeat():
            return waits_forever(pattern.body)
    return False


def _anything(event: Any) -> bool:
    return True


def _required_arguments(test: Callable[..., object]) -> int:
    try:
        parameters = inspect.signature(test).parameters.values()
    except ValueError:  # some built-ins have no signature
        return 1
    return sum(
        each.default is each.empty and each.kind <= each.POSITIONAL_OR_KEYWORD
        for each in parameters
    )


def as_pattern(value: Pattern) -> Pattern:
    if isinstance(value, Indicator):
        raise ParameterError(f"an expression is not a pattern: write step('a', {value!r})")
    if not isinstance(value, Pattern):
        raise ParameterError(f"expected a pattern, such as step('dip', condition), not {value!r}")
    return value


def _required(pattern: Pattern, role: str) -> Pattern:
    if may_be_empty(as_pattern(pattern)):
        raise ParameterError(f"a pattern that is wholly optional cannot {role}")
    return pattern


def _contiguity(value: Contiguity) -> Contiguity:
    check_choice("contiguity", value, get_args(Contiguity))
    return value
