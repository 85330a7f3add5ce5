"""The matcher: it runs the kernel over a burst, and gives it what only Python can."""

import ctypes
from collections.abc import Callable, Sequence
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rxtrading.core.columns import part_of
from rxtrading.core.streams.scope import log
from rxtrading.core.symbols import Codes
from rxtrading.core.system import short_runs
from rxtrading.engine.columnar import Column, as_list
from rxtrading.patterns import _matcher_kernel as kernel
from rxtrading.patterns._taken_kernel import EACH
from rxtrading.patterns.conditions import Conditions
from rxtrading.patterns.matches import Steps, TakenSoFar, Taking
from rxtrading.patterns.partial_matches import Ints, PartialMatches
from rxtrading.patterns.pattern import MAX_MATCH_EVENTS, Pattern
from rxtrading.patterns.residual_loop import NO_TESTS, ResidualLoop
from rxtrading.patterns.transitions import EVENT, Transitions

NO_TIMES = np.empty(0, np.int64)
_NO_ANSWERS = np.empty(0, np.int8)
_CALLBACK = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64)
# The kernel returns after so much work: to be compiled, or so that Python sees a Ctrl-C.
_WORK_IN_PYTHON, _WORK_COMPILED = 2**11, 2**22
_WORK_OF_A_TEST = 10  # of a residual in Python, with its share of the row
_SLOW_TESTS = 100_000


class Found(NamedTuple):
    """A complete match, with the row, the phase of that row and the key that brought it about."""

    end: int
    known: int
    """When it became known, if that was by the clock."""
    row: int
    phase: int
    slot: int
    steps: Steps


class MatcherInput(NamedTuple):
    """A burst as the matcher takes it. `answers` may stop short of the burst's end."""

    burst: Any
    answers: NDArray[np.int8]
    values: Sequence[Column]
    previous: Sequence[Any] = ()
    """The event of its key before each, if a function takes the match so far."""
    guard: Callable[[Any], Any] | None = None
    """What every event goes through on its way to a function."""


class LimitExceeded(Exception):
    """The key in this slot has too many partial matches, or one with too many events."""


