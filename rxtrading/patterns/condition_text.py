"""The conditions and columns of a pattern file, such as `rsi > 70 and close > dip.close * 1.01`.

They are formulas, whose names are a bar's fields and the earlier steps.
"""

import ast
import unicodedata
from collections.abc import Collection
from typing import Any, Literal

from rxtrading.core.errors import ParameterError, unknown
from rxtrading.engine import arithmetic
from rxtrading.engine.expression import Indicator, combine, field, node_of
from rxtrading.engine.graph import Node
from rxtrading.engine.taken import AGGREGATES, taken
from rxtrading.indicators.formula import GROUPS, PROBLEMS, FormulaReader, constant, tree_of

MAX_LENGTH = 500
MAX_DEPTH = 30

Kind = Literal["number", "text", "condition"] | None
"""What a formula gives. For a call of an indicator, the text does not say."""


class Written(Indicator):
    """An expression that is known by its whole text, in quotes, as checkpoints have it."""

    def __init__(self, value: Any, text: str, kind: Kind) -> None:
        super().__init__(node_of(value if isinstance(value, Indicator) else constant(value)))
        self._text, self.kind = repr(text), kind


class ConditionReader(FormulaReader):
    """If `steps` includes `previous`, that name stands for the bar before this one."""

    forms = (
        "use numbers, fields, indicators, previous.FIELD, STEP.FIELD, arithmetic, comparisons, "
        "and, or, not, abs(x), min(x, y), max(x, y), count(STEP), and first, min, max, sum or "
        "mean of STEP.FIELD"
    )

    def __init__(self, fields: Collection[str], steps: Collection[str]) -> None:
        self._fields, self._steps = fields, steps

    def read(self, text: str, wanted: Kind) -> Written:
        if len(text) > MAX_LENGTH:
            raise ParameterError(f"it has {len(text):,} characters; the limit is {MAX_LENGTH}")
        try:
            tree = tree_of(text)
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            advice = stray_character(text) or "write it as in rsi > 70 and close == high"
            raise ParameterError(f"cannot read {text!r}: {advice}") from None
        kind = _checked_kind(tree, wanted, 0)
        try:
            if not isinstance(value := self.value(tree), Indicator | int | float | str):
                raise self.no_meaning(tree)
            return Written(value, ast.unparse(tree), kind)
        except PROBLEMS as error:
            raise ParameterError(str(error)) from None

    def value(self, node: ast.expr) -> Any:
        match node:
            case ast.Name(name) if name in self._fields or name not in GROUPS:
                return self._field(name)
            case ast.Attribute(ast.Name("previous"), name) if "previous" in self._steps:
                # Unlike `lag`, it does not pass over a bar that has no value.
                inputs = (node_of(self._field(name)),)
                step = arithmetic.previous, inputs, arithmetic.no_state
                return Indicator(Node("previous", *step, lenient=True), (), f"previous.{name}")
            case ast.Attribute(ast.Name(step), name) if step in self._steps or not (
                step in GROUPS or name in self.methods
            ):
                return taken(self._step(step)).last(self._field(name))
            case ast.Call(ast.Name("count"), [ast.Name(step)], []):
                return taken(self._step(step)).count()
            case ast.Call(ast.Name(how), [ast.Attribute(ast.Name(step), name)], []) if (
                how in AGGREGATES
            ):
                if step == "previous":
                    raise self.no_meaning(node)
                return getattr(taken(self._step(step)), how)(self._field(name))
            case ast.Call(ast.Name("min" | "max" as name), [_, _, *_] as items, []):
                best, values = min if name == "min" else max, list(map(self.operand, items))
                is_constant = not any(isinstance(each, Indicator) for each in values)
                return best(values) if is_constant else combine(best, *values)
        return super().value(node)

    def _field(self, name: str) -> Indicator:
        if name not in self._fields:
            raise unknown("field", name, self._fields)
        return field(name)

    def _step(self, name: str) -> str:
        if name not in self._steps:
            raise unknown("earlier step", name, self._steps)
        return name


def _checked_kind(node: ast.expr, wanted: Kind, depth: int) -> Kind:
    """Return the kind of a formula. Refuse one that mixes kinds, or is past a limit."""

    def check(parts: list[Any], kind: Kind) -> Kind:
        for part in parts:
            _checked_kind(part, kind, depth + 1)
        return kind

    if depth > MAX_DEPTH:
        raise ParameterError(f"it is nested more than {MAX_DEPTH} deep")
    kind: Kind
    match node:
        case ast.Constant(int(number) | float(number)) if number > 1e300:
            raise ParameterError("a number in it is too large")
        case ast.Constant(str()) | ast.Name("symbol") | ast.Attribute(ast.Name(), "symbol"):
            kind = "text"
        case ast.Attribute(ast.Name(name)) if name in GROUPS:
            kind = None
        case ast.Constant() | ast.Name() | ast.Attribute(ast.Name()):
            kind = "number"
        case ast.BoolOp(_, parts):
            kind = check(parts, "condition")
        case ast.UnaryOp(sign, operand):
            kind = check([operand], "number" if isinstance(sign, ast.USub) else "condition")
        case ast.BinOp(left, sign, right):
            is_logic = isinstance(sign, ast.BitAnd | ast.BitOr)
            kind = check([left, right], "condition" if is_logic else "number")
        case ast.Compare(left, _, others):
            check(others, _checked_kind(left, None, depth + 1))
            kind = "condition"
        case ast.Call(ast.Name(name), parts) if name in ("abs", "count", *AGGREGATES):
            kind = check(parts, "number")
        case _:
            kind = check([it for it in ast.iter_child_nodes(node) if hasattr(it, "lineno")], None)
    if None not in (wanted, kind) and wanted != kind:
        raise ParameterError(f"{ast.unparse(node)} is a {kind}, where a {wanted} belongs")
    return kind


def stray_character(text: str) -> str | None:
    """Return advice on a curly quote, dash or no-break space in `text`, if it has one."""
    for char in text:
        if not char.isascii() and not char.isalnum():
            name = unicodedata.name(char, ascii(char)).lower()
            return f"retype its {name} in plain characters"
    return None
