"""An abstract interpreter of bytecode, which runs on types and emits each instruction's code.

Bytecode, unlike source, is there for lambdas and in a REPL, and is always what really runs.
Handlers of exceptions are never reached: a row that would raise is left to Python.
"""

import dis
import sys
from collections.abc import Hashable
from functools import lru_cache
from types import CodeType
from typing import Any, Protocol

from rxtrading.engine.compiler import calls, models, numbers, sequences
from rxtrading.engine.compiler.emitter import (
    AlwaysRaises,
    Emitter,
    Value,
    constant,
    described,
    record,
)
from rxtrading.engine.compiler.shapes import NONE, UNBOUND, Static, Unsupported, parts

_NULL = Value(Static(object()))
# Python 3.14 asks if `any` is the built-in, so as to take a shortcut. The ordinary way is taken.
_COMMON = Value(Static(object()))
_LITERALS = {repr(each): each for each in (None, True, False, -1, "")}
_BESIDE_ITERATOR = [_NULL] * (sys.version_info >= (3, 15))  # where Python keeps an index
_POPS = {
    "POP_TOP": 1,
    "POP_ITER": 1 + len(_BESIDE_ITERATOR),
    "END_FOR": 2 if sys.version_info < (3, 13) else 1,
}
_IGNORED = """NOP RESUME PRECALL EXTENDED_ARG COPY_FREE_VARS MAKE_CELL NOT_TAKEN"""
_ENDS_A_BLOCK = ("JUMP", "RETURN", "FOR_ITER", "RAISE")


class Context(Protocol):
    """What a frame needs from the translation that it is part of."""

    code: Emitter

    def outside(self, frame: "CallFrame", name: str) -> Value: ...
    def attribute(self, owner: Value, name: str, frame: "CallFrame") -> Value: ...
    def entry(self, table: Any, key: Any) -> Value: ...
    def call(self, frame: "CallFrame", callee: Value, values: list[Value], names: Any) -> Value: ...


class InnerFunction:
    """A comprehension, lambda or function that is defined within a frame."""

    def __init__(self, body: CodeType, path: Hashable) -> None:
        self.body, self.path = body, path


_inner = lru_cache(maxsize=4096)(InnerFunction)  # so that each attempt meets the same object


@lru_cache(maxsize=1024)
def _instructions(body: CodeType) -> dict[int, tuple[dis.Instruction, int]]:
    """Return each instruction by its offset, with the offset of the next."""
    listed = list(dis.get_instructions(body))
    following = [each.offset for each in listed[1:]] + [-1]
    return {each.offset: (each, after) for each, after in zip(listed, following, strict=True)}


