"""An abstract interpreter of bytecode, which runs on types and emits each instruction's code.

Bytecode, unlike source, is there for lambdas and in a REPL, and is always what really runs.
Handlers of exceptions are never reached: a row that would raise is left to Python.
"""

import dis
import sys
import time
from collections.abc import Hashable
from functools import lru_cache
from types import CodeType
from typing import Any

from rxtrading.engine.compiler import iterators, numbers, objects, operators, sequences
from rxtrading.engine.compiler.emitter import AlwaysRaises, OutOfTime, Value, constant, record
from rxtrading.engine.compiler.frames import Frame
from rxtrading.engine.compiler.ir import DEOPT
from rxtrading.engine.compiler.iterators import storable
from rxtrading.engine.compiler.shapes import UNBOUND, Static, Unsupported
from rxtrading.engine.compiler.stores import Buffer
from rxtrading.engine.places import is_installed, line_of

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


@lru_cache(maxsize=1024)
def _raising_offsets(body: CodeType) -> set[int]:
    """Return the offsets that lead straight to a `raise`, such as the making of its message."""
    found, raises = set(), False
    for offset, (instruction, _) in reversed(_instructions(body).items()):
        if any(word in instruction.opname for word in _ENDS_A_BLOCK):
            raises = instruction.opname == "RAISE_VARARGS"
        if raises:
            found.add(offset)
    return found


