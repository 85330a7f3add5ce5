"""A pipeline's plan: its sources and stages, known when it is built."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, timedelta
from numbers import Number
from typing import TYPE_CHECKING, Any

from rxtrading.core.text import describe, printable

if TYPE_CHECKING:  # `compute` loads this module, and has no use for RxPY
    from reactivex import ConnectableObservable

_LONGEST_ARGUMENT = 80
_MOST_ITEMS = 6
_PLAIN = (str, Number, date, timedelta, type(None))


@dataclass(frozen=True, eq=False)
class Call:
    """How a user wrote a source or an operator."""

    name: str
    args: Sequence[Any] = ()
    options: Mapping[str, Any] = field(default_factory=dict)

    def __str__(self) -> str:
        options = (f"{name}={_written(value)}" for name, value in self.options.items())
        return f"{self.name}({', '.join([*map(_written, self.args), *options])})"


@dataclass(frozen=True, eq=False)
class Plan:
    """One source or stage, with the plans of its inputs. The defaults describe one of ours."""

    call: Call | str
    inputs: tuple["Plan", ...] = ()
    expansion: "Plan | None" = None
    """The stages that it stands for, if it is only a name for them."""
    unsavable: str | None = None
    """Why a checkpoint cannot tell its position or reach its state, if it cannot."""
    is_predictable: bool = True
    """Whether it emits only when it is pulled, or at once in answer to its `inputs`."""
    functions: tuple[Any, ...] = ()
    """The user's functions in a stock operator, which a checkpoint compares."""
    shares: "ConnectableObservable[Any] | None" = None
    """The multicast through which several branches use one subscription to its input."""
    connects_itself: bool = True
    is_stock: bool = False

    def then(self, call: Call | str) -> "Plan":
        """Return this plan followed by a stage of ours."""
        return Plan(call, (self,))

    def stages(self) -> Iterator["Plan"]:
        """Yield each source and stage once for each subscription to it, last stage first."""
        waiting, multicasts = [self], set()
        while waiting:
            stage = waiting.pop()
            if stage.expansion is not None:
                waiting.append(stage.expansion)
            elif stage.shares not in multicasts:
                yield stage
                waiting += reversed(stage.inputs)
                if stage.shares is not None:
                    multicasts.add(stage.shares)

    def has(self, call: str) -> bool:
        return any(stage.call == call for stage in self.stages())

    def multicasts_above(self, *, past_merges: bool) -> Iterator["ConnectableObservable[Any]"]:
        """Yield the multicasts from which only stock operators lead here, nearest first."""
        if self.expansion is not None:
            yield from self.expansion.multicasts_above(past_merges=past_merges)
            return
        if self.shares is not None:
            yield self.shares
        if (self.is_stock or self.shares is not None) and (past_merges or len(self.inputs) == 1):
            for each in self.inputs:
                yield from each.multicasts_above(past_merges=past_merges)

    def stock_functions(self) -> list[Any]:
        """Return the functions in its stock operators, each after the number of its source."""
        found: list[Any] = []
        sources = 0
        for stage in reversed(list(self.stages())):
            sources += not stage.inputs
            if stage.functions:
                found += (f"after source {sources}", *stage.functions)
        return found

    def why_unsavable(self) -> str | None:
        """Return why a run could not go on from saved state, naming the first stage at fault."""
        return next(filter(None, reversed([stage.unsavable for stage in self.stages()])), None)

    def __str__(self) -> str:
        root, stages = self, []
        while len(root.inputs) == 1:
            stages.append(str(root.call))
            (root,) = root.inputs
        text = f"{root.call}({', '.join(map(str, root.inputs))})" if root.inputs else str(root.call)
        return f"{text}.pipe({', '.join(reversed(stages))})" if stages else text


def opaque(call: Call | str, *inputs: Plan) -> Plan:
    """Return the plan of a stock or foreign stage, which may hold state and emit at any time."""
    reason = (
        f"{call} may hold state that cannot be saved: use one of rxtrading's operators, such as "
        "keyed_scan or only_where, or stateless(...) around an operator that holds none"
    )
    return Plan(call, inputs, unsavable=reason if inputs else unplaced(call), is_predictable=False)


def unplaced(call: Call | str) -> str:
    return (
        f"{call} cannot tell its position or state. Begin with one source of rxtrading's, or "
        "merge(...) of several, and go on with its operators, or stateless(...) around others"
    )


def _written(value: Any) -> str:
    """Return an argument as text. Any other object shows only its type: it may hold a secret."""
    if type(value) in (list, tuple):
        items = [*map(_written, value[:_MOST_ITEMS]), *["..."] * (len(value) > _MOST_ITEMS)]
        return f"[{', '.join(items)}]"
    if isinstance(value, Call) or isinstance(getattr(value, "plan", None), Plan):
        return str(value)
    if value is ...:
        return "..."
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    is_ours = type(value).__module__.startswith("rxtrading.")
    if not (
        is_ours or isinstance(value, _PLAIN) or (callable(value) and hasattr(value, "__name__"))
    ):
        return f"<{type(value).__name__}>"
    text = printable(repr(value) if isinstance(value, tuple) else describe(value))
    return text if len(text) <= _LONGEST_ARGUMENT else f"{text[: _LONGEST_ARGUMENT - 3]}..."