class CallFrame:
    """One call of one function, which is inlined."""

    def __init__(
        self,
        context: Context,
        function: Any,
        body: CodeType,
        names: dict[str, Value],
        caller: "CallFrame | None",
    ) -> None:
        self.context, self.code, self.function, self.body = context, context.code, function, body
        self.caller = caller
        self.path: tuple[Hashable, ...] = (*caller.path, caller.site()) if caller else ()
        own = (*body.co_varnames, *body.co_cellvars)
        self.names = dict.fromkeys(own, Value(UNBOUND)) | names
        self.stack: list[Value] = []
        self._offset = self._calls = 0
        self._labels: dict[int, str] = {}
        self._waiting: set[int] = set()
        self._keywords: tuple[str, ...] = ()
        self._yielded: Value | None = None
        self._exit, self._returns = self.code.label(), False

    def site(self) -> Hashable:
        """Return a key for the present instruction's next call, the same in every attempt."""
        self._calls += 1
        return self.body, self._offset, self._calls

    def run(self) -> Value:
        writable = self.code.writable
        try:
            return self._run()
        finally:
            self.code.writable = writable

    def _run(self) -> Value:
        self._block(0)
        while self._waiting:
            self._waiting.remove(offset := min(self._waiting))
            self.code.begin(self._labels[offset])
            names, stack = self.code.fetch((self.path, self.body, offset)).items
            self.names, self.stack = dict(zip(self.names, names.items, strict=True)), stack.items
            self._block(offset)
        self.code.begin(self._exit)
        if not self._returns:
            raise AlwaysRaises
        return self.code.fetch((self.path, self.body))

    def _block(self, offset: int) -> None:
        listed = _instructions(self.body)
        while True:
            instruction, following = listed[offset]
            self._offset, self._calls = offset, 0
            try:
                if self._emit(instruction) is False:
                    return
                if listed[following][0].is_jump_target:
                    return self._jump(following)
            except AlwaysRaises:
                return self.code.jump("$deopt")
            except Unsupported as refusal:
                if self._leads_to_raise(offset):  # such as the making of its message
                    return self.code.jump("$deopt")
                line = instruction.positions and instruction.positions.lineno
                if line and not refusal.place and self.function.__module__ != models.__name__:
                    refusal.place = self.body.co_filename, line
                raise
            offset = following

    def _leads_to_raise(self, offset: int) -> bool:
        listed = _instructions(self.body)
        while not any(word in listed[offset][0].opname for word in _ENDS_A_BLOCK):
            offset = listed[offset][1]
        return listed[offset][0].opname == "RAISE_VARARGS"

    def _jump(self, offset: int, *more: Value) -> None:
        everything = record([record(self.names.values()), record([*self.stack, *more])])
        self.code.carry((self.path, self.body, offset), everything)
        if offset not in self._labels:
            self._labels[offset] = self.code.label()
            self._waiting.add(offset)
        self.code.spend_fuel(self._labels[offset])
        self.code.jump(self._labels[offset])

    def _jump_if(self, condition: str, offset: int, *more: Value) -> bool:
        """Jump on `condition`, with `more` on the stack. Return false if it always jumps."""
        if condition == "true":
            self._jump(offset, *more)
        elif condition != "false":
            taken, onward = self.code.label(), self.code.label()
            self.code.branch(condition, taken, onward)
            self.code.begin(taken)
            self._jump(offset, *more)
            self.code.begin(onward)
        return condition != "true"

    def _pop(self, count: int) -> list[Value]:
        return [self.stack.pop() for _ in range(count)][::-1]

    def _emit(self, instruction: dis.Instruction) -> bool | None:
        """Emit one instruction. Return false if the block ends with it."""
        name, value, count = instruction.opname, instruction.argval, instruction.arg or 0
        if name in _IGNORED.split():
            return None
        if "JUMP" in name or name.startswith(("RETURN_VALUE", "RETURN_CONST", "FOR_", "RAISE")):
            return self._control(name, value)
        if "_FAST" in name or name.endswith(("_DEREF", "_CLOSURE")):
            self._variable(name, value)
            return None
        for family in (self._stack, self._operator, self._collection, self._call):
            result = family(name, value, count, instruction.argrepr)
            if result is not None:
                self.stack += result
                return None
        raise Unsupported(f"it uses {_FEATURE_NAMES.get(name, name.lower().replace('_', ' '))}")

    def _control(self, name: str, value: Any) -> bool:
        code = self.code
        if name.startswith("RAISE"):
            raise AlwaysRaises
        if name.startswith("RETURN"):
            result = constant(value) if name == "RETURN_CONST" else self.stack.pop()
            if self._yielded:
                result = record([self._yielded], "generator")
            code.carry((self.path, self.body), result)
            code.jump(self._exit)
            self._returns = True
            return False
        if name == "FOR_ITER":
            iterator, *beside = self._pop(1 + len(_BESIDE_ITERATOR))
            if not sequences.is_a(iterator, *sequences.ITERATORS):
                iterator = sequences.iterator_over(code, iterator)
            left = [_NULL, *beside, _NULL] if sys.version_info >= (3, 12) else []
            self._jump_if(code.negate(sequences.has_next(code, iterator)), value, *left)
            iterator, item = sequences.advance(code, iterator)
            self.stack += [iterator, *beside, item]
            return True
        if "_IF_" not in name:
            return self._jump_if("true", value)
        tested = self.stack.pop()
        holds = code.is_none(tested) if name.endswith("NONE") else sequences.truth(code, tested)
        if "FALSE" in name or "NOT_NONE" in name:
            holds = code.negate(holds)
        return self._jump_if(holds, value, *[tested] * name.endswith("OR_POP"))

    def _variable(self, name: str, value: Any) -> None:
        if isinstance(value, tuple):  # two instructions in one
            verbs = [word for word in name.split("_") if word in ("LOAD", "STORE")]
            for verb, each in zip(verbs, value, strict=True):
                self._variable(f"{verb}_FAST", each)
        elif name == "LOAD_FAST_AND_CLEAR":
            self.stack.append(self.names[value])
            self.names[value] = Value(UNBOUND)
        elif name.startswith("STORE"):
            if value in self.body.co_freevars:
                raise Unsupported(f"it changes {value}, which is not its state")
            self.names[value] = storable(self.stack.pop())
        elif not name.startswith("LOAD"):
            raise Unsupported("it deletes a name")
        elif name != "LOAD_DEREF" and value in (*self.body.co_cellvars, *self.body.co_freevars):
            self.stack.append(_NULL)  # the cell itself: an inner function reads this frame
        elif value in self.names:
            self.stack.append(self.code.present(self.names[value], UNBOUND))
        else:
            self.stack.append(self.context.outside(self, value))

    def _stack(self, name: str, value: Any, count: int, text: str) -> list[Value] | None:
        if name in ("LOAD_CONST", "LOAD_SMALL_INT"):
            return [constant(value)]
        if name == "LOAD_GLOBAL":
            return [_NULL] * (count & 1) + [self.context.outside(self, value)]
        if name in ("LOAD_ATTR", "LOAD_METHOD"):
            to_call = name == "LOAD_METHOD" or (sys.version_info >= (3, 12) and count & 1)
            return [_NULL] * to_call + [self.context.attribute(self.stack.pop(), value, self)]
        if name == "PUSH_NULL":
            return [_NULL]
        if name == "LOAD_COMMON_CONSTANT":
            return [constant(_LITERALS[text]) if text in _LITERALS else _COMMON]
        if name == "COPY":
            return [self.stack[-count]]
        if name == "SWAP":
            self.stack[-1], self.stack[-count] = self.stack[-count], self.stack[-1]
            return []
        if name in _POPS:
            self._pop(_POPS[name])
            return []
        return None

    def _operator(self, name: str, value: Any, count: int, text: str) -> list[Value] | None:
        code = self.code
        if name == "BINARY_OP" and text != "[]":
            a, b = map(code.present, self._pop(2))
            if text in ("+", "+=") and sequences.is_tuple(a) and sequences.is_tuple(b):
                return [record(a.items + b.items)]
            return [numbers.arithmetic(code, text.removesuffix("="), a, b)]
        if name == "COMPARE_OP":
            return [numbers.compare(code, value, *self._pop(2))]
        if name in ("IS_OP", "CONTAINS_OP"):
            holds = (_identical if name == "IS_OP" else _contained)(code, *self._pop(2))
            return [code.boolean(code.negate(holds) if count else holds)]
        if name in ("UNARY_NOT", "TO_BOOL"):
            holds = sequences.truth(code, self.stack.pop())
            return [code.boolean(code.negate(holds) if name == "UNARY_NOT" else holds)]
        if name in ("UNARY_NEGATIVE", "UNARY_POSITIVE") or text == "INTRINSIC_UNARY_POSITIVE":
            return [numbers.unary(code, "-" if "NEGATIVE" in name else "+", self.stack.pop())]
        return None

    def _collection(self, name: str, _: Any, count: int, text: str) -> list[Value] | None:
        code = self.code
        if name == "BUILD_TUPLE":
            return [record(map(storable, self._pop(count)))]
        if name == "UNPACK_SEQUENCE":
            return sequences.unpack(code, self.stack.pop(), count)[::-1]
        if name in ("BUILD_SLICE", "BINARY_SLICE"):
            ends = self._pop(count or 2)
            if any(end.literal is None and end.type != NONE for end in ends):
                raise Unsupported("it takes a slice whose ends vary")
            cut = constant(slice(*(end.literal for end in ends)))
            return [cut if count else sequences.item(code, self.stack.pop(), cut)]
        if name in ("BINARY_SUBSCR", "BINARY_OP"):
            source, key = self._pop(2)
            if isinstance(source.type, Static) and type(source.type.value) is dict:
                return [self.context.entry(source.type.value, key)]
            return [sequences.item(code, source, key)]
        if name == "GET_ITER":
            return [sequences.iterator_over(code, self.stack.pop()), *_BESIDE_ITERATOR]
        if name == "BUILD_LIST":
            items, made = self._pop(count), self._new_list()
            for each in items:
                sequences.append(code, made, each)
            return [made]
        if name == "STORE_SUBSCR":
            stored, target, key = self._pop(3)
            sequences.set_item(code, target, key, stored)
        elif name == "LIST_APPEND":
            added = self.stack.pop()
            sequences.append(code, self.stack[-count], added)
        elif name == "LIST_EXTEND":
            added = self.stack.pop()
            self.context.call(self, constant(models.extend), [self.stack[-count], added], ())
        else:
            return None
        return []

    def _call(self, name: str, value: Any, count: int, _: str) -> list[Value] | None:
        if name == "KW_NAMES":
            self._keywords = self.body.co_consts[count]
            return []
        if name in ("CALL", "CALL_KW"):
            keywords, self._keywords = self._keywords, ()
            if name == "CALL_KW":
                keywords = tuple(map(_static_value, self.stack.pop().items))
            callee, *values = (each for each in self._pop(count + 2) if each.type != _NULL.type)
            return [self.context.call(self, callee, values, keywords)]
        if name == "MAKE_FUNCTION" and count in (0, 8):  # 8: it has a closure
            made = _inner(_static_value(self.stack.pop()), self.path)
            self._pop(count // 8)
            return [constant(made)]
        if name == "SET_FUNCTION_ATTRIBUTE" and count == 8:
            return self._pop(2)[1:]
        if name == "RETURN_GENERATOR" and self.body.co_name == "<genexpr>":
            # It is run to its end at once, where `any` may stop it, so it must change nothing.
            self.code.writable = set()
            self._yielded = self._new_list()
            return [_NULL]
        if name == "YIELD_VALUE" and self._yielded:
            sequences.append(self.code, self._yielded, self.stack.pop())
            return [_NULL]
        return None

    def _new_list(self) -> Value:
        made = sequences.new_list(self.code, (self.path, self.site()))
        if self.code.writable is not None:
            self.code.writable.add(made.type)
        frame: CallFrame | None = self
        while frame:
            if any(made.type in parts(v.type) for v in (*frame.names.values(), *frame.stack)):
                raise Unsupported("it makes a list anew in a loop, while it has the last one")
            frame = frame.caller
        return made


_FEATURE_NAMES = {
    "STORE_GLOBAL": "global",
    "STORE_ATTR": "an object's attribute as state",
    "BUILD_MAP": "a dict",
    "BUILD_SET": "a set",
    "FORMAT_VALUE": "formatted text",
    "FORMAT_SIMPLE": "formatted text",
    "IMPORT_NAME": "import",
    "CALL_FUNCTION_EX": "* in a call",
    "UNPACK_EX": "* in an assignment",
    "DELETE_SUBSCR": "del",
}


def _static_value(value: Any) -> Any:
    return value.type.value


def storable(value: Value) -> Value:
    """Return `value`, unless it is an iterator, which compiled code cannot keep."""
    if sequences.is_a(value, "generator", *sequences.ITERATORS):
        raise Unsupported("it keeps an iterator")
    return value


def _identical(code: Emitter, a: Value, b: Value) -> str:
    if b is _COMMON:
        return "false"
    if NONE in (a.type, b.type):
        return code.both(code.is_none(a), code.is_none(b))
    if type(b.literal) is bool:
        is_bool = sequences.truth(code, calls.is_instance(code, a, constant(bool)))
        return code.both(is_bool, numbers.equal(code, a, b))
    raise Unsupported(f"it uses `is` on {described(b)}")


def _contained(code: Emitter, value: Value, among: Value) -> str:
    if not sequences.is_tuple(among):
        raise Unsupported(f"it uses `in` on {described(among)}")
    found = "false"
    for each in among.items:
        found = code.either(found, numbers.same_item(code, value, each))
    return found
