"""Seeded synthetic FIX logs with every kind of damage, and a summary of how they are decoded.

`python -m tests.apps.sectors.fix.damaged_logs FILE` writes a digest of each log's summary.
`damaged_logs.txt` was written so by the decoder of commit e8413f0, which used regular expressions.
Its shortcut for repeated layouts was switched off, since that raised on some of these logs.
"""

import hashlib
import logging
import random
import sys
from itertools import pairwise
from pathlib import Path
from unittest.mock import patch

from rxtrading.apps.sectors.fix.decoder import FixDecoder
from rxtrading.core.streams.scope import Scope
from tests.apps.sectors.fix_messages import message, order

COUNT = 1500
SEPARATORS = [b"\x01"] * 3 + [b"|", b"^A", b" ", b" | ", b"<SOH>", b"\\001", "␁".encode(), b"\n"]
VERSIONS = ["FIX.4.2", "FIX.4.4", "FIXT.1.1", "FIX.5.0SP2"]
SYMBOLS = ["IBM"] * 9 + ["BRK.B", "7203", "É", b"\xff", "X" * 256, "X" * 257]
SHARES = [100] * 9 + ["100.00", "7.", "0", "0.5", ".5", "-5", "1e3", "9" * 15, "9" * 16, "1.2.3"]
TIMES = ["20241101-13:30:00"] * 6 + [
    *("20241101-13:30:00" + rest for rest in (".5", ".123456", ".123456789012", ".", "Z", ".1x")),
    *("20161231-23:59:60", "20161231-23:59:61", "20241101-24:00:00", "20241101-13:60:00"),
    *("20240229-01:02:03", "20230229-01:02:03", "16991231-23:59:59", "22500101-00:00:00"),
    *("00000000-00:00:00", "20241101 13:30:00", "20241101-13:30"),
]
FURTHER = [(43, "Y"), (43, "N"), (115, "FUND"), (167, "OPT"), (167, "cs"), (461, "OC"), (461, "ES")]
FURTHER += [(55, "XOM"), (58, "see 8=FIX.4.2"), (35, "8"), (355, "text"), (1055, "x")]
GAPS = [b"\n"] * 4 + [
    b"",
    b"\r\n",
    b"\n\n",
    b"\n \t\n",
    b"\nstarted\n",
    b"\n09:30:00.123 : ",
    b"8=",
]
SCRAPS = [b"10=", b"10=12", b"8=FIX.4.2", b"35=D", b"9=", b"95=3", b"96=", b"=", b"\n", b"0", b"8"]


def damaged_message(rng):
    more = rng.sample(FURTHER, rng.choice([0, 0, 1, 2]))
    if rng.random() < 0.2:
        raw = rng.choice([b"abc", b"a\x0110=000\x01", b"a\nb", order("XOM", 1, TIMES[0])])
        more += [(95, len(raw) + rng.choice([0, 0, 0, 1, -1, 900])), (96, raw)]
    values = map(rng.choice, (SYMBOLS, SHARES, TIMES))
    text = order(*values, *more, id=rng.randrange(99), version=rng.choice(VERSIONS))
    text = text if rng.random() < 0.85 else message("0", *more)
    for _ in range(rng.choice([0, 0, 0, 1, 1, 3])):
        at, scrap = rng.randrange(len(text) + 1), rng.choice([*SCRAPS, b"", b"", b"\x01"])
        text = text[:at] + scrap + text[at + rng.choice([0, 0, 1, 5, 999]) :]
    return text


def summary(seed):
    """The orders, counts and warnings for one log, which comes in a few pieces."""
    rng, scope = random.Random(seed), Scope()
    separator = rng.choice(SEPARATORS)
    parts = (damaged_message(rng).replace(b"\x01", separator) + rng.choice(GAPS) for _ in range(5))
    text = b"".join(parts)
    cuts = sorted(rng.choices(range(len(text) + 1), k=rng.choice([0, 1, 6])))
    decoder = FixDecoder(scope, "log", check=rng.random() < 0.25)
    with patch.object(logging.Logger, "warning") as warn:
        bursts = [decoder.feed(text[start:end]) for start, end in pairwise([0, *cuts, len(text)])]
        orders = [each for burst in (*bursts, decoder.finish()) for each in burst]
    clients = [getattr(each.sender, "client", None) for each in orders]
    counts = sorted(scope.health.drops.items()), dict(scope.health.counts), decoder.messages
    warned = sorted(call.args[2:] for call in warn.call_args_list)
    return orders, clients, counts, warned if max([0, *scope.health.drops.values()]) < 4 else None


def digest(seed):
    return hashlib.sha256(repr(summary(seed)).encode()).hexdigest()[:6]


if __name__ == "__main__":
    Path(sys.argv[1]).write_text(" ".join(map(digest, range(COUNT))) + "\n")
