"""One event put to a pattern's conditions, each as seldom as can be."""

from typing import Any

from rxtrading.core.errors import RxTradingError
from rxtrading.core.records import step_error
from rxtrading.patterns.matches import SoFar, Steps
from rxtrading.patterns.pattern import Condition

_WARM_UP = "an indicator is None during its warm-up, so test `is not None` first"


class Trial:
    """`holds` answers for the partial match that has taken `steps`.

    An answer that does not rest on those steps is kept for all other partial matches. In a
    `crowd` of them it pays to find out whether a condition that is given the steps looks at them.
    """

    __slots__ = ("_answers", "_crowd", "_event", "_previous", "steps", "used_steps")

    def __init__(self, event: Any, previous: Any, crowd: bool) -> None:
        self.steps: Steps = ()
        self.used_steps = False
        """Set whenever an answer rested on `steps`."""
        self._event, self._previous, self._crowd = event, previous, crowd
        self._answers: dict[Condition, bool | None] = {}

    def holds(self, condition: Condition) -> bool:
        if self._crowd and condition not in self._answers:
            self.for_all(condition)
        answer = self._answers.get(condition)
        if answer is not None:
            return answer
        event = self._event
        try:
            if condition.looks_back:
                self.used_steps = True
                return bool(condition.test(event, SoFar(self.steps, self._previous)))
            answer = self._answers[condition] = bool(condition.test(event))
        except RxTradingError:
            raise
        except Exception as error:
            met_none = isinstance(error, TypeError) and "NoneType" in str(error)
            raise step_error(condition.title, event, error, _WARM_UP * met_none) from error
        return answer

    def for_all(self, condition: Condition) -> bool | None:
        """The answer for every partial match, or `None` if each must be asked."""
        if condition not in self._answers:
            blind = _Blind(self._previous)
            try:
                answer = bool(condition.test(self._event, *[blind] * condition.looks_back))
            except Exception:  # `holds` raises it, if a partial match really gets that far
                answer = None
            self._answers[condition] = None if blind.asked else answer
        return self._answers[condition]


class _Blind(SoFar):
    """Knows the previous event, and notes any question about the steps."""

    def __init__(self, previous: Any) -> None:
        self.previous, self.asked = previous, False

    @property
    def steps(self) -> Steps:  # type: ignore[override]
        self.asked = True
        raise LookupError
