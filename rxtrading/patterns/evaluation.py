"""The evaluation of a pattern's conditions on one event, with as few calls as possible."""

from typing import Any

from rxtrading.core.errors import RxTradingError
from rxtrading.core.records import step_error
from rxtrading.patterns.matches import SoFar, Steps
from rxtrading.patterns.pattern import Condition

_WARM_UP_HINT = "an indicator is None during its warm-up, so test `is not None` first"


class Evaluation:
    """The answers of a pattern's conditions for one event.

    `holds` answers for the partial match that has taken `steps`. An answer that does not depend on
    those steps is cached for all other partial matches. With `share`, a condition that takes the
    match so far is first probed, to learn whether it really reads the steps.
    """

    __slots__ = ("_answers", "_event", "_previous", "_share", "steps", "used_steps")

    def __init__(self, event: Any, previous: Any, share: bool) -> None:
        self.steps: Steps = ()
        self.used_steps = False
        """It is set to true whenever an answer depended on `steps`."""
        self._event, self._previous, self._share = event, previous, share
        self._answers: dict[Condition, bool | None] = {}

    def holds(self, condition: Condition) -> bool:
        if self._share and condition not in self._answers:
            self.shared_answer(condition)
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
            raise step_error(condition.title, event, error, _WARM_UP_HINT * met_none) from error
        return answer

    def shared_answer(self, condition: Condition) -> bool | None:
        """Return the answer that holds for all partial matches, or `None` if it may differ."""
        if condition not in self._answers:
            probe = _StepsProbe(self._previous)
            try:
                answer = bool(condition.test(self._event, *[probe] * condition.looks_back))
            except Exception:  # `holds` raises it, if a partial match really gets that far
                answer = None
            self._answers[condition] = None if probe.asked else answer
        return self._answers[condition]


class _StepsProbe(SoFar):
    """A `SoFar` that has the previous event, and records any attempt to read the steps."""

    def __init__(self, previous: Any) -> None:
        self.previous, self.asked = previous, False

    @property
    def steps(self) -> Steps:  # type: ignore[override]
        self.asked = True
        raise LookupError
