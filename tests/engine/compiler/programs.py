"""Seeded random steps, as source, and awkward inputs for them."""

# ruff: noqa: SIM905
import math
import random
from collections import deque, namedtuple

import numpy as np

from rxtrading.indicators import Ring

NUMBERS = "0 1 2 3 -1 -7 10 0.0 -0.0 0.5 1.0 2.0 -1.5 0.1 1e-300 1e300 True False".split()
LARGE = ["2**53 - 1", "2**53 + 1", "2**62", "-(2**63) + 1", "1103515245"]
OF_ONE = """abs({}) -({}) +({}) float({}) int({}) bool({}) round({}) round(float({}),2)
math.floor({})
math.ceil({}) math.trunc({}) math.sqrt({}) math.sqrt(abs({})) math.log({}) math.log(1+abs({}))
math.log10({}) math.log2({}) math.log1p({}) math.exp({}) math.expm1({}) math.sin({}) math.cos({})
math.tan({}) math.asin({}) math.atan({}) math.tanh({}) math.cosh({}) math.erf({}) math.cbrt({})
math.fabs({}) math.degrees({}) math.isfinite({}) math.isnan({}) math.isinf({}) ({})**2 ({})**3
({})**-1 abs({})**0.5 ({})**k isinstance({},int) clipped({}) clipped({},top=2) (not({}))""".split()
OF_TWO = [
    *["({} + {})", "({} - {})", "({} * {})"] * 4,
    *(f"({{}} {sign} {{}})" for sign in "/ // % < <= > >= == != and or".split()),
    *"""min({},{}) max({},{}) divmod({},{})[1] math.atan2({},{}) math.copysign({},{})
    math.fmod({},{})
    math.pow({},{}) math.log({},{}) (abs({})**float({})) Pair({},{}).second sum(({},{}))""".split(),
    "({} in (1, {}))",
    "({} / ({} or 1))",
    "(({} > 1) & ({} < 9))",
]
OF_THREE = ["({} if {} else {})", "({} if {} > 1 else {})", "({} < {} <= {})", "max({}, {}, {})"]
OF_STORE = [
    *"len(kept) kept[0] kept[-1] kept[k] sum(kept) max(kept) min(kept)".split(),
    "sum(each * each for each in kept)",
    "any(each > x for each in kept)",
    "len([each for each in kept if each < y])",
    "sum(at * each for at, each in enumerate(reversed(kept)))",
]
STORES = {
    "Ring(3)": ["kept.push({})"] * 4 + ["kept.keep(2)"],
    "Ring(600)": ["kept.push({})"],
    "deque([1.0], 4)": ["kept.append({})"] * 3 + ["kept[0] = {}", "a = kept.popleft()"],
    "[0.0, 1.0, 2.0]": ["kept[k] = {}", "kept[-1] += {}", "kept.append({}); kept.pop(0)"],
    "[]": ["kept.append({})"] * 4 + ["b = kept.pop()", "kept.clear()"],
    "np.ones(3)": ["kept[k] = {}", "kept[0] += {}"],
}


def clipped(value, top=1.0):
    if value > top:
        return top
    return -top if value < -top else value


SCOPE = {"math": math, "np": np, "deque": deque, "Ring": Ring, "clipped": clipped, "LIMIT": 2.5}
SCOPE["Pair"] = namedtuple("Pair", "first second")


