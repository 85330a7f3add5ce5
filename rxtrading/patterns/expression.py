"""The conditions of a pattern file, such as `rsi > 70 and close > dip.close * 1.01`.

The text is parsed and never executed, and only the few forms below have a meaning. A value that
does not exist yet is `None`. It propagates as NULL does in SQL, and is never true.
"""

import ast
import math
import operator
import unicodedata
from collections.abc import Callable, Collection
from typing import Any, Literal, NamedTuple

from rxtrading.core.errors import ParameterError, unknown
from rxtrading.patterns.matches import SoFar

MAX_LENGTH = 500
MAX_DEPTH = 30

Kind = Literal["number", "text", "condition"]
Compute = Callable[[Any, SoFar], Any]

_ARITHMETIC: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: lambda above, below: above / below if below else None,
}
_COMPARISONS: dict[type, Callable[..., Any]] = {
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
}
_STEP_AGGREGATES: dict[str, Callable[[list[float]], float]] = {
    "first": lambda values: values[0],
    "min": min,
    "max": max,
    "sum": sum,
    "mean": lambda values: sum(values) / len(values),
}
_FORMS = (
    "use numbers, fields, previous.FIELD, STEP.FIELD, + - * /, comparisons, and, or, not, "
    "abs(x), min(x, y), max(x, y), count(STEP), and first, min, max, sum or mean of STEP.FIELD"
)


class _Term(NamedTuple):
    kind: Kind
    compute: Compute


class Expression:
    """A checked expression over an event's `fields` and the events that `steps` have taken.

    If `steps` includes `previous`, that name stands for the event before this one.
    """

    def __init__(
        self, text: str, fields: Collection[str], steps: Collection[str], kind: Kind | None
    ) -> None:
        self._fields, self._steps = fields, steps
        self.reads: set[str] = set()
        if len(text) > MAX_LENGTH:
            raise ParameterError(f"it has {len(text):,} characters; the limit is {MAX_LENGTH}")
        try:
            tree = ast.parse(" ".join(text.splitlines()).strip(), mode="eval").body
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            advice = stray_character(text) or "write it as in rsi > 70 and close == high"
            raise ParameterError(f"cannot read {text!r}: {advice}") from None
        self.kind, self._compute = self._term(tree, kind, 0)
        self._text = ast.unparse(tree)

    def __call__(self, event: Any, so_far: SoFar) -> Any:
        return self._compute(event, so_far)

    def _compared_by(self) -> list[Any]:
        return [self._text]

    def __repr__(self) -> str:
        return repr(self._text)

    def _term(self, node: ast.expr, wanted: Kind | None, depth: int) -> _Term:
        if depth > MAX_DEPTH:
            raise ParameterError(f"it is nested more than {MAX_DEPTH} deep")
        term = self._read(node, lambda part, kind: self._term(part, kind, depth + 1))
        if wanted not in (None, term.kind):
            raise ParameterError(f"{ast.unparse(node)} is a {term.kind}, where a {wanted} belongs")
        return term

    def _read(self, node: ast.expr, read: Callable[[ast.expr, Kind | None], _Term]) -> _Term:
        match node:
            case ast.Constant(str(text)):
                return _Term("text", lambda *_: text)
            case ast.Constant(int(number) | float(number)) if type(number) is not bool:
                if number > 1e300:
                    raise ParameterError("a number in it is too large")
                return _Term("number", lambda *_: float(number))
            case ast.Name(field):
                return _Term(self._kind_of(field), lambda event, _: getattr(event, field))
            case ast.Attribute(ast.Name("previous"), field) if "previous" in self._steps:
                kind = self._kind_of(field)
                return _Term(kind, lambda _, so_far: getattr(so_far.previous, field, None))
            case ast.Attribute(ast.Name(name), field):
                self._check_step(name)
                return _Term(
                    self._kind_of(field),
                    lambda _, so_far: getattr(so_far[name], field) if name in so_far else None,
                )
            case ast.UnaryOp(ast.USub(), operand):
                return _apply("number", operator.neg, read(operand, "number"))
            case ast.UnaryOp(ast.Not(), operand):
                return _apply("condition", operator.not_, read(operand, "condition"))
            case ast.BinOp(left, sign, right) if type(sign) in _ARITHMETIC:
                sides = read(left, "number"), read(right, "number")
                return _apply("number", _ARITHMETIC[type(sign)], *sides)
            case ast.BoolOp(word, parts):
                return _logical(isinstance(word, ast.Or), [read(it, "condition") for it in parts])
            case ast.Compare(left, signs, others) if set(map(type, signs)) <= set(_COMPARISONS):
                first = read(left, None)
                terms = [first, *(read(other, first.kind) for other in others)]
                tests = zip(map(type, signs), terms, terms[1:], strict=False)
                return _logical(
                    False, [_apply("condition", _COMPARISONS[s], a, b) for s, a, b in tests]
                )
            case ast.Call(ast.Name("abs"), [value], []):
                return _apply("number", abs, read(value, "number"))
            case ast.Call(ast.Name("min" | "max" as name), [_, _, *_] as values, []):
                best = min if name == "min" else max
                return _apply("number", best, *(read(value, "number") for value in values))
            case ast.Call(ast.Name("count"), [ast.Name(name)], []):
                self._check_step(name)
                return _Term("number", lambda _, so_far: float(len(so_far.all(name))))
            case ast.Call(ast.Name(how), [ast.Attribute(ast.Name(name), field) as of], []) if (
                how in _STEP_AGGREGATES and name != "previous"
            ):
                read(of, "number")
                return _step_aggregate(_STEP_AGGREGATES[how], name, field)
        raise ParameterError(f"{ast.unparse(node)} has no meaning here: {_FORMS}")

    def _kind_of(self, field: str) -> Kind:
        if field not in self._fields:
            raise unknown("field", field, self._fields)
        self.reads.add(field)
        return "text" if field == "symbol" else "number"

    def _check_step(self, name: str) -> None:
        if name not in self._steps:
            raise unknown("earlier step", name, self._steps)


def stray_character(text: str) -> str | None:
    """Return advice on a curly quote, dash or no-break space in `text`, if it has one."""
    for char in text:
        if not char.isascii() and not char.isalnum():
            name = unicodedata.name(char, ascii(char)).lower()
            return f"retype its {name} in plain characters"
    return None


def _apply(kind: Kind, function: Callable[..., Any], *terms: _Term) -> _Term:
    parts = [term.compute for term in terms]

    def compute(event: Any, so_far: SoFar) -> Any:
        values = [part(event, so_far) for part in parts]
        result = None if None in values else function(*values)
        return result if result is None or math.isfinite(result) else None

    return _Term(kind, compute)


def _logical(decisive: bool, terms: list[_Term]) -> _Term:
    """Combine terms with `or` if `decisive` is true, and with `and` if it is false."""

    def compute(event: Any, so_far: SoFar) -> bool | None:
        values = [term.compute(event, so_far) for term in terms]
        return decisive if decisive in values else None if None in values else not decisive

    return terms[0] if len(terms) == 1 else _Term("condition", compute)


def _step_aggregate(function: Callable[[list[float]], float], name: str, field: str) -> _Term:
    def compute(_: Any, so_far: SoFar) -> float | None:
        values = [getattr(event, field) for event in so_far.all(name)]
        return function(values) if values and None not in values else None

    return _Term("number", compute)