class CallFrame(Frame):
    """One call of one function, which is inlined."""

    def __init__(
        self, caller: Frame, function: Any, body: CodeType, names: dict[str, Value]
    ) -> None:
        super().__init__(caller.context, caller.site(), caller, function)
        self.body, own_line, calling_line = body, line_of(function), self.code.place
        # A package's function counts as the user's only if the step itself is in a package.
        self._is_users = own_line is not None and (
            calling_line is None or is_installed(calling_line) or not is_installed(own_line)
        )
        own = (*body.co_varnames, *body.co_cellvars)
        self.names = dict.fromkeys(own, Value(UNBOUND)) | names
        self._labels: dict[int, str] = {}
        self._waiting: set[int] = set()
        self._keywords: tuple[str, ...] = ()
        self._yielded: Value | None = None
        self._exit, self._returns = self.code.label(), False
        # This call may change its callers' objects, so they go along through its branches.
        self._shared: dict[Hashable, tuple[Any, Any]] = {
            (depth, key): (held, key)
            for depth, frame in enumerate(caller.chain())
            for held, keys in ((frame.names, frame.names), (frame.stack, range(len(frame.stack))))
            for key in keys
            if objects.holds_object(held[key])  # type: ignore[index]
        }
        self._key = self.path, body, *self._shared

    def run(self) -> Value:
        code, writable, place = self.code, self.code.writable, self.code.place
        if time.thread_time() > code.deadline:
            raise OutOfTime
        self._block(0)
        while self._waiting:
            self._waiting.remove(offset := min(self._waiting))
            code.begin(self._labels[offset])
            names, stack = self._fetch(offset).items
            self.names, self.stack = dict(zip(self.names, names.items, strict=True)), stack.items
            self._block(offset)
        code.begin(self._exit)
        code.writable, code.place = writable, place
        if not self._returns:
            raise AlwaysRaises
        return self._fetch(None)

    def _carry(self, offset: int | None, value: Value) -> None:
        shared = (held[key] for held, key in self._shared.values())
        self.code.carry((self._key, offset), record([value, *shared]))

    def _fetch(self, offset: int | None) -> Value:
        value, *shared = self.code.fetch((self._key, offset)).items
        for (held, key), each in zip(self._shared.values(), shared, strict=True):
            held[key] = each
        return value

    def _block(self, offset: int) -> None:
        code, listed = self.code, _instructions(self.body)
        while True:
            instruction, following = listed[offset]
            self._instruction, self._calls = (self.body, offset), 0
            if self._is_users and instruction.positions and instruction.positions.lineno:
                code.place = self.body.co_filename, instruction.positions.lineno
            try:
                if offset in _raising_offsets(self.body):
                    raise AlwaysRaises
                if self._emit(instruction) is False:
                    return
                if listed[following][0].is_jump_target:
                    return self._jump(following)
            except AlwaysRaises:
                code.raising = code.place
                return code.jump(DEOPT)
            offset = following

    def _jump(self, offset: int, *more: Value) -> None:
        self._carry(offset, record([record(self.names.values()), record([*self.stack, *more])]))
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

    def _generator_waits(self) -> bool:
        """Return whether a generator has been run early. Nothing may change until it is used."""
        return any(sequences.is_a(each, "generator") for each in self.stack)

    def _emit(self, instruction: dis.Instruction) -> bool | None:
        """Emit one instruction. Return false if the block ends with it."""
        name, value, count = instruction.opname, instruction.argval, instruction.arg or 0
        if name in _IGNORED.split():
            return None
        if "JUMP" in name or name.startswith(("RETURN_VALUE", "RETURN_CONST", "FOR_")):
            return self._control(name, value)
        if "_FAST" in name or name.endswith(("_DEREF", "_CLOSURE")):
            self._variable(name, value)
            return None
        for family in (self._stack, self._operator, self._collection, self._change, self._call):
            result = family(name, value, count, instruction.argrepr)
            if result is not None:
                self.stack += result
                return None
        raise Unsupported(f"it uses {_FEATURE_NAMES.get(name, name.lower().replace('_', ' '))}")

    def _control(self, name: str, value: Any) -> bool:
        code = self.code
        if name.startswith("RETURN"):
            result = constant(value) if name == "RETURN_CONST" else self.stack.pop()
            if self._yielded:
                result = record([self._yielded], "generator")
            self._carry(None, result)
            code.jump(self._exit)
            self._returns = True
            return False
        if name == "FOR_ITER":
            iterator, *beside = self._pop(1 + len(_BESIDE_ITERATOR))
            iterator = iterators.iterator_over(code, iterator)
            left = [_NULL, *beside, _NULL] if sys.version_info >= (3, 12) else []
            self._jump_if(code.negate(iterators.has_next(code, iterator)), value, *left)
            iterator, item = iterators.advance(code, iterator)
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
            if value in self.body.co_cellvars and self._generator_waits():
                raise Unsupported(f"it changes {value} before a generator is used")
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
            with self.read_only(self._generator_waits()):  # it may be a property
                return [_NULL] * to_call + [self.context.attribute(self, self.stack.pop(), value)]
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
            return [operators.binary(self, text, *self._pop(2))]
        if name == "COMPARE_OP":
            return [operators.compare(self, value, *self._pop(2))]
        if name in ("IS_OP", "CONTAINS_OP"):
            a, b = self._pop(2)
            if name == "CONTAINS_OP":
                holds = operators.contained(self, a, b)
            else:
                holds = "false" if b is _COMMON else operators.identical(code, a, b)
            return [code.boolean(code.negate(holds) if count else holds)]
        if name == "UNARY_INVERT":
            return [numbers.invert(code, self.stack.pop())]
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
        if name == "BUILD_LIST":
            made = self.new_store()
            sequences.extend(self, made, record(self._pop(count)))
            return [made]
        if name == "BUILD_MAP":
            pairs = list(map(storable, self._pop(2 * count)))
            return [objects.new_dict(code, pairs[::2], pairs[1::2])]
        if name == "BUILD_CONST_KEY_MAP":
            *values, keys = map(storable, self._pop(count + 1))
            return [objects.new_dict(code, keys.items, values)]
        if name == "BUILD_SLICE":
            return [self._slice(count)]
        if name == "UNPACK_SEQUENCE":
            return sequences.unpack(code, self.stack.pop(), count)[::-1]
        if name == "UNPACK_EX":
            return sequences.unpack_starred(self, self.stack.pop(), count % 256, count // 256)[::-1]
        if name in ("BINARY_SUBSCR", "BINARY_OP", "BINARY_SLICE"):
            key = self._slice(2) if name == "BINARY_SLICE" else self.stack.pop()
            return [operators.get_item(self, self.stack.pop(), key)]
        if name == "GET_ITER":
            return [iterators.iterator_over(code, self.stack.pop()), *_BESIDE_ITERATOR]
        return None

    def _slice(self, count: int) -> Value:
        return record([*self._pop(count), constant(None)][:3], "slice")

    def _change(self, name: str, value: Any, count: int, _: str) -> list[Value] | None:
        if name in ("STORE_SUBSCR", "STORE_SLICE"):
            key = self._slice(2) if name == "STORE_SLICE" else self.stack.pop()
            stored, target = self._pop(2)
            operators.set_item(self, target, key, storable(stored))
        elif name == "STORE_ATTR":
            stored, owner = self._pop(2)
            operators.set_attribute(self, owner, value, storable(stored))
        elif name == "DELETE_SUBSCR":
            sequences.delete_item(self, *self._pop(2))
        elif name == "LIST_APPEND":
            added = self.stack.pop()
            Buffer.to_change(self.code, self.stack[-count]).append(added)
        elif name == "LIST_EXTEND":
            added = iterators.items_of(self.stack.pop())
            sequences.extend(self, self.stack[-count], added)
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
            split = len(values) - len(keywords)
            named = dict(zip(keywords, values[split:], strict=True))
            with self.read_only(self._generator_waits()):
                return [self.context.call(self, callee, values[:split], named)]
        if name == "MAKE_FUNCTION" and count in (0, 8):  # 8: it has a closure
            made = _inner(_static_value(self.stack.pop()), self.path)
            self._pop(count // 8)
            return [constant(made)]
        if name == "SET_FUNCTION_ATTRIBUTE" and count == 8:
            return self._pop(2)[1:]
        if name == "RETURN_GENERATOR" and self.body.co_name == "<genexpr>":
            # It is run to its end at once, where `any` may stop it, so it must change nothing.
            self.code.writable = set()
            self._yielded = self.new_store()
            return [_NULL]
        if name == "YIELD_VALUE" and self._yielded:
            Buffer(self.code, self._yielded).append(self.stack.pop())
            return [_NULL]
        return None


_FEATURE_NAMES = {
    "STORE_GLOBAL": "global",
    "MAP_ADD": "a dict whose keys vary",
    "DICT_UPDATE": "** in a dict",
    "DICT_MERGE": "** in a call",
    "LIST_TO_TUPLE": "* in a tuple or a call",
    "CALL_INTRINSIC_1": "* in a tuple or a call",
    "BUILD_SET": "a set",
    "FORMAT_VALUE": "formatted text",
    "FORMAT_SIMPLE": "formatted text",
    "IMPORT_NAME": "import",
    "CALL_FUNCTION_EX": "* in a call",
    "DELETE_ATTR": "del on an attribute",
}


def _static_value(value: Any) -> Any:
    return value.type.value