class Program:
    """`step(state, x, y, n, p, k)` reads two floats and an integer, and has two parameters."""

    def __init__(self, seed):
        self._chance = chance = random.Random(seed)
        self._store = chance.choice([None] * 4 + list(STORES))
        self._names = ["x", "x", "x", "y", "n", "a", "b", "c", "p", "k", "LIMIT"]
        first = ", ".join(chance.choice(["0.0", "0.0", "1.5", "0", "3", "False"]) for _ in "abc")
        output = self._value(2)
        if chance.random() < 0.3:
            output = f"({output}, {self._value(1)} if n else None)"
        lines = [
            f"def start(): return {first}, {self._store}",
            "def step(state, x, y, n, p, k):",
            "  a, b, c, kept = state",
            *([f"  {STORES[self._store][0].format('x')}"] if self._store else []),
            *self._block(1, chance.randint(2, 4)),
            f"  return (a, b, c, kept), {output}",
        ]
        self.source, self.scope = "\n".join(lines), dict(SCOPE)
        self.parameters = chance.choice([0.25, 2.0, -3]), chance.choice([0, 1, 2])
        exec(self.source, self.scope)
        self.start, self.step = self.scope["start"], self.scope["step"]

    def _value(self, depth):
        pick, luck = self._chance.choice, self._chance.random()
        if depth == 0 or luck < 0.15:
            stored = OF_STORE if self._store else self._names
            return f"({pick(pick([*[self._names] * 14, *[NUMBERS] * 4, stored, stored, LARGE]))})"
        form = pick(OF_ONE if luck < 0.4 else OF_TWO if luck < 0.9 else OF_THREE)
        return form.format(*(self._value(depth - 1) for _ in range(form.count("{}"))))

    def _block(self, depth, count):
        lines = [line for _ in range(count) for line in self._statement(depth)]
        return [f"  {line}" for line in lines]

    def _statement(self, depth):
        pick, value = self._chance.choice, self._value
        target = pick("abc")
        forms = [
            *[[f"{target} = {value(2)}"]] * 4,
            *[[f"{target} {pick('++-*')}= {value(1)}"]] * 2,
            [f"a, b = b, {value(1)}"],
            [f"if {value(1)} > 9: return (a, b, c, kept), None"],
            [f"if {value(1)}: late = {value(1)}", f"if n > 1: {target} = late"],
        ]
        if self._store:
            forms += [[pick(STORES[self._store]).format(value(1))]] * 2
        if depth > 2 or self._chance.random() < 0.6:
            return pick(forms)
        first, second = (self._block(depth + 1, self._chance.randint(1, 2)) for _ in range(2))
        turn = f"turn{depth}"
        return pick(
            [
                *[[f"if {value(1)} > {value(0)}:", *first, "else:", *second]] * 3,
                *[["try:", *first, pick(["except:", "except ArithmeticError:"]), *second]] * 2,
                ["try:", *first, "finally:", *second],
                [f"for {turn} in range(k + 1):", f"  if {value(1)}: continue", *first],
                [f"for {turn} in (x, 2):", f"  c = {turn}", f"  if {value(1)}: break", *first],
                [f"{turn} = 0", f"while {turn} < 2 and {value(1)}:", f"  {turn} += 1", *first],
            ]
        )


_AWKWARD = [0.0, -0.0, 1.0, -1.0, 0.5, 2.5, 5e-324, 1e-170, 1e170, 1.7e308, 2.0**53, 2.0**63, 710.0]
MARKETS = {
    "ordinary": lambda chance: chance.uniform(0.1, 12),
    "cents": lambda chance: chance.randrange(1, 900) / 200,
    "signed": lambda chance: chance.uniform(-3, 3),
    "flat": lambda _: 0.1,
    "zero": lambda chance: chance.choice([0.0, 0.0, -0.0, 1.0]),
    "tiny": lambda chance: chance.uniform(-1, 9) * 10.0 ** -chance.choice([20, 160, 310]),
    "huge": lambda chance: chance.uniform(-1, 9) * 10.0 ** chance.choice([15, 18, 160, 307]),
    "missing": lambda chance: chance.choice([math.nan, math.inf, chance.random(), 2.0, 3.0]),
    "awkward": lambda chance: chance.choice(_AWKWARD),
}


def rows(seed, count):
    """Each is a market's name, two floats and an integer. Markets both alternate and run on."""
    chance, name = random.Random(seed), "ordinary"
    for _ in range(count):
        name = chance.choice(list(MARKETS)) if chance.random() < 0.5 else name
        wholes = [2**53 + 1, 2**62, -(2**63), -1] if name in ("huge", "awkward") else range(-2, 6)
        yield name, MARKETS[name](chance), MARKETS[name](chance), chance.choice(wholes)