class Matcher:
    """A pattern and its partial matches. A key is known by its slot."""

    def __init__(
        self, pattern: Pattern, conditions: Conditions, skip: str, most: int, *, may_evict: bool
    ) -> None:
        self._conditions, self._transitions = conditions, Transitions(pattern, conditions.all)
        self.partials = PartialMatches(self._transitions, len(conditions.residuals.values))
        shared = self._shared = self.partials.shared
        strategy, _, step = skip.partition(":")
        shared.skip = kernel.SKIPS.index(strategy)
        shared.skip_to = self._transitions.steps.index(step) if step else -1
        shared.most, shared.longest, shared.may_evict = most, MAX_MATCH_EVENTS, may_evict
        shared.conditions = len(conditions.all)
        self._kernel = short_runs.TieredKernel(kernel.run)
        self._loop = ResidualLoop(conditions.residuals, self._transitions.steps)
        self._tests, self._is_bound = NO_TESTS, False
        self._rows_and_tests = self._slow_tests = 0
        self._failure: BaseException | None = None
        self._callback: Any = None
        self._address: int | None = None

    def take(
        self, events: MatcherInput, slots: Codes, times: Ints, starts: Ints, watermarks: Ints
    ) -> tuple[list[Found], BaseException | None]:
        """Offer each event to its key. Return the matches, up to any error, and that error.

        The `starts` of bars and the `watermarks` move all keys' clocks, unless they are empty.
        """
        count = len(events.answers)
        self._events, self._listed = events, list[list[Any]]()
        self._rows_and_tests += count
        self._kernel.expect(2 * count)
        if self._loop.note_types(events.values) or self._loop.reads_globals:
            self._tests, self._is_bound = NO_TESTS, False
        slots, answers = slots[:count].astype(np.int32), events.answers.ravel()
        self._answers = answers.data
        return self._run(
            kernel.Rows(EVENT, slots, times, starts, watermarks, answers, NO_TESTS.cells), events
        )

    def expire(self, slots: Any, kind: int, time: int = 0) -> tuple[list[Found], Any]:
        """Move these keys' clocks to `time`, or for the other kinds to the end."""
        times, others = np.full(len(slots), time), (NO_TIMES, NO_TIMES, _NO_ANSWERS, NO_TESTS.cells)
        rows = kernel.Rows(kind, np.array(slots, np.int32), times, *others)
        found, error = self._run(rows, MatcherInput((), _NO_ANSWERS, ()))
        return [each._replace(row=0) for each in found], error

    @property
    def row(self) -> int:
        """The row at which it has stopped."""
        return self._shared.row  # type: ignore[no-any-return]

    def keep_keys(self, slots: NDArray[np.intp]) -> None:
        self.partials.keep_keys(slots)
        self._tests, self._is_bound = NO_TESTS, False

    def take_evicted(self) -> int:
        count, self._shared.evicted = self._shared.evicted, 0
        return count  # type: ignore[no-any-return]

    def _run(
        self, rows: kernel.Rows, events: MatcherInput
    ) -> tuple[list[Found], BaseException | None]:
        shared, partials, found = self._shared, self.partials, list[Found]()
        shared.row, shared.held_row, grown_at = 0, -1, -1
        while True:
            is_settled = self._kernel.is_compiled and self._bind()
            if len(self._tests.cells) and not len(rows.cells) and events.values:
                rows = rows._replace(cells=self._loop.cells(events.values))
            most_work = _WORK_COMPILED if is_settled else _WORK_IN_PYTHON
            trees, tests = self._transitions.trees, self._tests
            status = self._kernel(
                partials.tables, trees, tests, rows, self._condition_callback(), most_work
            )
            self._kernel.expect(shared.work)
            partials.hold(events.burst, events.values)
            if shared.found:
                found += self._take_found()
            if status == kernel.NEEDS_TRANSITION:
                self._transitions.explore(shared.unexplored)
                partials.widen()
            elif status == kernel.NEEDS_ROOM:
                partials.make_room(2 * partials.room if shared.passes == grown_at else 0)
                self._tests, self._is_bound, grown_at = NO_TESTS, False, shared.passes
            elif status == kernel.CONDITION_FAILED:
                # A Ctrl-C that comes just as the callback begins is lost in it.
                return found, self._failure or KeyboardInterrupt()
            elif status != kernel.PAUSED:
                return found, LimitExceeded(shared.slot) if status != kernel.DONE else None

    def _bind(self) -> bool:
        """Bind the residuals' loop once compiling it pays. Return whether that is done with."""
        if not self._is_bound and self._conditions.residuals.roots:
            if _WORK_OF_A_TEST * self._rows_and_tests <= short_runs.MOST_WORK_IN_PYTHON:
                return False
            self._tests = self._loop.bind(self.partials.values, self.partials.room)
            self._shared.filled, self._shared.gathered, self._is_bound = 1, -1, True
        return True

    def _take_found(self) -> list[Found]:
        rows = self.partials.tables.found[: self._shared.found]
        self._shared.found = 0
        columns = (rows[name].tolist() for name in Found._fields[:-1])
        steps = self.partials.steps_at(rows["mark"].tolist())
        return list(map(tuple.__new__, repeat(Found), zip(*columns, steps, strict=True)))

    def _condition_callback(self) -> Any:
        if not self._kernel.is_compiled:
            return self._answer
        if self._callback is None:
            self._callback = _CALLBACK(self._answer)
            self._address = ctypes.cast(self._callback, ctypes.c_void_p).value
        return self._address

    def _answer(self, mark: int) -> int:
        """Test a condition for the kernel. No exception can pass through compiled code."""
        shared, conditions, events = self._shared, self._conditions, self._events
        row, place = shared.row, shared.condition
        try:
            condition = conditions.all[place]
            if condition.is_expression:
                shared.answer = self._test_residual(place, row, mark)
                return 0
            event, guard, so_far = events.burst[row], events.guard, None
            if condition.looks_back:
                so_far = TakenSoFar(self._taking(mark), events.previous[row], guard)
            answer = conditions.test_function(place, guard(event) if guard else event, so_far)
            # One that has not looked at the steps holds for all partial matches alike.
            self._answers[row * shared.conditions + place] = (
                EACH if so_far is not None and so_far.is_read else answer
            )
            shared.answer = answer
        except BaseException as error:
            self._failure = error
        return 0

    def _test_residual(self, place: int, row: int, mark: int) -> bool:
        events = self._events
        self._listed = self._listed or list(map(as_list, events.values))
        self._rows_and_tests += 1
        self._slow_tests += self._is_bound
        if self._slow_tests == _SLOW_TESTS and self._is_bound:
            log.warning(
                "%s is tested in Python for each partial match, which is slow: it reads text or "
                "other objects that a step took, or has a function that does not compile",
                self._conditions.all[place].title,
            )
        values = [column[row] for column in self._listed]
        return self._conditions.test_residual(
            place,
            lambda: next(iter(part_of(events.burst, slice(row, row + 1)))),
            values,
            self._taking(mark),
        )

    def _taking(self, mark: int) -> Taking | None:
        if mark not in self.partials.known:
            self.partials.hold(self._events.burst, self._events.values)
            return self.partials.taking_at(mark)
        return self.partials.known[mark]
